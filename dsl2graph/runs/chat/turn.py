"""One caller's turn at a stored conversation: from its place in the line until its run stops.

This only reads and writes the conversation. `core/dialogue.py` decides what follows from it.
"""

import secrets
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from dsl2graph.core import clock
from dsl2graph.core.chat import USER, ChatContext
from dsl2graph.core.concurrency import sleep
from dsl2graph.core.copies import FileCopy
from dsl2graph.core.dialogue import Dialogue, OpenQuestion, owner_of_memories, turn_end
from dsl2graph.core.pauses import QuestionPause
from dsl2graph.errors import InputError, StoreError
from dsl2graph.failures import KILLED
from dsl2graph.runs.run import MOST_TAKEOVERS, Exchange, Question, Run
from dsl2graph.runs.store import conversations, records, waits
from dsl2graph.runs.store.connections import Connection
from dsl2graph.runs.store.conversations import ConversationRow, Key
from dsl2graph.runs.store.session import Session

WAIT_SECONDS = 600  # for the turns ahead
POLL_SECONDS = 0.01  # for each ticket ahead, so that a long line does not slow its head
LONGEST_POLL_SECONDS = 0.5
LONGEST_NAME = 200

IsUnread = Callable[[Exchange], bool]  # says whether a reply has yet to reach a client that cannot be told unasked


def checked_name(name: Any, what: str) -> str:
    """The name of a user or a conversation, given as the argument `what`. Raises InputError."""
    if not isinstance(name, str) or not 0 < len(name) <= LONGEST_NAME or not name.isprintable():
        raise InputError(f"`{what}` must be text of 1 to {LONGEST_NAME} printable characters")
    return name


def memory_owner(row: ConversationRow) -> str:
    """Whose memories a conversation's turns have. One that is deleted and made again has another salt."""
    customer = row.summary.get("customer")
    if customer and row.key.user is not None:
        return f"customer {customer} of {row.key.user}"
    return owner_of_memories(row.key.user, f"{row.key.id} {row.summary['salt']}")


