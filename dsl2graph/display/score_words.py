"""A batch's score and its comparison in words, for a terminal and a notebook. Each takes the `as_data` form."""

from collections.abc import Mapping
from typing import Any

from dsl2graph.core.policy import dollars
from dsl2graph.display.words import counted, one_line
from dsl2graph.errors import printable

MOST_CONFUSIONS, MOST_CHANGES = 5, 10
SIMULATED = "The offline model's answers are simulated, so this says nothing about a real model."

Data = Mapping[str, Any]


def score_lines(score: Data) -> list[str]:
    confusions = [
        f"  {each['rows']:>4,}  {short(each['label'])} -> {short(each['answer'])}"
        for each in score["confusions"][:MOST_CONFUSIONS]
    ]
    heading = ["Commonest confusions (label -> answer):"] if confusions else []
    return [score_headline(score), *score_notes(score), *heading, *confusions]


def score_headline(score: Data) -> str:
    subject = f"{short(score['output'])} against {short(score['column'])}"
    if not score["scored"]:
        return f"{subject}: no row was scored"
    low, high = map(percent, score["interval"])
    rows = f"{score['right']:,} of {counted(score['scored'], 'row')}"
    return f"{subject}: {percent(score['accuracy'])} right, {rows} (95% interval {low} to {high})"


def score_notes(score: Data) -> list[str]:
    wrong = [f"{rows:,} {status}" for status, rows in sorted(score["statuses"].items()) if status != "completed"]
    notes = [f"Rows that count as wrong: {', '.join(wrong)}."] if wrong else []
    if score["statuses"].keys() & {"pending", "waiting", "running"}:
        notes.append("The batch is unfinished, so its score may rise.")
    if score["beyond_limit"]:
        notes.append(f"This is only a part of the batch: the limit left out {counted(score['beyond_limit'], 'row')}.")
    if score["unlabelled"]:
        notes.append(f"Not scored: {counted(score['unlabelled'], 'row')} with no label.")
    return notes + [SIMULATED] * score["simulated"]


def comparison_lines(comparison: Data) -> list[str]:
    lines = [comparison_headline(comparison), *comparison_notes(comparison)]
    for title, changes in {"Worse:": comparison["worse"], "Better:": comparison["better"]}.items():
        lines += [title, *map(_change, changes[:MOST_CHANGES])] if changes else []
        lines += [f"  and {len(changes) - MOST_CHANGES:,} more"] * (len(changes) > MOST_CHANGES)
    return lines


def comparison_headline(comparison: Data) -> str:
    if not (paired := comparison["paired"]):
        return "Nothing to compare: no labelled row has ended with the same inputs in both batches"
    before, now = percent(comparison["right_before"] / paired), percent(comparison["right_now"] / paired)
    changes = f"{len(comparison['better']):,} better, {len(comparison['worse']):,} worse"
    return f"{short(comparison['output'])}: {before} before, {now} now, on {counted(paired, 'row')} in both: {changes}"


def comparison_notes(comparison: Data) -> list[str]:
    notes = [_verdict(comparison), _cost(comparison["cost"])] if comparison["paired"] else []
    sides = {"of this batch": comparison["only_now"], "of the earlier one": comparison["only_earlier"]}
    if left_out := [f"{counted(rows, 'row')} {side}" for side, rows in sides.items() if rows]:
        notes.append(f"Not compared: {' and '.join(left_out)}.")
    return notes + [SIMULATED] * comparison["simulated"]


def inputs_text(inputs: Mapping[str, str], width: int) -> str:
    return short(" | ".join(filter(None, inputs.values())), width)


def short(text: str, width: int = 40) -> str:
    return printable(one_line(text, width))


def percent(share: float) -> str:
    """It is never rounded up to 100%."""
    return f"{min(share, 0.999) if share < 1 else 1:.1%}"


def _change(row: Data) -> str:
    answers = f"{short(row['before'])} -> {short(row['answer'])} (label {short(row['label'])})"
    return f"  row {row['row']}: {answers}: {inputs_text(row['inputs'], 60)}"


def _verdict(comparison: Data) -> str:
    better, worse, p = len(comparison["better"]), len(comparison["worse"]), comparison["p_value"]
    if better == worse:
        return "The accuracy is the same."
    test = f"exact McNemar test, {'p < 0.001' if p < 0.001 else f'p = {p:.3f}'}"
    chance = "could be chance" if comparison["could_be_chance"] else "is unlikely to be chance"
    return f"The {'gain' if better > worse else 'loss'} {chance} ({test})."


def _cost(cost: Data) -> str:
    if cost["before"] is None or cost["now"] is None:
        return "The change in cost is unknown."
    paid = f"{dollars(cost['before'])} before and {dollars(cost['now'])} now"
    if (change := cost["change"]) is None:
        sides = {"now": cost["reused_now"], "before": cost["reused_before"]}
        reused = " and ".join(f"{counted(rows, 'row')} {side}" for side, rows in sides.items() if rows)
        return f"The costs ({paid}) cannot be compared: {reused} could reuse calls. A fresh batch shows the full cost."
    amount = f"{dollars(abs(change))} {'more' if change > 0 else 'less'}" if change else "no change"
    doubt = ", unless the earlier batch reused calls" if change > 0 and cost["reused_before"] is None else ""
    return f"Cost of the {counted(cost['rows'], 'row')} completed in both: {paid}, so {amount}{doubt}."
