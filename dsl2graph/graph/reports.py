"""What a tool says while it works, as events of its step."""

import threading
from dataclasses import replace
from typing import Any

from dsl2graph.calls.stop import Stop
from dsl2graph.core.events import StepEvent, reporter
from dsl2graph.graph.frame import Driver

MOST_CALLS = 50  # the latest of an agent's, while it works
MOST_WARNINGS = 1000  # of one step


class StepReporter:
    """Hears the tools that are called within its `with`. A call that outlasts its timeout is no longer heard."""

    def __init__(self, event: StepEvent, driver: Driver, stop: Stop) -> None:
        self._event, self._on_step, self._on_activity, self._stop = event, driver.on_step, driver.on_activity, stop
        self._tries, self._calls = 1, list[str]()
        self._lock, self._has_ended = threading.Lock(), False

    def __enter__(self) -> None:
        self._before = reporter.get()
        reporter.set(self)

    def __exit__(self, *_: object) -> None:
        reporter.set(self._before)
        with self._lock:
            self._has_ended = True

    def progress(self, progress: dict[str, Any]) -> None:
        self._stop.check()
        with self._lock:
            if self._on_step and not self._has_ended:
                self._on_step(replace(self._event, progress=progress))

    def retrying(self, error: str) -> None:
        self._tries += 1
        self._tell(error)

    def calling(self, tool: str) -> None:
        self._calls = [*self._calls[-MOST_CALLS + 1 :], tool]
        self._tell(None)

    def _tell(self, error: str | None) -> None:
        with self._lock:
            if self._on_activity and not self._has_ended:
                activity = {"retrying": error, "calls": self._calls}
                self._on_activity(replace(self._event, tries=self._tries, activity=activity))

    def warn(self, warnings: list[str]) -> None:
        with self._lock:
            if not self._has_ended:  # an agent or a retry may meet the same ones again
                self._event.warnings = list(dict.fromkeys([*(self._event.warnings or ()), *warnings]))[:MOST_WARNINGS]
