"""The conditional formats of an XLS that strike text out. xlrd skips them, so they are read here, by [MS-XLS]."""

import io
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from xlrd.compdoc import CompDoc
from xlrd.formula import FMLA_TYPE_COND_FMT, decompile_formula
from xlsxwriter.utility import xl_range, xl_rowcol_to_cell

UNKNOWN = "NA()"  # stands for a formula that cannot be read

# Kinds of record. Those named NEW are Excel 2007's, for what the older ones cannot say.
_START = 0x0809
_RANGES = 0x01B0
_RULE = 0x01B1
_NEW_RANGES = 0x0879
_NEW_RULE = 0x087A

_WORKSHEET = b"\x10\x00"
_COMPARES_VALUE = 1
_HAS_FORMULA = 2
_SIGNS = {3: "=", 4: "<>", 5: ">", 6: "<", 7: ">=", 8: "<="}
_HAS_NUMBER_FORMAT = 1 << 25
_HAS_FONT = 1 << 26
_STRIKE = 0x80

Range = tuple[int, int, int, int]  # top, bottom, left and right


class OldRule(NamedTuple):
    sheet: int  # its index
    cells: str  # such as `A2:C50 E2`
    formula: str  # for the first of those


def striking_rules(content: bytes, book: Any) -> Iterator[OldRule]:
    """The rules of a file, which xlrd has opened as `book`.

    Programs differ on whether an earlier rule stops these, so each is taken to apply.
    """
    sheet = -1
    ranges: list[Range] = []
    for kind, record in _records(content):
        if kind == _START and record[2:4] == _WORKSHEET:
            sheet += 1
        elif kind == _RANGES:
            ranges = _ranges_in(record[12:])
        elif kind == _NEW_RANGES:
            ranges = _ranges_in(record[24:])
        elif kind == _RULE and ranges and _strikes(record[6:]):
            yield OldRule(sheet, _cells(ranges), _formula_of(record, ranges[0], book))
        elif kind == _NEW_RULE and ranges and any(record[18:22]) and _strikes(record[22:]):
            yield OldRule(sheet, _cells(ranges), UNKNOWN)


def _records(content: bytes) -> Iterator[tuple[int, bytes]]:
    stream = CompDoc(content, logfile=io.StringIO()).get_named_stream("Workbook") or b""
    place = 0
    while place + 4 <= len(stream):
        kind, size = struct.unpack_from("<HH", stream, place)
        yield kind, stream[place + 4 : place + 4 + size]
        place += 4 + size


def _ranges_in(listed: bytes) -> list[Range]:
    (count,) = struct.unpack_from("<H", listed)
    return list(struct.iter_unpack("<4H", listed[2 : 2 + 8 * count]))


def _cells(ranges: list[Range]) -> str:
    return " ".join(xl_range(top, left, bottom, right) for top, bottom, left, right in ranges)


def _strikes(look: bytes) -> bool:
    """Whether a rule's look has a font that strikes. Any number format comes before that."""
    flags, more_flags = struct.unpack_from("<IH", look)
    if not flags & _HAS_FONT:
        return False
    font = look[6:]
    if flags & _HAS_NUMBER_FORMAT:
        is_spelt_out = more_flags & 1
        font = font[int.from_bytes(font[:2], "little") if is_spelt_out else 2 :]
    style = font[68]
    left_as_it_is = font[88]
    return bool(style & _STRIKE and not left_as_it_is & _STRIKE)


def _formula_of(rule: bytes, first: Range, book: Any) -> str:
    """A formula that is true where the rule holds."""
    kind, operator, size, second_size = struct.unpack_from("<BBHH", rule)
    top, _, left, _ = first
    tokens = rule[len(rule) - size - second_size :][:size]
    try:
        formula = decompile_formula(book, tokens, size, FMLA_TYPE_COND_FMT, browx=top, bcolx=left)
    except Exception:  # xlrd knows only some tokens, and has no one error for the rest
        return UNKNOWN
    if formula and kind == _HAS_FORMULA:
        return str(formula)
    if formula and kind == _COMPARES_VALUE and operator in _SIGNS:
        return f"{xl_rowcol_to_cell(top, left)}{_SIGNS[operator]}{formula}"
    return UNKNOWN
