"""Steps on workers behave as they do locally."""

import asyncio
import base64
import json
import os
import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from langchain_core.language_models import FakeListChatModel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command

import dsl2graph
from dsl2graph import OfflineChatModel, Runner, SetupError, StepError, WorkflowError
from dsl2graph.workers.broker import PREFIX, TASK, Broker, record_key
from tests.mock_openai import KEY, Fault, MockOpenAI, Reply
from tests.mock_site import serving
from tests.services import redis_url, unique
from tests.waiting import until
from tests.workers.processes import TOOLS, TOOLS_FILE, Processes, held_loop, starts

QUEUE, KEYLESS = unique("队列"), unique("keyless")
pytestmark = pytest.mark.usefixtures("broker", "farm")


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    """Two workers in a project of their own. Only the first has a key."""
    url, folder = redis_url(), tmp_path_factory.mktemp("farm")
    (folder / "pyproject.toml").write_text(
        '[tool.dsl2graph]\nneeds_approval = ["text.stats"]\nallowed_hosts = ["127.0.0.1"]'
    )
    with MockOpenAI() as server, Processes(folder) as processes:
        keys = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": KEY}
        [keyed] = processes.workers(1, url, QUEUE, env=keys)
        [keyless] = processes.workers(1, url, KEYLESS)
        yield SimpleNamespace(server=server, folder=folder, keyed=keyed, keyless=keyless)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def flow(*steps, **keys):
    return {"name": "test", "nodes": [{"id": f"s{n}", "queue": QUEUE} | step for n, step in enumerate(steps)], **keys}


def result(*steps, **bindings):
    return dsl2graph.compile(flow(*steps), **{"tools": TOOLS} | bindings).invoke({})["result"]


def test_a_chat_s_history_and_memories_stay_its_own_on_a_worker(farm):
    chat = flow(
        {"tool": "memory.search", "params": {"query": "likes"}, "store_to": "found"},
        {"prompt": "{{ message }} {{ found | length }}", "history": True, "store_to": "reply"},
        {"tool": "memory.save", "params": {"text": "{{ message }}"}},
        chat=True,
    )
    farm.server.play(lambda request: "|".join(each["content"] for each in request["messages"][::2]))
    runner = Runner()
    replies = [runner.chat(chat, "likes tea", "one", user=user).reply for user in ("ana", "ana", "bob")]
    assert replies == ["likes tea 0", "likes tea|likes tea 1", "likes tea 0"]


def test_a_worker_keeps_users_and_simulated_memories_apart():
    def found(runner, text, user):
        save = {"tool": "memory.save", "params": {"text": text}}
        run = runner.start(flow(save, {"tool": "memory.search", "params": {"query": "oolong"}}), user=user)
        return sorted(each["text"] for each in run.outputs["result"])

    assert found(Runner(), "common oolong", None) == ["common oolong"]
    assert found(Runner(model="offline"), "made-up oolong", "cy") == ["common oolong", "made-up oolong"]
    assert found(Runner(), "Cy's oolong", "cy") == ["Cy's oolong", "common oolong"]
    assert found(Runner(), "Di's oolong", "di") == ["Di's oolong", "common oolong"]


def test_results_and_history_are_those_of_a_local_run(call, monkeypatch):
    odd = {"__type__": "datetime", "__value__": "你好", "large": 2**70}
    workflow = flow(
        {"tool": "echo", "params": {"value": odd}, "store_to": "same"},
        {"tool": "flaky", "params": {"failures": 2}, "retries": 2, "retry_delay": 0, "store_to": "third"},
        {"tool": "flaky", "params": {"failures": 9}, "retries": 1, "retry_delay": 0, "on_error": "ignore"},
        {"tool": "slow", "timeout": "50ms", "retries": 1, "retry_delay": 0, "on_timeout": {"id": "late", "value": 1}},
        {"prompt": "Rate {{ third }}", "output_schema": {"stars": "integer"}, "store_to": "rating"},
    )

    def story():
        run = call(Runner(model="offline", tools=TOOLS), "start", workflow)
        assert run.status == "completed" and run.offline
        return run.outputs, [vars(each) | {"start": 0, "duration": 0} for each in run.history]

    outputs, history = story()
    assert outputs["same"] == odd
    assert [each["tries"] for each in history] == [1, 3, 2, 2, 1, 1] and history[-1]["tokens"]
    monkeypatch.delenv("DSL2GRAPH_BROKER")
    assert story() == (outputs, history)


