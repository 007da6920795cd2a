"""Dify's tools: those with a counterpart, and the functions to fill in."""

import ast
import json
import random
import re
import sqlite3
from contextlib import closing

import pytest

import dsl2graph
from dsl2graph.apps.cli import main
from dsl2graph.importing.counterparts import COUNTERPARTS
from tests.importing.exports import node
from tests.importing.projects import Project, tool
from tests.mock_site import serving

TABLE = "Sales\n\n| Item | Count |\n|---|--:|\n| 茶 \\| tea | 3 |\n"


def run(folder, use, output="text"):
    return Project(folder, use, outputs=[output]).run()[output]


def test_the_time(tmp_path):
    settings = {"format": "%Y年 %z", "timezone": {"type": "constant", "value": "Asia/Shanghai"}}
    assert re.fullmatch(r"\d{4}年 \+0800", run(tmp_path, tool("time", "current_time", settings=settings)))


@pytest.mark.parametrize(
    ("use", "text"),
    [
        (tool("time", "timestamp_to_localtime", timestamp="1700000000"), "2023-11-15 06:13:20"),
        (tool("time", "weekday", settings={"year": 2024, "month": 2, "day": 9}), "February 9, 2024 is Friday."),
        (tool("langgenius/regex/regex", "regex_extract", content="a1 b2", expression=r"(?<=\w)\d"), "['1', '2']"),
        (tool("json_process", "parse", content='{"a": [{"b": ["茶"]}]}', json_filter="$.a[0].b"), '["\\u8336"]'),
        (tool("json_process", "parse", content='{"a": 1}', json_filter="b.c"), ""),
    ],
)
def test_tools_that_only_compute(tmp_path, use, text):
    assert run(tmp_path, use) == text


@pytest.mark.parametrize(
    ("provider", "name", "parameter"),
    [("jina", "jina_reader", "url"), ("firecrawl", "scrape", "url"), ("tavily", "tavily_extract", "urls")],
)
def test_page_readers(tmp_path, monkeypatch, provider, name, parameter):
    with serving() as site:
        monkeypatch.setenv("DSL2GRAPH_ALLOWED_HOSTS", f"127.0.0.1:{site.server_port}")
        site.pages["/"] = 200, {"Content-Type": "text/plain"}, b"The page."
        project = Project(
            tmp_path, tool(provider, name, **{parameter: site.url(host="127.0.0.1")}), outputs=["text", "json"]
        )
        assert project.run()["text"] == "The page."
    assert project.needs == [("host", "use")]


@pytest.mark.parametrize(
    ("use", "start"),
    [
        (tool("md_exporter", "md_to_docx", md_text=TABLE, output_filename="../x"), b"PK"),
        (tool("md_exporter", "md_to_xlsx", md_text=TABLE), b"PK"),
        (tool("md_exporter", "md_to_csv", md_text=TABLE), "Item,Count\r\n茶 | tea,3".encode()),
        (tool("md_exporter", "md_to_md", md_text=TABLE), TABLE.encode()),
        (tool("chart", "bar_chart", data="1;2.5", x_axis="a;b"), b"\x89PNG"),
        (tool("echarts", "pie_chart", data="1;2", title="Sales"), b"\x89PNG"),
    ],
)
def test_tools_that_make_a_file(tmp_path, use, start):
    project = Project(tmp_path, use, outputs=["files"])
    project.run()
    assert main(["test", str(project.workflow)]) == 0
    [file] = (project.folder / "output").glob("*/use.*")
    assert file.read_bytes().removeprefix(b"\xef\xbb\xbf").startswith(start)


@pytest.mark.parametrize(
    ("use", "output", "expected"),
    [
        (tool("database", "sql_execute", query="SELECT * FROM t"), "json", [{"result": [{"a": 1, "b": "茶"}]}]),
        (tool("db_query", "sql_query", query_sql="select * from t"), "text", "| a | b |\n|---|---|\n| 1 | 茶 |"),
        (tool("rookie_text2data", "rookie_excute_sql", sql="select a from t"), "text", '{\n  "a": 1\n}'),
    ],
)
def test_databases(tmp_path, monkeypatch, use, output, expected):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.execute("CREATE TABLE t AS SELECT 1 AS a, '茶' AS b")
    project = Project(tmp_path, use, outputs=[output])
    monkeypatch.setenv("DIFY_DATABASE_MAIN_URL", f"sqlite:///{tmp_path / 'shop.db'}")
    assert project.needs == [("key", "use")]
    assert project.run() == {output: expected}


def test_a_value_is_pasted_into_sql_as_in_dify(tmp_path, monkeypatch):
    sqlite3.connect(tmp_path / "shop.db").close()
    use = tool("database", "sql_execute", query="SELECT {{#start.text#}} AS a")
    project = Project(tmp_path, use, inputs={"text": "text-input"}, outputs=["json"])
    monkeypatch.setenv("DIFY_DATABASE_MAIN_URL", f"sqlite:///{tmp_path / 'shop.db'}")
    assert project.run(text="1 + 2") == {"json": [{"result": [{"a": 3}]}]}


