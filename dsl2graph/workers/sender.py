"""The coordinator's side of the broker. Two threads serve any number of waiting calls."""

import asyncio
import os
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from dsl2graph.calls.spending.usage import Usage
from dsl2graph.calls.stop import Stop
from dsl2graph.core import clock
from dsl2graph.core.concurrency import wait_for
from dsl2graph.errors import CallError
from dsl2graph.failures import INTERRUPTED, SILENT_WORKER
from dsl2graph.workers import broker
from dsl2graph.workers.messages import Reply
from dsl2graph.workers.tab import usage_in

LOOK_SECONDS = 1  # between looks at a call of which nothing is heard
PATIENCE_SECONDS = 10  # for a broker or a worker to come back
COLLECTED_SECONDS = 3600  # the coordinator may yet die before it has stored a result
MOST_STARTS = 3  # of one call, by workers that then died
MOST_SENDS = 60


class WorkersDied(CallError):
    """Several workers died while they ran one call, so the call itself is the likely cause."""


@dataclass
class _QueuedCall:
    """A call that waits for a worker's reply."""

    id: str
    queue: str
    message: str
    charge: Callable[[Usage], None]
    is_repeatable: bool
    was_lost: bool = False  # by the broker, after it was sent
    sends: int = 0
    starts_when_sent: int | None = None  # how many workers had started it when it was last sent
    troubled_since: float | None = None

    def is_out_of_patience(self) -> bool:
        """Notes that the broker or the workers are missing, and says whether that has lasted too long."""
        self.troubled_since = self.troubled_since or clock.monotonic()
        return clock.monotonic() - self.troubled_since > PATIENCE_SECONDS


class _Sighting(NamedTuple):
    """What one look at the broker shows of a call and its queue."""

    is_new: bool  # it had no record before this look
    starts: int
    reply: str | None
    is_running: bool  # a worker holds its lease
    is_served: bool  # some worker serves its queue
    has_backlog: bool  # its queue holds messages


