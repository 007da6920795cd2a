"""What the run of a batch's row stores for the row's later tries: its answers, and what its result rests on."""

import json
from collections.abc import Iterable

from dsl2graph.calls.effects.answers import StandingAnswers
from dsl2graph.calls.replay.digests import digest
from dsl2graph.core.answer import KeptAnswer
from dsl2graph.core.sources import Source
from dsl2graph.runs.store import works
from dsl2graph.runs.store.parts import SOURCE, Parts


class RowNotes:
    """Puts both among the run's parts, so they are stored with whatever it does next."""

    def __init__(self, run_id: str, work: str, answers: Iterable[KeptAnswer], parts: Parts) -> None:
        self._run_id = run_id
        self._work = work
        self._answers = {each.id: each for each in answers}
        self._parts = parts

    def standing_answers(self) -> StandingAnswers:
        """The row's answers, for one pass of the graph. A task that paused asks all its questions again in the next."""
        with self._parts.lock:
            return StandingAnswers(self._run_id, list(self._answers.values()), self._keep_answer)

    def keep_source(self, source: Source) -> None:
        """Stores a source, in place of what the run last saw of the same thing."""
        kind = "tool" if source.kind == "failed tool" else source.kind
        with self._parts.lock:
            name = digest([kind, source.name, source.pattern, source.is_inferred])
            self._parts.put(SOURCE, name, json.dumps(source).encode())

    def _keep_answer(self, answer: KeptAnswer) -> None:
        with self._parts.lock:
            self._answers[answer.id] = answer
            self._parts.include(works.answer_change(self._work, answer))
