"""`dsl2graph send`."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from dsl2graph.apps.cli import console
from dsl2graph.apps.cli.console import say
from dsl2graph.apps.cli.due import TAKEN_UP_LATER, Sweep
from dsl2graph.apps.cli.signals import stopping_on_signals
from dsl2graph.apps.cli.stores import runner_for, stores_below
from dsl2graph.core.concurrency import run_sync
from dsl2graph.core.files import read_text
from dsl2graph.core.limits import FILE_BYTES
from dsl2graph.core.values import exact_decimal
from dsl2graph.errors import InputError
from dsl2graph.runner import Runner
from dsl2graph.runs.timers.waker import Waker

NOBODY_WAITS = "No run is waiting for it just now, so it is kept for seven days."
IS_A_REPEAT = "This has been sent before, and counts once. To send it as a new one, give it another --id."


def send_command(options: Namespace) -> int:
    data = _data_of(options)
    runner = runner_for(options, options.database, options.workspace)
    _refuse_to_guess(options, runner)
    delivery = runner.deliver(options.hook, options.key, data, id=options.id)
    if delivery.is_repeat:
        say(IS_A_REPEAT)
    else:
        say("Delivered." if delivery.due else f"Stored. {NOBODY_WAITS}")
    sweep = Sweep(options)
    waker = Waker(runner.launcher)
    with stopping_on_signals(sweep.supervisor.stop, TAKEN_UP_LATER) as heard:
        run_sync(waker.wake_each(delivery.due, sweep.supervisor))
    if options.json:
        runs = [run.summary() | {"outputs": run.outputs} for run in sweep.runs]
        console.show_json({"is_repeat": delivery.is_repeat, "runs": runs})
    if heard.status:
        say(TAKEN_UP_LATER)
    has_failed = bool(waker.problems) or any(run.status == "failed" for run in sweep.runs)
    return heard.status or (console.FAILED if has_failed else console.DONE)


def _refuse_to_guess(options: Namespace, runner: Runner) -> None:
    """Raises InputError if there is no store here but one below, since no run would ever look in a new one."""
    below = None if runner.archive.store.exists else next(stores_below(options), None)
    if below:
        raise InputError(f"no runs are kept here; name the project, as in --workspace {Path(below).parent.parent}")


def _data_of(options: Namespace) -> Any:
    """The JSON of the argument, or of the file that it names with `@`. Raises InputError."""
    text: str = options.data
    try:
        content = read_text(Path(text[1:]), FILE_BYTES) if text.startswith("@") else text
        return json.loads(content, parse_float=exact_decimal)
    except (json.JSONDecodeError, RecursionError) as error:
        hint = "if your shell drops the quotes, put it in a file and give @FILE"
        raise InputError(f"DATA is not JSON ({error}); {hint}") from None
