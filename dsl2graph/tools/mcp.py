"""Tools from MCP servers.

Each server starts once in a process. Its connection lives on the shared background event loop, so that sync and async
runs can both use it.
"""

import asyncio
import atexit
import json
import os
import re
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dsl2graph.core.concurrency import Work, either, seconds_left, shared_loop
from dsl2graph.core.quotas import passing_fault
from dsl2graph.errors import CallError, SetupError, describe
from dsl2graph.settings import SECRET_NAME, McpServer
from dsl2graph.tools.arguments import closed
from dsl2graph.tools.secrets import Secrets
from dsl2graph.tools.spec import ToolSpec

try:
    import httpx2
    from fastmcp import Client
    from fastmcp.client.transports import StdioTransport
    from mcp import MCPError
    from mcp.types import CONNECTION_CLOSED, REQUEST_TIMEOUT, CallToolResult, TextContent, Tool, ToolAnnotations

    from dsl2graph.tools.mcp_http import HttpTransport, noted_answers
except ImportError as error:
    raise SetupError('MCP servers need an extra: pip install "dsl2graph[mcp]"') from error

START_SECONDS = 60
START_TRIES = 3  # while the server answers 429
CALL_SECONDS = 600
STOP_SECONDS = 5
OTHER_PARTS = "_content"  # in a structured result, the blocks that do not just repeat it
_NO_SESSION = re.compile(
    "^(Not Found: )?session (terminated|not found|has been terminated)|^Bad Request: No valid session ID", re.IGNORECASE
)

_started: dict[tuple[int, str, McpServer, Path], list[ToolSpec]] = {}
_starting = threading.Lock()


def server_tools(name: str, server: McpServer, folder: Path) -> list[ToolSpec]:
    """The server's tools, each named `server.tool`."""
    key = (os.getpid(), name, server, folder)  # a forked child cannot use its parent's connection
    with _starting:
        if key not in _started:
            connection = _Connection(name, server, folder)
            atexit.register(connection.stop)
            _started[key] = _on_shared_loop(connection.tools()).result()
        return _started[key]


def _on_shared_loop(work: Work[Any]) -> Future[Any]:
    return asyncio.run_coroutine_threadsafe(work, shared_loop())


