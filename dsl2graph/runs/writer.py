"""What a live run stores, and when.

All that the run does is kept in memory, and is sent at three moments: before a call starts, when a call has ended, and
when the run stops. So a kill loses no call's result, and a call that is made again has the key that it had.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from dsl2graph.calls.effects.effect import Effect
from dsl2graph.calls.effects.ledger import Ledger
from dsl2graph.calls.effects.link import SideEffects
from dsl2graph.calls.replay.records import CallRecord
from dsl2graph.core.run_files import RunFiles
from dsl2graph.core.written_files import Written, WrittenFiles
from dsl2graph.errors import SetupError, StoreError
from dsl2graph.failures import INTERRUPTED, Failure
from dsl2graph.graph.plan import Plan
from dsl2graph.runs.accounts import Account, reuse_for
from dsl2graph.runs.journal import Journal
from dsl2graph.runs.options import RunOptions
from dsl2graph.runs.reach import reach_of
from dsl2graph.runs.row_notes import RowNotes
from dsl2graph.runs.run import DRY_WORK, Run
from dsl2graph.runs.store import records, works
from dsl2graph.runs.store.committer import Claim, Write
from dsl2graph.runs.store.connections import Connection
from dsl2graph.runs.store.parts import OUTPUTS, WRITTEN_FILE, Parts, data_in
from dsl2graph.runs.store.saver import RunSaver
from dsl2graph.runs.store.session import Session, result_of
from dsl2graph.runs.work import PastWork


class RunWriter:
    """One run's history, checkpoints, costs and records, on their way to the store. `stored` is what is there."""

    def __init__(
        self,
        session: Session,
        plan: Plan,
        run: Run,
        options: RunOptions,
        stored: records.Stored,
        past: PastWork,
        inherited: Sequence[CallRecord] = (),
    ) -> None:
        self.session = session
        self.run = run
        self._claim = Claim(run.id)
        self.parts = Parts(run.id, stored)
        written = _written_files(self.parts, stored) if plan.flow.offers_files else None
        self.files = RunFiles(save=self.parts.put_file, is_whole=True, written=written)
        self.journal = Journal(self.parts, stored)
        self.saver = RunSaver(self.parts, stored, partial(self.send, to_disk=False))
        self.account = Account(plan, run, self.parts, stored, options)
        is_measured = past.id.startswith(DRY_WORK + records.TUNING_WORK)
        self.reuse = reuse_for(self.parts, stored, inherited, keeps_failures=is_measured)
        ledger = Ledger(run.id, past.effects, reach_of(plan.flow), partial(_keep_effect, self.parts, past.id))
        self.row_notes = RowNotes(run.id, past.id, past.answers, self.parts)
        self.effects = SideEffects(ledger, run.on_change, can_be_cut_off=session.is_shared)

    async def claim(self, take: Callable[[Connection], bool]) -> bool:
        """Makes the run this session's, with its first parts, if `take` can. Says whether it could."""
        claims = self.session.committer.claims
        first_parts = self.parts.taken()
        is_ours = False

        def take_with_parts(store: Connection) -> None:
            nonlocal is_ours
            # Whatever the store says, a run that this process still drives may have a call in flight.
            is_ours = self.run.id not in claims and take(store)
            if is_ours:
                records.change_parts(store, first_parts)

        def give_back(store: Connection) -> None:
            if is_ours:
                records.abandon(store, self.run.id, self.session.name, INTERRUPTED)

        try:
            await self.session.write(take_with_parts, self.run.id)
        except SetupError:  # so nothing was written
            raise
        except BaseException:  # the caller has left, but a write cannot be called back
            self.session.free(give_back, self.run.id)
            raise
        if is_ours:
            claims[self.run.id] = self._claim
            self.session.stay()
        return is_ours

    def follow_terms(self) -> None:
        """Applies the `budget` and `on_change` that came with an answer while the run was busy."""
        with self.parts.lock:
            self.account.follow_budget()
        self.effects = replace(self.effects, on_change=self.run.on_change)

    def on_cancel(self, tell: Callable[[], None]) -> None:
        """Has `tell` called once the store shows the run as cancelled."""
        self._claim.on_cancel = tell

    def send(self, job: Callable[[Connection], Any] | None = None, to_disk: bool = True) -> Future[Any]:
        """Submits all that has changed, in one transaction with `job`, whose result the future gets.

        That waits for as long as the store is locked or out of reach. It fails if the run is no longer this session's.
        """
        with self.parts.lock:
            self.journal.write()
            usage = self.account.saving()  # before the parts are taken, since it may add one
            write = Write(job, self.run.id, self.parts.taken(), self._claim, to_disk, usage=usage)
            return self.session.committer.submit(write)

    async def abandon(self, failure: Failure) -> None:
        """Frees a run whose end could not be stored. It can be resumed from its last write."""
        job = partial(records.abandon, run_id=self.run.id, session=self.session.name, failure=failure)
        with suppress(StoreError):  # it is tried again
            await result_of(self.session.free(job, self.run.id))

    def conclude(self, outputs: dict[str, Any] | None) -> None:
        """Puts the last things among the parts of a run that has stopped. Only one that completed has outputs."""
        self.run.fallbacks = sorted({each.fallback for each in self.journal.outline if each.fallback})
        if outputs is None:
            return
        self.reuse.run_completed()
        with self.parts.lock:
            self.parts.put_data(OUTPUTS, "", outputs)

    async def close(self) -> None:
        del self.saver  # it refers back to this object, and a busy service should not wait for the collector
        self._claim.on_cancel = None
        self.files.copies.clear()
        del self.session.committer.claims[self.run.id]
        await self.session.leave()


def _written_files(parts: Parts, stored: records.Stored) -> WrittenFiles:
    def save(number: int, write: Written) -> None:
        with parts.lock:
            parts.put_data(WRITTEN_FILE, str(number), write)

    numbers = sorted(stored.get(WRITTEN_FILE, ()), key=int)
    return WrittenFiles((Written(*data_in(stored, WRITTEN_FILE, each)) for each in numbers), save)


def _keep_effect(parts: Parts, work: str, effect_id: str, effect: Effect | None) -> None:
    with parts.lock:
        parts.include(works.change(work, effect_id, effect))
