"""The requests that a tool's own code makes of LangChain's models."""

import asyncio
import threading
from dataclasses import replace
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import HumanMessage
from langchain_core.outputs import LLMResult

from dsl2graph.calls.spending.bill import Bill
from dsl2graph.calls.spending.prices import Tariff
from dsl2graph.calls.spending.quote import LONGEST_REPLY, Quote, attached_in, most_input
from dsl2graph.calls.stop import Stop
from dsl2graph.core.concurrency import run_sync, start_apart
from dsl2graph.core.no_reply import got_no_reply


class ToolListener(BaseCallbackHandler):
    """Gives each such request a bill inside the tool's. One that a budget does not allow is not sent."""

    run_inline = raise_error = True
    ignore_chain = ignore_agent = ignore_retriever = ignore_retry = ignore_custom_event = True

    def __init__(self, bill: Bill, step: str, stop: Stop) -> None:
        self.bill = bill
        self._step = step
        self._stop = stop
        self._requests: dict[UUID, tuple[Bill, Tariff, int]] = {}  # each with the thread that began it

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **details: Any) -> None:
        about = details.get("metadata") or {}
        name = about.get("ls_model_name") or (serialized or {}).get("name") or "unnamed"
        tariff = Tariff(name, about.get("ls_provider") or "", simulated=name == "OfflineChatModel")
        bill = Bill(None, self.bill, self._stop)
        if bill.nearest_meter:
            tariff = tariff.stated_in(bill.nearest_meter.named)
            tools = (details.get("invocation_params") or {}).get("tools") or ()
            input = most_input(messages[0], len(attached_in(messages[0])), tools)
            most = about.get("ls_max_tokens")
            try:
                if bill.with_budgets:
                    self._reserve(bill, Quote.of_request(repr((self._step, name)), tariff, input, most))
                bill.expect(tariff, input, most)
                self._store_reservation()
            except BaseException:
                bill.close()
                raise
        bill.is_unanswered = True
        self._requests[run_id] = bill, tariff, threading.get_ident()

    def on_llm_start(self, serialized: Any, prompts: Any, *, run_id: UUID, **details: Any) -> None:
        self.on_chat_model_start(serialized, [list(map(HumanMessage, prompts))], run_id=run_id, **details)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        request = self._requests.pop(run_id, None)
        if request:
            bill, tariff, _thread = request
            messages = (getattr(each, "message", None) for choices in response.generations for each in choices)
            bill.add_reply(next(messages, None), tariff)
            bill.close()

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        request = self._requests.pop(run_id, None)
        if request:
            bill = request[0]
            bill.is_unanswered = got_no_reply(error)
            bill.close()

    def close(self) -> None:
        """Ends the requests that the tool has left behind."""
        for run_id in list(self._requests):
            self.on_llm_error(TimeoutError(), run_id=run_id)

    def _reserve(self, bill: Bill, quote: Quote) -> None:
        """Reserves for a request that cannot be changed, so that its longest reply must fit as it is."""
        if not quote.most and quote.tariff and not quote.tariff.simulated:
            quote = replace(quote, most=LONGEST_REPLY, is_open_ended=True)
        quote = replace(quote, least=quote.most or quote.least)
        # A thread that has begun another request, as for a stream or several prompts, would wait for itself.
        is_amid_another = any(thread == threading.get_ident() for *_, thread in list(self._requests.values()))
        run_sync(bill.reserve(quote, self._step, may_wait=not is_amid_another and not _is_on_a_loop()))

    def _store_reservation(self) -> None:
        """Has whatever keeps the run store its spending, as before each try, so that it stands after a kill."""
        if _is_on_a_loop():
            start_apart(self._stop.switch.refresh)
        else:
            run_sync(self._stop.switch.refresh())


def _is_on_a_loop() -> bool:
    """Whether waiting here would hold up the very requests that it waits for."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
