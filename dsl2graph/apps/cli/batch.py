"""`dsl2graph batch`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from dsl2graph.apps.cli import batch_output, console
from dsl2graph.apps.cli.batch_summary import BatchSummary
from dsl2graph.apps.cli.console import say, show
from dsl2graph.apps.cli.files import save_rows_files
from dsl2graph.apps.cli.progress import BatchBar
from dsl2graph.apps.cli.rows import expected_of, rows_of
from dsl2graph.apps.cli.run import budget_of, inputs_of, prepared
from dsl2graph.apps.cli.signals import stopping_on_signals
from dsl2graph.apps.cli.stores import broker_flags
from dsl2graph.batches.job import BatchJob
from dsl2graph.batches.options import BatchOptions
from dsl2graph.batches.result import Batch
from dsl2graph.batches.scoring.scores import earlier_rows
from dsl2graph.core.concurrency import run_sync
from dsl2graph.core.values import BOOLEAN_WORDS
from dsl2graph.display.words import counted
from dsl2graph.errors import InputError
from dsl2graph.runner import Runner
from dsl2graph.workflow import Workflow

STOPPED_AT_ONCE = "Interrupted. The finished calls are kept, though not yet in {out}. To go on, {again}."


def batch_command(options: Namespace) -> int:
    expected = _expected(options)
    least_accuracy = _least_accuracy(options)
    files_read = {
        "ROWS": options.rows,
        "the workflow": options.file,
        "--inputs": options.inputs,
        "--compare": options.compare,
    }
    batch_output.check(options.output, files_read)
    found = prepared(options)
    if not found:
        return console.BAD_USAGE
    workflow, runner, flags = found
    flags += broker_flags(options)
    job = _job(options, workflow, runner)
    batch = job.batch
    for output, column in expected:
        batch.check_score(output, column)
    earlier = None if options.compare is None else earlier_rows(options.compare)

    kind = "dry batch" if batch.dry_run else "batch"
    say(f"{kind} of {workflow.id}: {counted(len(batch), 'row')} in {options.rows}")
    if batch.offline:
        say("The offline model answers, so the results are simulated.")
    again = "run the same command again"
    if options.fresh:
        again += " without --fresh"
        _confirm_repeats(run_sync(job.effects_to_repeat()), options)
    progress = BatchBar()
    written = None
    with stopping_on_signals(job.stop, STOPPED_AT_ONCE.format(out=options.output, again=again)) as heard:
        try:
            with progress.shown():
                run_sync(job.drive(progress))
        finally:
            if progress.latest:  # before that every row looks pending, and OUT may know better
                written = batch_output.write(batch, options.output, runner)

    if options.save:
        save_rows_files(batch, runner, options.save)
    summary = BatchSummary(batch, runner, progress.latest, written)
    summary.say(options, flags, again)
    scores = []
    if not heard.status:
        scores = [_show_score(batch, output, column, earlier) for output, column in expected]
    shortfalls = [each for score in scores for each in _shortfalls(score, least_accuracy, options)]
    sys.stdout.flush()  # so that the verdict comes last where both streams go to one place
    for shortfall in shortfalls:
        say(f"error: {shortfall}")
    if options.json:
        console.show_json(summary.as_data() | {"scores": scores})
    if heard.status:
        return heard.status
    if shortfalls or batch.stopped or _has_failures(batch) or written != options.output:
        return console.FAILED
    return console.WAITING if batch.counts.keys() & {"waiting", "running", "failed"} else console.DONE


def _has_failures(batch: Batch) -> bool:
    """Whether any row has failed, other than by coming to a question in a dry run."""
    if "failed" not in batch.counts:
        return False
    return any(row.status == "failed" and not (row.failure and row.failure.is_a_question) for row in batch.results())


def _confirm_repeats(count: int, options: Namespace) -> None:
    """Says how many side effects `--fresh` will repeat. Raises InputError unless a person agrees."""
    if not count:
        return
    say(f"--fresh will repeat {counted(count, 'side effect')} that earlier tries have made.")
    if options.yes:
        return
    if not console.is_interactive(options):
        raise InputError("nothing was run; to repeat them, add --yes")
    say("Repeat them? [y/N]")
    if not BOOLEAN_WORDS.get(sys.stdin.readline().strip().casefold()):
        raise InputError("nothing was run")


def _job(options: Namespace, workflow: Workflow, runner: Runner) -> BatchJob:
    """The batch that the command asks for, with its rows read and checked. Raises InputError."""
    for flag, number in {"--limit": options.limit, "--concurrency": options.concurrency}.items():
        if number is not None and number < 1:
            raise InputError(f"{flag} must be 1 or more, not {number}")
    chosen = BatchOptions(
        name=options.name or None,
        key=options.key,
        amend=options.amend,
        on_change=options.on_change,
        inputs=inputs_of(options, workflow),
        limit=options.limit,
        budget=budget_of(options),
        concurrency=options.concurrency,
        fresh=options.fresh,
        queue=options.queue,
        dry_run=True if options.expect and options.dry_run is None else options.dry_run,
    )
    return BatchJob(runner.launcher, workflow, rows_of(options), chosen)


def _expected(options: Namespace) -> list[tuple[str, str]]:
    """Reads each `--expect`, and checks the options that depend on it. Raises InputError."""
    for flag, value in {"--min-accuracy": options.min_accuracy, "--compare": options.compare}.items():
        if value is not None and not options.expect:
            raise InputError(f"{flag} needs something to score; add --expect OUTPUT=COLUMN")
    if options.fail_on_loss and options.compare is None:
        raise InputError("--fail-on-loss needs something to compare with; add --compare EARLIER")
    return expected_of(options)


def _least_accuracy(options: Namespace) -> float | None:
    """Reads `--min-accuracy`, as a share from 0 to 1. Raises InputError."""
    given = options.min_accuracy
    if given is None:
        return None
    with suppress(ValueError):
        share = float(f"{given[:-1].strip()}e-2" if given.endswith("%") else given)  # dividing could round it up
        if 0 <= share <= 1:
            return share
    raise InputError(f"--min-accuracy needs a share from 0 to 1, as in 0.9 or 90%, not `{given}`")


def _shortfalls(score: dict[str, Any], least_accuracy: float | None, options: Namespace) -> Iterator[str]:
    """Each way in which a score fails the command, in words."""
    subject = f"the accuracy of `{score['output']}`"
    caveat = ", since the rows that a fallback answered count as wrong" if score["fallbacks"]["rows"] else ""
    if least_accuracy is not None and score["own_accuracy"] < least_accuracy:
        yield f"{subject} is below --min-accuracy {options.min_accuracy}{caveat}"
    if options.fail_on_loss and not score["comparison"]["paired"]:
        yield f"{subject} cannot be compared with {options.compare}: no row is in both"
    elif options.fail_on_loss and score["comparison"]["significant_loss"]:
        yield f"{subject} has fallen since {options.compare} by more than chance{caveat}"


def _show_score(batch: Batch, output: str, column: str, earlier: list[dict[str, Any]] | None) -> dict[str, Any]:
    """Shows one output's score, with any comparison, and gives both as data."""
    score = batch.score(output, column)
    show("\n".join(["", *score.lines()]))
    if earlier is None:
        return score.as_data()
    comparison = score.compare(earlier)
    show("\n".join(["", *comparison.lines()]))
    return score.as_data() | {"comparison": comparison.as_data()}
