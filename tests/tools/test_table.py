import io
import zipfile
from datetime import date, datetime, time, timedelta
from pathlib import Path

import pytest
import xlsxwriter
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dsl2graph.core.files import FileWrite
from dsl2graph.formats import tables
from dsl2graph.formats.tables import TableRow, read_table, write_table
from dsl2graph.templates.operators import ExpressionError
from dsl2graph.templates.tables import from_csv, to_csv


@pytest.fixture
def read(tools):
    return lambda path="a.xlsx", **params: tools.call("table.read", {"path": path, **params})


@pytest.fixture
def write(tools):
    return lambda path, rows: tools.call("table.write", {"path": path, "rows": rows})


@pytest.fixture
def book(workspace):
    return xlsxwriter.Workbook(workspace / "a.xlsx")


def add_sheet(book, *rows, name=None):
    sheet = book.add_worksheet(name)
    for number, row in enumerate(rows):
        sheet.write_row(number, 0, row)
    return sheet


def replace_in_sheet(old, new, part="worksheets"):
    with zipfile.ZipFile(io.BytesIO(Path("a.xlsx").read_bytes())) as before, zipfile.ZipFile("a.xlsx", "w") as after:
        for name in before.namelist():
            after.writestr(name, before.read(name).replace(old, new) if part in name else before.read(name))


@pytest.mark.parametrize(
    ("value", "number_format", "seen"),
    [
        (1, "General", 1),
        (0.1 + 0.2, "General", 0.3),
        (1234.567, '"¥"#,##0.00', 1234.567),
        (13800138000, "0", 13800138000),
        (1e20, 11, 1e20),
        ("007", "@", "007"),
        (7, "000", "007"),
        (1234, "000", "1234"),
        (123456, "000\\-0000", "012-3456"),
        (7, '"No. "000', "No. 007"),
        (0.125, "0.0%", "12.5%"),
        (0.125, 9, "12.5%"),
        (0.0749, "0%", "7.49%"),
        (0.00004, "0.0%", "0.004%"),
        (0.12345, "0.##%", "12.345%"),
        (0.5, "0.0#%", "50.0%"),
        (5, '0"%"', 5),
        (True, "General", True),
        (date(2026, 3, 1), "d/m/yy", "2026-03-01"),
        (date(2026, 3, 1), 'yyyy"年"m"月"d"日"', "2026-03-01"),
        (datetime(2026, 3, 1), "yyyy-mm-dd hh:mm", "2026-03-01T00:00:00"),
        (datetime(2026, 3, 1, 9, 30), 22, "2026-03-01T09:30:00"),
        (time(9, 30), "h:mm", "09:30:00"),
        (1.5, "h:mm", "12:00:00"),
        (-5, "yyyy-mm-dd", "####"),
        (1e12, "yyyy-mm-dd", "####"),
        (timedelta(hours=36), "[h]:mm", "36:00:00"),
    ],
)
def test_a_cell_is_read_as_a_person_sees_it(value, number_format, seen, book, read):
    with book:
        add_sheet(book, ["a"]).write(1, 0, value, book.add_format({"num_format": number_format}))
    [row] = read().data
    assert row == {"a": seen} and type(row["a"]) is type(seen)


@pytest.mark.parametrize("from_1904", [False, True])
def test_the_built_in_chinese_date_format_is_a_date(from_1904, workspace, read):
    with xlsxwriter.Workbook("a.xlsx", {"date_1904": from_1904}) as book:
        add_sheet(book, ["a"]).write(1, 0, date(2026, 3, 1), book.add_format({"num_format": 31}))
    assert read().data == [{"a": "2026-03-01"}]


def test_a_formula_gives_its_stored_result_and_must_have_one(book, read):
    with book:
        sheet = add_sheet(book, ["sum", "ratio"])
        sheet.write_formula("A2", "=1+2", None, 3)
        sheet.write_formula("B2", "=1/0", None, "#DIV/0!")
    assert read().data == [{"sum": 3, "ratio": "#DIV/0!"}]
    replace_in_sheet(b"<v>3</v>", b"<v/>")
    assert "the formula in cell A2 of the sheet `Sheet1` in `a.xlsx` has no stored result" in read().error


