"""What is spent, plus what the calls in flight can cost, never passes a budget."""

import asyncio
import random
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from langchain_core.messages import HumanMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command

import dsl2graph
from dsl2graph import OverBudget, Runner
from dsl2graph.core.concurrency import run_sync
from dsl2graph.runs.options import Listeners
from tests.calls.billing import Biller, bound_of
from tests.calls.priced import flow, loop
from tests.doubles import EchoModel
from tests.mock_openai import Fault, Hang

pytestmark = pytest.mark.usefixtures("priced")
QUESTION = {"type": "human", "prompt": "Go on?"}
EACH = {"prompt": "{{ item }}"}


@pytest.fixture
def biller(server):
    server.play(biller := Biller())
    return biller


def copy_the_store(_):
    """Answers a request, having kept the store as a kill would leave it just now."""
    with closing(sqlite3.connect("runs.db")) as store, closing(sqlite3.connect("copy.db")) as copy:
        store.backup(copy)
    return "ok"


def used(run):
    return run.usage.input + run.usage.output


@pytest.mark.parametrize("seed", range(6))
def test_no_mix_of_replies_passes_a_budget_or_gives_a_cut_one(seed, biller):
    chance = random.Random(seed)
    lengths = chance.choices([5, 50, 3000], [8, 3, 1], k=20)
    budget = chance.choice([500, 5000, 50_000])
    step = EACH | {"append_to": "all", "model": {"max_tokens": 4000} if seed % 2 else {}}
    run = Runner().start(flow(loop(lengths, step)), budget={"tokens": budget} if seed < 4 else budget / 10)
    assert biller.tokens == used(run) <= budget
    assert run.failure.is_about_budget if run.failure else run.outputs["all"] == ["whole"] * 20
    assert "cut" not in [event.output for event in run.history]


def test_a_reply_that_the_bound_cuts_off_is_asked_for_again_and_streamed_once(biller, server):
    tokens = []
    live = Runner().begin(flow({"prompt": "1200"}), budget={"tokens": 2300})
    assert run_sync(live.adrive(Listeners(on_token=tokens.append))).failure.kind == "out_of_tokens"
    assert not tokens and biller.tokens <= 2300

    live = Runner().begin(flow(loop([1200], EACH, concurrency=4)), budget={"tokens": 4000})
    run = run_sync(live.adrive(Listeners(on_token=tokens.append)))
    first, second = map(bound_of, server.requests[-2:])
    assert run.status == "completed" and first < 1200 <= second
    assert [each.text for each in tokens] == ["whole"]


def test_a_models_own_bound_is_kept_where_it_fits(biller, server):
    run = Runner().start(flow({"prompt": "900", "model": {"max_tokens": 800}}), budget={"tokens": 1000})
    assert "raise `max_tokens`" in run.error and list(map(bound_of, server.requests)) == [800]


def test_a_bound_among_the_options_is_lowered_too(biller):
    step = {"prompt": "5000", "model": {"options": {"max_tokens": 9000}}}
    assert Runner().start(flow(step), budget={"tokens": 1000}).failure.kind == "out_of_tokens"
    assert biller.tokens <= 1000


def test_a_bound_past_the_servers_own_is_left_out(server):
    server.play(lambda request: Fault(400, "max_tokens is too large: at most 4096") if bound_of(request) else "ok")
    run = Runner(optimize=False).start(flow({"prompt": "a"}, {"prompt": "b"}), budget={"tokens": 10**6})
    assert run.status == "completed" and len(server.requests) == 3


@pytest.mark.parametrize("model", [{}, {"max_tokens": 16_000}], ids=str)
def test_ten_times_the_cost_holds_nothing_back(server, model):
    together = threading.Barrier(32, timeout=30)
    server.play(Biller(together.wait))
    workflow = flow(loop([40] * 32, EACH | {"model": model}, concurrency=32), settings={"max_concurrency": 32})
    run = Runner().start(workflow, budget={"tokens": 10 * 32 * 47})
    assert (run.status, len(server.requests)) == ("completed", 32)


