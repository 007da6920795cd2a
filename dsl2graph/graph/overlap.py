"""Steps in written order that run at once.

All start in one superstep, and each waits only for the results that it reads, so a slow step holds up no other
chain. A join node then applies their writes in written order.
"""

from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import replace

from dsl2graph.errors import StepError
from dsl2graph.flow.steps import NEXT
from dsl2graph.graph.frame import Stopped
from dsl2graph.graph.running import VISITS
from dsl2graph.graph.stages import Stage, node_name
from dsl2graph.graph.state import DONE, INDEX, Scope, State, apply
from dsl2graph.waiting import result_of

Board = dict[str, Future[State | None]]  # the writes of each step that has started; None if it did not finish


def overlap(stages: Mapping[str, Stage], waits: Mapping[str, tuple[str, ...]]) -> dict[str, Stage]:
    """Stages to put in place of these. The join takes over the first one's key, and so the links to it."""
    first, *_, last = waits
    keys = {node: f"\0{node}" for node in waits}
    after = stages[last].links[NEXT]

    async def join(scope: Scope) -> str | list[str]:
        if missing := [node for node in waits if scope.own(DONE + node) is None]:
            scope.frame.boards[first] = {node: Future() for node in missing}
            return [keys[node] for node in missing]
        for node in waits:
            scope.merge(scope.own(DONE + node), private=True)
            scope.changes[DONE + node] = None
        return after

    def member(node: str) -> Stage:
        async def run(scope: Scope) -> str:
            board: Board = scope.frame.boards.get(first, {})
            written = None
            try:
                written = scope.changes[DONE + node] = await _attempt(stages[node], waits[node], scope, board)
            except StepError as error:
                # An earlier step's failure is the one that written order would give.
                earlier = list(board)[: list(board).index(node)] if board else []
                if None not in [await result_of(board[other]) for other in earlier] or not scope.frame.failure:
                    scope.frame.fail(error)
                raise Stopped(str(error)) from error
            finally:
                if board:
                    board[node].set_result(written)
            return first

        return replace(stages[node], run=run, links={NEXT: first}, merged=False, name=node_name(node))

    links = {**keys, "": after}
    return {first: Stage(join, links, name=f"__join_{node_name(first)}__")} | {keys[n]: member(n) for n in waits}


async def _attempt(stage: Stage, waits: tuple[str, ...], scope: Scope, board: Board) -> State | None:
    """After a resume there is no board. A step that lacks a result then leaves it to the join to start it again."""
    seen = Scope(scope.state, scope.frame)
    for node in waits:
        written = scope.own(DONE + node)
        if written is None and node in board:
            written = await result_of(board[node])
        if written is None:
            return None
        seen.merge(written)
    counters = {key: scope.state[key] for key in (INDEX, VISITS + stage.metadata["step"]) if key in scope.state}
    frame = replace(scope.frame, outer=seen, parent=scope.frame, bound={}, failures={}, holds_failures=True)
    await stage.run(own := Scope(counters, frame))
    return apply({}, [own.changes])
