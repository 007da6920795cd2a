"""A batch and its scores in a notebook. Colours are translucent and text has the theme's, so any theme suits them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from html import escape

from dsl2graph.core.values import to_text
from dsl2graph.display import score_words
from dsl2graph.display.colours import TONES
from dsl2graph.display.palette import GREY
from dsl2graph.display.score_words import Data, inputs_text, short
from dsl2graph.display.views import Bundle, callout
from dsl2graph.display.words import cost, counted, spending, time_taken

MOST_ROWS, MOST_COLUMNS, MOST_CLASSES = 20, 16, 12
MOST_NAMED_COLUMNS = 6  # of the confusions; more go by the numbers of their rows, to fit the page
RIGHT_RGB, WRONG_RGB = "34,160,90", "235,70,70"
OTHERS = None  # the class that stands for all those that are not shown

Matrix = Mapping[tuple[str, str], int]  # how many rows have each label and answer


def batch_view(batch: Data, rows: Sequence[Data], plain: str) -> Bundle:
    """`rows` are the first ones. `batch` has the workflow, counts, columns, usage, offline and stopped."""
    counts = [
        f'<b style="color:{TONES.get(status, GREY)}">{count:,} {status}</b>'
        for status, count in batch["counts"].items()
    ]
    parts = [f"<p><b>{_text(batch['workflow'])}</b> {', '.join(counts) or 'no rows'}</p>"]
    parts += [f"<p>{spending(batch['usage'], batch['offline'], ())}</p>"]
    parts += [callout("waiting", f"Stopped: {_text(batch['stopped'], 400)}")] if batch["stopped"] else []
    columns, total = batch["columns"], sum(batch["counts"].values())
    if len(columns) > MOST_COLUMNS:  # the outputs and the status are last
        parts.append(_caption(f"{MOST_COLUMNS} of {len(columns):,} columns"))
        columns = [*columns[: MOST_COLUMNS // 2], *columns[-MOST_COLUMNS // 2 :]]
    parts += [_caption(f"The first {len(rows)} of {total:,} rows")] if total > len(rows) else []
    parts.append(_table(columns, [[to_text(row[column]) for column in columns] for row in rows]))
    return _bundle([plain], parts)


def progress_view(done: int, total: int, failed: int, usage: Data, seconds: float) -> Bundle:
    words = [f"{done:,} of {counted(total, 'row')}", f"{failed:,} failed" if failed else "", cost(usage)]
    words += [f"{time_taken((total - done) * seconds / done)} left"] if 0 < done < total else []
    said = ", ".join(filter(None, words))
    bar = _span(0, done / total if total else 1, TONES["running"])
    return _bundle([said], [f"<div>{said}</div>", _track(bar)])


def score_view(score: Data, matrix: Matrix) -> Bundle:
    parts = [f"<p><b>{escape(score_words.score_headline(score))}</b></p>"]
    if score["scored"]:
        (low, high), accuracy = score["interval"], score["accuracy"]
        solid, faint = f"rgb({RIGHT_RGB})", f"rgba({RIGHT_RGB},0.3)"
        parts.append(_track(_span(0, accuracy, solid), _span(low, high, faint)))
    parts += [callout("waiting", escape(note)) for note in score_words.score_notes(score)]
    parts += _confusions(matrix) if matrix else []
    parts += _listed("Wrong", score["mistakes"], score["scored"] - score["right"], ["label", "answer"])
    return _bundle(score_words.score_lines(score), parts)


def comparison_view(comparison: Data) -> Bundle:
    parts = [f"<p><b>{escape(score_words.comparison_headline(comparison))}</b></p>"]
    parts += [f"<p>{escape(note)}</p>" for note in score_words.comparison_notes(comparison)]
    for title, rows in {"Worse": comparison["worse"], "Better": comparison["better"]}.items():
        parts += _listed(title, rows[:MOST_ROWS], len(rows), ["label", "before", "answer"])
    return _bundle(score_words.comparison_lines(comparison), parts)


def _confusions(matrix: Matrix) -> list[str]:
    """A grid with a row for each label and a column for each answer. Colour shows a cell's share of its row."""
    shown = _classes_to_show(matrix)
    cells, right = Counter[tuple[str | None, str | None]](), Counter[str | None]()
    for (label, answer), rows in matrix.items():
        row, column = (each if each in shown else OTHERS for each in (label, answer))
        if label == answer:
            right[row] += rows
        else:
            cells[row, column] += rows
    has_others = any(OTHERS in pair for pair in cells) or OTHERS in right
    classes: list[str | None] = [*shown, *[OTHERS] * has_others]
    is_numbered = len(classes) > MOST_NAMED_COLUMNS
    names = ["<i>others</i>" if each is OTHERS else _text(each, 30) for each in classes]
    numbers = [str(number) for number in range(1, len(classes) + 1)]
    lines = [_cell("") + "".join(_cell(f"<b>{each}</b>", "center") for each in (numbers if is_numbered else names))]
    for row, name, number in zip(classes, names, numbers, strict=True):
        total = right[row] + sum(cells[row, column] for column in classes)
        if total or is_numbered:
            heading = f"{name} <b>{number}</b>" if is_numbered else f"<b>{name}</b>"
            squares = [_square(right[row] * (row == column), cells[row, column], total) for column in classes]
            lines.append(_cell(heading, "right", "white-space:nowrap") + "".join(squares))
    return [_caption("Labels down, answers across"), _grid(lines)]