@pytest.mark.parametrize(("stored", "seen"), [(b"><f>1-1</f><v>0</v>", 0), (b' t="str"><f>T(1)</f><v></v>', "")])
def test_a_result_of_zero_or_nothing_counts_only_if_the_workbook_was_calculated(stored, seen, book, read):
    with book:
        add_sheet(book, ["a", "b"], [1, "=1-1"])
    replace_in_sheet(b"><f>1-1</f><v>0</v>", stored)
    assert "the formula in cell B2 of the sheet `Sheet1` in `a.xlsx` has no stored result" in read().error
    replace_in_sheet(b' fullCalcOnLoad="1"', b"", part="workbook.xml")  # as Excel saves it
    assert read().data == [{"a": 1, "b": seen}]


@pytest.mark.parametrize("separator", [";", "\t", "|"])
def test_a_comma_in_a_name_is_not_taken_for_the_separator(separator):
    assert from_csv("item;Price, EUR\ntea;1,5\n".replace(";", separator)) == [{"item": "tea", "Price, EUR": "1,5"}]


def test_an_id_that_excel_has_spoilt_is_an_error(book, read):
    with book:
        add_sheet(book, ["name", "id"], ["Li", 110101199003071234])
    assert read().error.startswith("cell B2 of the sheet `Sheet1` in `a.xlsx` is a number of more than 15 digits")


def test_a_title_merged_cells_and_empty_rows(book, read, workspace):
    with book:
        sheet = add_sheet(book, [], [], [None, "region", 2026], [None, None, 1], [None, None, 2], [], [None, " S "])
        sheet.merge_range("B1:C1", "Sales")
        sheet.merge_range("B4:B5", "N")
    assert "row 3 of the sheet" in read().error and "`header_row`" in read().error
    assert "`header_row` is 2, but that row" in read(header_row=2).error
    assert list(read_table(workspace / "a.xlsx", "a.xlsx", header_row=3)) == [
        TableRow(4, {"region": "N", "2026": 1}),
        TableRow(5, {"region": "N", "2026": 2}),
        TableRow(7, {"region": "S", "2026": ""}),
    ]


def test_hidden_and_empty_sheets_need_no_choice(book, read):
    with book:
        add_sheet(book)
        add_sheet(book, ["a"], [1], name="Lists").hide()
        add_sheet(book, ["a"], [2])
    assert read().data == [{"a": 2}] and read(sheet="lists").data == [{"a": 1}]
    assert read(sheet="Data").error == "`a.xlsx` has no sheet `Data`; it has `Sheet1`, `Lists` (hidden), `Sheet3`"


def test_one_of_several_sheets_must_be_named(book, read):
    with book:
        add_sheet(book, ["a"], [1], name="一月")
        add_sheet(book, ["a"], [2], name="2026")
    assert read().error == "`a.xlsx` has the sheets `一月`, `2026`; name one as `sheet`"
    assert read(sheet=2026).data == [{"a": 2}]


@pytest.mark.parametrize("rows", [[], [["a"]]])
def test_a_far_cell_is_refused_before_the_sheet_is_loaded(rows, book, read):
    with book:
        add_sheet(book, *rows).write("XFD1048576", 1)
    assert "reaches XFD1048576" in read().error


def test_a_long_text_in_many_cells_is_refused_before_the_sheet_is_loaded(book, read):
    with book:
        add_sheet(book, *[["x" * 32_000]] * 4000)
    assert "100,000,000 characters" in read().error


def test_a_row_knows_the_line_on_which_it_starts(save):
    path = save("a.csv", 'Sales, 2026\n\nid;note\n007;"a\nb"\n\n8;c\n'.encode("utf-16"))
    rows = [TableRow(4, {"id": "007", "note": "a\nb"}), TableRow(7, {"id": "8", "note": "c"})]
    assert list(read_table(path, "a.csv", header_row=3)) == rows
    assert list(read_table(save("a.jsonl", '\n{"a": [1]}\n'), "a.jsonl")) == [TableRow(2, {"a": [1]})]


