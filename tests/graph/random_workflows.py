"""Random nested workflows, and a plain interpreter that says what each must do.

The interpreter shares no code with the compiler. It takes one step at a time, straight from the language reference.
"""

import json
import random
import re
import zlib
from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import count

import dsl2graph

SHARED, LISTS = ["a", "b", "c"], ["xs", "ys"]
START = datetime(2026, 3, 2, tzinfo=UTC)


def digest(text):
    return f"{zlib.crc32(text.encode()) % 10**6}"


@dataclass(frozen=True)
class Spot:
    """What a step may do where it stands."""

    readable: list  # grows as steps are written
    storable: tuple = tuple(SHARED)
    lane: str = ""  # side effects keep their order along a lane, and each branch or concurrent pass starts one
    depth: int = 0
    exits: tuple = ("end",)
    guarded: bool = False  # by a block's `on_error`
    quiet: bool = False  # only models and transforms, so that the optimiser has work


class Writer:
    def __init__(self, seed, timed=False):
        self.timed = timed  # with waits, and questions that nobody answers
        self.random, self.numbers, self.names = random.Random(seed), count(), []

    def workflow(self):
        steps = self.steps(Spot([*SHARED, *LISTS]), 2, 6)
        inputs = {name: {"default": name} for name in SHARED} | {name: {"default": []} for name in LISTS}
        workflow = {"name": "random", "inputs": inputs, "nodes": steps}
        if self.random.random() < 0.5:
            workflow["outputs"] = self.random.sample([*SHARED, *LISTS, *self.names], 2)
        return workflow

    def steps(self, spot, least=1, most=3):
        return [self.step(spot) for _ in range(self.random.randint(least, most))]

    def reads(self, spot):
        names = self.random.choices(spot.readable[-4:] + spot.readable, k=self.random.randint(0, 2))
        return f"[{', '.join(f'{name} | default(0)' for name in names)}]"

    def size(self, spot):
        return f"{self.reads(spot)} | string | length"

    def step(self, spot):
        step = {"id": f"s{next(self.numbers)}"}
        kinds = ["model"] * 4 + ["transform"] * 2
        if not spot.quiet:
            kinds += ["effect", "effect", "lookup", "boom", "human"] + ["wait", "expiring"] * 2 * self.timed
        if spot.depth < 3:
            kinds += ["condition", "over", "over", "while"] + ["parallel", "concurrent"] * (not spot.guarded)
        kind = self.random.choice(kinds)
        inner, text = replace(spot, depth=spot.depth + 1), f"{step['id']} {spot.lane} {{{{ {self.reads(spot)} }}}}"
        if kind in ("model", "human"):
            step |= {"prompt": text} | ({"type": "human"} if kind == "human" else {})
        elif kind == "wait":
            step["wait"] = (START + timedelta(days=int(step["id"][1:]) + 1)).isoformat()
        elif kind == "expiring":
            step |= {"type": "human", "prompt": text, "timeout": f"{self.random.randint(1, 3)}h", "on_error": "ignore"}
        elif kind == "transform":
            step["value"] = f"{{{{ {self.size(spot)} }}}}"
        elif kind in ("effect", "lookup", "boom"):
            step |= {"tool": kind, "params": {"text": text, "fragile": not spot.guarded and self.random.random() < 0.2}}
            if kind == "boom" and not spot.guarded:
                step["on_error"] = "ignore" if self.random.random() < 0.5 else self.steps(replace(inner, depth=3), 1, 2)
        elif kind == "condition":
            arms = {arm: self.steps(inner, 1, 2) for arm in ["on_true", "on_false"] if self.random.random() < 0.8}
            if arms and spot.exits and self.random.random() < 0.3:
                self.random.choice(list(arms.values())).append(self.random.choice(spot.exits))
            return step | {"condition": f"({self.size(spot)}) % 2 == 0"} | arms
        elif kind == "parallel":
            own = [replace(inner, readable=[*spot.readable], storable=(), exits=("end",)) for _ in range(3)]
            own[0] = replace(own[0], storable=spot.storable)
            branches = [replace(each, lane=f"{spot.lane}/{step['id']}.{n}") for n, each in enumerate(own)]
            step["branches"] = [self.steps(each) for each in branches[: self.random.randint(2, 3)]]
            spot.readable.extend(name for each in own for name in each.readable if name not in spot.readable)
        else:
            step |= self.loop(kind, step["id"], spot, inner)
        return self.stored(step, spot)

    def loop(self, kind, name, spot, inner):
        index, item = f"{name}_index", f"{name}_item"
        loop = {"index_var": index}
        inner = replace(inner, readable=[*spot.readable, index], exits=("break", "continue"))
        if kind == "while":
            loop |= self.random.choice([{"while": f"{index} < 2"}, {"until": f"{index} >= 1"}])
        else:
            loop |= {"over": list(range(10, 10 + self.random.randint(0, 3))), "item_var": item}
            inner.readable.append(item)
        if kind == "concurrent" or (kind == "over" and self.random.random() < 0.5):
            unlisted = [each for each in inner.readable if each not in LISTS]
            inner = replace(
                inner, readable=unlisted, storable=(), exits=("continue",), quiet=kind == "over" or spot.quiet
            )
        if kind == "concurrent":
            loop["concurrency"] = 2
            inner = replace(inner, lane=f"{spot.lane}/{name}.{{{{ {index} }}}}")
        elif self.random.random() < 0.2:
            loop["on_error"], inner = "ignore", replace(inner, guarded=True)
        loop["body"] = self.steps(inner)
        spot.readable.extend(each for each in inner.readable if each not in (*spot.readable, index, item))
        return loop

    def stored(self, step, spot):
        if self.random.random() < 0.5:
            step["store_to"] = self.random.choice([*spot.storable, f"v{step['id']}"])
            self.names.append(step["store_to"])
            spot.readable.append(step["store_to"])
        if self.random.random() < 0.3:
            step["append_to"] = self.random.choice(LISTS)
        spot.readable.append(f"steps.{step['id']}.output")
        return step


