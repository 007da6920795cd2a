"""What chat apps and proxies do to a conversation: chores, shared tokens, short transcripts, stops and retries."""

import asyncio
import json
import sqlite3
import threading
import time
from contextlib import closing
from hashlib import sha256

import httpx
import openai
import pytest

from dsl2graph.apps.cli import main
from dsl2graph.apps.server import matching, openai_wire, positions
from dsl2graph.runs.store import bookmarks, records
from dsl2graph.runs.store.conversations import Key
from tests.doubles import World
from tests.server.bots import COUNT, COUNTER, bot, say, when
from tests.server.served import TOKENS, answer
from tests.server.test_openai import ANSWER, APPROVE, Chat, client_of

ASK = {"id": "ask", "type": "human", "to": "user", "prompt": "Which order?", "store_to": "order"}
REFUNDS = bot(when("refund", ASK), say("{{ 'Refunded ' ~ order if order is defined else 'You said ' ~ message }}"))
NAMED = {"X-Conversation": "c"}
QUOTE = "\n### Chat History:\n<chat_history>\nUSER: 一杯茶\nASSISTANT: Done.\n</chat_history>"


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def system(text):
    return {"role": "system", "content": text}


def send(served, messages, headers=None, timeout=20, **body):
    headers = {"Authorization": f"Bearer {TOKENS['ana']}", **(headers or {})}
    body = {"model": "bot", "messages": messages, **body}
    return httpx.post(f"{served.url}/v1/chat/completions", json=body, headers=headers, timeout=timeout)


def reply_to(served, messages, headers=None, **body):
    return send(served, messages, headers, **body).json()["choices"][0]["message"]["content"]


class Till:
    """A tool that takes orders, and can be held up."""

    def __init__(self):
        self.orders = []
        self.is_open = threading.Event()
        self.is_open.set()

    def serve(self, serve, **options):
        def order(what: str):
            self.orders.append(what)
            self.is_open.wait(20)
            if what == "boom":
                raise ValueError(what)

        step = {"id": "order", "tool": "order", "params": {"what": "{{ message }}"}}
        shop = bot(COUNT, step, say("Order {{ n }} is {{ message }}"), chat={"remember": ["n"]})
        return serve([shop], tools=[order], **options)


def test_chores_run_nothing_and_answer_no_question(serve):
    served = serve([REFUNDS])
    chat = Chat(served, extra_headers=NAMED)
    assert chat("refund") == "Which order?"
    said = [user("一杯茶"), assistant("Done.")]
    search = "### Task:\nAnalyze the chat history to determine the necessity of a search."
    chores = [
        ([user(f'{search}\nUSER: hi\nASSISTANT: Hello\nUSER: a "b"\n</chat_history>')], r'{"queries": ["a \"b\""]}'),
        ([user(f"### Task:\nGenerate a concise title, please.{QUOTE}")], '{"title": "一杯茶"}'),
        ([user(f"### Task:\nGenerate 1-3 broad tags, please.{QUOTE}")], '{"tags": []}'),
        ([system("Be kind"), user(f"### Task:\nPredict 3-5 useful messages.{QUOTE}")], '{"follow_ups": []}'),
        (
            [system("总结给出的会话，将其总结为语言为中文的标题"), user('[{"role":"user","mainText":"一杯茶"}]')],
            "一杯茶",
        ),
        ([user("Provide a concise, 5-word-or-less title for the conversation.\nConversation:\nUser: tea")], "tea"),
        ([*said, user("使用四到五个字直接返回这句话的简要主题，不要语气词")], "一杯茶"),
        (
            [*said, system("简要总结一下对话内容，用作后续的上下文提示")],
            "The server keeps this conversation's history.",
        ),
    ]
    for messages, expected in chores:
        assert reply_to(served, messages, NAMED) == expected
    chunks = client_of(served).chat.completions.create(model="bot", messages=chores[0][0], stream=True)
    assert "".join(each.choices[0].delta.content or "" for each in chunks) == chores[0][1]
    assert chat("42") == "Refunded 42"
    assert len(served.ana.get("/runs").json()) == 1