def test_each_group_gets_a_channel_of_its_own(tmp_path, monkeypatch):
    keys = {"a": "first-key", "b": "second-key", "c": "first-key"}
    nodes = [tool("wecom", "wecom_group_bot", id, {"hook_key": key}, content=id) for id, key in keys.items()]
    project = Project(tmp_path, *nodes)
    assert "first-key" not in project.everything()
    with serving() as site:
        monkeypatch.setenv("DIFY_CHANNEL_WECOM_URL", f"json://127.0.0.1:{site.server_port}/one")
        monkeypatch.setenv("DIFY_CHANNEL_WECOM_2_URL", f"json://127.0.0.1:{site.server_port}/two")
        project.run()
    sent = [(each.path, json.loads(each.body)["message"]) for each in site.seen]
    assert sent == [("/one", "a"), ("/two", "b"), ("/one", "c")]


@pytest.mark.parametrize(("provider", "name"), dict.fromkeys(each[:2] for each in COUNTERPARTS))
def test_every_counterpart_passes_the_check(tmp_path, provider, name):
    names = "url urls md_text data query query_sql sql content email_content expression timestamp year month day"
    use = tool(f"maker/{provider}/{provider}", name, json_filter="a", **dict.fromkeys(names.split(), "{{#start.a#}}"))
    project = Project(tmp_path, use, inputs={"a": "text-input"}, outputs=["text", "json", "files"])
    assert {kind for kind, _ in project.needs} <= {"key"}


@pytest.mark.parametrize(
    "use",
    [
        tool("email", "send_mail", send_to="{{#start.a#}}", email_content="Hello"),
        tool("database", "sql_execute", query="DELETE FROM t"),
        tool("firecrawl", "scrape", settings={"includeTags": "h1"}, url="{{#start.a#}}"),
        tool("json_process", "parse", content="{}", json_filter="$..a"),
        tool("jina", "jina_reader"),
        tool("time", "current_time", more={"provider_type": "workflow", "provider_name": "time"}),
    ],
)
def test_a_use_that_the_counterpart_would_get_wrong_is_left_to_the_user(tmp_path, use):
    assert Project(tmp_path, use, inputs={"a": "text-input"}).needs == [("tool", "use")]


def test_an_unknown_tool_is_a_typed_function_that_raises_until_it_is_filled_in(tmp_path):
    schemas = [{"name": "query", "type": "string", "required": True, "llm_description": "What to find"}]
    more = {"paramSchemas": [*schemas, {"name": "max-results", "type": "number"}, {"name": "safe", "type": "boolean"}]}
    first = tool("maker/finder/finder", "search", "a", {"max-results": "5", "safe": 1}, more, query="tea")
    second = tool("maker/finder/finder", "search", "b", more=more, query="{{#a.text#}}!")
    project = Project(tmp_path, first, second, outputs=["text"])
    assert project.needs == [("tool", "a"), ("tool", "b")]
    assert project.steps["a"]["params"] == {"max_results": 5, "safe": True, "query": "tea"}
    assert "query: Annotated[str, 'What to find'],\n    max_results: int | None = None" in project.read("tools.py")
    with pytest.raises(dsl2graph.StepError, match="Fill in the function `finder_search`"):
        project.run()
    project.edited("raise NotImplementedError", "return {'text': f'{query}{max_results}'}  #")
    assert project.run() == {"text": "tea5!None"}


PIECES = ['"""', "'", '"', "\\", "\n", "\r", "\0", "\u2028", "):", "#", " ", "=", "`{name}`", "{{", "茶", "ｏｓ", "../"]
PIECES += ["import os", "hit()", "class", "tool", "self", "_run", "str", "Any", "config", "args", "kwargs", "1", "\x1b"]
OURS = {"tool", "Annotated", "Any", "str", "int", "float", "bool", "list", "dict", "NotImplementedError", "_run"}


@pytest.mark.parametrize("seed", range(25))
def test_a_strangers_words_never_become_code(tmp_path, seed):
    rng = random.Random(seed)

    def words():
        return "".join(rng.choices(PIECES, k=rng.choice([1, 1, 2, 6])))

    names = [words() for _ in range(4)]
    schemas = [{"name": name, "type": rng.choice([words(), "string"]), "llm_description": words()} for name in names]
    more = {"tool_description": words(), "paramSchemas": schemas}
    use = tool(words(), words(), settings={name: words() for name in names}, more=more)
    entry = {"provider_name": words(), "tool_name": words(), "schemas": schemas, "extra": {"description": words()}}
    entry["settings"] = {words(): {"value": [words(), {words(): 1.5}]}}
    given = {"query": "Go", "tools": [entry], "model": {"provider": "openai", "model": "gpt-4o"}}
    parameters = {name: {"type": "constant", "value": value} for name, value in given.items()}
    agent = node("agent", "agent", agent_strategy_name="function_calling", agent_parameters=parameters)
    variables = [{"variable": name, "value_selector": ["start", "a"]} for name in names]
    script = node("script", "code", words(), code=words(), code_language="javascript", variables=variables)
    project = Project(tmp_path, use, agent, script, inputs={"a": "text-input"})

    functions = [
        each
        for each in ast.parse(project.read("tools.py")).body[1:]
        if not isinstance(each, ast.Import | ast.ImportFrom)
    ]
    assert len(functions) == 4
    for function in functions[1:]:
        own = {each.arg for each in function.args.args} | {"settings", "_given"}
        assert function.name not in OURS
        assert {each.id for each in ast.walk(function) if isinstance(each, ast.Name)} <= OURS | own
        assert [ast.unparse(each.func) for each in ast.walk(function) if isinstance(each, ast.Call)] in (
            ["_run"],
            ["NotImplementedError"],
        )
    with pytest.raises(dsl2graph.StepError, match="Fill in"):
        dsl2graph.compile(project.workflow, model="offline").invoke({"a": "x"})
