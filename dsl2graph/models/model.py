"""A chat model as steps and agents use it: one that fits each request to its server, and checks each reply."""

import logging
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp

from dsl2graph.calls.call import Call, Target
from dsl2graph.calls.caller import Caller
from dsl2graph.calls.pacing.endpoint import Endpoint
from dsl2graph.calls.spending.bill import NeedsMore
from dsl2graph.calls.spending.prices import Tariff
from dsl2graph.calls.spending.quote import MODEST_REPLY, attached_in, most_input
from dsl2graph.compat.langchain import ambient_config, anybody_listens, model_is_async
from dsl2graph.core import limits
from dsl2graph.core.attachments import Attachment
from dsl2graph.core.concurrency import call_async, call_blocking, call_briefly, closed_in_time, either, seconds_left
from dsl2graph.core.policy import Limits
from dsl2graph.core.quotas import collecting_quotas
from dsl2graph.core.tokens import TokenStream
from dsl2graph.core.values import Mismatch, Schema, settled, to_data, to_text
from dsl2graph.errors import CallError, words_of
from dsl2graph.models.attached import as_sent, attachment_names, pages_in
from dsl2graph.models.bounds import bounded, can_be_bounded, is_too_high, is_too_low, own_bound
from dsl2graph.models.cache_marks import marked, plan_for
from dsl2graph.models.endings import check_ending, check_text, is_cut_off
from dsl2graph.models.faults import (
    EmptyStream,
    RequestRefused,
    failure_of,
    is_too_long,
    keys_of,
    may_be_about_attachments,
)
from dsl2graph.models.flex import flex_failure
from dsl2graph.models.forms import RequestForm, recalled, remedies_for, remember
from dsl2graph.models.history import turns_in, turns_that_fit, with_last_turns
from dsl2graph.models.listener import FirstListener, StreamingListener
from dsl2graph.models.malformed_calls import reply_behind
from dsl2graph.models.offline import OfflineChatModel
from dsl2graph.models.providers import CacheRules, provider_of
from dsl2graph.models.reasoning import (
    ORDINARY_TAGS,
    answer_in,
    has_unopened_reasoning,
    may_reason_unopened,
    tags_mentioned_in,
)
from dsl2graph.models.shapes import Shaped, settings_of, shaped
from dsl2graph.models.text_tools import with_calls_from_text, with_tools_described
from dsl2graph.models.wrappers import ChatModel, models_in
from dsl2graph.wording import joined

AUTHOR = "dsl2graph_model"  # in a reply's metadata, the name of the model that wrote it
UNOPENED = "reasons with no opening tag"  # among an endpoint's lessons
PLAIN = "has answered without that"  # likewise, with the settings, since they can turn reasoning on
REFUSED_BOUND = "refused bound"  # likewise: a bound on a reply that is past the model's own
SHOWN_FROM = 4096  # tokens; under a budget's bound that is lower, a reply is not streamed


class _Ask(NamedTuple):
    """All of a request but its messages."""

    tools: Sequence[Schema]
    schema: Schema | None
    attachments: Mapping[str, Attachment]
    tokens: TokenStream | None