@pytest.mark.parametrize(
    ("name", "content", "params", "words"),
    [
        ("a.csv", "a,a\n1,2\n", {}, "the column `a` twice"),
        ("a.csv", "a,,c\n1,2,3\n", {}, '"2" is in a column with no name'),
        ("a.csv", "a,b\n1\n", {}, "line 2 of `a.csv`"),
        ("a.csv", "名字\n".encode("gbk"), {}, "`encoding`"),
        ("a.csv", "a\n", {"sheet": "x"}, "has no sheets"),
        ("a.csv", "a\n", {"header_row": 0}, "counts from 1"),
        ("a.csv", "a\n", {"header_row": 5}, "is empty"),
        ("a.jsonl", '{}\n{"a": \n', {}, "line 2 of `a.jsonl` is not JSON"),
        ("a.jsonl", "[1]\n", {}, "not a JSON object"),
        ("a.json", "[]", {}, "`from_json`"),
        ("a.xlsx", "a,b\n", {}, "is not an XLSX workbook"),
        ("a.xlsx", b"\xd0\xcf\x11\xe0", {}, "has a password"),
        ("a.xls", "<html>", {}, "save it as .xlsx"),
        ("a.pdf", "%PDF-", {}, "`file.read`"),
    ],
)
def test_what_cannot_be_read_is_named(name, content, params, words, save, read):
    save(name, content)
    assert words in read(name, **params).error


def test_a_table_takes_an_encoding_and_has_limits(save, read, tools_with, monkeypatch):
    save("a.csv", "名字\n李雷\n".encode("gbk"))
    assert read("a.csv", encoding="gbk").data == [{"名字": "李雷"}]
    assert tools_with('encoding = "gbk"').call("table.read", {"path": "a.csv"}).data == [{"名字": "李雷"}]
    monkeypatch.setattr(tables, "ROWS", 0)
    assert "more than the limit" in read("a.csv", encoding="gbk").error


TEXTS = st.text("a茶😀07 ,;|\t\n\"'=+-@_\x01<>&", min_size=1, max_size=8).map(str.strip).filter(bool)


