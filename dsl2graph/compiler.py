"""From a workflow to a graph."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from langgraph.store.base import BaseStore
from langgraph.types import Checkpointer

from dsl2graph.checks import Available
from dsl2graph.errors import SetupError
from dsl2graph.flow.steps import CallStep, Flow, Human
from dsl2graph.graph.assembly import assemble
from dsl2graph.graph.bindings import Bindings, Callee
from dsl2graph.graph.budgets import Prices
from dsl2graph.graph.chat_graph import ChatGraph
from dsl2graph.graph.compiled import WorkflowGraph
from dsl2graph.graph.plan import Plan
from dsl2graph.models import Models, Override, replays_in_order
from dsl2graph.models.model import Model
from dsl2graph.models.selection import OFFLINE
from dsl2graph.optimize import Effects, optimized
from dsl2graph.settings import Project
from dsl2graph.tools import toolbox
from dsl2graph.tools.builtin.workspace import Workspace
from dsl2graph.workers.graph import QueuedGraph
from dsl2graph.workflow import Loadable, Workflow, collector_paused, read


@collector_paused()
def compile(
    workflow: Workflow | Loadable,
    model: Override = None,
    tools: Any = (),
    agents: Mapping[str, Any] | None = None,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
    workspace: str | os.PathLike[str] | None = None,
    optimize: bool = True,
    dry_run: Literal[False] | None = None,
) -> WorkflowGraph | ChatGraph:
    """Check a workflow and make it a LangGraph graph. Raises WorkflowError or SetupError.

    On the offline model, built-in tools skip their side effects outside the workspace, unless `dry_run` is False.
    """
    if dry_run:
        raise SetupError("a dry run needs a `Runner`; `compile` takes only `dry_run=False`")
    workflow = read(workflow)
    compiler = Compiler(workflow.project(workspace=workspace), model, tools, agents, store)
    flow = compiler.flow(workflow, optimize)
    for warning in compiler.warnings:
        logging.getLogger("dsl2graph").warning("%s", warning)
    for step in flow.steps_run:
        if isinstance(step, Human) and step.notify:
            logging.getLogger("dsl2graph").warning("Only a `Runner` sends the `notify` of step `%s`.", step.id)
    graph = compiler.graph(flow, None if flow.is_chat else checkpointer)
    if dry_run is None and compiler.is_offline:
        _contain(graph, workflow)
    return ChatGraph.of(graph, checkpointer=checkpointer, store=store) if flow.is_chat else graph


def _contain(graph: WorkflowGraph, workflow: Workflow) -> None:
    """Has a graph's runs keep to the workspace, and says what they will skip."""
    path = workflow.path.absolute() if workflow.path else None
    graph.plan = replace(graph.plan, is_contained=True, workflow_path=path)
    for tool in graph.plan.outside_tools:
        message = "On the offline model, the side effects of `%s` are skipped. To make them, give `dry_run=False`."
        logging.getLogger("dsl2graph").warning(message, tool)


@dataclass
class Compiler:
    """The two halves of `compile`. A durable run stores the flow between them, and resumes with the second alone."""

    project: Project
    model: Override = None
    tools: Any = ()
    agents: Mapping[str, Any] | None = None
    store: BaseStore | None = None

    def __post_init__(self) -> None:
        tools = toolbox(self.project, self.tools, self.store)
        models = Models.of(self.project, self.model)
        self.bindings = Bindings(tools, models, dict(self.agents or {}), Workspace(self.project))
        self.bindings.on_worker = self._on_worker if self.project.broker else None
        self.uses_workers = False

    def flow(self, workflow: Workflow, optimize: bool = True) -> Flow:
        """Checks a workflow, and gives its flow. Raises WorkflowError, and leaves the warnings in `warnings`."""
        tools = self.bindings.tools
        agents = self.bindings.agents
        self.warnings = workflow.require_valid(Available(tools, agents, bool(self.project.broker), self.project.models))
        if not optimize:
            return workflow.flow
        return optimized(workflow.flow, Effects(tools, agents, replays_in_order(self.model)))

    def graph(self, flow: Flow, checkpointer: Checkpointer = None) -> WorkflowGraph:
        """Builds a flow's graph, with this compiler's models and tools."""
        program = assemble(flow, self.bindings)  # which settles `uses_workers` and `models_in_use`
        tariffs = list(dict.fromkeys(model.tariff for model in self.models_in_use))
        prices = Prices(tariffs, self.project.models)
        bindings = self.bindings
        agents = frozenset(bindings.agents)
        plan = Plan(
            flow, program, prices, bindings.workspace, bindings.tools, agents, self.is_offline, bindings.lacks_model
        )
        graph_class = QueuedGraph if self.uses_workers else WorkflowGraph
        return graph_class.of(plan, checkpointer=checkpointer, store=self.store)

    @property
    def is_offline(self) -> bool:
        """Whether the offline model answers or was chosen. It is known once the graph is made."""
        return self.bindings.is_simulated or self.bindings.models.override_name == OFFLINE

    @property
    def models_in_use(self) -> list[Model]:
        """The models that steps ask, with their fallbacks. They are known once the graph is made."""
        return [each for model in self.bindings.answering for each in (model, *model.fallbacks)]

    def _on_worker(self, step: CallStep, where: str) -> Callee:
        """Makes the callee that sends a step's calls to a worker."""
        from dsl2graph.workers.queued import QueuedStep

        self.uses_workers = True
        return QueuedStep(str(self.project.broker), self.model, self.bindings, step, where)
