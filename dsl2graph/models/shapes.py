"""A chat model made ready for one kind of request: in a form that its server takes, with tools or a schema bound."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableSequence

from dsl2graph.core.values import Schema
from dsl2graph.errors import CallError
from dsl2graph.models.forms import DISPENSABLE, Form
from dsl2graph.models.offline import OfflineChatModel
from dsl2graph.models.providers import OPENAI, provider_of
from dsl2graph.models.structured import as_object, is_closed, response_format, with_null_as_a_choice
from dsl2graph.models.wrappers import Chat, has_own_tools, models_in, with_each_model


@dataclass(frozen=True)
class Shaped:
    chat: Chat
    tools: Sequence[Schema]
    schema: Schema | None
    tools_in_text: bool  # the model has no tool calling
    had: frozenset[str]  # what the request holds, for the remedies in `forms.py`


def settings_of(model: Any) -> dict[str, Any]:
    """Those that a server might refuse, and that the model has."""
    fields = {key: provider_of(model).field_for(key) for key in (*DISPENSABLE, "max_tokens")}
    return {key: value for key, name in fields.items() if name and (value := getattr(model, name, None)) is not None}


def shaped(chat: Chat, form: Form, tools: Sequence[Schema], schema: Schema | None) -> Shaped:
    if tools and has_own_tools(chat):
        raise CallError(
            "the model has tools bound to it, which would hide the step's; give them all in `tools`", "never"
        )
    first = models_in(chat)[0]
    had = set(settings_of(first)) - form.left_out
    if provider_of(first) is OPENAI and "reasoning_effort" not in settings_of(first):
        had.add("no reasoning" if form.turns_reasoning_off(had) else "default effort")

    def prepared(model: Any, native_tools: bool) -> Chat:
        model, options = _in_form(model, form)
        bound: Chat = model.bind_tools(tools) if tools and native_tools else model
        if schema and isinstance(model, OfflineChatModel):
            options["output_schema"] = schema
        # Many servers call no tools once they are held to a schema.
        elif schema and not tools and form.schemas and form.this_schema and (held := _held_to(model, schema)):
            bound = held
            had.add("schema")
        return bound.bind(**options) if options else bound

    with suppress(NotImplementedError):
        return Shaped(with_each_model(chat, lambda model: prepared(model, True)), tools, schema, False, frozenset(had))
    return Shaped(with_each_model(chat, lambda model: prepared(model, False)), tools, schema, True, frozenset(had))


def _in_form(model: Any, form: Form) -> tuple[Any, dict[str, Any]]:
    """The model, and the options of its requests."""
    provider, settings = provider_of(model), settings_of(model)
    changes: dict[Any, Any] = {provider.field_for(key): None for key in form.left_out.intersection(settings)}
    options = {} if form.stream is None else {"stream": form.stream}
    if provider is OPENAI:
        changes |= {"use_responses_api": True} if form.responses_api else {}
        changes |= {} if form.stream_options else {"stream_usage": False}
        changes |= {"reasoning_effort": "none"} if form.turns_reasoning_off(settings) else {}
        changes |= {"token_limit": form.token_limit} if form.token_limit else {}
        changes |= {"wants_back": form.wants_back} if form.wants_back else {}
        changes |= {} if form.takes_back else {"takes_back": False}
    return model.model_copy(update=changes) if changes else model, options


def _held_to(model: Any, schema: Schema) -> Chat | None:
    """The model, held to the schema by its provider, if it can be."""
    provider = provider_of(model)
    if provider is OPENAI:
        return model.bind(response_format=response_format(schema))  # type: ignore[no-any-return]
    if not (provider.always_structured or (model.profile or {}).get("structured_output")):
        return None
    if provider.closes_schemas and not is_closed(schema):
        return None
    titled = {"title": "answer", "description": "The answer.", **with_null_as_a_choice(as_object(schema))}
    chain = model.with_structured_output(titled, **provider.structured)
    # Without LangChain's parser, which would fail on a reply that ours can read or send back.
    return chain.first if isinstance(chain, RunnableSequence) else None
