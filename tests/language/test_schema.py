"""The JSON Schema takes what the reader takes, and refuses misspelt keys."""

from pathlib import Path

import jsonschema
import pytest
import yaml

import dsl2graph
from dsl2graph.language.document import from_text
from dsl2graph.language.keys import KINDS, SPELLINGS
from dsl2graph.language.schema import json_schema
from dsl2graph.language.source import Source

ROOT = Path(__file__).parents[2]
SCHEMA = json_schema()
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)


def test_it_is_a_schema_that_describes_every_key_and_spelling():
    VALIDATOR.check_schema(SCHEMA)
    keys = [SCHEMA["properties"], *(SCHEMA["$defs"][f"{kind}_step"]["properties"] for kind in KINDS)]
    assert all(field["description"] for fields in keys for field in fields.values())
    spellings = {key: field.get("x-spelling-of") for fields in keys for key, field in fields.items()}
    assert {key: first for key, first in spellings.items() if first} == SPELLINGS


def test_every_valid_case_and_shipped_workflow_fits():
    cases = [case for file in ROOT.glob("tests/cases/*.yaml") for case in yaml.safe_load(file.read_bytes())]
    texts = [case["workflow"] for case in cases if "workflow" in case and "problems" not in case]
    texts += [file.read_text(encoding="utf-8") for file in ROOT.glob("workflows/*.yaml")]
    assert len(texts) > 50
    for text in texts:
        VALIDATOR.validate(from_text(Source("", text), []).value)


@pytest.mark.parametrize(
    "text",
    [
        "{nodes: [{id: a, prompt: x}]}",
        "{name: t, node: [{id: a, prompt: x}]}",
        "{name: t, nodes: [{prompt: x}]}",
        "{name: t, nodes: [{id: a, prompt: x, timout: 1s}]}",
        "{name: t, nodes: [{id: a, prompt: x, timeout: soon}]}",
        "{name: t, nodes: [{id: a, type: tool, prompt: x}]}",
        "{name: t, nodes: [{id: a, value: 1, retries: 1}]}",
        "{name: t, nodes: [{id: a, body: {id: b, value: 1}}]}",
        "{name: t, nodes: [{id: a, condition: true, on_true: [{id: b, value: 1, stor_to: x}]}]}",
        "{name: t, nodes: [{id: a, prompt: x, output_schema: {n: interger}}]}",
        "{id: t, steps: {a: {prompt: x, on_success: {nxt: end}}}}",
        "{id: t, steps: {a: {prompt: x}}, settings: {max_retrys: 1}}",
        "{id: t, steps: {a: {prompt: x}}, inputs: {n: {type: integer, defalt: 1}}}",
        "{id: t, steps: {a: {prompt: x}}, agents: {w: {sytem: x}}}",
    ],
)
def test_it_refuses_what_the_reader_refuses(text):
    assert not VALIDATOR.is_valid(workflow := yaml.safe_load(text))
    assert dsl2graph.check(workflow)
