"""A message that is sent again because its turn has failed. If that turn has acted, a new one would act again."""

from collections.abc import Mapping
from typing import Any

from dsl2graph.core import clock
from dsl2graph.core.chat import ATTACHMENTS, MESSAGE
from dsl2graph.core.dialogue import RETRY_SECONDS, has_broken_off
from dsl2graph.runs.chat.turn import Turn
from dsl2graph.runs.run import Run
from dsl2graph.runs.store import records, works
from dsl2graph.runs.store.connections import Connection
from dsl2graph.runs.store.parts import CHUNK, INPUTS, data_in


def turn_to_retry(store: Connection, turn: Turn, inputs: Mapping[str, Any]) -> Run | None:
    """The failed turn that a message with these inputs is to go on with, if there is one."""
    failed = records.runs_in(store, turn.key.id, ["failed"])
    for run in sorted(failed, key=lambda each: each.exchanges[-1].number, reverse=True):
        if _has_lately_broken_off(run) and works.has_acted(store, run) and _repeats(store, turn, run, inputs):
            return run
    return None


def _has_lately_broken_off(run: Run) -> bool:
    return run.failure is not None and has_broken_off(run.failure) and clock.timestamp() - run.updated < RETRY_SECONDS


def _repeats(store: Connection, turn: Turn, run: Run, inputs: Mapping[str, Any]) -> bool:
    """Whether the message is the one that began the run or, with none since, the last answer that it was given."""
    text = inputs[MESSAGE].strip()
    first = data_in(records.parts_of(store, run.id, [INPUTS, CHUNK]), INPUTS)
    if text == first[MESSAGE].strip() and {**inputs, MESSAGE: first[MESSAGE]} == first:
        return True
    answers = [each.message.strip() for each in run.exchanges[1:] if each.message is not None]
    is_last_answer = answers[-1:] == [text] and not inputs.get(ATTACHMENTS)
    return is_last_answer and not turn.has_gone_on_without(store, run)
