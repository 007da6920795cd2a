"""Builds a step from its draft, with the workflow's defaults filled in. `layout/` then adds links and bodies."""

import json
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from dsl2graph.core import limits
from dsl2graph.core.durations import moment_after
from dsl2graph.core.given_files import has_files
from dsl2graph.core.policy import Policy
from dsl2graph.core.values import Mismatch, Schema, to_data, to_text
from dsl2graph.errors import listed
from dsl2graph.flow.drafts import Draft
from dsl2graph.flow.model_choice import with_model
from dsl2graph.flow.prompt_files import CODE, PromptFiles
from dsl2graph.flow.steps import (
    CASE,
    DEFAULT,
    END,
    FALSE,
    TRUE,
    WEB_TOOLS,
    AgentDefinition,
    Body,
    Broken,
    Code,
    Condition,
    Example,
    Fail,
    Flow,
    Human,
    Loop,
    ModelStep,
    Parallel,
    Receive,
    Step,
    SubWorkflow,
    Switch,
    ToolStep,
    Transform,
    Wait,
)
from dsl2graph.flow.template import Template
from dsl2graph.flow.walks import reachable
from dsl2graph.language import keys as k
from dsl2graph.language.document import Node
from dsl2graph.language.fields import answer_schema, has_tags
from dsl2graph.language.reader import read
from dsl2graph.language.source import Place, Problem, error
from dsl2graph.templates import BadSyntax, Mode
from dsl2graph.wording import say

DEFAULT_RETRIES = 3  # for `on_error: retry`
DEFAULT_PASSES = 100  # for `while` and `until`

CommonFields = dict[str, Any]  # the values of the fields that every kind of step has


