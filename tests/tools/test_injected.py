"""Tools written for LangGraph's own agents: injected parameters, and results in a message or a Command."""

from typing import Annotated

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, InjectedToolArg, InjectedToolCallId, tool
from langgraph.prebuilt import InjectedState, ToolRuntime
from langgraph.types import Command
from pydantic import BaseModel

import dsl2graph
from dsl2graph import Agent, SetupError, ToolRegistry

CallId = Annotated[str, InjectedToolCallId]
MESSAGE = ToolMessage("8", tool_call_id="1")


def one_step(**step):
    return {"name": "one", "nodes": [{"id": "a", **step}]}


class Number(BaseModel):
    number: int


def note(number: int, call_id: CallId):
    """Note a number."""
    return {"number": number, "is_the_key": call_id == dsl2graph.idempotency_key()}


class Note(BaseTool):
    name: str = "note"
    description: str = "Note a number."

    def _run(self, number: int, call_id: CallId):
        return note(number, call_id)


@pytest.mark.parametrize(
    "given", [note, dsl2graph.tool(note), tool(note), tool(args_schema=Number)(note), Note(), Note(args_schema=Number)]
)
def test_a_call_s_id_is_injected_and_the_output_is_still_data(given, call):
    graph = dsl2graph.compile(one_step(tool="note", params={"number": 4}), tools=[given])
    assert call(graph, "invoke", {}) == {"result": {"number": 4, "is_the_key": True}}
    assert list(ToolRegistry(given).get("note").parameters["properties"]) == ["number"]


def by_id(call_id: CallId):
    """Give the secret number."""
    return Command(update={"messages": [ToolMessage("8", tool_call_id=call_id)]})


async def by_runtime(runtime: ToolRuntime):
    """Give the secret number."""
    return Command(update={"messages": [{"role": "tool", "content": "8", "tool_call_id": runtime.tool_call_id}]})


@pytest.mark.parametrize("wrap", [dsl2graph.tool, tool])
@pytest.mark.parametrize("function", [by_id, by_runtime])
def test_a_command_gives_its_message_s_content(function, wrap, call):
    tools = {"secret_number": wrap(function)}
    assert call(ToolRegistry(tools), "call", "secret_number").data == "8"
    assert call(dsl2graph.compile(one_step(tool="secret_number"), tools=tools), "invoke", {}) == {"result": "8"}
    result = call(Agent("offline", tools), "run", "Give the secret number.")
    assert [each["output"] for each in result.tool_calls] == ["8"]


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (Command(update={"messages": [MESSAGE], "user": "ana"}), "cannot update state"),
        (Command(update={"messages": [MESSAGE]}, goto="next"), "choose the next step"),
        (Command(update={"messages": [MESSAGE]}, graph=Command.PARENT), "choose the next step"),
        (Command(update={"messages": [MESSAGE, MESSAGE]}), "one `ToolMessage`"),
        ([Command(goto="a"), Command(goto="b")], "choose the next step"),
        (Command(update={"messages": [ToolMessage("sold out", tool_call_id="1", status="error")]}), "sold out"),
    ],
)
def test_any_other_command_fails_the_call(returned, message):
    result = ToolRegistry({"it": lambda: returned}).call("it")
    assert not result.ok and message in result.error


def with_state(state: Annotated[dict, InjectedState]):
    """Read the state."""


def with_account(account: Annotated[str, InjectedToolArg]):
    """Read an account."""


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        *((wrap(with_state), "`state` is an `InjectedState`") for wrap in (dsl2graph.tool, tool)),
        (with_account, "`account` is an `InjectedToolArg`"),
        (tool(with_account), "`account` is an `InjectedToolArg`"),
        (tool(args_schema=Number)(with_account), "`account` is an `InjectedToolArg`"),
        (tool(by_id).with_retry(), "without `with_retry`"),
    ],
)
def test_what_cannot_be_injected_is_refused_only_where_it_is_used(given, reason):
    tools, refusal = {"it": given}, f"the tool `it` cannot be used: .*{reason}"
    params = dict.fromkeys(ToolRegistry(tools).get("it").parameters.get("required", ()), 1)
    for step in ({"tool": "it", "params": params}, {"prompt": "Go", "tools": ["it"]}):
        with pytest.raises(dsl2graph.WorkflowError, match=refusal):
            dsl2graph.compile(one_step(**step), "offline", tools)
    with pytest.raises(SetupError, match=refusal):
        Agent("offline", tools).run("Go")
    assert reason in ToolRegistry(tools).call("it").error
    assert dsl2graph.compile(one_step(value=1), tools=tools).invoke({}) == {"result": 1}
