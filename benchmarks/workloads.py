"""The workloads: each as a workflow, and as its hand-written graph."""

import json
import math
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import by_hand


@dataclass
class Workload:
    name: str
    workflow: Any
    by_hand: Callable  # from whether the run is async to a StateGraph
    inputs: dict
    critical_path: float | None = None  # seconds: the least time that the calls allow, under the cap
    cap: int = 8
    counters: dict = field(default_factory=dict)  # state that only the hand-written graph needs


def _workflow(nodes, inputs, outputs):
    return {"name": "benchmark", "inputs": inputs, "nodes": nodes, "outputs": outputs}


def _model_steps(prompts):
    return [
        {"id": f"write_{key}", "prompt": re.sub(r"\{(\w+)\}", r"{{ \1 }}", text), "store_to": key}
        for key, text in prompts.items()
    ]


def branches():
    prompts = [
        {f"b{b}s{s}": f"[{300 if b == s else 50} ms] {{{f'b{b}s{s - 1}' if s else 'topic'}}}" for s in range(3)}
        for b in range(3)
    ]
    nodes = [{"id": "fork", "branches": [_model_steps(branch) for branch in prompts]}]
    workflow = _workflow(nodes, ["topic"], ["b0s2", "b1s2", "b2s2"])
    return Workload("3 uneven branches", workflow, partial(by_hand.branches, prompts), {"topic": "tea"}, 0.4)


def plain_list():
    parts = {f"part{n}": f"Write part {n} of {{outline}}" for n in range(6)}
    prompts = {"outline": "Outline {topic}", **parts, "summary": "Sum up " + " ".join(f"{{{key}}}" for key in parts)}
    workflow = _workflow(_model_steps(prompts), ["topic"], ["summary"])
    return Workload(
        "1 + 6 + 1 prompts in a list", workflow, partial(by_hand.plain_list, prompts), {"topic": "tea"}, 0.15
    )


def _loop(name, body, graph, size, result="results", critical_path=None, cap=8, **loop):
    workflow = _workflow([{"id": "each", "over": "items", "body": body, **loop}], ["items", "total"], [result])
    return Workload(name, workflow, graph, {"items": list(range(size)), "total": 0}, critical_path, cap, {"index": 0})


def model_loop(size=200):
    body = [
        {"id": "draft", "prompt": "Draft {{ item }}"},
        {"id": "polish", "prompt": "Polish {{ steps.draft.output }}", "append_to": "results"},
    ]
    least = math.ceil(2 * size / 8) * 0.05
    return _loop(f"{size} items, 2 model steps each", body, by_hand.model_loop, size, critical_path=least)


def pure_loop(size=10_000):
    test = {"id": "test", "condition": "item % 3 == 0"}
    test["on_true"] = {"id": "add", "value": "{{ total + item }}", "store_to": "total"}
    test["on_false"] = {"id": "subtract", "value": "{{ total - 1 }}", "store_to": "total"}
    return _loop(f"{size:,} passes that call nothing", test, by_hand.pure_loop, size, "total")


def tool_chain(length=100):
    step = {"tool": "record", "params": {"value": "{{ total }}"}, "store_to": "total"}
    workflow = _workflow([{"id": f"step{n}", **step} for n in range(length)], ["total"], ["total"])
    return Workload(f"chain of {length} tools", workflow, lambda _: by_hand.tool_chain(length), {"total": 0})


def blocking_tools(size=320):
    body = {"id": "fetch", "tool": "fetch", "params": {"number": "{{ item }}"}, "append_to": "results"}
    name, least = f"{size} blocking tools, 32 at once", size / 32 * 0.1
    return _loop(name, body, lambda _: by_hand.blocking_tools(), size, critical_path=least, cap=32, concurrency=32)


def appending_loop(size=1000, **loop):
    body = {"id": "add", "tool": "page", "params": {"number": "{{ item }}"}, "append_to": "results"}
    return _loop(f"{size:,} passes that append 1 KB", body, lambda _: by_hand.appending_loop(), size, **loop)


def ticket_triage(folder, size=100):
    shipped = Path(__file__).parent.parent / "workflows"
    workspace = Path(
        shutil.copytree(shipped, folder / "triage", ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True)
    )
    texts = ["Please refund 40.", "The page freezes.", "Do you ship abroad?"]
    tickets = [{"id": f"T-{n}", "customer": "Hill Library", "text": texts[n % 3]} for n in range(size)]
    (workspace / "tickets.json").write_text(json.dumps(tickets), encoding="utf-8")
    graph, least = partial(by_hand.ticket_triage, workspace), math.ceil(size / 8) * 0.05
    inputs = {"tickets_file": "tickets.json"}
    return Workload(f"ticket_triage, {size} tickets", workspace / "ticket_triage.yaml", graph, inputs, least)


def suite(folder):
    return [branches(), plain_list(), model_loop(), pure_loop(), tool_chain(), blocking_tools(), ticket_triage(folder)]
