"""A page's words as plain text. Prose keeps the order that it was drawn in, and cells keep their rows and columns."""

import re
import unicodedata
from bisect import bisect, insort
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from dsl2graph.formats.documents.notation import in_position
from dsl2graph.formats.documents.pdf_words import Box, Word

CELL_GAP = 0.7  # times the text's height; a wider gap parts two cells
TIGHT_GAP = 0.26  # and so does this one, where a cell begins in a line nearby
PROSE_WIDTH = 25  # characters, from which a line with no gap is taken for prose
CELL_LINES = 8  # the most lines that a cell is expected to wrap over
WIDEST_LINE = 400  # characters that padding may reach

_MAY_BE_SCRIPT = re.compile(r"[-+−()\w]")  # unlike a small bullet or quotation mark
_LOOK_ALIKES = re.compile("[\u2f00-\u2fd5\ufb00-\ufb06]")  # radicals that stand for characters, and ligatures
_HYPHEN = re.compile("[\x02\ufffe]")
_WIDE = re.compile("[\u2e80-\ud7a3\uff00-\uff60]")


@dataclass(slots=True)
class _Cell:
    """Words with no wide gap between them."""

    text: str
    left: float
    right: float
    is_close: bool = False  # to the one before it, so it may be no cell of its own


@dataclass(slots=True)
class _Line:
    baseline: float
    height: float
    cells: list[_Cell] = field(default_factory=list)
    is_prose: bool = False

    def overlaps(self, other: "_Line") -> bool:
        return any(one.left < two.right and two.left < one.right for one in self.cells for two in other.cells)


def laid_out(words: list[Word], fields: list[tuple[str, Box]]) -> str:
    """The text of a page. A field stands in the line that it is beside or just under, or else at the end."""
    lines = _lines(words)
    _close_justified_gaps(lines)
    _join_close_cells(lines)
    _mark_prose(lines)
    lines = _top_first(_joined_rows(lines))
    apart = [label for label, box in fields if not _put_beside(lines, label, box)]
    text = "\n".join([*_padded(lines), *apart])
    text = _LOOK_ALIKES.sub(lambda found: unicodedata.normalize("NFKC", found[0]), _HYPHEN.sub("-", text))
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")  # which joins surrogates


def _lines(words: list[Word]) -> list[_Line]:
    lines: list[_Line] = []
    for before, word in zip([None, *words], words, strict=False):
        text = word.text
        if before and before.is_turned and word.is_turned:
            lines[-1].cells[-1].text += f" {text}"
            continue
        if not before or before.is_turned or word.is_turned or not _is_on(lines[-1], word):
            cell = _Cell(f"~~{text}~~" if word.is_struck else text, word.left, word.right)
            lines.append(_Line(word.baseline, word.height, [cell]))
        else:
            _add(lines[-1], before, word)
    return lines


def _is_on(line: _Line, word: Word) -> bool:
    return abs(word.baseline - line.baseline) < 0.55 * max(line.height, word.height)


def _add(line: _Line, before: Word, word: Word) -> None:
    """Adds a word to the line's last cell, or begins a cell with it."""
    cell = line.cells[-1]
    gap = max(word.left - cell.right, cell.left - word.right)
    height = max(word.height, before.height)
    is_spaced = gap > 0.1 * height if word.follows_break else word.start > before.start + len(before.text)
    is_new_cell = gap > (TIGHT_GAP if is_spaced else CELL_GAP) * height
    rise = (word.baseline - line.baseline) / line.height
    text = word.text
    is_script = not is_new_cell and word.height < 0.97 * line.height and abs(rise) > 0.08
    if not is_script:
        line.baseline = word.baseline
        line.height = word.height
    elif _MAY_BE_SCRIPT.search(text):
        text = in_position(text, "superscript" if rise > 0 else "subscript")
    if word.is_struck:
        text = f"~~{text}~~"
    if is_new_cell:
        line.cells.append(_Cell(text, word.left, word.right, is_close=gap <= CELL_GAP * height))
        return
    # PDFium puts a space or a line's end at any step up or down. Figures on two levels are never one number.
    is_stepped = abs(word.baseline - before.baseline) > 0.08 * line.height
    space = "" if (gap < 0.1 * line.height if is_stepped else not is_spaced) else " "
    if is_stepped and cell.text[-1].isdecimal() and text[0].isdecimal():
        space = " "
    if word.is_struck and before.is_struck:
        cell.text = cell.text.removesuffix("~~") + space + text.removeprefix("~~")
    else:
        cell.text += space + text
    cell.left = min(cell.left, word.left)
    cell.right = max(cell.right, word.right)


def _close_justified_gaps(lines: list[_Line]) -> None:
    """Takes even gaps for spaces where they stretch a line to the width of the prose around it."""
    for index, line in enumerate(lines):
        gaps = [two.left - one.right for one, two in pairwise(line.cells)]
        if not gaps or max(gaps) - min(gaps) > 0.1 * line.height or max(gaps) > 3 * line.height:
            continue
        # A row with an empty cell looks the same under a tight header, but is short, or has its gap before a figure.
        is_short = sum(_width(cell.text) for cell in line.cells) < PROSE_WIDTH
        if len(gaps) == 1 and (is_short or line.cells[1].text[0].isdecimal()):
            continue
        for near in lines[max(index - 4, 0) : index + 5]:
            shift = abs(near.cells[0].left - line.cells[0].left) + abs(near.cells[-1].right - line.cells[-1].right)
            if shift < 0.2 * line.height and all(cell.is_close for cell in near.cells[1:]):
                for cell in line.cells:
                    cell.is_close = True


