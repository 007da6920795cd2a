"""Finding the files that a tool's own code uses, from Python's audit events. A row's result rests on them."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from dsl2graph.core.sources import Source, note, stamp_of

LONGEST_PATH = 1000

_EVENTS = frozenset({"open", "os.rename", "os.listdir", "os.scandir", "sqlite3.connect"})
# Where the files of Python, of this package and of the system are.
_NOT_DATA = [
    os.path.realpath(each) for each in (sys.prefix, sys.base_prefix, Path(__file__).parents[1], "/proc", "/dev")
]


@dataclass
class _Touched:
    """The absolute paths that one call has used."""

    acts: bool
    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    listed: set[str] = field(default_factory=set)

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            path, _, flags = arguments
            paths = self.written if flags & (os.O_WRONLY | os.O_RDWR) else self.read
        elif event == "os.rename":
            path = arguments[1]
            paths = self.written
        elif event == "sqlite3.connect":
            path = str(arguments[0]).removeprefix("file:").partition("?")[0]
            paths = self.written if self.acts else self.read
            paths.add(os.path.abspath(f"{path}-wal"))  # which holds its latest changes
        else:
            path = arguments[0]
            paths = self.listed
        with suppress(TypeError, OSError):  # such as a file's number
            paths.add(os.path.abspath(os.fsdecode(path)))


_touched = ContextVar[_Touched | None]("touched", default=None)


@contextmanager
def noting_opened_files(root: Path, named: Iterable[object], acts: bool) -> Iterator[None]:
    """Tells the current run of the files that a call uses within the block.

    A file may also be read unheard, as by another program or at an import. So each that is `named` counts too.
    """
    _start_listening()
    touched = _Touched(acts)
    token = _touched.set(touched)
    try:
        yield
    finally:
        _touched.reset(token)
        paths = [each for each in named if isinstance(each, str | Path) and len(str(each)) < LONGEST_PATH]
        touched.read.update(os.path.abspath(each) for each in paths if os.path.isfile(each))
        for source in _sources_in(touched, root):
            note(source)


@cache
def _start_listening() -> None:
    """Adds the hook, which cannot be removed. So only a process that runs a batch with such a tool has it."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS:
            touched = _touched.get()
            if touched:
                touched.hear(event, arguments)

    sys.addaudithook(hook)


def _sources_in(touched: _Touched, root: Path) -> Iterator[Source]:
    written = touched.written.copy()  # a call that has timed out may still be adding to these
    for name in _names_of(written, root):
        yield Source("written", name)
    for name in _names_of(touched.read - written, root):
        if not (root / name).is_dir():
            yield Source("file", name, stamp_of("file", root / name, ""), is_inferred=True)
    # An import lists the folders of Python's path, and the batch itself writes into the workspace.
    changing = {str(root), *map(os.path.abspath, sys.path), *map(os.path.dirname, written)}
    for name in _names_of(touched.listed - changing, root):
        yield Source("listing", name, stamp_of("listing", root / name, "*"), "*", is_inferred=True)


def _names_of(paths: Iterable[str], root: Path) -> Iterator[str]:
    """The names of those that hold the user's data: from the workspace if they are in it, and otherwise whole."""
    for path in sorted(paths):
        place = Path(os.path.realpath(path))
        is_inside = place.is_relative_to(root)
        name = place.relative_to(root) if is_inside else place
        is_hidden = any(part.startswith(".") for part in name.parts)
        is_code = name.suffix in (".py", ".pyc") or not {"site-packages", "__pycache__"}.isdisjoint(name.parts)
        is_the_systems = not is_inside and any(place.is_relative_to(each) for each in _NOT_DATA)
        if not (is_hidden or is_code or is_the_systems):
            yield name.as_posix()
