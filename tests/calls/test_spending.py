"""Every reply is counted once, at its price, and a budget holds."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import yaml
from langchain_core.caches import InMemoryCache
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import dsl2graph
from dsl2graph import InputError, OverBudget, Runner, SetupError
from dsl2graph.apps.cli import main, progress
from dsl2graph.display import loops
from tests.calls.billing import Biller
from tests.calls.priced import flow, loop
from tests.doubles import EchoModel
from tests.mock_openai import Fault, Raw, Reply

pytestmark = pytest.mark.usefixtures("priced")
# `ASK` needs room for 50 tokens, or $5, and uses 10 of them.
ASK, QUESTION = {"prompt": "Hi"}, {"type": "human", "prompt": "Go on?"}


def replies(count, usd=None):
    return {"calls": count, "input": 7 * count, "output": 3 * count, "cached": 0, "usd": count if usd is None else usd}


def reporting(input, output, cached=0):
    usage = {"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output}
    choice = {"index": 0, "message": {"role": "assistant", "content": "ok"}, "finish_reason": "stop"}
    return Raw({"choices": [choice], "usage": usage | {"prompt_tokens_details": {"cached_tokens": cached}}})


def within(budget, *steps, **settings):
    return flow(*steps, settings={"budget": budget, **settings})


def test_a_run_and_its_record_have_its_usage(database, call):
    runner = Runner(database)
    run = call(runner, "start", flow(ASK, ASK | {"model": "cheap"}))
    assert run.usage.as_data() == run.summary()["usage"] == replies(2, 1.1)
    assert runner.list()[0].usage == runner.get(run.id).usage == run.usage
    assert [(each.model, each.usage) for each in run.history] == [("dear", replies(1)), ("cheap", replies(1, 0.1))]
    assert run.history[0].tokens == {"input": 7, "output": 3}


def test_failed_tries_corrections_and_fallbacks_count(server):
    answers = iter(["no number", '{"n": 1}'])
    server.play(Reply("cut", finish="length"), lambda r: Fault(401) if r["model"] == "own-large" else next(answers))
    first = ASK | {"on_error": "ignore"}
    second = ASK | {"model": {"fallback": "cheap"}, "output_schema": {"n": "integer"}}
    run = Runner(optimize=False).start(flow(first, second))
    assert run.outputs == {"result": {"n": 1}} and run.usage.as_data() == replies(3, 1.2)


def test_agents_and_specialists_count_once_across_pauses_and_failures(server):
    @dsl2graph.tool(needs_approval=True)
    def pay():
        return "paid"

    cut = Reply("cut", finish="length")
    server.play(Reply(calls=[("clerk", '{"task": "Pay"}')]), Reply(calls=[("pay", "{}")]), cut, cut, "done")
    runner = Runner(tools=[pay])
    run = runner.start(flow(ASK | {"tools": ["clerk"]}, agents={"clerk": {"tools": ["pay"]}}))
    assert (run.status, run.usage.as_data()) == ("waiting", replies(2))
    assert runner.resume(run.id, "yes").status == "failed"
    run = runner.resume(run.id)
    assert (run.status, run.usage.as_data()) == ("completed", replies(len(server.requests)))


@pytest.mark.parametrize("inside", ["model", "async model", "workflow", "agent", "model in a workflow"])
def test_model_calls_inside_a_tool_count_once(inside, call):
    def model():
        return ChatOpenAI(model="own-large").invoke("Hi", {"callbacks": []}).text

    async def async_model():
        return (await ChatOpenAI(model="own-large").ainvoke("Hi")).text

    tools = {
        "model": model,
        "async model": async_model,
        "workflow": lambda: dsl2graph.compile(flow(ASK)).invoke({}),
        "agent": lambda: dsl2graph.Agent().run("Hi").answer,
        "model in a workflow": lambda: dsl2graph.compile(flow({"tool": "m"}), tools={"m": model}).invoke({}),
    }
    run = call(Runner(tools={"inner": tools[inside]}), "start", flow({"tool": "inner", "timeout": 60}))
    assert run.usage.as_data() == run.history[0].usage == replies(1)


def test_a_reply_from_langchains_cache_costs_nothing(server):
    run = Runner(model=ChatOpenAI(model="own-large", cache=InMemoryCache())).start(
        flow(ASK, ASK, settings={"max_concurrency": 1})
    )
    assert len(server.requests) == 1 and run.usage.as_data() == replies(1)


def test_tokens_from_the_providers_cache_have_their_own_price(server):
    server.play(reporting(100, 10, cached=90))
    usage = Runner().start(flow(ASK)).usage
    assert (usage.input, usage.cached, usage.usd) == (100, 90, 2.9)


@pytest.mark.parametrize("input", [1000, 1_000_000])
def test_other_prices_come_from_the_list_with_their_tiers(server, input):
    import genai_prices

    server.play(reporting(input, 1000, cached=500))
    used = genai_prices.Usage(input_tokens=input, output_tokens=1000, cache_read_tokens=500)
    listed = float(genai_prices.calc_price(used, "gpt-6-luna").total_price)
    assert Runner(model="gpt-6-luna").start(flow(ASK)).usage.usd == pytest.approx(listed)


def test_an_unknown_cost_is_null_and_never_zero():
    assert Runner().start(flow(ASK, ASK | {"model": "nobody-knows"})).usage.usd is None
    assert Runner(model=EchoModel()).start(flow(ASK)).usage.usd is None
    simulated = Runner(model="offline").start(within({"usd": 0.0001}, ASK, ASK))
    assert (simulated.status, simulated.usage.calls, simulated.usage.usd) == ("completed", 2, None)
    assert Runner().start(flow({"value": 1})).usage.usd == 0


def test_a_plain_invoke_loads_no_prices():
    script = f"import sys, dsl2graph; dsl2graph.compile({flow(ASK)}, 'gpt-6-luna').invoke({{}}); print(*sys.modules)"
    root = {"PYTHONPATH": str(Path(dsl2graph.__file__).parent.parent)}
    loaded = subprocess.check_output([sys.executable, "-c", script], env=os.environ | root, text=True).split()
    assert "langchain_openai" in loaded and "genai_prices" not in loaded


@pytest.mark.parametrize("budget", [{"usd": 24.5}, {"tokens": 245}], ids=str)
def test_concurrent_calls_do_not_overshoot(budget, server, call):
    graph = dsl2graph.compile(within(budget, loop(range(100), ASK, concurrency=64), max_concurrency=64))
    with pytest.raises(OverBudget, match=r"stopped at step `b0`: the budget of (\$24.50|245 tokens)"):
        call(graph, "invoke", {})
    assert len(server.requests) == 20


def test_a_run_that_is_far_from_its_budget_is_not_held_back(server):
    together = threading.Barrier(8, timeout=30)
    server.play(lambda _: str(together.wait()))
    run = Runner(model="gpt-6-luna").start(within({"usd": 1}, loop(range(16), ASK, concurrency=8)))
    assert (run.status, run.usage.calls) == ("completed", 16)


def test_tools_that_call_models_are_held_too(server):
    tools = {"inner": lambda: ChatOpenAI(model="own-large", max_tokens=16).invoke("Hi").text}
    run = Runner(tools=tools).start(within({"tokens": 95}, loop(range(20), {"tool": "inner"}, concurrency=20)))
    assert run.status == "failed" and len(server.requests) == run.usage.calls == 5


@pytest.mark.parametrize(
    "last",
    [
        ASK | {"on_error": "ignore", "retries": 3, "model": {"fallback": "cheap"}},
        loop([1], ASK, on_error="ignore"),
        {"branches": [{"id": "a", **ASK}, {"id": "b", **ASK}], "on_error": "ignore"},
        ASK | {"tools": ["text.stats"], "on_error": "ignore"},
    ],
    ids=["step", "loop", "parallel", "agent"],
)
def test_nothing_takes_the_failure(last, server):
    run = Runner(optimize=False).start(within({"usd": 5.5}, ASK, last))
    assert run.status == "failed" and "$1.00 is spent" in run.error and len(server.requests) == 1


def test_a_resume_with_a_larger_budget_repeats_nothing(database, server, call):
    runner = Runner(database)
    run = call(runner, "start", within({"usd": 7}, loop(range(10), ASK), QUESTION, ASK, ASK))
    assert (run.status, run.usage.usd) == ("failed", 3)
    assert call(runner, "resume", run.id, budget=15).status == "waiting"
    run = call(runner, "resume", run.id, "yes")  # the larger budget is kept
    assert (run.status, run.usage.usd) == ("failed", 11)
    run = call(runner, "resume", run.id, budget={"usd": 16})
    assert (run.status, run.usage.usd, len(server.requests)) == ("completed", 12, 12)


def test_resuming_with_the_same_budget_spends_no_more(server):
    runner = Runner()
    run = runner.start(within({"usd": 6.5}, loop(range(10), ASK)))
    assert [runner.resume(run.id).usage.usd for _ in range(2)] == [2, 2]


def test_a_stop_before_a_correction_keeps_the_reply_that_was_paid_for(server):
    server.play(reporting(200, 50), '{"n": 1}')
    runner = Runner()
    run = runner.start(within({"tokens": 500}, ASK | {"output_schema": {"n": "integer"}}))
    assert (run.status, run.usage.calls) == ("failed", 1)
    run = runner.resume(run.id, budget={"tokens": 2000})
    assert (run.outputs, run.usage.calls) == ({"result": {"n": 1}}, 2)


def test_a_thread_keeps_its_spending_across_pauses(server, call):
    graph = dsl2graph.compile(within({"tokens": 60}, loop(range(5), ASK, QUESTION)), checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": 1}}
    call(graph, "invoke", {}, config)
    assert "__interrupt__" in call(graph, "invoke", Command(resume="yes"), config)
    with pytest.raises(OverBudget, match="20 are used"):
        call(graph, "invoke", Command(resume="yes"), config)
    assert "__interrupt__" in call(graph, "invoke", {}, config) and len(server.requests) == 3  # a new run


def test_dollars_need_every_price_before_the_run(server):
    unpriced, runner = ASK | {"model": {"fallback": "nobody-knows"}}, Runner()
    with pytest.raises(SetupError, match="the price of `nobody-knows` is unknown"):
        dsl2graph.compile(within({"usd": 5}, ASK, unpriced)).invoke({})
    with pytest.raises(SetupError, match="or give the budget in tokens"):
        runner.start(flow(ASK, unpriced), budget=5)
    assert not server.requests and not runner.list()
    assert runner.start(flow(unpriced), budget={"tokens": 100}).status == "completed"


def test_a_cost_that_turns_out_unknown_stops_the_run():
    tools = {"inner": lambda: ChatOpenAI(model="nobody-knows").invoke("Hi").text}
    run = Runner(tools=tools).start(flow({"tool": "inner"}, ASK), budget=50)
    assert "the price of `nobody-knows` is unknown" in run.error and not run.usage.calls
    run = Runner(model=EchoModel(), optimize=False).start(flow(ASK, ASK), budget={"tokens": 1000})
    assert "did not say how many tokens" in run.error


@pytest.mark.parametrize("budget", [0, -1, True, "5", float("nan"), {}, {"tokens": 1.5}, {"eur": 1}], ids=repr)
def test_a_bad_budget_is_refused(budget):
    with pytest.raises(InputError, match="a budget is a number of dollars"):
        Runner().start(flow(ASK), budget=budget)


@pytest.mark.parametrize(
    ("budget", "code"),
    [(5, "wrong-type"), ({}, "missing-key"), ({"usd": 0}, "wrong-type"), ({"token": 5}, "unknown-key")],
    ids=str,
)
def test_the_checker_finds_a_bad_budget(budget, code):
    assert [each.code for each in dsl2graph.check(within(budget, ASK))] == [code]


def test_the_command_line_ends_with_the_cost_and_says_how_to_go_on(capsys):
    Path("w.yaml").write_text(yaml.safe_dump(flow(loop(range(3), ASK), QUESTION)))
    assert main(["run", "w.yaml", "--budget", "6"]) == 1
    *_, advice, _, last = capsys.readouterr().err.splitlines()
    assert last == "2 model calls, 14 tokens in, 6 out, $2.00" and advice.endswith("--budget 12")
    assert main([*advice.partition("dsl2graph ")[2].split(), "--json"]) == 3
    out, err = capsys.readouterr()
    assert json.loads(out)["usage"] == replies(3) and err.endswith("$3.00\n")
    assert main(["runs"]) == 0 and "test  $3.00" in capsys.readouterr().out
    assert main(["run", "w.yaml", "--budget", "tokens=lots"]) == 2 and "--budget needs" in capsys.readouterr().err
    assert main(["run", "w.yaml", "--offline"]) == 3
    assert capsys.readouterr().err.endswith("simulated, so no cost to show\n")


def test_a_long_loop_shows_how_far_it_has_come(capsys, monkeypatch):
    monkeypatch.setattr(loops, "LONG_SECONDS", 0)
    monkeypatch.setattr(progress, "PLAIN_BAR_SECONDS", 0)
    Path("w.yaml").write_text(yaml.safe_dump(flow(loop(range(4), ASK, {"value": 1}, concurrency=1))))
    main(["run", "w.yaml", "--budget", "6"])
    run_id = capsys.readouterr().err.split()[1]
    main(["resume", run_id, "--budget", "9"])
    bars = [line for line in capsys.readouterr().err.splitlines() if line.startswith("...")]
    assert bars[0] == "...     s0  2 of 4, $2.00"
    assert any("3 of 4" in line and " a second, $3.00, " in line and line.endswith(" left") for line in bars)


def test_a_notebook_shows_the_bar_and_the_cost(monkeypatch):
    monkeypatch.setattr(loops, "LONG_SECONDS", 0)
    live, pages = Runner().begin(flow(loop(range(2), ASK, concurrency=1))), []
    live.follow_loops()
    live.drive(lambda _: pages.append(live.snapshot()._repr_mimebundle_()["text/html"]))
    assert any("1 of 2" in page and "width:50.0%" in page for page in pages)
    assert "2 model calls, 14 tokens in, 6 out, $2.00" in pages[-1] and "of 2" not in pages[-1]


@pytest.mark.parametrize("settings", [{"max_tokens": 2000}, {}], ids=["max_tokens", "none"])
def test_short_replies_that_come_first_do_not_break_a_budget(server, settings):
    server.play(Biller())
    budget = 10_000 if settings else 50_000
    step = {"prompt": "{{ item }}", "model": {"name": "cheap", **settings}}
    run = Runner().start(flow(loop([20] * 20 + [2000] * 40, step)), budget={"tokens": budget})
    assert run.status == "failed" and budget * 0.7 < run.usage.input + run.usage.output <= budget
