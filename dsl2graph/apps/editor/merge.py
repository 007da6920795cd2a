"""Joining two sets of changes to one text, line by line."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import TypedDict


class Overlap(TypedDict):
    """Lines that the two sides changed in different ways."""

    mine: str
    theirs: str


@dataclass(frozen=True)
class _Change:
    """The base's lines from `start` up to `end` became `lines`."""

    start: int
    end: int
    lines: list[str]
    is_mine: bool

    @property
    def is_in_place(self) -> bool:
        return self.end - self.start == len(self.lines)


def merged(base: str, mine: str, theirs: str) -> list[str | Overlap]:
    """The text with both sides' changes to `base`, in pieces. Nothing is chosen where they overlap."""
    old = base.split("\n")
    changes = [*_changes(old, mine.split("\n"), is_mine=True), *_changes(old, theirs.split("\n"), is_mine=False)]
    pieces: list[str | Overlap] = []
    done = 0
    for group in _groups(changes):
        start, end = group[0].start, max(change.end for change in group)
        sides = {change.is_mine for change in group}
        texts = [_applied(old, start, end, [each for each in group if each.is_mine == side]) for side in sorted(sides)]
        pieces.append(_joined(old[done:start]))
        pieces.append(texts[0] if texts[0] == texts[-1] else Overlap(mine=texts[1], theirs=texts[0]))
        done = end
    pieces.append(_joined(old[done:]))
    return _without_last_line_end([piece for piece in pieces if piece])


def _changes(old: list[str], new: list[str], is_mine: bool) -> list[_Change]:
    """Lines that were rewritten one for one are a change each, so that an overlap is as small as can be."""
    changes = []
    for kind, start, end, first, last in SequenceMatcher(None, old, new).get_opcodes():
        if kind == "replace" and end - start == last - first:
            pairs = enumerate(new[first:last], start)
            changes += [_Change(at, at + 1, [line], is_mine) for at, line in pairs if line != old[at]]
        elif kind != "equal":
            changes.append(_Change(start, end, new[first:last], is_mine))
    return changes


def _groups(changes: list[_Change]) -> list[list[_Change]]:
    groups: list[list[_Change]] = []
    for change in sorted(changes, key=lambda change: (change.start, change.end)):
        if groups and any(_meet(earlier, change) for earlier in groups[-1]):
            groups[-1].append(change)
        else:
            groups.append([change])
    return groups


def _meet(earlier: _Change, later: _Change) -> bool:
    """Neighbours meet too if both add or remove lines: a key added to a deleted step would pass to another step."""
    if earlier.end == later.start:
        return not earlier.is_in_place and not later.is_in_place
    return earlier.end > later.start


def _applied(old: list[str], start: int, end: int, changes: list[_Change]) -> str:
    lines = []
    for change in changes:
        lines += [*old[start : change.start], *change.lines]
        start = change.end
    return _joined([*lines, *old[start:end]])


def _joined(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _without_last_line_end(pieces: list[str | Overlap]) -> list[str | Overlap]:
    """`_joined` gave the text's last line an end that it did not have."""
    if not pieces:
        return []
    if isinstance(last := pieces[-1], str):
        return [*pieces[:-1], last.removesuffix("\n")]
    return [*pieces[:-1], Overlap(mine=last["mine"].removesuffix("\n"), theirs=last["theirs"].removesuffix("\n"))]
