"""LangGraph's own checkpointers, on a run's connection, for sync and async runs alike."""

import json
import zlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from dsl2graph.waiting import call_blocking

if TYPE_CHECKING:
    from dsl2graph.runs.databases import Connection

WORTH_PACKING = 400  # bytes


class _Packing(JsonPlusSerializer):
    """Compresses what it stores, and imports nothing that a checkpoint names."""

    def __init__(self) -> None:
        super().__init__(allowed_msgpack_modules=None)

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        try:
            kind, data = super().dumps_typed(obj)
        except TypeError:  # msgpack has no whole numbers past 64 bits
            kind, data = "plain", json.dumps(obj).encode()
        return (f"zlib {kind}", zlib.compress(data, 1)) if len(data) > WORTH_PACKING else (kind, data)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        kind, content = data
        if kind.startswith("zlib "):
            kind, content = kind.removeprefix("zlib "), zlib.decompress(content)
        return json.loads(content) if kind == "plain" else super().loads_typed((kind, content))


def _both(name: str) -> tuple[Any, Any]:
    def blocking(self: "RunSaver", *args: Any, **named: Any) -> Any:
        if name == "put_writes":
            self.before_writes()
        with self.connection.in_use():
            return getattr(self.inner, name)(*args, **named)

    async def awaitable(self: "RunSaver", *args: Any, **named: Any) -> Any:
        return await call_blocking(blocking, self, *args, **named)

    return blocking, awaitable


class RunSaver(BaseCheckpointSaver[Any]):
    def __init__(self, inner: Any, connection: "Connection") -> None:
        super().__init__(serde=inner.serde)
        self.inner, self.connection = inner, connection
        self.before_writes: Callable[[], None] = lambda: None

    get_tuple, aget_tuple = _both("get_tuple")
    put, aput = _both("put")
    put_writes, aput_writes = _both("put_writes")
    get_delta_channel_history, aget_delta_channel_history = _both("get_delta_channel_history")
    delete_thread, adelete_thread = _both("delete_thread")
    setup, _ = _both("setup")

    def get_next_version(self, current: Any, channel: None) -> Any:
        return self.inner.get_next_version(current, channel)


def sqlite_saver(connection: "Connection") -> RunSaver:
    from langgraph.checkpoint.sqlite import SqliteSaver

    return RunSaver(SqliteSaver(connection.raw, serde=_Packing()), connection)


def postgres_saver(connection: "Connection") -> RunSaver:
    from langgraph.checkpoint.postgres import PostgresSaver

    return RunSaver(PostgresSaver(connection.raw, serde=_Packing()), connection)
