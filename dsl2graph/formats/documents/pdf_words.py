"""The words on a page of a PDF, and where each stands.

A call of PDFium for every character would be slow, so a word is measured by its ends unless it may be of mixed kinds.
"""

import ctypes
import math
import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pypdfium2 import raw

Box = tuple[float, float, float, float]  # left, bottom, right and top, in points, with y going up

_HYPHENS = "\x02\ufffe"  # what PDFium gives for a hyphen at the end of a line
_WORD = re.compile(f"[^\\s\0{_HYPHENS}]+[{_HYPHENS}]?")
_DIGIT = re.compile(r"\d")
# A stroke strikes a word out if it is between these shares of the word's height, above its baseline.
_STRUCK_FROM = 0.12
_STRUCK_TO = 0.45


@dataclass(slots=True)
class Word:
    """Characters with no space between them, all on one baseline."""

    text: str
    left: float
    right: float
    baseline: float
    height: float
    start: int = 0  # its place among the page's characters
    follows_break: bool = False  # PDFium guesses at the ends of lines, at times in the middle of a word
    is_struck: bool = False
    is_turned: bool = False  # it does not run as most of the page does


class PageText:
    """A page's characters. Places are given as if the page were turned so that most of them stand upright."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle
        self._rectangle = raw.FS_RECTF()
        self._x = ctypes.c_double()
        self._y = ctypes.c_double()
        self._heights: dict[float, float] = {}
        self._text = _characters(handle)
        samples = range(0, len(self._text), len(self._text) // 25 + 1)
        turns = Counter(round(self._turns_of(index)) % 4 for index in samples if not self._text[index].isspace())
        self.turns = max(turns, key=turns.__getitem__, default=0)

    def upright(self, box: Box) -> Box:
        for _ in range(self.turns):
            left, bottom, right, top = box
            box = (-top, left, -bottom, right)
        return box

    def words(self, strokes: list[Box]) -> list[Word]:
        """The words in the order that they are drawn, which is nearly always the order to read them in."""
        words = [word for found in _WORD.finditer(self._text) for word in self._measured(found[0], found.start())]
        crossing = _strokes_through(words, strokes)
        if not crossing:
            return words
        return [
            part
            for word in words
            for part in (self._parts(word.text, word.start, crossing[word.start]) if word.start in crossing else [word])
        ]

    def _measured(self, text: str, start: int) -> list[Word]:
        word = self._character(start)
        word.text = text
        if len(text) == 1:
            return [word]
        left, bottom, right, top = self._box(start + len(text) - 1)
        height = self._height(start + len(text) - 1, top - bottom)
        is_level = abs(height - word.height) < 0.1 and bottom <= word.baseline < top
        is_stacked = abs(left - word.left) < 0.1 and not bottom <= word.baseline < top
        word.left = min(word.left, left)
        word.right = max(word.right, right)
        if is_level and word.right - word.left < 1.1 * word.height * len(text) and not self._may_be_mixed(word):
            return [word]
        slant = (self._turns_of(start) - self.turns) % 4
        word.is_turned = is_stacked or 0.3 < slant < 3.7
        return [word] if word.is_turned else self._parts(text, start, [])

    def _may_be_mixed(self, word: Word) -> bool:
        """Whether a power could hide in the middle of a number: it is not all drawn in one go."""
        if len(word.text) < 3 or not _DIGIT.search(word.text):
            return False
        return bool(raw.FPDFText_CountRects(self._handle, word.start, len(word.text)) > 1)

    def _parts(self, text: str, start: int, strokes: list[Box]) -> list[Word]:
        """Cuts a word wherever it leaves its baseline, has a gap, or begins or ends being struck."""
        parts: list[Word] = []
        for index in range(start, start + len(text)):
            new = self._character(index)
            middle = (new.left + new.right) / 2
            new.is_struck = any(left <= middle <= right for left, _, right, _ in strokes)
            if parts and _goes_on(parts[-1], new):
                parts[-1].text += new.text
                parts[-1].left = min(parts[-1].left, new.left)
                parts[-1].right = max(parts[-1].right, new.right)
            else:
                parts.append(new)
        return parts

    def _character(self, index: int) -> Word:
        left, bottom, right, top = self._box(index)
        raw.FPDFText_GetCharOrigin(self._handle, index, self._x, self._y)
        baseline = self._y.value
        if self.turns:
            baseline = self.upright((self._x.value, baseline, self._x.value, baseline))[1]
        height = self._height(index, top - bottom)
        return Word(self._text[index], left, right, baseline, height, index, self._text[index - 1] == "\n")

    def _height(self, index: int, of_box: float) -> float:
        """The height of a line of this text. In some fonts, such as Chromium's Chinese, a box holds only the ink."""
        if of_box not in self._heights:
            matrix = self._matrix(index)
            by_size = 1.15 * raw.FPDFText_GetFontSize(self._handle, index) * math.hypot(matrix.c, matrix.d)
            self._heights[of_box] = max(of_box, by_size if by_size < 20 * of_box else 0, 1)
        return self._heights[of_box]

    def _box(self, index: int) -> Box:
        found = self._rectangle
        raw.FPDFText_GetLooseCharBox(self._handle, index, found)
        box = (found.left, found.bottom, found.right, found.top)
        return self.upright(box) if self.turns else box

    def _turns_of(self, index: int) -> float:
        """How many quarters of a circle a character is turned, clockwise."""
        matrix = self._matrix(index)
        return -math.atan2(matrix.b, matrix.a) / (math.pi / 2)

    def _matrix(self, index: int) -> Any:
        matrix = raw.FS_MATRIX()
        raw.FPDFText_GetMatrix(self._handle, index, matrix)
        return matrix


