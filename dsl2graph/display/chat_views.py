"""A conversation in a notebook. The bubbles are translucent, so that they suit a light theme and a dark one."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from dsl2graph.core.chat import USER
from dsl2graph.core.values import to_text
from dsl2graph.display.views import MOST_ROWS, Bundle, callout, question_callout, timer_callouts
from dsl2graph.display.words import counted, one_line
from dsl2graph.errors import printable

USERS_COLOUR, BOTS_COLOUR = "rgba(59,130,246,0.2)", "rgba(128,128,128,0.16)"


def conversation_view(
    conversation: Mapping[str, Any],
    exchanges: Sequence[Mapping[str, Any]],
    remembered: Mapping[str, Any],
    questions: Sequence[Mapping[str, Any]],
    timers: Sequence[Mapping[str, Any]],
) -> Bundle:
    """`conversation` is a conversation's summary."""
    name, workflow, user = conversation["name"], conversation["workflow"], conversation["user"]
    notes = f"conversation {name}" + ("" if user is None else f", with {user}")
    parts = [f"<p><b>{_text(workflow)}</b> <small>{_text(notes)}</small></p>"]
    if len(exchanges) > MOST_ROWS:
        parts.append(_note(f"The last {MOST_ROWS} of {len(exchanges):,} exchanges"))
    for each in exchanges[-MOST_ROWS:]:
        if each["message"] is not None:
            files = [f"<small>attached: {_text(file)}</small>" for file in each["attachments"]]
            parts.append(_bubble("<br>".join(filter(None, [_text(each["message"]), *files])), is_users=True))
        if each["reply"]:
            parts.append(_bubble(_text(each["reply"])))
    parts += _for_staff(questions) + timer_callouts(timers)
    parts += [_note(f"Remembers {key}: {one_line(to_text(value))}") for key, value in remembered.items()]
    plain = f"<Conversation {name!r} of {workflow!r}: {counted(len(exchanges), 'exchange')}>"
    return {"text/plain": plain, "text/html": _column(parts)}


def turn_view(run: Mapping[str, Any], whole: Bundle) -> Bundle:
    """The reply, with the `whole` view of the run folded away below it. `run` is a run's summary."""
    parts = [_bubble(_text(run["reply"]))] if run["reply"] else []
    parts += [callout("failed", _text(run["error"]))] if run["error"] else []
    parts += _for_staff(run["questions"]) + timer_callouts(run["timers"])
    heading = _text(f"{run['status']}: run {run['id']} in conversation {run['conversation']}")
    folded = (
        f'<details><summary style="cursor:pointer"><small>{heading}</small></summary>{whole["text/html"]}</details>'
    )
    plain = "\n".join(filter(None, [printable(run["reply"] or ""), whole["text/plain"]]))
    return {"text/plain": plain, "text/html": _column(parts) + folded}


def reply_so_far_view(text: str) -> Bundle:
    return {"text/plain": f"{printable(text)}…", "text/html": _column([_bubble(f"{_text(text)}…")])}


def _for_staff(questions: Sequence[Mapping[str, Any]]) -> list[str]:
    """A question to the user is a reply already."""
    return [question_callout(each) for each in questions if each["to"] != USER][:MOST_ROWS]


def _column(parts: Iterable[str]) -> str:
    """The two classes stop MathJax from reading what stands between dollar signs as a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore" style="max-width:720px">{"".join(parts)}</div>'


def _bubble(html: str, is_users: bool = False) -> str:
    side, colour = ("right", USERS_COLOUR) if is_users else ("left", BOTS_COLOUR)
    style = "display:inline-block;max-width:80%;padding:6px 12px;border-radius:12px;text-align:left"
    style += f";white-space:pre-wrap;word-wrap:break-word;background-color:{colour}"
    return f'<div style="margin:0 0 8px;text-align:{side}"><div style="{style}">{html}</div></div>'


def _note(text: str) -> str:
    return f"<div><small>{_text(text)}</small></div>"


def _text(text: str) -> str:
    return escape(printable(text))
