"""What a page of a PDF shows besides its text, and that changes its meaning: strokes and the fields of a form."""

import ctypes
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from pypdfium2 import PdfMatrix, raw

from dsl2graph.formats.documents.pdf_words import Box

STROKE_POINTS = 6  # at most so thick
_UNSEEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_TICKED_KINDS = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_CHOICE_KINDS = (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)


def drawings_on(page: Any) -> list[Box]:
    """The place of each path and picture."""
    return list(_drawings_in(page, raw.FPDFPage_CountObjects, raw.FPDFPage_GetObject))


def strokes_on(page: Any, drawings: list[Box]) -> Iterator[Box]:
    """The thin lines that could strike text out, whether they were printed or a reviewer added them."""
    for left, bottom, right, top in drawings:
        width = right - left
        height = top - bottom
        thickness, length = (width, height) if width < height else (height, width)
        if thickness < STROKE_POINTS and length > 1.5 * thickness:
            # The bounds of a drawn line are wider than it is, on every side.
            yield _thinned((left, bottom, right, top), thickness / 4)
    corners = raw.FS_QUADPOINTSF()
    for note in _annotations(page, raw.FPDF_ANNOT_STRIKEOUT):
        for index in range(raw.FPDFAnnot_CountAttachmentPoints(note)):
            raw.FPDFAnnot_GetAttachmentPoints(note, index, corners)
            across = (corners.x1, corners.x2, corners.x3, corners.x4)
            level = (corners.y1 + corners.y2 + corners.y3 + corners.y4) / 4
            yield min(across), level, max(across), level


def fields_on(page: Any, form: Any) -> Iterator[tuple[str, Box]]:
    """Each tick box, each filled field as `name: value`, and what was typed or stamped on, with their places."""
    for widget in _annotations(page, raw.FPDF_ANNOT_WIDGET):
        is_in_form = form and raw.FPDFAnnot_GetFormFieldType(form, widget) >= 0
        name, value = _field(form, widget) if is_in_form else (_entry(widget, b"T"), _entry(widget, b"V"))
        if value.strip():
            yield f"{name}: {value}", _place_of(widget)
    for note in _annotations(page, raw.FPDF_ANNOT_FREETEXT):
        typed = _entry(note, b"Contents")
        if typed.strip():
            yield typed, _place_of(note)
    for stamp in _annotations(page, raw.FPDF_ANNOT_STAMP):
        name = _entry(stamp, b"Name").removeprefix("SB")  # as Acrobat begins those of its business stamps
        if name.isalpha():  # a stamp of one's own is named by a random id
            yield f"stamp: {name}", _place_of(stamp)


def _drawings_in(holder: Any, count: Callable[..., int], get: Callable[..., Any]) -> Iterator[Box]:
    """The paths and pictures of a page, or of a group within it."""
    left, bottom, right, top = (ctypes.c_float() for _ in range(4))
    for index in range(count(holder)):
        part = get(holder, index)
        kind = raw.FPDFPageObj_GetType(part)
        if kind in (raw.FPDF_PAGEOBJ_PATH, raw.FPDF_PAGEOBJ_IMAGE):
            raw.FPDFPageObj_GetBounds(part, left, bottom, right, top)
            yield left.value, bottom.value, right.value, top.value
        elif kind == raw.FPDF_PAGEOBJ_FORM:
            matrix = raw.FS_MATRIX()
            raw.FPDFPageObj_GetMatrix(part, matrix)
            for box in _drawings_in(part, raw.FPDFFormObj_CountObjects, raw.FPDFFormObj_GetObject):
                yield PdfMatrix.from_raw(matrix).on_rect(*box)


def _thinned(box: Box, by: float) -> Box:
    left, bottom, right, top = box
    return left + by, bottom + by, right - by, top - by


def _annotations(page: Any, kind: int) -> Iterator[Any]:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        if raw.FPDFAnnot_GetSubtype(annotation) == kind and not raw.FPDFAnnot_GetFlags(annotation) & _UNSEEN:
            yield annotation
        raw.FPDFPage_CloseAnnot(annotation)


def _field(form: Any, widget: Any) -> tuple[str, str]:
    """A field's name, and its value as a person sees it."""
    name = _string(partial(raw.FPDFAnnot_GetFormFieldName, form, widget)).rpartition(".")[2]
    value = _string(partial(raw.FPDFAnnot_GetFormFieldValue, form, widget))
    kind = raw.FPDFAnnot_GetFormFieldType(form, widget)
    if kind in _TICKED_KINDS:
        if not raw.FPDFAnnot_IsChecked(form, widget):
            return name, "☐"
        return name, f"☒ {value}" if kind == raw.FPDF_FORMFIELD_RADIOBUTTON else "☒"
    if kind in _CHOICE_KINDS:
        options = range(raw.FPDFAnnot_GetOptionCount(form, widget))
        chosen = [index for index in options if raw.FPDFAnnot_IsOptionSelected(form, widget, index)]
        labels = [_string(partial(raw.FPDFAnnot_GetOptionLabel, form, widget, index)) for index in chosen]
        return name, ", ".join(labels) or value
    return name, value


def _entry(annotation: Any, key: bytes) -> str:
    return _string(partial(raw.FPDFAnnot_GetStringValue, annotation, key))


def _string(fill: Callable[[Any, int], int]) -> str:
    """The text from one of PDFium's functions that first give a size, and then fill a buffer."""
    size = fill(None, 0)
    units = (ctypes.c_ushort * (size // 2))()
    fill(units, size)
    return " ".join(bytes(units)[:-2].decode("utf-16-le", "replace").split())


def _place_of(annotation: Any) -> Box:
    found = raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(annotation, found)
    left, right = sorted([found.left, found.right])
    bottom, top = sorted([found.bottom, found.top])
    return left, bottom, right, top
