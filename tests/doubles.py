"""A model and tools for tests of whole workflows."""

import datetime
import time
from collections import Counter
from typing import Any

from langchain_core.language_models import SimpleChatModel

import dsl2graph


class EchoModel(SimpleChatModel):
    """Has no tool calling or structured output, like many small models. `hook` sees each prompt, and may answer it."""

    replies: Any = None
    hook: Any = None

    @property
    def _llm_type(self):
        return "echo"

    def _call(self, messages, stop=None, run_manager=None, **_):
        prompt = str(next(message for message in messages if message.type == "human").text)
        if self.hook and isinstance(reply := self.hook(prompt), str):
            return reply
        return next((reply for text, reply in (self.replies or {}).items() if text in prompt), prompt)


class World:
    def __init__(self):
        self.notes, self.tries = [], Counter()
        self.tools = [self.note, self.flaky, self.boom, self.nap, self.spoil]

    def note(self, value: Any):
        self.notes.append(value)
        return value

    def flaky(self, failures: int, key: str = ""):
        self.tries[key] += 1
        if self.tries[key] <= failures:
            raise ValueError("not yet")
        return self.tries[key]

    def boom(self, message: str = "boom"):
        raise RuntimeError(message)

    def nap(self, seconds: float, value: Any = None):
        time.sleep(seconds)
        return value

    def spoil(self, values: list):
        values.append("spoiled")
        return (1, datetime.date(2026, 8, 14))


def compiled(text, **options):
    """A workflow from its YAML, without the name."""
    return dsl2graph.compile(dsl2graph.loads(f"name: test\n{text}"), **{"model": EchoModel(), **options})
