"""`likely`: calls run ahead of a test, and change nothing but the time and the bill."""

import asyncio
import json
import threading

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

import dsl2graph
from dsl2graph.apps.cli import main
from dsl2graph.runs.options import Listeners

USAGE = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}


class Desk:
    """Keeps the guard from answering until the `awaited` prompt has come, or `patience` has run out."""

    def __init__(self, verdict="ok", patience=10.0, breaks=False, usage=USAGE, awaited="answer"):
        self.asked = []
        self.was_ahead = False
        self.answering = answering = threading.Event()

        def reply(messages):
            prompt = messages[-1].text
            self.asked.append(prompt)
            if prompt == "guard":
                self.was_ahead = answering.wait(patience)
                return verdict
            if prompt.startswith(awaited):
                answering.set()
                if breaks:
                    raise ValueError("broken")
            return f"<{prompt}>"

        class Model(BaseChatModel):
            _llm_type = "desk"

            def _generate(self, messages, stop=None, run_manager=None, **_):
                return ChatResult(
                    generations=[ChatGeneration(message=AIMessage(reply(messages), usage_metadata=usage))]
                )

            def _stream(self, messages, stop=None, run_manager=None, **_):
                for letter in reply(messages):
                    yield ChatGenerationChunk(message=AIMessageChunk(letter))
                yield ChatGenerationChunk(message=AIMessageChunk("", usage_metadata=usage))

        self.model = Model()


def workflow(*before, likely="faq", **settings):
    answer = [{"id": "search", "prompt": "search"}, {"id": "answer", "prompt": "answer {{ steps.search.output }}"}]
    route = {"id": "route", "switch": "'faq'", "likely": likely, "cases": {"faq": answer}, "default": "end"}
    refuse = [{"id": "refuse", "value": "no"}]
    safe = {"id": "safe", "condition": "steps.guard.output == 'ok'", "likely": True}
    nodes = [{"id": "guard", "prompt": "guard"}, safe | {"on_true": [*before, route], "on_false": refuse}]
    return {"name": "desk", "settings": settings, "nodes": nodes}


def streamed(runner, tokens):
    async def drive():
        live = await runner.abegin(workflow())
        return await live.adrive(Listeners(on_token=tokens.append))

    return asyncio.run(drive())


@pytest.mark.parametrize("is_async", [False, True])
def test_calls_run_ahead_through_nested_tests_and_are_made_once(is_async):
    desk = Desk()
    graph = dsl2graph.compile(workflow(), model=desk.model)
    result = asyncio.run(graph.ainvoke({})) if is_async else graph.invoke({})
    assert result["result"] == "<answer <search>>"
    assert desk.was_ahead
    assert sorted(desk.asked) == ["answer <search>", "guard", "search"]


def test_a_right_guess_gives_its_tokens_and_usage_to_its_step(tmp_path):
    desk = Desk()
    tokens = []
    runner = dsl2graph.Runner(tmp_path / "runs.db", model=desk.model)
    run = streamed(runner, tokens)
    assert desk.was_ahead
    assert "".join(token.text for token in tokens) == "ok<search><answer <search>>"
    assert (run.usage.calls, run.usage.wasted.tokens) == (3, 0)
    assert [event.usage["calls"] for event in run.history if event.usage] == [1, 1, 1]


@pytest.mark.parametrize("breaks", [False, True])
def test_a_wrong_guess_shows_only_in_the_usage(tmp_path, breaks):
    desk = Desk("bad", breaks=breaks)
    tokens = []
    runner = dsl2graph.Runner(tmp_path / "runs.db", model=desk.model)
    run = streamed(runner, tokens)
    stored = runner.get(run.id)
    assert desk.was_ahead
    assert run.outputs["result"] == "no"
    assert "".join(token.text for token in tokens) == "bad"
    assert [event.step for event in stored.history] == ["guard", "safe", "refuse"]
    assert stored.usage.wasted.tokens == stored.usage.input + stored.usage.output - 15 >= 15


