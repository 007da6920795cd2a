"""Each control of a form: how a written value shows in it, and what an entry in it is written as.

A value that a control could not give back whole is shown as JSON instead.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from dsl2graph.core.values import Mismatch, Schema, conform, to_number, to_text
from dsl2graph.language.keys import TYPE_NAMES, as_written

# Each test in words, and as an expression of a value `a` and what it is compared with, `b`.
TESTS = {
    "is no": "not {a}",
    "is empty": "len({a}) == 0",
    "is not empty": "len({a}) > 0",
    "is": "{a} == {b}",
    "is not": "{a} != {b}",
    "is more than": "{a} > {b}",
    "is at least": "{a} >= {b}",
    "is less than": "{a} < {b}",
    "is at most": "{a} <= {b}",
    "contains": "{b} in {a}",
    "is yes": "{a}",
}
ANSWERS = {"string": "Text", "boolean": "Yes or no", "number": "A number", "integer": "A whole number"}
ANSWERS |= {"choice": "One of a few choices", "array": "A list", "object": "Several fields", "file": "A file"}

_NAME = r"(?!true\b|false\b)[^\W\d][\w.]*"
_OPERANDS = {"a": f"(?P<a>{_NAME})", "b": rf"""(?P<b>{_NAME}|-?\d+(?:\.\d+)?|'[^'\\{{]*'|"[^"\\{{]*")"""}
_LONE_TAG = re.compile(r"\{\{((?!\{\{).)*\}\}")


def control_for(schema: Schema, value: Any) -> str:
    """The control for a parameter."""
    kind = schema.get("type")
    if kind == "string" and not isinstance(value, dict | list):
        return "text"
    if kind == "array" or isinstance(value, list):
        return "lines" if value is None or _lines(shown("lines", value), value) == value else "data"
    if kind == "object" or isinstance(value, dict):
        return "pairs" if value is None or _pairs(shown("pairs", value), value) == value else "data"
    return "data"


def shown(control: str, value: Any) -> Any:
    match control, value:
        case "lines", list():
            return "\n".join(map(to_text, value))
        case "pairs", dict():
            return "\n".join(f"{name}: {to_text(item)}" for name, item in value.items())
        case "checks", _:
            return value if isinstance(value, list) else [to_text(value)] * (value is not None)
        case "choice", _:
            return value
        case "fields", _:
            return [_row(name, field) for name, field in _fields_of(value).items()]
        case "test", _:
            return {"formula": to_text(value), **_test_parts(to_text(value))}
    return to_text(as_written(value))


def written(control: str, entered: Any, old: Any) -> Any:
    """None where the key should go."""
    return None if entered in ("", None) else _WRITERS.get(control, lambda entered, _: entered)(entered, old)


def _data(text: str, old: Any = None) -> Any:
    if isinstance(old, str) and _data(old) != old:  # it was quoted to be text, such as a postcode
        return text
    with suppress(ValueError, RecursionError):
        json.dumps(value := json.loads(text), allow_nan=False)
        return text if value is None or isinstance(value, str) else value
    return text


def _lines(text: str, old: Any) -> Any:
    if _LONE_TAG.fullmatch(text.strip()) and not isinstance(old, list):
        return text.strip()
    kept = {to_text(item): item for item in old} if isinstance(old, list) else {}
    return [kept.get(line, line) for line in _filled(text)] or None


def _pairs(text: str, old: Any) -> Any:
    if _LONE_TAG.fullmatch(text.strip()):
        return text.strip()
    pairs = [(name.strip(), item.strip()) for name, _, item in (line.partition(":") for line in _filled(text))]
    old = old if isinstance(old, dict) else {}
    kept = {(name, to_text(item)): item for name, item in old.items()}
    return {name: kept.get((name, item), _data(item, old.get(name))) for name, item in pairs} or None


def _filled(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]


def _test_parts(formula: str) -> dict[str, str]:
    formula = formula.strip()
    formula = formula[2:-2].strip() if _LONE_TAG.fullmatch(formula) else formula
    for words, form in TESTS.items():
        pattern = form.replace("(", r"\(").replace(")", r"\)").format(**_OPERANDS)
        if match := re.fullmatch(pattern, formula):
            other = match.groupdict().get("b", "")
            other = other[1:-1] if other[:1] in "'\"" else f"{{{{ {other} }}}}" if re.match(_NAME, other) else other
            return {"value": match["a"], "test": words, "other": other}
    return {}


def _test(entered: dict[str, Any], _: Any) -> str | None:
    """A formula as typed, or from its parts. `is_text` says that the value is text, however the other part looks."""
    if "formula" in entered:
        return str(entered["formula"])
    other = entered["other"].strip()
    if _LONE_TAG.fullmatch(other):
        other = other[2:-2].strip()
    else:
        other = repr(other if entered.get("is_text") or to_number(other) is None else to_number(other))
    return TESTS[entered["test"]].format(a=entered["value"], b=other)


def _fields_of(value: Any) -> dict[str, Any]:
    """Named fields as written, in any of their three forms."""
    if isinstance(value, list):
        fields = [each if isinstance(each, dict) else {"name": each} for each in value]
        return {to_text(each.get("name")): each for each in fields}
    if _is_json_schema(value):
        return _fields_of(value["properties"])
    return value if isinstance(value, dict) else {}


def _is_json_schema(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") == "object" and "properties" in value


def _type_name(keys: dict[str, Any]) -> str:
    """The type as written, without the null of `[string, "null"]`."""
    written = keys["type"] if isinstance(keys.get("type"), list) else [keys.get("type")]
    return next((str(each) for each in written if each not in (None, "null")), "")


def _row(name: str, field: Any) -> dict[str, str]:
    keys = field if isinstance(field, dict) else {"type": field}
    kind = "choice" if keys.get("enum") else TYPE_NAMES.get(_type_name(keys), "")
    texts = {key: to_text(as_written(keys.get(key))) for key in ("default", "description")}
    return {"was": name, "name": name, "kind": kind, "choices": shown("lines", keys.get("enum") or []), **texts}


def _field(row: dict[str, str], old: Any) -> Any:
    """Only what the row has changed is changed."""
    before, keys = _row("", old), dict(old) if isinstance(old, dict) else {"type": old} if old else {}
    changed = {key for key in ("kind", "choices", "default", "description") if row.get(key, before[key]) != before[key]}
    if "kind" in changed:
        of_the_old_type = "enum", "items", "properties", "minimum", "maximum", "pattern", "format"
        keys = {key: item for key, item in keys.items() if key not in of_the_old_type}
        keys["type"] = "string" if row["kind"] == "choice" else row["kind"]
    if row["kind"] == "choice" and changed & {"kind", "choices"}:
        keys["enum"] = _lines(row["choices"], keys.get("enum", []))
    if "description" in changed:
        keys["description"] = row["description"]
    if "default" in changed:
        keys["default"] = row["default"]
        with suppress(Mismatch):  # the checker says so
            keys["default"] = conform(row["default"], {"type": TYPE_NAMES.get(_type_name(keys))})
    if not changed:
        return old
    keys = {key: item for key, item in keys.items() if item not in ("", None) or key not in {*changed, "type", "enum"}}
    return keys["type"] if list(keys) == ["type"] and not isinstance(old, dict) else keys


def _fields(rows: list[dict[str, str]], old: Any) -> Any:
    before = _fields_of(old)
    rows = [row for row in rows if row["name"].strip()]
    fields = {
        row["name"].strip(): _field(row, before.get(row["name"].strip(), before.get(row.get("was", ""))))
        for row in rows
    }
    if isinstance(old, list):
        named = [(each if isinstance(each, dict) else {"type": each}) | {"name": name} for name, each in fields.items()]
        return [
            each["name"] if len(each) == 1 and each["name"] in old else {"name": ""} | each for each in named
        ] or None
    if _is_json_schema(old):
        names = {row.get("was"): row["name"].strip() for row in rows}
        required = (
            [names[name] for name in old["required"] if name in names]
            if isinstance(old.get("required"), list)
            else None
        )
        return (
            old
            | {"properties": _fields(rows, old["properties"]) or {}}
            | ({"required": required} if required is not None else {})
        )
    return fields or None


def _has_fields(schema: Any) -> bool:
    is_one = isinstance(schema, dict) and (
        isinstance(schema.get("type"), str | list) or isinstance(schema.get("enum"), list)
    )
    return _is_json_schema(schema) or (isinstance(schema, dict | list) and not is_one)


def shown_answer(schema: Any, options: Any) -> dict[str, Any]:
    if options:
        return {"kind": "choice", "choices": shown("lines", options), "rows": []}
    if _has_fields(schema):
        return {"kind": "object", "choices": "", "rows": shown("fields", schema)}
    row = _row("", schema)
    return {"kind": row["kind"] or "string", "choices": row["choices"], "rows": []}


def written_answer(entered: dict[str, Any], schema: Any, options: Any, is_question: bool) -> tuple[Any, Any]:
    """The `output_schema` and the `options`."""
    if entered["kind"] == "choice" and is_question and not _row("", schema)["choices"]:
        return None, _lines(entered["choices"], options)
    if entered["kind"] == "object":
        return _fields(entered["rows"], schema if _has_fields(schema) else None), None
    if entered["kind"] == "string":
        return None, None
    return _field(
        {"kind": entered["kind"], "choices": entered["choices"]}, None if _has_fields(schema) else schema
    ), None


_WRITERS: dict[str, Callable[[Any, Any], Any]] = {
    "data": _data,
    "number": lambda text, _: text if to_number(text) is None else to_number(text),
    "lines": _lines,
    "pairs": _pairs,
    "checks": lambda names, _: names or None,
    "test": _test,
    "fields": _fields,
}
