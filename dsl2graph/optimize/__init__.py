"""Passes that make a flow faster, each a function from flow to flow. Only the clock can tell the difference."""

from dataclasses import replace

from dsl2graph.flow.steps import Flow, Step, SubWorkflow
from dsl2graph.optimize.drop_unread import drop_unread
from dsl2graph.optimize.effects import Effects
from dsl2graph.optimize.merge_steps import merge_steps
from dsl2graph.optimize.overlap_passes import overlap_passes
from dsl2graph.optimize.overlap_steps import overlap_steps

__all__ = ["Effects", "optimized"]

PASSES = (merge_steps, overlap_passes, overlap_steps, drop_unread)


def optimized(flow: Flow, effects: Effects) -> Flow:
    done: dict[Flow, Flow] = {}  # a sub-workflow may be called from many places

    def with_callee(_: Step, step: Step) -> Step:
        return replace(step, flow=through_passes(step.flow)) if isinstance(step, SubWorkflow) else step

    def through_passes(written: Flow) -> Flow:
        if written not in done:
            done[written] = replace(written, body=written.body.rewritten(with_callee))
            for improve in PASSES:
                done[written] = improve(done[written], effects)
        return done[written]

    return through_passes(flow)
