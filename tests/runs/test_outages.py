"""A store that is cut off, locked or given a bad value, while runs pay."""

import asyncio
import os
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from dsl2graph import Runner, SetupError, idempotency_key
from dsl2graph.batches.tries import Tries
from dsl2graph.calls.spending.usage import Usage
from dsl2graph.runs.accounts import Account
from dsl2graph.runs.store import committer, connections, records
from dsl2graph.runs.store.connections import Postgres
from tests.runs.relay import Relay
from tests.waiting import until

TWO_PAYMENTS = {"name": "w", "nodes": [{"id": to, "tool": "pay", "params": {"to": to}} for to in ("a", "b")]}


class Bank:
    """Its first payment lasts until it is let go."""

    def __init__(self, receipt="receipt"):
        self.paid = []
        self.keys = []
        self.go = threading.Event()
        self.receipt = receipt

    def runner(self, database):
        def pay(to: str):
            self.paid.append(to)
            self.keys.append(idempotency_key())
            assert self.go.wait(30)
            return self.receipt

        return Runner(database, tools=[pay])

    @contextmanager
    def paying(self, database):
        with ThreadPoolExecutor(1) as thread:
            started = thread.submit(self.runner(database).start, TWO_PAYMENTS)
            until(lambda: self.paid)
            try:
                yield started
            finally:
                self.go.set()


def under_another_name(url):
    """The same database with a session of its own, as another process has."""
    return f"{url}?application_name=other"


@contextmanager
def cut_off(url, monkeypatch):
    """Cuts the connections to this database, and lets only those under another name be made."""
    import psycopg

    connect = psycopg.connect

    def refusing(**given):
        if given.get("application_name") != "other":
            raise psycopg.OperationalError("connection refused")
        return connect(**given)

    with connect(os.environ["TEST_POSTGRES_URL"], autocommit=True) as admin, monkeypatch.context() as patch:
        patch.setattr(psycopg, "connect", refusing)
        cut = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s"
        admin.execute(cut, [url.rpartition("/")[2]])
        yield


def test_a_process_that_is_cut_off_for_a_moment_is_not_taken_for_dead(postgres, monkeypatch):
    monkeypatch.setattr(Postgres, "grace_seconds", 30)
    bank = Bank()
    looks = []
    is_free = Postgres.is_free
    monkeypatch.setattr(Postgres, "is_free", lambda *given: looks.append(is_free(*given)) or looks[-1])
    with bank.paying(postgres) as started, ThreadPoolExecutor(1) as thread:
        with cut_off(postgres, monkeypatch):
            listed = thread.submit(Runner(under_another_name(postgres)).list)
            until(lambda: looks.count(True) > 1)
        assert [run.status for run in listed.result()] == ["running"]
    assert (started.result().status, bank.paid) == ("completed", ["a", "b"])


def test_a_run_that_was_taken_for_killed_in_a_long_outage_is_taken_back(postgres, monkeypatch):
    bank = Bank()
    other = Runner(under_another_name(postgres))
    with bank.paying(postgres) as started:
        with cut_off(postgres, monkeypatch):
            assert other.list()[0].failure.kind == "killed"
        until(lambda: (other.list()[0].status, other.list()[0].failure) == ("running", None))
    assert (started.result().status, bank.paid) == ("completed", ["a", "b"])


@pytest.mark.parametrize("how", ["resume", "reuse"])
def test_a_process_that_has_lost_its_run_pays_no_more_and_its_payment_is_not_repeated_unasked(
    postgres, monkeypatch, how
):
    def stored():
        with closing(Postgres(under_another_name(postgres))) as store:
            return [store.query(f"SELECT * FROM dsl2graph_{table} ORDER BY 1, 2, 3") for table in ("runs", "parts")]

    old, new = Bank("old"), Bank("new")
    new.go.set()
    other = new.runner(under_another_name(postgres))
    with old.paying(postgres) as started, cut_off(postgres, monkeypatch):
        [run] = other.list()
        run = other.resume(run.id) if how == "resume" else other.start(TWO_PAYMENTS, reuse=run.id)
        assert (run.status, run.questions[0].options, new.paid) == ("waiting", ["keep", "again"], [])
        run = other.resume(run.id, "again")
        before = stored()
    with pytest.raises(SetupError, match="lost its lock"):
        started.result()
    assert (run.status, old.paid, new.paid) == ("completed", ["a"], ["a", "b"])
    assert old.keys[0] == new.keys[0] and stored() == before


@pytest.mark.parametrize("went_through", [True, False])
@pytest.mark.parametrize("number", range(2, 6))
def test_a_commit_whose_answer_is_lost_counts_once(postgres, monkeypatch, went_through, number):
    import psycopg

    bank = Bank()
    bank.go.set()
    runner = bank.runner(postgres)
    transaction, commits = Postgres.transaction, []

    @contextmanager
    def unanswered(store, to_disk=True):
        commits.append(1)
        is_cut = len(commits) == number  # the first makes the store
        with transaction(store):
            yield
            if is_cut and not went_through:
                store.query("SELECT pg_terminate_backend(pg_backend_pid())")
        if is_cut:
            # The server has not noticed, so it still holds the lock.
            half_open.append(store.raw)
            store.raw = psycopg.connect(postgres)
            store.raw.close()
            raise psycopg.OperationalError("the connection is lost")

    monkeypatch.setattr(Postgres, "transaction", unanswered)
    half_open = []
    run = runner.start(TWO_PAYMENTS)
    for each in half_open:
        each.close()
    assert len(commits) >= number
    assert (run.status, [each.status for each in runner.list()], bank.paid) == ("completed", ["completed"], ["a", "b"])


