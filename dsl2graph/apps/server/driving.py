"""Drives a server's runs, apart from the requests that start them."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextvars import Context
from functools import partial
from typing import Any, NamedTuple, TypeVar

from dsl2graph.apps.server.followers import Followers
from dsl2graph.calls.spending.usage import Usage
from dsl2graph.core.tokens import OnToken
from dsl2graph.display.words import counted
from dsl2graph.errors import SetupError, printable
from dsl2graph.runs.live import LiveRun
from dsl2graph.runs.options import Listeners
from dsl2graph.runs.run import Run
from dsl2graph.runs.supervisor import Job, Supervisor

T = TypeVar("T")

_log = logging.getLogger("dsl2graph")


class Driven(NamedTuple):
    live: LiveRun
    task: asyncio.Task[None]


class Stretch(NamedTuple):
    """What a run took from its start or a resume until it stopped."""

    run: Run
    seconds: float
    usage: Usage


class Driving:
    """A supervisor's runs on the server's loop, with their followers told of each change."""

    def __init__(self, followers: Followers) -> None:
        self.followers = followers
        self.supervisor = Supervisor(begin=_as_task_of_its_own)
        self.by_run: dict[str, Driven] = {}
        self.stop_listeners: list[Callable[[Stretch], None]] = []

    def drive(self, live: LiveRun, on_token: OnToken | None = None) -> asyncio.Task[None]:
        """Drives a run in a task, which never raises."""
        task = self.supervisor.start(partial(self._drive, live, on_token))
        assert isinstance(task, asyncio.Task)
        self.by_run[live.run.id] = Driven(live, task)
        self.followers.notify(live.run.id)
        return task

    async def apart_from_request(self, job: Job[T]) -> T:
        """Does a job and gives its result. It goes on whatever becomes of the request that awaits it."""
        result: T = await asyncio.shield(asyncio.wrap_future(self.supervisor.start(job)))
        return result

    async def finish(self, seconds: float) -> None:
        """Lets the runs end. Those that outlast the time are stopped, for another server to take."""
        await self.supervisor.wait(seconds)
        if self.by_run:
            _log.warning("Stopping %s once the calls in flight have finished.", counted(len(self.by_run), "run"))
        self.supervisor.stop()
        await self.supervisor.wait()

    async def _drive(self, live: LiveRun, on_token: OnToken | None) -> None:
        run = live.run
        loop = asyncio.get_running_loop()
        started = time.monotonic()
        used_before = live.usage

        def on_change() -> None:
            if self.followers.is_followed(run.id):
                loop.call_soon_threadsafe(self.followers.notify, run.id)

        try:
            await self.supervisor.drive(live, Listeners(on_token=on_token, on_change=on_change))
            if run.failure:
                _log.warning("Run %s of `%s` failed: %s", run.id, run.workflow, printable(str(run.failure)))
        except Exception as error:
            _log.error("Run %s stopped: %s", run.id, error, exc_info=not isinstance(error, SetupError))
        finally:
            if run.id in self.by_run and self.by_run[run.id].live is live:  # or else it has been resumed already
                del self.by_run[run.id]
            self.followers.notify(run.id)
            for listener in self.stop_listeners:
                listener(Stretch(run, time.monotonic() - started, live.usage - used_before))


def _as_task_of_its_own(job: Job[Any]) -> asyncio.Task[Any]:
    """Starts a job with none of the context of the request that asked for it."""
    return asyncio.create_task(job(), context=Context())