@dataclass
class Turn:
    """A ticket in a conversation's line. Once it is first, it has the conversation to itself until it leaves."""

    key: Key
    holder: str  # a session's name, and then a token of this ticket's own
    longest_history: int
    number: int = 0  # the ticket's, and so that of the exchange which it adds
    ahead: list[str] | None = None  # the holders of earlier tickets, or None if its own is not in the line
    sent_again: str | None = None  # its message, if that goes on with a turn that has failed
    _first_unseen: int = 0  # the number at the head of the line when it joined, whose reply was yet to come
    _dialogue: Dialogue = field(default_factory=lambda: Dialogue(""))
    _waiting: dict[str, Run] = field(default_factory=dict)  # the conversation's turns that wait for somebody, by id
    _told: list[str] = field(default_factory=list)  # the ids of its run's questions that were open already
    _lent: list[str] = field(default_factory=list)  # the turns that it has finished, whose replies nobody has seen
    _passed_over: set[str] = field(default_factory=set)  # the waiting turns whose questions take no more messages
    files: list[FileCopy] = field(default_factory=list)  # those that are remembered; held, so that they last

    @property
    def context(self) -> ChatContext:
        return self._dialogue.context(self.longest_history)

    def question_answered(
        self, has_attachments: bool, arrived: float, is_unread: IsUnread | None
    ) -> tuple[Run, Question, bool] | None:
        """The question that the user's message is for, with its run, and whether they have seen it. Raises InputError.

        An unseen one that a late reply asks is to be put to them now. Any other is left for their next message.
        """
        questions = []
        unseen = set()
        for each in self._dialogue.questions:
            run = self._waiting[each.turn]
            asking = _asking_exchange(run)
            has_tried = any(own.id == each.id and own.error for own in run.questions)
            was_given = asking.number < self._first_unseen and run.id not in self._lent
            if not has_tried and (not was_given or (is_unread and is_unread(asking))):
                unseen.add(each.id)
            if run.id not in self._passed_over and (each.id not in unseen or asking.message is None):
                questions.append(each)
        answered = replace(self._dialogue, questions=questions).question_answered(has_attachments, arrived)
        if not answered:
            return None
        run = self._waiting[answered.turn]
        return run, next(each for each in run.questions if each.id == answered.id), answered.id not in unseen

    def _was_passed_over(self, store: Connection, run: Run) -> bool:
        """Whether a later turn has asked the user something and been answered, so that they have moved on."""
        if not any(question.to == USER for question in run.questions):
            return False
        since = conversations.exchanges_between(store, self.key, _asking_exchange(run).number, self.number)
        spoken_to = [each.run for each in since if each.message is not None and each.run != run.id]
        return len(set(spoken_to)) < len(spoken_to)

    def unfinished_before(self, store: Connection) -> list[Run]:
        """The turns to finish before this one begins, in order. Any that says `running` has lost its process."""
        runs = records.runs_in(store, self.key.id, ["running", "failed"])
        left = [run for run in runs if _was_left_unfinished(store, run)]
        unfinished = [run for run in left if not self.has_gone_on_without(store, run)]  # as earlier releases did
        return sorted(unfinished, key=lambda run: run.exchanges[-1].number)

    def has_gone_on_without(self, store: Connection, run: Run) -> bool:
        """Whether another turn has taken a message since this run's last exchange."""
        since = conversations.exchanges_between(store, self.key, run.exchanges[-1].number, self.number)
        return any(each.message is not None and each.run != run.id for each in since)

    def lent_to(self, run: Run) -> "Turn":
        """A turn for an unfinished run, at the place that it had. Leaving that turn leaves this ticket in line."""
        self._lent.append(run.id)
        return replace(self, holder="", number=run.exchanges[-1].number)

    def begin(self, run: Run, message: str | None, attachments: Sequence[str] = ()) -> None:
        """Add this turn's exchange to its run. With no `message`, the run goes on for some other reason.

        Call it before the run is recorded as this session's, so that a kill does not lose the message.
        """
        if run.status == "failed" and message is None and run.exchanges[-1].reply is None:
            unanswered = run.exchanges.pop()  # nobody has seen it in the history, so it can stand with its reply
            message = unanswered.message
            attachments = unanswered.attachments
        if message is None:
            message = self.sent_again
        run.conversation = self.key.name
        run.user = self.key.user
        run.collection = self.key.id
        run.reply = None
        run.exchanges = [*run.exchanges, Exchange(self.number, run.id, time.time(), message, None, [*attachments])]
        self._told = [question.id for question in run.questions]

    def conclude(self, run: Run, outputs: Mapping[str, Any] | None) -> None:
        """Give a run that has stopped its reply. One that failed has none."""
        if outputs is not None or run.status == "waiting":
            run.reply = turn_end(outputs, _open_questions(run), self._told).reply
        run.exchanges[-1].reply = run.reply

    def take_back_reply(self, run: Run) -> None:
        """Undo `conclude`, for a run that goes on after all. Nobody has been told that reply."""
        run.reply = run.exchanges[-1].reply = None

    def leave(self, store: Connection) -> None:
        conversations.drop_ticket(store, self.key, self.holder)

    def has_come(self, store: Connection) -> bool:
        """Whether this ticket is the first. If so, the conversation is read, since nobody else can change it."""
        tickets = conversations.holders(store, self.key)
        self._first_unseen = self._first_unseen or min(tickets.values(), default=0)
        line = list(tickets)
        self.ahead = line[: line.index(self.holder)] if self.holder in line else None
        is_first = self.ahead == []
        if is_first:
            self._read_conversation(store)
        return is_first

    def _read_conversation(self, store: Connection) -> None:
        row = conversations.row_of(store, self.key)
        assert row
        waiting = records.runs_in(store, self.key.id, ["waiting"])
        waiting.sort(key=lambda run: run.exchanges[-1].number, reverse=True)
        self._waiting = {run.id: run for run in waiting}
        self._passed_over = {run.id for run in waiting if self._was_passed_over(store, run)}
        self.files = conversations.remembered_files(store, self.key)
        exchanges = conversations.in_order(self._latest_completed(store), waiting)
        self._dialogue = Dialogue(
            memory_owner(row),
            said=[each.as_said() for each in exchanges],
            remembered=conversations.remembered_in(store, self.key),
            questions=[question for run in waiting for question in _open_questions(run)],
        )

    def _latest_completed(self, store: Connection) -> list[Exchange]:
        """Enough exchanges for the history. A late reply is one too, though no turn, so this may read again."""
        wanted = 2 * self.longest_history
        if not wanted:
            return []
        while True:
            completed = conversations.completed_in(store, self.key, wanted)
            with_messages = [each for each in completed if each.message is not None]
            if len(completed) < wanted or len(with_messages) >= self.longest_history:
                return completed
            wanted *= 2


