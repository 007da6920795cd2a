"""The command line reads `.env`. The library does not."""

import os
import re
from pathlib import Path

import pytest

import dsl2graph
from dsl2graph.apps.cli import main

TOOL = """
import dsl2graph, os
@dsl2graph.tool
def variable():
    return "<" + os.environ.get("SHOP_WORD", "unset") + ">"
"""


@pytest.fixture(autouse=True)
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shop/flows").mkdir(parents=True)
    Path("shop/pyproject.toml").write_text("[tool.dsl2graph]\ntools = ['env_tools.py']")
    Path("shop/env_tools.py").write_text(TOOL)
    Path("shop/flows/w.yaml").write_text("name: t\nnodes: [{id: a, tool: variable}]")


@pytest.fixture
def printed(capsys):
    def printed(line, status=0):
        assert main(line.split()) == status
        return "".join(capsys.readouterr())

    return printed


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_it_is_read_as_windows_saves_it_and_dollars_stay(printed, encoding):
    Path("shop/.env").write_bytes("SHOP_WORD=a$b${HOME}\r\n# note\r\n\r\nexport B='x y'\r\n".encode(encoding))
    assert "<a$b${HOME}>" in printed("run shop/flows/w.yaml")


def test_the_environment_beats_the_projects_file_which_beats_this_directorys(printed, monkeypatch):
    Path(".env").write_text("SHOP_WORD=here")
    assert "<here>" in printed("run shop/flows/w.yaml")
    Path("shop/.env").write_text("SHOP_WORD=project")
    assert "<project>" in printed("run shop/flows/w.yaml")
    monkeypatch.setenv("SHOP_WORD", "real")
    assert "<real>" in printed("run shop/flows/w.yaml")


def test_it_gives_settings(printed):
    Path("shop/.env").write_text("DSL2GRAPH_DATABASE=elsewhere.db")
    printed("run shop/flows/w.yaml")
    assert Path("elsewhere.db").exists()


def test_the_printed_resume_line_finds_a_store_that_the_file_names(printed):
    Path("shop/flows/w.yaml").write_text("name: t\nnodes: [{id: q, type: human}, {id: a, tool: variable}]")
    Path("shop/.env").write_text("DSL2GRAPH_DATABASE=elsewhere.db\nSHOP_WORD=project")
    line = re.search(r"dsl2graph (resume .*)", printed("run shop/flows/w.yaml", 3))[1]
    assert "<project>" in printed(line)


def test_a_resume_from_another_directory_reads_the_runs_own(printed):
    Path("shop/flows/w.yaml").write_text("name: t\nnodes: [{id: q, type: human}, {id: a, tool: variable}]")
    Path("shop/.env").write_text("SHOP_WORD=project")
    Path(".env").write_text("SHOP_WORD=here")
    printed("run shop/flows/w.yaml", 3)
    [run] = dsl2graph.Runner(workspace="shop").list()
    assert "<project>" in printed(f"resume {run.id} --answer go")


@pytest.mark.parametrize("line", ["hunter2", 'KEY="hunter2', "set KEY=hunter2", "$env:KEY=hunter2", "KEY: hunter2"])
@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("run shop/flows/w.yaml", 2),
        ("check shop/flows/w.yaml", 1),
        ("edit shop/flows/w.yaml --no-browser", 2),
        ("worker --queue q --workspace shop", 2),
    ],
)
def test_a_malformed_line_is_named_and_never_shown(printed, line, command, status):
    Path("shop/.env").write_text(f"A=1\n\n\n{line}\n")
    said = printed(command, status)
    assert ".env:4: this line must be NAME=value" in said and "hunter2" not in said


def test_a_virtualenv_of_that_name_is_left_alone(printed):
    Path("shop/.env").mkdir()
    assert "<unset>" in printed("run shop/flows/w.yaml")


def test_the_library_does_not_read_it():
    Path("shop/.env").write_text("SHOP_WORD=project")
    assert dsl2graph.compile("shop/flows/w.yaml").invoke({})["result"] == "<unset>"
    assert "SHOP_WORD" not in os.environ


def test_a_new_project_keeps_it_out_of_git(printed):
    printed("new ticket_triage")
    assert ".env" in Path("ticket_triage/.gitignore").read_text().split("\n")


@pytest.mark.parametrize(
    ("before", "added"),
    [(b"build", b"\n# Keys\n.env\n"), (b".env/\r\n", b"\r\n# Keys\r\n.env\r\n"), (b"\xef\xbb\xbf.env\r\n", b"")],
)
def test_a_folders_own_gitignore_gains_it_once(before, added, printed):
    Path("mine").mkdir()
    Path("mine/.gitignore").write_bytes(before)
    printed("new ticket_triage mine"), printed("new support mine")
    assert Path("mine/.gitignore").read_bytes() == before + added
