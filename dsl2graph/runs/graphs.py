"""A runner's compiled graphs. One serves every run for which nothing that went into it has changed."""

import os
import pickle
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dsl2graph.core.concurrency import call_briefly
from dsl2graph.core.files import Unreadable, read_text
from dsl2graph.core.limits import FILE_BYTES
from dsl2graph.flow.steps import Flow
from dsl2graph.runs.setup import Setup
from dsl2graph.runs.store.parts import SETUP
from dsl2graph.runs.store.records import Stored
from dsl2graph.settings import Project

if TYPE_CHECKING:
    from langgraph.store.base import BaseStore

    from dsl2graph.compiler import Compiler
    from dsl2graph.graph.compiled import WorkflowGraph
    from dsl2graph.models import Override
    from dsl2graph.workflow import Loadable, Workflow

MOST_KEPT = 64


@dataclass
class Compiled:
    """A graph, with all that went into it."""

    graph: "WorkflowGraph"
    setup: Setup
    packed_setup: bytes
    find_project: Callable[[], Project]
    project: Project
    files: Mapping[str, str]  # the text of each that was read
    surroundings: Any
    model_terms: Sequence[str] = ()  # all that shapes its models' answers
    is_paced: bool = False  # it asks models, and each has a stated rate
    checked: float = field(default_factory=time.monotonic)  # when it was last known to be current

    @property
    def can_act(self) -> bool:
        return self.graph.plan.can_act

    def is_current(self, surroundings: Any) -> bool:
        """Whether its files, its surroundings and its project's settings are still as they were."""
        try:
            is_edited = any(read_text(path, FILE_BYTES) != text for path, text in self.files.items())
        except Unreadable:
            return False
        return not is_edited and surroundings == self.surroundings and self.find_project() == self.project