def test_the_nearest_queue_applies_through_blocks_and_sub_workflows(farm, tmp_path):
    (tmp_path / "inner.yaml").write_text("name: inner\nnodes: [{id: where, tool: pid}]")
    branches = [{"id": "a", "tool": "pid"}, {"id": "b", "tool": "pid", "queue": KEYLESS}]
    workflow = flow(
        {"over": "{{ [1] }}", "body": [{"id": "both", "branches": branches}], "store_to": "nested"},
        {"workflow": "inner.yaml", "store_to": "called"},
        outputs=["nested", "called", "here"],
    )
    workflow["nodes"].append({"id": "local", "workflow": "inner.yaml", "store_to": "here"})
    assert dsl2graph.compile(workflow, tools=TOOLS).invoke({}) == {
        "nested": [{"a": farm.keyed.pid, "b": farm.keyless.pid}],
        "called": {"result": farm.keyed.pid},
        "here": {"result": os.getpid()},
    }


def test_an_agent_uses_the_workers_key_and_tools(farm):
    farm.server.play(Fault(500), Reply(calls=[("pid", "{}")]), "done")
    run = Runner(tools=TOOLS).start(flow({"prompt": "Go", "tools": ["pid"], "model": "named", "retry_delay": 0}))
    [event] = run.history
    assert (run.outputs, run.offline, event.tries) == ({"result": "done"}, False, 2)
    assert event.tokens == {"input": 14, "output": 6} and event.tool_calls[0]["output"] == farm.keyed.pid
    assert farm.server.authorization == f"Bearer {KEY}" and farm.server.requests[-1]["model"] == "named"


def test_the_runs_choice_of_model_holds_on_a_worker(farm):
    farm.server.play("real")
    assert result({"prompt": "Hi"}, model="chosen") == "real" and farm.server.requests[-1]["model"] == "chosen"
    asked = len(farm.server.requests)
    for model in ("offline", OfflineChatModel()):
        assert result({"prompt": "Hi", "model": "named"}, model=model) != "real"
    assert len(farm.server.requests) == asked


def test_the_runs_tier_holds_on_a_worker(farm):
    farm.server.play("real")
    flow = {"name": "w", "nodes": [{"id": "ask", "prompt": "Hi", "queue": QUEUE}]}
    for flex, tier in [(True, "flex"), (None, None)]:
        assert not Runner(model="chosen", flex=flex).start(flow).error
        assert farm.server.requests[-1].get("service_tier") == tier


def test_a_worker_with_no_key_never_simulates_unasked():
    with pytest.raises(StepError, match=f"`{KEYLESS}` cannot run it: it has no real model"):
        result({"prompt": "Hi", "queue": KEYLESS})
    assert result({"prompt": "Hi", "queue": KEYLESS, "model": "offline"})


def test_a_forgotten_key_here_drives_no_tool_there():
    workflow = flow({"tool": "pid"})
    workflow["nodes"].insert(0, {"id": "local", "prompt": "Hi"})
    with pytest.raises(SetupError, match="simulated answers could drive `pid`"):
        dsl2graph.compile(workflow, tools=TOOLS)


def test_file_tools_stay_in_the_workers_workspace(farm, tmp_path):
    result({"tool": "file.write", "params": {"path": "note.txt", "content": "there"}})
    assert (farm.folder / "note.txt").read_text() == "there" and not (tmp_path / "note.txt").exists()
    with pytest.raises(StepError, match="workspace"):
        result({"tool": "file.write", "params": {"path": str(tmp_path / "note.txt"), "content": "here"}})


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"tool": "only_here"}, f"the worker of the queue `{QUEUE}` cannot run it: there is no tool `only_here`"),
        ({"tool": "asks"}, "`asks` pauses for a person"),
        ({"tool": "text.stats", "params": {"text": "a"}}, "`text.stats` pauses for a person"),
        ({"tool": "exits"}, "SystemExit: 3"),
    ],
    ids=["unknown tool", "question", "approval", "exit"],  # each process has its own queue, and all need the same ids
)
def test_what_only_the_worker_can_know_fails_the_step(step, message):
    with pytest.raises(StepError, match=message):
        result(step, tools={spec.name: spec for spec in TOOLS} | {"only_here": lambda: 1})
    assert result({"tool": "echo", "params": {"value": "alive"}}) == "alive"


