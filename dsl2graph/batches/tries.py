"""Taking up a batch where its earlier tries left it, so that each row stays one piece of work."""

import secrets
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from dsl2graph.batches import stops
from dsl2graph.batches.identity import check_keys, key_column, key_of, marks_of, name_of
from dsl2graph.batches.matching import Matching
from dsl2graph.batches.options import BatchOptions
from dsl2graph.batches.originals import Original, originals_of
from dsl2graph.batches.pasts import RowPast, effect_count, pasts_of
from dsl2graph.batches.result import Batch
from dsl2graph.batches.sheet import PAGE, BatchRow, Sheet
from dsl2graph.batches.staleness import Today
from dsl2graph.batches.twin import dry_id, stand_ins_version
from dsl2graph.core.concurrency import call_briefly
from dsl2graph.errors import InputError
from dsl2graph.runs.archive import Archive
from dsl2graph.runs.graphs import Compiled
from dsl2graph.runs.launcher import Launcher
from dsl2graph.runs.reading import setup_of
from dsl2graph.runs.run import Run
from dsl2graph.runs.store import batches, records, works
from dsl2graph.runs.store.batches import RowEntry, Traits
from dsl2graph.runs.store.connections import Connection
from dsl2graph.runs.store.session import Session

CLOSED = ""  # as an entry's version: the batch has cancelled its run, so the row is to run again


@dataclass
class _Findings:
    """What comparing the rows with their pasts has shown."""

    changes: defaultdict[str, stops.Tally] = field(default_factory=lambda: defaultdict(stops.Tally))
    lost: stops.Tally = field(default_factory=stops.Tally)
    to_close: list[RowEntry] = field(default_factory=list)  # of edited rows whose runs could go on
    has_entries_to_renew: bool = False


