"""The statements about pieces of work. A run's row names its work, whose side effects are parts of that work.

They last for as long as any of its runs does. Those of a batch's row outlast its runs, so that it is not forgotten.
"""

import json
from collections.abc import Iterable, Mapping

from dsl2graph.calls.effects.effect import Effect
from dsl2graph.core.answer import KeptAnswer
from dsl2graph.core.copies import held, references_in
from dsl2graph.runs.run import DRY_WORK, Run
from dsl2graph.runs.store import records
from dsl2graph.runs.store.chunks import compressed, unpacked
from dsl2graph.runs.store.connections import Connection
from dsl2graph.runs.store.parts import as_bytes

EFFECT = "effect"
STANDING_ANSWER = "standing answer"
HARMLESS_TOOLS = ("memory.save",)


def effects_of(connection: Connection, work: str) -> list[Effect]:
    stored = records.parts_of(connection, records.owner_of_work(work), [EFFECT]).get(EFFECT, {})
    texts = (unpacked(bytes(content)).decode(errors="surrogatepass") for content in stored.values())
    return [Effect(**json.loads(text)) for text in texts]


def has_acted(connection: Connection, run: Run) -> bool:
    """Whether a run's work may have made a side effect that must not be made twice."""
    effects = effects_of(connection, run.work) if run.work else []
    return any(each.may_have_acted and each.tool not in HARMLESS_TOOLS for each in effects)


def change(work: str, effect_id: str, effect: Effect | None) -> records.Changes:
    """What stores an effect of this work or, for None, removes it."""
    content = compressed(as_bytes(effect.as_data())) if effect else None
    owner = records.owner_of_work(work)
    # A later run that is given this effect's output needs its files, though the run that made them may be deleted.
    copies = filter(None, map(held, references_in([effect.output, effect.writes] if effect else None)))
    return {(owner, EFFECT, effect_id): content} | records.file_changes(owner, copies)


def answers_of(connection: Connection, work: str) -> list[KeptAnswer]:
    """The answers that stand for a batch's row. Other work has none."""
    if not work.startswith(records.ROW_WORK):
        return []
    stored = records.parts_of(connection, records.owner_of_work(work), [STANDING_ANSWER]).get(STANDING_ANSWER, {})
    return [KeptAnswer(*json.loads(bytes(content))) for content in stored.values()]


def answer_change(work: str, answer: KeptAnswer) -> records.Changes:
    """What stores an answer for a batch's row."""
    return {(records.owner_of_work(work), STANDING_ANSWER, answer.id): json.dumps(answer).encode()}


def forget_answers(connection: Connection, work: str) -> None:
    sql = "DELETE FROM dsl2graph_parts WHERE owner = ? AND kind = ?"
    connection.query(sql, records.owner_of_work(work), STANDING_ANSWER)


def has_parts(connection: Connection, work: str) -> bool:
    """Whether it has any side effect or answer."""
    return bool(connection.query("SELECT 1 FROM dsl2graph_parts WHERE owner = ? LIMIT 1", records.owner_of_work(work)))


def adopt(connection: Connection, run_id: str, work: str, effects: Iterable[Effect]) -> None:
    """Gives a run of an earlier format its work, with the effects that its history shows."""
    if connection.query("UPDATE dsl2graph_runs SET work = ? WHERE id = ? AND work IS NULL RETURNING id", work, run_id):
        changes = {key: content for each in effects for key, content in change(work, each.id, each).items()}
        records.change_parts(connection, changes)


def id_of(connection: Connection, run_id: str) -> str | None:
    """The id of a run's work."""
    return records.run_named(connection, run_id).work


def versions_of(connection: Connection, work: str) -> dict[str, int]:
    """The version of each of its runs, by id."""
    return dict(connection.query("SELECT id, version FROM dsl2graph_runs WHERE work = ?", work))


def driven_run(connection: Connection, work: str) -> str | None:
    """The id of its run that some session drives, if there is one."""
    rows = connection.query("SELECT id FROM dsl2graph_runs WHERE work = ? AND session IS NOT NULL", work)
    return rows[0][0] if rows else None


def hand_over(connection: Connection, work: str, versions: Mapping[str, int]) -> bool:
    """Cancels its runs that could go on, to make way for a new one, unless any has changed since these `versions`.

    Raising the versions locks the rows, so that of two new runs only one gets the work.
    """
    if not versions:  # so only its dry runs can be locked
        connection.query("UPDATE dsl2graph_runs SET version = version WHERE work = ?", DRY_WORK + work)
    sql = "UPDATE dsl2graph_runs SET version = version + 1 WHERE work = ? AND session IS NULL RETURNING id, version - 1"
    if dict(connection.query(sql, work)) != versions or versions_of(connection, work).keys() != versions.keys():
        return False
    sql = "SELECT id FROM dsl2graph_runs WHERE work = ? AND status IN ('waiting', 'failed')"
    for (run_id,) in connection.query(sql, work):
        run = records.run_named(connection, run_id)
        run.cancel()
        records.cancel(connection, run)
    return True


def forget(connection: Connection, works: Iterable[str]) -> None:
    """Removes the effects of these pieces of work."""
    owners = [[records.owner_of_work(work)] for work in works]
    connection.for_rows("DELETE FROM dsl2graph_parts WHERE owner IN ({rows})", owners)
