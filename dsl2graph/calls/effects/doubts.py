"""Asking a person about a side effect that may have happened already."""

from collections.abc import Sequence
from typing import Any

from dsl2graph.calls.effects.effect import Effect
from dsl2graph.core.pauses import QuestionPause
from dsl2graph.core.policy import AGAIN, KEEP
from dsl2graph.core.values import to_text

SHOWN_CHARACTERS = 2000  # of one argument
SUSPECTS_SHOWN = 3

_OUTCOMES = {
    "finished": "It finished.",
    "sent": "It was cut off, and may have had its effect.",
    "abandoned": "It was left under way, and may have had its effect.",
    "refused": "It was refused.",
    "failed": "It failed, and may have had its effect.",
    "timed out": "It timed out, and may have had its effect.",
}


def about_change(wanted: Effect, suspects: Sequence[Effect], can_keep: bool) -> QuestionPause:
    """The question for a call that equals no earlier one, though it may be a changed form of one."""
    lines = ["This may repeat a side effect of an earlier try.", "", f"Now: {_call_of(wanted)}"]
    lines += [f"Earlier: {_fate_of(each)}" for each in suspects[:SUSPECTS_SHOWN]]
    if not suspects:
        lines.append("Earlier: a call that now stands for another call of this run.")
    if len(suspects) > SUSPECTS_SHOWN:
        lines.append(f"There are {len(suspects) - SUSPECTS_SHOWN:,} more such earlier calls.")
    otherwise = f"`{KEEP}` sends nothing, and takes the earlier result." if can_keep else "Otherwise cancel the run."
    lines += ["", f"`{AGAIN}` sends the new call too. {otherwise}"]
    return _question(wanted, lines, [KEEP, AGAIN] if can_keep else [AGAIN])


def about_resending(earlier: Effect, made_instead: Sequence[Effect]) -> QuestionPause:
    """The question for a call whose earlier try is not known to have ended, or has been made up for."""
    how = "with the same idempotency key" if earlier.key else "with a new idempotency key"
    lines = [
        f"This call was sent before: {_fate_of(earlier)}",
        *(f"On its failure: {_fate_of(each)}" for each in made_instead[:SUSPECTS_SHOWN]),
        "",
        f"`{AGAIN}` sends it again, {how}. `{KEEP}` sends nothing, and the call fails as before.",
    ]
    return _question(earlier, lines, [KEEP, AGAIN])


def shown(arguments: dict[str, Any]) -> str:
    """A call's arguments for a person, with any very long one cut."""
    texts = {name: to_text(value) for name, value in arguments.items()}
    long = {name: f"{text[:SHOWN_CHARACTERS]}…" for name, text in texts.items() if len(text) > SHOWN_CHARACTERS}
    return to_text(arguments | long)


def _fate_of(effect: Effect) -> str:
    """An earlier call, and what became of it."""
    if not effect.step:  # it stands for all that another run of format 2 may do
        return f"whatever run {effect.run} does or has done. It may be a reuse of this run."
    return f"{_call_of(effect)}. {_OUTCOMES[effect.outcome]}"


def _call_of(effect: Effect) -> str:
    tool = f"`{effect.tool}`" if effect.tool else "a tool"
    return f"{tool} with {effect.arguments or 'arguments that were not kept'}, at step `{effect.step}`"


def _question(effect: Effect, lines: list[str], options: list[str]) -> QuestionPause:
    return QuestionPause(effect.step, "\n".join(lines), options, repeats=effect.tool)
