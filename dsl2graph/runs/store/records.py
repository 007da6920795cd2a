"""The statements about runs. Each takes a connection, so that it can be a job for a session."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from dsl2graph.calls.spending.usage import Cost, Usage
from dsl2graph.core import clock
from dsl2graph.core.copies import FileCopy
from dsl2graph.errors import InputError
from dsl2graph.failures import KILLED, Failure
from dsl2graph.runs.run import DRY_WORK, Closing, Deed, Exchange, Question, Receiver, Run, Terms, Timer
from dsl2graph.runs.store import closings, files
from dsl2graph.runs.store.connections import ROWS_IN_A_STATEMENT, Connection, marks_for

# The kinds of part that only a run which may go on has use for.
CHECKPOINT = "checkpoint"
WRITES = "writes"
WRITTEN_CHUNK = "written chunk"
RESUME_KINDS = CHECKPOINT, WRITES, WRITTEN_CHUNK

ROW_WORK = "row "  # starts the id of a piece of work that is a batch's row
TRIAL_WORK = "trial "  # begins what a dry batch's row comes from, which no real run can join
TUNING_WORK = f"{TRIAL_WORK}of a tuning "  # likewise, where the batch measures a candidate

LARGEST_COUNT = 2**63 - 1  # that a column holds

Changes = dict[tuple[str, str, str], bytes | FileCopy | None]  # by owner, kind and name; None deletes the part
Stored = dict[str, dict[str, bytes]]  # one owner's parts, by kind and name
OnDelete = Callable[[Connection, Run], None]  # gets a deleted run while its parts are still there

_COLUMNS = "id, workflow, status, started, updated, version, failure_kind, failure, summary"
_COLUMNS += ", calls, input_tokens, output_tokens, cached_tokens, usd, estimates, user_name, collection, work"
_SET_TEXTS = "failure_kind = ?, failure = ?, summary = ?"


class Given(NamedTuple):
    """What callers have left in a run's row, whoever drives it."""

    answers: dict[str, Any]
    terms: Terms


class UsageSoFar(NamedTuple):
    """What a run has used, and what its requests in flight count as if it stops before their replies."""

    usage: Usage
    in_flight: Usage


def add(connection: Connection, run: Run, session: str | None) -> None:
    row = [run.id, json.dumps(run.workflow), run.status, run.started, run.updated, run.version, *_texts(run)]
    row += [*_usage_columns(run.usage, Usage()), user_text(run.user), run.collection, run.work, session]
    connection.query(f"INSERT INTO dsl2graph_runs ({_COLUMNS}, session) VALUES ({marks_for(row)})", *row)


def stamps_of(connection: Connection, run_ids: Sequence[str], kind: str) -> dict[str, tuple[int, int | None]]:
    """Each run's version and, while it runs, the size of its parts of this kind, which grow with no new version."""
    size = "SELECT sum(length(content)) FROM dsl2graph_parts WHERE owner = r.id AND kind = ?"
    sql = f"SELECT id, version, CASE WHEN status = 'running' THEN ({size}) END FROM dsl2graph_runs r"
    found: dict[str, tuple[int, int | None]] = {}
    for first in range(0, len(run_ids), ROWS_IN_A_STATEMENT):
        some = run_ids[first : first + ROWS_IN_A_STATEMENT]
        rows = connection.query(f"{sql} WHERE id IN ({marks_for(some)})", kind, *some)
        found |= {run_id: (version, size) for run_id, version, size in rows}
    return found


def claim(connection: Connection, run: Run, session: str) -> bool:
    """Records the run as this session's, unless it has changed since it was read. Says whether it did."""
    return _save(connection, run, session, "version = ? AND session IS NULL", run.version)


def save_progress(connection: Connection, run: Run, session: str) -> bool:
    """Records the questions and answers of a run that goes on, if it is still this session's. Says whether it is."""
    return _save(connection, run, session, "session = ? AND status = 'running'", session)


