"""On random workflows, the checker's verdict on unset names agrees with what runs do."""

import itertools
import random

import pytest

import dsl2graph

ROUNDS = 250
INPUTS = [{"p": p, "q": q, "xs": [1, 2] if p == q else []} for p, q in itertools.product([True, False], repeat=2)]


def steps(dice, ids, depth, in_loop=False):
    made = []
    for _ in range(dice.randint(1, 3)):
        step, name = {"id": f"s{next(ids)}"}, dice.choice("ab")
        kind = dice.choice(
            ["store", "store", "store", "read", "fail", *["condition", "loop", "parallel"] * bool(depth)]
        )
        if kind == "store":
            step |= {"value": 1, "store_to": name}
        elif kind == "read":
            step |= {"value": f"{{{{ {name} }}}}"}
        elif kind == "fail":
            handler = dice.choice(["ignore", steps(dice, ids, 0)])
            step |= {"transform_expr": "1 // (0 if p else 1)", "store_to": name, "on_error": handler}
        elif kind == "condition":
            leave = dice.choice([[], [], ["break"], ["continue"]] if in_loop else [[], [], ["end"]])
            step |= {"condition": dice.choice(["p", "q", f"{name} is defined", f"{name} is undefined"])}
            step |= {"on_true": steps(dice, ids, depth - 1, in_loop) + leave}
            step |= {"on_false": dice.choice([[], steps(dice, ids, depth - 1, in_loop)])}
        elif kind == "loop":
            step |= dice.choice(
                [{"over": "xs"}, {"over": [1, 2]}, {"until": "index > 0"}, {"while": "q and index < 2"}]
            )
            step |= {"body": steps(dice, ids, depth - 1, True)}
        else:
            step |= {"branches": [steps(dice, ids, depth - 1) for _ in range(2)]}
        made.append(step)
    return made


def test_a_workflow_with_no_warning_of_an_unset_name_never_meets_one():
    dice, ran = random.Random(1), 0
    for _ in range(ROUNDS):
        nodes = [*steps(dice, itertools.count(), 2), {"id": "last", "value": "{{ a }}"}]
        workflow = {"name": "t", "inputs": {"p": "boolean", "q": "boolean", "xs": "array"}, "nodes": nodes}
        if any(each.severity == "error" or each.code == "maybe-unset" for each in dsl2graph.check(workflow)):
            continue
        graph, ran = dsl2graph.compile(workflow), ran + 1
        for inputs in INPUTS:
            graph.invoke(inputs)
    assert ran > ROUNDS / 10


KIND = {"enum": ["a", "b"]}


@pytest.mark.parametrize(
    ("field", "more", "value", "cases", "codes"),
    [
        (KIND, {}, "answer.kind", ["a", "b"], set()),
        ("boolean", {}, "answer.kind", ["True", "false"], set()),
        ("integer", {}, "answer.kind > 1", ["true", "false"], set()),
        (KIND, {"on_error": "ignore"}, "steps.ask.ok", ["true", "false"], set()),
        (KIND | {"required": False}, {}, "answer.kind", ["a", "b", "null"], set()),
        (KIND | {"required": False}, {}, "answer.kind", ["a", "b"], {"maybe-unset"}),
        (KIND, {"on_error": "ignore"}, "answer.kind", ["a", "b"], {"maybe-unset", "maybe-null"}),
        (KIND, {}, "answer.kind", ["a"], {"maybe-unset", "missing-case"}),
        ("string", {}, "answer.kind", ["a", "b"], {"maybe-unset"}),
    ],
)
def test_a_name_is_set_after_a_switch_that_sets_it_for_every_value(field, more, value, cases, codes):
    nodes = [
        {"id": "ask", "prompt": "Sort", "output_schema": {"kind": field}, "store_to": "answer"} | more,
        {"id": "route", "switch": value, "cases": {case: {"id": case, "value": 1, "store_to": "x"} for case in cases}},
        {"id": "use", "value": "{{ x }}"},
    ]
    assert {each.code for each in dsl2graph.check({"name": "t", "nodes": nodes})} == codes


def test_such_a_switch_hides_no_name_that_one_case_leaves_unset():
    cases = {"a": {"id": "a", "value": 1, "store_to": "x"}, "b": []}
    nodes = [{"id": "route", "switch": "kind", "cases": cases}, {"id": "use", "value": "{{ x }}"}]
    assert [each.code for each in dsl2graph.check({"name": "t", "inputs": {"kind": KIND}, "nodes": nodes})] == [
        "maybe-unset"
    ]
