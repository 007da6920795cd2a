import pytest

from tests.workers.processes import Processes, redis_url, unique


@pytest.fixture
def broker(monkeypatch):
    monkeypatch.setenv("DSL2GRAPH_BROKER", url := redis_url())
    return url


@pytest.fixture
def queue():
    return unique("queue")


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as processes:
        yield processes
