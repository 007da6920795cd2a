"""A value that a template puts into SQL or a URL cannot change what is asked."""

import sqlite3
from dataclasses import replace

import pytest

import dsl2graph
from dsl2graph.compiler import Compiler
from dsl2graph.errors import StepError
from dsl2graph.flow.codec import decode, encode
from dsl2graph.flow.template import TemplateFailed
from dsl2graph.settings import Project
from dsl2graph.workflow import read


def workflow(tool, inputs=("u",), **params):
    return {
        "name": "t",
        "inputs": {name: {} for name in inputs},
        "nodes": [{"id": "a", "tool": tool, "params": params}],
    }


def run_as_stored(document, parameter, text, **inputs):
    """Runs a stored flow that has this text as a plain template, as an earlier release stored it."""
    flow = read(document).flow
    [step] = flow.body.all_steps
    step.params[parameter] = replace(step.params[parameter], source=text, mode="value")
    return Compiler(Project.find()).graph(decode(encode(flow))).invoke(inputs)["result"]


@pytest.mark.parametrize(
    ("sql", "is_refused"),
    [
        ("SELECT * FROM t WHERE u='{{ u }}'", True),
        ("SELECT * FROM t {% if u %}WHERE u={{ u | tojson }}{% endif %}", True),
        ("SELECT * FROM t {{ 'WHERE u=' ~ u if u }}", True),
        ("SELECT {% for each in u %}{{ each }},{% endfor %} 1", True),
        ("{{ 'SELECT * FROM t WHERE u=' ~ u }}", True),
        ("{{ 'SELECT * FROM t WHERE u=' + u + ';' }}", True),
        ("{{ 'SELECT * FROM t ORDER BY u ' ~ ('ASC' if u else 'DESC') }}", False),
        ("{{ u }}", False),
        (" {{ u }}\n", False),
        ("SELECT * FROM t {% if u %}WHERE u = :u{% endif %} ORDER BY u {{ 'ASC' if u else 'DESC' }}", False),
        ("SELECT 1 IN ({% for each in u %}?{{ ',' if not loop.last }}{% endfor %})", False),
    ],
)
@pytest.mark.parametrize(("tool", "parameter"), [("sql.query", "query"), ("sql.execute", "statement")])
def test_the_checker_refuses_a_value_within_sql(workspace, tool, parameter, sql, is_refused):
    problems = dsl2graph.check(workflow(tool, ["shop", "u"], database="{{ shop }}", **{parameter: sql}))
    assert [each.code for each in problems if each.severity == "error"] == (["value-in-sql"] if is_refused else [])


def test_a_stored_flow_with_a_value_within_sql_still_runs(workspace):
    sqlite3.connect("shop.db").close()
    document = workflow("sql.query", database="shop.db", query="{{ u }}")
    assert run_as_stored(document, "query", "SELECT '{{ u }}' AS u", u="x") == [{"u": "x"}]


def url_for(template, u):
    [step] = read(workflow("http.get", ["u", "base"], url=template)).flow.body.all_steps
    return step.params["url"].evaluate({"u": u, "base": "https://a.test"})


