"""The turns of a compiled chat that wait for staff or for a time, and a record of them beside the graph's state.

State alone would not do. As a node of a parent, the chat starts with an empty one for each message. And a node that
fails changes none, so the question that a failed turn had been given an answer to would be asked again.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, empty_checkpoint

from dsl2graph.calls.replay.digests import digest
from dsl2graph.compat.nesting import Nesting, place_of
from dsl2graph.compat.serializer import with_exact_values
from dsl2graph.core.concurrency import either
from dsl2graph.graph.transcript import Heard

WAITING = "__waiting_for_staff"  # in state: each `TurnWait`, the oldest first
_WAITS = "waits"


class TurnWait(TypedDict):
    """One interrupt of a turn that no message answers. Format 2 has only the first three keys."""

    id: str
    value: Any
    namespace: str  # of the turn's checkpoints
    message: NotRequired[str | None]  # the id of the user's message at which the turn began to wait
    reply: NotRequired[str | None]  # what the user was told then
    heard: NotRequired[Heard]
    failed_after: NotRequired[str | None]  # the turn has failed since, and this was the user's latest message
    last_word: NotRequired[str]  # what its user has yet to be told of that
    broke_off: NotRequired[float]  # when it failed, or 0 if the same message is not to go on with it


def still_open(waits: Iterable[TurnWait]) -> list[TurnWait]:
    return [each for each in waits if "failed_after" not in each]


@dataclass(frozen=True)
class WaitRecords:
    """Keeps what a chat waited for after each message, as a checkpoint in a namespace of that message's own.

    Going by the message keeps apart the conversations that share a thread. A function around the chat may give it
    new messages each time, so there the latest record is also kept under the chat's place.
    """

    saver: Any
    thread_id: Any
    workflow: str
    nesting: Nesting

    async def read(self, message_ids: Iterable[str]) -> list[TurnWait] | None:
        """The record of the first of these messages that has one."""
        saver = with_exact_values(self.saver)
        for key in self._keys(message_ids):
            found = await either(saver.get_tuple, saver.aget_tuple, self._config(key))
            if found:
                return list(found.checkpoint["channel_values"][_WAITS])
        return None

    async def read_format_2(self, message_id: str) -> list[TurnWait]:
        """What the chat waited for when it paused at this message. Format 2 has that only in the state of that run."""
        saver = with_exact_values(self.saver)
        thread: RunnableConfig = {"configurable": {"thread_id": str(self.thread_id)}}

        def is_of_that_run(each: CheckpointTuple) -> bool:
            if place_of(each.config["configurable"]["checkpoint_ns"]) != self.nesting.place:
                return False
            messages = each.checkpoint["channel_values"].get("messages", ())
            return any(message.id == message_id for message in messages[-2:])  # the last may be its `meanwhile`

        def search() -> list[CheckpointTuple]:
            return [each for each in saver.list(thread) if is_of_that_run(each)]

        async def asearch() -> list[CheckpointTuple]:
            return [each async for each in saver.alist(thread) if is_of_that_run(each)]

        found = await either(search, asearch)
        states = [each.checkpoint["channel_values"] for each in sorted(found, key=lambda each: each.checkpoint["id"])]
        waits: list[Any] = next((state[WAITING] for state in reversed(states) if WAITING in state), [])
        return [{"message": message_id, "reply": None} | wait for wait in waits]

    async def write(self, message_id: str, waits: list[TurnWait]) -> None:
        for key in self._keys([message_id]):
            await self._put(self._config(key), waits)

    def _keys(self, message_ids: Iterable[str]) -> list[str]:
        return [*message_ids, f"at {self.nesting.place}"] if self.nesting.is_within_a_function else [*message_ids]

    async def _put(self, config: RunnableConfig, waits: list[TurnWait]) -> None:
        saver = with_exact_values(self.saver)
        last = await either(saver.get_tuple, saver.aget_tuple, config)
        version = saver.get_next_version(last.checkpoint["channel_versions"][_WAITS] if last else None, None)
        checkpoint = empty_checkpoint()
        checkpoint["channel_values"] = {_WAITS: waits}
        checkpoint["channel_versions"] = {_WAITS: version}
        metadata = {"source": "update", "step": 0, "parents": {}}
        await either(saver.put, saver.aput, config, checkpoint, metadata, {_WAITS: version})

    def _config(self, key: str) -> RunnableConfig:
        namespace = f"waits:{digest([self.workflow, key])}"
        return {"configurable": {"thread_id": str(self.thread_id), "checkpoint_ns": namespace}}
