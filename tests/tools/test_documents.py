import io
import zipfile

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

import dsl2graph
from dsl2graph.core import extras
from dsl2graph.errors import SetupError
from dsl2graph.formats.documents import Page, read_pages
from tests.tools.pdfs import pdf

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
OLD_OFFICE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)


def saved(document):
    document.save(output := io.BytesIO())
    return output.getvalue()


@pytest.fixture
def read(tools, save):
    def read(name, content, **params):
        save(name, content)
        return tools.call("file.read", {"path": name, **params})

    return read


def test_a_pdf_has_numbered_pages_and_one_with_no_text_is_marked(read, workspace):
    assert read("a.PDF", pdf("One", "", "Three")).data == "One\n\n[page 2 has no text]\n\nThree"
    assert read_pages(workspace / "a.PDF", "a.PDF") == [Page("One", 1), Page("", 2), Page("Three", 3)]


def test_a_filled_form_and_a_pdf_that_only_forbids_editing_are_read(read):
    assert read("a.pdf", pdf("Claim", field=("Name", "李雷"))).data == "Claim\nName: 李雷"
    assert read("b.pdf", pdf("Open", password="")).data == "Open"


def test_a_word_document_is_read_in_order_with_all_that_a_person_sees(read):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Acme"
    document.add_heading("报价")
    table = document.add_table(2, 2)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "Prices"
    table.cell(1, 0).text, table.cell(1, 1).text = "green\ntea", "30"
    last = document.add_paragraph("Pay\tin ")._p
    last.append(parse_xml(f"<w:del {nsdecls('w')}><w:r><w:delText>60</w:delText></w:r></w:del>"))
    last.append(parse_xml(f"<w:ins {nsdecls('w')}><w:r><w:t>30</w:t></w:r></w:ins>"))
    assert read("a.docx", saved(document)).data == (
        "Acme\n\n# 报价\n\n|  |  |\n| --- | --- |\n| Prices |  |\n| green<br>tea | 30 |\n\nPay in 30"
    )


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("scan.pdf", lambda: pdf("", ""), "`attach`"),
        ("locked.pdf", lambda: pdf("Secret", password="pw"), "has a password"),
        ("cut.pdf", lambda: pdf("One")[:200], "is damaged"),
        ("empty.pdf", lambda: b"", "is damaged"),
        ("long.pdf", lambda: pdf(*[""] * 10_001), "limit of 10,000 pages"),
        ("download", lambda: pdf("One"), "end its name with .pdf"),
        ("a.png", lambda: PNG, "`attach`"),
        ("photo", lambda: PNG, "`attach`"),
        ("a.xlsx", lambda: b"PK\x03\x04", "is not a workbook"),
        ("a.xls", lambda: OLD_OFFICE + "Workbook".encode("utf-16-le"), "is not a workbook"),
        ("locked.xlsx", lambda: OLD_OFFICE, "has a password"),
        ("a.ods", lambda: b"PK\x03\x04", "save it as .xlsx"),
        ("a.ppt", lambda: OLD_OFFICE, "save it as .pptx"),
        ("locked.pptx", lambda: OLD_OFFICE, "has a password"),
        ("word.pptx", lambda: saved(docx.Document()), "is not a presentation"),
        ("a.doc", lambda: OLD_OFFICE, "save it as .docx"),
        ("locked.docx", lambda: OLD_OFFICE, "has a password"),
        ("text.docx", lambda: b"hello", "is not a Word document"),
        ("gbk.txt", lambda: "日报".encode("gbk"), "`encoding`"),
    ],
)
def test_what_cannot_be_read_is_named_with_its_cause(name, content, words, read, capfd):
    error = read(name, content()).error
    assert f"`{name}`" in error and words in error
    assert capfd.readouterr().err == ""


