"""The colours of pictures. A workflow is coloured by each step's kind, and a run by each step's status."""

from typing import NamedTuple

from dsl2graph.display.diagram import UNREACHED, Edge, Node


class Theme(NamedTuple):
    paper: str
    ink: str

    def tint(self, colour: str, strength: float) -> str:
        """The colour, thinned with the paper's."""
        pairs = zip(bytes.fromhex(colour[1:]), bytes.fromhex(self.paper[1:]), strict=True)
        return "#" + bytes(round(own * strength + paper * (1 - strength)) for own, paper in pairs).hex()

    def fill(self, tone: str) -> str:
        return self.paper if tone == UNREACHED else self.tint(TONES[tone], 0.14 if self is LIGHT else 0.24)

    def stroke(self, tone: str) -> str:
        return self.tint(GREY, 0.45) if tone == UNREACHED else TONES[tone]

    def box(self) -> tuple[str, str]:
        """Its fill and stroke. The fill is translucent, so that boxes within boxes stand out."""
        return f"{GREY}12", self.tint(GREY, 0.4)

    def text(self, role: str, tone: str = "") -> str:
        return self.tint(self.ink, 0.55 if tone == UNREACHED else 0.74 if role == "detail" else 1)


LIGHT, DARK = Theme("#ffffff", "#1b2230"), Theme("#111111", "#eef1f6")
GREY, RED, AMBER, BLUE, GREEN = "#7c8799", "#e0484d", "#d98a0b", "#3b82f6", "#22a06b"
TONES = {
    "model": "#8b5cf6",
    "tool": BLUE,
    "transform": "#14a3a3",
    "condition": AMBER,
    "switch": AMBER,
    "human": "#e0529c",
    "workflow": GREEN,
    "broken": RED,
    "plain": GREY,
    "failure": RED,
    "completed": GREEN,
    "taken": GREEN,
    "failed": RED,
    "waiting": AMBER,
    "running": BLUE,
    "stopped": GREY,
    UNREACHED: GREY,
}


def tone_of(part: Node | Edge) -> str:
    if part.kind == "failure" and part.status != UNREACHED:
        return "failure"
    return part.status or (part.kind if part.kind in TONES else "plain")
