"""A run as an iterator, for callers such as web handlers: each event or token as it happens, and then the run."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from dsl2graph.core.concurrency import Work, run_sync
from dsl2graph.runs.run import Run

if TYPE_CHECKING:
    from dsl2graph.runs.live import LiveRun

Begin = Callable[[], Work["LiveRun"]]
Drive = Callable[..., Work[Run]]


def streamed(begin: Begin, drive: Drive, events: bool = True, tokens: bool = False) -> Iterator[Any]:
    items, live = SimpleQueue[Any](), run_sync(begin())
    live.on_token = items.put if tokens else None
    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(copy_context().run, lambda: run_sync(drive(live, items.put if events else None, None)))
        outcome.add_done_callback(lambda _: items.put(None))
        try:
            while item := items.get():
                yield item
        finally:
            live.stop()
    yield outcome.result()


async def astreamed(begin: Begin, drive: Drive, events: bool = True, tokens: bool = False) -> AsyncIterator[Any]:
    items, loop = asyncio.Queue[Any](), asyncio.get_running_loop()

    def put(item: Any) -> None:
        loop.call_soon_threadsafe(items.put_nowait, item)

    async def go() -> Run:
        live = await begin()
        live.on_token = put if tokens else None
        return await drive(live, put if events else None, None)

    outcome = asyncio.create_task(go())
    outcome.add_done_callback(lambda _: put(None))
    try:
        while item := await items.get():
            yield item
    finally:
        outcome.cancel()
        await asyncio.wait([outcome])  # so that the run is free to be resumed
    yield outcome.result()