@dataclass
class Graphs:
    """Compiles workflows and stored runs with one set of bindings, and keeps the latest graphs."""

    model: "Override"
    tools: Any
    agents: Mapping[str, Any] | None
    store: "BaseStore | None"
    optimize: bool
    overrides: dict[str, Any]  # of the project's settings
    home: Path | None
    trusted_seconds: float = 0  # for which a workflow's graph serves with no new look at what went into it
    own_project: Project | None = None  # a worker's, in which stored runs go on, whatever project they came from
    _kept: dict[Any, Compiled] = field(default_factory=dict)
    _compiling: threading.RLock = field(default_factory=threading.RLock)  # so that a burst compiles once

    def within(self, project: Project) -> "Graphs":
        """The same bindings, for stored runs that go on in a worker's project. No graph is shared."""
        return replace(self, own_project=project, _kept={})

    def for_workflow(self, source: "Workflow | Loadable") -> Compiled:
        """The graph of a workflow, which is compiled unless a current one is kept."""
        return self._cached(_key_of(source), lambda: self._from_workflow(source))

    async def afor_workflow(self, source: "Workflow | Loadable") -> Compiled:
        """`for_workflow` without blocking a loop. A graph that was checked within `trusted_seconds` comes at once."""
        seen = self._kept.get(_key_of(source)) if self.trusted_seconds else None
        if seen and time.monotonic() < seen.checked + self.trusted_seconds:
            return seen
        return await call_briefly(self.for_workflow, source)

    def flow_and_project(self, source: "Workflow | Loadable") -> tuple[Flow, Project]:
        """A workflow's flow and settings. One that has been read is not compiled, so LangGraph need not load."""
        from dsl2graph.workflow import Workflow

        if isinstance(source, Workflow):
            _ = source.warnings  # raises if it has errors
            return source.flow, source.project(**self.overrides)
        compiled = self.for_workflow(source)
        return compiled.graph.plan.flow, compiled.project

    def for_run(self, stored: Stored, stays_offline: bool) -> Compiled:
        """The graph of a stored run. With `stays_offline`, a real `model` is not for a run that began offline."""
        key = bytes(stored[SETUP][""]), stays_offline
        return self._cached(key, lambda: self._from_setup(Setup.read(stored), stays_offline))

    def compiler(self, project: Project, model: "Override") -> "Compiler":
        from dsl2graph.compiler import Compiler

        return Compiler(project, model, self.tools, self.agents, self.store)

    def notify(self, project: Project, channel: str, text: str, title: str) -> None:
        """Sends a message to one of the project's channels. Raises CallError."""
        from dsl2graph.tools.builtin.notify import send

        send(project.channels, channel, text, title)

    def _cached(self, key: Any, make: Callable[[], Compiled]) -> Compiled:
        """The graph that is kept under this key, or a new one if anything that went into it has changed."""
        seen = self._kept.get(key)
        if seen and seen.is_current(self._surroundings()):
            seen.checked = time.monotonic()
            return seen
        with self._compiling:
            compiled = self._kept.get(key)
            if compiled is None or compiled is seen:  # or else another thread has made it meanwhile
                compiled = make()
                self._kept[key] = compiled
            if len(self._kept) > MOST_KEPT:
                oldest = next(iter(self._kept))
                del self._kept[oldest]
            return compiled

    def _surroundings(self) -> Any:
        """What a compile reads besides files. The caller may have added to the tools or agents since."""
        return os.getcwd(), os.environ.copy(), _contents(self.tools), _contents(self.agents)

    def _from_workflow(self, source: "Workflow | Loadable") -> Compiled:
        """Reads, checks and compiles a workflow, for new runs."""
        from dsl2graph.workflow import read

        surroundings = self._surroundings()
        workflow = read(source)
        find_project = partial(workflow.project, **self.overrides)
        project = find_project()
        compiler = self.compiler(project, self.model)
        flow = compiler.flow(workflow, self.optimize)
        graph = compiler.graph(flow)
        setup = Setup.of(compiler, flow, workflow.path, self.home)
        files = {} if workflow is source else workflow.texts()  # one that the caller has read is not read again
        terms = sorted(model.terms for model in compiler.models_in_use)
        is_paced = bool(terms) and all(model.limits.has_a_rate for model in compiler.bindings.answering)
        return Compiled(graph, setup, setup.packed(), find_project, project, files, surroundings, terms, is_paced)

    def _from_setup(self, setup: Setup, stays_offline: bool) -> Compiled:
        """Compiles the flow that a run has stored. Raises SetupError if the run could not go on as it started."""
        from dsl2graph.models import OfflineChatModel

        def find_project() -> Project:
            if self.own_project:
                return setup.with_models(self.own_project)
            return setup.project(self.home, self.overrides)

        surroundings = self._surroundings()
        project = find_project()
        keeps_its_model = stays_offline and setup.offline and not isinstance(self.model, OfflineChatModel)
        given_model = None if keeps_its_model else self.model
        compiler = self.compiler(project, setup.chosen_model(given_model))
        graph = compiler.graph(setup.flow)
        if setup.lacks_model and not compiler.bindings.models.override_name:  # it is still nobody's choice
            graph.plan = replace(graph.plan, lacks_model=graph.plan.is_simulated)
        setup.require_same(compiler)
        return Compiled(graph, setup, b"", find_project, project, {}, surroundings)


def _key_of(source: "Workflow | Loadable") -> Any:
    """What a workflow's graph is kept under. A dict may have been changed in place, so it goes by its contents."""
    if isinstance(source, Mapping):
        try:
            return dict, pickle.dumps(source)  # unlike its text, this does not grow where one part is used many times
        except Exception:  # it is no workflow, and compiling will say why
            return object()
    return os.fspath(source) if isinstance(source, os.PathLike) else source


def _contents(given: Any) -> Sequence[Any]:
    """A copy of what the caller's tools or agents are now, to compare later."""
    if isinstance(given, Mapping):
        return list(given.items())
    return list(given) if isinstance(given, Iterable) else [given]
