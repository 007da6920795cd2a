"""Files for a tool of the user's own, which knows only paths."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from dsl2graph.core.concurrency import call_briefly
from dsl2graph.core.opened_files import LONGEST_PATH, touched_files
from dsl2graph.core.run_files import current_writes
from dsl2graph.errors import CallError
from dsl2graph.tools import ToolSpec
from dsl2graph.tools.builtin.workspace import Workspace

CLOCK_TICK = 0.02  # seconds by which a file system's times may lag


async def run_with_files(spec: ToolSpec, workspace: Workspace, arguments: dict[str, Any]) -> Any:
    """Runs the tool with paths in place of references. The run keeps each file that the call has changed.

    Those are looked for among what it writes whole, and the paths in its arguments, its result and its code.
    """
    given = workspace.with_paths(arguments)
    if not current_writes():
        return await spec.run(given)
    began = time.time()
    named = [arguments, list(spec.source.files) if spec.source else []]
    before = await call_briefly(_stamps, named, workspace)
    with touched_files(spec.acts(arguments)) as touched:
        output = await spec.run(given)
    written = [Path(each) for each in touched.replaced.copy()]

    def keep_changed() -> None:
        for place, stamp in _stamps([named, output, written], workspace).items():
            has_changed = stamp != before[place] if place in before else stamp.time >= began - CLOCK_TICK
            if has_changed:
                with suppress(CallError, OSError):  # the call has had its effect; offering the file will say why not
                    workspace.keep_written(place, place)

    await call_briefly(keep_changed)
    return output


class _Stamp(NamedTuple):
    time: float
    size: int


def _stamps(value: Any, workspace: Workspace) -> dict[Path, _Stamp]:
    """The time and size of each file whose path is in the data."""
    stamps = {}
    for place in filter(None, map(workspace.file_at, set(_possible_paths(value)))):
        with suppress(OSError):
            status = place.stat()
            stamps[place] = _Stamp(status.st_mtime, status.st_size)
    return stamps


def _possible_paths(value: Any) -> Iterator[str]:
    if isinstance(value, list | tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _possible_paths(each)
    elif isinstance(value, Path) or (isinstance(value, str) and "." in value and len(value) <= LONGEST_PATH):
        yield str(value)
