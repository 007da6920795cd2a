"""The files that a run offers to people: a question's `attach`, and `file_outputs`."""

import json
from pathlib import Path

import pytest

import dsl2graph
from dsl2graph.apps.cli import main

WRITE = {"id": "w", "tool": "file.write", "params": {"path": "{{ text }}.txt", "content": "{{ text }}"}}
ASK = {"id": "ask", "type": "human", "attach": ["{{ report }}"]}
STORED = WRITE | {"store_to": "report"}


def flow(*nodes, **keys):
    return {"name": "w", "inputs": ["text"], "nodes": list(nodes), **keys}


REPORT = flow(STORED, outputs=["report"], file_outputs=["report"])


def test_an_output_outlasts_the_workspace_s_file():
    runner = dsl2graph.Runner()
    run = runner.start(REPORT, {"text": "茶"})
    Path("茶.txt").write_text("changed")
    for seen in (run, dsl2graph.Runner().get(run.id), runner.list()[0]):
        assert seen.read_file(seen.outputs["report"]) == "茶".encode()
        assert [(each["name"], each["size"]) for each in seen.output_files["report"]] == [("茶.txt", 3)]
    assert run.save_files(".") == run.save_files(".") == [Path("茶 (2).txt")]
    assert Path("茶.txt").read_text() == "changed"
    assert 'download="茶.txt"' in run._repr_mimebundle_()["text/html"]
    runner.delete(run.id)
    with pytest.raises(dsl2graph.InputError):
        run.read_file(run.outputs["report"])


@pytest.mark.parametrize("name", ["report.txt", "REPORT"])
def test_a_run_offers_what_its_own_tool_wrote_though_the_call_does_not_name_the_file(name):
    def write(text: str):
        Path(name).write_text(text)

    steps = {"id": "w", "tool": "write", "params": {"text": "{{ text }}"}}, {"id": "ask", "type": "human"}
    workflow = flow(*steps, outputs={"report": name}, file_outputs=["report"])
    runner = dsl2graph.Runner(tools=[write])
    first = runner.start(workflow, {"text": "Ana's"})
    runner.start(workflow, {"text": "Bo's"})
    first = runner.resume(first.id, "yes")
    assert first.read_file(first.outputs["report"]) == b"Ana's"


def test_a_question_keeps_what_was_shown_through_a_resume():
    run = dsl2graph.Runner().start(flow(STORED, ASK), {"text": "a"})
    (file,) = run.questions[0].files
    Path("a.txt").unlink()
    assert dsl2graph.Runner().get(run.id).read_file(file["file"]) == b"a"
    run = dsl2graph.Runner().resume(run.id, "fine")
    assert run.status == "completed" and run.history[-1].attachments == [file["file"]]


def test_a_sub_workflow_s_file_is_copied_as_that_ends():
    write = STORED | {"params": {"path": "same.txt", "content": "{{ text }}"}}
    Path("sub.json").write_text(json.dumps(REPORT | {"nodes": [write]}))
    calls = [{"id": each, "workflow": "sub.json", "params": {"text": each}} for each in "ab"]
    outputs = {"all": ["{{ steps.a.output.report }}", None, "{{ steps.b.output.report }}"], "none": None}
    Path("top.json").write_text(
        json.dumps({"name": "top", "nodes": calls, "outputs": outputs, "file_outputs": [*outputs]})
    )
    run = dsl2graph.Runner().start("top.json")
    assert [run.read_file(each) for each in run.outputs["all"]] == [b"a", b"b"] and run.outputs["none"] is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gone.txt", "no file"),
        (".env", "secrets"),
        ("../a", "outside"),
        (".", "folder"),
        (f"file:{'0' * 32}/a", "another run"),
    ],
)
@pytest.mark.parametrize(
    "workflow",
    [flow({"id": "a", "value": 1}, outputs=["text"], file_outputs=["text"]), flow(ASK | {"attach": "{{ text }}"})],
)
def test_what_is_no_file_fails_the_run(workflow, text, cause):
    run = dsl2graph.Runner().start(workflow, {"text": text})
    assert run.status == "failed" and cause in run.error


def test_a_dry_run_and_a_plain_graph_give_paths():
    assert dsl2graph.compile(REPORT).invoke({"text": "a"}) == {"report": "a.txt"}
    workflow = flow(WRITE, outputs={"report": "{{ text }}.txt"}, file_outputs=["report"])
    run = dsl2graph.Runner().start(workflow, {"text": "a"}, dry_run=True)
    assert (run.outputs, run.output_files) == ({"report": "a.txt"}, {})


@pytest.mark.parametrize(
    ("workflow", "words"),
    [
        (REPORT | {"file_outputs": ["reprot"]}, "`report`"),
        (flow(STORED, file_outputs="report"), "under `outputs`"),
        (flow({"id": "a", "value": 1}, inputs={"n": "integer"}, outputs=["n"], file_outputs=["n"]), "not a number"),
        (flow(ASK | {"attach": "https://example.com/a.pdf"}), "http.get"),
    ],
)
def test_the_checker_says_what_is_wrong(workflow, words):
    assert any(words in str(each) for each in dsl2graph.check(workflow))


