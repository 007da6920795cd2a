"""An HTML file as Markdown. It runs no script and fetches nothing.

anydoc reads HTML only as a chapter of an e-book, so the page is tidied and packed as one.
"""

import re

from lxml import etree, html
from lxml.html import HtmlElement

from dsl2graph.core.encodings import FallbackEncoding
from dsl2graph.core.files import is_encoding
from dsl2graph.formats.documents.notation import MERGED, TICKED, UNTICKED, in_font, in_position
from dsl2graph.formats.documents.package import pack, to_markdown
from dsl2graph.formats.reading import plain_text

_BOOK = {
    "META-INF/container.xml": b'<container><rootfiles><rootfile full-path="book.opf"/></rootfiles></container>',
    "book.opf": b'<package><manifest><item id="page" href="page.xhtml" media-type="application/xhtml+xml"/></manifest>'
    b'<spine><itemref idref="page"/></spine></package>',
}
_UNSEEN = {"script", "template", "rt", "rp", "datalist", "title"}
_NAME = re.compile(r"[A-Za-z][\w-]*", re.ASCII)
_CONTROLS = re.compile("[\0-\b\v\f\x0e-\x1f\ufffe\uffff]")
_WIDEST_SPAN = 1000  # as in browsers


def page_text(content: bytes, shown_as: str, encoding: str | None) -> str:
    if not encoding or isinstance(encoding, FallbackEncoding):
        encoding = _declared_encoding(content) or encoding
    source = _CONTROLS.sub(" ", plain_text(content, ".html", shown_as, encoding))
    parser = html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    page = etree.fromstring(source.encode(), parser)
    if page is None:
        return ""
    _apply_style_sheets(page)
    _apply_symbol_fonts(page)
    for element in reversed(list(page.iterdescendants())):  # so that what is inside an element is done before it
        _spell_out(element)
    page.attrib.clear()
    for rows in page.iter("table", "thead", "tbody", "tfoot"):
        _mark_merged_rows(rows)
    return to_markdown(pack(_BOOK | {"page.xhtml": etree.tostring(page, encoding="utf-8")}), "epub", shown_as)


def _declared_encoding(content: bytes) -> str | None:
    """The encoding in a `<meta>` tag. It is only a fallback, since a page keeps the tag when it is saved as UTF-8."""
    found = re.search(rb"""<meta[^>]+charset=["']?([\w-]+)""", content[:4096], re.IGNORECASE)
    name = found[1].decode().lower() if found else "utf-8"
    name = {"gb2312": "gb18030", "gbk": "gb18030", "iso-8859-1": "cp1252"}.get(name, name)  # as browsers read them
    return FallbackEncoding(name) if name != "utf-8" and is_encoding(name) else None


def _apply_style_sheets(page: HtmlElement) -> None:
    """Copies each rule for a tag, a class or an id into the `style` of its elements."""
    rules: dict[str, str] = {}
    for sheet in page.iter("style"):
        if sheet.get("media") == "print":
            continue
        depth = 0
        selectors = ""
        for text, brace in re.findall(r"([^{}]*)([{}]|$)", re.sub(r"(?s)/\*.*?(\*/|$)|<!--", "", sheet.text or "")):
            if brace == "{":
                depth += 1
                selectors = text.rpartition(";")[2] if depth == 1 else ""  # those under `@media` may not apply
            elif brace == "}":
                depth = max(depth - 1, 0)
                kept = ";".join(
                    re.findall(r"(?:display|font-family|visibility|text-decoration|vertical-align)[^;]*", text)
                )
                for selector in map(str.strip, selectors.split(",")):
                    rules[selector] = f"{rules.get(selector, '')};{kept}"[-500:]
                selectors = ""
    etree.strip_elements(page, "style", with_tail=False)
    for element in page.iter():
        classes = [f"{tag}.{name}" for tag in ("", element.tag) for name in element.get("class", "").split()]
        applied = [rules.get(selector, "") for selector in (str(element.tag), *classes, f"#{element.get('id')}")]
        element.set("style", ";".join([*applied, element.get("style", "")]))


def _apply_symbol_fonts(page: HtmlElement) -> None:
    fonts: dict[HtmlElement, str] = {}
    for element in page.iter():
        around = fonts.get(element.getparent(), "")
        named = [element.get("face", ""), *re.findall(r"font-family\s*:([^;]*)", element.get("style", ""))]
        fonts[element] = named[-1].partition(",")[0].strip(" '\"") or around
        element.text = in_font(element.text or "", fonts[element])
        element.tail = in_font(element.tail or "", around)


def _spell_out(element: HtmlElement) -> None:
    declarations = (each.partition(":") for each in element.attrib.pop("style", "").lower().split(";"))
    style = {name.strip(): value.replace("!important", "").strip() for name, _, value in declarations}
    is_hidden = "hidden" in element.attrib or style.get("display") == "none" or style.get("visibility") == "hidden"
    if element.tag in _UNSEEN or (is_hidden and element.tag != "body"):
        element.drop_tree()
        return
    for name in element.keys():  # noqa: SIM118
        if not _NAME.fullmatch(name) or name == "xmlns":  # HTML allows names that XML does not
            del element.attrib[name]
    if not _NAME.fullmatch(str(element.tag)):
        element.tag = "span"
    if "line-through" in style.get("text-decoration", "") + style.get("text-decoration-line", ""):
        element.set("style", "text-decoration: line-through")
    if element.tag == "sup" or style.get("vertical-align") == "super":
        _show(element, in_position(element.text_content(), "superscript"))
    elif element.tag == "sub" or style.get("vertical-align") == "sub":
        _show(element, in_position(element.text_content(), "subscript"))
    elif element.tag in ("input", "select"):
        _show(element, f" {_form_value(element)} ")
        element.tag = "span"


def _show(element: HtmlElement, text: str) -> None:
    if text != element.text_content():
        element[:] = []
        element.text = text


def _form_value(field: HtmlElement) -> str:
    if field.tag == "select":
        options = field.findall(".//option")
        chosen = [option for option in options if "selected" in option.attrib]
        if not chosen and "multiple" not in field.attrib:
            chosen = options[:1]
        return ", ".join(option.text_content() for option in chosen)
    kind = field.get("type", "").lower()
    if kind in ("checkbox", "radio"):
        return TICKED if "checked" in field.attrib else UNTICKED
    return "" if kind in ("hidden", "password") else field.get("value", "")


def _mark_merged_rows(group: HtmlElement) -> None:
    """Gives each row a cell of its own in place of one that reaches down into it."""
    reaching: dict[int, tuple[int, int]] = {}  # by first column: the width, and the last row
    for number, row in enumerate(group.findall("tr")):
        waiting = list(row.iterchildren("td", "th"))[::-1]
        reaching = {column: span for column, span in reaching.items() if span[1] >= number}
        from_above = dict(reaching)
        column = 0
        while waiting or column in from_above:
            if column in from_above:
                cell = html.Element("td", colspan=str(from_above[column][0]))
                cell.text = MERGED
            else:
                cell = waiting.pop()
                reaching[column] = (_span(cell, "colspan"), number + _span(cell, "rowspan") - 1)
                cell.attrib.pop("rowspan", "")
            row.append(cell)
            column += _span(cell, "colspan")


def _span(cell: HtmlElement, name: str) -> int:
    written = cell.get(name, "").strip()
    return min(max(int(written), 1), _WIDEST_SPAN) if written.isdecimal() else 1