def _classes_to_show(matrix: Matrix) -> list[str]:
    """Those in the commonest confusions, and then the largest. Answers that are never a label come last."""
    by_interest = sorted(matrix, key=lambda pair: (pair[0] == pair[1], -matrix[pair]))
    chosen = list(dict.fromkeys(each for pair in by_interest for each in pair))[:MOST_CLASSES]
    labels = {label for label, _ in matrix}
    return sorted(chosen, key=lambda each: (each not in labels, each.casefold()))


def _square(right: int, wrong: int, total: int) -> str:
    """Only the corner of the others can have both."""
    style = "min-width:20px;white-space:nowrap;border:1px solid rgba(128,128,128,0.3)"
    if right or wrong:
        strength = 0.15 + 0.45 * max(right, wrong) / total
        style += f";background-color:rgba({RIGHT_RGB if right >= wrong else WRONG_RGB},{strength:.2f})"
    words = f"{right:,} right<br>{wrong:,} wrong" if right and wrong else f"{right or wrong:,}" * bool(right or wrong)
    return _cell(words, "center", style)


def _listed(title: str, rows: Sequence[Data], total: int, keys: list[str]) -> list[str]:
    cells = [[str(row["row"]), inputs_text(row["inputs"], 120), *(row[key] for key in keys)] for row in rows]
    caption = title if total == len(rows) else f"{title}: the first {len(rows)} of {total:,}"
    return [_caption(caption), _table(["row", "inputs", *keys], cells)] if rows else []


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    header = "".join(_cell(f"<b>{_text(column)}</b>") for column in columns)
    return _grid([header, *("".join(_cell(_text(each, 120)) for each in row) for row in rows)])


def _grid(lines: Iterable[str]) -> str:
    style = "margin:0 0 12px;table-layout:auto;border-collapse:collapse"
    return f'<table style="{style}"><tr>{"</tr><tr>".join(lines)}</tr></table>'


def _cell(html: str, side: str = "left", style: str = "") -> str:
    return f'<td style="text-align:{side};padding:3px 8px;{style}">{html}</td>'


def _track(*spans: str) -> str:
    return f'<div style="max-width:400px;margin:4px 0 12px;border:1px solid {GREY}">{"".join(spans)}</div>'


def _span(start: float, end: float, colour: str) -> str:
    return f'<div style="height:8px;margin-left:{start:.1%};width:{end - start:.1%};background-color:{colour}"></div>'


def _caption(text: str) -> str:
    return f"<div><small><b>{text}</b></small></div>"


def _bundle(lines: Iterable[str], parts: Iterable[str]) -> Bundle:
    """The two classes stop MathJax from reading what stands between dollar signs as a formula."""
    html = f'<div class="tex2jax_ignore mathjax_ignore" style="overflow:auto">{"".join(parts)}</div>'
    return {"text/plain": "\n".join(lines), "text/html": html}


def _text(text: str, width: int = 60) -> str:
    return escape(short(text, width))
