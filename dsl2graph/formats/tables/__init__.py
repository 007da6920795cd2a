"""Rows from and to CSV, TSV, XLSX and JSONL files. The ending of a file's name gives its format."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from dsl2graph.core.files import ReadingOption, Unreadable, read_bytes
from dsl2graph.core.values import brief, exact_decimal, to_text
from dsl2graph.core.wanted import check_wanted, write_if_wanted
from dsl2graph.errors import message_of
from dsl2graph.formats.child import read_in_child
from dsl2graph.formats.reading import (
    FILE_BYTES,
    advice_for,
    documents_extra_problem,
    ending_of,
    is_office_file,
    plain_text,
)
from dsl2graph.formats.tables import delimited
from dsl2graph.formats.tables.doubts import Doubts
from dsl2graph.formats.tables.headers import MOST_TITLE_ROWS, header_under_title
from dsl2graph.formats.tables.reading import Reading, Wanted
from dsl2graph.formats.tables.rows import (
    CELLS,
    CHARACTERS,
    ROWS,
    Layout,
    NumberedCells,
    TableRow,
    Unwritable,
    as_grid,
    keyed_rows,
    mappings,
)
from dsl2graph.wording import say

__all__ = ["TableRow", "Unwritable", "check_writable", "lacking_extra", "read_table", "write_table"]

_WORKBOOKS = (".xlsx", ".xlsm", ".xls")
_JSON_LINES = (".jsonl", ".ndjson")
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_SHEET = ReadingOption("sheet")
_HEADER_ROW = ReadingOption("header_row")
_TITLE_ADVICE = ("give ", _HEADER_ROW, " if the header is lower down")


def lacking_extra(path: str | Path) -> str:
    """What must be installed to read or write a table of this name, if anything."""
    ending = ending_of(path)
    return documents_extra_problem(ending) if ending in _WORKBOOKS else ""


def read_table(path: Path, shown_as: str, wanted: Wanted | None = None, **options: Any) -> Iterator[TableRow]:
    """The rows that are not empty. `options` are those of `Reading`.

    Raises `Unreadable`, with the cause and the place, as it reaches a fault, or after the last row for any doubts.
    """
    cells = 0
    characters = 0
    for count, row in enumerate(_rows(path, shown_as, Reading(**options), wanted), 1):
        if count % 1000 == 0:
            check_wanted()
        cells += len(row.cells)
        characters += len("".join(row.cells)) + sum([len(cell) for cell in row.cells.values() if type(cell) is str])
        if count > ROWS or cells > CELLS or characters > CHARACTERS:
            limits = f"{ROWS:,} rows, {CELLS:,} cells or {CHARACTERS:,} characters"
            raise Unreadable(f"`{shown_as}` has more than the limit of {limits}; split it")
        yield row


def _rows(path: Path, shown_as: str, how: Reading, wanted: Wanted | None) -> Iterator[TableRow]:
    """The rows of a file in any of the formats, before the limits are applied."""
    ending = ending_of(path)
    source = f"`{shown_as}`"
    if problem := lacking_extra(path):
        raise Unreadable(say("cannot read {0}: {1}", source, problem))
    content = read_bytes(path, FILE_BYTES, shown_as)
    is_export = ending == ".xls" and not is_office_file(content)  # such as a web page
    if ending in _WORKBOOKS and not is_export:
        return _sheet_rows(content, shown_as, how, wanted)
    if advice := advice_for(ending):
        raise Unreadable(f"{source} {advice}")
    if how.sheet is not None:
        raise Unreadable(f"{source} has no sheets, so leave out ", _SHEET)
    text = plain_text(content, ending, shown_as, how.encoding)
    if ending == ".json":
        raise Unreadable(say("{0} is JSON; read it with `file.read` and the filter `from_json`", source))
    if ending not in _JSON_LINES:
        return _delimited_rows(text, source, _SEPARATORS.get(ending, ","), how, wanted)
    if how.header_row is not None:
        raise Unreadable(f"{source} has no header, so leave out ", _HEADER_ROW)
    return _json_rows(text, source)


def _sheet_rows(content: bytes, shown_as: str, how: Reading, wanted: Wanted | None) -> Iterator[TableRow]:
    """The rows of a workbook's sheet."""
    from dsl2graph.formats.tables.xlsx_reader import read_sheet

    layout, grid = read_in_child(shown_as, read_sheet, content, shown_as, how.sheet)
    header_row = how.header_row or (header_under_title(grid[:MOST_TITLE_ROWS], wanted) if wanted else None)
    lower_rows = (cells for number, cells in grid if number >= (header_row or 1))
    texts = ([to_text(cell).strip() for cell in cells] for cells in lower_rows)
    layout = layout._replace(header=next(filter(any, texts), []))
    return Doubts(lambda: _from_header(iter(grid), header_row, layout), layout, how, wanted).settled_rows()


