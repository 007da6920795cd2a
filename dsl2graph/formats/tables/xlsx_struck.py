"""The cells of a sheet that are wholly struck out: by their font, run by run, or by a conditional format."""

import math
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from datetime import date
from functools import partial
from itertools import product
from typing import Any

from xlsxwriter.utility import xl_cell_to_rowcol

from dsl2graph.formats.tables.xlsx_survey import Rule, SheetSurvey

_CELL = r"(?P<fixed_column>\$?)(?P<column>[A-Z]{1,3})(?P<fixed_row>\$?)(?P<row>\d+)"
_VALUE = r'(?P<value>"[^"]*"|TRUE(\(\))?|FALSE(\(\))?|-?[\d.]+)'
_COMPARISON = re.compile(rf"{_CELL}(\s*(?P<sign>=|<>|[<>]=?)\s*{_VALUE})?")
_SEARCH = re.compile(rf'(NOT\(ISERROR|\(?ISNUMBER)\(SEARCH\("(?P<part>[^"*?~]*)",\s*{_CELL}\)+')
_STRUCK_RUNS = re.compile(r"(\s*~~[^~]+~~)+\s*")
_SIGNS = {"equal": "=", "notEqual": "<>", "greaterThan": ">", "lessThan": "<"}
_SIGNS |= {"greaterThanOrEqual": ">=", "lessThanOrEqual": "<="}
_ORDERS = {">": operator.gt, "<": operator.lt, ">=": operator.ge, "<=": operator.le}
_DAY_ZERO = date(1899, 12, 30).toordinal()

Place = tuple[int, int]  # a row and a column


class StruckCells:
    """`grid` is a sheet's values, whose first stands in the row `top` and the column `left`. These count from 0."""

    def __init__(self, grid: list[list[Any]], top: int, left: int) -> None:
        self.unknown_rule = ""  # one that strikes cells out, and cannot be worked out here
        self._grid = grid
        self._top = top
        self._left = left

    def found(
        self, surveyed: SheetSurvey, ruled: list[Place], has_runs: bool, merged: Mapping[int, Mapping[int, int]]
    ) -> dict[int, set[int]]:
        """Those with a value, as `Layout.struck` has them. `ruled` are the places that rules strike."""
        places = [(row - 1, column - 1) for row, columns in surveyed.struck.items() for column in columns]
        places += ruled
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

    def by_rules(self, rules: list[Rule]) -> list[Place]:
        """The cells that the rules strike. An earlier rule that stops the rest keeps its cells from being struck."""
        struck: set[Place] = set()
        for rule in sorted(rules, key=lambda each: each.priority, reverse=True) if self._grid else ():
            if not rule.strikes and not struck:
                continue
            holds = self._test_for(rule)
            places = self._places_of(rule) if rule.strikes else struck.intersection(self._places_of(rule))
            if holds:
                holding = set(filter(holds, places))
                struck = struck | holding if rule.strikes else struck - holding
            elif rule.strikes or places:
                self.unknown_rule = rule.cells
        return sorted(struck)

    def _value(self, row: int, column: int) -> Any:
        is_within = 0 <= row - self._top < len(self._grid) and 0 <= column - self._left < len(self._grid[0])
        return self._grid[row - self._top][column - self._left] if is_within else ""

    def _places_of(self, rule: Rule) -> Iterator[Place]:
        """The places that a rule covers, as far as the values reach."""
        for each in rule.cells.replace("$", "").split():
            start, _, end = each.partition(":")
            top, left = xl_cell_to_rowcol(start)
            bottom, right = xl_cell_to_rowcol(end or start)
            rows = range(top, min(bottom + 1, self._top + len(self._grid)))
            columns = range(left, min(right + 1, self._left + len(self._grid[0])))
            yield from product(rows, columns)

    def _test_for(self, rule: Rule) -> Callable[[Place], bool] | None:
        """What tells whether a rule holds at a place, if its formula can be worked out. That is for its first cell."""
        first_cell, _, _ = rule.cells.replace("$", "").split()[0].partition(":")
        formula = rule.formula.strip()
        if rule.kind == "cellIs":
            formula = f"{first_cell}{_SIGNS.get(rule.operator, ' ? ')}{formula}"
        read = _COMPARISON.fullmatch(formula) or _SEARCH.fullmatch(formula)
        is_true_of = _test_of(read) if read else None
        if not read or not is_true_of:
            return None
        origin_row, origin_column = xl_cell_to_rowcol(first_cell)
        read_row, read_column = xl_cell_to_rowcol(read["column"] + read["row"])

        def holds(place: Place) -> bool:
            down = 0 if read["fixed_row"] else place[0] - origin_row
            across = 0 if read["fixed_column"] else place[1] - origin_column
            return is_true_of(self._value(read_row + down, read_column + across))

        return holds


def _test_of(formula: re.Match[str]) -> Callable[[Any], bool] | None:
    """What a formula asks of the cell that it reads, if that is plain. Excel compares text in any case."""
    if formula.re is _SEARCH:
        return lambda value: formula["part"].casefold() in str(value).casefold()
    if not formula["sign"]:
        return lambda value: bool(value) and not isinstance(value, str)
    written = formula["value"].removesuffix("()")
    if formula["sign"] in _ORDERS:
        return None if written[0] in '"TF' else partial(_is_in_order, _ORDERS[formula["sign"]], float(written))

    def is_equal(value: Any) -> bool:
        if written.startswith('"'):
            return isinstance(value, str) and value.casefold() == written[1:-1].casefold()
        if written in ("TRUE", "FALSE"):
            return bool(value or False) == (written == "TRUE") and (isinstance(value, bool) or value == "")
        return bool((value or 0) == float(written))  # a boolean too, since LibreOffice saves `=TRUE` as `=1`

    return lambda value: is_equal(value) == (formula["sign"] == "=")


def _is_in_order(order: Callable[[float, float], bool], limit: float, value: Any) -> bool:
    """To Excel, an empty cell is 0, a date is a count of days, and text is greater than any number."""
    if isinstance(value, date):
        return order(value.toordinal() - _DAY_ZERO, limit)
    number = value or 0
    return order(number if isinstance(number, int | float) else math.inf, limit)
