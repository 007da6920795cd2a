"""A provider's errors as ours: whether to try again, and never a key."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from langchain_core.exceptions import ModelError
from pydantic import SecretStr

from dsl2graph.core.quotas import passing_fault
from dsl2graph.errors import CallError, ContentRefused, Overloaded, Throttled, Unavailable, describe

LONGEST_MESSAGE = 600
SHORTEST_KEY = 6  # shorter ones are placeholders, and hiding them would garble words
HOW_TO_CHOOSE = (
    "choose another with `model` in the workflow or the settings, or with OPENAI_MODEL; "
    "a run that has started keeps its model, so resume it with --model NAME or Runner(model=...)"
)

# By name, because each provider has its own classes and HTTP library.
_BROKEN_CONNECTION = {"TransportError", "APIConnectionError", "ModelConnectionError", "IncompleteStreamError"}
_TIMED_OUT = {"TimeoutException", "APITimeoutError", "ModelTimeoutError", "StreamChunkTimeoutError"}

# What an error's `code`, `type` or `status` means, where it comes with no HTTP status of its own.
_STATUSES = {
    429: {"rate_limit_exceeded", "rate_limit_error", "resource_exhausted", "limit_requests", "1302", "1305"},
    500: {"server_error", "api_error", "internal_error", "internal", "overloaded_error", "unavailable"},
    400: {"invalid_request_error", "invalid_argument", "invalid_parameter_error"},
}
_OUT_OF_MONEY = {"insufficient_quota", "arrearage", "1113"}
_FILTERED = {"content_filter", "content_policy_violation", "invalid_prompt", "data_inspection_failed", "1301"}
_FILTER_WORDS = re.compile("content (filter|management policy|exists risk)|inappropriate content", re.IGNORECASE)
_NEVER_FITS = re.compile("request too large", re.IGNORECASE)  # for a whole minute's tokens
_NO_SUCH_MODEL = re.compile(
    r"model_not_found|model.{0,80}(not (be )?found|not exist|deprecated|decommissioned|retired)|not a valid model"
    r"|no such model|unknown model|模型不存在|DeploymentNotFound|^model: ",
    re.IGNORECASE,
)
# Not every server says so with a 400: llama.cpp and Ollama answer 500, and OpenRouter 404.
ABOUT_ATTACHMENTS = re.compile(r"image input|data required for image|support (image|vision|multimodal)", re.IGNORECASE)


class RequestRefused(CallError):
    """The server will not take the request in this form. `reason` is in its own words."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message, "never")
        self.reason = reason


class EmptyStream(CallError):
    """The server answered a request for a stream with something else, such as an error in plain JSON."""


def keys_of(model: object) -> list[str]:
    return [value.get_secret_value() for value in vars(model).values() if isinstance(value, SecretStr)]


def without_keys(text: str, keys: Iterable[str]) -> str:
    for key in keys:
        if len(key := key.strip()) >= SHORTEST_KEY:
            text = text.replace(key, "[key]")
    return re.sub(r"\bsk-[\w*-]{8,}", "[key]", text)  # servers also quote a key in part


def failure_of(error: Exception, keys: list[str]) -> Exception:
    """What to raise for a model's error. Raise it outside the `except`, since the original may quote the key."""
    if isinstance(error, CallError):
        return error
    if isinstance(error, ValueError) and "No generations found in stream" in str(error):
        return EmptyStream("the model server sent an empty stream", "always")
    kinds = {kind.__name__ for kind in type(error).__mro__}
    body = next(filter(None, map(_body_of, _with_causes(error))), {})
    codes = {str(body[key]).lower() for key in ("code", "type", "status") if body.get(key) is not None}
    detail = without_keys(_words_of(body) or _detail(error), keys)[:LONGEST_MESSAGE]
    if (
        codes & _FILTERED
        or "ModelRefusalError" in kinds
        or "reasons" in _metadata(body)
        or _FILTER_WORDS.search(detail)
    ):
        return ContentRefused(f"the provider's content filter refused the request: {detail}", "never")
    if status := _status_of(error, codes):
        return _http_failure(status, detail, body, codes, getattr(getattr(error, "response", None), "headers", {}))
    if kinds & _TIMED_OUT:
        return Unavailable("the model server did not answer in time", "always")
    if kinds & _BROKEN_CONNECTION or (isinstance(error, ConnectionError) and "Ollama" in detail):
        return Unavailable(f"the connection to the model server failed: {detail}", "always")
    if isinstance(error, ModelError):
        return CallError(f"the model failed: {detail}", "always" if error.is_retryable else "never")
    if body or "ResponseError" in kinds:  # the server began to answer, and then gave up
        return CallError(f"the model server failed: {detail}", "always")
    is_the_integrations_refusal = "Blocks of type" in detail or (keys and "not supported" in detail)
    if isinstance(error, ValueError) and is_the_integrations_refusal:
        return RequestRefused(f"the model refused the request: {detail}", detail)
    return CallError(f"the model failed: {detail}") if keys else error


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _body_of(error: BaseException) -> dict[str, Any] | None:
    """The error as the server sent it: with an HTTP status, inside a 200 or a stream, or as the one item of a list."""
    body = getattr(error, "body", None) or getattr(error, "details", None) or next(iter(error.args), None)
    body = body[0] if isinstance(body, list) and body else body
    if not isinstance(body, dict):
        return None
    inner = body.get("error")
    return inner if isinstance(inner, dict) else body | ({"message": inner} if inner else {})


def _metadata(body: dict[str, Any]) -> dict[str, Any]:
    return body["metadata"] if isinstance(body.get("metadata"), dict) else {}


def _words_of(body: dict[str, Any]) -> str:
    # A router passes on the words of the provider behind it as `raw`.
    parts = [body.get("message") or body.get("msg") or body.get("detail"), _metadata(body).get("raw")]
    return ": ".join(str(part) for part in parts if part)


def _detail(error: BaseException) -> str:
    if "ConnectionError" in type(error).__name__ and error.__cause__:  # its own text is just "Connection error."
        return _detail(error.__cause__)
    return describe(error)


def _status_of(error: Exception, codes: set[str]) -> int | None:
    found = [
        getattr(holder, "status_code", None)
        for each in _with_causes(error)
        for holder in (each, getattr(each, "response", None))
    ]
    found += [int(code) for code in codes if code.isdecimal()]
    found += [status for status, names in _STATUSES.items() if codes & names]
    return next((status for status in found if isinstance(status, int) and 400 <= status < 600), None)


def _http_failure(status: int, detail: str, body: dict[str, Any], codes: set[str], headers: Any) -> CallError:
    message = f"the model server answered {status}: {detail}"
    reason = f"{detail} {body.get('param') or ''}"
    is_about_the_model = status in (400, 403, 404, 410) and body.get("param") in ("model", None)
    if is_about_the_model and any(map(_NO_SUCH_MODEL.search, [detail, *codes])):
        return CallError(f"{message} ({HOW_TO_CHOOSE})", "never")
    if status in (400, 413, 422) or "response_format" in detail or (status == 404 and "responses" in detail):
        return RequestRefused(message, reason)
    if status == 401:
        return CallError(f"{message} (check the API key)", "never")
    if (status < 500 and status not in (408, 409, 429)) or codes & _OUT_OF_MONEY:
        return CallError(message, "never")
    if status == 429 and _NEVER_FITS.search(detail):
        return CallError(message, "never")
    return passing_fault(
        message, headers, kind={429: Throttled, 503: Overloaded, 529: Overloaded}.get(status, Unavailable)
    )
