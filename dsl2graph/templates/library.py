"""The filters, tests, functions and methods that a template may call."""

import json
import math
import re
import string
from collections.abc import Callable, Iterable, Iterator, Set, ValuesView
from contextlib import suppress
from decimal import Decimal
from functools import partial
from itertools import chain
from typing import Any

from jinja2 import Environment, StrictUndefined, Undefined, UndefinedError
from jinja2.runtime import new_context

from dsl2graph.core import limits
from dsl2graph.core.file_facts import FILE_KINDS, is_of_kind
from dsl2graph.core.values import Mismatch, exact_decimal, settled, to_number, to_text
from dsl2graph.errors import well_formed
from dsl2graph.templates import dates, regex
from dsl2graph.templates.export import GroupbyPair, needs_export
from dsl2graph.templates.operators import (
    COMPARISONS,
    ExpressionError,
    Unset,
    described,
    exact_numbers,
    field,
    matching_key,
    modulo,
    truth,
)
from dsl2graph.templates.sizes import CHECK_EVERY, allow, bounded, size_of
from dsl2graph.templates.tables import from_csv, to_csv
from dsl2graph.wording import say

Function = Callable[..., Any]

_NO_DEFAULT = object()
# Jinja's filters that are used as they are. Those for text first turn their value into text, as printing would.
_TEXT_FILTERS = "center e escape forceescape indent replace striptags title trim truncate urlize wordcount wordwrap"
_OTHER_FILTERS = (
    "abs batch count dictsort filesizeformat first items last length list map random reject rejectattr "
    "reverse round safe select selectattr slice unique urlencode xmlattr"
)


class _MissingInItem(UndefinedError):
    """A field that an item lacks, as Jinja's filters raise it."""


class _DataEnvironment(Environment):
    """Makes `attribute=` in Jinja's filters read fields of data, and never Python's attributes."""

    def getitem(self, obj: Any, argument: Any) -> Any:
        try:
            return obj if isinstance(obj, Undefined) else field(obj, argument, "an item")
        except Unset as unset:
            return self.undefined(str(unset), exc=_MissingInItem)


# _STOCK holds Jinja's own filters. When one of them calls another by name, as `map('upper')` does, it finds that
# through _CONTEXT in _GUARDED, which holds the filters and tests of this module.
_STOCK = _DataEnvironment(undefined=StrictUndefined)
_GUARDED = _DataEnvironment(undefined=StrictUndefined)
_STOCK_TESTS: dict[str, Any] = _STOCK.tests
_CONTEXT = new_context(_GUARDED, None, {})


def _width(width: Any) -> int:
    """An indentation's width, which is given as a number or as the text to indent with."""
    return len(width) if isinstance(width, str) else int(width)


def _replaced_size(text: str, old: Any, new: Any, count: Any = None) -> int:
    return text.count(str(old)) * len(str(new))


# Some calls build a large value from small arguments. Each function here estimates that size before the call.
_GROWTH: dict[str, Callable[..., float]] = {
    "batch": lambda value, linecount, fill_with=None: 0 if fill_with is None else linecount * size_of([fill_with]),
    "center": lambda text, width=80, fill="": width,
    "indent": lambda text, width=4, first=False, blank=False: (len(text.splitlines()) + 1) * _width(width),
    "replace": _replaced_size,
    "round": lambda value, precision=0, method="": abs(precision) * limits.BUILT_SIZE / 100,
    "slice": lambda value, slices, fill_with=None: slices * 4 * size_of([fill_with]),
    "urlize": lambda text, *args, **named: len(text) * (1 + size_of([args and list(args), named])) / 4,
    "wordwrap": lambda text, width=79, break_long_words=True, wrapstring="", **_: len(text) * len(wrapstring or ""),
    **dict.fromkeys(["ljust", "rjust", "zfill"], lambda text, width, fill="": width),
    **dict.fromkeys(["split", "rsplit"], lambda text, sep=None, maxsplit=-1: text.count(sep or " ") * limits.ITEM_SIZE),
    "splitlines": lambda text, keepends=False: text.count("\n") * limits.ITEM_SIZE,
}
# These split text into a list of characters, which takes far more memory.
_BY_ITEM = {"batch", "groupby", "list", "map", "max", "min", "reject", "select", "slice", "sort", "unique"}


