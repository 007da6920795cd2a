"""An XLS is read as faithfully as an XLSX."""

from pathlib import Path

import pytest


@pytest.fixture
def call(tools, save):
    save("a.xls", Path(__file__).with_name("saved_by_libreoffice.xls").read_bytes())
    return lambda tool, **params: tools.call(tool, {"path": "a.xls", **params})


def test_its_text_changes_no_figure(call):
    text = call("file.read").data
    assert "[left out: the hidden sheet Costs]" in text and "secret" not in text
    assert "[left out: 1 hidden row and 1 hidden column of the sheet 付款]" in text
    assert text.splitlines()[-3:] == [
        "| 茶 | 100 | 7.49% | 10^(5) |",
        "| rice | (merged with above) | 2026-03-01 | ~~30~~60 |",
        "| ~~oil~~ | 200 | 007 | TRUE |",
    ]


def test_its_rows_are_doubted_and_settled(call):
    error = call("table.read").error
    assert "row 4: hidden" in error and "`amount` in rows 2 and 3" in error
    rows = call("table.read", hidden_rows="skip", merged_numbers="once", struck_rows="keep").data
    assert "row 5: has a cell that is struck out" in error and "~~oil~~" in rows[2].values()
    assert [(row["amount"], row["rate"]) for row in rows] == [(100, "7.49%"), ("", "2026-03-01"), (200, "007")]
    assert [row["note"] for row in rows] == ["10^(5)", "~~30~~60", True]


@pytest.fixture
def ruled(tools, save):
    """Each sheet has tea, rice and oil, under the conditional format that it is named after."""
    save("a.xls", Path(__file__).with_name("rules_saved_by_libreoffice.xls").read_bytes())
    return lambda tool, **params: tools.call(tool, {"path": "a.xls", **params})


@pytest.mark.parametrize("sheet", ["formula", "value"])
def test_a_row_that_a_rule_strikes_is_doubted(ruled, sheet):
    assert "row 3: has a cell that is struck out" in ruled("table.read", sheet=sheet).error
    assert [row["item"] for row in ruled("table.read", sheet=sheet, struck_rows="skip").data] == ["tea", "oil"]


def test_a_rule_that_only_colours_is_ignored_and_one_that_cannot_be_worked_out_is_named(ruled):
    assert len(ruled("table.read", sheet="colour").data) == 3
    assert "may strike out cells in A2:C4" in ruled("table.read", sheet="hard").error
    assert "may strike out cells in C2:C4" in ruled("table.read", sheet="text").error


def test_its_text_shows_what_rules_strike(ruled):
    text = ruled("file.read").data
    struck = [line for line in text.splitlines() if "~~" in line]
    assert struck == ["| ~~rice~~ | ~~200~~ | ~~作废~~ |", "| rice | ~~200~~ | 作废 |"]
    assert "[not shown: a rule may strike out A2:C4 of the sheet hard]" in text
