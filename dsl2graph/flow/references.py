"""Where a value comes from, and so what type it has."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from dsl2graph.core.values import TYPES, Schema, main_type
from dsl2graph.flow.paths import Paths
from dsl2graph.flow.steps import LAST, Human, Loop, ModelStep, Parallel, Step, SubWorkflow, Transform, Wait
from dsl2graph.templates import ITEM, Read

FieldPath = tuple[str | None, ...]

MOST_FOLLOWED = 100  # writes for one read; past it the type is simply unknown
MOST_HOPS = 25  # likewise, from one name to another
RECORD: Schema = {
    "type": "object",
    "properties": {"output": {}, "ok": {"type": "boolean"}, "error": {"type": "string"}},
    "additionalProperties": False,
}
ANSWER_RECORD: Schema = RECORD | {"properties": RECORD["properties"] | {"by": {}, "at": {}}}
RUN_FACTS: Schema = {"type": "object", "properties": {"id": {"type": "string"}, "started": {"type": "string"}}}


class Origin(NamedTuple):
    """A path into the inputs, into a step's output, or into some other value of a known schema."""

    schema: Schema
    path: FieldPath
    step: Step | None = None
    is_input: bool = False


def origins(paths: Paths, writes: int | None, read: Read) -> list[Origin]:
    """Follow a read back through variables, items and plain transforms."""
    found: list[Origin] = []
    pending = [(writes, read.key, read.path)]
    for count, wanted in enumerate(pending):  # the loop adds to this list
        if count > MOST_HOPS:
            return [*found, Origin({}, ())]
        for result in _follow(paths, *wanted):
            if isinstance(result, Origin):
                found.append(result)
            elif result not in pending:
                pending.append(result)
    return found


def field_schema(schema: Schema, path: FieldPath) -> Schema:
    for part in path:
        schema = schema.get("items", {}) if part is ITEM else schema.get("properties", {}).get(part, {})
    return schema


def known_type(paths: Paths, writes: int | None, read: Read) -> str | None:
    """The JSON type that a read has on every path, if there is one."""
    types = {main_type(field_schema(origin.schema, origin.path)) for origin in origins(paths, writes, read)}
    return types.pop() if len(types) == 1 else None


_Next = Origin | tuple[int | None, str, FieldPath]


def _follow(paths: Paths, writes: int | None, key: str, path: FieldPath) -> Iterator[_Next]:
    reaching = list(islice(paths.reaching(writes, key, "given", "stored", "appended", "bound"), MOST_FOLLOWED))
    if len(reaching) == MOST_FOLLOWED:
        yield Origin({}, ())
        return
    for _, how, step in reaching:
        if step is None:
            if key == "inputs" or key in paths.flow.inputs["properties"]:
                yield Origin(paths.flow.inputs, path if key == "inputs" else (key, *path), is_input=True)
            elif key in paths.flow.remembered and key not in paths.flow.lists:
                yield Origin({}, path)
            elif key == "run" and paths.flow.reads_run:
                yield Origin(RUN_FACTS, path)
            elif ITEM not in path[:1]:
                yield Origin({"type": "array" if key in paths.flow.lists else "string"}, path)
        elif how == "bound" and isinstance(step, Loop):
            if key == step.index_var:
                yield Origin({"type": "integer"}, path)
            elif step.over and (listed := step.over.reference):
                yield paths.before.get(step), listed.key, (*listed.path, ITEM, *path)
            else:
                yield Origin({}, path)
        elif key == step.record or how == "appended":
            if path[:1] == (("output",) if key == step.record else (ITEM,)):
                yield _output(paths, step, path[1:])
            else:
                record = ANSWER_RECORD if isinstance(step, Human) else RECORD
                yield Origin(record if key == step.record else {"type": "array"}, path)
        else:
            yield _output(paths, step, path)


def _output(paths: Paths, step: Step, path: FieldPath) -> _Next:
    match step:
        case Transform() if same := step.value.reference:
            return paths.before.get(step), same.key, (*same.path, *path)
        case Loop() if path[:1] == (ITEM,):
            return paths.at_end.get(step.body), LAST, path[1:]
        case Parallel() if path and path[0] and path[0] in step.branches:
            return paths.at_end.get(step.branches[path[0]]), LAST, path[1:]
    return Origin(_output_schema(step), path, step)


def _output_schema(step: Step) -> Schema:
    match step:
        case Human() if step.options:
            options = step.options.source if isinstance(step.options.source, list) else []
            types = {TYPES[type(option)] for option in options}
            return {"type": types.pop(), "enum": options} if len(types) == 1 and not step.options.reads else {}
        case ModelStep() | Human():
            return {"type": "string"} if step.schema is None else step.schema
        case Transform() if kind := step.value.compiled.type:
            return {"type": kind}
        case Wait():
            return {"type": "string"}
        case Loop():
            return {"type": "array"}
        case Parallel():
            return {"type": "object", "properties": {name: {} for name in step.branches}}
        case SubWorkflow():
            public = [name for name in [*step.flow.variables, "result"] if not name.startswith("_")]
            names = public if step.flow.outputs is None else step.flow.outputs
            return {"type": "object", "properties": {name: {} for name in names}}
    return {}
