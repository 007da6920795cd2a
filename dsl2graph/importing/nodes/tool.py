"""Dify's tools, in a node or in an agent. Each becomes its counterpart, or else a function to fill in."""

import re
from dataclasses import dataclass
from typing import Any

from dsl2graph.core.values import to_number
from dsl2graph.importing import functions, secrets
from dsl2graph.importing.arguments import (
    as_expression,
    as_text,
    built_first,
    lone_value,
    note_private_host,
    outputs_read,
    with_constants,
)
from dsl2graph.importing.counterparts import COUNTERPARTS, Counterpart, Place
from dsl2graph.importing.draft import Draft
from dsl2graph.importing.names import identifier
from dsl2graph.importing.parts import Node, Step, Translated, Value, constant, listed, mapping
from dsl2graph.importing.references import REFERENCE, literal_data
from dsl2graph.templates import compile_template
from dsl2graph.tools.sandbox.outline import outline_of
from dsl2graph.wording import say

_BLANK = re.compile(r"<(\w+)>")
_NO_PASTING = {"sql.query": "query", "web.read": "url"}  # by tool: the parameter that takes no value as it is
_OWN_BLANKS = ("output", "prepared", "path", "place")
_OUTPUT_TYPES = {"text": "string", "json": "array[object]", "files": "array[file]"}
_ANNOTATIONS = {"string": "str", "select": "str", "secret-input": "str", "number": "float", "boolean": "bool"}
_AGENTS_ANNOTATIONS = _ANNOTATIONS | {"array": "list", "object": "dict"}


@dataclass(frozen=True)
class _Use:
    """One use of a tool."""

    provider: str
    name: str
    description: str
    schemas: dict[str, dict[str, Any]]
    arguments: dict[str, Any]
    """Each is Dify's text, a selector or plain data. Those that are left empty are not among them."""

    @property
    def title(self) -> str:
        """Its name, with its provider's unless that adds nothing."""
        is_known = self.provider.split("_")[0].lower() in self.name.lower() or re.search(r"\d{4}", self.provider)
        return self.name if is_known else f"{self.provider} {self.name}"


@dataclass(frozen=True)
class _Selector:
    path: tuple[str, ...]


def tool(node: Node, draft: Draft) -> Translated:
    use = _use_in_node(node, draft)
    for provider, name, counterpart in COUNTERPARTS:
        if (provider, name) == (use.provider, use.name) and _fits(counterpart, use, node, draft):
            return _Counterpart(counterpart, use, node, draft).translated()
    return _function_step(use, node, draft)


def agent_tool(entry: dict[str, Any], node: Node, draft: Draft) -> str:
    """The name of our tool for an entry in an agent's `tools`."""
    step = draft.id(node)
    settings = _arguments(draft, entry.get("settings"), entry.get("parameters"))
    description = mapping(entry.get("extra")).get("description") or entry.get("tool_description")
    use = _use(entry, description, entry.get("schemas"), settings)
    for provider, name, counterpart in COUNTERPARTS:
        if (provider, name) == (use.provider, use.name) and counterpart.for_agents:
            draft.differs(step, say("The agent has `{0}` in place of `{1}`.", counterpart.tool, name))
            return counterpart.tool
    keys = [functions.key_variable(draft, step, label) for label in secrets.labels_in(settings, draft.app)]
    # The model gives what the app does not fix. A variable of the run can reach the function only through the model.
    fixed = {name: value for name, value in settings.items() if not _is_variable(value)}
    offered = [name for name, schema in use.schemas.items() if schema.get("form", "llm") == "llm"]
    names = functions.parameter_names(name for name in offered or mapping(entry.get("parameters")) if name not in fixed)
    parameters = []
    for theirs, ours in names.items():
        schema = use.schemas.get(theirs, {})
        annotation = _AGENTS_ANNOTATIONS.get(str(schema.get("type", "string")), "Any")
        parameters.append(functions.Parameter(ours, annotation, _described(schema), bool(schema.get("required"))))
    function = functions.blank_function(draft, use.title, use.description, parameters, keys=keys, settings=fixed)
    _ask_to_fill_in(function, use, step, draft)
    return function