def _join_close_cells(lines: list[_Line]) -> None:
    """Takes a narrow gap for a plain space, unless it lines up with a column of the lines around it."""
    edges = [[cell.left for cell in line.cells[1:] if not cell.is_close] for line in lines]
    for index, line in enumerate(lines):
        columns = [edge for near in edges[max(index - 3, 0) : index + 4] for edge in near]
        if not edges[index] and sum(_width(cell.text) for cell in line.cells) >= PROSE_WIDTH:
            columns = []  # justified prose has such gaps too
        cells = line.cells[:1]
        for cell in line.cells[1:]:
            if cell.is_close and not any(abs(cell.left - edge) < 0.4 * line.height for edge in columns):
                cells[-1].text = f"{cells[-1].text} {cell.text}".replace("~~ ~~", " ")
                cells[-1].left = min(cells[-1].left, cell.left)
                cells[-1].right = max(cells[-1].right, cell.right)
            else:
                cells.append(cell)
        line.cells = cells


def _mark_prose(lines: list[_Line]) -> None:
    """Marks the long lines, and the short ones just above or below them, such as a heading or a paragraph's end."""
    for index, line in enumerate(lines):
        if len(line.cells) == 1 and _width(line.cells[0].text) >= PROSE_WIDTH:
            for near in lines[max(index - 2, 0) : index + 3]:
                if not near.is_prose and len(near.cells) == 1 and near.overlaps(line):
                    near.is_prose = True


def _joined_rows(lines: list[_Line]) -> list[_Line]:
    """Puts cells back in their rows. A cell that wraps parts them, and so does drawing a column at a time."""
    rows: list[_Line] = []
    levels: list[tuple[float, int]] = []  # each row's baseline and index, in rising order
    for line in lines:
        slack = 0.3 * line.height
        level = levels[bisect(levels, (line.baseline - slack, 0)) : bisect(levels, (line.baseline + slack, 0))]
        beside = [rows[index] for _, index in level if _share_a_row(rows[index], line, len(rows) - index)]
        if beside:
            beside[-1].cells += line.cells
        else:
            insort(levels, (line.baseline, len(rows)))
            rows.append(line)
    return rows


def _share_a_row(row: _Line, line: _Line, lines_between: int) -> bool:
    """Whether two lines at one height are cells of a row, and not parts of two columns of prose."""
    if row.overlaps(line) or (row.is_prose and line.is_prose):
        return False
    return lines_between <= CELL_LINES or not (row.is_prose or line.is_prose)


def _top_first(rows: list[_Line]) -> list[_Line]:
    """Moves the first lines of a cell that wraps above the middle of its row, which was drawn before them."""
    ordered: list[_Line] = []
    for row in rows:
        place = len(ordered)
        while place > max(len(ordered) - CELL_LINES, 0) and _is_just_above(row, ordered[place - 1]):
            place -= 1
        ordered.insert(place, row)
    return ordered


def _is_just_above(row: _Line, other: _Line) -> bool:
    is_cells = len(other.cells) > 1 or not other.is_prose
    return is_cells and 0 < row.baseline - other.baseline < CELL_LINES / 2 * row.height


def _put_beside(lines: list[_Line], label: str, box: Box) -> bool:
    """Puts a field in the nearest line at its height, if there is one."""
    left, bottom, right, top = box
    level = [line for line in lines if bottom <= line.baseline + 0.3 * line.height <= top]
    if not level:
        return _put_under(lines, _Line(bottom, top - bottom, [_Cell(f"[{label}]", left, right)]))
    nearest = min(level, key=lambda line: min(max(cell.left - right, left - cell.right) for cell in line.cells))
    nearest.cells.append(_Cell(f"[{label}]", left, right))
    return True


def _put_under(lines: list[_Line], own: _Line) -> bool:
    """Puts a field's own line under the nearest one above it, if there is one."""
    above = [index for index, line in enumerate(lines) if 0 < line.baseline - own.baseline < 3 * line.height]
    if above:
        lines.insert(min(above, key=lambda index: (lines[index].baseline, -index)) + 1, own)
    return bool(above)


def _padded(lines: list[_Line]) -> list[str]:
    """The lines, with spaces that bring each cell to its place across the page."""
    if not lines:
        return []
    for line in lines:
        line.cells.sort(key=lambda cell: cell.left)
    margin = min(line.cells[0].left for line in lines)
    step = _points_per_character(lines)
    # Among cells, a long line may be a cell too, and then its place says which column it is in.
    has_table = sum(len(line.cells) > 1 for line in lines) > len(lines) / 10
    texts = []
    for line in lines:
        text = ""
        for cell in line.cells:
            place = min(round((cell.left - margin) / step), WIDEST_LINE)
            if text:
                text += " " * max(place - _width(text), 2)
            elif has_table or len(line.cells) > 1 or not line.is_prose:
                text = " " * place
            text += cell.text
        texts.append(text)
    return texts


def _points_per_character(lines: list[_Line]) -> float:
    """A scale at which no cell's text pushes the next out of its column, unless that would double the page's width."""
    usual = median((cell.right - cell.left) / _width(cell.text) for line in lines for cell in line.cells)
    rooms = [(two.left - one.left) / (_width(one.text) + 2) for line in lines for one, two in pairwise(line.cells)]
    return max(min([usual, *(room for room in rooms if room > usual / 2)]), 1)


def _width(text: str) -> int:
    """How many columns the text takes. A Chinese character takes two."""
    return len(text) if text.isascii() else len(text) + len(_WIDE.findall(text))
