"""Each workflow as an MCP tool. No tool answers a question, so that a caller cannot approve its own request."""

import asyncio
import re
import secrets
import time
from base64 import b64encode
from contextlib import aclosing, suppress
from dataclasses import dataclass
from hashlib import sha256
from importlib.metadata import version
from typing import Any
from urllib.parse import unquote

from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from dsl2graph.apps.server.files_api import visible_file
from dsl2graph.apps.server.followers import is_under_way
from dsl2graph.apps.server.guard import problem_for, service_of
from dsl2graph.apps.server.service import Service
from dsl2graph.apps.server.views import run_view
from dsl2graph.apps.web.http import Problem, body_of, json_text, root_of, user_of
from dsl2graph.apps.web.users import User
from dsl2graph.core.chat import ATTACHMENTS, MESSAGE, USER
from dsl2graph.core.concurrency import call_briefly
from dsl2graph.core.given_files import has_files
from dsl2graph.core.values import Schema
from dsl2graph.core.values.schemas import with_each_field
from dsl2graph.runs.run import Run
from dsl2graph.workflow import Workflow

WAIT_SECONDS = 45  # clients and proxies give up after about 60
FOLLOW = "follow_run"  # the one tool that is not a workflow
CONVERSATION = "conversation"  # an argument of each chat's tool
LONGEST_NAME = 64  # that models take for a tool
VERSION = version("dsl2graph")
LARGEST_RESOURCE = 10_000_000  # bytes; a message holds it whole, as base64

_FILE_URL = re.compile(r"/runs/([^/]+)/files/([^/]+)/([^/]+)$")
_THIS_MACHINE = "localhost", "127.0.0.1", "::1"
_UPLOAD: Schema = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "base64": {"type": "string", "description": "The file's content"}},
    "required": ["base64"],
}
_CONVERSATION: Schema = {"type": "string", "description": "From an earlier result, to go on. Leave out to start anew."}
_FOLLOW_TOOL = types.Tool(
    name=FOLLOW,
    description="Waits for a run that is `running` or `waiting` to move on, and gives it as it then stands.",
    input_schema={
        "type": "object",
        "properties": {
            "run": {"type": "string", "description": "The run's `id`"},
            "wait": {"type": "number", "minimum": 0, "description": f"Seconds; the default and most is {WAIT_SECONDS}"},
        },
        "required": ["run"],
    },
    annotations=types.ToolAnnotations(read_only_hint=True),
)