@pytest.mark.parametrize(
    "settings", [{"max_concurrency": 1}, {"budget": {"tokens": 100_000}}, {"budget": {"tokens": 99}}]
)
def test_nothing_is_guessed_where_real_calls_may_need_the_room(settings):
    desk = Desk("bad", patience=0.1)
    assert dsl2graph.compile(workflow(**settings), model=desk.model).invoke({})["result"] == "no"
    assert desk.asked == ["guard"]


@pytest.mark.parametrize("settings", [{"max_concurrency": 4}, {"budget": {"tokens": 200_000}}])
def test_guesses_run_where_there_is_ample_room(settings, call):
    desk = Desk()
    assert (
        call(dsl2graph.compile(workflow(**settings), model=desk.model), "invoke", {})["result"] == "<answer <search>>"
    )
    assert desk.was_ahead
    assert len(desk.asked) == 3


def test_guesses_stay_within_the_first_eighth_of_a_budget(tmp_path):
    desk = Desk("bad", awaited="search", usage={"input_tokens": 10, "output_tokens": 16_000, "total_tokens": 16_010})
    run = dsl2graph.Runner(tmp_path / "runs.db", model=desk.model).start(workflow(), budget={"tokens": 200_000})
    assert run.status == "completed"
    assert sorted(desk.asked) == ["guard", "search"]
    assert 16_000 < run.usage.wasted.tokens <= 200_000 / 8


def test_a_budget_that_refuses_the_request_of_a_guessed_tool_changes_no_result(call):
    inner = Desk()
    tried = threading.Event()

    def search():
        try:
            return inner.model.invoke("inner").text
        except Exception:
            return "made do without"
        finally:
            tried.set()

    tools = {
        "search": dsl2graph.tool(search, read_only=True),
        "guard": dsl2graph.tool(lambda: tried.wait(10), name="guard", read_only=True),
    }
    test = {
        "id": "safe",
        "condition": "steps.guard.output",
        "likely": True,
        "on_true": [{"id": "search", "tool": "search"}],
    }
    flow = {
        "name": "tools",
        "settings": {"budget": {"tokens": 140_000}},  # the real request fits, though it has no `max_tokens`
        "nodes": [{"id": "guard", "tool": "guard"}, test],
    }
    assert call(dsl2graph.compile(flow, tools=tools), "invoke", {})["result"] == "<inner>"
    assert inner.asked == ["inner"]


def test_a_wrong_guess_that_reports_no_tokens_does_not_stop_a_run_with_a_budget(tmp_path):
    blind = Desk(usage=None)
    flow = workflow(budget={"tokens": 1_000_000})
    flow["nodes"][0] = {"id": "guard", "tool": "guard"}
    flow["nodes"][1]["on_false"] = [{"id": "refuse", "prompt": "refuse"}]
    guard = dsl2graph.tool(lambda: blind.answering.wait(10) and "bad", name="guard", read_only=True)
    run = dsl2graph.Runner(tmp_path / "runs.db", model=blind.model, tools={"guard": guard}).start(flow)
    assert run.outputs["result"] == "<refuse>"
    assert run.usage.wasted.tokens > 16_000


@pytest.mark.parametrize("fails", [False, True])
def test_a_guess_sends_only_what_a_masking_step_lets_through(fails, call):
    def mask(text: str):
        if fails:
            raise ValueError("no mask")
        return "masked"

    desk = Desk(patience=0.2 if fails else 10)
    flow = workflow(
        {"id": "mask", "tool": "mask", "params": {"text": "{{ text }}"}, "store_to": "text", "on_error": "end"}
    )
    flow["nodes"].insert(0, {"id": "text", "value": "secret", "store_to": "text"})
    flow["nodes"][2]["on_true"][1]["cases"]["faq"][0]["prompt"] = "search {{ text }}"
    call(dsl2graph.compile(flow, model=desk.model, tools={"mask": dsl2graph.tool(mask, read_only=True)}), "invoke", {})
    assert sorted(desk.asked) == (["guard"] if fails else ["answer <search masked>", "guard", "search masked"])


def test_a_run_that_reuses_replies_pays_for_no_guess(tmp_path):
    desk = Desk()
    runner = dsl2graph.Runner(tmp_path / "runs.db", model=desk.model)
    first = runner.start(workflow())
    again = runner.start(workflow(), reuse=first.id)
    assert desk.was_ahead
    assert again.outputs == first.outputs
    assert (len(desk.asked), again.usage.calls) == (3, 0)