def locked(connection: Connection, run_id: str) -> Run:
    """A run that nobody else can change until this transaction ends. Raises InputError if there is none."""
    connection.query("UPDATE dsl2graph_runs SET version = version WHERE id = ?", run_id)
    return run_named(connection, run_id)


def save_answers(connection: Connection, run: Run) -> None:
    """Records what a `locked` run has been given, whoever drives it. Its version goes up, so no stale claim wins."""
    *_, summary = _texts(run)
    run.version += 1
    run.updated = time.time()
    sql = "UPDATE dsl2graph_runs SET summary = ?, version = ?, updated = ? WHERE id = ?"
    connection.query(sql, summary, run.version, run.updated, run.id)
    closings.save(connection, run, run.closings)


def lock_answers(connection: Connection, run_id: str) -> Given:
    """A run's stored answers, to which nobody else can add until this transaction ends."""
    rows = connection.query("UPDATE dsl2graph_runs SET version = version WHERE id = ? RETURNING summary", run_id)
    return _given(rows[0][0]) if rows else Given({}, Terms(None, {}))


def answers_since(connection: Connection, run_id: str, version: int) -> tuple[int, Given] | None:
    """A run's version and its stored answers, unless it still has this version."""
    rows = connection.query(
        "SELECT version, summary FROM dsl2graph_runs WHERE id = ? AND version != ?", run_id, version
    )
    return (rows[0][0], _given(rows[0][1])) if rows else None


def _given(summary: str) -> Given:
    fields = json.loads(summary)
    return Given(fields["answers"], Terms(fields.get("on_change"), fields.get("budget", {})))


def save_usages(connection: Connection, by_run: Mapping[str, UsageSoFar]) -> None:
    """Records what each of these runs has used, in few statements."""
    connection.for_rows(
        "UPDATE dsl2graph_runs SET calls = column2, input_tokens = column3, output_tokens = column4, "
        "cached_tokens = column5, usd = CAST(column6 AS DOUBLE PRECISION), estimates = column7 "
        "FROM (VALUES {rows}) AS given WHERE id = column1",
        [(run_id, *_usage_columns(*each)) for run_id, each in by_run.items()],
    )


def give_up(connection: Connection, run: Run) -> bool:
    """Records a new failure for a run that nobody drives, unless it has changed since it was read."""
    return _save(connection, run, None, "version = ? AND session IS NULL", run.version)


def exists(connection: Connection, run_id: str) -> bool:
    return bool(connection.query("SELECT 1 FROM dsl2graph_runs WHERE id = ?", run_id))


def is_running(connection: Connection, run_id: str) -> bool:
    return bool(connection.query("SELECT 1 FROM dsl2graph_runs WHERE id = ? AND status = 'running'", run_id))


def is_driven(connection: Connection, run_id: str) -> bool:
    """Whether a session holds the run, as it may for a while after a cancel."""
    return bool(connection.query("SELECT 1 FROM dsl2graph_runs WHERE id = ? AND session IS NOT NULL", run_id))


def lock_own(connection: Connection, session: str, run_ids: Collection[str]) -> dict[str, str]:
    """Locks the rows of those of these runs that are still this session's, and gives their statuses by id."""
    statuses: dict[str, str] = {}
    in_order = sorted(run_ids)
    for first in range(0, len(in_order), ROWS_IN_A_STATEMENT):
        some = in_order[first : first + ROWS_IN_A_STATEMENT]
        sql = f"SELECT id, status, session FROM dsl2graph_runs WHERE id IN ({marks_for(some)}) ORDER BY id"
        rows = connection.query(f"{sql} {connection.locking_rows}", *some)
        statuses |= {run_id: status for run_id, status, holder in rows if holder == session}
    missing = [run_id for run_id in in_order if run_id not in statuses]
    return statuses | dict.fromkeys(take_back(connection, session, missing), "running")