def _use_in_node(node: Node, draft: Draft) -> _Use:
    data = node.data
    arguments = _arguments(draft, data.get("tool_configurations"), data.get("tool_parameters"))
    return _use(data, data.get("tool_description"), data.get("paramSchemas"), arguments)


def _use(data: dict[str, Any], description: Any, schemas: Any, arguments: dict[str, Any]) -> _Use:
    is_own = data.get("provider_type", data.get("type")) in ("api", "workflow", "mcp")  # whose names mean nothing here
    provider = str(data.get("provider_name" if is_own else "provider_id") or data.get("provider_name") or "")
    name = str(data.get("tool_name") or "tool")
    return _Use(
        provider=f"{provider} " if is_own else provider.rpartition("/")[2],
        name=name,
        description=_in_one_language(description or data.get("tool_label")) or name,
        schemas={str(each.get("name")): each for each in listed(schemas)},
        arguments=arguments,
    )


def _arguments(draft: Draft, *groups: Any) -> dict[str, Any]:
    """The arguments, out of the wrappings that Dify's versions put around them."""
    arguments = {}
    for group in groups:
        for name, value in mapping(group).items():
            while isinstance(value, dict) and "value" in value and value.keys() <= {"value", "type", "auto"}:
                if value.get("type") == "variable" and isinstance(value["value"], list):
                    value = _selected(value["value"], draft)
                else:
                    value = None if value.get("auto") else value["value"]
            if value not in (None, "", []):
                arguments[str(name)] = value
    return arguments


def _selected(selector: list[Any], draft: Draft) -> Any:
    if secrets.labels_in(selector, draft.app):
        return secrets.constants(draft.app)[selector[1]]
    return _Selector(tuple(map(str, selector))) if selector else None


def _is_variable(argument: Any) -> bool:
    return isinstance(argument, _Selector) or (isinstance(argument, str) and bool(REFERENCE.search(argument)))


def _written(argument: Any, draft: Draft) -> str:
    """An argument as Dify's text, with the app's constants in it."""
    text = f"{{{{#{'.'.join(argument.path)}#}}}}" if isinstance(argument, _Selector) else str(argument)
    return with_constants(text, draft)


def _template(argument: Any, draft: Draft) -> Any:
    if isinstance(argument, _Selector):
        return (draft.find(argument.path) or Value("null")).template
    if not isinstance(argument, str):
        return literal_data(argument)
    value = lone_value(argument, draft)
    return value.template if value and "file" in (value.type or "") else as_text(argument, draft)


def _in_one_language(text: Any) -> str:
    if isinstance(text, dict):
        text = text.get("en_US") or next(iter(text.values()), "")
    return " ".join(str(text or "").split())[:1000]


def _described(schema: dict[str, Any]) -> str:
    return _in_one_language(schema.get("llm_description") or schema.get("human_description"))


def _fits(counterpart: Counterpart, use: _Use, node: Node, draft: Draft) -> bool:
    for name, pattern in counterpart.only.items():
        if not re.fullmatch(pattern, _written(use.arguments.get(name, ""), draft)):
            return False
    for name in counterpart.place.parameters if counterpart.place else ():
        if REFERENCE.search(_written(use.arguments.get(name, ""), draft)):
            return False
    needed = _parameters_of(counterpart)
    if secrets.labels_in([use.arguments.get(name) for name in needed], draft.app):
        return False
    is_given = all(name in use.arguments or name in counterpart.defaults for name in needed)
    return is_given and all(name in _OUTPUT_TYPES for name in outputs_read(node, draft))


def _parameters_of(counterpart: Counterpart) -> list[str]:
    """Those of Dify's parameters that it uses."""
    texts = [*counterpart.params.values(), counterpart.value, counterpart.text, counterpart.json]
    names = [name for text in texts for name in _BLANK.findall(text) if name not in _OWN_BLANKS]
    return [*names, *_parameters_of_code(counterpart)]


