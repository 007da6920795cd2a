"""Which paths the built-in tools may touch.

Windows' rules apply on every system, so that a workflow behaves the same on each.
"""

import os
import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any

from dsl2graph.core import copies
from dsl2graph.core.files import OutsideWorkspace, write_atomically
from dsl2graph.core.run_files import current_writes, is_foreign, keep_file
from dsl2graph.core.sources import Source, note, note_reading
from dsl2graph.core.written_files import Written
from dsl2graph.errors import CallError, printable
from dsl2graph.settings import FILE_NAME, STATE_FOLDER, Project, settings_file
from dsl2graph.tools.builtin.served import is_served
from dsl2graph.wording import joined, say

_PRIVATE = re.compile(rf"/({re.escape(STATE_FOLDER)}|\.git|\.ssh|\.aws|\.netrc)(/|$)|/\.env|\.env(/|$)")
_CODE = (".py", ".pyw", ".pyc", ".pyd", ".so", ".pth")
# Windows reads these as another file: `a:b` is a stream of `a`, `a.` is `a`, and `nul.txt` is a device.
_ALIAS = r"(?i)[:\x00-\x1f]|[. ]$|^(con|prn|aux|nul|com[1-9¹²³]|lpt[1-9¹²³]|conin\$|conout\$) *(\.|$)"


