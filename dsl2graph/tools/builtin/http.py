"""The requests behind http.* and web.read: what is sent, redirects, limits, and what counts as a failure."""

import math
import re
import socket
import time
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import quote_plus, unquote_plus

import httpx

from dsl2graph.calls.identity import idempotency_key
from dsl2graph.core.concurrency import seconds_left
from dsl2graph.core.quotas import passing_fault
from dsl2graph.core.values import to_text
from dsl2graph.errors import CallError, SetupError, describe, printable, with_hint, words_of
from dsl2graph.settings import Project
from dsl2graph.tools.builtin.additions import encoded_headers
from dsl2graph.tools.builtin.bodies import SLOWEST_RATE, Body
from dsl2graph.tools.builtin.network import READING_METHODS
from dsl2graph.tools.builtin.oauth import ANSWER_BYTES
from dsl2graph.tools.builtin.sealed_tokens import seal_tokens_in, with_tokens_opened
from dsl2graph.tools.builtin.transport import GuardedTransport
from dsl2graph.tools.builtin.uploads import Upload, upload_of
from dsl2graph.tools.builtin.workspace import Workspace
from dsl2graph.tools.secrets import Secrets
from dsl2graph.wording import rewritten, say

SECONDS = 30  # for a request whose step has no `timeout`
REDIRECTS = 10

Hide = Callable[[Any], Any]  # takes secrets out of data
ResponseReader = Callable[[Body, Hide], dict[str, Any]]


@dataclass(frozen=True)
class RequestParts:
    """What a tool asks to have sent. `accept` lists the statuses that are an output, and no failure or redirect."""

    method: str
    url: str
    params: dict[str, Any] | None = None
    headers: dict[str, Any] | None = None  # only for the URL's own host
    accept: Collection[int] | None = None
    json: Any = None
    form: dict[str, Any] | None = None
    body: str | None = None
    upload: Upload | None = None
    default_headers: dict[str, str] = field(default_factory=dict)  # for every host


def request(
    project: Project,
    method: str,
    url: str,
    files: dict[str, Any] | None,
    body_file: str | None,
    as_text: bool,
    **parts: Any,
) -> dict[str, Any]:
    """Sends a request of `http.*`, and gives its output. `parts` are fields of `RequestParts`."""
    tokens = Secrets()
    try:
        opened_url = with_tokens_opened(url, tokens, quote_plus)
        if "x-www-form-urlencoded" in str(parts.get("headers")).lower():
            parts["body"] = with_tokens_opened(parts.get("body"), tokens, quote_plus)
        parts = with_tokens_opened(parts, tokens)
    except SetupError as error:
        raise CallError(words_of(error), "never", outcome="refused") from None
    with upload_of(Workspace(project), files, parts.get("form"), body_file) as upload:
        if upload:
            parts |= {"upload": upload, "form": None}  # which is within it
        if files is not None:  # only the upload's own type names its boundary
            given = parts.get("headers") or {}
            parts["headers"] = {name: value for name, value in given.items() if name.lower() != "content-type"}
        asked = RequestParts(method.strip().upper(), opened_url, **parts)
        return fetch(project, asked, partial(_output, as_text), tokens)


def fetch(project: Project, asked: RequestParts, read: ResponseReader, tokens: Secrets | None = None) -> dict[str, Any]:
    """Sends the request, and gives what `read` makes of a good answer. Raises CallError."""
    part_names = asked.upload.names if asked.upload else ()
    transport = GuardedTransport(project, asked.headers or {}, part_names, tokens or Secrets())
    patience = _patience()
    try:
        with transport.tokens.hidden_in_logs():
            return _exchange(transport, asked, read)
    except (CallError, httpx.HTTPError, httpx.InvalidURL, socket.gaierror, UnicodeError, SetupError) as error:
        failure = _explained(error, asked.method, patience)
    if transport.has_acted:  # only fetching the result failed, so another try would repeat the write
        failure = CallError(words_of(failure), "never")
    # Raised outside `except`, so that the first error, which may hold a secret, is not attached to it.
    # The URL is shown without its password and query, for the same reason.
    shown = re.sub(r"(?<=//)[^/]*@|[?#].*", "", transport.tokens.hide(asked.url), flags=re.DOTALL)[:200]
    route = say(" (through {0})", transport.proxy.variable) if transport.proxy else ""
    message = say("{0} {1}{2} failed: {3}", asked.method[:20], shown, route, words_of(failure))
    message = rewritten(message, lambda text: printable(transport.hide_in_failure(text)))
    raise CallError(message, failure.retry, failure.wait, failure.outcome)


