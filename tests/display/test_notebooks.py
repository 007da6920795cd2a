import re
import sys
import threading

import nbformat
import pytest
from IPython.display import DisplayHandle
from langchain_core.language_models import GenericFakeChatModel
from nbclient import NotebookClient

import dsl2graph
from dsl2graph.notebook import LiveRunner
from tests.display.pictures import NOTEBOOKS, refund

# The kernel is a process of its own, so it needs its own guard.
STAY_LOCAL = """
import sys
outside = []
def guard(event, details):
    host = details[0] if event == "socket.getaddrinfo" else details[1][0] if event == "socket.connect" else None
    if host not in (None, "127.0.0.1", "localhost", "/"):
        outside.append(host)
        raise RuntimeError(f"a notebook may not reach {host}")
sys.addaudithook(guard)
"""
CELLS = {
    "load": "%load_ext dsl2graph",
    "warned": "%%workflow w\nname: w\nnodes:\n  - {id: a, value: '{{ data.x }}'}",
    "bad": "%%workflow w\nname: w\nnodes:\n  - {id: a, value: '{{ nope }}'}",
    "unbound": "'w' in globals()",
    "nameless": "%%workflow\nname: w",
    "file": "%%writefile inner.yaml\n{name: inner, nodes: [{id: ask, type: human, prompt: Go?, options: [a, b]}]}",
    "good": "%%workflow 流程\nname: outer\nnodes:\n  - {id: call, workflow: inner.yaml}",
    "graph": "import dsl2graph\ndsl2graph.compile(流程)",
    "bare": "from dsl2graph.notebook import LiveRunner\nrunner = LiveRunner()\nrunner.start(流程)",
    "misfit": "runner.resume(runner.list()[0].id, 'c')",
    "answer": "heard = []\nrun = await runner.aresume(runner.list()[0].id, 'a', on_step=heard.append)",
    "heard": "heard[-1].output",
}


def executed(cells, folder, **options):
    guarded = [nbformat.v4.new_code_cell(STAY_LOCAL), *cells, nbformat.v4.new_code_cell("outside")]
    notebook = nbformat.v4.new_notebook(cells=guarded)
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": folder}}, **options).execute()
    assert texts(notebook.cells[-1]) == ["[]"]
    return notebook.cells[1:-1]


def texts(cell):
    """What each output says, without what differs from run to run."""
    said = [
        each.get("text") or "\n".join(each.get("traceback", ())) or each.data["text/plain"] for each in cell.outputs
    ]
    return [re.sub(r"\b[0-9a-f]{12}\b", "ID", text) for text in said if text]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_offline_and_gives_its_saved_outputs(path, tmp_path):
    def code():
        return [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]

    assert list(map(texts, executed(code(), tmp_path))) == list(map(texts, code()))
    assert path.stat().st_size < 100_000


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    written = list(map(nbformat.v4.new_code_cell, CELLS.values()))
    return dict(zip(CELLS, executed(written, tmp_path_factory.mktemp("cells"), allow_errors=True), strict=True))


def test_a_workflow_cell_shows_warnings_above_the_picture(cells):
    warning, picture = cells["warned"].outputs
    assert "warning[" in warning.data["text/html"] and "<img" in picture.data["text/html"]


def test_a_bad_cell_shows_its_line_without_a_traceback_and_unbinds_the_name(cells):
    [text] = texts(cells["bad"])
    assert ":4:" in text and "nothing sets `nope`" in text and ".py" not in text
    assert texts(cells["unbound"]) == ["False"]
    assert "%%workflow triage" in texts(cells["nameless"])[0]


def test_a_compiled_graph_shows_as_its_workflow_does(cells):
    assert cells["graph"].outputs[0].data["text/html"] == cells["good"].outputs[0].data["text/html"]


def test_a_run_shows_once_and_is_answered_from_a_later_cell(cells):
    assert texts(cells["bare"]) == ["<Run ID of 'outer': waiting>"]
    [misfit] = texts(cells["misfit"])
    assert "must be one of a, b" in misfit and ".py" not in misfit
    assert texts(cells["answer"]) == ["<Run ID of 'outer': completed>"]
    assert texts(cells["heard"]) == ["{'result': 'a'}"]


def test_users_text_stays_text(tmp_path):
    markup = '"><script>alert(1)</script>'
    steps = [{"id": f"a{markup}", "value": markup, "store_to": "x"}, {"id": markup, "type": "human", "prompt": markup}]
    inputs = {"given": {"type": "string", "default": markup, "description": markup}}
    workflow = dsl2graph.load({"name": markup, "description": markup, "inputs": inputs, "nodes": steps})
    runner = dsl2graph.Runner(workspace=tmp_path)
    waiting = runner.start(workflow)
    for shown in (workflow, waiting, runner.resume(waiting.id, markup)):
        html = shown._repr_mimebundle_()["text/html"]
        assert "<script" not in html and "&lt;script" in html


def test_a_run_lists_each_pass_together(tmp_path):
    body = [{"id": "a", "prompt": "A"}, {"id": "b", "prompt": "{{ steps.a.output }}"}]
    nodes = [{"id": "each", "over": "[1, 2]", "concurrency": 2, "body": body}, {"id": "last", "value": 1}]
    run = dsl2graph.Runner(model="offline", workspace=tmp_path).start({"name": "x", "nodes": nodes})
    listed = re.findall(r"<tr><td[^>]*>\s*([^<]*)", run._repr_mimebundle_()["text/html"])
    assert listed == ["result", "each", "a[0]", "b[0]", "a[1]", "b[1]", "last"]


def test_without_the_extra_a_workflow_shows_as_mermaid_and_a_run_as_tables(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert refund()._repr_mimebundle_()["text/vnd.mermaid"] == refund().to_mermaid()
    run = dsl2graph.Runner(model="offline", workspace=tmp_path).start(refund(), {"message": "Refund 250"})
    html = run._repr_mimebundle_()["text/html"]
    assert "dsl2graph[draw]" in html and "classify" in html


def test_a_conversations_text_stays_text_and_a_turn_shows_its_reply_first(tmp_path):
    markup = '"><script>alert(1)</script>'
    steps = [{"id": "keep", "value": markup, "store_to": "x"}, {"id": "say", "value": markup, "store_to": "reply"}]
    runner = dsl2graph.Runner(workspace=tmp_path)
    turn = runner.chat({"name": "bot", "chat": {"remember": ["x"]}, "nodes": steps}, markup, markup, user=markup)
    html = runner.conversation("bot", markup, markup)._repr_mimebundle_()["text/html"]
    assert "<script" not in html and html.count("&lt;script") == 5
    html = turn._repr_mimebundle_()["text/html"]
    assert "<script" not in html and html.index("&lt;script") < html.index("<details") < html.index("<img")


def test_a_reply_is_shown_as_it_streams(tmp_path, monkeypatch):
    shown, has_shown = [], threading.Event()

    class Pausing(GenericFakeChatModel):
        def _stream(self, *args, **named):
            for chunk in super()._stream(*args, **named):
                yield chunk
                assert has_shown.wait(60)

    def update(_, value, **__):
        shown.append(value)
        has_shown.set()

    monkeypatch.setattr(DisplayHandle, "update", update)
    runner = LiveRunner(model=Pausing(messages=iter(["one two"])), workspace=tmp_path)
    bot = {"name": "bot", "chat": True, "nodes": [{"id": "a", "prompt": "{{ message }}", "store_to": "reply"}]}
    *tokens, _ = runner.stream_chat(bot, "hello")
    assert shown[0]["text/plain"] == "one…" and shown[-1].reply == "".join(each.text for each in tokens) == "one two"