@pytest.mark.parametrize(
    ("template", "value", "url"),
    [
        ("https://a.test/t/{{ u }}/n", "7?a#b%2e\\ 茶\0", "https://a.test/t/7%3Fa%23b%252e%5C%20%E8%8C%B6%00/n"),
        ("https://a.test/{{ u }}", "me/a..b/.x/a@b.c", "https://a.test/me/a..b/.x/a@b.c"),
        ("https://a.test/../{{ u }}", 7, "https://a.test/../7"),
        ("https://a.test/?q={{ u }}&z=1", "../a&b=c+d#", "https://a.test/?q=../a%26b%3Dc%2Bd%23&z=1"),
        ("https://a.test/?q={{ u | urlencode }}", "a&b 5%", "https://a.test/?q=a%26b%205%25"),
        ("https://a.test/?{{ u | urlencode }}", {"a": "b c", "d": 1}, "https://a.test/?a=b+c&d=1"),
        ("https://a.test/{{ u | urlencode | replace('/', '%2F') }}", "a/b", "https://a.test/a%2Fb"),
        ("https://a.test/?q={% set q = u | urlencode %}{{ q }}", "a&b c", "https://a.test/?q=a%26b%20c"),
        ("https://a.test/?q={{ u | urlencode or 'x' }}", "a&b c", "https://a.test/?q=a%26b%20c"),
        ("https://a.test/?q={{ 'x:' + u | urlencode }}", "a&b c", "https://a.test/?q=x:a%26b%20c"),
        ("https://a.test/?q={{ u + base | urlencode }}", "a&", "https://a.test/?q=a%26https%253A//a.test"),
        ("https://a.test/x{{ '?q=' ~ u if u }}", "a&b", "https://a.test/x?q=a%26b"),
        ("https://a.test/x{% if u %}?q={% endif %}{{ u }}", "a=b", "https://a.test/x?q=a%3Db"),
        ("https://a.test/?{% for i in u %}i={{ i }}&{% endfor %}", ["a&", 2], "https://a.test/?i=a%26&i=2&"),
        ("{{ u }}", "https://a.test/../a%20b?c=1", "https://a.test/../a%20b?c=1"),
        ("{{ u }}&b={{ base }}", "https://a.test/a%20b?c=1", "https://a.test/a%20b?c=1&b=https://a.test"),
        ("{{ base }}/x/{{ u }}", "a#", "https://a.test/x/a%23"),
        ("{{ base }}{{ u }}.json", "/a", "https://a.test/a.json"),
        ("{{ base }}{{ u }}", "/a/b", "https://a.test/a/b"),
        ("https://{{ u }}/x", "a.test:8000", "https://a.test:8000/x"),
        ("https://{{ u }}.a.test/x", "eu-1", "https://eu-1.a.test/x"),
        ("https://api{{ u }}.a.test:{{ u }}/x", 80, "https://api80.a.test:80/x"),
        ("https://me:{{ u }}@a.test", "b.test/@", "https://me:b.test%2F%40@a.test"),
    ],
)
def test_a_value_stays_text_in_a_url(template, value, url):
    assert url_for(template, value) == url


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("https://a.test/t/{{ u }}/n", ".."),
        ("https://a.test/t/{{ u }}?a=1", "x/."),
        ("https://a.test/t/{{ u | urlencode }}", "../users/7"),
        ("https://a.test/t/{{ u }}.{{ u }}/n", ""),
        ("https://a.test{{ u }}", ".b.test/"),
        ("https://a.test{{ u }}", "@b.test"),
        ("https://a.test{{ u }}:80/", ".b.test"),
        ("https://a.test{{ u }}", "/../x"),
        ("{{ base }}{{ u | urlencode }}/x", ".b.test"),
        ("https://{{ u }}.a.test/", "b.test/"),
        ("https://{{ u }}{{ u | length }}.a.test/", "b.test/"),
        ("https://a.test{{ u }}.md", ".b"),
        ("https://a.test:{{ u }}/", "1@b.test"),
    ],
)
def test_a_value_that_would_lead_elsewhere_is_refused(template, value):
    with pytest.raises(TemplateFailed, match="the URL's"):
        url_for(template, value)


@pytest.mark.parametrize("tool", ["http.get", "http.post", "web.read"])
def test_a_request_keeps_to_its_path(tools_with, site, looked_up, tool):
    tools_with('allowed_hosts = ["shop.test"]')
    site.pages["/tickets/7%23/notes"] = (200, {"Content-Type": "text/plain"}, b"fine")
    graph = dsl2graph.compile(workflow(tool, url=site.url("/tickets/{{ u }}/notes")), dry_run=False)
    with pytest.raises(StepError, match="leads elsewhere"):
        graph.invoke({"u": "../users/7#"})
    graph.invoke({"u": "7#"})
    assert [each.path for each in site.seen] == ["/tickets/7%23/notes"]


def test_a_stored_flow_sends_the_url_that_it_sent_before(tools_with, site, looked_up):
    tools_with('allowed_hosts = ["shop.test"]')
    run_as_stored(workflow("http.get", url="{{ u }}"), "url", site.url("/{{ u }}"), u="a%20b?c=1")
    assert site.seen[0].path == "/a%20b?c=1"
