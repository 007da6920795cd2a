"""What `dsl2graph batch` says at the end: how the rows stand, what they cost, and what to do next."""

from argparse import Namespace
from collections.abc import Hashable, Iterator
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from dsl2graph.apps.cli.console import command_line, say
from dsl2graph.apps.cli.run import say_what_is_next
from dsl2graph.batches.progress import BatchProgress
from dsl2graph.batches.result import Batch
from dsl2graph.batches.sheet import BatchRow
from dsl2graph.calls.spending.usage import Usage
from dsl2graph.display.words import cost, counted, moment, not_called, one_line, spending
from dsl2graph.errors import InputError
from dsl2graph.failures import INTERRUPTED, Failure
from dsl2graph.runner import Runner
from dsl2graph.runs.run import Run
from dsl2graph.wording import dollars

ERRORS_SHOWN = 5
ROWS_NAMED = 3  # for each error
ERROR_WIDTH = 300
HISTORIES_READ = 100  # to find rows that paid for all their calls


class PendingCost(NamedTuple):
    """What the pending rows would use."""

    rows: int
    sample: int  # how many rows it goes by
    tokens: int
    usd: float | None


@dataclass
class CommonError:
    """The rows that failed in one way."""

    error: str  # in the words of the first
    count: int = 0
    rows: list[int] = field(default_factory=list)  # the numbers of the first few

    def add(self, row: BatchRow) -> None:
        self.count += 1
        if len(self.rows) < ROWS_NAMED:
            self.rows.append(row.number)

    def __str__(self) -> str:
        noun = "rows" if self.count > 1 else "row"
        numbers = ", ".join(map(str, self.rows))
        if self.count > len(self.rows):
            numbers += f" and {self.count - len(self.rows):,} more"
        return f"{noun} {numbers}: {self.error}"


