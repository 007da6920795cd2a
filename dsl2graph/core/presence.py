"""Telling a process that has ended from one that has only fallen silent.

To a database or a broker the two look alike, but a silent one may still be making a payment. So a process holds a lock
on a file of its own, which the system frees when it ends. Only a process on the same machine can see that.
"""

import atexit
import os
import secrets
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import FileLock

LOOK_SECONDS = 0.1  # that another process may hold the lock, for a look of its own


@cache
def own_name() -> str:
    """The name by which others can ask whether this process has ended."""
    name = secrets.token_hex(8)
    with suppress(OSError):  # with no folder to write in, its end is never certain
        lock = FileLock(_file_of(name), thread_local=False)
        lock.acquire()
        atexit.register(_leave, lock, os.getpid())
    return name


def has_ended(name: str) -> bool:
    """Whether the process of this name is known to have been killed, or to have crashed."""
    try:
        file = _file_of(name)
        if not file.exists():
            return False
        with FileLock(file, timeout=LOOK_SECONDS):
            pass
        file.touch()  # some systems remove it with the lock, and the next to look needs it too
    except OSError:  # as when the lock is held
        return False
    return True


def _file_of(name: str) -> Path:
    return Path(tempfile.gettempdir(), f"dsl2graph-{name}.alive")


def _leave(lock: FileLock, holder: int) -> None:
    if holder == os.getpid():  # and not a forked child
        with suppress(OSError):
            lock.release()
            os.unlink(lock.lock_file)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=own_name.cache_clear)
