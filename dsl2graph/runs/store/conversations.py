"""The statements about conversations.

A conversation is a row of `dsl2graph_collections`, with parts of these kinds:

exchange      a message and its reply, once their turn has completed or been passed on to staff
remembered    the remembered variables
file          the content of a file that one of those refers to
ticket        one for each caller who wants a turn; the lowest number has it
bookmark      how far a client that keeps its own transcript has read: see `bookmarks.py`
"""

import json
import secrets
import time
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from dsl2graph.core.copies import FileCopy, held, references_in
from dsl2graph.core.dialogue import last_word, remembered_after
from dsl2graph.failures import Failure
from dsl2graph.runs.run import Exchange, Run
from dsl2graph.runs.store import bookmarks, files, records
from dsl2graph.runs.store.chunks import compressed, unpacked
from dsl2graph.runs.store.connections import Connection
from dsl2graph.runs.store.parts import as_bytes

KIND = "conversation"
EXCHANGE, REMEMBERED, TICKET = "exchange", "remembered", "ticket"
ALL = 2**62


class Key(NamedTuple):
    """What identifies a conversation. Two workflows, or two users, may each have a conversation of the same name."""

    workflow: str
    user: str | None
    name: str

    @property
    def id(self) -> str:
        return f"{KIND} {sha256(json.dumps(self).encode()).hexdigest()[:32]}"


class ConversationRow(NamedTuple):
    """A conversation's row. Its `summary` has its name, its workspace, the salt of its memories, and any customer."""

    key: Key
    updated: float
    summary: dict[str, Any]


def take_ticket(
    connection: Connection, key: Key, holder: str, workspace: str, earlier: Sequence[list[str]], customer: str | None
) -> int:
    """Join a conversation's line, and return the ticket's number. `holder` starts with a session's name.

    A conversation that is new starts with the `earlier` messages and replies, which belong to no run.
    """
    if earlier and row_of(connection, key):
        earlier = ()
    now = time.time()
    first_number = len(earlier) + 1
    summary = json.dumps({"name": key.name, "workspace": workspace, "salt": secrets.token_hex(8), "customer": customer})
    # Updating the row makes callers take their numbers in turn.
    [(number,)] = connection.query(
        "INSERT INTO dsl2graph_collections VALUES (?, ?, ?, ?, ?, ?, NULL, ?) ON CONFLICT (id) DO UPDATE "
        "SET version = dsl2graph_collections.version + 1, updated = excluded.updated RETURNING version",
        *(key.id, KIND, json.dumps(key.workflow), records.user_text(key.user), now, first_number, summary),
    )
    if earlier and number == first_number:  # nobody else made it meanwhile
        exchanges = [Exchange(place, "", now, message, reply) for place, (message, reply) in enumerate(earlier, 1)]
        complete_turn(connection, key, exchanges, {})
    records.change_parts(connection, {(key.id, TICKET, _name(number)): holder.encode()})
    return int(number)


def give_to(connection: Connection, key: Key, customer: str) -> None:
    """Say which of its user's customers a conversation belongs to."""
    row = row_of(connection, key)
    if row:
        summary = json.dumps(row.summary | {"customer": customer})
        connection.query("UPDATE dsl2graph_collections SET summary = ? WHERE id = ?", summary, key.id)


def holders(connection: Connection, key: Key) -> dict[str, int]:
    """Who is in a conversation's line, in order, each with the number of their ticket."""
    sql = "SELECT content, name FROM dsl2graph_parts WHERE owner = ? AND kind = ? ORDER BY name"
    return {bytes(content).decode(): int(name) for content, name in connection.query(sql, key.id, TICKET)}


def drop_ticket(connection: Connection, key: Key, holder: str) -> None:
    sql = "DELETE FROM dsl2graph_parts WHERE owner = ? AND kind = ? AND content = ?"
    connection.query(sql, key.id, TICKET, holder.encode())