@pytest.mark.parametrize("ending", [".csv", ".tsv", ".xlsx", ".jsonl"])
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(header=st.lists(TEXTS, min_size=1, max_size=3, unique=True), cells=st.lists(TEXTS, min_size=1, max_size=4))
@example(header=["a"], cells=["<r>x</r>", "_x0041_", "{=A1}", "2026-03-01", "2026-03-01T00:00:00", "1899-01-01"])
@example(header=["sep=;"], cells=["2026-02-30", "110101199003071234", "-5", "http://example.com"])
def test_text_reads_back_as_it_was_written(ending, header, cells, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / f"round{ending}"
    rows = [dict.fromkeys(header, cell) for cell in cells]
    write_table(path, path.name, iter(rows), header)
    assert [row.cells for row in read_table(path, path.name)] == rows
    assert from_csv(to_csv(rows)) == rows


def test_a_workbook_is_typed_and_holds_no_formula(write, read):
    row = {"n": 12, "x": 1.5, "huge": 1e20, "ok": False, "day": "2026-03-01", "code": "007", "note": "=1+1"}
    assert write("out/a.xlsx", [row | {"id": 110101199003071234, "none": None, "list": [1]}]).data == "out/a.xlsx"
    assert read("out/a.xlsx").data == [row | {"id": "110101199003071234", "none": "", "list": "[1]"}]
    sheet = zipfile.ZipFile("out/a.xlsx").read("xl/worksheets/sheet1.xml")
    assert b"<f>" not in sheet and b"<v>46082</v>" in sheet


def test_a_csv_is_written_for_excel(write):
    write("a.csv", [{"名字": "=1+1", "n": -5}, {"名字": "@a", "ok": True}])
    assert Path("a.csv").read_bytes() == "\ufeff名字,n,ok\r\n'=1+1,-5,\r\n'@a,,true\r\n".encode()
    with pytest.raises(ExpressionError, match="row 1 must be a mapping"):
        to_csv([1])


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.jsonl"])
def test_a_write_that_fails_leaves_the_file_as_it_was(name, write, read, workspace, monkeypatch):
    def locked(*_):
        raise PermissionError(13, "Access is denied")

    assert write(name, []).ok and read(name).data == []
    write(name, [{"a": "old"}])
    assert "row 2 must be a mapping" in write(name, [{"a": "new"}, "b"]).error
    monkeypatch.setattr(Path, "replace", locked)
    assert "open in Excel" in write(name, [{"a": "new"}]).error
    assert read(name).data == [{"a": "old"}] and not list(workspace.glob(".*.tmp"))


def test_what_cannot_be_written_is_named(write):
    assert "must end in .csv" in write("a.xls", []).error
    assert "`note` of row 1 is longer than the 32,767" in write("a.xlsx", [{"note": "x" * 40_000}]).error


def test_the_workspace_confines_tables_and_a_write_only_replaces_a_file(read, write, tools):
    assert "outside the workspace" in read("../a.csv").error
    assert "outside the workspace" in write("../a.csv", []).error
    assert "secrets" in read(".env").error and "hidden" in write(".a.csv", []).error
    assert tools.get("table.write").writes({"path": "./a.csv", "rows": []}) == FileWrite("a.csv", replaces=True)


def test_a_workbook_may_have_several_sheets(write, read):
    sheets = {"一月": [{"a": 1}], "R&D <2>": [{"b": "007"}], "None": []}
    assert write("a.xlsx", sheets).ok
    assert {name: read(sheet=name).data for name in sheets} == sheets


@pytest.mark.parametrize(
    ("path", "sheets", "words"),
    [
        ("a.csv", {"a": []}, "a .csv file has no sheets"),
        ("a.jsonl", {"a": []}, "has no sheets"),
        ("a.xlsx", {}, "from 1 to 200 sheets"),
        ("a.xlsx", {"x" * 32: []}, "from 1 to 31 characters"),
        ("a.xlsx", {"2026/03": []}, "cannot name a sheet"),
        ("a.xlsx", {"'a": []}, "cannot name a sheet"),
        ("a.xlsx", {"history": []}, "cannot name a sheet"),
        ("a.xlsx", {"a": [], "A": []}, "ignores case"),
        ("a.xlsx", {"a": [], "b": [1]}, "in the sheet `b`, row 1 must be a mapping"),
        ("a.xlsx", {"a": 1}, "list"),
    ],
)
def test_sheets_that_cannot_be_written_are_named(path, sheets, words, write):
    assert words in write(path, sheets).error and not Path(path).exists()


@pytest.mark.parametrize("text", ["n;rate\n1.250;0,19\n", "n\n1.250\n980\n", "n;rate\n1.250;0.19\n"])
def test_a_figure_that_may_be_thousands_is_refused_until_its_mark_is_given(read, save, text):
    save("a.csv", text)
    error = read("a.csv").error
    assert "1.250 in `n` of line 2" in error and "`decimal`" in error
    assert read("a.csv", decimal="point").data[0]["n"] == "1.250"
    assert read("a.csv", decimal="comma").data[0]["n"] == "1250"


def test_a_column_that_shows_its_decimal_point_needs_no_option(read, save):
    save("a.csv", "n\n1.250\n0.5\n")
    assert read("a.csv").data == [{"n": "1.250"}, {"n": "0.5"}]


def test_a_decimal_comma_changes_only_numbers(read, save):
    save("a.csv", "n;other\n-1.234,50;007\n0,5;15.03.2026\n1 250,5;171 234 567\n")
    rows = [list(row.values()) for row in read("a.csv", decimal="comma").data]
    assert rows == [["-1234.50", "007"], ["0.5", "15.03.2026"], ["1250.5", "171 234 567"]]


@pytest.mark.parametrize(
    ("earlier", "kept"),
    [
        ({"criteria": "=$B2>=200", "stop_if_true": True}, ["rice", "oil"]),
        ({"criteria": "=$B2>=200"}, ["oil"]),
        ({"criteria": "=$B2=MAX($B:$B)", "stop_if_true": True}, None),
    ],
)
def test_an_earlier_rule_that_stops_keeps_a_row_from_being_struck(tools, workspace, earlier, kept):
    with xlsxwriter.Workbook(workspace / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["item", "amount"], ["tea", 100], ["rice", 200], ["oil", 900]]):
            sheet.write_row(number, 0, row)
        for rule, look in [(earlier, {"bold": True}), ({"criteria": "=$B2<500"}, {"font_strikeout": True})]:
            sheet.conditional_format("A2:B4", rule | {"type": "formula", "format": book.add_format(look)})
    result = tools.call("table.read", {"path": "a.xlsx", "struck_rows": "skip"})
    assert [row["item"] for row in result.data] == kept if kept else "may strike out" in result.error
