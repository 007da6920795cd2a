"""The model and tools that both sides use. Time is simulated by sleeping."""

import asyncio
import re
import time

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class SleepingModel(BaseChatModel):
    """Takes 50 ms, or as long as a prompt that starts with `[300 ms]` says."""

    @property
    def _llm_type(self):
        return "sleeping"

    def _generate(self, messages, stop=None, run_manager=None, **_):
        time.sleep(_seconds(messages))
        return _reply(messages)

    async def _agenerate(self, messages, stop=None, run_manager=None, **_):
        await asyncio.sleep(_seconds(messages))
        return _reply(messages)


def _seconds(messages):
    asked = re.match(r"\[(\d+) ms\]", messages[-1].text)
    return int(asked[1]) / 1000 if asked else 0.05


def _reply(messages):
    prompt = messages[-1].text
    if prompt.startswith("Classify this ticket"):
        amount = re.search(r"refund (\d+)", prompt)
        text = f'{{"category": "{"refund" if amount else "other"}", "amount": {amount[1] if amount else 0}}}'
    else:
        text = f"an answer to {len(prompt)} characters"
    return ChatResult(generations=[ChatGeneration(message=AIMessage(text))])


MODEL = SleepingModel()
ledger = []


def record(value: int):
    ledger.append(value)
    return value + 1


def fetch(number: int):
    time.sleep(0.1)
    return number * 2


def page(number: int):
    return f"{number:08}" * 128