def test_a_message_that_resembles_a_chore_is_a_turn(serve):
    served = serve([REFUNDS])
    for text in [
        "### Task:\nGenerate a concise title for my shop",
        f"Why do I see this?\n### Task:\nGenerate a concise title{QUOTE}",
        "Summarize the conversation into a title in French",
    ]:
        assert reply_to(served, [user(text)]) == f"You said {text}"


def test_passages_before_a_message_do_not_lose_the_conversation_or_spoil_an_answer(serve):
    served = serve([REFUNDS])
    passages = "### Task:\nRespond to the user query using the provided context.\n<context>\nTea\n</context>\n\n"
    first = reply_to(served, [user(f"{passages}hi")])
    assert first == f"You said {passages}hi"
    chat = Chat(served, messages=[user("hi"), assistant(first)])
    assert chat("refund") == "Which order?"
    assert chat(f"{passages}42") == "Refunded 42"
    assert len(served.ana.get("/conversations").json()) == 1


def test_customers_have_their_own_names_and_memories(serve):
    find = {"id": "find", "tool": "memory.search", "params": {"query": "address"}, "store_to": "found"}
    save = {"id": "save", "tool": "memory.save", "params": {"text": "{{ message }}"}}
    text = "{{ n }}: {{ found | map(attribute='text') | join }}"
    served = serve([bot(COUNT, find, save, say(text), chat={"remember": ["n"]})])
    own = send(served, [user("address Elm")], NAMED, user="cy").headers["x-conversation"]
    assert reply_to(served, [user("hi")], user="cy") == "1: address Elm"
    assert reply_to(served, [user("hi")], NAMED, user="di") == "1: "
    assert reply_to(served, [user("hi")], {"X-Conversation": own}, user="di") == "1: "
    assert reply_to(served, [user("hi")], NAMED) == "1: "
    assert reply_to(served, [user("hi")], NAMED | {"X-OpenWebUI-User-Id": "ed"}) == "1: "
    assert reply_to(served, [user("hi")], NAMED, user="cy") == "2: address Elm"
    assert reply_to(served, [user("hi")], {"X-Conversation": own}, user="cy") == "3: address Elm"


@pytest.mark.parametrize("headers", [{}, NAMED])
def test_a_conversation_of_format_2_goes_on_for_its_customer_alone(serve, headers):
    served = serve([COUNTER], tools=World().tools)
    served.ana.post("/workflows/bot/conversations/c/messages", json={"message": "hi"})
    mark = sha256(b'[["bot","ana","cy"],["hi","turn 1"]]').hexdigest()
    parts = {
        (Key("bot", "ana", "c").id, bookmarks.BOOKMARK, "1"): json.dumps([mark, 1, None]).encode(),
        (f"transcript {mark}", bookmarks.ENTRY, "1"): b"c",
    }

    async def store_them():
        async with served.app.service.store.session() as session:
            await session.write(lambda store: records.change_parts(store, parts))

    asyncio.run(store_them())
    held = [user("hi"), assistant("turn 1")]
    assert Chat(served, messages=held, user="di", extra_headers=headers)("more") == "turn 1"
    chat = Chat(served, messages=held, user="cy", extra_headers=headers)
    assert [chat("more"), chat("more")] == ["turn 2", "turn 3"]
    assert reply_to(served, [user("more")], NAMED, user="cy") == "turn 4"


def test_a_transcript_that_fits_two_conversations_gets_neither(serve):
    served = serve([COUNTER], tools=World().tools)
    chats = [Chat(served), Chat(served)]
    assert [chat("hi") for chat in chats] == ["turn 1"] * 2
    assert [chat("more") for chat in chats] == ["turn 1"] * 2


def test_regenerating_does_not_lead_into_a_strangers_conversation(serve, monkeypatch):
    served = serve([COUNTER], tools=World().tools)
    own, stranger = Chat(served), Chat(served)
    own("hi"), own("more"), stranger("hi")
    again = Chat(served, messages=own.messages[:2])
    again("more")
    assert again.conversation != stranger.conversation
    monkeypatch.setattr(matching, "RIVAL_SECONDS", 0)
    assert stranger("more") == "turn 2"


