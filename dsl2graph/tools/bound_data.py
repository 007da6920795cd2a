"""The data that a tool was set up with: a closure, defaults, a partial's arguments, or an object's attributes.

`make_tool(rate=0.2)` is another tool than `make_tool(rate=0.1)`, though their code is the same. What that code changes
is its state, and is left out. So is what is new in each process, and so are secrets, since a new key is no new tool.
"""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cached_property, partial
from pathlib import PurePath
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

from dsl2graph.settings import SECRET_NAME
from dsl2graph.tools.code_syntax import code_within, is_generated, is_own, names_changed_by, passing_names_around

_PLAIN = str | bytes | int | float | Decimal | date | time | timedelta | Enum | PurePath | None


def data_bound_to(holder: Any) -> Iterator[str]:
    """Texts that describe the data of a function, a partial or any other object."""
    if isinstance(holder, FunctionType):
        values = _closure_of(holder) | _defaults_of(holder)
        functions = [holder, *(each for each in values.values() if isinstance(each, FunctionType))]
        values = _without_state(values, [each.__code__ for each in functions])
    elif isinstance(holder, partial):
        values = _arguments_of(holder)
        changed = names_changed_by(holder.func.__code__) if isinstance(holder.func, FunctionType) else set()
        values = {name: each for name, each in values.items() if name not in changed or isinstance(each, _PLAIN)}
    else:
        used = {name for code in _methods_of(type(holder)) for each in code_within(code) for name in each.co_names}
        values = {name: each for name, each in _attributes_of(holder).items() if name in used}
    for name in sorted(values):
        text = _text_of(name, values[name], set())
        if text:
            yield f"{name}={text}"


def getter_of(member: Any) -> Any:
    """The function behind a property. Any other member of a class is returned as it is."""
    if isinstance(member, property):
        return member.fget
    return member.func if isinstance(member, cached_property) else member


def _without_state(values: dict[str, Any], codes: list[CodeType]) -> dict[str, Any]:
    """The values, less those that this code changes and those that are new in each process."""
    state = {name for code in codes for name in names_changed_by(code) | passing_names_around(code)}
    return {name: value for name, value in values.items() if name not in state}


def _attributes_of(holder: object) -> dict[str, Any]:
    """An object's attributes, less its state and what its properties have cached."""
    kind = type(holder)
    values = getattr(holder, "__dict__", {})
    values = {name: each for name, each in values.items() if not isinstance(getattr(kind, name, None), cached_property)}
    return _without_state(values, _methods_of(kind))


def _closure_of(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has no value yet
            values[name] = cell.cell_contents
    return values


def _defaults_of(function: FunctionType) -> dict[str, Any]:
    """The defaults that could be state. Any other counts as a part of the code."""
    code = function.__code__
    names = code.co_varnames[: code.co_argcount]
    of_the_last = zip(reversed(names), reversed(function.__defaults__ or ()), strict=False)
    defaults = dict(of_the_last) | (function.__kwdefaults__ or {})
    return {name: each for name, each in defaults.items() if isinstance(each, list | dict | set)}


def _arguments_of(call: "partial[Any]") -> dict[str, Any]:
    try:
        return inspect.signature(call.func).bind_partial(*call.args, **call.keywords).arguments
    except (TypeError, ValueError):  # such as a function in C
        return {}


def _methods_of(kind: type) -> list[CodeType]:
    """The code of a class's methods and properties, but for those that set an object up."""
    owners = [each for each in kind.__mro__ if is_own(each.__module__)]
    members = [getter_of(member) for owner in owners for member in vars(owner).values()]
    methods = [inspect.unwrap(each) for each in members if isinstance(each, FunctionType)]
    written = [each for each in methods if not is_generated(each)]
    return [each.__code__ for each in written if not each.__name__.startswith(("__init__", "__post_init__", "set_"))]


def _text_of(name: Any, value: Any, seen: set[int]) -> str:
    """Data as text. That is empty for a secret, and for what is no data, such as a client."""
    if isinstance(name, str) and not isinstance(value, int | float | Decimal) and SECRET_NAME.search(name):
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
    if _is_a_record(value):
        attributes = sorted(_attributes_of(value).items())
        return "(" + ",".join(f"{key}={_text_of(key, each, seen)}" for key, each in attributes) + ")"
    return ""


def _is_a_record(value: Any) -> bool:
    """Whether an object is there to hold data, as one with a tool's settings is."""
    kind = type(value)
    if is_own(kind.__module__):
        return is_dataclass(kind) or hasattr(kind, "model_validate")  # the second is a model of Pydantic's
    return kind is SimpleNamespace
