"""What a worker makes of a message: one step's call, with the worker's own tools and models."""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from langgraph.errors import GraphBubbleUp, GraphInterrupt

from dsl2graph.calls.call import Link
from dsl2graph.calls.caller import Caller
from dsl2graph.calls.chain import LINKS, chain_of
from dsl2graph.calls.identity import CallId, key_of_task, using_key
from dsl2graph.calls.replay.records import CallRecord
from dsl2graph.calls.replay.reuse import Reuse
from dsl2graph.calls.spending.balance import Balance
from dsl2graph.calls.spending.meter import Meter
from dsl2graph.calls.stop import Stop, Stopped, StopSwitch
from dsl2graph.compat.langchain import as_ambient_config
from dsl2graph.compat.langgraph import detached_config, is_interrupt_without_graph
from dsl2graph.core.attachments import Attachment
from dsl2graph.core.concurrency import TimedOut, run_sync
from dsl2graph.core.copies import FileCopy, keep
from dsl2graph.core.position import Position
from dsl2graph.core.run_files import RunFiles, files_going_to
from dsl2graph.core.sources import sources_going_to
from dsl2graph.core.written_files import Written, WrittenFiles
from dsl2graph.errors import CallError, SetupError, describe, failure_of
from dsl2graph.failures import SILENT_WORKER, Failure
from dsl2graph.flow.codec import decode
from dsl2graph.flow.steps import CallStep, ModelStep
from dsl2graph.graph.bindings import Bindings, Callee
from dsl2graph.models import Models
from dsl2graph.settings import Project
from dsl2graph.tools import ToolRegistry, ToolSpec, toolbox
from dsl2graph.tools.builtin.workspace import Workspace
from dsl2graph.workers.deferring import Deferring, Wanted
from dsl2graph.workers.messages import Message, Reply
from dsl2graph.workers.queued import asks_for_offline
from dsl2graph.workers.tab import Tab

LOOK_SECONDS = 0.25  # how often a call that waits for its next try looks at whether it is still wanted


