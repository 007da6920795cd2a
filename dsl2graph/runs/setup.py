"""What a run keeps, so that it goes on as it started, in any process and from any directory."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dsl2graph.core.policy import ModelChoice
from dsl2graph.errors import SetupError
from dsl2graph.flow.codec import decode, encode
from dsl2graph.flow.steps import Flow
from dsl2graph.runs.store.chunks import compressed
from dsl2graph.runs.store.parts import SETUP, as_bytes, data_in
from dsl2graph.runs.store.records import Stored
from dsl2graph.settings import FILE_NAME, Project

if TYPE_CHECKING:
    from dsl2graph.compiler import Compiler


@dataclass(frozen=True)
class Setup:
    """A run's flow, project and models, as JSON data.

    A path within the store's own workspace is relative, so the two can move together.
    """

    flow_table: Any  # the optimised flow, with its sub-workflows and their source text
    workflow_folder: str
    project_folder: str
    workspace: str
    tool_modules: list[str]
    agents: list[str]  # the ids of those from Python
    model: str | None  # the caller's choice, by name
    model_from_python: bool
    default_model: dict[str, Any]
    offline: bool
    uses_workers: bool
    environment_model: str | None = None
    keeps_results: bool = False  # for reuse, which the first release lacked
    workflow_file: str | None = None  # its name in its folder
    flex: bool | None = None
    lacks_model: bool = False  # it is `offline` only because no model was set

    @classmethod
    def of(cls, compiler: "Compiler", flow: Flow, file: Path | None, home: Path | None) -> "Setup":
        """The setup of a flow that this compiler has built. `file` is the workflow's, and `home` the store's."""

        def kept(path: Path) -> str:
            if home and path.is_relative_to(home):
                return f"./{path.relative_to(home).as_posix()}"
            return str(path)

        project = compiler.project
        models = compiler.bindings.models
        return cls(
            encode(flow),
            workflow_folder=kept(file.parent if file else Path.cwd()),
            workflow_file=file.name if file else None,
            project_folder=kept(project.folder),
            workspace=kept(project.workspace),
            tool_modules=[kept(Path(name)) if Path(name).is_absolute() else name for name in project.tools],
            agents=list(compiler.bindings.agents),
            model=models.override_name,
            model_from_python=bool(compiler.bindings.answering) and not isinstance(compiler.model, str | None),
            default_model=vars(project.model or ModelChoice()),
            environment_model=models.environment.model or "offline",
            offline=compiler.bindings.is_simulated,
            uses_workers=compiler.uses_workers,
            keeps_results=True,
            flex=project.flex,
            lacks_model=compiler.bindings.lacks_model,
        )

    @classmethod
    def read(cls, stored: Stored) -> "Setup":
        return cls(**data_in(stored, SETUP))

    def packed(self) -> bytes:
        """The form in which it is stored."""
        return compressed(as_bytes(vars(self)))

    @property
    def flow(self) -> Flow:
        flow: Flow = decode(self.flow_table)
        return flow

    def is_contained(self, dry_run: bool | None) -> bool:
        """Whether a new run keeps to the workspace: the offline model answers or was chosen, and nobody has said no."""
        return dry_run is not False and (self.offline or self.model == "offline")

    def workflow_path(self, home: Path | None) -> Path | None:
        """Where the workflow's file was, if it had one."""
        return (home or Path.cwd()) / self.workflow_folder / self.workflow_file if self.workflow_file else None

    def project(self, home: Path | None, overrides: dict[str, Any]) -> Project:
        """The run's own project. The caller's workspace and tool modules stand in only for those that are gone."""

        def found(path: str) -> Path:
            return (home or Path.cwd()) / path

        workspace = found(self.workspace) if found(self.workspace).is_dir() else overrides["workspace"]
        if not workspace:
            raise SetupError(f"the run's workspace, {self.workspace}, is gone; name another with --workspace")
        project = Project.find(found(self.workflow_folder), **overrides | {"workspace": workspace})
        modules = [str(found(name)) if name.startswith("./") else name for name in self.tool_modules]
        if overrides["tools"]:
            modules = [name for name in modules if not Path(name).is_absolute() or Path(name).exists()]
        return replace(
            self.with_models(project),
            file=project.file or found(self.project_folder) / FILE_NAME,  # its folder is where module names resolve
            tools=tuple(dict.fromkeys([*project.tools, *modules])),
        )

    def with_models(self, project: Project) -> Project:
        """The project, with the default models that the run started with, and its tier unless another is asked for."""
        flex = self.flex if project.flex is None else project.flex
        model = ModelChoice(**self.default_model)
        return replace(project, model=model, environment_model=self.environment_model, flex=flex)

    def chosen_model(self, given: Any) -> Any:
        """The model for every step: the one that is given now, or else the one that the run started with."""
        if given is not None:
            return given
        if self.model_from_python and not self.offline:
            raise SetupError("this run was started with a model from Python; give the same `model` to resume it")
        return self.model

    def require_same(self, compiler: "Compiler") -> None:
        """Raises SetupError if the run could not go on with these bindings as it started."""
        for agent in self.agents:
            if agent not in compiler.bindings.agents:
                raise SetupError(f"this run was started with the agent `{agent}` from Python; give it in `agents`")
        if self.uses_workers and not compiler.uses_workers:  # it would repeat, here, calls that workers have made
            raise SetupError("this run was started with workers; give the same --broker, or set DSL2GRAPH_BROKER")
        if self.offline and not compiler.bindings.is_simulated:
            raise SetupError("this run was started on the offline model, and cannot go on with a real one")
        if not self.offline and compiler.bindings.is_simulated:
            raise SetupError("this run was started on a real model, and cannot go on with the offline one")
