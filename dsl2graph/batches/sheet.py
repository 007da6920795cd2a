"""A batch's rows and how far each has come. They are in a temporary file, so memory does not grow with them."""

import pickle
import sqlite3
import threading
import weakref
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from dsl2graph.calls.spending.usage import Usage
from dsl2graph.failures import Failure
from dsl2graph.runs.run import Run, Status

PAGE = 200  # rows that are read at once

RowStatus = Status | Literal["pending"]


@dataclass
class BatchRow:
    """One row of the table, with how its run stands."""

    position: int  # from 1
    number: int  # as its user knows it: in a file, the line or the row of the sheet
    cells: dict[str, Any]
    cells_digest: str
    inputs_digest: str
    numbers: Mapping[str, int | float | str] = field(default_factory=dict)  # what the texts for numeric inputs spell
    status: RowStatus = "pending"
    run: str | None = None
    failure: Failure | None = None  # its own or its run's, also where that leaves the row pending
    outputs: dict[str, Any] | None = None
    usage: Usage = Usage()  # noqa: RUF009
    reused: bool = False  # its run could take results from an earlier one, and `usage` counts only the other calls
    fallbacks: Sequence[str] = ()  # the models that answered in others' place
    wake_at: float | None = None
    skipped: dict[str, int] = field(default_factory=dict)  # as its run's
    outdated_run: str | None = None  # from before an edit, until a new run has taken over its results
    entry: str | None = None  # the run that its entry from an earlier try is named after
    work: str | None = None  # the id of its piece of work, if it has had a try
    has_new_inputs: bool = False  # since that try
    settled_by: Sequence[str] = ()  # the values of `on_change` that answer a question that it waits on

    @property
    def error(self) -> str | None:
        """Its failure in words. A row that is left pending has not failed."""
        return str(self.failure) if self.failure and self.status != "pending" else None

    def record(self, run: Run, outputs: dict[str, Any] | None) -> None:
        """Takes how its run stands. A row that was only cut off, or stopped with its batch, has not failed."""
        self.run = run.id
        self.outputs = outputs
        self.usage = run.usage
        self.fallbacks = run.fallbacks
        self.wake_at = run.wake_at
        self.skipped = run.skipped
        self.failure = run.failure
        self.outdated_run = None
        self.settled_by = [
            option for each in run.questions if each.repeats is not None for option in each.options or ()
        ]
        if run.failure and (run.failure.is_cut_off or run.failure.values.get("owner") == "batch"):
            self.status = "pending"
        else:
            self.status = run.status

    def fail(self, failure: Failure) -> None:
        self.status = "failed"
        self.failure = failure


class Sheet:
    """A batch's rows, in order. Any thread may use it."""

    def __init__(self) -> None:
        self.columns: dict[str, None] = {}  # in the order in which they first appear
        self.counts = Counter[str]()  # by status
        self._lock = threading.Lock()
        self._file = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._file.close)
        self.query("CREATE TABLE rows (position INTEGER PRIMARY KEY, status, row)")

    def __len__(self) -> int:
        with self._lock:  # or a row that is being put would be in no count
            return self.counts.total()

    def __iter__(self) -> Iterator[BatchRow]:
        return (row for page in self.pages() for row in page)

    def pages(self) -> Iterator[list[BatchRow]]:
        """The rows in order, a few at a time."""
        for first in range(1, len(self) + 1, PAGE):
            found = self.query("SELECT row FROM rows WHERE position >= ? ORDER BY position LIMIT ?", first, PAGE)
            yield [pickle.loads(row) for (row,) in found]

    def put(self, row: BatchRow) -> None:
        """Adds a row, or replaces the one at its position."""
        content = pickle.dumps(row)
        with self._lock:
            for (before,) in self._file.execute("SELECT status FROM rows WHERE position = ?", [row.position]):
                self.counts[before] -= 1
            self._file.execute("REPLACE INTO rows VALUES (?, ?, ?)", [row.position, row.status, content])
            self.counts[row.status] += 1

    def query(self, sql: str, *values: Any) -> list[Any]:
        """Runs a statement on the temporary file, where callers may keep tables of their own."""
        with self._lock:
            return self._file.execute(sql, values).fetchall()
