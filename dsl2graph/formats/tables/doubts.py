"""The rows and cells that may mean two things. Each is read as the caller has said, or else is named in an error."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from dsl2graph.core.files import ReadingOption, Unreadable
from dsl2graph.core.values import to_text
from dsl2graph.formats.tables.figures import Figures, amounts_in, unrounded, with_decimal_point
from dsl2graph.formats.tables.reading import Reading, Wanted
from dsl2graph.formats.tables.rows import Layout, TableRow
from dsl2graph.formats.tables.totals import is_closing_total, is_labelled_total

MOST_PLACES_SHOWN = 20

# By the option that settles it: what is doubtful, and the choices.
_DOUBTS = {
    "hidden_rows": ("hidden or filtered out", "`skip` to leave such rows out, or `keep` to use them"),
    "struck_rows": (
        "has a cell that is struck out",
        "`skip` to leave such rows out, or `keep` for text such as ~~30~~",
    ),
    "total_rows": ("seems to hold totals", "`skip` to leave such rows out, or `keep` to use them"),
    "merged_numbers": (
        "a number merged over several rows",
        "`once` for its first row only, as with an amount, or `each` for every row",
    ),
    "decimal": ("may be thousands or decimals", "`point` if one and a half is 1.5, or `comma` if it is 1,5"),
}


class Doubts:
    """Goes through one table. `rows` gives it from its start, each time that it is called."""

    def __init__(
        self, rows: Callable[[], Iterator[TableRow]], layout: Layout, how: Reading, wanted: Wanted | None
    ) -> None:
        self._rows = rows
        self._layout = layout
        self._how = how
        self._wanted = wanted
        self._figures = Figures(rows, layout.separator, how.decimal)
        self._places: defaultdict[str, list[str]] = defaultdict(list)  # by the option that would settle them
        self._merges_seen: set[tuple[int, int]] = set()

    def settled_rows(self) -> Iterator[TableRow]:
        """The rows to use. Raises Unreadable after the last, so that it can name every doubtful place."""
        layout = self._layout
        if layout.unknown_rule and self._how.struck_rows != "keep":
            fault = f"{layout.source} has a rule that may strike out cells in {layout.unknown_rule[:60]}"
            advice = "Remove that conditional format, or give "
            raise Unreadable(f"{fault}. {advice}", ReadingOption("struck_rows"), " as `keep` to ignore it.")
        for row, is_total in self._with_totals():
            if row.number in layout.hidden and not self._keeps("hidden_rows", row):
                continue
            if row.number in layout.struck and not self._keeps("struck_rows", row):
                continue
            if is_total and not self._keeps("total_rows", row):
                continue
            if row.number in layout.merged:
                self._settle_merged(row)
            if row.number in layout.struck:
                self._mark_struck(row)
            if self._wanted is None:
                self._settle_figures(row)
            yield self._with_numbers(row, self._wanted) if self._wanted and self._wanted.numeric else row
        if self._places:
            raise self._error()

    def _with_totals(self) -> Iterator[tuple[TableRow, bool]]:
        """Each row, and whether it is one of totals."""
        rows = self._rows()
        above = None
        row = next(rows, None)
        while row:
            below = next(rows, None)
            is_total = row.number in self._layout.summing or is_labelled_total(row, above)
            if not is_total and not below:
                is_total = is_closing_total(row, above, self._rows())
            yield row, is_total
            if not is_total:
                above = row
            row = below

    def _keeps(self, option: str, row: TableRow) -> bool:
        choice = getattr(self._how, option)
        if choice is None:
            self._places[option].append(f"{self._layout.unit} {row.number}")
        return bool(choice == "keep")

    def _settle_merged(self, row: TableRow) -> None:
        """Empties or notes each number that the row shares with an earlier one."""
        for index, first_row in self._layout.merged[row.number].items():
            column = self._layout.header[index]
            is_used = self._wanted is None or column in self._wanted.names
            if not is_used or not _may_be_summed(row.cells.get(column, "")):
                continue
            if (first_row, index) not in self._merges_seen:
                self._merges_seen.add((first_row, index))
            elif self._how.merged_numbers == "once":
                row.cells[column] = ""
            elif self._how.merged_numbers is None:
                self._places["merged_numbers"].append(f"`{column[:40]}` in rows {first_row} and {row.number}")

    def _mark_struck(self, row: TableRow) -> None:
        for index in self._layout.struck[row.number]:
            column = self._layout.header[index]
            text = to_text(row.cells.get(column, ""))
            if text and "~~" not in text:
                row.cells[column] = f"~~{text}~~"

    def _settle_figures(self, row: TableRow) -> None:
        """Rewrites or notes each text that a template would misread, where any column may be used as numbers."""
        for column, cell in row.cells.items():
            if not isinstance(cell, str):
                continue
            if self._how.decimal == "comma":
                row.cells[column] = with_decimal_point(cell)
            elif "." in cell and self._figures.could_mislead(cell, column):
                self._note_figure(cell, column, row)

    def _note_figure(self, text: str, column: str, row: TableRow) -> None:
        self._places["decimal"].append(f"{text} in `{column}` of {self._layout.unit} {row.number}")

    def _with_numbers(self, row: TableRow, wanted: Wanted) -> TableRow:
        """The row, with the number that each text in a numeric column spells."""
        numbers = {}
        for column in wanted.numeric:
            text = row.cells.get(column)
            if not isinstance(text, str) or text.isdecimal():
                continue
            candidates = self._figures.candidates(text, column)
            if len(candidates) == 1:
                numbers[column] = unrounded(candidates[0], text)
            elif candidates or (self._how.decimal and amounts_in(text) and text[-1].isdecimal()):
                self._note_figure(text, column, row)
        return TableRow(row.number, row.cells, numbers)

    def _error(self) -> Unreadable:
        pieces: list[str | ReadingOption] = [f"{self._layout.source} can be read in more than one way:"]
        for option, places in self._places.items():
            shown = ", ".join(places[:MOST_PLACES_SHOWN])
            if len(places) > MOST_PLACES_SHOWN:
                shown += f" and {len(places) - MOST_PLACES_SHOWN:,} more"
            doubt, choices = _DOUBTS[option]
            if option == "decimal" and self._how.decimal:
                pieces.append(f"\n{shown}: not written with a decimal {self._how.decimal}. Mend the file.")
            else:
                pieces += [f"\n{shown}: {doubt}. Mend the file, or give ", ReadingOption(option), f" as {choices}."]
        return Unreadable(*pieces)


def _may_be_summed(cell: Any) -> bool:
    """Whether a cell is an amount. A rate, or a code such as 007, holds for each of its rows."""
    text = to_text(cell)
    is_code = isinstance(cell, str) and text.isdecimal() and (text.startswith("0") or len(text) > 10)
    return any(amounts_in(cell)) and not is_code and not text.endswith("%")
