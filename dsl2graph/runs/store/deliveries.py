"""The statements about deliveries: what has been sent to a hook under a key, for a `receive` step to take.

A row of `dsl2graph_deliveries` holds its `content` until a step takes it. That then becomes a part of the step's piece
of work, and goes when that does. The row stays, with nothing but digests and times, so that a repeat is known.
One that starts a run leaves such a row too.

Storing one, taking one and beginning to wait all hold one lock. So either the sender finds the run that waits, or the
run finds the delivery; and one that is stored after a step has given up bears a time past that step's deadline.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from typing import Any, NamedTuple

from dsl2graph.core import clock
from dsl2graph.core.pauses import ReceivePause
from dsl2graph.errors import InputError
from dsl2graph.runs.run import Receiver, Run
from dsl2graph.runs.store import alerts, records, waits
from dsl2graph.runs.store.alerts import Alert, Channel
from dsl2graph.runs.store.connections import ROWS_IN_A_STATEMENT, Connection, marks_for

KEPT_SECONDS = 7 * 24 * 3600  # for a step that has yet to begin
RETRY_SECONDS = 3600  # in which a body that says the same of the same `id` is no news
DROPPED_AT_ONCE = 200  # so that runs under way get their turn to write
PUT_OFF_SECONDS = 3600
DELIVERY = "delivery"  # the kind of a work's part

_LOCK = "deliveries"


class Content(NamedTuple):
    hook: str
    key: str
    data: Any


def add(
    connection: Connection, content: Content, name: str, channel: Channel | None, now: Callable[[], float]
) -> tuple[bool, list[str]]:
    """Stores a delivery, unless it has come before, and makes the runs that wait for it due.

    `name` is its sender's for it. `channel` hears if nobody takes it. Gives whether it is new, and those runs' ids.
    """
    connection.lock_until_commit(_LOCK)
    address = waits.address_of(content.hook, content.key)
    arrived = now()
    row_id = _note(connection, content.hook, name, address, arrived)
    if row_id:
        sql = "UPDATE dsl2graph_deliveries SET due = ?, content = ?, channel = ? WHERE id = ?"
        told = json.dumps(channel) if channel else None
        connection.query(sql, arrived + KEPT_SECONDS, json.dumps(content).encode(), told, row_id)
    waiting = waits.receiving(connection, address, ["waiting"])  # any other looks for itself
    return bool(row_id), [run_id for run_id in waiting if _make_due(connection, run_id, address)]


def note_start(connection: Connection, hook: str, data: Any, name: str, now: float) -> bool:
    """Records a delivery that starts a run in this transaction, and says whether it is new."""
    connection.lock_until_commit(_LOCK)
    content = Content(hook, "", data)
    return bool(_note(connection, hook, name, _address_of_start(content, name), now))


def is_a_retry(connection: Connection, hook: str, data: Any, name: str, now: float) -> bool:
    """Whether a repeated body has an `id`, and has just started the latest run for that id."""
    content = Content(hook, "", data)
    sql = "SELECT id, arrived FROM dsl2graph_deliveries WHERE address = ? ORDER BY number DESC LIMIT 1"
    rows = connection.query(sql, _address_of_start(content, name))
    recent = [row_id for row_id, arrived in rows if now - arrived < RETRY_SECONDS]
    return _id_in(data) is not None and _row_id(hook, name) in recent


def _address_of_start(content: Content, name: str) -> str:
    """An address that no step has. Bodies with one `id` share it."""
    subject = _id_in(content.data)
    return _row_id(content.hook, name if subject is None else [subject])


def _id_in(data: Any) -> Any:
    return data.get("id") if isinstance(data, dict) else None


def _note(connection: Connection, hook: str, name: str, address: str, arrived: float) -> str | None:
    """Adds a delivery's row and gives its id, unless one of that name has come before."""
    row_id = _row_id(hook, name)
    last = connection.query("SELECT max(number) FROM dsl2graph_deliveries WHERE address = ?", address)[0][0] or 0
    sql = "INSERT INTO dsl2graph_deliveries (id, address, number, arrived) VALUES (?, ?, ?, ?)"
    is_new = connection.query(f"{sql} ON CONFLICT (id) DO NOTHING RETURNING id", row_id, address, last + 1, arrived)
    return row_id if is_new else None


def _row_id(hook: str, name: Any) -> str:
    return sha256(json.dumps([hook, name], sort_keys=True).encode()).hexdigest()


def take(connection: Connection, run: Run, place: str, pause: ReceivePause) -> Content | None:
    """The delivery of the step at this `place` in a run, if there is one.

    That is the one that it has taken already, or else one of an earlier run of its work, or else the oldest new one.
    """
    connection.lock_until_commit(_LOCK)
    if not records.is_running(connection, run.id):  # it has been cancelled
        return None
    address = waits.address_of(pause.hook, pause.key)
    owner = records.owner_of_work(str(run.work))
    at = json.dumps(place)
    found = connection.query(
        "SELECT d.id, p.content FROM dsl2graph_deliveries d "
        "JOIN dsl2graph_parts p ON p.owner = ? AND p.kind = ? AND p.name = d.id "
        "WHERE d.address = ? AND (d.run != ? OR d.place = ?) "
        "ORDER BY d.run = ? DESC, d.place = ? DESC, d.number LIMIT 1",
        *(owner, DELIVERY, address, run.id, at, run.id, at),
    ) or connection.query(
        "SELECT id, content FROM dsl2graph_deliveries "
        "WHERE address = ? AND run IS NULL AND arrived > ? AND arrived < ? ORDER BY number LIMIT 1",
        *(address, pause.since - KEPT_SECONDS, pause.due_at),
    )
    if not found:
        waits.expect(connection, run.id, address)  # at once, since a slow branch may keep the run from stopping
        return None
    row_id, content = found[0]
    records.change_parts(connection, {(owner, DELIVERY, row_id): bytes(content)})
    sql = "UPDATE dsl2graph_deliveries SET run = ?, place = ?, due = NULL, content = NULL WHERE id = ?"
    connection.query(sql, run.id, at, row_id)
    return _content(content)


