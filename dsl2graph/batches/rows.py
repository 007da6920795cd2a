"""From a table's file, a pandas frame or mappings to the inputs of each row."""

import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dsl2graph.batches.sheet import BatchRow, Sheet
from dsl2graph.calls.replay.digests import digest
from dsl2graph.core.files import Unreadable
from dsl2graph.core.given_files import GivenFiles
from dsl2graph.core.values import Misfit, Mismatch, Schema, Unfit, main_type, may_be_left_out, to_data, to_text
from dsl2graph.errors import InputError, suggest, with_hint
from dsl2graph.formats.reading import ending_of
from dsl2graph.formats.tables import TableRow, read_table
from dsl2graph.formats.tables.reading import Reading, Wanted
from dsl2graph.graph.input_checks import checked_inputs

if TYPE_CHECKING:
    from dsl2graph.graph.plan import Plan

MOST_MISTAKES_SHOWN = 100


@dataclass(frozen=True)
class TableFile:
    """A table's file, and the options to read it with. `spell` writes an option's name as its user would give it."""

    path: str | os.PathLike[str]
    options: Mapping[str, Any]
    spell: Callable[[str], str] = "`reading.{}`".format

    def rows(self, encoding: str | None = None, wanted: Wanted | None = None) -> Iterator[TableRow]:
        """Reads the rows, in `encoding` unless the options name another. Raises Unreadable."""
        name = os.fspath(self.path)
        if ending_of(name) == ".json":  # the advice that `read_table` gives is for a workflow's steps
            raise Unreadable(f"`{name}` is JSON; give the rows as .jsonl, with one object on each line")
        known = [each.name for each in fields(Reading)]
        for option in self.options:
            if option not in known:
                raise Unreadable(with_hint(f"`{option}` is not an option of reading", suggest(option, known)))
        options = {**self.options, "encoding": self.options.get("encoding") or encoding}
        try:
            yield from read_table(Path(name), name, wanted, **options)
        except Unreadable as error:
            raise Unreadable(error.message(self.spell)) from None


def rows_in(source: Any, encoding: str | None = None, wanted: Wanted | None = None) -> Iterator[TableRow]:
    """The rows of a TableFile, a pandas frame or mappings. Those that are not from a file count from 1.

    A bare path is that of a batch's results, where every row counts.
    """
    if isinstance(source, str | os.PathLike):
        options = dict.fromkeys(["hidden_rows", "struck_rows", "total_rows"], "keep")
        options |= {"merged_numbers": "each", "decimal": "point"}
        source = TableFile(source, options, "`{}`".format)
    if isinstance(source, TableFile):
        yield from source.rows(encoding, wanted)
        return
    if hasattr(source, "itertuples"):
        source = _records_of(source)
    if not isinstance(source, Iterable) or isinstance(source, Mapping | bytes):
        raise InputError(f"`rows` must be a table's path, a pandas frame or mappings, not {type(source).__name__}")
    for number, row in enumerate(source, 1):
        if isinstance(row, TableRow):
            yield row
        elif isinstance(row, Mapping):
            yield TableRow(number, {str(column): cell for column, cell in row.items()})
        else:
            raise InputError(f"row {number} must be a mapping from column to value, not {type(row).__name__}")


def _records_of(frame: Any) -> Iterator[dict[str, Any]]:
    """Each row of a pandas frame as a mapping, with None in its empty cells."""
    if any(frame.index.names):  # a named index is a column to its user
        frame = frame.reset_index()
    repeated = list(frame.columns[frame.columns.duplicated()])
    if repeated:
        raise InputError(f"the frame has the column `{repeated[0]}` twice; rename one")
    # One empty cell turns a column of whole numbers into floats, which this undoes.
    cells = frame.convert_dtypes().astype(object).where(frame.notna(), None)
    for values in cells.itertuples(index=False, name=None):
        yield dict(zip(frame.columns, values, strict=True))


def inputs_of(cells: Mapping[str, Any], schema: Schema, shared: Mapping[str, Any]) -> dict[str, Any]:
    """A row's inputs: its cells, over the inputs that all rows share.

    An empty cell is an input that was left out, except that required text may be empty.
    """
    given = dict(shared)
    for name, field in schema["properties"].items():
        cell = cells.get(name)
        is_text = main_type(field) == "string" and "format" not in field
        is_untyped = main_type(field) is None and "format" not in field
        if is_text and isinstance(cell, int | float):
            given[name] = to_text(cell)  # as it is in a CSV file
        elif not _is_empty(cell):
            given[name] = cell
        elif name in shared:
            continue
        elif may_be_left_out(name, schema):
            given[name] = None
        elif name in cells:
            given[name] = "" if is_text or is_untyped else None
    return given


def cell_data(cell: Any) -> Any:
    """A value as a table can hold it: JSON data where it has such a form, and otherwise text."""
    if isinstance(cell, bytes):
        return f"{len(cell):,} bytes"
    try:
        return to_data(cell)
    except Mismatch:
        return str(cell)


