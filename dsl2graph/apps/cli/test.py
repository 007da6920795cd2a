"""`dsl2graph test`."""

import os
import textwrap
from argparse import Namespace
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from dsl2graph.apps.cli import console, env_file
from dsl2graph.apps.cli.console import matching, say, show
from dsl2graph.apps.cli.signals import stopping_on_signals
from dsl2graph.display.words import counted, spending
from dsl2graph.errors import InputError, SetupError, WorkflowError
from dsl2graph.flow.steps import ERROR, FALSE, TIMEOUT, TRUE
from dsl2graph.language.folders import NOT_SEARCHED
from dsl2graph.models import Models
from dsl2graph.scenarios.player import play
from dsl2graph.scenarios.reader import SUFFIXES, ScenarioFile, is_scenario_file, read_scenarios
from dsl2graph.scenarios.recorder import RECORD_AGAIN, Recorder
from dsl2graph.scenarios.verdict import faults_of, unreached

HOW_TO_NAME = "those for NAME.yaml stand beside it, in NAME.test.yml"


def test_command(options: Namespace) -> int:
    if options.model is not None and not (options.record and options.model.strip()):
        raise InputError("--model takes the name of the model that --record asks; without --record, none is asked")
    paths = [path for given in options.paths or ["."] for path in matching(given)]
    files = list(dict.fromkeys(file for path in paths for file in _scenario_files(path)))
    if not files:
        raise InputError(f"there are no scenarios for {', '.join(f'`{path}`' for path in paths)}; {HOW_TO_NAME}")
    reports = []
    for file in files:
        try:
            env_file.load(os.path.dirname(file))
            read = read_scenarios(file, workspace=options.workspace, tools=options.tools)
            report = _record(read, options.model) if options.record else _report(read, Recorder.if_recorded(read))
            reports.append(report)
        except (WorkflowError, SetupError) as error:
            say(f"{error}\n" if isinstance(error, WorkflowError) else f"{file}: error: {error}\n")
            continue
        if not options.json:
            _show(report)
    results = [scenario["passed"] for report in reports for scenario in report["scenarios"]]
    if options.json:
        console.show_json(reports)
    else:
        unread = f"; {counted(len(files) - len(reports), 'file')} could not be run" * (len(reports) < len(files))
        show(f"{sum(results)} of {counted(len(results), 'scenario')} passed{unread}.")
    if len(reports) < len(files):
        return console.BAD_USAGE
    has_gaps = any(report["unreached_steps"] or report["unreached_arms"] for report in reports)
    return console.DONE if all(results) and not (options.strict and has_gaps) else console.FAILED


def _scenario_files(path: str) -> Iterator[str]:
    """A path is a scenario file, its workflow, or a folder to search."""
    if not os.path.exists(path):
        raise InputError(f"there is no file or folder `{path}`")
    if os.path.isdir(path):
        for folder, inner, names in os.walk(path):
            inner[:] = sorted(name for name in inner if not name.startswith(".") and name not in NOT_SEARCHED)
            yield from (str(Path(folder, name)) for name in sorted(names) if is_scenario_file(name))
    elif is_scenario_file(path):
        yield str(Path(path))
    else:
        yield from (str(file) for suffix in SUFFIXES if (file := Path(path).with_suffix(suffix)).is_file())


def _record(file: ScenarioFile, model: str | None) -> dict[str, Any]:
    recorder = Recorder(file, Models.of(file.project, model))
    try:
        with stopping_on_signals(recorder.stop):
            return _report(file, recorder) | {"usage": recorder.usage.as_data()}
    finally:
        if os.path.exists(recorder.path) or recorder.usage.calls:
            rest = f"{counted(recorder.reused, 'answer')} reused, {recorder.dropped:,} dropped"
            say(f"{recorder.path}: {spending(recorder.usage.as_data(), False, ())}; {rest}")


def _report(file: ScenarioFile, recorder: Recorder | None) -> dict[str, Any]:
    flow, scenarios, outcomes = file.workflow.flow, [], []
    for scenario in file.scenarios:
        if recorder:
            recorder.begin(scenario)
        outcomes.append(played := play(file, scenario, recorder))
        found = faults_of(scenario, played, flow) + (recorder.end(scenario, played) if recorder else [])
        faults = [f"{file.source.where(fault.place)}: {fault.message}" for fault in found]
        scenarios.append({"name": scenario.name, "passed": not faults, "faults": faults})
    if recorder:
        recorder.finish()
        stray = f"{recorder.path}: this scenario is recorded, but is no longer in its file; {RECORD_AGAIN}"
        scenarios += [{"name": name, "passed": False, "faults": [stray]} for name in recorder.strays]
    steps, arms = unreached(flow, chain.from_iterable(outcomes))
    return {
        "file": file.source.file,
        "scenarios": scenarios,
        "unreached_steps": steps,
        "unreached_arms": [{"step": step, "arm": arm} for step, arm in arms],
    }


def _show(report: dict[str, Any]) -> None:
    show(report["file"])
    for scenario in report["scenarios"]:
        show(f"  {'ok    ' if scenario['passed'] else 'FAILED'} {scenario['name']}")
        for fault in scenario["faults"]:
            show(textwrap.indent(fault, "    "))
    steps = [f"`{step}`" for step in report["unreached_steps"]]
    arms = [f"`{_as_written(each['arm'])}` of `{each['step']}`" for each in report["unreached_arms"]]
    gaps = [f"  {kind} not reached: {', '.join(names)}" for kind, names in [("Steps", steps), ("Arms", arms)] if names]
    show("\n".join(gaps or ["  Every step and arm is reached."]) + "\n")


def _as_written(label: str) -> str:
    return f"on_{label}" if label in (TRUE, FALSE, ERROR, TIMEOUT) else label
