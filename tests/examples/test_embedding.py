"""The compiled graph within other people's agents, graphs and pipes."""

import asyncio
import json
import operator
import threading
from itertools import groupby
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphInterrupt
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

import dsl2graph
from dsl2graph import OfflineChatModel

THREAD = {"configurable": {"thread_id": "1"}}
REFUND = """
name: refund
description: Refund an order.
inputs: {order: string}
nodes:
  - {id: note, prompt: "{{ order }}", append_to: notes}
  - {id: approve, type: human, prompt: "Refund {{ order }}?", output_schema: boolean, store_to: approved}
outputs: [order, approved]
"""
NESTED = """
name: nested
nodes:
  - id: each
    over: "[1, 2]"
    concurrency: 2
    body:
      - id: both
        branches:
          - {id: alone, prompt: one}
          - [{id: count, tool: text.stats, params: {text: x}}, {id: helped, prompt: list files, tools: [file.list]}]
"""
AWKWARD = ["schema", "config", "run_manager", "callbacks", "self", "_private", "model_name", "产品", "two words"]


def compiled(text, **options):
    return dsl2graph.compile(dsl2graph.loads(text), model="offline", **options)


def agent_that_calls(graph, *arguments):
    calls = [{"name": "refund", "args": each, "id": str(number)} for number, each in enumerate(arguments)]
    model = OfflineChatModel({"clerk": [AIMessage("", tool_calls=calls), "done"]})
    agent = create_agent(model, [graph.as_tool()], checkpointer=InMemorySaver())
    return agent.with_config(metadata={"agent": "clerk"})


def results(state):
    return [message for message in state["messages"] if message.type == "tool"]


def test_a_tool_has_the_workflows_name_description_and_inputs():
    assert convert_to_openai_tool(compiled(REFUND).as_tool())["function"] == {
        "name": "refund",
        "description": "Refund an order.",
        "parameters": {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]},
    }


def test_any_input_name_works_in_a_tool_and_a_schema(call):
    inputs = {name: {"type": "string", "default": "unset"} for name in AWKWARD}
    graph = dsl2graph.compile({"name": "名字", "inputs": inputs, "nodes": [{"id": "a", "value": "{{ inputs }}"}]})
    assert graph.as_tool().name.isascii()
    assert list(convert_to_openai_tool(graph.as_tool())["function"]["parameters"]["properties"]) == AWKWARD
    assert call(graph.as_tool(), "invoke", {name: name for name in AWKWARD})["result"] == {n: n for n in AWKWARD}
    assert call(graph.as_tool(), "invoke", {"schema": None})["result"] == dict.fromkeys(AWKWARD, "unset")
    fields = graph.get_input_schema().model_json_schema()["properties"]
    assert {name: field["default"] for name, field in fields.items()} == dict.fromkeys(AWKWARD, "unset")


def test_each_calls_question_reaches_the_agents_caller(call):
    agent = agent_that_calls(
        compiled(REFUND.replace('prompt: "{{ order }}"', "value: 1")), {"order": "A"}, {"order": "B"}
    )
    paused = call(agent, "invoke", {"messages": [("user", "go")]}, THREAD)
    assert not results(paused)
    answers = {question.id: question.value["prompt"] == "Refund B?" for question in paused["__interrupt__"]}
    outputs = [json.loads(each.text) for each in results(call(agent, "invoke", Command(resume=answers), THREAD))]
    assert outputs == [{"order": "A", "approved": False}, {"order": "B", "approved": True}]


def test_wrong_arguments_go_back_to_the_model(call):
    agent = agent_that_calls(compiled(REFUND), {"ordre": "A"})
    [result] = results(call(agent, "invoke", {"messages": [("user", "go")]}, THREAD))
    assert result.status == "error"
    assert "did you mean `order`?" in result.text


def test_outside_a_graph_a_pause_is_never_a_tools_result(call):
    graph = compiled(REFUND, checkpointer=InMemorySaver())
    with pytest.raises(GraphInterrupt, match="Refund A"):
        call(graph.as_tool(), "invoke", {"order": "A"}, THREAD)
    assert graph.invoke(Command(resume=True), THREAD) == {"order": "A", "approved": True}


def test_a_node_starts_afresh_each_time_and_repeats_no_step_on_resume(call):
    class State(MessagesState):
        order: str
        approved: bool

    builder, done = StateGraph(State), []
    builder.add_node("refund", compiled(REFUND)).add_edge(START, "refund")
    parent = builder.compile(checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "1", "on_step": lambda event: done.append((event.step, event.status))}}
    for order, answer in ("A", True), ("B", False):
        [question] = call(parent, "invoke", {"order": order, "messages": [("user", order)]}, config)["__interrupt__"]
        assert question.value["prompt"] == f"Refund {order}?"
        state = call(parent, "invoke", Command(resume=answer), config)
        assert state["approved"] is answer
    assert len(state["messages"]) == done.count(("note", "completed")) == 2


