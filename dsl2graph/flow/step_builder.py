"""Builds a step from its draft, with the workflow's defaults filled in. `layout.py` then adds links and bodies."""

import json
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from dsl2graph.core import limits
from dsl2graph.core.durations import moment_after
from dsl2graph.core.given_files import has_files
from dsl2graph.core.policy import Policy
from dsl2graph.core.values import Mismatch, Schema, to_data
from dsl2graph.errors import listed
from dsl2graph.flow.drafts import Draft
from dsl2graph.flow.model_choice import with_model
from dsl2graph.flow.prompt_files import PromptFiles
from dsl2graph.flow.steps import (
    DEFAULT,
    END,
    AgentDefinition,
    Body,
    Broken,
    Condition,
    Example,
    Flow,
    Human,
    Loop,
    ModelStep,
    Parallel,
    Step,
    SubWorkflow,
    Switch,
    ToolStep,
    Transform,
    Wait,
)
from dsl2graph.flow.template import Template
from dsl2graph.language import keys as k
from dsl2graph.language.document import Node
from dsl2graph.language.fields import answer_schema, has_tags
from dsl2graph.language.reader import read
from dsl2graph.language.source import Place, Problem, error
from dsl2graph.templates import BadSyntax, Mode

DEFAULT_RETRIES = 3  # for `on_error: retry`
DEFAULT_PASSES = 100  # for `while` and `until`


