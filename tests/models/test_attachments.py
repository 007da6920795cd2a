"""Pictures and PDFs on their way to a model, and inputs of the type `file`."""

import gc
import json
from base64 import b64encode
from pathlib import Path
from typing import Any, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command

import dsl2graph
from dsl2graph import InputError, Runner, StepError
from dsl2graph.apps.cli import main
from dsl2graph.core import limits
from tests.mock_openai import Fault, Reply

PNG = b"\x89PNG\r\n\x1a\n" + b"the pixels of a picture" * 50
PDF = b"%PDF-1.7\n" + b"the pages of a document" * 50
AS_PICTURE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{b64encode(PNG).decode()}"}}
ASK = {"id": "ask", "type": "human", "prompt": "Go on?"}


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    (folder := tmp_path / "work").mkdir()
    monkeypatch.chdir(folder)
    Path("a.png").write_bytes(PNG)
    Path("发票.pdf").write_bytes(PDF)


def looking(attach, inputs=None, before=(), **keys):
    step = {"id": "look", "prompt": "Look", "attach": attach, **keys}
    return {"name": "w", "inputs": inputs or {}, "nodes": [*before, step]}


def given_a_file(before=()):
    return looking("{{ scan }}", {"scan": "file"}, before)


def sent(request):
    return next(each["content"] for each in request["messages"] if each["role"] == "user")


def ping() -> str:
    return "pong"


@pytest.mark.parametrize("schema", [{}, {"output_schema": {"total": "number"}}])
@pytest.mark.parametrize("tools", [{}, {"tools": ["ping"]}])
def test_every_request_has_the_attachments(server, call, schema, tools):
    server.play(*[Reply(calls=[("ping", "{}")])] * bool(tools), *["no data"] * bool(schema), '{"total": 3}')
    call(dsl2graph.compile(looking(["a.png", "发票.pdf"], **schema, **tools), tools=[ping]), "invoke", {})
    assert len(server.requests) == 1 + bool(schema) + bool(tools)
    for request in server.requests:
        text, picture, document = sent(request)
        assert text["text"].startswith("Look") and ("JSON" in text["text"]) == bool(schema)
        assert picture == AS_PICTURE
        data = f"data:application/pdf;base64,{b64encode(PDF).decode()}"
        assert document == {"type": "file", "file": {"filename": "发票.pdf", "file_data": data}}


def test_null_is_left_out_and_the_prompt_stays_plain_text(server):
    dsl2graph.compile(looking(["{{ scan }}"], {"scan": {"type": "file", "required": False}})).invoke({})
    assert sent(server.requests[0]) == "Look"


def test_state_and_history_hold_no_bytes(server):
    server.play(Reply(calls=[("ping", "{}")]), "seen")
    saver, flow, events = InMemorySaver(), looking("{{ scan }}", {"scan": "file"}, tools=["ping"]), []
    config = {"configurable": {"thread_id": "t", "on_step": events.append}}
    dsl2graph.compile(flow, tools=[ping], checkpointer=saver).invoke({"scan": PNG}, config)
    kept = repr([saver.storage, saver.blobs, saver.writes, events])
    assert "scan.png" in kept and "pixels" not in kept and b64encode(PNG).decode()[:60] not in kept
    assert events[-1].attachments[0].endswith("/scan.png")


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"plain words", "is not a picture or a PDF.*file.read"),
        (b"", "is empty"),
        (b"BM" + bytes(100), "is a picture in BMP format"),
        (None, "there is no file `b.png`"),
    ],
)
def test_what_cannot_be_attached_fails_before_any_request(server, content, reason):
    if content is not None:
        Path("b.png").write_bytes(content)
    with pytest.raises(StepError, match=reason):
        dsl2graph.compile(looking("b.png")).invoke({})
    assert server.requests == []


@pytest.mark.parametrize("path", ["../outside.png", ".env"])
def test_the_rules_of_the_workspace_hold(path):
    Path(path).write_bytes(PNG)
    with pytest.raises(StepError, match=r"outside the workspace|may hold secrets"):
        dsl2graph.compile(looking(path), "offline").invoke({})
    graph = dsl2graph.compile(given_a_file(), "offline")
    with pytest.raises(InputError, match=r"outside the workspace.*pathlib|may hold secrets"):
        graph.invoke({"scan": path})
    with pytest.raises(InputError):
        graph.as_tool().invoke({"scan": path})


