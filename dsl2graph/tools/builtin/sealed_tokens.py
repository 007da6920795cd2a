"""Tokens that a step fetches for itself. State and models get one only sealed, and `http.*` opens it to send it.

It is sealed with the secrets that fetched it, and names their variables. So whoever could fetch it can open it.
"""

import json
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any
from urllib.parse import parse_qsl

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from dsl2graph.errors import CallError
from dsl2graph.tools.secrets import Secrets
from dsl2graph.wording import say

SHORTEST_TOKEN = 12

_TOKEN_NAME = re.compile(r".*(access|refresh|auth|bearer|session)[-_]?token|id[-_]?token|jwt", re.IGNORECASE)
_NAME_IN_A_LOGIN = re.compile(r"(?!.*(next|page)).*token|jwt", re.IGNORECASE)
_LOGIN_PATH = re.compile("auth|token|log[-_]?in|sign[-_]?in", re.IGNORECASE)
_ONLY_A_LOGIN = re.compile(r".*/(auth(enticate)?|log[-_]?in|sign[-_]?in|[\w-]*token)(\.\w+)?/?", re.IGNORECASE)
_OPAQUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?!\d{4}-\d\d-\d\dT)[\w+/=.~|-]{20,}", re.ASCII)  # unlike a URL or a time
_SCHEME = re.compile("^[A-Za-z]+ ")  # such as `Bearer`
_SECRET_NAME = re.compile(
    r"(data|result|value|auth|authorization|sid)?|.*(token|jwt|access|refresh|session|secret|key|ticket|cookie).*",
    re.IGNORECASE,
)
_PUBLIC_NAME = re.compile(r"(?!.*(session|token|sid$)).*(id|name|type|scopes?|url|path)|.*(next|page).*", re.IGNORECASE)
_SEALED = re.compile(r"sealed~([\w-]+)~([\w-]{32,})~", re.ASCII)  # which no URL's encoding changes


def seal_tokens_in(answer: bytes, headers: Mapping[str, str], path: str, secrets: Secrets) -> None:
    """Has `secrets` mask each token in an answer with its sealed text. `path` is that of its URL."""
    if not secrets.variables:
        return
    try:
        data = json.loads(answer)
    except (ValueError, RecursionError):
        text = answer.decode(errors="replace").strip()
        data = text if _OPAQUE.fullmatch(text) and "=" not in text.rstrip("=") else dict(parse_qsl(text))
    with suppress(RecursionError):
        tokens = list(_tokens_in(data, is_login=bool(_LOGIN_PATH.search(path))))
        if _ONLY_A_LOGIN.fullmatch(path):
            opaque = list(_opaque_texts_in(data))
            tokens += [text for name, text in opaque if _SECRET_NAME.fullmatch(name)]
            tokens = tokens or [text for _, text in opaque]  # beside a token, these are ids, roles and the like
            if not tokens and isinstance(data, dict) and "ttl" in data:  # an `id` that expires is the token itself
                tokens = [text for _, text in _opaque_texts_in(data.get("id"))]
        for token in tokens + _tokens_among(headers):
            secrets.remember(token, _sealed(token, sorted(secrets.variables)))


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
        cipher = _cipher(variables)
        try:
            token = cipher.decrypt(urlsafe_b64decode(found[2] + "=="), None).decode()
        except (InvalidTag, ValueError):
            reason = say("a token was fetched with another value of {0}; fetch it again", ", ".join(variables))
            raise CallError(reason, "never", outcome="refused") from None
        secrets.remember(token, found[0])
        secrets.variables.update(variables)  # which seal any token that this one fetches
        return encode(token)

    return _SEALED.sub(opened, data)


def _tokens_in(data: Any, is_login: bool) -> Iterator[str]:
    """The tokens among an answer's fields, at any depth. Except in a login, one in a list is some record's data."""
    if isinstance(data, list) and is_login:
        for item in data:
            yield from _tokens_in(item, is_login)
    names = _NAME_IN_A_LOGIN if is_login else _TOKEN_NAME
    for name, value in data.items() if isinstance(data, dict) else ():
        if isinstance(value, str) and len(value) >= SHORTEST_TOKEN and names.fullmatch(name[-100:]):
            yield value
        yield from _tokens_in(value, is_login)


def _tokens_among(headers: Mapping[str, str]) -> list[str]:
    """The tokens in an answer's headers, less a scheme such as `Bearer`."""
    named = [value for name, value in headers.items() if name == "authorization" or _NAME_IN_A_LOGIN.fullmatch(name)]
    return [word for value in named for word in value.split()[-1:] if len(word) >= SHORTEST_TOKEN]


def _opaque_texts_in(data: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """What could be a token in a login's answer, with its name. In a list of records, the name must say so."""
    if isinstance(data, str):
        text = _SCHEME.sub("", data)
        if _OPAQUE.fullmatch(text):
            yield name, text
    elif isinstance(data, list):
        found = (each for item in data for each in _opaque_texts_in(item, name))
        yield from ((key, text) for key, text in found if len(data) == 1 or _SECRET_NAME.fullmatch(key))
    elif isinstance(data, dict):
        for key, value in data.items():
            if not _PUBLIC_NAME.fullmatch(key[-100:]):
                yield from _opaque_texts_in(value, key[-100:])


def _sealed(token: str, variables: Sequence[str]) -> str:
    """It is the same each time, so that two calls with one token stay equal."""
    text = urlsafe_b64encode(_cipher(variables).encrypt(token.encode(errors="replace"), None)).decode().rstrip("=")
    return f"sealed~{'-'.join(variables)}~{text}~"


def _cipher(variables: Sequence[str]) -> AESSIV:
    values = [Secrets().fill(f"${{{name}}}", "a sealed token") for name in variables]
    return AESSIV(sha256(json.dumps(values).encode()).digest())
