"""The data that a tool was set up with: a closure's values, a partial's arguments, or an object's attributes.

`make_tool(rate=0.2)` is another tool than `make_tool(rate=0.1)`, though their code is the same. What that code changes
is its state, and is left out. So are secrets, since a new key is no new tool.
"""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType
from typing import Any

from dsl2graph.settings import SECRET_NAME
from dsl2graph.tools.code_syntax import code_within, names_changed_by

_PLAIN = str | bytes | int | float | Decimal | date | time | timedelta | Enum | PurePath | None


def data_bound_to(holder: Any) -> Iterator[str]:
    """Texts that describe the data of a function, a partial or any other object."""
    if isinstance(holder, FunctionType):
        values = _closure_of(holder)
        codes = [holder.__code__]
    elif isinstance(holder, partial):
        values = _arguments_of(holder)
        codes = [holder.func.__code__] if isinstance(holder.func, FunctionType) else []
    else:
        codes = _methods_of(holder)
        used = {name for code in codes for inner in code_within(code) for name in inner.co_names}
        values = {name: value for name, value in getattr(holder, "__dict__", {}).items() if name in used}
    state = {name for code in codes for name in names_changed_by(code)}
    for name in sorted(values.keys() - state):
        text = _text_of(name, values[name], set())
        if text:
            yield f"{name}={text}"


def _closure_of(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has no value yet
            values[name] = cell.cell_contents
    return values


def _arguments_of(call: "partial[Any]") -> dict[str, Any]:
    try:
        return inspect.signature(call.func).bind_partial(*call.args, **call.keywords).arguments
    except (TypeError, ValueError):  # such as a function in C
        return {}


def _methods_of(holder: object) -> list[CodeType]:
    """The code of an object's methods, but for those that set it up."""
    members = [member for owner in type(holder).__mro__ for member in vars(owner).values()]
    methods = [inspect.unwrap(each) for each in members if isinstance(each, FunctionType)]
    return [each.__code__ for each in methods if each.__name__ not in ("__init__", "__post_init__")]


def _text_of(name: Any, value: Any, seen: set[int]) -> str:
    """Data as text. That is empty for a secret, and for what is no data, such as a client."""
    if isinstance(name, str) and SECRET_NAME.search(name):
        return ""
    if isinstance(value, _PLAIN):
        return ascii(value)
    if id(value) in seen:  # it may hold itself
        return ""
    seen.add(id(value))
    if isinstance(value, dict):
        items = [(_text_of("", key, seen), _text_of(key, each, seen)) for key, each in list(value.items())]
        return "{" + ",".join(f"{key}:{text}" for key, text in sorted(items)) + "}"
    if isinstance(value, list | tuple | set | frozenset):
        texts = [_text_of("", each, seen) for each in list(value)]
        return "[" + ",".join(texts if isinstance(value, list | tuple) else sorted(texts)) + "]"
    return ""
