"""Finding a file's runs after its title has changed. They are stored by the workflow's id, which is often its title."""

from pathlib import Path

from dsl2graph.runs.setup import Setup
from dsl2graph.runs.store import Store, listings, records
from dsl2graph.runs.store.connections import Connection
from dsl2graph.runs.store.parts import SETUP

RUNS_LOOKED_AT = 5  # of an id's latest, and of its latest that wait, since another file may have taken the id


async def workflow_ids_of(file: Path, store: Store, home: Path | None) -> list[str]:
    """The ids under which this file has been run. `home` is the store's."""
    if not store.exists:
        return []

    def is_of_the_file(connection: Connection, run_id: str) -> bool:
        stored = records.parts_of(connection, run_id, [SETUP])
        path = Setup.read(stored).workflow_path(home) if stored else None
        return path is not None and path.resolve() == file.resolve()

    def was_its_id(connection: Connection, workflow_id: str) -> bool:
        latest = listings.newest_first(connection, None, workflow_id, RUNS_LOOKED_AT, None)
        waiting = listings.newest_first(connection, "waiting", workflow_id, RUNS_LOOKED_AT, None)
        return any(is_of_the_file(connection, run.id) for run in [*latest, *waiting])

    def find(connection: Connection) -> list[str]:
        return [each for each in listings.workflow_ids(connection) if was_its_id(connection, each)]

    async with store.session() as session:
        return await session.read(find)
