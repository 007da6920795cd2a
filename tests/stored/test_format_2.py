"""What was stored in format 2 opens whole, reads as it did, and finishes as its own release finished it."""

import json
import shutil
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver

import dsl2graph
from dsl2graph import InputError, Runner
from dsl2graph.apps.cli import main
from dsl2graph.core.concurrency import run_sync
from dsl2graph.core.days import Days
from dsl2graph.runs.overview import overview_of
from dsl2graph.runs.store.connections import Postgres, Sqlite, marks_for
from tests.stored import queued
from tests.stored.office import FOLDER, at, content, office_in, restore_runs, take_calls, unpack
from tests.stored.stories import INVOICE, RUNS, THREADS, config_of, payroll, state_of
from tests.stored.views import conversation_view, paused_thread_view, whole_run_view

RECORDED = json.loads(content("recorded.json"))
UNFINISHED = [name for name, story in RUNS.items() if story.finish]


@pytest.fixture(autouse=True)
def office(tmp_path):
    with office_in(tmp_path) as office:
        yield office


@pytest.fixture(params=["sqlite", "postgres"])
def kind(request):
    return request.param


@pytest.fixture
def runner(kind, request):
    url = request.getfixturevalue("postgres") if kind == "postgres" else None
    restore_runs(url)
    with at(hours=2):
        yield Runner(url)


@pytest.fixture
def stories(kind):
    """For each story, the id of its last `run`, the `calls` that it had made, and its `ending`."""
    return RECORDED[kind]["stories"]


def check_ending(seen, ending, earlier_calls=()):
    """The user sees the same, after the same calls. Each has the key that the release gave it, or else a new one."""
    calls = sorted(take_calls())
    assert seen == ending["seen"]
    assert [call for call, _ in calls] == [call for call, _ in ending["calls"]]
    new_keys = []
    for (_, key), (_, stored_key) in zip(calls, ending["calls"], strict=True):
        if stored_key:
            assert key == stored_key
        elif key:
            new_keys.append(key)
    assert len(set(new_keys) - {key for _, key in earlier_calls}) == len(new_keys)


def payments():
    return sorted(call for call, _ in take_calls() if call.startswith(("pay ", "charge ", "refund ")))


def test_every_run_and_conversation_reads_as_it_did(runner, kind):
    shown = RECORDED[kind]["runs"]
    assert [whole_run_view(run) for run in runner.list()] == shown
    assert [whole_run_view(runner.get(each["id"])) for each in shown] == shown
    assert [conversation_view(each) for each in runner.conversations()] == RECORDED[kind]["conversations"]
    for status in ("completed", "cancelled", "failed", "waiting"):
        assert [run.id for run in runner.list(status)] == [each["id"] for each in shown if each["status"] == status]


def test_the_overview_counts_the_old_runs(runner):
    runs = runner.list()
    first_day = Days().day_of(runs[-1].started)
    found = run_sync(overview_of([runner.archive], Days(first_day, first_day + timedelta(days=300)))).workflows
    assert sum(each.total.runs for each in found) == len(runs)
    assert sum(each.total.usd for each in found) == pytest.approx(sum(run.usage.usd or 0 for run in runs))
    assert {each.workflow for each in found if each.causes} == {run.workflow for run in runs if run.status == "failed"}
    assert {each.workflow for each in found if each.oldest_question} == {run.workflow for run in runs if run.questions}


@pytest.mark.parametrize("name", UNFINISHED)
def test_unfinished_work_finishes_with_the_same_calls_and_keys(runner, stories, name):
    story = stories[name]
    check_ending(RUNS[name].finish(runner, story["run"]), story["ending"], story["calls"])


@pytest.mark.parametrize("name", [name for name in UNFINISHED if RUNS[name].trouble])
def test_the_release_itself_sent_a_call_that_was_cut_off_again_with_its_key(stories, name):
    """So the test above has keys to compare."""
    before = dict(stories[name]["calls"])
    after = dict(stories[name]["ending"]["calls"])
    for call in RUNS[name].trouble:
        assert before[call] and after[call] == before[call]


def test_deleting_a_conversation_keeps_its_approval(runner, stories):
    [waiting] = runner.conversation("desk", "退款", "ana").waiting
    runner.resume(waiting.id, True, by="sam")
    for each in runner.conversations():
        runner.delete_conversation(each.workflow, each.name, each.user)
    left = runner.get(waiting.id)
    facts = [(each.step, each.outcome, each.approver) for each in left.record]
    assert sorted(facts) == [("approve", "approved", "sam"), ("fee", "finished", None), ("refund", "finished", None)]
    assert left.inputs == {} and left.history == [] and not runner.conversations()


def test_deleting_a_conversation_keeps_the_side_effects_that_the_release_made(runner):
    [waiting] = runner.conversation("desk", "退款", "ana").waiting
    runner.delete_conversation("desk", "退款", "ana")
    [fee] = runner.get(waiting.id).record
    assert (fee.tool, fee.outcome) == ("pay", "finished") and fee.arguments_hash


def test_a_promise_that_the_release_made_stays_when_it_is_cancelled(runner):
    runner.cancel(runner.conversation("desk", "退款", "ana").waiting[0].id)
    *_, promise, word = runner.conversation("desk", "退款", "ana").exchanges
    assert (promise.message, promise.reply) == ("Refund it", "One moment.") and "closed" in word.reply


def test_an_upload_is_read_from_the_store(runner, stories):
    assert runner.resume(stories["an upload"]["run"], True).outputs == {"text": INVOICE}


@pytest.mark.parametrize("name", ["completed", "cancelled"])
def test_a_run_that_has_ended_stays_so(runner, stories, name):
    with pytest.raises(InputError, match=f"is {name}"):
        runner.resume(stories[name]["run"])


