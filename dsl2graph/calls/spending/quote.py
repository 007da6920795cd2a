"""The most that one try can cost, for each length that its reply may be held to."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dsl2graph.calls.spending.prices import Tariff
from dsl2graph.calls.spending.usage import Cost, Usage

BYTES_PER_TOKEN = 4  # as a rule. No tokenizer makes more than one token of a byte, which is what a budget goes by.
REQUEST_TOKENS = 24  # what a server puts around a request
MESSAGE_TOKENS = 8  # and around each message
TOOLS_TOKENS = 400  # and what it tells a model about calling tools
PAGE_TOKENS = 5_000  # for a picture, or a page of a PDF
USUAL_PAGE_TOKENS = 1_500

MODEST_REPLY = 16_384  # tokens; the most that a first try is given where nothing bounds its reply
LONGEST_REPLY = 131_072  # what a model is taken to write at most, with no bound
SHORTEST_REPLY = 16  # some servers take no lower bound


@dataclass(frozen=True)
class Quote:
    """What one try asks of a budget. It is granted a number of tokens for its reply."""

    key: str  # the same for tries whose replies are likely to be alike
    input: int  # tokens, at most
    fixed: Cost  # of the input
    per_token: Cost  # of the reply
    most: int | None = None  # the reply's own bound
    least: int = SHORTEST_REPLY  # with fewer, the try is not worth making
    too_few: int = 0  # what the try before it was granted, if that was not enough
    modest: float = MODEST_REPLY
    is_open_ended: bool = False  # nothing bounds its reply, so `most` is all that a model can write
    tariff: Tariff | None = None  # None for a worker's allowance

    @classmethod
    def of_request(cls, key: str, tariff: Tariff, input: int, most: int | None) -> "Quote":
        fixed = tariff.usd(input, 0) or 0
        with_reply = tariff.usd(input, MODEST_REPLY) or 0  # a price can depend on the size of the input
        per_token = Cost((with_reply - fixed) / MODEST_REPLY, 1)
        least = min(most or SHORTEST_REPLY, SHORTEST_REPLY)
        return cls(key, input, Cost(fixed, input), per_token, most, least, tariff=tariff)

    @property
    def is_free(self) -> bool:
        """Whether it is known to cost no dollars."""
        return not self.cost(1).usd and not (self.tariff and self.tariff.is_unknown)

    def cost(self, tokens: int) -> Cost:
        """The most that the try costs with a reply of so many tokens."""
        return self.fixed.plus(self.per_token.times(tokens))


def estimate_of(tariff: Tariff, input: int, output: int, is_priced: bool = True) -> Usage:
    """What a request that got no reply counts as."""
    usd = tariff.usd(input, output) if is_priced else None
    return Usage(input=input, output=output, usd=usd, estimated=Cost(usd or 0, input + output))


def most_input(messages: Sequence[Any], pages: int, tools: Sequence[Any] = (), schema: Any = None) -> int:
    """An upper estimate of the tokens in a request, whose attachments have so many pages."""
    tokens = REQUEST_TOKENS + MESSAGE_TOKENS * len(messages) + _bytes_in(messages) + PAGE_TOKENS * pages
    for message in messages:  # reasoning that goes back to the model
        blocks = message.content if isinstance(message.content, list) else ()
        thoughts = [each for each in blocks if isinstance(each, dict) and each.get("type") in ("thinking", "reasoning")]
        tokens += _bytes_as_json(thoughts) + _bytes_as_json(message.additional_kwargs)
    if tools:
        tokens += TOOLS_TOKENS
    return tokens + _bytes_as_json(tools) + _bytes_as_json(schema)


def size_of(messages: Sequence[Any]) -> int:
    """The size of a model's request in bytes, which follow tokens more closely than characters do across scripts."""
    return _bytes_in(messages) + len(attached_in(messages)) * USUAL_PAGE_TOKENS * BYTES_PER_TOKEN


def attached_in(messages: Sequence[Any]) -> list[dict[str, Any]]:
    """The blocks that hold a picture or a PDF, or stand for one."""
    blocks = (block for each in messages if isinstance(each.content, list) for block in each.content)
    return [block for block in blocks if isinstance(block, dict) and block.keys() & {"mime_type", "image_url"}]


def _bytes_in(messages: Sequence[Any]) -> int:
    # `vars`, since pydantic is slow to say that a message lacks an attribute
    texts = (f"{each.text}{vars(each).get('tool_calls') or ''}" for each in messages)
    return sum(len(text.encode(errors="replace")) for text in texts)


def _bytes_as_json(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False, default=str).encode(errors="replace")) if value else 0