def _exchange(transport: GuardedTransport, asked: RequestParts, read: ResponseReader) -> dict[str, Any]:
    """Sends the request and reads its answer, with secrets hidden. A status that is not accepted raises CallError."""
    accept = asked.accept or ()
    headers = {"Accept-Encoding": "gzip", **asked.default_headers}
    if asked.method not in READING_METHODS:
        with suppress(SetupError):  # a tool that is called by itself has no key
            headers["Idempotency-Key"] = idempotency_key()
    with httpx.Client(transport=transport, timeout=_patience(), headers=headers) as client:
        body = _follow(client, transport, _built(client, asked), accept)
    with closing(body):
        response = body.response
        if body.size <= ANSWER_BYTES:
            seal_tokens_in(b"".join(body.pieces()), response.headers, response.url.path, transport.tokens)
        is_error = response.status_code >= 400
        if is_error and response.status_code not in accept:
            raise _failure(asked.method, response, transport.hide_in_failure(body.data()))
        hide = transport.hide_in_failure if is_error else transport.tokens.hide
        return {name: value if name in ("status", "file") else hide(value) for name, value in read(body, hide).items()}


def _explained(error: Exception, method: str, patience: float) -> CallError:
    """Why a request failed, and whether it is safe to send it again."""
    if isinstance(error, CallError):
        return error
    if isinstance(error, SetupError):
        return CallError(words_of(error), "never", outcome="refused")
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | socket.gaierror):
        hint = ""
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            hint = say("to trust a company's own authority, name its certificate in REQUESTS_CA_BUNDLE")
        return CallError(with_hint(say("cannot connect: {0}", error), hint), "if asked", outcome="refused")
    if isinstance(error, httpx.ProxyError):
        return CallError(say("the proxy answered {0}", error), "if asked")
    is_slow = isinstance(error, httpx.TimeoutException)
    reason = say("no whole answer within {0} seconds", f"{round(patience, 1):g}") if is_slow else describe(error)
    may_repeat = method in READING_METHODS and isinstance(error, httpx.TransportError)
    return CallError(reason, "if asked" if may_repeat else "never", outcome="timed out" if is_slow else "failed")


def _patience() -> float:
    """How many seconds a request may take: what is left of its step's `timeout`, if the step has one."""
    left = seconds_left()
    return SECONDS if math.isinf(left) else max(left, 0.001)


def _built(client: httpx.Client, asked: RequestParts) -> httpx.Request:
    """The first request to send. Raises CallError for parts that make no sense."""
    if not re.fullmatch("[A-Z][A-Z-]*", asked.method) or asked.method == "CONNECT":
        raise CallError(say("`method` must be one such as GET, PUT, PATCH or DELETE"), "never")
    bodies = [each for each in (asked.json, asked.form, asked.body, asked.upload) if each is not None]
    if len(bodies) > 1:
        raise CallError(
            say("give only one of `json`, `form` and `body`, or send files with `files` or `body_file`"), "never"
        )
    url = _with_params(httpx.URL(asked.url.strip()), asked.params or {})
    content: str | httpx.SyncByteStream | None
    if asked.upload:
        content = asked.upload.stream
        kind = asked.upload.media_type
    elif asked.form is not None:
        content = _urlencoded(asked.form)
        kind = "application/x-www-form-urlencoded"
    elif asked.body is not None:
        content = asked.body
        kind = "text/plain; charset=utf-8"
    elif asked.json is not None:
        content = None
        kind = "application/json"
    else:
        return client.build_request(asked.method, url)
    # Unlike the step's other headers, the body's type goes wherever the body is redirected.
    own = {name: value for name, value in (asked.headers or {}).items() if name.lower() == "content-type"}
    headers = encoded_headers(own) or {b"Content-Type": kind.encode()}
    if asked.upload:
        headers[b"Content-Length"] = b"%d" % asked.upload.size
    return client.build_request(asked.method, url, content=content, json=asked.json, headers=headers)


