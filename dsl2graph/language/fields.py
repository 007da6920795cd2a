"""Fields, as inputs and answers declare them, turned into JSON Schema."""

import math
from typing import Any

from dsl2graph.core import limits, patterns
from dsl2graph.core.given_files import FILE
from dsl2graph.core.values import (
    BOOLEAN_WORDS,
    TYPE_WORDS,
    TYPES,
    Mismatch,
    Schema,
    allows_null,
    brief,
    conform,
    main_type,
    to_data,
)
from dsl2graph.errors import suggest
from dsl2graph.language.document import Node
from dsl2graph.language.keys import TYPE_NAMES, FieldKeys, NamedFieldKeys, as_written, key_names
from dsl2graph.language.reader import read, wrong_type
from dsl2graph.language.source import Problem, error

_OTHER_KEYWORDS = {"$schema", "additionalProperties", "examples", "format", "pattern", "title"} | {
    bound + what for bound in ("min", "max") for what in ("imum", "Items", "Length")
}
# The keys that narrow a type, each with the types that it is for. With no `type`, a field has the first.
_NARROWING_KEYS = {
    **dict.fromkeys(["minimum", "maximum"], ("number", "integer")),
    **dict.fromkeys(["pattern", "format"], ("string",)),
}


def input_schema(node: Node, problems: list[Problem]) -> Schema:
    """Named fields, or a plain JSON Schema of an object."""
    if is_json_schema(node.value):
        schema = _field(node, FieldKeys, problems, 0)
        return {"type": "object", "properties": schema.get("properties", {}), "required": schema.get("required", [])}
    return object_schema(node, problems)


def answer_schema(node: Node, problems: list[Problem], depth: int = 0, templates: bool = False) -> Schema:
    """One field if it is a type name, or has only field keys and a type among them; otherwise named fields.

    With `templates`, a default that is one is left as written.
    """
    value = node.value
    if isinstance(value, list) or (isinstance(value, dict) and not is_one_field(value)):
        return object_schema(node, problems, depth, templates)
    return _field(node, FieldKeys, problems, depth, templates)


def object_schema(node: Node, problems: list[Problem], depth: int = 0, templates: bool = False) -> Schema:
    """Named fields, from a mapping or from a list of fields with `name`."""
    fields: dict[str, Schema] = {}
    if isinstance(node.value, dict):
        fields = {name: _field(child, FieldKeys, problems, depth + 1, templates) for name, child in node.items()}
    elif not isinstance(node.value, list):
        problems.append(wrong_type(node, f"`{node.place.path[-1]}`", "a list or a mapping of fields"))
    else:
        for entry in node.entries():
            is_name = isinstance(entry.value, str)
            field = {} if is_name else _field(entry, NamedFieldKeys, problems, depth + 1, templates)
            name = entry.value if is_name else isinstance(entry.value, dict) and as_written(entry.value.get("name"))
            if isinstance(name, str) and name in fields:
                problems.append(error("duplicate-key", entry.place, f"`{name}` is declared twice", "keep one"))
            elif isinstance(name, str):
                fields[name] = field
    return {"type": "object", "properties": fields, "required": [n for n, f in fields.items() if "default" not in f]}


