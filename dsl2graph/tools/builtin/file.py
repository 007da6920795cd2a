"""file.read, file.info, file.write, file.copy and file.list."""

import codecs
import os
import re
import threading
from base64 import b64decode
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

from dsl2graph.core.copies import copy_of, pieces_of
from dsl2graph.core.file_facts import media_type
from dsl2graph.core.files import Unreadable, read_in_pieces, write_atomically, write_failure
from dsl2graph.core.run_files import within_limit
from dsl2graph.core.sources import note_reading
from dsl2graph.core.values import brief, to_text
from dsl2graph.errors import CallError
from dsl2graph.formats.documents import read_pages
from dsl2graph.formats.documents.page_ranges import Pages, page_ranges
from dsl2graph.formats.reading import FILE_BYTES, ending_of
from dsl2graph.tools.builtin.simulated_files import sparing_real_files
from dsl2graph.tools.builtin.workspace import Workspace
from dsl2graph.wording import phrase, say

LISTED_FILES = 100_000

FilePath = Annotated[str, "A path, relative to the workspace"]
FileEncoding = Annotated[str | None, "Only for a text file that is not UTF-8, such as `gbk`"]
_NOT_PLAIN_TEXT = {
    ".docx .pdf .pptx": phrase("use `document.write`"),
    ".doc .odt .ppt .odp": phrase("use `document.write`, with .docx or .pptx"),
    ".xlsx": phrase("use `table.write`"),
    ".xls .xlsm .ods": phrase("use `table.write`, with .xlsx"),
    ".png .jpg .jpeg .gif .webp .bmp .tif .tiff": phrase("for a chart, use `chart.draw`, with .png"),
}
_appending = threading.Lock()


class Files:
    """The tools for a workspace's files."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def read(
        self,
        path: FilePath,
        encoding: FileEncoding = None,
        pages: Annotated[Pages | None, 'Only these pages of a PDF, such as 3, "2-5" or [1, 4]'] = None,
    ) -> str:
        """Read a text file, or a PDF, Word, PowerPoint, Excel or HTML document as Markdown."""
        with reading(self._workspace, path) as place:
            wanted = [] if pages is None else page_ranges(pages)
            return text_in(place, path, encoding or self._workspace.project.encoding, wanted)

    def info(self, path: FilePath) -> dict[str, Any]:
        """Tell a file's `size` in bytes, and the `mime_type` that its name suggests."""
        with reading(self._workspace, path) as place:
            size = sum(map(len, read_in_pieces(place, path)))
        return {"size": size, "mime_type": media_type(place.name)}

    def write(
        self,
        path: FilePath,
        content: Annotated[Any, "The text to write"],
        append: Annotated[bool, "Add to the end of the file instead of replacing it"] = False,
        base64: Annotated[bool, "`content` is bytes in base64, or a `data:` URL"] = False,
    ) -> str:
        """Write text to a file, making its folders. Gives the path."""
        problem = "" if base64 else plain_text_problem(path)
        if problem:
            raise CallError(problem, "never")
        if base64 and append:
            raise CallError(say("`append` adds text, so it cannot go with `base64`"), "never")
        if content is None:
            raise CallError(say("`content` is null, so `{0}` is left as it was", path), "never")
        data = _decoded(content) if base64 else to_text(content).encode(errors="replace")
        if len(data) > FILE_BYTES:
            raise CallError(say("`content` is larger than the limit of {0:g} MB", FILE_BYTES / 1000000.0), "never")
        with writing(self._workspace, path) as place:
            place.parent.mkdir(parents=True, exist_ok=True)
            if append:
                self._append(place, data, path)
            else:
                write_atomically(place, data)
            self._workspace.keep_written(place, [data], append)
        return self._workspace.shown(place)

    def copy(
        self,
        source: Annotated[str, "A file, such as a download, or a path in the workspace"],
        to: Annotated[str, "The path of the copy, with its name, relative to the workspace"],
    ) -> str:
        """Save a copy of a file in the workspace, making its folders. Gives the path."""
        with reading(self._workspace, source) as original, writing(self._workspace, to) as place:
            # Read only once, so that what the run keeps is what it wrote.
            copy = copy_of(place.name, within_limit(source, read_in_pieces(original, source)))
            place.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(place, pieces_of(copy.path))
            self._workspace.keep_written(place, copy.path)
        return self._workspace.shown(place)

    def matching(
        self,
        path: Annotated[str, "A folder, relative to the workspace"] = ".",
        pattern: Annotated[str, "Such as `*.csv`, or `**/*.csv` to look in every subfolder too"] = "*",
    ) -> list[str]:
        """List the files in a folder (directory) whose names match a pattern. Gives their paths, sorted."""
        folder = self._workspace.readable(path or ".")
        if not os.path.isdir(folder):
            raise not_found(say("there is no folder `{0}`", path))
        parts = pattern_parts(pattern)
        note_reading("listing", self._workspace.root, folder, "/".join(parts))
        found = set()
        for file in self.walk(folder, parts):
            found.add(self._workspace.shown(Path(file)))
            if len(found) > LISTED_FILES:
                raise CallError(say("more than {0:,} files match; narrow `path` or `pattern`", LISTED_FILES), "never")
        return sorted(found)

    def walk(
        self, folder: Path, parts: list[str], on_locked: Callable[[Path], None] = lambda folder: None
    ) -> Iterator[os.DirEntry[str]]:
        """The files under `folder` that match a pattern, which is given in its parts between slashes.

        `glob` would follow links out of the workspace, or round in circles.
        """
        part, *rest = parts
        if part == "**":
            yield from self.walk(folder, rest, on_locked)
        entries = []
        try:
            entries = list(os.scandir(folder))
        except PermissionError:
            on_locked(folder)
        except FileNotFoundError:
            pass
        for entry in entries:
            if rest and entry.is_file(follow_symlinks=False):
                continue
            is_hidden = entry.name.startswith(".") and not part.startswith(".")
            if is_hidden or not (part == "*" or fnmatchcase(entry.name.casefold(), part)) or not self._is_open(entry):
                continue
            if not rest and (entry.is_file(follow_symlinks=False) or os.path.isfile(entry)):
                yield entry
            elif rest and os.path.isdir(entry) and not (part == "**" and _is_link(entry)):
                yield from self.walk(Path(entry), parts if part == "**" else rest, on_locked)

    def _is_open(self, entry: os.DirEntry[str]) -> bool:
        """Whether tools may reach the entry, and what it links to."""
        if self._workspace.is_private(entry.path):
            return False
        try:
            if _is_link(entry):
                self._workspace.readable(entry.path)
        except CallError:
            return False
        return True

    def _append(self, place: Path, data: bytes, path: str) -> None:
        """Adds to the end of a UTF-8 file, one writer at a time."""
        from filelock import FileLock

        # On Windows an append is a seek and then a write, so other processes must wait their turn too.
        lock = FileLock(self._workspace.project.make_state_folder() / "append.lock")
        with _appending, lock, open(place, "a+b") as file:
            file.seek(0)
            if not _starts_as_utf8(file.read(65536)):
                raise CallError(say("cannot add to `{0}`, which is not UTF-8 text; save it as UTF-8", path), "never")
            file.seek(0, os.SEEK_END)
            file.write(data)


