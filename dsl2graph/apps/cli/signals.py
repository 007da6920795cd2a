"""Ctrl-C and SIGTERM. The first lets the calls in flight finish, and a second ends the program at once."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import FrameType

STOPPING = "\nStopping once the calls in flight have finished. Press Ctrl-C again to stop at once.\n"
SHOW_CURSOR = "\x1b[?25h"  # which a spinner hides


@dataclass
class Heard:
    status: int | None = None  # the exit status that stands for the signal, if one came


@contextmanager
def stopping_on_signals(
    stop: Callable[[], object], last_words: str = "", first_words: str = STOPPING
) -> Iterator[Heard]:
    """Call `stop` on the first signal. Nothing is raised, since that would cut a tool off half way."""
    heard = Heard()

    def handle(number: int, _: FrameType | None) -> None:
        if heard.status:
            _write(f"{SHOW_CURSOR * sys.stderr.isatty()}\n{last_words}\n")
            os._exit(heard.status)  # as after a kill, the run can be resumed
        heard.status = 128 + number
        stop()
        _write(first_words)

    is_main = threading.current_thread() is threading.main_thread()
    # A shell has its background jobs ignore Ctrl-C.
    numbers = [each for each in (signal.SIGINT, signal.SIGTERM) if is_main and signal.getsignal(each) != signal.SIG_IGN]
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield heard
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _write(text: str) -> None:
    """Past `sys.stderr`, which the interrupted code may be in the middle of using."""
    with suppress(OSError):
        os.write(2, text.encode(errors="replace"))
