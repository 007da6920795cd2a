"""Reading a request and writing a response, with errors that name the field and the cause."""

import json
import math
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import suppress
from typing import Any, NoReturn
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from dsl2graph.apps.web.users import User
from dsl2graph.core import limits
from dsl2graph.core.days import Days
from dsl2graph.core.values import Mismatch, exact_decimal, settled
from dsl2graph.errors import suggest, with_hint

LONGEST_WAIT = 600  # seconds
CODES = {
    400: "bad_request",
    401: "not_signed_in",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    408: "too_slow",
    409: "conflict",
    413: "too_large",
    422: "does_not_fit",
    429: "too_many",
    500: "server_error",
    503: "unavailable",
}
_HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}
KEEP_ALIVE = b": still here\n\n"  # a comment, in a stream of events
_LONGEST_KEY_SHOWN = 100


class Problem(Exception):
    """An error to answer a request with. Its message is fit for any caller: it has no prompt, path or traceback."""

    def __init__(self, status: int, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.field = field

    @classmethod
    def unfit(cls, mismatch: Mismatch, within: str) -> "Problem":
        """Says all that does not fit in the request's field `within`, and points to the first, as in `inputs.n`."""
        return cls(422, str(mismatch), ".".join([within, *mismatch.misfits[0].keys]))

    def as_data(self) -> dict[str, Any]:
        return {"error": {"code": CODES[self.status], "message": self.message, "field": self.field}}

    def response(self, headers: Mapping[str, str] | None = None) -> Response:
        all_headers = {**_HEADERS_BY_STATUS.get(self.status, {}), **(headers or {})}
        return as_json(self.as_data(), self.status, all_headers)


def as_json(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json_text(value), status, headers, media_type="application/json")


def json_text(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def event(data: Any, name: str = "", event_id: str = "") -> bytes:
    """One server-sent event. JSON has no line breaks, so the data is one line."""
    head = "".join(f"{key}: {value}\n" for key, value in (("event", name), ("id", event_id)) if value)
    return b"%sdata: %s\n\n" % (head.encode(), json_text(data))


def event_stream(events: AsyncIterator[bytes]) -> Response:
    """A response of server-sent events, which asks proxies not to hold them back."""
    return StreamingResponse(events, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


def user_of(request: Request) -> User:
    """Who signed the request in."""
    user: User = request.scope["dsl2graph.user"]
    return user


def root_of(request: Request) -> str:
    """Where the application is mounted, fit for a header."""
    return quote(request.scope.get("root_path", ""))


async def body_of(request: Request, keys: Collection[str] | None) -> dict[str, Any]:
    """Reads the body as a JSON object with only these keys, or with any if they are None. No body is an empty one."""
    body = json_in(await request.body())
    if not isinstance(body, dict):
        raise Problem(400, "the body must be a JSON object")
    if keys is not None:
        _refuse_unknown_keys(body, keys)
    return body


def json_in(body: bytes) -> Any:
    """Reads a body as JSON. No body is an empty object. Raises Problem."""
    try:
        data = json.loads(body or b"{}", parse_constant=_not_a_number, parse_float=_finite)
        return settled(data, limits.NESTING + 2)
    except (ValueError, RecursionError) as error:
        cause = str(error) if isinstance(error, Mismatch | json.JSONDecodeError) else "it cannot be read"
        raise Problem(400, f"the body must be JSON, in UTF-8: {cause}") from None


def number_in(request: Request, name: str, most: int, default: float = 0, whole: bool = False) -> float:
    """Reads a number from the query, which must be from 0 to `most`."""
    text = request.query_params.get(name)
    if text is None:
        return default
    with suppress(ValueError):
        number = int(text) if whole else float(text)
        if 0 <= number <= most:
            return number
    kind = "whole number" if whole else "number"
    raise Problem(422, f"`{name}` must be a {kind} from 0 to {most}", name)


def days_of(request: Request) -> Days:
    """The days that the query asks for. Raises UnfitDays."""
    query = request.query_params
    return Days.read(query.get("since"), query.get("until"), query.get("timezone"))


def wait_of(request: Request) -> float:
    """The seconds that the caller will wait for a run."""
    return number_in(request, "wait", LONGEST_WAIT)


def _refuse_unknown_keys(body: dict[str, Any], known: Collection[str]) -> None:
    for key in body:
        if key not in known:
            shown = key[:_LONGEST_KEY_SHOWN]
            raise Problem(422, with_hint(f"the body has no `{shown}`", suggest(shown, known)), shown)


def _not_a_number(text: str) -> NoReturn:
    raise Mismatch.of("not_finite", text=text)


def _finite(text: str) -> float | str:
    if not math.isfinite(float(text)):
        _not_a_number(text[:20])
    return exact_decimal(text)