def note_arrivals(connection: Connection, run: Run) -> bool:
    """Marks those of a run's receivers for which a delivery is there, and says whether there are any.

    No more can come within this transaction.
    """
    if not run.receivers:
        return False
    connection.lock_until_commit(_LOCK)
    return _mark(connection, run, {waits.address_of(each.hook, each.key) for each in run.receivers})


def has_overdue(connection: Connection, now: float) -> bool:
    """Whether nobody has taken some delivery in all the time for which it is kept."""
    return bool(connection.query("SELECT 1 FROM dsl2graph_deliveries WHERE due <= ? LIMIT 1", now))


def drop_overdue(connection: Connection, now: float) -> list[Content]:
    """Removes some of those, leaves an alert of each, and gives them. Having never counted, they may be sent again.

    One stays while a run that it came in time for has yet to be woken.
    """
    connection.lock_until_commit(_LOCK)
    sql = "SELECT id, arrived, content, channel FROM dsl2graph_deliveries WHERE due <= ? ORDER BY due LIMIT ?"
    dropped = []
    for row_id, arrived, stored, channel in connection.query(sql, now, DROPPED_AT_ONCE):
        content = _content(stored)
        if _is_awaited(connection, content, arrived, now):
            connection.query("UPDATE dsl2graph_deliveries SET due = ? WHERE id = ?", now + PUT_OFF_SECONDS, row_id)
            continue
        connection.query("DELETE FROM dsl2graph_deliveries WHERE id = ?", row_id)
        dropped.append(content)
        if channel:
            text = f"No run took a delivery to `{content.hook}` within seven days"
            pointer = f"It came at {clock.as_text(arrived, clock.zone('UTC'))}, and the log has its key."
            alerts.add(connection, Channel(*json.loads(channel)), Alert(text, pointer, now))
    return dropped


def _is_awaited(connection: Connection, content: Content, arrived: float, now: float) -> bool:
    """Whether some run may take this delivery once it goes on, as it does unasked."""
    address = waits.address_of(content.hook, content.key)
    for run_id in waits.receiving(connection, address, ["waiting", "running", "failed"]):
        with suppress(InputError):  # it was deleted just now
            run = records.run_named(connection, run_id)
            own = [each for each in run.receivers if (each.hook, each.key) == (content.hook, content.key)]
            if run.status == "waiting" and any(_is_in_time(arrived, each) for each in own):
                return True
            if run.status == "running" or (run.was_cut_off and waits.is_to_be_woken(connection, run_id, now)):
                return True
    return False


def _make_due(connection: Connection, run_id: str, address: str) -> bool:
    """Has a waiting run woken if there is a delivery for it at this address, and says whether there is."""
    try:
        run = records.locked(connection, run_id)
    except InputError:  # it was deleted just now
        return False
    if run.status != "waiting" or not _mark(connection, run, {address}):
        return False
    records.save_answers(connection, run)
    waits.wake_at(connection, run.id, run.wake_at or 0)
    return True


def _mark(connection: Connection, run: Run, addresses: set[str]) -> bool:
    """Sets `arrived` for the receivers at these addresses that have a delivery to take, and says whether any has."""
    arrivals = _untaken(connection, sorted(addresses))
    has_any = False
    marked = []
    for receiver in run.receivers:
        times = arrivals.get(waits.address_of(receiver.hook, receiver.key), ())
        first = min((each for each in times if _is_in_time(each, receiver)), default=None)
        has_any = has_any or first is not None
        marked.append(receiver if first is None else replace(receiver, arrived=first))
    run.receivers = marked
    return has_any


def _untaken(connection: Connection, addresses: list[str]) -> dict[str, list[float]]:
    """When each delivery came that nobody has taken, by address."""
    arrivals: dict[str, list[float]] = {}
    for first in range(0, len(addresses), ROWS_IN_A_STATEMENT):
        some = addresses[first : first + ROWS_IN_A_STATEMENT]
        sql = f"SELECT address, arrived FROM dsl2graph_deliveries WHERE address IN ({marks_for(some)}) AND run IS NULL"
        for address, arrived in connection.query(sql, *some):
            arrivals.setdefault(address, []).append(arrived)
    return arrivals


def _is_in_time(arrived: float, receiver: Receiver) -> bool:
    return arrived > receiver.since - KEPT_SECONDS and (receiver.deadline is None or arrived < receiver.deadline)


def _content(stored: bytes) -> Content:
    return Content(*json.loads(bytes(stored)))
