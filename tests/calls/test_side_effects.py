"""A side effect happens once for each piece of work."""

import asyncio
import json
import sqlite3
import threading
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
import yaml

import dsl2graph
from dsl2graph import InputError, Runner
from dsl2graph.apps.cli import main
from dsl2graph.errors import CallError
from tests.calls.priced import flow, loop
from tests.mock_openai import Reply
from tests.mock_site import serving
from tests.waiting import until

pytestmark = pytest.mark.usefixtures("priced")
QUESTION = {"type": "human", "prompt": "Go on?"}


def paying(amount, tool="pay", **keys):
    return {"tool": tool, "params": {"amount": amount}, **keys}


class Bank:
    """Logs each request with its key. `trouble` holds what the next ones do after they have been logged."""

    def __init__(self):
        self.amounts = []
        self.keys = []
        self.trouble = []
        self.closing = threading.Event()

    def tool(self, name, **marks):
        def run(amount: int):
            self.amounts.append(amount)
            self.keys.append(dsl2graph.idempotency_key())
            trouble = self.trouble.pop(0) if self.trouble else None
            if trouble == "hang":
                self.closing.wait(10)
            elif trouble == "refuse":
                raise CallError("not taken", outcome="refused")
            elif trouble:
                raise ConnectionError(trouble)
            return f"receipt {len(self.amounts)}"

        return dsl2graph.tool(name=name, **marks)(run)


@pytest.fixture
def bank():
    bank = Bank()
    yield bank
    bank.closing.set()


@pytest.fixture
def runner(bank, database):
    return Runner(database, tools=[bank.tool("pay"), bank.tool("wire"), bank.tool("put", idempotent=True)])


@pytest.mark.parametrize("tool", ["pay", "put"])
def test_an_equal_call_is_served_whatever_its_step_is_called(runner, bank, tool):
    runner.start(flow(paying(5, tool)))
    run = runner.start(flow({"prompt": "Hi"}, paying(5, tool, id="renamed")), reuse="last")
    assert (run.outputs["result"], bank.amounts) == ("receipt 1", [5])


def test_a_run_that_reuses_nothing_is_new_work(runner, bank):
    runner.start(flow(paying(5)))
    runner.start(flow(paying(5)))
    assert len(set(bank.keys)) == 2


def test_two_equal_payments_stay_two_and_a_third_is_new(runner, bank):
    runner.start(flow(loop("ab", paying(5))))
    run = runner.start(flow(loop("abc", paying(5))), reuse="last")
    assert run.outputs["result"] == ["receipt 1", "receipt 2", "receipt 3"]
    assert len(set(bank.keys)) == 3


@pytest.mark.parametrize("edit", [paying(6), paying(6, id="renamed"), paying(5, "wire"), paying(6, "wire", id="new")])
def test_a_changed_call_asks_and_shows_both(runner, bank, edit):
    runner.start(flow(paying(5)))
    run = runner.start(flow(edit), reuse="last")
    [question] = run.questions
    assert '{"amount": 5}' in question.prompt and json.dumps(edit["params"]) in question.prompt
    assert (question.options, bank.amounts) == (["keep", "again"], [5])


@pytest.mark.parametrize(("answer", "amounts"), [("keep", [5]), ("again", [5, 6])])
def test_an_answer_holds_for_later_runs(runner, bank, answer, amounts):
    runner.start(flow(paying(5)))
    run = runner.resume(runner.start(flow(paying(6)), reuse="last").id, answer)
    assert runner.start(flow(paying(6)), reuse="last").outputs == run.outputs
    assert bank.amounts == amounts and len(set(bank.keys)) == len(amounts)


def test_keep_is_not_offered_in_a_loop(runner, bank):
    runner.start(flow(loop([1], paying("{{ item }}"))))
    run = runner.start(flow(loop([2], paying("{{ item }}"))), reuse="last", on_change="keep")
    assert (run.questions[0].options, bank.amounts) == (["again"], [1])


def test_on_change_answers_an_open_question_and_later_ones(runner, bank):
    runner.start(flow(paying(1), paying(2, "wire")))
    run = runner.start(flow(paying(3), QUESTION, paying(4, "wire")), reuse="last")
    assert runner.resume(run.id, on_change="again").questions[0].prompt == "Go on?"
    assert runner.resume(run.id, "yes").status == "completed"
    assert bank.amounts == [1, 2, 3, 4]
    with pytest.raises(InputError, match="`keep` or `again`"):
        runner.start(flow(paying(1)), on_change="skip")


