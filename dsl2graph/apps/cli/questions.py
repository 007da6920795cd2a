"""Questions at the terminal."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from textwrap import indent
from typing import Any

from dsl2graph.apps.cli.console import say
from dsl2graph.core.values import Mismatch, Schema, main_type, to_text
from dsl2graph.display.words import expected, moment

PROMPT, LAST_LINE = "> ", "."
LEFT_OUT: Any = object()


def ask(question: Mapping[str, Any]) -> Any:
    """An answer that fits. Raises EOFError if the person would rather answer later."""
    notes = [f"for {question['to']}"] if question.get("to") else []
    notes += [f"open until {moment(question['deadline'])}"] if question.get("deadline") else []
    say(f"\n{question['prompt']}" + (f"\n[{', '.join(notes)}]" if notes else ""))
    return _value("", question["schema"] or {}, question["options"])


def _value(name: str, field: Schema, options: Any = None, is_required: bool = True) -> Any:
    from dsl2graph.core.questions import fit_answer

    if field.get("properties") and not options and is_required and "default" not in field:
        answers = {
            key: _value(f"{name}.{key}" if name else key, inner, is_required=key in field.get("required", ()))
            for key, inner in field["properties"].items()
        }
        return {key: answer for key, answer in answers.items() if answer is not LEFT_OUT}
    question = {"options": options, "schema": field}
    heading = f"{name} ({expected(question)})".lstrip()
    heading += f": {field['description']}" if name and field.get("description") else ""
    while True:
        say(heading)
        if field.get("default") is not None:
            answer = _edited(field["default"], is_text=main_type(field) in ("string", None))
        elif is_required and "default" not in field:
            answer = read_line()
        else:
            say("Enter leaves it out.")
            if not (answer := read_line()):
                return LEFT_OUT if name else None
        try:
            return fit_answer(question, answer)
        except Mismatch as mismatch:
            say(str(mismatch))


def _edited(default: Any, is_text: bool) -> Any:
    """The default, or what the person types in its place."""
    draft = ("yes" if default else "no") if isinstance(default, bool) else to_text(default)
    if draft.isprintable() and _can_prefill():
        typed = _read_prefilled(draft)
        return default if typed == draft or not (typed or is_text) else typed
    say(indent(draft.rstrip("\n"), "  | ", lambda _: True))
    if "\n" not in draft.rstrip("\n"):
        say("Enter keeps this. Or type what replaces it.")
        return read_line() or default
    say(f"Enter keeps this. Or type what replaces it, and then a line with only `{LAST_LINE}`.")
    if not (first := read_line()):
        return default
    return "" if first == LAST_LINE else "\n".join([first, *iter(read_line, LAST_LINE)])


def _can_prefill() -> bool:
    if sys.platform == "win32" or not sys.stdout.isatty() or not find_spec("readline"):
        return False
    import readline

    return "libedit" not in (readline.__doc__ or "")  # which stands in for it on macOS, and drops the text


def _read_prefilled(text: str) -> str:
    import readline

    readline.set_startup_hook(lambda: readline.insert_text(text))
    try:
        return input(PROMPT)
    finally:
        readline.set_startup_hook()


def read_line() -> str:
    if not sys.stdout.isatty():  # `input` would write its prompt among the outputs
        print(PROMPT, end="", file=sys.stderr, flush=True)
        return input()
    with suppress(ImportError):  # Windows has none, since its console edits lines by itself
        import readline  # noqa: F401  # without it, arrow keys and rubbing out Chinese put stray bytes in the answer
    return input(PROMPT)