def _urlencoded(values: dict[str, Any]) -> str:
    """The values as a query or a form. A list repeats its name, and a null is left out."""
    lists = {key: value if isinstance(value, list) else [value] for key, value in values.items() if value is not None}
    return str(httpx.QueryParams({key: list(map(to_text, items)) for key, items in lists.items()}))


def _with_params(url: httpx.URL, params: dict[str, Any]) -> httpx.URL:
    """The URL with the params added to its query, each in place of its namesake.

    The rest of the query stays as it is, since it may be signed or not be UTF-8.
    """
    names = {name for name, value in params.items() if value is not None}
    if not names:
        return url
    own = [part for part in url.query.decode().split("&") if unquote_plus(part.partition("=")[0]) not in names]
    query = "&".join(filter(None, [*own, _urlencoded(params)]))
    return url.copy_with(query=query.encode() or None)


def _follow(client: httpx.Client, transport: GuardedTransport, request: httpx.Request, accept: Collection[int]) -> Body:
    """The body of the last response. Redirects are followed here, since httpx would read their bodies whole."""
    deadline = time.monotonic() + _patience() + int(request.headers.get("content-length", 0)) / SLOWEST_RATE
    latest = time.monotonic() + seconds_left()
    for _ in range(REDIRECTS + 1):
        with closing(client.send(request, stream=True)) as response:
            if not response.next_request or response.status_code in accept:
                body = Body(response, deadline, latest)
                if not transport.wants_another_try(response, body.start):
                    return body
                body.close()
                continue  # with this request alone, since an earlier one may have had its effect
            request = _redirected(request, response.status_code, response.next_request)
    raise CallError(say("more than {0} redirects", REDIRECTS), "never")


def _redirected(request: httpx.Request, status: int, proposed: httpx.Request) -> httpx.Request:
    """The request that follows a redirect. httpx proposes a GET, which is right only if the first was taken."""
    has_same_path = request.url.path.rstrip("/") == proposed.url.path.rstrip("/")
    is_elsewhere = request.url.copy_with(query=None) != proposed.url.copy_with(query=None)
    is_same_page = has_same_path and is_elsewhere  # as from http to https, or with a slash added
    has_moved = status == 301 or (status == 302 and (is_same_page or request.method != "POST"))
    if request.method == proposed.method or not has_moved:
        return proposed
    headers = proposed.headers.copy()
    headers["Content-Length"] = request.headers.get("content-length", "0")
    return httpx.Request(
        request.method, proposed.url, headers=headers, stream=request.stream, extensions=request.extensions
    )


def _failure(method: str, response: httpx.Response, body: Any) -> CallError:
    """The error for a bad status. Secrets in `body` must be hidden already: cutting it could leave half of one."""
    status = response.status_code
    reason = f"{status} {response.reason_phrase}"
    excerpt = " ".join(to_text(body)[:300].split())
    if excerpt:
        reason += f": {excerpt}"
    if status not in (408, 429) and status < 500:
        # A conflict may mean that the same key is at work already.
        return CallError(reason, "never", outcome="failed" if status == 409 else "refused")
    may_have_acted = status >= 500 and method not in READING_METHODS
    return passing_fault(reason, response.headers, "if asked" if may_have_acted else "always")


def _output(as_text: bool, body: Body, hide: Hide) -> dict[str, Any]:
    """`status`, `headers` and `body`, with `file` for what is not text or is offered as a download."""
    response = body.response
    headers = {name: value for name, value in response.headers.items() if name != "set-cookie"}
    is_text = body.is_text()
    output: dict[str, Any] = {"status": response.status_code, "headers": headers, "body": "" if as_text else None}
    if is_text:
        output["body"] = body.text() if as_text else body.data()
    if not is_text or (body.size and body.is_download and not body.quotes_a_secret(hide)):
        output["file"] = body.keep(hide)
    return output
