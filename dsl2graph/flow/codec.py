"""Flows and their parts as JSON data, for stores and workers.

The data is `{"version": 2, "objects": [[class name, fields], ...]}`. Each object comes after those that it holds, so a
shared sub-workflow is written once. Within a field, `{"at": n}` is object n, `{"tuple": [...]}` is a tuple and
`{"map": {...}}` is a mapping.

A new class needs nothing here, nor does a new field whose default is right for flows that are already stored. For any
other change to the stored classes, add a function to `UPGRADES`, which raises the version.
"""

from dataclasses import fields, is_dataclass
from typing import Any

from dsl2graph.core.cron import Schedule
from dsl2graph.core.policy import Budget, ModelChoice, Policy
from dsl2graph.errors import SetupError
from dsl2graph.flow.steps import STEP_KINDS, AgentDefinition, Body, Example, Flow
from dsl2graph.flow.template import Template
from dsl2graph.flow.upgrades import UPGRADES
from dsl2graph.language.source import Place, Source

VERSION = len(UPGRADES) + 1
STORED_CLASSES: dict[str, Any] = {
    each.__name__: each
    for each in [
        Flow,
        Body,
        AgentDefinition,
        Example,
        Template,
        Place,
        Source,
        ModelChoice,
        Policy,
        Budget,
        Schedule,
        *STEP_KINDS.values(),
    ]
}


def encode(part: Any) -> dict[str, Any]:
    """`part` is a flow, or anything in one, such as a step."""
    table: list[Any] = []
    rows: dict[int, int] = {}

    def data(value: Any) -> Any:
        if value is None or isinstance(value, str | int | float):
            return value
        if not is_dataclass(value):
            if isinstance(value, dict):
                return {"map": dict(zip(value, map(data, value.values()), strict=True))}
            return {"tuple": list(map(data, value))} if isinstance(value, tuple) else list(map(data, value))
        if id(value) not in rows:
            table.append([type(value).__name__, {each.name: data(getattr(value, each.name)) for each in fields(value)}])
            rows[id(value)] = len(table) - 1
        return {"at": rows[id(value)]}

    data(part)
    return {"version": VERSION, "objects": table}


def decode(stored: dict[str, Any] | list[Any]) -> Any:
    """Reads what this release or an earlier one encoded. Raises SetupError for what needs a later one."""
    made: list[Any] = []

    def value(data: Any) -> Any:
        match data:
            case {"at": row}:
                return made[row]
            case {"tuple": items}:
                return tuple(map(value, items))
            case {"map": entries}:
                return dict(zip(entries, map(value, entries.values()), strict=True))
        return list(map(value, data)) if isinstance(data, list) else data

    for class_name, given in _upgraded(stored):
        if class_name not in STORED_CLASSES:
            raise _too_new(f"it has a `{class_name}`")
        if unknown := given.keys() - STORED_CLASSES[class_name].__dataclass_fields__.keys():
            raise _too_new(f"its `{class_name}` has `{min(unknown)}`")
        made.append(STORED_CLASSES[class_name](**{name: value(data) for name, data in given.items()}))
    return made[-1]


def _upgraded(stored: dict[str, Any] | list[Any]) -> list[Any]:
    """The objects, as the current version has them. Version 1 was the bare list."""
    version, objects = (1, stored) if isinstance(stored, list) else (stored["version"], stored.get("objects", []))
    if version > VERSION:
        raise _too_new(f"its format is {version}, and this one reads up to {VERSION}")
    for upgrade in UPGRADES[version - 1 :]:
        objects = [[class_name, upgrade(class_name, given)] for class_name, given in objects]
    return objects


def _too_new(sign: str) -> SetupError:
    return SetupError(f"this workflow was compiled by a newer dsl2graph ({sign}); upgrade dsl2graph to run it")
