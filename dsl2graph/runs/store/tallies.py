"""The statements that add runs up. They read the runs' own rows, so there is no second count to keep in step."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date

from dsl2graph.core import clock
from dsl2graph.core.days import Days
from dsl2graph.runs.store import listings, records
from dsl2graph.runs.store.connections import Connection

_SECONDS = "CASE WHEN status = 'completed' THEN updated - started END"
_IS_REAL = """substr(summary, 1, 16) != '{"offline": true'"""  # a simulated model has no price, and costs nothing
_SUMS = f"""
    count(*), count({_SECONDS}), count(CASE WHEN status = 'failed' THEN 1 END),
    sum(usd), count(CASE WHEN usd IS NULL AND {_IS_REAL} THEN 1 END), sum({_SECONDS})
"""  # in the order of a Tally's fields


@dataclass
class Tally:
    """Some runs, added up."""

    runs: int = 0
    completed: int = 0
    failed: int = 0
    usd: float = 0
    unpriced: int = 0  # how many have an unknown cost, which `usd` leaves out
    seconds: float = 0  # that the completed ones took

    def add(self, other: "Tally") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)


@dataclass(frozen=True)
class OldestQuestion:
    """The open question that has waited longest."""

    asked: float  # seconds since 1970
    run: str
    step: str
    to: str | None
    prompt: str


@dataclass
class Findings:
    """What is known of one workflow's runs."""

    by_day: defaultdict[date, Tally] = field(default_factory=lambda: defaultdict(Tally))
    failures: Counter[str] = field(default_factory=Counter)  # by their JSON
    oldest_question: OldestQuestion | None = None

    def add(self, other: "Findings") -> None:
        for day, tally in other.by_day.items():
            self.by_day[day].add(tally)
        self.failures.update(other.failures)
        if other.oldest_question:
            self.add_question(other.oldest_question)

    def add_question(self, question: OldestQuestion) -> None:
        if not self.oldest_question or question.asked < self.oldest_question.asked:
            self.oldest_question = question


Found = defaultdict[str, Findings]  # by the workflow's id, as its column holds it


def findings(connection: Connection, days: Days, workflow: str | None) -> dict[str, Findings]:
    """Adds up the runs that started on these days, by workflow. Open questions count, whenever their runs started."""
    found: Found = defaultdict(Findings)
    [(earliest,)] = connection.query("SELECT min(started) FROM dsl2graph_runs")
    for day in days.each():  # so that the database need know nothing of time zones
        _, end = day.span
        if earliest is not None and earliest < end:
            _add_day(connection, day, workflow, found)
    for status in ("failed", "cancelled"):
        _add_unanswered_requests(connection, status, days, workflow, found)
    _add_failures(connection, days, workflow, found)
    _add_questions(connection, workflow, found)
    return {json.loads(name): each for name, each in found.items()}


def _add_day(connection: Connection, day: Days, workflow: str | None, found: Found) -> None:
    where, values = listings.matching(None, workflow, day)
    sql = f"SELECT workflow, {_SUMS} FROM dsl2graph_runs WHERE {where} GROUP BY workflow"
    for name, *sums in connection.query(sql, *values):
        found[name].by_day[day.since].add(Tally(*(each or 0 for each in sums)))


def _add_unanswered_requests(
    connection: Connection, status: str, days: Days, workflow: str | None, found: Found
) -> None:
    """Adds the cost of the requests that were in flight when runs stopped, as each run's own usage does."""
    where, values = listings.matching(status, workflow, days)
    sql = f"SELECT workflow, started, usd, estimates FROM dsl2graph_runs WHERE {where} AND estimates IS NOT NULL"
    for name, started, usd, estimates in connection.query(f"{sql} AND usd IS NOT NULL AND {_IS_REAL}", *values):
        in_flight = records.in_flight_in(estimates)
        more = Tally(usd=-usd, unpriced=1) if in_flight.usd is None else Tally(usd=in_flight.usd)
        found[name].by_day[days.day_of(started)].add(more)


def _add_failures(connection: Connection, days: Days, workflow: str | None, found: Found) -> None:
    where, values = listings.matching("failed", workflow, days)
    sql = f"SELECT workflow, failure, count(*) FROM dsl2graph_runs WHERE {where} AND failure_kind IS NOT NULL"
    for name, failure, count in connection.query(f"{sql} GROUP BY workflow, failure", *values):
        found[name].failures[failure] = count


def _add_questions(connection: Connection, workflow: str | None, found: Found) -> None:
    now = clock.timestamp()
    asking = "SELECT run FROM dsl2graph_waits WHERE recipient IS NOT NULL"
    sql = f"SELECT workflow, started, updated, id, summary FROM dsl2graph_runs WHERE id IN ({asking}) ORDER BY started"
    wanted = None if workflow is None else json.dumps(workflow)
    for name, started, updated, run_id, summary in connection.query(sql):
        if wanted not in (None, name):
            continue
        oldest = found[name].oldest_question
        if oldest and oldest.asked <= started:  # a run asks nothing before it starts
            continue
        for question in records.questions_in(summary):
            if not question.has_expired(now):
                asked = question.asked or updated
                found[name].add_question(OldestQuestion(asked, run_id, question.step, question.to, question.prompt))
