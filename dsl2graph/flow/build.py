"""Builds a flow, with its sub-workflows, from a workflow's text or data.

The stages are `drafts.py` (steps as written), `step_builder.py` (what each does), `layout.py` (what follows what) and
`inference.py` (what the file leaves unsaid).
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from dsl2graph.core import files, limits
from dsl2graph.flow.budget import budget_in
from dsl2graph.flow.chat import as_chat
from dsl2graph.flow.drafts import Drafts, Entry
from dsl2graph.flow.inference import complete
from dsl2graph.flow.layout import Layout
from dsl2graph.flow.model_choice import with_model
from dsl2graph.flow.prompt_files import PromptFiles
from dsl2graph.flow.schedule import schedule_in
from dsl2graph.flow.step_builder import StepBuilder
from dsl2graph.flow.steps import AgentDefinition, Flow
from dsl2graph.flow.template import Template
from dsl2graph.language import document
from dsl2graph.language.document import Node, Unreadable
from dsl2graph.language.fields import input_schema
from dsl2graph.language.keys import AgentKeys, NamedFieldKeys, SettingsKeys, WorkflowKeys, as_written
from dsl2graph.language.reader import read, wrong_type
from dsl2graph.language.source import Place, Problem, Source, error

SUFFIXES = ".yaml", ".yml", ".json"
_START = Place((), (0, 0, 0, 0))


@dataclass
class Built:
    """One file. It is not `sound` if errors made some links guesses; checks that follow links are then skipped."""

    source: Source
    flow: Flow | None = None
    problems: list[Problem] = field(default_factory=list)
    sound: bool = True
    data: Any = None  # for a workflow given as a dict, which has no line numbers to sort problems by


class Builder:
    """Builds a workflow and all that it calls. `built` has each file once, the first one first."""

    def __init__(self) -> None:
        self.built: list[Built] = []
        self._by_path: dict[Path, Built] = {}
        self._open: list[Path] = []

    def file(self, path: Path) -> Built:
        try:
            text = files.read_text(path, limits.FILE_BYTES)
        except files.Unreadable as unreadable:
            self.built.append(Built(Source(str(path)), problems=[error("unreadable-file", _START, str(unreadable))]))
            return self.built[-1]
        return self.text(text, str(path), path)

    def text(self, text: str, name: str, path: Path | None = None) -> Built:
        built = Built(Source(name, text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")))
        return self._build(built, None, path)

    def data(self, data: Mapping[str, Any]) -> Built:
        return self._build(Built(Source("<dict>")), data, None)

    def _build(self, built: Built, data: Mapping[str, Any] | None, path: Path | None) -> Built:
        self.built.append(built)
        self._open.append(path.resolve() if path else Path())
        try:
            if len(built.source.text) > limits.FILE_BYTES:
                raise Unreadable(error("too-large", _START, f"the text is over {limits.FILE_BYTES:,} characters"))
            hint = "a workflow needs a `name` and `nodes`; `dsl2graph new` gives one to start from"
            root = document.from_text(built.source, built.problems, hint) if data is None else document.from_data(data)
            built.data = None if data is None else root.value
            built.flow = self._flow(root, built, path.parent if path else Path())
        except Unreadable as unreadable:
            built.problems.append(unreadable.problem)
        except RecursionError:  # deep blocks in each of many sub-workflows
            built.problems.append(error("too-large", _START, f"steps nest more than {limits.NESTING} levels deep"))
        self._by_path[self._open.pop()] = built
        return built

    def _flow(self, root: Node, built: Built, folder: Path) -> Flow | None:
        problems = built.problems
        if isinstance(root.value, dict) and root.value.keys() & {"scenarios", "nodes", "steps"} == {"scenarios"}:
            message, hint = "this holds test scenarios, not a workflow", "run them with `dsl2graph test`"
            raise Unreadable(error("no-workflow", root["scenarios"].key_place, message, hint))
        keys, nodes = read(WorkflowKeys, root, "a workflow", problems)
        if not keys:
            return None
        if not (keys.id or keys.name or root.value.get("id") or root.value.get("name")):
            problems.append(error("missing-key", root.place, "a workflow needs a `name` or an `id`"))
        inputs = input_schema(nodes["inputs"], problems) if "inputs" in nodes else None
        settings, setting_nodes = SettingsKeys.model_construct(), dict[str, Node]()
        if "settings" in nodes:
            given, setting_nodes = read(SettingsKeys, nodes["settings"], "`settings`", problems)
            settings = given or settings
        drafts = Drafts(nodes["nodes"], problems)
        names = [*(inputs["properties"] if inputs else [])]
        for draft in drafts.by_id.values():
            names += [*draft.variables.values(), *(getattr(draft.keys, key, "") for key in ("item_var", "index_var"))]

        prompt_files = PromptFiles(folder, problems)
        step_builder = StepBuilder(
            problems, "data" in names, lambda node: self._called(node, folder, problems), prompt_files, settings
        )
        step_builder.usual = with_model(AgentDefinition(), setting_nodes.get("model"), problems)
        for name, node in nodes["agents"].items() if "agents" in nodes else ():
            agent = step_builder.usual
            agent_keys, agent_nodes = read(AgentKeys, node, "an agent", problems) if node.value else (None, {})
            step_builder.agents[name] = step_builder.agent(agent_keys, agent_nodes, agent) if agent_keys else agent

        layout = Layout(drafts, cache(step_builder.step))
        body = layout.body(Entry(keys.entry_step, nodes["entry_step"].place) if keys.entry_step else None)
        problems += layout.problems
        built.sound = not layout.problems and all(draft.keys for draft in drafts.by_id.values())
        flow = Flow(
            id=keys.id or keys.name or "",
            name=keys.name or keys.id or "",
            description=keys.description,
            version=keys.version,
            inputs=inputs or {"type": "object", "properties": {}, "required": []},
            declares_inputs="inputs" in nodes,
            outputs=_outputs(nodes, step_builder),
            agents=step_builder.agents,
            body=body,
            max_concurrency=settings.max_concurrency,
            max_visits=settings.max_visits,
            budget=budget_in(setting_nodes.get("budget"), problems),
            source=built.source,
            place=root.place,
            places={key: node.place for key, node in nodes.items()},
        )
        flow = as_chat(flow, nodes["chat"], problems) if "chat" in nodes else flow
        outputs = root.value.get("outputs")
        listed_outputs = [as_written(each) for each in outputs] if isinstance(outputs, list) else []
        flow = complete(flow, listed_outputs, problems)
        if "schedule" in nodes:
            return replace(flow, schedule=schedule_in(nodes["schedule"], flow.inputs, problems))
        return flow

    def _called(self, node: Node, folder: Path, problems: list[Problem]) -> Flow | None:
        path = folder / (written := as_written(node.value)).replace("\\", "/")
        if len(self._open) > limits.CALL_DEPTH:
            problems.append(error("too-large", node.place, f"sub-workflows nest more than {limits.CALL_DEPTH} deep"))
            return None
        if path.suffix.lower() not in SUFFIXES or not _is_file(path):
            hint = f"give a {' or '.join(SUFFIXES)} file, relative to this one"
            problems.append(error("missing-workflow", node.place, f"there is no workflow `{written}`", hint))
            return None
        if path.resolve() in self._open:
            problems.append(error("recursive-workflow", node.place, f"`{written}` ends up calling itself"))
            return None
        return (self._by_path.get(path.resolve()) or self.file(path)).flow


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # a name that is too long, say
        return False


def _outputs(nodes: dict[str, Node], step_builder: StepBuilder) -> dict[str, Template] | None:
    if "output_key" in nodes:
        if "outputs" in nodes:
            message = "`output_key` cannot stand with `outputs`"
            step_builder.problems.append(error("conflicting-keys", nodes["output_key"].key_place, message, "keep one"))
        return {"result": step_builder.template(nodes["output_key"], "expression")}
    if not (outputs := nodes.get("outputs")):
        return None
    if isinstance(outputs.value, dict):
        return {name: step_builder.template(node, "value") for name, node in outputs.items()}
    templates = {}
    for node in outputs.entries():
        if isinstance(node.value, dict):
            if not (named := read(NamedFieldKeys, node, "an output", step_builder.problems)[1].get("name")):
                continue
            node = named
        if isinstance(name := as_written(node.value), str):
            # `data['a-b']` reads a name that is not an identifier.
            plain = name.isidentifier() or "." in name or step_builder.data_is_variable
            source = Node(name if plain else f"data[{name!r}]", node.place, node.key_place, {})
            templates[name] = step_builder.template(source, "expression")
        else:
            step_builder.problems.append(wrong_type(node, "an output", "a variable's name"))
    return templates
