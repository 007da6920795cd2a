"""Printing to any console. Results go to stdout, and all else to stderr."""

import glob
import io
import json
import os
import shlex
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import Any, TextIO

from dsl2graph.errors import InputError, printable

DONE, FAILED, BAD_USAGE, WAITING, INTERRUPTED, TERMINATED = 0, 1, 2, 3, 130, 143

_json_stream: ContextVar[TextIO] = ContextVar("json_stream")


def prepare_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a GBK or cp1252 console lacks most characters


@contextmanager
def only_json() -> Iterator[None]:
    """Whatever a tool prints goes to stderr, so that stdout can be parsed."""
    _json_stream.set(sys.stdout)
    with redirect_stdout(sys.stderr):
        yield


def say(text: str = "") -> None:
    sys.stderr.write(f"{printable(text)}\n")


def aside(text: str) -> None:
    """A remark among a chat's replies, which a terminal shows dimmed."""
    if sys.stderr.isatty():
        from rich.console import Console

        Console(stderr=True).out(printable(text), style="dim", highlight=False)
    else:
        say(text)


def show(text: str = "") -> None:
    print(printable(text))


def show_json(value: Any, indent: int | None = 2) -> None:
    stream, text = _json_stream.get(), json.dumps(value, indent=indent, ensure_ascii=False)
    is_safe = (stream.encoding or "").lower() == "utf-8" and text.replace("\n", "").isprintable()
    print(text if is_safe else json.dumps(value, indent=indent), file=stream, flush=True)


def show_values(values: dict[str, Any]) -> None:
    """Named values, for a person to read."""
    for name, value in values.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        if len(text) > 100 and not isinstance(value, str):
            text = json.dumps(value, ensure_ascii=False, indent=2)
        lines = text.rstrip("\n").split("\n")
        show("\n".join([f"{name}:", *(f"  {line}".rstrip() for line in lines)]) if lines[1:] else f"{name}: {lines[0]}")


def command_line(*words: str) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def matching(given: str) -> list[str]:
    """Windows shells leave wildcards to the program."""
    return [given] if os.path.exists(given) else sorted(glob.glob(given)) or [given]


def is_interactive(options: Namespace) -> bool:
    return not options.json and sys.stdin.isatty() and sys.stderr.isatty()


def model_of(options: Namespace) -> str | None:
    if options.offline and options.model:
        say(f"--offline is given, so `{options.model}` is not used.")
    if options.model is not None and not options.model.strip():
        raise InputError("--model needs a name")
    return "offline" if options.offline else options.model
