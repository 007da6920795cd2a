"""Steps that call nothing run inside a neighbour's node, and blocks of such steps need no subgraph."""

from dataclasses import replace

from dsl2graph.flow.steps import Flow, Human, Loop, ModelStep, Step, SubWorkflow, ToolStep
from dsl2graph.optimize.effects import Effects


def merge_steps(flow: Flow, _: Effects) -> Flow:
    def merged(_: Step, step: Step) -> Step:
        if isinstance(step, ModelStep | ToolStep | Human):
            return step
        if isinstance(step, Loop):
            step = replace(step, body=replace(step.body, merged=True))
        bodies = [step.flow.body] if isinstance(step, SubWorkflow) else step.bodies
        return replace(step, merged=all(inner.merged for body in bodies for inner in body.steps))

    return replace(flow, body=replace(flow.body.rewritten(merged), merged=True))
