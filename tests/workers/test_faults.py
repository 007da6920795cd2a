"""Workers, coordinators and brokers that die or are missing. Settings are the defaults, unless a test says so."""

import json
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsl2graph
from dsl2graph import Runner, SetupError, StepError
from dsl2graph.workers.broker import LEASE_SECONDS, PREFIX, Broker
from tests.services import free_port, lacking
from tests.waiting import until
from tests.workers.processes import TOOLS, TOOLS_FILE, held_loop, starts

PASSWORD = "hunter2;7f3a"


def one_step(queue, tool="pid", **params):
    return {"name": "one", "nodes": [{"id": "only", "tool": tool, "params": params, "queue": queue}]}


@pytest.fixture
def background(tmp_path):
    """Starts a run, and gives its future."""
    with ThreadPoolExecutor() as pool:
        yield lambda workflow: pool.submit(dsl2graph.compile(workflow, tools=TOOLS).invoke, {})
        (tmp_path / "all.go").touch()


def test_a_killed_workers_calls_are_redone_and_slow_ones_are_not(broker, queue, processes, background, tmp_path):
    killed, survivor = processes.workers(2, broker, queue, "--concurrency", "2")
    outputs = background(held_loop(queue, tmp_path, list("abcd"), 4))
    until(lambda: len(starts(tmp_path)) == 4)
    killed.kill()
    freed, slow = [name for name, pids in starts(tmp_path).items() if pids == [survivor.pid]]
    orphans = starts(tmp_path).keys() - {freed, slow}
    for name in (freed, *orphans):
        (tmp_path / f"{name}.go").touch()
    until(lambda: all(len(starts(tmp_path)[name]) == 2 for name in orphans))
    time.sleep(LEASE_SECONDS / 4)  # the slow call is now well past its first lease, and a thread is free
    (tmp_path / "all.go").touch()
    assert outputs.result() == {"result": list("abcd")}
    redone = {name: [killed.pid, survivor.pid] for name in orphans}
    assert starts(tmp_path) == redone | {freed: [survivor.pid], slow: [survivor.pid]}


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGSTOP")
def test_the_side_effect_of_a_silent_worker_is_not_repeated_unasked(broker, queue, processes, tmp_path):
    [silent] = processes.workers(1, broker, queue)
    runner = Runner(tools=TOOLS, workspace=tmp_path)
    with ThreadPoolExecutor() as pool:
        workflow = one_step(queue, "held", folder=str(tmp_path), name="a")
        workflow["nodes"][0]["on_error"] = "ignore"
        started = pool.submit(runner.start, workflow)
        until(lambda: starts(tmp_path))
        os.kill(silent.pid, signal.SIGSTOP)
        (tmp_path / "all.go").touch()
        [other] = processes.workers(1, broker, queue)
    assert "fell silent" in started.result().error
    run = runner.resume(started.result().id)
    assert run.questions[0].options == ["keep", "again"] and starts(tmp_path) == {"a": [silent.pid]}
    silent.kill()
    silent.wait()
    assert runner.resume(run.id, "again").status == "completed" and starts(tmp_path) == {"a": [silent.pid, other.pid]}


def test_a_killed_coordinator_collects_what_workers_did(broker, queue, postgres, processes, tmp_path):
    workers = processes.workers(2, broker, queue, "--concurrency", "2")
    (tmp_path / "flow.json").write_text(json.dumps(held_loop(queue, tmp_path, list("abcdefg"), 6)))
    coordinator = processes.dsl2graph("run", "flow.json", "--tools", TOOLS_FILE, "--database", postgres)
    until(lambda: len(starts(tmp_path)) == 4)
    coordinator.kill()
    for name in list(starts(tmp_path))[:3]:  # the fourth is still running at the resume
        (tmp_path / f"{name}.go").touch()
    until(lambda: sum(each.output().count("completed") for each in workers) == 3)

    def on_step(event):
        if event.status == "completed":
            (tmp_path / "all.go").touch()

    runner = Runner(postgres, workspace=tmp_path)
    assert runner.resume(runner.list()[0].id, on_step=on_step).outputs == {"result": list("abcdefg")}
    assert {name: len(pids) for name, pids in starts(tmp_path).items()} == dict.fromkeys("abcdefg", 1)


def test_a_queue_that_nobody_serves_fails_and_its_call_is_withdrawn(broker, queue, processes, tmp_path, turned_clock):
    (tmp_path / "all.go").touch()
    runner = Runner(tools=TOOLS, workspace=tmp_path)
    turned_clock.run_at(20)
    run = runner.start(one_step(queue, "held", folder=str(tmp_path), name="a"))
    assert f"no worker serves the queue `{queue}`" in run.error and f"dsl2graph worker --queue {queue}" in run.error
    turned_clock.run_at(1)
    processes.workers(1, broker, queue, "--concurrency", "1")
    assert runner.start(one_step(queue)).status == "completed" and not starts(tmp_path)
    assert runner.resume(run.id).outputs == {"result": "a"} and len(starts(tmp_path)["a"]) == 1


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM")
def test_a_stopped_worker_finishes_its_calls(broker, queue, processes, background, tmp_path):
    [worker] = processes.workers(1, broker, queue, "--concurrency", "1")
    outputs = background(held_loop(queue, tmp_path, ["a"], 1))
    until(lambda: starts(tmp_path))
    worker.terminate()
    time.sleep(0.5)
    (tmp_path / "all.go").touch()
    assert outputs.result() == {"result": ["a"]} and worker.wait(60) == 0