def _guarded(name: str, call: Function, prints: bool = False) -> Function:
    """Wraps a function of Jinja's or Python's, so that it keeps to the size limits and gives plain data.

    With `prints`, its value is turned into text first.
    """
    growth = _GROWTH.get(name)

    def apply(value: Any, /, *args: Any, **named: Any) -> Any:
        if prints and type(value) is not str:
            value = to_text(value)
        if name in _BY_ITEM and isinstance(value, str):
            allow(len(value) * limits.ITEM_SIZE)
        if growth:
            allow(growth(value, *args, **named))
        try:
            return _as_data(call(value, *args, **named))
        except (_MissingInItem, Unset) as missing:  # a guard would put its fallback in place of all the other items
            hint = say("keep the items that have it with `selectattr('NAME', 'defined')`, or give `map` a `default=`")
            raise ExpressionError(str(missing), hint) from None
        except UndefinedError as undefined:  # such as the first item of an empty list
            raise Unset(str(undefined)) from None

    return apply


def _as_data(result: Any) -> Any:
    """What Jinja or Python gave, with iterators and tuples as lists."""
    if type(result) is str:
        allow(len(result))
        return result
    if isinstance(result, str | Undefined):
        text = str.__str__(str(result))  # Undefined raises here, and Markup becomes plain text
        allow(len(text))
        return text
    if isinstance(result, GroupbyPair) or not isinstance(result, Iterator | Set | ValuesView | list | tuple):
        return result
    items = []
    size = 0
    counted = 0
    for item in result:
        if isinstance(item, (tuple, Undefined)):
            item = _as_data(item)
        items.append(item)
        size += limits.ITEM_SIZE + (len(item) if isinstance(item, (str, list)) else 0)
        if size - counted > CHECK_EVERY:  # on the way, since an iterator may build its items as it goes
            allow(size, counted)
            counted = size
    return items


def _stock_filter(name: str, value: Any, /, *args: Any, **named: Any) -> Any:
    """Calls one of Jinja's own filters."""
    if value is None and name != "safe":  # Jinja's `map` and `select` would take null for an empty list
        raise ExpressionError(say("`{0}` cannot take null", name))
    return _STOCK.call_filter(name, value, args, named, context=_CONTEXT)


def _text_filter(name: str) -> Function:
    """Jinja's own filter of this name, guarded, and with its value turned into text first."""
    function: Function = _STOCK.filters[name]
    if hasattr(function, "jinja_pass_arg"):  # Jinja's mark on a filter that needs its environment
        return _guarded(name, partial(_stock_filter, name), prints=True)
    return _guarded(name, function, prints=True)


def _recase(change: Callable[[str], str]) -> Function:
    """Makes a filter such as `upper`. Those are common in loops, and need none of the work that `_guarded` does."""

    def apply(value: Any) -> str:
        text = change(value if type(value) is str else to_text(value))
        allow(len(text))
        return text

    return apply


def _grouped(value: Any, /, *args: Any, **named: Any) -> list[GroupbyPair]:
    """The filter `groupby`."""
    needs_export.set(True)
    return [GroupbyPair(pair) for pair in _as_data(_stock_filter("groupby", value, *args, **named))]


def _in_order(name: str, values: Any, /, *args: Any, **named: Any) -> Any:
    """The filters `sort`, `max` and `min`, which order long decimals by size, though they are text."""
    if not isinstance(values, list):
        return _stock_filter(name, values, *args, **named)
    attribute = named.get("attribute")
    attributes = attribute.split(",") if name == "sort" and isinstance(attribute, str) else [attribute]
    columns = [values if each is None else picked_or_undefined(values, attribute=each) for each in attributes]
    keys = [exact_numbers(column) or column for column in columns]
    if all(key is column for key, column in zip(keys, columns, strict=True)):
        return _stock_filter(name, values, *args, **named)
    rows = [list(row) for row in zip(*keys, values, strict=True)]
    by_keys = ",".join(map(str, range(len(keys))))
    ordered = _stock_filter(name, rows, *args, **named | {"attribute": by_keys})
    return [row[-1] for row in ordered] if name == "sort" else ordered[-1]


def _by_size(choose: Function, *given: Any, **named: Any) -> Any:
    """The functions `sorted`, `max` and `min`, likewise."""
    values = given[0] if len(given) == 1 else list(given)
    if isinstance(values, list) and exact_numbers(values):
        named["key"] = lambda value: Decimal(to_text(value))
    return choose(*given, **named)


def _get(container: dict[Any, Any], key: Any, fallback: Any = None, /) -> Any:
    """A mapping's method `get`."""
    return container.get(matching_key(container, key), fallback)


def _items(container: dict[Any, Any], /) -> list[list[Any]]:
    """A mapping's method `items`, with each pair as a list."""
    allow(len(container) * limits.ITEM_SIZE)
    return list(map(list, container.items()))


