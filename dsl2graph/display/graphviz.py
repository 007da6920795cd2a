"""A diagram as SVG or PNG, laid out by Graphviz."""

import os
import re
import sys
import threading
from collections.abc import Iterator
from functools import cache
from html import escape
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from dsl2graph.core.extras import require_extra
from dsl2graph.display.colours import DARK, LIGHT, TONES, tone_of
from dsl2graph.display.diagram import UNREACHED, Box, Diagram, Edge, Node
from dsl2graph.display.looks import shape_of
from dsl2graph.display.words import padded, wrapped

FONTS = "Arial, Helvetica, 'PingFang SC', 'Microsoft YaHei', 'Noto Sans CJK SC', sans-serif"
PNG_DOTS_PER_INCH, PNG_MOST_INCHES = 144, 110  # which keeps it within the size that viewers open

_GRAPHVIZ = threading.Lock()  # it keeps its state in globals
_SVG = "{http://www.w3.org/2000/svg}"


def to_png(diagram: Diagram) -> bytes:
    return _drawn(diagram, "png", f"dpi={PNG_DOTS_PER_INCH} size={PNG_MOST_INCHES}")


def to_svg(diagram: Diagram) -> str:
    """Its colours are attributes, which any CSS overrides. The classes are listed in docs/pictures.md."""
    svg = ElementTree.fromstring(_drawn(diagram, "svg"))
    for element in svg.iter():
        element.tag, element.tail = element.tag.removeprefix(_SVG), None
        element.text = element.text if element.tag == "text" else None
        element.attrib.pop("font-family", None)
        element.attrib.pop("{http://www.w3.org/XML/1998/namespace}space", None)
    groups = {group.attrib.pop("id", ""): group for group in svg.iter("g")}
    for group in groups.values():
        group[:] = [child for child in group if child.tag != "title"]  # Graphviz's are its own ids
    svg.attrib |= {"xmlns": _SVG[1:-1], "class": "dsl2graph", "font-family": FONTS}
    svg.set("aria-label", "".join(wrapped(diagram.title, 200, 1)))
    svg[0][0].set("class", "paper")
    for node in diagram.nodes:
        _mark_node(groups[node.id], node)
        if (box := groups.get(f"{node.id}_box")) is not None:
            _mark(box, "block", node)
    for number, edge in enumerate(diagram.edges):
        _mark(groups[f"e{number}"], "edge", edge)
    svg.insert(0, style := Element("style"))
    style.text = f"@media (prefers-color-scheme:dark){{{dark_style()}}}"
    return ElementTree.tostring(svg, "unicode") + "\n"


def dark_style(scope: str = ".dsl2graph") -> str:
    """The CSS that makes the pictures within `scope` dark."""
    rules = {".paper": f"fill:{DARK.paper}", ".block .shape": f"stroke:{DARK.box()[1]}"}
    rules |= {f".{role}": f"fill:{DARK.text(role)}" for role in ("title", "detail", "note")}
    rules |= {f".node[data-tone={tone}] .shape": f"fill:{DARK.fill(tone)}" for tone in TONES}
    rules[f".{UNREACHED} .shape"] = f"stroke:{DARK.stroke(UNREACHED)}"
    rules[f".edge.{UNREACHED} polygon"] = f"fill:{DARK.stroke(UNREACHED)}"
    rules[f".{UNREACHED} text"] = f"fill:{DARK.text('', UNREACHED)}"
    return "".join(f"{scope} {selector}{{{rule}}}" for selector, rule in rules.items())


def _mark(group: Element, role: str, part: Node | Edge) -> None:
    group.set("class", f"{role} {part.kind} {part.status}".strip())
    steps = {"step": part.step} if isinstance(part, Node) else {"from": part.source.step, "to": part.target.step}
    group.attrib |= {f"data-{name}": _in_xml(step) for name, step in steps.items() if step is not None}
    for child in group:
        child.set("class", "detail" if child.tag == "text" else "shape")


def _mark_node(group: Element, node: Node) -> None:
    _mark(group, "node", node)
    group.set("data-tone", tone_of(node))
    # Graphviz places each line by its left end, which is off centre wherever the reader's font is not the same.
    outline = group[0].attrib
    xs = [float(x) for x in re.findall(r"(-?[\d.]+),", outline.get("points") or outline.get("d", ""))]
    middle = outline.get("cx") or f"{(min(xs) + max(xs)) / 2:.1f}"
    for text, line in zip(group.findall("text"), node.lines, strict=True):
        text.attrib |= {"class": line.role, "x": middle, "text-anchor": "middle"}
    if node.tooltip:
        group.insert(0, title := Element("title"))
        title.text = _in_xml(node.tooltip)


