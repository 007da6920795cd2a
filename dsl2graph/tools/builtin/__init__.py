"""The built-in tools. Each docstring and annotation here is what a model is told about the tool."""

import posixpath
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from dsl2graph.core.files import FileWrite
from dsl2graph.core.settings import Project
from dsl2graph.tools.builtin import text
from dsl2graph.tools.builtin.docs import Docs
from dsl2graph.tools.builtin.file import Files
from dsl2graph.tools.builtin.memory import Memory
from dsl2graph.tools.builtin.sql import Databases
from dsl2graph.tools.builtin.workspace import Workspace
from dsl2graph.tools.functions import function_spec
from dsl2graph.tools.spec import ToolSpec, on_first_call

if TYPE_CHECKING:
    from langgraph.store.base import BaseStore

Url = Annotated[str, "An http or https URL"]
Query = Annotated[dict[str, Any] | None, "Values to add to the URL's query"]
Headers = Annotated[dict[str, Any] | None, "Request headers"]


def _file_write(arguments: dict[str, Any]) -> FileWrite:
    return FileWrite(posixpath.normpath(arguments["path"].replace("\\", "/")), not arguments.get("append"))


def builtin_tools(project: Project, store: "BaseStore | None") -> list[ToolSpec]:
    def get(url: Url, params: Query = None, headers: Headers = None) -> Any:
        """Fetch a web page or API URL with an HTTP GET request. Gives `status`, `headers` and `body`."""
        return on_first_call("dsl2graph.tools.builtin.http").request(project, "GET", url, params, headers)

    def post(url: Url, json: Annotated[Any, "The body"] = None, params: Query = None, headers: Headers = None) -> Any:
        """Send JSON to a URL with an HTTP POST request. Gives `status`, `headers` and `body`."""
        return on_first_call("dsl2graph.tools.builtin.http").request(project, "POST", url, params, headers, json)

    def spec(name: str, function: Callable[..., Any], extra: str = "", **marks: bool) -> ToolSpec:
        return replace(function_spec(function, name, "", builtin=True, **marks), extra=extra)

    workspace = Workspace(project)
    files, memory = Files(workspace), Memory(project, store)
    return [
        spec("file.read", files.read, read_only=True),
        replace(spec("file.write", files.write), file_write=_file_write),
        spec("file.list", files.matching, read_only=True),
        spec("text.split", text.split, read_only=True),
        spec("text.join", text.join, read_only=True),
        spec("text.stats", text.stats, read_only=True),
        spec("http.get", get, read_only=True),
        spec("http.post", post),
        spec("sql.query", Databases(workspace).query, read_only=True),
        spec("docs.search", Docs(workspace).search, read_only=True),
        spec("memory.save", memory.save, idempotent=True),
        spec("memory.search", memory.search, read_only=True),
    ]
