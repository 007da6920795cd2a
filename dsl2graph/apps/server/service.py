"""What the server's routes do with runs."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from contextvars import Context
from dataclasses import replace
from functools import partial
from hashlib import sha256
from typing import Any

from dsl2graph.apps.server.background import TICK_SECONDS, Background
from dsl2graph.apps.server.catalog import Catalog
from dsl2graph.apps.server.driving import Driving, Stretch
from dsl2graph.apps.server.followers import Followers, is_under_way
from dsl2graph.apps.server.hook_senders import Event
from dsl2graph.apps.web.http import Problem, json_text
from dsl2graph.apps.web.users import User
from dsl2graph.core import clock
from dsl2graph.core.concurrency import Work, call_briefly
from dsl2graph.core.tokens import OnToken
from dsl2graph.core.values import Unfit
from dsl2graph.errors import InputError, SetupError, StoreError, WorkflowError
from dsl2graph.failures import MAY_BE_REPEAT
from dsl2graph.runner import Runner
from dsl2graph.runs.answers import NO_ANSWER, HandedOver
from dsl2graph.runs.chat.replies import as_left_by
from dsl2graph.runs.claimant import Refused
from dsl2graph.runs.graphs import Graphs
from dsl2graph.runs.launcher import Launcher
from dsl2graph.runs.live import LiveRun
from dsl2graph.runs.options import RunOptions, Spend
from dsl2graph.runs.remedies import Remedies, remedies_for
from dsl2graph.runs.run import Closing, Run
from dsl2graph.runs.setup import Setup
from dsl2graph.runs.store import closings, deliveries, records, requests
from dsl2graph.runs.store.connections import Connection
from dsl2graph.runs.store.parts import SETUP
from dsl2graph.runs.store.requests import Receipt, Request
from dsl2graph.settings.server import ServerLimits
from dsl2graph.wording import say
from dsl2graph.workflow import Workflow

Begin = Callable[[], Work[LiveRun]]

DRAIN_SECONDS = 20  # that runs get to stop by themselves, once the server is told to end


class Service:
    """What the routes do with runs, within each user's limits.

    Unless `is_attended`, a run that is cut off is taken over by the next server that looks.
    """

    keeps_sign_outs = True  # in the store, which each request with a cookie then asks

    def __init__(
        self, runner: Runner, catalog: Catalog, limits: ServerLimits, is_attended: bool = False, url: str | None = None
    ) -> None:
        self.url = url  # where people reach it, if the settings say
        self.runner = runner
        self.store = runner.archive.store
        self.catalog = catalog
        self.limits = limits
        self.followers = Followers(runner.archive)
        self.is_draining = False
        graphs = replace(runner.launcher.graphs, trusted_seconds=TICK_SECONDS)
        options = RunOptions(is_remote=True, unattended=not is_attended, stays_offline=True)
        self._launcher = Launcher(self.store, graphs, options)
        self._driving = Driving(self.followers)
        self._background = Background(self._launcher, catalog, self._driving, lambda: self.is_draining)
        self._looking: asyncio.Task[None] | None = None
        self._runs = Counter[str | None]()  # under way, by user
        self._streams = Counter[str | None]()  # likewise

    @property
    def is_healthy(self) -> bool:
        return self._background.is_healthy

    def on_stop(self, listener: Callable[[Stretch], None]) -> None:
        """Has the listener told whenever a run that is driven here ends or pauses."""
        self._driving.stop_listeners.append(listener)

    async def start(self) -> None:
        """Begins to look for work, unless it has already."""
        if not self._looking:
            self._looking = asyncio.create_task(self._background.keep_looking(), context=Context())

    async def drain(self, seconds: float = DRAIN_SECONDS) -> None:
        """Takes no more work, and lets runs end. Those that outlast the time are stopped."""
        self.is_draining = True
        self.followers.close()
        await self._driving.finish(seconds)
        if self._looking and not self._looking.done():
            async with self.store.session():  # left last, since a cancelled task does not wait for the store to close
                self._looking.cancel()
                await asyncio.wait([self._looking])

    def workflow(self, workflow_id: str) -> Workflow:
        workflow = self.catalog.by_id.get(workflow_id)
        if not workflow:
            raise Problem(404, say("there is no such workflow"))
        return workflow

    async def record(self, run_id: str) -> Run:
        """A run without its details. The caller must see whether the user may know of it."""
        async with self.store.session() as session:
            try:
                return await session.read(partial(records.run_named, run_id=run_id))
            except InputError:
                raise _no_such_run() from None

    async def current(self, run_id: str) -> Run:
        """As `record`, but whole, and ahead of the store if this process drives it."""
        try:
            return await self.followers.current(run_id)
        except InputError:
            raise _no_such_run() from None

    async def visible(self, user: User, run_id: str) -> Run:
        """A run that the user may see. Another's is refused in the same words as one that is not there."""
        run = await self.record(run_id)
        if not user.may_see(run):
            raise _no_such_run()
        return run

    async def begin(self, user: User, workflow: Workflow, inputs: Any, key: str | None = None) -> Run:
        """A new run or, for a `key` that was used before, the run that it started then."""
        _refuse_output_dir(workflow, inputs)
        request = Request(_digest(user.name, workflow.id, key)) if key else None
        begin = partial(self._launcher.begin, workflow, inputs, user=user.name, request=request)
        try:
            return await self.launch(user, begin)
        except Unfit as unfit:
            raise Problem.unfit(unfit.mismatch, "inputs") from None
        except Refused as refused:
            first = await self._receipt_for(request)
            run = await self.followers.current(first.run) if first else None
            if run and run.inputs == refused.inputs:
                return run
            raise Problem(409, "this key has started a run with other inputs", "Idempotency-Key") from None
        except InputError as error:
            raise Problem(422, str(error), "inputs") from None

    async def begin_for_hook(self, hook: str, event: Event, workflow: Workflow, inputs: Any) -> bool:
        """Stores the run that a delivery starts, and says whether it is new. The run is no user's.

        Some senders never try again. So where no run may begin just now, it is stored all the same, for a waker.
        One that may be a repeat or another event gets a run that stops before its first call.
        """
        sender = User(f"hooks/{hook}")  # for the limit on runs
        arrived = clock.timestamp()

        def is_new(store: Connection, _: Run) -> bool:
            return deliveries.note_start(store, hook, event.body, event.id, arrived)

        begin = partial(self._launcher.begin, workflow, inputs, only_if=is_new)

        async def leave_to_a_waker() -> None:
            live = await begin()
            await live.queue()

        async def leave_to_staff() -> None:
            is_a_retry = partial(deliveries.is_a_retry, hook=hook, data=event.body, name=event.id, now=arrived)
            async with self.store.session() as session:
                if await session.read(is_a_retry):
                    return
            attended = self._launcher.with_options(unattended=False)  # so that no waker takes it over after a kill
            live = await attended.begin(workflow, inputs)
            await live.close(MAY_BE_REPEAT)

        try:
            if self._refusal_of(sender):
                await self._driving.apart_from_request(leave_to_a_waker)
            else:
                await self.launch(sender, begin)
        except Refused:
            if event.may_recur:
                await self._driving.apart_from_request(leave_to_staff)
            return False
        except Unfit as unfit:
            raise Problem.unfit(unfit.mismatch, "inputs") from None
        except InputError as error:
            raise Problem(422, str(error), "inputs") from None
        return True

    async def chat(
        self,
        user: User,
        workflow: Workflow,
        message: Any,
        name: str | None,
        on_token: OnToken | None,
        key: str | None = None,
        as_sent: Any = None,
        **given: Any,
    ) -> Run:
        """Takes a message. `given` are the other arguments of a turn, such as `attachments` and `inputs`.

        For a `key` that this user has sent to this workflow before, it gives that message's turn, in whichever
        conversation that is, and with no tokens. The last of the run's `exchanges` is for this message's reply.
        The key must come with the same message, or with the same `as_sent` where the message was made from that.
        """
        _refuse_output_dir(workflow, given.get("inputs"))
        request = None
        if key:
            contents = as_sent or [message, given.get("attachments") or [], given.get("inputs") or {}]
            request = Request(_digest(user.name, workflow.id, "message", key), _digest(key, contents))
        first = await self._turn_for(request)
        if first:
            return first
        given.setdefault("is_keyed", key is not None)
        given |= {"user": user.name, "request": request, "finish": self._finish}
        begin = partial(self._launcher.begin_turn, workflow, message, name, **given)
        try:
            return await self.launch(user, begin, on_token)
        except Unfit as unfit:
            raise Problem.unfit(unfit.mismatch, "inputs") from None
        except InputError as error:
            first = await self._turn_for(request)  # it may have been in line
            if first:
                return first
            raise Problem(422, str(error), "message") from None

    async def can_act(self, workflow: Workflow) -> bool:
        """Whether a workflow can make a side effect."""
        return (await self._launcher.graphs.afor_workflow(workflow)).can_act

    async def _finish(self, live: LiveRun) -> None:
        await self._driving.drive(live)

    async def _receipt_for(self, request: Request | None) -> Receipt | None:
        if not request:
            return None
        async with self.store.session() as session:
            return await session.read(partial(requests.receipt_for, request=request))

    async def _turn_for(self, request: Request | None) -> Run | None:
        """The turn that has taken this message, if one has."""
        first = await self._receipt_for(request)
        if not request or not first:
            return None
        if not first.exchange:
            raise Problem(
                409, say("this key's message was taken, and its conversation has been deleted"), "Idempotency-Key"
            )
        if first.message != request.message:
            raise Problem(409, "this key has been sent with another message", "Idempotency-Key")
        return await self._as_left_by(await self.current(first.run), first.exchange)

    async def _as_left_by(self, run: Run, exchange: int) -> Run:
        async with self.store.session() as session:
            return await session.read(partial(as_left_by, run=run, number=exchange))

    async def answer(self, user: User, run_id: str, question_id: str, answer: Any) -> Run:
        """Answers a question. It is named by its whole id, so a second click cannot fall on the next one.

        Where no run may begin just now, the answer is stored all the same, and a waker goes on with it.
        """
        run = await self.record(run_id)
        question = next((each for each in run.questions if each.id == question_id), None)
        if not question or not user.may_answer(run, question):
            if not user.may_see(run):
                raise _no_such_run()
            raise Problem(403, say("this question is for somebody else")) if question else _closed()
        if question.has_expired(clock.timestamp()):
            raise Problem(409, say("this question has expired"))
        by = user.signature
        try:
            if not self._refusal_of(user) or run.takes_a_message_for(question):
                return await self.launch(user, partial(self._launcher.reopen, run.id, answer, question.id, by=by))
            await self._launcher.leave_answer(run.id, answer, question.id, by=by)
        except Unfit as unfit:
            raise Problem.unfit(unfit.mismatch, "answer") from None
        except HandedOver:
            pass
        except InputError:
            raise _closed() from None
        self.followers.notify(run.id)
        return await self.current(run.id)

    async def closing(self, user: User, run: Run, question_id: str) -> Closing | None:
        """How a question has closed, if it has, and the user may read it."""
        question = next((each for each in run.questions if each.id == question_id), None)
        if question:  # the run has it until it is next woken
            found = Closing.by_expiry(question) if question.has_expired(clock.timestamp()) else None
        else:
            async with self.store.session() as session:
                found = await session.read(partial(closings.latest, run_id=run.id, question_id=question_id))
        return found if found and (user.is_staff or user.may_answer(run, found.question)) else None

    async def remedies(self, user: User, run_id: str, today: Workflow | None, graphs: Graphs | None = None) -> Remedies:
        """How this user can get a run further. `today` is its workflow as it is now, for these `graphs` to compile."""
        run = await self.current(run_id)
        async with self.store.session() as session:
            stored = await session.read(partial(records.parts_of, owner=run_id, kinds=[SETUP]))
        if not stored:
            raise _no_such_run()
        compiled = None
        if today:
            with suppress(WorkflowError, SetupError):  # then no new run could start
                compiled = await (graphs or self._launcher.graphs).afor_workflow(today)
        found = await call_briefly(remedies_for, run, Setup.read(stored), compiled)
        return found if user.is_staff else found.within_budget()

    async def reuse(self, user: User, run: Run, workflow: Workflow) -> Run:
        """Begins a run in place of this one. It keeps its owner, who so cannot come to approve it, and its budget."""
        launcher = self._launcher.with_options(budget=run.budget or None)
        try:
            return await self.launch(user, partial(launcher.begin, workflow, reuse=run.id, user=run.user))
        except InputError as error:
            raise Problem(409, str(error) if user.is_staff else "a new run cannot take this run's place") from None

    async def resume(self, user: User, run: Run, budget: Spend = None) -> Run:
        launcher = self._launcher.with_options(budget=budget or None)
        try:
            return await self.launch(user, partial(launcher.reopen, run.id, NO_ANSWER))
        except InputError:
            raise Problem(
                409, say("the run is {0}, so it cannot be resumed", (await self.record(run.id)).status)
            ) from None

    async def cancel(self, run: Run) -> Run:
        try:
            return await self.runner.acancel(run.id)
        except InputError:
            raise Problem(409, say("the run has completed, so there is nothing to cancel")) from None
        finally:
            self.followers.notify(run.id)

    async def launch(self, user: User, begin: Begin, on_token: OnToken | None = None) -> Run:
        """Begins a run, and gives it once it is stored. It goes on whatever becomes of the request."""
        refusal = self._refusal_of(user)
        if refusal:
            raise refusal
        self._runs[user.name] += 1

        async def begin_and_drive() -> Run:
            try:
                live = await begin()
            except BaseException:
                self._runs[user.name] -= 1
                raise
            self._driving.drive(live, on_token).add_done_callback(lambda _: self._runs.subtract([user.name]))
            return live.snapshot()

        return await self._driving.apart_from_request(begin_and_drive)

    def _refusal_of(self, user: User) -> Problem | None:
        """Why no run of the user's can begin here just now, if none can."""
        if self.is_draining:
            return Problem(503, say("this server is shutting down"))
        if self._runs[user.name] >= self.limits.runs_per_user:
            return Problem(429, say("a user may have {0} runs under way at once", self.limits.runs_per_user))
        return None

    async def after(self, user: User, run: Run, seconds: float) -> Run:
        """The run as soon as it ends or waits, or as it is when the time is up. A turn ends with its next message."""
        now = await self._once_stopped(user, run, seconds)
        if not run.exchanges or (now.exchanges and now.exchanges[-1].number == run.exchanges[-1].number):
            return now
        return await self._as_left_by(now, run.exchanges[-1].number)

    async def _once_stopped(self, user: User, run: Run, seconds: float) -> Run:
        if not seconds or not is_under_way(run) or not self._has_room(user):  # others may have taken it meanwhile
            return run
        with self.stream_of(user), suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                driven = self._driving.by_run.get(run.id)
                if driven:
                    await asyncio.shield(driven.task)
                    if not is_under_way(driven.live.run) and not driven.live.has_lost_its_store:
                        return driven.live.run
                async with aclosing(self.followers.follow(run.id, seconds)) as changes:
                    async for now in changes:
                        if now and not is_under_way(now):
                            return now
        try:
            return await self.current(run.id)
        except StoreError:  # it will go on all the same, so the caller must learn its id
            return run

    def _has_room(self, user: User) -> bool:
        return self._streams[user.name] < self.limits.streams_per_user and self._streams.total() < self.limits.streams

    def check_room_for_stream(self, user: User) -> None:
        if not self._has_room(user):
            raise Problem(429, say("too many streams and waiting requests are open"))

    @contextmanager
    def stream_of(self, user: User) -> Iterator[None]:
        """Counts an open stream against the limits. Raises Problem if there is no room."""
        self.check_room_for_stream(user)
        self._streams[user.name] += 1
        try:
            yield
        finally:
            self._streams[user.name] -= 1


def _digest(*values: Any) -> str:
    return sha256(json_text(values)).hexdigest()


def _no_such_run() -> Problem:
    return Problem(404, say("there is no such run"))


def _closed() -> Problem:
    return Problem(409, say("this question is not open: it has been answered, has expired or was never asked"))


def _refuse_output_dir(workflow: Workflow, inputs: Any) -> None:
    """Refuses a remote caller's choice of where files are written, unless the workflow offers it."""
    if isinstance(inputs, dict) and "output_dir" in inputs and "output_dir" not in workflow.inputs["properties"]:
        raise Problem(422, "`output_dir` is not one of the inputs", "inputs.output_dir")