@pytest.mark.parametrize("window", [3, 4, 7])
def test_a_shortened_transcript_goes_on_even_if_it_repeats_itself(serve, window):
    served = serve([REFUNDS])
    chat = Chat(served)
    for text in ["yes"] * 6 + ["refund", "42"]:
        chat.messages = chat.messages[1 - window :]
        reply = chat(text)
    assert reply == "Refunded 42"
    assert len(served.ana.get("/conversations").json()) == 1 and len(served.ana.get("/runs").json()) == 7


@pytest.mark.parametrize(
    ("kept", "late"),
    [
        ([user("tea"), assistant("Order 2")], ""),
        ([user("tea"), assistant("")], "Order 2 is tea\n\n"),
        ([user("tea")], "Order 2 is tea\n\n"),
        ([], "Order 2 is tea\n\n"),
    ],
)
def test_a_dropped_stream_keeps_the_conversation(serve, database, kept, late):
    till = Till()
    served = till.serve(serve, database=database)
    chat = Chat(served)
    chat("jam")
    till.is_open.clear()
    chat.client.chat.completions.create(model="bot", messages=[*chat.messages, user("tea")], stream=True).close()
    served.ana.get("/runs")  # by its answer, the server has seen the stream close
    till.is_open.set()
    chat.messages += kept
    assert [chat("bun"), chat("egg")] == [f"{late}Order 3 is bun", "Order 4 is egg"]
    assert till.orders == ["jam", "tea", "bun", "egg"]


def test_a_stop_after_the_server_has_sent_it_all_keeps_the_conversation(serve):
    served = Till().serve(serve)
    Chat(served)("jam")
    assert reply_to(served, [user("jam"), assistant("Not so"), user("tea")]) == "Order 1 is tea"
    assert reply_to(served, [user("jam"), user("tea")]) == "Order 1 is jam\n\ntea"
    assert reply_to(served, [user("jam"), assistant("Order"), user("bun")]) == "Order 2 is bun"


@pytest.mark.parametrize("headers", [{}, NAMED])
def test_regenerating_repeats_no_side_effect(serve, headers):
    till = Till()
    chat = Chat(till.serve(serve), extra_headers=headers)
    chat("jam"), chat("tea")
    for _ in range(2):
        del chat.messages[-2:]
        assert chat("tea") == "Order 2 is tea"
    assert chat("tea") == "Order 3 is tea" and till.orders == ["jam", "tea", "tea"]


TITLE = [user(f"### Task:\nGenerate a concise title, please.{QUOTE}")]


@pytest.mark.parametrize("customer", [{}, {"user": "cy"}])
@pytest.mark.parametrize("kept", [0, 2], ids=["the first", "an older one"])
def test_regenerating_an_earlier_message_in_a_chat_app_asks_before_it_repeats_a_side_effect(
    serve, database, kept, customer
):
    till = Till()
    served = till.serve(serve, database=database)
    chat = Chat(served, **customer)
    said = ["jam", "tea", "bun"]
    for text in said:
        chat(text)
        chat.client.chat.completions.create(model="bot", messages=TITLE)
    again = Chat(served, messages=chat.messages[:kept], **customer)
    text = said[kept // 2]
    assert "once more" in again(text) and till.orders == said
    assert again(text) == f"Order 1 is {text}" and chat("egg") == "Order 4 is egg"
    del again.messages[-2:]
    assert "once more" in again(text)
    assert reply_to(served, [user("jam")], **customer) == "Order 1 is jam"  # a program with the same token


def test_regenerating_asks_however_long_ago_the_message_was(serve, monkeypatch):
    till = Till()
    served = till.serve(serve)
    reply_to(served, TITLE)
    messages = []
    for number in range(25):
        messages.append(user(f"tea {number}"))
        messages.append(assistant(reply_to(served, messages)))
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 30 * 24 * 3600)
    assert all("once more" in reply_to(served, messages[:kept]) for kept in (1, 3)) and len(till.orders) == 25


