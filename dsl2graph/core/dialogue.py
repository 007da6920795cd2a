"""Every decision about a chat's turn: what a message answers, what the turn is shown, and what it leaves behind.

A conversation lives in a store of runs (`runs/chat/`) or in LangChain's messages (`graph/chat_turns.py`). Each of
those only reads its conversation into a `Dialogue`, runs the turn, and stores the `TurnEnd`.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from dsl2graph.core import clock
from dsl2graph.core.chat import REPLY, USER, ChatContext, History
from dsl2graph.core.chat_words import words_for
from dsl2graph.core.pauses import QuestionPause
from dsl2graph.core.values import to_text
from dsl2graph.errors import InputError
from dsl2graph.failures import Failure

NO_REPLY_YET = "(Passed on to a person, who has not answered yet.)"
RETRY_SECONDS = 24 * 3600  # after which the words of a turn that broke off are a new request


class Said(NamedTuple):
    """A message and its reply. A late reply has no message, and a message that waits for staff may have no reply."""

    message: str | None
    reply: str | None
    attachments: Sequence[str] = ()  # their names
    stored: str | None = None  # what its turn stored to `message`, which history holds in its place


@dataclass(frozen=True)
class OpenQuestion:
    """A question that a turn waits on, as far as it matters to the chat's user."""

    turn: str  # a run's id, or the namespace of a turn's checkpoints
    id: str
    is_for_user: bool
    deadline: float | None = None
    words: str | None = None  # what the user is told: the question itself, or else its `meanwhile`

    @classmethod
    def of(cls, turn: str, question_id: str, asked: QuestionPause) -> Self:
        """The question with its words. One to the user lists its options and, if asked again, the way out."""
        if asked.to != USER:
            return cls(turn, question_id, False, asked.deadline, asked.meanwhile)
        words = asked.prompt.rstrip()
        options = asked.options or (asked.schema or {}).get("enum")
        if options:
            words += f" ({' / '.join(map(to_text, options))})"
        if asked.error:
            own = words_for(asked.prompt, asked.error)
            is_an_option = own.cancel in [to_text(each).casefold() for each in options or ()]
            words += "\n" + own.how_to_back_out.format(word=f"/{own.cancel}" if is_an_option else own.cancel)
        return cls(turn, question_id, True, asked.deadline, words)

    def has_expired(self, at: float | None = None) -> bool:
        return self.deadline is not None and self.deadline <= (at or clock.timestamp())


@dataclass(frozen=True)
class Dialogue:
    """A conversation as it stands when a turn begins or goes on."""

    memory_owner: str
    said: Sequence[Said] = ()  # in order, by the turns that have completed, wait, or were passed on to staff
    remembered: Mapping[str, Any] = field(default_factory=dict)
    questions: Sequence[OpenQuestion] = ()  # those of the turn that spoke last come first

    def question_answered(self, has_attachments: bool, arrived: float | None = None) -> OpenQuestion | None:
        """The question that the user's new message answers, or None if it starts a turn. Raises InputError."""
        for question in self.questions:
            if question.is_for_user and not question.has_expired(arrived):
                if has_attachments:
                    raise InputError("this message answers a question, so it cannot have attachments")
                return question
        return None

    def context(self, longest_history: int) -> ChatContext:
        """What a new turn starts with. Its history has at most `longest_history` turns."""
        history = as_history(self.said)[-longest_history:] if longest_history else []
        messages = [each for each in self.said if each.message is not None]
        shown = messages[len(messages) - len(history) :]
        stored = {place for place, each in enumerate(shown) if each.stored is not None}
        return ChatContext(self.memory_owner, history, self.remembered, stored)


class TurnEnd(NamedTuple):
    """What the user is told when a turn completes or starts to wait."""

    reply: str | None
    question: OpenQuestion | None = None  # the one that the reply puts to the user
    is_interim: bool = False  # the turn waits for somebody else, and has at most said so


def turn_end(outputs: Mapping[str, Any] | None, questions: Sequence[OpenQuestion], told: Collection[str]) -> TurnEnd:
    """What a turn says, given its `outputs` if it has completed, or else the `questions` that it waits on.

    That is its first question to the user, or else each `meanwhile`. The ids in `told` have had theirs said before.
    """
    if outputs is not None:
        return TurnEnd(outputs[REPLY])
    for question in questions:
        if question.is_for_user:
            return TurnEnd(question.words, question)
    news = [question.words for question in questions if question.words and question.id not in told]
    return TurnEnd("\n".join(dict.fromkeys(news)) or None, is_interim=True)


