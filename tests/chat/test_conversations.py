"""Conversations in a store."""

import asyncio
import json
import random
import sqlite3
import threading
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

import pytest
from langchain_core.messages import AIMessage

import dsl2graph
from dsl2graph import InputError, Runner
from dsl2graph.apps.cli import main
from dsl2graph.core import clock
from dsl2graph.core.concurrency import run_sync
from tests.chat.bots import ANSWER, APPROVE, ASK, ECHO, PNG, SHOP, Mirror, bot, remembering, say
from tests.forks import ForkedPython
from tests.mock_openai import Fault, Reply
from tests.waiting import until


@pytest.fixture
def runner(database):
    return Runner(database, Mirror())


def seen(run):
    return json.loads(run.reply)


def said(runner, name="ana", **more):
    return [(each.message, each.reply) for each in runner.conversation("bot", name, **more).exchanges]


def test_history_lasts_across_runners_and_is_each_conversations_own(database, call):
    def chat(message, name, **more):
        return seen(call(Runner(database, Mirror()), "chat", ECHO, message, name, **more))

    assert chat("一", "ana") == ["一"]
    assert chat("二", "ana") == ["一", "二"]
    assert chat("x", "bob") == chat("x", "ana", user="eve") == chat("x", None) == ["x"]
    assert seen(Runner(database, Mirror()).chat(ECHO | {"name": "other"}, "x", "ana")) == ["x"]


def test_history_is_a_number_of_whole_turns(runner):
    runs = [runner.chat(bot(ANSWER | {"history": 2}), str(number), "ana") for number in range(7)]
    assert seen(runs[-1]) == ["4", "5", "6"] and len(said(runner)) == 7


def test_a_question_to_the_user_is_the_reply_and_asks_again_until_it_fits(runner):
    first = runner.chat(SHOP, "where?", "ana")
    assert (first.status, first.reply) == ("waiting", "Which order?")
    again = runner.chat(SHOP, "no idea", "ana")
    assert (again.id, again.reply) == (first.id, 'Which order?\nTo skip this question and stop here, say "cancel".')
    assert "whole number" in again.questions[0].error
    done = runner.chat(SHOP, "42", "ana")
    assert (done.id, seen(done), done.outputs) == (first.id, ["42 where?"], {"reply": done.reply})
    assert seen(runner.chat(SHOP, "and now?", "ana")) == ["where?", "no idea", "42", "42 and now?"]
    assert runner.conversation("bot", "ana").remembered == {"order": 42}


def test_no_message_answers_staff_and_the_late_reply_joins(runner):
    runner.chat(SHOP, "refund", "ana")
    waiting = runner.chat(SHOP, "7", "ana")
    assert (waiting.status, waiting.reply) == ("waiting", "One moment.")
    other = runner.chat(SHOP, "yes", "ana")
    assert other.id != waiting.id and runner.get(waiting.id).questions[0].step == "approve"
    runner.chat(SHOP, "7", "ana")
    assert runner.resume(waiting.id, "no").reply == "Refund: false"
    assert said(runner)[:2] == [("refund", "Which order?"), ("7", "One moment.")]
    assert said(runner)[-1] == (None, "Refund: false")


def test_no_message_answers_a_tools_approval(database):
    paid = []

    @dsl2graph.tool(needs_approval=True)
    def pay() -> None:
        paid.append(1)

    runner, flow = Runner(database, tools=[pay]), bot(say("a draft"), {"id": "pay", "tool": "pay"})
    runs = [runner.chat(flow, "yes", "ana") for _ in range(2)]
    assert [(run.status, run.reply) for run in runs] == [("waiting", None)] * 2 and not paid


def test_a_failed_or_cancelled_turn_changes_nothing_until_it_completes(runner):
    runner.chat(SHOP, "fail", "ana")
    failed = runner.chat(SHOP, "1", "ana")
    assert (failed.status, failed.reply) == ("failed", None)
    runner.cancel(runner.chat(SHOP, "hello", "ana").id)
    conversation = runner.conversation("bot", "ana")
    assert (conversation.exchanges, conversation.remembered, conversation.waiting) == ([], {}, [])
    assert runner.chat(SHOP, "hello again", "ana").reply == "Which order?"


