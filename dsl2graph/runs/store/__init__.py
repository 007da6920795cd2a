"""Where runs are kept, on SQLite or PostgreSQL.

location.py     which database a project means
session.py      one process's use of it: a few connections, and how it tells that another has died
committer.py    its one writer, which commits for many runs at once and outlasts a cut or a lock
patience.py     which work waits for that, where a request would be refused
schema.py       the tables, and `upgrades/` the way to them from each earlier format
records.py      the statements about runs; waits, deliveries, alerts and what spans runs each have a file too
listings.py     the statements that list and count runs
tallies.py      the statements that add runs up, for the overview
parts.py        a run's contents on their way to the store; `chunks.py` stores repeated content once
saver.py        LangGraph's checkpoints, as parts
"""

from dsl2graph.runs.store.connections import without_password
from dsl2graph.runs.store.location import DEFAULT_FILE, Store

__all__ = ["DEFAULT_FILE", "Store", "without_password"]