@pytest.mark.parametrize(
    ("step", "bindings", "message"),
    [
        ({"tool": "pay"}, {}, "`pay` pauses for approval"),
        ({"prompt": "Hi", "tools": ["pay"]}, {}, "`pay` pauses for approval"),
        ({"prompt": "Hi", "agent_id": "mine"}, {"agents": {"mine": str.upper}}, "the agent `mine` is a Python"),
        ({"prompt": "Hi"}, {"model": FakeListChatModel(responses=["a"])}, "`model` is a Python object"),
        ({"prompt": "Hi"}, {"model": OfflineChatModel({"s0": "a"})}, "`model` is a Python object"),
    ],
)
def test_what_cannot_work_is_an_error_before_the_run(step, bindings, message):
    with pytest.raises((WorkflowError, SetupError), match=f"step `s0` cannot run on a worker: {message}"):
        dsl2graph.compile(flow(step), tools=TOOLS, **bindings)


def test_a_resume_makes_a_failed_call_again_under_the_same_key(tmp_path, monkeypatch, broker):
    monkeypatch.delenv("DSL2GRAPH_BROKER")
    runner = Runner(tools=TOOLS, broker=broker)
    run = runner.start(flow({"tool": "needs_file", "params": {"folder": str(tmp_path)}}))
    assert run.status == "failed" and "FileNotFoundError" in run.error
    (tmp_path / "needed").write_text("now")
    with pytest.raises(SetupError, match="started with workers"):
        Runner(tools=TOOLS).resume(run.id)
    assert runner.resume(run.id).outputs == {"result": "now"}
    assert [len(pids) for pids in starts(tmp_path).values()] == [2]


def test_each_pass_visit_and_run_makes_its_own_call(tmp_path):
    (tmp_path / "needed").write_text("x")
    body = [{"id": "same", "tool": "needs_file", "params": {"folder": str(tmp_path)}}]
    loops = (
        {"over": "{{ [1, 1] }}", "concurrency": 2, "body": body},
        {"while": "index < 2", "body": [body[0] | {"id": "b"}]},
    )
    graph = dsl2graph.compile(flow(*loops), tools=TOOLS)
    graph.batch([{}, {}])
    assert len(starts(tmp_path)) == 8


@pytest.mark.parametrize("nested", [False, True])
def test_a_sync_checkpointer_serves_a_question_between_calls(nested, tmp_path):
    (tmp_path / "needed").write_text("x")
    workflow = flow(
        {"tool": "needs_file", "params": {"folder": str(tmp_path)}, "append_to": "seen"},
        {"tool": "echo", "params": {"value": "{{ name }}"}, "append_to": "seen"},
        outputs=["seen"],
    )
    workflow["nodes"].insert(1, {"id": "ask", "type": "human", "store_to": "name"})
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
        saver, config = SqliteSaver(connection), {"configurable": {"thread_id": "1"}}
        graph = dsl2graph.compile(workflow, tools=TOOLS, checkpointer=None if nested else saver)
        if nested:
            graph = StateGraph(dict).add_node("inner", graph).add_edge(START, "inner").compile(checkpointer=saver)
        assert "__interrupt__" in list(graph.stream({}, config))[-1]
        assert graph.invoke(Command(resume="Li"), config) == {"seen": ["x", "Li"]}
    assert [len(pids) for pids in starts(tmp_path).values()] == [1]


def test_a_stream_that_is_left_starts_no_further_step(tmp_path):
    graph = dsl2graph.compile(
        flow({"tool": "pid"}, {"tool": "needs_file", "params": {"folder": str(tmp_path)}}), tools=TOOLS
    )
    with closing(graph.stream({})) as chunks:
        assert list(next(chunks)) == ["s0"]
    result({"tool": "pid"})
    assert not starts(tmp_path)


def test_concurrency_bounds_the_calls_in_flight(tmp_path):
    graph = dsl2graph.compile(held_loop(QUEUE, tmp_path, list("abcde"), 3), tools=TOOLS)
    with ThreadPoolExecutor() as pool:
        outputs = pool.submit(graph.invoke, {})
        until(lambda: len(starts(tmp_path)) >= 3)
        result({"tool": "pid"})  # it would queue behind any further call
        started = sorted(starts(tmp_path))
        (tmp_path / "all.go").touch()
    assert started == list("abc") and outputs.result() == {"result": list("abcde")}