def test_a_failed_turn_joins_once_it_is_resumed(server):
    server.play(Fault(401), "fine")
    runner = Runner()
    assert runner.resume(runner.chat(ECHO, "hi", "ana").id).reply == "fine"
    assert said(runner) == [("hi", "fine")]


def test_a_late_turn_changes_only_what_it_changed_and_null_forgets(runner):
    flow = bot(
        {"id": "log", "value": "{{ message }}", "append_to": "log"},
        {
            "id": "is_slow",
            "condition": "message == 'slow'",
            "on_true": APPROVE | {"prompt": "Go?"},
            "on_false": {"id": "set", "value": "{{ none if message == 'forget' else message }}", "store_to": "topic"},
        },
        say("ok"),
        remember=["log", "topic"],
    )
    _, slow, _ = (runner.chat(flow, message, "ana") for message in ("old", "slow", "new"))
    runner.resume(slow.id, True)
    assert runner.conversation("bot", "ana").remembered == {"log": ["old", "new", "slow"], "topic": "new"}
    runner.chat(flow, "forget", "ana")
    assert "topic" not in runner.conversation("bot", "ana").remembered


COUNTER = bot(
    {"id": "count", "value": "{{ (count | default(0)) + 1 }}", "store_to": "count"},
    {"id": "slow", "tool": "text.stats", "params": {"text": "a"}},
    say("{{ count }}"),
    remember=["count"],
)
PROGRAM = "import json, os, sys, dsl2graph\nrunner, flow = dsl2graph.Runner(sys.argv[1]), json.loads(sys.argv[2])\n"
CHATTER = PROGRAM + "for _ in range(8): runner.chat(flow, 'x', 'ana')"


def test_messages_at_once_take_turns_across_threads_and_processes(runner, database):
    others = [ForkedPython("-c", CHATTER, database, json.dumps(COUNTER)) for _ in range(2)]
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda _: runner.chat(COUNTER, "x", "ana"), range(24)))
    assert [each.wait() for each in others] == [0, 0]
    assert [reply for _, reply in said(runner)] == [str(number) for number in range(1, 41)]


def test_a_killed_turn_finishes_before_the_next_begins(runner, database):
    program = PROGRAM + "runner.begin_turn(flow, 'x', 'ana'); os._exit(9)"
    assert ForkedPython("-c", program, database, json.dumps(COUNTER)).wait() == 9
    assert runner.chat(COUNTER, "y", "ana").reply == "2"
    assert said(runner) == [("x", "1"), ("y", "2")]
    assert not runner.list("failed")


def test_a_killed_turns_question_is_shown_before_a_message_answers_it(runner, database, tmp_path, capsys):
    ask = {"id": "ask", "type": "human", "to": "user", "prompt": "Sure?", "store_to": "sure"}
    flow = bot({"id": "if", "condition": "message == 'x'", "on_true": ask}, say("{{ message }} {{ sure | default }}."))
    path = tmp_path / "bot.yaml"
    path.write_text(json.dumps(flow))
    program = PROGRAM + "runner.begin_turn(flow, 'x', 'ana'); os._exit(9)"
    assert ForkedPython("-c", program, database, json.dumps(flow)).wait() == 9
    assert main(["chat", str(path), "--database", str(database), "--conversation", "ana", "-m", "yes"]) == 0
    out, err = capsys.readouterr()
    assert out == "yes .\n" and "About an earlier message:\nSure?" in err
    assert runner.chat(flow, "no", "ana").reply == "x no."


def test_a_turn_that_its_caller_stopped_is_not_finished_unasked(runner):
    run_sync(runner.begin_turn(COUNTER, "x", "ana").close())
    assert runner.chat(COUNTER, "y", "ana").reply == "1"


