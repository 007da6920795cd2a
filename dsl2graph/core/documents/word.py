"""The text of a DOCX, in the order of the document.

The tree is walked, since python-docx's `paragraphs` leave out tables, text boxes, form controls and tracked insertions.
"""

import io
from collections.abc import Iterator
from typing import Any

import docx
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import qn

from dsl2graph.core.files import Unreadable
from dsl2graph.core.formats import check_office_file

XML_BYTES = 20_000_000  # as a tree, it takes twenty times as much memory

_PARAGRAPH, _ROW, _CELL = qn("w:p"), qn("w:tr"), qn("w:tc")
_TEXTS = {qn("w:t"), qn("m:t")}
_CHARACTERS = {qn("w:tab"): "\t", qn("w:br"): "\n", qn("w:cr"): "\n", qn("w:noBreakHyphen"): "-"}
_SECOND_COPY = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"  # for old programs
_UNSEEN = {qn("w:pPr"), qn("w:del"), qn("w:moveFrom"), _SECOND_COPY}


def document_text(content: bytes, shown_as: str) -> str:
    check_office_file(content, shown_as, XML_BYTES)
    document = docx.Document(io.BytesIO(content))

    def texts_of(*kinds: str) -> Iterator[str]:
        parts = [link.target_part for kind in kinds for link in document.part.rels.values() if link.reltype == kind]
        return (_text(parse_xml(part.blob)).strip() for part in dict.fromkeys(parts))

    body = _text(document.element.body).strip()
    if not body and document.element.xpath("//w:drawing | //w:pict"):
        raise Unreadable(
            f"`{shown_as}` has pictures and no text; save it as PDF, and give that to a model with `attach`"
        )
    after = texts_of(RELATIONSHIP_TYPE.FOOTNOTES, RELATIONSHIP_TYPE.ENDNOTES, RELATIONSHIP_TYPE.FOOTER)
    return "\n\n".join(text for text in dict.fromkeys([*texts_of(RELATIONSHIP_TYPE.HEADER), body, *after]) if text)


def _text(element: Any) -> str:
    """A paragraph is a line, and so is a row of a table: `| tea | 30 |`."""
    tag = element.tag
    if tag in _TEXTS:
        return element.text or ""
    if tag in _CHARACTERS:
        return _CHARACTERS[tag]
    if tag in _UNSEEN:
        return ""
    inner = "".join(map(_text, element))
    if tag == _CELL:
        return f" {' '.join(inner.split())} |"
    if tag == _ROW:
        return f"|{inner}\n"
    return f"{inner}\n" if tag == _PARAGRAPH else inner
