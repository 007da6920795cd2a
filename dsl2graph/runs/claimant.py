"""Recording a run as this process's, once a `Launcher` has checked what its caller gave."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from dsl2graph.calls.spending.balance import Balance
from dsl2graph.core import clock
from dsl2graph.core.chat import ATTACHMENTS, MESSAGE, USER
from dsl2graph.core.concurrency import call_briefly
from dsl2graph.core.copies import FileCopy, name_in
from dsl2graph.core.policy import Budget
from dsl2graph.core.values import to_text
from dsl2graph.errors import InputError
from dsl2graph.failures import KILLED
from dsl2graph.runs.answers import HandedOver, Reply, open_question, store_answer
from dsl2graph.runs.archive import WAIT_SECONDS, Archive, live_runs
from dsl2graph.runs.chat.turn import Turn, taken_turn
from dsl2graph.runs.graphs import Compiled, Graphs
from dsl2graph.runs.kept_files import fetch_file
from dsl2graph.runs.options import RunOptions
from dsl2graph.runs.reading import first_in_line, wait_a_moment
from dsl2graph.runs.run import DRY_WORK, Run
from dsl2graph.runs.store import Store, records, requests, waits, works
from dsl2graph.runs.store.connections import Connection
from dsl2graph.runs.store.conversations import Key
from dsl2graph.runs.store.files import stored_copies
from dsl2graph.runs.store.parts import ACCOUNT_KINDS, INPUTS, RECORD_KINDS, SCRIPTS, SETUP, WRITTEN_FILE, data_in
from dsl2graph.runs.store.requests import Request
from dsl2graph.runs.store.session import Session
from dsl2graph.runs.timers.alerts import channel_of, is_alarming, send_alerts
from dsl2graph.runs.timers.notices import send_new_notices
from dsl2graph.runs.work import PastWork, work_of, work_so_far

if TYPE_CHECKING:
    from dsl2graph.calls.replay.records import CallRecord
    from dsl2graph.graph.dry import DryRun
    from dsl2graph.runs.live import LiveRun, Outset
    from dsl2graph.runs.writer import RunWriter

Guard = Callable[[Connection, Run], bool]

ANSWER_WAIT_SECONDS = 60  # for a run that another process holds, with a chat's message as the answer
_ALL_KINDS = (*RECORD_KINDS, *ACCOUNT_KINDS, *records.RESUME_KINDS, SCRIPTS, WRITTEN_FILE)


class Refused(InputError):
    """Somebody else got there first. For a new run, `inputs` are those that it would have had."""

    def __init__(self, inputs: dict[str, Any] | None = None) -> None:
        super().__init__("somebody else has done this already")
        self.inputs = inputs


@dataclass(frozen=True)
class NewRun:
    """A run that has been checked, and is yet to be recorded."""

    inputs: dict[str, Any]
    copies: Sequence[FileCopy]
    inherited: Sequence["CallRecord"] = ()
    past: PastWork | None = None  # unless it is a piece of work of its own
    user: str | None = None
    only_if: Guard | None = None
    reuses_dry_run: bool = False  # as a real run, whose work may have had none yet


@dataclass(frozen=True)
class Claimant:
    """Makes one run of a workflow this session's, whether it is new or stored.

    With a `request`, it raises Refused if any run has taken that already.
    """

    store: Store
    graphs: Graphs
    options: RunOptions
    session: Session
    compiled: Compiled
    request: Request | None = None

    async def add(self, new: NewRun, turn: Turn | None = None) -> "LiveRun":
        """Adds a run to the store, as this session's."""
        from dsl2graph.runs.live import Outset
        from dsl2graph.runs.writer import RunWriter

        plan = self.compiled.graph.plan
        now = clock.timestamp()
        run = Run(self.options.new_id(), plan.flow.id, "running", now, now, self.compiled.setup.offline, user=new.user)
        past = new.past or PastWork(run.id)
        if self.options.dry_run:  # which is work of its own, and so closes nothing
            past = PastWork(DRY_WORK + past.id)
        run.work = past.id
        run.is_contained = self.compiled.setup.is_contained(self.options.dry_run)
        dry = await self._stand_ins(run, {})
        run.take_terms(self.options.terms)
        make_writer = partial(RunWriter, self.session, plan, run, self.options, {}, past, new.inherited)
        is_slow = new.inherited or self.options.budget or plan.flow.budget  # with records to copy, or prices to look up
        writer = await call_briefly(make_writer) if is_slow else make_writer()
        writer.parts.put(SETUP, "", self.compiled.packed_setup)
        writer.parts.put_data(INPUTS, "", new.inputs)
        for copy in [*new.copies, *past.copies]:
            writer.files.add(copy)
        if dry and dry.text:
            writer.parts.put_data(SCRIPTS, "", dry.text)
        if turn:
            turn.begin(run, new.inputs[MESSAGE], [name_in(each) for each in new.inputs.get(ATTACHMENTS) or ()])

        has_the_work = True

        def add(store: Connection) -> bool:
            nonlocal has_the_work
            if past.versions or new.reuses_dry_run:
                has_the_work = works.hand_over(store, past.id, past.versions)
            is_wanted = has_the_work and (not new.only_if or new.only_if(store, run))
            if is_wanted:
                records.add(store, run, self.session.name)
            return is_wanted

        outset = Outset(new.inputs, self._send_notices, self.compiled.project, turn, dry=dry)
        live = await self._recorded(writer, outset, add)
        if not has_the_work:
            raise InputError("the run to be reused has just been answered, resumed or reused by somebody else")
        if not live:
            raise Refused(new.inputs)
        return live

    async def answer(self, run: Run, reply: Reply) -> "LiveRun":
        """Claims a run with its answer if it is free. Otherwise the answer is stored before any wait."""
        if run.status != "running" and run.conversation is None:
            live = await self._try_to_claim(run, reply, None)
            if live:
                return live
        answered = await self.leave_answer(run.id, reply)
        handed_over = HandedOver(partial(Archive(self.store, self.graphs).once_stopped, run.id))
        if answered.status == "running":
            raise handed_over

        def is_left_to_us(now: Run) -> bool:
            return now.is_answered or now.version == answered.version

        try:
            async with self.turn_of(answered) as turn:
                return await self.claim(run.id, None, is_left_to_us, turn)
        except InputError:
            raise handed_over from None

    async def leave_answer(self, run_id: str, reply: Reply) -> Run:
        """Stores an answer with the terms of these options, for whoever goes on with the run. Raises InputError."""
        terms = self.options.terms
        if terms.budget:  # one that could not be held is refused here, and not by another process
            await call_briefly(self.compiled.graph.plan.prices.meter, Balance(Budget(**terms.budget)))
        answered = await self.session.write(partial(store_answer, run_id=run_id, reply=reply, terms=terms), run_id)
        if isinstance(answered, InputError):
            raise answered
        driver = Archive(self.store, self.graphs).under_way(run_id)
        if driver:
            driver.note_answer(reply.question.id)
        return answered

    async def claim(
        self, run_id: str, reply: Reply | None, only_if: Callable[[Run], bool] | None, turn: Turn | None
    ) -> "LiveRun":
        """Makes a stored run this session's, waiting a while if somebody else drives it."""
        deadline = time.monotonic() + (ANSWER_WAIT_SECONDS if reply else WAIT_SECONDS)
        now = clock.timestamp()
        async with first_in_line(str(self.store), run_id, deadline):
            while True:
                run = await self.session.read(partial(records.run_named, run_id=run_id))
                run.take_terms(self.options.terms)
                if only_if and not only_if(run):
                    raise Refused
                await self.refuse_a_repeat()
                if reply:  # it counts from when it came, though it may have had to wait for the run
                    open_question(run, reply.question.id, True, reply.answer.at or now)
                else:
                    open_question(run, None, False, now)
                if run.status != "running":
                    is_takeover = only_if is not None and run.failure == KILLED
                    live = await self._try_to_claim(run, reply, turn, is_takeover)
                    if live:
                        return live
                await wait_a_moment(self.session, run_id, deadline)

    async def refuse_a_repeat(self) -> None:
        if not self.request:
            return
        receipt = await self.session.read(partial(requests.receipt_for, request=self.request))
        if receipt:
            raise Refused

    async def _try_to_claim(
        self, run: Run, reply: Reply | None, turn: Turn | None, is_takeover: bool = False
    ) -> "LiveRun | None":
        """Claims the run, unless it has changed since it was read. If it has not, its parts were read whole."""
        from dsl2graph.runs.live import Outset
        from dsl2graph.runs.shared_budget import budget_around
        from dsl2graph.runs.writer import RunWriter

        stored = await self.session.read(partial(records.parts_of, owner=run.id, kinds=_ALL_KINDS))
        if INPUTS not in stored:  # it was deleted just now
            raise records.no_such_run(run.id, str(self.store))
        plan = self.compiled.graph.plan
        work = await work_of(self.session, run, plan.tools)
        past = await self.session.read(partial(work_so_far, work=work))
        options = replace(self.options, within=self.options.within or await budget_around(self.session, run))
        writer = await call_briefly(RunWriter, self.session, plan, run, options, stored, past)
        writer.files.hold(await self.session.read(partial(stored_copies, owner=run.id)))
        dry = await self._stand_ins(run, stored)
        is_early = bool(reply and reply.is_early)
        if reply and not is_early:
            run.take_answer(reply.question, reply.answer)
        due = run.take_due(clock.timestamp())
        if turn:
            turn.begin(run, to_text(reply.answer.value) if reply and reply.question.to == USER else None)
        can_narrow = run.status == "waiting" and not is_early  # to the passes of a loop that can go on
        run.status = "running"
        run.failure = None
        run.takeovers = run.takeovers + 1 if is_takeover else 0
        inputs = data_in(stored, INPUTS)
        outset = Outset(inputs, self._send_notices, self.compiled.project, turn, True, due if can_narrow else None, dry)
        return await self._recorded(writer, outset, partial(records.claim, run=run, session=self.session.name))

    async def _recorded(
        self, writer: "RunWriter", outset: "Outset", take: Callable[[Connection], bool]
    ) -> "LiveRun | None":
        """The live run, if `take` can make it this session's."""
        from dsl2graph.runs.live import LiveRun

        live = LiveRun(self.compiled.graph, writer, self.options, outset)
        live.run.details.fetch_file = partial(fetch_file, self.store, live.run.id)

        def take_and_watch(store: Connection) -> bool:
            if self.request and not requests.note(store, self.request, live.run):
                return False
            if not take(store):
                if self.request:
                    requests.forget(store, self.request)
                return False
            if self.options.unattended:
                waits.watch(store, live.run.id)
            live_runs[str(self.store), live.run.id] = live  # before anybody can find it in the store
            return True

        try:
            return live if await writer.claim(take_and_watch) else None
        except BaseException:
            live.has_ended = True
            raise

    async def _stand_ins(self, run: Run, stored: records.Stored) -> "DryRun | None":
        """For a run that skips side effects, what the scenario file says now. Raises WorkflowError."""
        if not run.dry_run and not run.is_contained:
            return None
        from dsl2graph.graph.dry import stand_ins_for

        kept = data_in(stored, SCRIPTS) if SCRIPTS in stored else ""
        workflow = self.compiled.setup.workflow_path(self.graphs.home)
        return await call_briefly(stand_ins_for, self.compiled.graph.plan, workflow, run.dry_run, kept)

    def turn_of(self, run: Run) -> AbstractAsyncContextManager[Turn | None]:
        """A turn at the run's conversation, if it belongs to one."""
        if run.conversation is None:
            return nullcontext()
        key = Key(run.workflow, run.user, run.conversation)
        return taken_turn(self.session, key, self.compiled.graph.plan.flow.longest_history)

    async def _send_notices(self, run: Run) -> None:
        await send_new_notices(self.store, self.compiled.project, self.graphs.notify, run)
        channel = channel_of(self.compiled.project)
        if channel and is_alarming(run):
            await send_alerts(self.store, channel, self.graphs.notify)
