"""The start of a run, or of its resume: checking all that the caller gave, before a `Claimant` records it."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from dsl2graph.core import clock
from dsl2graph.core.answer import SignedAnswer
from dsl2graph.core.chat import MESSAGE
from dsl2graph.core.chat_words import is_a_cancel
from dsl2graph.core.concurrency import Work, call_briefly
from dsl2graph.core.copies import FileCopy
from dsl2graph.core.given_files import GivenFiles, has_files
from dsl2graph.errors import InputError
from dsl2graph.runs.answers import NO_ANSWER, Reply, checked_answer
from dsl2graph.runs.archive import Archive
from dsl2graph.runs.chat.retries import turn_to_retry
from dsl2graph.runs.chat.turn import IsUnread, Turn, checked_name, taken_turn
from dsl2graph.runs.claimant import Claimant, Guard, NewRun
from dsl2graph.runs.graphs import Compiled, Graphs
from dsl2graph.runs.options import RunOptions
from dsl2graph.runs.reading import current_run, mark_killed
from dsl2graph.runs.run import DRY_WORK, Run
from dsl2graph.runs.store import Store, records
from dsl2graph.runs.store.connections import Connection
from dsl2graph.runs.store.conversations import Key
from dsl2graph.runs.store.parts import SETUP
from dsl2graph.runs.store.requests import Request
from dsl2graph.runs.store.session import Session
from dsl2graph.runs.work import PastWork, past_work, work_of

if TYPE_CHECKING:
    from dsl2graph.runs.live import LiveRun
    from dsl2graph.workflow import Loadable, Workflow


Finish = Callable[["LiveRun"], Work[object]]


def _finish_plainly(live: "LiveRun") -> Work[Run]:
    return live.adrive()


@dataclass(frozen=True)
class Launcher:
    """Begins and reopens runs, all with the same options. Each `LiveRun` that it gives is to be driven or closed."""

    store: Store
    graphs: Graphs
    options: RunOptions = field(default_factory=RunOptions)

    def with_options(self, **changes: Any) -> Self:
        """A launcher like this one, with other values for these fields of `RunOptions`."""
        return replace(self, options=replace(self.options, **changes))

    async def begin(
        self,
        workflow: "Workflow | Loadable | Compiled",
        inputs: Mapping[str, Any] | None = None,
        *,
        reuse: str | None = None,
        work: str | None = None,
        borrow: Sequence[str] = (),
        user: str | None = None,
        only_if: Guard | None = None,
        request: Request | None = None,
    ) -> "LiveRun":
        """Records a new run. It is a try of the same piece of work as the run that it reuses, or else of `work`.

        From the runs in `borrow`, it takes only the models' replies.
        Raises Refused if another has the same `request`, or if `only_if`, in the transaction that adds it, says no.
        """
        compiled = workflow if isinstance(workflow, Compiled) else await self.graphs.afor_workflow(workflow)
        given = {} if inputs is None else inputs
        legacy = None  # it holds the earlier run's files until the new run has its own
        if reuse is not None:
            from dsl2graph.runs.reusing import legacy_of

            async with self.store.session_for(reuse) as session:
                legacy = await legacy_of(session, reuse, compiled.graph.plan.flow)
                work = await work_of(session, legacy.run, compiled.graph.plan.tools, work)
            work = work.removeprefix(DRY_WORK)  # the one that a dry run came from
            if work.startswith(records.TRIAL_WORK) and not self.options.dry_run:
                if compiled.can_act:
                    raise InputError(
                        f"run {legacy.run.id} comes from a dry batch, so the real batch would repeat its side effects. "
                        "Run the real batch, which takes the same replies, or add --dry-run."
                    )
                work = None
            if isinstance(given, Mapping):  # or else the check will say what is wrong with it
                given = {**legacy.inputs, **given}
        checked, copies = await self._checked(compiled, given)
        async with self.store.session() as session:
            past = PastWork(work) if work else None
            if work and not self.options.dry_run:
                past = await session.read(partial(past_work, work=work))
            inherited = legacy.records if legacy else []
            if borrow:
                from dsl2graph.runs.reusing import with_borrowed

                inherited = await session.read(partial(with_borrowed, own=inherited, lenders=borrow))
            new = NewRun(checked, copies, inherited, past, user, only_if)
            if legacy and legacy.run.dry_run and not self.options.dry_run:
                new = replace(new, reuses_dry_run=True)
            if past and compiled.setup.uses_workers:
                for run_id in past.versions:
                    await call_briefly(Archive(self.store, self.graphs).withdraw_queued_calls, run_id, compiled.setup)
            return await self._claimant(session, compiled, request).add(new)

    async def reopen(
        self,
        run_id: str,
        answer: Any = NO_ANSWER,
        question: str | None = None,
        *,
        by: str | None = None,
        only_if: Callable[[Run], bool] | None = None,
    ) -> "LiveRun":
        """Claims a run that has stopped, with the answer to one of its questions or with none.

        Everything that can be wrong is found before the run changes. If `only_if` says no, this raises Refused.
        An answer to a run that somebody else drives is stored for that one to go on with, and this raises HandedOver.
        """
        async with self.store.session_for(run_id) as session:
            run, reply = await self._run_and_reply(session, run_id, answer, question, by)
            claimant = self._claimant(session, await self._compiled_for(session, run_id))
            if reply and not run.takes_a_message_for(reply.question):
                return await claimant.answer(run, reply)
            async with claimant.turn_of(run) as turn:
                return await claimant.claim(run_id, reply, only_if, turn)

    async def leave_answer(self, run_id: str, answer: Any, question: str, *, by: str | None = None) -> None:
        """Stores an answer that is no chat's message, and leaves it to the run's driver or a waker to go on."""
        async with self.store.session_for(run_id) as session:
            _, reply = await self._run_and_reply(session, run_id, answer, question, by)
            if not reply:
                raise InputError(f"run {run_id} has no open question")
            await self._claimant(session, await self._compiled_for(session, run_id)).leave_answer(run_id, reply)

    async def begin_turn(
        self,
        workflow: "Workflow | Loadable",
        message: str,
        conversation: str | None = None,
        *,
        user: str | None = None,
        attachments: Any = (),
        inputs: Mapping[str, Any] | None = None,
        earlier: Sequence[list[str]] = (),
        customer: str | None = None,
        is_unread: IsUnread | None = None,
        request: Request | None = None,
        is_keyed: bool = False,
        finish: Finish = _finish_plainly,
    ) -> "LiveRun":
        """Takes a message: as the answer, if the user has been asked something, or else as a new run.

        `earlier` are messages with their replies, which become the history of a conversation that is new.
        A `customer` is one of several people behind the `user`, and has memories of their own.
        A turn that was killed is first driven to its end by `finish`.
        One that has acted and then failed, or was killed, goes on as this turn if its message comes again.
        A sender whose messages are keyed would have sent a killed one with its old key, so `is_keyed` marks a new one.
        Raises Refused if a turn has taken the same `request`.
        """
        arrived = clock.timestamp()  # an answer counts from now, however long it stands in line
        name = secrets.token_hex(6) if conversation is None else checked_name(conversation, "conversation")
        user = None if user is None else checked_name(user, "user")
        compiled = await self.graphs.afor_workflow(workflow)
        from dsl2graph.graph.input_checks import turn_inputs

        flow = compiled.graph.plan.flow
        key = Key(flow.id, user, name)
        checked, copies = await self._checked(compiled, turn_inputs(flow, message, attachments, inputs or {}))
        async with (
            self.store.session() as session,
            taken_turn(session, key, flow.longest_history, compiled.setup.workspace, earlier, customer) as turn,
        ):
            claimant = self._claimant(session, compiled, request)
            await claimant.refuse_a_repeat()
            find_retried = partial(turn_to_retry, turn=turn, inputs=checked)
            await self._finish_those_before(session, turn, finish, None if is_keyed else find_retried)
            found = turn.question_answered(bool(attachments), arrived, is_unread)
            if found:
                run, question, was_seen = found
                own = await self._compiled_for(session, run.id)
                with suppress(InputError):  # the question was closed just now, so the message is a turn of its own
                    # The step itself asks again if the message does not fit.
                    is_early = not was_seen and not is_a_cancel(checked[MESSAGE])
                    reply = Reply(question, SignedAnswer(checked[MESSAGE], user, arrived), is_early)
                    return await replace(claimant, compiled=own).claim(run.id, reply, None, turn)
            failed = await session.read(find_retried) if compiled.can_act else None
            if failed:
                own = await self._compiled_for(session, failed.id)
                turn.sent_again = checked[MESSAGE]
                return await replace(claimant, compiled=own).claim(failed.id, None, None, turn)
            return await claimant.add(NewRun(checked, copies), turn)

    async def _finish_those_before(
        self, session: Session, turn: Turn, finish: Finish, find_retried: Callable[[Connection], Run | None] | None
    ) -> None:
        """Goes on with the conversation's killed turns, so that this one knows what they said and remembered."""
        for run in await session.read(turn.unfinished_before):
            await mark_killed(session)
            retried = await session.read(find_retried) if find_retried else None
            if retried and retried.id == run.id:  # this message will go on with it
                continue
            try:
                claimant = self._claimant(session, await self._compiled_for(session, run.id))
                live = await claimant.claim(run.id, None, lambda now: now.was_cut_off, turn.lent_to(run))
            except InputError:  # it has been cancelled or deleted just now
                continue
            await finish(live)
            await session.read(turn.has_come)

    def _claimant(self, session: Session, compiled: Compiled, request: Request | None = None) -> Claimant:
        return Claimant(self.store, self.graphs, self.options, session, compiled, request)

    async def _run_and_reply(
        self, session: Session, run_id: str, answer: Any, question: str | None, by: str | None
    ) -> tuple[Run, Reply | None]:
        """A run as it stands, and the answer as its question takes it, if there is one. Raises InputError."""
        signer = None if by is None else checked_name(by, "by")
        now = clock.timestamp()
        run = await current_run(session, run_id)
        run.take_terms(self.options.terms)
        # The question is fixed first, so that of two answers given at once, the loser cannot fall on the next one.
        asked, value = checked_answer(run, answer, question, now)
        return run, Reply(asked, SignedAnswer(value, signer, now)) if asked else None

    async def _checked(self, compiled: Compiled, given: Any) -> tuple[dict[str, Any], list[FileCopy]]:
        """The inputs as the run takes them, and its own copies of the files among them."""
        from dsl2graph.graph.input_checks import checked_inputs

        plan = compiled.graph.plan
        files = GivenFiles(plan.workspace.readable, self.options.is_remote)
        check = partial(checked_inputs, plan.flow, given, files)
        inputs = await call_briefly(check) if has_files(plan.flow.inputs) else check()
        return inputs, list(files.copies.values())

    async def _compiled_for(self, session: Session, run_id: str) -> Compiled:
        stored = await session.read(partial(records.parts_of, owner=run_id, kinds=[SETUP]))
        if not stored:
            raise records.no_such_run(run_id, str(self.store))
        return await call_briefly(self.graphs.for_run, stored, self.options.stays_offline)
