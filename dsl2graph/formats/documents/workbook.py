"""An XLSX or XLS as Markdown: a table for each visible sheet, with the cells as Excel shows them."""

import re

import anydoc
from lxml.etree import _Element as Element

from dsl2graph.formats.documents.notation import MERGED, TICKED, UNTICKED
from dsl2graph.formats.documents.package import Package, add, attribute, is_on, refusals
from dsl2graph.formats.documents.workbook_hidden import hidden_notes
from dsl2graph.formats.documents.workbook_rules import ruled_out
from dsl2graph.formats.documents.workbook_runs import spell_out_runs
from dsl2graph.formats.old_workbook import as_xlsx

Rows = list[list[str]]

_NO_RESULT = "[formula with no stored result]"
_STRUCK = "[struck]"
_ALL_DIGITS = "0.00##########"
# Formats that a file names only by number: percentages, and East Asian dates and times.
_BUILT_IN = {
    **dict.fromkeys((9, 10), f"{_ALL_DIGITS}%"),
    **dict.fromkeys((27, 28, 29, 30, 31, 36, 50, 51, 52, 53, 54, 57, 58), "yyyy-mm-dd"),
    **dict.fromkeys((32, 33, 34, 35, 55, 56), "h:mm:ss"),
}


def workbook_text(content: bytes, shown_as: str) -> str:
    content = as_xlsx(content)
    package = Package(content, shown_as)
    ruled = ruled_out(content, package)
    notes = [*hidden_notes(package), *ruled.notes]
    _spell_out(package)
    blocks = _blocks(package.packed(), shown_as)
    # anydoc tells neither a cell's font nor its address, so a second reading shows where the struck cells fall.
    if _replace_struck_cells(package, ruled.cells):
        for block, marked in zip(blocks, _blocks(package.packed(), shown_as), strict=True):
            if isinstance(block, list) and isinstance(marked, list):
                _strike(block, marked)
    return "\n\n".join([*notes, *map(_markdown, blocks)])


def _blocks(content: bytes, shown_as: str) -> list[str | Rows]:
    """The sheets' names and cells. They are laid out here, since anydoc shows a merged cell as an empty one."""
    with refusals(shown_as):
        blocks = anydoc.to_document(content, "xlsx").blocks
    return [_rows(block.table) if block.table else _text(block) for block in blocks]


def _markdown(block: str | Rows) -> str:
    return f"## {block}" if isinstance(block, str) else _table(block)


def _spell_out(package: Package) -> None:
    # A program that does not calculate stores 0 for each formula, and asks Excel to calculate on opening.
    is_uncalculated = attribute(package.read(package.main).find("{*}calcPr"), "fullCalcOnLoad") in ("1", "true")
    for part in package.linked(package.main, "styles").values():
        with package.editing(part) as styles:
            _widen_formats(styles)
    spell_out_runs(package)
    for part in package.linked(package.main, "worksheet").values():
        with package.editing(part) as root:
            for formula in root.findall(".//{*}c/{*}f"):
                _mark_missing_result(next(formula.iterancestors()), is_uncalculated)


def _widen_formats(styles: Element) -> None:
    """Makes a percentage show all its digits, so that 7.49% does not read as 7%."""
    formats = styles.find("{*}numFmts")
    if formats is None:
        formats = add(styles, "numFmts")
    for each in formats:
        each.set("formatCode", re.sub(r"[0#](\.[0#]*)?(?=(\\?\s)?%)", _ALL_DIGITS, each.get("formatCode", "")))
    defined = {each.get("numFmtId") for each in formats}
    for number, code in _BUILT_IN.items():
        if str(number) not in defined:
            add(formats, "numFmt").attrib.update({"numFmtId": str(number), "formatCode": code})


def _mark_missing_result(cell: Element, is_uncalculated: bool) -> None:
    result = cell.findtext("{*}v")
    is_missing = not result and cell.get("t") != "str"
    if is_missing or (is_uncalculated and result in ("0", "")):
        _write(cell, _NO_RESULT)


def _write(cell: Element, text: str) -> None:
    cell[:] = []
    cell.set("t", "inlineStr")
    add(cell, "is/t", text)


def _replace_struck_cells(package: Package, ruled: dict[str, set[str]]) -> bool:
    """Writes a mark in place of each value that its font or a rule strikes. Tells whether there may be any."""
    struck = set()
    for styles in map(package.read, package.linked(package.main, "styles").values()):
        fonts = {str(n) for n, font in enumerate(styles.iterfind("{*}fonts/*")) if is_on(font.find("{*}strike"))}
        struck |= {str(n) for n, style in enumerate(styles.iterfind("{*}cellXfs/*")) if style.get("fontId") in fonts}
    if not struck and not any(ruled.values()):
        return False
    blank_strings = {  # a mark in place of one could change the table's shape
        str(n)
        for part in package.linked(package.main, "sharedStrings").values()
        for n, text in enumerate(package.read(part))
        if not "".join(text.itertext())
    }
    for part in package.linked(package.main, "worksheet").values():
        with package.editing(part) as sheet:
            for cell in sheet.findall(".//{*}c"):
                is_blank = cell.get("t") == "s" and cell.findtext("{*}v") in blank_strings
                has_value = cell.findtext("{*}v") or cell.findtext("{*}is//{*}t")
                is_struck = cell.get("s") in struck or cell.get("r") in ruled.get(part, ())
                if is_struck and has_value and not is_blank:
                    _write(cell, _STRUCK)
    return True


def _strike(rows: Rows, marked: Rows) -> None:
    for cells, marks in zip(rows, marked, strict=True):
        for column, (text, mark) in enumerate(zip(cells, marks, strict=True)):
            if text and _STRUCK in mark and "~~" not in text:
                cells[column] = f"~~{text}~~"


def _table(rows: Rows) -> str:
    header, *others = rows
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *others])


def _rows(table: anydoc.Table) -> Rows:
    return [[_cell(slot, row, column) for column, slot in enumerate(slots)] for row, slots in enumerate(table.grid)]


def _cell(slot: anydoc.CellSlot, row: int, column: int) -> str:
    cell = slot.cell
    if cell is None:
        return MERGED if slot.origin_col == column and slot.origin_row != row else ""
    text = " ".join(map(_text, cell.blocks)).strip()
    return "<br>".join(text.replace("|", "\\|").splitlines())


def _text(block: anydoc.Block) -> str:
    boxes = {True: TICKED, False: UNTICKED, None: "\n"}
    return "".join(boxes[inline.checked] if inline.text is None else inline.text for inline in block.content or ())
