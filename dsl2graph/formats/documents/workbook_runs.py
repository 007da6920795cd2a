"""The struck, raised and lowered parts of a cell's text, without which 10⁵ would read as 105."""

from lxml.etree import _Element as Element

from dsl2graph.formats.documents.notation import write_positions
from dsl2graph.formats.documents.package import Package, attribute, is_on


def spell_out_runs(package: Package) -> bool:
    """Rewrites such parts as ordinary text. Tells whether the workbook may have had any."""
    parts = package.linked(package.main, "sharedStrings", "worksheet").values()
    formatted = [part for part in parts if package.mentions(part, b"strike", b"vertAlign")]
    for part in formatted:
        with package.editing(part) as root:
            for text in root.iter("{*}si", "{*}is"):
                _spell_out(text)
    return bool(formatted)


def _spell_out(text: Element) -> None:
    pieces = []
    last_struck = None
    for run in text.iterchildren("{*}r"):
        for piece in run.iterchildren("{*}t"):
            is_struck = is_on(run.find("{*}rPr/{*}strike"))
            if is_struck and last_struck is not None:  # neighbours share their marks
                last_struck.text = (last_struck.text or "").removesuffix("~~")
                piece.text = f"{piece.text or ''}~~"
            elif is_struck:
                piece.text = f"~~{piece.text or ''}~~"
            last_struck = piece if is_struck else None
            pieces.append((piece, attribute(run.find("{*}rPr/{*}vertAlign"))))
    write_positions(pieces)
