"""Tools for servers that tests start, stop and kill. They tell and are told through files in the working folder."""

import asyncio
import os
import sys
import time
from pathlib import Path

from langchain_core.tools import tool as langchain_tool

from dsl2graph import tool


@tool
async def held(name: str, until: str = "") -> int:
    """Notes which process called it, and waits for a file."""
    with open(f"{name}.starts", "a") as file:
        print(os.getpid(), file=file)
    while until and not Path(until).exists():
        await asyncio.sleep(0.02)
    return os.getpid()


@tool
def crash() -> None:
    """Late enough for the runs that are taken over with it to be under way."""
    time.sleep(0.5)
    os._exit(9)


@tool
def leave() -> None:
    sys.exit(0)


@langchain_tool
async def leave_in_a_task() -> None:
    """LangChain gives it a task of its own."""
    sys.exit(0)