def test_a_scenario_expects_a_question_s_files():
    Path("w.json").write_text(json.dumps(flow(STORED, ASK)))
    scenario = {"name": "s", "inputs": {"text": "a"}, "answers": {"ask": "ok"}, "tools": {"w": "a.txt"}}
    for expected, status in [("a.txt", 0), ("b.txt", 1)]:
        scenarios = [scenario | {"expect": {"attachments": {"ask": [expected]}}}]
        Path("w.test.yml").write_text(json.dumps({"scenarios": scenarios}))
        assert main(["test", "w.json"]) == status


def test_a_question_s_files_can_be_opened_while_the_terminal_asks(monkeypatch, capsys):
    Path("w.json").write_text(json.dumps(flow(STORED, ASK | {"store_to": "seen"}, outputs=["seen"])))

    def open_the_file():
        (line,) = [each for each in capsys.readouterr().err.splitlines() if each.startswith("  ") and "tea.txt" in each]
        return Path(line.strip()).read_text()

    monkeypatch.setattr("dsl2graph.apps.cli.console.is_interactive", lambda options: True)
    monkeypatch.setattr("builtins.input", open_the_file)
    assert main(["run", "w.json", "-i", "text=tea"]) == 0
    assert "seen: tea" in capsys.readouterr().out


def test_the_command_line_saves_a_run_s_and_a_batch_s_files(capsys):
    Path("w.json").write_text(json.dumps(REPORT))
    assert main(["run", "w.json", "-i", "text=a"]) == 0
    run = dsl2graph.Runner().list()[0]
    assert f"dsl2graph runs {run.id} --save FOLDER" in capsys.readouterr().err
    assert main(["runs", run.id, "--save", "got"]) == 0 and Path("got/a.txt").read_text() == "a"
    Path("rows.csv").write_text("text\nb\nc\n")
    assert main(["batch", "w.json", "rows.csv", "-o", "out.csv", "--save", "rows"]) == 0
    assert sorted(each.read_text() for each in Path("rows").glob("*/*")) == ["b", "c"]


PAUSE = {"id": "pause", "type": "human"}
ROWS = [{"name": "{{ text }}", "n": 1}]


def call(tool, **params):
    return {"id": tool.replace(".", "_"), "tool": tool, "params": params}


def giving(path, *nodes):
    return flow(*nodes, outputs={"report": path}, file_outputs=["report"])


def report_of(run):
    assert run.status == "completed", run.error
    return run.read_file(run.outputs["report"])


APPEND = call("file.write", path="./r.txt", content="{{ text }}", append=True) | {"id": "more"}
REPLACE = call("file.write", path="r.txt", content="{{ text }}")
CHART = call("chart.draw", path="c.svg", rows=ROWS, x="name", y="n")


def save(text: str) -> str:
    """Saves a text."""
    Path("r.txt").write_text(text)
    return "r.txt"


def shout(path: str) -> None:
    """Changes a file."""
    Path(path).write_text(Path(path).read_text().upper())


@pytest.mark.parametrize(
    ("path", "steps"),
    [
        ("r.txt", [REPLACE]),
        ("r.txt", [APPEND]),
        ("r.txt", [REPLACE, APPEND]),
        ("r.txt", [call("save", text="{{ text }}")]),
        ("d/b.txt", [REPLACE, call("file.copy", **{"from": "r.txt", "to": "d/b.txt"})]),
        ("t.csv", [call("table.write", path="t.csv", rows=ROWS)]),
        ("d.html", [call("document.write", path="d.html", markdown="{{ text }}")]),
        ("c.svg", [CHART]),
    ],
)
def test_overlapping_and_reused_runs_give_what_they_wrote(path, steps):
    workflow = giving(path, *steps, PAUSE, ASK | {"attach": path})
    runner = dsl2graph.Runner(tools={"save": save})
    first = runner.start(workflow, {"text": "first-user"})
    runner.start(workflow, {"text": "second-user"})
    asking = runner.resume(first.id, "go")
    shown = asking.read_file(asking.questions[0].files[0]["file"])
    assert b"first-user" in shown and b"second-user" not in shown
    assert report_of(runner.resume(first.id, "go")) == shown
    again = report_of(runner.start(giving(path, *steps), reuse=first.id))
    assert again.count(b"first-user") == shown.count(b"first-user") and b"second-user" not in again


def test_a_document_embeds_the_chart_that_its_run_drew():
    workflow = giving("d.html", CHART, PAUSE, call("document.write", path="d.html", markdown="![c](c.svg)"))
    runner = dsl2graph.Runner()
    alone = report_of(runner.resume(runner.start(workflow, {"text": "a"}).id, "go"))
    first, second = (runner.start(workflow, {"text": text}) for text in "ab")
    assert report_of(runner.resume(first.id, "go")) == alone != report_of(runner.resume(second.id, "go"))


def test_a_file_that_a_user_s_tool_has_changed_is_given_as_changed():
    workflow = giving("r.txt", REPLACE, call("shout", path="r.txt"), APPEND)
    assert report_of(dsl2graph.Runner(tools={"shout": shout}).start(workflow, {"text": "a"})) == b"Aa"


def test_a_run_that_offers_no_file_keeps_none():
    run = dsl2graph.Runner().start(flow(REPLACE), {"text": "a"})
    assert run.status == "completed" and not run.details.file_sizes


def test_json_names_a_run_s_files(capsys):
    Path("w.json").write_text(json.dumps(REPORT))

    def shown(*words):
        assert main([*words, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    run = shown("run", "w.json", "-i", "text=a")
    assert [each["name"] for each in run["output_files"]["report"]] == ["a.txt"]
    assert shown("runs", run["id"])["output_files"] == run["output_files"]
