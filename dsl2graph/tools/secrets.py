"""Values from the environment, which tools send but never show."""

import html
import json
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from dsl2graph.errors import SetupError
from dsl2graph.settings import VARIABLE
from dsl2graph.wording import say

HIDDEN = "[hidden]"

# These log URLs and headers.
_HTTP_LOGGERS = ("httpx", "httpx2", "httpcore.http11", "httpcore2.http11", "mcp.client.streamable_http")
_in_use = ContextVar["Secrets | None"]("secrets", default=None)


class Secrets:
    """Fills in `${VARIABLE}`, and remembers the values so that `hide` can mask them in results and errors."""

    def __init__(self) -> None:
        self._masks: dict[str, str] = {}  # by value
        self.variables: set[str] = set()  # the names of those that it has read

    def fill(self, template: str, needed_by: str) -> str:
        """The template with each variable's value. Raises SetupError, naming `needed_by`, if one is not set."""

        def value_of(match: re.Match[str]) -> str:
            value = os.environ.get(match[1], "").strip()
            if not value:
                raise SetupError(say("{0} needs the environment variable {1}, which is not set", needed_by, match[1]))
            self.remember(value)
            self.variables.add(match[1])
            return value

        return VARIABLE.sub(value_of, template)

    def remember(self, value: str, mask: str = HIDDEN) -> None:
        """Adds a value to those that `hide` masks."""
        if value:
            self._masks = {value: mask} | self._masks  # a new mapping, since another thread may be hiding

    def hide(self, data: Any) -> Any:
        """JSON data, with its mask wherever a remembered value stood."""
        if not self._masks:
            return data
        if isinstance(data, dict):
            return {self.hide(key): self.hide(value) for key, value in data.items()}
        if isinstance(data, list):
            return [self.hide(item) for item in data]
        if not isinstance(data, str):
            return self._masks.get(str(data), data)
        return self._masked(data, _patterns(frozenset(self._masks)))

    def _masked(self, text: str, patterns: list[tuple[str, re.Pattern[str]]]) -> str:
        """Later patterns see only what lies between the masks, which a short value could otherwise spoil."""
        for index, (value, pattern) in enumerate(patterns):
            pieces = pattern.split(text)
            if len(pieces) > 1:
                return self._masks[value].join(self._masked(each, patterns[index + 1 :]) for each in pieces)
        return text

    @contextmanager
    def hidden_in_logs(self) -> Iterator[None]:
        """Masks the values in what HTTP clients log meanwhile, also in the tasks that are started meanwhile."""
        for name in _HTTP_LOGGERS:
            logging.getLogger(name).addFilter(_mask)
        token = _in_use.set(self)
        try:
            yield
        finally:
            _in_use.reset(token)


def _mask(record: logging.LogRecord) -> bool:
    secrets = _in_use.get()
    if secrets:
        record.msg = secrets.hide(record.getMessage())
        record.args = ()
    return True


@lru_cache(64)
def _patterns(values: frozenset[str]) -> list[tuple[str, re.Pattern[str]]]:
    """A pattern for each value, longest first. Servers differ in which characters they escape, so any may be."""
    longest_first = sorted(values, key=len, reverse=True)
    return [(value, re.compile("".join(map(_spellings, value)))) for value in longest_first]


def _spellings(character: str) -> str:
    """A pattern for a character as it is, URL-encoded once or more, or escaped for JSON or HTML."""
    if character.isascii() and character.isalnum():
        return character
    code = ord(character)
    in_url = "".join(f"%(?:25)*{byte:02x}" for byte in character.encode(errors="replace"))
    numbered = rf"(?i:{in_url}|\\u{code:04x}|&#x0*{code:x};|&#0*{code};)"
    others = [json.dumps(character)[1:-1], html.escape(character), *{"/": ["\\/"], " ": ["+"]}.get(character, [])]
    return f"(?:{'|'.join([numbered, *map(re.escape, dict.fromkeys([*others, character]))])})"
