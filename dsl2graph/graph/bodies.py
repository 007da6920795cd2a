"""Runs a body as a subgraph, or inline when it needs no checkpoint of its own."""

from asyncio import CancelledError
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any
from uuid import uuid4

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.graph import END, START, StateGraph
from langgraph.types import Interrupt, Send

from dsl2graph.calls.stop import Stopped
from dsl2graph.compat.langchain import ambient_config, as_ambient_config
from dsl2graph.compat.langgraph import Graph, declare_subgraph, with_only_sends
from dsl2graph.compat.tracers import Untraced
from dsl2graph.core.concurrency import Alarm, Pending, abandon, on_fresh_stack, start, wait_for
from dsl2graph.errors import StepError
from dsl2graph.graph.frame import Frame
from dsl2graph.graph.stages import Stage, compile_graph, framed, node_name, run_graph
from dsl2graph.graph.state import DONE, STATE_TYPE, Scope, State, apply

LEVELS_PER_STACK = 20  # each level of nesting takes about 20 of Python's 1,000 frames

_TO_SEND = "@send"  # in a fan-out's state: the node of each member


@dataclass(frozen=True)
class Program:
    """The stages of one body, ready to run."""

    name: str
    stages: Mapping[str, Stage]
    entry: str  # the key of its first stage
    width: int | None = None  # how many of its nodes may run at once
    lone_call: dict[str, Any] | None = None  # the metadata of its only step that is not merged
    only_asks: bool = False  # that step asks a model, here and with no tools, so it needs no idempotency key

    @property
    def task_name(self) -> str:
        """What its task in a fan-out is named after: its lone call, or else the body itself."""
        return self.lone_call["step"] if self.lone_call else self.name

    @cached_property
    def graph(self) -> Graph:
        return compile_graph(self.stages, self.entry, name=Untraced(self.name))

    async def run(self, frame: Frame, state: State, inline: bool = False) -> State:
        """Run the body from this state, and give its last one. With `inline`, it runs in this node, as no subgraph."""
        if frame.parent and len(frame.blocks) % LEVELS_PER_STACK == 0:
            return await on_fresh_stack(lambda: self._run(frame, state, inline))
        return await self._run(frame, state, inline)

    async def _run(self, frame: Frame, state: State, inline: bool) -> State:
        if not inline:
            return await run_graph(self.graph, state, frame, self.width) or {}
        scope = Scope(state, frame)
        target = self.entry
        while target in self.stages:
            stage = self.stages[target]
            target = await (stage.run(scope) if stage.merged or self.lone_call else _run_beside_others(stage, scope))
        return apply(state, [scope.changes])


async def _run_beside_others(stage: Stage, scope: Scope) -> Any:
    """Run a stage in a node that it shares with others.

    Its calls still get their own step's metadata, and a namespace of their own, which idempotency keys come from.
    """
    if not scope.frame.run.is_unwatched:  # so the stage is a block that calls nothing
        return await stage.run(scope)
    config = ambient_config()
    settings = config["configurable"]
    own = RunnableConfig(
        metadata=config["metadata"] | stage.metadata,
        configurable=settings | {"checkpoint_ns": f"{settings['checkpoint_ns']}-{uuid4().hex}"},
    )
    with as_ambient_config(config | own):
        return await stage.run(scope)


@dataclass(frozen=True)
class Member:
    """One branch or pass of a fan-out."""

    program: Program
    frame: Frame
    start: State  # the state that it starts with
    waits_for: Sequence[Interrupt] = ()  # if it is known that it would only ask these again
    on_start: Callable[[], object] | None = None


class FanOut:
    """Runs branches or passes as the tasks of one superstep. Each is a subgraph, so none waits for a sibling."""

    def __init__(self, name: str, programs: Sequence[Program]) -> None:
        names = [node_name(program.task_name) for program in programs]
        if len(set(names)) < len(programs):
            names = [node_name(program.name) for program in programs]
        self._nodes = {id(program): node for program, node in zip(programs, names, strict=True)}

        builder = StateGraph[Any, Any, Any, Any](STATE_TYPE)
        for program, node in zip(programs, names, strict=True):
            builder.add_node(node, framed(_run_member), metadata=program.lone_call)
            builder.add_edge(node, END)
        builder.add_conditional_edges(START, framed(_sends, "fan_out"), names)
        self.graph = builder.compile(name=Untraced(name))
        for program, node in zip(programs, names, strict=True):
            declare_subgraph(self.graph, node, program.graph)

    async def run(
        self, frame: Frame, members: Sequence[Member], width: int, only: Collection[int] | None = None
    ) -> list[State]:
        """Run the members, up to `width` at once, and give the last state of each.

        `only` has the numbers of those to run, on a resume in which one of them is sure to pause again.
        """
        graph = self.graph if only is None else with_only_sends(self.graph, only)
        start_state = {_TO_SEND: [self._nodes[id(member.program)] for member in members]}
        results = await run_graph(graph, start_state, replace(frame, members=members), width)
        return [results[f"{DONE}{number}"] for number in range(len(members))]

    async def run_rounds(self, frame: Frame, rounds: Iterable[list[Member]], width: int) -> list[State]:
        """Like `run`, for several rounds of members, none of which may pause.

        Each round starts once the one before it has no member left to start, so a slow member holds up no other.
        Up to twice `width` members may then be under way.
        """
        started: list[Pending[list[State]]] = []
        try:
            for members in rounds:
                alarm = Alarm()
                members[-1] = replace(members[-1], on_start=alarm.ring)
                this_round = start(partial(self.run, frame, members, width))
                started.append(this_round)
                this_round.add_done_callback(alarm.ring)  # for a round that fails before its last member starts
                await alarm.wait()
                if frame.failures.first or any(each.done() and each.exception() for each in started):
                    break
            for each in started:
                await wait_for(each)
            return [state for each in started for state in each.result()]
        except CancelledError:
            for each in started:
                each.cancel()
            raise
        finally:
            for each in started:  # whatever went wrong, the calls that are under way get stored
                await wait_for(each)
                abandon(each)


async def _sends(state: State, _: Frame) -> list[Send]:
    """Start a task for each member. It is given only its number, since a member cannot be stored."""
    return [Send(node, number) for number, node in enumerate(state[_TO_SEND])]


async def _run_member(number: int, frame: Frame) -> State:
    """The task of one member: run its body, and write its last state under its number."""
    member: Member = frame.members[number]
    if member.on_start:
        member.on_start()
    if member.waits_for:
        raise GraphInterrupt(member.waits_for)
    try:
        member.frame.check_wanted()
        state = await member.program.run(member.frame, member.start, inline=_needs_no_subgraph(member.program, frame))
    except StepError as error:  # the frames have the failure, and the block raises the one that counts
        raise Stopped(error.failure) from error
    except GraphInterrupt as pause:  # which is held until all members stop, and need not hold this one's whole graph
        raise pause.with_traceback(None) from None
    return {f"{DONE}{number}": state}


def _needs_no_subgraph(program: Program, frame: Frame) -> bool:
    """Whether a member's own task can serve as the node of its body's one call or, if nobody can tell, of all.

    With a checkpointer a body of one call still gets a subgraph, whose result is stored at once. The task's result
    would wait behind those of its siblings. A history stores a result as quickly as the subgraph would.
    """
    if program.lone_call is None:
        return frame.run.is_unwatched and program.width is None
    is_kept_in_history = program.only_asks and frame.run.driver.keep is not None
    return is_kept_in_history or not frame.run.checkpointed
