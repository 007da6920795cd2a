"""Try a workflow, streaming, structured output and a tool call on a real OpenAI-compatible server.

Set OPENAI_BASE_URL and OPENAI_MODEL, and OPENAI_API_KEY if the server wants one. This tests the protocol, not the
quality of the answers.
"""

import asyncio
import os
import sys
from typing import Any

import dsl2graph

MODEL = {"name": os.environ.get("OPENAI_MODEL"), "temperature": 0, "max_tokens": 200}


@dsl2graph.tool(name="weather.query", read_only=True)
def weather(city: str) -> str:
    """Get the current weather in a city."""
    asked_about.append(city)
    return f"It is 21 degrees in {city}."


asked_about: list[str] = []


def compiled(*steps: dict[str, Any]) -> Any:
    return dsl2graph.compile({"name": "real", "settings": {"model": MODEL}, "nodes": list(steps)}, tools=[weather])


def workflow() -> tuple[bool, object]:
    graph = compiled(
        {"id": "first", "prompt": "Name a drink.", "store_to": "drink"},
        {"id": "second", "prompt": "Repeat this sentence: {{ drink }}"},
    )
    results = [graph.invoke({}), asyncio.run(graph.ainvoke({})), asyncio.run(graph.ainvoke({}))]
    return all(result["drink"] and result["result"] for result in results), results[0]


def streaming() -> tuple[bool, object]:
    events = compiled({"id": "say", "prompt": "Name an animal."}).stream({}, stream_mode="messages", subgraphs=True)
    pieces = [(labels["step"], message.text) for _, (message, labels) in events if message.text]
    return len(pieces) > 1 and all(step == "say" for step, _ in pieces), [text for _, text in pieces]


def structured_output() -> tuple[bool, object]:
    schema = {"kind": {"type": "string", "enum": ["refund", "bug"]}, "urgent": "boolean"}
    graph = compiled({"id": "classify", "prompt": "Classify this ticket: I want a refund.", "output_schema": schema})
    result = graph.invoke({})["result"]
    return result["kind"] in ("refund", "bug") and isinstance(result["urgent"], bool), result


def tool_call() -> tuple[bool, object]:
    result = compiled({"id": "ask", "prompt": "What is the weather in Paris?", "tools": ["weather.query"]}).invoke({})
    return "Paris" in asked_about and "21" in result["result"], {"asked about": asked_about, **result}


def main() -> int:
    if not (os.environ.get("OPENAI_BASE_URL") and MODEL["name"]) or os.environ.get("AGENT_LLM_MODE") == "mock":
        print("Set OPENAI_BASE_URL and OPENAI_MODEL to a running server, and unset AGENT_LLM_MODE.", file=sys.stderr)
        return 2
    failures = 0
    for check in (workflow, streaming, structured_output, tool_call):
        try:
            passed, shown = check()
        except dsl2graph.StepError as error:
            passed, shown = False, str(error)
        failures += not passed
        print(f"{'ok  ' if passed else 'FAIL'} {check.__name__}: {shown!a}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
