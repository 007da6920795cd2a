"""table.read and table.write."""

from typing import Annotated, Any

from dsl2graph.errors import CallError, message_of
from dsl2graph.formats.tables import Unwritable, read_table, write_table
from dsl2graph.formats.tables.figures import Mark
from dsl2graph.formats.tables.reading import MergeChoice, RowChoice
from dsl2graph.tools.builtin.file import FileEncoding, FilePath, reading, writing
from dsl2graph.tools.builtin.workspace import Workspace

Rows = Annotated[
    list[Any] | dict[str, Any],
    "Each row is a mapping from column to value. For several sheets in .xlsx, map their names to rows.",
]


class Tables:
    """The tools for a workspace's tables."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def read(
        self,
        path: FilePath,
        sheet: Annotated[str | None, "The sheet's name, if a workbook has several"] = None,
        header_row: Annotated[int | None, "The row that names the columns, from 1, if a title is above it"] = None,
        encoding: FileEncoding = None,
        hidden_rows: Annotated[RowChoice | None, "What to do with hidden or filtered-out rows, if any"] = None,
        struck_rows: Annotated[RowChoice | None, "What to do with rows that have a struck-out cell, if any"] = None,
        total_rows: Annotated[RowChoice | None, "What to do with rows of totals, if any"] = None,
        merged_numbers: Annotated[MergeChoice | None, "How often a number merged over rows counts, if any"] = None,
        decimal: Annotated[Mark | None, "What comes before the decimals, if text such as 1.250 is in doubt"] = None,
    ) -> list[dict[str, Any]]:
        """Read a spreadsheet or table (CSV, TSV, Excel XLSX or JSONL). Gives its rows, keyed by column."""
        encoding = encoding or self._workspace.project.encoding
        with reading(self._workspace, path) as place:
            rows = read_table(
                place,
                path,
                sheet=sheet,
                header_row=header_row,
                encoding=encoding,
                hidden_rows=hidden_rows,
                struck_rows=struck_rows,
                total_rows=total_rows,
                merged_numbers=merged_numbers,
                decimal=decimal,
            )
            return [row.cells for row in rows]

    def write(self, path: FilePath, rows: Rows) -> str:
        """Write rows as a spreadsheet or table (.csv, .tsv, .xlsx or .jsonl), replacing the file. Gives the path."""
        with writing(self._workspace, path) as place:
            try:
                content = write_table(place, path, rows)
            except Unwritable as unwritable:
                raise CallError(message_of(unwritable), "never") from None
            self._workspace.keep_written(place, [content])
        return self._workspace.shown(place)
