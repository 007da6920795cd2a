"""Numbers as people type them, where a point or a comma may mark the decimals or the thousands."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Literal

from dsl2graph.core.values import is_long_decimal, to_number
from dsl2graph.formats.tables.rows import TableRow

Mark = Literal["point", "comma"]  # what comes before the decimals

_SPELLINGS: dict[Mark, re.Pattern[str]] = {
    "point": re.compile(r"[-+]?(?:\d+|[1-9]\d{0,2}(?:[,'’\s]\d{3})+)(?:\.\d+)?"),
    "comma": re.compile(r"[-+]?(?:\d+|[1-9]\d{0,2}(?:[.'’\s]\d{3})+)(?:,\d+)?"),
}
_MARKS: dict[Mark, str] = {"point": ".", "comma": ","}
_MARK_BESIDE: dict[str, Mark] = {",": "point", ";": "comma"}  # by separator, as Excel pairs them
_UNITS = " \u00a0\u202f$€£¥￥元%"
# Unlike a version or a list, such as 1.2 or 1,2, these say something of the columns beside them.
_TELLING = re.compile(r"(?:^-?0[.,]\d+|[1-9]\d*[.,]\d\d|[.,]\d{3}[.,]\d+)$")
_LONGEST = 40
_TWO_WAYS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")  # which the filter `float` would take for decimals


def readings(text: str) -> dict[Mark, int | float]:
    """The number that the text spells with each decimal mark. `1.250` has two readings, and `1.25` has one."""
    found: dict[Mark, int | float] = {}
    for mark, spelling in _SPELLINGS.items():
        if len(text) <= _LONGEST and spelling.fullmatch(text):
            whole, _, decimals = text.partition(_MARKS[mark])
            digits = re.sub(r"[^-\d]", "", whole)
            found[mark] = float(f"{digits}.{decimals}") if decimals else int(digits)
    return found


def with_decimal_point(text: str) -> str:
    """A number that has a decimal comma as a template reads it: `1.250,50` is `1250.50`. Other text is unchanged."""
    has_mark = "." in text or "," in text
    return re.sub(r"[.'’\s]", "", text).replace(",", ".") if has_mark and "comma" in readings(text) else text


def unrounded(number: int | float, text: str) -> int | float | str:
    """The number that a cell was read as or, if that has lost digits, text that a field for a number refuses."""
    if isinstance(number, int):
        return number
    spelt = re.sub(r"[,.'’\s](?=.*[,.])|['’\s]", "", text).replace(",", ".")  # only the last mark is the decimal one
    return spelt if is_long_decimal(spelt) else number


def amounts_in(cell: Any) -> list[int | float]:
    """What a cell may be as an amount, with or without a currency. It is empty for a cell that is none."""
    if isinstance(cell, str):
        return list(readings(cell.strip(_UNITS)).values())
    return [] if isinstance(cell, bool) else [cell]


class Figures:
    """Reads the numbers in a table's text. `rows` gives the table from its start, to look for evidence in."""

    def __init__(self, rows: Callable[[], Iterable[TableRow]], separator: str, stated: Mark | None) -> None:
        self._rows = rows
        self._separator = separator
        self._stated = stated

    def candidates(self, text: str, column: str) -> list[int | float]:
        """The numbers that a cell may be: one if that is certain, two if nothing decides, and none for other text."""
        found = readings(text)
        if not found:
            number = to_number(text)  # such as 1e3
            return [] if number is None else [number]
        if self._stated:
            return [found[self._stated]] if self._stated in found else []
        numbers = list(dict.fromkeys(found.values()))
        if len(numbers) == 1:
            return numbers
        mark = self._mark_of(column)
        return [found[mark]] if mark else numbers

    def could_mislead(self, text: str, column: str) -> bool:
        """Whether a cell such as `1.250` would pass for decimals, though nothing shows that it has any."""
        return bool(_TWO_WAYS.fullmatch(text)) and (self._stated or self._mark_of(column)) != "point"

    def _mark_of(self, column: str) -> Mark | None:
        """The mark that the column shows, or else the one that the file shows, if its separator does not object."""
        by_column, in_file = self._evidence
        marks = by_column[column]
        if not marks and in_file:
            marks = in_file | ({_MARK_BESIDE[self._separator]} if self._separator in _MARK_BESIDE else set())
        return next(iter(marks)) if len(marks) == 1 else None

    @cached_property
    def _evidence(self) -> tuple[defaultdict[str, set[Mark]], set[Mark]]:
        """The marks of the cells that have only one reading: those of each column, and the telling ones of all."""
        by_column: defaultdict[str, set[Mark]] = defaultdict(set)
        in_file: set[Mark] = set()
        for row in self._rows():
            for column, cell in row.cells.items():
                if not isinstance(cell, str) or not ("." in cell or "," in cell):
                    continue
                text = cell.strip(_UNITS)
                found = readings(text)
                if len(found) == 1:
                    by_column[column].update(found)
                    in_file.update(found if _TELLING.search(text) else ())
        return by_column, in_file
