"""What a conversation gives each turn, and what a turn's questions say to the user."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from dsl2graph.core.values import to_text

MESSAGE, ATTACHMENTS, REPLY = "message", "attachments", "reply"
USER, STAFF = "user", "staff"  # as the `to` of a question
MEMORY_OWNER = "__dsl2graph_memory_owner"  # in `configurable`: whose memories `memory.*` has
CHANGES = "@remembered"  # among a turn's outputs: the remembered names that it changed, each with its old and new value
NO_REPLY_YET = "(Passed on to a person, who has not answered yet.)"

Turns = list[list[str]]  # each is what the user said, and the reply


@dataclass(frozen=True)
class ChatContext:
    memory_owner: str
    history: Turns = field(default_factory=list)
    remembered: Mapping[str, Any] = field(default_factory=dict)


def as_turns(exchanges: Iterable[tuple[str | None, str | None]]) -> Turns:
    """Messages and replies in strict alternation, as some models demand. A late reply joins the one before it."""
    turns: Turns = []
    for message, reply in exchanges:
        if message is not None:
            turns.append([message, reply or ""])
        elif turns and reply:
            turns[-1][1] = f"{turns[-1][1]}\n\n{reply}".lstrip("\n")
    return [[message, reply or NO_REPLY_YET] for message, reply in turns]


def with_attachments_noted(message: str, names: Collection[str]) -> str:
    """History is text, so it says only that there were files."""
    return f"{message}\n[attached: {', '.join(names)}]".strip() if names else message


def with_changes(remembered: Mapping[str, Any], changes: Mapping[str, list[Any]]) -> dict[str, Any]:
    """Other turns may have ended while this one waited. What it did not change stays as they left it."""
    changed = dict(remembered)
    for name, (old, new) in changes.items():
        now, before = changed.get(name, []), old or []
        has_appended = all(isinstance(each, list) for each in (now, before, new)) and new[: len(before)] == before
        changed[name] = now + new[len(before) :] if has_appended else new
    return {name: value for name, value in changed.items() if value is not None}  # null forgets


def reply_while_waiting(questions: Iterable[Mapping[str, Any]], told: Collection[str] = ()) -> str | None:
    """The first question to the user. Or else the `meanwhile` of the others, unless their ids were `told` before."""
    notices = []
    for question in questions:
        if question.get("to") == USER:
            options = question["options"] or (question["schema"] or {}).get("enum")
            choices = f" ({' / '.join(map(to_text, options))})" if options else ""
            return f"{question['prompt'].rstrip()}{choices}"
        if question.get("meanwhile") and question["id"] not in told:
            notices.append(question["meanwhile"])
    return "\n".join(dict.fromkeys(notices)) or None
