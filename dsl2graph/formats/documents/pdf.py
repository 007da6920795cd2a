"""The text of a PDF, page by page. PDFium is not safe on threads, so this runs in a child process."""

from collections.abc import Sequence
from contextlib import closing

import pypdfium2 as pdfium

from dsl2graph.core.files import Unreadable
from dsl2graph.formats.documents.pdf_layout import laid_out
from dsl2graph.formats.documents.pdf_marks import drawings_on, fields_on, strokes_on
from dsl2graph.formats.documents.pdf_ticks import ticks_on
from dsl2graph.formats.documents.pdf_words import PageText
from dsl2graph.wording import say

PAGES = 10_000
CHARACTERS = 50_000_000
PAGES_PER_OPENING = 200  # PDFium keeps all that it has parsed until the file is closed


def page_texts(content: bytes, shown_as: str, wanted: Sequence[range] = ()) -> dict[int, str]:
    """The text of the wanted pages, or else of all, by their numbers from 1."""
    with closing(_opened(content, shown_as)) as document:
        numbers = _numbers(wanted, len(document), shown_as)
    texts = {}
    size = 0
    for start in range(0, len(numbers), PAGES_PER_OPENING):
        with closing(_opened(content, shown_as)) as document:
            for number in numbers[start : start + PAGES_PER_OPENING]:
                texts[number] = _text(document, number)
                size += len(texts[number])
                if size > CHARACTERS:
                    raise Unreadable(
                        say("`{0}` has more than the limit of {1:,} characters; split it", shown_as, CHARACTERS)
                    )
    if not wanted and not any(texts.values()):
        raise Unreadable(say("`{0}` has no text, so it may be a scan; give it to a model with `attach`", shown_as))
    return texts


def _opened(content: bytes, shown_as: str) -> pdfium.PdfDocument:
    try:
        document = pdfium.PdfDocument(content)
    except pdfium.PdfiumError as error:
        if error.err_code == pdfium.raw.FPDF_ERR_PASSWORD:
            raise Unreadable(say("`{0}` has a password; save a copy with no password", shown_as)) from None
        raise
    document.init_forms()
    return document


def _numbers(wanted: Sequence[range], count: int, shown_as: str) -> list[int]:
    """The numbers of the pages to read, in the order asked for. A range may run past the last page."""
    numbers: dict[int, None] = {}
    for pages in wanted or [range(1, count + 1)]:
        if pages.start > count:
            raise Unreadable(say("`{0}` has no page {1}; its last is {2}", shown_as, pages.start, count))
        numbers |= dict.fromkeys(range(pages.start, min(pages.stop, count + 1)))
        if len(numbers) > PAGES:
            raise Unreadable(
                say("`{0}` has more than the limit of {1:,} pages; split it, or give `pages`", shown_as, PAGES)
            )
    return list(numbers)


def _text(document: pdfium.PdfDocument, number: int) -> str:
    with closing(document[number - 1]) as page, closing(page.get_textpage()) as characters:
        text = PageText(characters.raw)
        drawings = drawings_on(page.raw)
        words = text.words([text.upright(box) for box in strokes_on(page.raw, drawings)])
        fields = [(label, text.upright(box)) for label, box in fields_on(page.raw, document.formenv)]
        ticks = ticks_on(page, drawings, text, words, [box for _, box in fields])
        return laid_out(words, [*fields, *ticks])
