"""The routes of workflows, runs and questions."""

import re
from dataclasses import replace
from functools import partial
from typing import Any, get_args

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from dsl2graph.apps.server.event_stream import events
from dsl2graph.apps.server.followers import is_under_way
from dsl2graph.apps.server.guard import service_of
from dsl2graph.apps.server.views import error_view, event_view, question_view, run_view, summary_view, workflow_view
from dsl2graph.apps.web.http import Problem, as_json, body_of, days_of, number_in, root_of, user_of, wait_of
from dsl2graph.apps.web.users import User
from dsl2graph.core import clock
from dsl2graph.core.concurrency import call_briefly
from dsl2graph.core.values import to_text
from dsl2graph.display.diagram import diagram_of
from dsl2graph.display.graphviz import to_svg
from dsl2graph.display.words import one_line
from dsl2graph.errors import InputError, listed
from dsl2graph.runs.options import limits_of
from dsl2graph.runs.run import Run, Status
from dsl2graph.runs.store import listings, records
from dsl2graph.runs.store.chunks import CHUNKED
from dsl2graph.runs.store.connections import Connection
from dsl2graph.runs.store.parts import CHUNK, INPUTS, data_in

USUAL_PAGE = 50  # items in a list
LONGEST_PAGE = 500
LONGEST_KEY = 255


async def workflows(request: Request) -> Response:
    """Lists the workflows that are served."""
    return as_json([workflow_view(each) for each in service_of(request).catalog.by_id.values()])


async def start(request: Request) -> Response:
    """Starts a run of a workflow."""
    service = service_of(request)
    workflow = service.workflow(request.path_params["workflow"])
    wait = _wait_with_room(request)
    key = key_of(request)
    body = await body_of(request, ["inputs"])
    run = await service.begin(user_of(request), workflow, body.get("inputs", {}), key)
    return await _response_after(request, run, wait)


async def runs(request: Request) -> Response:
    """Lists a page of the runs that the user may see, newest first."""
    service = service_of(request)
    user = user_of(request)
    query = request.query_params
    limit = limit_of(request)
    status = query.get("status")
    if status is not None and status not in get_args(Status):
        raise Problem(422, f"`status` must be {listed(get_args(Status))}", "status")
    before = await service.visible(user, query["before"]) if "before" in query else None
    owner = query.get("user") if user.is_staff else user.name
    days = days_of(request)

    def page(store: Connection) -> list[dict[str, Any]]:
        found = listings.newest_first(store, status, query.get("workflow"), limit, before, owner, days)
        return [summary_view(run, user) | {"about": _about(store, run), "why": _why(run, user)} for run in found]

    async with service.store.session() as session:
        return as_json(await session.read(page))


async def one_run(request: Request) -> Response:
    """Shows a run, with its history."""
    wait = _wait_with_room(request)
    service = service_of(request)
    user = user_of(request)
    run = await service.after(user, await _visible_run(request), wait)
    return as_json(run_view(await service.current(run.id), user, with_history=True))


async def picture(request: Request) -> Response:
    """Draws how far a run has come."""
    visible = await _visible_run(request)
    run = await service_of(request).current(visible.id)
    history = [event_view(each, user_of(request)) for each in run.history]
    svg = await call_briefly(to_svg, diagram_of(run.details.flow, history))
    return Response(svg, media_type="image/svg+xml")


async def questions(request: Request) -> Response:
    """Lists the user's inbox: the questions that they may answer in the newest runs, each with its run's id."""
    user = user_of(request)
    now = clock.timestamp()
    limit = limit_of(request, usual=LONGEST_PAGE)
    recipients = user.recipients if user.name else None
    async with service_of(request).store.session() as session:
        asking = await session.read(partial(listings.asking, recipients=recipients, most=limit))
    found = [
        question_view(run, question, user) | {"run": run.id, "workflow": run.workflow, "user": run.user}
        for run in asking
        for question in run.questions
        if user.may_answer(run, question) and not question.has_expired(now)
    ]
    return as_json(found[:limit])


async def answer(request: Request) -> Response:
    """Answers a question, so that its run goes on."""
    wait = wait_of(request)  # with no room to wait, the answer still counts
    body = await body_of(request, ["answer"])
    if "answer" not in body:
        raise Problem(422, "`answer` is missing", "answer")
    named = request.path_params
    run = await service_of(request).answer(user_of(request), named["run"], named["question"], body["answer"])
    return await _response_after(request, run, wait)


