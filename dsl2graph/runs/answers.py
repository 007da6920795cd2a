"""Whether a run can take an answer, or a resume without one."""

from typing import Any

from dsl2graph.core.values import Mismatch
from dsl2graph.errors import InputError
from dsl2graph.runs.run import Question, Run

NO_ANSWER: Any = object()


def checked_answer(run: Run, answer: Any, name: str | None) -> tuple[Question | None, Any]:
    """The question that `name` means, and the answer as it takes it. Raises InputError."""
    from dsl2graph.core.questions import fit_answer

    has_answer = answer is not NO_ANSWER and (answer is not None or bool(run.questions))
    if not (question := open_question(run, name, has_answer)):
        return None, NO_ANSWER
    try:
        return question, fit_answer(vars(question), answer)
    except Mismatch as mismatch:
        raise InputError(f"step `{question.step}`: {mismatch}") from None


def open_question(run: Run, name: str | None, has_answer: bool) -> Question | None:
    """The one that an answer is for, or None for a resume without one. Raises InputError."""
    if run.status in ("completed", "cancelled"):
        raise InputError(f"run {run.id} is {run.status}, so there is nothing to resume")
    if not has_answer and run.status == "waiting":
        raise InputError(f"run {run.id} is waiting for an answer to: {run.questions[0].prompt}")
    return run.question(name) if has_answer else None
