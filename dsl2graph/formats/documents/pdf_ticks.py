"""Tick boxes, ticks and crosses that a page of a PDF only draws, as a printed web form does.

Each program draws them in its own way, so a small drawing beside the text is rendered, and is judged by its ink.
"""

import ctypes
import math
from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache
from statistics import mode

import pypdfium2 as pdfium
from pypdfium2 import raw

from dsl2graph.formats.documents.notation import TICKED, UNTICKED
from dsl2graph.formats.documents.pdf_words import Box, PageText, Word

SMALLEST = 6  # points; a bullet is smaller
LARGEST = 30
MOST_ON_A_PAGE = 3000  # small drawings; more are a chart's dots, or text in outlines
MOST_PARTS = 7  # of one mark
PIXELS = 28  # along a mark's longer side
MARGIN = 2  # pixels around it, which show the paper's colour
SIDE = PIXELS + 2 * MARGIN
PRECISION = 1000  # of a place on the page, in parts of a point
CONTRAST = 40  # of ink with that paper, among 256 greys; a mark that is pale all over needs less
LEAST_CONTRAST = 8
INSIDE = 0.36  # the radius of what lies within a box's or a circle's outline, as a share of its width
MIDDLE = 0.18  # likewise, of what any tick, cross or dot in it touches
THICK = 0.31  # likewise, of the hole in a radio button that is chosen by thickening its ring
TICK = "✓"
CROSS = "✗"
FILLED = "■"  # in some other way

_FEWER_GREYS = bytes(grey | 7 for grey in range(256))
_WITHIN = [(across, down) for down in range(MARGIN, SIDE - MARGIN) for across in range(MARGIN, SIDE - MARGIN)]
_CORNERS = [(0, 0), (1, 0), (0, 1), (1, 1)]
_OUTLINE = [place for along in (0.3, 0.5, 0.7) for place in [(along, 0), (along, 1), (0, along), (1, along)]]

Points = set[tuple[float, float]]  # across and down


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
        mark = _meaning(_picture_of(page, box, text.turns)) if _stands_alone(box, small) else ""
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


def _ink_in(picture: bytes) -> Points:
    """The pixels that differ from the paper."""
    edge = picture[:SIDE] + picture[-SIDE:] + picture[::SIDE] + picture[SIDE - 1 :: SIDE]
    paper = mode(edge)
    if sum(abs(grey - paper) > CONTRAST for grey in edge) > len(edge) / 4:  # it lies on some larger drawing
        return set()
    contrasts = {(across, down): abs(picture[down * SIDE + across] - paper) for across, down in _WITHIN}
    least = max(min(CONTRAST, max(contrasts.values()) / 2), LEAST_CONTRAST)
    return {pixel for pixel, contrast in contrasts.items() if contrast > least}


@lru_cache(1024)
def _meaning(picture: bytes) -> str:
    """What a drawing says, if it is a mark."""
    ink = _ink_in(picture)
    if not ink:
        return ""
    left, top, width, height = _extent(ink)
    points = _stretched(ink)
    if not _has_an_outline(points) or not 0.85 < width / height < 1.15:
        return _sign_in(ink)
    centre = (left + (width - 1) / 2, top + (height - 1) / 2)
    radii: dict[tuple[float, float], float] = {each: math.dist(each, centre) / width for each in _WITHIN}
    inside = {each for each, radius in radii.items() if radius < INSIDE}
    middle = {each for each in inside if radii[each] < MIDDLE}
    drawn = inside & ink
    is_square = all(_is_inked(points, corner, reach=0.12) for corner in _CORNERS)
    sign = _sign_in(min(drawn, inside - drawn, key=len))  # which may be light on dark
    if sign:
        return TICKED if sign == TICK or (is_square and len(drawn) < len(inside) / 2) else CROSS
    hole = max((radii[each] for each in inside - drawn), default=0)
    is_a_thick_ring = 0.1 < hole < THICK and all(radii[each] > hole - 0.06 for each in drawn)
    greys = [picture[round(down * SIDE + across)] for across, down in middle]
    is_plain = max(greys, default=0) - min(greys, default=0) <= CONTRAST  # with no fine line through it
    if not is_square and (is_a_thick_ring or (is_plain and _is_a_dot(drawn, inside, centre, width))):
        return TICKED
    return FILLED if middle & ink else UNTICKED  # which may have a shadow


def _has_an_outline(points: Points) -> bool:
    return all(_is_inked(points, side, reach=0.1) for side in _OUTLINE)


def _is_a_dot(drawn: Points, inside: Points, centre: tuple[float, float], width: float) -> bool:
    """Whether it is a chosen radio button: solid in the middle, with a gap on every side of that."""
    gap = inside - drawn
    sides = {(across > centre[0], down > centre[1]) for across, down in gap}
    return len(sides) == 4 and all(math.dist(each, centre) > MIDDLE * width for each in gap)


def _sign_in(ink: Points) -> str:
    """A tick or a cross, if the ink is one."""
    _, _, width, height = _extent(ink) if ink else (0, 0, 0, 0)
    if min(width, height) < PIXELS / 5:
        return ""
    points = _stretched(ink)
    top_left, top_right, bottom_left, bottom_right = (_is_inked(points, corner, reach=0.22) for corner in _CORNERS)
    has_bare_sides = not any(_is_inked(points, side, reach=0.08) for side in [(0.5, 0), (0.5, 1), (0, 0.5), (1, 0.5)])
    if top_left and top_right and bottom_left and bottom_right:
        return CROSS if has_bare_sides and _is_inked(points, (0.5, 0.5), reach=0.1) else ""
    foot = [across for across, down in points if down > 0.9]
    arm = [down for across, down in points if across < 0.1]
    has_a_ticks_ends = 0.2 < sum(foot) / len(foot) < 0.5 and 0.3 < sum(arm) / len(arm) < 0.8
    is_open = not top_left and not bottom_right and not _is_inked(points, (0.4, 0.15), reach=0.12)
    is_a_line = len(ink) < 0.45 * width * height  # unlike an arrow's head
    return TICK if top_right and is_open and is_a_line and has_a_ticks_ends else ""


def _extent(ink: Points) -> tuple[float, float, float, float]:
    """Its left, top, width and height."""
    across, down = zip(*ink, strict=True)
    return min(across), min(down), max(across) - min(across) + 1, max(down) - min(down) + 1


def _stretched(ink: Points) -> Points:
    """The ink, from 0 to 1 each way."""
    left, top, width, height = _extent(ink)
    return {((across - left + 0.5) / width, (down - top + 0.5) / height) for across, down in ink}


def _is_inked(points: Points, place: tuple[float, float], reach: float) -> bool:
    """Whether there is ink so near a place."""
    return any(abs(across - place[0]) <= reach and abs(down - place[1]) <= reach for across, down in points)
