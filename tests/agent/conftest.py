import pytest


@pytest.fixture(autouse=True)
def empty_project(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
