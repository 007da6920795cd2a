"""Workflows with their right results, from tests/cases/, through invoke and ainvoke, with and without the optimiser.

A case has a `workflow`, and may have `inputs`, `replies` (text in a prompt -> reply; otherwise the model echoes) and
`answers` (prompt -> answer, or a list to give in turn). It expects any of: `outputs`; `notes`, the values given to
the `note` tool, or `noted` in any order; `fails`, a step; `refuses`, text in the InputError; `problems`, all that
`check` reports, as [severity, line, text].
"""

from collections import Counter
from pathlib import Path

import pytest
import yaml
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import dsl2graph
from tests.doubles import EchoModel, World

FILES = sorted((Path(__file__).parent / "cases").glob("*.yaml"))
CASES = [case for path in FILES for case in yaml.safe_load(path.read_text(encoding="utf-8"))]
OUTCOMES = ("outputs", "notes", "noted", "fails", "refuses")


def cases_with(*keys):
    chosen = [case for case in CASES if case.keys() & set(keys)]
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case["case"])


def run(case, world, call, optimize):
    graph = dsl2graph.compile(
        dsl2graph.loads(case["workflow"]),
        model=EchoModel(replies=case.get("replies", {})),
        tools=world.tools,
        checkpointer=InMemorySaver() if "answers" in case else None,
        optimize=optimize,
    )
    given, asked = case.get("inputs", {}), Counter()
    while "__interrupt__" in (result := call(graph, "invoke", given, {"configurable": {"thread_id": "case"}})):
        question = result["__interrupt__"][-1]
        answers = case["answers"][prompt := question.value["prompt"]]
        given = Command(resume={question.id: answers[asked[prompt]] if isinstance(answers, list) else answers})
        asked[prompt] += 1
    return result


@pytest.mark.parametrize("optimize", [True, False], ids=["optimised", "plain"])
@cases_with(*OUTCOMES)
def test_run(case, call, optimize):
    world = World()
    if "fails" in case:
        with pytest.raises(dsl2graph.StepError) as failure:
            run(case, world, call, optimize)
        assert failure.value.step == case["fails"]
    elif "refuses" in case:
        with pytest.raises(dsl2graph.InputError) as refusal:
            run(case, world, call, optimize)
        assert case["refuses"] in str(refusal.value)
    else:
        outputs = run(case, world, call, optimize)
        assert outputs == case.get("outputs", outputs)
    assert world.notes == case.get("notes", world.notes)
    assert sorted(world.notes, key=repr) == sorted(case.get("noted", world.notes), key=repr)


@cases_with("problems")
def test_check(case, tmp_path):
    (path := tmp_path / "case.yaml").write_text(case["workflow"], encoding="utf-8")
    found = dsl2graph.check(path, tools=World().tools)
    assert sorted((each.severity, each.line) for each in found) == sorted(tuple(each[:2]) for each in case["problems"])
    for _, line, text in case["problems"]:
        assert any(each.line == line and text in f"{each.message} {each.hint}" for each in found)