def test_a_failed_call_is_sent_again_with_its_key(runner, bank):
    bank.trouble = ["reset", "reset"]
    run = runner.resume(runner.start(flow(paying(5))).id)
    assert runner.start(flow(paying(5, id="renamed")), reuse=run.id).status == "completed"
    assert len(bank.keys) == 3 and len(set(bank.keys)) == 1


def test_a_call_that_was_refused_before_it_left_raises_no_doubt(runner, bank):
    assert runner.start(flow(paying("{{ 'x' ~ 1 }}"))).status == "failed"
    assert runner.start(flow(paying(5)), reuse="last").status == "completed"


@pytest.mark.parametrize("how", ["resume", "reuse"])
def test_a_call_that_timed_out_is_sent_again_only_if_a_person_says_so(runner, bank, how):
    bank.trouble = ["hang"]
    workflow = flow(paying(5, timeout=0.2))
    run = runner.start(workflow)
    run = runner.resume(run.id) if how == "resume" else runner.start(workflow, reuse=run.id)
    assert "timed out" in run.questions[0].prompt and len(bank.keys) == 1
    assert runner.resume(run.id, "again").status == "completed"
    assert bank.keys == [bank.keys[0]] * 2


def test_an_idempotent_call_that_timed_out_is_sent_again_unasked(runner, bank):
    bank.trouble = ["hang"]
    run = runner.start(flow(paying(5, "put", timeout=0.2, retries=0)))
    assert runner.resume(run.id).status == "completed"
    assert bank.keys == [bank.keys[0]] * 2


def test_reusing_a_waiting_run_closes_its_question(runner, bank):
    first = runner.start(flow(QUESTION, paying(5)))
    second = runner.start(flow(QUESTION, paying(5)), reuse=first.id)
    with pytest.raises(InputError, match="cancelled"):
        runner.resume(first.id, "yes")
    runner.resume(second.id, "yes")
    assert bank.amounts == [5]


def test_reusing_an_early_run_knows_what_later_ones_did(runner, bank):
    first = runner.start(flow(paying(1)))
    runner.start(flow(paying(1), paying(2, "wire")), reuse=first.id)
    runner.start(flow(paying(1), paying(2, "wire")), reuse=first.id)
    assert bank.amounts == [1, 2]


def test_an_agent_that_changes_its_mind_asks_first(runner, bank, server):
    def clerk(request):
        last = request["messages"][-1]
        return "done" if last["role"] == "tool" else Reply(calls=[("pay", f'{{"amount": {last["content"]}}}')])

    server.play(clerk)
    runner.start(flow({"prompt": "5", "tools": ["pay"]}))
    run = runner.start(flow({"prompt": "6", "tools": ["pay"]}), reuse="last")
    assert (run.questions[0].options, bank.amounts) == (["again"], [5])
    assert (runner.resume(run.id, "again").status, bank.amounts) == ("completed", [5, 6])


def test_the_records_go_with_the_last_run_of_their_work(bank):
    runner = Runner(tools=[bank.tool("pay")])
    first = runner.start(flow(paying(5)))
    runner.start(flow(paying(5)), reuse=first.id)
    runner.delete(first.id)
    runner.start(flow(paying(5)), reuse="last")
    assert bank.amounts == [5]
    assert runner.prune(timedelta()) == 2
    with closing(sqlite3.connect(runner.database)) as store:
        assert store.execute("SELECT count(*) FROM dsl2graph_parts").fetchone() == (0,)


def test_the_command_line_asks_and_takes_a_standing_answer(capsys):
    note = {"tool": "file.write", "params": {"path": "log", "content": "{{ text }}", "append": True}}
    Path("w.yaml").write_text(yaml.safe_dump(flow(note, inputs={"text": "string"})))
    assert main(["run", "w.yaml", "-i", "text=a"]) == 0
    assert main(["run", "w.yaml", "-i", "text=b", "--reuse", "last", "--on-change", "keep"]) == 0
    capsys.readouterr()
    assert main(["run", "w.yaml", "-i", "text=c", "--reuse", "last", "--json"]) == 3
    assert main(["resume", json.loads(capsys.readouterr().out)["id"], "--on-change", "again"]) == 0
    assert Path("log").read_text() == "ac"


