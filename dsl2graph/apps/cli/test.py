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
from dsl2graph.display.words import counted
from dsl2graph.errors import InputError, SetupError, WorkflowError
from dsl2graph.flow.steps import ERROR, FALSE, TIMEOUT, TRUE
from dsl2graph.language.folders import NOT_SEARCHED
from dsl2graph.scenarios.player import play
from dsl2graph.scenarios.reader import SUFFIXES, ScenarioFile, is_scenario_file, read_scenarios
from dsl2graph.scenarios.verdict import faults_of, unreached

HOW_TO_NAME = "those for NAME.yaml stand beside it, in NAME.test.yml"


def test_command(options: Namespace) -> int:
    paths = [path for given in options.paths or ["."] for path in matching(given)]
    files = list(dict.fromkeys(file for path in paths for file in _scenario_files(path)))
    if not files:
        raise InputError(f"there are no scenarios for {', '.join(f'`{path}`' for path in paths)}; {HOW_TO_NAME}")
    reports = []
    for file in files:
        try:
            env_file.load(os.path.dirname(file))
            reports.append(report := _report(read_scenarios(file, workspace=options.workspace, tools=options.tools)))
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


def _report(file: ScenarioFile) -> dict[str, Any]:
    flow, scenarios = file.workflow.flow, []
    outcomes = [play(file, scenario) for scenario in file.scenarios]
    for scenario, played in zip(file.scenarios, outcomes, strict=True):
        faults = [f"{file.source.where(fault.place)}: {fault.message}" for fault in faults_of(scenario, played, flow)]
        scenarios.append({"name": scenario.name, "passed": not faults, "faults": faults})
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
