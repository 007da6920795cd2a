"""A run's contents: named pieces of bytes, each of a kind.

setup, inputs, outputs        one of each
event, bulk                   its history; an event's large fields stand apart, so that a resume need not read them
file, file piece              the copy of a file that it was given or has made; see `files.py`
scripts                       a dry run's scenario file, for a machine that lacks it
source                        for a batch's row, a file that it read or a tool that it used
successor                     for a run of format 2, a later one that may have reused it
chunk                         the pieces of any large part
result, balance               what a later run may reuse, and what holds the budget; see `runs/accounts.py`
checkpoint, writes, ...       what a resume needs; see `saver.py`
"""

import json
import threading
from collections import defaultdict
from functools import partial
from typing import Any

from dsl2graph.core.copies import FileCopy
from dsl2graph.runs.store.chunks import Packer, unpacked
from dsl2graph.runs.store.records import Changes, Stored, file_changes

SETUP = "setup"
INPUTS = "inputs"
OUTPUTS = "outputs"
EVENT = "event"
BULK = "bulk"
CHUNK = "chunk"
RESULT = "result"
SOURCE = "source"
BALANCE = "balance"
SCRIPTS = "scripts"
SUCCESSOR = "successor"
WRITTEN_FILE = "written file"

RECORD_KINDS = SETUP, INPUTS, OUTPUTS, EVENT, BULK, CHUNK  # what showing a run takes; these are never dropped
ACCOUNT_KINDS = RESULT, BALANCE


class Parts:
    """Collects one run's changes until they must be stored. One that is undone before then is never written."""

    def __init__(self, run_id: str, stored: Stored) -> None:
        self.lock = threading.RLock()  # held by whoever changes the run's parts, or sends them off
        self._run_id = run_id
        self._changes = Changes()
        # The names of the stored parts that may yet be dropped, by kind.
        droppable = {kind: set(named) for kind, named in stored.items() if kind not in RECORD_KINDS}
        self._in_store = defaultdict(set, droppable)
        self._packer = Packer(stored.get(CHUNK, {}))

    def __len__(self) -> int:
        return len(self._changes)

    def put(self, kind: str, name: str, content: bytes) -> None:
        """Sets a part to these very bytes."""
        self._changes[self._run_id, kind, name] = content

    def put_data(self, kind: str, name: str, value: Any) -> None:
        """Sets a part to JSON data, which `data_in` reads."""
        self.put_json(kind, name, as_bytes(value))

    def put_json(self, kind: str, name: str, content: bytes) -> None:
        """As `put_data`, for data that has been through `as_bytes` already."""
        self.put(kind, name, self._packer.packed(content, partial(self.put, CHUNK)))

    def put_file(self, copy: FileCopy) -> None:
        """Adds a file. Any thread may."""
        with self.lock:
            self.include(file_changes(self._run_id, [copy]))

    def include(self, changes: Changes) -> None:
        """Has changes to another owner's parts stored in the same transaction as the run's."""
        self._changes |= changes

    def drop(self, kind: str, name: str) -> None:
        """Deletes a part from the store, or only forgets it if it has not been sent there."""
        if name in self._in_store[kind]:
            self._in_store[kind].remove(name)
            self._changes[self._run_id, kind, name] = None
        else:
            self._changes.pop((self._run_id, kind, name), None)

    def taken(self) -> Changes:
        """Hands over the changes so far, to be stored."""
        changes = self._changes
        self._changes = {}
        for (_, kind, name), content in changes.items():
            if content and kind not in RECORD_KINDS:
                self._in_store[kind].add(name)
        return changes


_as_json = json.JSONEncoder(ensure_ascii=False).encode


def as_bytes(value: Any) -> bytes:
    """Data as JSON in UTF-8, where even a lone surrogate is kept."""
    return _as_json(value).encode(errors="surrogatepass")


def data_in(stored: Stored, kind: str, name: str = "") -> Any:
    """The JSON data in one of a run's stored parts."""
    content = unpacked(stored[kind][name], stored.get(CHUNK, {}))
    return json.loads(content.decode(errors="surrogatepass"))