class Workspace:
    """A project's folder for tools, and the rules for what they may read and write in it."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.root = Path(os.path.realpath(project.workspace))

    def readable(self, path: str) -> Path:
        """`path` with its links followed, or the run's copy of a file. Fails if tools may not read it."""
        if copies.is_reference(path):
            return self._copy(path)
        place = self._places(path)[-1]
        note_reading("file", self.root, place)
        return place

    def writable(self, path: str) -> Path:
        """`path` with its links followed. Fails if writing there could change what the project does."""
        places = self._places(path)
        for place in places:
            names = self._names(place)
            if any(name.startswith(".") for name in names):
                raise _refusal(path, say("is hidden, and tools write no hidden files"))
            if FILE_NAME in names or self._key(place) in self._programs:
                raise _refusal(path, say("belongs to the project's settings or tools, which tools never write"))
            if is_served(place, self.root):
                raise _refusal(path, say("could change what the server runs; write it under `output/` or `data/`"))
            if names and names[-1].endswith(_CODE):
                raise _refusal(
                    path, say("is code that Python could import, which tools never write; add `.txt` to its name")
                )
        note(Source("written", self.shown(places[-1])))
        return places[-1]

    def shown(self, place: Path) -> str:
        """A place as outputs name it: relative to the workspace, with forward slashes."""
        return place.relative_to(self.root).as_posix()

    def keep_written(self, place: Path, content: Path | Iterable[bytes], appends: bool = False) -> None:
        """Has the run keep what it has just written to a place, if it may offer that later."""
        written = current_writes()
        if written:
            written.add(Written(self.shown(place), keep_file(place.name, content), appends))

    def as_written(self, path: str) -> str:
        """The reference of what this run has written to a path, whatever is there now. Otherwise the path."""
        written = current_writes()
        if not written or copies.is_reference(path):
            return path
        place = self._places(path)[-1]
        writes = written.of(self.shown(place))
        if len(writes) <= 1:
            return writes[0].reference if writes else path
        pieces = (piece for each in writes for piece in copies.pieces_of(self._copy(each.reference)))
        return keep_file(place.name, pieces)

    def file_at(self, text: str) -> Path | None:
        """The file that a text is the path of, if tools may read it."""
        try:
            place = self._places(text)[-1]
            return place if place.is_file() else None
        except (CallError, OSError, ValueError):
            return None

    def store_copy(self, copy: copies.FileCopy) -> None:
        """Writes a run's copy of a file to the state folder, for a thread that may go on in another process."""
        place = self.project.make_state_folder() / copies.FOLDER / copies.place_of(copy.reference)
        place.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(place, copies.pieces_of(copy.path))

    def with_paths(self, value: Any) -> Any:
        """A tool's argument, with a path for each reference, so that a tool of the user's own can open the file."""
        if isinstance(value, list):
            return [self.with_paths(each) for each in value]
        if isinstance(value, dict):
            return {key: self.with_paths(each) for key, each in value.items()}
        copy = self._found(value) if copies.is_reference(value) else None
        return str(copy) if copy else value  # text that only looks like a reference stays text

    def _copy(self, reference: str) -> Path:
        """The path of the copy that a reference stands for."""
        copy = self._found(reference)
        if not copy:
            raise _refusal(copies.name_in(reference), say("belongs to another run, or its copy is gone"))
        return copy

    def _found(self, reference: str) -> Path | None:
        """Looks among the run's own files or, where it does not know them all, in this process and the state folder."""
        if is_foreign(reference):
            return None
        if copy := copies.held(reference):
            return copy.path
        stored = self.project.state_folder / copies.FOLDER / copies.place_of(reference)
        return stored if stored.is_file() else None

    def is_private(self, place: str | Path) -> bool:
        """Whether a place in the workspace may hold secrets or stored runs.

        It works on text, since a search asks about every file of a folder.
        """
        key = self._key(place)
        has_secrets = _PRIVATE.search(key.replace(os.sep, "/"), self._root_length)
        return bool(has_secrets) or key in self._private_files or (key.endswith(FILE_NAME) and _has_settings(place))

    def _places(self, path: str) -> list[Path]:
        """The path as written and with its links followed. Every rule holds for both."""
        if not path.strip():
            raise CallError(say("the path is empty"), "never", outcome="refused")
        windows = PureWindowsPath(path)
        written = Path(os.path.abspath(self.root / path.replace("\\", "/")))
        # Checked before the disk is touched: on Windows, resolving `\\server\share` logs in to that server.
        if windows.drive.lower() not in ("", self.root.drive.lower()):
            raise _refusal(path, say("is outside the workspace, {0}", self.root), OutsideWorkspace)
        parts = windows.parts[1:] if windows.anchor else windows.parts
        names = [name for name in parts if name != ".."]
        if any(re.search(_ALIAS, name) for name in names) and (os.name == "nt" or not os.path.lexists(written)):
            reason = say(
                "has a name that Windows forbids: a colon, a control character, a final dot or space, or a device"
            )
            raise _refusal(path, reason)
        real = Path(os.path.realpath(written))
        if not real.is_relative_to(self.root):
            raise _refusal(path, say("is outside the workspace, {0}", self.root), OutsideWorkspace)
        if Path(os.path.realpath(real)) != real:  # at a circle of links, `realpath` leaves the rest unresolved
            raise _refusal(path, say("leads through a circle of links"))
        places = [place for place in (written, real) if place.is_relative_to(self.root)]
        if any(map(self.is_private, places)):
            raise _refusal(path, say("may hold secrets or stored runs, so tools cannot reach it"))
        return places

    def _names(self, place: Path) -> list[str]:
        """The names of a place's folders within the workspace, and its own, in the form to compare."""
        return [self._key(name) for name in place.parts[len(self.root.parts) :]]

    @staticmethod
    def _key(path: str | Path) -> str:
        """The path in a form to compare, since some file systems ignore letter case."""
        return unicodedata.normalize("NFC", str(path)).casefold()

    @cached_property
    def _root_length(self) -> int:
        return len(self._key(self.root).rstrip(os.sep))

    @cached_property
    def _private_files(self) -> set[str]:
        """The settings, where a URL may have a password, and the store of runs with what SQLite keeps beside it."""
        files = [os.path.realpath(self.project.file)] if self.project.file else []
        if self.project.database:
            files += [os.path.realpath(self.project.database) + ending for ending in ("", "-wal", "-shm", "-journal")]
        return set(map(self._key, files))

    @cached_property
    def _programs(self) -> set[str]:
        """The files that the settings load or start."""
        words = [word for server in self.project.mcp.values() for word in (server.command or "", *server.args)]
        files = [self.project.folder / word for word in (*self.project.tools, *words, FILE_NAME)]
        return {self._key(os.path.realpath(file)) for file in files if os.path.isfile(file)}


def _has_settings(place: str | Path) -> bool:
    """Whether a file is the settings of any project, such as one in a subfolder."""
    found = settings_file(Path(place).parent)
    return bool(found and os.path.exists(place) and found.samefile(place))


def _refusal(path: str, reason: str, kind: type[CallError] = CallError) -> CallError:
    return kind(joined(" ", [f"`{printable(path[:200])}`", reason]), "never", outcome="refused")
