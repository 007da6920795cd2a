"""A conversation's earlier turns among a request's messages, and dropping the oldest where they do not fit."""

import re
from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

BYTES_PER_TOKEN = 3  # fewer than is usual, so that what is kept does fit
TOO_LONG = re.compile(
    r"context.(length|window|size)|too long|too many tokens|input (length|token count)|maximum number of tokens"
    r"|token limit|max(imum)? length|超长|超过.{0,12}(长度|限制)",
    re.IGNORECASE,
)
_TURN = "dsl2graph_turn"  # in a message's metadata, which is never sent: how many turns ago it was


def earlier_messages(turns: Sequence[Sequence[str]]) -> list[BaseMessage]:
    return [
        kind(text, response_metadata={_TURN: len(turns) - number})
        for number, turn in enumerate(turns)
        for kind, text in zip((HumanMessage, AIMessage), turn, strict=True)
    ]


def turns_in(messages: Sequence[BaseMessage]) -> int:
    return max(map(_age, messages), default=0)


def with_last_turns(messages: Sequence[BaseMessage], count: int) -> list[BaseMessage]:
    return [message for message in messages if _age(message) <= count]


def turns_that_fit(messages: Sequence[BaseMessage], tokens: int) -> int:
    sizes = [0] * (turns_in(messages) + 1)  # by age, where 0 is the rest of the request
    for message in messages:
        sizes[_age(message)] += len(str(message.text).encode())
    while len(sizes) > 1 and sum(sizes) > tokens * BYTES_PER_TOKEN:
        sizes.pop()
    return len(sizes) - 1


def _age(message: BaseMessage) -> int:
    return int(message.response_metadata.get(_TURN, 0))