def _asking_exchange(run: Run) -> Exchange:
    """The exchange whose reply first put a waiting turn's question. Late replies may have repeated it."""
    *earlier, asking = run.exchanges
    while earlier and asking.message is None and earlier[-1].reply == asking.reply:
        asking = earlier.pop()
    return asking


def _was_left_unfinished(store: Connection, run: Run) -> bool:
    """Whether the end of its process stopped it. One that a person stopped stays so, as does one that keeps killing."""
    if run.status == "running" or run.failure == KILLED:
        return run.takeovers < MOST_TAKEOVERS
    return run.was_cut_off and waits.is_to_be_woken(store, run.id, clock.timestamp())


def _open_questions(run: Run) -> list[OpenQuestion]:
    questions = []
    for each in run.questions:
        pause = QuestionPause(each.step, each.prompt, each.options, each.schema, each.deadline, each.to, each.meanwhile)
        questions.append(OpenQuestion.of(run.id, each.id, replace(pause, error=each.error)))
    return questions


@asynccontextmanager
async def taken_turn(
    session: Session,
    key: Key,
    longest_history: int = 0,
    workspace: str = "",
    earlier: Sequence[list[str]] = (),
    customer: str | None = None,
) -> AsyncIterator[Turn]:
    """Take a ticket, and wait for those ahead. A conversation that is new starts with the `earlier` exchanges.

    If the block succeeds, it has handed the turn to somebody who will `leave` it.
    """
    turn = Turn(key, f"{session.name} {secrets.token_hex(8)}", longest_history)

    def join(store: Connection) -> bool:
        turn.number = conversations.take_ticket(store, key, turn.holder, workspace, earlier, customer)
        return turn.has_come(store)

    try:
        deadline = time.monotonic() + WAIT_SECONDS
        is_first = await session.write(join, key.id, to_disk=False)
        while not is_first:
            if time.monotonic() > deadline:
                raise InputError(f"the conversation `{key.name}` is still busy with an earlier message")
            await _wait_in_line(session, turn)
            is_first = await session.read(turn.has_come)
        yield turn
    except BaseException:
        session.free(turn.leave, key.id)
        raise


async def _wait_in_line(session: Session, turn: Turn) -> None:
    """Wait a moment for the head of the line or, if its process has died, drop its ticket."""
    if not turn.ahead:  # another process took this one for dead
        raise StoreError(f"a message to `{turn.key.name}` lost its place with this process's lock; send it again")
    head = turn.ahead[0]
    heads_session, _, _ = head.partition(" ")
    if await session.is_dead(heads_session):
        await session.write(partial(conversations.drop_ticket, key=turn.key, holder=head), turn.key.id)
    else:
        await sleep(min(POLL_SECONDS * len(turn.ahead), LONGEST_POLL_SECONDS))
