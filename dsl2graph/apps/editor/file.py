"""The one file that the editor writes."""

import codecs
import hashlib
import os
import re
import threading
from difflib import SequenceMatcher
from pathlib import Path

from dsl2graph.apps.editor.words import say
from dsl2graph.core import limits
from dsl2graph.core.files import read_text, write_atomically
from dsl2graph.errors import InputError

_ENCODINGS = {
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
    b"": "utf-8",
}
_LINE_END = re.compile(r"(\r\n|\r|\n)")


class Conflict(InputError):
    """The file is no longer the one that was read."""


class EditedFile:
    """The page sees text with LF line ends. A version names the bytes that the text was read from.

    A file that is not there reads as an empty one.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._saving = path.absolute(), threading.Lock()

    def read(self) -> tuple[str, str]:
        """The text and its version. The version is taken first, so that a change between the two is a conflict."""
        version = _version(self._content())
        return read_text(self.path, limits.FILE_BYTES) if os.path.lexists(self.path) else "", version

    def save(self, text: str, version: str) -> str:
        """Write the text in the file's own encoding and line ends, and give the new version."""
        with self._saving:
            before = self._content()
            if before and _version(before) != version:  # where it is gone or empty, nothing can be lost
                raise Conflict(say("{0} was changed by another program, so nothing was saved.", self.path.name))
            if self.path.exists() and not os.access(self.path, os.W_OK):
                raise InputError(say("{0} is read-only, so nothing was saved.", self.path.name))
            mark = next(mark for mark in _ENCODINGS if before.startswith(mark))
            encoding = _ENCODINGS[mark]
            content = mark + _with_line_ends(text, before[len(mark) :].decode(encoding)).encode(encoding, "replace")
            try:
                write_atomically(self.path, content)
            except OSError as error:
                raise InputError(say("Cannot write {0}: {1}.", self.path.name, error.strerror)) from None
            return _version(content)

    def _content(self) -> bytes:
        try:
            with open(self.path, "rb") as file:
                return file.read(limits.FILE_BYTES + 1)
        except OSError:  # `read_text` and `write_atomically` say why
            return b""


def _version(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _with_line_ends(text: str, before: str) -> str:
    """An untouched line keeps its own end, and any other takes the most usual."""
    parts, lines = _LINE_END.split(before), text.split("\n")
    old_lines, old_ends = parts[::2], parts[1::2]
    ends = [max(sorted(set(old_ends)), key=old_ends.count, default="\n")] * (len(lines) - 1)
    if len(set(old_ends)) > 1:
        for old, new, size in SequenceMatcher(None, old_lines[:-1], lines[:-1], False).get_matching_blocks():
            ends[new : new + size] = old_ends[old : old + size]
    return "".join(line + end for line, end in zip(lines, [*ends, ""], strict=True))
