"""A value that a template puts into SQL or a URL cannot change what is asked."""

import sqlite3
from dataclasses import replace

import pytest

import dsl2graph
from dsl2graph.compiler import Compiler
from dsl2graph.flow.codec import decode, encode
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
