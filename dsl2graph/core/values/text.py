"""A value as text, and text as a number."""

import json
import math
import re
from typing import Any
from unicodedata import normalize

from dsl2graph.wording import phrase

# What messages call each type of a schema.
TYPE_WORDS = {
    "string": phrase("text"),
    "boolean": phrase("true or false"),
    "integer": phrase("a whole number"),
    "number": phrase("a number"),
    "array": phrase("a list"),
    "object": phrase("a mapping"),
    "null": "null",
}
BOOLEAN_WORDS = {"true": True, "yes": True, "y": True, "是": True, "false": False, "no": False, "n": False, "否": False}
_SAFE_LENGTH = 15  # a float keeps so many digits
_PRINTED_DIGITS = 16
_FEWEST_PRINTED_DECIMALS = 8
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def to_text(value: Any) -> str:
    """A value as it prints in text."""
    if isinstance(value, str):
        return value
    if type(value) is int:  # which the encoder is ten times slower at
        return str(value)
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def brief(value: Any, width: int = 60) -> str:
    """A value on one short line, for a message."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= width else text[: width - 3] + "..."


def to_number(text: str) -> int | float | None:
    """The finite number that `text` spells, if it spells one."""
    text = text.strip()
    if not _NUMBER.fullmatch(text):
        return None
    number = float(text)
    if not math.isfinite(number):
        return None
    return int(text) if text.lstrip("+-").isdigit() else number


def is_rounded(number: str) -> bool:
    """Whether the text of a number has more digits than `to_number` keeps."""
    return _digits(number) != _digits(repr(to_number(number)))


def exact_decimal(text: str) -> float | str:
    """A decimal as a number or, if that would round it, as its text. Some programs print 0.1 as 0.10000000000000001."""
    number = float(text)
    if len(text) <= _SAFE_LENGTH or not is_rounded(text):
        return number
    digits = _digits(text)
    if len(digits) < _PRINTED_DIGITS or len(text.partition(".")[2]) < _FEWEST_PRINTED_DECIMALS:  # it was typed
        return text
    return number if _digits(f"{number:.{min(len(digits), 50) - 1}e}") == digits else text


def is_long_decimal(value: Any) -> bool:
    """Whether it is the text of a decimal that a number would round."""
    if not isinstance(value, str) or len(value) <= _SAFE_LENGTH or not isinstance(to_number(value), float):
        return False
    return isinstance(exact_decimal(normalize("NFKC", value).strip()), str)


def _digits(number: str) -> str:
    """The significant digits of a number."""
    return re.sub(r"[eE].*|\D", "", number).strip("0")