@dataclass(eq=False)
class Model:
    """A chat model that is ready to be asked, with its endpoint, its prices and its fallbacks."""

    chat: ChatModel
    name: str
    endpoint: Endpoint = field(default_factory=Endpoint)
    fallbacks: Sequence["Model"] = ()
    key: str = field(default="", repr=False)  # so that it can be kept out of errors
    limits: Limits = field(default_factory=Limits)
    unasked: bool = False  # nobody chose it: it stands in because no model is set
    tariff: Tariff = Tariff("offline", simulated=True)  # noqa: RUF009
    terms: str = ""  # a digest, which is the same for models that would answer alike
    _shapes: dict[tuple[RequestForm, int, int], Shaped] = field(default_factory=dict, repr=False)

    @cached_property
    def simulated(self) -> bool:
        """Whether the offline model gives all its answers."""
        return all(isinstance(each, OfflineChatModel) for each in models_in(self.chat))

    async def request(
        self,
        messages: Sequence[BaseMessage],
        caller: Caller,
        tools: Sequence[Schema] = (),
        schema: Schema | None = None,
    ) -> AIMessage:
        """Asks for a whole reply, with text or tool calls, through the chain of calls.

        The messages themselves must ask for the `schema` in words.
        """
        tokens = None if caller.id.specialist else caller.tokens  # a specialist answers its agent, not the user
        ask = _Ask(tools, schema, caller.attachments, tokens)
        targets = [
            Target(
                each.name,
                partial(each.send, ask),
                each.endpoint,
                each.limits,
                each.tariff_as_set,
                (each.terms, tools, schema),
                measure=partial(_most_input, ask),
                cache_plan=plan_for(each.cache_rules, messages, caller, tools, schema) if each.cache_rules else None,
            )
            for each in (self, *self.fallbacks)
        ]
        reply: AIMessage = await caller.call("model", list(messages), targets, repeatable=True)
        return reply

    async def send(self, ask: _Ask, call: Call) -> AIMessage:
        """Makes one try of a call. This is the end of the chain."""
        messages = [self._readable(each) for each in call.request]
        attached = attachment_names(messages)
        if attached:
            messages = await call_briefly(list, as_sent(messages, ask.attachments))
        try:
            return await self._with_the_turns_that_fit(ask, messages, call)
        except CallError as error:
            if not attached or not may_be_about_attachments(error):
                raise
            hint = "choose a model that takes pictures and PDFs, or give it a PDF's text with `file.read`"
            raise CallError(f"the model `{self.name}` did not take {attached}: {error} ({hint})", "never") from None

    async def _with_the_turns_that_fit(self, ask: _Ask, messages: list[BaseMessage], call: Call) -> AIMessage:
        """Sends the messages, without the oldest turns of a conversation where they do not fit.

        That goes by the model's profile where it has one, and in any case by what the server says.
        """
        turns = turns_in(messages)
        if turns and self._window:
            turns = turns_that_fit(messages, self._window - self._settings.get("max_tokens", 0))
        with_marks = marked(self.cache_rules, messages, call.marks) if call.marks and self.cache_rules else []
        while True:
            try:
                plain = with_last_turns(messages, turns)
                return await self._in_a_form_that_fits(ask, plain, with_last_turns(with_marks, turns), call)
            except CallError as error:
                if not turns or not is_too_long(error):
                    raise
            call.stop.check()
            turns //= 2

    async def _in_a_form_that_fits(
        self, ask: _Ask, plain: list[BaseMessage], with_marks: list[BaseMessage], call: Call
    ) -> AIMessage:
        """Sends the messages in the form that last worked. If that is refused, tries what the refusal suggests."""
        schema_text = to_text(ask.schema)
        form = recalled(self.endpoint.lessons, self._settings_text, schema_text)
        refusals: dict[RequestForm, RequestRefused] = {}
        streams = True
        bound = self._bound_for(call)
        tokens = ask.tokens if _is_shown_as_written(bound, call) else None
        while True:
            request = self._shaped(form if streams else replace(form, stream=False), ask.tools, ask.schema)
            messages = plain
            if with_marks and form.cache_marks:
                messages = with_marks
                request = replace(request, had=request.had | {"marks"})
            if [each.type for each in messages] == ["system"]:
                request = replace(request, had=request.had | {"lone system"})
                if not (form.lone_system and provider_of(models_in(self.chat)[0]).lone_system):
                    messages = [HumanMessage(messages[0].content)]
            if bound:
                request = replace(request, chat=bounded(request.chat, bound), had=request.had | {"max_tokens"})
            try:
                reply = await self._reply(call, request, messages, self._if_of_use(tokens, ask, form))
                break
            except EmptyStream:  # asked without a stream, the server's answer can be read, whatever it is
                if not streams:
                    raise
                streams = False
            except RequestRefused as refusal:
                if bound and is_too_low(refusal.reason):
                    raise NeedsMore from None
                if bound and (is_too_long(refusal) or is_too_high(refusal.reason)):
                    if not is_too_long(refusal):
                        self.endpoint.lessons[REFUSED_BOUND] = bound
                    bound = None  # the server's own limit is lower, and so holds the budget too
                    continue
                refusals[form] = refusal
                untried = [each for each in remedies_for(refusal.reason, form, request.had) if each not in refusals]
                if not untried:
                    messages_so_far = dict.fromkeys(map(words_of, refusals.values()))
                    refusal.args = (joined("; then ", messages_so_far),)
                    raise
                form = untried[0]
            call.stop.check()
        if refusals:
            remember(self.endpoint.lessons, self._settings_text, schema_text, form)
        for notice in form.notices(self._settings):
            self._tell_once(notice)
        if bound and _has_reached(bound, reply):
            raise NeedsMore
        if "stop" in form.left_out:
            reply = _cut_at_stop(reply, self._settings.get("stop"))
        return self._checked(reply, request)

    def _if_of_use(self, tokens: TokenStream | None, ask: _Ask, form: RequestForm) -> TokenStream | None:
        """The stream, unless it takes only an answer and the reply could not tell that from a tool's preamble."""
        if not (tokens and tokens.only_answer and ask.tools):
            return tokens
        may_mark_answer = form.responses_api or getattr(models_in(self.chat)[0], "use_responses_api", False)
        return tokens if may_mark_answer else None

    def _bound_for(self, call: Call) -> int | None:
        """The bound that a budget puts on the reply, unless the model's own or its server's is as low."""
        granted = call.bill.granted if call.bill else None
        if not granted or not can_be_bounded(self.chat):
            return None
        own = self.tariff_as_set.longest_reply or math.inf
        return granted if granted < min(own, self.endpoint.lessons.get(REFUSED_BOUND, math.inf)) else None

    @cached_property
    def tariff_as_set(self) -> Tariff:
        """The tariff, with the bound that the client has, which may be a default of its own or among its options."""
        return replace(self.tariff, longest_reply=own_bound(self.chat))

    @cached_property
    def cache_rules(self) -> CacheRules | None:
        """How its requests are marked for the prompt cache, if they need marks and the user has set none."""
        first, *others = map(provider_of, models_in(self.chat))
        if self.tariff.has_own_marks or any(each is not first for each in others):
            return None
        return first.cache_of(self.tariff.model)

    @cached_property
    def _window(self) -> int | None:
        """The most tokens that the model reads, if its profile says."""
        profile = getattr(models_in(self.chat)[0], "profile", None) or {}
        return profile.get("max_input_tokens")

    @cached_property
    def _settings(self) -> dict[str, Any]:
        return settings_of(models_in(self.chat)[0])

    @cached_property
    def _settings_text(self) -> str:
        """The settings as one key of the endpoint's lessons, since whether it takes one can depend on the others."""
        return repr([self._settings, getattr(models_in(self.chat)[0], "extra_body", None)])

    @cached_property
    def _keys(self) -> list[str]:
        """Every key that an error of this model could quote."""
        keys = [key for each in models_in(self.chat) for key in keys_of(each)]
        return [self.key, *keys] if self.key else keys

    def _shaped(self, form: RequestForm, tools: Sequence[Schema], schema: Schema | None) -> Shaped:
        """The chat model, bound for this kind of request.

        Binding is slow, and a step always passes the same objects. A `Shaped` holds them, which keeps their ids.
        """
        key = (form, id(tools), id(schema))
        if key not in self._shapes:
            self._shapes[key] = shaped(self.chat, form, tools, schema)
        return self._shapes[key]

    def _tell_once(self, notice: str) -> None:
        """Logs a warning about the model, unless it has been logged for this endpoint."""
        mark = object()  # `setdefault` is atomic, so only one thread finds its own mark there
        if self.endpoint.lessons.setdefault(notice, mark) is mark:
            logging.getLogger("dsl2graph").warning("The model `%s` %s.", self.name, notice)

    async def _reply(
        self, call: Call, request: Shaped, messages: list[BaseMessage], tokens: TokenStream | None
    ) -> AIMessage:
        """Sends one request, and bills its reply, which is still to be checked."""
        if request.tools_in_text:
            messages = with_tools_described(messages, request.tools)
        ordinary_tags = tags_mentioned_in(messages)
        if self.endpoint.lessons.get(UNOPENED):  # or a user could type the tag to see the reasoning
            ordinary_tags = [tag for tag in ordinary_tags if tag != "</think>"]
        listener_class = StreamingListener if tokens else FirstListener
        listener = listener_class(self._keys, self._reasons_unopened(), ordinary_tags, tokens, bool(request.tools))
        labels = {"step": call.id.step}
        if call.id.specialist:
            labels["agent"] = call.id.specialist
        ambient = ambient_config()
        config = RunnableConfig(metadata={**ambient.get("metadata", {}), **labels})
        if request.tools or tokens or anybody_listens():
            config["callbacks"] = listener.before(ambient.get("callbacks"))
        options = {"labels": labels | {"workflow_run": call.id.run}} if self.simulated else {}
        bill = call.bill  # a later try has another, if this one is abandoned
        assert bill
        try:
            with collecting_quotas(call.quotas):
                reply = await self._invoke(request.chat, messages, config, options)
        except GraphBubbleUp:
            raise
        except Exception as error:
            if salvaged := reply_behind(error):
                bill.add_reply(None, self.tariff)
                return salvaged
            failure = failure_of(error, self._keys)
            if self.tariff.flex and not listener.has_heard:
                failure = flex_failure(failure, self.name)
            if isinstance(failure, CallError) and listener.has_heard:
                failure.got_no_reply = True
        else:
            bill.add_reply(reply, self.tariff)
            return self._marked(listener.restored(reply), ordinary_tags)
        raise failure

    def _reasons_unopened(self) -> bool | None:
        """Whether a reply may start with reasoning that no tag opens, or None if only its first words can tell."""
        lessons = self.endpoint.lessons
        if lessons.get(UNOPENED):
            return True
        if self.simulated or (PLAIN, self._settings_text) in lessons:
            return False
        return may_reason_unopened(self.tariff.model) or None

    def _marked(self, reply: AIMessage, ordinary_tags: list[str]) -> AIMessage:
        """The reply with notes in its metadata: who wrote it, and which tags in it are not reasoning."""
        metadata = reply.response_metadata | {AUTHOR: self.name}
        if ordinary_tags:
            metadata[ORDINARY_TAGS] = ordinary_tags
        return reply.model_copy(update={"response_metadata": metadata})

    def _readable(self, message: BaseMessage) -> BaseMessage:
        """The message as this model can read it. Another's reply loses its reasoning and its signatures."""
        if isinstance(message, AIMessage) and message.response_metadata.get(AUTHOR, self.name) != self.name:
            return AIMessage(answer_in(message), tool_calls=message.tool_calls)
        return message

    async def _invoke(self, chat: ChatModel, messages: list[BaseMessage], config: RunnableConfig, options: Any) -> Any:
        """Calls LangChain's model in the way that suits it and this run: in a thread, on a loop or directly."""
        models = models_in(self.chat)
        if not all(map(model_is_async, models)):
            return await call_blocking(chat.invoke, messages, config, **options)
        # Only an async request can be closed when its time is up. A client of the user's own must not be bypassed.
        if seconds_left() < math.inf and not any(getattr(each, "http_client", None) for each in models):
            return await call_async(lambda: closed_in_time(chat.ainvoke(messages, config, **options)))
        return await either(chat.invoke, chat.ainvoke, messages, config, **options)

    def _checked(self, reply: AIMessage, request: Shaped) -> AIMessage:
        """The reply, ready for a step. Raises CallError if it is no answer."""
        check_ending(reply)
        if has_unopened_reasoning(str(reply.text), reply.response_metadata.get(ORDINARY_TAGS, ())):
            self.endpoint.lessons[UNOPENED] = True  # so that later streams hold back their start
        elif reply.text and "</think>" not in answer_in(reply) and not is_cut_off(reply):
            self.endpoint.lessons[PLAIN, self._settings_text] = True
        if request.tools_in_text:
            reply = with_calls_from_text(reply)
        reply = _settled(reply)
        if not reply.tool_calls and not reply.invalid_tool_calls:
            check_text(answer_in(reply), [each["function"]["name"] for each in request.tools])
        return reply