@pytest.mark.parametrize("durable", [False, True])
def test_500_waiting_calls_take_few_threads(durable, call, tmp_path):
    names, waiting, before, counts = [f"n{n}" for n in range(500)], [], set(threading.enumerate()), []
    workflow = held_loop(QUEUE, tmp_path, json.dumps(names), 500)

    def on_step(event):
        counts.append(len(set(threading.enumerate()) - before))
        if event.step == "hold" and event.status == "running":
            waiting.append(event)
        if len(waiting) == 500:
            (tmp_path / "all.go").touch()

    if durable:
        outputs = call(Runner(tools=TOOLS), "start", workflow, on_step=on_step).outputs
    else:
        outputs = call(dsl2graph.compile(workflow, tools=TOOLS), "invoke", {}, {"configurable": {"on_step": on_step}})
    assert outputs == {"result": names} and max(counts) < 20
    assert all(len(pids) == 1 for pids in starts(tmp_path).values())


def test_a_message_is_json_with_no_key(broker, queue, server):
    redis, graph = Broker(broker).redis, dsl2graph.compile(flow({"prompt": "Hi {{ 1 + 1 }}", "queue": queue}))

    async def sent():
        run = asyncio.create_task(graph.ainvoke({}))
        text = await asyncio.to_thread(until, lambda: redis.lindex(PREFIX + queue, 0))
        run.cancel()
        return text

    envelope = json.loads(text := asyncio.run(sent()))
    (_, _, message), *_ = json.loads(base64.b64decode(envelope["body"]))
    assert envelope["content-type"] == "application/json" and json.loads(message)["request"]["prompt"] == "Hi 2"
    assert KEY not in text + message and server.url not in text + message


def test_a_worker_refuses_a_pickle(broker, farm):
    Broker(broker).celery.send_task(TASK, ["a", "b", "c"], queue=QUEUE, serializer="pickle")
    until(lambda: "Refusing to deserialize untrusted content" in farm.keyed.output())
    assert result({"tool": "pid"}) == farm.keyed.pid


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send Ctrl-C to one process")
def test_a_resume_after_ctrl_c_collects_the_calls_in_flight(processes, tmp_path):
    (tmp_path / "flow.json").write_text(json.dumps(held_loop(QUEUE, tmp_path, list("abc"), 2)))
    coordinator = processes.dsl2graph("run", "flow.json", "--tools", TOOLS_FILE)
    until(lambda: len(starts(tmp_path)) == 2)
    coordinator.send_signal(signal.SIGINT)
    assert coordinator.wait(60) == 130 and "Traceback" not in coordinator.output()
    (tmp_path / "all.go").touch()
    assert Runner().resume(Runner().list()[0].id).outputs == {"result": list("abc")}
    assert [len(pids) for pids in starts(tmp_path).values()] == [1, 1, 1]


def holding_agent(farm, folder, tool="held"):
    """An agent on a worker, which calls a tool for a, b and c in turn."""

    def reply(request):
        names = "abc"[sum(message["role"] == "tool" for message in request["messages"]) :]
        return Reply(calls=[(tool, json.dumps({"folder": str(folder), "name": names[0]}))]) if names else "Done."

    farm.server.play(reply)
    return {"name": "agent", "nodes": [{"id": "a", "prompt": "Go", "tools": [tool], "queue": QUEUE}]}


def test_a_budget_stops_an_agent_on_a_worker_and_each_reply_counts_once(farm, tmp_path):
    (tmp_path / "all.go").touch()
    runner, before = Runner(tools=TOOLS), len(farm.server.requests)
    run = runner.start(holding_agent(farm, tmp_path), budget={"tokens": 10})
    assert "budget of 10 tokens" in run.error and run.usage.calls == 0
    for tokens in range(600, 3000, 60):  # until there is room for its first request alone
        run = runner.resume(run.id, budget={"tokens": tokens})
        if run.usage.calls:
            break
    assert run.failure.is_about_budget and run.usage.calls == 1
    run = runner.resume(run.id, budget={"tokens": 10_000})
    assert run.outputs == {"result": "Done."} and run.usage.calls == len(farm.server.requests) - before == 4
    assert run.usage.usd > 0 and [len(pids) for pids in starts(tmp_path).values()] == [1, 1, 1]


def test_a_dry_run_sends_no_side_effect_to_a_worker(farm, tmp_path):
    (tmp_path / "all.go").touch()
    workflow = holding_agent(farm, tmp_path)
    workflow["nodes"] += flow({"tool": "held", "params": {"folder": str(tmp_path), "name": "d"}})["nodes"]
    run = Runner(tools=TOOLS).start(workflow, dry_run=True)
    assert (run.status, run.skipped, starts(tmp_path)) == ("completed", {"held": 4}, {})


