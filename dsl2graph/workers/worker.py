"""A Celery worker. Its calls run on threads, which works on Windows too; more cores take more workers."""

import json
import logging
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from dsl2graph.calls.replay.records import CallRecord
from dsl2graph.calls.replay.redo import Redo
from dsl2graph.checks.queues import queue_problem
from dsl2graph.core import presence
from dsl2graph.errors import SetupError, printable
from dsl2graph.failures import INTERRUPTED, Failure
from dsl2graph.workers import broker as b  # first, since it explains a missing extra
from dsl2graph.workers.handler import Handler
from dsl2graph.workers.messages import ROW, Reply
from dsl2graph.workers.tab import Tab, usage_in

# isort: split
from redis.backoff import ConstantBackoff
from redis.retry import Retry

from dsl2graph.compat.celery import request_shutdown, work_controller

RENEWAL_SECONDS = 2
RECONNECTIONS = 30  # a second apart, so that a reply outlasts a short outage

# Gives the reply to a message for a batch's row. It is also given `why_stopped`, which takes a run's id.
DoRow = Callable[[str, Callable[[str], Failure | None]], Reply]

logger = logging.getLogger("dsl2graph.worker")


class Worker:
    """Serves some queues. Making one raises SetupError if the broker cannot be reached."""

    def __init__(self, url: str, queues: Sequence[str], handler: Handler, do_row: DoRow) -> None:
        for problem in filter(None, map(queue_problem, queues)):
            raise SetupError(problem)
        first = b.Broker(url)  # which does not wait for the broker to come back
        try:
            first.redis.ping()
        except b.FAULTS as fault:
            raise SetupError(first.unreachable(fault)) from None
        self._broker = b.Broker(url, Retry(ConstantBackoff(1), RECONNECTIONS))
        self._queues = list(queues)
        self._handler = handler
        self._do_row = do_row
        self._leased: set[str] = set()

    def serve(self, concurrency: int) -> int:
        """Takes calls until Ctrl-C or SIGTERM, and then finishes those in hand. A second signal ends it at once."""

        def stop(*_: Any) -> None:
            request_shutdown()
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)

        def take(call: str, coordinator: str, message: str) -> None:
            self._take(call, coordinator, message)

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        self._broker.celery.task(take, name=b.TASK, ignore_result=True, shared=False)
        threading.Thread(target=self._renew, name="dsl2graph-leases", daemon=True).start()
        queues = ", ".join(self._queues)
        controller = work_controller(
            self._broker.celery,
            queues=self._queues,
            concurrency=concurrency,
            ready_callback=lambda _: logger.info(f"ready: serving {queues} at {self._broker}, {concurrency} at a time"),
            without_mingle=True,
            without_gossip=True,
            without_heartbeat=True,
        )
        controller.start()
        return int(controller.exitcode or 0)

    def _take(self, call: str, coordinator: str, message: str) -> None:
        """Leases a call and answers it, unless it is leased, answered or withdrawn already."""
        redis = self._broker.redis
        record = b.record_key(call)
        lease = b.lease_key(call)
        claim = redis.pipeline()
        claim.set(lease, "", nx=True, ex=b.LEASE_SECONDS)
        claim.hmget(record, ["starts", "reply", "withdrawn", "spent", "worker"])
        claim.lrange(b.results_key(call), 0, -1)
        is_ours, (starts, answered, withdrawn, spent, last_worker), earlier = claim.execute()
        if not is_ours:
            return
        self._leased.add(call)
        try:
            finish = redis.pipeline()
            if starts is not None and not answered and withdrawn is None:
                redis.hset(record, mapping={"starts": str(int(starts) + 1), "worker": presence.own_name()})
                tab = Tab(redis, call, usage_in(spent))
                reply = self._answer(call, message, [*map(json.loads, earlier)], tab, last_worker)
                finish.hset(record, "reply", reply.as_text())
                if reply.error is None and not reply.stopped:
                    finish.delete(b.results_key(call))
                finish.expire(record, b.KEPT_SECONDS)
                finish.rpush(b.inbox_key(coordinator), call)
                finish.expire(b.inbox_key(coordinator), b.LEASE_SECONDS)
            finish.delete(lease)
            finish.execute()
        finally:
            self._leased.discard(call)

    def _answer(
        self, call: str, message: str, earlier: list[dict[str, Any]], tab: Tab, last_worker: str | None
    ) -> Reply:
        """Makes a call. `earlier` is what other workers recorded of it before they were lost or stopped."""
        redis = self._broker.redis
        started = time.monotonic()

        def why_stopped(run_id: str) -> Failure | None:
            is_unwanted = redis.hexists(b.record_key(call), "withdrawn") or redis.exists(b.cancelled_key(run_id))
            return INTERRUPTED if is_unwanted else None

        def keep(record: CallRecord) -> None:
            # A tool that failed may have had its effect. A model's last word is not kept: it was what went wrong.
            if record.kind == "tool" or (record.message and record.message.get("tool_calls")):
                with suppress(*b.FAULTS):  # the call has been made, and must not seem to have failed
                    redis.rpush(b.results_key(call), json.dumps(record.as_data()))
                    redis.expire(b.results_key(call), b.KEPT_SECONDS)

        if call.startswith(ROW):
            reply = self._do_row(message, why_stopped)
        else:
            # Format 2 had marks among the records.
            records = (CallRecord.from_data(each) for each in earlier if "reported" not in each)
            may_be_at_work = last_worker is not None and not presence.has_ended(last_worker)
            reply = self._handler.reply_to(message, why_stopped, [Redo(records, keep)], tab, may_be_at_work)
        logger.info(printable(f"{reply.step} ({time.monotonic() - started:.2f}s) {_outcome(call, reply)}"))
        return reply

    def _renew(self) -> None:
        """Keeps saying that this worker is alive, for its queues and for the calls in hand."""
        while True:
            renewal = self._broker.redis.pipeline()
            for queue in self._queues:
                renewal.set(b.served_key(queue), "", ex=b.LEASE_SECONDS)
            for call in self._leased.copy():
                renewal.expire(b.lease_key(call), b.LEASE_SECONDS)
            with suppress(*b.FAULTS):
                renewal.execute()
            time.sleep(RENEWAL_SECONDS)


def _outcome(call: str, reply: Reply) -> str:
    """How a call ended, for the log."""
    if reply.wants:
        return f"wants `{reply.wants['tool']}`"
    if reply.stopped:
        return "stopped"
    if reply.error is not None:
        return f"failed: {reply.error}"
    return str(reply.output) if call.startswith(ROW) else "completed"