def test_the_limits_hold(monkeypatch):
    monkeypatch.setattr(limits, "ATTACHED_BYTES", len(PNG) + 10)
    monkeypatch.setattr(limits, "GIVEN_BYTES", 10)
    with pytest.raises(StepError, match="in all"):
        dsl2graph.compile(looking(["a.png", "a.png"]), "offline").invoke({})
    with pytest.raises(InputError, match="at most"):
        dsl2graph.compile(given_a_file(), "offline").invoke({"scan": PNG})


@pytest.mark.parametrize(
    "fault", [Fault(400, "unknown variant `image_url`"), Fault(500, "image input is not supported")]
)
def test_a_model_that_refuses_is_named_and_its_fallback_answers(server, fault):
    server.play(lambda request: fault if request["model"] == "blind" else "seen")
    with pytest.raises(StepError, match=r"the model `blind` did not take `a.png`"):
        dsl2graph.compile(looking("a.png", model="blind")).invoke({})
    assert len(server.requests) == 1
    flow = looking("a.png", model={"name": "blind", "fallback": "sighted"})
    assert dsl2graph.compile(flow).invoke({})["result"] == "seen"


def test_reuse_goes_by_the_content(server):
    runner = Runner()
    runner.start(looking("a.png"))
    runner.start(looking("a.png"), reuse="last")
    assert len(server.requests) == 1
    Path("a.png").write_bytes(PNG + b"edited")
    runner.start(looking("a.png"), reuse="last")
    assert len(server.requests) == 2


def test_an_agent_does_not_go_on_with_a_changed_file(server):
    server.play(Reply(calls=[("ping", "{}")]), "seen")
    runner = Runner(tools=[dsl2graph.tool(needs_approval=True)(ping)])
    run = runner.start(looking("a.png", tools=["ping"]))
    Path("a.png").write_bytes(PNG + b"edited")
    assert "`a.png` has changed" in runner.resume(run.id, True).error


@pytest.mark.parametrize(
    "given",
    [
        lambda: "a.png",
        lambda: Path("a.png").rename("../a.png"),
        lambda: PNG,
        lambda: open("a.png", "rb"),  # noqa: SIM115
        lambda: {"name": "C:\\fakepath\\..\\nul.png", "base64": b64encode(PNG).decode()},
    ],
)
def test_the_ways_to_give_a_file(server, call, given):
    call(dsl2graph.compile(given_a_file()), "invoke", {"scan": given()})
    assert sent(server.requests[0])[1] == AS_PICTURE


@pytest.mark.parametrize("given", [7, {"base64": "!"}, "missing.png", ".", f"file:{'0' * 32}/a.png"])
def test_what_is_no_file_is_refused_by_the_inputs_name(given):
    with pytest.raises(InputError, match="`scan`: "):
        dsl2graph.compile(given_a_file(), "offline").invoke({"scan": given})


def test_a_caller_of_langgraphs_server_can_only_upload():
    graph = dsl2graph.compile(given_a_file(), "offline")
    parent = StateGraph(dict).add_node("look", graph).set_entry_point("look").compile()
    for served in (graph, parent):
        with pytest.raises(InputError, match="must be uploaded"):
            served.invoke({"scan": "a.png"}, {"configurable": {"assistant_id": "a"}})


def test_a_durable_run_needs_no_original(server, database):
    run = Runner(database).start(given_a_file([ASK]), {"scan": Path("a.png")})
    Path("a.png").unlink()
    gc.collect()
    assert Runner(database).resume(run.id, "yes").status == "completed"
    assert sent(server.requests[0])[1] == AS_PICTURE
    again = Runner(database).start(given_a_file(), reuse=run.id)
    assert (again.status, len(server.requests)) == ("completed", 1)
    assert not Path(".dsl2graph/files").exists()


def test_a_thread_in_the_users_checkpointer_needs_no_original(server):
    graph, config = dsl2graph.compile(given_a_file([ASK]), checkpointer=InMemorySaver()), {"thread_id": "t"}
    graph.invoke({"scan": "a.png"}, config)
    Path("a.png").unlink()
    gc.collect()
    graph.invoke(Command(resume="yes"), config)
    assert sent(server.requests[0])[1] == AS_PICTURE