def _in_xml(text: str) -> str:
    return re.sub("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)


def _drawn(diagram: Diagram, form: str, settings: str = "") -> bytes:
    require_extra("draw", "a picture in SVG or PNG")
    from pygraphviz import AGraph

    with _GRAPHVIZ:
        if sys.platform == "linux":
            _load_fonts(AGraph)
        graph = AGraph(string="\n".join(_dot(diagram, settings)))
        try:
            return bytes(graph.draw(format=form, prog="dot"))
        finally:
            graph.close()


@cache
def _load_fonts(graph_class: Any) -> None:
    """The fontconfig in pygraphviz's wheel is older than most systems' settings, and complains of them on stderr."""
    with open(os.devnull, "wb") as nowhere, open(os.dup(2), "wb") as stderr:
        os.dup2(nowhere.fileno(), 2)
        try:
            graph_class(string="digraph { text }").draw(format="svg", prog="dot")
        finally:
            os.dup2(stderr.fileno(), 2)


def _dot(diagram: Diagram, settings: str) -> Iterator[str]:
    yield f"digraph {{ graph [pad=0.15 nodesep=0.35 ranksep=0.32 newrank=true {settings}]"
    yield 'node [fontname=Arial style=filled penwidth=1.2 margin="0.16,0.08" width=1.2 height=0.4]'
    yield "edge [fontname=Arial fontsize=10 arrowsize=0.65]"
    yield from _members(diagram.members)
    for number, edge in enumerate(diagram.edges):
        tone = tone_of(edge)
        looks = [f'id=e{number} color="{LIGHT.stroke(tone)}" penwidth={2 if edge.status == "taken" else 1.1}']
        looks += ["style=dashed"] if edge.kind == "failure" else []
        looks += [f'fontcolor="{LIGHT.text("detail", tone)}" label=<  {_escaped(edge.label)} >'] if edge.label else []
        if edge.kind == "cycle":  # written forwards, so that it has no say in which end is on top
            yield f"{edge.target.id} -> {edge.source.id} [dir=back weight=0 {' '.join(looks)}]"
        else:  # where paths meet, the edges give way, so that branches start level
            weight = 2 if edge.target.kind in ("join", "repeat", "end") else 3
            yield f"{edge.source.id} -> {edge.target.id} [weight={weight} {' '.join(looks)}]"
    yield "}"


def _members(members: list[Node | Box]) -> Iterator[str]:
    for member in members:
        if isinstance(member, Box):
            yield f'subgraph cluster_{member.head.id} {{ id={member.head.id}_box style="filled,rounded" margin=14'
            yield 'fillcolor="{}" color="{}"'.format(*LIGHT.box())
            yield from _members(member.members)
            yield "}"
        else:
            tone = tone_of(member)
            colours = f'fillcolor="{LIGHT.fill(tone)}" color="{LIGHT.stroke(tone)}"'
            label = "".join(f"<tr><td>{_line(role, text, tone)}</td></tr>" for role, text in member.lines)
            table = f'<table border="0" cellspacing="0" cellpadding="1">{label}</table>'
            shape = shape_of(member.kind).graphviz
            yield f"{member.id} [id={member.id} {shape} {_size(member)} {colours} label=<{table}>]"


def _size(node: Node) -> str:
    """Graphviz would make a slanted shape twice as large as its text."""
    if "polygon" not in shape_of(node.kind).graphviz:
        return ""
    width = max(len(padded(text)) * (0.11 if role == "title" else 0.08) for role, text in node.lines)
    return f"fixedsize=shape width={width + 0.5:.2f} height={0.2 * len(node.lines) + 0.18:.2f}"


def _line(role: str, text: str, tone: str) -> str:
    size, text = (12, f"<b>{_escaped(text)}</b>") if role == "title" else (10, _escaped(text))
    return f'<font point-size="{size}" color="{LIGHT.text(role, tone)}">{text}</font>'


def _escaped(text: str) -> str:
    """Graphviz expands `\\N` and the like even in HTML labels."""
    return escape(text).replace("\\", "\\\\")
