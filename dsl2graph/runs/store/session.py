"""One process's use of one store, for as long as any of its runs or requests needs it.

It has a few readers and one writer (`committer.py`), so a run that waits for a model holds nothing. The writer holds a
lock named after the session. A run's row names the session that drives it, so anybody can tell by the lock whether that
one is still alive.
"""

import asyncio
import os
import secrets
import threading
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from queue import LifoQueue
from typing import Any, TypeVar

from dsl2graph.core.concurrency import either, is_being_cancelled, sleep
from dsl2graph.errors import StoreError
from dsl2graph.runs.store.committer import WATCH_SECONDS, Committer, Write
from dsl2graph.runs.store.connections import Connection, OutOfReach
from dsl2graph.runs.store.patience import is_patient
from dsl2graph.runs.store.schema import prepare

T = TypeVar("T")

READERS = 4
LOOK_SECONDS = 0.1  # between looks at a lock that its session may take again

_open: dict[str, "Session"] = {}  # by location, so that all of a process's runners share one
_joining = threading.Lock()


class Session:
    """A store's readers and its one writer, which all the users in a process share. Get one with `join`."""

    def __init__(self, location: str, connect: Callable[[], Connection], is_shared: bool) -> None:
        self.is_shared = is_shared  # with other machines
        self.name = f"session-{secrets.token_hex(8)}"
        self.killed: set[str] = set()  # the ids of runs whose death it has seen, but could not record
        self.users = 0
        self._location = location
        self._connect = connect
        self._is_prepared = False
        self._is_closed = False
        self.committer = Committer(self.name, self._connected)
        self._reading = ThreadPoolExecutor(READERS, "dsl2graph-store-reader")
        self._readers: LifoQueue[Connection | None] = LifoQueue()  # None stands for one that is not connected yet
        for _ in range(READERS):
            self._readers.put(None)

    @classmethod
    def join(cls, location: str, connect: Callable[[], Connection], is_shared: bool) -> "Session":
        """This process's session for a store. The caller must `leave`."""
        with _joining:
            session = _open.get(location)
            if not session:
                session = cls(location, connect, is_shared)
                _open[location] = session
            session.users += 1
            return session

    def stay(self) -> None:
        """Counts one more user, who must `leave`."""
        with _joining:
            self.users += 1

    async def leave(self) -> None:
        """Counts one user less. The last closes the session, so an idle process holds no file or connection."""
        with _joining:
            self.users -= 1
            if self.users:
                return
            if _open.get(self._location) is self:
                del _open[self._location]
        if is_being_cancelled():  # its timeout must hold even while the store is locked
            self._reading.submit(self._close)
        else:
            await self._beside_the_loop(self._close)

    async def read(self, job: Callable[[Connection], T]) -> T:
        """Does a job that only reads, and gives its result."""
        while True:
            try:
                return await self._beside_the_loop(lambda: self._read(job))
            except OutOfReach:
                if not is_patient():
                    raise
            await sleep(WATCH_SECONDS)

    async def write(self, job: Callable[[Connection], T], row_id: str = "", to_disk: bool = True) -> T:
        """Has the writer do a job, and gives its result. Raises StoreError if the store does not work soon."""
        result: T = await result_of(self.committer.submit(Write(job, row_id, to_disk=to_disk, can_be_refused=True)))
        return result

    def free(self, job: Callable[[Connection], Any], row_id: str) -> Future[Any]:
        """Has the writer do a job that frees what this session holds. It is tried for as long as the session lasts."""
        return self.committer.submit(Write(job, row_id))

    async def dead_among(self, unlocked: Callable[[Connection], Collection[str]]) -> set[str]:
        """Of the sessions whose locks a job finds free, those that have died.

        One that has only lost its connection takes its lock again, so each is given the time for that.
        """
        found, grace_seconds = await self.read(lambda store: (unlocked(store), store.grace_seconds))
        dead = set(found) - {self.name}
        for _ in range(round(grace_seconds / LOOK_SECONDS)):  # counted, so that time lost in an outage is not
            if not dead:
                break
            await sleep(LOOK_SECONDS)
            dead.intersection_update(await self.read(unlocked))
        return dead

    async def is_dead(self, other: str) -> bool:
        """Whether the session of this name has died."""
        return bool(await self.dead_among(lambda store: [other] if store.is_free(other) else []))

    async def _beside_the_loop(self, work: Callable[[], T]) -> T:
        """Does blocking work in a reader's thread, or in this one where there is no event loop."""
        return await either(
            work, lambda: asyncio.shield(asyncio.wrap_future(self._reading.submit(copy_context().run, work)))
        )

    def _connected(self) -> Connection:
        """A new connection. The first also makes the store, or brings it up to date."""
        connection = self._connect()
        try:
            if not self._is_prepared:
                with connection.reporting_faults():
                    prepare(connection)
                self._is_prepared = True
        except BaseException:
            connection.close()
            raise
        return connection

    def _read(self, job: Callable[[Connection], T]) -> T:
        """Does a job on a reader's connection. If one that was idle fails, it is done again on a new one."""
        connection = self._readers.get()
        try:
            if self._is_closed:  # this read's caller was cancelled, and has left
                raise StoreError("the session has ended")
            if connection:
                with suppress(*connection.faults):
                    return job(connection)
                connection.close()  # the server may have dropped it while it was idle
                connection = None
            connection = self._connected()
            with connection.reporting_faults():
                return job(connection)
        except StoreError:
            if connection:
                connection.close()
            connection = None
            raise
        finally:
            self._readers.put(connection)

    def _close(self) -> None:
        """Closes every connection, once the reads under way and all the writes are done."""
        self._is_closed = True
        for connection in [self._readers.get() for _ in range(READERS)]:
            if connection:
                connection.close()
            self._readers.put(None)
        self.committer.close()
        self._reading.shutdown(wait=False)


async def result_of(future: Future[T]) -> T:
    """Waits for a future of the writer's, on an event loop or without one."""
    return await either(future.result, lambda: asyncio.wrap_future(future))


if hasattr(os, "register_at_fork"):  # a forked child has none of their threads
    os.register_at_fork(after_in_child=_open.clear)
