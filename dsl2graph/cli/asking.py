"""Questions at the terminal."""

import sys
from collections.abc import Mapping
from typing import Any

from dsl2graph.cli.console import say
from dsl2graph.display.words import expected
from dsl2graph.values import Mismatch


def ask(question: Mapping[str, Any]) -> Any:
    """An answer that fits. Raises EOFError if the person would rather answer later."""
    from dsl2graph.questions import fit_answer

    say(f"\n{question['prompt']}")
    while True:
        say(f"({expected(question)})")
        print("> ", end="", file=sys.stderr, flush=True)
        try:
            return fit_answer(question, input())
        except Mismatch as mismatch:
            say(str(mismatch))
