"""The cells of a workbook that its conditional formats strike out."""

import io
from dataclasses import dataclass, field
from zipfile import ZipFile

from python_calamine import CalamineWorkbook
from xlsxwriter.utility import xl_rowcol_to_cell

from dsl2graph.core.files import Unreadable
from dsl2graph.formats.documents.package import Package, is_on, link_id
from dsl2graph.formats.tables.xlsx_struck import StruckCells
from dsl2graph.formats.tables.xlsx_survey import WorkbookSurvey


@dataclass
class RuledOut:
    cells: dict[str, set[str]] = field(default_factory=dict)  # their addresses, by their sheet's part
    notes: list[str] = field(default_factory=list)  # about the rules that cannot be worked out


def ruled_out(content: bytes, package: Package) -> RuledOut:
    """What the rules strike in the visible sheets. `package` is the same content, opened."""
    found = RuledOut()
    if not _has_a_striking_rule(package):
        return found
    parts = package.linked(package.main, "worksheet")
    survey = WorkbookSurvey(ZipFile(io.BytesIO(content)))
    with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
        for entry in package.read(package.main).iterfind("{*}sheets/{*}sheet"):
            name = entry.get("name", "")
            if entry.get("state", "visible") != "visible" or link_id(entry) not in parts:
                continue
            try:
                rules = survey.sheet(name, name).rules
            except Unreadable:  # as where its formulas have no results
                found.notes.append(f"[not shown: a rule may strike out cells of the sheet {name}]")
                continue
            sheet = workbook.get_sheet_by_name(name)
            cells = StruckCells(sheet.to_python(), *(sheet.start or (0, 0)))
            found.cells[parts[link_id(entry)]] = {xl_rowcol_to_cell(*place) for place in cells.by_rules(rules)}
            if cells.unknown_rule:
                found.notes.append(f"[not shown: a rule may strike out {cells.unknown_rule} of the sheet {name}]")
    return found


def _has_a_striking_rule(package: Package) -> bool:
    styles = map(package.read, package.linked(package.main, "styles").values())
    return any(is_on(strike) for each in styles for strike in each.iterfind("{*}dxfs/{*}dxf/{*}font/{*}strike"))
