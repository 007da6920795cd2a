"""What cannot run on a worker is found without Celery or a server."""

import pytest

import dsl2graph

PAY = {"id": "pay", "tool": "pay"}


@dsl2graph.tool(needs_approval=True)
def pay() -> str:
    """Pay."""
    return "paid"


@pytest.mark.parametrize(
    ("step", "path", "message"),
    [
        (PAY, "nodes[0].queue", "`pay` pauses for approval"),
        ({"prompt": "Hi", "tools": ["pay"]}, "nodes[0].queue", "`pay` pauses for approval"),
        ({"prompt": "Hi", "agent_id": "mine"}, "nodes[0].queue", "the agent `mine` is a Python object"),
        ({"prompt": "Hi", "queue": "call:1"}, "nodes[0].queue", "the queue `call:1` needs a name of"),
        ({"over": [1], "body": [PAY]}, "nodes[0].queue", "step `pay` cannot run on a worker"),
        ({"over": [1], "body": [PAY | {"queue": "own"}]}, "nodes[0].body[0].queue", "step `pay` cannot"),
        ({"workflow": "part.yaml"}, "nodes[0].queue", "step `inner` cannot run on a worker"),
    ],
)
def test_it_is_reported_once_and_only_with_a_broker(step, path, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "part.yaml").write_text("name: part\nnodes: [{id: inner, tool: pay}]")
    workflow, bindings = {"name": "t", "nodes": [{"id": "a", "queue": "q"} | step]}, {"agents": {"mine": str.upper}}
    assert dsl2graph.check(workflow, tools=[pay], **bindings) == []
    monkeypatch.setenv("DSL2GRAPH_BROKER", "redis://127.0.0.1:1")
    [problem] = dsl2graph.check(workflow, tools=[pay], **bindings)
    assert (problem.code, problem.path) == ("unfit-for-worker", path) and message in problem.message
    with pytest.raises(dsl2graph.WorkflowError) as refusal:
        dsl2graph.compile(workflow, tools=[pay], **bindings)
    assert refusal.value.diagnostics == [problem]
