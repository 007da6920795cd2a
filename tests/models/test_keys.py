"""The API key goes to the server, and nowhere else."""

import asyncio
import logging
import traceback

import pytest
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

import dsl2graph
from tests.mock_openai import KEY, Fault, Reply

WORKFLOW = {
    "name": "keys",
    "settings": {"retry_delay": 0},
    "nodes": [
        {"id": "retried", "prompt": "Hello"},
        {"id": "data", "prompt": "Count", "output_schema": {"count": "integer"}},
        {"id": "agent", "prompt": "Count the words", "tools": ["text.stats"]},
        {"id": "ignored", "prompt": "Hello", "on_error": "ignore"},
        {"id": "reason", "value": "{{ steps.ignored.error }}", "store_to": "why"},
        {"id": "last", "prompt": "Hello after {{ why }}"},
    ],
}
SCRIPT = [
    *(Fault(500, f"cannot check {KEY}"), "hello"),
    *(Fault(400, f"no response_format for {KEY}"), '{"count": 1}'),
    *(Reply(calls=[("text_stats", '{"text": "a b"}')]), "two"),
    Fault(403, f"{KEY} may not"),
    Fault(401, f"wrong key {KEY}"),
]


def chain(error):
    """The error and all behind it, even those that a traceback would leave out."""
    return [error, *chain(error.__cause__), *chain(error.__context__)] if error else []


@pytest.mark.parametrize("kind", ["sync", "async"])
@pytest.mark.parametrize("model", [lambda: None, lambda: ChatOpenAI(model="mine")], ids=["named", "given"])
def test_a_key_that_the_server_repeats_is_in_no_state_checkpoint_log_or_error(model, kind, server, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    server.play(*SCRIPT)
    saver, events = InMemorySaver(), []
    graph = dsl2graph.compile(WORKFLOW, model=model(), checkpointer=saver, optimize=False)  # the script is in order
    config = {"configurable": {"thread_id": "1"}}
    options = {"stream_mode": ["values", "updates", "messages", "custom", "debug"], "subgraphs": True}

    async def stream():
        async for event in graph.astream({}, config, **options):
            events.append(event)

    with pytest.raises(dsl2graph.StepError, match=r"`last` failed: .*401: wrong key \[key\]") as caught:
        events.extend(graph.stream({}, config, **options)) if kind == "sync" else asyncio.run(stream())

    assert server.authorization == f"Bearer {KEY}"
    places = {
        "events": events,
        "states": list(graph.get_state_history(config)),
        "checkpoints": [saver.storage, saver.writes, saver.blobs],
        "errors": [(traceback.format_exception(error), vars(error)) for error in chain(caught.value)],
        "prompts": server.requests,
        "log": [caplog.text, capfd.readouterr()],
    }
    assert "[key] may not" in str(places["checkpoints"])
    assert [name for name, content in places.items() if KEY in str(content)] == []
