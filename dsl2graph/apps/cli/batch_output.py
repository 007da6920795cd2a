"""A batch's OUT. It never replaces a file that the command reads, and no results are lost by writing it."""

import os
import shutil
import stat
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from dsl2graph.apps.cli.console import say
from dsl2graph.batches.result import Batch
from dsl2graph.batches.rows import rows_in
from dsl2graph.batches.scoring.labels import input_key
from dsl2graph.core.files import Unreadable, write_failure
from dsl2graph.errors import InputError
from dsl2graph.formats.tables import Unwritable, check_writable
from dsl2graph.runner import Runner


def check(out: str, sources: Mapping[str, str | None]) -> None:
    """Raises InputError unless a table can be written to OUT."""
    check_place(out, sources)
    try:
        check_writable(Path(out), out)
    except Unwritable as error:
        raise InputError(str(error)) from None


def check_place(out: str, sources: Mapping[str, str | None]) -> None:
    """Raises InputError unless OUT can be written, and is none of the files that the command reads.

    `sources` has those files, by what the command calls them.
    """
    target = Path(os.path.realpath(out))  # where the write would land
    for role, source in sources.items():
        with suppress(OSError):  # one of them does not exist
            if source and target.samefile(source):
                raise InputError(f"`{out}` is the same file as {role}, which would be lost; give -o another name")
    try:
        with suppress(FileNotFoundError):
            if not stat.S_ISREG(target.stat().st_mode):
                raise InputError(f"cannot write `{out}`: it is not a file")
        nearest_folder = next(folder for folder in target.parents if folder.exists())
        TemporaryFile(dir=nearest_folder).close()  # only trying shows that a file can be made there
    except OSError as error:
        raise InputError(f"cannot write `{out}`: {error.strerror}") from None


def write(batch: Batch, out: str, runner: Runner) -> str | None:
    """Writes the results to OUT, or failing that beside it. Gives the file that now holds them, if any does."""
    path = out
    while True:
        try:
            _keep_earlier(batch, Path(path), runner)
            batch.write(path)
            return path
        except InputError as error:  # JSONL holds what the other formats cannot, such as a very long cell
            say(f"error: {error}")
            if path.endswith(".jsonl"):
                return None
            path = _unused(Path(out).with_suffix(".jsonl"))
        except OSError as error:
            say(f"error: {write_failure(error, path)}")
            if path != out:
                return None
            path = _unused(Path(out))


def _keep_earlier(batch: Batch, out: Path, runner: Runner) -> None:
    """Copies OUT to a name beside it, and says so, if the batch would take results out of it. Raises OSError."""
    if out.exists() and _would_lose_results(batch, out, runner):
        copy = _unused(out.with_stem(f"{out.stem}-earlier"))
        shutil.copyfile(out, copy)
        say(f"{out} had results that this try does not, so it is kept as {copy}.")


def _would_lose_results(batch: Batch, out: Path, runner: Runner) -> bool:
    """Whether a row that is completed in OUT would be left with no result, or a real one with a simulated one."""
    has_gaps = bool(batch.counts.keys() - {"completed"})
    if not has_gaps and not batch.offline:
        return False

    def key(cells: Mapping[str, Any]) -> int:
        return hash(tuple(input_key(cells.get(column)) for column in batch.input_columns))

    completed = Counter(key(row.cells) for row in batch.results() if row.status == "completed")
    run_id = None  # any one shows whether they were simulated
    try:
        for row in rows_in(out):
            if row.cells.get(batch.own_columns["status"]) == "completed":
                completed[key(row.cells)] -= 1
                run_id = row.cells.get(batch.own_columns["run"])
        if batch.offline and run_id and not runner.get(str(run_id)).offline:
            return True
    except (Unreadable, InputError):  # it is damaged, or its runs are gone, so nothing shows that it may go
        return out.stat().st_size > 0
    return has_gaps and any(count < 0 for count in completed.values())


def _unused(path: Path) -> str:
    """A name that no file has: this one if it is free, or else as in `out-2.csv`."""
    candidate = path
    number = 1
    while os.path.lexists(candidate):
        number += 1
        candidate = path.with_stem(f"{path.stem}-{number}")
    return str(candidate)
