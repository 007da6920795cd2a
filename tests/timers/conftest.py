from datetime import UTC, datetime, timedelta

import pytest

from dsl2graph.core import clock

START = datetime(2026, 3, 2, 9, tzinfo=UTC)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DSL2GRAPH_TIMEZONE", "UTC")


def at(**since_start):
    """Stops the clock at that time."""
    return clock.fixed_at(START + timedelta(**since_start))
