"""One message is one turn, however often it is sent."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from dsl2graph.runs.store import conversations
from dsl2graph.runs.store.conversations import Key
from tests.server.bots import bot, say, when
from tests.server.served import events_in
from tests.server.test_openai import Chat
from tests.waiting import until

PATH = "/workflows/bot/conversations"
PAY = {"id": "pay", "tool": "pay"}


def asking(step, prompt):
    return {"id": step, "type": "human", "to": "user", "prompt": prompt, "store_to": step}


def send(client, message, key, name="c", **headers):
    return client.post(
        f"{PATH}/{name}/messages", json={"message": message}, headers={"Idempotency-Key": key, **headers}
    )


def messages(client):
    return [each["message"] for each in client.get(f"{PATH}/c").json()["exchanges"]]


class Bank:
    def __init__(self):
        self.payments = 0
        self.asked = threading.Event()
        self.open = threading.Event()
        self.open.set()

    def pay(self) -> str:
        """Pay."""
        self.asked.set()
        assert self.open.wait(30)
        self.payments += 1
        return "paid"


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue("postgres") if request.param == "postgres" else None


def test_a_key_gives_its_first_turn_and_belongs_to_one_user_conversation_and_message(serve, bank):
    served = serve([bot(PAY, say("done"))], tools=[bank.pay])
    first = send(served.ana, "refund", "k").json()
    again = send(served.ana, "refund", "k").json()
    assert (again["id"], again["reply"], bank.payments) == (first["id"], "done", 1)
    token, run = events_in(send(served.ana, "refund", "k", Accept="text/event-stream"))
    assert (token[2]["text"], run[2]["id"]) == ("done", first["id"])
    assert send(served.ana, "another", "k").status_code == 409
    assert send(served.ana, "refund", "k" * 256).status_code == 422
    assert bank.payments == 1

    send(served.ana, "refund", "other key")
    send(served.ana, "refund", "k", name="other")
    send(served.bob, "refund", "k")
    assert bank.payments == 4


def test_sends_that_come_together_to_two_servers_and_wait_in_line_share_one_turn(serve, bank, database):
    servers = [serve([bot(PAY, say("{{ message }}"))], tools=[bank.pay], database=database) for _ in range(2)]
    bank.open.clear()
    with ThreadPoolExecutor(6) as pool:
        first = pool.submit(send, servers[0].ana, "one", "1")
        assert bank.asked.wait(30)
        others = [pool.submit(send, each.ana, *sent) for each in servers for sent in [("one", "1"), ("two", "2")]]
        bank.open.set()
        replies = [each.result().json()["reply"] for each in [first, *others]]
    assert replies == ["one", "one", "two", "one", "two"]
    assert (bank.payments, messages(servers[0].ana)) == (2, ["one", "two"])


def test_an_answer_that_is_sent_again_gets_its_own_reply_and_answers_nothing_else(serve, bank, database):
    steps = [asking("order", "Which?"), asking("sure", "Sure?"), PAY, say("{{ order }} {{ sure }}")]
    ana = serve([bot(*steps)], tools=[bank.pay], database=database).ana
    sent = [("refund", "1"), ("A7", "2"), ("yes", "3")]
    replies = ["Which?", "Sure?", "A7 yes"]
    for count in (1, 2, 3, 3):
        assert [send(ana, *each).json()["reply"] for each in sent[:count]] == replies[:count]
    assert (bank.payments, messages(ana)) == (1, ["refund", "A7", "yes"])
    assert [send(ana, *each).status_code for each in sent] == [200] * 3


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_an_openai_client_gets_the_same_question_again_after_it_has_answered(serve, stream):
    served = serve([bot(asking("order", "Which?"), asking("sure", "Sure?"), say("done"))])

    def reply_to(message, earlier):
        headers = {"Idempotency-Key": message, "X-Conversation": "c"}
        chat = Chat(served, stream, messages=earlier, extra_headers=headers)
        return chat(message), chat.messages

    transcript = []
    for message in ("refund", "A7", "yes"):
        _, transcript = reply_to(message, transcript)
        assert reply_to("refund", [])[0] == "Which?"
    assert [each["content"] for each in transcript] == ["refund", "Which?", "A7", "Sure?", "yes", "done"]


def test_a_question_is_given_again_without_waiting_for_the_work_on_its_answer(serve, bank):
    ana = serve([bot(asking("order", "Which?"), PAY, say("done"))], tools=[bank.pay]).ana
    send(ana, "refund", "1")
    bank.open.clear()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(send, ana, "A7", "2")
        assert bank.asked.wait(30)
        again = send(ana, "refund", "1")
        bank.open.set()
    assert (again.status_code, again.json()["reply"], again.json()["wake_at"]) == (200, "Which?", None)


def test_a_message_that_stands_in_line_answers_no_question_that_is_asked_meanwhile(serve, bank, database):
    steps = [when("refund", [PAY, asking("sure", "Sure?")]), say("{{ sure | default('no answer') }}")]
    served = serve([bot(*steps)], tools=[bank.pay], database=database)

    async def in_line():
        async with served.app.service.store.session() as session:
            return len(await session.read(lambda store: conversations.holders(store, Key("bot", "ana", "c"))))

    bank.open.clear()
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(send, served.ana, "refund", "1")
        assert bank.asked.wait(30)
        second = pool.submit(send, served.ana, "yes", "2")
        until(lambda: asyncio.run(in_line()) == 2)
        bank.open.set()
    third = send(served.ana, "really", "3")
    assert [each.json()["reply"] for each in (first.result(), second.result(), third)] == [
        "Sure?",
        "no answer",
        "really",
    ]


def test_a_failed_turn_is_given_again_and_not_run_again(serve, bank):
    def boom() -> str:
        """Fail."""
        raise ValueError("boom")

    steps = [PAY, when("refund", {"id": "boom", "tool": "boom"}), say("done")]
    ana = serve([bot(*steps)], tools=[bank.pay, boom]).ana
    first, again = (send(ana, "refund", "k").json() for _ in range(2))
    assert (again["id"], again["status"], bank.payments) == (first["id"], "failed", 1)


def test_a_message_that_comes_again_after_its_conversation_was_deleted_is_not_paid_again(serve, bank, database):
    ana = serve([bot(PAY, say("done"))], tools=[bank.pay], database=database).ana
    send(ana, "refund", "k")
    assert ana.delete(f"{PATH}/c").status_code == 204
    assert (send(ana, "refund", "k").status_code, bank.payments) == (409, 1)
    assert ana.get(f"{PATH}/c").status_code == 404