class _McpEndpoint:
    """Answers each request with an MCP server of its own. So nothing is kept, and no lifespan is needed."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        _check_origin(request)
        body = json_text(await body_of(request, None))  # so that it is read, and limited, as on every other route
        most_bytes = len(body) + len(await request.body())  # its stated length is that of the original
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        base_url = request.url.replace(path=f"{root_of(request)}/", query="")
        tools = _WorkflowTools(service_of(request), user_of(request), str(base_url))
        server = Server(
            "dsl2graph",
            version=VERSION,
            on_list_tools=tools.listed,
            on_call_tool=tools.call,
            on_list_resources=tools.no_resources,
            on_read_resource=tools.read,
        )
        manager = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, max_request_body_size=most_bytes
        )
        async with manager.run():
            await manager.handle_request(scope, receive_again, send)


def _check_origin(request: Request) -> None:
    """Refuses a page of a site that the settings do not list.

    To match `Host` is enough only on this machine, since any site can point its own name at this server.
    """
    origin = request.headers.get("origin")
    if origin is None or origin in service_of(request).limits.origins:
        return
    url = request.url
    if url.hostname not in _THIS_MACHINE or origin != f"{url.scheme}://{url.netloc}":
        raise Problem(403, "this `Origin` is not in the server's `origins`", "Origin")


@dataclass
class _WorkflowTools:
    """The tools, as one user lists and calls them."""

    service: Service
    user: User
    base_url: str

    async def listed(self, _context: Any, _params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[*map(_tool, self.service.catalog.by_id.values()), _FOLLOW_TOOL])

    async def call(self, _context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        """Calls a tool. Whatever goes wrong in it is told in the result, where the calling model can read it."""
        workflows = self.service.catalog.by_id.values()
        workflow = next((each for each in workflows if _tool_name(each) == params.name), None)
        if not workflow and params.name != FOLLOW:
            raise MCPError(types.INVALID_PARAMS, f"there is no tool `{params.name[:LONGEST_NAME]}`")
        arguments = dict(params.arguments or {})
        try:
            self.service.check_room_for_stream(self.user)
            if workflow:
                view = await self._start(workflow, arguments)
            else:
                view = await self._follow(arguments)
        except Exception as error:
            view = problem_for(error).as_data()
        text = types.TextContent(type="text", text=json_text(view).decode())
        has_backed_out = view.get("status") == "cancelled" and view.get("reply")
        is_error = view.get("status") in (None, "failed", "cancelled") and "next" not in view and not has_backed_out
        return types.CallToolResult(content=[text, *self._links(view)], structured_content=view, is_error=is_error)

    def _links(self, view: dict[str, Any]) -> list[types.ResourceLink]:
        """A link to each file of the outputs and questions in a run's view."""
        groups = [*view.get("output_files", {}).values(), *(each["files"] for each in view.get("questions", ()))]
        return [
            types.ResourceLink(
                type="resource_link",
                uri=self.base_url + each["url"],
                name=each["name"],
                mime_type=each["type"],
                size=each["size"],
            )
            for files in groups
            for each in files
        ]

    async def no_resources(self, _context: Any, _params: Any) -> types.ListResourcesResult:
        """Files are reached only by the links in results."""
        return types.ListResourcesResult(resources=[])

    async def read(self, _context: Any, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        """Gives the file that a link leads to."""
        named = _FILE_URL.search(params.uri)
        if not named:
            raise MCPError(types.INVALID_PARAMS, "there is no such file")
        try:
            facts, copy = await visible_file(self.service, self.user, *map(unquote, named.groups()))
        except Exception as error:
            raise MCPError(types.INVALID_PARAMS, problem_for(error).message) from None
        if facts["size"] > LARGEST_RESOURCE:
            advice = "fetch its URL with the same token"
            raise MCPError(types.INVALID_PARAMS, f"the file is over {LARGEST_RESOURCE / 1e6:g} MB; {advice}")
        blob = b64encode(await call_briefly(copy.path.read_bytes)).decode()
        return types.ReadResourceResult(
            contents=[types.BlobResourceContents(uri=params.uri, mime_type=facts["type"], blob=blob)]
        )

    async def _start(self, workflow: Workflow, arguments: dict[str, Any]) -> dict[str, Any]:
        """Starts a run, or a turn of a chat, and waits a while for it."""
        service = self.service
        deadline = time.monotonic() + WAIT_SECONDS
        if workflow.flow.is_chat:
            conversation = arguments.pop(CONVERSATION, None) or secrets.token_hex(6)
            if CONVERSATION in workflow.inputs["properties"]:
                arguments[CONVERSATION] = conversation
            message = arguments.pop(MESSAGE, None)
            files = arguments.pop(ATTACHMENTS, ())
            given: dict[str, Any] = {"attachments": files, "inputs": arguments}
            given["is_unread"] = lambda exchange: exchange.message is None  # no call has returned a late reply
            turn = service.chat(self.user, workflow, message, conversation, None, **given)
            try:
                async with asyncio.timeout(WAIT_SECONDS):
                    run = await turn
            except TimeoutError:
                advice = "The message is in line behind an earlier one, and will be taken. Do not send it again."
                return {CONVERSATION: conversation, "next": advice}
        else:
            run = await service.begin(self.user, workflow, arguments)
        seconds_left = max(deadline - time.monotonic(), 0)
        return self._view(await service.after(self.user, run, seconds_left))

    async def _follow(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Waits a while for a run to move on."""
        run_id = arguments.get("run")
        wait = arguments.get("wait", WAIT_SECONDS)
        if not isinstance(run_id, str):
            raise Problem(422, "`run` must be a run's id", "run")
        if not isinstance(wait, int | float) or wait < 0:
            raise Problem(422, "`wait` must be a number of seconds", "wait")
        first = await self.service.visible(self.user, run_id)
        with self.service.stream_of(self.user), suppress(TimeoutError):
            async with (
                asyncio.timeout(min(wait, WAIT_SECONDS)),
                aclosing(self.service.followers.follow(first.id, WAIT_SECONDS)) as changes,
            ):
                async for now in changes:
                    if now and _has_moved_on(first, now):
                        return self._view(now)
        return self._view(await self.service.current(first.id))

    def _view(self, run: Run) -> dict[str, Any]:
        """The run as a tool's result. If it is not over, `next` tells the calling model what to do."""
        view = run_view(run, self.user)
        if advice := _what_next(run):
            return view | {"next": advice}
        return view


def _what_next(run: Run) -> str | None:
    follow = f"Call `{FOLLOW}` with this `id`, and do not start it again."
    if run.conversation and any(each.to == USER for each in run.questions):
        return f"The `reply` asks the user. Send their next `message` to this `{CONVERSATION}`."
    if run.questions:
        return f"It waits for a person, who must answer in their inbox. {follow}"
    if is_under_way(run) or run.status == "waiting":
        return f"It is not over. {follow}"
    return None


def _has_moved_on(first: Run, now: Run) -> bool:
    """Whether the run has ended, or waits for something new."""
    if now.status == first.status == "waiting":
        return (now.questions, now.timers, now.receivers) != (first.questions, first.timers, first.receivers)
    return not is_under_way(now)


def _tool(workflow: Workflow) -> types.Tool:
    flow = workflow.flow
    schema = with_each_field(flow.inputs, _as_upload)
    if flow.is_chat:
        schema["properties"] = schema["properties"] | {CONVERSATION: _CONVERSATION}
    return types.Tool(
        name=_tool_name(workflow), title=flow.name, description=flow.description or flow.name, input_schema=schema
    )


def _tool_name(workflow: Workflow) -> str:
    """The workflow's id. One that cannot be a tool's name is changed, and gets a digest, so that no two are alike."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", workflow.id)[:LONGEST_NAME]
    if plain == workflow.id and plain != FOLLOW:
        return plain
    return f"{plain[: LONGEST_NAME - 9]}_{sha256(json_text(workflow.id)).hexdigest()[:8]}"


def _as_upload(field: Schema) -> Schema:
    """An input's schema, with a file as an upload. A file's default is a path on the server, so it is left out."""
    if field.get("format") == "file":
        return _UPLOAD | {key: field[key] for key in ("title", "description") if key in field}
    return {key: value for key, value in field.items() if key != "default" or not has_files(field)}


ROUTES = [Route("/mcp", _McpEndpoint(), methods=["POST"])]
