"""Rows keyed by a header: the rules that every format with a grid of cells shares."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from dsl2graph.core.files import ReadingOption, Unreadable
from dsl2graph.core.values import brief, to_text
from dsl2graph.wording import say

ROWS = 500_000
CELLS = 2_000_000
CHARACTERS = 100_000_000  # counting a column's name once for each row

NumberedCells = tuple[int, list[Any]]  # a row as a file has it, before the header names its cells


class TableRow(NamedTuple):
    """A row of a table, with its cells keyed by column."""

    number: int  # from 1: the line on which it starts, or its row in the sheet
    cells: dict[str, Any]
    numbers: Mapping[str, int | float | str] = {}  # what its texts spell, in the columns that are wanted as numbers


class Layout(NamedTuple):
    """What a file shows of a table beside its cells. Rows go by their numbers, and columns by their indexes."""

    source: str  # as errors name the table
    unit: str  # as errors name a row
    separator: str = ""
    header: Sequence[str] = ()
    hidden: Collection[int] = ()
    struck: Mapping[int, Collection[int]] = {}  # by row, the columns whose cells are wholly struck out
    unknown_rule: str = ""  # the cells that a rule may strike out, which cannot be worked out
    summing: Collection[int] = ()  # the rows with a formula that sums up its column
    merged: Mapping[int, Mapping[int, int]] = {}  # by row and column, the first row of a cell that has several


class Unwritable(ValueError):
    """Rows that a table cannot hold."""


def keyed_rows(
    grid: Iterable[NumberedCells], unit: str, source: str, *title_advice: str | ReadingOption
) -> Iterator[TableRow]:
    """The rows of `grid` that are not empty, keyed by the first. One that does not fit it is an error, never a guess.

    Errors name a place as in 'line 3 of the CSV', from `unit` and `source`. `title_advice` is what they say to do if
    the first row is a title.
    """
    filled = _filled_rows(grid)
    header_number, header_cells = next(filled, (0, []))
    header = [to_text(cell) for cell in header_cells]
    repeated = [name for name, count in Counter(header).items() if name and count > 1]
    if repeated:
        fault = f"the header on {unit} {header_number} of {source} has the column `{repeated[0][:60]}` twice"
        raise Unreadable(f"{fault}; rename one, or ", *title_advice)
    is_indexed = len(header) > 1 and all(header[1:])  # pandas and R leave the first column without a name
    columns = {index: name for index, name in enumerate(header) if name or is_indexed}
    width = max(columns, default=0) + 1

    def misshapen(number: int, *cause: str | ReadingOption) -> Unreadable:
        return Unreadable(f"{unit} {number} of {source} does not fit the header on {unit} {header_number}: ", *cause)

    for number, cells in filled:
        if len(cells) == len(columns) == width:  # nearly every row, so it is kept quick
            yield TableRow(number, dict(zip(header, cells, strict=False)))
            continue
        if len(cells) < width:
            cause = f"it has only {len(cells)} of {width} cells; fill it in, or remove it if it is a note"
            raise misshapen(number, cause)
        stray = [cell for index, cell in enumerate(cells) if index not in columns and cell != ""]
        if stray:
            cause = f"{brief(stray[0])} is in a column with no name; name every column, or "
            quoting_advice = "; quote a cell that holds the separator" if unit == "line" else ""
            raise misshapen(number, cause, *title_advice, quoting_advice)
        yield TableRow(number, {name: cells[index] for index, name in columns.items()})


def _filled_rows(grid: Iterable[NumberedCells]) -> Iterator[NumberedCells]:
    """The rows that are not empty, with no spaces around the text of a cell."""
    for number, cells in grid:
        trimmed = [cell.strip() if type(cell) is str else cell for cell in cells]
        if trimmed.count("") < len(trimmed):
            yield number, trimmed


def mappings(rows: Iterable[Any]) -> Iterator[Mapping[str, Any]]:
    """The rows, each checked to be a mapping. Raises Unwritable."""
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise Unwritable(say("row {0} must be a mapping from column to value, not {1}", number, brief(row)))
        yield row


def as_grid(rows: Iterable[Any], columns: Iterable[str] | None) -> Iterator[list[Any]]:
    """The header, and then each row's values. With no `columns`, all the rows are read first, for their keys."""
    checked: Iterable[Mapping[str, Any]] = mappings(rows)
    if columns is None:
        checked = list(checked)
        columns = (key for row in checked for key in row)
    keys = list(dict.fromkeys(columns))
    if not keys:
        return
    yield [to_text(key) for key in keys]
    for number, row in enumerate(checked, 1):
        if number > ROWS or (number + 1) * len(keys) > CELLS:
            raise Unwritable(say("a table may have at most {0:,} rows and {1:,} cells", ROWS, CELLS))
        yield [row.get(key) for key in keys]
