"""A step whose calls go to a worker. The worker gets the whole step, so it keeps the retries and timeouts."""

import json
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from typing import Any
from urllib.parse import unquote

from dsl2graph.agent.approval import call_through_chain
from dsl2graph.calls.call import Call, Target
from dsl2graph.calls.caller import Caller
from dsl2graph.calls.identity import current_task, idempotency_key, key_of_task, using_key
from dsl2graph.calls.replay.digests import digest
from dsl2graph.calls.replay.records import CallRecord
from dsl2graph.calls.spending.balance import Balance
from dsl2graph.calls.spending.bill import Bill, NeedsMore
from dsl2graph.calls.spending.usage import Tally, Usage
from dsl2graph.calls.stop import Stopped
from dsl2graph.checks import Available
from dsl2graph.checks.queues import obstacle
from dsl2graph.compat.langchain import ambient_config
from dsl2graph.core.chat import MEMORY_OWNER, RECALLS_COMMON
from dsl2graph.core.concurrency import TimedOut, call_async, call_briefly
from dsl2graph.core.copies import keep, references_in
from dsl2graph.core.policy import CONTAINED, LACKS_MODEL, SIMULATED, Budget, Policy
from dsl2graph.core.run_files import current_writes, keep_copy, note_writes
from dsl2graph.core.sources import Source, note, on_source
from dsl2graph.errors import CallError, SetupError, describe
from dsl2graph.failures import SILENT_WORKER, Failure
from dsl2graph.flow.codec import encode
from dsl2graph.flow.steps import AgentDefinition, CallStep, Code, ModelStep, ToolStep
from dsl2graph.flow.walks import tools_of
from dsl2graph.graph.bindings import Bindings, Request, tool_of_code
from dsl2graph.models import OfflineChatModel, is_chat_model
from dsl2graph.models.selection import OFFLINE
from dsl2graph.workers.messages import Message, Reply
from dsl2graph.workers.sender import sender_for


