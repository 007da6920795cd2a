"""The statements that list and count runs for a person to look through."""

import json
from collections.abc import Sequence
from typing import Any

from dsl2graph.core.days import Days
from dsl2graph.errors import InputError
from dsl2graph.runs.run import DRY_WORK, Run
from dsl2graph.runs.store.connections import Connection, marks_for
from dsl2graph.runs.store.records import TUNING_WORK, run_named, runs_where, user_text

NO_LIMIT = 2**62  # a LIMIT that both databases take


def asking(connection: Connection, recipients: Sequence[str] | None, most: int) -> list[Run]:
    """The runs that have a question for one of these, or for anybody, the newest first. See `waits.py`."""
    wanted = "SELECT run FROM dsl2graph_waits WHERE recipient IS NOT NULL"
    if recipients:
        wanted += f" AND recipient IN ({marks_for(recipients)})"
    clause = f"id IN ({wanted}) ORDER BY started DESC LIMIT ?"
    return runs_where(connection, clause, *(recipients or ()), most)


def newest_first(
    connection: Connection,
    status: str | None,
    workflow: str | None,
    limit: int | None,
    before: Run | str | None,
    user: str | None = None,
    days: Days | None = None,
) -> list[Run]:
    """A page of the runs that match, starting after the run `before`. A filter that is None matches every run."""
    where, values = _listed(status, workflow, days)
    if user is not None:
        where += " AND user_name = ?"
        values.append(user_text(user))
    if before is not None:
        last = before if isinstance(before, Run) else run_named(connection, before)
        where += " AND (started, id) < (?, ?)"
        values += [last.started, last.id]
    clause = f"{where} ORDER BY started DESC, id DESC LIMIT ?"
    most = NO_LIMIT if limit is None else min(limit, NO_LIMIT)
    return runs_where(connection, clause, *values, most)


def workflow_ids(connection: Connection) -> list[str]:
    """The ids of the workflows that have a run."""
    return sorted(json.loads(each) for (each,) in connection.query("SELECT DISTINCT workflow FROM dsl2graph_runs"))


def count(connection: Connection, status: str | None, workflow: str | None, days: Days | None = None) -> int:
    where, values = _listed(status, workflow, days)
    return int(connection.query(f"SELECT count(*) FROM dsl2graph_runs WHERE {where}", *values)[0][0])


def matching(status: str | None, workflow: str | None, days: Days | None) -> tuple[str, list[Any]]:
    """The condition for runs of this status, workflow and days, with its values. Raises InputError."""
    for name, value in {"status": status, "workflow": workflow}.items():
        if not isinstance(value, str | None):
            raise InputError(f"`{name}` must be text, not {type(value).__name__}")
    wanted = {}  # by column
    if status is not None:
        wanted["status"] = status
    if workflow is not None:
        wanted["workflow"] = json.dumps(workflow)
    condition = " AND ".join(f"{column} = ?" for column in wanted) or "1 = 1"
    if days and days.has_an_end:
        return f"{condition} AND started >= ? AND started < ?", [*wanted.values(), *days.span]
    return condition, list(wanted.values())


def _listed(status: str | None, workflow: str | None, days: Days | None) -> tuple[str, list[Any]]:
    """As `matching`, without the trials of a tuning, which would drown the other runs."""
    where, values = matching(status, workflow, days)
    return f"{where} AND (work IS NULL OR work NOT LIKE ?)", [*values, f"{DRY_WORK}{TUNING_WORK}%"]
