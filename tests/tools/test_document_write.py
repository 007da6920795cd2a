import html
import io
import operator
import random
import re
import shutil
import string
import zipfile
from pathlib import Path

import docx
import matplotlib
import pptx
import pypdf
import pytest
from PIL import Image

import dsl2graph
from dsl2graph.core import extras
from dsl2graph.core.sources import sources_going_to
from dsl2graph.formats import fonts, writing

ENDINGS = ["docx", "html", "pdf", "pptx"]
every_format = pytest.mark.parametrize("ending", ENDINGS)
SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="80" height="40">{}</svg>'


def text_in(file):
    """What the file shows, without white space."""
    if file.suffix == ".pdf":
        pages = [page.extract_text() for page in pypdf.PdfReader(file).pages]
        text = "".join(page.removesuffix(str(number)) for number, page in enumerate(pages, 1))
    elif file.suffix == ".html":
        text = html.unescape(re.sub("<[^>]*>", "", file.read_text("utf-8").partition("<body>")[2]))
    elif file.suffix == ".docx":
        text = "".join(docx.Document(file).element.xpath("//w:t/text()"))
    else:
        text = "".join(text for slide in pptx.Presentation(file).slides for text in slide.element.xpath("//a:t/text()"))
    return "".join(text.split())


def pictures_in(file):
    if file.suffix == ".pdf":
        return sum(len(page.images) for page in pypdf.PdfReader(file).pages)
    if file.suffix == ".html":
        return file.read_text("utf-8").count("<img")
    return sum("/media/" in name for name in zipfile.ZipFile(file).namelist())


def picture(kind):
    Image.new("RGB", (60, 30), "red").save(saved := io.BytesIO(), kind)
    return saved.getvalue()


@pytest.fixture
def write(tools, workspace):
    def write(ending, markdown):
        result = tools.call("document.write", {"path": f"out/a.{ending}", "markdown": markdown})
        assert result.ok, result.error
        return workspace / f"out/a.{ending}"

    return write


@pytest.fixture
def refusal(tools, workspace):
    def refusal(markdown, path="a.docx"):
        error = tools.call("document.write", {"path": path, "markdown": markdown}).error
        assert not (workspace / path).exists()
        return error

    return refusal


@every_format
def test_every_kind_of_block_is_written(ending, write, save):
    save("图 1.png", picture("PNG"))
    save("b.jpg", picture("JPEG"))
    save("c.svg", SVG.format('<text y="20">销售</text>'))
    file = write(
        ending,
        "# Title\n\n## 概要\n\n**bold** [site](https://example.com)\n\n3. three\n   - inner\n-\n\n> quote\n\n---\n\n"
        "```\ncode\n```\n\n| a | |\n|-|-|\n| cell | ![](b.jpg) |\n\n![caption](<图 1.png>) ![](c.svg)\n\n#",
    )
    assert re.search("Title.*概要.*boldsite.*three.*inner.*quote.*code.*cell.*caption", text_in(file))
    assert pictures_in(file) == 3


@every_format
def test_any_text_stays_text(ending, write):
    chance = random.Random(28)
    pieces = [*string.punctuation, "#panic()", '#read("/a")', "<script>", "</p>", "&lt;", "$x$", "//", "{{", "中", "a1"]
    for _ in range(8):
        texts = ["".join(chance.choices(pieces, k=chance.randint(1, 12))) for _ in range(6)]
        escaped = [re.sub(f"([{re.escape(string.punctuation)}])", r"\\\1", text) for text in texts]
        markdown = "# {}\n\n{}\n\n> {}\n\n| {} |\n|-|\n| {} |\n\n".format(*escaped) + f"    {texts[5]}"
        shown = text_in(write(ending, markdown))
        assert [text for text in texts if text not in shown] == []


@every_format
def test_markup_is_not_run_and_no_address_is_fetched(ending, write, site):
    markup = '<script>a()</script><img src="a.png"> #panic("x")'
    file = write(ending, f"{markup}\n\n![far]({site.url('/a.png')}) [run](javascript:a()) [open](ms-word:x)")
    assert "".join(markup.split()) + "far" in text_in(file)
    assert pictures_in(file) == 0 and not site.seen
    assert b"ms-word" not in file.read_bytes()


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("```markdown\n# A\n```py\nx\n```\n```\n", "<h1>A</h1>\n<pre>x</pre>"),
        ("|a|\n|-|\n|x<br>y<BR />z|", "x<br>y<br>z"),
        ("`<br>`", "<code>&lt;br&gt;</code>"),
        ("**中文：**bold", "<strong>中文：</strong>bold"),
        ("是**“重点”**吗，**甲**和**乙**", "是<strong>“重点”</strong>吗，<strong>甲</strong>和<strong>乙</strong>"),
        ("**Note:**text", "<strong>Note:</strong>text"),
        ("2*3*4", "2*3*4"),
        ("one\ntwo\0\x1b", "one<br>two<"),
        ("[1]: https://example.com", "[1]: https://example.com"),
        ("|a|b|\n|-|-|\n|x|y|lost|", ">y|lost<"),
        ("|a|\n|-|\n|1,250.00|", '<td align="right">'),
    ],
)
def test_the_habits_of_models(markdown, expected, write):
    assert expected in write("html", markdown).read_text("utf-8")