def test_an_answer_counts_from_when_it_came_though_it_stood_in_line(runner, monkeypatch):
    staff = APPROVE | {"prompt": "Refund?", "store_to": "reply"}
    late = {"timeout": 600, "on_timeout": say("too late", "late"), "store_to": "order"}
    branch = {"condition": "message == 'refund'", "on_true": staff, "on_false": [ASK | late, say("{{ order }}")]}
    flow = bot({"id": "which", **branch})
    refund = runner.chat(flow, "refund", "ana")
    asking = runner.chat(flow, "status", "ana")
    ahead = runner.reopen(refund.id, True)
    before = runner.conversation("bot", "ana").updated
    with ThreadPoolExecutor(1) as pool:
        answered = pool.submit(runner.chat, flow, "7", "ana")
        until(lambda: runner.conversation("bot", "ana").updated != before)
        monkeypatch.setattr(clock, "now", lambda: datetime.now(UTC) + timedelta(hours=1))
        ahead.drive()
    assert (answered.result().id, answered.result().reply) == (asking.id, "7")


def test_waiting_messages_keep_their_order(runner):
    first, threads = runner.begin_turn(ECHO, "0", "ana"), []
    for number in range(1, 5):
        before = runner.conversation("bot", "ana").updated
        threads.append(threading.Thread(target=runner.chat, args=(ECHO, str(number), "ana")))
        threads[-1].start()
        while runner.conversation("bot", "ana").updated == before:
            pass
    first.drive()
    for thread in threads:
        thread.join()
    assert [message for message, _ in said(runner)] == list("01234")


def test_memories_are_each_users_own_unless_shared():
    runner, own, shared = Runner(), remembering(), remembering(shared=True)
    assert runner.chat(own, "likes tea", "one", user="ana").reply == ""
    assert runner.chat(own, "x", "two", user="ana").reply == "likes tea"
    assert runner.chat(own, "x", "one", user="bob").reply == runner.chat(own, "likes jam", "one").reply == ""
    assert runner.chat(own, "x", "one").reply == "likes jam"
    assert runner.chat(shared, "likes all", "one", user="ana").reply == ""
    assert runner.chat(shared, "x", "one", user="bob").reply == "likes all"


def test_a_model_cannot_ask_for_shared_memories(server):
    server.play(Reply(calls=[("memory_save", '{"text": "likes secrets", "shared": true}')]), "saved")
    Runner().chat(bot(ANSWER | {"tools": ["memory.save"]}), "x", "ana")
    assert "shared" not in json.dumps(server.requests[0]["tools"])
    assert Runner().chat(remembering(shared=True), "x", "bob").reply == ""
    assert Runner().chat(remembering(), "x", "ana").reply == "likes secrets"


def test_conversations_are_listed_and_deleted_with_their_runs_and_memories(runner, tmp_path):
    runner.chat(remembering(), "likes jam", "ana")
    runner.chat(SHOP, "hi", "ana")
    kept = runner.chat(ECHO, "hi", "bob", user="鲍勃")
    assert [(each.name, each.user) for each in runner.conversations("bot")] == [("bob", "鲍勃"), ("ana", None)]
    assert [len(each.exchanges) for each in runner.conversations(user="鲍勃")] == [1]
    runner.delete_conversation("bot", "ana")
    other, saving = runner.list()
    assert [deed.tool for deed in saving.record] == ["memory.save"]
    assert other.id == kept.id and len(runner.conversations()) == 1
    with closing(sqlite3.connect(tmp_path / ".dsl2graph" / "memory.sqlite")) as memories:
        assert memories.execute("SELECT count(*) FROM store").fetchone() == (0,)
    with pytest.raises(InputError, match="no conversation `ana`"):
        runner.conversation("bot", "ana")


def test_a_conversation_outlasts_its_runs(runner):
    runner.delete(runner.chat(ECHO, "a", "ana").id)
    assert seen(runner.chat(ECHO, "b", "ana")) == ["a", "b"]


def test_attachments_go_to_the_model_once_and_history_names_them(server):
    runner, flow = Runner(), bot(ANSWER | {"attach": "{{ attachments }}"})
    runner.chat(flow, "look", "ana", attachments=[{"name": "a.png", "base64": b64encode(PNG).decode()}])
    runner.chat(flow, "more", "ana")
    assert server.requests[0]["messages"][0]["content"][1]["type"] == "image_url"
    assert [each["content"] for each in server.requests[1]["messages"]] == ["look\n[attached: a.png]", "hello", "more"]


