"""What a notebook shows. The HTML needs no script or stylesheet, so it shows in an untrusted notebook and any theme."""

import base64
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from dsl2graph.core.events import StepEvent
from dsl2graph.core.values import Schema, allows_null, main_type, to_text
from dsl2graph.display.colours import TONES
from dsl2graph.display.diagram import Diagram, diagram_of
from dsl2graph.display.graphviz import to_svg
from dsl2graph.display.loops import Bar
from dsl2graph.display.mermaid import to_mermaid
from dsl2graph.display.palette import GREY
from dsl2graph.display.words import (
    asking,
    bounds,
    choices,
    cost,
    expected,
    label,
    not_notified,
    one_line,
    reuse_note,
    spending,
    time_note,
    time_taken,
    waiting,
)
from dsl2graph.errors import Diagnostic, SetupError, printable
from dsl2graph.flow.steps import Flow

MOST_ROWS, LONGEST_VALUE = 60, 2000
PIXELS_PER_POINT = 1.1  # which makes a picture's text about as large as the notebook's

Bundle = dict[str, str]  # by MIME type


def flow_view(flow: Flow, plain: str) -> Bundle:
    diagram = diagram_of(flow)
    try:
        picture = _picture(diagram)
    except SetupError:  # JupyterLab draws Mermaid by itself
        return {"text/plain": plain, "text/vnd.mermaid": to_mermaid(diagram)}
    inputs = [(name, _field(name, flow.inputs)) for name in flow.inputs["properties"]]
    facts = [f"<p><b>{_text(flow.name)}</b></p>", _paragraph(flow.description), _table("Inputs", inputs)]
    facts += [_table("Outputs", [(name,) for name in flow.outputs or ()])]
    return {"text/plain": plain, "text/html": _beside(picture, facts)}


def run_view(
    run: Mapping[str, Any],
    outputs: Mapping[str, Any] | None,
    history: Sequence[StepEvent],
    diagram: Diagram,
    bars: Sequence[Bar] = (),
    notices: Sequence[Mapping[str, Any]] = (),
) -> Bundle:
    """`run` is a run's summary."""
    try:
        picture = _picture(diagram)
    except SetupError as missing:
        picture = f"<small>{_text(str(missing))}</small>"
    notes = f"run {run['id']}{', with simulated answers' if run['offline'] else ''}"
    facts = [f"<p><b>{_text(run['workflow'])}</b> {_status(run['status'])} <small>{notes}</small></p>"]
    facts += [_paragraph(spending(run["usage"], run["offline"], history))]
    facts += [_bar(bar, cost(run["usage"])) for bar in bars]
    facts += [callout("failed", _text(run["error"]))] if run["error"] else []
    facts += [question_callout(question) for question in run["questions"][:MOST_ROWS]]
    facts += timer_callouts(run["timers"])
    facts += [callout("failed", _text(not_notified(each))) for each in notices if each["error"]][:MOST_ROWS]
    facts += [_table("Outputs", [(name, _value(value)) for name, value in (outputs or {}).items()]), _steps(history)]
    return {
        "text/plain": f"<Run {run['id']} of {run['workflow']!r}: {run['status']}>",
        "text/html": _beside(picture, facts),
    }


def diagnostics_view(diagnostics: Sequence[Diagnostic]) -> Bundle:
    tones = {"error": "failed", "warning": "waiting"}
    callouts = [
        callout(tones[each.severity], f'<pre style="margin:0">{_text(str(each))}</pre>') for each in diagnostics
    ]
    return {"text/plain": "\n".join(map(str, diagnostics)), "text/html": "".join(callouts)}


def _picture(diagram: Diagram) -> str:
    svg = to_svg(diagram)
    width = round(float(re.findall(r'width="([\d.]+)pt"', svg)[0]) * PIXELS_PER_POINT)
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
    return f'<img alt="{_text(diagram.title)}" width="{width}" style="max-width:100%" src="{source}">'


def _beside(picture: str, facts: Iterable[str]) -> str:
    """The two classes stop MathJax from reading what stands between dollar signs as a formula."""
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="overflow:auto">'
        f'<div style="float:left;max-width:55%;margin-right:24px">{picture}</div>'
        f'<div style="overflow:auto">{"".join(facts)}</div></div>'
    )


