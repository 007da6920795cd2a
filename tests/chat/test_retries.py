"""A message that is sent again after its turn has failed."""

import subprocess
import sys
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import dsl2graph
from dsl2graph.runs.chat import retries
from tests.chat.graphs import THREAD, in_parent, texts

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
        self.tools = [pay, receipt]
        self.runner = dsl2graph.Runner(tools=self.tools, **options)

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


def test_spaces_around_the_message_do_not_make_it_another():
    shop = Shop()
    assert shop.say("order tea").id == shop.say("order tea \n").id and shop.paid == ["order tea"]


DYING = """
import os, sys
import dsl2graph

def pay():
    with open("paid", "a") as file:
        file.write("x")

@dsl2graph.tool(read_only=True)
def receipt():
    return os._exit(9) if sys.argv[2] == "dies" else "Paid."

nodes = [{"id": "pay", "tool": "pay"}, {"id": "receipt", "tool": "receipt", "store_to": "reply"}]
runner = dsl2graph.Runner(tools=[pay, receipt], database=sys.argv[1])
print(runner.chat({"name": "shop", "chat": True, "nodes": nodes}, "order tea", conversation="c").reply)
"""


def test_the_same_message_goes_on_with_its_killed_turn(database):
    Path("shop.py").write_text(DYING)
    assert subprocess.run([sys.executable, "shop.py", database, "dies"]).returncode == 9
    assert subprocess.check_output([sys.executable, "shop.py", database, "lives"], text=True) == "Paid.\n"
    assert Path("paid").read_text() == "x"
    exchanges = dsl2graph.Runner(database=database).conversation("shop", "c").exchanges
    assert [(each.message, each.reply) for each in exchanges] == [("order tea", "Paid.")]


@pytest.fixture(params=[None, in_parent], ids=["alone", "in a parent"])
def compiled(request):
    """Makes a function that says something to a shop as a compiled graph, and gives the reply or "failed"."""

    def compiled(shop):
        saver = InMemorySaver()
        graph = dsl2graph.compile(shop.workflow, tools=shop.tools, checkpointer=None if request.param else saver)
        graph = request.param(graph, saver) if request.param else graph

        def say(given):
            try:
                return texts(graph.invoke({"messages": [given]} if isinstance(given, str) else given, THREAD))[-1]
            except dsl2graph.StepError:
                return "failed"

        return say

    return compiled


@pytest.mark.parametrize(
    ("first", "moves", "again"),
    [
        ([], [], "order tea"),
        ([ASK], ["green"], "green"),
        ([ASK], ["green"], "order tea"),
        ([APPROVE], [Command(resume="yes")], "order tea"),
    ],
)
def test_a_compiled_chat_goes_on_with_its_failed_turn_too(compiled, first, moves, again):
    shop = Shop(*first)
    say = compiled(shop)
    assert [say(each) for each in ["order tea", *moves, again]][-2:] == ["failed"] * 2
    shop.is_broken = False
    assert say(again) == "Paid." and shop.paid == ["order tea"]
    assert [say(each) for each in ["order tea", *moves]][-1] == "Paid." and len(shop.paid) == 2


def test_a_compiled_chat_starts_a_new_turn_once_the_failed_one_is_done_or_was_meant_to_fail(compiled):
    shop = Shop()
    say = compiled(shop)
    assert [say("order jam"), say("order tea")] == ["failed"] * 2
    shop.is_broken = False
    assert [say(None), say("order tea")] == ["Paid."] * 2
    assert shop.paid == ["order jam", "order tea", "order tea"]
    refusing = Shop(last={"id": "refuse", "fail": "Declined."})
    say = compiled(refusing)
    assert [say("order tea"), say("order tea")] == ["failed"] * 2 and len(refusing.paid) == 2
