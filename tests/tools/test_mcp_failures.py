"""Calls that fail on an MCP server at a URL, which is a stand-in on loopback."""

import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsl2graph
from dsl2graph.core.concurrency import run_sync
from dsl2graph.errors import CallError, SetupError
from tests.mock_site import Handler, serving

KEY = "key-40be71aa"
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}
ABOUT = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "a", "version": "1"}}


class Mcp(Handler):
    """Answers a method with the next of its `faults`, which is a status, a result or a word, and otherwise properly."""

    def do_GET(self):
        self.send_error(405)

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        method = message["method"]
        self.server.seen.append(method)
        proper = {
            "initialize": ABOUT,
            "tools/list": {"tools": [{"name": "pay", "inputSchema": {"type": "object"}, "outputSchema": SCHEMA}]},
            "tools/call": {"content": [], "structuredContent": {"n": 1}},
        }
        result = (self.server.faults.get(method) or [proper.get(method)]).pop(0)
        if result in ("dropped", "cut json", "cut event-stream"):
            if result != "dropped":
                self.send_response(200)
                self.send_header("Content-Type", "application/json" if "json" in result else "text/event-stream")
                self.send_header("Content-Length", 100)
                self.end_headers()
            return
        if result == "held":
            self.server.is_holding.set()
            self.server.release.wait(60)
            result = proper[method]
        status = result if isinstance(result, int) else 200 if "id" in message else 202
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
        if result == "forgotten":
            reply = {"error": {"code": -32000, "message": "Bad Request: No valid session ID provided"}}
        body = json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}).encode() if status == 200 else b""
        kind = "application/json"
        if len(body) > 1000:
            kind = "text/event-stream"
            body = b"data: %s\n\n" % body
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(body), "Retry-After": 1}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def web(tools_with, monkeypatch, request):
    monkeypatch.setenv("KEY", KEY)
    with serving(handler=Mcp) as web:
        web.faults = {}
        url = web.url(f"/{request.node.originalname}?key=${{KEY}}", "127.0.0.1")
        web.tools = lambda: tools_with(f'mcp.web.url = "{url}"')
        yield web


def failure(tools):
    with pytest.raises(CallError) as caught:
        run_sync(tools.get("web.pay").call({}))
    return caught.value


@pytest.mark.parametrize("result", [{"content": [], "structuredContent": {"n": None}}, {"content": []}, {"content": 1}])
def test_a_bad_result_fails_its_call_and_keeps_the_connection(web, result):
    tools = web.tools()
    web.faults["tools/call"] = [result]
    assert failure(tools).outcome == "failed"
    assert tools.call("web.pay").data == {"n": 1} and web.seen.count("initialize") == 1


def test_a_status_is_reported_and_the_key_is_not_logged(web, caplog):
    caplog.set_level(logging.DEBUG)
    web.faults["initialize"] = [401]
    with pytest.raises(SetupError, match="401 Unauthorized"):
        web.tools()
    tools = web.tools()
    web.faults["tools/call"] = [401, 429, 500]
    errors = [failure(tools) for _ in range(3)]
    assert [(str(each).split("failed: ")[1][:3], each.retry, each.wait, each.outcome) for each in errors] == [
        ("401", "never", 0, "refused"),
        ("429", "always", 1, "refused"),
        ("500", "if asked", 0, "failed"),
    ]
    assert "key=[hidden]" in caplog.text and KEY not in caplog.text


def test_a_step_tries_again_after_a_429(web):
    web.tools()
    web.faults["tools/call"] = [429]
    assert dsl2graph.compile({"name": "t", "nodes": [{"id": "a", "tool": "web.pay"}]}).invoke({}) == {
        "result": {"n": 1}
    }


def test_a_429_that_comes_after_the_tool_has_run_is_not_tried_again(web):
    tools = web.tools()
    web.faults = {"tools/call": ["forgotten"], "tools/list": [429]}
    # The next connection asks for the tool's schema only once it has the result.
    assert tools.call("web.pay").data == {"n": 1}
    assert web.seen[-2:] == ["tools/call", "tools/list"] and web.seen.count("tools/call") == 2


@pytest.mark.parametrize("fault", ["dropped", "cut json", "cut event-stream"])
def test_a_lost_request_fails_no_other_call(web, fault):
    tools = web.tools()
    web.faults["tools/call"] = ["held", fault]
    web.is_holding = threading.Event()
    web.release = threading.Event()
    with ThreadPoolExecutor() as threads:
        other = threads.submit(tools.call, "web.pay")
        assert web.is_holding.wait(60)
        error = failure(tools)
        web.release.set()
    assert (error.retry, error.outcome) == ("if asked", "failed")
    assert other.result().data == tools.call("web.pay").data == {"n": 1}
    assert (web.seen.count("initialize"), web.seen.count("tools/call")) == (1, 3)


def test_a_429_at_the_start_is_tried_again(web):
    web.faults = {"initialize": [429], "tools/list": [429]}
    assert web.tools().call("web.pay").data == {"n": 1}


def test_a_start_that_is_always_refused_ends(web):
    web.faults["initialize"] = [429] * 9
    with pytest.raises(SetupError, match="cannot start the MCP server `web`: 429"):
        web.tools()
    assert web.seen.count("initialize") == 3


def test_a_streamed_result_may_be_as_large_as_a_picture(web):
    large = {"text": "x" * 2_000_000}
    web.faults["tools/call"] = [{"content": [], "structuredContent": large}]
    assert web.tools().call("web.pay").data == large


def test_a_call_that_outlasts_the_limit_takes_on_timeout(web, monkeypatch):
    web.tools()
    web.faults["tools/call"] = ["held"]
    web.is_holding, web.release = threading.Event(), threading.Event()
    monkeypatch.setattr("dsl2graph.tools.mcp.CALL_SECONDS", 0.2)
    arms = {"on_timeout": {"id": "late", "value": "late"}, "on_error": {"id": "undo", "value": "undo"}}
    outputs = dsl2graph.compile({"name": "t", "nodes": [{"id": "pay", "tool": "web.pay", **arms}]}).invoke({})
    web.release.set()
    assert outputs["result"] == "late"
