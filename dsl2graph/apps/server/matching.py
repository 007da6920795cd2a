"""Decides which stored conversation a client's request goes on with. Where two would fit, it is neither.

A bookmark has the messages of a conversation's last request. The next request has the last few of them, and then:

the whole reply, and a new message      as usual
a part of the reply, and a new message  after a stop button, or a stream that dropped; or the error in its place
only a new message                      likewise, or after a failure; it may also lack the message that got no reply
nothing more                            "regenerate"
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from hashlib import sha256
from itertools import pairwise
from typing import Any, NamedTuple

from dsl2graph.apps.server.chores import Line, own_words
from dsl2graph.apps.server.transcripts import ClientTranscript
from dsl2graph.apps.web.http import json_text
from dsl2graph.runs.store import bookmarks, conversations, records
from dsl2graph.runs.store.bookmarks import Bookmark
from dsl2graph.runs.store.connections import Connection
from dsl2graph.runs.store.conversations import ALL, Key

COMPARED = 40  # of a transcript's last messages
MARKED_LENGTHS = 1, 2, 3, 6  # of a transcript's ends that lead to its bookmark
CROWD = 50  # conversations with one mark, among which none is picked
RIVAL_SECONDS = 600  # for which a client may be expected to go back a message
RETRY_SECONDS = 3600


class Fit(Enum):
    """How a request follows a bookmark."""

    WHOLE_REPLY = auto()
    PART_OF_REPLY = auto()
    NO_REPLY = auto()
    SAME_MESSAGE = auto()
    SAME_REQUEST = auto()


class Match(NamedTuple):
    """A conversation that a request fits."""

    name: str
    bookmark: Bookmark
    fit: Fit
    taken: int  # how many of the request's last messages are for the turn


def digest(*values: Any) -> str:
    return sha256(json_text(values)).hexdigest()[:32]


@dataclass(frozen=True)
class ClientRequest:
    """All that says where a request belongs."""

    transcript: ClientTranscript
    inputs: Any = None
    name: str | None = None  # of the conversation, as the client calls it
    key: str | None = None  # its `Idempotency-Key`
    is_retry: bool = False
    client: str = ""  # see `chat_apps.py`
    seems_from_an_app: bool = False  # even if that has sent no chore

    @cached_property
    def earlier(self) -> list[str]:
        """The digests of the messages up to the last reply."""
        return self._digests(self.transcript.earlier[-2 * COMPARED :])

    @cached_property
    def sent(self) -> list[str]:
        """The digests of all the messages."""
        return self.earlier + self._digests([Line("user", each.text) for each in self.transcript.new])

    @cached_property
    def mark(self) -> str:
        """A digest that is the same when the request is sent again."""
        if self.key:
            return digest("key", self.transcript.owner, self.name, self.key)
        return digest("request", self.name, self.sent, self.transcript.new, self.inputs)

    @cached_property
    def opening(self) -> str:
        """A digest of the first message, and of all that the request gives besides its words."""
        files = [file for each in self.transcript.new for file in each.attachments]
        return digest(self.sent[0], self.inputs, files)

    @cached_property
    def said(self) -> str:
        """A mark for its message in its place, which a client that keeps only a few messages still has."""
        return digest("said", self.sent[-3:], self.contents(len(self.transcript.new), is_answer=True))

    def contents(self, taken: int, is_answer: bool) -> str:
        """A digest of what a turn is given."""
        return digest(self.transcript.message(taken, is_answer), self.inputs)

    def marks(self, taken: int, reply: str | None = None) -> list[str]:
        """The marks for this request's bookmark: of each transcript that the client may hold next, or go back to."""
        held = {"before": self.sent[:-taken], "sent": self.sent}
        if reply:
            held["after"] = self.sent + self._digests([Line("assistant", reply)])
        ends = [(stage, lines[-length:]) for stage, lines in held.items() if lines for length in MARKED_LENGTHS]
        if not self.transcript.owner.customer:
            ends += [("passed", list(pair)) for pair in pairwise(self.earlier[-COMPARED:])][::-2]
        return sorted({self.mark, *(digest(*end) for end in ends)})

    def _digests(self, lines: Sequence[Line]) -> list[str]:
        """Clients trim text, drop old files and wrap only the last message, so none of that counts."""
        said = [line for line in lines if line.role == "user" or line.text.strip()]
        return [digest(self.transcript.owner, line.role, own_words(line.text).strip())[:16] for line in said]


