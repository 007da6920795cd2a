"""A run that is simulated only because no model is set leaves real files alone."""

from pathlib import Path

import pytest

import dsl2graph
from dsl2graph import Runner, StepError
from dsl2graph.apps.cli import main

WRITES = [
    ("file.write", {"path": "report.csv", "content": "{{ text }}"}),
    ("file.write", {"path": "report.csv", "content": "{{ text }}", "append": True}),
    ("table.write", {"path": "report.csv", "rows": [{"text": "{{ text }}"}]}),
]


@pytest.fixture(autouse=True)
def report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path("report.csv")


def flow(tool, params, *between):
    ask = {"id": "ask", "prompt": "Report", "store_to": "text"}
    return {"name": "w", "nodes": [ask, *between, {"id": "save", "tool": tool, "params": params}]}


@pytest.mark.parametrize("write", WRITES)
def test_it_changes_a_file_only_while_that_is_wholly_simulated(write, report):
    dsl2graph.compile(flow(*write), model="offline").invoke({})
    graph = dsl2graph.compile(flow(*write))
    graph.invoke({}), graph.invoke({})
    report.write_text("real")
    with pytest.raises(StepError, match=r"no model is set.*`report.csv`"):
        graph.invoke({})
    assert report.read_text() == "real"


def test_a_real_file_that_an_offline_run_added_to_is_still_real(report):
    report.write_text("real")
    assert Runner(model="offline").start(flow(*WRITES[1])).status == "completed"
    assert Runner().start(flow(*WRITES[0])).status == "failed"
    assert report.read_text().startswith("real[simulated")


def test_a_resume_does_not_make_it_a_choice(report):
    report.write_text("real")
    run = Runner().start(flow(*WRITES[0], {"id": "check", "type": "human", "prompt": "Save?"}))
    assert "no model is set" in Runner().resume(run.id, "yes").error
    assert report.read_text() == "real"


def test_passes_that_append_at_once_all_arrive(report):
    workflow = flow(*WRITES[1])
    loop = {"id": "each", "over": list(range(20)), "concurrency": 8, "body": workflow["nodes"]}
    dsl2graph.compile(workflow | {"nodes": [loop]}).invoke({})
    assert report.read_text().count("[simulated") == 20


def test_a_newcomer_runs_a_template_twice():
    assert main(["new", "daily_report", "."]) == 0
    assert [main(["run", "daily_report.yaml"]) for _ in range(2)] == [0, 0]
