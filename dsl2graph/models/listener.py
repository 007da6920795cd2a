"""Hears one request's callbacks before anybody else does, and takes out what nobody else should get."""

from typing import Any

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager, Callbacks
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import LLMResult

from dsl2graph.core.tokens import TokenStream
from dsl2graph.errors import well_formed
from dsl2graph.models.faults import without_keys
from dsl2graph.models.malformed_calls import with_calls_as_written
from dsl2graph.models.reasoning import AnswerFilter, has_reasoning_apart, has_unopened_reasoning


class FirstListener(BaseCallbackHandler):
    """Takes reasoning out of one request's reply and keys out of its error, and passes its tokens on.

    LangChain hands each handler the same objects, so a change here reaches streams and traces, for any model.
    """

    run_inline = True

    def __init__(
        self,
        keys: list[str],
        unopened_reasoning: bool | None,
        ordinary_tags: list[str],
        tokens: TokenStream | None,
        has_tools: bool = False,
    ) -> None:
        self._waits_for_mark = bool(has_tools and tokens and tokens.only_answer)
        self._tokens = tokens
        self._keys = keys
        self._unopened_reasoning = unopened_reasoning
        self._ordinary_tags = ordinary_tags
        self.on_chat_model_start()

    def before(self, others: Callbacks) -> Callbacks:
        """The callbacks, with this one first."""
        if not isinstance(others, BaseCallbackManager):
            return [self, *(others or [])]
        manager = others.copy()
        manager.handlers.insert(0, self)
        manager.inheritable_handlers.insert(0, self)
        return manager

    @property
    def has_heard(self) -> bool:
        """Whether a stream has begun, so that the model has done some work."""
        return any(self._pieces) or bool(self._call_chunks)

    def restored(self, reply: AIMessage) -> AIMessage:
        """The reply as the model wrote it, which is how its provider wants it back."""
        reply = with_calls_as_written(reply, self._call_chunks)
        return reply if self._written is None else reply.model_copy(update={"content": self._written})

    def on_chat_model_start(self, *_: Any, **__: Any) -> None:
        """Starts afresh. A model under `with_retry` or `with_fallbacks` starts more than once."""
        self._answer = AnswerFilter(self._unopened_reasoning, self._ordinary_tags)
        self._send = self._tokens.new_try() if self._tokens else None
        self._is_sure = not self._waits_for_mark  # that its text is the answer
        self._held: list[str] = []  # the text that has not been sent
        self._half = ""  # of a character, whose other half may start the next piece
        self._pieces: list[str] = []
        self._call_chunks: list[AIMessageChunk] = []
        self._written: str | None = None  # the content with its reasoning, if that was taken out

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **_: Any) -> None:
        """Leaves only the answer's text in a chunk, and sends that to the run's stream."""
        message = getattr(chunk, "message", None)
        if not isinstance(message, AIMessageChunk):
            return
        if message.tool_call_chunks:
            self._call_chunks.append(message)
        if has_reasoning_apart(message):
            self._answer.expect_no_unopened()
        text = str(message.text)
        self._pieces.append(text)
        # `stream_events(version="v3")` marks no chunk as the last.
        is_last = message.chunk_position == "last" or bool((chunk.generation_info or {}).get("finish_reason"))
        shown = self._answer.add(self._whole(text, is_last))
        if is_last:
            shown += self._answer.rest()
        if shown != text:
            _set_text(message, shown)
            chunk.text = shown
        if self._send:
            self._held.append(shown)
            self._is_sure = self._is_sure or _starts_final_answer(message)
            if self._is_sure:
                self._send("".join(self._held))
                self._held.clear()

    def on_stream_event(self, event: Any, **_: Any) -> None:
        """Leaves only the answer's text in an event of `stream_events(version="v3")`."""
        delta = event.get("delta") or {}
        if delta.get("type") == "text-delta":
            event["delta"] = delta | {"text": self._answer.add(self._whole(delta["text"]))}
        elif event["event"] == "content-block-finish" and event["content"]["type"] == "text":
            block = event["content"]
            event["content"] = block | {"text": _answer_in(block["text"], self._ordinary_tags)}

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        """Leaves only the answer's text in the whole reply."""
        generation: Any = response.generations[0][0]
        written = "".join(self._pieces) or str(generation.message.text)
        answer = _answer_in(written, self._ordinary_tags)
        if answer != written or answer != str(generation.message.text):  # which lacks what is still held back
            self._written = written if isinstance(generation.message.content, str) else None
            _set_text(generation.message, answer)
            generation.text = answer

    def on_llm_error(self, error: BaseException, **_: Any) -> None:
        cleaned = without_keys(str(error), self._keys)
        if cleaned != str(error):
            error.args = (cleaned,)

    def _whole(self, piece: str, is_last: bool = False) -> str:
        """The piece as whole characters. A server may cut an emoji between its two surrogates."""
        text = self._half + piece
        self._half = ""
        if not is_last and "\ud800" <= text[-1:] <= "\udbff":
            self._half = text[-1]
            text = text[:-1]
        return well_formed(text)


class StreamingListener(FirstListener):
    """A listener that makes LangChain ask for a stream.

    Having these two methods does that. So would `stream=True`, but not every model takes it.
    """

    def tap_output_iter(self, run_id: Any, output: Any) -> Any:
        return output

    def tap_output_aiter(self, run_id: Any, output: Any) -> Any:
        return output


def _starts_final_answer(chunk: AIMessageChunk) -> bool:
    """Whether the model says that it has done with tools. OpenAI's Responses API says so before the first word."""
    return any(isinstance(block, dict) and block.get("phase") == "final_answer" for block in chunk.content)


def _answer_in(text: str, ordinary: list[str]) -> str:
    """The text without its reasoning. Unlike `without_reasoning`, this never raises."""
    answer = AnswerFilter(has_unopened_reasoning(text, ordinary), ordinary)
    return well_formed(answer.add(text) + answer.rest())


def _set_text(message: BaseMessage, text: str) -> None:
    """Replaces a message's text. Content that is a list keeps its other blocks, and its first text block takes all."""
    blocks = [] if isinstance(message.content, str) else message.content
    texts = [block for block in blocks if isinstance(block, dict) and block.get("type") == "text"]
    for block in texts:
        block["text"] = text if block is texts[0] else ""
    if not texts:
        message.content = [*blocks, {"type": "text", "text": text}] if blocks else text