def text_in(place: Path, shown_as: str, encoding: str | None, pages: Sequence[range] = ()) -> str:
    """The text of a file or a document. Raises Unreadable."""
    found = read_pages(place, shown_as, encoding, pages)
    if ending_of(place) == ".pptx":
        return "\n\n".join(f"[slide {number}]\n\n{text}".strip() for text, number in found)
    return "\n\n".join(_shown_page(text, number) for text, number in found)


def _decoded(content: Any) -> bytes:
    """The bytes that text stands for: in either alphabet of base64, padded or not, or as a `data:` URL."""
    if isinstance(content, str):
        text = re.sub(r"\Adata:[^,]{0,200};base64,", "", "".join(content.split()))
        with suppress(ValueError):
            return b64decode(text + "=" * (-len(text) % 4), altchars="-_", validate=True)
    raise CallError(say("`content` is not base64: {0}", brief(content)), "never")


def pattern_parts(pattern: str) -> list[str]:
    """The parts between the slashes of a pattern of files, as `Files.walk` takes them."""
    parts = [part for part in pattern.replace("\\", "/").casefold().split("/") if part not in ("", ".")]
    if not parts or ".." in parts or pattern.startswith(("/", "\\")):
        raise CallError(say("the pattern `{0}` must name files inside `path`, as `*.csv` does", pattern), "never")
    if parts[-1] == "**":
        parts.append("*")
    return parts


def plain_text_problem(path: str) -> str:
    """Why plain text cannot be saved under this name, if so: no program could open the file."""
    for endings, advice in _NOT_PLAIN_TEXT.items():
        if ending_of(path) in endings.split():
            return say("`file.write` saves plain text, which would not open as `{0}`; {1}", path, say(advice))
    return ""


@contextmanager
def reading(workspace: Workspace, path: str) -> Iterator[Path]:
    """The file that a tool may read as `path`. What goes wrong with it fails the call."""
    place = _ordinary(workspace.readable(path), path)
    try:
        yield place
    except Unreadable as unreadable:
        if os.path.exists(place):
            raise CallError(unreadable.words, "never") from None
        raise not_found(unreadable.words) from None


def not_found(what: str) -> CallError:
    """The failure for a path that leads nowhere. A retry can help, since the file may yet appear."""
    return CallError(say("{0}; paths start at the workspace, by default the project's folder", what), "if asked")


@contextmanager
def writing(workspace: Workspace, path: str) -> Iterator[Path]:
    """The file that a tool may write as `path`. What goes wrong with it fails the call."""
    place = _ordinary(workspace.writable(path), path)
    if path.endswith(("/", "\\")):
        raise CallError(say("`{0}` names a folder; add the file's name", path), "never")
    try:
        with sparing_real_files(workspace, place):
            yield place
    except TimeoutError:  # an OSError, but the step's and not the file's
        raise
    except (FileExistsError, NotADirectoryError):
        raise CallError(say("cannot write `{0}`: one of its folders is a file", path), "never") from None
    except OSError as error:
        raise CallError(write_failure(error, path)) from None


def _shown_page(text: str, number: int | None) -> str:
    """A page's text, or a note if it has none: a scan among pages of text must not vanish unseen."""
    if number and not text:
        return f"[page {number} has no text]"
    return text


def _ordinary(place: Path, path: str) -> Path:
    """The place, unless it holds something other than a regular file: opening a pipe could block for ever."""
    if os.path.exists(place) and not place.is_file():
        raise CallError(
            say("`{0}` is a folder, not a file" if place.is_dir() else "`{0}` is not a file", path), "never"
        )
    return place


def _is_link(entry: os.DirEntry[str]) -> bool:
    """Whether it is a symbolic link, or one of Windows' junctions."""
    return entry.is_symlink() or (os.name == "nt" and os.path.realpath(entry) != entry.path)


def _starts_as_utf8(start: bytes) -> bool:
    with suppress(UnicodeDecodeError):
        return "\0" not in codecs.getincrementaldecoder("utf-8")().decode(start)
    return False
