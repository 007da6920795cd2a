"""The text of a file, whatever its format."""

from pathlib import Path
from typing import NamedTuple

from dsl2graph.core.files import read_text

FILE_BYTES = 50_000_000


class Page(NamedTuple):
    text: str
    number: int | None = None  # from 1, in a format that has pages


def read_pages(path: Path, shown_as: str, encoding: str | None = None) -> list[Page]:
    """Raises `Unreadable`, with the cause. `encoding` is that of a text file."""
    return [Page(read_text(path, FILE_BYTES, shown_as))]