def test_long_text_and_tables_go_on_to_further_slides(write):
    words = [f"w{number}x" for number in range(1800)]
    rows = "".join(f"| {word} | 说明 |\n" for word in words[600:660])
    items = "".join(f"- {word}\n" for word in words[660:700])
    tall_row = f"| {' '.join(words[700:])} | |"
    file = write("pptx", f"## T\n\n{' '.join(words[:600])}\n\n{items}\n| Head | b |\n|-|-|\n{rows}{tall_row}")
    assert sorted(re.findall(r"w\d+x", text_in(file))) == sorted(words)
    deck = pptx.Presentation(file)
    shapes = [shape for slide in deck.slides for shape in slide.shapes]
    assert all(shape.top + shape.height <= deck.slide_height for shape in shapes)
    assert all(len(shape.text) < 1400 for shape in shapes if shape.has_text_frame)
    headers = [shape.table.cell(0, 0).text for shape in shapes if shape.has_table]
    assert len(headers) > 5 and set(headers) == {"Head"}


def test_pictures_follow_the_rules_of_the_workspace(refusal, save):
    outside = save("../outside.png", picture("PNG"))
    save(".git/a.png", picture("PNG"))
    save("linked.svg", SVG.format(f'<image href="{outside}"/>'))
    save(
        "entity.svg", f'<!DOCTYPE svg [<!ENTITY e SYSTEM "{save("../a.txt", "a")}">]>' + SVG.format("<text>&e;</text>")
    )
    save("text.png", "hello")
    assert "outside the workspace" in refusal("![](../outside.png)")
    assert "may hold secrets" in refusal("![](.git/a.png)")
    assert "draws another file" in refusal("![](linked.svg)")
    assert "not an SVG" in refusal("![](entity.svg)")
    assert "not a PNG, JPEG or SVG" in refusal("![](text.png)")
    assert "absent.png" in refusal("![](absent.png)")


def test_a_picture_is_noted_as_read(write, save):
    save("a.png", picture("PNG"))
    sources = []
    with sources_going_to(sources.append, Path.cwd()):
        write("html", "![](a.png)")
    assert ("file", "a.png") in [source[:2] for source in sources]


def test_what_cannot_be_a_document_is_refused(refusal):
    assert "outside the workspace" in refusal("a", "../a.docx")
    assert "must end in" in refusal("a", "a.txt")
    assert "is empty" in refusal(" \n")
    assert "limit" in refusal("a" * 2_000_001)
    assert "nested too deeply" in refusal(">" * 200 + "a")
    assert "20 columns" in refusal("|a" * 21 + "\n" + "|-" * 21)


@pytest.fixture
def install_only(monkeypatch):
    """Says which folders have fonts. The work stays in this process, since a child would not know."""
    monkeypatch.setattr(writing, "in_child", operator.call)
    return lambda *folders: monkeypatch.setattr(fonts, "font_folders", lambda: folders)


def test_an_emoji_with_no_font_keeps_its_meaning(write, save, install_only, tmp_path):
    (folder := tmp_path / "fonts").mkdir()
    shutil.copy(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), folder)
    install_only(folder)
    save("🚀.svg", SVG.format('<text y="20">✅<tspan>🚀</tspan>📉</text>'))
    file = write("pdf", "# 🚀(x)\n\n|a|b|\n|-|-|\n|✅|❌|\n\n- 1️⃣ 🔴 👍 👍🏽 🇫🇷 `📉` ☎ &#x2B50;\n\n![🟢](🚀.svg)")
    expected = "[rocket](x) a b ✓ ✗ • (1) [red circle] [thumbs up] [thumbs up medium skin tone] [France]"
    assert text_in(file) == f"{expected} [chart decreasing] ☎ ★ [green circle]".replace(" ", "")
    assert text_in(write("docx", "✅🚀")) == "✅🚀"  # the reader's own fonts draw it


def test_a_missing_font_says_what_to_install(refusal, save, install_only):
    install_only()
    save("a.svg", SVG.format("<text>中</text>"))
    assert "fonts-noto-cjk" in refusal("中文", "a.pdf")
    assert "fonts-noto-cjk" in refusal("![](a.svg)")


@pytest.mark.parametrize(
    ("tool", "path", "advice"),
    [
        ("document.write", "a.pdf", "dsl2graph[pdf]"),
        ("document.write", "a.docx", "dsl2graph[reports]"),
        ("document.write", "a.md", "`file.write`"),
        *(("file.write", f"a.{ending}", "`document.write`") for ending in ("docx", "PDF", "pptx")),
        ("file.write", "a.xlsx", "`table.write`"),
        ("file.write", "a.png", "`chart.draw`"),
    ],
)
def test_a_name_that_cannot_work_is_an_error_before_the_run_or_else_in_it(tool, path, advice, tools, monkeypatch):
    monkeypatch.setitem(extras.MODULES, "pdf", ("not_installed",))
    monkeypatch.setitem(extras.MODULES, "reports", ("not_installed",))
    params = {"path": path, "content" if tool == "file.write" else "markdown": "a"}
    with pytest.raises(dsl2graph.WorkflowError, match=re.escape(advice)):
        dsl2graph.compile({"name": "w", "nodes": [{"id": "a", "tool": tool, "params": params}]})
    assert advice in tools.call(tool, params).error


def test_a_name_from_a_template_is_judged_in_the_run(workspace):
    step = {"id": "a", "tool": "document.write", "params": {"path": "{{ 'a.html' }}", "markdown": "Hello"}}
    dsl2graph.compile({"name": "w", "nodes": [step]}).invoke({})
    assert text_in(workspace / "a.html") == "Hello"