async def _most_input(ask: _Ask, messages: Sequence[BaseMessage], is_exact: bool) -> int:
    """An upper estimate of the tokens in a request."""
    blocks = attached_in(messages)
    pages = await call_briefly(pages_in, blocks, ask.attachments) if blocks and is_exact else len(blocks)
    return most_input(messages, pages, ask.tools, ask.schema)


def _is_shown_as_written(bound: int | None, call: Call) -> bool:
    """Whether to stream a reply under a budget's bound. One that may well be asked for again comes whole instead.

    A try that is alone has half of what is left, so that no larger one can follow it.
    """
    if not bound or not call.bill:
        return True
    return bound >= (SHOWN_FROM if call.bill.is_alone else MODEST_REPLY)


def _has_reached(bound: int, reply: AIMessage) -> bool:
    """Whether it was this bound that cut the reply off, and not a much lower one of the server's."""
    written = reply.usage_metadata["output_tokens"] if reply.usage_metadata else 0
    return is_cut_off(reply) and (bound < SHOWN_FROM or written >= bound / 2)


def _settled(reply: AIMessage) -> AIMessage:
    """The reply in a form that can be stored, and sent back to the model."""
    try:
        calls = [call | {"args": to_data(call["args"], limits.NESTING + 1)} for call in reply.tool_calls]
        fields = settled(dict(reply) | {"tool_calls": calls}, limits.WRAPPED_NESTING)
    except Mismatch as mismatch:
        raise CallError(f"the model's reply is {mismatch}") from None
    return reply.model_copy(update=fields)


def _cut_at_stop(reply: AIMessage, stops: list[str] | str | None) -> AIMessage:
    """The reply as it would be if the server had obeyed `stop`."""
    if not stops or reply.tool_calls:
        return reply
    if isinstance(stops, str):
        stops = [stops]
    pattern = "|".join(map(re.escape, stops))
    return reply.model_copy(update={"content": re.split(pattern, answer_in(reply), maxsplit=1)[0]})
