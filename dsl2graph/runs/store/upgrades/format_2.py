"""Brings a store of format 2 up to date."""

import json

from dsl2graph.errors import SetupError
from dsl2graph.runs.store import records
from dsl2graph.runs.store.connections import Connection
from dsl2graph.runs.store.parts import BALANCE, INPUTS, RESULT, SUCCESSOR, Parts, data_in
from dsl2graph.runs.store.upgrades.sentences import failure_in


def from_format_2(connection: Connection) -> None:
    _require_idle(connection)
    _make_failures_data(connection)
    _gather_balances(connection)
    _note_successors(connection)
    _move_requests(connection)
    connection.query("ALTER TABLE dsl2graph_runs ADD COLUMN estimates TEXT")
    connection.query("ALTER TABLE dsl2graph_runs ADD COLUMN work TEXT")  # which `effects.py` fills, run by run
    connection.query("ALTER TABLE dsl2graph_runs ADD COLUMN dead_session TEXT")


def _require_idle(connection: Connection) -> None:
    """Raises SetupError while an earlier release drives a run in this store."""
    for run_id, session in connection.query("SELECT id, session FROM dsl2graph_runs WHERE session IS NOT NULL"):
        if not connection.is_free(session):
            reason = f"an earlier release is driving run {run_id}; try again once that has stopped"
            raise SetupError(f"the store {connection.name} must be upgraded, but {reason}")


def _make_failures_data(connection: Connection) -> None:
    """Replaces each run's sentence with the failure that it stood for."""
    connection.query("ALTER TABLE dsl2graph_runs RENAME COLUMN error TO failure")
    connection.query("ALTER TABLE dsl2graph_runs ADD COLUMN failure_kind TEXT")
    for run_id, sentence in connection.query("SELECT id, failure FROM dsl2graph_runs WHERE failure != 'null'"):
        columns = records.failure_columns(failure_in(json.loads(sentence)))
        connection.query("UPDATE dsl2graph_runs SET failure_kind = ?, failure = ? WHERE id = ?", *columns, run_id)


def _note_successors(connection: Connection) -> None:
    """Gives each run that could go on a later one that may have reused it, so that both do not pay unasked.

    Format 2 has no link between them. A reuse shows in the ids of the results that it took, or in its equal inputs.
    """
    first_open = "SELECT min(started) FROM dsl2graph_runs WHERE workflow = ? AND status IN ('waiting', 'failed')"
    sql = "SELECT id, status, request, name, CASE WHEN kind = ? THEN content END"
    sql += " FROM dsl2graph_runs JOIN dsl2graph_parts ON owner = id AND kind IN (?, ?)"
    sql += f" WHERE workflow = ? AND collection IS NULL AND started >= ({first_open}) ORDER BY started DESC"
    for (workflow,) in connection.query("SELECT DISTINCT workflow FROM dsl2graph_runs"):
        latest: dict[str | bytes, str] = {}  # the run that has each result, or each set of inputs
        notes: records.Changes = {}
        for run_id, status, request, name, inputs in connection.query(sql, INPUTS, INPUTS, RESULT, workflow, workflow):
            mark = bytes(inputs) if inputs else name
            if mark in latest and status in ("waiting", "failed"):
                notes[run_id, SUCCESSOR, latest[mark]] = b""
            if request is None:  # the server's callers could not reuse
                latest.setdefault(mark, run_id)
        records.change_parts(connection, notes)


def _move_requests(connection: Connection) -> None:
    """Moves the key that started each run to the table of requests."""
    keys = "SELECT request, id FROM dsl2graph_runs WHERE request IS NOT NULL"
    connection.query(f"INSERT INTO dsl2graph_requests (id, run) {keys}")
    connection.query("DROP INDEX dsl2graph_by_request")
    connection.query("ALTER TABLE dsl2graph_runs DROP COLUMN request")


def _gather_balances(connection: Connection) -> None:
    """Joins two parts of a run as its balance: the caller's budget, and a cost that was known only in part."""
    owners = "SELECT owner FROM dsl2graph_parts WHERE kind IN ('budget', 'spent')"
    sql = f"SELECT id, usd, input_tokens + output_tokens FROM dsl2graph_runs WHERE id IN ({owners})"
    for run_id, usd, tokens in connection.query(sql):
        stored = records.parts_of(connection, run_id, ["budget", "spent"])
        budget = data_in(stored, "budget") if "budget" in stored else {}
        spent = data_in(stored, "spent") if "spent" in stored else [usd or 0, tokens]
        parts = Parts(run_id, {})
        parts.put_data(BALANCE, "", {"budget": budget, "spent": spent})
        records.change_parts(connection, parts.taken())
    connection.query("DELETE FROM dsl2graph_parts WHERE kind IN ('budget', 'spent', 'forecast')")
