"""`dsl2graph run` and `resume`."""

import os
import shlex
import subprocess
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

from dsl2graph.cli import console
from dsl2graph.cli.asking import ask
from dsl2graph.cli.console import say
from dsl2graph.cli.progress import Progress
from dsl2graph.display.words import expected, label
from dsl2graph.errors import InputError
from dsl2graph.inputs import read_inputs
from dsl2graph.runs import Run, Runner
from dsl2graph.runs.runner import NO_ANSWER
from dsl2graph.workflow import check, read

STATUSES = {"completed": console.DONE, "waiting": console.WAITING}
QUESTIONS_SHOWN = 10


def run_command(options: Namespace) -> int:
    workflow = read(options.file)
    project = workflow.project(workspace=options.workspace, database=options.database, tools=options.tools)
    problems = check(workflow, project=project)
    for problem in problems:
        say(str(problem))
    if any(problem.severity == "error" for problem in problems):
        return console.BAD_USAGE
    inputs = read_inputs(options.inputs, workflow.inputs) if options.inputs else {}
    for given in options.input:
        name, equals, value = given.partition("=")
        if not equals:
            raise InputError(f"an input is given as NAME=VALUE, and `{given}` has no `=`")
        inputs[name.strip()] = value
    runner = _runner(options, project.database, project.workspace)
    return _follow(options, runner, partial(runner.start, workflow, inputs))


def resume_command(options: Namespace) -> int:
    runner = _runner(options, options.database, options.workspace)
    if options.answer is None and (run := runner.get(options.run)).status == "waiting":
        return _follow(options, runner, lambda **_: run)
    answer = NO_ANSWER if options.answer is None else options.answer
    return _follow(options, runner, partial(runner.resume, options.run, answer, options.question))


def _runner(options: Namespace, database: str | None, workspace: str | Path | None) -> Runner:
    model, modules = console.model_of(options), options.tools or ()
    return Runner(database, model, workspace=workspace, tool_modules=modules, broker=options.broker)


def _follow(options: Namespace, runner: Runner, go: Callable[..., Run]) -> int:
    """Drive a run, and at a terminal ask its questions, until it ends or nobody answers."""
    started: list[Run] = []

    def announce(run: Run) -> None:
        if not started:
            say(f"run {run.id} of {run.workflow}")
        started.append(run)

    while True:
        try:
            with Progress().shown() as progress:
                run = go(on_step=progress, on_start=announce)
        except KeyboardInterrupt:
            say(f"\nInterrupted. To go on: {resume_line(runner, started[0])}" if started else "")
            raise
        if run.status != "waiting" or not console.is_interactive(options):
            break
        question = run.questions[0]
        try:
            go = partial(runner.resume, run.id, ask(vars(question)), question.id)
        except (EOFError, KeyboardInterrupt):
            break
    _report(options, runner, run)
    return STATUSES.get(run.status, console.FAILED)


def _report(options: Namespace, runner: Runner, run: Run) -> None:
    if options.json:
        console.show_json(run.summary() | {"outputs": run.outputs})
    elif run.outputs is not None:
        console.show_values(run.outputs)
    if run.status == "failed":
        say(f"\nerror: {run.error}\nTo try again from there: {resume_line(runner, run)}")
    elif run.status == "cancelled":
        say("\nThe run was cancelled.")
    elif run.status == "waiting":
        for question in run.questions[:QUESTIONS_SHOWN]:
            command = resume_line(runner, run, "--question", question.id[:8], "--answer", "ANSWER")
            say(f"\n{label(question)} asks: {question.prompt}\n  ({expected(vars(question))})\n  {command}")
        if more := run.questions[QUESTIONS_SHOWN:]:
            say(f"\n{len(more)} more questions are open; `dsl2graph runs` lists them.")


def resume_line(runner: Runner, run: Run, *more: str) -> str:
    """The command that resumes a run from this directory."""
    where = [] if runner.database == Runner().database else ["--database", runner.database]
    words = ["dsl2graph", "resume", run.id, *where, *more]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
