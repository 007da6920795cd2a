"""The actions of loop steps. Concurrent passes are the members of a fan-out, and sequential ones are a cycle."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from dsl2graph.compat.langchain import ambient_config
from dsl2graph.compat.langgraph import skip_subgraph
from dsl2graph.core.events import StepEvent
from dsl2graph.flow.steps import BREAK, CONTINUE, LAST, Loop
from dsl2graph.graph.blocks import BuiltAction, inside
from dsl2graph.graph.bodies import FanOut, Member, Program
from dsl2graph.graph.frame import Frame, OpenPasses
from dsl2graph.graph.stages import Stage
from dsl2graph.graph.state import HIDDEN, INDEX, Scope, State, appended
from dsl2graph.graph.step_runner import VISITS
from dsl2graph.templates import ExpressionError, described
from dsl2graph.wording import say

PASS_OUTPUTS = "@passes"  # in a sequential loop's state: the outputs of all passes but the last
# LangGraph's cost for each task grows with the size of its superstep, so a long loop is sent in rounds.
ROUND = 256
# Nested loops multiply their passes, and each may hold a thread. Where the overlap is ours, this bounds the factor.
MOST_COPIES = 16
_EVERY_INDEX = range(2**62)  # for a loop whose number of passes is not known


def round_size(step: Loop, stated_cap: int | None) -> int:
    """How many passes are sent at a time. Stored threads find their passes by round, so this must never change."""
    if step.overlapped:
        return max(ROUND, 16 * (stated_cap or 0))
    return max(ROUND, 8 * (step.concurrency or 0))


def concurrent_loop(step: Loop, program: Program, width: int, passes_per_round: int) -> BuiltAction:
    """Runs up to `width` passes at once, and merges their writes by index. Its output is each one's last output."""
    fan_out = FanOut(step.id, [program])
    return BuiltAction(_ConcurrentLoop(step, program, fan_out, width, passes_per_round).run, fan_out.graph)


@dataclass(frozen=True)
class _ConcurrentLoop:
    """The action of a loop whose passes run at once."""

    step: Loop
    program: Program
    fan_out: FanOut
    width: int
    passes_per_round: int

    async def run(self, scope: Scope, event: StepEvent | None) -> Any:
        step = self.step
        items = _items(step, scope)
        indexes = range(len(items))
        rounds = [indexes[first : first + self.passes_per_round] for first in indexes[:: self.passes_per_round]]
        with inside(step, scope, event, size=len(items)) as frame:
            frame.bound = {step.item_var: items, step.index_var: indexes}
            frame.failures.in_order = step.overlapped
            at_once = self._passes_at_once(frame)
            frame.copies *= min(at_once, len(items))
            if step.overlapped and len(rounds) > 1:  # the run's cap bounds its calls, and it asks no questions
                members = (self._passes(frame, each, idle={}) for each in rounds)
                states = await self.fan_out.run_rounds(frame, members, at_once)
            else:
                states = await self._run_round_by_round(frame, rounds, at_once)
        for state in states:
            scope.merge(state, without=step.bound)
        return [state.get(LAST) for state in states]

    def _passes_at_once(self, frame: Frame) -> int:
        """Its width, or less where the overlap is ours and the loops around it already run many copies of it."""
        if not self.step.overlapped:
            return self.width
        share = MOST_COPIES * self.width // frame.copies
        return min(self.width, max(share, 1))

    async def _run_round_by_round(self, frame: Frame, rounds: list[range], at_once: int) -> list[State]:
        """Run each round after the one before it. If any passes wait, pause at the end with all their questions."""
        states: list[State] = []
        questions: list[Interrupt] = []
        open_passes = frame.run.driver.open_passes.get(frame.position, OpenPasses())
        idle = open_passes.idle()
        for indexes in rounds:
            answered = open_passes.answered.intersection(indexes)
            waiting = [index for index in indexes if index in idle]
            if idle and not answered:  # the loop will pause again, whatever this round has
                skip_subgraph(ambient_config())
                questions += [question for index in waiting for question in idle[index]]
                continue
            only = None
            if waiting:  # one of them is enough to keep the round open
                only = {indexes.index(index) for index in (*answered, waiting[0])}
                questions += [question for index in waiting[1:] for question in idle[index]]
            try:
                states += await self.fan_out.run(frame, self._passes(frame, indexes, idle), at_once, only)
            except GraphInterrupt as pause:  # a waiting pass must hold up no later round
                questions += pause.args[0]
        if questions:
            raise GraphInterrupt(questions)
        return states

    def _passes(self, frame: Frame, indexes: range, idle: Mapping[int, list[Interrupt]]) -> list[Member]:
        """The members for these indexes. `idle` has the questions of the passes that would only ask them again."""
        members = []
        for index in indexes:
            if index in idle:
                members.append(Member(self.program, frame, {}, waits_for=idle[index]))
                continue
            ahead_of_turn = frame.ahead_of_turn or (self.step.overlapped and index > 0)
            own_frame = replace(frame, member=index, ahead_of_turn=ahead_of_turn, overlaps={})
            start: State = {INDEX: index}
            if self.step.fresh:
                start[HIDDEN] = list(self.step.fresh)
            members.append(Member(self.program, own_frame, start))
        return members


