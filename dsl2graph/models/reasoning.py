"""Keeps the reasoning that a model writes in tags out of its answer, and out of its stream.

Reasoning in a field or a block of its own is no part of a message's text, and needs nothing.
"""

import re
from collections.abc import Collection, Sequence

from langchain_core.messages import BaseMessage

from dsl2graph.errors import CallError

TAGS = {f"<{name}>": f"</{name}>" for name in ("think", "thinking", "thought", "reasoning", "seed:think")} | {
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|channel|>analysis": "<|channel|>final<|message|>",
}
ORDINARY_TAGS = "dsl2graph_ordinary_tags"  # in a reply's metadata; see `tags_mentioned_in`
# Some servers put the opening tag in the prompt, so that the reply has only the closing one.
_UNOPENED = re.compile(r"(?:(?!<think>).)*?</think>([ \t\r]*\n|[\w{\[*#])", re.DOTALL)
# Until a reply has shown whether a server does so, these are signs that it may: the model's name, and the first words.
_UNOPENED_MODELS = re.compile(
    r"\br1\b|qwq|qvq|think|reason|qwen3\.\d|glm-?(z1|4\.[5-9]|5)|minimax-m|nemotron|deepseek-v(3\.\d|4)|exaone|kimi-k2\.",
    re.IGNORECASE,
)
_MUSINGS = (
    *("Okay, ", "Alright, ", "Hmm", "The user ", "We need to ", "First, I need ", "Let me think", "Thinking Process"),
    *("嗯", "用户", "好的，用户", "好的，我现在", "好的，我需要", "好，我", "首先，用户", "首先，我需要"),
)
REASONS_APART = "dsl2graph_reasons_apart"  # in a chunk's metadata: it came with reasoning in a field of its own


class AnswerFilter:
    """Takes a reply piece by piece, and gives back what is sure to be the answer. Reasoning comes only before that."""

    def __init__(self, unopened: bool | None = False, ordinary: Collection[str] = ()) -> None:
        """`unopened` says whether the reply starts within its reasoning. None leaves that to its first words."""
        self._musings = _MUSINGS if unopened is None else ()
        self._is_unopened = bool(unopened)
        self._openings = [tag for tag in TAGS if tag not in ordinary]
        self._closing = ""  # the tag that is awaited
        self._held = ""
        self._searched = 0  # how much of the held text is known not to start that tag
        self.is_reasoning = False  # an opening tag has come, and its closing one has not
        self._has_reasoned = False
        self._is_answering = False

    def add(self, piece: str) -> str:
        """Takes the next piece, and returns the text that can now be shown."""
        if self._is_answering:
            return piece
        self._held += piece
        while True:
            if self._closing and not self._drop_reasoning():
                return ""
            start = self._held.lstrip()
            opening = next(filter(start.startswith, self._openings), None)
            if opening:
                self._closing = TAGS[opening]
                self.is_reasoning = True
            elif any(each.startswith(start) for each in self._openings):  # it may yet become one
                return ""
            elif self._is_unopened or start.startswith(self._musings):
                self._closing = "</think>"
            elif any(each.startswith(start) for each in self._musings):
                return ""
            else:
                return self.rest()

    def expect_no_unopened(self) -> None:
        """Stops waiting for a closing tag that nothing has opened, since the reasoning is over or comes apart."""
        self._is_unopened = False
        self._musings = ()
        if not self.is_reasoning:
            self._closing = ""

    def _drop_reasoning(self) -> bool:
        """Drops the held text up to the end of the closing tag. Returns False if that has not come yet."""
        end = self._held.find(self._closing, self._searched)
        if end < 0:
            self._searched = max(0, len(self._held) - len(self._closing))
            return False
        self._held = self._held[end + len(self._closing) :]
        self._searched = 0
        self.is_reasoning = False
        self._has_reasoned = True
        self.expect_no_unopened()
        return True

    def rest(self) -> str:
        """What was held back, now that it has turned out not to be reasoning."""
        if self.is_reasoning:
            return ""
        held = self._held
        self._held = ""
        self._is_answering = True
        return held.lstrip() if self._has_reasoned else held


def tags_mentioned_in(messages: Sequence[BaseMessage]) -> list[str]:
    """The tags that the prompts ask for or quote, which are ordinary text in the reply. `<think>` never is."""
    texts = [str(message.text) for message in messages if message.type != "ai"]
    return [tag for tag in [*TAGS, "</think>"] if tag != "<think>" and any(tag in text for text in texts)]


def may_reason_unopened(model: str) -> bool:
    """Whether a model's name is that of a family whose reasoning can come with only its closing tag."""
    return bool(_UNOPENED_MODELS.search(model.replace("_", "-")))


def has_reasoning_apart(message: BaseMessage) -> bool:
    """Whether a chunk came with reasoning in a field or a block of its own."""
    if message.response_metadata.get(REASONS_APART) or message.additional_kwargs.get("reasoning_content"):
        return True
    return any(isinstance(block, dict) and block.get("type") in ("reasoning", "thinking") for block in message.content)


def has_unopened_reasoning(text: str, ordinary: Collection[str] = ()) -> bool:
    """Whether the text starts with reasoning that has only its closing tag."""
    return "</think>" in text and "</think>" not in ordinary and bool(_UNOPENED.match(text))


def answer_in(reply: BaseMessage) -> str:
    """A reply's text, without its reasoning."""
    return without_reasoning(str(reply.text), reply.response_metadata.get(ORDINARY_TAGS, ()))


def without_reasoning(text: str, ordinary: Collection[str] = ()) -> str:
    """The text that follows the reasoning. Raises CallError if the reasoning never ends."""
    answer = AnswerFilter(has_unopened_reasoning(text, ordinary), ordinary)
    text = answer.add(text) + answer.rest()
    if answer.is_reasoning:
        raise CallError("the model stopped in the middle of its reasoning")
    return text
