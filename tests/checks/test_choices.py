"""Ignored answers, routes that set no output, and steps left blank."""

import pytest

import dsl2graph

ASK = {"id": "ask", "type": "human", "prompt": "Go?", "output_schema": "boolean", "store_to": "ok"}
NOTE = {"id": "note", "value": "Sorry", "store_to": "note"}


def write(name="save", content="Hi", **more):
    return {"id": name, "tool": "file.write", "params": {"path": "a.txt", "content": content}, **more}


def gate(**arms):
    return {"id": "gate", "condition": "ok", **arms}


def said(code, nodes, **more):
    problems = dsl2graph.check({"name": "t", "inputs": {"x": "string"}, "nodes": nodes, **more})
    assert [each for each in problems if each.severity == "error"] == []
    return [each.message for each in problems if each.code == code]


@pytest.mark.parametrize(
    "nodes",
    [
        [ASK, write()],
        [ASK, write(), gate(on_false="end")],
        [ASK, write("log", "{{ ok }}"), write(), gate(on_false="end")],
        [ASK, gate(on_false=NOTE), write()],
        [ASK, gate(on_true="save", on_false=[NOTE, "save"]), write()],
        [ASK, {"id": "each", "over": [1], "body": write()}],
        [{"id": "both", "branches": [ASK, NOTE]}, write(), gate(on_false="end")],
        [{"id": "ask", "prompt": "Go?", "options": ["是", "否"]}, write()],
        [ASK | {"output_schema": {"approved": "boolean", "why": "string"}}, write()],
        [ASK, {"id": "save", "prompt": "Save it", "tools": ["file.write"]}],
    ],
)
def test_a_side_effect_that_runs_whatever_the_answer(nodes):
    assert said("ignored-answer", nodes) == ["`save` runs whatever the answer to `ask`"]


@pytest.mark.parametrize(
    "nodes",
    [
        [write(), ASK],
        [ASK, gate(on_false="end"), write()],
        [ASK, gate(on_true=write()), write("log")],
        [NOTE, ASK, gate(on_false="note"), write()],
        [ASK, gate(on_false=NOTE), write(content="{{ note | default('') }}")],
        [ASK, write(content="{{ ok }}"), write("more")],
        [ASK, {"id": "line", "value": "It was {{ ok }}"}, write(content="{{ steps.line.output }}"), gate(on_true=NOTE)],
        [ASK | {"append_to": "answers"}, write()],
        [ASK, {"id": "look", "tool": "file.read", "params": {"path": "a.txt"}}],
        [{"id": "again", "until": "ok", "body": [write("draft"), ASK]}, write()],
        [{"id": "ask", "prompt": "Which?", "options": ["red", "blue"]}, write()],
    ],
)
def test_an_answer_that_is_heeded_passed_on_or_only_recorded(nodes):
    assert said("ignored-answer", nodes) == []


def answering(name):
    return {"id": name, "value": name, "store_to": "answer"}


@pytest.mark.parametrize("arm", [[], "end", NOTE])
def test_a_route_that_leaves_an_output_unset(arm):
    nodes = [{"id": "route", "switch": "x", "cases": {"a": answering("a"), "b": answering("b"), "c": arm}}]
    message = "the `case c` arm of `route` leaves the output `answer` unset"
    assert said("unset-output", nodes, outputs=["answer"]) == [message]
    assert said("unset-output", nodes, outputs={"answer": "{{ answer | default(null) }}"}) == []
    assert said("unset-output", [*nodes, answering("later")], outputs=["answer"]) == [message] * (arm == "end")


def test_a_condition_may_skip_an_output_or_choose_another():
    assert said("unset-output", [ASK, gate(on_false="end"), answering("a")], outputs=["answer"]) == []
    either = [ASK, gate(on_true=answering("a"), on_false=NOTE)]
    assert said("unset-output", either, outputs=["answer", "note"]) == []
    assert len(said("unset-output", either, outputs=["answer"])) == 1


@pytest.mark.parametrize(
    "keys",
    [
        {"prompt": " \n"},
        {"type": "human", "prompt": ""},
        {"condition": True},
        {"switch": "''", "cases": {"a": []}},
        {"switch": "x", "cases": {}},
        {"over": [], "body": NOTE},
    ],
)
def test_a_step_left_blank(keys):
    assert len(said("left-blank", [{"id": "new", **keys}])) == 1
