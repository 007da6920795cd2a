"""A batch as callers see it: its rows, each with what its run gave."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dsl2graph.batches.rows import cell_data
from dsl2graph.batches.scoring.answers import OutputPath, Scorable
from dsl2graph.batches.scoring.labels import text_of
from dsl2graph.batches.scoring.scores import Score
from dsl2graph.batches.sheet import BatchRow, Sheet
from dsl2graph.calls.spending.usage import Usage
from dsl2graph.display.batch_views import MOST_ROWS, batch_view
from dsl2graph.display.views import Bundle
from dsl2graph.errors import InputError, SetupError, suggest, with_hint
from dsl2graph.failures import Failure
from dsl2graph.flow.steps import Flow
from dsl2graph.formats.tables import Unwritable, write_table

if TYPE_CHECKING:
    from pandas import DataFrame

OWN_COLUMNS = "status", "error", "run", "usd"


class DoneEarlier(NamedTuple):
    """The rows that earlier tries completed, and when the first and the last of them did, in seconds since 1970."""

    rows: int = 0
    first: float | None = None
    last: float | None = None

    def with_row(self, ended: float) -> "DoneEarlier":
        return DoneEarlier(self.rows + 1, min(self.first or ended, ended), max(self.last or ended, ended))


class Batch(Scorable):
    """A batch's results. Iterating gives each row as a mapping with all the `columns`, in the order of the input."""

    def __init__(
        self, flow: Flow, sheet: Sheet, offline: bool, limit: int | None = None, dry_run: bool = False
    ) -> None:
        self.workflow = flow.id
        self.offline = offline
        self.dry_run = dry_run
        self.limit = limit
        self._sheet = sheet
        self.given_columns = list(sheet.columns)
        self.input_columns = [each for each in sheet.columns if each in flow.inputs["properties"]]
        self.stopped_by: Failure | None = None  # why rows were left that were to be run, such as the budget
        self.done_earlier = DoneEarlier()
        self.changed_tools: set[str] = set()  # their code has changed since side effects that still stand
        self.changed_files: set[str] = set()  # likewise
        # Each has the name of its column, which differs where that was taken.
        self.own_columns = _free_names([*OWN_COLUMNS, "dry_run"] if dry_run else OWN_COLUMNS, "batch.", sheet.columns)
        self.output_columns = _free_names(_outputs_of(flow), "output.", [*sheet.columns, *self.own_columns.values()])
        self.columns = [*sheet.columns, *self.output_columns.values(), *self.own_columns.values()]

    def __len__(self) -> int:
        return len(self._sheet)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self._flat, self._sheet)

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} {status}" for status, count in self.counts.items())
        return f"<{'Dry batch' if self.dry_run else 'Batch'} of {self.workflow}: {counts or 'no rows'}>"

    def _repr_mimebundle_(self, **_: Any) -> Bundle:
        facts = {
            "workflow": self.workflow,
            "counts": self.counts,
            "columns": self.columns,
            "stopped": self.stopped,
            "usage": self.usage.as_data(),
            "offline": self.offline,
        }
        return batch_view(facts, list(islice(self._table_rows(), MOST_ROWS)), repr(self))

    def results(self) -> Iterator[BatchRow]:
        """Each row with its cells, its outputs and its usage apart."""
        return iter(self._sheet)

    @property
    def stopped(self) -> str | None:
        """Why rows were left that were to be run, in words."""
        return self.stopped_by.reason if self.stopped_by else None

    @property
    def counts(self) -> dict[str, int]:
        """How many rows have each status."""
        return {status: count for status, count in sorted(self._sheet.counts.items()) if count}

    @cached_property
    def usage(self) -> Usage:
        """What the rows' runs used, in this try and in earlier ones."""
        return sum((row.usage for row in self._sheet), Usage())

    @property
    def skipped(self) -> dict[str, int]:
        """How many side effects the rows did not make, by tool."""
        total = Counter[str]()
        for row in self._sheet:
            total.update(row.skipped)
        return dict(total)

    def score(self, output: str, column: str) -> Score:
        """How often `output`, or a part of it such as `ticket.team`, agrees with the labels in `column`."""
        self.check_score(output, column)
        return Score(self, output, column)

    def check_score(self, output: str, column: str) -> None:
        """Raises the InputError that `score` would. The parts of an output are known only once a row has it."""
        path = OutputPath.among(self.output_columns, output)
        if column not in self.given_columns:
            hint = suggest(column, self.given_columns)
            raise InputError(with_hint(f"the rows have no column `{column}`", hint))
        if not any(text_of(row.cells.get(column)) for row in self._sheet):
            raise InputError(f"the column `{column}` is empty; give at least one row a label")
        path.check(map(path.output_of, self._sheet))

    def write(self, path: str | os.PathLike[str]) -> None:
        """Writes the rows as CSV, TSV, XLSX or JSONL, by the name's ending.

        The file is replaced in one move. Raises InputError or OSError.
        """
        try:
            write_table(Path(path), os.fspath(path), self._table_rows(), self.columns)
        except Unwritable as error:
            raise InputError(str(error)) from None

    def to_pandas(self) -> "DataFrame":
        try:
            from pandas import DataFrame
        except ImportError:
            raise SetupError("`to_pandas` needs pandas; install it with: pip install pandas") from None
        return DataFrame(list(self), columns=self.columns)

    def _table_rows(self) -> Iterator[dict[str, Any]]:
        """The rows, with each cell as a table can hold it."""
        return ({column: cell_data(cell) for column, cell in row.items()} for row in self)

    def _flat(self, row: BatchRow) -> dict[str, Any]:
        """A row as one mapping: its cells, then its outputs, then the batch's own columns."""
        outputs = row.outputs or {}
        own = {"status": row.status, "error": row.error, "run": row.run, "usd": row.usage.usd if row.run else None}
        own["dry_run"] = self.dry_run
        return {
            **{column: row.cells.get(column) for column in self._sheet.columns},
            **{column: outputs.get(name) for name, column in self.output_columns.items()},
            **{column: own[name] for name, column in self.own_columns.items()},
        }


def _outputs_of(flow: Flow) -> list[str]:
    """The names of the outputs that get a column.

    With no `outputs`, a run also gives its inputs. They are left out, since the table has them already.
    """
    if flow.outputs is not None:
        return list(flow.outputs)
    written = {name for step in flow.body.all_steps for name in (step.store_to, step.append_to)}
    shown = [name for name in flow.variables if name in written and not name.startswith("_")]
    return list(dict.fromkeys([*shown, "result"]))


def _free_names(names: Iterable[str], prefix: str, taken: Iterable[str]) -> dict[str, str]:
    """A column for each name: the name itself, with the prefix before it for as long as that is taken."""
    used = set(taken)
    free = {}
    for name in names:
        column = name
        while column in used:
            column = prefix + column
        free[name] = column
        used.add(column)
    return free