def test_calls_on_workers_are_reused(farm, tmp_path):
    (tmp_path / "all.go").touch()
    runner, workflow = Runner(tools=TOOLS), holding_agent(farm, tmp_path)
    workflow["nodes"] += flow({"tool": "held", "params": {"folder": str(tmp_path), "name": "d"}})["nodes"]
    runner.start(workflow)
    for _ in range(2):
        run = runner.start(workflow, reuse="last")
        assert (run.usage.calls, [event.reused for event in run.history]) == (0, [7, 1])
    workflow["nodes"][0]["prompt"] = "Go on"
    run = runner.start(workflow, reuse="last")
    assert (run.usage.calls, [event.reused for event in run.history]) == (4, [3, 1])
    assert [len(pids) for pids in starts(tmp_path).values()] == [1, 1, 1, 1]


@pytest.mark.parametrize("how", ["cancel", "interrupt"])
@pytest.mark.parametrize("tool", ["held", "held_lookup"])
def test_a_stop_reaches_an_agent_on_a_worker_and_a_resume_repeats_none_of_its_calls(tool, how, farm, broker, tmp_path):
    runner, redis, stops = Runner(tools=TOOLS), Broker(broker).redis, farm.keyed.output().count("stopped")

    def withdrawn():
        return {key for key in redis.scan_iter(f"{PREFIX}call:*") if redis.hexists(key, "withdrawn")}

    (tmp_path / "a.go").touch()
    live, before = runner.begin(holding_agent(farm, tmp_path, tool)), withdrawn()
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(live.drive)
        until(lambda: "b" in starts(tmp_path))
        runner.cancel(live.run.id) if how == "cancel" else live.stop()
        until(lambda: withdrawn() - before)
        (tmp_path / "all.go").touch()
        run = outcome.result()
    if tool == "held_lookup":  # during a side effect, the agent is on no worker
        until(lambda: farm.keyed.output().count("stopped") > stops)
    assert starts(tmp_path).keys() == {"a", "b"}
    if how == "interrupt":
        run = runner.resume(run.id)
        assert run.outputs == {"result": "Done."} and [len(pids) for pids in starts(tmp_path).values()] == [1, 1, 1]
    rounds = 4 if how == "interrupt" else 2
    assert sum(event.tokens["input"] for event in run.history if event.tokens) == 7 * rounds
    assert (run.usage.calls, run.usage.input) == (rounds, 7 * rounds)


def test_calls_in_a_workers_queue_are_withdrawn_by_a_cancel(tmp_path):
    runner = Runner(tools=TOOLS)
    live = runner.begin(held_loop(QUEUE, tmp_path, list("abcdefghijkl"), 12))
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(live.drive)
        until(lambda: len(starts(tmp_path)) == 8)
        runner.cancel(live.run.id)
        until(lambda: sum(event.status == "stopped" for event in live.snapshot().history) == 4)
        (tmp_path / "all.go").touch()
        assert outcome.result().status == "cancelled"
    assert result({"tool": "pid"}) and len(starts(tmp_path)) == 8


def test_a_worker_reads_a_message_of_the_first_release_and_refuses_a_newer_one(broker):
    old = (Path(__file__).parents[1] / "stored" / "format-1" / "worker-message.json").read_text()
    shared = Broker(broker)

    def reply_to(message):
        shared.redis.hset(record := record_key(name := unique("call")), "starts", "0")
        shared.celery.send_task(TASK, [name, "nobody", message], queue=QUEUE)
        return json.loads(until(lambda: shared.redis.hget(record, "reply")))

    assert reply_to(old)["output"] == "hello"
    assert "upgrade it" in reply_to(json.dumps(json.loads(old) | {"version": 99}))["error"]


def test_a_redone_agent_does_not_repeat_a_tool_call_that_failed(farm, tmp_path):
    farm.server.play(Reply(calls=[("needs_file", json.dumps({"folder": str(tmp_path)}))]), Fault(401), "Done.")
    runner = Runner(tools=TOOLS)
    run = runner.start(
        {"name": "agent", "nodes": [{"id": "a", "prompt": "Go", "tools": ["needs_file"], "queue": QUEUE}]}
    )
    assert "401" in run.error
    assert runner.resume(run.id).outputs == {"result": "Done."} and len(starts(tmp_path)) == 1


