"""Hears one request's callbacks before anybody else does, and takes out what nobody else should get."""

from typing import Any

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager, Callbacks
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import LLMResult

from dsl2graph.core.tokens import TokenStream
from dsl2graph.errors import well_formed
from dsl2graph.models.faults import without_keys
from dsl2graph.models.malformed_calls import with_calls_as_written
from dsl2graph.models.reasoning import AnswerFilter, has_unopened_reasoning


class FirstListener(BaseCallbackHandler):
    """LangChain hands each handler the same objects, so a change here reaches streams and traces, for any model."""

    run_inline = True

    def __init__(
        self, keys: list[str], unopened_reasoning: bool, ordinary_tags: list[str], tokens: TokenStream | None
    ) -> None:
        self._tokens = tokens
        self._keys, self._unopened, self._ordinary = keys, unopened_reasoning, ordinary_tags
        self.on_chat_model_start()

    def before(self, others: Callbacks) -> Callbacks:
        if not isinstance(others, BaseCallbackManager):
            return [self, *(others or [])]
        manager = others.copy()
        manager.handlers.insert(0, self)
        manager.inheritable_handlers.insert(0, self)
        return manager

    def restored(self, reply: AIMessage) -> AIMessage:
        """The reply as the model wrote it, which is how its provider wants it back."""
        reply = with_calls_as_written(reply, self._call_chunks)
        return reply if self._written is None else reply.model_copy(update={"content": self._written})

    def on_chat_model_start(self, *_: Any, **__: Any) -> None:
        """A model under `with_retry` or `with_fallbacks` starts more than once."""
        self._answer = AnswerFilter(self._unopened, self._ordinary)
        self._send = self._tokens.new_try() if self._tokens else None
        self._half = ""  # of a character, whose other half may start the next piece
        self._pieces: list[str] = []
        self._call_chunks: list[AIMessageChunk] = []
        self._written: str | None = None

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **_: Any) -> None:
        if not isinstance(message := getattr(chunk, "message", None), AIMessageChunk):
            return
        if message.tool_call_chunks:
            self._call_chunks.append(message)
        text = str(message.text)
        self._pieces.append(text)
        is_last = message.chunk_position == "last"
        shown = self._answer.add(self._whole(text, is_last)) + (self._answer.rest() if is_last else "")
        if shown != text:
            _set_text(message, shown)
            chunk.text = shown
        if self._send:
            self._send(shown)

    def on_stream_event(self, event: Any, **_: Any) -> None:
        """The same, for `stream_events(version="v3")`."""
        if (delta := event.get("delta") or {}).get("type") == "text-delta":
            event["delta"] = delta | {"text": self._answer.add(self._whole(delta["text"]))}
        elif event["event"] == "content-block-finish" and (block := event["content"])["type"] == "text":
            event["content"] = block | {"text": _answer_in(block["text"], self._ordinary)}

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        generation: Any = response.generations[0][0]
        written = "".join(self._pieces) or str(generation.message.text)
        if (answer := _answer_in(written, self._ordinary)) != written:
            self._written = written if isinstance(generation.message.content, str) else None
            _set_text(generation.message, answer)
            generation.text = answer

    def on_llm_error(self, error: BaseException, **_: Any) -> None:
        if (cleaned := without_keys(str(error), self._keys)) != str(error):
            error.args = (cleaned,)

    def _whole(self, piece: str, is_last: bool = False) -> str:
        """The piece as whole characters. A server may cut an emoji between its two surrogates."""
        text, self._half = self._half + piece, ""
        if not is_last and "\ud800" <= text[-1:] <= "\udbff":
            text, self._half = text[:-1], text[-1]
        return well_formed(text)


class StreamingListener(FirstListener):
    """These two methods make LangChain ask for a stream. So would `stream=True`, but not every model takes that."""

    def tap_output_iter(self, run_id: Any, output: Any) -> Any:
        return output

    def tap_output_aiter(self, run_id: Any, output: Any) -> Any:
        return output


def _answer_in(text: str, ordinary: list[str]) -> str:
    answer = AnswerFilter(has_unopened_reasoning(text, ordinary), ordinary)
    return well_formed(answer.add(text) + answer.rest())


def _set_text(message: BaseMessage, text: str) -> None:
    """Content that is a list keeps its other blocks, and the first text block takes all the text."""
    blocks = [] if isinstance(message.content, str) else message.content
    texts = [block for block in blocks if isinstance(block, dict) and block.get("type") == "text"]
    for block in texts:
        block["text"] = text if block is texts[0] else ""
    if not texts:
        message.content = [*blocks, {"type": "text", "text": text}] if blocks else text
