"""A digest of what a Python tool does. Where it has a source, that is the same on every version of Python."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from hashlib import sha256
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

from dsl2graph.settings import SECRET_NAME
from dsl2graph.tools.bound_data import data_bound_to, getter_of
from dsl2graph.tools.code_syntax import (
    PASSING,
    assignments_around,
    code_within,
    globals_read_by,
    is_generated,
    is_own,
    notebook_cells,
    syntax_of,
)

_FILE_NAME = re.compile(r"[^\n*?<>|]{1,250}\.(?!log$)\w{1,8}")

Fact = str | Path  # a path is that of a file which the code may read


class ToolCode:
    """A tool's function, with the project's own functions, classes and data that it names."""

    def __init__(self, tool: Callable[..., Any]) -> None:
        self._tool = tool
        self._read()

    @property
    def digest(self) -> str:
        """Changes with any of those. Comments, layout and docstrings do not count."""
        if self._cell_count != len(notebook_cells()):  # a cell may have given its data a new value
            self._read()
        return self._digest

    def _read(self) -> None:
        self._cell_count = len(notebook_cells())
        facts = list(_facts_of(self._tool, set(), is_the_tool=True))
        texts = "\n".join(each for each in facts if isinstance(each, str))
        self._digest = sha256(texts.encode(errors="backslashreplace")).hexdigest()[:32]
        self.files = {each for each in facts if isinstance(each, Path)}


def _facts_of(value: Any, seen: set[int], is_the_tool: bool = False) -> Iterator[Fact]:
    """Texts that describe a function, or whatever holds functions."""
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, FunctionType):
        is_a_wrapper = hasattr(value, "__wrapped__")  # whose `__module__` is that of what it wraps
        if (is_the_tool and not is_a_wrapper) or is_own(value.__globals__.get("__name__")):
            yield from _facts_of_function(value, seen)
        yield from _facts_of(getattr(value, "__wrapped__", None), seen, is_the_tool)
    elif isinstance(value, partial):
        yield from data_bound_to(value)
        yield from _facts_of(value.func, seen, is_the_tool)
    elif isinstance(value, MethodType):
        yield from _facts_of(value.__func__, seen, is_the_tool)
        yield from _facts_of_object(value.__self__, seen)
    elif isinstance(value, type):
        for owner in value.__mro__:
            for name, member in sorted(vars(owner).items()) if is_own(owner.__module__) else ():
                yield from _facts_of_named(name, member, seen)
    elif isinstance(value, staticmethod | classmethod):
        yield from _facts_of(value.__func__, seen)
    elif isinstance(value, property | cached_property):
        yield from _facts_of(getter_of(value), seen)
    elif hasattr(type(value), "cache_info"):  # a function under `cache`
        yield from _facts_of(value.__wrapped__, seen, is_the_tool)
    elif is_the_tool and callable(value):
        yield from _facts_of_object(value, seen)


def _facts_of_object(value: Any, seen: set[int]) -> Iterator[Fact]:
    """Its class, and the data that it was set up with."""
    yield from _facts_of(type(value), seen)
    if is_own(type(value).__module__):
        yield from data_bound_to(value)


def _facts_of_function(function: FunctionType, seen: set[int]) -> Iterator[Fact]:
    yield from map(_constant, [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()])
    if is_generated(function):
        return
    yield from syntax_of(function.__code__) or _bytecode_of(function)
    names = sorted({name for code in code_within(function.__code__) for name in code.co_names})
    yield from data_bound_to(function)
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it has no value yet
            if isinstance(cell.cell_contents, FunctionType):
                yield from _facts_of(cell.cell_contents, seen)
    named = [function.__globals__.get(name) for name in names]
    modules = [vars(each) for each in named if isinstance(each, ModuleType) and is_own(each.__name__)]
    yield from _files_among([each for code in code_within(function.__code__) for each in code.co_consts], function)
    yield from _facts_of_globals(function, seen)
    for space in modules:
        for name in filter(space.__contains__, names):
            yield from _facts_of_named(name, space[name], seen)


def _facts_of_globals(function: FunctionType, seen: set[int]) -> Iterator[Fact]:
    """Data counts by the statements that make it, since its value may be the tool's state."""
    space = function.__globals__
    assignments = assignments_around(function)
    wanted = sorted(globals_read_by(function.__code__))
    for name in wanted:  # which grows
        if name not in space or (SECRET_NAME.search(name) and not callable(space[name])):
            continue
        own = assignments.get(name, [])
        for assignment in own:
            yield assignment.text
            yield from _files_among(assignment.literals, function)
            wanted += sorted(assignment.names.difference(wanted))
        if not any(PASSING.search(each.text) for each in own):
            yield from _facts_of_named(name, space[name], seen)


def _files_among(literals: Iterable[Any], function: FunctionType) -> Iterator[Path]:
    """Each text that may name a file, from the current directory and from the function's."""
    for text in literals:
        if isinstance(text, str) and _FILE_NAME.fullmatch(text):
            yield Path(text)
            yield Path(function.__code__.co_filename).parent / text


def _facts_of_named(name: str, value: Any, seen: set[int]) -> Iterator[Fact]:
    if name.startswith("__annotate"):  # from Python 3.14, a class's annotations are a function
        return
    if name.isupper() and not SECRET_NAME.search(name):  # a new key is no new code
        yield _constant(value)
    yield from _facts_of(value, seen)


def _bytecode_of(function: FunctionType) -> Iterator[str]:
    """What describes a function that has no source, as one typed at a prompt. It differs between Python's versions."""
    for code in code_within(function.__code__):
        yield code.co_code.hex()
        yield " ".join(code.co_names)
        yield from (_constant(each) for each in code.co_consts if each is None or each != function.__doc__)


def _constant(value: Any) -> str:
    """A value as text. One that can change, such as a list, may be the tool's state, and so is left out."""
    if isinstance(value, tuple):
        return repr([_constant(each) for each in value])
    if isinstance(value, frozenset):
        return repr(sorted(map(_constant, value)))
    is_plain = isinstance(value, str | bytes | int | float) or type(value).__name__ == "Decimal"
    return repr(value) if is_plain else ""
