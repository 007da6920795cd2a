"""The statements that lead from a client's request back to its conversation.

A conversation has at most one bookmark, which is one of its parts. For each of the bookmark's `marks` there is an
entry, which is a part of that mark, so both are found by the table's key. Several conversations may have one mark.

The mark of each message that may have had a side effect has an entry too, which lasts as long as the conversation.
"""

import json
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from dsl2graph.runs.store import records
from dsl2graph.runs.store.connections import Connection

BOOKMARK = "bookmark"
SAID = "said"
ENTRY = "entry"


class Unread(NamedTuple):
    """Which replies a client has still to get."""

    told: int = 0  # the late ones after the exchange with this number
    owed_since: float | None = None  # and, of the exchanges after it, all that began since this time


class Bookmark(NamedTuple):
    """The last request of a client that keeps its own transcript, and what came of it."""

    marks: Sequence[str] = ()  # digests by which a later request finds it
    sent: Sequence[str] = ()  # a digest of each of the client's last messages, up to the new one
    follows: bool = False  # whether those led here, unlike examples that a program puts before every message
    opening: str = ""  # a digest of the first message and the inputs, if every request has had the same
    time: float = 0
    key: str = ""  # that its turn was given
    contents: str = ""  # a digest of what that turn was given
    taken: int = 0  # how many of the messages made the turn's message
    is_answer: bool = False  # whether that message answered a question
    reply: str | None = None  # what the client was given, or None if the reply has not been delivered
    has_failed: bool = False
    has_asked: bool = False  # whether the reply asks the user something
    unread_before: Unread = Unread()
    unread: Unread = Unread()


def with_mark(connection: Connection, mark: str, limit: int) -> list[str]:
    """The names of the conversations whose bookmarks have this mark, the latest first."""
    sql = "SELECT content FROM dsl2graph_parts WHERE owner = ? AND kind = ? ORDER BY name DESC LIMIT ?"
    return [bytes(name).decode() for (name,) in connection.query(sql, _owner(mark), ENTRY, limit)]


def put(connection: Connection, conversation_id: str, name: str, bookmark: Bookmark) -> None:
    """Replace a conversation's bookmark. One with no marks is not kept."""
    _lock(connection, conversation_id)
    drop(connection, conversation_id)
    if not bookmark.marks:
        return
    entry = _new_entry(conversation_id)
    parts: records.Changes = {(_owner(mark), ENTRY, entry): name.encode() for mark in bookmark.marks}
    parts[conversation_id, BOOKMARK, entry] = json.dumps(bookmark._asdict()).encode()
    records.change_parts(connection, parts)


def update(connection: Connection, conversation_id: str, name: str, bookmark: Bookmark, key: str) -> None:
    """Replace the bookmark of the request with this `key`, unless a later request or a deletion has removed it."""
    _lock(connection, conversation_id)
    if of(connection, conversation_id).key == key:
        put(connection, conversation_id, name, bookmark)


def of(connection: Connection, conversation_id: str) -> Bookmark:
    """A conversation's bookmark, or an empty one."""
    return next(iter(_by_entry(connection, conversation_id).values()), Bookmark())


def drop(connection: Connection, conversation_id: str) -> None:
    """Remove a conversation's bookmark, and the entries that lead to it."""
    for entry, bookmark in _by_entry(connection, conversation_id).items():
        owners = [[conversation_id], *([_owner(mark)] for mark in bookmark.marks)]
        sql = "DELETE FROM dsl2graph_parts WHERE kind IN (?, ?) AND name = ? AND owner IN ({rows})"
        connection.for_rows(sql, owners, BOOKMARK, ENTRY, entry)


def note_said(connection: Connection, conversation_id: str, name: str, mark: str) -> str:
    """Have the mark of a message lead to its conversation from now on, and give the name of that entry."""
    entry = _new_entry(conversation_id)
    parts: records.Changes = {(_owner(mark), ENTRY, entry): name.encode()}
    parts[conversation_id, SAID, f"{mark} {entry}"] = b""
    records.change_parts(connection, parts)
    return entry


def forget_said(connection: Connection, conversation_id: str) -> None:
    """Remove the marks of all a conversation's messages."""
    for name in records.parts_of(connection, conversation_id, [SAID]).get(SAID, {}):
        mark, _, entry = name.partition(" ")
        forget_entry(connection, mark, entry)


def take_said(connection: Connection, mark: str) -> float:
    """Remove a message's mark wherever it is, and give the time when it was last noted, or 0."""
    latest = 0
    for entry in records.parts_of(connection, _owner(mark), [ENTRY]).get(ENTRY, {}):
        nanoseconds, _, _ = entry.partition(" ")
        latest = max(latest, int(nanoseconds))
        forget_entry(connection, mark, entry)
    return latest / 1e9


def forget_entry(connection: Connection, mark: str, entry: str) -> None:
    """Undo the `note_said` that gave this entry."""
    _, _, conversation_id = entry.partition(" ")
    gone: records.Changes = {(_owner(mark), ENTRY, entry): None, (conversation_id, SAID, f"{mark} {entry}"): None}
    records.change_parts(connection, gone)


def _new_entry(conversation_id: str) -> str:
    """A name for entries, which sorts by time."""
    return f"{time.time_ns():020} {conversation_id}"


def _lock(connection: Connection, conversation_id: str) -> None:
    """Wait for a deletion, or another change of the bookmark, that is under way."""
    connection.query("UPDATE dsl2graph_collections SET version = version WHERE id = ?", conversation_id)


def _by_entry(connection: Connection, conversation_id: str) -> dict[str, Bookmark]:
    """A conversation's bookmark, if it has one, under the name of its entries."""
    stored = records.parts_of(connection, conversation_id, [BOOKMARK]).get(BOOKMARK, {})
    return {entry: _bookmark(json.loads(bytes(content))) for entry, content in stored.items()}


def _bookmark(stored: Any) -> Bookmark:
    if isinstance(stored, list):  # format 2 kept one digest of the whole transcript, which no upgrade can take apart
        transcript, told, owed_run = stored
        unread = Unread(told, 0 if owed_run else None)
        return Bookmark(marks=[transcript] if transcript else [], reply="", unread=unread)
    return Bookmark(**stored | {name: Unread(*stored[name]) for name in ("unread_before", "unread")})


def _owner(mark: str) -> str:
    return f"transcript {mark}"