def last_word(said: Iterable[Said], failure: Failure | None) -> str | None:
    """What the user is told of a turn that was passed on to staff, and has failed or, with no failure, is cancelled.

    Only a `fail` step's message says anything of the cause. A turn that was cut off gets none, since it will go on.
    """
    words = words_for(*(text for each in said for text in (each.message, each.reply)))
    if failure is None:
        return words.cancelled
    if failure.is_cut_off:
        return None
    if failure.is_on_purpose:
        return failure.reason
    return words.expired if failure.kind == "unanswered" else words.failed


def has_broken_off(failure: Failure) -> bool:
    """Whether a turn has stopped short of its end. A `fail` step and an unanswered question are ends."""
    return not failure.is_on_purpose and failure.kind != "unanswered"


def reply_to_backing_out(failure: Failure) -> str | None:
    """The turn's reply, if this says that its user has backed out of a question. It then changes nothing remembered."""
    if failure.kind != "backed_out":
        return None
    return words_for(failure.values["prompt"], failure.values["answer"]).backed_out


def place_of_stored(said: Sequence[Said], stored: str, may_be_answer: bool, has_completed: bool) -> int | None:
    """Which of one turn's messages the text in `message` stands for, now that the turn has stopped. None if no new one.

    `may_be_answer` says whether the workflow stores its user's answers there.
    """
    places = [place for place, each in enumerate(said) if each.message is not None]
    if not places or any(each.stored == stored for each in said):
        return None
    for place in places:
        if said[place].message == stored:  # a turn that waits may mask it yet
            return place if has_completed else None
    return places[-1] if may_be_answer else places[0]


def remembered_after(remembered: Mapping[str, Any], changes: Mapping[str, list[Any]]) -> dict[str, Any]:
    """The remembered variables with a completed turn's changes, each of which is an old and a new value.

    Other turns may have ended while this one waited. What it appended to a list comes after what they appended. Any
    other variable that they have changed stays as they left it: see `not_remembered`.
    """
    after = dict(remembered)
    for name, (old, new) in changes.items():
        current = remembered.get(name)
        if _is_same(current, old):
            after[name] = new
        elif _only_appends(old, new, current):
            after[name] = (current or []) + new[len(old or []) :]
    return {name: value for name, value in after.items() if value is not None}  # null forgets


def not_remembered(remembered: Mapping[str, Any], changes: Mapping[str, list[Any]]) -> dict[str, Any]:
    """The new values that `remembered_after` does not apply, by name. Staff are to be shown them."""
    return {
        name: new
        for name, (old, new) in changes.items()
        if not _is_same(remembered.get(name), old) and not _only_appends(old, new, remembered.get(name))
    }


def _only_appends(old: Any, new: Any, current: Any) -> bool:
    """Whether a change only adds items to a list, and the `current` value can take them."""
    if not isinstance(new, list) or not isinstance(old, list | None) or not isinstance(current, list | None):
        return False
    before = old or []
    return _is_same(new[: len(before)], before)


def _is_same(one: Any, other: Any) -> bool:
    return to_text([one]) == to_text([other])  # as JSON, in which 1, true and "1" all differ


def owner_of_memories(user: str | None, conversation: str) -> str:
    """Whose memories a turn has. Where nobody is named, the conversation stands for its user."""
    return conversation if user is None else f"user {user}"


def as_history(said: Iterable[Said]) -> History:
    """Messages and replies in strict alternation, as some models demand. A late reply joins the one before it."""
    history: History = []
    for message, reply, attachments, stored in said:
        if message is not None:
            text = message if stored is None else stored or "…"  # some models refuse an empty message
            history.append([with_attachments_noted(text, attachments), "…" if reply == "" else reply or ""])
        elif history and reply:
            history[-1][1] = f"{history[-1][1]}\n\n{reply}".lstrip("\n")
    return [[message, reply or NO_REPLY_YET] for message, reply in history]


def with_attachments_noted(message: str, names: Collection[str]) -> str:
    """A message with the names of its files. History is text, so it says only that there were some."""
    return f"{message}\n[attached: {', '.join(names)}]".strip() if names else message
