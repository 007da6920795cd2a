"""The filters, tests, functions and methods that a template may call."""

import json
from collections.abc import Callable, Iterable, Iterator, Set, ValuesView
from functools import partial
from typing import Any

from jinja2 import Environment, StrictUndefined, Undefined, UndefinedError
from jinja2.runtime import new_context

from dsl2graph import limits
from dsl2graph.templates.operators import (
    COMPARISONS,
    ExpressionError,
    Unset,
    allow,
    described,
    field,
    modulo,
    size_of,
    truth,
)
from dsl2graph.templates.tables import from_csv
from dsl2graph.values import to_number, to_text

Function = Callable[..., Any]

_NO_DEFAULT = object()
_TEXT_FILTERS = (
    "capitalize center e escape forceescape indent lower replace striptags title trim truncate upper wordcount wordwrap"
)
_OTHER_FILTERS = (
    "abs batch count dictsort filesizeformat first groupby items last length list map max min reject rejectattr "
    "reverse round safe select selectattr slice sort unique urlencode"
)


class _DataEnvironment(Environment):
    """What Jinja's filters use for `attribute=` and for the filters and tests that they name."""

    def getitem(self, obj: Any, argument: Any) -> Any:
        try:
            return obj if isinstance(obj, Undefined) else field(obj, argument, "an item")
        except Unset as unset:
            return self.undefined(str(unset))


_STOCK = _DataEnvironment(undefined=StrictUndefined)
_GUARDED = _DataEnvironment(undefined=StrictUndefined)
_STOCK_TESTS: dict[str, Any] = _STOCK.tests
_CONTEXT = new_context(_GUARDED, None, {})


def _width(width: Any) -> int:
    return len(width) if isinstance(width, str) else int(width)


def _replaced_size(text: str, old: Any, new: Any, count: Any = None) -> int:
    return text.count(str(old)) * len(str(new))


# For each call that can make much out of little: the size that it would build.
_GROWTH: dict[str, Callable[..., float]] = {
    "batch": lambda value, linecount, fill_with=None: 0 if fill_with is None else linecount * size_of([fill_with]),
    "center": lambda text, width=80: width,
    "indent": lambda text, width=4, first=False, blank=False: (len(text.splitlines()) + 1) * _width(width),
    "list": lambda value: len(value) * limits.ITEM_SIZE,
    "replace": _replaced_size,
    "round": lambda value, precision=0, method="": abs(precision) * limits.BUILT_SIZE / 100,
    "slice": lambda value, slices, fill_with=None: slices * 4 * size_of([fill_with]),
    "wordwrap": lambda text, width=79, break_long_words=True, wrapstring="", **_: len(text) * len(wrapstring or ""),
    "zfill": lambda text, width: width,
}


def _guarded(name: str, call: Function, prints: bool = False) -> Function:
    growth = _GROWTH.get(name)

    def apply(value: Any, /, *args: Any, **named: Any) -> Any:
        value = to_text(value) if prints else value
        if growth:
            allow(growth(value, *args, **named))
        try:
            return _as_data(call(value, *args, **named))
        except UndefinedError as undefined:
            raise Unset(str(undefined)) from None

    return apply


def _as_data(result: Any) -> Any:
    if isinstance(result, str | Undefined):
        allow(len(text := str.__str__(str(result))))  # Undefined raises here, and Markup becomes plain text
        return text
    if not isinstance(result, Iterator | Set | ValuesView | list | tuple):
        return result
    items, size = [], 0
    for item in result:
        items.append(item := _as_data(item) if isinstance(item, tuple | Undefined) else item)
        allow(size := size + limits.ITEM_SIZE + (len(item) if isinstance(item, str | list) else 0))
    return items


def _stock_filter(name: str, value: Any, /, *args: Any, **named: Any) -> Any:
    if value is None and name != "safe":  # Jinja's `map` and `select` would take null for an empty list
        raise ExpressionError(f"`{name}` cannot take null")
    return _STOCK.call_filter(name, value, args, named, context=_CONTEXT)


def _convert(kind: type, value: Any, default: Any = _NO_DEFAULT) -> Any:
    number = to_number(value) if isinstance(value, str) else value
    if isinstance(number, int | float):
        return kind(number)
    if default is _NO_DEFAULT:
        raise ExpressionError(f"{described(value)} is not a number")
    return default


def _picked(values: Iterable[Any], attribute: Any) -> Any:
    return values if attribute is None else FILTERS["map"](values, attribute=attribute)


