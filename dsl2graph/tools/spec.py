"""ToolSpec: the one form that every kind of tool is given, so that the rest of the code knows no other."""

import sys
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, Self

from dsl2graph.core import limits
from dsl2graph.core.extras import missing_extra
from dsl2graph.core.files import FileWrite
from dsl2graph.core.values import Mismatch, Schema, to_data
from dsl2graph.errors import CallError, SetupError
from dsl2graph.tools.arguments import fit_arguments
from dsl2graph.tools.classes import ToolResult
from dsl2graph.tools.code_digest import ToolCode
from dsl2graph.wording import say, speaking

Implementation = Callable[[dict[str, Any]], Coroutine[Any, Any, Any]]  # takes a call's checked arguments
MARKS = ("read_only", "idempotent", "needs_approval")

# Imports a module that only calls need. At the top of a file it would slow `check`, and an import statement inside a
# function would slow every call.
on_first_call: Callable[[str], Any] = cache(import_module)


@dataclass(frozen=True)
class ToolSpec:
    """A tool, ready to call. `call` checks the arguments against `parameters`, and then gives them to `run`."""

    name: str
    description: str
    parameters: Schema
    run: Implementation = field(repr=False)
    read_only: bool = False
    idempotent: bool = False
    needs_approval: bool = False
    builtin: bool = False
    goes_outside: bool = field(default=False, repr=False)  # a built-in one that acts beyond the workspace
    return_direct: bool = False  # its output is the agent's answer
    # Its `run` fires LangChain's tool callbacks, so `call` does not.
    reports_itself: bool = field(default=False, repr=False)
    # Why no run can call it, if so. It is still listed, so that it fails only the workflows that use it.
    unusable: str = field(default="", repr=False)
    extra: str = field(default="", repr=False)  # the optional part of the installation that it needs
    # For a tool that needs an extra only for some files: why it cannot take this `path` here, if so.
    path_problem: Callable[[str], str] | None = field(default=None, repr=False)
    # For a tool that reads a file or a folder: the parameter that names it, and the workspace, where that path starts.
    reads_path: tuple[str, Path] | None = field(default=None, repr=False, compare=False)
    # For a tool with the argument `database`: why it cannot take this one, if so.
    database_problem: Callable[[str], str] | None = field(default=None, repr=False, compare=False)
    only_for_steps: tuple[str, ...] = field(default=(), repr=False)  # parameters that no model may choose
    tells_time: bool = field(default=False, repr=False)  # so its step must keep its place, though it only reads
    # For a tool that only writes a file: which one, and how, given its checked arguments.
    file_write: Callable[[dict[str, Any]], FileWrite] | None = field(default=None, repr=False)
    # For a tool that reads or writes as it is told: whether these arguments make it only read.
    only_looks: Callable[[dict[str, Any]], bool] | None = field(default=None, repr=False)
    # For a tool that sends to its argument `channel`: the project's channels, so that a name is checked before the run.
    channels: Mapping[str, str] | None = field(default=None, repr=False, compare=False)

    source: ToolCode | None = field(default=None, repr=False, compare=False)  # where its code is known
    returns: Any = field(default=Any, repr=False, compare=False)  # the annotation of what its function returns

    @property
    def code(self) -> str:
        """A digest of its code, where that is known."""
        return self.source.digest if self.source else ""

    def acts(self, arguments: dict[str, Any]) -> bool:
        """Whether a call with these arguments is a side effect."""
        return not self.read_only and not (self.only_looks and self.only_looks(arguments))

    def writes(self, arguments: dict[str, Any]) -> FileWrite | None:
        """What a call with these arguments would do to a file, if the tool only writes one."""
        try:
            return self.file_write(fit_arguments(arguments, self.parameters)) if self.file_write else None
        except Mismatch:  # which the call will report
            return None

    @property
    def parameters_for_models(self) -> Schema:
        """The parameters without those that only a step may set."""
        if not self.only_for_steps:
            return self.parameters
        fields = {name: each for name, each in self.parameters["properties"].items() if name not in self.only_for_steps}
        return self.parameters | {"properties": fields}

    @cached_property
    @speaking(chinese=False)  # it is kept, and `said_again` gives it to each viewer
    def problem(self) -> str:
        """Why no run can call it here, if so."""
        if self.unusable:
            return say("the tool `{0}` cannot be used: {1}", self.name, self.unusable)
        missing = missing_extra(self.extra) if self.extra else ""
        return say("the tool `{0}` {1}", self.name, missing) if missing else ""

    def require_usable(self) -> Self:
        """Returns the tool, or raises SetupError with its `problem`."""
        if self.problem:
            raise SetupError(self.problem)
        return self

    async def call(self, arguments: dict[str, Any], meta: dict[str, Any] | None = None) -> Any:
        """Calls the tool, and gives its output as JSON data. The metadata of a `ToolResult` is added to `meta`."""
        self.require_usable()
        try:
            fitted = fit_arguments(to_data(arguments, limits.WRAPPED_NESTING), self.parameters)
        except Mismatch as mismatch:
            raise CallError(
                say("wrong arguments for `{0}`: {1}", self.name, mismatch.words), "never", outcome="refused"
            ) from None
        if self.reports_itself or not on_first_call("dsl2graph.compat.langchain").anybody_listens():
            return self._output(await self.run(fitted), meta)

        async def work() -> Any:
            return self._output(await self.run(fitted), meta)

        return await on_first_call("dsl2graph.tools.listeners").reported(self.name, self.description, fitted, work)

    def _output(self, result: Any, meta: dict[str, Any] | None) -> Any:
        """What the tool returned, as JSON data. Raises CallError if that reports a failure."""
        if isinstance(result, ToolResult):
            if meta is not None:
                meta.update(result.meta)
            if not result.ok:
                raise CallError(result.error or f"`{self.name}` failed")
            result = result.data
        if _is_for_langgraph(result):
            result = on_first_call("dsl2graph.tools.messages").content_of(self.name, result)
        try:
            return to_data(result)
        except Mismatch as mismatch:  # a retry would repeat the side effect and fail in the same way
            raise CallError(say("what `{0}` returned is {1}", self.name, mismatch.words), "never") from None


def _is_for_langgraph(result: Any) -> bool:
    """Whether it is a `ToolMessage`, a `Command`, or a list that starts with a `Command`."""
    command = getattr(sys.modules.get("langgraph.types"), "Command", ())  # nothing is an instance of an unloaded class
    message = getattr(sys.modules.get("langchain_core.messages.tool"), "ToolMessage", ())
    if isinstance(result, list):
        return bool(result) and isinstance(result[0], command)
    return isinstance(result, (command, message))


def run_setting(key: str) -> str | None:
    """What the run that is under way has under a key of `configurable`, also on a worker."""
    value: str | None = on_first_call("dsl2graph.compat.langchain").ambient_config().get("configurable", {}).get(key)
    return value