def _parameters_of_code(counterpart: Counterpart) -> list[str]:
    return list(outline_of(counterpart.code).parameters["properties"]) if counterpart.code else []


class _Counterpart:
    """Fills in the blanks of a counterpart, for one node."""

    def __init__(self, counterpart: Counterpart, use: _Use, node: Node, draft: Draft) -> None:
        self._counterpart = counterpart
        self._arguments = {**counterpart.defaults, **use.arguments}
        self._node = node
        self._draft = draft
        self._own = {"output": draft.output(node).expression}

    def translated(self) -> Translated:
        counterpart = self._counterpart
        draft = self._draft
        own_id = draft.id(self._node)
        steps: list[Step] = []
        if counterpart.code:
            step = draft.new_id(f"rows for {own_id}") if counterpart.tool else own_id
            params = {name: _template(self._arguments[name], draft) for name in _parameters_of_code(counterpart)}
            steps.append({"id": step, "params": params, "code": counterpart.code})
            draft.samples[step] = [{"label": "sample", "value": 1}] if counterpart.tool else "sample"
            self._own["prepared"] = f"steps.{step}.output"
        if counterpart.tool:
            params = {name: self._param(text) for name, text in counterpart.params.items()}
            given = {name: value for name, value in params.items() if value != ""}
            guarded = _NO_PASTING.get(counterpart.tool, "")
            if isinstance(given.get(guarded), str) and compile_template(given[guarded], "value").pastes_values:
                building, given[guarded] = built_first(given[guarded], guarded, self._node, draft)
                steps.append(building)
            steps.append({"id": own_id, "tool": counterpart.tool, "params": given})
            draft.samples[own_id] = counterpart.sample
        outputs = {name: Value(self._filled(getattr(counterpart, name)), kind) for name, kind in _OUTPUT_TYPES.items()}
        if counterpart.value:
            step = draft.new_id(f"text of {own_id}") if steps else own_id
            steps.append({"id": step, "value": self._filled(counterpart.value)})
            outputs["text"] = Value(f"steps.{step}.output", "string")
        if counterpart.difference:
            draft.differs(own_id, say(counterpart.difference))
        if "url" in counterpart.params:
            note_private_host(_written(self._arguments[counterpart.params["url"].strip("<>")], draft), own_id, draft)
        return Translated(steps, outputs)

    def _param(self, text: str) -> Any:
        blank = _BLANK.fullmatch(text)
        match blank[1] if blank else None:
            case None:
                return text
            case "path":
                return self._path()
            case "place" if self._counterpart.place:
                return self._place(self._counterpart.place)
            case "prepared":
                return Value(self._own["prepared"]).template
            case name:
                return _template(self._arguments[name], self._draft)

    def _filled(self, text: str) -> str:
        return _BLANK.sub(lambda blank: self._own.get(blank[1]) or self._expression(self._arguments[blank[1]]), text)

    def _expression(self, argument: Any) -> str:
        if isinstance(argument, _Selector):
            return (self._draft.find(argument.path) or Value("null")).guarded
        return as_expression(argument, self._draft) if isinstance(argument, str) else constant(argument)

    def _path(self) -> str:
        """A path that no other run, step or pass of a loop writes to."""
        draft = self._draft
        name = draft.id(self._node)
        parent = draft.app.nodes.get(self._node.parent or "")
        while parent:
            index = draft.find([parent.id, "index"])
            name += f"_{index.template}" if index else ""
            parent = draft.app.nodes.get(parent.parent or "")
        return f"{{{{ output_dir }}}}/{{{{ run.id }}}}/{name}.{self._counterpart.ending}"

    def _place(self, place: Place) -> str:
        """Adds a channel or a database to the settings. Nodes that name the same one share it."""
        draft = self._draft
        which = (place.name, *(_written(self._arguments.get(name, ""), draft) for name in place.parameters))
        if which not in draft.places:
            number = 1 + sum(other[0] == place.name for other in draft.places)
            draft.places[which] = place.name if number == 1 else f"{place.name}_{number}"
        name = draft.places[which]
        variable = f"DIFY_{place.setting.removesuffix('s')}_{name}_URL".upper()
        draft.settings.setdefault(place.setting, {})[name] = f"${{{variable}}}"
        draft.environment.setdefault(variable, say("Such as {0}", place.form))
        draft.need("key", draft.id(self._node), say("Set {0} in .env, to a URL such as {1}", variable, place.form))
        return name


