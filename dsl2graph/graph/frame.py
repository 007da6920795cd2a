"""What a body knows about the run and the blocks around it. None of it is stored: a resume builds it again."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import Interrupt

from dsl2graph.calls.call import Link, Onward
from dsl2graph.calls.caller import Answerer
from dsl2graph.calls.chain import USUAL_CHAIN
from dsl2graph.calls.identity import CallId
from dsl2graph.calls.links.guess import Guess
from dsl2graph.calls.pacing.lanes import Lanes
from dsl2graph.calls.replay.reuse import Reuse
from dsl2graph.calls.spending.meter import Meter
from dsl2graph.calls.stop import Stop, Stopped, StopSwitch
from dsl2graph.core.chat import ChatContext
from dsl2graph.core.concurrency import Pending, Work, abandon
from dsl2graph.core.events import StepEvent
from dsl2graph.core.nodes import OWN_KEY
from dsl2graph.core.pauses import ReceivePause
from dsl2graph.core.position import Position
from dsl2graph.core.run_files import RunFiles
from dsl2graph.core.tokens import OnToken
from dsl2graph.errors import StepError
from dsl2graph.failures import Failure
from dsl2graph.graph.as_node import Reducers
from dsl2graph.graph.budgets import ThreadAccount

FRAME = f"{OWN_KEY}frame"  # its key in `configurable`

Listener = Callable[[StepEvent], None]

# Gives what has come for the step that waits, as the one item of a tuple, or None if nothing has.
Mailbox = Callable[[ReceivePause, CallId, Stop], Work[tuple[Any] | None]]


@dataclass(slots=True)
class OpenPasses:
    """The passes of one loop that had stopped at questions. Only one with a new answer has anything to do."""

    # Those that are still open, by pass. They have no values, since the driver knows them by their ids.
    questions: dict[int, list[Interrupt]] = field(default_factory=dict)
    answered: set[int] = field(default_factory=set)

    def idle(self) -> dict[int, list[Interrupt]]:
        """What each of the others would raise again."""
        return {index: asked for index, asked in self.questions.items() if index not in self.answered}


@dataclass(frozen=True, slots=True)
class Driver:
    """How a run is followed and stopped. A `Runner` brings its own, and a plain `invoke` gets a new one."""

    run_id: str
    on_step: Listener | None = None
    switch: StopSwitch = field(default_factory=StopSwitch)
    chain: Onward = USUAL_CHAIN
    # By its key, a call step that ended in an earlier process, perhaps too late for a checkpoint.
    finished: Callable[[str], StepEvent | None] = lambda _: None
    keep: Callable[[StepEvent], Work[None]] | None = None  # stores a call step's end, before anybody hears of it
    open_passes: Mapping[Position, OpenPasses] = field(default_factory=dict)  # by the loop's position
    open_questions: Collection[str] = ()  # the ids of those that the driver has neither answered nor let expire
    # In a stored conversation, whose user sees a question only when the turn stops: those set so far, by a step's key.
    deadlines: Mapping[str, float] | None = None
    meter: Meter | None = None  # where there is a budget, or anybody to hear of costs
    reuse: Reuse | None = None
    effects: Link | None = None
    files: RunFiles | None = None  # where they are to outlast this stretch of the run
    answerer: Answerer | None = None  # where a script or an earlier answer may stand in for a person
    mailbox: Mailbox | None = None  # without one, a `receive` step takes what its interrupt is resumed with
    skips_long_waits: bool = False
    tools_pretend: bool = False  # in a dry run or a scenario, so the files that they name were not written
    is_contained: bool = False  # being simulated, it sends no notice and asks no embedding model
    lanes: Lanes | None = None  # where it shares them with other runs
    rows: int = 1  # of its batch
    on_activity: Listener | None = None  # hears of retries and an agent's calls, while their step runs
    user: str | None = None  # who started the run
    conversation: str | None = None
    chat: ChatContext | None = None
    on_token: OnToken | None = None
    streams_only_reply: bool = False
    can_wake: bool = True  # a checkpoint outlasts this call, so a long wait may pause the run
    started: datetime | None = None  # of a durable run, which may have stopped before it stored any state


@dataclass(slots=True)
class RunContext:
    """What all the frames of one run share."""

    driver: Driver
    lanes: Lanes  # for `max_concurrency`
    limits: RunnableConfig  # the caller's, for what the steps call
    checkpointed: bool
    end_listeners: list[Listener]  # `on_step`, a trace and a stream, which hear of the end of each step
    account: ThreadAccount | None = None
    files: RunFiles = field(default_factory=RunFiles)
    withheld: Collection[str] = ()  # variables that do not go back to a parent graph
    parent_reducers: Reducers | None = None  # if it is a parent graph's node, and its variables are the update
    traced: bool = False
    is_unwatched: bool = False  # no checkpointer, stream, callback or parent graph sees its nodes
    has_failures: bool = False
    # For `ahead.py`: the lookaheads that have begun, their guesses, and the threads or tasks that make those.
    lookaheads: dict[tuple[Any, ...], Any] = field(default_factory=dict)
    guesses: dict[Position, Guess] = field(default_factory=dict)
    guessing: list[Pending[None]] = field(default_factory=list)
    failure_lock: threading.RLock = field(default_factory=threading.RLock)

    def end_guesses(self) -> None:
        """Writes off the guesses that no step has taken, and ends those that are under way."""
        for guess in list(self.guesses.values()):
            guess.write_off()
        for each in self.guessing:
            abandon(each)
        self.lookaheads.clear()
        self.guesses.clear()


@dataclass(slots=True)
class Failures:
    """The failures among a block's members: its branches, its passes, or a group of overlapped steps.

    Where the workflow asked for them to run at once, any failure stops all the others. Where only the optimiser did,
    they are `in_order`: a failure stops the later ones, and the earlier ones go on, as if each had waited its turn.
    """

    in_order: bool = False
    handled: bool = False  # by the block's `on_error`, so the blocks around it never hear of them
    by_member: dict[int, StepError] = field(default_factory=dict)

    @property
    def first(self) -> StepError | None:
        """The one that the block fails with."""
        members = list(self.by_member)
        return self.by_member[min(members) if self.in_order else members[0]] if members else None

    def stop(self, member: int) -> bool:
        """Whether the failures so far stop this member."""
        return any(other < member if self.in_order else other != member for other in list(self.by_member))


@dataclass(slots=True)
class OverlapGroup:
    """Overlapped steps that are under way."""

    # What each one wrote, or None if it did not finish.
    writes: dict[str, Future[Any]] = field(default_factory=dict)
    failures: Failures = field(default_factory=lambda: Failures(in_order=True))


@dataclass(slots=True)
class Frame:
    """One body's place in its run: the names, blocks and failures around it."""

    run: RunContext
    outer: Mapping[str, Any]  # the names that the body can read from outside
    parent: "Frame | None" = None
    position: Position = field(default_factory=Position)  # of the block
    blocks: tuple[str, ...] = ()  # the ids of the blocks around the body
    branch: int | None = None
    bound: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # a loop's item and index, by pass
    failures: Failures = field(default_factory=Failures)
    member: int = 0  # this body's number in `failures`
    ahead_of_turn: bool = False  # the optimiser started it, or a block around it, before what comes first had ended
    is_overlapped_step: bool = False
    copies: int = 1  # how many passes of the loops around it may run at once
    passes: int | None = None  # of the nearest loop around it that goes over a list
    members: Sequence[Any] = ()  # the branches or passes that the block has just sent off
    overlaps: dict[str, OverlapGroup] = field(default_factory=dict)
    meter: Meter | None = None  # the run's, or that of the nearest sub-workflow with a budget

    def fail(self, error: StepError) -> None:
        """Tell the blocks around it at once, so that nothing more starts which this failure will undo."""
        with self.run.failure_lock:
            self.failures.by_member[self.member] = error
            self.run.has_failures = True
            if self.parent and not self.failures.handled:
                self.parent.fail(self.failures.first or error)
        self.run.driver.switch.wake()

    def failure_beside(self) -> Failure | None:
        """The failure that leaves this body's work unwanted, if there is one."""
        if not self.run.has_failures:
            return None
        own = self.failures.by_member.get(self.member)
        if own:
            return own.failure
        frame: Frame | None = self
        while frame and not frame.failures.stop(frame.member):
            frame = frame.parent
        first = frame.failures.first if frame else None
        return first.failure if first else None

    def is_overtaken(self) -> bool:
        """Whether a step has failed that comes before this body in written order, so that its turn will never come."""
        frame: Frame | None = self
        while frame and not (frame.failures.in_order and frame.failures.stop(frame.member)):
            frame = frame.parent
        return frame is not None

    def check_wanted(self) -> None:
        """Raises Stopped if the run has been stopped, or a failure has left this body's work unwanted."""
        reason = self.run.driver.switch.reason or self.failure_beside()
        if reason:
            raise Stopped(reason)