def sequential_loop(step: Loop, body: Program, on_cycles: Sequence[str]) -> BuiltAction:
    """Runs one pass after another, as one subgraph with a cycle. Its output is each pass's last output.

    `on_cycles` has the ids of the body's steps that count their visits.
    """
    head = _pass_starter(step, body.entry, on_cycles)
    program = replace(body, stages={CONTINUE: head, **body.stages}, entry=CONTINUE)

    async def run(scope: Scope, event: StepEvent | None) -> Any:
        bound: dict[str, Sequence[Any]] = {}
        size = None
        if step.over:
            bound[step.item_var] = _items(step, scope)
            size = len(bound[step.item_var])
        bound[step.index_var] = _EVERY_INDEX
        with inside(step, scope, event, size=size) as frame:
            frame.bound = bound
            state = await program.run(frame, {}, inline=step.merged)
        scope.merge(state, without=step.bound)
        if INDEX not in state:  # there was no pass
            return []
        return [*appended(state, PASS_OUTPUTS), state.get(LAST)]

    return BuiltAction(run, None if step.merged else program.graph)


def _pass_starter(step: Loop, entry: str, on_cycles: Sequence[str]) -> Stage:
    """Make the stage at the head of a sequential loop. It ends the loop, or readies the state for the next pass."""
    keeps_outputs = step.output_is_read
    limit = step.max_iterations
    # Each pass starts without these: the body's fresh variables, and its item or index if a step stores to that.
    overwritten = [name for name in step.bound if any(inner.store_to == name for inner in step.body.all_steps)]
    hidden = [*step.fresh, *overwritten]

    async def next_pass(scope: Scope) -> str:
        index = scope.own(INDEX, -1) + 1
        bound = scope.frame.bound
        if step.over:
            goes_on = index < len(bound[step.item_var])
        elif step.until:
            goes_on = index == 0 or not step.until.evaluate(scope)
        else:
            scope[step.index_var] = index
            goes_on = bool(step.while_ and step.while_.evaluate(scope))
        if not goes_on:
            return BREAK
        if limit and index >= limit:
            raise ExpressionError(say("it would start more than {0} passes (`max_iterations`)", limit))

        if keeps_outputs and index > 0:
            scope.append(PASS_OUTPUTS, [scope.own(LAST)])
            scope.changes[LAST] = None
        scope.changes[INDEX] = index
        if hidden:
            scope.hide(hidden)
        for name, values in bound.items():
            scope[name] = values[index]
        for step_id in on_cycles:
            scope.changes[VISITS + step_id] = 0
        return entry

    return Stage(next_pass, {"pass": entry, "done": BREAK}, step.body.merged, name="__next_pass__")


def _items(step: Loop, scope: Scope) -> list[Any]:
    """The list that the loop goes over. Raises ExpressionError if it is no list, or too long."""
    items = step.over.evaluate(scope) if step.over else None
    if not isinstance(items, list):
        raise ExpressionError(say("`over` needs a list, not {0}", described(items)))
    if step.max_iterations and len(items) > step.max_iterations:
        raise ExpressionError(say("it has {0} items, and `max_iterations` is {1}", len(items), step.max_iterations))
    return items
