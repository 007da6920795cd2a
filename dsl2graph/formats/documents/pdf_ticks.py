"""Tick boxes, ticks and crosses that a page of a PDF only draws, as a printed web form does.

Each program draws them in its own way, so a small drawing beside the text is rendered, and is judged by its ink.
"""

import ctypes
import math
from collections.abc import Iterator
from contextlib import closing
from statistics import mode

import pypdfium2 as pdfium
from pypdfium2 import raw

from dsl2graph.formats.documents.notation import TICKED, UNTICKED
from dsl2graph.formats.documents.pdf_words import Box, PageText, Word

SMALLEST = 6  # points; a bullet is smaller
LARGEST = 24
MOST_ON_A_PAGE = 3000  # small drawings; more are a chart's dots, or text in outlines
MOST_PARTS = 7  # of one mark
PIXELS = 28  # along a mark's longer side
MARGIN = 2  # pixels around it, which show the paper's colour
CONTRAST = 40  # of ink with that paper, among 256 greys; a mark that is pale all over needs less
LEAST_CONTRAST = 8
INSIDE = 0.36  # the radius of what lies within a box's or a circle's outline, as a share of its width
MIDDLE = 0.18  # likewise, of what any tick, cross or dot in it touches
TICK = "✓"
CROSS = "✗"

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
    found = []
    for box in sorted(filter(_has_a_marks_size, small), key=_size, reverse=True):
        place = text.upright(box)
        if _stands_in_a_line(place, words) and _stands_alone(box, small):
            found.append((_meaning(_ink_in(page, box)), place))
    taken = list(fields)
    for mark, place in sorted(found, key=lambda each: each[0] in (TICK, CROSS)):  # a tick may stick out of its box
        if mark and not any(_overlap(place, each) for each in taken):
            taken.append(place)
            yield mark, place


def _size(box: Box) -> float:
    left, bottom, right, top = box
    return max(right - left, top - bottom)


def _has_a_marks_size(box: Box) -> bool:
    left, bottom, right, top = box
    return SMALLEST <= _size(box) <= LARGEST and min(right - left, top - bottom) > 0.6 * _size(box)


def _overlap(one: Box, other: Box, slack: float = 0) -> bool:
    across = one[0] < other[2] + slack and other[0] < one[2] + slack
    return across and one[1] < other[3] + slack and other[1] < one[3] + slack


def _stands_in_a_line(place: Box, words: list[Word]) -> bool:
    """Whether it has text at its height, and none within it."""
    left, bottom, right, top = place
    level = [word for word in words if bottom <= word.baseline + 0.3 * word.height <= top]
    middle = (left + right) / 2
    return bool(level) and not any(word.left < middle < word.right for word in level)


def _stands_alone(box: Box, small: set[Box]) -> bool:
    """Whether it is no part of an illustration, of a logo's letters, or of a row of boxes to write in."""
    left, bottom, right, top = box
    slack = 0.25 * _size(box)
    near = [each for each in small if _overlap(box, each, slack)]
    beside = [each for each in near if _has_a_marks_size(each) and not left < (each[0] + each[2]) / 2 < right]
    return len(near) <= MOST_PARTS and not any(each[1] < (bottom + top) / 2 < each[3] for each in beside)


def _ink_in(page: pdfium.PdfPage, box: Box) -> Points:
    """The pixels that differ from the paper, with whatever a reviewer has drawn there."""
    width, height = (round(each * PIXELS / _size(box)) for each in page.get_size())
    x = ctypes.c_int()
    y = ctypes.c_int()
    raw.FPDF_PageToDevice(page, 0, 0, width, height, 0, (box[0] + box[2]) / 2, (box[1] + box[3]) / 2, x, y)
    side = PIXELS + 2 * MARGIN
    with closing(pdfium.PdfBitmap.new_native(side, side, raw.FPDFBitmap_Gray)) as bitmap:
        bitmap.fill_rect((255, 255, 255, 255), 0, 0, side, side)
        raw.FPDF_RenderPageBitmap(
            bitmap, page, side // 2 - x.value, side // 2 - y.value, width, height, 0, raw.FPDF_ANNOT
        )
        greys = bytes(bitmap.buffer)
        rows = [greys[row * bitmap.stride :][:side] for row in range(side)]
    edge = [*rows[0], *rows[-1], *(row[0] for row in rows), *(row[-1] for row in rows)]
    paper = mode(edge)
    if sum(abs(grey - paper) > CONTRAST for grey in edge) > len(edge) / 4:  # it lies on some larger drawing
        return set()
    within = range(MARGIN, side - MARGIN)
    contrasts = {(across, down): abs(rows[down][across] - paper) for down in within for across in within}
    least = max(min(CONTRAST, max(contrasts.values()) / 2), LEAST_CONTRAST)
    return {pixel for pixel, contrast in contrasts.items() if contrast > least}


def _meaning(ink: Points) -> str:
    """What a drawing says, if it is a mark."""
    if not ink:
        return ""
    left, top, width, height = _extent(ink)
    if not _has_an_outline(_stretched(ink)) or not 0.85 < width / height < 1.15:
        return _sign_in(ink)
    centre = (left + (width - 1) / 2, top + (height - 1) / 2)
    pixels = ((across, down) for across in range(PIXELS + MARGIN) for down in range(PIXELS + MARGIN))
    inside: Points = {each for each in pixels if math.dist(each, centre) < INSIDE * width}
    drawn = inside & ink
    if not any(math.dist(each, centre) < MIDDLE * width for each in drawn):  # at most a shadow, or a thick outline
        return UNTICKED
    is_square = all(_is_inked(_stretched(ink), corner, reach=0.12) for corner in _CORNERS)
    if len(drawn) < len(inside) / 2 and is_square:  # whatever was put into an empty box
        return TICKED
    if _is_a_dot(drawn, inside, centre, width):
        return TICKED
    sign = _sign_in(min(drawn, inside - drawn, key=len))  # which may be light on dark
    return TICKED if sign == TICK else sign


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
