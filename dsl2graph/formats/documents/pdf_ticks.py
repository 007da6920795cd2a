"""Tick boxes, switches, ticks and crosses that a page of a PDF only draws, as a printed web form does.

Each program draws them in its own way, so a small drawing beside the text is rendered, for `mark_shapes.py` to judge.
"""

import ctypes
import math
from collections.abc import Iterable, Iterator
from contextlib import closing

import pypdfium2 as pdfium
from pypdfium2 import raw

from dsl2graph.formats.documents.mark_shapes import FILLED, PIXELS, SIDE, is_a_track, mark_in
from dsl2graph.formats.documents.notation import TICKED, UNTICKED
from dsl2graph.formats.documents.pdf_words import Box, PageText, Word

SMALLEST = 6  # points; a bullet is smaller
LARGEST = 30
MOST_ON_A_PAGE = 3000  # small drawings; more are a chart's dots, or text in outlines
MOST_PARTS = 7  # of one mark
PRECISION = 1000  # of a place on the page, in parts of a point

Mark = tuple[str, Box]  # what it reads as, and its upright place

_FEWER_GREYS = bytes(grey | 7 for grey in range(256))


def ticks_on(
    page: pdfium.PdfPage, drawings: list[Box], text: PageText, words: list[Word], fields: list[Box]
) -> Iterator[Mark]:
    """Each mark with its upright place. `fields` are the places of a form's own boxes, which speak for themselves."""
    candidates = sorted(set(filter(_has_a_marks_size, drawings)), key=_size, reverse=True)
    small = {box for box in drawings if _size(box) <= 2 * LARGEST} if candidates else set()
    if len(small) > MOST_ON_A_PAGE:
        return
    boxes: list[Mark] = []
    signs: list[Mark] = []
    taken = list(fields)
    for box in candidates:
        place = text.upright(box)
        if _overlapping(place, taken) or not _is_near_text(place, words):
            continue
        mark, place = _mark_at(box, _overlapping(box, small, 0.25 * _size(box)), page, text, words)
        if mark in (TICKED, UNTICKED):
            taken.append(place)
            boxes.append((mark, place))
        elif mark:
            signs.append((mark, place))
    yield from _without_icons(boxes, signs, taken, words)


def _mark_at(box: Box, near: list[Box], page: pdfium.PdfPage, text: PageText, words: list[Word]) -> Mark:
    """What a drawing shows, among those that are `near`. Its mark is empty if it is part of something else."""
    place = text.upright(box)
    if len(near) > 4 * MOST_PARTS:  # too many even for the middle one of a crowd of buttons
        return "", place
    switch = _switch_around(place, near, page, text, words)
    if switch:
        return switch
    around = [text.upright(each) for each in near]
    if not _stands_alone(box, near) or any(_is_a_head(place, each) for each in around):
        return "", place
    mark = mark_in(_picture_of(page, box, text.turns))
    if mark == UNTICKED and any(_is_a_handle(each, place) for each in around):
        return "", place
    if mark == FILLED and any(_could_be_a_knob(place, each) for each in around):  # which looks the same on and off
        return "", place
    return mark, place


def _without_icons(boxes: list[Mark], signs: list[Mark], taken: list[Box], words: list[Word]) -> Iterator[Mark]:
    """The marks that the rest of the page bears out. `taken` has the places of its boxes."""
    for mark, place in boxes:
        if mark == TICKED:
            is_in_an_icon = any(sign == FILLED and _has_room_around(outer, place) for sign, outer in signs)
            is_meant = not is_in_an_icon or _has_twin(place, UNTICKED, boxes)
        else:
            is_meant = _is_to_be_ticked(place, boxes, words)
        if is_meant:
            yield mark, place
    for mark, place in signs:  # last, since a tick may stick out of its box
        is_an_icon = mark == FILLED and not _has_twin(place, UNTICKED, boxes)
        if not is_an_icon and not _overlapping(place, taken):
            taken.append(place)
            yield mark, place


def _has_twin(place: Box, wanted: str, boxes: list[Mark]) -> bool:
    return any(mark == wanted and abs(_size(each) - _size(place)) < 0.15 * _size(place) for mark, each in boxes)


def _is_to_be_ticked(place: Box, boxes: list[Mark], words: list[Word]) -> bool:
    """Whether an empty box has a label or a ticked twin, unlike a point on a chart."""
    if _has_twin(place, TICKED, boxes):
        return True
    return bool(_overlapping(place, map(_place_of, words), _size(place)))


def _size(box: Box) -> float:
    left, bottom, right, top = box
    return max(right - left, top - bottom)


