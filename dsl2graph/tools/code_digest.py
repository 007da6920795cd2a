"""A digest of what a Python tool does. Where it has a source, that is the same on every version of Python."""

import dis
import inspect
import os
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache, partial
from hashlib import sha256
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from dsl2graph.settings import SECRET_NAME
from dsl2graph.tools.code_syntax import code_within, syntax_of

DEEPEST_DATA = 8

# A tool may keep its state in a list or a mapping, so each counts as it first was. It is held, so that its id lasts.
_first_seen: dict[int, tuple[object, str]] = {}


def code_digest(tool: Callable[..., Any]) -> str:
    """Changes with the function, and with the project's own functions, classes and data that it names.

    Comments, layout and docstrings do not count.
    """
    facts = "\n".join(_facts_of(tool, set(), is_the_tool=True))
    return sha256(facts.encode(errors="backslashreplace")).hexdigest()[:32]


def _facts_of(value: Any, seen: set[int], is_the_tool: bool = False) -> Iterator[str]:
    """Texts that describe a function, or whatever holds functions."""
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, FunctionType):
        is_a_wrapper = hasattr(value, "__wrapped__")  # whose `__module__` is that of what it wraps
        if (is_the_tool and not is_a_wrapper) or _is_own(value.__globals__.get("__name__")):
            yield from _facts_of_function(value, seen)
        yield from _facts_of(getattr(value, "__wrapped__", None), seen, is_the_tool)
    elif isinstance(value, partial):
        yield from _facts_of(value.func, seen, is_the_tool)
    elif isinstance(value, MethodType):
        yield from _facts_of(value.__func__, seen, is_the_tool)
        yield from _facts_of(type(value.__self__), seen)
    elif isinstance(value, type):
        for owner in value.__mro__:
            for name, member in sorted(vars(owner).items()) if _is_own(owner.__module__) else ():
                is_private = name.startswith("_") and not name.isupper()  # as is what Python and libraries add
                if not is_private or callable(member) or isinstance(member, staticmethod | classmethod):
                    yield from _facts_of_named(name, member, seen)
    elif isinstance(value, staticmethod | classmethod):
        yield from _facts_of(value.__func__, seen)
    elif hasattr(type(value), "cache_info"):  # a function under `cache`
        yield from _facts_of(value.__wrapped__, seen, is_the_tool)
    elif is_the_tool and callable(value):
        yield from _facts_of(type(value), seen)


def _facts_of_function(function: FunctionType, seen: set[int]) -> Iterator[str]:
    yield from map(_constant, [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()])
    if function.__code__.co_filename == "<string>" and function.__name__.startswith("__"):
        return  # Python wrote it, as for a dataclass
    yield from syntax_of(function.__code__) or _bytecode_of(function)
    names = sorted({name for code in code_within(function.__code__) for name in code.co_names})
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it has no value yet
            if isinstance(cell.cell_contents, FunctionType):
                yield from _facts_of(cell.cell_contents, seen)
    named = [function.__globals__.get(name) for name in names]
    modules = [vars(each) for each in named if isinstance(each, ModuleType) and _is_own(each.__name__)]
    for space in (function.__globals__, *modules):
        state = _rebound_in(space) | _rebound_by(function.__code__)
        for name in filter(space.__contains__, names):
            if name not in state:
                yield from _facts_of_named(name, space[name], seen)


def _rebound_in(space: dict[str, Any]) -> set[str]:
    """The names that a module's functions assign to, which hold state."""
    functions = [inspect.unwrap(each) for each in list(space.values()) if isinstance(each, FunctionType)]
    own = [each for each in functions if getattr(each, "__globals__", None) is space]
    return {name for function in own for name in _rebound_by(function.__code__)}


@lru_cache(4096)
def _rebound_by(code: CodeType) -> set[str]:
    steps = (step for each in code_within(code) for step in dis.get_instructions(each))
    return {step.argval for step in steps if step.opname == "STORE_GLOBAL"}


def _facts_of_named(name: str, value: Any, seen: set[int]) -> Iterator[str]:
    if name.startswith("__annotate"):  # from Python 3.14, a class's annotations are a function
        return
    if not name.startswith("__") and not SECRET_NAME.search(name):  # a new key is no new code
        yield from filter(None, [_as_first_seen(value)])
    yield from _facts_of(value, seen)


def _as_first_seen(value: Any) -> str:
    """A text for plain data, or for a table of pandas'."""
    is_a_table = type(value).__name__ in ("DataFrame", "Series") and hasattr(value, "to_csv")
    if not is_a_table and not isinstance(value, list | dict | set):
        return _constant(value)
    if id(value) not in _first_seen:
        text = value.to_csv() if is_a_table else _constant(_frozen(value))
        _first_seen[id(value)] = value, sha256(text.encode(errors="backslashreplace")).hexdigest()
    return _first_seen[id(value)][1]


def _frozen(value: Any, depth: int = DEEPEST_DATA) -> Any:
    """Lists, mappings and sets as constants, without any keys that they hold."""
    if not depth:  # it may hold itself
        return None
    if isinstance(value, dict):
        pairs = [(key, each) for key, each in list(value.items()) if not SECRET_NAME.search(str(key))]
        return tuple((key, _frozen(each, depth - 1)) for key, each in pairs)
    if isinstance(value, list | tuple):
        return tuple(_frozen(each, depth - 1) for each in value)
    return frozenset(value) if isinstance(value, set) else value


def _bytecode_of(function: FunctionType) -> Iterator[str]:
    """What describes a function that has no source, as one typed at a prompt. It differs between Python's versions."""
    for code in code_within(function.__code__):
        yield code.co_code.hex()
        yield " ".join(code.co_names)
        yield from (_constant(each) for each in code.co_consts if each is None or each != function.__doc__)


def _constant(value: Any) -> str:
    """A value as text. One that can change, such as a list, is left out."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(_constant, value))}]"
    if isinstance(value, frozenset):
        return repr(sorted(map(_constant, value)))
    is_plain = isinstance(value, str | bytes | int | float) or type(value).__name__ == "Decimal"
    return repr(value) if is_plain else ""


def _is_own(module: str | None) -> bool:
    """Whether a module is the user's, and not Python's or a library's."""
    package = (module or "").partition(".")[0]
    if package in sys.stdlib_module_names or package == "dsl2graph":
        return False
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    return not file.startswith(_library_folders())


@cache
def _library_folders() -> tuple[str, ...]:
    return tuple(sysconfig.get_path(name) + os.sep for name in ("purelib", "platlib"))
