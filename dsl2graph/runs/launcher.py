"""The first half of starting or resuming a run: checking everything, and then recording the run as ours."""

import builtins
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from dsl2graph.core import clock
from dsl2graph.core.chat import ATTACHMENTS, MESSAGE, USER
from dsl2graph.core.concurrency import call_briefly, run_sync
from dsl2graph.core.copies import name_in
from dsl2graph.core.given_files import GivenFiles, has_files
from dsl2graph.core.values import to_text
from dsl2graph.errors import InputError
from dsl2graph.runs.answers import NO_ANSWER, checked_answer, open_question
from dsl2graph.runs.archive import WAIT_SECONDS, Archive, live_runs
from dsl2graph.runs.files import put_copies
from dsl2graph.runs.graphs import Compiled
from dsl2graph.runs.reading import first_in_line, to_reuse, wait_a_moment
from dsl2graph.runs.run import Run
from dsl2graph.runs.store import records
from dsl2graph.runs.store.conversations import Key
from dsl2graph.runs.store.parts import ACCOUNT_KINDS, FILE, INPUTS, RECORD_KINDS, SETUP, data_in
from dsl2graph.runs.store.session import Session
from dsl2graph.runs.turn import Turn, checked_name, taken_turn

if TYPE_CHECKING:
    from dsl2graph.runs.live import LiveRun
    from dsl2graph.workflow import Loadable, Workflow

from dsl2graph.runs.run import Question

Spend = float | Mapping[str, float] | None  # dollars, or `usd` and `tokens` as in a workflow's `budget`

ANSWER_WAIT_SECONDS = 60  # an answer is worth a longer wait for a run that another process holds
_ALL_KINDS = (*RECORD_KINDS, *ACCOUNT_KINDS, *records.RESUME_KINDS, FILE)