class QueuedStep:
    """The callee of a step with a queue. Making one raises SetupError for what no worker could do.

    `model` is the caller's choice for every step.
    """

    def __init__(self, url: str, model: object, bindings: Bindings, step: CallStep, where: str) -> None:
        problem = obstacle(step, Available(bindings.tools, bindings.agents))  # a resume skips the checker
        if not problem and isinstance(step, ModelStep):
            problem = _model_obstacle(model, bindings)
        if problem:
            raise SetupError(f"{where}: step `{step.id}` cannot run on a worker: {problem}")
        sender_for(url)  # a bad URL is found now
        self._url = url
        self._step = step
        self._bindings = bindings
        self._model = bindings.models.override_name if isinstance(step, ModelStep) else None
        if isinstance(step, ToolStep):
            bindings.reachable.append(step.as_called(bindings.tool(step.tool)))
        if not isinstance(step, ModelStep):
            self._encoded = json.dumps(encode(replace(step, places={}, params={})))
            return
        bindings.reachable += map(bindings.tool, tools_of(step))
        self._encoded = json.dumps(encode(replace(step, places={})))
        for agent in [step.agent, *step.helpers.values()]:
            if asks_for_offline(agent, self._model):
                bindings.answering.append(bindings.models.get(agent.model))  # so that the run's record says so

    async def __call__(self, request: Request, caller: Caller, by_agent: bool = False) -> Any:
        """Has a worker run the step, and gives its output."""
        if isinstance(self._step, ModelStep):
            return await self._answer(request, caller)
        once = _sending_once(caller)

        async def send(call: Call) -> Any:
            message = await self._message(request, caller)
            message = replace(message, key=idempotency_key(), is_repeatable=call.is_harmless_twice)
            reply = await self._reply_to(message, call)
            caller.tally.add(replace(reply.tally, usage=Usage()))
            return _output_of(reply, call)

        if isinstance(self._step, Code):
            spec = tool_of_code(self._step, request)
        else:
            spec = self._step.as_called(self._bindings.tool(self._step.tool))
        try:
            output = await call_through_chain(spec, request["params"], once, send, by_agent, on_worker=True)
        finally:
            caller.tally.usage += once.tally.usage
        caller.tally.reused += once.tally.reused
        return output

    async def _answer(self, request: Request, caller: Caller) -> Any:
        """Sends a model step, and sends it again after each side effect that its agent wants."""
        once = _sending_once(caller)
        once.reuse = None  # only the worker knows its model and an agent's calls, so it decides what is reused
        reuse = caller.reuse
        asked = digest([self._step.id, request])
        message = await self._message(request, caller)
        if reuse:
            message = replace(message, lent=[each.as_data() for each in reuse.lend(caller.id, asked)])

        replies: list[Reply] = []

        async def send(call: Call) -> Reply:
            reply = await self._reply_to(message, call)
            if reuse:
                records = [CallRecord.from_data(each) for each in json.loads(reply.results)]
                reuse.take_back(call.id, asked, records, has_finished=not reply.stopped and reply.error is None)
            replies.append(reply)
            if not reply.wants:
                _output_of(reply, call)
            return reply

        try:
            while True:
                reply = await once.call(
                    "model", request, [Target(str(self._step.queue), send, is_remote=True)], repeatable=False
                )
                if not reply.wants:
                    return reply.output
                made = await self._side_effect(reply.wants, caller, len(message.made))
                files = await call_briefly(_files_for, {"output": made.output}, caller, self._bindings)
                message = replace(message, made=[*message.made, made.as_data()], files=message.files | files)
        finally:
            last = replies[-1].tally if replies else Tally()  # it repeats those before it, but for their retries
            retries = sum(each.tally.retries for each in replies)
            # The worker's sum lacks cut-off and lost replies, and this side's lacks those from before a resume.
            usage = max(once.tally.usage, last.usage, key=lambda each: each.input + each.output)
            caller.tally.add(replace(last, usage=usage, retries=retries))

    async def _side_effect(self, wanted: dict[str, Any], caller: Caller, number: int) -> CallRecord:
        """Makes the call that an agent wants, on the same queue, and gives the record of how it went."""
        agent = self._step
        policy = replace(agent.policy, retries=0)  # the model decides whether to try again
        step = ToolStep(id=agent.id, name=agent.name, queue=agent.queue, tool=wanted["tool"], params={}, policy=policy)
        callee = QueuedStep(self._url, None, replace(self._bindings, reachable=[]), step, "")
        record = CallRecord.from_data(wanted["record"])
        own = replace(caller, tally=Tally())
        try:
            # Where no store gives out keys, the calls of this one task must still differ.
            with using_key(digest([key_of_task(), number])):
                output = await callee({"params": wanted["params"]}, own, by_agent=True)
        except (CallError, TimedOut) as error:
            return replace(record, error=describe(error))
        finally:
            caller.tally.usage += own.tally.usage
        return replace(record, output=output, reused=own.tally.reused > 0)

    async def _reply_to(self, message: Message, call: Call) -> Reply:
        """Sends a message with the try's allowance, and counts what workers spend on it."""
        bill = call.bill
        assert bill
        message = replace(message, balance=Balance(_allowance_of(bill), owner="worker").as_data())
        reply_to = sender_for(self._url).reply_to
        queue = str(self._step.queue)
        name = _name_of(message)
        reply = await call_async(reply_to, name, queue, message.as_text(), call.stop, bill.add, message.is_repeatable)
        while reply.files:
            await call_briefly(_take_file, *reply.files.popitem())
        note_writes(reply.writes)
        for fields in reply.sources:
            self._note(Source(*fields))
        if reply.blind_spot:
            for purse in bill.with_budgets:
                purse.go_blind(reply.blind_spot)
        return reply

    def _note(self, source: Source) -> None:
        """Tells the run of something that the worker used. A tool counts by its code here, where it is compared."""
        if source.kind in ("tool", "failed tool"):
            spec = self._bindings.tools.get(source.name)
            source = source._replace(stamp=spec.code if spec else "")
        note(source._replace(is_remote=True))

    async def _message(self, request: Request, caller: Caller) -> Message:
        task = current_task()
        settings = ambient_config()["configurable"]
        for_tools = MEMORY_OWNER, RECALLS_COMMON, CONTAINED, SIMULATED, LACKS_MODEL
        task |= {key: settings[key] for key in for_tools if settings.get(key)}
        message = Message(self._encoded, self._model, request, task, caller.id.run, str(caller.id.position))
        message = replace(message, wants_sources=on_source.get() is not None, flex=self._bindings.models.flex)
        written = current_writes()
        if written:
            # Only a document reads what the run has written.
            writes = written.named_in(unquote(str(request.get("params", {}).get("markdown", ""))))
            message = replace(message, writes=[list(each) for each in writes])
        needed = {"request": request, "writes": message.writes}
        if caller.attachments or references_in(needed):
            message = replace(message, files=await call_briefly(_files_for, needed, caller, self._bindings))
        return message


