"""A workflow as a node of a hand-written graph, whose state is a TypedDict or a pydantic model."""

from pathlib import Path
from typing import TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command
from pydantic import BaseModel

import dsl2graph


# The workflow takes `product` from the state, passes over `sku`, and sets `text` and `approved`.
class Launch(TypedDict, total=False):
    sku: str
    product: str
    text: str
    approved: bool


class LaunchModel(BaseModel):
    sku: str
    product: str = ""
    text: str = ""
    approved: bool | None = None


announce = dsl2graph.compile(Path(__file__).with_name("announce.yaml"))

for state_type in (Launch, LaunchModel):
    builder = StateGraph(state_type)
    builder.add_node("look_up", lambda state: {"product": "a folding kettle"})
    builder.add_node("announce", announce)
    builder.add_edge(START, "look_up")
    builder.add_edge("look_up", "announce")
    graph = builder.compile(checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "example"}}

    [question] = graph.invoke({"sku": "K-1"}, config)["__interrupt__"]
    print(f"{state_type.__name__} paused at {question.value['step']}")
    print(graph.invoke(Command(resume={question.id: True}), config))