def test_a_long_lock_is_waited_out(monkeypatch, caplog):
    monkeypatch.setattr(connections, "BUSY_SECONDS", 0.05)
    monkeypatch.setattr(committer, "PATIENCE_SECONDS", 0)
    bank = Bank()
    with bank.paying("runs.db") as started, closing(sqlite3.connect("runs.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        bank.go.set()
        until(lambda: "Runs wait until the store works again" in caplog.text)
        with pytest.raises(SetupError, match="locked"):
            bank.runner("runs.db").start(TWO_PAYMENTS)
        assert bank.paid == ["a"]
    assert (started.result().status, bank.paid) == ("completed", ["a", "b"])
    assert [run.status for run in Runner("runs.db").list()] == ["completed"]


def test_a_bad_write_fails_only_its_own_run(database, monkeypatch):
    change_parts = records.change_parts

    def choking(store, changes):
        change_parts(store, changes)
        if any(kind == "outputs" and b"odd" in content for (_, kind, _), content in changes.items()):
            store.query("SELECT no_such_column")

    async def all_at_once():
        barrier = asyncio.Barrier(5)

        async def echo(text: str):
            await barrier.wait()
            return text

        runner = Runner(database, tools=[echo])
        step = {"id": "a", "tool": "echo", "params": {"text": "{{ q }}"}}
        flow = {"name": "w", "inputs": ["q"], "nodes": [step]}
        async with runner.archive.store.session():  # which outlasts the runs, as a server's does
            starts = (runner.astart(flow, {"q": q}) for q in ["odd", *"abcd"])
            return await asyncio.gather(*starts, return_exceptions=True), await runner.alist("failed")

    monkeypatch.setattr(records, "change_parts", choking)
    (odd, *others), [failed] = asyncio.run(all_at_once())
    assert isinstance(odd, SetupError) and failed.failure.kind == "store"
    assert [run.status for run in others] == ["completed"] * 4
    monkeypatch.setattr(records, "change_parts", change_parts)
    assert Runner(database, tools={"echo": lambda text: "again"}).resume(failed.id).outputs["result"] == "odd"


def test_counts_too_large_for_a_column_are_stored_as_its_largest(database, monkeypatch):
    def saving(account):
        return records.UsageSoFar(Usage(1, 2**64, 2**70), Usage())

    monkeypatch.setattr(Account, "saving", saving)
    runner = Runner(database)
    run = runner.get(runner.start({"name": "w", "nodes": [{"id": "a", "value": 1}]}).id)
    assert (run.status, run.usage.input) == ("completed", 2**63 - 1)


def test_a_write_that_always_breaks_the_connection_fails_only_its_own_run(postgres, monkeypatch):
    monkeypatch.setattr(committer, "WATCH_SECONDS", 0.01)
    flow = {"name": "w", "inputs": ["q"], "nodes": [{"id": "a", "tool": "shout", "params": {"text": "{{ q }}"}}]}

    async def all_at_once(url):
        barrier = asyncio.Barrier(3)

        async def shout(text: str):
            await barrier.wait()
            return text.upper()

        runner = Runner(url, tools=[shout])
        async with runner.archive.store.session():
            starts = (runner.astart(flow, {"q": q}) for q in ["poison", "a", "b"])
            ended = await asyncio.wait_for(asyncio.gather(*starts, return_exceptions=True), 20)
            return ended, await runner.alist("failed")

    with closing(Relay(postgres, poison=b"POISON")) as relay:
        (poisoned, *others), [failed] = asyncio.run(all_at_once(relay.url))
    assert "broke the connection" in str(poisoned) and failed.failure.kind == "store"
    assert [run.status for run in others] == ["completed"] * 2


PAYROLL = {"name": "w", "inputs": ["id"], "nodes": [{"id": "send", "tool": "pay", "params": {"to": "{{ id }}"}}]}
ROWS = [{"id": to} for to in "abc"]


@pytest.mark.parametrize("budget", [None, {"tokens": 100_000}])
def test_a_batch_outlasts_a_cut_between_two_rows(postgres, monkeypatch, budget):
    monkeypatch.setattr(committer, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(committer, "WATCH_SECONDS", 0.01)
    bank = Bank()
    bank.go.set()
    prepare = Tries.prepare

    async def cutting(tries, session, row):
        if row.position == 2:
            relay.cut()
        return await prepare(tries, session, row)

    monkeypatch.setattr(Tries, "prepare", cutting)
    with closing(Relay(postgres)) as relay, ThreadPoolExecutor(1) as thread:
        batch = thread.submit(bank.runner(relay.url).batch, PAYROLL, ROWS, concurrency=1, budget=budget)
        until(lambda: relay.refusals > 30 or batch.done())
        relay.mend()
        assert [row["status"] for row in batch.result()] == ["completed"] * 3
    assert bank.paid == ["a", "b", "c"]


def test_a_process_that_has_lost_its_batch_starts_no_further_row(postgres, monkeypatch):
    old, new = Bank(), Bank()
    old.go.set()
    new.go.set()
    prepare = Tries.prepare
    has_been_taken_over = []

    async def taken_over_meanwhile(tries, session, row):
        if row.position == 2 and not has_been_taken_over:
            has_been_taken_over.append(True)
            relay.cut()
            with ThreadPoolExecutor(1) as thread:
                thread.submit(new.runner(postgres).batch, PAYROLL, ROWS, name="may", concurrency=1).result()
            relay.mend()
        return await prepare(tries, session, row)

    monkeypatch.setattr(Tries, "prepare", taken_over_meanwhile)
    with closing(Relay(postgres)) as relay, pytest.raises(SetupError, match="lost its lock on the batch"):
        old.runner(relay.url).batch(PAYROLL, ROWS, name="may", concurrency=1)
    assert (old.paid, new.paid) == (["a"], ["b", "c"])
