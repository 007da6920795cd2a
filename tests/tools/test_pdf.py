import io
import random
import re

import pytest
from pypdf import PdfWriter
from pypdf.generic import ArrayObject, NumberObject, StreamObject, TextStringObject

from tests.tools.pdfs import entries, pdf


@pytest.fixture
def read(tools, save):
    def read(content, name="a.pdf", **params):
        save(name, content)
        return tools.call("file.read", {"path": name, **params})

    return read


@pytest.fixture
def printed(browser, read):
    """The text of a page that Chromium has saved as a PDF."""

    def printed(html):
        page = browser.new_page()
        page.set_content(html)
        return read(page.pdf()).data

    return printed


def drawn(*cells):
    return " ".join(f"BT /F1 10 Tf {x} {y} Td ({text}) Tj ET" for x, y, text in cells)


def heading_over(text, amount, headings):
    """The heading that is nearest to the amount's place in its line."""
    middles = {word: line.index(word) + len(word) / 2 for line in text.splitlines() for word in line.split()}
    return min(headings, key=lambda heading: abs(middles[heading] - middles[amount]))


@pytest.mark.parametrize("style", ["", "border=1 width=100%", "cellpadding=8 style='text-align: right'"])
def test_an_amount_stays_in_its_column_beside_an_empty_cell(printed, style):
    rows = "<tr><th>Item<th>Out<th>Into<tr><td>Tea<td>250<td><tr><td>Rice<td><td>370<tr><td>Salt<td>100<td>200"
    text = printed(f"<table {style}>{rows}</table>")
    assert [heading_over(text, each, ["Out", "Into"]) for each in ("250", "370", "100", "200")] == ["Out", "Into"] * 2


def test_a_row_under_a_tight_header_is_not_taken_for_justified_prose(read):
    cells = drawn((50, 100, "Item Out Into"), (50, 88, "Rice"), (91, 88, "370"))
    text = read(pdf(" ", drawing=cells)).data
    assert heading_over(text, "370", ["Out", "Into"]) == "Into"


@pytest.mark.parametrize("align", ["top", "middle", "bottom"])
def test_a_cell_that_wraps_keeps_its_order_and_its_row(printed, align):
    cells = "<td>March<td width=60>first second third<td>250"
    text = printed(f"<table cellpadding=9><tr valign={align}>{cells}</table>")
    assert re.findall("first|second|third", text) == ["first", "second", "third"]
    assert re.search("March .* 250", text)


@pytest.mark.parametrize("turn", ["", "0 1 -1 0 300 0 cm", "-1 0 0 -1 300 300 cm", "0 -1 1 0 0 300 cm"])
def test_a_table_that_is_drawn_by_columns_is_read_by_rows_whichever_way_it_lies(read, turn):
    cells = drawn((20, 150, "Tea"), (20, 130, "Rice"), (20, 110, "Salt"), (120, 150, "1.50"), (120, 110, "3.50"))
    rows = [line.split() for line in read(pdf(" ", drawing=f"{turn} {cells}")).data.splitlines()]
    assert rows == [["Tea", "1.50"], ["Rice"], ["Salt", "3.50"]]


@pytest.mark.parametrize("columns", [2, 3])
def test_columns_of_prose_are_read_in_order(printed, columns):
    words = random.Random(1).choices(["a", "the", "buyer", "shall", "pay", "within", "of", "each", "delivery"], k=300)
    paragraphs = "".join(f"<p>{' '.join(words[start : start + 25])}" for start in range(0, 300, 25))
    assert printed(f"<div style='columns: {columns}; text-align: justify'>{paragraphs}</div>").split() == words


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("10<sup>5</sup> or 10<sup>-3</sup>kg of H<sub>2</sub>O", "10^(5) or 10^(-3)kg of H₂O"),
        ("2<sup>3</sup>4 and 2<sup>n</sup>", "2^(3)4 and 2^(n)"),
        ("In <s>30</s>60 days, <s>or else never</s> <u>at all</u>", "In ~~30~~60 days, ~~or else never~~ at all"),
        ("<p lang=zh-CN>门店由店长负责车辆费用<s>300</s>200元", "门店由店长负责车辆费用~~300~~200元"),
        ("<div style='height: 9px; border-top: 1px solid; line-height: 0'>On a grid line</div>", "On a grid line"),
    ],
)
def test_what_changes_a_meaning_reaches_the_text(printed, html, text):
    assert printed(html) == text


def numbers(*values):
    return ArrayObject(map(NumberObject, values))


