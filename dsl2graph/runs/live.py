"""A run that this process is driving: from its start or a resume until it ends, fails or waits.

Every front end drives, follows and stops a run through this.
"""

from collections import Counter
from collections.abc import Callable, Collection
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from dsl2graph.calls.call import Link
from dsl2graph.calls.caller import Answerer
from dsl2graph.calls.chain import USUAL_CHAIN
from dsl2graph.calls.identity import CallId
from dsl2graph.calls.spending.meter import Meter
from dsl2graph.calls.spending.usage import Usage
from dsl2graph.calls.stop import Stop, Stopped, StopSwitch
from dsl2graph.compat.langgraph import CHECKPOINTER, INTERRUPT
from dsl2graph.core import clock
from dsl2graph.core.chat import CHANGES, MESSAGE, STORED_MESSAGE, ChatContext
from dsl2graph.core.concurrency import Work, either, run_sync
from dsl2graph.core.events import StepEvent, skipped_calls
from dsl2graph.core.pauses import ReceivePause
from dsl2graph.core.sources import sources_going_to
from dsl2graph.display.loops import Loops
from dsl2graph.errors import StepError, StoreError, failure_of
from dsl2graph.failures import CANCELLED, INTERRUPTED, Failure
from dsl2graph.graph.compiled import WorkflowGraph
from dsl2graph.graph.frame import Driver
from dsl2graph.runs.asking import Asking
from dsl2graph.runs.audience import Audience
from dsl2graph.runs.chat.ending import note_stored_message, settle
from dsl2graph.runs.chat.turn import Turn
from dsl2graph.runs.options import Listeners, OnStep, RunOptions
from dsl2graph.runs.pauses import open_passes
from dsl2graph.runs.run import Details, Run
from dsl2graph.runs.store import conversations, deliveries, records, waits
from dsl2graph.runs.store.batches import is_a_row
from dsl2graph.runs.store.connections import Connection
from dsl2graph.runs.store.session import result_of
from dsl2graph.runs.timers.alerts import is_alarming, note_failure
from dsl2graph.runs.writer import RunWriter
from dsl2graph.settings import Project

if TYPE_CHECKING:
    from dsl2graph.graph.dry import DryRun

MOST_UNSENT = 2000  # events; steps that call nothing are otherwise stored with the next call


@dataclass(frozen=True)
class Outset:
    """What a live run sets out with."""

    inputs: dict[str, Any]
    send_notices: Callable[[Run], Work[None]]  # of its questions, or of its failure
    project: Project
    turn: Turn | None = None  # if it is a conversation's, which it holds until it stops
    is_resumed: bool = False
    # If it was waiting, and so had done all that it could: the ids of the timers and questions whose time has come.
    due: Collection[str] | None = None
    dry: "DryRun | None" = None  # if it skips any side effects


