"""Handing a store a delivery for a `receive` step, and dropping those that nobody takes."""

import logging
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from dsl2graph.core import clock
from dsl2graph.core.pauses import key_text
from dsl2graph.core.values import Mismatch, to_data
from dsl2graph.errors import InputError, printable
from dsl2graph.runs.run import Run
from dsl2graph.runs.store import Store, deliveries
from dsl2graph.runs.store.alerts import Channel


@dataclass(frozen=True)
class Delivery:
    """What has become of a delivery, which is stored for good."""

    is_repeat: bool  # it had come before, and does not count again
    due: list[str] = field(default_factory=list)  # the ids of the runs that waited for it, the oldest first
    runs: list[Run] = field(default_factory=list)  # those of them that `send` has gone on with


async def deliver(store: Store, hook: str, key: Any, data: Any, name: Any, channel: Channel | None) -> Delivery:
    """Stores a delivery, and returns once it is on the disk. Raises InputError or StoreError."""
    if not isinstance(hook, str) or not hook:
        raise InputError("a hook is named by text that is not empty")
    content = deliveries.Content(hook, _checked(key, "key"), _as_data(data))
    own_name = _checked(name, "id")
    now = partial(copy_context().run, clock.timestamp)  # the store's thread asks, and a scenario may have fixed it
    async with store.session() as session:
        is_new, due = await session.write(
            partial(deliveries.add, content=content, name=own_name, channel=channel, now=now)
        )
    return Delivery(not is_new, due)


async def drop_untaken(store: Store) -> None:
    """Drops the deliveries that have been kept for long enough. A waker sends the alerts that this leaves."""
    now = clock.timestamp()
    async with store.session() as session:
        while await session.read(partial(deliveries.has_overdue, now=now)):
            for each in await session.write(partial(deliveries.drop_overdue, now=now)):
                words = f"No run took the delivery to `{each.hook}` with the key `{each.key:.200}` within seven days."
                logging.getLogger("dsl2graph").warning("%s", printable(words))


def _checked(value: Any, what: str) -> str:
    text = key_text(value)
    if text is None:
        raise InputError(f"a delivery's {what} must be text or a number, and not empty, not {value!r:.60}")
    return text


def _as_data(data: Any) -> Any:
    try:
        return to_data(data)
    except Mismatch as mismatch:
        raise InputError(f"the delivery is {mismatch}") from None
