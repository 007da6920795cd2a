"""The names that a chat gives meaning to, and what a conversation gives each of its turns."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

MESSAGE = "message"
ATTACHMENTS = "attachments"
REPLY = "reply"
USER, STAFF = "user", "staff"  # as the `to` of a question
MEMORY_OWNER = "__dsl2graph_memory_owner"  # in `configurable`: whose memories `memory.*` has
RECALLS_COMMON = "__dsl2graph_recalls_common"  # likewise: a search also covers the project's common memories
CHANGES = "@remembered"  # among a turn's outputs: the remembered names that it changed, each with its old and new value
STORED_MESSAGE = "@message"  # among the outputs of a turn that may store to `message`: what that held at the end

RUN_HISTORY_TURNS = 100  # the most that `run.history` holds, since each turn stores its own copy

History = list[list[str]]  # for each earlier turn, what the user said and the reply


@dataclass(frozen=True)
class ChatContext:
    """What a turn starts with, besides its inputs."""

    memory_owner: str
    history: History = field(default_factory=list)
    remembered: Mapping[str, Any] = field(default_factory=dict)
    stored: Collection[int] = ()  # the places in `history` whose message is as a turn stored it, and needs no mask
