"""`run`, the time zone and a turn's conversation. A run stores them at its start, so a resume sees the same."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from dsl2graph.core import clock
from dsl2graph.core.chat import CHANGES, MESSAGE, REPLY, RUN_HISTORY_TURNS, STORED_MESSAGE, ChatContext, History
from dsl2graph.core.values import to_text
from dsl2graph.errors import StepError
from dsl2graph.flow.masks import masked, masks_of
from dsl2graph.flow.steps import Flow
from dsl2graph.graph.frame import Driver
from dsl2graph.graph.state import Scope
from dsl2graph.templates import TIMEZONE

FACTS = "@facts"  # the value of `run`, for sub-workflows, whose caller may have a `run` of its own
HISTORY = "@history"
STARTED_BY = "@user"  # of a graph's own thread, which somebody else may resume
REMEMBERED = "@before"  # the remembered variables, as they were when the turn began


def first_run_names(flow: Flow, run_id: str, driver: Driver, timezone: str | None) -> dict[str, Any]:
    """The time zone, `run` and a turn's conversation, for a run's first state. Only what is read is among them."""
    names = _first_chat_names(flow, driver.chat) if driver.chat else {}
    if not any(each.reads_run for each in flow.all_flows):
        return names
    zone = clock.zone(timezone)
    history = names.get(HISTORY, [])[-RUN_HISTORY_TURNS:] if flow.reads_run_history else []
    facts = {
        "id": run_id,
        "started": clock.as_text(driver.started or clock.now(), zone),
        "user": driver.user,
        "conversation": driver.conversation,
        "history": [{MESSAGE: message, REPLY: reply} for message, reply in history],
    }
    return {TIMEZONE: clock.name_of(zone), **_names(flow, facts), **names}


def user_in(settings: Mapping[str, Any]) -> str | None:
    """Who invokes a graph, by its `configurable`. A LangGraph server's signed-in user wins over any that is claimed."""
    user = settings.get("langgraph_auth_user_id") or settings.get("user_id")
    return str(user) if user else None


def inherited_run_names(flow: Flow, caller: Scope) -> dict[str, Any]:
    """The time zone, the history and `run`, which a sub-workflow gets from its caller."""
    names = {TIMEZONE: caller[TIMEZONE], HISTORY: history_in(caller)}
    with suppress(KeyError):  # nothing reads `run`
        names |= _names(flow, caller[FACTS])
    return names


def _first_chat_names(flow: Flow, chat: ChatContext) -> dict[str, Any]:
    """The history and the remembered variables, for a turn's first state."""
    remembered = {name: chat.remembered[name] for name in flow.remembered if name in chat.remembered}
    stored_to = {step.store_to for step in flow.body.all_steps}
    # Before an edit of the workflow, what is now only appended to may have held a single value.
    as_lists = {
        name: [value]
        for name, value in remembered.items()
        if name in flow.lists and name not in stored_to and not isinstance(value, list)
    }
    masks = masks_of(flow)
    history = [
        [message if place in chat.stored else masked(message, masks), reply]
        for place, (message, reply) in enumerate(chat.history)
    ]
    return {HISTORY: history, REMEMBERED: remembered, **flow.first_values, **remembered, **as_lists}


def history_in(scope: Scope) -> History:
    """The conversation's earlier turns. Outside a chat there are none."""
    history: History = _or_none(scope, HISTORY) or []
    return history


def turn_outputs(flow: Flow, scope: Scope, outputs: dict[str, Any]) -> dict[str, Any]:
    """A turn's outputs, with the reply as text, and with what the turn changed among the remembered names."""
    if outputs[REPLY] is None:
        raise StepError(flow.id, "the turn ended with no `reply`", flow.source.where(flow.at("chat")))
    changes = {}
    for name in flow.remembered:
        old = scope[REMEMBERED].get(name)
        new = _or_none(scope, name)
        at_start = flow.first_values.get(name) if old is None else old
        if to_text([at_start]) != to_text([new]):  # as JSON, in which 1, true and "1" all differ
            changes[name] = [old, new]
    outputs = outputs | {REPLY: to_text(outputs[REPLY]), CHANGES: changes}
    if masks_of(flow):
        outputs[STORED_MESSAGE] = _or_none(scope, MESSAGE) or ""
    return outputs


def _or_none(scope: Scope, key: str) -> Any:
    with suppress(KeyError):
        return scope[key]


def _names(flow: Flow, facts: dict[str, Any]) -> dict[str, Any]:
    """A run's facts under their hidden name, and as `run` if this flow reads that."""
    return {FACTS: facts, "run": facts} if flow.reads_run else {FACTS: facts}