def test_regenerating_an_older_message_asks_in_an_app_that_sends_no_chores(serve):
    till = Till()
    served = till.serve(serve)
    chat = Chat(served)
    chat("jam"), chat("tea"), chat("bun")
    assert "once more" in send(served, chat.messages[:3], stream=True).text and len(till.orders) == 3


def test_regenerating_a_first_message_asks_in_a_browser(serve):
    till = Till()
    served = till.serve(serve)
    replies = [reply_to(served, [user("tea")], {"User-Agent": "Mozilla/5.0"}) for _ in range(2)]
    assert "once more" in replies[1] and till.orders == ["tea"]


def test_regenerating_a_first_message_that_failed_asks_too(serve):
    till = Till()
    served = till.serve(serve)
    reply_to(served, TITLE)
    assert send(served, [user("boom")]).status_code == 424
    assert "once more" in reply_to(served, [user("boom")]) and till.orders == ["boom"]


def test_a_first_message_that_keeps_failing_stays_in_its_conversation(serve):
    till = Till()
    served = till.serve(serve)
    for times in (1, 2, 3, 4):
        assert send(served, [user("boom")] * times).status_code == 424
    assert len(served.ana.get("/runs").json()) == 1 and set(till.orders) == {"boom"}


def test_a_client_that_keeps_an_error_as_the_reply_stays_in_its_conversation(serve):
    served = Till().serve(serve)
    chat = Chat(served)
    chat("jam")
    chat.messages.append(user("boom"))
    chat.messages.append(assistant(f"Error: {send(served, chat.messages).json()['error']['message']}"))
    assert chat("tea") == "Order 2 is tea"


def test_a_customer_who_sends_a_failed_first_message_again_goes_on_with_its_turn(serve):
    served = Till().serve(serve)
    for customer in ("cy", "cy", "di"):
        assert send(served, [user("boom")], user=customer).status_code == 424
    assert len(served.ana.get("/runs").json()) == 2


def test_a_failed_message_that_fits_two_conversations_is_not_taken_again_unasked(serve):
    till = Till()
    served = till.serve(serve)
    for _ in range(2):
        send(served, [user("boom")])
    reply_to(served, TITLE)
    assert "once more" in reply_to(served, [user("boom"), user("hello?")]) and till.orders == ["boom"] * 2


def test_pruning_does_not_make_a_harmless_opening_one_to_confirm(serve, database):
    def order():
        pass

    served = serve([bot(when("tea", {"id": "order", "tool": "order"}), say("Hello"))], tools=[order], database=database)
    reply_to(served, TITLE)
    for text in ("hi", "tea"):
        reply_to(served, [user(text)])
    assert main(["runs", "--delete", "--older-than", "0", "--database", database]) == 0
    assert reply_to(served, [user("hi")]) == "Hello"
    assert "once more" in reply_to(served, [user("tea")])


def test_deleting_a_conversation_leaves_no_digest_of_a_message_to_confirm(serve):
    served = Till().serve(serve, database="runs.db")
    reply_to(served, TITLE)

    def parts():
        with closing(sqlite3.connect("runs.db")) as store:
            return store.execute(
                "SELECT * FROM dsl2graph_parts WHERE kind NOT IN ('setup', 'inputs', 'outputs')"
            ).fetchall()

    before = parts()
    name = send(served, [user("tea")]).headers["x-conversation"]
    assert "once more" in reply_to(served, [user("tea")])
    served.ana.delete(f"/workflows/bot/conversations/{name}")
    assert parts() == before


def test_an_opening_with_no_side_effect_is_taken_at_once_in_a_chat_app(serve):
    served = serve([REFUNDS])
    reply_to(served, TITLE)
    assert [reply_to(served, [user(text)]) for text in ["hi", "refund"] * 2] == ["You said hi", "Which order?"] * 2


