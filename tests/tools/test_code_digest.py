"""A tool's digest changes with what it does, and with nothing else."""

import runpy
import sys

import pytest

from dsl2graph.tools.code_digest import ToolCode

TOOL = """
import contextlib
import dataclasses
import typing

RATE = 2

@dataclasses.dataclass(frozen=True)
class Tax:
    extra: int = 1

    def on(self, net):
        return net * RATE + self.extra

class Line(typing.NamedTuple):
    net: int

@contextlib.contextmanager
def ledger():
    yield "open"

def vat(nets: list[int], unit="EUR") -> str:
    "Add the tax."
    with ledger():
        totals = [Tax().on(Line(net).net) for net in nets if net > 0]
    return f"{sum(sorted(totals, key=lambda each: -each)):>{RATE}} {unit!r}"
"""


def code_digest(tool):
    return ToolCode(tool).digest


@pytest.fixture
def load(tmp_path):
    def loaded(text):
        path = tmp_path / f"tools{len(list(tmp_path.iterdir()))}.py"
        path.write_text(text)
        return runpy.run_path(str(path))["vat"]

    return loaded


def test_it_is_the_same_on_every_version_of_python(load):
    assert code_digest(load(TOOL)) == "83d669746708a3e7a2fba0346ec57d62"


@pytest.mark.parametrize(
    ("old", "new"),
    [("> 0", ">= 0"), ("= 2", "= 3"), ("= 1", "= 5"), ("+ self", "- self"), ("EUR", "CNY"), ("open", "x")],
)
def test_it_changes_with_the_code(load, old, new):
    assert code_digest(load(TOOL.replace(old, new))) != code_digest(load(TOOL))


def test_comments_layout_and_docstrings_do_not_count(load):
    edited = "# Taxes.\n" + TOOL.replace("Add the tax.", "Tax it.").replace("net * RATE", "(net  *  RATE)")
    assert code_digest(load(edited)) == code_digest(load(TOOL))


def test_code_that_was_loaded_before_an_edit_is_not_taken_for_the_new(load, tmp_path):
    old = load(TOOL.replace("> 0", "> 7"))
    (tmp_path / "tools0.py").write_text(TOOL)
    assert code_digest(old) != code_digest(load(TOOL))


@pytest.mark.parametrize("data", ["%s", "[%s]", "{'eu': {'vat': [%s]}}", "{%s}"])
def test_it_changes_with_the_data_that_the_code_names(load, data):
    text = f"rates = {data}\ndef vat(): return rates"
    assert code_digest(load(text % 1)) == code_digest(load(text % 1)) != code_digest(load(text % 2))


def test_a_tools_state_and_its_keys_do_not_count(load):
    text = "import uuid\npaid = []\ncount = 0\nRUN = uuid.uuid4().hex\napi_key = %r\n"
    text += "def vat():\n global count\n count += 1\n paid.append([RUN, api_key])"
    vat = load(text % "old")
    before = code_digest(vat)
    vat()
    assert code_digest(vat) == before == code_digest(load(text % "new"))


def test_it_follows_the_cells_of_a_notebook(monkeypatch):
    cells = []
    space = {"_ih": cells}
    monkeypatch.setattr(sys.modules["__main__"], "_ih", cells, raising=False)

    def digest_after(cell):
        cells.append(cell)
        exec(cell, space)
        return code.digest

    exec("def vat(): return rates", space)
    code = ToolCode(space["vat"])
    first = digest_after("rates = {'eu': 1}")
    assert digest_after("other = 5") == first != digest_after("rates['eu'] = 2")
    assert digest_after("rates = {'eu': 1}") == first


def test_a_function_with_no_source_still_counts():
    assert code_digest(eval("lambda net: net + 1")) != code_digest(eval("lambda net: net - 1"))
