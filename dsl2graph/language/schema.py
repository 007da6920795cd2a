"""The JSON Schema of a workflow file, for editors."""

from typing import Any

from dsl2graph.core.durations import DURATION
from dsl2graph.core.policy import RESERVED_OPTIONS
from dsl2graph.core.values import Schema
from dsl2graph.language import keys as k

_SCALARS = ["string", "number", "boolean"]


def json_schema() -> Schema:
    """`$defs` has `KIND_step` for each step kind. Each other spelling names the first in `x-spelling-of`."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "dsl2graph workflow",
        **_object(k.WorkflowKeys, ("name", "id")),
        "$defs": {f"{kind}_step": _step(kind) for kind in k.KINDS} | _parts(),
    }


def _step(kind: str) -> Schema:
    model, _ = k.KINDS[kind]
    needs = {"transform": ("value", "transform_expr"), "loop": k.LOOP_DRIVERS, "human": ("type", "options")}
    needs["agent"] = k.PROMPT_KEYS
    return {"title": f"{kind} step", **_object(model, *filter(None, [needs.get(kind)]))}


def _parts() -> dict[str, Schema]:
    """The values that have readers of their own. A key whose value is null counts as left out."""
    null, name = {"type": "null"}, {"type": _SCALARS}
    listed_step = _ref("step") | {"required": ["id"]}
    target = {"anyOf": [name | {"description": "A step's id, `end`, `break` or `continue`."}, listed_step]}
    named_field = {"anyOf": [name, _object(k.NamedFieldKeys)]}
    return {
        "step": {"anyOf": [_ref(f"{kind}_step") for kind in k.KINDS]},
        "nodes": {"anyOf": [_list(listed_step) | {"minItems": 1}, _mapping(_ref("step")) | {"minProperties": 1}]},
        "arm": {"anyOf": [target, _list(target), null]},
        "on_success": {"anyOf": [_object(k.SuccessKeys), null]},
        "type_name": {"enum": [*k.TYPE_NAMES, None]},
        "type": {"anyOf": [_ref("type_name"), _type_or_null()]},
        "field": {"anyOf": [_ref("type_name"), _object(k.FieldKeys)]},
        "fields": {"anyOf": [_mapping(_ref("field")), _list(named_field), null]},
        "inputs": {"anyOf": [_ref("fields"), _object(k.FieldKeys, ("properties",))]},
        "output_schema": {"anyOf": [_ref("field"), _ref("fields")]},
        "required": {"anyOf": [_ref("flag"), _list(name)]},
        "outputs": {"anyOf": [_list(named_field), {"type": "object"}, name, null]},
        "agents": {"anyOf": [_mapping({"anyOf": [_object(k.AgentKeys), null]}), null]},
        "settings": {"anyOf": [_object(k.SettingsKeys), null]},
        "schedule": {"anyOf": [{"type": "string"}, _object(k.ScheduleKeys), null]},
        "chat": {"anyOf": [_ref("flag"), _object(k.ChatKeys)]},
        "history": {"anyOf": [_ref("flag"), {"type": "integer", "minimum": 0, "maximum": k.MOST_TURNS}]},
        "budget": {"anyOf": [_object(k.BudgetKeys, ("usd", "tokens")), null]},
        "model": {"anyOf": [{"type": "string"}, _model(), null]},
        "examples": {"anyOf": [_list(_object(k.ExampleKeys)), null]},
        "names": {"anyOf": [_list(name), {"type": "string"}]},
        "options": {"type": ["array", "string", "null"], "minItems": 1, "pattern": r"^\{\{"},
        "flag": {"enum": [True, False, "yes", "no", None]},
        "duration": {"type": ["number", "string"], "minimum": 0, "pattern": f"^{DURATION.pattern}$"},
    }


def _type_or_null() -> Schema:
    nulls = ["null", None]
    has_both = [{"contains": {"enum": nulls}}, {"contains": {"enum": [*k.TYPE_NAMES]}}]
    return {"type": "array", "maxItems": 2, "allOf": has_both}


def _model() -> Schema:
    schema = _object(k.ModelKeys)
    schema["properties"]["options"]["propertyNames"] = {"not": {"enum": sorted(RESERVED_OPTIONS)}}
    return schema


def _object(model: type[k.Keys], *one_of_each: tuple[str, ...]) -> Schema:
    made = model.model_json_schema()
    required, properties = made.get("required", []), {}
    for key, field in made["properties"].items():
        properties[key] = _resolved(field, may_be_null=key not in required)
        for other in _spellings(key)[1:]:
            said = f"{field['description']} Another spelling of `{key}`."
            properties[other] = properties[key] | {"description": said, "x-spelling-of": key}
    schema: Schema = {"description": made["description"]} if "description" in made else {}
    schema |= {"type": "object", "properties": properties, "additionalProperties": False}
    if groups := [*((key,) for key in required), *one_of_each]:
        schema["allOf"] = [{"anyOf": [{"required": [s]} for key in keys for s in _spellings(key)]} for keys in groups]
    return schema


def _resolved(field: Schema, may_be_null: bool) -> Schema:
    """Pydantic's schema of one key, without its titles and with each `part` as a reference."""
    inner: Schema = field.get("anyOf", [{}])[0] | field
    inner = {key: value for key, value in inner.items() if key not in ("anyOf", "title")}
    if inner.get("default") in (None, "", {}):
        inner.pop("default", None)
    for key in {"items", "additionalProperties"} & inner.keys():
        inner[key] = _resolved(inner[key], may_be_null=False) if isinstance(inner[key], dict) else inner[key]
    if "const" in inner:
        inner["enum"] = [inner.pop("const")]
    if part := inner.pop("part", None):
        said = {key: inner[key] for key in ("description", "default") if key in inner}
        takes_null = may_be_null and part in ("names", "duration")
        return ({"anyOf": [_ref(part), {"type": "null"}]} if takes_null else _ref(part)) | said
    if may_be_null and "type" in inner:
        inner["type"] = [*(inner["type"] if isinstance(inner["type"], list) else [inner["type"]]), "null"]
        inner |= {"enum": [*inner["enum"], None]} if "enum" in inner else {}
    return inner


def _spellings(key: str) -> list[str]:
    return [key, *(other for other, first in k.SPELLINGS.items() if first == key)]


def _ref(name: str) -> dict[str, Any]:
    return {"$ref": f"#/$defs/{name}"}


def _list(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def _mapping(value: Schema) -> Schema:
    return {"type": "object", "additionalProperties": value}
