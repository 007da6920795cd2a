"""A loaded function's syntax, and that of the data which it names, in a form that no version of Python changes."""

import ast
import dis
import linecache
import os
import re
import sys
import sysconfig
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from types import CodeType, FunctionType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

PASSING = re.compile(  # in the text of code that gives something new in each process
    r"(attr|id)='(now|utcnow|today|time|time_ns|monotonic|perf_counter|uuid\d|token_(hex|urlsafe|bytes)|getpid"
    r"|mk[ds]temp|(Named)?Temporary(Directory|File))'"
)

_SAY_NOTHING = {"ctx", "kind", "type_comment", "annotation", "returns"}  # fields, about what the code does
_CHANGERS = {"append", "appendleft", "extend", "insert", "add", "update", "setdefault", "sort"}  # methods
_CHANGERS |= {"pop", "popitem", "remove", "discard", "clear"}
_DEFINITIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef


class Assignment(NamedTuple):
    """A statement at the top of a module that gives a name its value, or changes an item of it."""

    text: str
    names: set[str]  # that it reads
    literals: set[str]


Assignments = dict[str, list[Assignment]]  # by name
_as_loaded = WeakKeyDictionary[FunctionType, Assignments]()  # so the answer outlasts an edit to the file


def is_own(module: str | None) -> bool:
    """Whether a module is the user's, and not Python's or a library's."""
    package = (module or "").partition(".")[0]
    if package in sys.stdlib_module_names or package == "dsl2graph":
        return False
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    return not file.startswith(_library_folders())


@cache
def _library_folders() -> tuple[str, ...]:
    return tuple(sysconfig.get_path(name) + os.sep for name in ("purelib", "platlib"))


def is_generated(function: FunctionType) -> bool:
    """Whether Python wrote a method, as for a dataclass."""
    return function.__code__.co_filename == "<string>" and function.__name__.startswith("__")


def notebook_cells() -> Sequence[str]:
    """The cells that have run, if this is a notebook."""
    cells: Sequence[str] = getattr(sys.modules.get("__main__"), "_ih", ())
    return cells


def assignments_around(function: FunctionType) -> Assignments:
    """The assignments of a function's module. In a notebook, each name has those since it was last given a value."""
    cells = notebook_cells()
    if cells and function.__globals__.get("_ih") is cells:
        found: Assignments = {}
        for cell in cells:
            assigned, replaced = _assignments_in(cell)
            found |= {name: each if name in replaced else found.get(name, []) + each for name, each in assigned.items()}
        return found
    if function not in _as_loaded:
        linecache.checkcache(function.__code__.co_filename)
        _as_loaded[function], _ = _assignments_in("".join(linecache.getlines(function.__code__.co_filename)))
    return _as_loaded[function]