@dataclass
class BatchSummary:
    """How a batch stands after one try, in words or as data."""

    batch: Batch
    runner: Runner
    progress: BatchProgress | None  # of this try
    written: str | None  # the file that holds the results

    def as_data(self) -> dict[str, Any]:
        batch = self.batch
        pending_cost = self._pending_cost()
        return {
            "workflow": batch.workflow,
            "offline": batch.offline,
            "dry_run": batch.dry_run,
            "skipped": batch.skipped,
            "output": self.written,
            "rows": len(batch),
            "counts": batch.counts,
            "done_earlier": batch.done_earlier._asdict(),
            "changed_tools": sorted(batch.changed_tools),
            "changed_files": sorted(batch.changed_files),
            "stopped": batch.stopped,
            "usage": batch.usage.as_data(),
            "errors": [asdict(each) for each in self._commonest_errors()],
            "rest": pending_cost._asdict() if pending_cost else None,
        }

    def say(self, options: Namespace, flags: list[str], again: str) -> None:
        """Says the whole summary. `flags` go into the commands that it prints, and `again` says how to try again."""
        self._say_totals()
        if self.written == options.output:
            say(f"Wrote {self.written}.")
        else:
            place = f"in {self.written} instead" if self.written else "kept with the runs"
            say(f"The results are {place}. Once that is put right, {again}; it repeats no finished call.")

        counts = self.batch.counts
        if "failed" in counts:
            self._say_errors()
            say(f"To try the failed rows again, {again}.")
        if "waiting" in counts:
            self._say_questions(flags)
            say(f"To collect the rows that have gone on since, {again}.")
        if "running" in counts:
            say(f"\nAnother process has the running rows. To collect them, {again}.")
        self._say_why_rows_did_not_run(options, again)

    def _say_totals(self) -> None:
        """Says how many rows have each status, and what they cost."""
        batch = self.batch
        rows = counted(len(batch), "row")
        tally = ", ".join(f"{count:,} {status}" for status, count in batch.counts.items())
        say(f"\n{rows}: {tally}" if tally else f"\n{rows}")
        self._say_what_was_done_earlier()
        if batch.usage.calls:
            say(spending(batch.usage.as_data(), batch.offline, ()) + self._share_of_this_try())
        skipped = batch.skipped
        if batch.dry_run or skipped:
            say(not_called(skipped, batch.dry_run))

    def _say_what_was_done_earlier(self) -> None:
        earlier = self.batch.done_earlier
        if earlier.first is not None and earlier.last is not None:
            when = " to ".join(dict.fromkeys([moment(earlier.first), moment(earlier.last)]))
            say(f"Done earlier, and not run again: {counted(earlier.rows, 'row')}, {when}.")
        for tool in sorted(self.batch.changed_tools):
            say(f"The code of `{tool}` has changed, but its earlier calls stand and are not repeated.")
        if self.batch.changed_files:
            names = ", ".join(f"`{each}`" for each in sorted(self.batch.changed_files)[:5])
            say(f"Rows with side effects read {names} before a change, and keep their results unless you --amend.")

    def _say_why_rows_did_not_run(self, options: Namespace, again: str) -> None:
        """Says what kept rows from running in this try, if anything did, and how to run them."""
        batch = self.batch
        if batch.stopped_by == INTERRUPTED:
            say(f"\nInterrupted. To go on, {again}.")
        elif batch.stopped:
            advice = f"{again}, with a larger --budget or none" if options.budget else again
            say(f"\nerror: {batch.stopped}")
            say(f"To go on, {advice}.")
        elif "pending" in batch.counts and options.limit:
            in_the_way = "--limit and --fresh" if options.fresh else "--limit"
            say(f"\n{self._pending_cost_in_words()}\nTo run them, leave out {in_the_way}.")
        elif batch.counts.keys() == {"completed"} and self.progress and not self.progress.total:
            say("\nEvery row was done already, so nothing ran. To run them all again, add --fresh.")

    def _share_of_this_try(self) -> str:
        """The words for what this try used, or none if that is all that the batch has used."""
        used = self.progress.usage if self.progress else Usage()
        if used.calls == self.batch.usage.calls:
            return ""
        words = f"; this time {counted(used.calls, 'call')}"
        if used.calls:
            words += f", {cost(used.as_data())}"
        return words

    def _with_status(self, status: str) -> Iterator[BatchRow]:
        return (row for row in self.batch.results() if row.status == status)

    def _run_of(self, row: BatchRow) -> Run | None:
        if not row.run:
            return None
        try:
            return self.runner.get(row.run)
        except InputError:  # it has just been deleted
            return None

    def _commonest_errors(self) -> list[CommonError]:
        """The few ways in which most rows failed, the commonest first."""
        errors: dict[Hashable, CommonError] = {}
        for row in self._with_status("failed"):
            key = _grouping_key(row.failure) if row.failure else None
            if key not in errors:
                errors[key] = CommonError(one_line(row.error or "", ERROR_WIDTH))
            errors[key].add(row)
        return sorted(errors.values(), key=lambda each: each.count, reverse=True)[:ERRORS_SHOWN]

    def _say_errors(self) -> None:
        say("\nErrors:")
        errors = self._commonest_errors()
        for each in errors:
            say(f"  {each}")
        others = self.batch.counts["failed"] - sum(each.count for each in errors)
        if others:
            say(f"  and {counted(others, 'row')} with others, in the column `{self.batch.own_columns['error']}`")

    def _say_questions(self, flags: list[str]) -> None:
        """Says what the first waiting row waits for, and how to list the others."""
        first = next(self._with_status("waiting"))
        run = self._run_of(first)
        if run:
            say(f"\nRow {first.number} is waiting.")
            say_what_is_next(run, flags)
        if self.batch.counts["waiting"] > 1:
            words = "dsl2graph", "runs", "--status", "waiting", "--workflow", self.batch.workflow, *flags
            say(f"\nTo list all that wait: {command_line(*words)}")

    def _paid_in_full(self) -> Iterator[BatchRow]:
        """The completed rows that took no result from an earlier run. Where one could have, its history tells."""
        yield from (row for row in self._with_status("completed") if not row.reused)
        could_reuse = (row for row in self._with_status("completed") if row.reused)
        for row in islice(could_reuse, HISTORIES_READ):
            run = self._run_of(row)
            if run and not any(event.reused for event in run.history):
                yield row

    def _pending_cost(self) -> PendingCost | None:
        """What the pending rows would use, going by those that were paid in full. None if nothing shows that."""
        pending = self.batch.counts.get("pending")
        if self.batch.offline or not pending:
            return None
        sample = 0
        used = Usage()
        for row in self._paid_in_full():
            sample += 1
            used += row.usage
        if not sample:
            return None
        tokens = round((used.input + used.output) * pending / sample)
        usd = None if used.usd is None else used.usd * pending / sample
        return PendingCost(pending, sample, tokens, usd)

    def _pending_cost_in_words(self) -> str:
        rows = f"the {counted(self.batch.counts['pending'], 'pending row')}"
        if self.batch.offline:
            return f"The answers are simulated, so they do not show what {rows} would cost."
        likely = self._pending_cost()
        if not likely:
            return f"No row has completed without reusing calls, so nothing shows what {rows} would cost."
        start = f"Going by {counted(likely.sample, 'row')}, {rows} would"
        if likely.usd is None:
            return f"{start} use about {counted(likely.tokens, 'token')}; the price is unknown."
        if any(row.outdated_run or row.run for row in self._with_status("pending")):
            return f"{start} cost about {dollars(likely.usd)}, less the calls that are reused."
        return f"{start} cost about {dollars(likely.usd)}."


def _grouping_key(failure: Failure) -> Hashable:
    """A key that is equal for failures of one kind, step and values. A long text counts by its start."""
    values = frozenset((name, one_line(str(value), ERROR_WIDTH)) for name, value in failure.values.items())
    return failure.kind, failure.step, failure.where, values
