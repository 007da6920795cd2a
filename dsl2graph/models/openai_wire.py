"""What LangChain leaves undone for the many servers that speak OpenAI's protocol."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.messages.ai import UsageMetadata, subtract_usage
from langchain_core.outputs import ChatGenerationChunk, ChatResult

from dsl2graph.compat.openai_chat import Hooked
from dsl2graph.errors import ContentRefused
from dsl2graph.models.endings import FILTERED
from dsl2graph.models.reasoning import REASONS_APART
from dsl2graph.wording import say

# In a reply's `additional_kwargs`: what came with its tool calls, and must go back with them. `message` has the fields
# of the message, and `calls` those of each call.
SEND_BACK = "send_back"
MESSAGE_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
CALL_FIELDS = ("extra_content", "thought_signature", "provider_specific_fields")
NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}  # Gemini's own placeholder

JsonObject = dict[str, Any]


class Wire(Hooked):
    """Edits what passes between `ChatOpenAI` and its server. The fields are those of a `RequestForm`."""

    token_limit: str | None = None
    wants_back: frozenset[str] = frozenset()
    takes_back: bool = True

    def edit_request(self, payload: JsonObject, messages: list[BaseMessage]) -> None:
        """Changes the body of a request before it is sent."""
        extra = dict(payload.get("extra_body") or {})
        payload["extra_body"] = extra
        if "messages" not in payload:
            # For the Responses API, LangChain drops these in silence. The server should be the one to refuse them.
            payload.pop("seed", None)
            for key in ("temperature", "stop", "seed"):
                if getattr(self, key) is not None and key not in payload:
                    extra.setdefault(key, getattr(self, key))
            return
        if self.token_limit:
            limit = payload.pop("max_completion_tokens", None) or payload.pop("max_tokens", None)
            if limit:
                payload[self.token_limit] = limit
        if isinstance(payload.get("response_format"), dict):  # the SDK's parser would hide why an answer is unfit
            extra["response_format"] = payload.pop("response_format")
        for sent, message in zip(payload["messages"], messages, strict=False):
            if sent.get("tool_calls") and self.takes_back:
                self._give_back(sent, message.additional_kwargs.get(SEND_BACK, {}))
        if "response_format" not in payload and not any(map(_is_watched, (self.client, self.async_client))):
            # The SDK walks through each message's types, and changes nothing. It sends `extra_body` as it is.
            extra.setdefault("messages", payload["messages"])
            payload["messages"] = []

    def _give_back(self, sent: JsonObject, kept: JsonObject) -> None:
        """Adds to an earlier message with tool calls what the server sent with them, or a placeholder."""
        sent |= kept.get("message", {})
        for call, fields in zip(sent["tool_calls"], kept.get("calls", ()), strict=False):
            call |= fields
        if "reasoning_content" in self.wants_back:
            sent.setdefault("reasoning_content", "")
        if "thought_signature" in self.wants_back:
            sent["tool_calls"][0].setdefault("extra_content", NO_SIGNATURE)

    def edit_result(self, body: Any, make: Callable[[], ChatResult]) -> ChatResult:
        """Makes the result from a response's body, and keeps what must go back. Raises for an error in the body."""
        if isinstance(body, list) or (isinstance(body, dict) and not body.get("choices")):
            raise ValueError(body)  # an error inside a 200, which `failure_of` reads
        choice = body["choices"][0] if isinstance(body, dict) else {}
        _raise_error_in(choice)
        if choice.get("finish_reason") == "content_filter":  # for which Azure's class raises a bare ValueError
            raise ContentRefused(say(FILTERED))
        result = make()
        if calls := choice["message"].get("tool_calls"):
            kept = {
                "message": _only(choice["message"], MESSAGE_FIELDS),
                "calls": [_only(call, CALL_FIELDS) for call in calls],
            }
            result.generations[0].message.additional_kwargs[SEND_BACK] = kept
        return result

    def chunk_editor(self) -> Callable[[ChatGenerationChunk, JsonObject], None]:
        return _Stream().edit


class _Stream:
    """Tells a stream's tool calls apart, and gathers what must go back with them."""

    def __init__(self) -> None:
        self._message: JsonObject = {}
        self._calls: list[JsonObject] = []
        self._open: dict[int | None, tuple[str | None, int]] = {}  # by index, the id and number of its latest call
        self._is_handed_over = False
        self._used: UsageMetadata | None = None

    def edit(self, chunk: ChatGenerationChunk, choice: JsonObject) -> None:
        """Corrects one chunk, given the raw choice that it was made from."""
        _raise_error_in(choice)
        delta = choice.get("delta") or {}
        message = chunk.message
        if delta.get("reasoning_content") or delta.get("reasoning"):
            message.response_metadata[REASONS_APART] = True
        for name, value in _only(delta, MESSAGE_FIELDS).items():
            self._message[name] = _joined(self._message.get(name), value)
        if isinstance(message, AIMessageChunk):
            if used := message.usage_metadata:  # some servers send the sum so far with every chunk
                message.usage_metadata = subtract_usage(used, self._used)
                self._used = used
            for raw, piece in zip(delta.get("tool_calls") or (), message.tool_call_chunks, strict=False):
                number = self._number_of(raw)
                piece["index"] = number
                self._calls[number] |= _only(raw, CALL_FIELDS)
        if choice.get("finish_reason") and self._calls and not self._is_handed_over:
            self._is_handed_over = True
            message.additional_kwargs[SEND_BACK] = {"message": self._message, "calls": self._calls}

    def _number_of(self, piece: JsonObject) -> int:
        """The number of the call that a piece belongs to.

        Some servers give every call the index 0, or none. A new id then starts a new call.
        """
        index = piece.get("index")
        given_id = piece.get("id")
        if index not in self._open or (given_id and given_id != self._open[index][0]):
            self._open[index] = given_id, len(self._calls)
            self._calls.append({})
        return self._open[index][1]


def _is_watched(completions: object) -> bool:
    """Whether the SDK's `create` has been wrapped or replaced, as tracers and filters do to read its `messages`."""
    create = vars(type(completions)).get("create")
    is_the_sdks = type(create) is FunctionType and create.__globals__["__name__"].startswith("openai.")
    return not is_the_sdks or "create" in vars(completions)


def _raise_error_in(choice: JsonObject) -> None:
    if choice.get("error"):
        raise ValueError(choice["error"])


def _only(data: JsonObject, names: tuple[str, ...]) -> JsonObject:
    """Those of the named fields that are set."""
    return {name: data[name] for name in names if data.get(name) is not None}


def _joined(so_far: Any, more: Any) -> Any:
    """Adds a chunk's part of a field to what has come of it so far.

    Text is streamed in pieces, and so is the text of each of OpenRouter's `reasoning_details`.
    """
    if isinstance(so_far, str) and isinstance(more, str):
        return so_far + more
    if not isinstance(more, list):
        return more
    details: list[JsonObject] = so_far or []
    for part in more:
        last = details[-1] if details else {}
        field = next((name for name in ("text", "summary") if name in last), None)
        if field and all(last.get(key) == part.get(key) for key in ("type", "index")):
            text = (last[field] or "") + (part.get(field) or "")
            last |= {key: value for key, value in part.items() if value}
            last[field] = text
        else:
            details.append(dict(part))
    return details