@pytest.mark.parametrize("name", ["completed", "completed by an agent", "completed with an idempotent tool"])
def test_reusing_a_completed_run_pays_nothing_again(runner, stories, name):
    earlier = runner.get(stories[name]["run"])
    run = runner.start(f"{earlier.workflow}.yaml", reuse=earlier.id)
    assert (run.status, run.outputs, run.usage.calls) == ("completed", earlier.outputs, 0)
    assert payments() == []


def test_reusing_a_run_that_failed_after_its_payment_pays_nothing_again(runner, stories):
    run = runner.start("order.yaml", reuse=stories["failed after a payment"]["run"])
    assert run.outputs == {"text": "DESCRIBE RICE", "receipt": "paid rice"}
    assert [call for call, _ in take_calls()] == ["look_up paid rice"]


def test_a_waiting_run_that_a_later_one_may_have_reused_asks_before_it_pays(kind, stories, request):
    url = request.getfixturevalue("postgres") if kind == "postgres" else None
    restore_runs(url)
    earlier = stories["waiting for an approval"]["run"]
    with closing(Postgres(url) if url else Sqlite(Path(".dsl2graph/runs.db"))) as store:
        [row] = store.query("SELECT * FROM dsl2graph_runs WHERE id = ?", earlier)
        later = ["later", *row[1:3], row[3] + 1, *row[4:]]
        store.query(f"INSERT INTO dsl2graph_runs VALUES ({marks_for(later)})", *later)
        copy = "INSERT INTO dsl2graph_parts SELECT 'later', kind, name, content FROM dsl2graph_parts WHERE owner = ?"
        store.query(copy, earlier)
    with at(hours=2):
        [question] = Runner(url).resume(earlier, True).questions
        assert "run later" in question.prompt and payments() == []
        assert Runner(url).resume(earlier, "again").status == "completed" and len(payments()) == 1


def test_reusing_a_cancelled_run_pays_only_what_it_had_not(runner, stories):
    run = runner.resume(runner.start("expense.yaml", reuse=stories["cancelled"]["run"]).id, True)
    assert run.outputs == {"receipts": ["paid deposit on piano", "paid piano"]}
    assert payments() == ["pay piano"]


def test_a_batch_whose_rows_were_sorted_pays_only_those_that_were_not_paid(runner):
    table = Path("payroll.csv")
    header, *rows = table.read_text(encoding="utf-8").splitlines()
    table.write_text("\n".join([header, *reversed(rows)]), encoding="utf-8")
    assert payroll(runner).counts == {"completed": 6, "waiting": 1}
    assert payments() == ["pay 300 to Bo", "pay 600 to Ed", "pay 700 to Flo"]
    assert payroll(runner).counts == {"completed": 6, "waiting": 1}
    assert take_calls() == []


@pytest.mark.parametrize("is_pruned", [False, True])
def test_a_paid_row_of_a_batch_is_not_paid_again_after_an_edit(runner, is_pruned):
    if is_pruned:
        runner.prune(timedelta())
    workflow = Path("payroll.yaml")
    workflow.write_text(workflow.read_text(encoding="utf-8") + "\ndescription: Edited\n", encoding="utf-8")
    with pytest.raises(dsl2graph.InputError, match="--amend"):
        payroll(runner)
    assert take_calls() == []
    payroll(runner, amend=True)
    assert sorted(payments()) == ["pay 600 to Ed", "pay 700 to Flo"]
    # Bo's payment had failed, and format 2 did not keep its key.
    assert any("Bo" in each.prompt for run in runner.list("waiting") for each in run.questions if each.repeats)


def test_only_the_notice_that_had_failed_is_sent_again(runner, stories, office):
    run_id = stories["waiting with a deadline"]["run"]
    assert runner.wake_due() == []
    assert office.finance.requests == []
    [sent] = office.audit.requests
    assert sent["message"].startswith("Buy lamp?") and sent["message"].endswith(run_id)
    assert all(notice.sent for notice in runner.get(run_id).notices)


def test_a_question_expires_at_its_deadline_and_a_timer_waits_for_its_time(runner, stories):
    with at(days=2):
        assert runner.wake_due() == []
    with at(days=2, hours=1):
        [run] = runner.wake_due()
    assert (run.id, run.outputs) == (stories["waiting with a deadline"]["run"], {"receipt": "lapsed"})
    assert payments() == []


def test_a_users_memories_stay_their_own(runner):
    assert runner.chat("desk.yaml", "Tea?", user="ana").reply == "Ana prefers green tea"
    assert not runner.chat("desk.yaml", "Tea?", user="bob").reply


@pytest.mark.parametrize("name", THREADS)
def test_a_thread_in_a_users_checkpointer_reads_as_it_did_and_finishes(name):
    recorded = RECORDED["threads"][name]
    unpack("memory-of-threads.sqlite", ".dsl2graph/memory.sqlite")
    with SqliteSaver.from_conn_string(unpack("threads.db", "threads.db")) as saver, at(hours=2):
        assert paused_thread_view(state_of(name, saver)) == recorded["shown"]
        check_ending(THREADS[name].finish(saver, config_of(name)), recorded["ending"], recorded["calls"])


def test_a_worker_answers_the_queued_messages_and_their_run_collects_the_replies(postgres):
    with queued.own_broker() as broker:
        queued.restore(postgres, broker)
        check_ending(queued.finish(postgres, broker), RECORDED["queued"]["ending"])


def test_a_recording_plays_and_recording_again_asks_nothing(capsys):
    shutil.copy(FOLDER / "triage.recorded.yml", ".")
    assert main(["test", "triage.yaml"]) == 0
    assert main(["test", "triage.yaml", "--record"]) == 0
    assert "4 answers reused" in "".join(capsys.readouterr())
    assert take_calls() == []