def test_a_request_with_no_reply_counts_at_its_reservation_and_a_refused_one_is_free(server, call):
    runner = Runner()
    step = {"prompt": "Hi", "model": {"max_tokens": 100}, "retries": 0}
    server.play(Fault(500))
    assert used(call(runner, "start", flow(step), budget=100)) == 0
    server.play(Hang())
    run = call(runner, "start", flow(step | {"timeout": 0.3}), budget=100)
    assert run.usage.calls == 0 and run.usage.as_data()["estimated"] == {"usd": pytest.approx(13.4), "tokens": 134}
    assert runner.get(run.id).usage == run.usage and used(run) == 134


@pytest.mark.parametrize(
    ("error", "was_sent"),
    [(ConnectionResetError, True), (ConnectionAbortedError, True), (ConnectionRefusedError, False)],
)
def test_a_dropped_connection_of_any_client_counts_as_a_request_with_no_reply(error, was_sent):
    def fail(prompt):
        raise error

    run = Runner(model=EchoModel(hook=fail)).start(flow({"prompt": "Hi"}), budget={"tokens": 5000})
    assert run.status == "failed" and (run.usage.estimated.tokens > 0) == was_sent


def test_a_reservation_is_stored_before_its_request_and_stands_after_a_kill(server):
    server.play(copy_the_store, "ok")
    run = Runner("runs.db").start(flow({"prompt": "Hi", "model": {"max_tokens": 100}}), budget={"tokens": 150})
    assert run.usage.estimated.tokens == 0
    shutil.copy("copy.db", "killed.db")
    after = Runner("killed.db")
    assert after.get(run.id).usage.estimated.tokens == 134
    assert "134 are used" in after.resume(run.id).error
    assert used(after.resume(run.id, budget={"tokens": 1000})) == 144


def test_a_request_that_a_tool_makes_must_fit(biller):
    tools = {"inner": lambda: ChatOpenAI(model="own-large", max_tokens=100).invoke("100").text}
    step = {"tool": "inner", "on_error": "ignore"}
    run = Runner(tools=tools).start(flow(loop(range(20), step, concurrency=20)), budget={"tokens": 600})
    assert run.failure.kind == "out_of_tokens" and biller.tokens == used(run) == 5 * 107


@pytest.mark.parametrize("durable", [True, False])
def test_each_run_of_a_sub_workflow_has_its_budget_through_pauses(biller, durable):
    sub = flow(loop([50] * 9, EACH, QUESTION), settings={"budget": {"tokens": 250}})
    Path("sub.yaml").write_text(yaml.safe_dump(sub | {"name": "sub"}))
    Path("top.yaml").write_text(yaml.safe_dump(flow({"workflow": "sub.yaml"})))
    if durable:
        runner = Runner()
        run = runner.start("top.yaml")
        while run.status == "waiting":
            run = runner.resume(run.id, "yes")
        assert run.failure.values["owner"] == "sub-workflow"
    else:
        graph = dsl2graph.compile("top.yaml", checkpointer=InMemorySaver())
        config = {"configurable": {"thread_id": 1}}
        graph.invoke({}, config)
        with pytest.raises(OverBudget):
            for _ in range(9):
                graph.invoke(Command(resume="yes"), config)
    assert 150 < biller.tokens <= 250


def test_a_sub_workflows_budget_is_within_its_parents(biller):
    sub = flow(loop([50] * 20, EACH), settings={"budget": {"tokens": 10_000}})
    Path("sub.yaml").write_text(yaml.safe_dump(sub | {"name": "sub"}))
    Path("top.yaml").write_text(yaml.safe_dump(flow({"workflow": "sub.yaml"})))
    run = Runner().start("top.yaml", budget={"tokens": 400})
    assert run.failure.values["owner"] == "run" and 0 < biller.tokens == used(run) <= 400


def test_a_batchs_budget_holds_for_rows_that_are_resumed_at_once(database, biller):
    workflow = flow(QUESTION, {"prompt": "{{ n }} 50"}, inputs={"n": "integer"})
    Runner(database).batch(workflow, [{"n": n} for n in range(20)], budget={"tokens": 600})
    with ThreadPoolExecutor(8) as threads:
        runs = list(threads.map(lambda run: Runner(database).resume(run.id, "yes"), Runner(database).list()))
    assert 400 < biller.tokens == sum(map(used, runs)) <= 600
    assert {run.failure.values["owner"] for run in runs if run.failure} == {"batch"}


ASKING = {"inner": lambda: ChatOpenAI(model="own-large", max_tokens=100).invoke("Hi").text}
THREAD = {"configurable": {"thread_id": "one"}}


