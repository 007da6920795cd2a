"""Each workload as LangGraph's documentation teaches it: typed state, a node for each step, edges and `Send`."""

import json
import operator
import runpy
from itertools import pairwise
from pathlib import Path
from typing import Annotated

from langgraph.graph import END, START, StateGraph
from langgraph.types import Send, interrupt
from typing_extensions import TypedDict

from benchmarks.simulated import MODEL, fetch, page, record

Collected = Annotated[list, operator.add]


def asking(prompt_of, update_of, is_async):
    """A node that asks the model."""

    def node(state):
        return update_of(state, MODEL.invoke(prompt_of(state)).text)

    async def async_node(state):
        return update_of(state, (await MODEL.ainvoke(prompt_of(state))).text)

    return async_node if is_async else node


def storing(key, template, is_async):
    return asking(template.format_map, lambda _, answer: {key: answer}, is_async)


def instant(function, is_async):
    """Under `ainvoke` LangGraph hands a plain function to a thread, so quick ones are written as coroutines."""

    async def coroutine(state):
        return function(state)

    return coroutine if is_async else function


def chain(builder, *nodes):
    for source, target in pairwise(nodes):
        builder.add_edge(source, target)


def branches(prompts, is_async):
    keys = [key for branch in prompts for key in branch]
    builder = StateGraph(TypedDict("State", dict.fromkeys(["topic", *keys], str)))
    for branch in prompts:
        for key, template in branch.items():
            builder.add_node(f"write_{key}", storing(key, template, is_async))
        chain(builder, START, *(f"write_{key}" for key in branch), END)
    return builder


def plain_list(prompts, is_async):
    builder = StateGraph(TypedDict("State", dict.fromkeys(["topic", *prompts], str)))
    builder.add_sequence([(f"write_{key}", storing(key, template, is_async)) for key, template in prompts.items()])
    return builder.add_edge(START, f"write_{next(iter(prompts))}")


class Cycle(TypedDict):
    items: list
    index: int
    draft: str
    total: int
    results: Collected


def model_loop(is_async):
    builder = StateGraph(Cycle)
    draft = asking(lambda state: f"Draft {state['items'][state['index']]}", lambda _, text: {"draft": text}, is_async)
    polish = asking(
        lambda state: f"Polish {state['draft']}",
        lambda state, text: {"results": [text], "index": state["index"] + 1},
        is_async,
    )
    builder.add_sequence([("write", draft), ("polish", polish)]).add_edge(START, "write")
    more = instant(lambda state: "write" if state["index"] < len(state["items"]) else END, is_async)
    return builder.add_conditional_edges("polish", more)


def pure_loop(is_async):
    def route(state):
        if state["index"] == len(state["items"]):
            return END
        return "add" if state["items"][state["index"]] % 3 == 0 else "subtract"

    def add(state):
        return {"total": state["total"] + state["items"][state["index"]], "index": state["index"] + 1}

    def subtract(state):
        return {"total": state["total"] - 1, "index": state["index"] + 1}

    builder = (
        StateGraph(Cycle).add_node("add", instant(add, is_async)).add_node("subtract", instant(subtract, is_async))
    )
    for source in (START, "add", "subtract"):
        builder.add_conditional_edges(source, instant(route, is_async))
    return builder


def tool_chain(length):
    builder = StateGraph(Cycle)
    builder.add_sequence([(f"step{n}", lambda state: {"total": record(state["total"])}) for n in range(length)])
    return builder.add_edge(START, "step0")


def blocking_tools():
    builder = StateGraph(Cycle).add_node("fetch", lambda number: {"results": [fetch(number)]})
    return builder.add_conditional_edges(START, lambda state: [Send("fetch", item) for item in state["items"]])


def appending_loop():
    def add(state):
        return {"results": [page(state["items"][state["index"]])], "index": state["index"] + 1}

    builder = StateGraph(Cycle).add_node("add", add).add_edge(START, "add")
    return builder.add_conditional_edges("add", lambda state: "add" if state["index"] < len(state["items"]) else END)


class Ticket(TypedDict):
    ticket: dict
    account: str
    refunds: int
    was_paid: bool
    verdict: dict
    approved: bool
    refund: str
    paid: Collected
    lines: Collected


class Triage(TypedDict):
    tickets_file: str
    tickets: list
    paid: Collected
    lines: Collected


class Handled(TypedDict):
    paid: Collected
    lines: Collected


def ticket_triage(workspace, is_async):
    """A `Send` for each ticket, into a subgraph that looks up in parallel and then classifies, as the file says."""
    tools = runpy.run_path(str(Path(workspace, "tools", "ticket_triage.py")))
    customer, history, payment, refund = (
        tools[name]().execute for name in ("Customer", "History", "Payment", "Refund")
    )

    def after_classifying(state):
        verdict = state["verdict"]
        if verdict["category"] == "refund" and verdict["amount"] > 0 and state["was_paid"]:
            return "approve" if verdict["amount"] > 100 else "pay"
        return "note"

    def pay(state):
        result = refund(state["ticket"]["id"], state["verdict"]["amount"])
        return {"refund": result, "paid": [result]}

    def note(state):
        return {"lines": [f"| {state['ticket']['id']} | {state['verdict']['category']} | {state.get('refund', '')} |"]}

    def write_report(state):
        Path(workspace, "by_hand.md").write_text("\n".join(state["lines"]), encoding="utf-8")

    each = StateGraph(Ticket, output_schema=Handled)
    each.add_node("customer", lambda state: customer(state["ticket"]["customer"]))
    each.add_node("history", lambda state: history(state["account"]))
    each.add_node("payment", lambda state: {"was_paid": payment(state["ticket"]["id"])["paid"]})
    prompt = "Classify this ticket: {ticket[text]}".format_map
    each.add_node("classify", asking(prompt, lambda _, text: {"verdict": json.loads(text)}, is_async))
    each.add_node("approve", lambda state: {"approved": interrupt(state["ticket"])})
    each.add_node(pay).add_node("note", instant(note, is_async))
    chain(each, START, "customer", "history")
    each.add_edge(START, "payment").add_edge(["history", "payment"], "classify").add_edge("pay", "note")
    each.add_conditional_edges("classify", instant(after_classifying, is_async))
    each.add_conditional_edges("approve", lambda state: "pay" if state["approved"] else "note")

    builder = StateGraph(Triage).add_node("each", each.compile()).add_node(write_report)
    builder.add_node("read", lambda state: {"tickets": json.loads(Path(workspace, state["tickets_file"]).read_bytes())})
    builder.add_conditional_edges("read", lambda state: [Send("each", {"ticket": one}) for one in state["tickets"]])
    return builder.add_edge(START, "read").add_edge("each", "write_report")