def _sending_once(caller: Caller) -> Caller:
    """The caller for this side of a queue. The worker retries, so this one does not. It has its own tally."""
    return replace(caller, policy=Policy(retries=0), tally=Tally())


def _allowance_of(bill: Bill) -> Budget:
    """What a worker may spend on a try, in the units that the run's budgets have."""
    budgets = [purse.budget for purse in bill.with_budgets]
    usd = bill.allowance.usd if any(each.usd is not None for each in budgets) else None
    tokens = bill.allowance.tokens if any(each.tokens is not None for each in budgets) else None
    return Budget(usd, tokens)


def _name_of(message: Message) -> str:
    """The broker's id for a call. It is the same after a resume, which then collects the reply."""
    content: dict[str, Any] = {"request": message.request, "task": current_task()}
    if message.key not in (None, key_of_task()):  # an agent's calls share one task
        content["key"] = message.key
    return sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]


def _output_of(reply: Reply, call: Call) -> Any:
    """The output in a reply. Otherwise this raises what the call raised on the worker."""
    if reply.needs_more and not call.target.acts:  # a side effect is not sent again unasked
        raise NeedsMore
    if reply.refused_by:
        call.stop.end_run(Failure(**reply.refused_by))
    if reply.stopped:
        raise Stopped(call.stop.reason())
    if reply.outcome == "abandoned":  # no `on_error` may make up for what may yet happen
        call.stop.end_run(SILENT_WORKER.at(call.id.step))
    if reply.error is not None:
        raise TimedOut(reply.error) if reply.timed_out else CallError(reply.error, outcome=reply.outcome)
    return reply.output


def _take_file(reference: str, content: str) -> None:
    """Makes a file that a worker has made the run's."""
    keep_copy(keep(reference, b64decode(content)))


def _files_for(request: Request, caller: Caller, bindings: Bindings) -> dict[str, str]:
    """The files that a request names, in base64."""
    contents = {reference: each.content() for reference, each in caller.attachments.items()}
    for reference in references_in(request) - contents.keys():
        with suppress(CallError):  # the tool will say so, if it is asked for the file
            contents[reference] = bindings.workspace.readable(reference).read_bytes()
    return {reference: b64encode(content).decode() for reference, content in contents.items()}


def asks_for_offline(agent: AgentDefinition, chosen: str | None) -> bool:
    """Whether the offline model was chosen on purpose. `chosen` is the run's model for every step."""
    return (chosen or (agent.model and agent.model.name)) == OFFLINE


def _model_obstacle(model: object, bindings: Bindings) -> str:
    is_scripted = isinstance(model, OfflineChatModel) and model.replies
    if is_scripted or (is_chat_model(model) and bindings.models.override_name != OFFLINE):
        return "`model` is a Python object of this process; give a model's name"
    return ""