@pytest.mark.parametrize("is_named", [False, True])
def test_people_whom_open_webui_does_not_name_share_no_memories(serve, is_named):
    find = {"id": "find", "tool": "memory.search", "params": {"query": "address"}, "store_to": "found"}
    save = {"id": "save", "tool": "memory.save", "params": {"text": "{{ message }}"}}
    served = serve([bot(find, save, say("Found {{ found | map(attribute='text') | join }}"))])
    first, second, third = (Chat(served, extra_headers={"X-Conversation": name} if is_named else {}) for name in "abc")
    first("address Oak")
    first.client.chat.completions.create(model="bot", messages=TITLE)
    assert [second("address Elm"), second("Where?")] == ["Found ", "Found address Elm"]
    assert [first("And mine?"), third("hi")] == ["Found "] * 2


def test_a_question_that_has_not_reached_the_client_is_not_answered(serve):
    served = serve([bot(when("refund", [APPROVE, ASK]), say("{{ order | default(message) }} is done"))])
    chat = Chat(served)
    chat("refund")
    answer(served.mia, served.ana.get("/runs?status=waiting").json()[0], True)
    assert [chat("Hello?"), chat("42")] == ["Which order?", "42 is done"]


def test_a_question_that_has_not_reached_the_client_can_be_cancelled(serve):
    served = serve([bot(when("refund", [APPROVE, ASK]), say("{{ order | default(message) }} is done"))])
    chat = Chat(served)
    chat("refund")
    answer(served.mia, served.ana.get("/runs?status=waiting").json()[0], True)
    assert "dropped" in chat("/cancel") and chat("bye") == "bye is done"


def test_a_question_that_was_asked_twice_takes_only_one_answer(serve, monkeypatch):
    served = serve([REFUNDS])
    chat = Chat(served)
    chat("hi")
    with monkeypatch.context() as patch:  # the client leaves before the reply
        patch.setattr(positions.ClientPosition, "advance", lambda *_: asyncio.sleep(0))
        chat("refund")
    del chat.messages[-1:]
    assert chat("refund").endswith("Which order?")
    assert [chat("42"), chat("thanks")] == ["Refunded 42", "You said thanks"]


def test_regenerating_a_question_does_not_answer_it(serve):
    chat = Chat(serve([REFUNDS]))
    chat("hi"), chat("refund")
    del chat.messages[-2:]
    assert [chat("refund"), chat("42")] == ["Which order?", "Refunded 42"]


def test_a_workflow_that_only_talks_writes_a_new_reply(server, serve):
    server.play("Hello", "Red", "Blue")
    served = serve([bot(ANSWER)])
    chat = Chat(served)
    chat("hi"), chat("A colour?")
    del chat.messages[-2:]
    assert chat("A colour?") == "Blue" and len(served.ana.get("/conversations").json()) == 1


@pytest.mark.parametrize("headers", [{}, NAMED])
def test_the_same_examples_before_the_same_message_are_two_turns(serve, headers):
    till = Till()
    served = till.serve(serve)
    for _ in range(2):
        send(served, [user("example"), assistant("Like so"), user("tea")], headers)
    assert till.orders == ["tea", "tea"]


def test_a_key_joins_its_turn_and_moves_nobody(serve, database):
    till = Till()
    served = till.serve(serve, database=database)
    key = {"Idempotency-Key": "k"}
    assert [reply_to(served, [user("jam")], key) for _ in range(2)] == ["Order 1 is jam"] * 2
    chat = Chat(served, messages=[user("jam"), assistant("Order 1 is jam")])
    assert chat("tea") == "Order 2 is tea"
    assert send(served, [user("jam")], key).headers["x-conversation"] == chat.conversation
    assert send(served, [user("bun")], key).status_code == 409
    assert chat("egg") == "Order 3 is egg"
    send(served, [user("jam")], key, user="cy")
    assert till.orders == ["jam", "tea", "egg", "jam"]


