"""Starting, resuming and reading durable runs."""

import builtins
import logging
import os
import secrets
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence, Set
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args
from weakref import WeakValueDictionary

from dsl2graph.core import clock
from dsl2graph.core.concurrency import call_briefly, run_sync
from dsl2graph.core.events import StepEvent
from dsl2graph.core.given_files import GivenFiles, has_files
from dsl2graph.core.settings import Project
from dsl2graph.errors import InputError, SetupError, listed
from dsl2graph.runs.answers import NO_ANSWER, checked_answer
from dsl2graph.runs.files import put_copies
from dsl2graph.runs.graphs import Graphs
from dsl2graph.runs.reading import as_it_is, first_in_line, mark_killed, setup_of, to_reuse, wait_a_moment, whole_run
from dsl2graph.runs.run import Run, Status
from dsl2graph.runs.setup import Setup
from dsl2graph.runs.store import Store, records
from dsl2graph.runs.store.parts import ACCOUNT_KINDS, FILE, INPUTS, RECORD_KINDS, SETUP, data_in
from dsl2graph.runs.store.session import Session
from dsl2graph.runs.streams import astreamed, streamed

if TYPE_CHECKING:
    from langgraph.store.base import BaseStore

    from dsl2graph.models import Override
    from dsl2graph.runs.live import LiveRun
    from dsl2graph.workflow import Loadable, Workflow

OnStep = Callable[[StepEvent], None] | None
OnStart = Callable[[Run], None] | None
Spend = float | Mapping[str, float] | None  # dollars, or `usd` and `tokens` as in a workflow's `budget`

# How long to wait for a run that another process holds. An answer to another of its questions is worth waiting with.
WAIT_SECONDS, ANSWER_WAIT_SECONDS = 2, 60
PRUNED_AT_ONCE = 200  # so that runs under way get their turn to write

_live_runs: "WeakValueDictionary[tuple[str, str], LiveRun]" = WeakValueDictionary()  # by store and id


