"""The bodies of responses: reading one within the limits, and telling text from a file."""

import codecs
import gzip
import json
import mimetypes
import re
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from email.message import Message
from email.utils import collapse_rfc2231_value
from functools import partial
from pathlib import PureWindowsPath
from tempfile import SpooledTemporaryFile
from typing import IO, Any
from urllib.parse import unquote

import httpx
from w3lib.encoding import html_body_declared_encoding, html_to_unicode, http_content_type_encoding

from dsl2graph.core import limits
from dsl2graph.core.attachments import kind_of
from dsl2graph.core.copies import PIECE_BYTES
from dsl2graph.core.run_files import keep_file
from dsl2graph.core.values import exact_decimal
from dsl2graph.errors import CallError, printable

TEXT_BYTES = 10_000_000
SLOWEST_RATE = 100_000  # bytes a second; a transfer gets this much more time as it grows
_START_BYTES = 8192  # which show what a file is
_LONGEST_NAME = 255  # characters
_LONGEST_SECRET = 16_384  # bytes

_TEXT_TYPE = re.compile(r"text/.*|.*[/+-](json|ndjson|jsonl|xml|yaml|javascript|urlencoded)")
_FILE_TYPE = re.compile(r"(image|audio|video|font)/.*|application/(pdf|zip|gzip|vnd\.openxmlformats.*)")
_DOWNLOAD_TYPE = re.compile(r".*/(octet-stream|csv|tab-separated-values|vnd\.ms-excel)")
_NEVER_IN_TEXT = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")


class Body:
    """A response's body, unpacked. A large one is on disk, until `close`."""

    def __init__(self, response: httpx.Response, deadline: float, latest: float) -> None:
        """Reads it by `deadline`, which moves on as bytes come, as far as `latest`."""
        self.response = response
        self.media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        packing = response.headers.get("content-encoding", "").lower()
        if packing not in ("", "identity", "gzip", "deflate"):
            raise CallError("the body is compressed in a way that was not asked for", "never")
        self._spool(_in_time(response.iter_raw(), deadline, latest))
        if self.size and packing in ("gzip", "deflate"):
            with self._file as packed:
                self._spool(_unpacked(packed, packing))
        self.start = self._file.read(_START_BYTES)

    def close(self) -> None:
        self._file.close()

    @property
    def is_download(self) -> bool:
        """Whether the server offers it to be saved, though it may be text."""
        disposition = self.response.headers.get("content-disposition", "").lower()
        return disposition.startswith("attachment") or bool(_DOWNLOAD_TYPE.fullmatch(self.media_type))

    def is_text(self) -> bool:
        """Whether it is text. A charset does not make it so: many servers name one for everything."""
        if not self.size:
            return True
        if _looks_like_a_file(self.start):
            return False
        if self.is_download and self.size > TEXT_BYTES:
            return False
        if _TEXT_TYPE.fullmatch(self.media_type):
            return not self.is_download or self._decodes()
        if _FILE_TYPE.fullmatch(self.media_type):
            return False
        is_a_page = not self.is_download and self.start.lstrip().startswith(b"<")  # which may name its charset itself
        return is_a_page or self._decodes()

    def text(self, is_markup: bool = False) -> str:
        """Decodes it, by the charset that its header or its markup names, or else as UTF-8."""
        _check_size(self.size, TEXT_BYTES)
        content = b"".join(self.pieces())
        kind = self.response.headers.get("content-type", "")
        if re.search("html|xml", kind, re.IGNORECASE):  # a tag that any other body quotes says nothing
            is_markup = True
        if http_content_type_encoding(kind) or (is_markup and html_body_declared_encoding(content)):
            return html_to_unicode(kind, content)[1]
        status = self.response.status_code
        try:
            return content.decode("utf-8-sig", "replace" if status >= 400 else "strict")
        except UnicodeDecodeError:
            raise CallError(
                f"the status is {status}, but the body is not UTF-8 and names no charset", "never"
            ) from None

    def data(self) -> Any:
        """As data if it is JSON, and otherwise as text."""
        text = self.text()
        if "json" in self.media_type:
            with suppress(ValueError, RecursionError):
                return json.loads(text, parse_float=exact_decimal)
        return text

    def pieces(self) -> Iterator[bytes]:
        self._file.seek(0)
        return iter(partial(self._file.read, PIECE_BYTES), b"")

    def name(self) -> str:
        """A name for it as a file, from the server or else the URL. Readers go by its ending, so it is given one."""
        given = _offered_name(self.response.headers.get("content-disposition", "")) or self.response.url.path
        name = printable(PureWindowsPath(given).name).strip(". ")[-_LONGEST_NAME:] or "download"
        return name + self._missing_ending(name)

    def keep(self, hide: Callable[[Any], Any]) -> str:
        """Makes it a file of the run, and gives the reference. `hide` takes secrets out of text."""
        if self.quotes_a_secret(hide):  # and hiding it would damage the file
            raise CallError("the body is a file that quotes one of the project's secrets, so it is not kept", "never")
        return keep_file(hide(self.name()), self.pieces())

    def quotes_a_secret(self, hide: Callable[[Any], Any]) -> bool:
        tail = b""
        for piece in self.pieces():
            text = (tail + piece).decode(errors="ignore")
            if hide(text) != text:
                return True
            tail = piece[-_LONGEST_SECRET:]
        return False

    def _missing_ending(self, name: str) -> str:
        """The ending for its content, unless the name has one that fits."""
        sniffed = kind_of(self.start) if _looks_like_a_file(self.start) else None
        own = PureWindowsPath(name).suffix.lower()
        if own not in ("", ".php", ".asp", ".aspx", ".ashx", ".jsp", ".cgi", ".do") and own[1:2].isalpha():
            return ""
        if sniffed and sniffed[1] != "zip":  # an Office file may show only as that
            ending = f".{sniffed[1]}"
        else:
            is_vague = self.media_type.endswith("octet-stream")
            ending = "" if is_vague else _ending_for(self.media_type)
        return "" if ending == own else ending

    def _decodes(self) -> bool:
        """Whether all of it is text in the charset that is named, or else in UTF-8."""
        charset = http_content_type_encoding(self.response.headers.get("content-type", "")) or "utf-8"
        decoder = codecs.getincrementaldecoder(charset)()
        try:
            has_nul = any("\0" in decoder.decode(piece) for piece in self.pieces())
            decoder.decode(b"", final=True)
        except UnicodeError:
            return False
        return not has_nul

    def _spool(self, pieces: Iterable[bytes]) -> None:
        """Takes these pieces as its content."""
        is_text = _TEXT_TYPE.fullmatch(self.media_type) and not self.is_download
        most = TEXT_BYTES if is_text or self.response.status_code >= 400 else limits.KEPT_BYTES
        self._file = SpooledTemporaryFile(PIECE_BYTES)  # noqa: SIM115
        self.size = 0
        try:
            for piece in pieces:
                self.size += len(piece)
                _check_size(self.size, most)
                self._file.write(piece)
        except BaseException:
            self._file.close()
            raise
        self._file.seek(0)


