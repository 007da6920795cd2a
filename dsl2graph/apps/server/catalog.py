"""The workflows that a server offers. An edit is picked up once it checks clean; until then the old version serves."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dsl2graph.errors import SetupError, WorkflowError, printable
from dsl2graph.flow.build import SUFFIXES
from dsl2graph.language.folders import workflow_files
from dsl2graph.tools.builtin.workspace import SERVERS
from dsl2graph.workflow import Workflow, read

Stamps = dict[str, tuple[int, int] | None]  # by file, its time of change and its size

RETRY_SECONDS = 3.0  # what mends a file may be anywhere: in the settings, a tool's module or a new prompt file
FOR_RUNS = {"output", "data"}  # what runs write in these folders may have come from a caller, so it is never served


@dataclass(frozen=True)
class _File:
    stamps: Stamps  # of all that went into the latest try
    workflow: Workflow | None  # the last version that was good
    problem: Exception | None = None  # of the latest try


class Catalog:
    """`check` raises for a workflow that could not run. At the start, so does this."""

    def __init__(self, paths: Sequence[Path], check: Callable[[Workflow], Any]) -> None:
        self._paths, self._check = paths, check
        self._files: dict[Path, _File] = {}
        self._next_retry = 0.0
        self.by_id: dict[str, Workflow] = {}
        for path in paths:
            if not path.exists():
                raise SetupError(f"there is no file or folder `{path}`")
        for problem in self._read():
            raise problem
        SERVERS.add(self)
        if paths and not self.by_id:
            raise SetupError(f"there is no workflow in {', '.join(f'`{path}`' for path in paths)}")

    def refresh(self) -> None:
        for problem in self._read():
            logging.getLogger("dsl2graph").warning("An edit is not picked up:\n%s", printable(str(problem)))

    def serves(self, place: Path) -> bool:
        """Whether a file at this place is part of a workflow here, or could be taken for one."""
        known = [file for each in self._files.values() for file in each.stamps]
        if _key(place) in map(_key, known):
            return True
        inside = [_key(place).relative_to(_key(path)) for path in self._paths if _key(place).is_relative_to(_key(path))]
        return place.suffix.lower() in SUFFIXES and not all(map(_is_for_runs, inside))

    def _read(self) -> list[Exception]:
        """The problems that are new."""
        before = self._files
        if is_retry := time.monotonic() >= self._next_retry:  # all at once, so that two files can swap their ids
            self._next_retry = time.monotonic() + RETRY_SECONDS
        files = {path: self._current(path, is_retry) for path in dict.fromkeys(self._found())}
        served = {path: file.workflow for path, file in before.items() if file.workflow}
        while clash := _clash(files, served):
            path, problem = clash
            files[path] = replace(files[path], workflow=served.get(path), problem=problem)
        self._files = files
        self.by_id = {file.workflow.id: file.workflow for file in files.values() if file.workflow}
        told = {str(file.problem) for file in before.values()}
        return [file.problem for file in files.values() if file.problem and str(file.problem) not in told]

    def _current(self, path: Path, is_retry: bool) -> _File:
        known = self._files.get(path)
        if known and _stamps(known.stamps) == known.stamps and not (known.problem and is_retry):
            return known
        stamps, workflow = _stamps([str(path), *(known.stamps if known else ())]), read(path)
        try:
            workflow.require_valid()
            stamps = _stamps(workflow.texts()) | stamps
            self._check(workflow)
        except (WorkflowError, SetupError) as problem:
            return _File(stamps, known.workflow if known else None, problem)
        return _File(stamps, workflow)

    def _found(self) -> Iterator[Path]:
        for path in self._paths:
            if path.is_dir():
                yield from (each for each in workflow_files(path) if not _is_for_runs(each.relative_to(path)))
            else:
                yield path
        # A file that is half written may not look like a workflow for a moment.
        yield from (path for path in self._files if path.exists())


def _clash(files: dict[Path, _File], served: dict[Path, Workflow]) -> tuple[Path, SetupError] | None:
    """A file that wants the id of another. One that has been serving under an id keeps it."""
    ids = {path: file.workflow.id for path, file in files.items() if file.workflow}
    owners = {each: path for path, each in ids.items() if path in served and served[path].id == each}
    for path, each in ids.items():
        if (other := owners.setdefault(each, path)) != path:
            return path, SetupError(f"`{path}` and `{other}` both have the id `{each}`")
    return None


def _is_for_runs(inside: Path) -> bool:
    return not FOR_RUNS.isdisjoint(part.casefold() for part in inside.parts)


def _key(path: str | Path) -> Path:
    """Some file systems ignore letter case."""
    return Path(os.path.realpath(path).casefold())


def _stamps(files: Iterable[str]) -> Stamps:
    return {file: _stamp(file) for file in files}


def _stamp(file: str) -> tuple[int, int] | None:
    try:
        facts = os.stat(file)
    except OSError:
        return None
    return facts.st_mtime_ns, facts.st_size