class LiveRun:
    """Made by a `Launcher`, once the run is recorded as this process's. `drive` or `close` frees it."""

    def __init__(self, graph: WorkflowGraph, writer: RunWriter, options: RunOptions, outset: Outset) -> None:
        self.run = writer.run
        self.changes = 0  # goes up with each event, so that a display can tell when to redraw
        self.has_ended = False
        self.has_lost_its_store = False  # so its `run` says more than is stored
        self._graph = graph
        self._writer = writer
        self._options = options
        self._outset = outset
        if outset.turn:
            writer.files.hold(outset.turn.files)
        self._loops: Loops | None = None
        self._switch = StopSwitch(self._ready_for_a_call)
        self._has_expected = False  # whether a `receive` step may have left a row of waits
        self._stop_reason: Failure | None = None
        self._asking = Asking(writer, outset.send_notices)
        writer.saver.on_interrupts = self._asking.hear_saved
        self.run.details = Details(outset.inputs, None, list, graph.plan.flow, file_sizes=writer.files.sizes())

    @property
    def usage(self) -> Usage:
        """The whole run's, up to this moment."""
        return self._writer.account.usage

    @property
    def meter(self) -> Meter:
        return self._writer.account.meter

    def stop(self, reason: Failure = INTERRUPTED) -> None:
        """Starts no further call. Those in flight finish, and then `drive` returns. Safe in a signal handler."""
        self._stop_reason = self._stop_reason or reason
        self._switch.stop(reason)

    def cancel(self) -> None:
        """Stops a run that has just been recorded as cancelled."""
        self.stop(CANCELLED)

    def note_answer(self, question_id: str) -> None:
        """Takes word of an answer that has just been stored, so that no snapshot shows its question as open."""
        self._asking.answered.add(question_id)

    def follow_loops(self) -> Loops:
        """Counts the passes of long loops, for a display. Call it before the run is driven."""
        self._loops = Loops(self._graph.plan.flow, self._writer.journal.outline)
        return self._loops

    def snapshot(self) -> Run:
        """The run as it stands, which is ahead of the store. Any thread may ask."""
        shown = replace(self.run, usage=self.usage, bars=self._loops.bars() if self._loops else [])
        shown.questions = [each for each in shown.questions if each.id not in self._asking.answered]
        shown.details = replace(self.run.details, read_history=self._writer.journal.reader(shown.status))
        return shown

    async def close(self, reason: Failure = INTERRUPTED) -> None:
        """Gives up a run that was never driven. It can be resumed."""
        self.run.fail(reason)
        await self._leave()

    async def queue(self) -> None:
        """Leaves a new run waiting, for the next waker that has room to start it."""
        self.run.status = "waiting"
        await self._leave()

    async def _leave(self) -> None:
        try:
            await self._end(None)
        finally:
            await self._free()

    def drive(self, on_step: OnStep = None) -> Run:
        return run_sync(self.adrive(Listeners(on_step=on_step)))

    async def adrive(self, listeners: Listeners = Listeners()) -> Run:  # noqa: B008
        """Runs the graph until it ends, fails or waits, and stores how it stopped."""
        audience = Audience(listeners, self._outset.turn is not None, self.stop)
        try:
            outputs = await self._outputs_of(partial(self._set_out, audience))
            while not await self._end(outputs):
                outputs = await self._outputs_of(partial(self._go_on, audience))
        finally:
            await self._free()
        audience.reply(self.run.reply or "")
        await self._asking.send_notices()
        if self._outset.project.on_failure and is_alarming(self.run):
            await self._outset.send_notices(self.run)
        audience.raise_error()
        return self.run

    async def _outputs_of(self, stretch: Callable[[], Work[dict[str, Any]]]) -> dict[str, Any] | None:
        """Sets the run's status by how one stretch of its graph stops. Gives the outputs, if it has completed."""
        try:
            return self._outcome_of(await stretch())
        except (StepError, Stopped) as error:
            self.run.fail(failure_of(error))
            return None
        except BaseException as error:
            self.run.fail(failure_of(error) if isinstance(error, Exception | SystemExit) else INTERRUPTED)
            with suppress(StoreError):
                await self._end(None)
            raise

    async def _set_out(self, audience: Audience) -> dict[str, Any]:
        self._writer.on_cancel(self.cancel)
        if audience.listeners.on_start:
            audience.listeners.on_start(self.run)
        return await self._invoke(audience, self._outset.due)

    async def _go_on(self, audience: Audience) -> dict[str, Any]:
        """Runs the graph again, with the answers that came while it was busy."""
        self.run.status = "running"
        if self._outset.turn:
            self._outset.turn.take_back_reply(self.run)
        self._switch = StopSwitch(self._ready_for_a_call)  # the graph has turned the last one off
        if self._stop_reason:
            raise Stopped(self._stop_reason)
        due = await self._asking.take_due()
        self._writer.follow_terms()
        return await self._invoke(audience, due)

    def _driver(self, audience: Audience, due: Collection[str] | None) -> Driver:
        """What the graph is to report to, and make its calls with."""
        run = self.run
        journal = self._writer.journal
        return Driver(
            run.id,
            on_step=partial(self._hear, audience),
            on_activity=partial(self._note, audience),
            on_token=audience.on_token,
            streams_only_reply=audience.hears_only_reply,
            switch=self._switch,
            chain=self._options.chain or USUAL_CHAIN,
            lanes=self._options.lanes,
            rows=self._options.rows,
            meter=self.meter,
            reuse=self._writer.reuse,
            effects=self._effects(),
            files=self._writer.files,
            answerer=self._answerer(),
            mailbox=self._outset.dry.receive if self._outset.dry and run.dry_run else self._take_delivery,
            skips_long_waits=run.dry_run,
            tools_pretend=run.dry_run or self._options.tools_pretend,
            is_contained=run.is_contained,
            finished=journal.finished,
            keep=partial(self._keep, audience),
            open_passes={} if due is None else open_passes(run, journal.outline, due),
            open_questions={question.id for question in run.questions},
            deadlines={each.key: each.until for each in journal.outline if each.until} if self._outset.turn else None,
            started=datetime.fromtimestamp(run.started, UTC),
            user=run.user,
            conversation=run.conversation,
            chat=self._chat_context(),
        )

    def _answerer(self) -> Answerer | None:
        """What may answer before a person is asked: a dry run's script, or a row's earlier answers."""
        if self._outset.dry and self.run.dry_run:
            return self._outset.dry.answer
        return self._writer.row_notes.standing_answers().ask if is_a_row(self.run) else None

    async def _take_delivery(self, pause: ReceivePause, receiver: CallId, stop: Stop) -> tuple[Any] | None:
        self._has_expected = True
        take = partial(deliveries.take, run=self.run, place=str(receiver.position), pause=pause)
        content = await result_of(self._writer.send(take))
        return (content.data,) if content else None

    def _effects(self) -> Link:
        """The link that makes the run's side effects, or skips them."""
        dry = self._outset.dry
        if not dry:
            return self._writer.effects
        return dry.skip_all if self.run.dry_run else dry.skipping_outside(self._writer.effects)

    def _chat_context(self) -> ChatContext | None:
        if self._outset.turn:
            return self._outset.turn.context
        return ChatContext(f"run {self.run.id}") if self._graph.plan.flow.is_chat else None

    async def _invoke(self, audience: Audience, due: Collection[str] | None) -> dict[str, Any]:
        saver = self._writer.saver
        config: RunnableConfig = {"configurable": {"thread_id": self.run.id, CHECKPOINTER: saver}}
        given: Any = self._outset.inputs
        if not saver.is_empty:
            given = Command(resume=self.run.answers) if self.run.answers else None
        driver = self._driver(audience, due)
        keep_source = self._writer.row_notes.keep_source if is_a_row(self.run) else None
        async with self._asking.while_graph_runs(audience.change):
            with sources_going_to(keep_source, self._graph.plan.workspace.root):
                invoked = either(self._graph.invoke, self._graph.ainvoke, given, config, driver=driver)
                result: dict[str, Any] = await invoked
        return result

    def _outcome_of(self, result: dict[str, Any]) -> dict[str, Any] | None:
        """Sets the run's status by what the graph gave. Returns the outputs, unless it waits."""
        run = self.run
        self._asking.settle(result.get(INTERRUPT, ()))
        if run.questions and self._outset.dry and run.dry_run:  # a tool has asked by itself
            run.fail(self._outset.dry.ending_at(run.questions[0].step))
            run.questions = []
            return None
        if run.questions or run.timers or run.receivers or run.answers:
            run.status = "waiting"
            note_stored_message(run, self._graph.plan.flow, result.get(MESSAGE))
            return None
        run.status = "completed"
        note_stored_message(run, self._graph.plan.flow, result.pop(STORED_MESSAGE, None))
        return result

    def _note(self, audience: Audience, event: StepEvent) -> None:
        """Puts an event into the history."""
        self._writer.journal.record(event)
        self.changes += 1
        audience.change()

    def _hear(self, audience: Audience, event: StepEvent) -> None:
        """Takes the start or the end of a step."""
        if self._loops:
            self._loops.hear(event)
        if event.status != "running":
            self._writer.reuse.step_ended(event.key, event.status == "failed")
        self._note(audience, event)
        self._asking.hear(event)
        if self.changes % MOST_UNSENT == 0:
            self._writer.send(to_disk=False)
        audience.step(event)

    async def _keep(self, audience: Audience, event: StepEvent) -> None:
        """Stores the end of a call step."""
        self._writer.journal.record(event)
        sent = self._writer.send(to_disk=False)
        if audience.listeners.on_step:  # which must not hear of a result that a kill could still undo
            await self._stored(sent)

    async def _ready_for_a_call(self) -> None:
        """Stores all that came before a call. The session also looks for a cancel before it lets the call go on."""
        await self._stored(self._writer.send())

    async def _stored(self, sent: Future[Any]) -> None:
        try:
            await result_of(sent)
        except StoreError as error:  # which `_end` will meet again. Raised here, an `on_error` could take it.
            self.stop(failure_of(error))

    async def _end(self, outputs: dict[str, Any] | None) -> bool:
        """Stores how the run has stopped, unless it has an answer or a delivery to go on with. Says whether it did."""
        run = self.run
        self._switch.stop(INTERRUPTED)
        try:
            run.takeovers = 0
            if self._outset.dry:
                run.skipped = dict(Counter(call["tool"] for call in skipped_calls(self._writer.journal.outline)))
            changes = outputs.pop(CHANGES, {}) if outputs else {}
            self._writer.conclude(outputs)
            if self._outset.turn:
                self._outset.turn.conclude(run, outputs)
            outcome = await result_of(self._writer.send(partial(self._release, changes=changes, now=clock.timestamp())))
            if outcome == "answered":
                return False
            if outcome == "cancelled":
                run.cancel()
                run.reply = outputs = None
            run.details.file_sizes = self._writer.files.sizes()
            run.details = replace(run.details, outputs=outputs, read_history=self._writer.journal.reader(run.status))
        except Exception as error:
            self.has_lost_its_store = True
            if self._outset.turn:
                self._writer.session.free(self._outset.turn.leave, self._outset.turn.key.id)
            await self._writer.abandon(failure_of(error))
            if not isinstance(error, StoreError):
                raise
            raise StoreError(
                f"{error}. Run {run.id} has stopped here, and a resume goes on from what is stored."
            ) from None
        return True

    async def _free(self) -> None:
        """Lets go of all that the run has held in this process."""
        self.has_ended = True
        await self._writer.close()

    def _release(self, store: Connection, changes: dict[str, Any], now: float) -> str:
        """The job that records the run's end. A turn joins its conversation in the same transaction."""
        run = self.run
        turn = self._outset.turn
        self._asking.take_answers(store, run)
        has_deliveries = run.status == "waiting" and deliveries.note_arrivals(store, run)
        if (run.is_answered or has_deliveries) and not self._stop_reason:
            return "answered"
        joins = turn is not None and settle(store, turn.key, run, changes)
        outcome = records.release(store, run, self._writer.session.name)
        may_have_waits = self._outset.is_resumed or self._options.unattended or self._asking.has_stored
        if outcome == "saved" and (may_have_waits or self._has_expected or run.questions or run.status == "waiting"):
            waits.save(store, run, now)
        if outcome == "saved":
            note_failure(store, self._outset.project, run)
        if turn:
            if outcome == "saved" and joins:
                conversations.complete_turn(store, turn.key, run.exchanges, changes)
            turn.leave(store)
        return outcome
