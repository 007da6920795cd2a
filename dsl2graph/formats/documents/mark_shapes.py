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
THICK = 0.28  # likewise, of the hole in a radio button that is chosen by thickening its ring
ROUND = 0.55  # likewise, of all that a circle covers
TICK = "✓"
CROSS = "✗"
CIRCLED_CROSS = "⊗"  # a choice, a failure or a formula's sign
FILLED = "■"  # in some other way

_WITHIN = [(across, down) for down in range(MARGIN, SIDE - MARGIN) for across in range(MARGIN, SIDE - MARGIN)]
_CORNERS = [(0, 0), (1, 0), (0, 1), (1, 1)]
_DIAGONALS = [place for along in (0.2, 0.35, 0.5, 0.65, 0.8) for place in [(along, along), (along, 1 - along)]]
_SHOULDERS = [(across, down) for across in (0.16, 0.84) for down in (0.16, 0.84)]  # of a circle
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
    is_dark_on_light = len(drawn) < len(inside) / 2
    if sign == CROSS and is_dark_on_light and not is_square:
        return CIRCLED_CROSS
    if sign:
        return TICKED if sign == TICK or is_dark_on_light else CROSS
    hole = max((radii[each] for each in inside - drawn), default=0)
    is_a_thick_ring = 0.1 < hole < THICK and all(radii[each] > 0.8 * hole for each in drawn)
    greys = [picture[round(down * SIDE + across)] for across, down in middle]
    is_plain = max(greys, default=0) - min(greys, default=0) <= CONTRAST  # with no fine line through it
    is_round = max(radii[each] for each in ink) < ROUND and all(_is_inked(points, each, 0.06) for each in _SHOULDERS)
    if is_round and (is_a_thick_ring or (is_plain and _is_a_dot(drawn, inside, centre, width))):
        return TICKED
    if not middle & ink:  # though it may have a shadow
        return UNTICKED
    return FILLED if is_square or drawn == inside else ""  # or else it is an icon, such as a clock


@lru_cache(256)
def is_a_track(picture: bytes, height: int, is_on: bool) -> bool:
    """Whether a picture is of a switch's track, of that many pixels' height.

    Its half with no knob is plain, with straight sides and a round end.
    """
    above = max((SIDE - height) // 2, 1) * SIDE  # pixels, which may show another line's colour
    free_end = picture[above:-above][0 if is_on else SIDE - 1 :: SIDE]  # the column from which no knob sticks out
    paper = bytes([mode(free_end)])
    picture = paper * above + picture[above:-above] + paper * above
    ink = _ink_in(picture, enough=LEAST_CONTRAST)
    if not ink:
        return False
    left, _, width, _ = _extent(ink)
    half = [round(left if is_on else left + width - 1) + step * (1 if is_on else -1) for step in range(PIXELS // 3 + 1)]
    rows = [[down for across, down in ink if across == column] for column in half]
    if not all(rows):
        return False
    heights = [max(each) - min(each) + 1 for each in rows]
    middles = [(max(each) + min(each)) / 2 for each in rows]
    is_round = heights == sorted(heights) and heights[0] < 0.75 * heights[-1] <= heights[len(half) // 3]
    greys = [picture[round(middles[-1]) * SIDE + column] for column in half[3:]]
    return is_round and max(middles) - min(middles) <= 1 and max(greys) - min(greys) <= CONTRAST


def _ink_in(picture: bytes, enough: int = CONTRAST) -> Points:
    """The pixels that differ from the paper."""
    edge = picture[:SIDE] + picture[-SIDE:] + picture[::SIDE] + picture[SIDE - 1 :: SIDE]
    paper = mode(edge)
    if sum(abs(grey - paper) > CONTRAST for grey in edge) > len(edge) / 4:  # it lies on some larger drawing
        return set()
    contrasts = {(across, down): abs(picture[down * SIDE + across] - paper) for across, down in _WITHIN}
    least = max(min(enough, max(contrasts.values()) / 2), LEAST_CONTRAST)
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
        has_diagonals = all(_is_inked(points, place, reach=0.06) for place in _DIAGONALS)
        return CROSS if has_bare_sides and has_diagonals else ""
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
