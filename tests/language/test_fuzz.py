"""Seeded fuzzing: whatever is written, the only outcome besides success is a WorkflowError."""

import json
import random
from contextlib import suppress
from pathlib import Path

import yaml

import dsl2graph
from dsl2graph.flow.template import Template, TemplateFailed
from dsl2graph.language.keys import KINDS, SPELLINGS, WorkflowKeys, key_names
from dsl2graph.language.source import Place
from dsl2graph.templates import TIMEZONE, BadSyntax
from dsl2graph.templates.library import FILTERS, FUNCTIONS, METHODS, TESTS

ROUNDS = 600
VALID = Path(__file__).parents[1] / "checks" / "valid.yaml"
TEXTS = [case["workflow"] for case in yaml.safe_load(VALID.read_text(encoding="utf-8"))]
PIECES = [
    *"{}[]:,-#&*!|>'\"\\%?@ \t\n：\0\x85\u2028\ud800😀",
    "{{",
    "}}",
    "{%",
    "---\n",
    "<<: ",
    "&a ",
    "*a",
    "\n  ",
    "1e9",
]
KEYS = sorted({*SPELLINGS, *key_names(WorkflowKeys), *(key for model, _ in KINDS.values() for key in key_names(model))})
KEYS += ["enum", "items", "properties", "required", ""]
VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    10**30,
    "",
    " ",
    "a",
    "each",
    "end",
    "break",
    "continue",
    "ignore",
    "{{",
    "{{ a }}",
    "loop",
]
VALUES += [
    [],
    {},
    [[]],
    [None],
    ["a", "end"],
    {"a": None},
    {"id": "z", "value": 1},
    [{"id": "y", "prompt": "p"}],
    "array",
]


def load(source):
    try:
        warnings = (dsl2graph.loads if isinstance(source, str) else dsl2graph.load)(source).warnings
    except dsl2graph.WorkflowError as failure:
        assert any(each.severity == "error" for each in failure.diagnostics)
        warnings = failure.diagnostics
    for each in warnings:
        assert str(each).encode() and bool(each.line) == isinstance(source, str)


def test_damaged_text():
    dice = random.Random(1)
    for _ in range(ROUNDS):
        text = dice.choice(TEXTS)
        for _ in range(dice.randint(1, 3)):
            at = dice.randrange(len(text))
            text = text[:at] + dice.choice(PIECES) + text[at + dice.choice([0, 0, 1, 5]) :]
        load(text)


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def test_damaged_data():
    dice = random.Random(2)
    originals = [json.dumps(yaml.safe_load(text), default=str) for text in TEXTS]
    for _ in range(ROUNDS):
        data = json.loads(dice.choice(originals))
        for _ in range(dice.randint(1, 3)):
            (owner, key), (other, other_key) = dice.choices(list(places(data)), k=2)
            key = dice.choice(KEYS) if isinstance(owner, dict) and dice.random() < 0.5 else key
            owner[key] = json.loads(json.dumps(dice.choice([dice.choice(VALUES), other[other_key]])))
        load(dice.choice([data, json.dumps(data)]))


ATOMS = "a b c loop data.a data['b'] steps.s steps.s.output inputs inputs.a 0 2 'a' none [] true"
FORMS = """X + X; X * X; X % X; X == X; X in X; X and X; X or X; not X; -X; X ~ X; X if X else X; X if X; X[X]; X[X:X];
    X.a; [X, X]; {X: X}; X | F; X | F(X); X | F(d=X); X is T; X is defined; X | default(X); C(X); X.M(X); X.M();
    steps[X]; data"""


def expression(dice, depth):
    if depth == 0:
        return dice.choice(ATOMS.split())
    form = dice.choice(FORMS.split(";")).strip()
    names = {
        "F": FILTERS,
        "T": [name for name in TESTS if name.isalpha()],
        "C": FUNCTIONS,
        "M": [m for _, m in METHODS],
    }
    parts = [dice.choice(list(names[part])) if part in names else part for part in form]
    return "".join(f"({expression(dice, dice.randrange(depth))})" if part == "X" else part for part in parts)


def statements(dice, depth):
    forms = ["{{ X }}", "{{ N }}", "{% set N = X %}", "{% set N, N = X, X %}"]
    if depth:
        forms += ["{% if X %}S{% endif %}", "{% if X %}S{% elif X %}S{% else %}S{% endif %}"]
        forms += ["{% for N in X %}S{% else %}S{% endfor %}", "{% for N in [1, 2] if X %}S{% endfor %}"]
    makers = {
        "X": lambda: expression(dice, dice.choice([0, 0, 0, 1, 2])),
        "N": lambda: dice.choice("abc"),
        "S": lambda: statements(dice, depth - 1),
    }
    return "".join(makers[part]() if part in makers else part for part in "".join(dice.choices(forms, k=2)))


class Watched(dict):
    def __getitem__(self, key):
        self.asked.add(key)
        return super().__getitem__(key)


def test_a_template_reads_only_what_it_reports_and_gives_only_data():
    dice, finished = random.Random(3), 0
    for _ in range(3 * ROUNDS):
        source, mode = dice.choice([(expression(dice, 3), "expression"), (statements(dice, 2), "text")])
        names = Watched({key: dice.choice(VALUES) for key in ("a", "b", "c", "loop")})
        names.update({"inputs": {"a": [1]}, "steps.s": {"output": "x"}})
        names.asked, template = set(), Template(source, mode, Place())
        try:
            reported = {read.key for read in template.reads}
        except BadSyntax:
            continue
        with suppress(TemplateFailed):
            value = template.evaluate(names)
            assert json.loads(json.dumps(value, allow_nan=False)) == value, source
            finished += 1
        assert names.asked <= reported | {TIMEZONE}, source  # which no step can set
    assert finished > ROUNDS / 2


def test_damaged_templates():
    dice = random.Random(4)
    for _ in range(ROUNDS):
        source = dice.choice([expression(dice, 2), statements(dice, 1)])
        at = dice.randrange(len(source))
        source = source[:at] + dice.choice(PIECES) + source[at + dice.randrange(3) :]
        step = {"id": "s", dice.choice(["prompt", "value", "condition", "transform_expr"]): source}
        load(json.dumps({"name": "t", "inputs": ["a", "b"], "nodes": [step]}))
