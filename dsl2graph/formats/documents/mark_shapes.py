"""What a small picture shows: a box or a button, chosen or not, a tick or a cross. It is judged by where its ink is."""

import math
from functools import lru_cache
from statistics import mode

from dsl2graph.formats.documents.notation import TICKED, UNTICKED

PIXELS = 28  # along a mark's longer side
MARGIN = 2  # pixels around it, which show the paper's colour
SIDE = PIXELS + 2 * MARGIN
CONTRAST = 40  # of ink with that paper, among 256 greys; a mark that is pale all over needs less
LEAST_CONTRAST = 8
INSIDE = 0.36  # the radius of what lies within a box's or a circle's outline, as a share of its width
MIDDLE = 0.18  # likewise, of what any tick, cross or dot in it touches
THICK = 0.31  # likewise, of the hole in a radio button that is chosen by thickening its ring
TICK = "✓"
CROSS = "✗"
FILLED = "■"  # in some other way

_WITHIN = [(across, down) for down in range(MARGIN, SIDE - MARGIN) for across in range(MARGIN, SIDE - MARGIN)]
_CORNERS = [(0, 0), (1, 0), (0, 1), (1, 1)]
_OUTLINE = [place for along in (0.3, 0.5, 0.7) for place in [(along, 0), (along, 1), (0, along), (1, along)]]

Points = set[tuple[float, float]]  # across and down


@lru_cache(1024)
def mark_in(picture: bytes) -> str:
    """What a square of greys says, if it is a mark."""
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


def _ink_in(picture: bytes) -> Points:
    """The pixels that differ from the paper."""
    edge = picture[:SIDE] + picture[-SIDE:] + picture[::SIDE] + picture[SIDE - 1 :: SIDE]
    paper = mode(edge)
    if sum(abs(grey - paper) > CONTRAST for grey in edge) > len(edge) / 4:  # it lies on some larger drawing
        return set()
    contrasts = {(across, down): abs(picture[down * SIDE + across] - paper) for across, down in _WITHIN}
    least = max(min(CONTRAST, max(contrasts.values()) / 2), LEAST_CONTRAST)
    return {pixel for pixel, contrast in contrasts.items() if contrast > least}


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