def take_back(connection: Connection, session: str, run_ids: Sequence[str]) -> list[str]:
    """Makes those of these runs this session's again that were wrongly recorded as killed. Gives their ids.

    One that somebody has since resumed, reused or cancelled is not taken.
    """
    sql = "UPDATE dsl2graph_runs SET status = 'running', failure_kind = ?, failure = ?, session = dead_session"
    sql += ", version = version + 1 WHERE id = ? AND dead_session = ? AND status = 'failed' RETURNING id"
    return [run_id for run_id in run_ids if connection.query(sql, *failure_columns(None), run_id, session)]


def release(connection: Connection, run: Run, session: str) -> Literal["saved", "cancelled"]:
    """Records how a run of this session's has stopped, and ends the claim. Says whether a cancel came first."""
    if _save(connection, run, None, "session = ? AND status = 'running'", session):
        if run.status in ("completed", "cancelled"):
            _drop_checkpoints(connection, run.id)
        return "saved"
    _release_cancelled(connection, run.id, session)
    return "cancelled"


def abandon(connection: Connection, run_id: str, session: str, failure: Failure) -> None:
    """Fails a run as it was last stored, and ends the claim, if it is this session's."""
    sql = "UPDATE dsl2graph_runs SET status = 'failed', failure_kind = ?, failure = ?, updated = ?, session = NULL"
    sql += ", version = version + 1 WHERE id = ? AND session = ? AND status = 'running'"
    connection.query(sql, *failure_columns(failure), time.time(), run_id, session)
    _release_cancelled(connection, run_id, session)


def _release_cancelled(connection: Connection, run_id: str, session: str) -> None:
    sql = "UPDATE dsl2graph_runs SET session = NULL WHERE id = ? AND session = ? AND status = 'cancelled' RETURNING id"
    if connection.query(sql, run_id, session):
        _drop_checkpoints(connection, run_id)


def try_writing(connection: Connection) -> None:
    """Changes nothing, but waits or fails as a write would."""
    connection.query("UPDATE dsl2graph_runs SET version = version WHERE id = ''")


def cancel(connection: Connection, run: Run) -> tuple[bool, bool]:
    """Records a cancel. Says whether the run is now cancelled, and whether a session still drives it."""
    unanswered = _lock_questions(connection, run.id)
    sql = f"UPDATE dsl2graph_runs SET status = 'cancelled', updated = ?, version = version + 1, {_SET_TEXTS}"
    rows = connection.query(
        f"{sql} WHERE id = ? AND status != 'completed' RETURNING session", time.time(), *_texts(run), run.id
    )
    if not rows:
        return False, False
    (session,) = rows[0]
    closings.save(connection, run, [Closing(each, "cancelled", clock.timestamp()) for each in unanswered])
    connection.query("DELETE FROM dsl2graph_waits WHERE run = ?", run.id)
    if not session:  # or else that drops them, once it has stopped
        _drop_checkpoints(connection, run.id)
    return True, bool(session)


def _lock_questions(connection: Connection, run_id: str) -> list[Question]:
    """A run's open questions, which nobody can answer until this transaction ends."""
    rows = connection.query("UPDATE dsl2graph_runs SET version = version WHERE id = ? RETURNING summary", run_id)
    return [Question(**each) for (summary,) in rows for each in json.loads(summary)["questions"]]


def cancelled_in(connection: Connection, session: str) -> list[str]:
    """The ids of the cancelled runs that this session still holds."""
    rows = connection.query("SELECT id FROM dsl2graph_runs WHERE session = ? AND status = 'cancelled'", session)
    return [run_id for (run_id,) in rows]


def unlocked_sessions(connection: Connection) -> list[str]:
    """The sessions that runs still name, though nobody holds their lock."""
    rows = connection.query("SELECT DISTINCT session FROM dsl2graph_runs WHERE session IS NOT NULL")
    return [session for (session,) in rows if connection.is_free(session)]


