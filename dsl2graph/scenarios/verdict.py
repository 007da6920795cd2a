"""An outcome against what its scenario expects, and all outcomes against the workflow."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import unified_diff
from typing import Any

from dsl2graph.core.copies import name_in
from dsl2graph.core.durations import DAY, seconds_in
from dsl2graph.core.values import brief, to_text
from dsl2graph.flow.steps import DEFAULT, NEXT, Flow, Switch
from dsl2graph.language.document import Node
from dsl2graph.language.keys import as_written
from dsl2graph.language.source import Place
from dsl2graph.scenarios.outcome import Fault, Outcome
from dsl2graph.scenarios.scenario import CONTAINS, Scenario, Scene

WIDTH = 200  # of a value in a message


def faults_of(scenario: Scenario, outcomes: Iterable[Outcome], flow: Flow) -> list[Fault]:
    """Why the scenario fails. What went wrong first hides what only follows from it."""
    for number, (scene, outcome) in enumerate(zip(scenario.scenes, outcomes, strict=False), 1):
        if faults := _faults_in(scene, outcome, flow):
            return [Fault(each.place, f"turn {number}: {each.message}") for each in faults] if flow.is_chat else faults
    return []


def _faults_in(scene: Scene, outcome: Outcome, flow: Flow) -> list[Fault]:
    expect = scene.expect
    if first := list(dict.fromkeys(outcome.faults)) or list(_ending(scene, outcome)):
        return first
    faults, steps = list[Fault](), outcome.steps

    def section(key: str) -> Iterable[tuple[str, Node]]:
        return expect[key].items() if key in expect else ()

    if "reply" in expect:
        faults += _differences(expect["reply"], outcome.reply, "the reply")
    for name, node in section("remembered"):
        faults += _differences(node, outcome.remembered.get(name), f"remembered `{name}`")
    for name, node in section("outputs"):
        faults += _differences(node, (outcome.outputs or {}).get(name), f"output `{name}`")
    if "path" in expect:
        wanted, path = [as_written(each) for each in expect["path"].value], [e.step for e in outcome.own_steps(flow)]
        if wanted != path:
            faults.append(Fault(expect["path"].key_place, f"the path differs:{_diff(wanted, path)}"))
    runs = Counter(event.step for event in steps)
    for name, node in section("runs"):
        faults += _differences(node, runs[name], f"runs of `{name}`")
    for name, node in section("prompts"):
        faults += _each(node, [event.prompt for event in steps if event.step == name], "prompt", name)
    for name, node in section("system"):
        faults += _each(node, [text for speaker, text in outcome.systems if speaker == name], "system text", name)
    for name, node in section("attachments"):
        attached = [name_in(each) for event in steps if event.step == name for each in event.attachments or ()]
        faults += _each(node, attached, "attachment", name)
    for name, node in section("calls"):
        faults += _each(node, outcome.params_of(name), "call", name)
    for name, node in section("notified"):
        faults += _each(node, [text for channel, text in outcome.notified if channel == name], "notification", name)
    if "elapsed" in expect and round(outcome.elapsed - (seconds_in((node := expect["elapsed"]).value) or 0), 3):
        faults.append(Fault(node.place, f"elapsed: expected {node.value}, got {_as_duration(outcome.elapsed)}"))
    return faults


def _ending(scene: Scene, outcome: Outcome) -> Iterator[Fault]:
    wanted, failure = scene.expect.get("failure"), outcome.failure
    if not wanted:
        yield from [Fault(scene.place, f"the run failed: {failure}")] if failure else []
        if outcome.waits_at and (outputs := scene.expect.get("outputs")):
            yield Fault(outputs.key_place, f"there are no outputs while `{outcome.waits_at}` waits; expect a `reply`")
        return
    step, reason = as_written(wanted.value["step"]), as_written(wanted.value.get("reason") or "")
    if not failure:
        instead = f"`{outcome.waits_at}` waits" if outcome.waits_at else "the run completed"
        yield Fault(wanted.key_place, f"expected `{step}` to fail, but {instead}")
    elif failure.step != step:
        yield Fault(wanted["step"].place, f"expected `{step}` to fail, but {failure}")
    elif reason not in failure.reason:
        yield Fault(wanted["reason"].place, f"expected a reason with {_shown(reason)}, got {_shown(failure.reason)}")


def _each(node: Node, found: list[Any], noun: str, name: str) -> Iterator[Fault]:
    """Of a call's parameters, only those that the scenario names are compared."""
    if len(wanted := node.entries()) != len(found):
        listed = "".join(f"\n  {_shown(each)}" for each in found[:10])
        yield Fault(node.key_place, f"{noun}s of `{name}`: expected {len(wanted)}, got {len(found)}{listed}")
        return
    for number, (each, value) in enumerate(zip(wanted, found, strict=True), 1):
        named = {key: value[key] for key in each.value if key in value} if noun == "call" else value
        yield from _differences(each, named, f"{noun} {number} of `{name}`")


