"""Chat workflows through OpenAI's own client."""

import asyncio
import base64
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from dsl2graph.apps.server import client_turns
from dsl2graph.core.chat_words import CHINESE
from dsl2graph.core.dialogue import NO_REPLY_YET
from tests.chat.test_agent_tokens import AGENT, WORDS, counting_agent
from tests.doubles import World
from tests.mock_openai import Reply
from tests.server.bots import COUNTER, bot, say, when
from tests.server.served import TOKENS, WORKFLOWS, answer

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
ANSWER = {"id": "answer", "prompt": "{{ message }}", "history": True, "store_to": "reply", "retry_delay": 0}
APPROVE = {"id": "approve", "type": "human", "to": "manager", "prompt": "Secret?", "output_schema": "boolean"}


def client_of(served, name="ana"):
    return openai.OpenAI(base_url=f"{served.url}/v1", api_key=TOKENS.get(name, name))


class Chat:
    """Keeps its own transcript, as a chat window does."""

    def __init__(self, served, stream=False, name="ana", messages=(), **options):
        self.client, self.stream, self.messages, self.options = client_of(served, name), stream, [*messages], options

    def __call__(self, content):
        messages = [*self.messages, {"role": "user", "content": content}]
        options = {"stream": True, "stream_options": {"include_usage": True}} if self.stream else {}
        raw = self.client.chat.completions.with_raw_response.create(
            model="bot", messages=messages, **options, **self.options
        )
        self.conversation, result = raw.headers.get("x-conversation"), raw.parse()
        if self.stream:
            *chunks, result = result
            assert chunks[-1].choices[0].finish_reason == "stop"
            self.pieces = [each.choices[0].delta.content or "" for each in chunks]
        reply = "".join(self.pieces) if self.stream else result.choices[0].message.content
        self.messages, self.usage = [*messages, {"role": "assistant", "content": reply}], result.usage
        return reply


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


def test_the_user_backs_out_of_a_question(serve, stream):
    ask = {"id": "ask", "type": "human", "to": "user", "prompt": "Which?", "output_schema": "integer"}
    chat = Chat(serve([bot(when("order", ask), say("done"))]), stream)
    assert [chat(each) for each in ("order", "取消", "hi")] == ["Which?", CHINESE.backed_out, "done"]


def test_only_chats_are_models(serve):
    client = client_of(served := serve(model="offline"))
    assert [each.id for each in client.models.list()] == [client.models.retrieve("bot").id] == ["bot"]
    with pytest.raises(openai.NotFoundError) as refusal:
        client.chat.completions.create(model="double", messages=[{"role": "user", "content": "hi"}])
    assert refusal.value.code == "model_not_found"
    with pytest.raises(openai.AuthenticationError):
        client_of(served, "stranger").models.list()


def test_the_client_cannot_change_the_workflow(server, serve, stream):
    server.play("One two three four.")
    tools = [{"type": "function", "function": {"name": "intruder"}}]
    system = [{"role": "system", "content": "intruder"}]
    chat = Chat(serve([bot(ANSWER)]), stream, messages=system, tools=tools, temperature=1.75)
    assert chat("hi") == "One two three four." and (not stream or len(chat.pieces) > 3)
    assert chat.usage.total_tokens > chat.usage.completion_tokens > 0
    assert "intruder" not in str(server.requests) and "1.75" not in str(server.requests)


def test_a_question_is_answered_by_the_next_message_and_usage_counts_once(server, serve, stream):
    server.play("Hello")
    ask = {"id": "ask", "type": "human", "to": "user", "prompt": "Order?", "output_schema": "integer", "store_to": "n"}
    chat = Chat(serve([bot(ANSWER, ask, say("Order {{ n }}"))]), stream)
    assert chat("hi") == "Order?" and chat.usage.total_tokens > 0
    assert chat("42") == "Order 42" and chat.usage.total_tokens == 0


def test_identical_transcripts_stay_apart_across_servers(serve, database):
    first, second = (serve([COUNTER], database=database, tools=World().tools) for _ in range(2))
    chats = [Chat(first, user=f"customer {number}") for number in range(4)]
    assert [chat("hi") for chat in chats] == ["turn 1"] * 4
    names = [chat.conversation for chat in chats]
    for chat in chats:
        chat.client = client_of(second)
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda chat: chat("more"), chats)) == ["turn 2"] * 4
    assert [chat.conversation for chat in chats] == names and len(set(names)) == 4


def test_a_transcript_leads_only_its_owner_back(serve):
    served = serve([COUNTER], tools=World().tools)
    (own := Chat(served, user="cy"))("hi")
    assert Chat(served, name="bob", messages=own.messages, user="cy")("more") == "turn 1"
    assert Chat(served, messages=own.messages, user="di")("more") == "turn 1"
    assert own("more") == "turn 2"
    assert Chat(served, messages=own.messages[:2], user="cy")("other") == "turn 1"  # edited
    assert own("more") == "turn 3"


def test_an_unknown_transcript_becomes_the_history(server, serve):
    server.play("Blue", "Yes")
    brought = [{"role": "user", "content": "I like blue"}, {"role": "assistant", "content": "Noted"}]
    chat = Chat(served := serve([bot(ANSWER)]), messages=brought)
    assert [chat("Which colour?"), chat("Sure?")] == ["Blue", "Yes"]
    assert all("I like blue" in str(each) and "Noted" in str(each) for each in server.requests)
    stored = served.ana.get(f"/workflows/bot/conversations/{chat.conversation}").json()["exchanges"]
    assert [each["message"] for each in stored] == ["I like blue", "Which colour?", "Sure?"]