async def remedies(request: Request) -> Response:
    """Says how this user can get the run further, and whether its workflow has changed since."""
    service = service_of(request)
    run = await _visible_run(request)
    return as_json(vars(await service.remedies(user_of(request), run.id, service.catalog.named(run.workflow))))


async def resume(request: Request) -> Response:
    """Goes on with a run that has stopped. Staff may give it another budget."""
    wait = _wait_with_room(request)
    user = user_of(request)
    run = await _visible_run(request)
    budget = (await body_of(request, None)).get("budget")
    if budget is not None and not user.is_staff:
        raise Problem(403, "only staff may change a budget", "budget")
    try:
        limits = limits_of(budget)
    except InputError as error:
        raise Problem(422, str(error), "budget") from None
    return await _response_after(request, await service_of(request).resume(user, run, limits), wait)


async def reuse(request: Request) -> Response:
    """Starts a run of today's version in place of a failed one, where that is among its remedies."""
    wait = _wait_with_room(request)
    service = service_of(request)
    user = user_of(request)
    run = await _visible_run(request)
    workflow = service.catalog.named(run.workflow)
    if not workflow or not (await service.remedies(user, run.id, workflow)).reuse:
        raise Problem(409, "a new run cannot take this run's place")
    return await _response_after(request, await service.reuse(user, run, workflow), wait)


async def cancel(request: Request) -> Response:
    """Cancels a run. That takes effect at once, so `wait` is only checked."""
    wait_of(request)
    run = await service_of(request).cancel(await _visible_run(request))
    return as_json(run_view(run, user_of(request)))


def key_of(request: Request) -> str | None:
    """The key by which a request that is sent again is known, if it has one."""
    key = request.headers.get("idempotency-key")
    if key is not None and not 0 < len(key) <= LONGEST_KEY:
        raise Problem(422, f"the key must have 1 to {LONGEST_KEY} characters", "Idempotency-Key")
    return key


def limit_of(request: Request, usual: int = USUAL_PAGE) -> int:
    """The most items that the caller wants in a list."""
    return int(number_in(request, "limit", LONGEST_PAGE, usual, whole=True))


async def _visible_run(request: Request) -> Run:
    """The run that the path names, if the user may see it."""
    return await service_of(request).visible(user_of(request), request.path_params["run"])


async def _response_after(request: Request, run: Run, wait: float) -> Response:
    """Answers with the run as soon as it ends or waits, or as it is after `wait` seconds."""
    user = user_of(request)
    run = await service_of(request).after(user, run, wait)
    location = {"Location": f"{root_of(request)}/runs/{run.id}"}
    return as_json(run_view(run, user), 202 if is_under_way(run) else 200, location)


def _wait_with_room(request: Request) -> float:
    """The seconds that the caller will wait. Raises Problem if too many requests are waiting already."""
    wait = wait_of(request)
    if wait:
        service_of(request).check_room_for_stream(user_of(request))
    return wait


def _about(store: Connection, run: Run) -> str:
    """A run's inputs on one line, so that a row of a list can be told from the others."""
    stored = records.parts_of(store, run.id, [INPUTS])
    if stored and stored[INPUTS][""][:1] == CHUNKED:
        stored |= records.parts_of(store, run.id, [CHUNK])
    values = data_in(stored, INPUTS).values() if stored else ()
    line = " · ".join(to_text(each)[:200] for each in values if each not in (None, "", []))
    return one_line(re.sub(r"file:[0-9a-f]{32}/", "", line))  # of a file, only the name tells a person anything


def _why(run: Run, user: User) -> str | None:
    """Why a run failed, for a row of a list, which has no room for the step's file and line."""
    if run.status != "failed" or not run.failure:
        return None
    return error_view(replace(run, failure=replace(run.failure, where="")), user)


ROUTES = [
    Route("/workflows", workflows),
    Route("/workflows/{workflow:path}/runs", start, methods=["POST"]),
    Route("/questions", questions),
    Route("/runs", runs),
    Route("/runs/{run}", one_run),
    Route("/runs/{run}/events", events),
    Route("/runs/{run}/picture", picture),
    Route("/runs/{run}/questions/{question}", answer, methods=["POST"]),
    Route("/runs/{run}/remedies", remedies),
    Route("/runs/{run}/resume", resume, methods=["POST"]),
    Route("/runs/{run}/reuse", reuse, methods=["POST"]),
    Route("/runs/{run}/cancel", cancel, methods=["POST"]),
]
