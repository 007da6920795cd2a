"""Questions at the terminal."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from dsl2graph.apps.cli.console import say
from dsl2graph.core.values import Mismatch
from dsl2graph.display.words import expected

PROMPT = "> "


def ask(question: Mapping[str, Any]) -> Any:
    """An answer that fits. Raises EOFError if the person would rather answer later."""
    from dsl2graph.core.questions import fit_answer

    say(f"\n{question['prompt']}")
    while True:
        say(f"({expected(question)})")
        try:
            return fit_answer(question, read_line())
        except Mismatch as mismatch:
            say(str(mismatch))


def read_line() -> str:
    if not sys.stdout.isatty():  # `input` would write its prompt among the outputs
        print(PROMPT, end="", file=sys.stderr, flush=True)
        return input()
    with suppress(ImportError):  # Windows has none, since its console edits lines by itself
        import readline  # noqa: F401  # without it, arrow keys and rubbing out Chinese put stray bytes in the answer
    return input(PROMPT)
