"""Calls in written order start together where they have no side effects and do not need each other's results."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from operator import and_

from dsl2graph.flow.paths import Paths
from dsl2graph.flow.steps import NEXT, Body, Flow, Loop, Parallel, Step, ToolStep, tools_of, written_keys
from dsl2graph.optimize.effects import Effects, bodies_kept_in_order

LARGEST_GROUP = 256  # each member may hold a thread

Waits = dict[str, tuple[str, ...]]


def overlap_steps(flow: Flow, effects: Effects) -> Flow:
    paths, kept = Paths(flow), bodies_kept_in_order(flow)

    def overlapped(written: Body, body: Body) -> Body:
        runs = () if written in kept else _straight_runs(written, effects)
        return replace(body, overlaps=tuple(group for run in runs for group in _groups(run, paths, effects)))

    def within(written: Step, step: Step) -> Step:
        bodies = [overlapped(*pair) for pair in zip(written.bodies, step.bodies, strict=True)]
        if isinstance(step, Parallel):
            return replace(step, branches=dict(zip(step.branches, bodies, strict=True)))
        return replace(step, body=bodies[0]) if isinstance(step, Loop) else step

    return replace(flow, body=overlapped(flow.body, flow.body.rewritten(within)))


def _straight_runs(body: Body, effects: Effects) -> Iterator[list[Step]]:
    """Steps with no side effects that always run one after another."""
    arrivals = Counter([body.entry, *(target for step in body.steps for target in set(step.links.values()))])
    free = {
        step.node: step
        for step in body.steps
        if NEXT in step.links and len(set(step.links.values())) == 1 and not effects.of(step)
    }
    follower = {node: target for node, step in free.items() if arrivals[target := step.links[NEXT]] == 1}
    inner = set(follower.values())
    for node in [node for node in free if node not in inner]:
        run = [free[node]]
        while (node := follower.get(node, "")) in free:
            run.append(free[node])
        yield from (run[first : first + LARGEST_GROUP] for first in range(0, len(run), LARGEST_GROUP))


def _groups(run: list[Step], paths: Paths, effects: Effects) -> Iterator[Waits]:
    """The run, cut wherever every later call needs every earlier one, since nothing could overlap there."""
    calls = [position for position, step in enumerate(run) if effects.takes_time(step)]
    if len(calls) < 2:
        return
    run, calls = run[calls[0] : calls[-1] + 1], [position - calls[0] for position in calls]
    waits, needs = _waits(run, paths), list[int]()  # `needs` has a bit for each step that one waits for, however far
    for earlier in waits:
        needs.append(sum(1 << each for each in earlier))
        for each in earlier:
            needs[-1] |= needs[each]
    needed_from_here = [*accumulate((needs[call] for call in reversed(calls)), and_)][::-1]
    so_far = 0
    for call, needed in zip(calls, needed_from_here, strict=True):
        if so_far and needed & so_far == so_far:
            yield from (*_groups(run[:call], paths, effects), *_groups(run[call:], paths, effects))
            return
        so_far |= 1 << call
    # After a failure, a member that waited starts again as a new task, and a subgraph would lose its progress.
    for position, step in enumerate(run):
        if waits[position] and _has_subgraph(step):
            yield from (*_groups(run[:position], paths, effects), *_groups(run[position:], paths, effects))
            return
    yield {step.node: tuple(run[each].node for each in earlier) for step, earlier in zip(run, waits, strict=True)}


def _waits(run: list[Step], paths: Paths) -> list[list[int]]:
    """For each step, the positions of the earlier ones whose writes it reads."""
    writers, storers, waits = defaultdict[str, list[int]](list), defaultdict[str | None, list[int]](list), []
    for position, step in enumerate(run):
        inside = [step, *(inner for body in step.bodies for inner in body.all_steps)]
        read = {each for key in paths.inputs_of(step) for each in writers[key]}
        # Appending needs a list to be there, but not the items of other appends.
        waits.append(sorted(read.union(*(storers[inner.append_to] for inner in inside if inner.append_to))))
        for key in written_keys(step):
            writers[key].append(position)
        for inner in inside:
            storers[inner.store_to].append(position)
    return waits


def _has_subgraph(step: Step) -> bool:
    if isinstance(step, ToolStep) or step.merged:
        return False
    return step.kind != "model" or bool(tools_of(step) or getattr(step, "helpers", None))
