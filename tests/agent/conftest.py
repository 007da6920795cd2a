import asyncio

import pytest

from tests import mock_openai


@pytest.fixture(autouse=True)
def empty_project(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in mock_openai.MODEL_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def server(monkeypatch, empty_project):
    yield from mock_openai.serve(monkeypatch)


@pytest.fixture(params=["sync", "async"])
def call(request):
    """Calls a method such as `run` or `invoke`, or its async form."""

    def call(owner, name, *args, **named):
        if request.param == "sync":
            return getattr(owner, name)(*args, **named)
        return asyncio.run(getattr(owner, f"a{name}")(*args, **named))

    return call