def test_a_pipe_that_streams_passes_on_the_outputs():
    graph = compiled("name: w\ninputs: {n: integer}\nnodes: [{id: a, prompt: x}, {id: b, value: '{{ n + 1 }}'}]")
    chain = RunnableLambda(lambda n: {"n": n}) | graph | (lambda outputs: outputs["result"])

    async def streamed():
        return [chunk async for chunk in chain.astream(1)]

    assert list(chain.stream(1)) == asyncio.run(streamed()) == [2]


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("checkpointer", [None, InMemorySaver])
def test_tokens_and_callbacks_name_their_step_inside_blocks(optimize, checkpointer, tmp_path):
    seen = set()

    class Handler(BaseCallbackHandler):
        def on_chat_model_start(self, *_, metadata, **__):
            seen.add(("model", metadata["step"]))

        def on_tool_start(self, *_, metadata, **__):
            seen.add(("tool", metadata["step"]))

    graph = compiled(NESTED, optimize=optimize, checkpointer=checkpointer and checkpointer(), workspace=tmp_path)
    tokens = graph.stream({}, THREAD | {"callbacks": [Handler()]}, stream_mode="messages")
    assert {metadata["step"] for _, metadata in tokens} == {"alone", "helped"}
    assert seen == {("model", "alone"), ("model", "helped"), ("tool", "count"), ("tool", "helped")}


def test_history_and_checkpoints_hold_variables_alone():
    graph = compiled(REFUND, checkpointer=InMemorySaver())
    chunks = list(graph.stream({"order": "A"}, THREAD, stream_mode=["checkpoints", "debug"]))
    saved = [data.get("payload", data) for _, data in chunks if data.get("type", "checkpoint") == "checkpoint"]
    assert saved[-1]["values"] == saved[-2]["values"] == {"order": "A", "notes": ["[simulated answer] A"]}
    assert json.dumps([[each["config"], each["parent_config"]] for each in saved])  # a server sends them as JSON

    async def history():
        return [state.values async for state in graph.aget_state_history(THREAD)]

    values = [state.values for state in graph.get_state_history(THREAD)]
    assert values == asyncio.run(history()) == [saved[-1]["values"], {"order": "A", "notes": []}, {}]


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_steps_update_never_overtakes_its_tokens(version):
    body = "[{id: a, prompt: x}, {id: b, prompt: y}, {id: c, value: '{{ 1 / 0 }}'}]"
    graph = compiled(f"name: w\nnodes: [{{id: each, over: '[1]', body: {body}}}]", optimize=False)
    ended, order = threading.Event(), []
    config = {"configurable": {"on_step": lambda event: event.step == "c" and ended.set()}}
    with pytest.raises(dsl2graph.StepError):
        for chunk in graph.stream({}, config, stream_mode=["messages", "updates"], version=version):
            mode, data = (chunk["type"], chunk["data"]) if version == "v2" else chunk
            order.append(data[1]["step"] if mode == "messages" else f"{next(iter(data))} ended")
            assert ended.wait(20)  # a slow reader, whom the run leaves behind
    assert [label for label, _ in groupby(order)] == ["a", "a ended", "b", "b ended", "c ended", "each ended"]


class Lists(TypedDict):
    kept: Annotated[list, operator.add]
    grown: Annotated[list, operator.add]
    latest: Annotated[list, lambda old, new: new]
    plain: list


GROWING = {
    "name": "growing",
    "inputs": dict.fromkeys(Lists.__annotations__, "array"),
    "nodes": [{"id": f"to_{name}", "value": "b", "append_to": name} for name in ("grown", "latest", "plain")],
}
GIVEN = {name: ["a"] for name in Lists.__annotations__}
GROWN = {"kept": ["a"], "grown": ["a", "b"], "latest": ["a", "b"], "plain": ["a", "b"]}


@pytest.mark.parametrize("wrap", [lambda graph: graph, lambda graph: graph.with_retry()])
def test_a_node_gives_no_reducer_its_own_items_again(wrap, call):
    graph = dsl2graph.compile(GROWING | {"nodes": [*GROWING["nodes"], {"id": "ask", "type": "human"}]})
    parent = StateGraph(Lists).add_node("inner", wrap(graph)).add_edge(START, "inner").compile(InMemorySaver())
    call(parent, "invoke", GIVEN, THREAD)
    assert call(parent, "invoke", Command(resume="yes"), THREAD) == GROWN


def test_a_function_within_a_node_gets_all_the_variables():
    graph, results = dsl2graph.compile(GROWING), []
    parent = StateGraph(Lists).add_node("inner", lambda state, config: results.append(graph.invoke(state, config)))
    parent.add_edge(START, "inner").compile().invoke(GIVEN)
    assert results == [GROWN | {"result": "b"}]
