"""What a paused run waits for."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import TypeVar

from langgraph.types import Interrupt

from dsl2graph.core import clock, limits
from dsl2graph.core.events import StepEvent
from dsl2graph.core.pauses import QuestionPause, ReceivePause, TimerPause, ToolPause, read_pause
from dsl2graph.core.position import Position
from dsl2graph.core.values import to_data
from dsl2graph.graph.frame import OpenPasses
from dsl2graph.runs.run import Question, Receiver, Run, Timer

_Pause = TypeVar("_Pause", Question, Timer, Receiver)

_UNKNOWN = StepEvent("", "", "", "", [], [])  # a tool's own graph can ask several things at once


def pauses_in(
    interrupts: Iterable[Interrupt], history: list[StepEvent], run: Run
) -> tuple[list[Question], list[Timer], list[Receiver]]:
    """What a graph's interrupts stand for. Those that `run` had already stay as they were."""
    askers = {event.question: event for event in history}
    known: dict[str, Question | Timer | Receiver] = {question.id: question for question in run.questions}
    known |= {timer.id: timer for timer in run.timers}
    known |= {receiver.id: receiver for receiver in run.receivers}
    pauses = [known.get(each.id) or new_pause(each, askers.get(each.id, _UNKNOWN)) for each in interrupts]
    questions = in_order(each for each in pauses if isinstance(each, Question))
    timers = in_order(each for each in pauses if isinstance(each, Timer))
    receivers = in_order(each for each in pauses if isinstance(each, Receiver))
    return questions, timers, receivers


def in_order(pauses: Iterable[_Pause]) -> list[_Pause]:
    """Pauses of one kind in the order of their passes, which is not LangGraph's."""
    return sorted(pauses, key=lambda each: (each.passes, each.step))


def new_pause(interrupt: Interrupt, asker: StepEvent) -> Question | Timer | Receiver:
    """An interrupt as a run shows it. `asker` is the event of the step that raised it."""
    pause = read_pause(to_data(interrupt.value, limits.WRAPPED_NESTING))
    match pause:
        case TimerPause():
            return Timer(interrupt.id, asker.step, pause.wake_at, asker.passes)
        case ReceivePause():
            return Receiver(interrupt.id, asker.step, pause.hook, pause.key, pause.since, pause.deadline, asker.passes)
        case ToolPause():
            prompt, options, schema = pause.as_shown()
            return Question(interrupt.id, asker.step, prompt, options, schema, asker.passes)
        case QuestionPause():
            return Question(
                interrupt.id,
                asker.step,
                pause.prompt,
                pause.options,
                pause.schema,
                asker.passes,
                to=pause.to,
                meanwhile=pause.meanwhile,
                error=pause.error,
                asked=clock.timestamp(),
                deadline=pause.deadline,
                notify=pause.notify or [],
                repeats=pause.repeats,
                files=pause.files or [],
            )


def open_passes(run: Run, history: list[StepEvent], due: Collection[str]) -> dict[Position, OpenPasses]:
    """For each loop, the passes that still wait, and those that can go on, being answered or `due`.

    It is empty if the history does not say where one of the pauses stands.
    """
    askers = {event.question: event for event in history if event.status == "waiting"}
    still_open = [question.id for question in run.questions] + [timer.id for timer in run.timers]
    still_open += [receiver.id for receiver in run.receivers]
    ended = {*run.answers, *due}
    loops: defaultdict[Position, OpenPasses] = defaultdict(OpenPasses)
    for pause_id in [*still_open, *ended]:
        if pause_id not in askers:
            return {}
        position = askers[pause_id].position
        for depth, hop in enumerate(position):
            if hop.pass_index is None:
                continue
            loop = loops[Position(position[:depth])]
            if pause_id in ended:
                loop.answered.add(hop.pass_index)
            else:
                loop.questions.setdefault(hop.pass_index, []).append(Interrupt(None, id=pause_id))
    return dict(loops)