def mark_killed(connection: Connection, sessions: Collection[str]) -> None:
    """Frees the runs of these dead sessions, and records those that were running as killed."""
    for session in sessions:
        for run_id in cancelled_in(connection, session):
            _drop_checkpoints(connection, run_id)
        sql = "UPDATE dsl2graph_runs SET status = 'failed', failure_kind = ?, failure = ?"
        connection.query(f"{sql} WHERE session = ? AND status = 'running'", *failure_columns(KILLED), session)
        sql = "UPDATE dsl2graph_runs SET dead_session = session, session = NULL, version = version + 1"
        connection.query(f"{sql} WHERE session = ?", session)


def driven_by(connection: Connection, sessions: Collection[str]) -> set[str]:
    """The ids of the runs that are running in these sessions."""
    sql = "SELECT id FROM dsl2graph_runs WHERE session = ? AND status = 'running'"
    return {run_id for session in sessions for (run_id,) in connection.query(sql, session)}


def run_named(connection: Connection, run_id: str) -> Run:
    """A run without its details. Raises InputError if there is none."""
    if not isinstance(run_id, str):
        raise InputError(f"a run is named by its id, which is text, not {type(run_id).__name__}")
    is_an_id = run_id.isascii() and run_id.isalnum()
    rows = connection.query(f"SELECT {_COLUMNS} FROM dsl2graph_runs WHERE id = ?", run_id) if is_an_id else []
    if not rows:
        raise no_such_run(run_id, connection.name)
    return _run(*rows[0])


def runs_where(connection: Connection, clause: str, *values: Any) -> list[Run]:
    """The runs that an SQL condition picks, without their details. An order and a limit may follow it."""
    return [_run(*row) for row in connection.query(f"SELECT {_COLUMNS} FROM dsl2graph_runs WHERE {clause}", *values)]


def runs_in(connection: Connection, collection: str, statuses: Sequence[str]) -> list[Run]:
    """The runs of a conversation or a batch that have one of these statuses."""
    return runs_where(connection, f"collection = ? AND status IN ({marks_for(statuses)})", collection, *statuses)


def delete(connection: Connection, run_id: str, on_delete: OnDelete) -> bool:
    """Removes a run, unless a session drives it."""
    return bool(_delete(connection, "id = ?", run_id, on_delete=on_delete))


def delete_old(connection: Connection, statuses: Collection[str], before: float, most: int, on_delete: OnDelete) -> int:
    """Removes up to `most` of the runs that have not changed since `before`."""
    is_old = f"status IN ({marks_for(statuses)}) AND started < ? AND updated < ? AND session IS NULL"
    values = [*statuses, before, before]
    condition = f"{is_old} AND id IN (SELECT id FROM dsl2graph_runs WHERE {is_old} LIMIT ?)"
    return _delete(connection, condition, *values, *values, most, on_delete=on_delete)


def delete_collection(connection: Connection, collection: str) -> int:
    """Removes a collection's runs, unless a session drives them."""
    return _delete(connection, "collection = ?", collection)


def user_text(user: str | None) -> str | None:
    """A user's name as the column `user_name` holds it: JSON, which is ASCII."""
    return None if user is None else json.dumps(user)


def owner_of_work(work: str) -> str:
    """The owner of the parts that a piece of work has."""
    return f"work {work}"


def parts_of(connection: Connection, owner: str, kinds: Sequence[str]) -> Stored:
    """Reads the parts of these kinds that a run or a collection has."""
    sql = f"SELECT kind, name, content FROM dsl2graph_parts WHERE owner = ? AND kind IN ({marks_for(kinds)})"
    parts: Stored = defaultdict(dict)
    for kind, name, content in connection.query(sql, owner, *kinds):
        parts[kind][name] = content
    return parts


