import sqlite3
from contextlib import closing

import pytest

from dsl2graph import Runner
from dsl2graph.errors import SetupError, WorkflowError
from dsl2graph.tools.builtin.sql import results

NAME = "商店 #1 100%.db"
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


@pytest.fixture
def query(tools):
    with closing(sqlite3.connect(NAME)) as connection:
        connection.executescript("CREATE TABLE item (id, name); INSERT INTO item VALUES (1, '茶'), (2, x'ff');")
    return lambda text, params=None, database=NAME: tools.call(
        "sql.query", {"database": database, "query": text, "params": params}
    )


def test_rows_are_mappings_and_values_are_parameters(query):
    assert query("SELECT * FROM item").data == [{"id": 1, "name": "茶"}, {"id": 2, "name": "ff"}]
    assert query("SELECT id FROM item WHERE name = ?", ["茶"]).data == [{"id": 1}]
    assert query("SELECT id FROM item WHERE name = :name", {"name": "' OR 1=1 --"}).data == []
    assert [column["name"] for column in query("PRAGMA table_info(item)").data] == ["id", "name"]


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM item",
        "WITH x AS (SELECT 1) INSERT INTO item SELECT 3, 3 FROM x",
        "DROP TABLE item",
        "CREATE TEMP TABLE copy AS SELECT * FROM item",
        "PRAGMA query_only = OFF",
        "PRAGMA journal_mode = WAL",
        "ATTACH 'other.db' AS other",
        "VACUUM INTO 'other.db'",
    ],
)
def test_nothing_is_written(statement, query, workspace):
    before = {file: file.read_bytes() for file in workspace.iterdir()}
    assert "only reads" in query(statement).error
    assert {file: file.read_bytes() for file in workspace.iterdir()} == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["SELECT 1; DELETE FROM item"], "one statement at a time"),
        (["SELECT * FROM itme"], "no such table: itme"),
        (["SELECT ?"], "number of bindings"),
        (["SELECT ?", [10**30]], "too large"),
        (["SELECT id, id FROM item"], "two columns are named `id`"),
        ([ENDLESS + "SELECT i FROM n"], "add a LIMIT"),
        (["SELECT 1", None, "absent.db"], "there is no database `absent.db`"),
        (["SELECT * FROM item", None, "notes.txt"], "not a database"),
        (["SELECT 1", None, "../other.db"], "outside the workspace"),
        (["SELECT 1", None, ".dsl2graph/runs.sqlite"], "cannot reach it"),
    ],
)
def test_mistakes_are_named(arguments, message, query, save):
    save("notes.txt", "These are only notes.")
    assert message in query(*arguments).error


def test_an_endless_query_is_stopped(query, monkeypatch):
    monkeypatch.setattr(results, "SECONDS", 0)
    assert "ran past the limit" in query(ENDLESS + "SELECT count(*) FROM n").error


def test_a_named_file_is_described_and_changed(query, tools_with):
    tools = tools_with(f'databases.shop = {{url = "sqlite:///{NAME}", writable = true}}')
    assert tools.call("sql.schema", {"database": "shop"}).data == "-- SQLite\n\nCREATE TABLE item (id, name);"
    change = {"database": "shop", "statement": "DELETE FROM item WHERE id = ? RETURNING name", "params": [1]}
    assert tools.call("sql.execute", change).data == {"changed": 1, "rows": [{"name": "茶"}]}
    assert query("SELECT id FROM item").data == [{"id": 2}]
    assert "only a database that the settings name" in tools.call("sql.execute", change | {"database": NAME}).error
    attach = {"database": "shop", "statement": "ATTACH 'other.db' AS other"}
    assert "only this database" in tools.call("sql.execute", attach).error


@pytest.mark.parametrize(
    ("tool", "database", "message"),
    [
        ("sql.schema", "shpo", "did you mean `shop`?"),
        ("sql.schema", "postgresql://me:hunter2@localhost/shop", "takes a name, not a URL"),
        ("sql.execute", "shop", "is not writable"),
    ],
)
def test_the_checker_knows_the_databases(tool, database, message, tools_with, save):
    tools_with('databases.shop = "${SHOP_DB}"')
    statement = "\n      statement: DELETE FROM item" if tool == "sql.execute" else ""
    text = f"name: a\nnodes:\n  - id: a\n    tool: {tool}\n    params:\n      database: {database}{statement}\n"
    with pytest.raises(WorkflowError) as raised:
        Runner(model="offline").start(save("a.yaml", text))
    assert message in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_a_password_cannot_stand_in_the_settings(tools_with):
    with pytest.raises(SetupError, match="since it holds a password") as raised:
        tools_with('databases.shop = "mysql://me:hunter2@localhost/shop"')
    assert "hunter2" not in str(raised.value)
