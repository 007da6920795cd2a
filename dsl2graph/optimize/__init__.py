"""Passes that make a flow faster, each a function from flow to flow. Only the clock can tell the difference."""

from dataclasses import replace
from functools import cache

from dsl2graph.flow.steps import Flow, Step, SubWorkflow
from dsl2graph.optimize.drop_unread import drop_unread
from dsl2graph.optimize.effects import Effects, bodies_kept_in_order
from dsl2graph.optimize.merge_steps import merge_steps
from dsl2graph.optimize.overlap_passes import overlap_passes
from dsl2graph.optimize.overlap_steps import overlap_steps

__all__ = ["Effects", "optimized"]

PASSES = (merge_steps, overlap_passes, overlap_steps, drop_unread)


def optimized(flow: Flow, effects: Effects) -> Flow:
    @cache  # a sub-workflow may be called from many places
    def through_passes(flow: Flow, in_order: bool) -> Flow:
        flow = replace(flow, max_concurrency=1) if in_order else flow
        kept = {step for body in bodies_kept_in_order(flow) for step in body.steps}

        def with_callee(written: Step, step: Step) -> Step:
            if not isinstance(step, SubWorkflow):
                return step
            return replace(step, flow=through_passes(step.flow, written in kept))

        flow = replace(flow, body=flow.body.rewritten(with_callee))
        for improve in PASSES:
            flow = improve(flow, effects)
        return flow

    return through_passes(flow, False)
