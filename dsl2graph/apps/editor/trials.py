"""Trying the workflow from the page. A run goes on in a thread of its own, and the page asks how it stands."""

import os
import threading
from collections.abc import Collection
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

from dsl2graph.calls import simulated
from dsl2graph.checks import Available
from dsl2graph.core.events import StepEvent
from dsl2graph.core.settings import Project
from dsl2graph.display.diagram import diagram_of
from dsl2graph.display.graphviz import to_svg
from dsl2graph.display.words import time_taken
from dsl2graph.errors import InputError, SetupError, describe
from dsl2graph.flow.steps import Flow, ModelStep, tools_of
from dsl2graph.models import Models
from dsl2graph.models.selection import OFFLINE
from dsl2graph.runs import Runner
from dsl2graph.runs.answers import NO_ANSWER
from dsl2graph.runs.live import LiveRun
from dsl2graph.tools import ToolRegistry
from dsl2graph.workflow import read_text

RUNS_LISTED = 30  # besides those that wait
EVENTS_SHOWN = 500


class Trials:
    """`model` is the one named on the command line."""

    def __init__(self, path: Path, project: Project, tools: ToolRegistry, model: str | None) -> None:
        self.path, self.project, self.tools, self.model = path, project, tools, model
        self._threads: dict[LiveRun, threading.Thread] = {}

    def offer(self, text: str) -> dict[str, Any]:
        """What a run of this text would need and do, and the workflow's runs so far."""
        workflow = read_text(text, self.path)
        flow, problems = workflow.files[0].flow, workflow.diagnostics(Available(self.tools))
        if not flow:
            return {"can_run": False, "runs": []}
        runner = self._runner()
        runs = {run.id: run for run in [*runner.list(None, flow.id, RUNS_LISTED), *runner.list("waiting", flow.id)]}
        return {
            "can_run": not any(each.severity == "error" for each in problems),
            "runs": [run.summary() for run in runs.values()],
            "inputs": flow.inputs,
            "uses_model": bool(_model_steps(flow)),
            "no_real_model": self._no_real_model(flow),
            "acting": self._acting(flow),
        }

    def start(self, text: str, inputs: dict[str, Any], offline: bool, allowed: list[str]) -> str:
        """`allowed` names the tools with side effects that the person has agreed to give simulated answers."""
        workflow = read_text(text, self.path)
        if _model_steps(flow := workflow.flow):
            if not offline and (reason := self._no_real_model(flow)):
                raise InputError(reason)
            if offline and (unannounced := self._acting(flow, allowed)):
                names = ", ".join(f"`{name}`" for name in unannounced)
                raise InputError(f"Made-up answers could drive {names} for real. Tick the box to allow that.")
        return self._in_background(self._runner(OFFLINE if offline else self.model).begin(workflow, inputs))

    def resume(self, run: str, answer: Any = NO_ANSWER, question: str | None = None) -> str:
        return self._in_background(self._runner().reopen(run, answer, question))

    def cancel(self, run: str) -> None:
        self._runner().cancel(run)

    def stop_all(self) -> None:
        for live in list(self._threads):
            live.stop()

    def wait_for_all(self) -> None:
        for thread in list(self._threads.values()):
            thread.join()

    def report(self, run_id: str, seen: str = "") -> dict[str, Any]:
        """How a run stands. If its stamp is the one `seen`, nothing else is sent."""
        runner = self._runner()
        if live := runner.under_way(run_id):
            stamp, run = f"live {id(live)} {live.changes}", live.snapshot()
            summary: dict[str, Any] = run.summary() | {
                "status": "running",
                "outputs": None,
                "questions": [],
                "timers": [],
            }
        else:
            run = runner.get(run_id)
            stamp, summary = f"{run.status} {run.updated} {len(run.history)}", run.summary() | {"outputs": run.outputs}
        if stamp == seen:
            return {"stamp": stamp}
        flow, history = run.details.flow, run.history
        return summary | {
            "stamp": stamp,
            "error": run.error and run.error.removeprefix(f"{self.path.parent}{os.sep}"),
            "acting": self._acting(flow) if run.offline else [],
            "svg": to_svg(diagram_of(flow, history)),
            "events": [
                vars(each) | {"time": time_taken(each.duration)} for each in _pass_by_pass(history)[-EVENTS_SHOWN:]
            ],
            "events_left_out": max(0, len(history) - EVENTS_SHOWN),
        }

    def _runner(self, model: str | None = None) -> Runner:
        project = self.project
        return Runner(
            project.database, model, workspace=project.workspace, tool_modules=project.tools, broker=project.broker
        )

    def _in_background(self, live: LiveRun) -> str:
        def drive() -> None:
            with suppress(Exception):  # the run's own record has it
                live.drive()
            del self._threads[live]

        self._threads[live] = thread = threading.Thread(target=drive, daemon=True)
        thread.start()
        return live.run.id

    def _no_real_model(self, flow: Flow) -> str | None:
        models = Models.of(self.project, self.model)
        try:
            used = [
                models.get(agent.model) for step in _model_steps(flow) for agent in [step.agent, *step.helpers.values()]
            ]
        except SetupError as error:
            return describe(error)
        if any(model.simulated for model in used):
            return "No model is set. To use one, start the editor with OPENAI_API_KEY or --model."
        return None

    def _acting(self, flow: Flow, allowed: Collection[str] = ()) -> list[str]:
        """The tools that a run can call, and that simulated answers may not drive unless the person agrees."""
        names = {name for each in flow.all_flows for step in each.body.all_steps for name in tools_of(step)}
        return simulated.barred([spec for spec in self.tools if spec.name in names], simulated.to_named(allowed))


def _pass_by_pass(history: list[StepEvent]) -> list[StepEvent]:
    """In the order that they started, except that passes which ran together are told one after another."""
    stretches = groupby(sorted(history, key=lambda each: each.start), lambda each: each.passes and each.blocks[:1])
    return [each for _, stretch in stretches for each in sorted(stretch, key=lambda each: each.passes[:1])]


def _model_steps(flow: Flow) -> list[ModelStep]:
    return [step for each in flow.all_flows for step in each.body.all_steps if isinstance(step, ModelStep)]
