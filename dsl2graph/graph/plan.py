"""All that a compiled graph runs by."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from dsl2graph.compat.langgraph import (
    INTERRUPT,
)
from dsl2graph.flow.steps import Flow, ModelStep
from dsl2graph.flow.walks import specs_of, tools_of
from dsl2graph.graph.bodies import Program
from dsl2graph.graph.boundary import initial_names, variables_of
from dsl2graph.graph.budgets import Prices
from dsl2graph.graph.frame import Frame
from dsl2graph.graph.stages import node_name
from dsl2graph.graph.state import RUN, Scope
from dsl2graph.tools import ToolRegistry
from dsl2graph.tools.builtin.workspace import Workspace


@dataclass(frozen=True)
class Plan:
    """A flow, with its stages and what they need."""

    flow: Flow
    program: Program
    prices: Prices
    workspace: Workspace
    tools: ToolRegistry
    python_agents: frozenset[str]  # their ids
    is_simulated: bool  # the offline model answers or was chosen
    lacks_model: bool  # it answers only because no model is set
    # A `Runner` settles these two for each run, so only `compile` sets them.
    is_contained: bool = False  # being simulated, its runs keep to the workspace
    workflow_path: Path | None = None  # beside which the scenario file is

    @property
    def timezone(self) -> str | None:
        return self.workspace.project.timezone

    @cached_property
    def can_act(self) -> bool:
        """Whether the workflow can make a side effect. A tool that only the workers have is taken to."""
        for step in self.flow.steps_run:
            lookups = [spec for spec in specs_of(step, self.tools) if spec.read_only]
            is_from_python = isinstance(step, ModelStep) and step.agent_id in self.python_agents
            if is_from_python or len(lookups) < len(tools_of(step)):
                return True
        return False

    @cached_property
    def has_subgraphs(self) -> bool:
        return any(not step.merged and step.is_block for step in self.flow.body.steps)

    @cached_property
    def has_threads(self) -> bool:
        """Whether a sync run may have steps on other threads."""
        has_agents = any(isinstance(step, ModelStep) and step.overlapped for step in self.flow.body.steps)
        return self.has_subgraphs or bool(self.program.width) or has_agents

    @cached_property
    def has_budget(self) -> bool:
        """Whether the workflow has one, or any of its sub-workflows."""
        return any(flow.budget for flow in self.flow.all_flows)

    @cached_property
    def outside_tools(self) -> list[str]:
        """The built-in tools that its steps can call, and that act beyond the workspace."""
        specs = [spec for step in self.flow.steps_run for spec in specs_of(step, self.tools)]
        return sorted({spec.name for spec in specs if spec.goes_outside and not spec.read_only})

    @cached_property
    def nodes(self) -> set[str]:
        return {node_name(name) for step in self.flow.steps_run for name in (step.node, step.id)}

    def is_own_node(self, node: str) -> bool:
        return node in self.nodes or (node.startswith("__") and node != INTERRUPT)

    def values_in(self, state: Any) -> Any:
        """The variables of a run that is under way. Once it has ended, its state is its outputs."""
        if not isinstance(state, dict) or RUN not in state:
            return state
        variables = variables_of(self.flow, Scope(state, Frame(cast(Any, None), initial_names(self.flow))))
        return variables | ({INTERRUPT: state[INTERRUPT]} if INTERRUPT in state else {})
