"""Questions to a person, for human steps and approvals alike."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from langgraph.errors import GraphInterrupt
from langgraph.types import interrupt

from dsl2graph.core import clock
from dsl2graph.core.answer import Answer
from dsl2graph.core.concurrency import TimedOut
from dsl2graph.core.values import BOOLEAN_WORDS, Mismatch, Schema, brief, conform, main_type, to_data, to_text

REFUSED = "a person refused the call of"


def ask_person(
    step: str, prompt: str, options: Sequence[Any] | None = None, schema: Schema | None = None, **details: Any
) -> Answer:
    """Pause the run until a person gives an answer that fits. `details` are the other fields of a `Question`.

    Raises TimedOut once the `deadline` has passed. A signed answer came in time, however late the run gets to it.
    """
    question: dict[str, Any] = {"step": step, "prompt": prompt, "options": list(options) if options else None}
    question["schema"] = schema
    question |= {name: value for name, value in details.items() if value is not None}
    has_expired = clock.timestamp() >= question.get("deadline", math.inf)
    # LangGraph keeps an answer for good, so raising for one that does not fit would fail every later resume too.
    while True:
        try:
            given = interrupt(question)
        except GraphInterrupt:
            if not has_expired:
                raise
            break
        answer = Answer.read(given)
        if has_expired and answer.at is None:
            break
        try:
            return answer._replace(value=fit_answer(question, answer.value))
        except Mismatch as mismatch:
            question = question | {"error": str(mismatch)}
    raise TimedOut("nobody answered in time")


def fit_answer(question: Mapping[str, Any], answer: Any) -> Any:
    """The answer as the question's option, data or text. Raises `Mismatch`."""
    answer = to_data(answer)
    if question.get("options"):
        return _option(question["options"], answer)
    schema = question.get("schema") or {"type": "string"}
    if main_type(schema) == "string" and type(answer) in (int, float):
        answer = to_text(answer)
    return conform(answer, schema, "the answer")


def _option(options: Sequence[Any], answer: Any) -> Any:
    text = to_text(answer)
    folded = text.strip().casefold()
    truth = BOOLEAN_WORDS.get(folded)
    for matches in (
        [option for option in options if to_text(option) == text],
        [option for option in options if to_text(option) == text.strip()],
        [option for option in options if to_text(option).casefold() == folded],
        [option for option in options if truth is not None and _truth(option, answer) is truth],
    ):
        if len({to_text(option) for option in matches}) == 1:
            return matches[0]
    raise Mismatch(f"the answer must be one of {', '.join(map(to_text, options))}, not {brief(answer)}")


def _truth(option: Any, answer: Any) -> bool | None:
    """What an option says as yes or no. A single letter, as among the sizes M and N, says so only to a boolean."""
    word = to_text(option).casefold()
    return None if word in ("y", "n") and not isinstance(answer, bool) else BOOLEAN_WORDS.get(word)
