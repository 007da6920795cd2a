"""Tick boxes, ticks and crosses that a page of a PDF only draws, as a printed web form does.

Each program draws them in its own way, so a small drawing beside the text is rendered, for `mark_shapes.py` to judge.
"""

import ctypes
from collections.abc import Iterator
from contextlib import closing

import pypdfium2 as pdfium
from pypdfium2 import raw

from dsl2graph.formats.documents.mark_shapes import CROSS, FILLED, PIXELS, SIDE, TICK, mark_in
from dsl2graph.formats.documents.notation import TICKED, UNTICKED
from dsl2graph.formats.documents.pdf_words import Box, PageText, Word

SMALLEST = 6  # points; a bullet is smaller
LARGEST = 30
MOST_ON_A_PAGE = 3000  # small drawings; more are a chart's dots, or text in outlines
MOST_PARTS = 7  # of one mark
PRECISION = 1000  # of a place on the page, in parts of a point

_FEWER_GREYS = bytes(grey | 7 for grey in range(256))


def ticks_on(
    page: pdfium.PdfPage, drawings: list[Box], text: PageText, words: list[Word], fields: list[Box]
) -> Iterator[tuple[str, Box]]:
    """Each mark with its upright place. `fields` are the places of a form's own boxes, which speak for themselves."""
    small = {box for box in drawings if _size(box) <= 2 * LARGEST}
    if len(small) > MOST_ON_A_PAGE:
        return
    boxes: list[tuple[str, Box]] = []
    signs: list[tuple[str, Box]] = []
    taken = list(fields)
    for box in sorted(filter(_has_a_marks_size, small), key=_size, reverse=True):
        place = text.upright(box)
        if any(_overlap(place, each) for each in taken) or not _is_near_text(place, words):
            continue
        mark = mark_in(_picture_of(page, box, text.turns)) if _stands_alone(box, small) else ""
        if mark in (TICKED, UNTICKED):
            taken.append(place)
        if mark:
            (signs if mark in (TICK, CROSS, FILLED) else boxes).append((mark, place))
    yield from (each for each in boxes if each[0] == TICKED or _is_to_be_ticked(each[1], boxes, words))
    for mark, place in signs:  # last, since a tick may stick out of its box
        is_an_icon = mark == FILLED and not _has_twin(place, UNTICKED, boxes)
        if not is_an_icon and not any(_overlap(place, each) for each in taken):
            taken.append(place)
            yield mark, place


def _has_twin(place: Box, wanted: str, boxes: list[tuple[str, Box]]) -> bool:
    return any(mark == wanted and abs(_size(each) - _size(place)) < 0.15 * _size(place) for mark, each in boxes)


def _is_to_be_ticked(place: Box, boxes: list[tuple[str, Box]], words: list[Word]) -> bool:
    """Whether an empty box has a label or a ticked twin, unlike a point on a chart."""
    if _has_twin(place, TICKED, boxes):
        return True
    labels = ((each.left, each.baseline, each.right, each.baseline + each.height) for each in words)
    return any(_overlap(place, label, _size(place)) for label in labels)


def _size(box: Box) -> float:
    left, bottom, right, top = box
    return max(right - left, top - bottom)


def _has_a_marks_size(box: Box) -> bool:
    left, bottom, right, top = box
    return SMALLEST <= _size(box) <= LARGEST and min(right - left, top - bottom) > 0.6 * _size(box)


def _overlap(one: Box, other: Box, slack: float = 0) -> bool:
    across = one[0] < other[2] + slack and other[0] < one[2] + slack
    return across and one[1] < other[3] + slack and other[1] < one[3] + slack


def _is_near_text(place: Box, words: list[Word]) -> bool:
    """Whether it has text at its height or just above, and none within it."""
    left, bottom, right, top = place
    near = [word for word in words if bottom - 0.3 * word.height <= word.baseline <= bottom + 3 * word.height]
    middle = (left + right) / 2
    return bool(near) and not any(each.left < middle < each.right and each.baseline < top - 2 for each in near)


def _stands_alone(box: Box, small: set[Box]) -> bool:
    """Whether it is no part of an illustration, or of a logo's letters."""
    left, bottom, right, top = box
    slack = 0.25 * _size(box)
    near = [each for each in small if _overlap(box, each, slack)]
    if any(each[2] - each[0] > 1.6 * _size(box) > each[3] - each[1] > 0.7 * _size(box) for each in near):
        return False  # it is the knob of a switch, which looks the same on and off
    level = [each for each in near if each[1] < (bottom + top) / 2 < each[3]]
    beside = [each for each in level if _size(each) > 0.7 * _size(box) and not left < (each[0] + each[2]) / 2 < right]
    is_in_a_row = all(_are_equal_squares(each, box) for each in beside)  # as radio buttons may be
    return is_in_a_row and len(near) <= MOST_PARTS + len(beside)


def _are_equal_squares(one: Box, other: Box) -> bool:
    sides = [box[2] - box[0] for box in (one, other)] + [box[3] - box[1] for box in (one, other)]
    return max(sides) < 1.02 * min(sides)


def _picture_of(page: pdfium.PdfPage, box: Box, turns: int) -> bytes:
    """The greys of a place, upright, with whatever a reviewer has drawn there. Equal marks give equal pictures."""
    width, height = (round(each * PRECISION) for each in page.get_size())
    x = ctypes.c_int()
    y = ctypes.c_int()
    raw.FPDF_PageToDevice(page, 0, 0, width, height, 0, (box[0] + box[2]) / 2, (box[1] + box[3]) / 2, x, y)
    scale = PIXELS / _size(box)
    matrix = pdfium.PdfMatrix().translate(-x.value / PRECISION, -y.value / PRECISION).scale(scale, scale)
    matrix = matrix.rotate(90 * turns + page.get_rotation()).translate(SIDE / 2, SIDE / 2)
    with closing(pdfium.PdfBitmap.new_native(SIDE, SIDE, raw.FPDFBitmap_Gray)) as bitmap:
        bitmap.fill_rect((255, 255, 255, 255), 0, 0, SIDE, SIDE)
        whole = raw.FS_RECTF(0, 0, SIDE, SIDE)
        raw.FPDF_RenderPageBitmapWithMatrix(bitmap, page, matrix.to_raw(), whole, raw.FPDF_ANNOT)
        return bytes(bitmap.buffer).translate(_FEWER_GREYS)