def _join(values: Any, d: Any = "", attribute: Any = None) -> str:
    allow(size_of(values) + len(values) * len(separator := to_text(d)))
    return separator.join(map(to_text, _picked(values, attribute)))


def _sum(values: Any, attribute: Any = None, start: Any = 0) -> Any:
    values = _picked(values, attribute)
    if isinstance(start, list):
        allow(size_of(values))
        return start + [item for part in values for item in part]
    if wrong := [value for value in values if not isinstance(value, int | float)]:
        raise ExpressionError(f"cannot add up {described(wrong[0])}; convert text with `| map('float')`")
    return sum(values, start)


def _to_json(value: Any, indent: int | None = None) -> str:
    allow(size_of(value) * max(1, _width(indent or 0) // 2))
    return json.dumps(value, ensure_ascii=False, indent=indent)


def _from_json(text: str) -> Any:
    try:
        return json.loads(text.removeprefix("\ufeff"))
    except json.JSONDecodeError as failure:
        raise ExpressionError(f"{described(text)} is not JSON: {failure}") from None


def _range(*bounds: int) -> list[int]:
    if range(*bounds)[limits.REPEATS :]:
        raise ExpressionError(f"`range` would give more than the limit of {limits.REPEATS:,} numbers")
    return list(range(*bounds))


def default(value: Any, default_value: Any = "", boolean: bool = False) -> Any:
    missing = value is None or isinstance(value, Undefined) or (boolean and not value)
    return default_value if missing else value


FILTERS: dict[str, Function] = {
    **{name: _guarded(name, partial(_stock_filter, name), prints=True) for name in _TEXT_FILTERS.split()},
    **{name: _guarded(name, partial(_stock_filter, name)) for name in _OTHER_FILTERS.split()},
    "count": len,
    "d": default,
    "default": default,
    "float": partial(_convert, float),
    "format": lambda text, /, *args, **named: modulo(to_text(text), named or list(args)),
    "from_csv": _guarded("from_csv", from_csv, prints=True),
    "from_json": _guarded("from_json", _from_json, prints=True),
    "int": partial(_convert, int),
    "join": _join,
    "length": len,
    "pprint": partial(_to_json, indent=2),
    "string": to_text,
    "sum": _sum,
    "tojson": _to_json,
}
FUNCTIONS: dict[str, Function] = {
    "abs": abs,
    "all": lambda values: all(map(truth, values)),
    "any": lambda values: any(map(truth, values)),
    "float": FILTERS["float"],
    "int": FILTERS["int"],
    "len": len,
    "max": max,
    "min": min,
    "range": _range,
    "round": _guarded("round", round),
    "sorted": lambda values, reverse=False: sorted(FILTERS["list"](values), reverse=reverse),
    "str": to_text,
    "sum": lambda values, start=0: _sum(values, start=start),
}
_COMPARING_TESTS = {
    "eq": "== eq equalto",
    "ne": "!= ne",
    "gt": "> gt greaterthan",
    "gteq": ">= ge",
    "lt": "< lt lessthan",
    "lteq": "<= le",
    "in": "in",
}
TESTS: dict[str, Function] = {
    **{name: test for name, test in _STOCK_TESTS.items() if name not in ("filter", "test", "callable", "escaped")},
    **{name: COMPARISONS[operator] for operator, names in _COMPARING_TESTS.items() for name in names.split()},
    "divisibleby": lambda value, num: COMPARISONS["eq"](modulo(value + 0, num), 0),
    "even": lambda value: (value + 0) % 2 == 0,  # `+ 0` refuses text, for which `%` would format
    "odd": lambda value: (value + 0) % 2 == 1,
    "null": lambda value: value is None,
}
vars(_GUARDED).update(filters=FILTERS, tests=TESTS)

_TEXT_METHODS = (
    "capitalize count endswith find isdigit lower lstrip removeprefix removesuffix replace rsplit rstrip split "
    "splitlines startswith strip title upper zfill"
)
METHODS: dict[tuple[type, str], Function] = {
    **{(str, name): _guarded(name, getattr(str, name)) for name in _TEXT_METHODS.split()},
    **{(dict, name): _guarded(name, getattr(dict, name)) for name in ("get", "items", "keys", "values")},
    (list, "count"): list.count,
    (list, "index"): list.index,
    (str, "join"): lambda separator, values: _join(values, separator),
}