def test_attachments_and_given_files_travel_to_the_worker(farm):
    picture = b"\x89PNG\r\n\x1a\n" + b"pixels"
    Path("a.png").write_bytes(picture)
    farm.server.play("seen")
    reading = {"tool": "file.read", "params": {"path": "{{ notes }}"}, "store_to": "text"}
    workflow = flow(reading, {"prompt": "{{ text }}", "attach": "a.png"}, inputs={"notes": "file"})
    assert Runner().start(workflow, {"notes": b"the notes"}).outputs["result"] == "seen"
    text, attached = farm.server.requests[-1]["messages"][-1]["content"]
    assert text["text"] == "the notes" and attached["image_url"]["url"].endswith(base64.b64encode(picture).decode())


def test_an_agent_on_a_worker_reads_the_file_that_its_prompt_names(farm):
    def read_it(request):
        path = request["messages"][-1]["content"].split()[1]
        return Reply(calls=[(request["tools"][0]["function"]["name"], json.dumps({"path": path}))])

    farm.server.play(read_it, "read")
    workflow = flow({"prompt": "Read {{ notes }} now", "tools": ["file.read"]}, inputs={"notes": "file"})
    assert Runner().start(workflow, {"notes": b"the notes"}).status == "completed"
    assert farm.server.requests[-1]["messages"][-1]["content"] == "the notes"


def test_what_an_agent_on_a_worker_downloads_comes_back_to_the_run(farm):
    def call(request, number, **params):
        return Reply(calls=[(request["tools"][number]["function"]["name"], json.dumps(params))])

    def save_it(request):
        return call(request, 1, **{"from": json.loads(request["messages"][-1]["content"])["file"], "to": "agents.png"})

    picture = b"\x89PNG\r\n\x1a\n\x00pixels"
    with serving() as site:
        site.pages["/a.png"] = 200, {}, picture
        url = site.url("/a.png", "127.0.0.1")
        farm.server.play(lambda request: call(request, 0, url=url), save_it, "saved")
        assert Runner().start(flow({"prompt": "Save it", "tools": ["http.get", "file.copy"]})).status == "completed"
        assert (farm.folder / "agents.png").read_bytes() == picture
        workflow = flow({"tool": "http.get", "params": {"url": url}, "store_to": "got"})
        workflow["nodes"].append({"id": "here", "tool": "file.copy", "params": {"from": "{{ got.file }}", "to": "a"}})
        assert Runner().start(workflow).status == "completed" and Path("a").read_bytes() == picture


def test_a_workers_embeddings_count_and_keep_to_the_budget(processes, broker, queue, server):
    processes.workers(1, broker, queue, env={"DSL2GRAPH_EMBEDDINGS": "text-embedding-3-small"})
    workflow = flow({"tool": "memory.save", "params": {"text": "word " * 200}, "queue": queue})
    refused = Runner().start(workflow, budget={"tokens": 100})
    assert refused.failure.is_about_budget and not server.requests
    run = Runner().start(workflow, budget={"tokens": 100_000})
    assert (run.usage.calls, run.usage.input, run.history[0].usage["input"]) == (1, 1032, 1032)
    assert run.usage.estimated.tokens == 1032  # this server reports no count


def test_code_runs_on_a_worker_without_its_file(tmp_path, monkeypatch):
    (tmp_path / "step.py").write_text("def main(n):\n    return 6 // n")
    step = {"id": "share", "code_file": "step.py", "params": {"n": "{{ n }}"}, "queue": KEYLESS}
    (tmp_path / "w.json").write_text(json.dumps({"name": "w", "inputs": {"n": "integer"}, "nodes": [step]}))
    graph = dsl2graph.compile(tmp_path / "w.json")
    (tmp_path / "step.py").unlink()
    monkeypatch.setattr("dsl2graph.tools.sandbox.interpreter.run_main", None)  # so that it cannot run here
    assert graph.invoke({"n": 2})["result"] == 3
    with pytest.raises(StepError, match="line 2 of the code, ZeroDivisionError"):
        graph.invoke({"n": 0})


def test_a_run_offers_what_a_worker_wrote_for_it(farm):
    steps = [{"path": "made.txt", "content": "a"}, {"path": "made.txt", "content": "b", "append": True}]
    nodes = [{"tool": "file.write", "params": each} for each in steps]
    run = Runner().start(flow(*nodes) | {"outputs": {"made": "made.txt"}, "file_outputs": ["made"]})
    assert run.read_file(run.outputs["made"]) == b"ab"


def test_a_lenient_step_with_no_prompt_gives_null_on_a_worker(farm):
    farm.server.play(lambda _: "Who knows.")
    assert result({"system": "How many?", "output_schema": "integer", "lenient": True}) is None
