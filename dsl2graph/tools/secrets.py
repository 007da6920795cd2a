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
        self._values: frozenset[str] = frozenset()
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

    def remember(self, value: str) -> None:
        """Adds a value to those that `hide` masks."""
        if value:
            self._values |= {value}

    def hide(self, data: Any, mask: str = HIDDEN) -> Any:
        """JSON data, with the mask wherever a remembered value stood."""
        if not self._values:
            return data
        if isinstance(data, dict):
            return {self.hide(key, mask): self.hide(value, mask) for key, value in data.items()}
        if isinstance(data, list):
            return [self.hide(item, mask) for item in data]
        if not isinstance(data, str):
            return mask if str(data) in self._values else data
        for pattern in _patterns(self._values):
            data = pattern.sub(mask, data)
        return data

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
def _patterns(values: frozenset[str]) -> list[re.Pattern[str]]:
    """A pattern for each value, longest first. Servers differ in which characters they escape, so any may be."""
    return [re.compile("".join(map(_spellings, value))) for value in sorted(values, key=len, reverse=True)]


def _spellings(character: str) -> str:
    """A pattern for a character as it is, URL-encoded once or more, or escaped for JSON or HTML."""
    if character.isascii() and character.isalnum():
        return character
    code = ord(character)
    in_url = "".join(f"%(?:25)*{byte:02x}" for byte in character.encode(errors="replace"))
    numbered = rf"(?i:{in_url}|\\u{code:04x}|&#x0*{code:x};|&#0*{code};)"
    others = [json.dumps(character)[1:-1], html.escape(character), *{"/": ["\\/"], " ": ["+"]}.get(character, [])]
    return f"(?:{'|'.join([numbered, *map(re.escape, dict.fromkeys([*others, character]))])})"