def has_tags(value: Any) -> bool:
    """Whether any text within it is a template."""
    if isinstance(value, list | dict):
        return any(map(has_tags, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and ("{{" in value or "{%" in value)


def is_json_schema(value: Any) -> bool:
    """Whether named fields are wrapped as JSON Schema does it."""
    return isinstance(value, dict) and value.get("type") == "object" and "properties" in value and is_one_field(value)


def is_one_field(value: dict[str, Any]) -> bool:
    """Whether a mapping has the keys of one field, and not the names of several."""
    typed = isinstance(value.get("type"), str | list) or ("type" not in value and isinstance(value.get("enum"), list))
    # `pattern: string` is a field called pattern. Otherwise JSON Schema's keywords are keys, even those that are then
    # refused, which is clearer than taking them for fields of unknown types.
    if any(_looks_like_field(value[key]) for key in _OTHER_KEYWORDS & value.keys()):
        return False
    return typed and value.keys() - _OTHER_KEYWORDS <= set(key_names(FieldKeys))


def _looks_like_field(value: Any) -> bool:
    return value is None or isinstance(value, dict) or (isinstance(value, str) and value in TYPE_NAMES)


def _field(node: Node, model: type[FieldKeys], problems: list[Problem], depth: int, templates: bool = False) -> Schema:
    if depth > limits.NESTING:
        problems.append(error("too-large", node.place, f"fields nest more than {limits.NESTING} levels deep"))
        return {}
    if node.value is None or isinstance(node.value, str):
        return _typed(node, problems) if node.value else {}
    keys, nodes = read(model, node, "a field", problems)
    if not keys:
        return {}
    schema = _typed(nodes["type"], problems) if "type" in nodes else {}
    if "properties" in nodes:
        schema = object_schema(nodes["properties"], problems, depth, templates) | schema
    if "items" in nodes:
        schema = {"type": "array", "items": answer_schema(nodes["items"], problems, depth + 1)} | schema
    if keys.description:
        schema["description"] = keys.description
    _narrow(schema, keys, nodes, problems)
    if keys.enum:
        schema["enum"] = [_fitted(option, schema, "an `enum` value", problems) for option in nodes["enum"].entries()]
        if len(types := {TYPES[type(option)] for option in schema["enum"]}) == 1:
            schema.setdefault("type", types.pop())
        if allows_null(schema) and None not in schema["enum"]:  # or else JSON Schema would refuse null after all
            schema["enum"].append(None)
    if templates and has_tags(keys.default):
        schema["default"] = to_data(keys.default)
    elif "default" in nodes:
        schema["default"] = None if keys.default is None else _fitted(nodes["default"], schema, "`default`", problems)
    if isinstance(keys.required, list):
        _require_only(nodes["required"], schema, problems)
    elif "required" in nodes:
        if (required := BOOLEAN_WORDS.get(str(keys.required).lower())) is None:
            problems.append(wrong_type(nodes["required"], "`required`", "true or false"))
        elif not required:
            schema.setdefault("default", None)
    return schema


def _narrow(schema: Schema, keys: FieldKeys, nodes: dict[str, Node], problems: list[Problem]) -> None:
    for key in [key for key in _NARROWING_KEYS if key in nodes]:
        types, value = _NARROWING_KEYS[key], getattr(keys, key)
        schema.setdefault("type", types[0])
        if (kind := main_type(schema) or "") in types:
            # The reader's float would round a long whole number.
            schema[key] = to_data(nodes[key].value) if isinstance(nodes[key].value, int) and kind != "string" else value
        else:
            message = f"`{key}` is for {TYPE_WORDS[types[0]]}, and this field is {TYPE_WORDS[kind]}"
            hint = "for each item, put it under `items`" if kind == "array" else f"write `type: {types[0]}`"
            problems.append(error("misplaced-key", nodes[key].key_place, message, hint))
    if "minimum" in schema and "maximum" in schema:
        low, high = schema["minimum"], schema["maximum"]
        if low > high or (main_type(schema) == "integer" and math.ceil(low) > high):
            message = f"nothing fits between `minimum` {brief(low)} and `maximum` {brief(high)}"
            problems.append(error("conflicting-keys", nodes["minimum"].place, message, "swap them" * (low > high)))
            del schema["minimum"], schema["maximum"]
    if "pattern" in schema:
        try:
            patterns.compiled(schema["pattern"])
        except patterns.BadPattern as bad:
            problems.append(error("bad-pattern", nodes["pattern"].place, bad.message, bad.hint))
            del schema["pattern"]


def _typed(node: Node, problems: list[Problem]) -> Schema:
    if isinstance(node.value, list) and len(node.value) == 2:
        others = [each for each in node.entries() if each.value not in (None, "null")]
        if len(others) == 1 and isinstance(others[0].value, str):
            schema = _typed(others[0], problems)
            return schema and schema | {"type": [schema["type"], "null"]}
    if isinstance(node.value, str) and node.value in TYPE_NAMES:
        return dict(FILE) if node.value == "file" else {"type": TYPE_NAMES[node.value]}
    written, types = str(node.value), dict.fromkeys(TYPE_NAMES.values())
    hint = "did you mean `string`?" if written == "text" else suggest(written, types)
    if written == "date":
        hint = "write `{type: string, format: date}`"
    elif isinstance(node.value, list) and len(node.value) > 1:
        hint = 'a field has one type, or one and null, as in `[string, "null"]`'
    elif "[" in written:
        hint = "for a list of one type, write `{type: array, items: string}`"
    problems.append(error("unknown-type", node.place, f"there is no type {brief(node.value)}", hint))
    return {}


def _fitted(node: Node, schema: Schema, what: str, problems: list[Problem]) -> Any:
    value = as_written(node.value) if main_type(schema) == "string" else node.value
    try:
        return conform(to_data(value), schema, what)
    except Mismatch as mismatch:
        problems.append(error("wrong-type", node.place, str(mismatch)))
        return None


def _require_only(names: Node, schema: Schema, problems: list[Problem]) -> None:
    """JSON Schema's own form of `required`."""
    fields = schema.setdefault("properties", {})
    schema["required"] = [str(as_written(name)) for name in names.value]
    for name, entry in zip(schema["required"], names.entries(), strict=True):
        if name not in fields:
            problems.append(error("unknown-field", entry.place, f"there is no field `{name}`", suggest(name, fields)))
    for name in fields.keys() - schema["required"]:
        fields[name].setdefault("default", None)
