"""A value or expression from the workflow, with its place."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from dsl2graph.core import limits
from dsl2graph.core.values import TYPES, to_text
from dsl2graph.errors import message_of
from dsl2graph.language.source import Place
from dsl2graph.templates import (
    BadSyntax,
    CompiledTemplate,
    Evaluate,
    FailedTag,
    Mode,
    Names,
    Read,
    bounded,
    built,
    compile_template,
    failed_tag,
    truth,
)
from dsl2graph.wording import say

_TAG = re.compile(r"\{[{%].*?(?:[}%]\}|$)")


class TemplateFailed(ValueError):
    """A template that could not be evaluated, with where it was written."""

    def __init__(self, message: str, place: Place) -> None:
        super().__init__(message)
        self.place = place


@dataclass(frozen=True)
class Template:
    """A value that is worked out in the run, from the names in scope.

    `source` is any JSON data. Each string within a list or mapping is a template of its own.
    """

    source: Any
    mode: Mode
    place: Place
    data_is_variable: bool = False
    is_url: bool = False  # so each value within it is encoded

    @cached_property
    def compiled(self) -> CompiledTemplate:
        """Its function, and what it reads. Raises BadSyntax."""
        if isinstance(self.source, str):
            return compile_template(self.source, self.mode, self.data_is_variable, self.is_url)
        reads: list[Read] = []
        value = self._nested(self.source, reads, 0)

        def truth_of_value(names: Names) -> bool:
            return truth(value(names))

        kind = None if self.source is None else TYPES[type(self.source)]
        return CompiledTemplate(
            evaluate=truth_of_value if self.mode == "condition" else value,
            reads=tuple(replace(read, whole=False) for read in reads),
            type=kind,
            tested=(kind,),
        )

    def evaluate(self, names: Names) -> Any:
        """Its value for these names. Raises TemplateFailed."""
        built.set(0)
        try:
            return self.compiled.evaluate(names)
        except Exception as failure:
            raise TemplateFailed(message_of(failure) or type(failure).__name__, self._place_of(failure)) from failure

    @property
    def reads(self) -> tuple[Read, ...]:
        return self.compiled.reads

    @property
    def reference(self) -> Read | None:
        """The read that this template is, if it is a plain name or path."""
        return next((read for read in self.reads if read.whole), None)

    @property
    def plain_text(self) -> str | None:
        """The text that this is, if it has no tag to fill in."""
        if isinstance(self.source, str) and not re.search(r"\{[{%#]", self.source):
            return self.source
        return None

    def _place_of(self, failure: Exception) -> Place:
        """Where to report a failure: at the template or, since a prompt file may be long, at the tag within one."""
        tag = failed_tag(failure)
        if not self.place.source or not tag:
            return self.place
        number = tag.line - 1
        line = self.source.split("\n")[number]
        return replace(self.place, span=(number, _column_of(tag, line), number, len(line)))

    def _nested(self, source: Any, reads: list[Read], depth: int) -> Evaluate:
        """Compiles data with templates anywhere in it, even in its keys, and adds what they read to `reads`."""
        if depth > limits.NESTING:
            raise BadSyntax(say("it nests more than {0} levels deep", limits.NESTING))
        if isinstance(source, str):
            compiled = compile_template(source, "value", self.data_is_variable)
            reads += compiled.reads
            return compiled.evaluate
        if isinstance(source, list):
            items = [self._nested(item, reads, depth + 1) for item in source]
            return lambda names: bounded([item(names) for item in items])
        if isinstance(source, dict):
            pairs = [(self._nested(key, reads, depth), self._nested(source[key], reads, depth + 1)) for key in source]
            return lambda names: bounded({to_text(key(names)): value(names) for key, value in pairs})
        return lambda names: source


def _column_of(failed: FailedTag, line: str) -> int:
    """Where the failed tag starts on its line. Of several, it is the one with most of its words, and fewest others."""

    def likeness(tag: re.Match[str]) -> tuple[int, int]:
        words = set(re.findall(r"\w+", tag[0]))
        return len(words & failed.words), -len(words - failed.words)

    tags = list(_TAG.finditer(line))
    return max(tags, key=likeness).start() if tags else 0
