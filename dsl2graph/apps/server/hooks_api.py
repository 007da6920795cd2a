"""`POST /hooks/NAME`, at which other systems tell of events. A delivery is acknowledged only once it is stored."""

import logging
import os
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from dsl2graph.apps.hook_settings import EVENT, hook_problems, hooks_awaited, key_expression
from dsl2graph.apps.server.catalog import Catalog
from dsl2graph.apps.server.guard import HOOKS, service_of
from dsl2graph.apps.server.hook_senders import SENDERS, Event, Greeting, Posted, secret_problem
from dsl2graph.apps.server.service import Service
from dsl2graph.apps.web.http import Problem, as_json
from dsl2graph.core import clock
from dsl2graph.core.concurrency import call_briefly
from dsl2graph.errors import InputError, SetupError, printable
from dsl2graph.runs.sending import deliver
from dsl2graph.runs.store import alerts
from dsl2graph.runs.store.alerts import Alert, Channel
from dsl2graph.runs.timers.alerts import channel_of
from dsl2graph.settings import Hook, Project
from dsl2graph.templates import ExpressionError
from dsl2graph.tools.secrets import Secrets

_log = logging.getLogger("dsl2graph")


class Hooks:
    """The hooks of one server. Raises SetupError for one that could not work."""

    def __init__(self, project: Project, catalog: Catalog) -> None:
        if problems := hook_problems(project, [each.flow for each in catalog.everything]):
            raise SetupError("\n".join(problems))
        self._hooks = {name: hook for name, hook in project.hooks.items() if _is_served(name, hook, catalog)}
        self._secrets = {name: _secret_of(name, hook) for name, hook in self._hooks.items()}
        self._channel = channel_of(project)
        self.route = Route(f"{HOOKS}{{hook}}", self._take, methods=["POST"])

    async def _take(self, request: Request) -> Response:
        name = request.path_params["hook"]
        hook = self._hooks.get(name)
        if not hook:
            raise Problem(404, "there is no such hook")
        posted = Posted(request.headers, await request.body(), request.query_params.get("token", ""))
        event = await call_briefly(SENDERS[hook.signature], posted, self._secrets[name])
        if isinstance(event, Greeting):
            return as_json(event.answer)
        try:
            if hook.workflow:
                is_new = await _start(service_of(request), name, hook, event)
            else:
                is_new = await _pass_on(service_of(request), name, hook, event, self._channel)
        except Problem as problem:  # few senders show anybody the answer
            _log.warning("Hook `%s` refused a delivery: %s", name, printable(problem.message))
            raise
        if not is_new and event.may_recur:
            _log.warning("Hook `%s` took an equal body for a repeat. An `Idempotency-Key` tells events apart.", name)
        return as_json({"status": "taken" if is_new else "repeated"})  # Feishu takes no status but 200


async def _start(service: Service, name: str, hook: Hook, event: Event) -> bool:
    workflow = service.catalog.hooked.get(hook.workflow or "")
    if not workflow:
        raise SetupError(f"the hook `{name}` starts `{hook.workflow}`, but no served workflow has that id now")
    inputs = {EVENT: event.body} if EVENT in workflow.inputs["properties"] else {}
    return await service.begin_for_hook(name, event, workflow, inputs)


async def _pass_on(service: Service, name: str, hook: Hook, event: Event, channel: Channel | None) -> bool:
    key = _key_in(event.body, hook.key or "")
    try:
        delivery = await deliver(service.store, name, key, event.body, event.id, channel)
    except InputError:
        raise Problem(422, f"the body's key, at `{hook.key}`, must be a short text or a number") from None
    if not delivery.is_repeat or not event.may_recur:
        return not delivery.is_repeat
    if channel:
        text = f"A delivery to `{name}` equals an earlier one, has no `Idempotency-Key`, and was not counted"
        alert = Alert(text, "If it is another event, pass it on with `dsl2graph send`.", clock.timestamp())
        async with service.store.session() as session:
            await session.write(lambda store: alerts.add(store, channel, alert))
    if not event.has_own_id(key):  # so it must not be acknowledged
        raise Problem(409, "an equal body has been counted; if this is another event, send an `Idempotency-Key`")
    return False


def _key_in(body: Any, expression: str) -> Any:
    try:
        return key_expression(expression).evaluate(body if isinstance(body, dict) else {})
    except ExpressionError:
        raise Problem(422, f"the body has no key at `{expression}`") from None


def _is_served(name: str, hook: Hook, catalog: Catalog) -> bool:
    """Whether the hook is this server's, which may serve only some of a project's workflows."""
    if hook.workflow:
        return hook.workflow in catalog.hooked
    is_awaited = any(name in hooks_awaited(each.flow) for each in catalog.everything)
    return is_awaited or bool(os.environ.get(hook.variable))  # for runs that are started elsewhere


def _secret_of(name: str, hook: Hook) -> str:
    secret = Secrets().fill(hook.secret, f"the hook `{name}`")
    if problem := secret_problem(hook.signature, secret):
        raise SetupError(f"the secret of the hook `{name}`, in {hook.variable}, {problem}")
    return secret