class Runner:
    """Runs workflows so that they survive pauses, failures and crashes. The bindings are those of `compile`.

    A failed step gives a failed `Run`, not an exception. `on_step` gets each `StepEvent` as it happens, on the
    step's own thread, and `on_start` gets the run before its first step.
    """

    def __init__(
        self,
        database: str | os.PathLike[str] | None = None,
        model: "Override" = None,
        tools: Any = (),
        agents: Mapping[str, Any] | None = None,
        store: "BaseStore | None" = None,
        workspace: str | os.PathLike[str] | None = None,
        optimize: bool = True,
        tool_modules: Sequence[str] = (),
        broker: str | None = None,
    ) -> None:
        self._store = Store(Project.find(Path(workspace or "."), database=database, workspace=workspace))
        # With the store's path, the file tools keep off it.
        overrides = {"workspace": workspace, "tools": list(tool_modules) or None, "broker": broker}
        overrides["database"] = self._store.path
        self.graphs = Graphs(model, tools, agents, store, optimize, overrides, self._store.home)

    @property
    def database(self) -> str:
        """Where the runs are kept, without any password."""
        return str(self._store)

    def start(
        self,
        workflow: "Workflow | Loadable",
        inputs: Mapping[str, Any] | None = None,
        *,
        reuse: str | None = None,
        budget: Spend = None,
        on_step: OnStep = None,
        on_start: OnStart = None,
    ) -> Run:
        """Run a workflow until it ends, fails or waits. Raises WorkflowError, InputError or SetupError.

        `reuse` is a run's id, or "last": calls that it made are not made again, and its inputs are the defaults.
        """
        return run_sync(self.astart(workflow, inputs, reuse=reuse, budget=budget, on_step=on_step, on_start=on_start))

    def resume(
        self,
        run_id: str,
        answer: Any = NO_ANSWER,
        question: str | None = None,
        *,
        budget: Spend = None,
        on_step: OnStep = None,
        on_start: OnStart = None,
    ) -> Run:
        """Answer a question, or go on with a run that failed or was killed. Raises InputError or SetupError."""
        return run_sync(self.aresume(run_id, answer, question, budget=budget, on_step=on_step, on_start=on_start))

    def stream(
        self,
        workflow: "Workflow | Loadable",
        inputs: Mapping[str, Any] | None = None,
        *,
        reuse: str | None = None,
        budget: Spend = None,
    ) -> Iterator[StepEvent | Run]:
        """As `start`, giving each event live and then the run. Closing it early stops the run, which can be resumed."""
        return streamed(partial(self.begin, workflow, inputs, reuse=reuse, budget=budget), self._drive)

    def stream_resume(
        self, run_id: str, answer: Any = NO_ANSWER, question: str | None = None, *, budget: Spend = None
    ) -> Iterator[StepEvent | Run]:
        return streamed(partial(self.reopen, run_id, answer, question, budget=budget), self._drive)

    def get(self, run_id: str) -> Run:
        return run_sync(self.aget(run_id))

    def list(
        self,
        status: str | None = None,
        workflow: str | None = None,
        limit: int | None = None,
        before: Run | str | None = None,
    ) -> builtins.list[Run]:
        """Newest first. `workflow` is an id. For the next page, give this one's last run, or its id, as `before`."""
        return run_sync(self.alist(status, workflow, limit, before))

    def count(self, status: str | None = None, workflow: str | None = None) -> int:
        return run_sync(self.acount(status, workflow))

    def cancel(self, run_id: str) -> Run:
        """End a run for good. One that is under way starts no further call."""
        return run_sync(self.acancel(run_id))

    def delete(self, run_id: str) -> None:
        run_sync(self.adelete(run_id))

    def prune(self, older_than: timedelta, status: str | Collection[str] = ("completed", "cancelled")) -> int:
        """Delete the runs that have not changed for so long, and say how many they were."""
        return run_sync(self.aprune(older_than, status))

    async def astart(
        self,
        workflow: "Workflow | Loadable",
        inputs: Mapping[str, Any] | None = None,
        *,
        reuse: str | None = None,
        budget: Spend = None,
        on_step: OnStep = None,
        on_start: OnStart = None,
    ) -> Run:
        live = await self._begin(workflow, inputs, reuse, budget)
        return await self._drive(live, on_step, on_start)

    async def aresume(
        self,
        run_id: str,
        answer: Any = NO_ANSWER,
        question: str | None = None,
        *,
        budget: Spend = None,
        on_step: OnStep = None,
        on_start: OnStart = None,
    ) -> Run:
        live = await self._reopen(run_id, answer, question, budget)
        return await self._drive(live, on_step, on_start)

    def astream(
        self,
        workflow: "Workflow | Loadable",
        inputs: Mapping[str, Any] | None = None,
        *,
        reuse: str | None = None,
        budget: Spend = None,
    ) -> AsyncIterator[StepEvent | Run]:
        return astreamed(partial(self.astart, workflow, inputs, reuse=reuse, budget=budget))

    def astream_resume(
        self, run_id: str, answer: Any = NO_ANSWER, question: str | None = None, *, budget: Spend = None
    ) -> AsyncIterator[StepEvent | Run]:
        return astreamed(partial(self.aresume, run_id, answer, question, budget=budget))

    async def aget(self, run_id: str) -> Run:
        async with self._session_for(run_id) as session:
            return as_it_is(await session.read(partial(whole_run, run_id=run_id)), session)

    async def alist(
        self,
        status: str | None = None,
        workflow: str | None = None,
        limit: int | None = None,
        before: Run | str | None = None,
    ) -> builtins.list[Run]:
        if limit is not None and not (type(limit) is int and limit >= 0):
            raise InputError(f"`limit` must be a whole number, and not negative, not {limit!r}")
        if not self._store.exists:
            return []
        async with self._session() as session:
            runs = await session.read(lambda store: records.newest_first(store, status, workflow, limit, before))
        for run in runs:
            run.read_details = partial(lambda run_id: self.get(run_id).details, run.id)
        return [as_it_is(run, session) for run in runs]

    async def acount(self, status: str | None = None, workflow: str | None = None) -> int:
        if not self._store.exists:
            return 0
        async with self._session() as session:
            return await session.read(lambda store: records.count(store, status, workflow))

    async def acancel(self, run_id: str) -> Run:
        async with self._session_for(run_id) as session:
            run = await session.read(partial(records.run_named, run_id=run_id))
            run.error, run.questions = None, []
            is_cancelled, is_driven = await session.write(partial(records.cancel, run=run), run_id)
            if not is_cancelled:
                raise InputError(f"run {run_id} has completed, so there is nothing to cancel")
            if live := self.under_way(run_id):  # another process finds it in the store
                live.cancel()
            if not is_driven:
                await call_briefly(self._withdraw_queued_calls, run_id, await setup_of(session, run_id))
            return await session.read(partial(whole_run, run_id=run_id))

    async def adelete(self, run_id: str) -> None:
        async with self._session_for(run_id) as session:
            deadline = time.monotonic() + WAIT_SECONDS
            await session.read(partial(records.run_named, run_id=run_id))
            while not await session.write(partial(records.delete, run_id=run_id), run_id):
                await wait_a_moment(session, run_id, deadline)
                await session.read(partial(records.run_named, run_id=run_id))

    async def aprune(self, older_than: timedelta, status: str | Collection[str] = ("completed", "cancelled")) -> int:
        statuses: Any = [*status] if isinstance(status, list | tuple | Set) else [status]
        allowed = set(get_args(Status)) - {"running"}
        if not isinstance(older_than, timedelta) or older_than < timedelta():
            raise InputError("`older_than` must be a timedelta, and not negative")
        if not statuses or not allowed.issuperset(statuses):
            raise InputError(f"the runs to delete must be {listed(sorted(allowed))}")
        if not self._store.exists:
            return 0
        before, total = time.time() - older_than.total_seconds(), 0
        async with self._session() as session:
            while gone := await session.write(
                lambda store: records.delete_old(store, statuses, before, PRUNED_AT_ONCE)
            ):
                total += gone
        return total

    def begin(
        self,
        workflow: "Workflow | Loadable",
        inputs: Mapping[str, Any] | None = None,
        *,
        reuse: str | None = None,
        budget: Spend = None,
    ) -> "LiveRun":
        """The first half of `start`: it checks everything and records the run. The caller must drive or close it."""
        return run_sync(self._begin(workflow, inputs, reuse, budget))

    def reopen(
        self, run_id: str, answer: Any = NO_ANSWER, question: str | None = None, *, budget: Spend = None
    ) -> "LiveRun":
        """The first half of `resume`. Everything that can be wrong is found before the run changes."""
        return run_sync(self._reopen(run_id, answer, question, budget))

    def under_way(self, run_id: str) -> "LiveRun | None":
        """The run, if this process is driving it."""
        live = _live_runs.get((self.database, run_id))
        return live if live and not live.has_ended else None

    def workflow_folder(self, run_id: str) -> Path:
        """Where the search for the run's settings starts."""

        async def setup() -> Setup:
            async with self._session_for(run_id) as session:
                await session.read(partial(records.run_named, run_id=run_id))
                return await setup_of(session, run_id)

        return (self._store.home or Path.cwd()) / run_sync(setup()).workflow_folder

    async def _begin(
        self, workflow: "Workflow | Loadable", given: Mapping[str, Any] | None, reuse: str | None, budget: Spend
    ) -> "LiveRun":
        compiled = await call_briefly(self.graphs.for_workflow, workflow)
        from dsl2graph.graph.input_checks import checked_inputs
        from dsl2graph.runs.live import LiveRun

        flow = compiled.graph.plan.flow
        given, results = {} if given is None else given, builtins.list[Any]()
        if reuse is not None:
            async with self._session_for(reuse) as session:
                earlier, results, _held_until_copied = await session.read(partial(to_reuse, name=reuse, flow=flow))
            given = {**earlier, **given} if isinstance(given, Mapping) else given
        files = GivenFiles(compiled.graph.plan.workspace.readable)
        check = partial(checked_inputs, flow, given, files)
        inputs = await call_briefly(check) if has_files(flow.inputs) else check()
        run = Run(secrets.token_hex(6), flow.id, "running", now := clock.now().timestamp(), now, compiled.setup.offline)
        async with self._store.session() as session:
            make = partial(LiveRun, compiled.graph, session, run, inputs, {}, budget, results)
            is_slow = results or budget or flow.budget  # with results to copy, or prices to look up
            live = _live_runs[self.database, run.id] = await call_briefly(make) if is_slow else make()
            live.parts.put(SETUP, "", compiled.packed_setup)
            live.parts.put_data(INPUTS, "", inputs)
            live.copies = [*files.copies.values()]
            put_copies(live.parts, live.copies)
            await live.record(partial(records.add, run=run, session=session.name))
            return live

    async def _reopen(self, run_id: str, answer: Any, name: str | None, budget: Spend) -> "LiveRun":
        async with self._session_for(run_id) as session:
            run = await session.read(partial(records.run_named, run_id=run_id))
            # The question is fixed first, so that of two answers given at once, the loser cannot fall on the next one.
            question, answer = checked_answer(run, answer, name)
            setup = await session.read(lambda store: records.parts_of(store, run_id, [SETUP]))
            compiled = await call_briefly(self.graphs.for_run, setup)
            from dsl2graph.runs.live import LiveRun

            deadline = time.monotonic() + (ANSWER_WAIT_SECONDS if question else WAIT_SECONDS)
            async with first_in_line(self.database, run_id, deadline):
                while True:
                    run = await session.read(partial(records.run_named, run_id=run_id))
                    question, _ = checked_answer(run, answer, question.id if question else None)
                    if run.status != "running":
                        # If the claim succeeds, the run has not changed since its record was read, so these are whole.
                        stored = await session.read(lambda store: records.parts_of(store, run_id, _ALL_KINDS))
                        inputs = data_in(stored, INPUTS)
                        live = await call_briefly(LiveRun, compiled.graph, session, run, inputs, stored, budget)
                        if question:
                            run.questions.remove(question)
                            run.answers[question.id] = answer
                        run.status, run.error = "running", None
                        if await live.record(partial(records.claim, run=run, session=session.name)):
                            _live_runs[self.database, run_id] = live
                            return live
                    await wait_a_moment(session, run_id, deadline)

    async def _drive(self, live: "LiveRun", on_step: OnStep, on_start: OnStart) -> Run:
        return await live.adrive(on_step, on_start)

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[Session]:
        async with self._store.session() as session:
            await mark_killed(session)
            yield session

    def _session_for(self, run_id: str) -> AbstractAsyncContextManager[Session]:
        """Looking for a run must not make a store."""
        if not self._store.exists:
            raise records.no_such_run(run_id, self.database)
        return self._session()

    def _withdraw_queued_calls(self, run_id: str, setup: Setup) -> None:
        """A coordinator that was killed has left its calls in the queue."""
        if not setup.uses_workers:
            return
        try:
            from dsl2graph.workers.broker import Broker

            if not (url := setup.project(self._store.home, self.graphs.overrides).broker):
                raise SetupError("no broker is set; cancel it again with --broker")
            Broker(url).cancel(run_id)
        except SetupError as error:
            logging.getLogger("dsl2graph").warning("Calls of run %s that are queued may still run: %s", run_id, error)


_ALL_KINDS = (*RECORD_KINDS, *ACCOUNT_KINDS, *records.RESUME_KINDS, FILE)
