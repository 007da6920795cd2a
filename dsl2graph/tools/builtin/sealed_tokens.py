"""Tokens that a step fetches for itself. State and models get one only sealed, and `http.*` opens it to send it.

It is sealed with the secrets that fetched it, and names their variables. So whoever could fetch it can open it.
"""

import json
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from dsl2graph.errors import CallError
from dsl2graph.tools.secrets import Secrets
from dsl2graph.wording import say

LONGEST_LOGIN = 100_000  # bytes, of an answer that may hold a token
SHORTEST_TOKEN = 8

_TOKEN_NAME = re.compile(r"\w*(access|refresh|auth|session)_?token|id_?token|jwt", re.IGNORECASE)
_SEALED = re.compile(r"sealed~([\w-]+)~([\w-]+)~", re.ASCII)  # which no URL's encoding changes


def with_tokens_sealed(output: Any, answer: str, secrets: Secrets, is_login: bool) -> Any:
    """The output, with each token in the JSON `answer` sealed. A field called `token` is one only in a login."""
    with suppress(ValueError, RecursionError):
        for token in sorted(set(_tokens_in(json.loads(answer), is_login)), key=len, reverse=True):
            own = Secrets()
            own.remember(token)
            output = own.hide(output, _sealed(token, sorted(secrets.variables)))
    return output


def with_tokens_opened(data: Any, secrets: Secrets, encode: Callable[[str], str] = str) -> Any:
    """JSON data with each sealed token as it was, which `secrets` learns. Raises CallError or SetupError."""
    if isinstance(data, dict):
        return {key: with_tokens_opened(value, secrets) for key, value in data.items()}
    if isinstance(data, list):
        return [with_tokens_opened(item, secrets) for item in data]
    if not isinstance(data, str):
        return data

    def opened(found: re.Match[str]) -> str:
        variables = found[1].split("-")
        try:
            token = _cipher(variables).decrypt(urlsafe_b64decode(found[2] + "=="), None).decode()
        except (InvalidTag, ValueError):
            reason = say("a token was fetched with another value of {0}; fetch it again", ", ".join(variables))
            raise CallError(reason, "never", outcome="refused") from None
        secrets.remember(token)
        return encode(token)

    return _SEALED.sub(opened, data)


def _tokens_in(data: Any, is_login: bool) -> Iterator[str]:
    """The tokens among an answer's fields, and those of its `data` or the like. One in a list is some record's."""
    for name, value in data.items() if isinstance(data, dict) else ():
        is_named_so = _TOKEN_NAME.fullmatch(name) or (is_login and name.lower() == "token")
        if is_named_so and isinstance(value, str) and len(value) >= SHORTEST_TOKEN:
            yield value
        yield from _tokens_in(value, is_login)


def _sealed(token: str, variables: Sequence[str]) -> str:
    """It is the same each time, so that two calls with one token stay equal."""
    text = urlsafe_b64encode(_cipher(variables).encrypt(token.encode(errors="replace"), None)).decode().rstrip("=")
    return f"sealed~{'-'.join(variables)}~{text}~"


def _cipher(variables: Sequence[str]) -> AESSIV:
    values = [Secrets().fill(f"${{{name}}}", "a sealed token") for name in variables]
    return AESSIV(sha256(json.dumps(values).encode()).digest())
