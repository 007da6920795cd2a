"""The form of a step, or of the workflow, as data that the page only has to show."""

import pathlib
from collections.abc import Iterator
from functools import cache
from typing import Any

from dsl2graph.apps.editor import controls, labels
from dsl2graph.apps.editor.approvals import carried_with
from dsl2graph.apps.editor.outline import BLOCK_KEYS, EXPRESSION_KEYS, Outline
from dsl2graph.apps.editor.variables import variables_at
from dsl2graph.core.values import Schema, to_text
from dsl2graph.display.looks import look_of
from dsl2graph.flow.drafts import ERROR_WORDS
from dsl2graph.flow.steps import Flow, SubWorkflow
from dsl2graph.language.keys import LOOP_DRIVERS
from dsl2graph.language.schema import json_schema
from dsl2graph.language.source import Path
from dsl2graph.tools import ToolRegistry

Field = dict[str, Any]

_UNSHOWN = "id", "type", "llm", "on_success", "options"  # `options` is a kind of answer
_TEMPLATES = "prompt", "system"
_TESTS = "condition", "while", "until"


@cache
def keys_of(kind: str) -> dict[str, Schema]:
    """The schema of each key of a step, in the order of its form."""
    properties = json_schema()["$defs"][f"{kind}_step"]["properties"]
    order = list(labels.KEYS)
    keys = [key for key, schema in properties.items() if "x-spelling-of" not in schema and key not in _UNSHOWN]
    unlisted = [key for key in keys if key not in order]
    return {key: properties[key] for key in sorted(keys, key=[*unlisted, *order].index)}