def file_changes(owner: str, copies: Iterable[FileCopy]) -> Changes:
    """What stores these files for an owner. They are read only as they are written."""
    return {(owner, files.FILE, files.part_name(copy.reference)): copy for copy in copies}


def change_parts(connection: Connection, changes: Changes) -> None:
    """Writes and deletes parts, in few statements."""
    connection.for_rows(
        "INSERT INTO dsl2graph_parts VALUES {rows} "
        "ON CONFLICT (owner, kind, name) DO UPDATE SET content = excluded.content",
        [(*key, content) for key, content in changes.items() if isinstance(content, bytes)],
    )
    gone = defaultdict(list)
    for (owner, kind, name), content in changes.items():
        if content is None:
            gone[owner, kind].append([name])
        elif isinstance(content, FileCopy):
            files.write(connection, owner, content)
    for (owner, kind), names in gone.items():
        connection.for_rows(
            "DELETE FROM dsl2graph_parts WHERE owner = ? AND kind = ? AND name IN ({rows})", names, owner, kind
        )


def no_such_run(run_id: str, store: str) -> InputError:
    return InputError(f"there is no run `{run_id}` in {store}")


def _save(connection: Connection, run: Run, session: str | None, condition: str, *values: Any) -> bool:
    """Writes the run's row if the condition holds, and says whether it did."""
    run.updated = time.time()
    sql = f"UPDATE dsl2graph_runs SET status = ?, updated = ?, version = version + 1, session = ?, {_SET_TEXTS}"
    sql += ", dead_session = NULL"
    given = [run.status, run.updated, session, *_texts(run), run.id, *values]
    is_saved = bool(connection.query(f"{sql} WHERE id = ? AND {condition} RETURNING id", *given))
    if is_saved:
        closings.save(connection, run, run.closings)
    return is_saved


def _delete(connection: Connection, condition: str, *values: Any, on_delete: OnDelete | None = None) -> int:
    """Removes the runs that meet the condition and that nobody drives, with all that they have. Says how many."""
    sql = f"DELETE FROM dsl2graph_runs WHERE session IS NULL AND {condition} RETURNING {_COLUMNS}"
    deleted = [_run(*row) for row in connection.query(sql, *values)]
    if on_delete:
        for run in deleted:
            on_delete(connection, run)
    ids = [[run.id] for run in deleted]
    connection.for_rows("DELETE FROM dsl2graph_parts WHERE owner IN ({rows})", ids)
    connection.for_rows("DELETE FROM dsl2graph_waits WHERE run IN ({rows})", ids)
    connection.for_rows("DELETE FROM dsl2graph_closings WHERE run IN ({rows})", ids)
    connection.for_rows("DELETE FROM dsl2graph_requests WHERE run IN ({rows})", ids)
    works = {run.work.removeprefix(DRY_WORK) for run in deleted if run.work}
    _drop_ended_works(connection, {work for work in works if not work.startswith(ROW_WORK)})
    return len(ids)


def _drop_ended_works(connection: Connection, works: Collection[str]) -> None:
    """Removes the parts of those of these pieces of work that have no run left, not even a dry one."""
    has_a_run = "SELECT 1 FROM dsl2graph_runs WHERE work IN (?, ?) LIMIT 1"
    ended = [[owner_of_work(work)] for work in works if not connection.query(has_a_run, work, DRY_WORK + work)]
    connection.for_rows("DELETE FROM dsl2graph_parts WHERE owner IN ({rows})", ended)


def _drop_checkpoints(connection: Connection, run_id: str) -> None:
    """Removes what only a resume needs. The history holds all that it could tell."""
    connection.query("DELETE FROM dsl2graph_parts WHERE owner = ? AND kind IN (?, ?, ?)", run_id, *RESUME_KINDS)


def questions_in(summary: str) -> list[Question]:
    """Reads only the questions from the column `summary`."""
    return [Question(**each) for each in json.loads(summary)["questions"]]


