"""The actions of parallel, loop and sub-workflow steps.

Each runs from its top again on a resume, so it only works out what its subgraphs need, and merges what they wrote.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from dsl2graph.calls.stop import Stopped
from dsl2graph.compat.langchain import ambient_config
from dsl2graph.compat.langgraph import Graph, skip_subgraph
from dsl2graph.core.events import StepEvent
from dsl2graph.flow.steps import BREAK, CONTINUE, ERROR, LAST, Flow, Loop, Parallel, Step, SubWorkflow
from dsl2graph.graph.bodies import FanOut, Member, Program
from dsl2graph.graph.boundary import fit_inputs, given_names, initial_names, outputs_of
from dsl2graph.graph.frame import Failures, Frame, OpenPasses
from dsl2graph.graph.run_names import inherited_run_names
from dsl2graph.graph.stages import Stage
from dsl2graph.graph.state import HIDDEN, INDEX, Scope, State, appended
from dsl2graph.graph.step_runner import VISITS, Action, announce, position
from dsl2graph.templates import ExpressionError, described

Block = tuple[Action, Graph | None]

PASS_OUTPUTS = "@passes"
# LangGraph's cost for each task grows with the size of its superstep, so a long loop is sent in rounds.
ROUND = 256
# Nested loops multiply their passes, and each may hold a thread. Where the overlap is ours, this bounds the factor.
MOST_COPIES = 16


def parallel(step: Parallel, programs: Mapping[str, Program]) -> Block:
    fan_out = None if step.merged else FanOut(step.id, list(programs.values()))

    async def run(scope: Scope, event: StepEvent | None) -> Any:
        with _inside(step, scope, event) as frame:
            members = [
                Member(program, replace(frame, branch=number, member=number, overlaps={}), {})
                for number, program in enumerate(programs.values())
            ]
            if fan_out:
                states = await fan_out.run(frame, members, len(members))
            else:
                states = [await member.program.run(member.frame, {}, inline=True) for member in members]
        for state in states:
            scope.merge(state)
        return {name: state.get(LAST) for name, state in zip(programs, states, strict=True)}

    return run, fan_out.graph if fan_out else None


def round_size(step: Loop, stated_cap: int | None) -> int:
    """How many passes are sent at a time. Stored threads find their passes by round, so this must never change."""
    return max(ROUND, 16 * (stated_cap or 0) if step.overlapped else 8 * (step.concurrency or 0))


def concurrent_loop(step: Loop, program: Program, width: int, size: int) -> Block:
    fan_out = FanOut(step.id, [program])

    def passes(frame: Frame, indexes: range, idle: Mapping[int, list[Interrupt]]) -> list[Member]:
        return [
            Member(program, _pass_frame(step, frame, index), _pass_start(step, index), idle.get(index, ()))
            for index in indexes
        ]

    async def one_by_one(frame: Frame, rounds: list[range], at_once: int) -> list[State]:
        states, questions = list[State](), list[Interrupt]()
        open_passes = frame.run.driver.open_passes.get(frame.position, OpenPasses())
        idle = open_passes.idle()
        for indexes in rounds:
            if idle and open_passes.answered.isdisjoint(indexes):  # the loop will pause again, whatever this round has
                skip_subgraph(ambient_config())
                questions += [question for index in indexes for question in idle.get(index, ())]
                continue
            try:
                states += await fan_out.run(frame, passes(frame, indexes, idle), at_once)
            except GraphInterrupt as pause:  # a waiting pass must hold up no later round
                questions += pause.args[0]
        if questions:
            raise GraphInterrupt(questions)
        return states

    async def run(scope: Scope, event: StepEvent | None) -> Any:
        items = _items(step, scope)
        rounds = [range(len(items))[first : first + size] for first in range(0, len(items), size)]
        with _inside(step, scope, event, size=len(items)) as frame:
            frame.bound = {step.item_var: items, step.index_var: range(len(items))}
            frame.failures.in_order = step.overlapped
            at_once = min(width, MOST_COPIES * width // frame.copies or 1) if step.overlapped else width
            frame.copies *= min(at_once, len(items))
            if step.overlapped and len(rounds) > 1:  # the run's cap bounds its calls, and it asks no questions
                states = await fan_out.run_rounds(frame, (passes(frame, each, {}) for each in rounds), at_once)
            else:
                states = await one_by_one(frame, rounds, at_once)
        for state in states:
            scope.merge(state, without=step.bound)
        return [state.get(LAST) for state in states]

    return run, fan_out.graph


def _pass_frame(step: Loop, frame: Frame, index: int) -> Frame:
    ahead_of_turn = frame.ahead_of_turn or (step.overlapped and index > 0)
    return replace(frame, member=index, ahead_of_turn=ahead_of_turn, overlaps={})


def _pass_start(step: Loop, index: int) -> State:
    return {INDEX: index, HIDDEN: list(step.fresh)} if step.fresh else {INDEX: index}


def sequential_loop(step: Loop, body: Program, on_cycles: list[str]) -> Block:
    """One subgraph with a cycle through a node that starts each pass."""
    keeps_outputs = step.output_is_read
    rebinds = [name for name in step.bound if any(inner.store_to == name for inner in step.body.all_steps)]
    hidden, limit = [*step.fresh, *rebinds], step.max_iterations or 0

    async def next_pass(scope: Scope) -> str:
        index, bound = scope.own(INDEX, -1) + 1, scope.frame.bound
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
            raise ExpressionError(f"it would start more than {limit} passes (`max_iterations`)")
        if keeps_outputs and index:
            scope.append(PASS_OUTPUTS, [scope.own(LAST)])
            scope.changes[LAST] = None
        scope.changes[INDEX] = index
        if hidden:
            scope.hide(hidden)
        for name, values in bound.items():
            scope[name] = values[index]
        for step_id in on_cycles:
            scope.changes[VISITS + step_id] = 0
        return body.entry

    head = Stage(next_pass, {"pass": body.entry, "done": BREAK}, step.body.merged, name="__next_pass__")
    program = replace(body, stages={CONTINUE: head, **body.stages}, entry=CONTINUE)

    async def run(scope: Scope, event: StepEvent | None) -> Any:
        bound: dict[str, Any] = {step.item_var: _items(step, scope)} if step.over else {}
        with _inside(step, scope, event, size=len(bound[step.item_var]) if bound else None) as frame:
            frame.bound = bound | {step.index_var: range(2**62)}
            state = await program.run(frame, {}, inline=step.merged)
        scope.merge(state, without=step.bound)
        return [*appended(state, PASS_OUTPUTS), state.get(LAST)] if INDEX in state else []

    return run, None if step.merged else program.graph


def sub_workflow(step: SubWorkflow, program: Program) -> Block:
    flow: Flow = step.flow

    async def run(scope: Scope, event: StepEvent | None) -> Any:
        params = {name: template.evaluate(scope) for name, template in step.params.items()}
        inputs = fit_inputs(flow, params)
        with _inside(step, scope, event, params=params) as frame:
            frame.outer = (
                initial_names(flow) | {"output_dir": scope["output_dir"], **inputs} | given_names(flow, inputs)
            ) | inherited_run_names(flow, scope)
            state = await program.run(frame, {}, inline=step.merged)
        return outputs_of(flow, Scope(state, frame), step.id)

    return run, None if step.merged else program.graph


@contextmanager
def _inside(step: Step, scope: Scope, event: StepEvent | None, **details: Any) -> Iterator[Frame]:
    announce(scope, event, **details)
    outer, failures = scope.frame, Failures(handled=ERROR in step.links)
    frame = Frame(outer.run, scope, outer, position(step, scope), (*outer.blocks, step.id), failures=failures)
    frame.ahead_of_turn, frame.copies = outer.ahead_of_turn, outer.copies
    try:
        yield frame
    except Stopped:
        if failure := failures.first:
            raise failure from failure.__cause__
        raise


def _items(step: Loop, scope: Scope) -> list[Any]:
    items = step.over.evaluate(scope) if step.over else None
    if not isinstance(items, list):
        raise ExpressionError(f"`over` needs a list, not {described(items)}")
    if step.max_iterations and len(items) > step.max_iterations:
        raise ExpressionError(f"it has {len(items)} items, and `max_iterations` is {step.max_iterations}")
    return items
