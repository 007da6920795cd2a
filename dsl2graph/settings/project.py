"""Finds a project's settings. Flags beat DSL2GRAPH_* variables, which beat `[tool.dsl2graph]` in pyproject.toml."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from dsl2graph.core.encodings import FallbackEncoding
from dsl2graph.core.files import Unreadable, read_text, write_atomically
from dsl2graph.core.policy import ModelChoice
from dsl2graph.errors import SetupError, suggest, with_hint
from dsl2graph.settings.database import NamedDatabase
from dsl2graph.settings.hook import Hook
from dsl2graph.settings.mcp_server import McpServer
from dsl2graph.settings.named_model import NamedModel
from dsl2graph.settings.oauth_client import OAuthClient
from dsl2graph.settings.server import ServerLimits, UserEntry

FILE_NAME = "pyproject.toml"
FILE_BYTES = 10_000_000
STATE_FOLDER = ".dsl2graph"

# The settings that have an environment variable. A list is written there with commas.
_TEXT_VARIABLES = ("workspace", "model", "embeddings", "database", "broker", "encoding", "timezone", "server_url")
_LIST_VARIABLES = ("tools", "allowed_hosts")


@dataclass(frozen=True)
class Project:
    """What a workflow may use. `headers` maps a host to its headers, whose values hold `${VARIABLE}`."""

    file: Path | None = None
    workspace: Path = field(default_factory=Path.cwd)
    model: ModelChoice | None = None
    models: Mapping[str, NamedModel] = field(default_factory=dict)
    environment_model: str | None = None  # for a run that is resumed, the model that the environment chose at its start
    flex: bool | None = None  # the caller's choice of tier for every model, or None for each model's own
    embeddings: str | None = None
    tools: tuple[str, ...] = ()
    mcp: Mapping[str, McpServer] = field(default_factory=dict)
    allowed_hosts: tuple[str, ...] = ()
    headers: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    params: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by host, like `headers`
    fields: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by URL
    oauth: Mapping[str, OAuthClient] = field(default_factory=dict)  # by host
    users: Mapping[str, UserEntry] = field(default_factory=dict)
    server: ServerLimits = field(default_factory=ServerLimits)
    server_url: str | None = None  # where people reach `dsl2graph serve`, for the links in notifications
    channels: Mapping[str, str] = field(default_factory=dict)  # each is the `${VARIABLE}` that holds its URL
    on_failure: str | None = None  # the channel that hears of failed runs
    hooks: Mapping[str, Hook] = field(default_factory=dict)
    databases: Mapping[str, NamedDatabase] = field(default_factory=dict)  # for the `sql.*` tools
    database: str | None = field(default=None, repr=False)
    broker: str | None = field(default=None, repr=False)
    needs_approval: tuple[str, ...] = ()
    encoding: str | None = None  # of the text files that are not Unicode
    timezone: str | None = None  # None for the machine's

    @classmethod
    def find(cls, start: str | Path | None = None, **overrides: Any) -> "Project":
        """The settings for a workflow in the folder `start`. Overrides of None are ignored."""
        file, table = _nearest_table(Path(os.path.abspath(start or ".")))
        arguments = {key: value for key, value in overrides.items() if value is not None}
        workspace = file.parent if file else Path.cwd()
        settings: dict[str, Any] = {"workspace": workspace.resolve(), "tools": ()}
        layers = [_checked(table, file=file), *_from_environment(), _checked(arguments)]
        for layer in layers:
            modules = settings["tools"] + layer.get("tools", ())  # these add up; any other setting is replaced
            settings |= layer | {"tools": tuple(dict.fromkeys(modules))}
        if settings.get("encoding"):
            settings["encoding"] = FallbackEncoding(settings["encoding"])
        project = cls(file, **settings)
        if project.on_failure and project.on_failure not in project.channels:
            problem = f"{file or 'Project.find'}: `on_failure` must name one of `channels`"
            raise SetupError(with_hint(problem, suggest(project.on_failure, project.channels)))
        return project

    @property
    def folder(self) -> Path:
        """Where module names resolve and MCP servers start."""
        return self.file.parent if self.file else Path.cwd()

    @property
    def state_folder(self) -> Path:
        return self.workspace / STATE_FOLDER

    def model_in_file(self) -> ModelChoice | None:
        """The default `model` as it is written, whatever DSL2GRAPH_MODEL says on this machine."""
        file, table = _nearest_table(self.folder)
        return _checked(table, file=file).get("model") if self.file else None

    def make_state_folder(self) -> Path:
        """The state folder, made if need be: for its owner's eyes only, and ignored by git."""
        try:
            self.state_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            ignore = self.state_folder / ".gitignore"
            if not ignore.exists():
                write_atomically(ignore, "*\n")
        except OSError as error:
            raise SetupError(f"cannot make {self.state_folder}: {error.strerror}") from None
        return self.state_folder


def settings_file(start: str | Path | None) -> Path | None:
    """The file that `Project.find` would read. None too if it is broken, which `Project.find` reports."""
    try:
        return _nearest_table(Path(os.path.abspath(start or ".")))[0]
    except SetupError:
        return None


_parsed = lru_cache(16)(tomllib.loads)  # a `Runner` looks at the settings again for each run


def _nearest_table(start: Path) -> tuple[Path | None, Any]:
    """The nearest pyproject.toml at or above `start` that has a `[tool.dsl2graph]`, and that table."""
    for file in (folder / FILE_NAME for folder in [start, *start.parents]):
        if not os.path.isfile(file):
            continue
        try:
            tools = _parsed(read_text(file, FILE_BYTES)).get("tool")
        except (Unreadable, tomllib.TOMLDecodeError) as error:
            if os.access(file, os.R_OK) and b"dsl2graph" in file.read_bytes().replace(b"\0", b""):
                raise SetupError(str(error) if isinstance(error, Unreadable) else f"{file}: {error}") from None
            continue  # another project's broken file is not our concern
        if isinstance(tools, dict) and "dsl2graph" in tools:
            return file, deepcopy(tools["dsl2graph"])
    return None, {}


def _from_environment() -> Iterator[dict[str, Any]]:
    """The checked setting of each DSL2GRAPH_* variable that is set."""
    for key in _TEXT_VARIABLES + _LIST_VARIABLES:
        variable = f"DSL2GRAPH_{key.upper()}"
        text = os.environ.get(variable, "").strip()
        if not text:
            continue
        items = [item.strip() for item in text.split(",") if item.strip()]
        yield _checked({key: items if key in _LIST_VARIABLES else text}, variable=variable)


def _checked(given: Any, file: Path | None = None, variable: str | None = None) -> dict[str, Any]:
    """Validates settings that come from a file, from a variable, or else from arguments. Raises SetupError."""
    if given == {}:
        return {}
    # Imported late, so that a command with no settings to check does not wait for pydantic.
    from dsl2graph.settings.tables import FileSettings, Overrides
    from dsl2graph.settings.validation import SettingsOrigin, validated

    return validated(FileSettings if file else Overrides, given, SettingsOrigin(file, variable))
