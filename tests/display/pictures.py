"""Workflows to draw, and what a picture says."""

import re
from pathlib import Path
from xml.etree import ElementTree

import dsl2graph

ROOT = Path(__file__).parents[2]
SHIPPED = sorted((ROOT / "workflows").glob("*.yaml"))
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
SVG = "{http://www.w3.org/2000/svg}"

AWKWARD = [
    "say \"hi\" and 'bye'",
    "a [b] (c) {d} |e|",
    "end",
    "subgraph",
    "<b>bold</b> <img src=x>",
    "</text></svg> ]]> -->",
    "&amp; &#65; #quot; #35;",
    "审核「退款」，好吗？",
    "back\\slash \\N \\n \\G\\",
    "`code` *a* **b** _c_ ~~d~~",
    "# title",
    "- item",
    "1. item",
    "---",
    "%%{init: {}}%% x",
    "direction LR",
    "style a fill:#f00;",
    "fa:fa-car",
    "$$x^2$$ and $5",
    "www.example.com a@b.co",
    "[a](http://example.com)",
    "snake_case @{ x } 🙂",
]


def awkward(names=AWKWARD):
    """Each text is a step's name and the label of the arm that leads to it."""
    cases = {name: {"id": f"step_{number}", "name": name, "value": 1} for number, name in enumerate(names)}
    nodes = [{"id": "choose", "switch": "key", "cases": cases}]
    return dsl2graph.load({"name": "awkward", "inputs": {"key": "string"}, "nodes": nodes})


def refund():
    """The workflow that docs/pictures.md draws."""
    page = (ROOT / "docs/pictures.md").read_text(encoding="utf-8")
    return dsl2graph.loads(re.search(r'title="refund.yaml"\n(.*?)```', page, re.DOTALL)[1])


class Picture:
    def __init__(self, svg):
        self.root = ElementTree.fromstring(svg)

    def parts(self, *classes):
        return [group for group in self.root.iter(f"{SVG}g") if set(classes) <= set(group.get("class", "").split())]

    def steps(self, *classes):
        """The ids of the steps that have these classes, without the markers that carry a step's id too."""
        own = [part for part in self.parts("node", *classes) if part.find(f"{SVG}text[@class='title']") is not None]
        return sorted(part.get("data-step") for part in own)

    def edges(self, *classes):
        return {(part.get("data-from"), text_of(part), part.get("data-to")) for part in self.parts("edge", *classes)}

    def says(self, step):
        return next(text_of(part) for part in self.parts("node") if part.get("data-step") == step)


def text_of(part):
    return " ".join(word for text in part.findall(f"{SVG}text") for word in text.text.split())