def test_the_oldest_turns_go_where_the_server_says_that_they_do_not_fit(server):
    too_long = Fault(400, "This model's maximum context length is 4096 tokens.")
    server.play(lambda request: too_long if len(request["messages"]) > 6 else "ok")
    runner, flow = Runner(), bot(ANSWER | {"system": "Be kind."})
    assert [runner.chat(flow, str(number), "ana").reply for number in range(6)] == ["ok"] * 6
    assert [each["content"] for each in server.requests[-1]["messages"]] == ["Be kind.", "3", "ok", "4", "ok", "5"]


def test_no_turns_go_for_an_answer_that_ran_into_its_token_limit():
    cut_off = AIMessage("half", response_metadata={"finish_reason": "length"})
    runner = Runner(model=dsl2graph.OfflineChatModel({ANSWER["id"]: [cut_off, "with no history"]}))
    flow = bot(ANSWER)
    Runner(model="offline").chat(flow, "first", "ana")
    assert "cut off by the token limit" in runner.chat(flow, "second", "ana").error


def test_the_oldest_turns_go_where_the_profile_says_so():
    runner = Runner(model=Mirror(profile={"max_input_tokens": 40}))
    runs = [
        runner.chat(bot(ANSWER | {"store_to": "all"}, say("{{ all | from_json | length }}")), "x" * 30, "a")
        for _ in range(5)
    ]
    assert [run.reply for run in runs] == list("12333")


def test_a_sub_workflow_sees_the_history(tmp_path):
    (tmp_path / "inner.json").write_text(json.dumps({"name": "i", "inputs": ["message"], "nodes": [ANSWER]}))
    call = {"id": "call", "workflow": "inner.json", "params": {"message": "{{ message }}"}}
    runner, flow = Runner(model=Mirror()), bot(call, say("{{ steps.call.output.reply }}"))
    assert dsl2graph.check(flow) == []
    assert [seen(runner.chat(flow, text, "ana")) for text in "ab"] == [["a"], ["a", "b"]]


@pytest.mark.parametrize(
    ("flow", "given", "reason"),
    [
        (ECHO | {"chat": False, "inputs": ["message"]}, {}, "is not a chat"),
        (ECHO, {"message": " "}, "not empty"),
        (ECHO, {"message": "x" * 1_000_001}, "at most"),
        (ECHO, {"conversation": ""}, "`conversation` must be text"),
        (ECHO, {"attachments": [PNG]}, "takes no attachments"),
        (ECHO, {"inputs": {"colour": 1}}, "`colour` is not one of"),
    ],
)
def test_what_cannot_be_a_turn_is_refused(flow, given, reason):
    with pytest.raises(InputError, match=reason):
        Runner(model="offline").chat(flow, **{"message": "hi", "conversation": "ana"} | given)


def test_a_chat_also_runs_once_as_any_workflow():
    assert Runner(model=Mirror()).start(ECHO, {"message": "a"}).outputs == {"reply": '["a"]'}
    assert "no `reply`" in Runner().start(bot(say("{{ none }}")), {"message": "a"}).error


@pytest.mark.parametrize(
    ("flow", "found"),
    [
        (SHOP, []),
        (bot({"id": "a", "value": 1}), [("error", "no-reply")]),
        (bot({"id": "a", "condition": "message == 'a'", "on_true": say("a")}), [("error", "no-reply")]),
        (bot(ANSWER | {"on_error": "ignore"}), [("error", "no-reply")]),
        (bot(say("{{ order }}"), ASK | {"store_to": "order"}, remember=["order"]), [("warning", "maybe-unset")]),
        (bot(say("a"), ASK | {"store_to": "order"}, remember=["ordre"]), [("error", "unknown-name")]),
        (bot(say("a"), remember=["message"]), [("error", "reserved-name")]),
        ({"name": "w", "nodes": [ANSWER | {"prompt": "a"}]}, [("warning", "no-chat")]),
        (bot(ANSWER | {"history": "all"}), [("error", "wrong-type")]),
        (ECHO | {"chat": "please"}, [("error", "wrong-type")]),
    ],
)
def test_the_checker_knows_chats(flow, found):
    assert [(each.severity, each.code) for each in dsl2graph.check(flow)] == found