@dataclass
class StepBuilder:
    """Builds the steps, agents and templates of one workflow, and adds what is wrong with them to `problems`."""

    problems: list[Problem]
    data_is_variable: bool  # the workflow has a name `data` of its own, so `data.x` does not mean `x`
    load_workflow: Callable[[Node], Flow | None]
    prompt_files: PromptFiles
    settings: k.SettingsKeys
    default_agent: AgentDefinition = field(default_factory=AgentDefinition)  # what `settings` gives every agent
    agents: dict[str, AgentDefinition] = field(default_factory=dict)

    def read_agents(self, agents: Node | None, default_model: Node | None) -> None:
        """Reads the workflow's `agents`, and the `model` of its settings. This comes before any step is built."""
        self.default_agent = with_model(AgentDefinition(), default_model, self.problems)
        if agents is None:
            return
        for name, node in agents.items():
            self.agents[name] = self.default_agent
            if not node.value:
                continue
            keys, nodes = read(k.AgentKeys, node, say("an agent"), self.problems)
            if keys:
                self.agents[name] = self._agent(keys, nodes, self.default_agent)

    def template(self, node: Node, mode: Mode) -> Template:
        """Compiles a value as a template. One with bad syntax is reported, and gives a template of null."""
        try:
            source = k.as_written(node.value) if mode == "text" else _as_data(node.value)
            template = Template(source, mode, node.place, self.data_is_variable)
            _ = template.compiled
        except BadSyntax as bad:
            is_expression = mode in ("expression", "condition")
            message = say("in this expression, {0}" if is_expression else "in this template, {0}", bad)
            words = (bad.word,) if bad.word else ()
            self.problems.append(error("bad-template", node.place, message, bad.hint, words))
            return Template(None, mode, node.place)
        return template

    def step(self, draft: Draft) -> Step:
        """The step that a draft describes, or a `Broken` one if it lacks what its kind needs."""
        common = _common_fields(draft)
        if not draft.keys:
            return Broken(**common)
        self._check_common_keys(draft)
        return self._of_its_kind(draft, common) or Broken(**common)

    def _check_common_keys(self, draft: Draft) -> None:
        """Reports a use of `on_error`, `store_to` or `append_to` that makes no sense on this step."""
        nodes = draft.nodes
        if draft.on_error == "retry" and not draft.step_class.is_call:
            message = say("`on_error: retry` is for model and tool steps")
            self.problems.append(
                error("misplaced-key", nodes["on_error"].place, message, say("put it on the calls inside"))
            )
        if "append_to" in nodes and draft.variables.get("store_to") == draft.variables["append_to"]:
            message = say("`store_to` and `append_to` both name `{0}`", draft.variables["append_to"])
            self.problems.append(error("conflicting-keys", nodes["append_to"].place, message, say("keep one")))
        for key in draft.variables:
            if key in nodes and not draft.step_class.has_output:
                message = say("a {0} has no output for `{1}`", say(str(draft.kind)), key)
                self.problems.append(error("misplaced-key", nodes[key].key_place, message, say("use a `value` step")))

    def _of_its_kind(self, draft: Draft, common: CommonFields) -> Step | None:
        """Builds the step as the class of its kind. Gives None after reporting that it cannot be built."""
        nodes = draft.nodes
        keys = draft.keys
        match keys:
            case k.ModelStepKeys():
                return self._model_step(draft, keys, common)
            case k.ToolStepKeys():
                return ToolStep(
                    **common,
                    tool=keys.tool,
                    params=self._tool_params(keys.tool, nodes),
                    policy=self._policy(draft, keys),
                    has_own_timeout="timeout" in nodes,
                    read_only=keys.read_only,
                )
            case k.CodeKeys():
                return self._code(draft, keys, common)
            case k.TransformKeys():
                return self._transform(draft, common)
            case k.ConditionKeys():
                likely = () if keys.likely is None else (TRUE if keys.likely else FALSE,)
                return Condition(**common, test=self.template(nodes["condition"], "condition"), likely=likely)
            case k.SwitchKeys():
                value = self.template(nodes["switch"], "expression")
                return Switch(
                    **common, value=value, has_default=DEFAULT in draft.arms, likely=self._likely(draft, keys)
                )
            case k.ParallelKeys():
                return Parallel(**common)
            case k.LoopKeys():
                return self._loop(draft, keys, common)
            case k.HumanKeys():
                return self._human(draft, keys, common)
            case k.WaitKeys():
                return Wait(**common, until=self._moment(nodes["wait"]))
            case k.FailKeys():
                return Fail(**common, message=self.template(nodes["fail"], "text"))
            case k.ReceiveKeys():
                timeout = self._moment(nodes["timeout"]) if "timeout" in nodes else None
                key = self.template(nodes["key"].with_value(keys.key), "value")
                return Receive(**common, hook=keys.receive, key=key, timeout=timeout)
            case k.SubWorkflowKeys():
                flow = self.load_workflow(nodes["workflow"])
                return SubWorkflow(**common, flow=flow, params=self._params(nodes)) if flow else None
        return None

    def _model_step(self, draft: Draft, keys: k.ModelStepKeys, common: CommonFields) -> ModelStep | None:
        """Builds a model step, with its own keys over those of the agent that it names. None if it asks nothing."""
        nodes = draft.nodes
        has_own_system = not nodes.keys().isdisjoint(k.SYSTEM_KEYS)
        has_prompt = not nodes.keys().isdisjoint(k.PROMPT_KEYS)
        needs_prompt = not has_own_system or keys.agent_id or keys.tools or keys.history
        if needs_prompt and not has_prompt:
            self._report_missing_prompt(draft)
            return None
        if not keys.llm:
            message = say("`llm: false` contradicts `prompt`")
            self.problems.append(error("conflicting-keys", nodes["llm"].place, message, say("use `value` for text")))
        agent = self._agent(keys, nodes, self.agents.get(keys.agent_id or "", self.default_agent))
        return ModelStep(
            **common,
            prompt=self._text_or_file(nodes, "prompt") or Template("", "text", draft.node.place),
            has_prompt=has_prompt,
            schema=self._schema(nodes),
            attach=self._optional(nodes, "attach", "value"),
            history=keys.history,
            lenient=keys.lenient,
            agent_id=keys.agent_id,
            agent=agent,
            helpers=self._helpers(agent),
            has_own_system=has_own_system,
            has_own_examples="examples" in nodes,
            policy=self._policy(draft, keys),
        )

    def _code(self, draft: Draft, keys: k.CodeKeys, common: CommonFields) -> Code | None:
        """Builds a code step. Its code is kept as text, so that a stored flow or a worker needs no file."""
        nodes = draft.nodes
        key = self._one_of(draft, ["code", "code_file"], required=not draft.rejected)
        text = self.prompt_files.read(nodes[key], CODE) if key == "code_file" else nodes.get("code")
        if not text:
            return None
        common["places"]["code"] = text.place
        return Code(
            **common,
            code=k.as_written(text.value),
            params=self._params(nodes),
            schema=self._schema(nodes),
            policy=self._policy(draft, keys),
        )

    def _likely(self, draft: Draft, keys: k.SwitchKeys) -> tuple[str, ...]:
        """The labels of the links that a switch's `likely` names."""
        if keys.likely is None:
            return ()
        labels = {DEFAULT: DEFAULT} | {case: CASE + case for case in keys.cases}
        names = [to_text(each) for each in (keys.likely if isinstance(keys.likely, list) else [keys.likely])]
        for name in names:
            if name not in labels:
                message = say("`likely` names `{0}`, which is not a case of this switch", name)
                hint = say("choose among {0}", say(", ").join(f"`{each}`" for each in labels))
                self.problems.append(error("unknown-value", draft.nodes["likely"].place, message, hint))
        return tuple(labels[name] for name in names if name in labels)

    def _transform(self, draft: Draft, common: CommonFields) -> Transform | None:
        key = self._one_of(draft, ["value", "transform_expr"])
        if not key:
            return None
        mode: Mode = "value" if key == "value" else "expression"
        return Transform(**common, value=self.template(draft.nodes[key], mode))

    def _loop(self, draft: Draft, keys: k.LoopKeys, common: CommonFields) -> Loop:
        """Builds a loop, with an empty body for the linker to replace."""
        # With nothing to drive it, its body is still checked as that of an `over` loop.
        driver = self._one_of(draft, k.LOOP_DRIVERS) or "over"
        self._check_loop_keys(draft, keys, driver)
        is_over = driver == "over"
        mode: Mode = "expression" if is_over else "condition"
        template = self._optional(draft.nodes, driver, mode) or Template(None, mode, Place())
        most_passes = None if is_over else DEFAULT_PASSES
        return Loop(
            **common,
            body=Body(END, ()),
            over=template if is_over else None,
            while_=template if driver == "while" else None,
            until=template if driver == "until" else None,
            item_var=keys.item_var,
            index_var=keys.index_var,
            max_iterations=keys.max_iterations or most_passes,
            concurrency=keys.concurrency if is_over else None,
        )

    def _check_loop_keys(self, draft: Draft, keys: k.LoopKeys, driver: str) -> None:
        """Reports the keys that do not suit a loop that is driven by `over`, `while` or `until`."""
        if driver == "over":
            if keys.item_var == keys.index_var:
                message = say("the item and index have one name")
                self.problems.append(error("conflicting-keys", draft.node.key_place, message))
            return
        for key, node in draft.nodes.items():
            if key in ("item_var", "concurrency"):
                message = say("`{0}` does not apply to a `{1}` loop", key, driver)
                self.problems.append(error("misplaced-key", node.key_place, message, say("it is for `over` loops")))

    def _human(self, draft: Draft, keys: k.HumanKeys, common: CommonFields) -> Human:
        """Builds a human step. With no prompt, its question is its name, or else its id."""
        nodes = draft.nodes
        self._one_of(draft, ["options", "output_schema"], required=False)
        prompt = self._text_or_file(nodes, "prompt") or self._optional(nodes, "name", "text")
        schema = self._schema(nodes, templates=True)
        return Human(
            **common,
            prompt=prompt or Template(draft.id, "text", Place()),
            to=self._optional(nodes, "to", "text"),
            attach=self._optional(nodes, "attach", "value"),
            meanwhile=self._optional(nodes, "meanwhile", "text"),
            options=self._optional(nodes, "options", "value"),
            timeout=self._moment(nodes["timeout"]) if "timeout" in nodes else None,
            schema=schema,
            defaults=self._defaults(schema, nodes["output_schema"]) if schema else {},
            notify=tuple(dict.fromkeys(keys.notify or ())),
        )

    def _agent(self, keys: k.AgentKeys, nodes: dict[str, Node], base: AgentDefinition) -> AgentDefinition:
        """The agent that these keys describe, over `base`. Its tools are added to those of `base`."""
        tools = keys.tools or []
        tool_nodes = nodes["tools"].entries() if tools else []
        base = with_model(base, nodes.get("model"), self.problems)
        return replace(
            base,
            description=base.description or keys.description,
            system=self._text_or_file(nodes, "system") or base.system,
            examples=tuple(self._examples(nodes["examples"])) if "examples" in nodes else base.examples,
            tools=tuple(dict.fromkeys([*base.tools, *tools])),
            max_iterations=keys.max_iterations or base.max_iterations,
            places=base.places | {name: node.place for name, node in zip(tools, tool_nodes, strict=True)},
        )

    def _helpers(self, agent: AgentDefinition) -> dict[str, AgentDefinition]:
        """The workflow's agents that are among this one's tools, or among theirs, to any depth."""
        names = reachable(agent.tools, lambda name: self.agents[name].tools if name in self.agents else ())
        return {name: self.agents[name] for name in names if name in self.agents}

    def _defaults(self, schema: Schema, node: Node) -> dict[str, Template]:
        """The defaults in a question's schema that are templates, by the JSON of each field's path."""
        return {
            json.dumps(path): self.template(node.with_value(default), "value")
            for path, default in _templated_defaults(schema)
        }

    def _moment(self, node: Node) -> Template:
        """The template for a duration or a time. One with no tags is checked at once."""
        if not has_tags(node.value):
            try:
                moment_after(node.value, "UTC")
            except Mismatch as mismatch:
                self.problems.append(error("wrong-type", node.place, str(mismatch)))
        return self.template(node, "value")

    def _report_missing_prompt(self, draft: Draft) -> None:
        if not any(node.key.startswith("prompt") for node in draft.rejected):  # which has been reported
            message = say("a model step needs `prompt` or `prompt_file`")
            self.problems.append(error("missing-key", draft.node.key_place, message))

    def _optional(self, nodes: dict[str, Node], key: str, mode: Mode) -> Template | None:
        """The template under `key`, or None if that key is not written."""
        return self.template(nodes[key], mode) if key in nodes else None

    def _text_or_file(self, nodes: dict[str, Node], key: str) -> Template | None:
        """The template that is written under `key`, or stands in the file that `KEY_file` names."""
        named = nodes.get(f"{key}_file")
        if not named:
            return self._optional(nodes, key, "text")
        if key in nodes:
            message = say("`{0}_file` cannot stand with `{0}`", key)
            self.problems.append(error("conflicting-keys", named.key_place, message, say("keep one")))
        text = self.prompt_files.read(named)
        return self.template(text, "text") if text else Template(None, "text", named.place)

    def _examples(self, examples: Node) -> Iterator[Example]:
        for entry in examples.entries():
            keys, nodes = read(k.ExampleKeys, entry, say("an example"), self.problems)
            if keys:
                mode: Mode = "text" if isinstance(keys.assistant, int | float) else "value"  # `1.10` stays as typed
                yield Example(self.template(nodes["user"], "text"), self.template(nodes["assistant"], mode))

    def _policy(self, draft: Draft, keys: k.CallKeys) -> Policy:
        """How a call is tried: by the step's own keys, or else by the workflow's settings, or else by default."""

        def own_or_usual(key: str) -> Any:
            own = getattr(keys, key)
            return getattr(self.settings, key) if own is None else own

        values = {
            "retries": own_or_usual("retries"),
            "delay": own_or_usual("retry_delay"),
            "backoff": own_or_usual("retry_backoff"),
            "timeout": own_or_usual("timeout"),
        }
        if draft.on_error == "retry" and keys.retries is None:
            values["retries"] = self.settings.retries or DEFAULT_RETRIES
        return Policy(**{name: value for name, value in values.items() if value is not None})

    def _params(self, nodes: dict[str, Node]) -> dict[str, Template]:
        if "params" not in nodes:
            return {}
        return {name: self.template(node, "value") for name, node in nodes["params"].items()}

    def _tool_params(self, tool: str, nodes: dict[str, Node]) -> dict[str, Template]:
        """A tool's parameters. A value within the `url` of a web tool stays text."""
        params = self._params(nodes)
        url = params.get("url")
        if tool in WEB_TOOLS and url and url.reads and not url.reference:
            params["url"] = replace(url, is_url=True)
        return params

    def _schema(self, nodes: dict[str, Node], templates: bool = False) -> Schema | None:
        """Reads `output_schema`, if it is written. With `templates`, its defaults may be templates."""
        if "output_schema" not in nodes:
            return None
        schema = answer_schema(nodes["output_schema"], self.problems, templates=templates)
        if has_files(schema):
            message = say("only an input can have the type `file`")
            self.problems.append(
                error("unknown-type", nodes["output_schema"].place, message, say("a path is a `string`"))
            )
        return schema

    def _one_of(self, draft: Draft, choices: Collection[str], required: bool = True) -> str | None:
        """The first written of some keys that exclude one another. A second is reported, and so is none if required."""
        given = [key for key in draft.nodes if key in choices]
        if len(given) > 1:
            message = say("`{0}` cannot stand with `{1}`", given[1], given[0])
            self.problems.append(error("conflicting-keys", draft.nodes[given[1]].key_place, message, say("keep one")))
        elif required and not given:
            message = say("a {0} step needs {1}", say(str(draft.kind)), listed(choices))
            self.problems.append(error("missing-key", draft.node.key_place, message))
        return given[0] if given else None