def test_tools_open_the_copy_which_goes_with_the_run():
    def where(path: str) -> list:
        return [path, Path(path).read_text(encoding="utf-8")]

    nodes = [
        {"id": "read", "tool": "file.read", "params": {"path": "{{ notes }}"}, "store_to": "text"},
        {"id": "own", "tool": "where", "params": {"path": "{{ notes }}"}, "store_to": "own"},
    ]
    flow = {"name": "w", "inputs": {"notes": "file"}, "nodes": nodes}
    outputs = Runner(tools=[where]).start(flow, {"notes": "你好".encode()}).outputs
    assert outputs["text"] == outputs["own"][1] == "你好"
    assert not Path(outputs["own"][0]).exists()


def test_the_command_line_takes_any_file_and_lists_of_them(server, capsys):
    Path("../far.png").write_bytes(PNG)
    Path("w.json").write_text(json.dumps(looking("{{ scans }}", {"scans": {"type": "array", "items": "file"}})))
    assert main(["run", "w.json", "-i", "scans=../far.png", "-i", "scans=a.png"]) == 0
    assert sent(server.requests[0])[1:] == [AS_PICTURE, AS_PICTURE]
    assert main(["run", "w.json", "-i", "scans=gone.png"]) == 2
    assert "there is no file `gone.png`" in capsys.readouterr().err


@pytest.mark.parametrize("key", ["data", "base64"])
def test_a_tools_picture_reaches_the_model_as_a_picture(server, key):
    def shot() -> list:
        return [
            {"type": "text", "text": "here"},
            {"type": "image", key: b64encode(PNG).decode(), "mime_type": "image/png"},
        ]

    server.play(Reply(calls=[("shot", "{}"), ("ping", "{}")]), "seen")
    agent = {"id": "agent", "prompt": "Go", "tools": ["shot", "ping"]}
    dsl2graph.compile({"name": "w", "nodes": [agent]}, tools=[shot, ping]).invoke({})
    *_, first, second, pictures = server.requests[1]["messages"]
    assert [each["role"] for each in (first, second, pictures)] == ["tool", "tool", "user"]
    assert "here" in first["content"] and len(first["content"]) < 100 and pictures["content"][1] == AS_PICTURE

    taking = {"id": "take", "tool": "shot", "store_to": "blocks"}
    dsl2graph.compile(looking("{{ blocks[1] }}", before=[taking]), tools=[shot]).invoke({})
    assert sent(server.requests[-1])[1] == AS_PICTURE


def test_scenarios_see_what_was_attached(capsys):
    Path("w.json").write_text(json.dumps(given_a_file()))
    for name, status in [("a.png", 0), ("b.png", 1)]:
        scenario = {"name": "s", "inputs": {"scan": "a.png"}, "expect": {"attachments": {"look": [name]}}}
        Path("w.test.yml").write_text(json.dumps({"scenarios": [scenario]}))
        assert main(["test"]) == status


@pytest.mark.parametrize(
    ("flow", "code"),
    [
        (looking("scan", {"scan": "file"}), "bad-attachment"),
        (looking([3]), "bad-attachment"),
        (looking("https://example.com/a.png"), "bad-attachment"),
        (looking("{{ scna }}", {"scan": "file"}), "unknown-name"),
        (looking("a.png", output_schema={"scan": "file"}), "unknown-type"),
    ],
)
def test_the_checker_knows_attach(flow, code):
    assert [each.code for each in dsl2graph.check(flow)] == [code]


def test_two_nodes_of_a_parent_graph_take_the_same_file(server):
    parent = StateGraph(TypedDict("State", {"scan": Any, "result": str}))
    parent.add_sequence([(name, dsl2graph.compile(given_a_file())) for name in "ab"]).add_edge(START, "a")
    assert parent.compile().invoke({"scan": Path("a.png")})["scan"] == Path("a.png")
    assert [sent(each)[1] for each in server.requests] == [AS_PICTURE, AS_PICTURE]


def test_a_list_of_files_may_come_from_a_glob(server):
    graph = dsl2graph.compile(looking("{{ scans }}", {"scans": {"type": "array", "items": "file"}}))
    graph.invoke({"scans": Path().glob("*.png")})
    assert sent(server.requests[0])[1:] == [AS_PICTURE]


def test_a_file_opened_as_text_is_told_how_to_be_opened():
    with open("a.png", encoding="utf-8") as file, pytest.raises(InputError, match="opened with 'rb'"):
        dsl2graph.compile(given_a_file(), "offline").invoke({"scan": file})


def test_a_name_that_is_too_long_is_an_unreadable_file():
    with pytest.raises(StepError, match=r"cannot read|there is no file"):
        dsl2graph.compile(looking("a" * 300), "offline").invoke({})
