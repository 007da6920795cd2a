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