def checked_sheet(plan: "Plan", source: Any, shared: Mapping[str, Any]) -> Sheet:
    """Reads all the rows into a sheet, and checks their inputs. Raises InputError, with the place of each mistake."""
    _check_shared(shared, plan.flow.inputs)
    sheet = Sheet()
    shown: list[str] = []  # the first mistakes
    mistake_count = 0
    try:
        for row in rows_in(source, plan.workspace.project.encoding, _wanted_by(plan.flow.inputs, shared)):
            mistakes = _add_row(sheet, row, plan, shared)
            mistake_count += len(mistakes)
            shown += mistakes[: MOST_MISTAKES_SHOWN - len(shown)]
    except Unreadable as error:
        raise InputError(str(error)) from None
    if sheet.columns:
        _check_columns(list(sheet.columns), plan.flow.inputs, shared)
    if shown:
        lines = ["these rows do not fit the inputs, so nothing was run:", *shown]
        if mistake_count > len(shown):
            lines.append(f"and {mistake_count - len(shown):,} more")
        raise InputError("\n".join(lines))
    return sheet


def _wanted_by(schema: Schema, shared: Mapping[str, Any]) -> Wanted:
    """The columns that the inputs ask for."""
    inputs = schema["properties"]
    required = [name for name in inputs if name not in shared and not may_be_left_out(name, schema)]
    numeric = [name for name, field in inputs.items() if main_type(field) in ("number", "integer")]
    return Wanted(inputs, required, numeric)


def _check_shared(shared: Mapping[str, Any], schema: Schema) -> None:
    """Raises InputError unless what all rows share is a mapping of the workflow's inputs."""
    if not isinstance(shared, Mapping):
        raise InputError(f"the inputs must be a mapping from name to value, not {type(shared).__name__}")
    inputs = schema["properties"]
    for name in shared:
        if name not in inputs and name != "output_dir":
            raise InputError(with_hint(f"`{name}` is not one of the inputs", suggest(name, inputs)))


def _add_row(sheet: Sheet, row: TableRow, plan: "Plan", shared: Mapping[str, Any]) -> list[str]:
    """Adds a row to the sheet if it fits the inputs, and otherwise returns its mistakes."""
    number, cells, numbers = row
    sheet.columns |= dict.fromkeys(cells)
    try:
        given = inputs_of({**cells, **numbers}, plan.flow.inputs, shared)
        inputs = checked_inputs(plan.flow, given, GivenFiles(plan.workspace.readable))
        cells_digest = digest({column: cell_data(cell) for column, cell in cells.items()})
        sheet.put(BatchRow(len(sheet) + 1, number, cells, cells_digest, digest(inputs), numbers))
    except Unfit as unfit:
        _blame_shared(unfit.mismatch, cells, shared)
        return [f"row {number}: {_about_a_cell(misfit, unfit.mismatch)}" for misfit in unfit.mismatch.misfits]
    except RecursionError:
        raise InputError(f"row {number} has a cell that is nested too deeply") from None
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise InputError(f"row {number} cannot be kept: {error}; give a file as a path or as bytes") from None
    return []


def _blame_shared(mismatch: Mismatch, cells: Mapping[str, Any], shared: Mapping[str, Any]) -> None:
    """Raises InputError for a mistake in a shared input, which would be listed for every row and be in none."""
    for misfit in mismatch.misfits:
        name = misfit.keys[0] if misfit.keys else ""
        if name in shared and _is_empty(cells.get(name)):
            raise InputError(f"in the inputs for all rows, {_about_a_cell(misfit, mismatch)}")


def _about_a_cell(misfit: Misfit, mismatch: Mismatch) -> str:
    """A mistake in words that suit a table, where a null is an empty cell."""
    return misfit.sentence(mismatch.subject, null_is_empty=True)


def _is_empty(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell)


def content_of(sheet: Sheet, schema: Schema) -> str:
    """A fingerprint of the cells in the inputs' columns. It is a sum, so the order of the rows does not count."""
    columns = [each for each in sheet.columns if each in schema["properties"]]
    total = 0
    for row in sheet:
        cells = {column: cell_data(row.cells.get(column)) for column in columns}
        total += int(digest(cells), 16)
    return str(total)


def _check_columns(columns: list[str], schema: Schema, shared: Mapping[str, Any]) -> None:
    """Raises InputError for a required input with no column, and for a column that only looks like an input.

    Were that input optional, its column would be passed over, and every row would get the default.
    """
    other_columns = {_loose_name(each): each for each in columns if each not in schema["properties"]}
    problems = []
    for name in schema["properties"]:
        if name in columns or name in shared:
            continue
        lookalike = other_columns.get(_loose_name(name))
        if lookalike:
            problems.append(f"the column `{lookalike}` looks like the input `{name}`; give both the same name")
        elif not may_be_left_out(name, schema):
            found = ", ".join(f"`{each[:40]}`" for each in columns[:20])
            problems.append(f"there is no column for the input `{name}`; the columns are {found}")
    if problems:
        raise InputError("\n".join(problems))


def _loose_name(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return "".join(filter(str.isalnum, name.casefold()))