def test_late_replies_do_not_push_turns_out_of_the_history(runner):
    flow = bot(
        {
            "id": "is_slow",
            "condition": "'slow' in message",
            "on_true": [APPROVE | {"prompt": "Go?"}, say("done")],
            "on_false": ANSWER | {"history": 2},
        }
    )
    for run in [runner.chat(flow, f"slow {number}", "ana") for number in range(5)]:
        runner.resume(run.id, True)
    assert seen(runner.chat(flow, "now", "ana")) == ["slow 3", "slow 4", "now"]


def test_a_late_append_does_not_bring_back_what_was_forgotten(runner):
    flow = bot(
        {
            "id": "forgets",
            "condition": "message == 'forget'",
            "on_true": {"id": "forget", "value": "{{ none }}", "store_to": "log"},
            "on_false": {"id": "log", "value": "{{ message }}", "append_to": "log"},
        },
        {"id": "is_slow", "condition": "message == 'slow'", "on_true": APPROVE | {"prompt": "Go?"}},
        say("ok"),
        remember=["log"],
    )
    _, slow, _ = (runner.chat(flow, message, "ana") for message in ("secret", "slow", "forget"))
    runner.resume(slow.id, True)
    assert runner.conversation("bot", "ana").remembered == {"log": ["slow"]}


def test_callers_who_are_cancelled_at_any_moment_free_the_conversation(runner):
    async def main():
        chance, busy = random.Random(1), await runner.abegin_turn(ECHO, "keeps the session open", "bob")
        for _ in range(10):
            tasks = [asyncio.create_task(runner.achat(COUNTER, "x", "ana")) for _ in range(4)]
            for task in chance.sample(tasks, 3):
                await asyncio.sleep(chance.random() / 100)
                task.cancel()
            await asyncio.wait_for(asyncio.wait(tasks), 30)
        await busy.close()

    runner.chat(COUNTER, "x", "ana")
    asyncio.run(main())
    replies = [reply for _, reply in said(runner)]
    assert len(replies) > 10 and replies == [str(number + 1) for number in range(len(replies))]
    assert runner.count("completed") == len(replies) and not runner.list("running")


def test_a_message_whose_place_in_line_is_lost_does_not_go_on_waiting(tmp_path):
    runner = Runner(path := tmp_path / "runs.db", Mirror())
    first = runner.begin_turn(ECHO, "0", "ana")
    with ThreadPoolExecutor(1) as thread, closing(sqlite3.connect(path, isolation_level=None)) as store:
        second = thread.submit(runner.chat, ECHO, "1", "ana")
        # As another process does, if this one loses its lock.
        while not store.execute("DELETE FROM dsl2graph_parts WHERE kind = 'ticket' AND name LIKE '%2'").rowcount:
            pass
        first.drive()
        with pytest.raises(dsl2graph.SetupError, match="send it again"):
            second.result()


def test_a_waiting_turn_ends_as_it_began_and_the_next_follows_the_edited_file(runner, tmp_path):
    (file := tmp_path / "bot.json").write_text(json.dumps(SHOP))
    runner.chat(file, "where?", "ana")
    file.write_text(json.dumps(bot(ANSWER | {"store_to": "topic"}, say("{{ topic }}"), remember=["topic"])))
    assert seen(runner.chat(file, "42", "ana")) == ["42 where?"]
    assert seen(runner.chat(file, "new", "ana")) == ["where?", "42", "new"]
    assert runner.conversation("bot", "ana").remembered.keys() == {"order", "topic"}


def test_a_message_answers_the_user_s_question_and_not_the_approval_beside_it(runner):
    both = {"id": "both", "branches": [APPROVE | {"prompt": "Go?"}, ASK | {"output_schema": "boolean"}]}
    flow = bot(both, say("{{ steps.approve.output }} {{ steps.ask.output }}"))
    first, second = (runner.chat(flow, "yes", "ana") for _ in range(2))
    assert (second.id, [each.step for each in second.questions]) == (first.id, ["approve"])
    assert runner.resume(first.id, False).reply == "false true"


