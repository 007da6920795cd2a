"""Jinja's operators, made strict about types and bounded in size."""

import math
import operator
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from itertools import islice
from typing import Any

from dsl2graph.core import limits
from dsl2graph.core.values import TYPE_WORDS, TYPES, brief, is_long_decimal, to_number, to_text
from dsl2graph.errors import suggest, well_formed, with_hint
from dsl2graph.templates.export import GROUP_FIELDS, GroupbyPair, needs_export
from dsl2graph.templates.sizes import allow, joined_lists, size_of
from dsl2graph.wording import phrase, say

TRUTH_HINT = phrase("use `output_schema: boolean`, compare it (`== 'yes'`), or test `len(x | default('')) > 0`")
LENGTH_WORDS = "length", "len", "size", "count"

_Binary = Callable[[Any, Any], Any]

_NUMBERS = (int, float)  # bool is an int
CONVERT_HINT = "convert text with `| int` or `| float`"
_JOIN_HINT = "join text with `~`, or convert it with `| int` or `| float`"
_MOST_FIELDS_SEARCHED = 1000  # for a hint
_WIDTHS = re.compile(r"%[-#0 +]*(\*|\d*)(?:\.(\*|\d*))?")  # the width and precision in `%8.2f`


class ExpressionError(ValueError):
    """An expression that fails on these values."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(with_hint(message, hint))
        self.message = message
        self.hint = hint


class Unset(ExpressionError):
    """A name or field that is not there. `default` and `is defined` catch this, and nothing else."""


def described(value: Any) -> str:
    """A value with its type, for an error message."""
    if value is None or isinstance(value, bool):
        return brief(value)
    kind = "array" if isinstance(value, GroupbyPair) else TYPES.get(type(value), "")
    return say("{0} ({1})", say(TYPE_WORDS.get(kind, "a value")), brief(value, 40))


def truth(value: Any) -> bool:
    """Whether a condition holds. Text and mappings are refused, since "no" would count as true."""
    if isinstance(value, str | dict):
        raise ExpressionError(say("{0} is neither true nor false", described(value)), say(TRUTH_HINT))
    return bool(value)


def mapping(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    """A mapping that a template writes out. As in Jinja, its keys keep their types."""
    for key, _ in pairs:
        if isinstance(key, list | dict):
            raise ExpressionError(say("{0} cannot be a key", described(key)))
        if not isinstance(key, str):
            needs_export.set(True)
    return dict(pairs)


def matching_key(container: dict[Any, Any], key: Any) -> Any:
    """The key to look for. Stored mappings have only text keys, so 1 also finds "1", and true finds "true"."""
    if isinstance(key, list | dict):
        raise ExpressionError(say("{0} cannot be a key", described(key)))
    return to_text(key) if isinstance(key, _NUMBERS) and key not in container else key


def field(value: Any, key: Any, name: str = "the value") -> Any:
    """The value under a mapping's key, or an item of a list or text. Python's own attributes are never looked at.

    Raises Unset if there is none. `name` is what that error calls the value.
    """
    if isinstance(value, dict):
        key = matching_key(value, key)
        if key in value:
            return value[key]
        known = [to_text(each) for each in islice(value, _MOST_FIELDS_SEARCHED)]
        raise Unset(say("{0} has no field `{1}`", name, key), suggest(str(key), known))
    if isinstance(value, GroupbyPair) and key in GROUP_FIELDS:
        return value[GROUP_FIELDS.index(key)]
    has_items = isinstance(value, list | str)
    if has_items and isinstance(key, int):
        if -len(value) <= key < len(value):
            return value[key]
        raise Unset(say("{0} has no item {1}: its length is {2}", name, key, len(value)))
    hint = say("write `len(x)`") if has_items and key in LENGTH_WORDS else ""
    raise Unset(say("{0} is {1}, which has no field `{2}`", name, described(value), key), hint)


def sliced(value: Any, *bounds: Any) -> Any:
    """`value[start:stop:step]`."""
    if not isinstance(value, list | str) or not all(bound is None or type(bound) is int for bound in bounds):
        raise ExpressionError(say("only text and lists can be sliced, by whole numbers; this is {0}", described(value)))
    part = slice(*bounds)
    length = len(range(len(value))[part])
    allow(length * limits.ITEM_SIZE if isinstance(value, list) else length)
    return value[part]


def _checked_number(value: Any) -> Any:
    """Gives back the result of arithmetic, unless it is a number that JSON cannot hold."""
    if isinstance(value, complex):
        raise ExpressionError(say("a negative number has no such power"))
    too_large = value.bit_length() > limits.NUMBER_BITS if type(value) is int else not math.isfinite(value)
    if too_large:
        raise ExpressionError(say("the number would be larger than the limit"))
    return value


def _arithmetic(symbol: str, operate: _Binary, on_others: _Binary | None = None) -> _Binary:
    """Makes an operator that applies `operate` to two numbers.

    For other values it tries `on_others`, which gives None if it cannot take them.
    """

    def apply(left: Any, right: Any) -> Any:
        if isinstance(left, _NUMBERS) and isinstance(right, _NUMBERS):
            try:
                result = operate(left, right)
            except OverflowError:
                result = math.inf
            if type(result) is int and result.bit_length() <= limits.NUMBER_BITS:  # the usual case, with no call
                return result
            return _checked_number(result)
        # A decimal that stayed text, to keep its digits, must not be repeated or joined as text.
        is_arithmetic = all(isinstance(each, _NUMBERS) or is_long_decimal(each) for each in (left, right))
        result = on_others(left, right) if on_others and not is_arithmetic else None
        if result is None:
            hint = _JOIN_HINT if str in (type(left), type(right)) else ""
            raise ExpressionError(say("`{0}` cannot take {1} and {2}", symbol, described(left), described(right)), hint)
        return result

    return apply


def _sign(symbol: str, operate: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Makes the operator for a `+` or `-` before a number."""

    def apply(value: Any) -> Any:
        if not isinstance(value, _NUMBERS):
            hint = CONVERT_HINT if isinstance(value, str) else ""
            raise ExpressionError(say("`{0}` cannot take {1}", symbol, described(value)), hint)
        return operate(value)

    return apply


