"""The cells of one sheet of a workbook."""

import io
from typing import Any
from zipfile import ZipFile

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum
from xlsxwriter.utility import xl_rowcol_to_cell

from dsl2graph.core.files import ReadingOption, Unreadable
from dsl2graph.formats.documents.package import Package
from dsl2graph.formats.documents.workbook_runs import spell_out_runs
from dsl2graph.formats.old_workbook import as_xlsx
from dsl2graph.formats.reading import parsing
from dsl2graph.formats.tables.rows import CELLS, Layout, NumberedCells
from dsl2graph.formats.tables.xlsx_struck import StruckCells
from dsl2graph.formats.tables.xlsx_survey import SheetSurvey, WorkbookSurvey
from dsl2graph.formats.tables.xlsx_values import DIGITS, LostDigits, seen_value
from dsl2graph.wording import say


def read_sheet(content: bytes, shown_as: str, wanted: str | None) -> tuple[Layout, list[NumberedCells]]:
    """The sheet's layout, and each row's number and values."""
    with parsing(shown_as, "an XLSX workbook"):
        content = as_xlsx(content)
        package = Package(content, shown_as)
        has_runs = spell_out_runs(package)
        if has_runs:
            content = package.packed()
        survey = WorkbookSurvey(ZipFile(io.BytesIO(content)))
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
            name, surveyed = _choose(workbook, survey, shown_as, wanted)
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        top, left = sheet.start or (0, 0)
        grid: list[list[Any]] = sheet.to_python(preserve_errors=True)
        cells = StruckCells(grid, top, left)
        ruled = cells.by_rules(surveyed.rules)  # which look at the values as they are stored
        for row, values in enumerate(grid, top):
            formats = surveyed.formats.get(row + 1, {})
            for n, value in enumerate(values):
                try:
                    values[n] = seen_value(value, formats.get(left + n + 1, ""), survey.counts_from_1904)
                except LostDigits:
                    raise Unreadable(
                        f"cell {xl_rowcol_to_cell(row, left + n)} of {_source(name, shown_as)} is a number of more "
                        f"than {DIGITS} digits, and Excel drops the rest; enter an id as text, or format a quantity "
                        "as Scientific"
                    ) from None
        merged = _fill_merged_rows(grid, sheet)
        struck = cells.found(surveyed, ruled, has_runs, merged)
    layout = Layout(
        _source(name, shown_as),
        "row",
        hidden=surveyed.hidden_rows,
        struck=struck,
        unknown_rule=cells.unknown_rule,
        summing=surveyed.summing_rows,
        merged=merged,
    )
    return layout, list(enumerate(grid, top + 1))


def _choose(
    workbook: CalamineWorkbook, survey: WorkbookSurvey, shown_as: str, wanted: str | None
) -> tuple[str, SheetSurvey]:
    """The sheet that is named, or else the only visible one that is not empty."""
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    listed = ", ".join(f"`{sheet.name}`{'' if sheet.name in visible else ' (hidden)'}" for sheet in sheets)
    if wanted is not None:
        for sheet in sheets:
            if sheet.name.strip().casefold() == wanted.strip().casefold():
                return sheet.name, survey.sheet(sheet.name, _source(sheet.name, shown_as))
        raise Unreadable(say("`{0}` has no sheet `{1}`; it has {2}", shown_as, wanted, listed))
    filled = []
    for name in visible:
        surveyed = survey.sheet(name, _source(name, shown_as))
        if surveyed.has_values:
            filled.append((name, surveyed))
        if len(filled) > 1:
            break
    if len(filled) == 1:
        return filled[0]
    if not filled and len(visible) == len(sheets) > 0:  # an empty workbook has no rows, and is no error
        return name, surveyed
    raise Unreadable(say("`{0}` has the sheets {1}; name one as ", shown_as, listed), ReadingOption("sheet"))


def _fill_merged_rows(grid: list[list[Any]], sheet: CalamineSheet) -> dict[int, dict[int, int]]:
    """Copies a cell that is merged downwards into each of its rows, and gives such cells as `Layout.merged` has them.

    One that is merged sideways stays in its first column.
    """
    merged: dict[int, dict[int, int]] = {}
    top, left = sheet.start or (0, 0)
    filled = 0
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        if first < last and top <= first < top + len(grid) and left <= column < left + len(grid[0]):
            for number, values in enumerate(grid[first - top : last - top + 1], first + 1):
                merged.setdefault(number, {})[column - left] = first + 1
                values[column - left] = grid[first - top][column - left]
                filled += 1
                if filled > CELLS:
                    raise ValueError("its merged cells overlap")
    return merged


def _source(name: str, shown_as: str) -> str:
    return f"the sheet `{name}` in `{shown_as}`"