def test_a_model_s_arguments_cannot_address_an_approval_to_the_user(server):
    sent = []

    @dsl2graph.tool(needs_approval=True)
    def send(to: str) -> None:
        """Send it."""
        sent.append(to)

    server.play(Reply(calls=[("send", '{"to": "user"}')]))
    runs = [Runner(tools=[send]).chat(bot(ANSWER | {"tools": ["send"]}), "yes", "ana") for _ in range(2)]
    assert [(run.status, run.reply) for run in runs] == [("waiting", None)] * 2 and not sent


@pytest.mark.parametrize("method", ["conversation", "delete_conversation", "conversations"])
def test_a_workflow_s_file_is_not_taken_for_its_id(runner, tmp_path, method):
    runner.chat(ECHO, "hi", "ana")
    with pytest.raises(InputError, match="`workflow` must be a workflow's id"):
        getattr(runner, method)(tmp_path / "bot.json", "ana")


@pytest.mark.parametrize("seed", range(3))
def test_random_conversations_follow_the_rules(database, seed):
    """A turn is kept here as its status and the messages that it took, each with its place in the order of all."""
    flow = bot(
        {"id": "count", "value": "{{ message }}", "append_to": "log"},
        {"id": "asks", "condition": "'ask' in message", "on_true": ASK | {"output_schema": "string"}},
        {"id": "waits", "condition": "'staff' in message", "on_true": APPROVE | {"prompt": "Go?"}},
        ANSWER | {"history": 3},
        remember=["log"],
    )
    chance, runner = random.Random(seed), Runner(database, Mirror())
    turns, logs = {"ana": {}, "bob": {}}, {"ana": [], "bob": []}

    def heard(user):
        kept = [
            turn
            for turn in turns[user].values()
            if turn["status"] not in ("failed", "cancelled") or turn.get("promised")
        ]
        return [text for _, text in sorted(each for turn in kept for each in turn["messages"])]

    def with_status(user, *statuses):
        return [id for id, turn in turns[user].items() if turn["status"] in statuses]

    for number in range(40):
        user, action = chance.choice([*turns]), chance.choice(["chat"] * 6 + ["answer"] * 2 + ["cancel"])
        if action == "cancel" and (ids := with_status(user, "ask", "staff")):
            turns[user][runner.cancel(chance.choice(ids)).id]["status"] = "cancelled"
            continue
        if action == "answer" and (ids := with_status(user, "staff")):
            run = runner.resume(chance.choice(ids), True)
        else:
            text = " ".join([str(number), *(word for word in ("ask", "staff", "fail") if chance.random() < 0.3)])
            run, asking = runner.chat(flow, text, "same name", user=user), with_status(user, "ask")
            assert [run.id] == asking if asking else run.id not in turns[user]
            new = {"text": text, "ahead": text.split()[1:], "messages": [], "history": heard(user)[-3:]}
            turns[user].setdefault(run.id, new)["messages"].append((number, text))
        turn = turns[user][run.id]
        turn["status"] = (turn["ahead"].pop(0) if turn["ahead"] else "completed").replace("fail", "failed")
        turn["promised"] = turn.get("promised") or turn["status"] == "staff"
        assert run.status == {"ask": "waiting", "staff": "waiting"}.get(turn["status"], turn["status"])
        if run.status == "completed":
            assert seen(run) == [*turn["history"], turn["text"]]
            logs[user].append(turn["text"])
        conversation = runner.conversation("bot", "same name", user)
        assert [each.message for each in conversation.exchanges if each.message] == heard(user)
        assert conversation.remembered.get("log", []) == logs[user]


def test_a_conversation_that_is_deleted_among_messages_starts_afresh(runner):
    def act(number):
        if number % 5 != 4:
            return runner.chat(COUNTER, "x", "ana").status
        with suppress(InputError):  # another has just deleted it
            runner.delete_conversation("bot", "ana")
        return None

    with ThreadPoolExecutor(6) as threads:
        assert set(threads.map(act, range(30))) == {"completed", None}
    last = int(runner.chat(COUNTER, "x", "ana").reply)
    assert [reply for _, reply in said(runner)] == [str(number + 1) for number in range(last)]
    assert runner.count() == last