def _bar(bar: Bar, spent: str) -> str:
    words = f"<div><b>{_text(bar.step)}</b> {_text(bar.words(spent))}</div>"
    if bar.share is None:
        return words
    filled = f'<div style="height:8px;width:{bar.share:.1%};background:{TONES["running"]}"></div>'
    return f'{words}<div style="max-width:400px;margin:4px 0 12px;border:1px solid {GREY}">{filled}</div>'


def _steps(history: Sequence[StepEvent]) -> str:
    rows = []
    for event in _by_pass(history)[-MOST_ROWS:]:
        has_ended = event.status in ("completed", "failed")
        said = event.error or (f"→ {event.arm}" if event.arm else to_text(event.output))
        calls = "".join(f"<br><small>called {_text(call['name'])}</small>" for call in event.tool_calls)
        time = _text(reuse_note(event) or time_taken(event.duration)).replace(" ", "&nbsp;") if has_ended else ""
        name = "\N{EM SPACE}" * len(event.blocks) + label(event)
        note = f"<div><small>{_text(words)}</small></div>" if (words := time_note(event)) else ""
        rows.append((name, _status(event.status), time, _text(one_line(said, 120)) + calls + note))
    return _table("Steps" if len(history) <= MOST_ROWS else f"The last {MOST_ROWS} of {len(history)} steps", rows)


def _by_pass(history: Sequence[StepEvent]) -> list[StepEvent]:
    """In order of time, except that a block's steps follow it, one pass after another."""
    blocks: dict[tuple[str | int, ...], list[Any]] = {}
    places = {}
    for event in sorted(history, key=lambda event: (event.start, len(event.blocks))):
        around = blocks.get((*event.blocks, *event.passes)) or blocks.get((*event.blocks, *event.passes[:-1]), [])
        place = [*around, (event.passes, event.start)]
        places[id(event)] = blocks[*event.blocks, event.step, *event.passes] = place
    return sorted(history, key=lambda event: places[id(event)])


def question_callout(question: Mapping[str, Any]) -> str:
    asker, _, rest = asking(question).partition(" asks")
    how = f"<small>{_text(expected(question))} &middot; question {_text(question['id'][:8])}</small>"
    return callout("waiting", f"<b>{_text(asker)}</b> asks{_text(rest)}: {_text(question['prompt'])}<br>{how}")


def timer_callouts(timers: Sequence[Mapping[str, Any]]) -> list[str]:
    return [callout("waiting", _text(waiting(timer))) for timer in timers[:MOST_ROWS]]


def _field(name: str, inputs: Schema) -> str:
    field = inputs["properties"][name]
    kind = field.get("format") or main_type(field) or "any"
    words = [choices(field["enum"]) if "enum" in field else kind + " or null" * allows_null(field), *bounds(field)]
    words += [f"default {one_line(json.dumps(field['default'], ensure_ascii=False))}"] if "default" in field else []
    return _text(", ".join(words) + (f". {field['description']}" if field.get("description") else ""))


def _value(value: Any) -> str:
    text = "null" if value is None else to_text(value)
    return _text(text if len(text) <= LONGEST_VALUE else f"{text[:LONGEST_VALUE]}…")


def _table(title: str, rows: Sequence[tuple[str, ...]]) -> str:
    """Each row is a name, then HTML."""
    cell = '<td style="text-align:left;vertical-align:top;white-space:{};padding:3px 8px">{}</td>'.format
    lines = [cell("nowrap", _text(name)) + "".join(cell("normal", each) for each in cells) for name, *cells in rows]
    table = f'<table style="margin:0 0 12px;table-layout:auto"><tr>{"</tr><tr>".join(lines)}</tr></table>'
    return f"<div><small><b>{title}</b></small></div>{table}" if rows else ""


def _status(status: str) -> str:
    return f'<b style="color:{TONES.get(status, GREY)}">{status}</b>'


def callout(tone: str, html: str) -> str:
    style = f"border-left:4px solid {TONES[tone]};padding:4px 10px;margin:0 0 12px;white-space:pre-wrap"
    return f'<div style="{style}">{html}</div>'


def _paragraph(text: str) -> str:
    return f"<p>{_text(text)}</p>" if text else ""


def _text(text: str) -> str:
    return escape(printable(text))