def test_deleting_a_conversation_leaves_nothing(serve, database):
    chat = Chat(served := serve([COUNTER], database=database, tools=World().tools))
    chat("hi"), chat("more")
    assert served.ana.delete(f"/workflows/bot/conversations/{(name := chat.conversation)}").status_code == 204

    async def parts_left():
        async with served.app.service.store.session() as session:
            return await session.read(lambda store: store.query("SELECT kind FROM dsl2graph_parts"))

    assert not asyncio.run(parts_left())
    assert chat("more") == "turn 1" and chat.conversation != name


def test_a_header_names_the_conversation(serve):
    served, header = serve([COUNTER], tools=World().tools), {"X-Conversation": "caf%C3%A9"}
    assert [Chat(served, extra_headers=header)("hi") for _ in range(2)] == ["turn 1", "turn 2"]
    assert [each["name"] for each in served.ana.get("/conversations").json()] == ["café"]


def test_a_failed_turn_runs_once_and_the_conversation_goes_on(serve, stream):
    chat = Chat(served := serve([COUNTER], tools=World().tools), stream)
    chat("hi")
    with pytest.raises(openai.APIError, match="stopped at step `fail`") as failure:
        chat("boom")
    assert "boom" not in str(failure.value) and len(served.ana.get("/runs?status=failed").json()) == 1
    assert chat("more") == "turn 2"


def test_text_that_was_taken_back_never_passes_as_the_reply(server, serve):
    server.play(Reply("Half of an answer", cut="abruptly"), "Another answer.")
    with pytest.raises(openai.APIError, match=r"(?s)is void.*Another answer\."):
        Chat(serve([bot(ANSWER)]), stream=True)("hi")


def test_an_agent_streams_its_answer_and_not_what_it_says_before_a_tool(server, serve):
    server.play(*counting_agent())
    assert Chat(serve([AGENT]), stream=True)("hi") == "".join(WORDS)


def test_a_second_try_that_starts_alike_goes_on(server, serve):
    server.play(Reply("Half of an answer", cut="abruptly"), "Half of an answer, and the rest.")
    assert Chat(serve([bot(ANSWER)]), stream=True)("hi") == "Half of an answer, and the rest."


@pytest.mark.parametrize("headers", [{}, {"X-Conversation": "c"}])
def test_a_late_reply_comes_once_with_the_next_answer(serve, stream, headers):
    served = serve([bot(when("refund", APPROVE), say("Done: {{ message }}"))])
    chat = Chat(served, stream, extra_headers=headers)
    assert [chat("refund"), chat("a")] == [NO_REPLY_YET, "Done: a"]
    answer(served.mia, served.ana.get("/runs?status=waiting").json()[0], True)
    assert [chat("b"), chat("c")] == ["Done: refund\n\nDone: b", "Done: c"]


def test_a_turn_that_outlasts_the_request_replies_with_the_next_answer(serve, monkeypatch):
    gate = threading.Event()

    def slow():
        return gate.wait(20)

    chat = Chat(serve([bot({"id": "s", "tool": "slow"}, say("Done: {{ message }}"))], tools=[slow]))
    with monkeypatch.context() as patch:
        patch.setattr(client_turns, "WAIT_SECONDS", 0)
        assert chat("a") == client_turns.STILL_WORKING
    gate.set()
    assert [chat("b"), chat("c")] == ["Done: a\n\nDone: b", "Done: c"]


def test_pictures_and_files_reach_the_model(server, serve):
    server.play("Seen", "Yes")
    pdf = base64.b64encode(b"%PDF-1.4\n%%EOF").decode()
    picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}
    file = {"type": "file", "file": {"filename": "a.pdf", "file_data": f"data:application/pdf;base64,{pdf}"}}
    chat = Chat(serve([bot(ANSWER | {"attach": "{{ attachments }}"})]))
    assert chat([{"type": "text", "text": "Look"}, picture, file]) == "Seen"
    assert PNG in str(server.requests) and pdf in str(server.requests)
    name = chat.conversation
    assert chat("Sure?") == "Yes" and chat.conversation == name


@pytest.mark.parametrize(
    "messages",
    [
        None,
        [],
        ["hi"],
        [{"role": [], "content": "hi"}],
        [{"role": "user", "content": 1}],
        [{"role": "user", "content": ""}],
        [{"role": "user", "content": [{"type": "text"}]}],
        [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "cat.png"}}]}],
        [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "Well"}],
    ],
)
def test_bad_messages_are_refused(serve, messages):
    with pytest.raises(openai.BadRequestError) as refusal:
        client_of(serve(WORKFLOWS, model="offline")).chat.completions.create(model="bot", messages=messages)
    assert refusal.value.param.startswith("message")


def test_several_replies_are_refused(serve):
    served = serve([COUNTER], tools=World().tools)
    with pytest.raises(openai.BadRequestError) as refusal:
        Chat(served, n=2)("hi")
    assert refusal.value.param == "n" and not served.ana.get("/runs").json()
    assert Chat(served, n=1)("hi") == "turn 1"


def test_a_fail_step_tells_the_user_why_and_nobody_can_claim_to_be_another(serve, stream):
    refuse = {"id": "refuse", "fail": "订单不是 {{ run.user }} 的。"}
    served = serve([bot(when("order", refuse), say("{{ run.user }}"))])
    chat = Chat(served, stream, user="bob")
    with pytest.raises(openai.APIError, match="订单不是 ana 的。"):
        chat("order")
    assert chat("who") == "ana"
