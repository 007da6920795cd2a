"""What a run's result rests on besides its inputs and its workflow: the files that it read, and its tools' code."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Literal, NamedTuple

LARGEST_HASHED = 20_000_000  # bytes; a larger file counts by its size and time
MISSING = "missing"

# A `listing` is the names that match a pattern, and a `folder` is those files with their sizes and times.
FileKind = Literal["file", "listing", "folder"]


class Source(NamedTuple):
    """One thing that a run used, as it was then."""

    kind: FileKind | Literal["written", "tool", "failed tool"]
    name: str  # a tool's, or a path from the workspace
    stamp: str = ""  # changes when the thing does
    pattern: str = ""  # of a listing or a folder
    is_remote: bool = False  # a worker read it, so it may be on that machine alone
    is_inferred: bool = False  # a Python tool opened or named it, so it may only be that tool's cache or journal


class Listener(NamedTuple):
    """What hears of a run's sources."""

    hear: Callable[[Source], None]
    root: Path  # of the workspace


# Set for a batch's row. Nobody else looks at sources, so no other run pays for their stamps.
on_source = ContextVar[Listener | None]("on_source", default=None)


@contextmanager
def sources_going_to(hear: Callable[[Source], None] | None, root: Path) -> Iterator[None]:
    """Has `hear` told of all that is used within the block."""
    token = on_source.set(Listener(hear, root) if hear else None)
    try:
        yield
    finally:
        on_source.reset(token)


def note(source: Source) -> None:
    """Tells the current run that it has used something."""
    listener = on_source.get()
    if listener:
        listener.hear(source)


def note_reading(kind: FileKind, root: Path, place: Path, pattern: str = "") -> None:
    """Tells the current run that it reads a place in the workspace."""
    if on_source.get() and not (kind == "file" and place.is_dir()):
        note(Source(kind, place.relative_to(root).as_posix(), stamp_of(kind, place, pattern), pattern))


def stamp_of(kind: str, place: Path, pattern: str) -> str:
    """A text that changes with a file, a listing or a folder."""
    try:
        if kind == "file":
            return _file_stamp(place, *_size_and_time(place))
        paths = sorted(each.relative_to(place) for each in place.glob(_in_any_case(pattern)) if each.is_file())
        shown = [each for each in paths if not any(name.startswith(".") for name in each.parts)]
        facts = [(each.as_posix(), _size_and_time(place / each) if kind == "folder" else None) for each in shown]
    except (OSError, ValueError):
        return MISSING
    return sha256(ascii(facts).encode()).hexdigest()[:32]


def _in_any_case(pattern: str) -> str:
    """A pattern that ignores letter case, as `file.list` does. What is in brackets stays."""
    return re.sub(r"(\[.*?\])|[a-z]", lambda found: found[1] or f"[{found[0]}{found[0].upper()}]", pattern)


def _size_and_time(place: Path) -> tuple[int, int]:
    status = place.stat()
    return status.st_size, status.st_mtime_ns


@lru_cache(maxsize=256)
def _file_stamp(place: Path, size: int, time: int) -> str:
    if size > LARGEST_HASHED or not place.is_file():
        return f"{size} {time}"
    return sha256(place.read_bytes()).hexdigest()[:32]
