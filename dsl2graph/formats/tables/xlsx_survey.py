"""What calamine does not tell about a sheet: its formats, hidden rows and sums, and its size before it is loaded.

calamine fills the whole rectangle between a sheet's outermost cells, with a copy of the text for each cell. A file of a
few kilobytes could end the process in that way, so the sheet is measured first.
"""

import posixpath
import re
from dataclasses import dataclass, field
from functools import lru_cache
from zipfile import ZipFile

from dsl2graph.core.files import Unreadable
from dsl2graph.formats.office_xml import Attributes, scan
from dsl2graph.formats.tables.rows import CELLS, CHARACTERS
from dsl2graph.formats.tables.totals import sums_its_column

# A workbook does not spell out the built-in formats. These are the ones that change how a value is read.
_BUILT_IN = {"9": "0%", "10": "0.00%", "11": "0.00E+00", "22": "m/d/yy h:mm", "48": "##0.0E+0"}
_BUILT_IN |= dict.fromkeys(map(str, [18, 19, 20, 21]), "h:mm:ss")
_BUILT_IN |= dict.fromkeys(map(str, [14, 15, 16, 17]), "yyyy-mm-dd")
_BUILT_IN |= dict.fromkeys(map(str, [27, 28, 29, 30, 31, 36, *range(50, 55), 57, 58]), "yyyy-mm-dd")  # East Asian
_BUILT_IN |= dict.fromkeys(map(str, [32, 33, 34, 35, 55, 56]), "h:mm:ss")
_ADDRESS = re.compile(r"\$?([A-Za-z]{1,3})\$?(\d+)")


@dataclass
class Rule:
    """A rule of conditional formatting that strikes text out, or keeps later rules from doing so."""

    cells: str  # such as `A2:C50 E2`
    kind: str
    operator: str
    priority: int  # the lowest comes first
    strikes: bool
    formula: str = ""


@dataclass
class _Striking:
    """The numbers of the looks that strike text out."""

    styles: set[int] = field(default_factory=set)
    of_rules: set[int] = field(default_factory=set)


class WorkbookSurvey:
    """Reads the parts that a workbook's sheets share."""

    def __init__(self, archive: ZipFile) -> None:
        self.archive = archive
        self.counts_from_1904 = False
        self._is_calculated = True
        self._parts: dict[str, str] = {}  # of each sheet, by its name
        self._formats: list[str] = []  # by style
        self._striking = _Striking()
        self._text_lengths: list[int] = []  # of the shared strings
        self._read_sheet_names()
        self._read_styles()
        self._read_shared_strings()

    def sheet(self, name: str, source: str) -> "SheetSurvey":
        """Surveys one sheet, which errors call `source`. Raises Unreadable."""
        sheet = SheetSurvey(source, self._formats, self._striking, self._text_lengths, self._is_calculated)
        scan(self.archive, self._parts[name], sheet.start, sheet.text, sheet.end)
        return sheet

    def _read_sheet_names(self) -> None:
        targets = {}

        def start(tag: str, attributes: Attributes) -> None:
            if tag == "Relationship":
                targets[attributes["Id"]] = posixpath.normpath(posixpath.join("/xl", attributes["Target"]))[1:]
            elif tag == "workbookPr" and "date1904" in attributes:
                self.counts_from_1904 = attributes["date1904"] in ("1", "true")
            elif tag == "calcPr":  # a program that cannot calculate asks Excel to, as it opens the file
                self._is_calculated = attributes.get("fullCalcOnLoad") not in ("1", "true")
            elif tag == "sheet":
                link = next((value for key, value in attributes.items() if key.endswith(":id")), "")
                self._parts[attributes["name"]] = targets.get(link, "")

        scan(self.archive, "xl/_rels/workbook.xml.rels", start)
        scan(self.archive, "xl/workbook.xml", start)

    def _read_styles(self) -> None:
        codes = dict(_BUILT_IN)
        section = ""
        is_struck: list[bool] = []  # by font
        looks_of_rules = 0

        def start(tag: str, attributes: Attributes) -> None:
            nonlocal section, looks_of_rules
            if tag in ("numFmts", "fonts", "cellStyleXfs", "cellXfs", "dxfs"):
                section = tag
            elif (section, tag) == ("numFmts", "numFmt"):
                codes[attributes["numFmtId"]] = attributes["formatCode"][:255]
            elif (section, tag) == ("fonts", "font"):
                is_struck.append(False)
            elif (section, tag) == ("fonts", "strike") and is_struck:
                is_struck[-1] = attributes.get("val") not in ("0", "false")
            elif (section, tag) == ("dxfs", "dxf"):
                looks_of_rules += 1
            elif (section, tag) == ("dxfs", "strike") and attributes.get("val") not in ("0", "false"):
                self._striking.of_rules.add(looks_of_rules - 1)
            elif (section, tag) == ("cellXfs", "xf"):
                font = int(attributes.get("fontId", 0))
                if font < len(is_struck) and is_struck[font]:
                    self._striking.styles.add(len(self._formats))
                self._formats.append(codes.get(attributes.get("numFmtId", ""), ""))

        scan(self.archive, "xl/styles.xml", start)

    def _read_shared_strings(self) -> None:
        def start(tag: str, attributes: Attributes) -> None:
            if tag == "si":
                self._text_lengths.append(0)

        def text(piece: str) -> None:
            if self._text_lengths:
                self._text_lengths[-1] += len(piece)

        scan(self.archive, "xl/sharedStrings.xml", start, text)


