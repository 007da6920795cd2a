"""Finding the files that a tool's own code uses, from Python's audit events.

A row's result rests on those that it reads, and a run may offer those that it writes.
"""

import os
import stat
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from dsl2graph.core.run_files import current_files
from dsl2graph.core.sources import Source, note, stamp_of

LONGEST_PATH = 1000  # characters

_EVENTS = frozenset({"open", "os.rename", "os.listdir", "os.scandir", "sqlite3.connect", "subprocess.Popen"})
# Where the files of Python, of this package and of the system are.
_NOT_DATA = [
    os.path.realpath(each) for each in (sys.prefix, sys.base_prefix, Path(__file__).parents[1], "/proc", "/dev")
]


@dataclass(eq=False)
class Touched:
    """The absolute paths that one call has used."""

    acts: bool
    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    replaced: set[str] = field(default_factory=set)  # those of `written` that it wrote whole
    listed: set[str] = field(default_factory=set)
    # The arguments of other programs, which may be paths. Each has the state of its file when it was first passed.
    passed: dict[str, tuple[int, int] | None] = field(default_factory=dict)

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        match event, arguments:
            case "open", (path, _, flags):
                _add(path, self.written if flags & (os.O_WRONLY | os.O_RDWR) else self.read)
                if flags & (os.O_TRUNC | os.O_EXCL):
                    _add(path, self.replaced)
            case "os.rename", (_, path, *_):
                _add(path, self.written)
                _add(path, self.replaced)
            case "sqlite3.connect", (database,):
                path = str(database).removeprefix("file:").partition("?")[0]
                for each in (path, f"{path}-wal"):  # the second holds its latest changes
                    _add(each, self.written if self.acts else self.read)
            case "subprocess.Popen", (_, command, folder, _):
                for path in _paths_in(command, folder):
                    self.passed.setdefault(path, _state_of(path))
            case _:
                _add(arguments[0], self.listed)

    def settle_passed(self) -> None:
        """Counts each file that a program was given as written if it has changed since, and otherwise as read."""
        for path, before in self.passed.copy().items():
            if _state_of(path) != before:
                self.written.add(path)
                self.replaced.add(path)
            elif before:
                self.read.add(path)


def _paths_in(command: Any, folder: Any) -> set[str]:
    """A command's arguments as paths, each whole and word by word, since a shell and Windows take one text."""
    paths: set[str] = set()
    with suppress(TypeError, ValueError):  # which starting the program will report
        texts = [command] if isinstance(command, str) else [os.fsdecode(each) for each in command[1:]]
        for word in {*texts, *" ".join(texts).split()}:
            _add(os.path.join(os.fsdecode(folder or ""), word.strip("\"'")), paths)
    return paths


def _state_of(path: str) -> tuple[int, int] | None:
    """A file's time and size, or None if there is no such file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return (status.st_mtime_ns, status.st_size) if stat.S_ISREG(status.st_mode) else None


def _add(path: Any, paths: set[str]) -> None:
    with suppress(TypeError, OSError, ValueError):  # such as a file's number
        paths.add(os.path.abspath(os.fsdecode(path)))


_of_this_call = ContextVar[tuple[Touched, ...]]("touched", default=())
_of_all_rows: set[Touched] = set()  # for each call of a row that is under way: what other threads do meanwhile


@contextmanager
def touched_files(acts: bool) -> Iterator[Touched]:
    """Gives what hears of the files that are used within the block."""
    _start_listening()
    touched = Touched(acts)
    token = _of_this_call.set((*_of_this_call.get(), touched))
    try:
        yield touched
    finally:
        _of_this_call.reset(token)
        touched.settle_passed()


@contextmanager
def noting_opened_files(root: Path, named: Iterable[object], acts: bool) -> Iterator[None]:
    """Tells the current run of the files that a call uses within the block.

    A file may also be read unheard, as by another program or at an import. So each that is `named` counts too.
    """
    overheard = Touched(acts)
    _of_all_rows.add(overheard)
    try:
        with touched_files(acts) as touched:
            yield
    finally:
        _of_all_rows.remove(overheard)
        overheard.settle_passed()
        # Another thread may work for somebody else, so its write hides no file that this call has read itself.
        touched.written |= overheard.written - touched.read
        touched.read |= overheard.read
        touched.listed |= overheard.listed
        paths = [each for each in named if isinstance(each, str | Path) and len(str(each)) < LONGEST_PATH]
        touched.read.update(os.path.abspath(each) for each in paths if os.path.isfile(each))
        for source in _sources_in(touched, root):
            note(source)


@cache
def _start_listening() -> None:
    """Adds the hook, which cannot be removed. So only a process that needs it has it."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS:
            for touched in _listeners():
                touched.hear(event, arguments)

    sys.addaudithook(hook)


def _listeners() -> tuple[Touched, ...]:
    """Who hears of what this thread does. One of the user's that runs no step, as in a pool, may work for any row."""
    if _of_all_rows and current_files.get() is None:
        thread = threading.current_thread()
        if thread is not threading.main_thread() and not thread.name.startswith("dsl2graph"):
            return tuple(_of_all_rows)
    return _of_this_call.get()


def _sources_in(touched: Touched, root: Path) -> Iterator[Source]:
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
