"""Keeps out of the state whatever no later step or output reads, so that checkpoints stay small.

For a step `fetch` with `store_to: page`, where only `page` is read later:

Before:  it writes `page`, `steps.fetch` and the body's latest output
After:   it writes `page`
"""

from dataclasses import replace

from dsl2graph.flow.paths import Paths
from dsl2graph.flow.steps import LAST, Body, Flow, Loop, Step
from dsl2graph.optimize.effects import Effects


def drop_unread(flow: Flow, _: Effects) -> Flow:
    paths = Paths(flow)
    read = {each.key for site in paths.sites for each in site.template.reads}.union(flow.lists, flow.remembered)
    if flow.outputs is None:
        read.update(name for name in flow.variables if not name.startswith("_"))
    unread: dict[Step, tuple[str, ...]] = {}

    def visit(body: Body, output_is_read: bool) -> None:
        last = {write.step for write in paths.reaching(paths.at_end.get(body), LAST)} if output_is_read else set()
        for step in body.steps:
            keys = [key for key in (step.record, step.store_to) if key and key not in read]
            unread[step] = (*keys, *([] if step in last else [LAST]))
            for inner in step.bodies:
                visit(inner, replace(step, unread=unread[step]).output_is_read)

    def trimmed(original: Step, step: Step) -> Step:
        if isinstance(step, Loop):
            step = replace(step, fresh=tuple(key for key in step.fresh if key in paths.exposed(original.bodies[0])))
        return replace(step, unread=unread[original])

    visit(flow.body, flow.outputs is None)
    return replace(flow, body=flow.body.rewritten(trimmed))