def valid_workflow(seed, timed=False):
    for attempt in count():
        workflow = Writer(f"{seed} {attempt}", timed).workflow()
        try:
            return dsl2graph.load(workflow), workflow
        except dsl2graph.WorkflowError as error:
            assert {each.code for each in error.diagnostics if each.severity == "error"} <= {
                "branch-conflict",
                "pass-conflict",
                "unset-name",
            }, error
    raise AssertionError


class Jump(Exception):
    pass


class Failed(Exception):
    pass


@dataclass
class Names:
    values: dict
    written: list = field(default_factory=list)  # so that a block can hand its writes on
    last: object = None

    def write(self, how, name, value):
        self.values[name] = [*self.values[name], value] if how == "append" else value
        self.written.append((how, name, value))


class Interpreter:
    def __init__(self, workflow):
        self.calls = {"effect": [], "lookup": [], "boom": [], "model": [], "human": []}
        self.stores = Counter(step.get("store_to") for step in within(workflow["nodes"]))
        names = Names({name: each["default"] for name, each in workflow["inputs"].items()})
        self.body(workflow["nodes"], names)
        self.outputs = {name: value for name, value in names.values.items() if "." not in name} | {"result": names.last}
        if "outputs" in workflow:
            self.outputs = {name: self.outputs.get(name) for name in workflow["outputs"]}

    def body(self, steps, names):
        try:
            self.steps(steps, names)
        except Jump as jump:
            return jump.args[0]
        return None

    def steps(self, steps, names):
        for step in steps:
            if isinstance(step, str):
                raise Jump(step)
            if "condition" in step:
                arm = "on_false" if len(shown(step["condition"], names)) % 2 else "on_true"
                self.steps(step.get(arm, []), names)
                continue
            try:
                output, arm = self.output(step, names), None
            except Failed:
                if "on_error" not in step:
                    raise
                output, arm = None, None if step["on_error"] == "ignore" else step["on_error"]
            names.write("store", f"steps.{step['id']}.output", output)
            names.last = output
            for how in ["store", "append"] if not arm else []:
                if f"{how}_to" in step:
                    names.write(how, step[f"{how}_to"], output)
            self.steps(arm or [], names)

    def output(self, step, names):
        if "value" in step:
            return len(shown(step["value"], names))
        if "wait" in step:
            return step["wait"]
        if "timeout" in step:
            raise Failed
        if "branches" in step:
            ends = {branch[0]["id"]: Names(dict(names.values)) for branch in step["branches"]}
            for branch, own in zip(step["branches"], ends.values(), strict=True):
                self.body(branch, own)
            for write in [write for own in ends.values() for write in own.written]:
                names.write(*write)
            return {name: own.last for name, own in ends.items()}
        if "body" in step:
            return self.loop(step, names)
        text = step.get("prompt") or step["params"]["text"]
        text = re.sub(r"\{\{ (\w+) \}\}", lambda match: str(names.values[match[1]]), text)
        text = text[: text.index("{{")] + shown(text, names)
        self.calls[kind := step.get("tool") or step.get("type", "model")].append(text)
        if kind == "boom":
            raise Failed
        return digest(text)

    def loop(self, step, names):
        inner, outputs, body = Names(dict(names.values)), [], list(within(step["body"]))
        stores = Counter(each.get("store_to") for each in body)
        fresh = [name for name in stores if stores[name] == self.stores[name] and name not in SHARED]
        for index, item in enumerate(step.get("over", [None, None])):
            for name in [*fresh, *(f"steps.{each['id']}.output" for each in body)] if "over" in step else []:
                inner.values.pop(name, None)
            inner.values |= {step["index_var"]: index, step.get("item_var"): item}
            inner.last = None
            jump = self.body(step["body"], inner)
            outputs.append(inner.last)
            if jump == "break":
                break
        for write in inner.written:
            names.write(*write)
        return outputs


def shown(text, names):
    values = [names.values.get(name) for name in re.findall(r"([\w.]+) \| default", text)]
    return json.dumps([0 if value is None else value for value in values])


def within(steps):
    for step in steps if isinstance(steps, list) else []:
        if isinstance(step, dict):
            yield step
            for inner in [
                *(step.get(key) for key in ("on_true", "on_false", "on_error", "body")),
                *step.get("branches", []),
            ]:
                yield from within(inner)
