"""What a person types into a chat."""

import os
import shlex
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from urllib.request import url2pathname

from dsl2graph.apps.cli.console import aside, say
from dsl2graph.apps.cli.questions import PROMPT, read_line
from dsl2graph.errors import SetupError

NEWS_SECONDS = 1
CLEAR_LINE = "\r\x1b[K"


def typed_line(show_news: Callable[[], None], has_news: Callable[[], bool]) -> str:
    """Ctrl-C gives an empty line, and Ctrl-D raises EOFError."""
    try:
        say()
        with _watching(show_news, has_news):
            return read_line()
    except KeyboardInterrupt:
        aside("\nCtrl-D or /exit leaves the chat.")
        return ""
    except UnicodeDecodeError:
        say(f"error: that line is not {sys.stdin.encoding} text")
        return ""


@contextmanager
def _watching(show_news: Callable[[], None], has_news: Callable[[], bool]) -> Iterator[None]:
    """Shows news above the prompt, but only while nothing is typed there. Only readline can tell that."""
    if sys.platform == "win32" or not sys.stdout.isatty() or not find_spec("readline"):
        yield
        return
    import readline

    def watch() -> None:
        while not ended.wait(NEWS_SECONDS):
            with suppress(SetupError):  # the next turn reports a store that is down
                if has_news() and not readline.get_line_buffer() and not ended.is_set():
                    print(CLEAR_LINE, end="", flush=True)
                    show_news()
                    print(f"\n{PROMPT}", end="", flush=True)

    if "libedit" not in (readline.__doc__ or ""):
        readline.parse_and_bind("set enable-bracketed-paste on")  # so that pasted lines are one message
    ended = threading.Event()
    (watcher := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()


def paths_in(text: str) -> list[Path]:
    """Paths as people type them and terminals drop them: bare, quoted, with escaped spaces, or as `file:` URLs."""
    text = text.strip().removeprefix("& ")  # which PowerShell puts before a dropped file
    readings = [[text]]
    with suppress(ValueError):  # as on Windows, where a backslash stands for itself
        readings.append([word.strip("\"'") for word in shlex.split(text, posix=False)])
    likeliest = readings[-1] if text[:1] in "\"'" else readings[0]
    with suppress(ValueError):
        readings.append(shlex.split(text))
    found = (words for words in readings if all(os.path.isfile(_path(word)) for word in words))
    return [_path(word) for word in next(found, likeliest)]


def _path(word: str) -> Path:
    return Path(url2pathname(word.removeprefix("file://")) if word.startswith("file:///") else os.path.expanduser(word))
