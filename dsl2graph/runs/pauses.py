"""What a paused run waits for."""

from collections import defaultdict
from collections.abc import Iterable

from langgraph.types import Interrupt

from dsl2graph.core import limits
from dsl2graph.core.events import StepEvent
from dsl2graph.core.position import Position
from dsl2graph.core.values import to_data, to_text
from dsl2graph.graph.frame import OpenPasses
from dsl2graph.runs.run import Question, Run

_UNKNOWN = StepEvent("", "", "", "", [], [])  # a tool's own graph can ask several things at once


def questions_in(interrupts: Iterable[Interrupt], history: list[StepEvent], known: list[Question]) -> list[Question]:
    """In the order of the passes that ask them, which is not LangGraph's."""
    askers, by_id = {event.question: event for event in history}, {each.id: each for each in known}
    questions = [by_id.get(each.id) or _question(each, askers.get(each.id, _UNKNOWN)) for each in interrupts]
    return sorted(questions, key=lambda each: (each.passes, each.step))


def _question(interrupt: Interrupt, asker: StepEvent) -> Question:
    asked = to_data(interrupt.value, limits.WRAPPED_NESTING)
    if not (isinstance(asked, dict) and {"prompt", "options", "schema"} <= set(asked)):  # a tool's own interrupt
        asked = {"prompt": to_text(asked), "options": None, "schema": {"description": "Any value."}}
    details = {name: asked[name] for name in ("to", "meanwhile", "error") if name in asked}
    fields = asked["prompt"], asked["options"], asked["schema"]
    return Question(interrupt.id, asker.step, *fields, asker.passes, **details)


def open_passes(run: Run, history: list[StepEvent]) -> dict[Position, OpenPasses]:
    """For each loop, the passes that the run's questions and new answers stand in. Nothing if one cannot be placed."""
    askers = {event.question: event for event in history if event.status == "waiting"}
    loops: defaultdict[Position, OpenPasses] = defaultdict(OpenPasses)
    for question_id in [*(each.id for each in run.questions), *run.answers]:
        if question_id not in askers:
            return {}
        position = askers[question_id].position
        for depth, hop in enumerate(position):
            if hop.pass_index is not None:
                loop = loops[Position(position[:depth])]
                if question_id in run.answers:
                    loop.answered.add(hop.pass_index)
                else:
                    loop.questions.setdefault(hop.pass_index, []).append(question_id)
    return dict(loops)
