import os
import secrets

import pytest


@pytest.fixture
def postgres():
    """The URL of an empty database."""
    if not (server := os.environ.get("TEST_POSTGRES_URL")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("TEST_POSTGRES_URL names no PostgreSQL server")
    import psycopg

    name = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        yield f"{server.rpartition('/')[0]}/{name}"
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    return request.getfixturevalue("postgres") if request.param == "postgres" else str(tmp_path / "runs.db")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
