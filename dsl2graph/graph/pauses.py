"""The actions of the steps that wait: for a person, or for a time."""

import json
import math
from copy import deepcopy
from typing import Any

from langgraph.types import interrupt

from dsl2graph.calls.stop import Stop
from dsl2graph.compat.langchain import ambient_config
from dsl2graph.compat.langgraph import earlier_interrupt
from dsl2graph.core import clock
from dsl2graph.core.chat import USER
from dsl2graph.core.durations import moment_after
from dsl2graph.core.events import StepEvent
from dsl2graph.core.questions import ask_person
from dsl2graph.core.values import Schema, conform, main_type, to_text
from dsl2graph.flow.steps import Human, Wait
from dsl2graph.flow.template import Template
from dsl2graph.graph.state import Scope
from dsl2graph.graph.step_runner import Action, announce
from dsl2graph.templates import TIMEZONE, ExpressionError, described

LONGEST_SLEEP = 60  # seconds; a wait of this length or more pauses the run, where that can be stored
WAKE_AT = "wake_at"  # in the value of a timer's interrupt


def human(step: Human) -> Action:
    async def run(scope: Scope, event: StepEvent | None) -> Any:
        prompt, options = step.prompt.evaluate(scope), step.options.evaluate(scope) if step.options else None
        if step.options and not (isinstance(options, list) and options):
            raise ExpressionError(f"`options` needs a list with something in it, not {described(options)}")
        deadline = (_from_before("deadline") or _moment(step.timeout, scope)) if step.timeout else None
        if event:
            event.prompt, event.until = prompt, deadline
        meanwhile = step.meanwhile.evaluate(scope) if step.meanwhile else None
        details = {"to": _recipient(step, scope), "meanwhile": meanwhile, "notify": list(step.notify) or None}
        return ask_person(step.id, prompt, options, _with_defaults(step, scope), deadline=deadline, **details)

    return run


def wait(step: Wait) -> Action:
    async def run(scope: Scope, event: StepEvent | None) -> str:
        frame, paused_until, began = scope.frame, _from_before(WAKE_AT), clock.timestamp()
        end = paused_until or _moment(step.until, scope)
        announce(scope, event, until=end)
        is_long = paused_until or end - began >= LONGEST_SLEEP or clock.is_fixed()
        while (left := end - clock.timestamp()) > 0:
            if is_long and frame.run.checkpointed and frame.run.driver.can_wake:
                interrupt({"step": step.id, WAKE_AT: end})  # only the clock ends it, and no answer
            else:
                await Stop(frame.run.driver.switch, frame.failure_beside).sleep(min(left, LONGEST_SLEEP))
        return clock.as_text(end, clock.zone(scope[TIMEZONE]))

    return run


def is_timer(value: Any) -> bool:
    """For the value of an interrupt, which can be anything if a tool raised it."""
    return isinstance(value, dict) and value.keys() == {"step", WAKE_AT} and isinstance(value[WAKE_AT], int | float)


def due_at(value: Any) -> float:
    """When an interrupt with this value ends by itself."""
    if is_timer(value):
        return float(value[WAKE_AT])
    is_our_question = isinstance(value, dict) and value.keys() >= {"step", "prompt", "options", "schema"}
    return float(value.get("deadline", math.inf)) if is_our_question else math.inf


def _from_before(key: str) -> float | None:
    """A time that this task set when it first paused. Working it out again would push it back on each resume."""
    value = earlier_interrupt(ambient_config())
    return value.get(key) if isinstance(value, dict) else None


def _moment(template: Template, scope: Scope) -> float:
    return moment_after(template.evaluate(scope), scope[TIMEZONE])


def _recipient(step: Human, scope: Scope) -> str | None:
    if not step.to:
        return None
    to: str = step.to.evaluate(scope).strip()
    if not to or (to == USER and not step.asks_user):  # data must not let a user approve their own request
        raise ExpressionError(f"`to` needs a name or a role, not {described(to) if not to else 'a `user` from data'}")
    return to


def _with_defaults(step: Human, scope: Scope) -> Schema | None:
    schema = deepcopy(step.schema) if step.defaults else step.schema
    for path, template in step.defaults.items():
        field: Any = schema
        for name in json.loads(path):
            field = field["properties"][name]
        del field["default"]
        if (value := template.evaluate(scope)) is not None:
            value = conform(to_text(value) if main_type(field) == "string" else value, field, "a `default`")
        field["default"] = value
    return schema
