"""Tables as people save them, read by a batch and by `table.read`."""

from pathlib import Path

import pytest
import xlsxwriter

import dsl2graph
from dsl2graph.batches.scoring.scores import earlier_rows
from dsl2graph.errors import InputError, StepError

PAY = {
    "name": "pay",
    "inputs": {"who": "string", "amount": "number"},
    "nodes": [
        {
            "id": "pay",
            "tool": "file.write",
            "params": {"path": "paid.txt", "append": True, "content": "{{ who }} {{ amount }}\n"},
        }
    ],
}
READ = {"name": "read", "nodes": [{"id": "read", "tool": "table.read"}]}


def paid(path, **reading):
    dsl2graph.Runner().batch(PAY, path, reading=reading, concurrency=1)
    return Path("paid.txt").read_text(encoding="utf-8").splitlines()


def refusal(path, **reading):
    with pytest.raises(InputError) as caught:
        paid(path, **reading)
    assert not Path("paid.txt").exists()
    return str(caught.value)


def read(path, **params):
    flow = READ | {"nodes": [READ["nodes"][0] | {"params": {"path": path, **params}}]}
    return dsl2graph.compile(flow).invoke({})["result"]


def saved(text, name="a.csv"):
    Path(name).write_bytes(text.encode())
    return name


def workbook(rows, finish=lambda sheet, book: None):
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
        finish(sheet, book)
    return "a.xlsx"


@pytest.mark.parametrize(
    ("text", "amount"),
    [
        ("who;amount;rate\na;1.250;0,19\n", "1250"),
        ("who;amount\na;1.250\nb;980,5\n", "1250"),
        ("who;amount\na;1,250\nb;1.000,5\n", "1.25"),
        ("who;amount\na;-1.234.567,5\n", "-1234567.5"),
        ("who;amount\na;1\u202f250,5\n", "1250.5"),
        ("who,amount\na,1.250\nb,0.125\n", "1.25"),
        ('who,amount\na,"1,250"\nb,9.5\n', "1250"),
        ("who,amount,rate\na,1.250,0.19\n", "1.25"),
    ],
)
def test_the_column_or_the_file_decides_what_a_mark_means(text, amount):
    assert paid(saved(text))[0] == f"a {amount}"


@pytest.mark.parametrize(
    "text",
    [
        "who;amount\na;1.250\n",
        "who,amount\na,1.250\nb,980\n",
        "who;amount\na;1.250\nb;1,5\nc;1.5\n",
        "who;amount;day\na;1.250;15.03\n",
        "who\tamount\tversion\na\t1.250\t1.2\n",
    ],
)
def test_a_number_that_nothing_decides_is_named(text):
    said = refusal(saved(text))
    assert "1.250 in `amount` of line 2" in said and "`reading.decimal`" in said


def test_a_stated_mark_decides_and_holds_for_every_cell():
    assert "not written with a decimal comma" in refusal(saved("who;amount\na;1.5\n"), decimal="comma")
    assert "must be point or comma" in refusal("a.csv", decimal=",")
    assert "did you mean `decimal`" in refusal("a.csv", decimals="comma")
    assert paid(saved("who;amount\na;1.250\n"), decimal="comma") == ["a 1250"]


@pytest.mark.parametrize(
    "last",
    ["Total,,30", "合 计：,,30", "总计（元）,,31", ",Subtotal,30", "North Total,,30", ",,30", "All,,30", "Summe,,30"],
)
def test_a_typed_row_of_totals_is_not_paid(last):
    path = saved(f"who,item,amount\na,x,10\nb,y,20\n{last}\n")
    assert "line 4: seems to hold totals" in refusal(path)
    assert len(read(path, total_rows="keep")) == 3
    assert paid(path, total_rows="skip") == ["a 10", "b 20"]


@pytest.mark.parametrize("last", ["c,z,30", "Total Recall,z,5", "c,Total,5", "Summer,z,30", ",z,7", "c,,7"])
def test_an_ordinary_row_is_not_taken_for_totals(last):
    assert len(paid(saved(f"who,item,amount\na,x,10\nb,y,20\n{last}\n"))) == 3


@pytest.mark.parametrize(
    ("formula", "is_total"),
    [
        ("=SUM($B$2:$B$3)", True),
        ("=SUBTOTAL(109,B2:B3)", True),
        ("=B2+B3", True),
        ("=SUBTOTAL(109,Pay[amount])", True),
        ("=SUM(C4:D4)", False),
        ("=B3+10", False),
        ("=SUM(Other!B2:B3)", False),
    ],
)
def test_a_formula_that_sums_its_column_shows_totals(formula, is_total):
    rows = [["who", "amount"], ["a", 10], ["b", 20], ["c"], ["d", 1]]
    path = workbook(rows, lambda sheet, _: sheet.write_formula("B4", formula, None, 30))
    assert ("c 30" not in paid(path, total_rows="skip")) == is_total


def test_every_doubt_is_named_at_once_and_each_has_its_choice():
    def finish(sheet, book):
        sheet.merge_range("A2:A3", "ana", book.add_format())
        sheet.merge_range("C2:C3", 300, book.add_format())
        sheet.set_row(3, options={"hidden": True})

    rows = [["who", "item", "amount"], ["", "lamp"], ["", "bulb"], ["ben", "off", 70], ["合计", "", 300]]
    said = refusal(workbook(rows, finish))
    assert "`amount` in rows 2 and 3: a number merged" in said
    assert "row 4: hidden" in said and "row 5: seems to hold totals" in said
    with pytest.raises(StepError, match="give `hidden_rows` as `skip`"):
        read("a.xlsx")
    skipping = {"hidden_rows": "skip", "total_rows": "skip"}
    assert [(row["who"], row["amount"]) for row in read("a.xlsx", **skipping, merged_numbers="once")] == [
        ("ana", 300),
        ("ana", ""),
    ]
    assert paid("a.xlsx", hidden_rows="keep", total_rows="skip", merged_numbers="each") == [
        "ana 300",
        "ana 300",
        "ben 70",
    ]


