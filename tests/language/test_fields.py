"""`minimum`, `maximum`, `pattern`, `format` and types that allow null, wherever fields are used."""

import jsonschema
import pytest
import yaml
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import dsl2graph
from dsl2graph.language.schema import json_schema
from dsl2graph.models.structured import response_format, with_null_as_a_choice


def compiled(text, **options):
    return dsl2graph.compile(dsl2graph.loads(text), **options)


def with_input(field):
    return f"name: t\ninputs:\n  x: {field}\nnodes: [{{id: a, value: 1}}]\noutputs: [x]"


def asking(schema, kind="agent"):
    return f"name: t\nnodes:\n  - id: a\n    type: {kind}\n    prompt: Sent 2025/3/9\n    output_schema: {schema}"


@pytest.mark.parametrize(
    ("field", "given", "expected"),
    [
        ("{type: integer, minimum: 1, maximum: 5}", "5", 5),
        ("{pattern: 'A[0-9]'}", "an A1", "an A1"),
        ("{format: date}", "2026/8/14 0:00", "2026-08-14"),
        ("{type: [string, 'null'], pattern: '^A'}", None, None),
        ("{type: [string, null]}", "null", "null"),
        ("{type: [null, int], minimum: 1}", "null", None),
        ("{type: [string, 'null'], format: date}", "", None),
        ("{type: [string, 'null'], enum: [a]}", None, None),
        ("{type: [string, 'null'], default: 1.10}", None, "1.10"),
        ("{items: {type: [number, 'null']}}", ["1", None], [1, None]),
    ],
)
def test_inputs_that_fit(field, given, expected):
    graph = compiled(with_input(field))
    assert graph.invoke({"x": given}) == {"x": expected}
    jsonschema.validate({"x": expected}, graph.get_input_jsonschema())
    jsonschema.validate(yaml.safe_load(with_input(field)), json_schema())


@pytest.mark.parametrize(
    ("field", "given", "said"),
    [
        ("{type: integer, minimum: 1}", {"x": 0}, "`x` must be at least 1, not 0"),
        ("{maximum: 0.5}", {"x": "0.6"}, "`x` must be at most 0.5, not 0.6"),
        (r"{pattern: '^\d+$'}", {"x": "１２"}, "must match the pattern"),
        ("{pattern: '^A$'}", {"x": "A\n"}, "must match the pattern"),
        ("{format: date}", {"x": "3/4/2026"}, "day or the month first"),
        ("{format: date}", {"x": "2026-08-14 09:30"}, "has a time of day"),
        ("{type: [string, 'null']}", {}, "`x` is missing"),
    ],
)
def test_inputs_that_do_not_fit(field, given, said):
    with pytest.raises(dsl2graph.InputError, match=said):
        compiled(with_input(field)).invoke(given)


@pytest.mark.parametrize(
    ("field", "said"),
    [
        ("{minimum: 1, default: 0}", "`default` must be at least 1"),
        ("{minimum: 5, maximum: 1}", "nothing fits between"),
        ("{type: integer, minimum: 0.2, maximum: 0.8}", "nothing fits between"),
        ("{type: string, minimum: 1}", "`minimum` is for a number, and this field is text"),
        ("{type: array, pattern: a}", "put it under `items`"),
        ("{pattern: '(?=a)'}", "no look-ahead"),
        ("{format: email}", "must be 'date'"),
        ("{min: 1}", "`minimum`"),
        ("{type: [string, integer]}", "one type, or one and null"),
        ("date", "format: date"),
    ],
)
def test_the_checker(field, said):
    with pytest.raises(dsl2graph.WorkflowError, match=said):
        compiled(with_input(field))


def test_the_checker_sees_through_null():
    workflow = with_input("{type: [object, 'null'], properties: {a: string}}").replace("1}", "'{{ x.b }}'}")
    with pytest.raises(dsl2graph.WorkflowError, match="has no field `b`"):
        compiled(workflow)


def test_fields_may_be_named_like_keys():
    graph = compiled(asking("{type: string, pattern: string, format: {enum: [a]}, minimum: int}"), model="offline")
    assert list(graph.invoke({})["result"]) == ["type", "pattern", "format", "minimum"]


@pytest.mark.parametrize(
    "field",
    [
        "{type: integer, minimum: 5000}",
        "{type: integer, minimum: 100.5, maximum: 101.5}",
        "{type: number, maximum: -3}",
        "{type: string, format: date}",
        "{type: [string, 'null'], enum: [a, b]}",
        "{type: ['null', object], properties: {day: {format: date}}}",
        r"{type: string, pattern: '^INV-\d{4}-[A-Z]{2,}(x|yy)?$'}",
        r"{type: string, pattern: '^[^@\s]+@\w+\.(com|cn)$'}",
        r"{type: string, pattern: '(?i)^\p{Han}{2}[\u4e00-\u9fff][[:upper:]]\b\z'}",
        r"{type: string, format: date, pattern: '^2030-01-0[1-9]$'}",
    ],
)
def test_the_offline_model_makes_up_what_fits(field):
    made = compiled(asking(field), model="offline").invoke({})["result"]
    assert made is not None
    assert compiled(with_input(field)).invoke({"x": made}) == {"x": made}


@pytest.mark.parametrize(
    ("field", "replies", "expected"),
    [
        ("{type: integer, maximum: 5}", ["9", "4"], 4),
        ("{type: string, pattern: '^A1$'}", ["It is A1", "A1"], "A1"),
        ("{type: [string, 'null']}", ["null"], None),
        ("{type: [array, 'null']}", ['{"value": null}'], None),
        ("{due: {type: [string, 'null'], format: date}}", ['{"due": "soon"}', '{"due": null}'], {"due": None}),
    ],
)
def test_a_models_answer_is_repaired(field, replies, expected):
    model = dsl2graph.OfflineChatModel(replies={"a": replies})
    assert compiled(asking(field), model=model).invoke({})["result"] == expected


def test_a_person_is_asked_again():
    graph = compiled(asking("{type: [integer, 'null'], maximum: 5}", "human"), checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    graph.invoke({}, config)
    assert "at most 5" in graph.invoke(Command(resume="6"), config)["__interrupt__"][0].value["error"]
    assert graph.invoke(Command(resume="null"), config) == {"result": None}


def test_schemas_for_providers():
    day = {"type": ["string", "null"], "format": "date"}
    sent = response_format({"type": "array", "items": day | {"pattern": "^2"}})["json_schema"]
    assert sent["strict"]
    assert sent["schema"]["properties"]["value"]["items"] == day
    assert with_null_as_a_choice(day) == {"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]}