def in_flight_in(estimates: str) -> Usage:
    """Reads from the column `estimates` what the requests in flight count as."""
    _, in_flight, *_ = json.loads(estimates)
    return Usage.from_data(in_flight)


def failure_columns(failure: Failure | None) -> tuple[str | None, str]:
    """The values of `failure_kind` and `failure`."""
    if not failure:
        return None, "null"
    return failure.kind, json.dumps(failure.as_data())


def _usage_columns(usage: Usage, in_flight: Usage) -> list[Any]:
    """The values of the columns from `calls` to `estimates`."""
    has_estimates = usage.estimated.tokens or in_flight.estimated.tokens
    wasted = usage.wasted if usage.wasted.tokens else ()
    estimates = json.dumps([usage.estimated, in_flight.as_data(), *wasted]) if has_estimates or wasted else None
    counts = [min(count, LARGEST_COUNT) for count in (usage.calls, usage.input, usage.output, usage.cached)]
    return [*counts, usage.usd, estimates]


def _usage_in(counts: Sequence[Any], estimates: str | None, is_running: bool) -> Usage:
    """Reads those columns. The requests that were in flight when a run stopped have had no reply."""
    usage = Usage(*counts)
    if not estimates:
        return usage
    estimated, in_flight, *wasted = json.loads(estimates)
    usage = replace(usage, estimated=Cost(*estimated), wasted=Cost(*wasted))
    return usage if is_running else usage + Usage.from_data(in_flight)


def _texts(run: Run) -> tuple[str | None, str, str]:
    """The values of `failure_kind`, `failure` and `summary`."""
    summary: dict[str, Any] = {
        "offline": run.offline,  # first, where `tallies.py` looks for it
        "questions": [vars(each) for each in run.questions],
        "answers": run.answers,
    }
    if run.timers or run.takeovers:
        summary |= {"timers": list(map(vars, run.timers)), "takeovers": run.takeovers}
    if run.receivers:
        summary["receivers"] = list(map(vars, run.receivers))
    if run.is_contained or run.skipped:
        summary |= {"is_contained": run.is_contained, "skipped": run.skipped}
    if run.fallbacks:
        summary["fallbacks"] = run.fallbacks
    if run.on_change:
        summary["on_change"] = run.on_change
    if run.record:
        summary["record"] = list(map(vars, run.record))
    if run.not_remembered:
        summary["not_remembered"] = run.not_remembered
    if run.budget:
        summary["budget"] = run.budget
    if run.conversation is not None:
        exchanges = [] if run.status == "completed" else list(map(vars, run.exchanges))  # the conversation has those
        summary |= {"conversation": run.conversation, "reply": run.reply, "exchanges": exchanges}
    return *failure_columns(run.failure), json.dumps(summary)


def _run(
    run_id: str,
    workflow: str,
    status: Any,
    started: float,
    updated: float,
    version: int,
    failure_kind: str | None,
    failure: str,
    summary: str,
    *rest_of_row: Any,
) -> Run:
    """Makes a run from the values of `_COLUMNS`."""
    *counts, estimates, user, collection, work = rest_of_row
    fields = json.loads(summary)
    fields["timers"] = [Timer(**each) for each in fields.get("timers", ())]
    fields["receivers"] = [Receiver(**each) for each in fields.get("receivers", ())]
    fields["exchanges"] = [Exchange(**each) for each in fields.get("exchanges", ())]
    fields["record"] = [Deed(**each) for each in fields.get("record", ())]
    fields["questions"] = [Question(**each) for each in fields["questions"]]
    fields["failure"] = Failure(**json.loads(failure)) if failure_kind else None
    fields["usage"] = _usage_in(counts, estimates, is_running=status == "running")
    fields["user"] = json.loads(user) if user else None
    fields["collection"] = collection
    fields["work"] = work
    return Run(run_id, json.loads(workflow), status, started, updated, version=version, **fields)