def test_a_broker_that_restarts_loses_nothing_and_one_that_stays_away_fails(
    queue, processes, background, tmp_path, monkeypatch, turned_clock
):
    port, program = free_port(), shutil.which("redis-server") or lacking("there is no redis-server")

    def start_redis():
        server = processes.start(program, "--bind", "127.0.0.1", "--port", str(port), "--requirepass", PASSWORD)
        until(lambda: "Ready to accept" in server.output())
        return server

    redis = start_redis()
    monkeypatch.setenv("DSL2GRAPH_BROKER", url := f"redis://:{PASSWORD}@127.0.0.1:{port}/1")
    [worker] = processes.workers(1, url, queue, "--concurrency", "1")
    outputs = background(held_loop(queue, tmp_path, list("ab"), 2, tool="held_lookup"))
    until(lambda: starts(tmp_path))
    redis.kill()
    redis.wait()
    redis = start_redis()
    for name in "ab":
        (tmp_path / f"{name}.go").touch()
    assert outputs.result() == {"result": list("ab")}

    outputs = background(held_loop(queue, tmp_path, ["side effect"], 1))
    until(lambda: "side effect" in starts(tmp_path))
    worker.send_signal(signal.SIGSTOP)  # so that it cannot say that it is still at work
    redis.kill()
    redis.wait()
    redis = start_redis()
    with pytest.raises(StepError, match="may still be making the call"):
        outputs.result()
    worker.send_signal(signal.SIGCONT)
    (tmp_path / "side effect.go").touch()

    outputs = background(held_loop(queue, tmp_path, ["c"], 1))
    until(lambda: "c" in starts(tmp_path))
    redis.kill()
    turned_clock.run_at(20)
    with pytest.raises(StepError, match=f"cannot use the broker at 127.0.0.1:{port}") as failure:
        outputs.result()
    assert "hunter2" not in str(failure.value) + worker.output()
    assert len(starts(tmp_path)["side effect"]) == 1


def test_an_unreachable_broker_is_named_without_its_password(queue, processes, tmp_path):
    (tmp_path / "flow.json").write_text(json.dumps(one_step(queue, "text.stats", text="a")))
    url = f"redis://:{PASSWORD}@127.0.0.1:{(port := free_port())}"
    run, worker = (
        processes.dsl2graph(*words, "--broker", url) for words in [("run", "flow.json"), ("worker", "--queue", queue)]
    )
    assert (run.wait(60), worker.wait(60)) == (1, 2)
    for process in (run, worker):
        assert f"cannot use the broker at 127.0.0.1:{port}" in process.output() and "Traceback" not in process.output()
    assert not any(b"hunter2" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    "url",
    [
        "amqp://me:hunter2@127.0.0.1",
        "redis://:hunter2/x@127.0.0.1",
        "redis://me:1#hunter2@127.0.0.1",
        "redis://me:1?hunter2@127.0.0.1",
        "redis://:[hunter2@127.0.0.1",
        "redis://127.0.0.1?password=hunter2",
        "rediss://127.0.0.1?ssl_password=hunter2",
        "redis://me:hunter2",
    ],
)
def test_a_bad_url_is_refused_and_not_shown(url, monkeypatch):
    monkeypatch.setenv("DSL2GRAPH_BROKER", url)
    with pytest.raises(SetupError, match="the broker must be a URL such as") as failure:
        dsl2graph.compile(one_step("any"), tools=TOOLS)
    assert "hunter2" not in str(failure.value) and not failure.value.__context__


def test_a_call_that_kills_its_workers_is_given_up(broker, queue, processes):
    """Leases are short here, since three must run out."""
    hasty = "import dsl2graph.workers.broker as b, dsl2graph.apps.cli as c; b.LEASE_SECONDS = 1; c.main()"
    words = ["-c", hasty, "worker", "--queue", queue, "--tools", TOOLS_FILE]
    workers = [processes.python(*words) for _ in range(3)]
    until(lambda: all("ready" in each.output() for each in workers))
    with pytest.raises(StepError, match=f"3 workers of the queue `{queue}` died while they ran this call"):
        dsl2graph.compile(one_step(queue, "crashes"), tools=TOOLS).invoke({})


def test_a_cancel_withdraws_the_calls_of_a_killed_coordinator(broker, queue, processes, tmp_path):
    [worker] = processes.workers(1, broker, queue, "--concurrency", "1")
    (tmp_path / "flow.json").write_text(json.dumps(held_loop(queue, tmp_path, list("abc"), 3)))
    coordinator = processes.dsl2graph("run", "flow.json", "--tools", TOOLS_FILE)
    until(lambda: starts(tmp_path) and Broker(broker).redis.llen(PREFIX + queue) == 2)
    coordinator.kill()
    coordinator.wait()
    runner = Runner(workspace=tmp_path)
    runner.cancel(runner.list()[0].id)
    (tmp_path / "all.go").touch()
    until(lambda: worker.output().count("stopped") == 2)
    assert len(starts(tmp_path)) == 1
