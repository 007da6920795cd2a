"""`run` and the time zone, as templates see them. A run stores them at its start, so a resume sees the same."""

from contextlib import suppress
from datetime import datetime
from typing import Any

from dsl2graph.core import clock
from dsl2graph.flow.steps import Flow
from dsl2graph.graph.state import Scope
from dsl2graph.templates import TIMEZONE

FACTS = "@facts"  # the value of `run`, for sub-workflows, whose caller may have a `run` of its own


def first_run_names(flow: Flow, run_id: str, started: datetime | None, timezone: str | None) -> dict[str, Any]:
    """Nothing, unless some template reads `run`."""
    if not any(each.reads_run for each in flow.all_flows):
        return {}
    zone = clock.zone(timezone)
    facts = {"id": run_id, "started": clock.as_text(started or clock.now(), zone)}
    return {TIMEZONE: clock.name_of(zone), **_names(flow, facts)}


def inherited_run_names(flow: Flow, caller: Scope) -> dict[str, Any]:
    names = {TIMEZONE: caller[TIMEZONE]}
    with suppress(KeyError):  # nothing reads `run`
        names |= _names(flow, caller[FACTS])
    return names


def _names(flow: Flow, facts: dict[str, str]) -> dict[str, Any]:
    return {FACTS: facts, "run": facts} if flow.reads_run else {FACTS: facts}