class _Connection:
    """One process's connection to one server. If it breaks, the next call makes it again."""

    def __init__(self, name: str, server: McpServer, folder: Path) -> None:
        self._name = name
        self._server = server
        self._folder = folder
        self._owner = os.getpid()
        self._secrets = Secrets()
        self._lock = asyncio.Lock()
        self._client: Client[Any] | None = None

    async def tools(self) -> list[ToolSpec]:
        """Connects, and lists the server's tools. Raises SetupError."""
        deadline = time.monotonic() + START_SECONDS
        tries = 0
        while True:
            tries += 1
            answers = noted_answers()
            try:
                with self._secrets.hidden_in_logs():
                    client = await self._connected()
                    return [self._spec(tool) for tool in await client.list_tools()]
            except SetupError:
                raise
            except Exception as error:
                answer = answers[-1] if answers else None
                failure = self._failure(f"cannot start the MCP server `{self._name}`", error, answer)
            await self._close(self._client)
            wait = failure.wait or tries
            if failure.retry != "always" or tries == START_TRIES or time.monotonic() + wait > deadline:
                raise SetupError(str(failure))
            await asyncio.sleep(wait)

    def stop(self) -> None:
        """Closes the connection as the process ends, unless this is a forked child of its owner."""
        if self._client and self._owner == os.getpid():
            with suppress(TimeoutError), self._secrets.hidden_in_logs():
                _on_shared_loop(self._close(self._client)).result(STOP_SECONDS)

    def _spec(self, tool: Tool) -> ToolSpec:
        async def run(arguments: dict[str, Any]) -> Any:
            call = _on_shared_loop(self._call(tool, arguments, min(CALL_SECONDS, seconds_left())))
            return await either(call.result, partial(asyncio.wrap_future, call))

        hints = tool.annotations or ToolAnnotations()
        return ToolSpec(
            f"{self._name}.{tool.name}",
            tool.description or "",
            closed(tool.input_schema),
            run,
            read_only=bool(hints.read_only_hint),
            idempotent=bool(hints.idempotent_hint),
        )

    async def _call(self, tool: Tool, arguments: dict[str, Any], seconds: float, is_repeat: bool = False) -> Any:
        """Calls a tool on the shared loop, and gives its output with secrets hidden. Raises CallError."""
        client = None
        answers = noted_answers()
        try:
            with self._secrets.hidden_in_logs():
                client = await self._connected()
                answers = noted_answers()
                result = await client.call_tool_mcp(tool.name, arguments, timeout=seconds)
        except Exception as error:
            is_forgotten = bool(self._server.url and isinstance(error, MCPError) and _NO_SESSION.search(str(error)))
            if client and (is_forgotten or _is_broken(client, error, bool(answers))):
                await self._close(client)  # the next call starts the server, or a session, again
            if is_forgotten and not is_repeat:  # the server has restarted, and has not run the tool
                return await self._call(tool, arguments, seconds, is_repeat=True)
            # The call's own answer is the first. The SDK may ask for more once the tool has run, such as its schema.
            answer = answers[0 if client else -1] if answers else None
            raise self._failure(f"the MCP server `{self._name}` failed", error, answer) from None
        if result.is_error:
            text = "\n".join(block.text for block in result.content if isinstance(block, TextContent))
            raise CallError(self._secrets.hide(text) or f"`{self._name}.{tool.name}` failed")
        return self._secrets.hide(_output(tool, result))

    async def _connected(self) -> Client[Any]:
        async with self._lock:
            if not self._client:
                client = Client(self._transport(), init_timeout=START_SECONDS)
                self._client = await client.__aenter__()  # type: ignore[no-untyped-call]
            return self._client

    async def _close(self, client: Client[Any] | None) -> None:
        """Closes the client, unless another call has replaced it already."""
        if client and client is self._client:
            self._client = None
            with suppress(Exception):  # closing a broken client raises the error that broke it
                await client.close()  # type: ignore[no-untyped-call]

    def _transport(self) -> Any:
        """How to reach the server: over HTTP, or by starting its program."""
        server = self._server
        who = f"the MCP server `{self._name}`"
        if server.url:
            headers = {name: self._secrets.fill(value, who) for name, value in server.headers}
            url = self._secrets.fill(server.url, who)
            return HttpTransport(url, headers)
        env = {}
        for key, text in server.env:
            # A value such as ${HOME} or ${DEBUG} is no secret, and hiding it would spoil results.
            secrets = self._secrets if SECRET_NAME.search(f"{key}={text}") else Secrets()
            env[key] = secrets.fill(text, who)
        command = sys.executable if server.command == "python" else str(server.command)
        # Jupyter's `sys.stderr` is not a file that a child process can inherit.
        return StdioTransport(command, list(server.args), env, str(self._folder), False, sys.__stderr__)

    def _failure(self, what: str, error: Exception, answer: httpx2.Response | None) -> CallError:
        """The error for a call that got no result, which says whether to try again."""
        message = f"{what}: {self._reason(error, answer)}"
        if answer and answer.status_code == 429:
            fault = passing_fault(message, answer.headers)
            fault.outcome = "refused"
            return fault
        if answer and answer.status_code in (401, 403):
            return CallError(message, "never", outcome="refused")
        if isinstance(error, MCPError) and error.code == REQUEST_TIMEOUT:
            return CallError(message, "never", outcome="timed out")
        return CallError(message, "if asked")

    def _reason(self, error: Exception, answer: httpx2.Response | None) -> str:
        reason = describe(_network_fault(error) or error)
        if answer and answer.is_error:
            reason = f"{answer.status_code} {answer.reason_phrase}: {reason}"
        return str(self._secrets.hide(reason))


def _network_fault(error: Exception) -> httpx2.RequestError | None:
    """What went wrong with the call's own HTTP request, if that is the cause."""
    return error.__cause__ if isinstance(error.__cause__, httpx2.RequestError) else None


def _is_broken(client: Client[Any], error: Exception, has_http_answer: bool) -> bool:
    """Whether the error is the connection's, and not just this call's."""
    if isinstance(error, MCPError):
        # The SDK gives this code for one lost request too. A connection that could send one still works.
        was_sent = has_http_answer or _network_fault(error)
        return error.code == CONNECTION_CLOSED and not was_sent
    is_bad_result = isinstance(error, RuntimeError | ValidationError)
    return not (is_bad_result and client.is_connected())


def _output(tool: Tool, result: CallToolResult) -> Any:
    """A call's output: its structured result if it has one, and otherwise its text or its blocks."""
    data = result.structured_content
    schema = tool.output_schema or {}
    texts = [block.text for block in result.content if isinstance(block, TextContent)]
    blocks = [block.model_dump(mode="json", exclude_none=True) for block in result.content]
    if data is None:
        if len(texts) < len(blocks):
            return blocks
        return "\n".join(texts) if texts else None
    # MCP wants an object, so Python servers send any other value as {"result": value}. Their text has only the
    # value, which tells such a wrapper from a tool that really returns an object with the one key `result`.
    is_wrapped = isinstance(data, dict) and list(data) == list(schema.get("properties", ())) == ["result"]
    if is_wrapped and not any(_spells(text, data) for text in texts):
        others = [block for block in blocks if block["type"] != "text"]
        return data | {OTHER_PARTS: others} if others else data["result"]
    others = [block for block in blocks if not _spells(block.get("text", ""), data)]
    if not others:
        return data
    if not isinstance(data, dict):
        data = {"result": data}
    return data | {OTHER_PARTS: others}


def _spells(text: str, data: Any) -> bool:
    """Whether `text` is the JSON of `data`."""
    try:
        return bool(json.loads(text) == data)
    except (ValueError, RecursionError):
        return False
