"""A value or expression from the workflow, with its place."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from dsl2graph.core import limits
from dsl2graph.core.values import TYPES, to_text
from dsl2graph.language.source import Place
from dsl2graph.templates import (
    BadSyntax,
    Compiled,
    Evaluate,
    Mode,
    Names,
    Read,
    bounded,
    built,
    compile_template,
    truth,
)

_TAG = re.compile(r"\{[{%].*?(?:[}%]\}|$)")


class TemplateFailed(ValueError):
    def __init__(self, message: str, place: Place) -> None:
        super().__init__(message)
        self.place = place


@dataclass(frozen=True)
class Template:
    """`source` is any JSON data. Each string within a list or mapping is a template of its own."""

    source: Any
    mode: Mode
    place: Place
    data_is_variable: bool = False

    @cached_property
    def compiled(self) -> Compiled:
        if isinstance(self.source, str):
            return compile_template(self.source, self.mode, self.data_is_variable)
        reads: list[Read] = []
        value = self._nested(self.source, reads, 0)
        evaluate = (lambda names: truth(value(names))) if self.mode == "condition" else value
        kind = None if self.source is None else TYPES[type(self.source)]
        return Compiled(evaluate, tuple(replace(read, whole=False) for read in reads), type=kind, tested=(kind,))

    def evaluate(self, names: Names) -> Any:
        built.set(0)
        try:
            return self.compiled.evaluate(names)
        except Exception as failure:
            raise TemplateFailed(str(failure) or type(failure).__name__, self._place_of(failure)) from failure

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
        return self.source if isinstance(self.source, str) and not re.search(r"\{[{%#]", self.source) else None

    def _place_of(self, failure: Exception) -> Place:
        """In a prompt file, the tag that failed. Of several on its line, that with most of the message's names."""
        if not self.place.source or not (line := getattr(failure, "template_line", None)):
            return self.place
        text, message = self.source.split("\n")[line - 1], str(failure).partition(";")[0]  # a hint follows the `;`
        named = set(re.findall(r"\w+", " ".join(message.split("`")[1::2])))
        tag = max(_TAG.finditer(text), key=lambda tag: len(named & set(re.findall(r"\w+", tag[0]))), default=None)
        return replace(self.place, span=(line - 1, tag.start() if tag else 0, line - 1, len(text)))

    def _nested(self, source: Any, reads: list[Read], depth: int) -> Evaluate:
        if depth > limits.NESTING:
            raise BadSyntax(f"it nests more than {limits.NESTING} levels deep")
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
