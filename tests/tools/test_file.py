import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsl2graph
from dsl2graph.formats import documents
from dsl2graph.settings import McpServer, Project
from dsl2graph.templates.operators import ExpressionError
from dsl2graph.templates.tables import from_csv
from dsl2graph.tools import ToolRegistry
from dsl2graph.tools.builtin import builtin_tools, file

WHERE_PATHS_START = "; paths start at the workspace, by default the project's folder"


@pytest.fixture
def outside(workspace):
    (folder := workspace.with_name("project-other")).mkdir()
    (folder / "note.txt").write_text("not ours")
    return folder


@pytest.fixture
def link(workspace):
    def link(name, target):
        try:
            (workspace / name).symlink_to(target, (workspace / target).is_dir())
        except OSError:
            pytest.skip("this user may not make links")

    return link


def read(tools, path):
    return tools.call("file.read", {"path": str(path)})


def write(tools, path, content="new", **more):
    return tools.call("file.write", {"path": str(path), "content": content, **more})


def listed(tools, **arguments):
    result = tools.call("file.list", arguments)
    return result.data if result.ok else result.error


def test_write_makes_folders_and_read_gives_the_text_back(tools, workspace, call):
    assert call(tools, "call", "file.write", {"path": "out\\日报.md", "content": "你好\n"}).data == "out/日报.md"
    assert (workspace / "out/日报.md").read_bytes() == "你好\n".encode()
    for path in ["out/日报.md", "./out/../out/日报.md", str(workspace / "out/日报.md")]:
        assert call(tools, "call", "file.read", {"path": path}).data == "你好\n"


def test_data_is_written_as_json_and_null_not_at_all(tools):
    write(tools, "a.json", {"名": [1, True]})
    assert "is null" in write(tools, "a.json", None).error
    assert read(tools, "a.json").data == '{"名": [1, true]}'


def test_appends_from_many_threads_all_arrive(tools):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: write(tools, "log.txt", f"{number}\n", append=True), range(40)))
    assert sorted(map(int, read(tools, "log.txt").data.split())) == list(range(40))


@pytest.mark.parametrize("encoding", ["utf-16", "gbk"])
def test_an_append_never_mixes_encodings(encoding, tools, save):
    log = save("log.txt", before := "日志".encode(encoding))
    assert "save it as UTF-8" in write(tools, "log.txt", append=True).error
    assert log.read_bytes() == before


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_table_reads_the_same_however_it_was_saved(separator, encoding, line_end, tools, save):
    text = '名字|note\n李雷|"a, b;\nc"\n|\n\n'.replace("|", separator).replace("\n", line_end)
    save("people.csv", text.encode(encoding))
    assert from_csv(read(tools, "people.csv").data) == [{"名字": "李雷", "note": "a, b;\nc"}]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("sep=|\na|b\n1,5|2\n", [{"a": "1,5", "b": "2"}]),
        ("\n a , b ,,\n1, 2 ,,\n", [{"a": "1", "b": "2"}]),
        (",a\n0,x\n", [{"": "0", "a": "x"}]),
        ("a,b\n", []),
        ("", []),
    ],
)
def test_tables_as_programs_export_them(text, rows):
    assert from_csv(text) == rows


@pytest.mark.parametrize("text", ["Sales\na,b\n", "Sales,,\na,b,c\n", "a,b\n1\n", "a,b\n1,2,3\n", 'a,b\n1,"2\n'])
def test_a_row_that_does_not_fit_is_never_guessed_at(text):
    with pytest.raises(ExpressionError, match="line 2 of the CSV"):
        from_csv(text)


def test_mistakes_are_named(tools, save, monkeypatch):
    save("folder/a.txt", "12345")
    assert read(tools, "absent.txt").error == f"there is no file `absent.txt`{WHERE_PATHS_START}"
    assert read(tools, " ").error == "the path is empty"
    assert "is a folder" in read(tools, "folder").error
    assert "is a folder" in write(tools, ".").error
    assert "names a folder" in write(tools, "new/").error
    assert "one of its folders is a file" in write(tools, "folder/a.txt/b.txt").error
    assert write(tools, "x" * 300).error.startswith("cannot write")
    monkeypatch.setattr(file, "FILE_BYTES", 4)
    monkeypatch.setattr(documents, "FILE_BYTES", 4)
    assert "larger than the limit" in read(tools, "folder/a.txt").error
    assert "larger than the limit" in write(tools, "b.txt", "12345").error


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="Windows has no such pipes")
def test_a_pipe_is_not_opened(tools):
    os.mkfifo("pipe")
    assert read(tools, "pipe").error == write(tools, "pipe").error == "`pipe` is not a file"


@pytest.mark.parametrize("folder", ["../{0.name}", "..\\{0.name}", "a/../../{0.name}", "{0}", "door", "a/../door"])
def test_no_path_leads_out_of_the_workspace(folder, tools, outside, link):
    if "door" in folder:
        link("door", outside)
    folder = folder.format(outside)
    assert "outside the workspace" in read(tools, f"{folder}/note.txt").error
    assert "outside the workspace" in write(tools, f"{folder}/note.txt").error
    assert "outside the workspace" in write(tools, f"{folder}/new/b.txt", append=True).error
    assert "outside the workspace" in listed(tools, path=folder)
    assert [(each.name, each.read_text()) for each in outside.iterdir()] == [("note.txt", "not ours")]


