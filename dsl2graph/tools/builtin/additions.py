"""What the settings `headers`, `params`, `fields` and `oauth` add to a request.

They are added to a copy, just as it is sent. So a redirect starts from a request that holds none of them.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import parse_qsl, quote, unquote_plus, urlencode

import httpx

from dsl2graph.core.values import to_text
from dsl2graph.errors import CallError
from dsl2graph.settings import VARIABLE, Project
from dsl2graph.tools.builtin.hosts import Host
from dsl2graph.tools.builtin.network import READING_METHODS
from dsl2graph.tools.builtin.oauth import Send, Token, service_of, token_for
from dsl2graph.tools.secrets import HIDDEN, Secrets

T = TypeVar("T")

PORTS = {"http": 80, "https": 443}
_SET_BY_THE_CLIENT = {"host", "content-length", "transfer-encoding"}
_SHORTEST_KEY = 8  # a shorter value, such as a language, turns up in URLs by chance


class _Prefixed(httpx.SyncByteStream):
    def __init__(self, start: bytes, rest: httpx.SyncByteStream) -> None:
        self._start = start
        self._rest = rest

    def __iter__(self) -> Iterator[bytes]:
        yield self._start
        yield from self._rest


class Additions:
    """Adds the project's values to the requests of one tool call. `secrets` learns those from the environment."""

    def __init__(self, project: Project, secrets: Secrets, part_names: tuple[str, ...]) -> None:
        self._part_names = part_names  # of the form that the step uploads, if it does
        self._project = project
        self._secrets = secrets
        self._params_sent: dict[tuple[str, str], str] = {}  # the host of each name and value

    def added_to(
        self, request: httpx.Request, own_headers: dict[str, Any], is_first: bool = True, is_login: bool = False
    ) -> httpx.Request:
        """A copy with the step's own headers, and the project's headers, params and fields."""
        url = self._with_params(request.url, is_first)
        headers = httpx.Headers(request.headers)
        headers.update(encoded_headers(own_headers))
        given = [(name.lower(), value) for name, value in own_headers.items() if value is not None]
        for host, templates in self._entries("headers", self._project.headers, url).items():
            _refuse_clashes("header", given, {name.lower(): text for name, text in templates.items()})
            headers.update(encoded_headers(self._filled(templates, host)))
        if "boundary=" in request.headers.get("content-type", ""):  # an upload cannot be read under any other type
            headers["Content-Type"] = request.headers["content-type"]
        if not is_login:
            self._refuse_other_tokens(request.url, given, is_first)
        place = self._place_of_fields(request)
        if not place:
            return httpx.Request(request.method, url, headers=headers, stream=request.stream)
        if self._part_names:
            return self._upload_with_fields(request, url, headers, place)
        content = self._body_with_fields(request, headers.get("content-type", ""), place)
        headers.pop("transfer-encoding", None)
        headers["Content-Length"] = str(len(content))
        headers.setdefault("Content-Type", "application/json")
        return httpx.Request(request.method, url, headers=headers, content=content)

    def token(self, url: httpx.URL, send: Send) -> Token | None:
        """The token for the URL's host, if that is under `oauth`."""
        clients = self._entries("tokens", self._project.oauth, url)
        return token_for(*clients.popitem(), self._secrets, send) if clients else None

    def sign(self, request: httpx.Request, token: Token) -> None:
        """Puts the token where its service takes it, in a copy that `added_to` made."""
        service = token.service
        if service.param:
            place = host_of(request.url).spellings[-1]
            request.url = self._with_own_params(request.url, {service.param: token.text}, place)
        else:
            request.headers[service.header] = service.prefix + token.text

    def require_privacy(self, what: str, url: httpx.URL) -> None:
        """Raises CallError unless a secret may be sent to the URL."""
        # A wildcard or a range may cover public hosts, so only a host's own entry lets a token go unencrypted.
        host = host_of(url)
        if url.scheme == "http" and not any(name in self._project.allowed_hosts for name in host.spellings):
            raise _refusal(f"the project's {what} for `{host.name}` are sent only over https")

    def _entries(self, what: str, by_host: Mapping[str, T], url: httpx.URL) -> dict[str, T]:
        """A setting's entries for the URL's host. One that names the port comes last."""
        entries = {name: by_host[name] for name in host_of(url).spellings if name in by_host}
        if entries:
            self.require_privacy(what, url)
        return entries

    def _refuse_other_tokens(self, url: httpx.URL, own_headers: list[tuple[str, Any]], is_first: bool) -> None:
        """Raises CallError if the step or another setting fills the place where `oauth` puts its token."""
        for host, client in self._entries("tokens", self._project.oauth, url).items():
            service = service_of(host, client)
            if service.param:
                setting = "params"
                name = service.param
                _refuse_clashes("param", url.params.multi_items() if is_first else (), {name: HIDDEN})
            else:
                setting = "headers"
                name = service.header
                if name in dict(own_headers):
                    raise _clash("header", name)
            entries = self._entries(setting, getattr(self._project, setting), url)
            if any(name == other.lower() for templates in entries.values() for other in templates):
                raise _refusal(f"both `{setting}` and `oauth` give this host its `{name}`; remove one of them")

    def _filled(self, templates: Mapping[str, str], place: str) -> dict[str, str]:
        return {name: self._secrets.fill(text, f"`{place}`") for name, text in templates.items()}

    def _with_params(self, url: httpx.URL, is_first: bool) -> httpx.URL:
        """The URL with its host's params, and without those of another host that redirected to it."""
        host = host_of(url)
        url = self._without_params_of_others(url, host)
        for place, templates in self._entries("params", self._project.params, url).items():
            if is_first:  # after that, the query is the server's own
                _refuse_clashes("param", url.params.multi_items(), templates)
            is_first = False
            url = self._with_own_params(url, self._filled(templates, place), place)
        return url

    def _with_own_params(self, url: httpx.URL, params: dict[str, str], place: str) -> httpx.URL:
        """The URL with params that are for the host `place` alone, each instead of its namesake."""
        self._params_sent |= dict.fromkeys(params.items(), place)
        kept = [part for part in _parts(url) if _pair(part)[0] not in params]
        return _with_parts(url, [*kept, urlencode(params, quote_via=quote)])

    def _without_params_of_others(self, url: httpx.URL, host: Host) -> httpx.URL:
        """Takes out the params that a redirect has copied. Raises CallError if a key is still in the URL."""
        foreign = [pair for pair, place in self._params_sent.items() if place not in host.spellings]
        if not foreign:
            return url
        url = _with_parts(url, [part for part in _parts(url) if _pair(part) not in foreign])
        for name, value in foreign:
            key = Secrets()
            key.remember(value)
            is_secret = len(value) >= _SHORTEST_KEY and self._secrets.hide(value) != value
            if is_secret and key.hide(str(url)) != str(url):
                raise _refusal(f"a redirect would take the project's param `{name}` to `{host.name}`")
        return url

    def _place_of_fields(self, request: httpx.Request) -> str | None:
        """The entry of `fields` that is for the request, if it has a body to take them."""
        if request.method in READING_METHODS:
            return None
        for place, templates in self._project.fields.items():
            if templates and _is_same_page(httpx.URL(place), request.url):
                self.require_privacy("fields", request.url)
                return place
        return None

    def _upload_with_fields(
        self, request: httpx.Request, url: httpx.URL, headers: httpx.Headers, place: str
    ) -> httpx.Request:
        """The upload with the fields as its first parts. Its files are still read only as they are sent."""
        fields = self._filled(self._project.fields[place], place)
        for name in fields.keys() & self._part_names:
            raise _clash("field", name)
        kind = request.headers["content-type"]  # which names the boundary
        parts = [(name, (None, value)) for name, value in fields.items()]
        form = httpx.Request("POST", url, files=parts, headers={"Content-Type": kind}).read()
        start = form[: form.rindex(b"\r\n--") + 2]  # without the closing boundary
        headers["Content-Type"] = kind
        headers["Content-Length"] = str(len(start) + int(request.headers["content-length"]))
        assert isinstance(request.stream, httpx.SyncByteStream)
        return httpx.Request(request.method, url, headers=headers, stream=_Prefixed(start, request.stream))

    def _body_with_fields(self, request: httpx.Request, kind: str, place: str) -> bytes:
        """A URL-encoded form or a JSON object, with the fields. Raises CallError for any other body."""
        templates = self._project.fields[place]
        fields = self._filled(templates, place)
        if "x-www-form-urlencoded" in kind.lower():
            body = request.read()
            given = parse_qsl(body.decode(errors="replace"), keep_blank_values=True)
            _refuse_clashes("field", given, templates)
            kept = [part for part in body.split(b"&") if _pair(part.decode(errors="replace"))[0] not in fields]
            return b"&".join(filter(None, [*kept, urlencode(fields).encode()]))
        if "json" in kind.lower() or not kind:
            with suppress(ValueError, RecursionError):
                text = request.read().decode("utf-8-sig").strip() or "{}"
                data = json.loads(text)
                if isinstance(data, dict):
                    _refuse_clashes("field", data.items(), templates)
                    if not data or data.keys() & fields:
                        return json.dumps(data | fields).encode()
                    return f"{text[:-1]},{json.dumps(fields)[1:]}".encode()  # its numbers keep every digit
        raise _refusal("the project's fields for this URL can be added only to a JSON object or a form")


