"""Whether a run can take an answer, or a resume without one; and storing an answer for a run that is not free."""

import getpass
from collections.abc import Callable
from typing import Any, NamedTuple

from dsl2graph.core import clock
from dsl2graph.core.answer import SignedAnswer
from dsl2graph.core.concurrency import Work
from dsl2graph.core.values import Mismatch, Unfit
from dsl2graph.errors import InputError
from dsl2graph.runs.run import Question, Run, Terms
from dsl2graph.runs.store import records, waits
from dsl2graph.runs.store.connections import Connection

NO_ANSWER: Any = object()


class Reply(NamedTuple):
    question: Question
    answer: SignedAnswer
    is_early: bool = False  # a chat's user wrote it before they had the question, which is therefore put again


class HandedOver(Exception):
    """An answer has been stored, and whoever else drives its run goes on with it. This is no failure."""

    def __init__(self, outcome: Callable[[], Work[Run]]) -> None:
        super().__init__("the answer is stored, and another caller goes on with it")
        self.outcome = outcome  # gives the run once it has stopped, or else after a short wait


def store_answer(store: Connection, run_id: str, reply: Reply, terms: Terms) -> Run | InputError:
    """The job that closes a question with its answer, whoever drives the run. Gives the run, or why it is too late."""
    try:
        run = records.locked(store, run_id)
        question = open_question(run, reply.question.id, True, reply.answer.at or 0)
    except InputError as error:  # raised here, it would end the writes of every run
        return error
    assert question
    run.take_answer(question, reply.answer)
    run.take_terms(terms)
    records.save_answers(store, run)
    if run.is_answered:  # in case nobody goes on with it
        waits.wake_at(store, run.id, clock.timestamp())
    return run


def checked_answer(run: Run, answer: Any, name: str | None, now: float) -> tuple[Question | None, Any]:
    """The question that `name` means, and the answer as it takes it. Raises InputError."""
    from dsl2graph.core.questions import fit_answer

    if answer is None and not run.questions:  # null is an answer only where something was asked
        answer = NO_ANSWER
    question = open_question(run, name, answer is not NO_ANSWER, now)
    if not question:
        return None, NO_ANSWER
    try:
        return question, fit_answer(vars(question), answer)
    except Mismatch as mismatch:
        raise Unfit(f"step `{question.step}`", mismatch) from None


def open_question(run: Run, name: str | None, has_answer: bool, now: float) -> Question | None:
    """The question that an answer given at `now` is for, or None for a resume without one. Raises InputError."""
    if run.status in ("completed", "cancelled"):
        raise InputError(f"run {run.id} is {run.status}, so there is nothing to resume")
    if not has_answer:
        if run.status == "waiting" and not run.is_due(now):
            raise InputError(f"run {run.id} is waiting {_what_for(run)}")
        return None
    question = run.question(name)
    if question.has_expired(now):
        raise InputError(f"the question of step `{question.step}` expired at {_shown(question.deadline)}")
    return question


def login_name() -> str | None:
    """Who signs an answer for which nobody is named."""
    try:
        return getpass.getuser()
    except (KeyError, OSError, ImportError):  # as in a container whose user has no name
        return None


def _what_for(run: Run) -> str:
    if run.questions:
        return f"for an answer to: {run.questions[0].prompt}"
    if run.receivers:
        return f"for a delivery to `{run.receivers[0].hook}` with the key `{run.receivers[0].key}`"
    return f"until {_shown(run.wake_at)}"


def _shown(moment: float | None) -> str:
    return clock.as_text(moment or 0, clock.zone(None))