def test_a_tools_own_request_stands_after_a_kill(server):
    server.play(copy_the_store)
    run = Runner("runs.db", tools=ASKING).start(flow({"tool": "inner"}), budget={"tokens": 150})
    assert Runner("copy.db").get(run.id).usage.estimated.tokens == 134


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("step", [{"prompt": "Hi", "model": {"max_tokens": 100}}, {"tool": "inner"}], ids=str)
def test_a_compiled_graph_keeps_its_spending_through_a_kill(server, step, is_async):
    def graph(saver, tokens):
        workflow = flow(step, step, settings={"budget": {"tokens": tokens}})
        return dsl2graph.compile(workflow, tools=ASKING, checkpointer=saver, optimize=False)

    async def start():
        async with AsyncSqliteSaver.from_conn_string("runs.db") as saver:
            await graph(saver, 150).ainvoke({}, THREAD)

    server.play("ok", copy_the_store, "ok")
    if is_async:
        asyncio.run(start())
    else:
        with SqliteSaver.from_conn_string("runs.db") as saver:
            graph(saver, 150).invoke({}, THREAD)
    with SqliteSaver.from_conn_string("copy.db") as saver:
        with pytest.raises(OverBudget, match="144 are used"):
            graph(saver, 150).invoke(None, THREAD)
        assert graph(saver, 300).invoke(None, THREAD) == {"result": "ok"}
        assert graph(saver, 150).invoke({}, THREAD) == {"result": "ok"}  # a new run starts afresh
        history = graph(saver, 150).get_state_history(THREAD)
        assert {each.config["configurable"]["checkpoint_ns"] for each in history} == {""}


def test_a_tools_unbounded_request_is_sent_only_if_the_longest_reply_fits(biller):
    runner = Runner(tools={"inner": lambda: ChatOpenAI(model="own-large").invoke("5000").text})
    run = runner.start(flow(loop(range(5), {"tool": "inner"}, concurrency=5)), budget={"tokens": 3500})
    assert (run.failure.kind, run.usage.calls) == ("out_of_tokens", 0) and "`max_tokens`" in run.error
    run = runner.resume(run.id, budget={"tokens": 160_000})
    assert (run.status, run.usage.calls) == ("completed", 5)


def test_a_tools_request_does_not_wait_for_one_that_its_own_thread_has_begun(biller):
    tools = {"inner": lambda: len(ChatOpenAI(model="own-large", max_tokens=100).generate([[HumanMessage("1")]] * 2))}
    assert Runner(tools=tools).start(flow({"tool": "inner"}), budget={"tokens": 200}).failure.kind == "out_of_tokens"


def test_a_long_reply_that_is_asked_for_again_is_streamed_once(biller, server):
    tokens = []
    live = Runner().begin(flow(loop([9000], EACH, concurrency=4)), budget={"tokens": 60_000})
    run = run_sync(live.adrive(Listeners(on_token=tokens.append)))
    assert run.status == "completed" and 4096 < bound_of(server.requests[0]) < 9000
    assert [each.text for each in tokens] == ["whole"]


def test_a_thread_keeps_the_sum_that_format_2_stored_among_its_writes(server):
    saver = InMemorySaver()
    dsl2graph.compile(flow(QUESTION, {"prompt": "Hi"}), checkpointer=saver).invoke({}, THREAD)
    saver.put_writes(saver.get_tuple(THREAD).config, [("@spent", {"spent": [0, 990]})], "no task")
    graph = dsl2graph.compile(
        flow(QUESTION, {"prompt": "Hi"}, settings={"budget": {"tokens": 1000}}), checkpointer=saver
    )
    with pytest.raises(OverBudget, match="990 are used"):
        graph.invoke(Command(resume="yes"), THREAD)


def test_an_async_tools_requests_keep_to_a_compiled_graphs_budget(biller, call):
    async def inner():
        return (await ChatOpenAI(model="own-large", max_tokens=100).ainvoke("100")).text

    workflow = flow(loop(range(9), {"tool": "inner"}, concurrency=1), settings={"budget": {"tokens": 400}})
    graph = dsl2graph.compile(workflow, tools={"inner": inner}, checkpointer=InMemorySaver())
    for given in ({}, None):
        with pytest.raises(OverBudget, match="321 are used"):
            call(graph, "invoke", given, THREAD)
    assert biller.tokens == 321
