"""What passes for an answer, and how a request is fitted to its server, as a workflow sees it."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.language_models import GenericFakeChatModel
from langchain_openai import ChatOpenAI

import dsl2graph
from dsl2graph import Agent, Runner, StepError
from dsl2graph.models.reasoning import TAGS, AnswerFilter, has_unopened_reasoning, without_reasoning
from dsl2graph.models.selection import DEFAULT_MODEL
from tests.mock_openai import Fault, Raw, Reply

ROOT = Path(__file__).parents[2]


def flow(**step):
    return {"name": "w", "nodes": [{"id": "a", "prompt": "Hello", "retry_delay": 0, **step}]}


@pytest.fixture(params=["whole", "streamed"])
def run(request, call):
    def run(**step):
        graph = dsl2graph.compile(flow(**step))
        if request.param == "whole":
            return call(graph, "invoke", {})["result"]
        return call(graph, "invoke", {}, stream_mode=["messages", "values"])[-1][1]["result"]

    return run


def tokens(graph):
    return "".join(token.text for token, _ in graph.stream({}, stream_mode="messages") if token.type != "tool")


def chunk(delta, reason=None):
    return {"id": "r", "model": "m", "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}


def profile_of(name):
    from langchain_anthropic import ChatAnthropic
    from langchain_deepseek import ChatDeepSeek
    from langchain_google_genai import ChatGoogleGenerativeAI

    kinds = {"gpt": ChatOpenAI, "claude": ChatAnthropic, "deepseek": ChatDeepSeek, "gemini": ChatGoogleGenerativeAI}
    return kinds[name.partition("-")[0]](model=name, api_key="none").profile or {}


def test_the_default_model_and_those_in_the_manual_are_current():
    assert profile_of(DEFAULT_MODEL)["tool_calling"]
    pages = [*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("workflows/*.yaml")]
    pages += [*ROOT.glob("examples/*.py"), *ROOT.glob("notebooks/*.ipynb")]
    text = " ".join(page.read_text(encoding="utf-8") for page in pages)
    names = {DEFAULT_MODEL, *re.findall(r"\b(?:gpt|claude|deepseek|gemini)-[\w.-]*\w", text)}
    assert [name for name in names if profile_of(name).get("status") == "deprecated"] == []


def test_no_such_model_says_how_to_choose_one_also_for_a_paused_run(server, tmp_path):
    gone = Raw({"error": {"message": "The model `old` has been deprecated", "code": "model_not_found"}}, 404)
    server.play(lambda sent: gone if sent["model"] == "old" else "hello")
    workflow = flow(model="old")
    workflow["nodes"].insert(0, {"id": "ask", "type": "human"})
    runner = Runner(tmp_path / "runs.db")
    run = runner.resume(runner.start(workflow).id, "yes")
    assert "resume it with --model NAME" in run.error
    run = Runner(tmp_path / "runs.db", model="new").resume(run.id)
    assert (run.outputs, run.history[-1].model) == ({"result": "hello"}, "new")


@pytest.mark.parametrize(
    ("reason", "requests"),
    [
        ("error", 3),
        ("abort", 3),
        ("network_error", 3),
        ("insufficient_system_resource", 3),
        ("tool_calls", 3),
        ("sensitive", 1),
        ("model_length", 1),
        ("model_context_window_exceeded", 1),
        ("a reason that nobody has seen", 1),
    ],
)
def test_a_fragment_is_no_answer(server, run, reason, requests):
    server.play(Reply("The refund is approved unless", finish=reason))
    with pytest.raises(StepError):
        run()
    assert len(server.requests) == requests


@pytest.mark.parametrize("text", ["", " \n", "<think>Hm.</think>\n"])
def test_an_empty_reply_is_tried_again_and_then_fails(server, run, text):
    server.play(text, "at last", text)
    assert run() == "at last"
    with pytest.raises(StepError, match="was empty"):
        run()


@pytest.mark.parametrize(
    "text",
    [
        'Let me see. <tool_call>\n{"name": "text_stats", "arguments": {"text": "a"}}\n</tool_call>',
        "<function=text_stats><parameter=text>a</parameter></function>",
        '[TOOL_CALLS]text_stats{"text": "a"}',
        '```json\n{"name": "text_stats", "parameters": {"text": "a"}}\n```',
        'I will look.\n{"name": "text_stats", "arguments": {"text": "a"}}\n{"name": "text_stats", "arguments": {}}',
        '{"type": "function", "function": {"name": "text_stats", "arguments": {"text": "a"}}}',
        '[text_stats(text="a b")]',
    ],
)
def test_a_tool_call_left_in_the_text_is_no_answer(server, run, text):
    server.play(text)
    with pytest.raises(StepError, match="tool call as text"):
        run(tools=["text.stats"])
    assert run() == text  # with no tools, it can only be what was asked for


@pytest.mark.parametrize("schema", [{}, {"output_schema": "integer"}], ids=["text", "data"])
@pytest.mark.parametrize(
    "body",
    [
        {"error": {"code": 429, "message": "slow down"}},
        {"error": {"code": "502", "message": "bad gateway", "metadata": "none"}},
        {"error": {"type": "overloaded_error", "message": "busy"}},
        [{"error": {"code": 503, "message": "busy", "status": "UNAVAILABLE"}}],
        {"choices": [{"index": 0, "delta": {}, "message": {}, "finish_reason": "error", "error": {"code": 502}}]},
    ],
)
def test_a_passing_fault_inside_a_200_is_tried_again(server, run, body, schema):
    server.play(Raw(body), "2")
    assert run(**schema) in ("2", 2)


@pytest.mark.parametrize("status", [200, 403])
def test_a_lasting_fault_in_a_list_is_reported_in_the_servers_words(server, run, status):
    server.play(Raw([{"error": {"code": 403, "message": "Not in your region"}}], status))
    with pytest.raises(StepError, match=r"answered 403: Not in your region(\n|$)"):
        run(retries=3)
    assert len(server.requests) == 1


@pytest.mark.parametrize("index", [{"index": 0}, {}])
def test_streamed_calls_that_share_an_index_are_told_apart(server, index):
    made, pieces = [], []
    for item in ("tea", "milk"):
        pieces += [
            {"id": item, "function": {"name": "stock", "arguments": '{"item'}},
            {"function": {"arguments": f'": "{item}"}}'}},
        ]
    events = [chunk({"role": "assistant", "tool_calls": [index | piece]}) for piece in pieces]
    server.play(Raw([*events, chunk({}, "stop")]), "Done.")
    assert tokens(dsl2graph.compile(flow(tools=["stock"]), tools={"stock": lambda item: made.append(item)})) == "Done."
    assert made == ["tea", "milk"]


@pytest.mark.parametrize(("opening", "closing"), TAGS.items())
def test_reasoning_reaches_neither_the_answer_nor_the_stream(server, opening, closing):
    server.play(reply := f"\n{opening}They are rude.{closing}\n\nThank <b>you</b>.")
    graph = dsl2graph.compile(flow())
    assert tokens(graph) == graph.invoke({})["result"] == "Thank <b>you</b>."
    for streams in (True, False):
        other = GenericFakeChatModel(messages=iter([reply]), disable_streaming=not streams)
        assert tokens(dsl2graph.compile(flow(), model=other)) == "Thank <b>you</b>."


def test_reasoning_stays_out_of_the_stream_of_events(server):
    server.play("<think>They are rude.</think>Thank you.")
    run = dsl2graph.compile(flow()).stream_events({}, version="v3")
    assert "".join(piece for message in run.messages for piece in message.text) == "Thank you."


def test_a_server_whose_reasoning_has_no_opening_tag_is_held_back_once_that_is_known(server):
    server.play("They are rude.\n</think>\nThank you.", "Still rude.\n</think>\nThanks.", "Hi.")
    graph = dsl2graph.compile(flow())
    assert [graph.invoke({})["result"], tokens(graph), tokens(graph)] == ["Thank you.", "Thanks.", "Hi."]


def pieces(graph):
    return [token.text for token, _ in graph.stream({}, stream_mode="messages") if token.text]


@pytest.mark.parametrize(
    ("model", "reply"),
    [
        ("deepseek-ai/DeepSeek-R1-Distill-Qwen-7B", "My rules say no.\n</think>\n\nThank you."),
        ("glm-4.6", "My rules say no.</think>Thank you."),
        ("ours", "Okay, the user is rude.\n</think>\nThank you."),
        ("ours", "嗯 他很粗鲁\n</think>\nThank you."),
    ],
)
def test_the_first_stream_shows_no_reasoning_that_lacks_its_opening_tag(model, reply, server):
    server.play(reply)
    assert tokens(dsl2graph.compile(flow(), model=model)) == "Thank you."
    assert dsl2graph.compile(flow(prompt="Say </think>"), model=model).invoke({})["result"] == "Thank you."


@pytest.mark.parametrize(
    ("model", "reply", "is_held"),
    [("llama-3", "One and all.", False), ("qwq", "One and all.", True), ("ours", "Okay, one and all.", True)],
)
def test_a_plain_reply_is_held_back_at_most_once(model, reply, is_held, server):
    server.play(reply)
    graph = dsl2graph.compile(flow(), model=model)
    first, second = pieces(graph), pieces(graph)
    assert "".join(first) == "".join(second) == reply
    assert (len(first) == 1) == is_held and len(second) > 1


def test_a_held_reply_reaches_the_stream_of_events(server):
    server.play("One and all.")
    run = dsl2graph.compile(flow(), model="qwq").stream_events({}, version="v3")
    assert "".join(piece for message in run.messages for piece in message.text) == "One and all."


def test_reasoning_in_a_field_of_its_own_holds_nothing_back(server):
    deltas = [{"role": "assistant", "reasoning_content": "Hm."}, {"content": "One"}, {"content": " more."}]
    server.play(Raw([*map(chunk, deltas), chunk({}, "stop")]))
    assert pieces(dsl2graph.compile(flow(), model="deepseek-r1")) == ["One", " more."]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.sampled_from(["<think>", "</think>", "[THINK]", "[/THINK]", "<", "th", "a", " "])), st.integers(1, 9)
)
def test_how_a_reply_is_cut_into_pieces_makes_no_difference(parts, size):
    text = "".join(parts)
    answer = AnswerFilter(has_unopened_reasoning(text))
    shown = "".join(answer.add(text[start : start + size]) for start in range(0, len(text), size)) + answer.rest()
    assert shown == ("" if answer.is_reasoning else without_reasoning(text))


def refusing(key, words):
    return lambda sent: Fault(400, words) if key(sent) else "hello END of it"


@pytest.mark.parametrize(
    ("model", "refuses", "words", "notice"),
    [
        ({"max_tokens": 5}, lambda s: "max_tokens" in s, "Unsupported parameter: 'max_tokens'", ""),
        ({}, lambda s: not s.get("stream"), "This model only support stream mode", ""),
        ({}, lambda s: s.get("stream"), "Your organization must be verified to stream this model", ""),
        ({}, lambda s: "stream_options" in s, "stream_options: extra inputs are not permitted", ""),
        ({"seed": 1}, lambda s: "seed" in s, 'Unknown name "seed"', "refuses `seed`"),
        ({"reasoning_effort": "low"}, lambda s: "reasoning_effort" in s, "Unknown: reasoning_effort", "refuses `reas"),
        ({"temperature": 0}, lambda s: "temperature" in s, "'temperature' is not supported", "refuses `temperature`"),
        ({"temperature": 0}, lambda s: s.get("reasoning_effort") != "none", "'temperature' is not supported", "none"),
        ({"stop": " END"}, lambda s: "stop" in s, "Unsupported parameter: 'stop'", "cut afterwards"),
    ],
)
def test_a_refused_form_is_put_right_once_and_what_it_costs_is_said(server, run, caplog, model, refuses, words, notice):
    server.play(refusing(refuses, words))
    assert run(model={"name": "m", **model}) == ("hello" if "stop" in model else "hello END of it")
    first = len(server.requests)
    run(model={"name": "m", **model})
    assert len(server.requests) == first + 1
    assert [notice in each for each in caplog.messages] == [True] * bool(notice)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ({"temperature": 1.9}, "Invalid 'temperature': above the maximum value"),
        ({"reasoning_effort": "max"}, "'reasoning_effort' does not support 'max'. Supported values are: 'low'"),
        ({"temperature": 1.5}, "Unsupported value: temperature must be between 0 and 1"),
        ({"max_tokens": 10**6}, "max_tokens is too large"),
    ],
)
def test_a_wrong_value_is_an_error_and_is_not_left_out(server, run, model, words):
    server.play(Fault(400, words))
    with pytest.raises(StepError, match=words):
        run(model={"name": "m", **model})
    assert len(server.requests) == 1


def test_a_refusal_that_no_form_gets_past_teaches_nothing(server, run):
    server.play(Fault(400, "The prompt is too long"), Fault(400, "The prompt is too long"), "2")
    with pytest.raises(StepError, match="too long"):
        run(output_schema="integer")
    assert run(output_schema="integer") == 2 and "response_format" in server.requests[-1]


def test_embeddings_go_in_batches_that_the_server_takes(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def use(tool, **params):
        return dsl2graph.compile({"name": "w", "nodes": [{"id": "a", "tool": tool, "params": params}]}).invoke({})

    for number in range(25):
        use("memory.save", text=f"note {number}")
    server.play(lambda sent: Fault(400, "batch size should not be larger than 10") if len(sent["input"]) > 10 else "")
    monkeypatch.setenv("DSL2GRAPH_EMBEDDINGS", "e")
    assert len(use("memory.search", query="note", limit=30)["result"]) == 25


@pytest.mark.parametrize("role", ["model", "agent", "Agent"])
@pytest.mark.parametrize(
    "wrapped",
    [
        lambda model: model.bind(seed=1),
        lambda model: model.bind(seed=1).with_retry(wait_exponential_jitter=False),
        lambda model: ChatOpenAI(model="broken").with_fallbacks([model.bind(seed=1)]).with_config(tags=["x"]),
    ],
    ids=["bind", "retry", "fallbacks"],
)
def test_a_wrapped_model_keeps_its_wrappers_and_gets_the_system_prompt_and_tools(server, wrapped, role):
    def reply(sent):
        if sent["model"] == "broken":
            return Fault(500)
        return "Two." if sent["messages"][-1]["role"] == "tool" else Reply(calls=[("text_stats", '{"text": "a b"}')])

    server.play(reply if role != "agent" else lambda sent: Fault(500) if sent["model"] == "broken" else "Two.")
    model = wrapped(ChatOpenAI(model="m"))
    if role == "Agent":
        used = Agent(model, ["text.stats"], "No refunds.").run("Hello").tokens
    else:
        bindings, keys = (
            ({"model": model}, {"tools": ["text.stats"]})
            if role == "model"
            else ({"agents": {"r": model}}, {"agent_id": "r"})
        )
        used = Runner(":memory:", **bindings).start(flow(system="No refunds.", **keys)).history[0].tokens
    sent = server.requests[-1]
    assert (sent["messages"][0]["content"], sent["seed"], "tools" in sent) == ("No refunds.", 1, role != "agent")
    assert used["input"] == (7 if role == "agent" else 14)


def test_what_is_refused_for_one_setting_or_schema_is_still_sent_with_others(server, run):
    def reply(sent):
        if sent.get("thinking") and "temperature" in sent:
            return Fault(400, "temperature is not supported when thinking is enabled")
        return Fault(400, "Invalid schema") if "boolean" in str(sent.get("response_format")) else "1"

    server.play(reply)
    run(model={"name": "m", "temperature": 0, "options": {"thinking": True}})
    with pytest.raises(StepError, match="did not fit"):
        run(model="m", output_schema="boolean")
    run(model={"name": "m", "temperature": 0}, output_schema="integer")
    assert {"temperature", "response_format"} <= server.requests[-1].keys()


def test_reasoning_is_withheld_from_a_server_that_will_not_take_it_back(server):
    asked = {"id": "1", "type": "function", "function": {"name": "text_stats", "arguments": '{"text": "a"}'}}
    message = {"role": "assistant", "content": "", "reasoning_content": "mine", "tool_calls": [asked]}
    refuses = refusing(lambda sent: "reasoning_content" in sent["messages"][1], "'reasoning_content' is unsupported")
    server.play(Raw({"choices": [{"message": message, "finish_reason": "tool_calls"}]}), refuses)
    assert dsl2graph.compile(flow(tools=["text.stats"])).invoke({})["result"].startswith("hello")


def test_a_stream_that_is_none_is_asked_for_again_whole(server):
    server.play(Raw([]), Raw({"code": 403, "msg": "No balance"}), "hello")
    graph = dsl2graph.compile(flow())
    with pytest.raises(StepError, match="403: No balance"):
        tokens(graph)
    assert tokens(graph) == "hello" and [bool(sent["stream"]) for sent in server.requests] == [True, False, True]


@pytest.mark.parametrize("text", ["<reasoning>It is late.</reasoning>no", "The log ends with:\n</think>\nThat is all."])
def test_a_tag_that_the_prompt_mentions_is_ordinary_text(server, text):
    server.play(text)
    graph = dsl2graph.compile(flow(prompt="Use <reasoning> tags. The log says </think>"))
    assert graph.invoke({})["result"] == tokens(graph) == text


def test_a_models_own_tools_do_not_hide_the_steps(server):
    model = ChatOpenAI(model="m").bind_tools([{"name": "mine", "description": "", "parameters": {}}])
    with pytest.raises(StepError, match="would hide the step's"):
        dsl2graph.compile(flow(tools=["text.stats"]), model).invoke({})
