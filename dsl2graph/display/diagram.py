"""The nodes, boxes and edges in a picture of a flow or a run. `mermaid.py` and `graphviz.py` draw them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from dsl2graph.core.events import StepEvent
from dsl2graph.core.position import Hop, Position
from dsl2graph.display.looks import look_of
from dsl2graph.display.words import schedule_words, time_taken, wrapped
from dsl2graph.flow.steps import BREAK, CONTINUE, END, FAILURES, NEXT, Body, Flow, Loop, Step

STATUSES = ("waiting", "running", "failed", "stopped", "completed")  # a step that ran often shows the first that fits
UNREACHED = "unreached"
MOST_ROWS_CROSSED = 200  # by all edges together


class Line(NamedTuple):
    role: Literal["title", "detail", "note"]
    text: str


@dataclass
class Node:
    id: str
    kind: str  # a step's kind, or schedule, start, end, join, repeat or jump
    lines: list[Line]
    step: str | None = None  # the id of the step that it stands for, or whose block it closes
    status: str = ""  # in a run, one of STATUSES or UNREACHED
    tooltip: str = ""


@dataclass
class Box:
    """A block. It holds the node of its own step, its steps, and its join or the end of a pass."""

    head: Node
    members: list["Node | Box"]


@dataclass
class Edge:
    source: Node
    target: Node
    label: str = ""
    kind: Literal["link", "failure", "cycle"] = "link"
    status: str = ""  # in a run, "taken" or UNREACHED


@dataclass
class Diagram:
    title: str
    members: list[Node | Box] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)  # those in boxes too
    edges: list[Edge] = field(default_factory=list)


def diagram_of(flow: Flow, history: Iterable[StepEvent] | None = None) -> Diagram:
    """With a history, it shows how far that run came. A flow with errors draws too."""
    diagram = _Drawing(flow, history).diagram
    _shorten_edges(diagram)
    return diagram


def _shorten_edges(diagram: Diagram) -> None:
    """End the longest edges at a note of where they lead. Many would take minutes to lay out, and help nobody."""
    rows = _rows(diagram)
    jumps: dict[str, list[Node]] = defaultdict(list)
    spans = sorted(((abs(rows[e.target.id] - rows[e.source.id]), e) for e in diagram.edges), key=lambda each: each[0])
    crossed = 0
    for span, edge in spans:
        crossed += max(0, span - 2)
        if crossed > MOST_ROWS_CROSSED and span > 4:
            lines = [Line("detail", f"→ {edge.target.lines[0].text}")]
            status = "completed" if edge.status == "taken" else edge.status
            edge.target = Node(f"n{len(diagram.nodes)}", "jump", lines, edge.target.step, status)
            edge.kind = "link" if edge.kind == "cycle" else edge.kind
            diagram.nodes.append(edge.target)
            jumps[edge.source.id].append(edge.target)
    boxes: list[Diagram | Box] = [diagram]
    for box in boxes:  # the loop adds to this list
        boxes += [member for member in box.members if isinstance(member, Box)]
        box.members += [jump for member in box.members if isinstance(member, Node) for jump in jumps[member.id]]


def _rows(diagram: Diagram) -> dict[str, int]:
    """About how far down each node is drawn: the longest way to it that goes round no cycle."""
    onward: dict[str, list[str]] = {node.id: [] for node in diagram.nodes}
    for edge in diagram.edges:
        onward[edge.source.id].append(edge.target.id)
    seen, finished, path = set[str](), list[str](), [("", iter(onward))]
    while path:  # depth first, without recursion
        if node := next((each for each in path[-1][1] if each not in seen), None):
            seen.add(node)
            path.append((node, iter(onward[node])))
        else:
            finished.append(path.pop()[0])
    rows: dict[str, int] = {}
    reached: Counter[str] = Counter()
    for node in reversed(finished[:-1]):
        rows[node] = reached[node]
        for target in onward[node]:
            reached[target] = max(reached[target], rows[node] + 1)
    return rows


def _site(position: Position) -> Position:
    """Where a step is written: its position without passes and visits. All runs of it share one node."""
    return Position(Hop(hop.node, branch=hop.branch) for hop in position)


class _Drawing:
    def __init__(self, flow: Flow, history: Iterable[StepEvent] | None) -> None:
        self.diagram, self.is_run = Diagram(flow.name), history is not None
        self.events: dict[Position, list[StepEvent]] = defaultdict(list)  # by site
        for event in {event.key: event for event in history or ()}.values():  # a resume supersedes a failure
            self.events[_site(event.position)].append(event)
        self.arrivals: Counter[str] = Counter()
        start, end = self.marker("start", "start"), self.marker("end", "end")
        members, entry, _ = self.body(flow.body, Position(), None, {END: end})
        self.edge(start, entry, 1)
        self.set_status(start, True)
        self.set_status(end, self.arrivals[end.id])
        self.diagram.members = [start, *members, end]
        if schedule := flow.schedule:
            lines = [
                Line("detail", text) for text in wrapped(schedule_words(schedule)) + wrapped(schedule.timezone or "")
            ]
            timetable = self.node("schedule", [Line("title", "Schedule"), *lines], None)
            self.diagram.members.insert(0, timetable)
            self.diagram.edges.append(Edge(timetable, start))

    def body(
        self, body: Body, block: Position, branch: int | None, exits: dict[str, Node]
    ) -> tuple[list[Node | Box], Node, int]:
        """Its members, its entry, and how often the run left it by `break`."""
        sites = {step.node: block.then(Hop(step.node, branch=branch)) for step in body.steps}
        events = {step.node: self.events[sites[step.node]] for step in body.steps}
        heads = {step.node: self.step(step, events[step.node]) for step in body.steps}
        targets = defaultdict(lambda: next(iter(exits.values())), exits | heads)  # a faulty link leads out
        members: list[Node | Box] = []
        breaks = 0
        for step in body.steps:
            head = last = heads[step.node]
            taken = Counter(each.arm or NEXT for each in events[step.node] if each.arm or each.status == "completed")
            breaks += sum(taken[label] for label, target in step.links.items() if target == BREAK)
            if step.bodies:
                box, last = self.block(step, head, sites[step.node], targets[step.links.get(NEXT, END)], taken)
            members.append(box if step.bodies else head)
            self.links(step, last, targets, taken)
        return members, targets[body.entry], breaks

    def block(self, step: Step, head: Node, site: Position, after: Node, taken: Counter[str]) -> tuple[Box, Node]:
        """Its box and its last node. A `break` leads past that node, so it is deducted from `taken`."""
        is_loop, box = isinstance(step, Loop), Box(head, [head])
        last = self.marker("repeat", "next pass", step.id) if is_loop else self.marker("join", "join", step.id)
        for number, body in enumerate(step.bodies):
            exits = {CONTINUE: last, BREAK: after} if is_loop else {END: last}
            members, entry, breaks = self.body(body, site, None if is_loop else number, exits)
            box.members += members
            self.edge(head, entry, UNREACHED not in (head.status, entry.status))
            taken[NEXT] -= breaks
        if is_loop:
            self.edge(last, head, self.arrivals[last.id] and self.repeats(site), kind="cycle")
        self.set_status(last, taken[NEXT] > 0 or self.arrivals[last.id])
        if any(taken[label] for label in FAILURES):  # its failure arm starts there
            last.status = "failed"
        box.members.append(last)
        return box, last

    def repeats(self, site: Position) -> bool:
        """Whether the loop there began a second pass."""
        depth = len(site)
        inside = [events for where, events in self.events.items() if len(where) > depth and where[:depth] == site]
        return any(event.position[depth].pass_index for events in inside for event in events)

    def links(self, step: Step, source: Node, targets: dict[str, Node], taken: Counter[str]) -> None:
        """Arms that lead to the same place share an edge."""
        shared: dict[tuple[str, bool], list[str]] = defaultdict(list)
        for label, target in step.links.items():
            shared[target, label in FAILURES].append(label)
        for (target, is_failure), labels in shared.items():
            words = ", ".join(label.removeprefix("case ") for label in labels if label != NEXT)
            words = words or ("done" if isinstance(step, Loop) else "")
            words = f"{words}: {BREAK}".removeprefix(": ") if target == BREAK else words
            times = sum(taken[label] for label in labels)
            self.edge(source, targets[target], times, words, "failure" if is_failure else "link")

    def edge(
        self,
        source: Node,
        target: Node,
        times: int,
        label: str = "",
        kind: Literal["link", "failure", "cycle"] = "link",
    ) -> None:
        status = "" if not self.is_run else "taken" if times > 0 else UNREACHED
        self.arrivals[target.id] += times > 0
        self.diagram.edges.append(Edge(source, target, "".join(wrapped(label, 40, 1)), kind, status))

    def node(self, kind: str, lines: list[Line], step: str | None) -> Node:
        self.diagram.nodes.append(node := Node(f"n{len(self.diagram.nodes)}", kind, lines, step))
        return node

    def marker(self, kind: str, text: str, step: str | None = None) -> Node:
        return self.node(kind, [Line("detail", text)], step)

    def set_status(self, marker: Node, is_reached: int) -> None:
        marker.status = "" if not self.is_run else "completed" if is_reached else UNREACHED

    def step(self, step: Step, events: list[StepEvent]) -> Node:
        lines = [Line("title", text) for text in wrapped(step.name, 30) or wrapped(step.id, 30) or ["?"]]
        lines += [Line("detail", text) for detail in look_of(step.kind).details(step) for text in wrapped(detail)]
        lines += [Line("note", text) for note in _notes(events) for text in wrapped(note)]
        node = self.node(step.kind, lines, step.id)
        node.tooltip = "\n".join(filter(None, [step.id, step.description, *[each.error for each in events[-1:]]]))
        if self.is_run:
            node.status = min((each.status for each in events), key=STATUSES.index, default=UNREACHED)
        return node


def _notes(events: list[StepEvent]) -> list[str]:
    """How often the step ran and for how long, what has not completed, and the last error."""
    counts = Counter(str(event.status) for event in events)
    ended = [event for event in events if event.status in ("completed", "failed")]
    seconds, retries = sum(event.duration for event in ended), sum(event.tries - 1 for event in events)
    words = [f"{len(events)} times"] if len(events) > 1 else []
    words += [f"{counts[each]} {each}" if len(events) > 1 else each for each in STATUSES[:-1] if counts[each]]
    words += [f"{retries} {'retry' if retries == 1 else 'retries'}"] if retries else []
    words += [time_taken(seconds)] if ended else []
    errors = [event.error for event in events if event.error]
    return [", ".join(words), *errors[-1:]]