def test_a_form_shows_its_values_and_ticks_beside_their_labels_and_a_reviewer_can_strike(read):
    writer = PdfWriter(io.BytesIO(pdf("Old", drawing=drawn((20, 150, "Name"), (40, 120, "Yes"), (40, 90, "No")))))
    look = entries(N=entries(On=writer._add_object(StreamObject())))

    def widget(name, place, **more):
        given = entries(Subtype="/Widget", T=TextStringObject(name), Rect=numbers(*place), **more)
        return writer._add_object(given)

    fields = [
        widget("who", (60, 145, 160, 162), FT="/Tx", V=TextStringObject("李雷")),
        widget("a", (20, 118, 32, 130), FT="/Btn", V="/On", AS="/On", AP=look),
        widget("b", (20, 88, 32, 100), FT="/Btn", V="/Off", AS="/Off", AP=look),
    ]
    strike = entries(Subtype="/StrikeOut", QuadPoints=numbers(20, 210, 39, 210, 20, 197, 39, 197))
    writer.pages[0].update(entries(Annots=ArrayObject([*fields, strike])))
    writer.root_object.update(entries(AcroForm=entries(Fields=ArrayObject(fields))))
    writer.write(output := io.BytesIO())
    lines = [" ".join(line.split()) for line in read(output.getvalue()).data.splitlines()]
    assert lines == ["~~Old~~", "Name [who: 李雷]", "[a: ☒] Yes", "[b: ☐] No"]


def test_a_stamp_and_what_was_typed_onto_a_page_are_read(read):
    writer = PdfWriter(io.BytesIO(pdf("Invoice")))
    stamp = entries(Subtype="/Stamp", Name="/SBVoid", Rect=numbers(20, 20, 90, 50))
    typed = entries(Subtype="/FreeText", Contents=TextStringObject("已付"), Rect=numbers(90, 195, 150, 215))
    writer.pages[0].update(entries(Annots=ArrayObject([stamp, typed])))
    writer.write(output := io.BytesIO())
    assert read(output.getvalue()).data.split() == ["Invoice", "[已付]", "stamp:", "Void"]


@pytest.mark.parametrize(
    ("pages", "texts"), [(3, "C"), ("3", "C"), ("2-4", "BCD"), ([4, "1-2"], "DAB"), ("1, 3-99", "ACD"), ([2, 2], "B")]
)
def test_pages_chooses_what_is_read(read, pages, texts):
    assert read(pdf(*"ABCD"), pages=pages).data == "\n\n".join(texts)


@pytest.mark.parametrize("pages", [0, -1, "3-2", "two", "", []])
def test_pages_that_make_no_sense_are_refused(read, pages):
    assert "`pages` counts from 1" in read(pdf("A"), pages=pages).error


def test_pages_must_be_those_of_a_pdf(read):
    assert "has no page 3; its last is 2" in read(pdf("A", "B"), pages=3).error
    assert "is not a PDF" in read(b"text", "a.txt", pages=1).error


def icon(drawing, size=16):
    style = "fill='none' stroke='green' stroke-width='2.5' stroke-linecap='round'"
    return f"<svg width={size} height={size} viewBox='0 0 24 24' {style}>{drawing}</svg>"


A_TICK = "<path d='M5 12 L10 17 L19 7'/>"
A_CROSS = "<path d='M6 6 L18 18 M18 6 L6 18'/>"
A_DISC = "<circle cx=12 cy=12 r=10 fill='red' stroke='none' />"
ON_A_DISC = A_DISC + "<g stroke='white' transform='translate(4.2 4.2) scale(.65)'>%s</g>"
BOX = "<span style='display:inline-block; width:14px; height:14px; %s'></span>"
TRACK = "<rect y=5 width=40 height=20 rx=10 fill='%s' stroke='grey' />"
SLIM_TRACK = "<rect x=3 y=8 width=34 height=14 rx=7 fill='silver' />"
SWITCH = "<svg width=42 height=26 style='vertical-align:middle' viewBox='-1 2 42 26'>%s</svg>"
A_RING = "<circle cx=12 cy=12 r=10 stroke-width=1.5 />"