def _delimited_rows(text: str, source: str, usual: str, how: Reading, wanted: Wanted | None) -> Iterator[TableRow]:
    """The rows of CSV or TSV text, whose separator is `usual` unless its header shows another."""

    def first_lines() -> Iterator[NumberedCells]:
        """Each line as if it were the header, since a title shows no separator."""
        for line in range(1, MOST_TITLE_ROWS + 1):
            with suppress(Unreadable):
                yield from islice(delimited.read_grid(text[:100_000], source, line, usual), 1)

    header_row = how.header_row or (header_under_title(first_lines(), wanted) if wanted else None)
    layout = Layout(source, "line", delimited.separator_of(text, header_row or 1, usual))

    def rows() -> Iterator[TableRow]:
        return _from_header(delimited.read_grid(text, source, header_row or 1, usual), header_row, layout)

    return Doubts(rows, layout, how, wanted).settled_rows()


def _from_header(grid: Iterator[NumberedCells], header_row: int | None, layout: Layout) -> Iterator[TableRow]:
    """The rows below the header, which is `header_row` or else the first row that is not empty."""

    def from_header_row(wanted: int) -> Iterator[NumberedCells]:
        number, cells = next((row for row in grid if row[0] >= wanted), (0, []))
        if number != wanted or not any(str(cell).strip() for cell in cells):
            raise Unreadable(_HEADER_ROW, f" is {wanted}, but that {layout.unit} of {layout.source} is empty")
        yield number, cells
        yield from grid

    return keyed_rows(from_header_row(header_row) if header_row else grid, layout.unit, layout.source, *_TITLE_ADVICE)


def _json_rows(text: str, source: str) -> Iterator[TableRow]:
    """The rows of JSONL text."""
    if text.count("\n") > CELLS:  # before they are split, and empty ones too
        raise Unreadable(say("{0} has more than the limit of {1:,} rows; split it", source, ROWS))
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            cells = json.loads(line, parse_float=exact_decimal)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "it is too deep or too large")
            raise Unreadable(
                say("line {0} of {1} is not JSON: {2}; put one object on each line", number, source, cause)
            ) from None
        if not isinstance(cells, dict):
            raise Unreadable(say("line {0} of {1} is not a JSON object; put one object on each line", number, source))
        yield TableRow(number, cells)


def check_writable(path: Path, shown_as: str) -> None:
    """Raises `Unwritable` for a name that `write_table` would refuse, so that a caller can ask before it has rows."""
    if ending_of(path) not in (".xlsx", *_SEPARATORS, *_JSON_LINES):
        raise Unwritable(say("cannot write `{0}`: a table's name must end in .csv, .tsv, .xlsx or .jsonl", shown_as))
    if problem := lacking_extra(path):
        raise Unwritable(say("cannot write `{0}`: {1}", shown_as, problem))


def write_table(path: Path, shown_as: str, rows: Iterable[Any], columns: Iterable[str] | None = None) -> bytes:
    """Replaces the file in one move, and makes its folders. Gives its content. Each row is a mapping of JSON data.

    For XLSX, `rows` may map sheets' names to rows. `columns` picks and orders the columns, except in JSONL.
    Raises `Unwritable` or `OSError`.
    """
    check_writable(path, shown_as)
    try:
        content = _content(ending_of(path), rows, columns)
    except Unwritable as error:
        raise Unwritable(say("cannot write `{0}`: {1}", shown_as, message_of(error))) from None
    write_if_wanted(path, content)
    return content


def _content(ending: str, rows: Iterable[Any], columns: Iterable[str] | None) -> bytes:
    """The bytes of a file with this ending."""
    if ending == ".xlsx":
        from dsl2graph.formats.tables.xlsx_writer import workbook_bytes

        sheets = _checked_sheets(rows) if isinstance(rows, Mapping) else {"Sheet1": rows}
        return _joined([workbook_bytes({name: as_grid(each, columns) for name, each in sheets.items()})])
    if isinstance(rows, Mapping):
        raise Unwritable(say("a {0} file has no sheets; give a list of rows, or write .xlsx", ending))
    if ending in _JSON_LINES:
        lines = (json.dumps(dict(row), ensure_ascii=False) + "\n" for row in mappings(rows))
        return _joined(line.encode(errors="replace") for line in lines)
    text = delimited.written_lines(as_grid(rows, columns), _SEPARATORS[ending], "\r\n")
    # Without the BOM, Excel takes the file to be in the system's old encoding.
    return "\ufeff".encode() + _joined(line.encode(errors="replace") for line in text)


def _checked_sheets(sheets: Mapping[str, Any]) -> Mapping[str, list[Any]]:
    """The sheets, each checked to be a list. Raises Unwritable."""
    for name, rows in sheets.items():
        if not isinstance(rows, list):
            raise Unwritable(f"give a list of rows, or such a list for each sheet; `{name[:60]}` is {brief(rows)}")
    return sheets


def _joined(pieces: Iterable[bytes]) -> bytes:
    """The pieces as one. Raises Unwritable as soon as they pass the limit."""
    content = bytearray()
    for piece in pieces:
        content += piece
        if len(content) >= FILE_BYTES:
            raise Unwritable(f"it would be larger than the limit of {FILE_BYTES / 1e6:g} MB")
    return bytes(content)
