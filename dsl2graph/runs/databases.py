"""SQLite and PostgreSQL, behind one small interface: statements, a lock by name, and LangGraph's checkpointer."""

import os
import re
import sqlite3
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from dsl2graph.errors import SetupError, StoreError

if TYPE_CHECKING:
    from dsl2graph.runs.savers import RunSaver

Statement = tuple[str, Sequence[Sequence[Any]]]  # SQL with `?` for its values, and the rows of those

BUSY_SECONDS = 60


class Connection(ABC):
    """For one operation, or one stretch of a run. Its threads take turns."""

    faults: tuple[type[Exception], ...]
    raw: Any

    def __init__(self, name: str) -> None:
        self.name, self.turn = name, threading.RLock()
        self._fault: str | None = None

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """After one fault nothing more is written, so a store never holds a checkpoint without what came before it."""
        with self.turn:
            if self._fault is None:
                try:
                    yield
                    return
                except self.faults as error:
                    self._fault = str(error).strip().partition("\n")[0]
            raise StoreError(f"cannot use the store {self.name}: {self._fault}")

    @abstractmethod
    def query(self, sql: str, *values: Any) -> list[Any]: ...

    @abstractmethod
    def write(self, *statements: Statement, to_disk: bool = True) -> None:
        """One transaction. Without `to_disk` it outlives the process, and reaches the disk with the next one."""

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    @abstractmethod
    def try_lock(self, name: str) -> bool:
        """The lock lasts until `unlock`, `close` or the end of the process."""

    @abstractmethod
    def unlock(self, name: str, for_good: bool = False) -> None:
        """`for_good` says that nothing will depend on this lock again."""

    @abstractmethod
    def saver(self) -> "RunSaver": ...

    @abstractmethod
    def shrink(self) -> None:
        """Give the space of deleted rows back to the system."""

    def close(self) -> None:
        with self.turn, suppress(*self.faults):
            self._fault = self._fault or "the connection is closed"
            self.raw.close()


class Sqlite(Connection):
    faults = (sqlite3.Error, OSError)

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self._lock_folder, self._locks = path.with_name(f"{path.name}-locks"), dict[str, FileLock]()
        with self.in_use():
            path.parent.mkdir(parents=True, exist_ok=True)
            # Closing a second handle would drop this process's locks on the file, so only a new one is opened here.
            with suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
            self.raw = sqlite3.connect(path, timeout=BUSY_SECONDS, check_same_thread=False)

    def query(self, sql: str, *values: Any) -> list[Any]:
        with self.in_use():
            return list(self.raw.execute(sql, values))

    def write(self, *statements: Statement, to_disk: bool = True) -> None:
        with self.in_use():
            if not to_disk:
                self.raw.execute("PRAGMA synchronous=NORMAL")
            with self.raw:
                for sql, rows in statements:
                    self.raw.executemany(sql, rows)
            if not to_disk:
                self.raw.execute("PRAGMA synchronous=FULL")

    def has_table(self, name: str) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    def try_lock(self, name: str) -> bool:
        with self.in_use():
            self._lock_folder.mkdir(mode=0o700, exist_ok=True)
            try:
                (lock := FileLock(self._lock_folder / name, thread_local=False)).acquire(blocking=False)
            except Timeout:
                return False
            self._locks[name] = lock
            return True

    def unlock(self, name: str, for_good: bool = False) -> None:
        self._locks.pop(name).release()
        if for_good:
            with suppress(OSError):
                (self._lock_folder / name).unlink()

    def saver(self) -> "RunSaver":
        from dsl2graph.runs.savers import sqlite_saver

        return sqlite_saver(self)

    def shrink(self) -> None:
        with self.in_use():
            self.raw.executescript("PRAGMA incremental_vacuum")

    def close(self) -> None:
        super().close()
        for name in list(self._locks):
            self.unlock(name)


class Postgres(Connection):
    """The lock lives on the connection that writes, so a process that has lost the one cannot use the other."""

    def __init__(self, url: str) -> None:
        super().__init__(without_password(url))
        try:
            import psycopg
        except ImportError:
            raise SetupError('PostgreSQL needs the extra `postgres`: pip install "dsl2graph[postgres]"') from None
        if re.match(r"\w+://[^@/?]*[@/][^?]*@", url):  # libpq would take part of the password for the host, and say so
            raise SetupError(f"{self.name} is not a valid PostgreSQL URL; in a password, write @ as %40 and / as %2F")
        self.faults = (psycopg.Error,)
        patience = {"connect_timeout": 10, "keepalives_idle": 15, "keepalives_interval": 5, "tcp_user_timeout": 60_000}
        try:
            given: dict[str, Any] = patience | psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.Error:  # whose message would repeat the password
            raise SetupError(f"{self.name} is not a valid PostgreSQL URL") from None
        with self.in_use():
            self.raw = psycopg.connect(**given, autocommit=True)

    def query(self, sql: str, *values: Any) -> list[Any]:
        with self.in_use(), self.raw.execute(sql.replace("?", "%s"), values) as cursor:
            return list(cursor) if cursor.description else []

    def write(self, *statements: Statement, to_disk: bool = True) -> None:
        with self.in_use(), self.raw.transaction(), self.raw.cursor() as cursor:
            for sql, rows in statements:
                cursor.executemany(sql.replace("?", "%s"), rows)

    def has_table(self, name: str) -> bool:
        return self.query("SELECT to_regclass(?)", name)[0][0] is not None

    def try_lock(self, name: str) -> bool:
        return bool(self.query("SELECT pg_try_advisory_lock(?)", _lock_number(name))[0][0])

    def unlock(self, name: str, for_good: bool = False) -> None:
        self.query("SELECT pg_advisory_unlock(?)", _lock_number(name))

    def saver(self) -> "RunSaver":
        from dsl2graph.runs.savers import postgres_saver

        return postgres_saver(self)

    def shrink(self) -> None:
        """The server does this by itself."""

    def close(self) -> None:
        with suppress(StoreError):  # the server frees a closed connection's locks only a moment later
            self.query("SELECT pg_advisory_unlock_all()")
        super().close()


def without_password(url: str) -> str:
    return re.sub(r"(?<=password=)[^&]*", "***", re.sub(r"(://[^:/]*):.*@", r"\1:***@", url))


def _lock_number(name: str) -> int:
    return int.from_bytes(sha256(f"dsl2graph {name}".encode()).digest()[:8], signed=True)
