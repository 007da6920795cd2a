"""Questions at the terminal."""

import sys
from collections.abc import Mapping
from typing import Any

from dsl2graph.cli.console import say
from dsl2graph.values import TYPE_WORDS, Mismatch, to_text


def expected(question: Mapping[str, Any]) -> str:
    """The form of an answer, in a few words."""
    schema = question["schema"] or {}
    if options := question["options"] or schema.get("enum"):
        return " | ".join(map(to_text, options))
    if "properties" in schema:
        return f"JSON with {', '.join(schema['properties'])}"
    words = TYPE_WORDS | {"boolean": "yes | no", "array": "a JSON list", "object": "a JSON object"}
    return words[schema.get("type", "string")]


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
