"""Reading text as people save it, and replacing a file in one move."""

import codecs
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dsl2graph.core.copies import pieces_of
from dsl2graph.core.encodings import FallbackEncoding, is_in_doubt, sample
from dsl2graph.errors import CallError, WordedError, with_hint
from dsl2graph.wording import joined, say

AN_ENCODING = "the name of an encoding, such as `gbk` or `cp1252`"

_BOMS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class FileWrite(NamedTuple):
    """What a call does to a file, where it does nothing else."""

    path: str
    replaces: bool  # or else it appends


class OutsideWorkspace(CallError):
    """A path that leads out of the workspace."""


class ReadingOption(NamedTuple):
    """An option of reading that a message names, such as `sheet`. A command line spells it in its own way."""

    name: str


ENCODING = ReadingOption("encoding")


class Unreadable(WordedError, ValueError):
    """A file that is missing, too large, damaged or of the wrong kind. Its arguments are the pieces of its message."""

    def message(self, spell: Callable[[str], str]) -> str:
        """Joins the pieces, with each `ReadingOption` as `spell` writes its name."""
        return joined("", (spell(piece.name) if isinstance(piece, ReadingOption) else piece for piece in self.args))

    @property
    def words(self) -> str:
        return self.message(lambda name: f"`{name}`")


class NotText(Unreadable):
    """A file whose bytes are not text, or not in the encoding that was expected."""


def read_bytes(path: str | Path, limit_bytes: int, shown_as: str = "") -> bytes:
    """The content of a file. Raises Unreadable, which calls it `shown_as`, if given."""
    name = f"`{shown_as or path}`"
    if os.path.isdir(path):
        raise Unreadable(say("{0} is a folder, not a file", name))
    try:
        with open(path, "rb") as file:
            # A pipe has no size, and asking for the whole limit would allocate it.
            size = os.fstat(file.fileno()).st_size or limit_bytes
            content = file.read(min(size, limit_bytes) + 1)
    except FileNotFoundError:
        raise Unreadable(say("there is no file {0}", name)) from None
    except (OSError, ValueError) as error:
        raise Unreadable(say("cannot read {0}: {1}", name, getattr(error, "strerror", error))) from None
    if len(content) > limit_bytes:
        raise Unreadable(say("{0} is larger than the limit of {1:g} MB", name, limit_bytes / 1000000.0))
    return content


def read_in_pieces(path: Path, shown_as: str) -> Iterator[bytes]:
    """The content of a regular file, a little at a time. Raises Unreadable, which calls it `shown_as`."""
    if os.path.isdir(path):
        raise Unreadable(say("`{0}` is a folder, not a file", shown_as))
    if os.path.exists(path) and not os.path.isfile(path):  # opening a pipe could block for ever
        raise Unreadable(say("`{0}` is not a file", shown_as))
    try:
        yield from pieces_of(path)
    except FileNotFoundError:
        raise Unreadable(say("there is no file `{0}`", shown_as)) from None
    except (OSError, ValueError) as error:
        raise Unreadable(f"cannot read `{shown_as}`: {getattr(error, 'strerror', error)}") from None


def read_text(path: str | Path, limit_bytes: int, shown_as: str = "") -> str:
    """The text of a UTF-8 file, or a UTF-16 one with a BOM, with LF line ends. Errors call it `shown_as`, if given."""
    content = read_bytes(path, limit_bytes, shown_as)
    return _decoded(content, _unicode_encoding(content), shown_as or str(path))


def decode_text(content: bytes, shown_as: str, encoding: str | None) -> str:
    """Decodes a file's content, with LF line ends. Raises Unreadable.

    A BOM decides. Text that is plainly UTF-8 is read as that, so one `encoding` can serve old files and new.
    """
    if encoding and not is_encoding(encoding):
        raise Unreadable(ENCODING, f" must be {AN_ENCODING}, not `{encoding}`")
    if not encoding or content.startswith(_BOMS):
        try:
            return _decoded(content, _unicode_encoding(content), shown_as)
        except NotText as error:
            raise NotText(f"{error}, or name its ", ENCODING, ", such as `gbk` or `cp1252`") from None
    as_named = _decoded_or_none(content, encoding)
    as_utf8 = _decoded_or_none(content, "utf-8")
    if as_utf8 is None:
        if as_named is None:
            raise NotText(f"`{shown_as}` is neither UTF-8 nor {encoding} text; name its right ", ENCODING)
        return as_named
    if as_named is not None and is_in_doubt(as_utf8, as_named):
        if not isinstance(encoding, FallbackEncoding):
            return as_named
        doubt = say(
            "`{0}` has `{1}` if it is {2}, but `{3}` if it is UTF-8; save it with a BOM, or give this file its ",
            shown_as,
            sample(as_named),
            encoding,
            sample(as_utf8),
        )
        raise NotText(doubt, ENCODING)
    return as_utf8


def is_encoding(name: str) -> bool:
    """Whether Python knows a text encoding of this name."""
    try:
        return bool("a".encode(name))
    except (LookupError, ValueError):
        return False


def _unicode_encoding(content: bytes) -> str:
    return "utf-16" if content[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"


def _decoded_or_none(content: bytes, encoding: str) -> str | None:
    try:
        return _decoded(content, encoding, "")
    except NotText:
        return None


def _decoded(content: bytes, encoding: str, shown_as: str) -> str:
    """The text, with LF line ends. Raises NotText."""
    try:
        text = content.decode(encoding)
    except UnicodeError:
        raise NotText(say("`{0}` is not UTF-8 text; save it as UTF-8", shown_as)) from None
    if "\0" in text:  # UTF-16 with no BOM, and UTF-32, decode without an error
        raise NotText(
            say("`{0}` has NUL characters, so it is damaged or is not UTF-8 text; save it as UTF-8", shown_as)
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")


def write_atomically(
    path: str | Path, content: str | bytes | Iterable[bytes], last_check: Callable[[], object] = lambda: None
) -> None:
    """Replace a file so that a reader, or a crash, finds the old content or the new. Text is written as UTF-8.

    `last_check` is called just before the move, and may raise to leave the file as it was.
    """
    data = content.encode() if isinstance(content, str) else content
    target = Path(os.path.realpath(path))  # a link stays a link
    draft = target.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            file.writelines([data] if isinstance(data, bytes) else data)
            file.flush()
            os.fsync(file.fileno())
        last_check()
        draft.replace(target)
    except TimeoutError:  # an OSError, but the step's and not the file's
        raise
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None  # the draft's name would mean nothing
    finally:
        with suppress(OSError):
            draft.unlink()


def write_failure(error: OSError, shown_as: str) -> str:
    """The message for a write that failed. Windows says only that access is denied to a file that is open."""
    advice = say("if it is open in Excel or another program, close it") if isinstance(error, PermissionError) else ""
    return with_hint(say("cannot write `{0}`: {1}", shown_as, error.strerror), advice)