def _join(left: Any, right: Any) -> Any:
    """`+` for two lists or two texts."""
    if isinstance(left, list) and isinstance(right, list):
        return joined_lists(left, right)
    if type(left) is str and type(right) is str:
        allow(len(left) + len(right))
        return left + right
    return None


def _repeat(left: Any, right: Any) -> Any:
    """`*` for a list or a text and a whole number, in either order."""
    repeated, times = (right, left) if isinstance(right, str | list) else (left, right)
    if isinstance(repeated, str | list) and isinstance(times, int):
        allow(size_of(repeated) * times)
        return repeated * times
    return None


def _fill_in(left: Any, right: Any) -> Any:
    """`%` for a format and its values, as in `'%.2f' % price`."""
    if not isinstance(left, str):
        return None
    without_names = re.sub(r"%\([^)]*\)", "%", left)
    widths = [width for pair in _WIDTHS.findall(without_names) for width in pair if width]
    allow(math.inf if "*" in widths else sum(map(float, widths)))
    most_uses = left.count("%") if isinstance(right, dict) else 1  # a named value may be filled in many times
    allow(size_of(right) * most_uses)
    allow(len(left))
    return well_formed(left % (tuple(right) if isinstance(right, list) else right))  # `%c` can spell a surrogate


modulo = _arithmetic("%", operator.mod, _fill_in)


def _power(base: Any, exponent: Any) -> Any:
    """`**`, which gives infinity rather than work out a number that is over the limit."""
    if abs(base) > 1 and exponent > limits.NUMBER_BITS / math.log2(abs(base)):
        return math.inf
    return base**exponent


def _mixes_types(left: Any, right: Any) -> bool:
    """Whether one side is text and the other a number or boolean. Such a comparison is nearly always a mistake."""
    if type(left) is str:
        return isinstance(right, _NUMBERS)
    return type(right) is str and isinstance(left, _NUMBERS)


def _comparison(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    """Makes an operator that compares two values, and refuses to compare text with a number."""

    def apply(left: Any, right: Any) -> bool:
        if type(left) is not type(right) and _mixes_types(left, right):
            raise _cannot_compare(left, right)
        try:
            return compare(left, right)
        except TypeError:
            raise _cannot_compare(left, right) from None

    return apply


def exact_numbers(values: Sequence[Any]) -> list[Decimal] | None:
    """The values as numbers, if they all are or spell one, and some are long decimals that have stayed text."""
    if not any(map(is_long_decimal, values)):
        return None
    texts = [to_text(each) for each in values if type(each) in (str, int, float)]
    if len(texts) < len(values) or None in map(to_number, texts):
        return None
    return list(map(Decimal, texts))


def _ordering(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    """Makes an operator such as `<`, which orders long decimals by size, though they are text."""
    strictly = _comparison(compare)

    def apply(left: Any, right: Any) -> bool:
        numbers = exact_numbers([left, right]) if type(left) is str or type(right) is str else None
        return compare(*numbers) if numbers else strictly(left, right)

    return apply


def _cannot_compare(left: Any, right: Any) -> ExpressionError:
    hint = CONVERT_HINT if _mixes_types(left, right) else ""
    return ExpressionError(say("cannot compare {0} with {1}", described(left), described(right)), hint)


def _within(item: Any, container: Any) -> bool:
    """`in`, for a mapping's keys, a list's items or a part of a text."""
    if isinstance(container, dict):
        return matching_key(container, item) in container
    if not isinstance(container, list) and not (isinstance(container, str) and isinstance(item, str)):
        raise ExpressionError(say("cannot look for {0} in {1}", described(item), described(container)))
    if item in container:
        return True
    if isinstance(container, list) and container and all(_mixes_types(item, other) for other in container):
        raise _cannot_compare(item, container[0])
    return False


BINARY: dict[str, _Binary] = {
    "+": _arithmetic("+", operator.add, _join),
    "-": _arithmetic("-", operator.sub),
    "*": _arithmetic("*", operator.mul, _repeat),
    "/": _arithmetic("/", operator.truediv),
    "//": _arithmetic("//", operator.floordiv),
    "%": modulo,
    "**": _arithmetic("**", _power),
}
UNARY: dict[str, Callable[[Any], Any]] = {"+": _sign("+", operator.pos), "-": _sign("-", operator.neg)}
COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "eq": _comparison(operator.eq),
    "ne": _comparison(operator.ne),
    "gt": _ordering(operator.gt),
    "gteq": _ordering(operator.ge),
    "lt": _ordering(operator.lt),
    "lteq": _ordering(operator.le),
    "in": _within,
    "notin": lambda item, container: not _within(item, container),
}
