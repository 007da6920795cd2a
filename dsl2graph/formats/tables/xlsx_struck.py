"""The cells of a sheet that are wholly struck out: by their font, run by run, or by a conditional format."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from xlsxwriter.utility import xl_cell_to_rowcol

from dsl2graph.formats.tables.xlsx_survey import SheetSurvey, StrikingRule

_CELL = r"(?P<fixed_column>\$?)(?P<column>[A-Z]{1,3})(?P<fixed_row>\$?)(?P<row>\d+)"
_VALUE = r'(?P<value>"[^"]*"|TRUE(\(\))?|FALSE(\(\))?|-?[\d.]+)'
_COMPARISON = re.compile(rf"{_CELL}(\s*(?P<sign>=|<>)\s*{_VALUE})?")
_SEARCH = re.compile(rf'(NOT\(ISERROR|\(?ISNUMBER)\(SEARCH\("(?P<part>[^"*?~]*)",\s*{_CELL}\)+')
_STRUCK_RUNS = re.compile(r"(\s*~~[^~]+~~)+\s*")
_SIGNS = {"equal": "=", "notEqual": "<>"}


class StruckCells:
    """`grid` is a sheet's values, whose first stands in the row `top` and the column `left`. These count from 0."""

    def __init__(self, grid: list[list[Any]], top: int, left: int) -> None:
        self.unknown_rule = ""  # one that strikes cells out, and cannot be worked out here
        self._grid = grid
        self._top = top
        self._left = left

    def found(
        self, surveyed: SheetSurvey, has_runs: bool, merged: Mapping[int, Mapping[int, int]]
    ) -> dict[int, set[int]]:
        """Those with a value, as `Layout.struck` has them."""
        places = [(row - 1, column - 1) for row, columns in surveyed.struck.items() for column in columns]
        places += self.by_rules(surveyed.striking_rules)
        for row, values in enumerate(self._grid if has_runs else (), self._top):
            texts = ((column, each) for column, each in enumerate(values, self._left) if isinstance(each, str))
            places += [(row, column) for column, text in texts if _STRUCK_RUNS.fullmatch(text)]
        struck = defaultdict(set)
        for row, column in places:
            if str(self._value(row, column)).strip():
                struck[row + 1].add(column - self._left)
        for number, first_rows in merged.items():
            for index, first_row in first_rows.items():
                if index in struck.get(first_row, ()):
                    struck[number].add(index)
        return dict(struck)

    def by_rules(self, rules: list[StrikingRule]) -> list[tuple[int, int]]:
        """The row and column of each cell at which one of the rules holds."""
        return [place for rule in rules for place in self._struck_by(rule)] if self._grid else []

    def _value(self, row: int, column: int) -> Any:
        is_within = 0 <= row - self._top < len(self._grid) and 0 <= column - self._left < len(self._grid[0])
        return self._grid[row - self._top][column - self._left] if is_within else ""

    def _struck_by(self, rule: StrikingRule) -> Iterator[tuple[int, int]]:
        """The places at which a rule holds. Its formula is written for the first of its cells."""
        ranges = [each.replace("$", "").partition(":") for each in rule.cells.split()]
        first_cell = ranges[0][0]
        formula = rule.formula.strip()
        if rule.kind == "cellIs":
            formula = f"{first_cell}{_SIGNS.get(rule.operator, ' ? ')}{formula}"
        read = _COMPARISON.fullmatch(formula) or _SEARCH.fullmatch(formula)
        if not read:
            self.unknown_rule = rule.cells
            return
        holds = _test_of(read)
        origin_row, origin_column = xl_cell_to_rowcol(first_cell)
        read_row, read_column = xl_cell_to_rowcol(read["column"] + read["row"])
        for start, _, end in ranges:
            top, left = xl_cell_to_rowcol(start)
            bottom, right = xl_cell_to_rowcol(end or start)
            for row in range(top, min(bottom + 1, self._top + len(self._grid))):
                for column in range(left, min(right + 1, self._left + len(self._grid[0]))):
                    down = 0 if read["fixed_row"] else row - origin_row
                    across = 0 if read["fixed_column"] else column - origin_column
                    if holds(self._value(read_row + down, read_column + across)):
                        yield row, column


def _test_of(formula: re.Match[str]) -> Callable[[Any], bool]:
    """What a formula asks of the cell that it reads. Excel compares text in any case."""
    if formula.re is _SEARCH:
        return lambda value: formula["part"].casefold() in str(value).casefold()
    if not formula["sign"]:
        return lambda value: bool(value) and not isinstance(value, str)
    written = formula["value"].removesuffix("()")

    def is_equal(value: Any) -> bool:
        if written.startswith('"'):
            return isinstance(value, str) and value.casefold() == written[1:-1].casefold()
        if written in ("TRUE", "FALSE"):
            return bool(value or False) == (written == "TRUE") and (isinstance(value, bool) or value == "")
        return bool((value or 0) == float(written))  # a boolean too, since LibreOffice saves `=TRUE` as `=1`

    return lambda value: is_equal(value) == (formula["sign"] == "=")