def complete_turn(connection: Connection, key: Key, exchanges: list[Exchange], changes: Mapping[str, Any]) -> None:
    """Add a turn's exchanges to its conversation, and apply its changes to what is remembered."""
    said = [each for each in exchanges if _has_words(each)]
    parts: records.Changes = {(key.id, EXCHANGE, _name(each.number)): _packed(vars(each)) for each in said}
    if changes:
        remembered = remembered_after(remembered_in(connection, key), changes)
        parts[key.id, REMEMBERED, ""] = _packed(remembered)
        _keep_files(connection, key, remembered)
    records.change_parts(connection, parts)


def has_joined(connection: Connection, key: Key, run: Run) -> bool:
    """Whether a turn's first exchange is its conversation's for good, as it is once the turn has been passed on."""
    sql = "SELECT 1 FROM dsl2graph_parts WHERE owner = ? AND kind = ? AND name = ?"
    return bool(connection.query(sql, key.id, EXCHANGE, _name(run.exchanges[0].number)))


def cancel_turn(connection: Connection, key: Key, run_id: str) -> tuple[bool, bool]:
    """As `records.cancel`, for a turn. If its user was left to wait for it, the conversation gets word of that."""
    number = _next_number(connection, key)
    if number is None or not records.exists(connection, run_id):  # it was deleted just now
        return False, False
    run = records.locked(connection, run_id)
    has_had_word = run.status == "failed" and run.reply is not None
    if run.status not in ("completed", "cancelled") and not has_had_word:
        run.reply = None
        if run.is_passed_on or has_joined(connection, key, run):
            _add_last_word(run, number, None)
            complete_turn(connection, key, run.exchanges, {})
    run.cancel()
    return records.cancel(connection, run)


def give_up_turn(connection: Connection, key: Key, run: Run) -> bool:
    """As `records.give_up`, for a turn. If its user was left to wait for it, the conversation gets word of that."""
    number = _next_number(connection, key)
    if number is None or not has_joined(connection, key, run):
        return records.give_up(connection, run)
    _add_last_word(run, number, run.failure)
    is_given_up = records.give_up(connection, run)
    if is_given_up:
        complete_turn(connection, key, run.exchanges, {})
    return is_given_up


def _next_number(connection: Connection, key: Key) -> int | None:
    """A number for an exchange that takes no ticket. This locks the conversation before any run, as a deletion does."""
    sql = "UPDATE dsl2graph_collections SET version = version + 1 WHERE id = ? RETURNING version"
    rows = connection.query(sql, key.id)
    return int(rows[0][0]) if rows else None


def _add_last_word(run: Run, number: int, failure: Failure | None) -> None:
    run.reply = last_word([each.as_said() for each in run.exchanges], failure)
    run.exchanges = [*run.exchanges, Exchange(number, run.id, time.time(), None, run.reply)]


def remembered_files(connection: Connection, key: Key) -> list[FileCopy]:
    """Makes the files that a conversation remembers available to this process, for as long as the copies are held."""
    return files.stored_copies(connection, key.id)


def _keep_files(connection: Connection, key: Key, remembered: dict[str, Any]) -> None:
    """Stores the files that are newly remembered, and drops those that no turn can need any more."""
    wanted = references_in(remembered)
    for copy in filter(None, map(held, wanted)):
        files.write(connection, key.id, copy)
    forgotten = set(files.references_of(connection, key.id)) - wanted
    if forgotten and not records.runs_in(connection, key.id, ["waiting", "failed"]):
        for reference in forgotten:
            files.delete(connection, key.id, reference)


def remembered_in(connection: Connection, key: Key) -> dict[str, Any]:
    stored = records.parts_of(connection, key.id, [REMEMBERED])
    return dict(_data(stored[REMEMBERED][""])) if stored else {}


def exchanges_in(connection: Connection, key: Key, under_way: list[Run]) -> list[Exchange]:
    """All of a conversation's exchanges, with those of the turns that are `under_way`."""
    return in_order(completed_in(connection, key), under_way)


def completed_in(connection: Connection, key: Key, last: int = ALL) -> list[Exchange]:
    """The `last` exchanges of the turns that have completed, the latest first."""
    sql = "SELECT content FROM dsl2graph_parts WHERE owner = ? AND kind = ? ORDER BY name DESC LIMIT ?"
    return [Exchange(**_data(content)) for (content,) in connection.query(sql, key.id, EXCHANGE, last)]