def test_a_merged_amount_whose_first_row_is_skipped_still_counts_once():
    def finish(sheet, book):
        sheet.merge_range("B2:B3", 300, book.add_format())
        sheet.set_row(1, options={"hidden": True})

    assert paid(workbook([["who", "amount"], ["a"], ["b"]], finish), hidden_rows="skip") == ["b 300"]


@pytest.mark.parametrize(
    "title", ["Pay, March 2026\n\n", "三月工资;\nPeriod;March\n", '"Pay\nMarch"\n', "sep=;\nPay\n"]
)
def test_the_inputs_show_the_header_under_a_title(title):
    assert paid(saved(f"{title}who;amount\na;5\n")) == ["a 5"]


def test_rows_numbered_1_2_3_are_no_sum():
    assert len(paid(saved("no,who,amount,note\n1,a,10,x\n2,b,20,y\n3,c,30,\n"))) == 3


def test_a_sheet_may_have_a_title_too():
    assert paid(workbook([["Pay"], [], ["who", "amount"], ["a", 5]])) == ["a 5"]


def test_a_value_that_spells_an_input_is_no_header():
    flow = {"name": "t", "inputs": {"text": "string"}, "nodes": [{"id": "a", "value": "{{ text }}"}]}
    with pytest.raises(InputError, match="no column for the input `text`"):
        dsl2graph.Runner().batch(flow, saved("field,kind\nname,text\nage,number\n"))


def test_a_row_that_was_paid_is_not_paid_again_when_it_is_read_in_another_way():
    assert paid(saved("who;amount\na;1.250\nTotal;1.250\n"), decimal="point", total_rows="keep")[0] == "a 1.25"
    with pytest.raises(InputError, match="the inputs have changed"):
        paid("a.csv", decimal="comma", total_rows="skip")
    assert len(paid("a.csv", decimal="point", total_rows="skip")) == 2


@pytest.mark.parametrize(
    ("lines", "texts"),
    [
        ('1\t"Great" phone\n2\t"ok"\n', ['"Great" phone', '"ok"']),
        ('1\t"never closed\n2\tfine\n', ['"never closed', "fine"]),
        ('1\t"opens\n2\tis 5"\n', ['"opens', 'is 5"']),
        ('1\t"a ""b""\nc"\n2\t5" wide\n', ['a "b"\nc', '5" wide']),
    ],
)
def test_a_tsv_may_quote_its_cells_or_not(lines, texts):
    assert [row["text"] for row in read(saved(f"id\ttext\n{lines}", "a.tsv"))] == texts


def test_the_results_of_an_earlier_batch_are_read_with_no_doubt_about_their_decimals():
    assert earlier_rows(saved("status,result,usd\nok,1.125,0\n"))[0]["result"] == "1.125"


@pytest.mark.parametrize(("cell", "value"), [("A3", "b"), ("B3", 30), ("C3", "cancelled")])
def test_a_row_with_a_struck_cell_is_not_paid_unasked(cell, value):
    def strike(sheet, book):
        struck = book.add_format({"font_strikeout": True})
        sheet.write(cell, value, struck)
        sheet.write_blank("C2", None, struck)

    path = workbook([["who", "amount", "note"], ["a", 10], ["b", 30]], strike)
    assert "row 3: has a cell that is struck out" in refusal(path)
    with pytest.raises(StepError, match="struck_rows"):
        read(path)
    assert f"~~{value}~~" in read(path, struck_rows="keep")[1].values()
    assert paid(path, struck_rows="skip") == ["a 10"]


def by_a_rule(**rule):
    return lambda sheet, book: sheet.conditional_format("A2:C9", rule | {"format": book.add_format(STRUCK)})


STRUCK = {"font_strikeout": True}
STRIKES = {
    "merged": lambda sheet, book: sheet.merge_range("A3:A4", "b", book.add_format(STRUCK)),
    "runs": lambda sheet, book: [
        sheet.write_rich_string(cell, book.add_format(STRUCK), "b", book.add_format(STRUCK | {"bold": True}), "o")
        for cell in ("A3", "A4")
    ],
    "formula": by_a_rule(type="formula", criteria='=$C2="Y"'),
    "not empty": by_a_rule(type="formula", criteria='=$C2<>""'),
    "value": by_a_rule(type="cell", criteria="==", value='"y"'),
    "text": by_a_rule(type="text", criteria="containing", value="y"),
}
CANCELLED = [["who", "amount", "cancelled"], ["a", 10], ["b", 30, "y"], ["c", 50, "y"]]


@pytest.mark.parametrize("how", STRIKES)
def test_every_way_to_strike_a_cell_counts(how):
    path = workbook(CANCELLED, STRIKES[how])
    assert "row 3, row 4: has a cell that is struck out" in refusal(path)
    assert paid(path, struck_rows="skip") == ["a 10"]


def test_a_rule_about_a_tick_counts_as_libreoffice_saves_it():
    rows = [["who", "amount", "cancelled"], ["a", 10, False], ["b", 30, True]]
    assert paid(workbook(rows, by_a_rule(type="formula", criteria="=$C2=1")), struck_rows="skip") == ["a 10"]


def test_a_striking_rule_that_cannot_be_worked_out_stops_the_batch():
    path = workbook(CANCELLED, by_a_rule(type="formula", criteria="=AND($B2>20,$B2<40)"))
    assert "may strike out cells in A2:C9" in refusal(path, struck_rows="skip")
    assert len(paid(path, struck_rows="keep")) == 3
