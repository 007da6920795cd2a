"""Takes a turn for a client that keeps its own transcript, whichever format the client speaks.

A format reads its request into a `ClientTranscript`, calls `take_turn`, and writes out the `ClientTurn`.
"""

import secrets
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from starlette.requests import Request

from dsl2graph.apps.server import chat_apps
from dsl2graph.apps.server.chat_api import streamed_turn
from dsl2graph.apps.server.file_links import file_links
from dsl2graph.apps.server.followers import is_under_way
from dsl2graph.apps.server.guard import service_of
from dsl2graph.apps.server.matching import ClientRequest
from dsl2graph.apps.server.positions import ClientPosition
from dsl2graph.apps.server.runs_api import key_of
from dsl2graph.apps.server.service import Service
from dsl2graph.apps.server.transcripts import ClientTranscript
from dsl2graph.apps.server.views import error_view, files_view
from dsl2graph.apps.web.http import Problem, user_of
from dsl2graph.apps.web.users import User
from dsl2graph.calls.spending.usage import Usage
from dsl2graph.core.chat import USER
from dsl2graph.core.chat_words import words_for
from dsl2graph.core.dialogue import NO_REPLY_YET
from dsl2graph.core.tokens import Token
from dsl2graph.errors import InputError
from dsl2graph.flow.steps import Condition, Loop, ModelStep, Parallel, SubWorkflow, Switch, Transform
from dsl2graph.runs.chat.turn import checked_name
from dsl2graph.runs.run import Run
from dsl2graph.workflow import Workflow

CONVERSATION = "X-Conversation"
CUSTOMER = "X-OpenWebUI-User-Id"  # Open WebUI sends no `user`, but can be set to send this
RETRIES = "x-stainless-retry-count"  # from OpenAI's SDKs
TALKING_STEPS = ModelStep, Transform, Condition, Switch, Parallel, Loop, SubWorkflow
WAIT_SECONDS = 540  # OpenAI's clients give up after 600, and then send the message again
STILL_WORKING = "(Still working on it. Write again later for the reply.)"


class ClientReply(NamedTuple):
    """All that one request is told: any late replies, and then that of its turn."""

    text: str
    usage: Usage  # of this request alone; a turn that asks the user something spans several
    files: Sequence[dict[str, Any]] = ()  # of the turn's outputs, and of its question to the user

    @property
    def extras(self) -> dict[str, Any]:
        """What OpenAI's formats have no field for."""
        return {"files": self.files} if self.files else {}


Pieces = AsyncGenerator[str | ClientReply | None]


@dataclass(frozen=True)
class ClientTurn:
    """A turn that has begun. Read its reply once, either `whole` or as `pieces`. Both raise if the turn fails.

    The pieces are text, None for each long silence, and at last the `ClientReply`, which holds all that text.
    """

    id: str
    created: int  # in seconds since 1970
    model: str
    conversation: str | None
    pieces: Pieces

    @property
    def headers(self) -> dict[str, str]:
        return {CONVERSATION: quote(self.conversation)} if self.conversation else {}

    async def whole(self) -> ClientReply:
        *_, reply = [piece async for piece in self.pieces]
        assert isinstance(reply, ClientReply)
        return reply


def chat_named(request: Request, model: Any) -> Workflow:
    """The chat workflow that a model's name stands for."""
    if not isinstance(model, str):
        raise Problem(400, "`model` must be the id of a chat workflow", "model")
    workflow = service_of(request).catalog.by_id.get(model)
    if not workflow or not workflow.flow.is_chat:
        raise Problem(404, "there is no such chat workflow; `/v1/models` lists them", "model")
    return workflow


async def take_turn(
    request: Request,
    workflow: Workflow,
    transcript: ClientTranscript,
    *,
    inputs: Any = None,
    is_streamed: bool = False,
    conversation: str | None = None,
) -> ClientTurn:
    """Begins a turn with the transcript's last message.

    It goes on with the `conversation` of that name, or else the one that the header or the transcript leads to.
    """
    service = service_of(request)
    if transcript.chore:
        async with service.store.session() as session:
            note = partial(chat_apps.note_app, client=_client_of(request), is_for_many=transcript.chore.is_for_many)
            await session.write(note)
        return _with_no_run(workflow, transcript.chore.reply)
    user = user_of(request)
    deadline = time.monotonic() + WAIT_SECONDS
    service.check_room_for_stream(user)
    asked = _client_request(request, transcript, inputs, conversation)
    is_from_a_browser = request.headers.get("user-agent", "").startswith("Mozilla/")  # as desktop apps say too
    asked = replace(asked, seems_from_an_app=is_from_a_browser or (is_streamed and bool(transcript.earlier)))
    position = await ClientPosition.take(
        service.store, asked, _can_regenerate(workflow), await service.can_act(workflow)
    )
    if not position:
        return _with_no_run(workflow, words_for(transcript.new[-1].text).may_be_repeat)

    message = position.message
    given: dict[str, Any] = {
        "attachments": message.attachments,
        "inputs": inputs,
        "earlier": transcript.history,
        "customer": position.customer,
        "is_unread": position.is_unread,
        "key": position.bookmark.key,
        "is_keyed": asked.key is not None,  # by the client itself
        "as_sent": asked.contents(taken=1, is_answer=True),  # whatever the conversation has come to since
    }
    try:
        if is_streamed:
            begun, progress = await streamed_turn(service, user, workflow, message.text, position.key.name, **given)
        else:
            begun = await service.chat(user, workflow, message.text, position.key.name, None, **given)
            progress = _only_the_end(service, user, begun, deadline)
    except Exception:
        await position.give_back()
        raise

    delivery = _Delivery(request, begun, position)
    if position.is_past(begun):
        await position.give_back()
        delivery.position = None
    exchange = begun.exchanges[-1]
    turn_id = f"{begun.id}-{exchange.number}"
    return ClientTurn(turn_id, int(exchange.time), workflow.id, begun.conversation, delivery.pieces(progress))