@pytest.mark.parametrize("style", ["", "background:#dde; print-color-adjust:exact", "zoom:1.5"])
@pytest.mark.parametrize(
    ("html", "mark"),
    [
        ("<input type=checkbox checked>", "[☒]"),
        ("<input type=checkbox>", "[☐]"),
        ("<input type=checkbox checked disabled>", "[☒]"),
        ("<input type=radio checked>", "[☒]"),
        ("<input type=radio>", "[☐]"),
        (BOX % "border:1px solid", "[☐]"),
        (BOX % "border:solid; border-width:1px 4px 4px 1px", "[☐]"),
        (icon("<rect x=3 y=3 width=18 height=18 stroke-width=1 /><path d='M3 3 L21 21 M21 3 L3 21'/>"), "[☒]"),
        (icon(A_TICK), "[✓]"),
        (icon(A_CROSS, 20), "[✗]"),
        (icon(ON_A_DISC % A_TICK), "[☒]"),
        (icon(ON_A_DISC % A_CROSS), "[✗]"),
        (BOX % "box-sizing:border-box; border:4px solid blue; border-radius:50%", "[☒]"),
        (icon("<rect x=3 y=3 width=18 height=18 /><path d='M3 10 H21'/>"), ""),
        (icon(ON_A_DISC % "<path d='M4 12 H20 M13 5 L20 12 L13 19'/>"), ""),
        (icon(A_DISC), ""),
        (icon("<circle cx=11 cy=11 r=8 /><path d='M21 21 L16.7 16.7'/>"), ""),
        (SWITCH % (TRACK % "blue" + "<circle cx=30 cy=15 r=8 fill='white' />"), "[☒]"),
        (SWITCH % (TRACK % "white" + "<circle cx=10 cy=15 r=8 fill='grey' />"), "[☐]"),
        (SWITCH % (SLIM_TRACK + "<circle cx=10 cy=15 r=10 fill='navy' />"), "[☐]"),
        (SWITCH % (SLIM_TRACK + "<circle cx=30 cy=15 r=10 fill='navy' />"), "[☒]"),
        (icon("<circle cx=12 cy=7 r=4 /><path d='M4 21v-2a4 4 0 0 1 4-4h8a4 4 0 0 1 4 4v2'/>", 24), ""),
        (SWITCH % "<path d='M0 15 L30 5 V25 Z'/><rect x=20 y=10 width=10 height=10 />", ""),
        (icon(A_RING + "<path d='M5 5 L19 19 M19 5 L5 19' stroke-width=1.5 />"), "[⊗]"),
        (icon(A_RING + "<path d='M12 6 V12 L16 14'/>"), ""),
        (icon("<rect x=2 y=2 width=20 height=20 rx=5 /><circle cx=12 cy=12 r=4.5 />", 20), ""),
        (icon(ON_A_DISC % "<path d='M6 12 H18 M12 6 V18' stroke-width=5 />"), ""),
        (BOX % "background:navy; print-color-adjust:exact", ""),
        (icon("<path d='M4 12 H20 M13 5 L20 12 L13 19'/>"), ""),
        (icon("<path d='M4 12 H20 M12 4 V20'/>"), ""),
    ],
)
def test_a_mark_that_is_only_drawn_reaches_the_text(printed, html, mark, style):
    assert printed(f"<p style='{style}'>I agree: {html} Yes</p>").split() == f"I agree: {mark} Yes".split()


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_marks_are_read_on_a_page_that_lies_sideways(printed, degrees):
    line = f"Smoker: <input type=checkbox checked> Yes <input type=checkbox> No {icon(A_TICK)}"
    text = printed(f"<p style='margin:200px; width:300px; rotate:{degrees}deg'>{line}</p>")
    assert re.findall(r"Smoker|No|\[.\]", text) == ["Smoker", "[☒]", "[☐]", "No", "[✓]"]


def test_marks_with_no_text_at_their_height_keep_their_columns(printed):
    buttons = "<td><input type=radio><td><input type=radio checked><td><input type=radio>"
    text = printed(f"<table cellpadding=6><tr><td>Poor<td>Fair<td>Good<tr>{buttons}</table>")
    assert heading_over(text, "[☒]", ["Poor", "Fair", "Good"]) == "Fair" and text.count("[☐]") == 2


def test_buttons_that_nearly_touch_and_a_box_in_a_narrow_cell_are_read(printed):
    buttons = "".join(f"<input type=radio style='margin:1px' {state}>" for state in ("", "checked", ""))
    cell = "<td width=36 style='background:#ddd; print-color-adjust:exact'><input type=checkbox checked>"
    text = printed(f"<p>Low {buttons} high</p><table><tr><td>Paid{cell}</table>")
    assert text.split() == ["Low", "[☐]", "[☒]", "[☐]", "high", "Paid", "[☒]"]


def test_a_solid_box_is_a_mark_beside_an_empty_one(printed):
    solid = BOX % "border:1px solid; background:black; print-color-adjust:exact"
    assert printed(f"{solid} Yes {BOX % 'border:1px solid'} No").split() == ["[■]", "Yes", "[☐]", "No"]


def test_the_knob_of_a_square_switch_is_no_solid_box(printed):
    square = "<rect x=%d y=%d width=%d height=%d fill='%s' />"
    off = SWITCH % (square % (0, 4, 40, 22, "silver") + square % (3, 7, 16, 16, "white"))
    assert "■" not in printed(f"{off} Alerts {BOX % 'border:1px solid'} Mail")


def test_bullets_are_no_tick_boxes(printed):
    lists = "".join(f"<ul type={kind}><li>tea</ul>" for kind in ("disc", "circle", "square"))
    assert printed(lists).split() == ["tea"] * 3
