"""What a paused run waits for."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from langgraph.types import Interrupt

from dsl2graph.core import clock, limits
from dsl2graph.core.events import StepEvent
from dsl2graph.core.position import Position
from dsl2graph.core.values import to_data, to_text
from dsl2graph.graph.frame import OpenPasses
from dsl2graph.graph.pauses import WAKE_AT, is_timer
from dsl2graph.runs.run import Question, Run, Timer

_UNKNOWN = StepEvent("", "", "", "", [], [])  # a tool's own graph can ask several things at once


def pauses_in(
    interrupts: Iterable[Interrupt], history: list[StepEvent], run: Run
) -> tuple[list[Question], list[Timer]]:
    """In the order of their passes, which is not LangGraph's. `run` has those that were there before."""
    askers = {event.question: event for event in history}
    known: dict[str, Question | Timer] = {each.id: each for each in run.questions} | {t.id: t for t in run.timers}
    pauses = [known.get(each.id) or _pause(each, askers.get(each.id, _UNKNOWN)) for each in interrupts]
    pauses.sort(key=lambda each: (each.passes, each.step))
    return [each for each in pauses if isinstance(each, Question)], [each for each in pauses if isinstance(each, Timer)]


def _pause(interrupt: Interrupt, asker: StepEvent) -> Question | Timer:
    asked = to_data(interrupt.value, limits.WRAPPED_NESTING)
    if is_timer(asked):
        return Timer(interrupt.id, asker.step, asked[WAKE_AT], asker.passes)
    if not (isinstance(asked, dict) and {"prompt", "options", "schema"} <= set(asked)):  # a tool's own interrupt
        asked = {"prompt": to_text(asked), "options": None, "schema": {"description": "Any value."}}
    details = {}
    if "step" in asked:
        details = {name: asked[name] for name in ("to", "meanwhile", "error", "deadline", "notify") if name in asked}
        details["asked"] = clock.timestamp()
    fields = asked["prompt"], asked["options"], asked["schema"]
    return Question(interrupt.id, asker.step, *fields, asker.passes, **details)


def open_passes(run: Run, history: list[StepEvent], due: Collection[str]) -> dict[Position, OpenPasses]:
    """For each loop, the passes that still wait, and those that can go on. Nothing if one cannot be placed."""
    askers = {event.question: event for event in history if event.status == "waiting"}
    loops: defaultdict[Position, OpenPasses] = defaultdict(OpenPasses)
    ended = {*run.answers, *due}
    for pause_id in [*(each.id for each in run.questions), *(each.id for each in run.timers), *ended]:
        if pause_id not in askers:
            return {}
        position = askers[pause_id].position
        for depth, hop in enumerate(position):
            if hop.pass_index is not None:
                loop = loops[Position(position[:depth])]
                if pause_id in ended:
                    loop.answered.add(hop.pass_index)
                else:
                    loop.questions.setdefault(hop.pass_index, []).append(pause_id)
    return dict(loops)