def _has_a_marks_size(box: Box) -> bool:
    left, bottom, right, top = box
    width = right - left
    height = top - bottom
    return 0.6 * width < height < width / 0.6 and SMALLEST <= max(width, height) <= LARGEST


def _overlap(one: Box, other: Box, slack: float = 0) -> bool:
    return bool(_overlapping(one, [other], slack))


def _overlapping(box: Box, others: Iterable[Box], slack: float = 0) -> list[Box]:
    """Those that overlap the box, once it has grown by `slack` on every side."""
    left = box[0] - slack
    bottom = box[1] - slack
    right = box[2] + slack
    top = box[3] + slack
    return [each for each in others if bottom < each[3] and each[1] < top and left < each[2] and each[0] < right]


def _is_near_text(place: Box, words: list[Word]) -> bool:
    """Whether it has text at its height or just above, and none within it."""
    left, bottom, right, top = place
    near = [word for word in words if bottom - 0.3 * word.height <= word.baseline <= bottom + 3 * word.height]
    middle = (left + right) / 2
    return bool(near) and not any(each.left < middle < each.right and each.baseline < top - 2 for each in near)


def _switch_around(knob: Box, near: list[Box], page: pdfium.PdfPage, text: PageText, words: list[Word]) -> Mark | None:
    """The mark and place of the switch that has this knob, if there is one. It is on when that is at the right."""
    for box in near:
        track = text.upright(box)
        if not _could_be_a_knob(knob, track) or _overlapping(track, map(_place_of, words), -1):
            continue
        left, bottom, right, top = track
        is_on = knob[0] + knob[2] > left + right
        height = math.ceil(PIXELS * (top - bottom) / (right - left))
        if is_a_track(_picture_of(page, box, text.turns), height, is_on):
            return TICKED if is_on else UNTICKED, track
    return None


def _could_be_a_knob(box: Box, track: Box) -> bool:
    """Whether it has a knob's size, and lies at one end of the track."""
    left, bottom, right, top = track
    is_square = 0.9 < (box[2] - box[0]) / (box[3] - box[1]) < 1.1
    has_a_tracks_size = 1.4 * _size(box) < right - left < 3.5 * _size(box) and 1.5 * (top - bottom) < right - left
    is_level = abs(bottom + top - box[1] - box[3]) < 0.3 * _size(box)
    is_at_an_end = min(abs(right - box[2]), abs(left - box[0])) < 0.5 * _size(box)
    return is_square and has_a_tracks_size and is_level and is_at_an_end


def _is_a_handle(part: Box, box: Box) -> bool:
    """Whether a small part sticks out from a corner, as that of a magnifying glass does."""
    is_small = all(0.15 * _size(box) < side < 0.9 * _size(box) for side in (part[2] - part[0], part[3] - part[1]))
    across = max(box[0] - part[0], part[2] - box[2])
    down = max(box[1] - part[1], part[3] - box[3])
    return is_small and _overlap(part, box) and min(across, down) > 0.08 * _size(box)


def _is_a_head(box: Box, shoulders: Box) -> bool:
    """Whether the two make the icon of a person. A table's cell would be taller, and its border thinner."""
    left, bottom, right, top = shoulders
    is_just_below = top < box[1] + 0.5 * _size(box) and abs(left + right - box[0] - box[2]) < 0.3 * _size(box)
    return is_just_below and right - left > 1.3 * _size(box) and 0.5 * _size(box) < top - bottom < _size(box)


def _stands_alone(box: Box, near: list[Box]) -> bool:
    """Whether it is no part of an illustration, or of a logo's letters. It may be in a row, as radio buttons are."""
    left, bottom, right, top = box
    level = [each for each in near if each[1] < (bottom + top) / 2 < each[3]]
    beside = [each for each in level if _size(each) > 0.7 * _size(box) and not left < (each[0] + each[2]) / 2 < right]
    equals = [each for each in near if _are_equal_squares(each, box) and not _overlap(each, box, -1)]
    parts = [each for each in near if not _overlapping(each, equals, -1)]
    cells = [each for each in near if _has_room_around(each, box)]
    return len(parts) <= MOST_PARTS and not set(parts).intersection(beside).difference(cells)


def _has_room_around(outer: Box, box: Box) -> bool:
    """Whether it holds the box as a table's cell would, with more room than a switch leaves its knob."""
    is_within = outer[0] <= box[0] and outer[1] <= box[1] and box[2] <= outer[2] and box[3] <= outer[3]
    return is_within and min(outer[2] - outer[0], outer[3] - outer[1]) > 1.3 * _size(box)


def _place_of(word: Word) -> Box:
    return word.left, word.baseline, word.right, word.baseline + word.height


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