def first_completed_in(connection: Connection, key: Key) -> list[Exchange]:
    """The first exchange of the turns that have completed, if there is one."""
    sql = "SELECT content FROM dsl2graph_parts WHERE owner = ? AND kind = ? ORDER BY name LIMIT 1"
    return [Exchange(**_data(content)) for (content,) in connection.query(sql, key.id, EXCHANGE)]


def exchanges_between(connection: Connection, key: Key, after: int, before: int) -> list[Exchange]:
    """The exchanges whose numbers lie between these two, with those of the turns that are not over."""
    unfinished = records.runs_in(connection, key.id, ["waiting", "running"])
    sql = "SELECT content FROM dsl2graph_parts WHERE owner = ? AND kind = ? AND name > ?"
    completed = [Exchange(**_data(content)) for (content,) in connection.query(sql, key.id, EXCHANGE, _name(after))]
    return [each for each in in_order(completed, unfinished) if after < each.number < before]


def in_order(completed: list[Exchange], under_way: list[Run]) -> list[Exchange]:
    """The `completed` exchanges and those of the turns that are `under_way`, in order."""
    others = [each for run in under_way for each in run.exchanges if _has_words(each)]
    by_number = {each.number: each for each in [*others, *completed]}  # a turn may complete between the two reads
    return [by_number[number] for number in sorted(by_number)]


def row_of(connection: Connection, key: Key) -> ConversationRow | None:
    return next(iter(_rows(connection, "id = ?", key.id)), None)


def latest_first(
    connection: Connection, workflow: str | None, user: str | None, limit: int | None
) -> list[ConversationRow]:
    """The conversations of a workflow and a user. Where either is None, any will do."""
    given = {"kind": KIND, "workflow": workflow and json.dumps(workflow), "user_name": records.user_text(user)}
    given = {column: value for column, value in given.items() if value is not None}
    where = " AND ".join(f"{column} = ?" for column in given)
    return _rows(connection, f"{where} ORDER BY updated DESC LIMIT ?", *given.values(), ALL if limit is None else limit)


def delete(connection: Connection, key: Key, holder: str) -> None:
    """Delete a conversation and its runs, for the holder of its first ticket. Those behind that get a new one."""
    row = row_of(connection, key)
    summary = json.dumps((row.summary if row else {}) | {"salt": secrets.token_hex(8)})
    connection.query("UPDATE dsl2graph_collections SET summary = ? WHERE id = ?", summary, key.id)
    records.delete_collection(connection, key.id)
    bookmarks.drop(connection, key.id)
    bookmarks.forget_said(connection, key.id)
    connection.query("DELETE FROM dsl2graph_parts WHERE owner = ? AND kind != ?", key.id, TICKET)
    drop_ticket(connection, key, holder)
    if not holders(connection, key):
        connection.query("DELETE FROM dsl2graph_collections WHERE id = ?", key.id)


def _rows(connection: Connection, condition: str, *values: Any) -> list[ConversationRow]:
    """The conversations that meet an SQL condition."""
    sql = f"SELECT workflow, user_name, updated, summary FROM dsl2graph_collections WHERE {condition}"
    rows = []
    for workflow, user, updated, text in connection.query(sql, *values):
        summary = json.loads(text)
        rows.append(
            ConversationRow(Key(json.loads(workflow), user and json.loads(user), summary["name"]), updated, summary)
        )
    return rows


def _has_words(exchange: Exchange) -> bool:
    """It has none if a turn was resumed without a message, and then said nothing."""
    return exchange.message is not None or exchange.reply is not None


def _name(number: int) -> str:
    """A number as the name of a part, which sorts as the number does."""
    return f"{number:012}"


def _packed(value: Any) -> bytes:
    return compressed(as_bytes(value))


def _data(content: bytes) -> Any:
    return json.loads(unpacked(bytes(content)).decode(errors="surrogatepass"))