class Tries:
    """A batch's memory of its rows. `id` is the batch's, or that of the original whose copy it has amended."""

    def __init__(
        self, name: str, batch: Batch, sheet: Sheet, compiled: Compiled, launcher: Launcher, options: BatchOptions
    ) -> None:
        self._name = name
        self._flow = compiled.graph.plan.flow
        self.id = batches.id_of(self._flow.id, name)
        if options.dry_run:
            self.id = dry_id(self.id)
        self._batch = batch
        self._sheet = sheet
        self._archive = Archive(launcher.store, launcher.graphs)
        self._options = options
        self._today = Today(compiled, options.queue is not None, stand_ins_version(compiled, launcher, options.dry_run))
        self.version = self._today.version
        self._can_act = not options.dry_run and compiled.can_act
        self._key: str | None = None

    async def effects_to_repeat(self, session: Session) -> int:
        """How many side effects earlier tries have made, which starting afresh would forget."""
        batch, traits = await self._known_as(session)
        found = [batch] if traits else [each.id for each in await self._originals(session)]
        return sum([await effect_count(session, each, self._today.tools, PAGE) for each in found])

    async def find(self, session: Session) -> None:
        """Settles `id`. Raises InputError for a copy of an earlier batch, unless that is to be amended."""
        own_id = self.id
        self.id, traits = await self._known_as(session)
        originals = [] if traits or self._options.fresh else await self._originals(session)
        if not originals:
            return
        can_amend = all(each.rows <= originals[0].rows for each in originals)
        if not (self._options.amend and can_amend):
            raise stops.for_a_copy(originals, self._batch.workflow, can_amend)
        self.id = originals[0].id
        await session.write(partial(batches.alias, batch=own_id, workflow=self._batch.workflow, original=self.id))

    async def take_up(self, session: Session) -> None:
        """Puts into each row what earlier tries left of it. The batch must be this session's.

        Raises InputError, and changes nothing, where a row might be done twice or be taken for another.
        """
        traits = None if self._options.fresh else await session.read(partial(batches.traits_of, batch=self.id))
        self._key = key_column(self._sheet, self._options.key, traits)
        if self._key and self._can_act:
            await call_briefly(check_keys, self._sheet, self._key)
        if self._options.fresh:
            await self._forget(session)
        matching = Matching(self._sheet, self._key)
        await matching.match(session, self.id)
        findings = await self._compared(session, matching)
        if findings.lost.count:
            raise stops.for_lost_rows(findings.lost)
        if findings.changes and not self._options.amend:
            raise stops.for_changes(findings.changes)

        name = traits.name if traits and traits.name else self._options.name or self._options.table
        chosen = Traits(name, has_chosen_key=True, key=self._key)
        if chosen != traits:
            await session.write(partial(batches.describe, batch=self.id, traits=chosen), self.id)
        if findings.has_entries_to_renew:
            await self._renew_entries(session, matching)
        for entry in findings.to_close:
            await self._close(session, entry)

    async def prepare(self, session: Session, row: BatchRow) -> str:
        """Gives the id of the work of a row that is to get a new run. Answers do not stand for other inputs."""
        if self._options.lenders is not None:
            return records.TUNING_WORK + secrets.token_hex(12)
        if self._options.dry_run:
            return records.TRIAL_WORK + secrets.token_hex(12)
        if row.work and row.has_new_inputs:
            await session.write(partial(works.forget_answers, work=row.work), self.id)
        return row.work or records.ROW_WORK + secrets.token_hex(12)

    def enter(self, row: BatchRow, store: Connection, run: Run) -> bool:
        """Makes a run the row's latest, in the transaction that adds it."""
        run.collection = self.id
        entry = RowEntry(run.id, row.position, "", row.inputs_digest, self._today.version, row.reused)
        batches.enter(store, self.id, self._with_cells(entry, row), instead_of=row.entry)
        return True

    async def _known_as(self, session: Session) -> tuple[str, Traits | None]:
        """The id that the batch's entries are under, and its traits if it has any entries."""
        batch = await session.read(partial(batches.original_of, batch=self.id))
        return batch, await session.read(partial(batches.traits_of, batch=batch))

    async def _originals(self, session: Session) -> list[Original]:
        if self._options.name is not None or not self._can_act:
            return []
        is_a_file = self._options.table is not None
        return await originals_of(session, self._flow, self._name, self._sheet, self._today.tools, is_a_file)

    async def _forget(self, session: Session) -> None:
        """Forgets the earlier tries, and cancels their open runs, which could have a row done twice."""
        statuses = ["waiting", "running", "failed"]
        for run in await session.read(partial(records.runs_in, collection=self.id, statuses=statuses)):
            with suppress(InputError):  # it has just ended
                await self._archive.cancel(run.id)
        await session.write(partial(batches.forget, batch=self.id), self.id)

    async def _compared(self, session: Session, matching: Matching) -> _Findings:
        """Fills in each row that has a past, and finds what has changed."""
        findings = _Findings()

        def fill_in(pairs: list[tuple[BatchRow, RowEntry]], pasts: list[RowPast]) -> None:
            for (row, entry), past in zip(pairs, pasts, strict=True):
                self._fill_in(row, entry, past, findings)

        for page in matching.pages():
            entries = [entry for _, entry in page]
            pasts = await pasts_of(session, self.id, entries, self._today.tools)
            for entry, past in zip(entries, pasts, strict=True):
                if entry.version not in self._today.is_current and not past.is_deleted:
                    await call_briefly(self._today.look_into, entry.version, await setup_of(session, entry.run))
            await call_briefly(fill_in, page, pasts)
        for entries in matching.maybe_edited():
            pasts = await pasts_of(session, self.id, entries, self._today.tools)
            for entry, past in zip(entries, pasts, strict=True):
                if self._can_act and past.may_have_acted:
                    findings.lost.add(f"row {entry.number or entry.position}")
                elif past.is_open:
                    findings.to_close.append(entry)
        return findings

    def _fill_in(self, row: BatchRow, entry: RowEntry, past: RowPast, findings: _Findings) -> None:
        """Gives a row its run's outcome, or notes why it must run again."""
        row.entry = entry.run
        row.work = past.run.work
        row.has_new_inputs = entry.inputs != row.inputs_digest
        edits = _edits_in(row, entry)
        reasons = self._reasons_to_run(row, entry, past, edits)
        has_a_result = not past.is_deleted or past.run.status in ("completed", "cancelled")
        if has_a_result and not reasons:
            row.record(past.run, past.outputs)
            row.reused = bool(entry.reused)
            if row.status == "completed":
                self._batch.done_earlier = self._batch.done_earlier.with_row(past.run.updated)
        elif not past.is_deleted:
            row.outdated_run = entry.run
        self._sheet.put(row)

        if self._can_act and past.effects:
            for change in dict.fromkeys([*edits, *reasons] or ([] if has_a_result else ["the run was deleted"])):
                findings.changes[change].add(name_of(row, self._key))
        changed = {each.tool for each in past.effects if self._today.has_other_code(each.tool, each.code)}
        self._batch.changed_tools |= changed
        if past.effects and not reasons:
            self._batch.changed_files |= self._today.changed_files(past.sources)
        if row.has_new_inputs and past.is_open:
            findings.to_close.append(self._with_cells(entry, row))
        if self._with_cells(entry, row) != entry:
            findings.has_entries_to_renew = True

    def _reasons_to_run(self, row: BatchRow, entry: RowEntry, past: RowPast, edits: list[str]) -> list[str]:
        """Why a row's latest run does not stand, in words."""
        if row.has_new_inputs:
            return edits or ["the inputs have changed"]
        if entry.version == CLOSED:
            return ["an edit has been undone"]
        if past.run.status == "cancelled":
            return []
        # What may only be a tool's own journal does not reopen a row that has acted, or close one that is open.
        is_harmless = past.run.status == "completed" and not past.effects
        sources = [each for each in past.sources if is_harmless or self._options.amend or not each.is_inferred]
        changed = self._today.changes_in(sources, has_failed=past.run.status == "failed")
        if not self._today.is_current.get(entry.version):
            changed.append("the workflow or its model")
        return [f"{each} has changed" for each in changed]

    def _with_cells(self, entry: RowEntry, row: BatchRow) -> RowEntry:
        """The entry, for the row as it now is. Only a row that can act needs the marks that name a changed cell."""
        marks = marks_of(row) if self._can_act else None
        number = row.number if self._can_act else 0
        return entry._replace(cells=row.cells_digest, key=key_of(row, self._key), marks=marks, number=number)

    async def _renew_entries(self, session: Session, matching: Matching) -> None:
        """Stores each row's cells as they now are, so that a change is pointed out once."""
        for page in matching.pages():
            renewed = [self._with_cells(entry, row) for row, entry in page if self._with_cells(entry, row) != entry]
            await session.write(partial(batches.renew, batch=self.id, entries=renewed), self.id)

    async def _close(self, session: Session, entry: RowEntry) -> None:
        """Cancels the run of an edited row, with its questions. Raises InputError if it has just completed."""
        await self._archive.cancel(entry.run)
        await session.write(partial(batches.renew, batch=self.id, entries=[entry._replace(version=CLOSED)]), self.id)


def _edits_in(row: BatchRow, entry: RowEntry) -> list[str]:
    """Which of a row's cells have changed, in words."""
    if entry.cells == row.cells_digest:
        return []
    if entry.marks is None:
        return ["a cell has changed"]
    marks = marks_of(row)
    return [f"`{each}` has changed" for each in marks | entry.marks if marks.get(each) != entry.marks.get(each)]
