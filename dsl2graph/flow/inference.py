"""Works out what a workflow leaves unsaid.

That is the inputs that it reads without declaring them, the schemas of answers whose fields it reads, and the keys
that each pass of a loop starts without.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from dsl2graph.core.values import TYPE_WORDS, TYPES, Schema
from dsl2graph.flow.paths import Paths, Site
from dsl2graph.flow.references import FieldPath, known_type, origins
from dsl2graph.flow.steps import Condition, Flow, Loop, ModelStep, Step
from dsl2graph.language.source import Problem, error, warning
from dsl2graph.templates import ITEM, Read

_USE_TYPES = {"test": "boolean", "loop": "array", "number": "number", "numeric": "number"}


def complete(flow: Flow, listed_outputs: Collection[str], problems: list[Problem]) -> Flow:
    """`listed_outputs` are the names in `outputs: [a, b]`, which never imply an input."""
    implied = _implied_inputs(flow, listed_outputs, problems)
    inputs = flow.inputs | {"properties": flow.inputs["properties"] | {name: {} for name in implied}}
    flow = _with_fresh_keys(replace(flow, inputs=inputs))
    if not implied and not any(isinstance(step, ModelStep) and step.schema is None for step in flow.body.all_steps):
        return flow

    shapes = _shapes(Paths(flow), implied)
    schemas = {
        step: shape.schema(problems, f"`{step}`'s answer") for step, shape in shapes.items() if step and shape.parts
    }
    # An input that shows no type may be anything, so only an answer's unclear type is a problem.
    derived = {name: shape.schema([], name, is_input=True) for name, shape in shapes[""].parts.items() if name}
    required = [*inputs["required"], *(name for name, is_required in implied.items() if is_required)]
    inputs |= {"properties": inputs["properties"] | derived, "required": required}

    def with_schema(_: Step, step: Step) -> Step:
        return replace(step, schema=schemas[step.id]) if isinstance(step, ModelStep) and step.id in schemas else step

    return replace(flow, inputs=inputs, body=flow.body.rewritten(with_schema))


def _implied_inputs(flow: Flow, listed_outputs: Collection[str], problems: list[Problem]) -> dict[str, bool]:
    """The inputs that are declared by being read, and whether each is required."""
    steps = flow.body.all_steps
    known = {*flow.variables, "inputs", "output_dir", *(n for s in steps if isinstance(s, Loop) for n in s.bound)}
    implied: dict[str, bool] = {}
    tests = [step.test.compiled for step in steps if isinstance(step, Condition)]
    asked_for = {read.words[-1] for test in tests for reads in test.proves for read in reads if _is_input(read)}
    listed = [template for name, template in (flow.outputs or {}).items() if name in listed_outputs]
    for template in [*(template for step in steps for template in step.templates), *(flow.outputs or {}).values()]:
        for read in template.reads:
            name = read.path[0] if read.key == "inputs" and read.path and not flow.declares_inputs else None
            if read.through_data and read.key not in known and template not in listed and "." not in read.key:
                name, hint = read.key, "declare it in `inputs`"
                message = f"no step sets `data.{name}`, so it is taken as an input"
                problems += (
                    [] if name in implied else [warning("implied-input", template.place, message, hint, (name,))]
                )
            if name:
                implied[name] = implied.get(name, False) or not (read.guarded or name in asked_for)
    return implied


def _is_input(read: Read) -> bool:
    return len(read.path) == (1 if read.key == "inputs" else 0)


def _with_fresh_keys(flow: Flow) -> Flow:
    """What only the body of an `over` loop sets belongs to one item, so the next pass must not see it."""
    stores = Counter(step.store_to for step in flow.body.all_steps)
    carried = {*flow.inputs["properties"], *flow.lists, *flow.remembered, "output_dir"}

    def with_fresh_keys(_: Step, loop: Step) -> Step:
        if not isinstance(loop, Loop) or not loop.over:
            return loop
        steps = loop.body.all_steps
        inner = Counter(step.store_to for step in steps)
        own = {name for name in inner if name and inner[name] == stores[name] and name not in carried}
        read = {read.key for step in steps for template in step.templates for read in template.reads}
        return replace(loop, fresh=tuple(sorted(read & {*own, *(step.record for step in steps)})))

    return replace(flow, body=flow.body.rewritten(with_fresh_keys))


@dataclass
class _Shape:
    """What the reads of one value say about it."""

    parts: dict[str | None, "_Shape"] = field(default_factory=dict)
    types: set[str] = field(default_factory=set)
    examples: list[Any] = field(default_factory=list)
    uses: set[str] = field(default_factory=set)
    required: bool = False
    first: tuple[Site, Read] | None = None

    def note(self, path: FieldPath, site: Site, read: Read, other_type: str | None) -> None:
        shape = self
        for part in path:
            shape.first = shape.first or (site, read)
            shape.types.add("array" if part is ITEM else "object")
            shape = shape.parts.setdefault(part, _Shape())
            shape.required |= not read.guarded
        shape.first = shape.first or (site, read)
        types = [_USE_TYPES.get(read.use), other_type, *(TYPES[type(literal)] for literal in read.literals)]
        shape.types.update("number" if kind == "integer" else kind for kind in types if kind)
        shape.examples += [literal for literal in read.literals if literal not in shape.examples]
        shape.uses.add(read.use)

    def schema(self, problems: list[Problem], what: str, is_input: bool = False) -> Schema:
        types = self.types
        if not types and self.uses == {"maybe"}:
            types = set() if is_input else {"boolean"}
        elif not types and (self.uses == {"print"} if is_input else self.uses & {"print", "value"}):
            types = {"string"}
        if len(types) != 1:
            site, read = self.first or (None, None)
            found = f": it is used as {' and as '.join(TYPE_WORDS[kind] for kind in sorted(types))}" if types else ""
            if site and read:
                message, hint = f"the type of {what} is unclear{found}", "give the step an `output_schema`"
                problems.append(error("unclear-type", site.template.place, message, hint, read.words))
            return {}
        schema: Schema = {"type": next(iter(types))}
        parts = {
            key: part.schema(problems, f"`{key or 'item'}` in {what}", is_input) for key, part in self.parts.items()
        }
        if ITEM in parts:
            schema["items"] = parts[ITEM]
        elif parts:
            schema |= {"properties": parts, "required": [key for key, part in self.parts.items() if part.required]}
        return schema | ({"examples": self.examples} if self.examples and schema["type"] != "boolean" else {})


def _shapes(paths: Paths, implied: dict[str, bool]) -> dict[str, _Shape]:
    """By the id of each model step that has no schema, and under "" for the implied inputs."""
    shapes: dict[str, _Shape] = defaultdict(_Shape)
    for site in paths.sites:
        for read in [read for read in site.template.reads if not read.shadowed]:
            if isinstance(site.step, Loop) and site.template is site.step.over and read.whole:
                read = replace(read, use="loop")
            if read.computed and ITEM in read.path:  # what `x[key]` looks into may be a list or a mapping
                read = Read(read.key, read.path[: read.path.index(ITEM)], guarded=read.guarded)
            for origin in origins(paths, site.writes, read):
                if origin.is_input and origin.path and origin.path[0] in implied:
                    owner = ""
                elif isinstance(origin.step, ModelStep) and origin.step.schema is None and any(origin.path):
                    owner = origin.step.id
                else:
                    continue
                other_type = known_type(paths, site.writes, read.other) if read.other else None
                shapes[owner].note(origin.path, site, read, other_type)
    return shapes