@pytest.mark.parametrize("headers", [{}, NAMED])
def test_a_retry_joins_only_a_turn_whose_reply_was_not_delivered(serve, headers):
    till = Till()
    served = till.serve(serve)
    retry = headers | {"x-stainless-retry-count": "1"}
    till.is_open.clear()
    with pytest.raises(httpx.ReadTimeout):
        send(served, [user("yes")], headers, timeout=0.5)
    till.is_open.set()
    assert reply_to(served, [user("yes")], retry, user="cy") == "Order 1 is yes"
    assert reply_to(served, [user("yes")], retry) == "Order 1 is yes" and len(till.orders) == 2
    send(served, [user("yes")], retry)
    assert len(till.orders) == 3


@pytest.mark.parametrize("message", ["tea", "boom"])
def test_a_slow_whole_reply_is_never_silent(serve, monkeypatch, message):
    monkeypatch.setattr(openai_wire, "SILENT_SECONDS", 0.01)
    till = Till()
    create = client_of(till.serve(serve)).chat.completions.with_streaming_response.create
    till.is_open.clear()
    with create(model="bot", messages=[user(message)]) as response:  # it starts while the turn is held up
        till.is_open.set()
        completion = response.parse()
    if message == "tea":
        assert completion.choices[0].message.content == "Order 1 is tea"
    else:
        [choice] = completion.choices
        assert (choice.finish_reason, choice.message.content) == ("error", None)
        assert "stopped at step `order`" in choice.message.refusal == completion.error["message"]
    assert till.orders == [message]


def test_a_slow_failure_has_the_form_that_each_client_knows(serve, monkeypatch):
    monkeypatch.setattr(openai_wire, "SILENT_SECONDS", 0)
    served = Till().serve(serve)
    assert send(served, [user("boom")]).json().keys() == {"error"}
    response = client_of(served).responses.create(model="bot", input="boom")
    assert (response.status, response.output_text, response.error.code) == ("failed", "", "server_error")


def test_a_failed_turn_has_a_status_that_no_client_retries(serve):
    assert send(Till().serve(serve), [user("boom")]).status_code == 424


@pytest.mark.parametrize("message", ["edited", "more"])
@pytest.mark.parametrize("stranger_says", [[], ["more"]])
def test_going_back_does_not_lead_into_a_strangers_account(serve, message, stranger_says):
    keep = {"id": "keep", "value": "{{ login or account | default('nobody') }}", "store_to": "account"}
    accounts = bot(keep, say("{{ 'Hello' if message == 'hi' else account }}"), chat={"remember": ["account"]})
    served = serve([accounts | {"inputs": {"login": {"type": "string", "required": False}}}])

    def signed_in(login):
        reply = reply_to(served, [user("hi")], inputs={"login": login})
        return Chat(served, messages=[user("hi"), assistant(reply)])

    own = signed_in("cy")
    assert [own("more"), own("again")] == ["cy", "cy"]
    stranger = signed_in("di")
    assert "cy" not in [stranger(text) for text in stranger_says]
    assert Chat(served, messages=own.messages[:2])(message) == "nobody"


def test_the_same_opening_works_for_one_person_after_another(serve):
    served = serve([REFUNDS])
    for order in "12":
        chat = Chat(served)
        assert [chat("refund"), chat(order), chat("bye")] == ["Which order?", f"Refunded {order}", "You said bye"]


def test_a_failed_message_that_the_client_keeps_is_not_taken_again(serve):
    till = Till()
    chat = Chat(till.serve(serve))
    chat("jam")
    with pytest.raises(openai.APIError):
        chat("boom")
    chat.messages.append(user("boom"))
    assert chat("tea") == "Order 2 is tea"


@pytest.mark.parametrize("meanwhile", [{}, {"meanwhile": "We will reply."}])
def test_word_of_a_cancelled_wait_comes_once_as_a_late_reply(serve, meanwhile):
    served = serve([bot(when("refund", APPROVE | meanwhile), say("Done: {{ message }}"))])
    chat = Chat(served)
    chat("refund")
    [waiting] = served.ana.get("/runs?status=waiting").json()
    assert served.ana.post(f"/runs/{waiting['id']}/cancel").is_success
    word, reply = chat("a").split("\n\n")
    assert word and reply == "Done: a" and chat("b") == "Done: b"
