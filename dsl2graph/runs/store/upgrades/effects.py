"""Formats 1 and 2 kept no record of side effects as such. This reads them from a run's history and stored results.

Only a process with the tools can tell which calls were side effects. So it is done when the run is next resumed or
reused, and not with the rest of the upgrade.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from dsl2graph.calls.effects.doubts import shown
from dsl2graph.calls.effects.effect import Effect, Outcome
from dsl2graph.calls.replay.digests import digest
from dsl2graph.core.events import StepEvent
from dsl2graph.flow.steps import ModelStep, Step, ToolStep
from dsl2graph.flow.walks import tools_of
from dsl2graph.runs.journal import outline_in, whole_history
from dsl2graph.runs.setup import Setup
from dsl2graph.runs.store import records
from dsl2graph.runs.store.connections import Connection
from dsl2graph.runs.store.parts import RECORD_KINDS, RESULT, SUCCESSOR, data_in
from dsl2graph.runs.store.upgrades.sentences import failure_in
from dsl2graph.tools import ToolRegistry


def effects_in_history(store: Connection, run_id: str, tools: ToolRegistry) -> list[Effect]:
    """The side effects that a run of an earlier format has made, may have made, or had inherited."""
    stored = records.parts_of(store, run_id, [*RECORD_KINDS, RESULT, SUCCESSOR])
    steps: defaultdict[str, list[Step]] = defaultdict(list)  # sub-workflows may use an id again
    for step in Setup.read(stored).flow.steps_run:
        steps[step.id].append(step)
    results = [data_in(stored, RESULT, name) for name in stored.get(RESULT, ())]
    reader = _Reader(run_id, tools, steps, [each for each in results if each.get("effect")])
    history = whole_history(outline_in(stored), stored, "running")
    effects = [*reader.of_history(history), *reader.of_other_results()]
    # An effect of no known tool may be any call, so a person is asked before each.
    effects += [Effect("", "", [], "", None, "sent", 0, later, "", "", "") for later in stored.get(SUCCESSOR, ())]
    return [replace(effect, id=f"{run_id} {number}") for number, effect in enumerate(effects)]


class _Reader:
    """Makes effects of one run's events, and then of the stored results that no event explains."""

    def __init__(
        self, run_id: str, tools: ToolRegistry, steps: dict[str, list[Step]], results: list[dict[str, Any]]
    ) -> None:
        self._run_id = run_id
        self._tools = tools
        self._steps = steps
        self._results: defaultdict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)
        for result in sorted(results, key=lambda each: each["turn"]):
            self._results[result["fingerprint"], result["at"]].append(result)

    def of_history(self, history: list[StepEvent]) -> Iterator[Effect]:
        latest = {event.key: event for event in history}  # a step's later try takes over from its earlier one
        for event in latest.values():
            if event.kind == ToolStep.kind and event.params is not None and event.status != "waiting":
                outcome = _outcome_of(event.status == "completed", event.error)
                for tool in self._tools_of(event.step, lambda step: isinstance(step, ToolStep)):
                    yield from self._of_call(event, tool, event.params, outcome, event.output)
            for call in event.tool_calls:
                if isinstance(call["arguments"], dict) and not self._is_agent(event.step, call["name"]):
                    outcome = _outcome_of(call["ok"], call.get("error"))
                    made = self._of_call(event, call["name"], call["arguments"], outcome, call.get("output"), call)
                    yield from (replace(each, by_agent=True) for each in made)
            was_cut_off = event.kind != ToolStep.kind and event.status in ("running", "stopped")
            for tool in self._tools_of(event.step, lambda step: isinstance(step, ModelStep)) if was_cut_off else ():
                if self._acts(tool, {}) and not self._is_agent(event.step, tool):  # it may have been calling this
                    yield Effect("", tool, [], "", None, "sent", event.start, self._run_id, event.step, event.key, "")

    def of_other_results(self) -> Iterator[Effect]:
        """Those of an agent that was killed, of an agent from Python, and of the runs that this one reused."""
        for result in (each for alike in self._results.values() for each in alike if not each.get("replaces")):
            names = self._tools_of(result["step"], lambda step: isinstance(step, ToolStep))
            yield Effect(
                id="",
                tool=names[0] if len(names) == 1 else "",
                digests=[],
                arguments="",
                key=None,
                outcome="finished",
                time=0,
                run="" if result.get("spare") else self._run_id,
                step=result["step"],
                at=result["at"],
                task=result["task"],
                by_agent=not names,
                output=result.get("output"),
                file=result.get("file"),
                fingerprints=[result["fingerprint"]],
            )

    def _of_call(
        self,
        event: StepEvent,
        tool: str,
        arguments: dict[str, Any],
        outcome: Outcome,
        output: Any,
        agents_call: dict[str, Any] | None = None,
    ) -> Iterator[Effect]:
        """The effect of one call, unless it was harmless."""
        specialist = agents_call.get("agent") if agents_call else None
        results = self._results[digest([event.step, specialist, "tool", tool, arguments]), event.key]
        task = ""
        if results and outcome in ("finished", "sent"):  # a kill can come between a result and its event
            result = results.pop(0)
            outcome, output, task = "finished", result.get("output"), result["task"]
        spec = self._tools.get(tool)
        write = spec.writes(arguments) if spec else None
        if self._acts(tool, arguments) and not (write and write.replaces):
            yield Effect(
                id="",
                tool=tool,
                digests=[digest([tool, arguments])],
                arguments=shown(arguments),
                key=None,
                outcome=outcome,
                time=event.start,
                run=self._run_id,
                step=event.step,
                at=event.key,
                task=task,
                output=output,
                file=write.path if write else None,
            )

    def _acts(self, tool: str, arguments: dict[str, Any]) -> bool:
        """Whether such a call is a side effect. That of a tool which has gone may have been."""
        spec = self._tools.get(tool)
        return spec is None or spec.acts(arguments)

    def _tools_of(self, step_id: str, is_wanted: Callable[[Step], bool]) -> list[str]:
        return sorted({name for step in self._steps[step_id] if is_wanted(step) for name in tools_of(step)})

    def _is_agent(self, step_id: str, name: str) -> bool:
        return any(isinstance(step, ModelStep) and name in step.helpers for step in self._steps[step_id])


def _outcome_of(has_finished: bool, error: str | None) -> Outcome:
    if has_finished:
        return "finished"
    failure = failure_in(error)
    if not failure:
        return "sent"
    outcomes: dict[str, Outcome] = {"timed_out": "timed out", "refused": "refused"}
    return outcomes.get(failure.kind, "failed")