class _Formatter(string.Formatter):
    """`str.format` for plain fields, since `{0.name}` would look at Python's attributes."""

    def get_field(self, field_name: str, args: Any, kwargs: Any) -> Any:
        is_position = field_name.isdecimal()
        value = field(list(args), int(field_name)) if is_position else field(kwargs, field_name, "`format`")
        if type(value) not in (int, float):
            value = to_text(value)
        return value, field_name

    def format_field(self, value: Any, format_spec: str) -> Any:
        allow(size_of(value) + sum(map(float, re.findall(r"\d+", format_spec))))
        return well_formed(format(value, format_spec))  # `{:c}` can spell a surrogate


def _convert(kind: type, value: Any, default: Any = _NO_DEFAULT, base: int = 10) -> Any:
    """The filters `int` and `float`. Unlike Jinja's, they fail on what is no number, unless a default is given."""
    number = to_number(value) if isinstance(value, str) else value
    if base != 10 and isinstance(value, str):
        with suppress(ValueError):  # as in Jinja, text that does not fit the base is read as a decimal number
            number = int(value[:1000], base)
    if isinstance(number, int | float):
        return kind(number)
    if default is _NO_DEFAULT:
        raise ExpressionError(say("{0} is not a number", described(value)))
    return default


def _picked(values: Iterable[Any], attribute: Any) -> Any:
    """The values or, where a filter is given `attribute=`, that field of each."""
    return values if attribute is None else FILTERS["map"](iter(values), attribute=attribute)


def picked_or_undefined(values: Any, /, **named: Any) -> list[Any]:
    """`map(attribute=...)` that gives Jinja's Undefined for a missing field, for a filter such as `map('default')`."""
    allow(len(values) * limits.ITEM_SIZE)
    return list(_stock_filter("map", values, **named))


def _join(values: Any, d: Any = "", attribute: Any = None) -> str:
    """The filter `join`. `d` is Jinja's name for the separator."""
    separator = to_text(d)
    allow(size_of(values) + len(values) * len(separator))
    return separator.join(map(to_text, _picked(values, attribute)))


def _sum(values: Any, attribute: Any = None, start: Any = 0) -> Any:
    """Adds up numbers or, where `start` is a list, joins lists."""
    values = _picked(values, attribute)
    if isinstance(start, list):
        for value in values:
            if not isinstance(value, list):
                raise ExpressionError(say("cannot add {0} to a list", described(value)))
        allow(size_of(values))
        return start + [item for part in values for item in part]
    for value in values:
        if not isinstance(value, int | float):
            raise ExpressionError(say("cannot add up {0}", described(value)), say("convert text with `| map('float')`"))
    return sum(values, start)


def _combine(*given: Any, recursive: bool = False) -> Any:
    """One mapping from several, or from lists of them. A later value wins."""
    combined: dict[Any, Any] = {}
    for each in chain.from_iterable(part if isinstance(part, list) else [part] for part in given):
        if not isinstance(each, dict):
            raise ExpressionError(say("`combine` takes mappings, not {0}", described(each)))
        allow(len(each) * limits.ITEM_SIZE)
        for key, value in each.items():
            key = matching_key(combined, key)
            goes_deeper = recursive and isinstance(value, dict) and isinstance(combined.get(key), dict)
            combined[key] = _combine(combined[key], value, recursive=True) if goes_deeper else value
    return bounded(combined)


def _zip(*lists: Any) -> list[list[Any]]:
    """The lists' first items together, then their second, and so on. As in Python, the shortest list ends it."""
    for each in lists:
        if not isinstance(each, list):
            raise ExpressionError(say("`zip` takes lists, not {0}", described(each)))
    allow(min(map(len, lists), default=0) * (len(lists) + 1) * limits.ITEM_SIZE)
    rows: list[list[Any]] = bounded([list(row) for row in zip(*lists, strict=False)])
    return rows