class Handler:
    """Makes steps' calls with one project's tools and models."""

    def __init__(self, project: Project, model: str | None = None) -> None:
        self._project = project
        self._workspace = Workspace(project)
        self._model = model
        self._tools = ToolRegistry(map(_never_pausing, toolbox(project)))
        self._bound = lru_cache(1024)(self._bind)

    def reply_to(
        self,
        text: str,
        why_stopped: Callable[[str], Failure | None],
        links: Sequence[Link],
        tab: Tab,
        may_be_at_work: bool = False,
    ) -> Reply:
        """Makes the call that a message asks for. It never raises. An agent's calls go through `links` first.

        `may_be_at_work` says that another worker began the call, and is not known to have ended.
        """
        reply = Reply(bill=tab.earlier.as_data())
        try:
            message = Message.read(text)
            if may_be_at_work and not message.is_repeatable:
                return replace(reply, error=str(SILENT_WORKER), outcome="abandoned")
            self._answer(message, partial(why_stopped, message.run), links, tab, reply)
        except Wanted as wanted:
            reply.stopped = True
            reply.wants = wanted.details
        except Stopped as stopped:
            reply.stopped = True
            failure = failure_of(stopped)
            reply.refused_by = failure.as_data() if failure.is_about_budget else None
        except BaseException as error:  # a tool's `sys.exit` must not end the worker
            reply.error = describe(error)
            reply.timed_out = isinstance(error, TimedOut)
            if isinstance(error, CallError):
                reply.outcome = error.outcome
        return reply

    def _answer(
        self, message: Message, why_stopped: Callable[[], Failure | None], links: Sequence[Link], tab: Tab, reply: Reply
    ) -> None:
        """Fills in the reply: with the output, and with the costs and records even if the call raises."""
        step, callee = self._bound(message.step, message.model, message.flex)
        reply.step = step.id
        is_agent = isinstance(step, ModelStep) and step.agent.tools
        balance = Balance.from_data(message.balance)
        balance.add(tab.earlier, None)  # a call has one allowance, however many workers start it
        meter = Meter(balance, self._project.models, overlaps=False)
        records: dict[str, CallRecord] = {}
        reuse = None
        if message.lent is not None:
            lent = [CallRecord.from_data(each) for each in message.lent]
            reuse = Reuse(lent, lambda record: records.update({record.id: record}), records.pop)
        copies = {name: keep(name, b64decode(content)) for name, content in message.files.items()}
        files = RunFiles(copies.values(), partial(_send_back, reply), is_whole=True, written=_written(message, reply))
        blocks = message.request.get("attachments", ())
        attached = [Attachment(each["file"], each["mime_type"], copies[each["file"]].path) for each in blocks]
        caller = Caller(
            CallId(message.run, step.id, Position.parse(message.position)),
            step.policy,
            Stop(_switch(why_stopped, partial(tab.note, meter))),
            chain_of([*links, Deferring(map(CallRecord.from_data, message.made)), *LINKS] if is_agent else LINKS),
            attachments={each.reference: each for each in attached},
            tally=reply.tally,
            meter=meter,
            reuse=reuse,
        )
        try:
            with (
                as_ambient_config(detached_config(message.task)),
                files_going_to(files),
                using_key(message.key or key_of_task()),
                sources_going_to(reply.sources.append if message.wants_sources else None, self._workspace.root),
            ):
                reply.output = run_sync(callee(message.request, caller))
        except BaseException as error:
            if reuse and not isinstance(error, GraphBubbleUp):
                reuse.step_ended(message.position, has_failed=True)
            raise
        finally:
            reply.bill = (tab.earlier + meter.usage).as_data()
            reply.balance = meter.balance().as_data()
            reply.results = json.dumps([each.as_data() for each in records.values()])

    def _bind(self, encoded: str, chosen: str | None, flex: bool | None) -> tuple[CallStep, Callee]:
        """The step in a message, and what makes its call here."""
        step = decode(json.loads(encoded))
        models = Models.of(replace(self._project, flex=flex), chosen or self._model)
        try:
            for agent in [step.agent, *step.helpers.values()] if isinstance(step, ModelStep) else []:
                if models.get(agent.model).simulated and not asks_for_offline(agent, chosen):
                    raise SetupError("it has no real model; give it OPENAI_API_KEY, or start the run with --offline")
            return step, Bindings(self._tools, models, {}, self._workspace).callee(step)
        except SetupError as error:
            raise SetupError(f"the worker of the queue `{step.queue}` cannot run it: {error}") from None


def _written(message: Message, reply: Reply) -> WrittenFiles | None:
    if message.writes is None:
        return None
    return WrittenFiles((Written(*each) for each in message.writes), lambda _, write: reply.writes.append(write))


def _send_back(reply: Reply, copy: FileCopy) -> None:
    reply.files[copy.reference] = b64encode(copy.path.read_bytes()).decode()


def _switch(why_stopped: Callable[[], Failure | None], note_spending: Callable[[], None]) -> StopSwitch:
    """A switch that notes what has been spent before each try, and keeps asking whether the call is still wanted."""

    async def refresh() -> None:
        note_spending()
        if reason := why_stopped():
            switch.stop(reason)

    switch = StopSwitch(refresh, LOOK_SECONDS)
    return switch


def _never_pausing(spec: ToolSpec) -> ToolSpec:
    """The tool, failing where it would ask a person."""
    refusal = f"`{spec.name}` pauses for a person, which it cannot do on a worker; take the step off its queue"

    async def run(arguments: dict[str, Any]) -> Any:
        if not spec.needs_approval:
            try:
                return await spec.run(arguments)
            except Exception as error:
                if not isinstance(error, GraphInterrupt) and not is_interrupt_without_graph(error):
                    raise
        raise CallError(refusal, "never")

    return replace(spec, run=run, needs_approval=False)