def host_of(url: httpx.URL) -> Host:
    """The URL's host and port. Raises CallError unless it is a web address."""
    if url.scheme not in PORTS or not url.host or not 0 <= (url.port or 0) <= 65535:
        raise CallError("the URL must be http:// or https:// and then a host", "never")
    return Host(url.raw_host.decode().lower(), url.port or PORTS[url.scheme])


def encoded_headers(headers: dict[str, Any]) -> dict[bytes, bytes]:
    """Headers as bytes, without those that are null. Raises CallError for one that may not be sent."""
    texts = {name: to_text(value).strip() for name, value in headers.items() if value is not None}
    for name, text in texts.items():
        if name.lower() in _SET_BY_THE_CLIENT or not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise CallError(f"cannot set a header named `{name}`", "never")
        if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", text):
            raise CallError(f"the header `{name}` has a line break or a control character", "never")
    return {name.encode(): text.encode() for name, text in texts.items()}


def _refuse_clashes(what: str, given: Iterable[tuple[str, Any]], templates: Mapping[str, str]) -> None:
    """Raises CallError if the step gives another value for a name that the settings give.

    `[hidden]` is no other value: it stands for the secret, as in a link to the next page that a server sent.
    """
    for name, value in given:
        if name in templates and to_text(value) != VARIABLE.sub(HIDDEN, templates[name]):
            raise _clash(what, name)


def _clash(what: str, name: str) -> CallError:
    return _refusal(f"both the step and the project's settings give the {what} `{name}`; remove one of them")


def _refusal(reason: str) -> CallError:
    return CallError(reason, "never", outcome="refused")


def _is_same_page(one: httpx.URL, other: httpx.URL) -> bool:
    """Whether two URLs differ at most in their queries."""
    has_same_path = one.raw_path.partition(b"?")[0] == other.raw_path.partition(b"?")[0]
    return has_same_path and one.scheme == other.scheme and host_of(one) == host_of(other)


def _parts(url: httpx.URL) -> list[str]:
    """The query's parts as they are written, since they may be signed or not be UTF-8."""
    return url.query.decode().split("&")


def _with_parts(url: httpx.URL, parts: list[str]) -> httpx.URL:
    return url.copy_with(query="&".join(filter(None, parts)).encode() or None)


def _pair(part: str) -> tuple[str, str]:
    name, _, value = part.partition("=")
    return unquote_plus(name), unquote_plus(value)
