"""Which files simulated runs have made. A run that is simulated only for want of a model changes no others."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from dsl2graph.core.policy import LACKS_MODEL, SIMULATED
from dsl2graph.errors import CallError
from dsl2graph.tools.builtin.workspace import Workspace
from dsl2graph.tools.spec import run_setting
from dsl2graph.wording import say

FOLDER = "simulated"  # in the state folder: for each such file, how the last simulated run left it


@contextmanager
def sparing_real_files(workspace: Workspace, place: Path) -> Iterator[None]:
    """Goes around a write to a place. Raises CallError if a forgotten key would let it spoil a real file."""
    if not run_setting(SIMULATED):
        yield
        return
    from filelock import FileLock

    shown = workspace.shown(place)
    record = workspace.project.make_state_folder() / FOLDER / sha256(os.fsencode(shown)).hexdigest()
    record.parent.mkdir(exist_ok=True)
    with FileLock(record.with_suffix(".lock")).acquire(poll_interval=0.002):  # rows of a batch may append to one file
        is_simulated = not place.exists() or (record.exists() and record.read_text() == _stamp(place))
        if not is_simulated and run_setting(LACKS_MODEL):
            message = say(
                "no model is set, and simulated answers would change `{0}`; set OPENAI_API_KEY, or give --offline",
                shown,
            )
            raise CallError(message, "never", outcome="refused")
        try:
            yield
        finally:
            if is_simulated and place.exists():
                record.write_text(_stamp(place))


def _stamp(place: Path) -> str:
    """A text that changes when anybody writes to the file or replaces it."""
    facts = place.stat()
    return f"{facts.st_ino} {facts.st_size} {facts.st_mtime_ns}"