def _common_fields(draft: Draft) -> CommonFields:
    """The step's id, name, variables and queue, with the place of each key."""
    nodes = draft.nodes
    places = {key: node.place for key, node in nodes.items()}
    if "params" in nodes:
        places |= {f"params.{name}": node.key_place for name, node in nodes["params"].items()}
    if "cases" in nodes:
        places |= {CASE + value: node.key_place for value, node in nodes["cases"].items()}
    common: CommonFields = {
        "id": draft.id,
        "place": draft.node.key_place,
        "places": places,
        "rejected_keys": tuple(node.key for node in draft.rejected),
        **draft.variables,
    }
    if draft.keys:
        common["name"] = draft.keys.name
        common["description"] = draft.keys.description
        common["queue"] = getattr(draft.keys, "queue", None)
    return common


def _templated_defaults(schema: Schema, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each default in the schema that is a template, after the path of its field."""
    if has_tags(schema.get("default")):
        yield path, schema["default"]
    for name, inner in schema.get("properties", {}).items():
        yield from _templated_defaults(inner, (*path, name))


def _as_data(value: Any) -> Any:
    """A copy of a written value as plain JSON data. Raises BadSyntax if it nests too deep."""
    try:
        return to_data(value)
    except Mismatch:  # the document holds only data, so depth is the one cause
        raise BadSyntax(say("it nests more than {0} levels deep", limits.NESTING)) from None