def test_an_http_write_carries_its_key_and_a_read_does_not():
    with serving() as site:
        Path("pyproject.toml").write_text('[tool.dsl2graph]\nallowed_hosts = ["127.0.0.1"]')
        site.pages["/"] = (500, {}, b"")
        get = {"tool": "http.get", "params": {"url": site.url("/price", "127.0.0.1")}}
        post = {"tool": "http.post", "params": {"url": site.url("/", "127.0.0.1")}, "retries": 0}
        runner = Runner(model="own-large")
        runner.start(flow(get, post))
        runner.start(flow(post), reuse="last")
    read, first, second = (request.headers["Idempotency-Key"] for request in site.seen)
    assert read is None and first == second is not None


@pytest.mark.parametrize("step", ["send", "renamed"])
def test_going_back_to_a_refused_call_asks_if_another_was_made_in_its_place(runner, bank, step):
    bank.trouble = ["refuse"]
    runner.start(flow(paying(9, id="send")))
    assert runner.start(flow(paying(8, id=step)), reuse="last").status == "completed"
    run = runner.start(flow(paying(9, id="send")), reuse="last")
    assert (run.status, bank.amounts) == ("waiting", [9, 8])


def test_keep_sends_nothing_though_another_call_has_since_taken_the_earlier_one(runner, bank):
    runner.start(flow(paying(5, id="a")))
    later = [QUESTION | {"id": "go"}, paying(5, id="b")]
    run = runner.start(flow({"branches": [[paying(6, id="a")], later]}), reuse="last")
    asked = {question.step: question.id for question in run.questions}
    runner.resume(run.id, "yes", question=asked["go"])
    assert bank.amounts == [5]
    run = runner.resume(run.id, "keep")
    assert (run.questions[0].options, bank.amounts) == (["again"], [5])
    assert (runner.resume(run.id, "again").status, bank.amounts) == ("completed", [5, 6])


@pytest.mark.parametrize("trouble", ["refuse", "reset"])
@pytest.mark.parametrize("first", [paying(5), loop([5], paying("{{ item }}"))], ids=["step", "block"])
@pytest.mark.parametrize(("answer", "amounts"), [("keep", [5, 6]), ("again", [5, 6, 5])])
def test_a_failed_call_that_its_arm_made_up_for_is_sent_again_only_if_a_person_says_so(
    runner, bank, trouble, first, answer, amounts
):
    either_way = flow(first | {"on_error": [paying(6, "wire", id="instead")]})
    bank.trouble = [trouble]
    runner.start(either_way)
    run = runner.start(either_way, reuse="last")
    assert "`wire`" in run.questions[0].prompt and bank.amounts == [5, 6]
    assert (runner.resume(run.id, answer).status, bank.amounts) == ("completed", amounts)


def test_a_side_effect_that_follows_either_way_does_not_hold_up_a_failed_call(runner, bank):
    workflow = flow(paying(5, on_error=[{"id": "shrug", "value": 1}]), paying(6, "wire"))
    bank.trouble = ["reset"]
    runner.start(workflow)
    assert (runner.start(workflow, reuse="last").status, bank.amounts) == ("completed", [5, 6, 5])


@pytest.mark.parametrize("idempotent", [False, True])
def test_a_payment_that_outlives_its_cancelled_caller_is_not_repeated_unasked(idempotent):
    paid = []
    go = threading.Event()

    @dsl2graph.tool(idempotent=idempotent)
    def pay():
        paid.append(1)
        assert go.wait(30)

    async def cancelled():
        start = asyncio.create_task(runner.astart({"name": "w", "nodes": [{"id": "a", "tool": "pay"}]}))
        await asyncio.to_thread(until, lambda: paid)
        start.cancel()
        await asyncio.wait([start])
        go.set()

    runner = dsl2graph.Runner(tools=[pay])
    asyncio.run(cancelled())
    run = runner.resume(runner.list()[0].id)
    assert (run.status, len(paid)) == (("completed", 2) if idempotent else ("waiting", 1))