def _to_json(value: Any, indent: int | None = None) -> str:
    allow(size_of(value) * max(1, _width(indent or 0) // 2))
    return json.dumps(value, ensure_ascii=False, indent=indent)


def _from_json(text: str, default: Any = _NO_DEFAULT) -> Any:
    try:
        # Not strict, since a template or a model that writes JSON often leaves a line break within a string.
        return settled(
            json.loads(text.removeprefix("\ufeff"), parse_float=_finite, parse_constant=_finite, strict=False)
        )
    except Mismatch as mismatch:
        raise ExpressionError(f"the data in {described(text)} is {mismatch}") from None
    except (ValueError, RecursionError) as failure:
        if default is not _NO_DEFAULT:
            return default
        raise ExpressionError(say("{0} is not JSON: {1}", described(text), failure)) from None


def _finite(text: str) -> float | str:
    """Reads a decimal number of JSON text, and refuses NaN and infinity."""
    if not math.isfinite(float(text)):
        raise ValueError(f"{text} is not a number that JSON can hold")
    return exact_decimal(text)


def _has_affix(has: Function, text: str, affixes: Any, /, *bounds: int) -> Any:
    """`startswith` or `endswith`, which take a list of choices here where Python wants a tuple."""
    return has(text, tuple(affixes) if isinstance(affixes, list) else affixes, *bounds)


def _range(*bounds: int) -> list[int]:
    numbers = range(*bounds)
    if numbers[limits.REPEATS :]:  # `len` would overflow on a huge range
        raise ExpressionError(say("`range` would give more than the limit of {0:,} numbers", limits.REPEATS))
    most_digits = size_of(max(bounds, key=abs))
    allow(len(numbers) * (limits.ITEM_SIZE + most_digits))
    return list(numbers)


def default(value: Any, default_value: Any = "", boolean: bool = False) -> Any:
    """The filter `default`. It replaces null too and, with `boolean`, any value that is empty or false."""
    missing = value is None or isinstance(value, Undefined) or (boolean and not value)
    return default_value if missing else value


FILTERS: dict[str, Function] = {
    **{name: _text_filter(name) for name in _TEXT_FILTERS.split()},
    **{name: _guarded(name, partial(_stock_filter, name)) for name in _OTHER_FILTERS.split()},
    **{name: _guarded(name, partial(_in_order, name)) for name in ("max", "min", "sort")},
    **{name: _recase(getattr(str, name)) for name in ("capitalize", "lower", "upper")},
    "as_python": lambda value: modulo("%s", [value]),
    "attr": field,
    "combine": _combine,
    "count": len,
    "d": default,
    "date": dates.format_date,
    "date_add": dates.date_add,
    "default": default,
    "float": partial(_convert, float),
    "format": lambda text, /, *args, **named: modulo(to_text(text), named or list(args)),
    "from_csv": _guarded("from_csv", from_csv, prints=True),
    "from_json": _guarded("from_json", _from_json, prints=True),
    "groupby": _guarded("groupby", _grouped),
    "int": partial(_convert, int),
    "join": _join,
    "length": len,
    "pprint": partial(_to_json, indent=2),
    "regex_findall": _guarded("regex_findall", regex.regex_findall, prints=True),
    "regex_replace": _guarded("regex_replace", regex.regex_replace, prints=True),
    "regex_search": _guarded("regex_search", regex.regex_search, prints=True),
    "string": to_text,
    "sum": _sum,
    "to_csv": to_csv,
    "tojson": _to_json,
    "zip": _zip,
}
FUNCTIONS: dict[str, Function] = {
    "abs": abs,
    "all": lambda values: all(map(truth, values)),
    "any": lambda values: any(map(truth, values)),
    "float": FILTERS["float"],
    "int": FILTERS["int"],
    "len": len,
    "max": partial(_by_size, max),
    "min": partial(_by_size, min),
    "range": _range,
    "round": _guarded("round", round),
    "sorted": lambda values, reverse=False: _by_size(sorted, FILTERS["list"](values), reverse=reverse),
    "str": to_text,
    "sum": lambda values, start=0: _sum(values, start=start),
    "zip": _zip,
}
# For each comparison, the names of the tests that make it.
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
    **{kind: partial(is_of_kind, kind) for kind in FILE_KINDS},
    "divisibleby": lambda value, num: COMPARISONS["eq"](modulo(value + 0, num), 0),
    "even": lambda value: (value + 0) % 2 == 0,  # `+ 0` refuses text, for which `%` would format
    "odd": lambda value: (value + 0) % 2 == 1,
    "null": lambda value: value is None,
}
vars(_GUARDED).update(filters=FILTERS, tests=TESTS)

_TEXT_METHODS = (
    "capitalize casefold center count find index isalnum isalpha isdigit islower isnumeric isspace isupper "
    "ljust lower lstrip partition removeprefix removesuffix replace rfind rjust rpartition rsplit rstrip split "
    "splitlines strip title upper zfill"
)
METHODS: dict[tuple[type, str], Function] = {
    **{(str, name): _guarded(name, getattr(str, name)) for name in _TEXT_METHODS.split()},
    **{(dict, name): _guarded(name, getattr(dict, name)) for name in ("keys", "values")},
    (dict, "get"): _get,
    (dict, "items"): _items,
    (list, "count"): list.count,
    (list, "index"): list.index,
    (str, "format"): _Formatter().format,
    **{(str, name): partial(_has_affix, getattr(str, name)) for name in ("startswith", "endswith")},
    (str, "join"): lambda separator, values: _join(values, separator),
}
