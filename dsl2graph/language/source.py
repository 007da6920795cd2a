"""Places in a workflow, and the problems found at them."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from dsl2graph.errors import Diagnostic

Path = tuple[str | int, ...]
Span = tuple[int, int, int, int]  # line, column, end line, end column; all from 0

EXCERPT_WIDTH = 120

_LINE_BREAK = re.compile("[\n\x85\u2028\u2029]")  # as YAML counts lines
_TAG = re.compile(r"\{\{.*?(?:\}\}|\Z)|\{%.*?(?:%\}|\Z)", re.DOTALL)


@dataclass(frozen=True)
class Place:
    """The path to a value, and its span where the workflow came from text."""

    path: Path = ()
    span: Span | None = None


@dataclass(frozen=True)
class Problem:
    """A diagnostic that has yet to meet its source. The caret goes under the last of `words` within the place."""

    severity: Literal["error", "warning"]
    code: str
    place: Place
    message: str
    hint: str = ""
    words: tuple[str, ...] = ()


def error(code: str, place: Place, message: str, hint: str = "", words: tuple[str, ...] = ()) -> Problem:
    return Problem("error", code, place, message, hint, words)


def warning(code: str, place: Place, message: str, hint: str = "", words: tuple[str, ...] = ()) -> Problem:
    return Problem("warning", code, place, message, hint, words)


@dataclass(frozen=True)
class Source:
    file: str
    text: str = ""

    @cached_property
    def lines(self) -> list[str]:
        return _LINE_BREAK.split(self.text)

    def where(self, place: Place) -> str:
        return f"{self.file}:{place.span[0] + 1}" if place.span else f"{self.file}: {_dotted(place.path)}"

    def diagnose(self, problem: Problem) -> Diagnostic:
        said = problem.severity, problem.code, problem.message, problem.hint, self.file
        path = _dotted(problem.place.path)
        if not (span := problem.place.span):
            return Diagnostic(*said, path=path)
        line, column, end_line, end_column = self._narrow(span, problem.words)
        excerpt = self.lines[min(line, len(self.lines) - 1)]
        length = (end_column if end_line == line else len(excerpt)) - column
        skipped = max(0, min(column - EXCERPT_WIDTH * 2 // 3, len(excerpt) - EXCERPT_WIDTH))
        shown = excerpt[skipped : skipped + EXCERPT_WIDTH]
        return Diagnostic(*said, line + 1, column + 1, max(1, length), shown, path, skipped + 1)

    def _narrow(self, span: Span, words: tuple[str, ...]) -> Span:
        """Find words in the source itself, since quoting and folding lose the offsets within a scalar."""
        if not words:
            return span
        line, column, end_line, end_column = span
        lines = self.lines[line : end_line + 1]
        text = "\n".join(lines)
        end = len(text) - len(lines[-1]) + end_column + 2 if end_line < len(self.lines) else len(text)
        *before, last = map(_pattern, words)
        # A word after a dot is another value's field, unless nothing else matches.
        path = "".join(word + r"[^A-Za-z_]{1,20}?" for word in before) + f"({last})"
        stretches = [*(tag.span() for tag in _TAG.finditer(text, column, end)), (column, end)]
        for pattern in map(re.compile, [rf"(?<!\.){path}", path]):
            for start, stop in stretches:
                if match := pattern.search(text, start, stop):
                    line += text.count("\n", 0, match.start(1))
                    column = match.start(1) - text.rfind("\n", 0, match.start(1)) - 1
                    return line, column, line, column + len(match[1].partition("\n")[0])
        return self._narrow(span, words[1:])


def _pattern(word: str) -> str:
    """The word as it may be written: folded over lines, or with JSON's escapes."""
    spellings = {r"\s+".join(map(re.escape, each.split())) for each in (word, json.dumps(word)[1:-1])}
    starts, ends = (bool(re.match(r"\w", edge)) for edge in (word[:1], word[-1:]))
    return r"(?:(?<!\w)|(?<=\\[nt]))" * starts + f"(?:{'|'.join(sorted(spellings))})" + r"(?!\w)" * ends


def _dotted(path: Path) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")