def _function_step(use: _Use, node: Node, draft: Draft) -> Translated:
    """A step that calls a function to fill in. All the nodes that use one tool share the function."""
    step = draft.id(node)
    nodes = [each for each in draft.app.nodes.values() if each.kind == "tool" and _is_same_tool(each, node)]
    uses = [_use_in_node(each, draft) for each in nodes]
    given = [{name: value for name, value in each.arguments.items() if not _is_a_key(value)} for each in uses]
    names = functions.parameter_names(dict.fromkeys(name for arguments in given for name in arguments))
    schemas = {name: schema for each in uses for name, schema in each.schemas.items()}
    parameters = {}
    for theirs, ours in names.items():
        values = [arguments[theirs] for arguments in given if theirs in arguments]
        schema = schemas.get(theirs, {})
        is_required = len(values) == len(given) and bool(schema.get("required"))
        parameters[theirs] = functions.Parameter(ours, _annotation(schema, values), _described(schema), is_required)
    labels = secrets.labels_in([each.arguments for each in uses], draft.app)
    keys = [functions.key_variable(draft, step, label) for label in labels]
    gives = list(dict.fromkeys(name for each in nodes for name in outputs_read(each, draft)))
    function = functions.blank_function(
        draft, uses[0].title, uses[0].description, list(parameters.values()), gives=gives, keys=keys
    )
    _ask_to_fill_in(function, use, step, draft)
    params = {
        parameters[name].name: _template(_as(parameters[name].type, value), draft)
        for name, value in use.arguments.items()
        if not _is_a_key(value)
    }
    outputs = {name: draft.output(node).at(name, _OUTPUT_TYPES.get(name)) for name in gives}
    return Translated([{"id": step, "tool": function} | ({"params": params} if params else {})], outputs)


def _ask_to_fill_in(function: str, use: _Use, step: str, draft: Draft) -> None:
    name = identifier(use.name, "tool")
    draft.need("tool", step, say("Fill in `{0}` in tools.py, so that it does what Dify's `{1}` did.", function, name))


def _is_same_tool(one: Node, other: Node) -> bool:
    return all(one.data.get(key) == other.data.get(key) for key in ("provider_id", "tool_name"))


def _is_a_key(argument: Any) -> bool:
    return isinstance(argument, str) and bool(secrets.MARK.fullmatch(argument))


def _annotation(schema: dict[str, Any], values: list[Any]) -> str:
    """A type that all of a parameter's values have. Old exports declare none, and text may stand for anything."""
    annotation = _ANNOTATIONS.get(str(schema.get("type")), "Any")
    if not schema:
        annotation = {str: "str", int: "float", float: "float", bool: "bool"}.get(type(values[0]), "Any")
    kinds = {type(_as(annotation, value)) for value in values}
    if annotation == "float" and kinds <= {int, float}:
        return "int" if kinds == {int} else "float"
    return annotation if [kind.__name__ for kind in kinds] == [annotation] else "Any"


def _as(annotation: str, value: Any) -> Any:
    """A constant as the type that its parameter has, if it spells one."""
    if annotation == "str" and isinstance(value, int | float):
        return str(value)
    if annotation == "bool":
        return {"0": False, "false": False, "1": True, "true": True}.get(str(value).lower(), value)
    if annotation in ("int", "float") and isinstance(value, str) and to_number(value) is not None:
        return to_number(value)
    return value
