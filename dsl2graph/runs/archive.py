"""The runs in a store, apart from driving them: reading, cancelling and deleting."""

import logging
import time
from collections.abc import Collection, Set
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args
from weakref import WeakValueDictionary

from dsl2graph.core.concurrency import call_briefly, run_sync, sleep
from dsl2graph.core.copies import FileCopy
from dsl2graph.core.days import Days
from dsl2graph.errors import InputError, SetupError, listed
from dsl2graph.runs.graphs import Graphs
from dsl2graph.runs.kept_files import fetch_file
from dsl2graph.runs.reading import POLL_SECONDS, as_it_is, current_run, mark_killed, setup_of, wait_a_moment, whole_run
from dsl2graph.runs.run import Run, Status
from dsl2graph.runs.setup import Setup
from dsl2graph.runs.store import Store, batches, conversations, listings, records
from dsl2graph.runs.store.connections import Connection

if TYPE_CHECKING:
    from dsl2graph.runs.live import LiveRun

WAIT_SECONDS = 2  # for a run that another process holds
PRUNED_AT_ONCE = 200  # so that runs under way get their turn to write

live_runs: "WeakValueDictionary[tuple[str, str], LiveRun]" = WeakValueDictionary()  # by store and id


@dataclass(frozen=True)
class Archive:
    """A store's runs. Looking at them does not make a store."""

    store: Store
    graphs: Graphs

    async def get(self, run_id: str) -> Run:
        """One run, with its details."""
        async with self.store.session_for(run_id) as session:
            run = await session.read(partial(whole_run, run_id=run_id))
            if run.status == "running" and not self.under_way(run_id) and await mark_killed(session):
                run = await session.read(partial(whole_run, run_id=run_id))
            run.details.fetch_file = partial(self.file, run_id)
            return as_it_is(run, session)

    async def file(self, run_id: str, reference: str) -> FileCopy:
        """A copy of a file that the run keeps. Raises InputError."""
        return await fetch_file(self.store, run_id, reference)

    async def once_stopped(self, run_id: str) -> Run:
        """A run that somebody else drives, once it has stopped or else after a short wait."""
        deadline = time.monotonic() + WAIT_SECONDS
        async with self.store.session_for(run_id) as session:
            while time.monotonic() < deadline and await session.read(partial(records.is_running, run_id=run_id)):
                await sleep(POLL_SECONDS)
            return await self.get(run_id)

    async def newest_first(
        self,
        status: str | None,
        workflow: str | None,
        limit: int | None,
        before: Run | str | None,
        days: Days | None = None,
    ) -> list[Run]:
        """A page of runs, whose details are read on first use."""
        check_limit(limit)
        if not self.store.exists:
            return []
        async with self.store.session() as session:
            await mark_killed(session)
            runs = await session.read(
                lambda store: listings.newest_first(store, status, workflow, limit, before, days=days)
            )
        return [as_it_is(self.with_details(run), session) for run in runs]

    async def count(self, status: str | None, workflow: str | None, days: Days | None = None) -> int:
        if not self.store.exists:
            return 0
        async with self.store.session() as session:
            await mark_killed(session)
            return await session.read(lambda store: listings.count(store, status, workflow, days))

    async def cancel(self, run_id: str) -> Run:
        """Ends a run for good, and stops it wherever it is under way."""
        async with self.store.session_for(run_id) as session:
            run = await current_run(session, run_id)
            is_cancelled, is_driven = await session.write(partial(_cancel, run=run), run_id)
            if not is_cancelled:
                raise InputError(f"run {run_id} has completed, so there is nothing to cancel")
            live = self.under_way(run_id)
            if live:  # another process finds it in the store
                live.cancel()
            if not is_driven:
                await call_briefly(self.withdraw_queued_calls, run_id, await setup_of(session, run_id))
            return await session.read(partial(whole_run, run_id=run_id))

    async def delete(self, run_id: str) -> None:
        """Removes a run, waiting a moment if somebody drives it."""
        async with self.store.session_for(run_id) as session:
            deadline = time.monotonic() + WAIT_SECONDS
            run = await current_run(session, run_id)
            if run.conversation is not None and run.is_passed_on:  # its user must not go on waiting
                await session.write(partial(_cancel, run=run), run_id)
            delete = partial(records.delete, run_id=run_id, on_delete=partial(batches.remember, with_outcome=False))
            while not await session.write(delete, run_id):
                await wait_a_moment(session, run_id, deadline)
                await current_run(session, run_id)

    async def prune(self, older_than: timedelta, status: str | Collection[str]) -> int:
        """Removes the runs that have not changed for so long, and says how many they were."""
        statuses: Any = [*status] if isinstance(status, list | tuple | Set) else [status]
        allowed = set(get_args(Status)) - {"running"}
        if not isinstance(older_than, timedelta) or older_than < timedelta():
            raise InputError("`older_than` must be a timedelta, and not negative")
        if not statuses or not allowed.issuperset(statuses):
            raise InputError(f"the runs to delete must be {listed(sorted(allowed))}")
        if not self.store.exists:
            return 0
        before = time.time() - older_than.total_seconds()
        remember = partial(batches.remember, with_outcome=True)
        delete_some = partial(
            records.delete_old, statuses=statuses, before=before, most=PRUNED_AT_ONCE, on_delete=remember
        )
        total = 0
        async with self.store.session() as session:
            await mark_killed(session)
            while gone := await session.write(delete_some):
                total += gone
            await session.write(batches.delete_empty)
        return total

    def under_way(self, run_id: str) -> "LiveRun | None":
        """The run, if this process is driving it."""
        live = live_runs.get((str(self.store), run_id))
        return live if live and not live.has_ended else None

    async def workflow_folder(self, run_id: str) -> Path:
        """Where the search for the run's settings starts."""
        async with self.store.session_for(run_id) as session:
            await current_run(session, run_id)
            setup = await setup_of(session, run_id)
        return (self.store.home or Path.cwd()) / setup.workflow_folder

    def with_details(self, run: Run) -> Run:
        """Has a run from a list read its details on first use."""
        run.read_details = partial(lambda run_id: run_sync(self.get(run_id)).details, run.id)
        return run

    def withdraw_queued_calls(self, run_id: str, setup: Setup) -> None:
        """Tells workers to drop the calls that a killed coordinator has left in their queue."""
        if not setup.uses_workers:
            return
        try:
            from dsl2graph.workers.broker import Broker

            url = setup.project(self.store.home, self.graphs.overrides).broker
            if not url:
                raise SetupError("no broker is set; cancel it again with --broker")
            Broker(url).cancel(run_id)
        except SetupError as error:
            logging.getLogger("dsl2graph").warning("Calls of run %s that are queued may still run: %s", run_id, error)


def _cancel(store: Connection, run: Run) -> tuple[bool, bool]:
    """The job that records a cancel. Says whether the run is now cancelled, and whether a session still drives it."""
    if run.conversation is not None:
        return conversations.cancel_turn(store, conversations.Key(run.workflow, run.user, run.conversation), run.id)
    run.cancel()
    return records.cancel(store, run)


def check_limit(limit: Any) -> None:
    """Raises InputError unless this can be the length of a page."""
    if limit is not None and not (type(limit) is int and limit >= 0):
        raise InputError(f"`limit` must be a whole number, and not negative, not {limit!r}")