def test_a_link_to_a_file_outside_is_refused_even_if_that_file_is_missing(tools, outside, link):
    link("there.txt", outside / "note.txt")
    link("dangling.txt", outside / "new.txt")
    assert "outside the workspace" in read(tools, "there.txt").error
    assert "outside the workspace" in write(tools, "dangling.txt").error
    assert not (outside / "new.txt").exists()


def test_a_circle_of_links_hides_no_way_out(tools, outside, link):
    link("door", outside)
    link("circle", "circle")
    link("detour", os.path.join("circle", "..", "door"))
    assert not read(tools, "detour/note.txt").ok and not write(tools, "detour/note.txt").ok
    assert (outside / "note.txt").read_text() == "not ours"


def test_links_inside_the_workspace_work(tools, save, link, workspace):
    real = save("data/real.txt", "old")
    link("alias.txt", real)
    assert write(tools, "alias.txt").data == "data/real.txt"
    assert read(tools, "alias.txt").data == "new" and (workspace / "alias.txt").is_symlink()


@pytest.mark.parametrize(
    "path", [".env", ".ENV", "app/.env.local", "prod.env", ".git/config", ".dsl2graph/runs.sqlite", "runs.db-wal"]
)
def test_secrets_and_stored_runs_are_out_of_reach(path, tools_with, save, link):
    tools, secret = tools_with('database = "runs.db"'), save(path, "secret")
    link("innocent.txt", secret)
    for each in [path, "innocent.txt"]:
        assert "cannot reach it" in read(tools, each).error and "cannot reach it" in write(tools, each).error
    for pattern in ["**", "**/.*", ".*/*"]:
        assert listed(tools, pattern=pattern) == []


@pytest.mark.parametrize("path", ["pyproject.toml", "other/pyproject.toml"])
def test_settings_are_out_of_reach(path, tools, save, link):
    link("innocent.txt", save(path, '[tool.dsl2graph]\nbroker = "redis://:hunter2@queue"'))
    save("library/pyproject.toml", '[project]\nname = "library"')
    attaching = {"name": "w", "nodes": [{"id": "ask", "prompt": "Read it", "attach": path}]}
    for each in [path, "innocent.txt"]:
        assert "cannot reach it" in read(tools, each).error
    with pytest.raises((dsl2graph.StepError, dsl2graph.WorkflowError), match="cannot reach it"):
        dsl2graph.compile(attaching, model="offline").invoke({})
    assert "hunter2" not in str(tools.call("docs.search", {"path": ".", "query": "broker", "pattern": "**"}).data)
    assert listed(tools, pattern="**") == ["library/pyproject.toml"]


@pytest.mark.parametrize(
    "path",
    ["pyproject.toml", "PyProject.TOML", "sub/pyproject.toml", "shop.py", "json.py", "a.pth", ".bashrc", ".github/a"],
)
def test_nothing_that_changes_what_the_project_does_is_written(path, tools, save, link):
    target = save(path, "old")
    link("innocent.txt", target)
    for each in [path, "innocent.txt"]:
        assert not write(tools, each).ok and not write(tools, each, append=True).ok
    assert target.read_text() == "old"


def test_the_program_of_an_mcp_server_is_not_written(save):
    save("server.js")
    tools = ToolRegistry(builtin_tools(Project(mcp={"shop": McpServer("node", ("server.js",))}), None))
    assert "belongs to the project's settings or tools" in write(tools, "server.js").error


@pytest.mark.parametrize("path", ["notes.txt:stream", "pyproject.toml.", "shop.py ", "NUL", "a/con.txt", "a\0b"])
def test_names_that_windows_reads_as_another_file_are_refused_everywhere(path, tools):
    assert "a name that Windows forbids" in write(tools, path).error


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"path": "data"}, ["data/B.CSV", "data/a.csv", "data/c.txt"]),
        ({"path": "data", "pattern": "*.csv"}, ["data/B.CSV", "data/a.csv"]),
        ({"pattern": "**/*.csv"}, ["data/B.CSV", "data/a.csv", "data/old/d.csv"]),
        ({"pattern": "data\\*\\*"}, ["data/old/d.csv"]),
        ({"path": "data", "pattern": ".*"}, ["data/.hidden.csv"]),
        ({"pattern": "*.pdf"}, []),
        ({"path": "absent"}, f"there is no folder `absent`{WHERE_PATHS_START}"),
        ({"pattern": "../*"}, "the pattern `../*` must name files inside `path`, as `*.csv` does"),
    ],
)
def test_list(arguments, expected, tools, save):
    for name in ["c.txt", "a.csv", "B.CSV", "old/d.csv", ".hidden.csv"]:
        save(f"data/{name}")
    assert listed(tools, **arguments) == expected


def test_list_follows_no_link_out_or_round_in_circles(tools, outside, link, workspace):
    link("door", outside)
    link("there.txt", outside / "note.txt")
    link("again", workspace)
    assert listed(tools, pattern="**") == []
    assert listed(tools, pattern="door/*") == []


def test_info_tells_a_files_size_and_media_type(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "笔记.md").write_bytes(b"12345")
    step = {"id": "look", "tool": "file.info", "params": {"path": "{{ path }}"}}
    graph = dsl2graph.compile({"name": "look", "inputs": ["path"], "nodes": [step]})
    assert graph.invoke({"path": "笔记.md"})["result"] == {"size": 5, "mime_type": "text/markdown"}
    with pytest.raises(dsl2graph.StepError, match="there is no file"):
        graph.invoke({"path": "none.md"})