class Sender:
    """Sends calls to one broker's workers, and waits for their replies."""

    def __init__(self, url: str) -> None:
        self._broker = broker.Broker(url)
        self._name = secrets.token_hex(8)  # of its inbox
        self._thread = ThreadPoolExecutor(1, "dsl2graph-broker")
        self._waiting: dict[str, Future[None]] = {}  # by a call's id; each ends when the inbox names that call
        self._has_work = threading.Event()
        self._has_connected = False
        self._outage = ""  # why the broker last could not be used
        self._outage_at = float("-inf")
        threading.Thread(target=self._listen, name="dsl2graph-inbox", daemon=True).start()

    async def reply_to(
        self,
        call_id: str,
        queue: str,
        message: str,
        stop: Stop,
        charge: Callable[[Usage], None] = lambda _: None,
        is_repeatable: bool = True,
    ) -> Reply:
        """Has a worker make a call, and gives its reply. `charge` hears what was spent, also where no reply comes.

        If the broker knows this id from an earlier coordinator, the call is not made again.
        """
        call = _QueuedCall(call_id, queue, message, charge, is_repeatable)
        try:
            while True:
                answered = Future[None]()
                self._waiting[call_id] = answered
                self._has_work.set()
                if stop.reason():
                    # A program that is interrupted need not wait: the resume collects what is in flight.
                    waits = stop.switch.reason != INTERRUPTED
                    reply = await asyncio.wrap_future(self._thread.submit(self._withdraw, call, waits))
                    if reply:
                        return reply
                    await wait_for(answered, LOOK_SECONDS)
                else:
                    reply = await asyncio.wrap_future(self._thread.submit(self._attend, call))
                    if reply:
                        return reply
                    await stop.switch.wait(answered, LOOK_SECONDS, stop.reason)
        except asyncio.CancelledError:
            self._thread.submit(self._mark_withdrawn, call)  # a resume collects what it has spent
            raise
        finally:
            self._waiting.pop(call_id, None)

    def _withdraw(self, call: _QueuedCall, waits: bool) -> Reply | None:
        """Has the worker start nothing more, and gives its reply, or else one that says the call was stopped.

        With `waits`, it gives None for as long as what the worker has started is in flight.
        """
        with suppress(*broker.FAULTS):
            text, is_running = self._mark_withdrawn(call)
            if text:
                return self._collected(call, text)
            if not is_running:
                self._forget(call)
            elif waits:
                return None
        return Reply(stopped=True)

    def _mark_withdrawn(self, call: _QueuedCall) -> tuple[str | None, bool]:
        """Records that the call is not wanted. Gives any reply, and whether a worker runs the call."""
        record = broker.record_key(call.id)
        look = self._broker.redis.pipeline()
        look.hset(record, "withdrawn", "")
        look.expire(record, broker.KEPT_SECONDS)
        look.hget(record, "reply")
        look.exists(broker.lease_key(call.id))
        *_, text, is_running = look.execute()
        return text, is_running

    def _collected(self, call: _QueuedCall, text: str) -> Reply:
        """Reads a reply, counts its cost, and sets how much longer the broker keeps it."""
        reply = Reply.read(text)
        has_output = reply.error is None and not reply.stopped  # or else a resume sends the call afresh
        self._broker.redis.expire(broker.record_key(call.id), COLLECTED_SECONDS if has_output else 0)
        call.charge(reply.unreported)
        return reply

    def _listen(self) -> None:
        """Wakes each waiting call as soon as the inbox names it.

        This only saves waiting for the next look, so a fault here loses nothing.
        """
        while self._has_work.wait():
            self._has_work.clear()
            while self._waiting:
                try:
                    popped: Any = self._broker.redis.blpop([broker.inbox_key(self._name)], LOOK_SECONDS)
                except broker.FAULTS:
                    time.sleep(LOOK_SECONDS)
                    continue
                if not popped:
                    continue
                _, call_id = popped
                answered = self._waiting.pop(call_id, None)
                if answered:
                    answered.set_result(None)

    def _attend(self, call: _QueuedCall) -> Reply | None:
        """Looks after a call once, and gives any reply. Raises CallError if the broker is gone, or never was there."""
        if clock.monotonic() - self._outage_at > LOOK_SECONDS:  # or each call would wait out a timeout of its own
            try:
                return self._look(call)
            except broker.FAULTS as fault:
                self._outage = self._broker.unreachable(fault)
                self._outage_at = clock.monotonic()
        if not self._has_connected or call.is_out_of_patience():
            raise CallError(self._outage)
        return None

    def _look(self, call: _QueuedCall) -> Reply | None:
        """Collects the reply, or sees to it that one is on its way. Raises CallError if none will come."""
        seen = self._ask_for(call)
        self._has_connected = True
        if seen.reply:
            reply = self._collected(call, seen.reply)
            is_for_us_now = (reply.refused_by or reply.wants) and call.sends
            if reply.stopped and not is_for_us_now:  # it is wanted again, perhaps with a larger budget
                call.starts_when_sent = None
                return self._look(call)
            return reply
        if seen.is_new and call.starts_when_sent is not None:
            call.was_lost = True
        if call.was_lost and not call.is_repeatable and not seen.is_running:  # a worker may have made it all the same
            self._forget(call)
            return Reply(error=str(SILENT_WORKER), outcome="abandoned")
        if seen.is_running or seen.is_served:
            call.troubled_since = None
        elif call.is_out_of_patience():
            self._forget(call)
            command = f"dsl2graph worker --queue {call.queue}"
            raise CallError(f"no worker serves the queue `{call.queue}` at {self._broker}; start one with `{command}`")
        if seen.is_running:
            return None
        if seen.starts >= MOST_STARTS:
            self._forget(call)
            raise WorkersDied(f"{MOST_STARTS} workers of the queue `{call.queue}` died while they ran this call")
        is_in_queue = not seen.is_new and seen.starts == call.starts_when_sent and seen.has_backlog
        if not is_in_queue:  # it is unsent, orphaned or lost
            self._send(call, seen.starts)
        return None

    def _ask_for(self, call: _QueuedCall) -> _Sighting:
        """Records at the broker that the call is wanted, and reads how it stands, in one transaction."""
        record = broker.record_key(call.id)
        look = self._broker.redis.pipeline()
        look.hsetnx(record, "starts", "0")
        look.hdel(record, "withdrawn")
        look.expire(record, broker.KEPT_SECONDS)
        look.hmget(record, ["starts", "reply"])
        look.exists(broker.lease_key(call.id))
        look.exists(broker.served_key(call.queue))
        look.exists(broker.PREFIX + call.queue)
        is_new, _, _, (starts, reply), is_running, is_served, has_backlog = look.execute()
        return _Sighting(is_new, int(starts), reply, is_running, is_served, has_backlog)

    def _send(self, call: _QueuedCall, starts: int) -> None:
        """Puts the call into its queue. Raises CallError if it has been sent too often."""
        if call.sends >= MOST_SENDS:
            self._forget(call)
            raise CallError(f"the queue `{call.queue}` loses this call before it starts; see its workers' logs")
        arguments = [call.id, self._name, call.message]
        self._broker.celery.send_task(broker.TASK, arguments, queue=call.queue, ignore_result=True, retry=False)
        call.sends += 1
        call.starts_when_sent = starts

    def _forget(self, call: _QueuedCall) -> None:
        """Deletes the call's record, so that no worker starts it, and counts what workers that died had spent on it."""
        record = broker.record_key(call.id)
        last_look = self._broker.redis.pipeline()
        last_look.hget(record, "spent")
        last_look.delete(record)
        spent, _ = last_look.execute()
        call.charge(usage_in(spent))


sender_for = cache(Sender)

if hasattr(os, "register_at_fork"):  # a forked child has none of its threads
    os.register_at_fork(after_in_child=sender_for.cache_clear)
