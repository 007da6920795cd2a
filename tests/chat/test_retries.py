"""A message that is sent again after its turn has failed."""

import pytest

import dsl2graph
from dsl2graph.runs.chat import retries

ASK = {"id": "ask", "type": "human", "to": "user", "prompt": "Which tea?"}
APPROVE = {"id": "approve", "type": "human", "meanwhile": "Please wait."}


class Shop:
    """A chat that pays for an order, and then prints a receipt, which may fail."""

    def __init__(self, *first, last=None, **options):
        self.paid = []
        self.is_broken = True

        def pay(what: str):
            self.paid.append(what)

        @dsl2graph.tool(read_only=True)
        def receipt():
            if self.is_broken:
                raise ValueError("no paper")
            return "Paid."

        paying = {"id": "pay", "tool": "pay", "params": {"what": "{{ message }}"}}
        last = last or {"id": "receipt", "tool": "receipt", "store_to": "reply"}
        greeting = {"id": "greet", "value": "Hello.", "store_to": "reply"}
        route = {"id": "route", "condition": "'order' in message", "on_true": [*first, paying, last]}
        self.workflow = {"name": "shop", "chat": True, "nodes": [greeting, route]}
        self.runner = dsl2graph.Runner(tools=[pay, receipt], **options)

    def say(self, text):
        return self.runner.chat(self.workflow, text, conversation="c")

    def messages(self):
        return [each.message for each in self.runner.conversation("shop", "c").exchanges if each.message]


@pytest.mark.parametrize("between", [[], ["hello?"]])
def test_the_same_message_goes_on_with_its_failed_turn(between, database):
    shop = Shop(database=database)
    failed = shop.say("order tea")
    assert shop.say("order tea").status == "failed"
    for text in between:
        shop.say(text)
    shop.is_broken = False
    again = shop.say("order tea")
    assert (again.id, again.reply, shop.paid) == (failed.id, "Paid.", ["order tea"])
    assert shop.messages() == [*between, "order tea"]
    assert shop.say("order tea").id != failed.id and len(shop.paid) == 2


@pytest.mark.parametrize("again", ["green", "order tea"])
def test_a_turn_that_failed_after_an_answer_goes_on_at_either_message(again):
    shop = Shop(ASK)
    shop.say("order tea")
    assert shop.say("green").status == "failed"
    shop.is_broken = False
    assert shop.say(again).reply == "Paid." and shop.paid == ["order tea"]
    assert shop.messages() == ["order tea", "green"]


def test_writing_again_after_an_apology_needs_no_second_approval():
    shop = Shop(APPROVE)
    assert shop.runner.resume(shop.say("order tea").id, "yes").status == "failed"
    shop.is_broken = False
    assert shop.say("order tea").reply == "Paid." and shop.paid == ["order tea"]
    assert shop.messages() == ["order tea"] * 2


def test_other_words_a_later_day_and_a_failure_on_purpose_start_a_new_turn(monkeypatch):
    shop = Shop()
    assert shop.say("order tea").id != shop.say("order jam").id
    refusing = Shop(last={"id": "refuse", "fail": "Declined."}, database=":memory:")
    assert refusing.say("order tea").id != refusing.say("order tea").id
    monkeypatch.setattr(retries, "RETRY_SECONDS", 0)
    shop.say("order tea")
    assert shop.paid == ["order tea", "order jam", "order tea"]
