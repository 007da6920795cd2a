import asyncio

import pytest

from dsl2graph.waiting import run_sync
from tests import mock_openai


@pytest.fixture(autouse=True)
def no_model_in_the_environment(monkeypatch):
    for name in mock_openai.MODEL_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def server(monkeypatch, no_model_in_the_environment):
    yield from mock_openai.serve(monkeypatch)


@pytest.fixture(params=[run_sync, asyncio.run], ids=["sync", "async"])
def finish(request):
    """Runs a coroutine to its end, in each of the two ways."""
    return request.param
