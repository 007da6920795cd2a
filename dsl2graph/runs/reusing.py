"""What a new run takes over from the one that it reuses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from dsl2graph.calls.replay.records import CallRecord
from dsl2graph.core.copies import FileCopy, references_in
from dsl2graph.errors import InputError
from dsl2graph.flow.steps import Flow
from dsl2graph.runs.accounts import records_in
from dsl2graph.runs.reading import mark_killed
from dsl2graph.runs.run import Run
from dsl2graph.runs.setup import Setup
from dsl2graph.runs.store import listings, records
from dsl2graph.runs.store.connections import Connection
from dsl2graph.runs.store.files import references_of, stored_copy
from dsl2graph.runs.store.parts import CHUNK, INPUTS, RESULT, SETUP, data_in
from dsl2graph.runs.store.session import Session

LAST = "last"


@dataclass(frozen=True)
class Legacy:
    """An earlier run, with its inputs, its models' replies and its files."""

    run: Run
    inputs: dict[str, Any]
    records: list[CallRecord]
    copies: list[FileCopy]


async def legacy_of(session: Session, name: str, flow: Flow) -> Legacy:
    """What a new run of `flow` gets from the run with this id, or from the `last`. Raises InputError."""
    await mark_killed(session)
    return await session.read(partial(_legacy, name=name, flow=flow))


def _legacy(store: Connection, name: str, flow: Flow) -> Legacy:
    runs = listings.newest_first(store, None, flow.id, 1, None) if name == LAST else [records.run_named(store, name)]
    if not runs:
        raise InputError(f"there is no run of `{flow.id}` to reuse in {store.name}")
    run_id = runs[0].id
    if runs[0].record:  # its side effects would be made again
        raise InputError(f"the conversation of run {run_id} was deleted, so there is nothing to reuse")
    if records.is_driven(store, run_id):  # what it has yet to do would be done twice
        raise InputError(f"run {run_id} is still under way; reuse it once it has stopped")
    stored = records.parts_of(store, run_id, [SETUP, INPUTS, RESULT, CHUNK])
    if SETUP not in stored:
        raise records.no_such_run(run_id, store.name)
    if not Setup.read(stored).keeps_results:
        raise InputError(
            f"run {run_id} cannot be reused: the release that started it kept no record of its calls. "
            "A run without reuse makes every call again, those with side effects too."
        )
    names = {*flow.inputs["properties"], "output_dir"}
    inputs = {name: value for name, value in data_in(stored, INPUTS).items() if name in names}
    given = references_in(inputs)
    copies = (stored_copy(store, run_id, each) for each in references_of(store, run_id) if each in given)
    replies = [replace(each, spare=True) for each in records_in(stored)]
    return Legacy(runs[0], inputs, replies, [copy for copy in copies if copy])


def with_borrowed(store: Connection, own: list[CallRecord], lenders: Sequence[str]) -> list[CallRecord]:
    """The replies, and those of other runs to any other requests. Its own stand, since side effects rest on them."""
    replies = list(own)
    for lender in lenders:
        answered = {each.fingerprint for each in replies}
        lent = records_in(records.parts_of(store, lender, [RESULT, CHUNK]))
        replies += [replace(each, spare=True) for each in lent if each.fingerprint not in answered]
    return replies
