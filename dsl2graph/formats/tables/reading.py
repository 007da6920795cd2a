"""What a caller says about how to read a table."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, get_args

from dsl2graph.core.files import ReadingOption, Unreadable
from dsl2graph.formats.tables.figures import Mark

RowChoice = Literal["skip", "keep"]
MergeChoice = Literal["once", "each"]

CHOICES = {
    "hidden_rows": get_args(RowChoice),
    "struck_rows": get_args(RowChoice),
    "total_rows": get_args(RowChoice),
    "merged_numbers": get_args(MergeChoice),
    "decimal": get_args(Mark),
}


@dataclass(frozen=True)
class Reading:
    """The options of reading. One that is None is not settled, so a table that needs it is refused."""

    sheet: str | None = None
    header_row: int | None = None
    encoding: str | None = None
    hidden_rows: RowChoice | None = None
    struck_rows: RowChoice | None = None
    total_rows: RowChoice | None = None
    merged_numbers: MergeChoice | None = None
    decimal: Mark | None = None

    def __post_init__(self) -> None:
        if self.header_row is not None and (type(self.header_row) is not int or self.header_row < 1):
            raise Unreadable(ReadingOption("header_row"), f" counts from 1, so it cannot be {self.header_row!r}")
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise Unreadable(ReadingOption(name), f" must be {' or '.join(choices)}, not {getattr(self, name)!r}")


@dataclass(frozen=True)
class Wanted:
    """The columns that a caller will use, where it knows them, as a batch knows its inputs."""

    names: Collection[str]
    required: Collection[str]
    numeric: Collection[str]