def _offered_name(disposition: str) -> str:
    """The name in a Content-Disposition. `filename*` comes first, since `filename` is then a stand-in in ASCII."""
    header = Message()
    header["content-disposition"] = disposition
    names: list[Any] = [value for key, value in header.get_params([], "content-disposition") if key == "filename"]
    encoded = [collapse_rfc2231_value(name) for name in names if isinstance(name, tuple)]
    return next(iter([*encoded, *(unquote(name) for name in names if isinstance(name, str))]), "")


def _ending_for(media_type: str) -> str:
    """The usual ending, which is the same on every system: `mimetypes` by itself asks Windows' registry."""
    import filetype

    kind = filetype.get_type(mime=media_type)
    return f".{kind.extension}" if kind else mimetypes.MimeTypes().guess_extension(media_type) or ""


def _looks_like_a_file(start: bytes) -> bool:
    """Whether it starts as a known format does. A signature alone will not do: `BM` starts text too."""
    return start.startswith(b"%PDF-") or bool(_NEVER_IN_TEXT.search(start) and kind_of(start))


def _in_time(pieces: Iterable[bytes], deadline: float, latest: float) -> Iterator[bytes]:
    for piece in pieces:
        deadline += len(piece) / SLOWEST_RATE
        if time.monotonic() > min(deadline, latest):
            raise httpx.ReadTimeout("")
        yield piece


def _unpacked(packed: IO[bytes], packing: str) -> Iterator[bytes]:
    """Decompresses a body. httpx would take a stream that stops short for a whole one."""
    try:
        if packing == "gzip":
            yield from iter(partial(gzip.GzipFile(fileobj=packed, mode="rb").read, PIECE_BYTES), b"")
            return
        rest = packed.read(PIECE_BYTES)
        has_header = rest[0] & 0x0F == zlib.DEFLATED  # some servers leave it out
        stream = zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
        while rest and not stream.eof:
            yield stream.decompress(rest, PIECE_BYTES)
            rest = stream.unconsumed_tail or packed.read(PIECE_BYTES)
        yield stream.flush()
        if stream.eof:
            return
    except (EOFError, OSError, zlib.error):
        pass
    raise httpx.ReadError("the compressed body is cut short or damaged")


def _check_size(size: int, most: int) -> None:
    if size > most:
        raise CallError(f"the body is larger than the limit of {most / 1e6:g} MB", "never")