def _client_request(request: Request, transcript: ClientTranscript, inputs: Any, name: str | None) -> ClientRequest:
    """The transcript, with what the headers say about it."""
    if transcript.owner.customer is None:
        transcript = replace(transcript, owner=transcript.owner._replace(customer=request.headers.get(CUSTOMER)))
    is_retry = request.headers.get(RETRIES, "0") != "0"
    return ClientRequest(
        transcript, inputs, name or _name_in_header(request), key_of(request), is_retry, _client_of(request)
    )


def _client_of(request: Request) -> str:
    return chat_apps.client_id(user_of(request).name, request.headers.get("user-agent", ""))


def _can_regenerate(workflow: Workflow) -> bool:
    """Whether taking a message twice can do no harm: the workflow only talks, and remembers nothing."""
    steps = workflow.flow.steps_run
    has_tools = any(step.agent.tools for step in steps if isinstance(step, ModelStep))
    return all(isinstance(step, TALKING_STEPS) for step in steps) and not has_tools and not workflow.flow.remembered


def _with_no_run(workflow: Workflow, reply: str) -> ClientTurn:
    async def pieces() -> Pieces:
        yield reply
        yield ClientReply(reply, Usage())

    return ClientTurn(secrets.token_hex(8), int(time.time()), workflow.id, None, pieces())


async def _only_the_end(service: Service, user: User, begun: Run, deadline: float) -> AsyncGenerator[Run]:
    yield await service.after(user, begun, max(deadline - time.monotonic(), 0))


@dataclass
class _Delivery:
    """Brings a turn's reply to its client, and notes what the client then holds."""

    request: Request
    begun: Run
    position: ClientPosition | None  # None for an old turn's reply, which moves the client nowhere

    async def pieces(self, progress: AsyncGenerator[Token | Run | None]) -> Pieces:
        sent: list[str] = []
        has_restarted = False
        async with aclosing(progress):
            late = await self._late_text()
            if late:
                yield late
            async for item in progress:
                if isinstance(item, Run):
                    reply = await self._settle(item, late, "".join(sent))
                    rest = reply.removeprefix("".join(sent))
                    if rest:
                        yield rest
                    yield ClientReply(
                        late + reply, item.usage - self.begun.usage, files_view(item, item.files_for_user)
                    )
                    continue
                if item and item.restart:
                    has_restarted = True
                if item and not has_restarted:
                    sent.append(item.text)
                    yield item.text
                else:  # after a restart, only the end shows whether what was sent still holds
                    yield None

    async def _late_text(self) -> str:
        """The replies that the client has not had, with the files of their turns."""
        text = ""
        exchanges = await self.position.late_replies(self.begun) if self.position else []
        last_of_run = {each.run: each for each in exchanges if each.run != self.begun.id}
        for exchange in exchanges:
            links = ""
            if last_of_run.get(exchange.run) is exchange:
                with suppress(Problem, InputError):  # its run has been deleted
                    links = file_links(self.request, await service_of(self.request).current(exchange.run))
            text += f"{exchange.reply}{links}\n\n"
        return text

    async def _settle(self, run: Run, late: str, sent: str) -> str:
        """Notes where the client now is, and gives the turn's reply.

        What was `sent` cannot be taken back, so if it is wrong, this raises.
        """
        position = None if await self.request.is_disconnected() else self.position
        try:
            reply = _reply_of(run, user_of(self.request)) + file_links(self.request, run)
            if not reply.startswith(sent):
                raise Problem(500, f"the reply broke off, so the text so far is void. The whole reply is:\n\n{reply}")
        except Problem:
            if position:
                await position.fail(late + sent)
            raise
        if position:
            await position.advance(self.begun, late + reply, is_under_way(run), _asks_the_user(run))
            await position.forget_if_harmless(run)
        return reply


def _reply_of(run: Run, user: User) -> str:
    """What the client is told of a turn as it stands. Raises Problem if it has failed."""
    if is_under_way(run):
        return STILL_WORKING
    if run.status in ("failed", "cancelled") and run.reply is None:
        raise Problem(500, f"{error_view(run, user) or 'the turn was cancelled'} (run {run.id})")
    if run.reply is None:
        return NO_REPLY_YET if run.questions else STILL_WORKING
    return run.reply


def _asks_the_user(run: Run) -> bool:
    return any(question.to == USER for question in run.questions)


def _name_in_header(request: Request) -> str | None:
    name = request.headers.get(CONVERSATION)
    if name is None:
        return None
    try:
        return checked_name(unquote(name), CONVERSATION)
    except InputError as error:
        raise Problem(400, str(error), CONVERSATION) from None