@dataclass
class Search:
    """Looks for a request's conversation, among all of its owner's or `only` in the one with that name."""

    store: Connection
    request: ClientRequest
    only: str | None = None
    _is_crowded: bool = False

    def match(self) -> Match | None:
        """The one conversation that fits, if there is exactly one."""
        repeats = self._repeats()
        if len(repeats) == 1:
            return repeats[0]
        found = self._with_whole_reply() or self._stopped()
        if found and self._is_crowded:
            return None
        if found:
            return None if len(found) > 1 or self._has_rival(found[0]) else found[0]
        self._is_crowded = False
        found = self._gone_back() or self._of_format_2()
        return found[0] if len(found) == 1 and not self._is_crowded and not self._may_be_edit(found[0]) else None

    def _has_rival(self, match: Match) -> bool:
        """Whether the request may as well be from somebody else, who has just gone back a message."""
        if self.request.transcript.owner.customer:
            return False
        recent = [each for each in self._gone_back() if _is_within(RIVAL_SECONDS, each.bookmark)]
        return any(each.name != match.name for each in recent) or self._may_be_edit(match)

    def _may_be_edit(self, match: Match) -> bool:
        """Whether another conversation has been where the request is, so that its user may have gone back there.

        That is let pass if the request shows all that the match was ever given. Or no opening would work twice.
        """
        if match.bookmark.opening == self.request.opening:
            return False
        earlier = self.request.earlier
        passed = self._marked(digest("passed", earlier[-2:]))
        return any(name != match.name and _holds(bookmark.sent, earlier) for name, bookmark in passed)

    def _repeats(self) -> list[Match]:
        """Where this very request has been taken before."""
        request = self.request
        if not request.key and not request.is_retry:
            return []
        return [
            Match(name, bookmark, Fit.SAME_REQUEST, bookmark.taken)
            for name, bookmark in self._marked(request.mark)
            if request.key or (bookmark.reply is None and _is_within(RETRY_SECONDS, bookmark))
        ]

    def _with_whole_reply(self) -> list[Match]:
        if not self._kept_reply:
            return []
        earlier = self.request.earlier
        return [
            Match(name, bookmark, Fit.WHOLE_REPLY, self._new_count)
            for name, bookmark in self._ending("after", earlier)
            if _ends_with(bookmark.sent, earlier[:-1])
        ]

    def _stopped(self) -> list[Match]:
        """Where the client has kept a part of the reply, or none."""
        sent = self.request.sent
        found = []
        if self._kept_reply:
            for name, bookmark in self._having_sent(self.request.earlier[:-1]):
                if self._may_start_reply(name, bookmark):
                    found.append(Match(name, bookmark, Fit.PART_OF_REPLY, self._new_count))
        has_history = any(line.role == "assistant" and line.text.strip() for line in self.request.transcript.earlier)
        for taken in range(1, min(self._new_count, COMPARED) + 1):
            if taken == self._new_count and self._kept_reply:
                break
            for name, bookmark in self._having_sent(sent[:-taken]):
                if any(each.name == name for each in found):  # a message that is repeated fits in several ways
                    continue
                if has_history or _lacks_reply(bookmark):  # a first message alone is what anybody might send
                    found.append(Match(name, bookmark, Fit.NO_REPLY, taken))
        return found

    def _gone_back(self) -> list[Match]:
        """Where the client sends its last message again, or another in place of one that got no reply."""
        request = self.request
        if not request.earlier:
            return self._failed_openings()
        found = {}
        for name, bookmark in self._ending("before", request.earlier):
            if _lacks_reply(bookmark) and _ends_with(bookmark.sent[: -bookmark.taken], request.earlier):
                found[name] = Match(name, bookmark, Fit.NO_REPLY, self._new_count)
        for name, bookmark in self._having_sent(request.sent):
            if bookmark.contents == request.contents(bookmark.taken, bookmark.is_answer):
                found[name] = Match(name, bookmark, Fit.SAME_MESSAGE, bookmark.taken)
        return [each for each in found.values() if each.bookmark.follows]

    def _failed_openings(self) -> list[Match]:
        """Where this first message has failed. Unless the request says who sends it, that may be somebody else's."""
        request = self.request
        if not request.transcript.owner.customer:
            return []
        return [
            Match(name, bookmark, Fit.SAME_MESSAGE, bookmark.taken)
            for name, bookmark in self._having_sent(request.sent)
            if bookmark.has_failed and bookmark.opening == request.opening and list(bookmark.sent) == request.sent
        ]

    def _of_format_2(self) -> list[Match]:
        """Where a store of format 2 noted the whole transcript."""
        transcript = self.request.transcript
        texts = [text.strip() for turn in transcript.turns for text in turn]
        if not texts:
            return []
        mark = sha256(json_text([transcript.owner, texts])).hexdigest()
        return [Match(name, bookmark, Fit.WHOLE_REPLY, self._new_count) for name, bookmark in self._marked(mark)]

    def _may_start_reply(self, name: str, bookmark: Bookmark) -> bool:
        """Whether what the client has kept is how the bookmark's reply starts, as far as that is known yet."""
        reply = bookmark.reply
        if reply is None:
            key = self._key(name)
            if records.runs_in(self.store, key.id, ["running"]):
                return True
            since = conversations.exchanges_between(self.store, key, bookmark.unread.told, ALL)
            replies = [each.reply for each in since if each.reply]
            wholes = ("\n\n".join(replies[first:]) for first in range(len(replies)))  # late ones may have come first
            return any(whole.strip().startswith(self._kept_reply) for whole in wholes)
        if bookmark.has_failed:  # some clients keep the error as the reply, and that names its run
            failed = records.runs_in(self.store, self._key(name).id, ["failed", "cancelled"])
            if any(run.id in self._kept_reply for run in failed):
                return True
        return reply.strip().startswith(self._kept_reply)

    @property
    def _kept_reply(self) -> str:
        earlier = self.request.transcript.earlier
        return earlier[-1].text.strip() if earlier else ""

    @property
    def _new_count(self) -> int:
        return len(self.request.transcript.new)

    def _having_sent(self, lines: list[str]) -> list[tuple[str, Bookmark]]:
        return [(name, bookmark) for name, bookmark in self._ending("sent", lines) if _ends_with(bookmark.sent, lines)]

    def _ending(self, stage: str, lines: list[str]) -> list[tuple[str, Bookmark]]:
        """The bookmarks whose transcripts, at that stage, end as these lines do."""
        if not lines:
            return []
        length = max(each for each in MARKED_LENGTHS if each <= len(lines))
        return self._marked(digest(stage, lines[-length:]))

    def _marked(self, mark: str) -> list[tuple[str, Bookmark]]:
        names = [self.only] if self.only else bookmarks.with_mark(self.store, mark, CROWD)
        if len(names) == CROWD:
            self._is_crowded = True
        found = [(name, bookmarks.of(self.store, self._key(name).id)) for name in names]
        return [(name, bookmark) for name, bookmark in found if mark in bookmark.marks]

    def _key(self, name: str) -> Key:
        owner = self.request.transcript.owner
        return Key(owner.workflow, owner.signed_in, name)


def _ends_with(held: Sequence[str], lines: Sequence[str]) -> bool:
    compared = list(lines[-COMPARED:])
    return list(held[-len(compared) :]) == compared


def _holds(held: Sequence[str], lines: Sequence[str]) -> bool:
    """Whether the lines end somewhere in what is held. Either may have lost its start."""
    return any(_ends_with(held[:end], lines[-end:]) for end in range(2, len(held) + 1))


def _lacks_reply(bookmark: Bookmark) -> bool:
    return bookmark.reply is None or bookmark.has_failed


def _is_within(seconds: float, bookmark: Bookmark) -> bool:
    return time.time() - bookmark.time < seconds