class Launcher(Archive):
    """Each method gives a `LiveRun`, which the caller must drive or close."""

    def begin(self, *args: Any, **named: Any) -> "LiveRun":
        return run_sync(self.abegin(*args, **named))

    def reopen(self, *args: Any, **named: Any) -> "LiveRun":
        return run_sync(self.areopen(*args, **named))

    def begin_turn(self, *args: Any, **named: Any) -> "LiveRun":
        return run_sync(self.abegin_turn(*args, **named))

    async def abegin(
        self,
        workflow: "Workflow | Loadable",
        inputs: Mapping[str, Any] | None = None,
        *,
        reuse: str | None = None,
        budget: Spend = None,
    ) -> "LiveRun":
        compiled = await call_briefly(self.graphs.for_workflow, workflow)
        given, results = {} if inputs is None else inputs, builtins.list[Any]()
        if reuse is not None:
            async with self._session_for(reuse) as session:
                read = partial(to_reuse, name=reuse, flow=compiled.graph.plan.flow)
                earlier, results, _held_until_copied = await session.read(read)
            given = {**earlier, **given} if isinstance(given, Mapping) else given
        checked, files = await _checked(compiled, given)
        async with self._store.session() as session:
            return await self._added(session, compiled, checked, files, budget, results)

    async def areopen(
        self, run_id: str, answer: Any = NO_ANSWER, question: str | None = None, *, budget: Spend = None
    ) -> "LiveRun":
        """Everything that can be wrong is found before the run changes."""
        async with self._session_for(run_id) as session:
            run = await session.read(partial(records.run_named, run_id=run_id))
            # The question is fixed first, so that of two answers given at once, the loser cannot fall on the next one.
            asked, answer = checked_answer(run, answer, question)
            compiled = await self._compiled_for(session, run_id)
            if run.conversation is None:
                return await self._claimed(session, compiled, run_id, asked, answer, budget)
            key = Key(run.workflow, run.user, run.conversation)
            async with taken_turn(session, key, compiled.graph.plan.flow.longest_history) as turn:
                return await self._claimed(session, compiled, run_id, asked, answer, budget, turn)

    async def abegin_turn(
        self,
        workflow: "Workflow | Loadable",
        message: str,
        conversation: str | None = None,
        *,
        user: str | None = None,
        attachments: Any = (),
        inputs: Mapping[str, Any] | None = None,
    ) -> "LiveRun":
        """The message starts a new run, unless the user has been asked something."""
        name = secrets.token_hex(6) if conversation is None else checked_name(conversation, "conversation")
        user = None if user is None else checked_name(user, "user")
        compiled = await call_briefly(self.graphs.for_workflow, workflow)
        from dsl2graph.graph.input_checks import turn_inputs

        flow = compiled.graph.plan.flow
        checked, files = await _checked(compiled, turn_inputs(flow, message, attachments, inputs or {}))
        async with (
            self._store.session() as session,
            taken_turn(session, Key(flow.id, user, name), flow.longest_history, compiled.setup.workspace) as turn,
        ):
            if found := turn.open_question():
                if attachments:
                    raise InputError("this message answers a question, so it cannot have attachments")
                run, question = found
                own = await self._compiled_for(session, run.id)
                with suppress(InputError):  # the question was closed just now, so the message is a turn of its own
                    # The step itself asks again if the message does not fit.
                    return await self._claimed(session, own, run.id, question, checked[MESSAGE], None, turn)
            return await self._added(session, compiled, checked, files, None, [], turn)

    async def _compiled_for(self, session: Session, run_id: str) -> Compiled:
        if not (setup := await session.read(lambda store: records.parts_of(store, run_id, [SETUP]))):
            raise records.no_such_run(run_id, self.database)
        return await call_briefly(self.graphs.for_run, setup)

    async def _added(
        self,
        session: Session,
        compiled: Compiled,
        inputs: dict[str, Any],
        files: GivenFiles,
        budget: Spend,
        results: builtins.list[Any],
        turn: Turn | None = None,
    ) -> "LiveRun":
        from dsl2graph.runs.live import LiveRun

        flow, now = compiled.graph.plan.flow, clock.now().timestamp()
        run = Run(secrets.token_hex(6), flow.id, "running", now, now, compiled.setup.offline)
        make = partial(LiveRun, compiled.graph, session, run, inputs, {}, budget, results)
        is_slow = results or budget or flow.budget  # with results to copy, or prices to look up
        live = live_runs[self.database, run.id] = await call_briefly(make) if is_slow else make()
        live.parts.put(SETUP, "", compiled.packed_setup)
        live.parts.put_data(INPUTS, "", inputs)
        live.copies, live.turn = [*files.copies.values()], turn
        put_copies(live.parts, live.copies)
        if turn:
            turn.begin(run, inputs[MESSAGE], [name_in(each) for each in inputs.get(ATTACHMENTS) or ()])
        await live.record(partial(records.add, run=run, session=session.name))
        return live

    async def _claimed(
        self,
        session: Session,
        compiled: Compiled,
        run_id: str,
        question: Question | None,
        answer: Any,
        budget: Spend,
        turn: Turn | None = None,
    ) -> "LiveRun":
        from dsl2graph.runs.live import LiveRun

        deadline = time.monotonic() + (ANSWER_WAIT_SECONDS if question else WAIT_SECONDS)
        async with first_in_line(self.database, run_id, deadline):
            while True:
                run = await session.read(partial(records.run_named, run_id=run_id))
                question = open_question(run, question.id if question else None, has_answer=bool(question))
                if run.status != "running":
                    # If the claim succeeds, the run has not changed since its record was read, so these are whole.
                    stored = await session.read(lambda store: records.parts_of(store, run_id, _ALL_KINDS))
                    inputs = data_in(stored, INPUTS)
                    live = await call_briefly(LiveRun, compiled.graph, session, run, inputs, stored, budget)
                    if question:
                        run.questions.remove(question)
                        run.answers[question.id] = answer
                    if turn:
                        turn.begin(run, to_text(answer) if question and question.to == USER else None)
                    run.status, run.error, live.turn = "running", None, turn
                    if await live.record(partial(records.claim, run=run, session=session.name)):
                        live_runs[self.database, run_id] = live
                        return live
                await wait_a_moment(session, run_id, deadline)


async def _checked(compiled: Compiled, given: Any) -> tuple[dict[str, Any], GivenFiles]:
    from dsl2graph.graph.input_checks import checked_inputs

    plan = compiled.graph.plan
    check = partial(checked_inputs, plan.flow, given, files := GivenFiles(plan.workspace.readable))
    return await call_briefly(check) if has_files(plan.flow.inputs) else check(), files