class SheetSurvey:
    """Measures a sheet and notes its number formats, as its XML goes by. Rows and columns count from 1."""

    def __init__(
        self, source: str, formats: list[str], striking: _Striking, text_lengths: list[int], is_calculated: bool
    ) -> None:
        self.has_values = False
        self.formats: dict[int, dict[int, str]] = {}  # by row and column
        self.hidden_rows: set[int] = set()
        self.struck: dict[int, set[int]] = {}  # by row, the columns whose font is struck out
        self.rules: list[Rule] = []
        self.summing_rows: set[int] = set()  # with a formula that sums up its column
        self._source = source
        self._style_formats = formats
        self._striking = striking
        self._ruled_cells = ""
        self._rule: Rule | None = None
        self._text_lengths = text_lengths
        self._row = self._column = 0  # of the cell that is being read
        self._last_row = self._last_column = 0  # that have a value
        self._characters = 0
        self._is_calculated = is_calculated  # if not, a result of 0 or empty text only holds the place of one
        self._tag = ""
        self._cell: Attributes = {}
        self._awaits_result = False

    def start(self, tag: str, attributes: Attributes) -> None:
        self._tag = tag
        if tag == "c":  # a cell
            self._cell = attributes
            self._column += 1
            if address := _ADDRESS.fullmatch(attributes.get("r", "")):
                self._row = int(address[2])
                self._column = _column_number(address[1])
        elif tag in ("v", "is"):  # its value, or its own text
            self._add_value()
        elif tag == "row":
            self._row = int(attributes.get("r", self._row + 1))
            self._column = 0
            if attributes.get("hidden") in ("1", "true") or attributes.get("ht") == "0":
                self.hidden_rows.add(self._row)
        elif tag == "f" and self._cell:  # its formula
            self._awaits_result = True
        elif tag == "conditionalFormatting":
            self._ruled_cells = attributes.get("sqref", "")
        elif tag == "cfRule":
            self._rule = None
            strikes = int(attributes.get("dxfId", -1)) in self._striking.of_rules
            if self._ruled_cells and (strikes or attributes.get("stopIfTrue") in ("1", "true")):
                kind = attributes.get("type", "")
                priority = int(attributes.get("priority", 0))
                self._rule = Rule(self._ruled_cells, kind, attributes.get("operator", ""), priority, strikes)
                self.rules.append(self._rule)

    def text(self, piece: str) -> None:
        if self._tag in ("v", "t"):
            if self._is_calculated or piece not in ("0", "0.0"):
                self._awaits_result = False
            if self._cell.get("t") == "s":  # the value is the index of a shared string
                self._characters += self._text_lengths[int(piece)]
                if self._characters > CHARACTERS:
                    raise Unreadable(f"{self._source} has more than the limit of {CHARACTERS:,} characters; split it")
        elif self._tag == "f" and self._cell and sums_its_column(piece, self._cell.get("r", "")):
            self.summing_rows.add(self._row)
        elif self._tag == "formula" and self._rule:
            self._rule.formula += piece

    def end(self, tag: str) -> None:
        self._tag = ""
        if tag == "c":
            if self._awaits_result:
                raise Unreadable(
                    f"the formula in cell {self._cell.get('r', '')} of {self._source} has no stored result; "
                    "open the file in Excel and save it"
                )
            self._cell = {}

    def _add_value(self) -> None:
        """Notes that the current cell has a value, and its format. Raises Unreadable if the sheet spans too much."""
        self.has_values = True
        if self._awaits_result and self._is_calculated and self._cell.get("t") in ("str", "inlineStr"):
            self._awaits_result = False  # the result may be empty text
        if self._row > self._last_row or self._column > self._last_column:
            self._last_row = max(self._row, self._last_row)
            self._last_column = max(self._column, self._last_column)
            if self._last_row * self._last_column > CELLS:
                raise Unreadable(
                    f"{self._source} reaches {self._cell.get('r', 'far')}, and so spans more than the limit of "
                    f"{CELLS:,} cells; delete stray cells, or split it"
                )
        style = int(self._cell.get("s", 0))
        if style in self._striking.styles:
            self.struck.setdefault(self._row, set()).add(self._column)
        if style < len(self._style_formats) and self._style_formats[style]:
            self.formats.setdefault(self._row, {})[self._column] = self._style_formats[style]


@lru_cache(1024)
def _column_number(letters: str) -> int:
    """1 for `A`, and 27 for `AA`."""
    return sum((ord(letter) - ord("A") + 1) * 26**n for n, letter in enumerate(reversed(letters.upper())))