@dataclass
class StepBuilder:
    problems: list[Problem]
    data_is_variable: bool
    load_workflow: Callable[[Node], Flow | None]
    prompt_files: PromptFiles
    settings: k.SettingsKeys
    usual: AgentDefinition = field(default_factory=AgentDefinition)  # what `settings` gives every agent
    agents: dict[str, AgentDefinition] = field(default_factory=dict)

    def template(self, node: Node, mode: Mode) -> Template:
        try:
            source = k.as_written(node.value) if mode == "text" else _as_data(node.value)
            template = Template(source, mode, node.place, self.data_is_variable)
            _ = template.compiled
        except BadSyntax as bad:
            what = "expression" if mode in ("expression", "condition") else "template"
            words = (bad.word,) if bad.word else ()
            self.problems.append(error("bad-template", node.place, f"in this {what}, {bad}", bad.hint, words))
            return Template(None, mode, node.place)
        return template

    def agent(self, keys: k.AgentKeys, nodes: dict[str, Node], base: AgentDefinition) -> AgentDefinition:
        named = zip(keys.tools or [], nodes["tools"].entries() if keys.tools else [], strict=True)
        base = with_model(base, nodes.get("model"), self.problems)
        return replace(
            base,
            description=base.description or keys.description,
            system=self._text_or_file(nodes, "system") or base.system,
            examples=tuple(self._examples(nodes["examples"])) if "examples" in nodes else base.examples,
            tools=tuple(dict.fromkeys([*base.tools, *(keys.tools or [])])),
            max_iterations=keys.max_iterations or base.max_iterations,
            places=base.places | {name: node.place for name, node in named},
        )

    def step(self, draft: Draft) -> Step:
        nodes, keys = draft.nodes, draft.keys
        common: dict[str, Any] = {"id": draft.id, "place": draft.node.key_place, **draft.variables}
        common["places"] = {key: node.place for key, node in nodes.items()}
        common["rejected_keys"] = tuple(str(node.place.path[-1]) for node in draft.rejected)
        if "params" in nodes:
            common["places"] |= {f"params.{name}": node.key_place for name, node in nodes["params"].items()}
        if "cases" in nodes:
            common["places"] |= {f"case {value}": node.key_place for value, node in nodes["cases"].items()}
        if not keys:
            return Broken(**common)
        common |= {"name": keys.name, "description": keys.description, "queue": getattr(keys, "queue", None)}
        if draft.on_error == "retry" and not draft.step_class.is_call:
            message = "`on_error: retry` is for model and tool steps"
            self.problems.append(error("misplaced-key", nodes["on_error"].place, message, "put it on the calls inside"))
        if "append_to" in nodes and common.get("store_to") == common["append_to"]:
            message = f"`store_to` and `append_to` both name `{common['append_to']}`"
            self.problems.append(error("conflicting-keys", nodes["append_to"].place, message, "keep one"))
        if not draft.step_class.has_output:
            for key in [key for key in draft.variables if key in nodes]:
                message = f"a {draft.kind} has no output for `{key}`"
                self.problems.append(error("misplaced-key", nodes[key].key_place, message, "use a `value` step"))
        return self._of_its_kind(draft, common) or Broken(**common)

    def _of_its_kind(self, draft: Draft, common: dict[str, Any]) -> Step | None:
        nodes = draft.nodes
        match keys := draft.keys:
            case k.ModelStepKeys() if self._has_prompt(draft):
                return self._model_step(draft, keys, common)
            case k.ToolStepKeys():
                params, policy = self._params(nodes), self._policy(draft, keys)
                return ToolStep(
                    **common, tool=keys.tool, params=params, policy=policy, has_own_timeout="timeout" in nodes
                )
            case k.TransformKeys() if key := self._one_of(draft, ["value", "transform_expr"]):
                return Transform(**common, value=self.template(nodes[key], "value" if key == "value" else "expression"))
            case k.ConditionKeys():
                return Condition(**common, test=self.template(nodes["condition"], "condition"))
            case k.SwitchKeys():
                return Switch(
                    **common, value=self.template(nodes["switch"], "expression"), has_default=DEFAULT in draft.arms
                )
            case k.ParallelKeys():
                return Parallel(**common)
            case k.LoopKeys():  # with nothing to drive it, its body is still checked as that of an `over` loop
                return self._loop(draft, keys, self._one_of(draft, k.LOOP_DRIVERS) or "over", common)
            case k.HumanKeys():
                return self._human(draft, keys, common)
            case k.WaitKeys():
                return Wait(**common, until=self._moment(nodes["wait"]))
            case k.SubWorkflowKeys() if flow := self.load_workflow(nodes["workflow"]):
                return SubWorkflow(**common, flow=flow, params=self._params(nodes))
        return None

    def _model_step(self, draft: Draft, keys: k.ModelStepKeys, common: dict[str, Any]) -> Step:
        if not keys.llm:
            message = "`llm: false` contradicts `prompt`"
            self.problems.append(error("conflicting-keys", draft.nodes["llm"].place, message, "use `value` for text"))
        base = self.agents.get(keys.agent_id or "", self.usual)
        agent = self.agent(keys, draft.nodes, base)
        helpers, names = {}, list(agent.tools)
        for name in names:  # the loop adds to this list
            if name in self.agents and name not in helpers:
                helpers[name] = self.agents[name]
                names += helpers[name].tools
        prompt, schema = self._text_or_file(draft.nodes, "prompt"), self._schema(draft.nodes)
        common |= {
            "agent_id": keys.agent_id,
            "agent": agent,
            "helpers": helpers,
            "has_own_system": "system" in draft.nodes or "system_file" in draft.nodes,
            "has_own_examples": "examples" in draft.nodes,
            "prompt": prompt,
            "history": keys.history,
            "attach": self.template(draft.nodes["attach"], "value") if "attach" in draft.nodes else None,
        }
        return ModelStep(**common, schema=schema, policy=self._policy(draft, keys))

    def _human(self, draft: Draft, keys: k.HumanKeys, common: dict[str, Any]) -> Step:
        nodes = draft.nodes
        self._one_of(draft, ["options", "output_schema"], required=False)
        prompt = self._text_or_file(nodes, "prompt") or (
            self.template(nodes["name"], "text") if "name" in nodes else Template(draft.id, "text", Place())
        )
        common |= {key: self.template(nodes[key], "text") for key in ("to", "meanwhile") if key in nodes}
        common["options"] = self.template(nodes["options"], "value") if keys.options else None
        common["timeout"] = self._moment(nodes["timeout"]) if "timeout" in nodes else None
        if schema := self._schema(nodes, templates=True):
            node = nodes["output_schema"]
            common["defaults"] = {
                json.dumps(path): self.template(Node(default, node.place, node.key_place, {}), "value")
                for path, default in _templated_defaults(schema)
            }
        return Human(**common, prompt=prompt, schema=schema, notify=tuple(dict.fromkeys(keys.notify or ())))

    def _moment(self, node: Node) -> Template:
        if not has_tags(node.value):
            try:
                moment_after(node.value, "UTC")
            except Mismatch as mismatch:
                self.problems.append(error("wrong-type", node.place, str(mismatch)))
        return self.template(node, "value")

    def _has_prompt(self, draft: Draft) -> bool:
        if draft.nodes.keys() & k.PROMPT_KEYS:
            return True
        if not any(str(node.place.path[-1]).startswith("prompt") for node in draft.rejected):
            message = "a model step needs `prompt` or `prompt_file`"
            self.problems.append(error("missing-key", draft.node.key_place, message))
        return False

    def _text_or_file(self, nodes: dict[str, Node], key: str) -> Template | None:
        """The template that is written under `key`, or stands in the file that `KEY_file` names."""
        if not (named := nodes.get(f"{key}_file")):
            return self.template(nodes[key], "text") if key in nodes else None
        if key in nodes:
            message = f"`{key}_file` cannot stand with `{key}`"
            self.problems.append(error("conflicting-keys", named.key_place, message, "keep one"))
        text = self.prompt_files.read(named)
        return self.template(text, "text") if text else Template(None, "text", named.place)

    def _examples(self, examples: Node) -> Iterator[Example]:
        for entry in examples.entries():
            keys, nodes = read(k.ExampleKeys, entry, "an example", self.problems)
            if keys:
                mode: Mode = "text" if isinstance(keys.assistant, int | float) else "value"  # `1.10` stays as typed
                yield Example(self.template(nodes["user"], "text"), self.template(nodes["assistant"], mode))

    def _loop(self, draft: Draft, keys: k.LoopKeys, driver: str, common: dict[str, Any]) -> Step:
        for key in {"item_var", "concurrency"} & draft.nodes.keys() if driver != "over" else ():
            message = f"`{key}` does not apply to a `{driver}` loop"
            self.problems.append(error("misplaced-key", draft.nodes[key].key_place, message, "it is for `over` loops"))
        if driver == "over" and keys.item_var == keys.index_var:
            self.problems.append(error("conflicting-keys", draft.node.key_place, "the item and index have one name"))
        mode: Mode = "expression" if driver == "over" else "condition"
        template = self.template(node, mode) if (node := draft.nodes.get(driver)) else Template(None, mode, Place())
        common["while_" if driver == "while" else driver] = template
        return Loop(
            **common,
            body=Body(END, ()),
            item_var=keys.item_var,
            index_var=keys.index_var,
            max_iterations=keys.max_iterations or (None if driver == "over" else DEFAULT_PASSES),
            concurrency=keys.concurrency if driver == "over" else None,
        )

    def _policy(self, draft: Draft, keys: k.CallKeys) -> Policy:
        def given(key: str) -> Any:
            return getattr(keys if getattr(keys, key) is not None else self.settings, key)

        values = {"delay": given("retry_delay"), "backoff": given("retry_backoff"), "timeout": given("timeout")}
        values["retries"] = given("retries")
        if draft.on_error == "retry" and keys.retries is None:
            values["retries"] = self.settings.retries or DEFAULT_RETRIES
        return Policy(**{name: value for name, value in values.items() if value is not None})

    def _params(self, nodes: dict[str, Node]) -> dict[str, Template]:
        return (
            {name: self.template(node, "value") for name, node in nodes["params"].items()} if "params" in nodes else {}
        )

    def _schema(self, nodes: dict[str, Node], templates: bool = False) -> Schema | None:
        if "output_schema" not in nodes:
            return None
        if has_files(schema := answer_schema(nodes["output_schema"], self.problems, templates=templates)):
            message = "only an input can have the type `file`"
            self.problems.append(error("unknown-type", nodes["output_schema"].place, message, "a path is a `string`"))
        return schema

    def _one_of(self, draft: Draft, choices: Collection[str], required: bool = True) -> str | None:
        given = [key for key in draft.nodes if key in choices]
        if len(given) > 1:
            message = f"`{given[1]}` cannot stand with `{given[0]}`"
            self.problems.append(error("conflicting-keys", draft.nodes[given[1]].key_place, message, "keep one"))
        elif required and not given:
            message = f"a {draft.kind} step needs {listed(choices)}"
            self.problems.append(error("missing-key", draft.node.key_place, message))
        return given[0] if given else None


def _templated_defaults(schema: Schema, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if has_tags(schema.get("default")):
        yield path, schema["default"]
    for name, inner in schema.get("properties", {}).items():
        yield from _templated_defaults(inner, (*path, name))


def _as_data(value: Any) -> Any:
    try:
        return to_data(value)
    except Mismatch:  # the document holds only data, so depth is the one cause
        raise BadSyntax(f"it nests more than {limits.NESTING} levels deep") from None