def _characters(handle: Any) -> str:
    """The page's text, with one character for each of PDFium's."""
    count = max(raw.FPDFText_CountChars(handle), 0)
    units = (ctypes.c_ushort * (2 * count + 1))()
    written = raw.FPDFText_GetText(handle, 0, count, units)
    text = bytes(units)[: 2 * max(written - 1, 0)].decode("utf-16-le", "surrogatepass")
    if len(text) == count:
        return text
    return "".join(chr(min(raw.FPDFText_GetUnicode(handle, index), 0x10FFFF)) for index in range(count))


def _goes_on(word: Word, character: Word) -> bool:
    is_level = abs(character.baseline - word.baseline) < 0.05 * word.height
    is_near = character.left - word.right < 0.5 * word.height
    return is_level and is_near and character.is_struck == word.is_struck


def _strokes_through(words: list[Word], strokes: list[Box]) -> dict[int, list[Box]]:
    """The strokes that strike each word out, by the word's start."""
    crossing: dict[int, list[Box]] = {}
    if not words or not strokes:
        return crossing
    rising = sorted((word for word in words if not word.is_turned), key=lambda word: word.baseline)
    baselines = [word.baseline for word in rising]
    reach = _STRUCK_TO * max(word.height for word in words)
    for stroke in strokes:
        left, bottom, right, top = stroke
        if top - bottom >= right - left:  # as are half of a table's rules
            continue
        level = (bottom + top) / 2
        near = rising[bisect(baselines, level - reach) : bisect(baselines, level)]
        if not near:
            continue
        crossed = list(_crossed(near, stroke))
        if crossed and _ends_with(crossed, stroke):
            for word in crossed:
                crossing.setdefault(word.start, []).append(stroke)
    return crossing


def _crossed(words: list[Word], stroke: Box) -> Iterator[Word]:
    left, bottom, right, top = stroke
    for word in words:
        if word.left < right and left < word.right and top - bottom < 0.25 * word.height:
            share = ((bottom + top) / 2 - word.baseline) / word.height
            if _STRUCK_FROM < share < _STRUCK_TO:
                yield word


def _ends_with(words: list[Word], stroke: Box) -> bool:
    """Whether a stroke begins and ends with the words. A table's rule or a chart's grid runs on past them."""
    slack = 0.7 * words[0].height
    left = min(word.left for word in words)
    right = max(word.right for word in words)
    return left - slack < stroke[0] and stroke[2] < right + slack