class Form:
    def __init__(self, outline: Outline, flow: Flow, tools: ToolRegistry, step: str | None) -> None:
        self.outline, self.flow, self.tools = outline, flow, tools
        self.step = step if step in outline.drafts and isinstance(outline.drafts[step].node.value, dict) else None
        self.kind = self.step and outline.drafts[self.step].kind
        self.variables = variables_at(flow, self.step)

    def as_data(self) -> dict[str, Any]:
        step, outline = self.step, self.outline
        kind = look_of(outline.drafts[step].step_class.kind).label if step else "Workflow"
        inside = carried_with(outline, step) if step else []
        return {
            "step": step,
            "title": outline.title(step) if step else self.flow.name,
            "kind": self.kind,
            "kind_name": kind,
            "fields": list(self._step_fields() if step else self._workflow_fields()),
            "variables": self.variables,
            "inside": inside[1:],
            "can_follow": step is None or self._can_follow(step),
            "spots": [spot for other in outline.drafts if step and other not in inside for spot in self._spots(other)],
        }

    def _value(self, path: Path) -> Any:
        return self.outline.script.get(self.outline.place(self.step, path))

    def _field(self, path: Path, control: str, label: str, help: str = "", **more: Any) -> Field:
        value = more.pop("value") if "value" in more else controls.shown(control, self._value(path))
        said = {"path": path, "control": control, "label": label, "help": help, "value": value}
        return said | {"place": self.outline.place(self.step, path)} | more

    def _workflow_fields(self) -> Iterator[Field]:
        yield self._field(("name",), "line", "Title")
        yield self._field(("description",), "prose", "What it does")
        yield self._field(("inputs",), "fields", "Inputs", "What each run is given.", has_defaults=True)
        outputs = self._value(("outputs",))
        if "output_key" in self.outline.keys:
            yield self._field(("output_key",), "expression", "Result")
        elif isinstance(outputs, dict):
            for name, value in outputs.items():
                yield self._field(
                    ("outputs", name), controls.control_for({}, value), f"Result: {name}", can_remove=True
                )
            yield self._field(("outputs",), "another", "Add a result, named", value=None)
        elif all(isinstance(each, str) for each in controls.shown("checks", outputs)):
            names = _options([*controls.shown("checks", outputs), *self.flow.variables])
            yield self._field(("outputs",), "checks", "Results", "With none ticked, a run gives all.", options=names)
        starts = [each for each in self.outline.drafts if not self.outline.block(each)]
        yield self._field(("entry_step",), "choice", "Start at", options=self._targets(starts), empty="The first step")
        for name, agent in self.flow.agents.items():
            section, path = {"section": f"Agent {name}"}, ("agents", name)
            yield self._field((*path, "description"), "prose", "What it does", "Other agents read this.", **section)
            given = [key for key in ("system_file", "examples", "model") if self._value((*path, key)) is not None]
            for key in given if "system_file" in given else ["system", *given]:
                control = _control(key, {}, self._value((*path, key)))
                yield self._field((*path, key), control, *labels.KEYS[key], **section)
            yield self._field(
                (*path, "tools"), "checks", *labels.KEYS["tools"], options=self._offer(agent.tools, name), **section
            )

    def _step_fields(self) -> Iterator[Field]:
        order = list(labels.KEYS)
        rare = order[order.index(labels.FIRST_RARE_KEY) :]
        for key, schema in keys_of(self.kind).items() if self.kind else ():
            unlisted = key.replace("_", " ").capitalize(), schema["description"]
            label, help = labels.KEYS.get(f"{self.kind}.{key}") or labels.KEYS.get(key, unlisted)
            is_rare = key in rare or (key == "then" and not self._links_on())
            is_set = self._value((key,)) is not None
            section = "More options" if is_rare else None
            if is_set or self._applies(key):
                yield from (
                    each | {"section": section, "is_set": is_set} for each in self._fields(key, schema, label, help)
                )

    def _has_output(self) -> bool:
        return self.outline.draft(str(self.step)).step_class.has_output

    def _links_on(self) -> bool:
        return self.outline.is_mapping and self._has_output()

    def _applies(self, key: str) -> bool:
        """Whether a key that is not set could be."""
        nodes = self.outline.nodes(self.step)
        driver = next((each for each in LOOP_DRIVERS if each in nodes), "over")
        return {
            **{each: each == driver for each in LOOP_DRIVERS},
            **dict.fromkeys(["item_var", "concurrency"], driver == "over"),
            **dict.fromkeys(["store_to", "append_to"], self._has_output()),
            "value": "transform_expr" not in nodes,
            **{key: f"{key}_file" not in nodes for key in _TEMPLATES},
            **dict.fromkeys(["transform_expr", "prompt_file", "system_file"], False),
            "agent_id": bool(self.flow.agents),
        }.get(key, True)

    def _fields(self, key: str, schema: Schema, label: str, help: str) -> Iterator[Field]:
        path, value = (key,), self._value((key,))
        if key in LOOP_DRIVERS:
            drivers = [{"value": name, "label": words} for name, words in labels.DRIVERS.items()]
            yield self._field(path, "driver", "Repeat", value=key, options=drivers, place=None)
        if key == "params":
            yield from self._parameters(label, help)
        elif key == "cases":
            for case in value if isinstance(value, dict) else ():
                yield self._arm((key, case), f"If it is “{case}”") | {"can_remove": True}
            switch = to_text(self._value(("switch",))).strip("{} ")
            known = [
                each for variable in self.variables if variable["expression"] == switch for each in variable["choices"]
            ]
            yield self._field(
                path, "another", label, value=None, hints=[each for each in known if to_text(each) not in (value or ())]
            )
        elif key == "branches":
            count = len(value) if isinstance(value, list) else 0
            yield from (
                self._arm((key, n), f"Branch {n + 1}" if n < count else "Another branch") for n in range(count + 1)
            )
        elif schema.get("$ref", "").endswith("/arm"):
            yield self._arm(path, label)
        elif key == "output_schema":
            yield self._field(path, "answer", label, value=controls.shown_answer(value, self._value(("options",))))
        elif key == "tool":
            spec, names = self.tools.get(to_text(value)), _options(sorted(self.tools.names()))
            yield self._field(
                path, "choice", label, spec.description.partition("\n\n")[0] if spec else "", options=names
            )
        elif key == "tools":
            yield self._field(path, "checks", label, options=self._offer(controls.shown("checks", value)))
        elif key == "workflow":
            own = pathlib.Path(self.flow.source.file)
            others = [
                each.name for each in sorted(own.parent.glob("*.y*ml")) if each != own and ".test." not in each.name
            ]
            yield self._field(path, "line", label, help, hints=others)
        elif key == "agent_id":
            yield self._field(path, "choice", label, help, options=_options(list(self.flow.agents)), empty="None")
        else:
            yield self._field(path, _control(key, schema, value), label, help, example=to_text(schema.get("default")))

    def _offer(self, chosen: Any, asker: str = "") -> list[dict[str, Any]]:
        return _options(sorted({*map(to_text, chosen), *self.tools.names(), *self.flow.agents.keys() - {asker}}))

    def _parameters(self, label: str, help: str) -> Iterator[Field]:
        given = self._value(("params",))
        called = [
            each.flow.inputs
            for each in self.flow.body.all_steps
            if each.id == self.step and isinstance(each, SubWorkflow)
        ]
        spec = self.tools.get(to_text(self._value(("tool",))))
        schema = spec.parameters if spec else called[0] if called else None
        if schema is None or not isinstance(given, dict | None):
            yield self._field(("params",), controls.control_for({"type": "object"}, given), label, help)
            return
        declared = schema.get("properties", {})
        for name in {**declared, **(given or {})}:
            own = declared[name] if isinstance(declared.get(name), dict) else {}
            own = next((each for each in own.get("anyOf", ()) if each.get("type") != "null"), {}) | own
            value, options = (given or {}).get(name), self._choices(own)
            is_choice = options and value in [None, *(each["value"] for each in options)]
            control = "choice" if is_choice else controls.control_for(own, value)
            how = {"lines": "One on each line.", "pairs": help}.get(control, "")
            yield self._field(
                ("params", name),
                control,
                name.replace("_", " ").capitalize(),
                f"{own.get('description', '')} {how}".strip(),
                options=options,
                empty="Not set",
                example=to_text(own.get("default")),
                is_optional=name not in schema.get("required", ()),
            )

    def _choices(self, schema: Schema) -> list[dict[str, Any]]:
        """Where a parameter has few values: those, and whatever could hold one."""
        if not (values := schema.get("enum") or [True, False] * (schema.get("type") == "boolean")):
            return []
        fitting = [each for each in self.variables if each["type"] in (None, schema.get("type"))]
        return _options(values) + [each | {"value": f"{{{{ {each['expression']} }}}}"} for each in fitting]

    def _arm(self, path: Path, label: str) -> Field:
        outline, key, step, place = self.outline, path[0], str(self.step), self.outline.place(self.step, path)
        entries = [
            {
                "id": each.id,
                "title": outline.title(each.id) if each.id in outline.drafts else each.id,
                "is_fixed": each.in_place or key in BLOCK_KEYS,
            }
            for each in reversed(outline.mentions)
            if each.arm == place
        ]
        words = outline.exits(step)
        if key == "on_error":
            words += ["retry", "ignore"] if "retries" in keys_of(str(self.kind)) else ["ignore"]
            entries += [{"id": word} for word in ERROR_WORDS[1:] if word == self._value(path)]
        is_free = outline.is_mapping and not outline.block(step)
        near = [each for each in outline.drafts if each != step and outline.block(each) == outline.block(step)]
        near += [
            each
            for each in outline.drafts
            if outline.is_mapping and not is_free and each not in [step, *near] and not outline.naming(each)
        ]
        has_next = not outline.is_mapping or outline.block(step) or (key != "then" and outline.draft(step).then)
        empty = {"on_error": "Stop the run", "on_timeout": "The same as any failure"}.get(str(key))
        return self._field(
            path,
            "arm",
            label,
            value=entries,
            options=[]
            if key in BLOCK_KEYS
            else self._targets(near) + [{"value": w, "label": labels.TARGETS[w]} for w in words],
            empty=empty or ("Carry on with the next step" if has_next else "Nothing: the run ends"),
            takes_more=not entries
            or (not outline.is_mapping and key != "then" and entries[-1]["id"] not in labels.TARGETS),
            takes_new=key != "then",
        )

    def _targets(self, steps: list[str]) -> list[dict[str, Any]]:
        return [{"value": each, "label": self.outline.title(each)} for each in steps]

    def _can_follow(self, step: str) -> bool:
        """In a mapping, nothing follows a step that chooses: its arms say where the run goes."""
        outline = self.outline
        return not outline.is_mapping or bool(outline.home(step)) or outline.drafts[step].step_class.has_output

    def _spots(self, step: str) -> Iterator[dict[str, Any]]:
        """Where another step could move to, by this one."""
        draft, title = self.outline.drafts[step], self.outline.title(step)
        if not draft.kind:
            return
        arms: dict[Path, str] = {
            (key,): labels.KEYS[key][0].lower()
            for key in ("on_true", "on_false", "default", "body")
            if key in keys_of(draft.kind)
        }
        arms |= {("cases", label[5:]): f"if it is “{label[5:]}”" for label in draft.arms if label.startswith("case ")}
        if draft.kind == "parallel":
            arms |= {("branches", n): f"branch {n + 1}" for n in range(len(draft.members))}
            arms["branches", len(draft.members)] = "a new branch"
        yield from ({"step": step, "arm": arm, "label": f"In {title}: {words}"} for arm, words in arms.items())
        if self._can_follow(step):
            yield {"step": step, "arm": (), "label": f"After {title}"}


def _control(key: str, schema: Schema, value: Any) -> str:
    if key == "examples":
        return "data"
    if key == "attach":
        return controls.control_for({"type": "array"}, value)
    if key == "value" or (value and isinstance(value, dict | list)):
        return controls.control_for({}, value)
    if key in EXPRESSION_KEYS:
        return "test" if key in _TESTS else "expression"
    if key in _TEMPLATES:
        return "text"
    return (
        "number" if {"integer", "number"} & set(schema.get("type", ())) and "string" not in schema["type"] else "line"
    )


def _options(values: list[Any]) -> list[dict[str, Any]]:
    labels = {to_text(value): value for value in values}
    return [
        {"value": value, "label": ("Yes" if value else "No") if isinstance(value, bool) else text}
        for text, value in labels.items()
    ]
