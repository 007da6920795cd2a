"""The conversation of a compiled chat, as one run of a node finds it: its messages, and the turns that wait."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig

from dsl2graph.compat.langgraph import CHECKPOINTER
from dsl2graph.compat.nesting import Nesting
from dsl2graph.core import clock
from dsl2graph.core.dialogue import RETRY_SECONDS, Dialogue, has_broken_off, last_word, owner_of_memories
from dsl2graph.failures import Failure
from dsl2graph.graph.run_names import user_in
from dsl2graph.graph.transcript import Heard, MessageTranscript, PassedOn, ReplyNote
from dsl2graph.graph.waiting_turns import TurnWait, WaitRecords


@dataclass(frozen=True)
class ChatThread:
    transcript: MessageTranscript
    waits: list[TurnWait]
    config: RunnableConfig
    failed: Sequence[str] = ()  # the turns that have just ended with no word

    @classmethod
    async def read(cls, transcript: MessageTranscript, in_state: list[TurnWait], config: RunnableConfig) -> Self:
        """The conversation at the end of this transcript. `in_state` is the waits in the graph's state."""
        thread = cls(transcript, in_state, config)
        records = thread._records
        unanswered = transcript.unanswered_id()
        if not records or not (in_state or unanswered or records.nesting.is_nested):
            return thread
        recorded = await records.read(transcript.recent_message_ids())
        if recorded is None and unanswered and records.nesting.is_nested and not in_state:
            recorded = await records.read_format_2(unanswered)
        return thread if recorded is None else replace(thread, waits=recorded)

    @cached_property
    def dialogue(self) -> Dialogue:
        settings = self.config["configurable"]
        user = user_in(settings)
        thread = settings.get("thread_id") or next((each.id for each in self.transcript.messages), None)
        heard = {message: stored for wait in self.waits for message, stored in wait.get("heard", {}).items()}
        said, questions = self.transcript.read(self._passed_on, heard, self.failed)
        return Dialogue(owner_of_memories(user, f"thread {thread}"), said, self.transcript.remembered(), questions)

    @property
    def latest_message_id(self) -> str | None:
        return next(iter(self.transcript.recent_message_ids()), None)

    def with_more(self, messages: Sequence[AnyMessage]) -> Self:
        return replace(self, transcript=self.transcript.with_more(messages))

    def waits_besides(self, turn: str) -> list[TurnWait]:
        return [each for each in self.waits if each["namespace"] != turn]

    def wait_of(self, turn: str) -> TurnWait | None:
        return next((each for each in self.waits if each["namespace"] == turn), None)

    def heard_by(self, turn: str, is_late: bool) -> Heard:
        """The messages of a turn that is running. Unless it is late, the latest message is among them."""
        wait = self.wait_of(turn)
        heard = self.transcript.heard_by(turn) | (wait.get("heard", {}) if wait else {})
        if not is_late and self.latest_message_id:
            heard.setdefault(self.latest_message_id, None)
        return heard

    def after_failure(self, turn: str, failure: Failure, is_late: bool) -> Self:
        """The conversation once a turn has failed. If its user was left to wait for it, they are owed word of that."""
        wait = self.wait_of(turn)
        if wait and "failed_after" in wait and "last_word" not in wait:  # it has only failed before, and never waited
            wait = None
        heard = self.heard_by(turn, is_late)
        was_passed_on = wait or not heard.keys().isdisjoint(self.transcript.passed_on_earlier())
        words = last_word(self.transcript.said_in(heard), failure) if was_passed_on else None
        ended = wait or TurnWait(id="", value=None, namespace=turn, message=None if is_late else self.latest_message_id)
        ended = ended | {"heard": heard, "failed_after": self.latest_message_id}
        ended["broke_off"] = clock.timestamp() if has_broken_off(failure) else 0
        others = self.waits_besides(turn)
        if words is None:
            return replace(self, waits=[*others, ended | {"message": None}], failed=[*self.failed, turn])
        return replace(self, waits=[*others, ended | {"last_word": words}])

    def turn_repeated_by(self, message: str) -> str | None:
        """The turn that has just broken off, if this is the message that began it, or its last answer."""
        for wait in self.waits:
            is_recent = clock.timestamp() - wait.get("broke_off", 0) < RETRY_SECONDS
            if is_recent and wait["failed_after"] == self.latest_message_id:
                texts = [(each.message or "").strip() for each in self.transcript.said_in(wait["heard"])]
                if message.strip() in texts[:1] + texts[-1:]:
                    return wait["namespace"]
        return None

    def note(self, turn: str, **more: Any) -> ReplyNote:
        """The note for a reply of this turn. `more` are those of its keys that the turn has changed."""
        note: Any = {
            "remembered": json.dumps(self.dialogue.remembered),
            "question": None,
            "turn": turn,
            "after": self.latest_message_id,
            "passed_on": self._passed_on,
            "failed": list(self.failed),
        }
        whole: ReplyNote = note | more
        return whole

    async def record(self, waits: list[TurnWait]) -> None:
        """Store what the chat waits for from now on."""
        records = self._records
        if records and self.latest_message_id:
            await records.write(self.latest_message_id, waits)

    @property
    def _passed_on(self) -> PassedOn:
        return {message: each.get("reply") for each in self.waits if (message := each.get("message"))}

    @property
    def _records(self) -> WaitRecords | None:
        settings = self.config["configurable"]
        saver = settings.get(CHECKPOINTER)
        if not saver:
            return None
        return WaitRecords(saver, settings["thread_id"], self.transcript.workflow, Nesting(self.config))