def test_a_docx_is_measured_by_its_bytes_and_not_by_the_size_that_it_states(read):
    with zipfile.ZipFile(output := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", b" " * 21_000_000)
        archive.infolist()[0].file_size = 10
    assert "limit of 20 MB" in read("a.docx", output.getvalue()).error


def with_body(xml):
    with (
        zipfile.ZipFile(output := io.BytesIO(), "w") as after,
        zipfile.ZipFile(io.BytesIO(saved(docx.Document()))) as old,
    ):
        for name in old.namelist():
            after.writestr(name, old.read(name).replace(b"<w:body>", f"<w:body>{xml}".encode()))
    return output.getvalue()


def test_pinyin_is_left_out_and_an_alignment_tab_parts_words(read):
    ruby = "<w:ruby><w:rt><w:r><w:t>chá</w:t></w:r></w:rt><w:rubyBase><w:r><w:t>茶</w:t></w:r></w:rubyBase></w:ruby>"
    assert read("a.docx", with_body(f"<w:p><w:r>{ruby}<w:ptab/><w:t>30</w:t></w:r></w:p>")).data == "茶 30"


def test_a_workbook_named_as_a_word_document_is_an_error(read, tools, workspace):
    tools.call("table.write", {"path": "a.xlsx", "rows": [{"a": 1}]})
    assert "is not a Word document" in read("a.docx", (workspace / "a.xlsx").read_bytes()).error


@pytest.mark.parametrize("text", ["郑伟", "茅台", "谢英", "3楼", "iPhone茅台", "鲁A12345"])
@pytest.mark.parametrize(("tool", "name"), [("file.read", "a.txt"), ("file.read", "a.html"), ("table.read", "a.csv")])
def test_gbk_that_is_also_utf8_is_never_misread(tools_with, save, tool, name, text):
    save(name, f"name\n{text}\n".encode("gbk"))
    tools = tools_with('encoding = "gbk"')
    assert text in str(tools.call(tool, {"path": name, "encoding": "gbk"}).data)
    assert "if it is gbk, but" in tools.call(tool, {"path": name}).error


@pytest.mark.parametrize("encoding", ["gbk", "gb18030", "big5", "cp1252", "shift_jis"])
def test_ordinary_utf8_is_read_whatever_the_settings_name(tools_with, save, encoding):
    tools = tools_with(f'encoding = "{encoding}"')
    for text in [
        "郑伟",
        "日报",
        "café",
        "Müller",
        "Łódź, Kraków",
        "£5",
        "25°C",
        "© 2024",
        "Москва",
        "ok 👍👍",
        "plain",
    ]:
        save("a.txt", text)
        assert tools.call("file.read", {"path": "a.txt"}).data == text


def test_a_bom_comes_before_the_encoding_of_a_step(read):
    for saved_as in ("utf-8-sig", "utf-16"):
        assert read("a.txt", "é".encode(saved_as), encoding="cp1252").data == "é"


def test_an_encoding_is_named_by_the_step_or_the_settings(read, tools_with, save):
    assert read("a.txt", "日报\r\n".encode("gbk"), encoding="GBK").data == "日报\n"
    assert read("new.txt", "日报", encoding="gbk").data == "日报"
    assert "neither UTF-8 nor ascii" in read("b.txt", b"caf\xe9", encoding="ascii").error
    assert "`encoding` must be the name" in read("c.txt", "日报", encoding="base64").error
    tools = tools_with('encoding = "gbk"')
    assert [tools.call("file.read", {"path": path}).data for path in ("a.txt", "c.txt")] == ["日报\n", "日报"]
    assert tools.call("file.read", {"path": "b.txt", "encoding": "cp1252"}).data == "café"
    with pytest.raises(SetupError, match=r"encoding.*must be the name of an encoding"):
        tools_with('encoding = "chinese-simplified"')


@pytest.mark.parametrize(
    ("tool", "params"),
    [
        ("file.read", {"path": "a.pdf"}),
        ("file.read", {"path": "{{ 'a' }}.DOCX"}),
        ("table.read", {"path": "a.xlsx"}),
        ("table.write", {"path": "a.xlsx", "rows": []}),
    ],
)
def test_a_missing_extra_is_an_error_before_the_run_or_else_in_it(tool, params, tools, monkeypatch):
    monkeypatch.setitem(extras.MODULES, "documents", ("not_installed",))
    with pytest.raises(dsl2graph.WorkflowError, match=r"dsl2graph\[documents\]") as raised:
        dsl2graph.compile({"name": "w", "nodes": [{"id": "a", "tool": tool, "params": params}]})
    assert [problem.code for problem in raised.value.diagnostics] == ["unusable-tool"]
    assert 'pip install "dsl2graph[documents]"' in tools.call(tool, params).error
    assert tools.call("table.write", {"path": "a.csv", "rows": [{"a": 1}]}).ok
    assert tools.call("table.read", {"path": "a.csv"}).ok and tools.call("file.read", {"path": "a.csv"}).ok