def test_nothing_runs_ahead_of_a_side_effect():
    desk = Desk("bad", patience=0.1)
    tools = {"pay": lambda: desk.asked.append("pay")}
    dsl2graph.compile(workflow({"id": "pay", "tool": "pay"}), model=desk.model, tools=tools).invoke({})
    assert desk.asked == ["guard"]


def messages_of(graph, is_async):
    async def gather():
        return [each async for each in graph.astream({}, stream_mode="messages")]

    pairs = asyncio.run(gather()) if is_async else graph.stream({}, stream_mode="messages")
    names = ("step", "langgraph_node", "langgraph_step", "ls_model_type", "tags")
    return [(message.text, *map(about.get, names)) for message, about in pairs]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("verdict", ["ok", "bad"])
def test_a_stream_of_messages_is_the_same_with_guesses_as_without(verdict, is_async):
    desk = Desk(verdict)
    plain = workflow()
    del plain["nodes"][1]["likely"], plain["nodes"][1]["on_true"][0]["likely"]
    expected = messages_of(dsl2graph.compile(plain, model=Desk(verdict, patience=0).model), is_async)
    assert messages_of(dsl2graph.compile(workflow(), model=desk.model), is_async) == expected
    assert "".join(text for text, *_ in expected) == ("bad" if verdict == "bad" else "ok<search><answer <search>>")
    assert desk.was_ahead
    assert len(desk.asked) == 3


@pytest.mark.parametrize(("verdict", "steps"), [("ok", ["guard", "search", "answer"]), ("bad", ["guard"])])
def test_a_stream_of_events_has_each_call_within_its_own_step(verdict, steps):
    desk = Desk(verdict)

    async def gather():
        return [each async for each in dsl2graph.compile(workflow(), model=desk.model).astream_events({}, version="v2")]

    events = asyncio.run(gather())
    names = {each["run_id"]: each["name"] for each in events}
    assert [names[each["parent_ids"][-1]] for each in events if each["event"] == "on_chat_model_end"] == steps
    assert desk.was_ahead


@pytest.mark.parametrize("verdict", ["ok", "bad"])
def test_a_stream_of_events_has_a_guessed_tool_only_if_its_step_is_reached(verdict):
    desk = Desk(verdict)
    flow = workflow({"id": "look", "tool": "look"})
    graph = dsl2graph.compile(
        flow, model=desk.model, tools={"look": dsl2graph.tool(lambda: 1, name="look", read_only=True)}
    )

    async def gather():
        return [each["event"] async for each in graph.astream_events({}, version="v2") if "tool" in each["event"]]

    assert asyncio.run(gather()) == (["on_tool_start", "on_tool_end"] if verdict == "ok" else [])
    assert desk.was_ahead


def test_a_handler_of_the_users_own_hears_of_each_request_before_it_is_sent():
    class Veto(BaseCallbackHandler):
        raise_error = True

        def on_chat_model_start(self, _, messages, **__):
            assert messages[0][-1].text == "guard"

    desk = Desk(patience=0.1)
    with pytest.raises(dsl2graph.StepError, match="search"):
        list(
            dsl2graph.compile(workflow(), model=desk.model).stream({}, {"callbacks": [Veto()]}, stream_mode="messages")
        )
    assert desk.asked == ["guard"]


@pytest.mark.parametrize(
    ("settings", "note"),
    [
        (
            {"budget": {"tokens": 500_000}},
            "`search`, `answer` may run ahead of `safe`, while real calls leave ample room",
        ),
        ({"max_concurrency": 1}, "nothing runs ahead of `safe`: `max_concurrency` is 1"),
    ],
)
def test_explain_says_what_a_limit_leaves_for_guesses(settings, note, tmp_path, capsys):
    path = tmp_path / "desk.json"
    path.write_text(json.dumps(workflow(**settings)))
    assert main(["check", "--explain", str(path)]) == 0
    assert note in capsys.readouterr().out


def test_likely_must_name_a_case():
    with pytest.raises(dsl2graph.WorkflowError, match="`fax`, which is not a case"):
        dsl2graph.compile(workflow(likely=["fax"]))