@lru_cache(16)
def _statements_in(source: str) -> list[ast.stmt]:
    """Those at the top of a text. There are none if it is not Python."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source).body
    except (SyntaxError, ValueError):
        return []


@lru_cache(1024)
def _assignments_in(source: str) -> tuple[Assignments, set[str]]:
    """The assignments in a text, and the names to which it gives a whole value."""
    found = defaultdict(list)
    replaced = set()
    for statement in _statements_in(source):
        nodes = [] if isinstance(statement, _DEFINITIONS) else list(ast.walk(statement))
        targets = [each for each in nodes if isinstance(getattr(each, "ctx", None), ast.Store)]
        if not targets:
            continue
        names = {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load)}
        literals = {each.value for each in nodes if isinstance(each, ast.Constant) and isinstance(each.value, str)}
        assignment = Assignment(_text_of(statement), names, literals)
        for target in targets:
            if isinstance(target, ast.Name) and not isinstance(statement, ast.AugAssign):
                replaced.add(target.id)
            while isinstance(target, ast.Subscript | ast.Attribute):
                target = target.value
            if isinstance(target, ast.Name):
                found[target.id].append(assignment)
    return found, replaced


@lru_cache(4096)
def syntax_of(code: CodeType) -> list[str]:
    """Texts that describe a function. There are none unless its file still holds the very code that was loaded."""
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return [_text_of([parameters, each.body]) for each in _trees_of(code)]


@lru_cache(4096)
def names_changed_by(code: CodeType) -> set[str]:
    """The variables and attributes that a function assigns to or changes in place. With no source, all that it has."""
    trees = _trees_of(code)
    if not trees:
        return {*code.co_names, *code.co_freevars, *code.co_varnames}
    names = set()
    for node in (each for tree in trees for each in ast.walk(tree)):
        is_assigned = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
        if not is_assigned and not (isinstance(node, ast.Attribute) and node.attr in _CHANGERS):
            continue
        while isinstance(node, ast.Subscript | ast.Attribute):
            if isinstance(node, ast.Attribute):
                names.add(node.attr)
            node = node.value
        if isinstance(node, ast.Name):
            names.add(node.id)
    return names


@lru_cache(4096)
def passing_names_around(code: CodeType) -> set[str]:
    """The variables and attributes to which a function's factory or class gives such as the time or a temporary path.

    One that also rests on a parameter, as `now() - timedelta(days)` does, is not among them.
    """
    statements = _statements_in("".join(linecache.getlines(code.co_filename)))
    around = [each for each in statements if each.lineno <= code.co_firstlineno <= (each.end_lineno or 0)]
    nodes = [node for each in around for node in ast.walk(each)]
    parameters = {each.arg for each in nodes if isinstance(each, ast.arg)} - {"self"}
    passing: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            read = _names_in(node.value, ast.Load)
            if (read & passing or PASSING.search(_text_of(node.value))) and not read & parameters:
                passing |= _names_in(node, ast.Store)
    return passing


def _names_in(tree: ast.AST, use: type[ast.expr_context]) -> set[str]:
    """The variables and attributes that are read, or that are assigned to."""
    nodes = [each for each in ast.walk(tree) if isinstance(each, ast.Name | ast.Attribute)]
    return {each.id if isinstance(each, ast.Name) else each.attr for each in nodes if isinstance(each.ctx, use)}


@lru_cache(4096)  # so the answer outlasts an edit to the file
def _trees_of(code: CodeType) -> list[Function]:
    """The functions that start on a loaded function's line, if its file still holds that very code."""
    linecache.checkcache(code.co_filename)
    compiled, functions = _read("".join(linecache.getlines(code.co_filename)))
    return functions.get(code.co_firstlineno, []) if code in compiled else []


def code_within(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of all the functions and classes in it."""
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from code_within(each)


@lru_cache(4096)
def globals_read_by(code: CodeType) -> set[str]:
    steps = (step for each in code_within(code) for step in dis.get_instructions(each))
    return {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}


@lru_cache(16)
def _read(source: str) -> tuple[set[CodeType], dict[int, list[Function]]]:
    """All the code that a file compiles to, and its functions by their first line."""
    try:
        with warnings.catch_warnings(action="ignore"):  # its import has given them
            tree = ast.parse(source)
            compiled = compile(tree, "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):  # it is being edited
        return set(), {}
    functions = defaultdict(list)
    for node in ast.walk(tree):
        if isinstance(node, Function):
            decorators = [] if isinstance(node, ast.Lambda) else node.decorator_list
            first = decorators[0] if decorators else node
            functions[first.lineno].append(node)
    return set(code_within(compiled)), functions


def _text_of(part: Any) -> str:
    """A part of a syntax tree as text. Empty fields are left out, since each version of Python adds some."""
    if isinstance(part, list):
        return f"[{', '.join(_text_of(each) for each in part if not _is_a_docstring(each))}]"
    if isinstance(part, ast.Constant):
        return ascii(part.value)
    if isinstance(part, ast.JoinedStr):  # some versions put empty texts into an f-string
        return "f" + _text_of([each for each in part.values if not (isinstance(each, ast.Constant) and not each.value)])
    if isinstance(part, ast.AST):
        fields = [(name, value) for name, value in ast.iter_fields(part) if name not in _SAY_NOTHING]
        shown = [f"{name}={_text_of(value)}" for name, value in fields if value not in (None, [])]
        return f"{type(part).__name__}({', '.join(shown)})"
    return ascii(part)


def _is_a_docstring(part: Any) -> bool:
    return isinstance(part, ast.Expr) and isinstance(part.value, ast.Constant)