def _differences(node: Node, found: Any, what: str) -> Iterator[Fault]:
    wanted = node.value
    if isinstance(wanted, dict) and wanted.keys() == {CONTAINS}:
        for part in node[CONTAINS].entries():
            if (text := to_text(as_written(part.value))) not in to_text(found):
                yield Fault(part.place, f"{what}: expected {_shown(text)} within {brief(found, 5 * WIDTH)}")
    elif isinstance(wanted, dict) and isinstance(found, dict):
        for key, child in node.items():
            if key in found:
                yield from _differences(child, found[key], f"{what}, `{key}`")
            else:
                yield Fault(child.key_place, f"{what}: `{key}` is missing")
        for key in [key for key in found if key not in wanted]:
            yield Fault(node.place, f"{what}: did not expect `{key}`, which is {_shown(found[key])}")
    elif isinstance(wanted, list) and isinstance(found, list) and len(wanted) == len(found):
        for number, (child, item) in enumerate(zip(node.entries(), found, strict=True), 1):
            yield from _differences(child, item, f"{what}, item {number}")
    elif wanted != found or isinstance(wanted, bool) != isinstance(found, bool):
        yield _unequal(node.place, wanted, found, what)


def _unequal(place: Place, wanted: Any, found: Any, what: str) -> Fault:
    if isinstance(wanted, list) and isinstance(found, list):
        return Fault(place, f"{what} differs:{_diff(_lines(wanted), _lines(found))}")
    if isinstance(wanted, str) and isinstance(found, str) and ("\n" in wanted or len(wanted) > WIDTH - 2):
        return Fault(place, f"{what} differs:{_diff(*(_lines(text.splitlines(True)) for text in (wanted, found)))}")
    return Fault(place, f"{what}: expected {_shown(wanted)}, got {_shown(found)}")


def _as_duration(seconds: float) -> str:
    """In the largest unit that fits exactly."""
    milliseconds = round(seconds * 1000)
    for unit, size in [("d", DAY * 1000), ("h", 3_600_000), ("m", 60_000), ("s", 1000)]:
        if milliseconds >= size and milliseconds % size == 0:
            return f"{milliseconds // size}{unit}"
    return f"{milliseconds}ms" if milliseconds else "0s"


def _shown(value: Any) -> str:
    return brief(value, WIDTH)


def _lines(values: list[Any]) -> list[str]:
    return [json.dumps(value, ensure_ascii=False) for value in values]


def _diff(wanted: list[str], found: list[str]) -> str:
    _, _, _, *lines = unified_diff(wanted, found, lineterm="")
    shown = ["  ..." if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in lines]
    return " (- expected, + got)" + "".join(f"\n  {line}" for line in shown)


def unreached(flow: Flow, outcomes: Iterable[Outcome]) -> tuple[list[str], list[tuple[str, str]]]:
    """The steps that no run reached, and the arms that none took from the other steps."""
    taken = {(event.step, event.arm) for outcome in outcomes for event in outcome.own_steps(flow)}
    reached = {step for step, _ in taken}
    steps = [step.id for step in flow.body.all_steps if step.id not in reached]
    arms = [
        (step.id, label)
        for step in flow.body.all_steps
        for label in step.links
        # A switch may have a case for every value, so a default counts only where it is written.
        if step.id in reached
        and label != NEXT
        and (label != DEFAULT or (isinstance(step, Switch) and step.has_default))
    ]
    return list(dict.fromkeys(steps)), [arm for arm in dict.fromkeys(arms) if arm not in taken]
