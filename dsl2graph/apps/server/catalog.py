"""The workflows that a server offers. An edit is picked up once it checks clean; until then the old version serves."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dsl2graph.errors import SetupError, WorkflowError, printable
from dsl2graph.language.folders import workflow_files
from dsl2graph.workflow import Workflow, read

Stamps = dict[str, tuple[int, int] | None]  # by file, its time of change and its size


@dataclass(frozen=True)
class _File:
    stamps: Stamps  # of all that went into the latest try
    workflow: Workflow | None  # the last version that was good


class Catalog:
    """`check` raises for a workflow that could not run. At the start, so does this."""

    def __init__(self, paths: Sequence[Path], check: Callable[[Workflow], Any]) -> None:
        self._paths, self._check = paths, check
        self._files: dict[Path, _File] = {}
        self.by_id: dict[str, Workflow] = {}
        for path in paths:
            if not path.exists():
                raise SetupError(f"there is no file or folder `{path}`")
        for problem in self._read():
            raise problem
        if paths and not self.by_id:
            raise SetupError(f"there is no workflow in {', '.join(f'`{path}`' for path in paths)}")

    def refresh(self) -> None:
        for problem in self._read():
            logging.getLogger("dsl2graph").warning("An edit is not picked up:\n%s", printable(str(problem)))

    def _read(self) -> list[Exception]:
        problems: list[Exception] = []
        files: dict[Path, _File] = {}
        owners = {file.workflow.id: path for path, file in self._files.items() if file.workflow and path.exists()}
        for path in dict.fromkeys(self._found()):
            known = self._files.get(path)
            if known and _stamps(known.stamps) == known.stamps:
                files[path] = known
                continue
            stamps, workflow = _stamps([str(path), *(known.stamps if known else ())]), read(path)
            try:
                workflow.require_valid()
                stamps = _stamps(workflow.texts()) | stamps
                if (other := owners.setdefault(workflow.id, path)) != path:
                    stamps |= _stamps([str(other)])
                    raise SetupError(f"`{path}` and `{other}` both have the id `{workflow.id}`")
                self._check(workflow)
                files[path] = _File(stamps, workflow)
            except (WorkflowError, SetupError) as problem:
                problems.append(problem)
                named = [each.file for each in getattr(problem, "diagnostics", ())]
                files[path] = _File(_stamps([*named, str(path.parent)]) | stamps, known.workflow if known else None)
        self._files = files
        self.by_id = {file.workflow.id: file.workflow for file in files.values() if file.workflow}
        return problems

    def _found(self) -> Iterator[Path]:
        for path in self._paths:
            yield from workflow_files(path) if path.is_dir() else [path]
        # A file that is half written may not look like a workflow for a moment.
        yield from (path for path in self._files if path.exists())


def _stamps(files: Iterable[str]) -> Stamps:
    return {file: _stamp(file) for file in files}


def _stamp(file: str) -> tuple[int, int] | None:
    try:
        facts = os.stat(file)
    except OSError:
        return None
    return facts.st_mtime_ns, facts.st_size
