"""An XLS as an XLSX, so that one reader serves both. Formulas become their results."""

import io
from itertools import pairwise
from typing import Any

import xlrd
import xlsxwriter

from dsl2graph.formats.old_rules import OldRule, striking_rules
from dsl2graph.formats.reading import OLD_OFFICE

_STREAM_NAME = "Workbook".encode("utf-16-le")  # which an XLSX with a password lacks, though it has the same wrapper


def as_xlsx(content: bytes) -> bytes:
    """The workbook as XLSX, with whatever changes its meaning. One that is no XLS is given back as it is."""
    if not content.startswith(OLD_OFFICE) or _STREAM_NAME not in content:
        return content
    old = xlrd.open_workbook(file_contents=content, formatting_info=True, ragged_rows=True, logfile=io.StringIO())
    output = io.BytesIO()
    with xlsxwriter.Workbook(output, {"in_memory": True, "date_1904": old.datemode}) as new:
        copier = _Copier(old, new)
        for sheet in old.sheets():
            copier.copy_sheet(sheet)
        for rule in striking_rules(content, old):
            copier.copy_rule(rule)
    return output.getvalue()


class _Copier:
    def __init__(self, old: Any, new: Any) -> None:
        self._old = old
        self._new = new
        self._fonts = [new.add_format(_look_of(font)) for font in old.font_list]
        self._styles = [self._style(style) for style in old.xf_list]

    def _style(self, style: Any) -> Any:
        code = self._old.format_map[style.format_key].format_str or style.format_key
        return self._new.add_format({"num_format": code, **_look_of(self._old.font_list[style.font_index])})

    def copy_sheet(self, old: Any) -> None:
        new = self._new.add_worksheet(old.name)
        if old.visibility:
            new.hide()
        else:
            new.activate()  # or else the first sheet is, which would show it
        for row, about in old.rowinfo_map.items():
            if about.hidden or not about.height:
                new.set_row(row, options={"hidden": True})
        for column, about in old.colinfo_map.items():
            if about.hidden:
                new.set_column(column, column, options={"hidden": True})
        for top, below, left, beyond in old.merged_cells:
            if (below - top) * (beyond - left) > 1:
                new.merge_range(top, left, below - 1, beyond - 1, "")
        for row in range(old.nrows):
            for column, cell in enumerate(old.row(row)):
                self._copy_cell(new, row, column, cell, old.rich_text_runlist_map.get((row, column), []))

    def copy_rule(self, rule: OldRule) -> None:
        look = self._new.add_format({"font_strikeout": True})
        options = {"type": "formula", "criteria": f"={rule.formula}", "format": look, "multi_range": rule.cells}
        self._new.worksheets()[rule.sheet].conditional_format(rule.cells.split()[0], options)

    def _copy_cell(self, sheet: Any, row: int, column: int, cell: Any, runs: list[tuple[int, int]]) -> None:
        style = self._styles[cell.xf_index]
        if cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
            sheet.write_number(row, column, cell.value, style)
        elif cell.ctype == xlrd.XL_CELL_BOOLEAN:
            sheet.write_boolean(row, column, cell.value, style)
        elif cell.ctype == xlrd.XL_CELL_ERROR:
            sheet.write_string(row, column, xlrd.error_text_from_code[cell.value], style)
        elif cell.value:
            pieces = self._pieces(cell, runs)
            if len(pieces) > 2:
                sheet.write_rich_string(row, column, *pieces)
            else:
                sheet.write_string(row, column, cell.value, pieces[0] if runs else style)

    def _pieces(self, cell: Any, runs: list[tuple[int, int]]) -> list[Any]:
        """Fonts and the text in each, by turns. A run is where a font starts, in units of UTF-16, and its index."""
        units = cell.value.encode("utf-16-le")
        first_font = self._old.xf_list[cell.xf_index].font_index
        pieces = []
        for (start, font), (end, _) in pairwise([(0, first_font), *runs, (len(units), 0)]):
            if text := units[2 * start : 2 * end].decode("utf-16-le"):
                pieces += [self._fonts[font], text]
        return pieces


def _look_of(font: Any) -> dict[str, int]:
    return {"font_strikeout": font.struck_out, "font_script": font.escapement}
