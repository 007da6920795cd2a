"""Running one turn of a compiled chat: a run of the workflow's graph, with checkpoints in a namespace of its own."""

from collections import OrderedDict
from collections.abc import Sequence
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from uuid import uuid4

from langchain_core.messages import AIMessageChunk
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphInterrupt
from langgraph.graph.message import push_message
from langgraph.types import Command, Interrupt, StateSnapshot

from dsl2graph.calls.replay.digests import digest
from dsl2graph.calls.stop import Stopped
from dsl2graph.compat.langchain import as_ambient_config
from dsl2graph.compat.langgraph import CHECKPOINTER, config_apart, streams_messages
from dsl2graph.core.chat import CHANGES, MESSAGE, REPLY, STORED_MESSAGE, ChatContext
from dsl2graph.core.concurrency import call_briefly, either
from dsl2graph.core.copies import held, references_in
from dsl2graph.core.dialogue import reply_to_backing_out
from dsl2graph.core.given_files import GivenFiles
from dsl2graph.core.run_files import RunFiles
from dsl2graph.core.tokens import Token, TokenStream
from dsl2graph.errors import failure_of
from dsl2graph.flow.masks import masks_of
from dsl2graph.graph.compiled import ON_STEP, WorkflowGraph
from dsl2graph.graph.frame import Driver
from dsl2graph.graph.run_names import user_in

MOST_PAUSED_IN_MEMORY = 1000
_PREFIX = "turn:"  # of a turn's namespace, whose rest is the id of its run


class TurnInput(NamedTuple):
    """A turn to run, and what to give it."""

    namespace: str
    given: dict[str, Any] | Command[Any] | None  # its inputs, an answer, or nothing, to go on
    files: GivenFiles | None = None  # those among its inputs


class TurnResult(NamedTuple):
    outputs: dict[str, Any] | None  # None while it waits
    interrupts: Sequence[Interrupt] = ()
    stored_message: Any = None  # what `message` holds now, if the workflow stores to it


def new_turns_namespace(config: RunnableConfig) -> str:
    """Where the turn that this task starts has its checkpoints. It is the same if the task is run again."""
    return _PREFIX + digest(config["configurable"]["checkpoint_ns"])


class ReplyStream:
    """Puts the reply's tokens into the `messages` stream, as if the node that made this wrote them."""

    def __init__(self, config: RunnableConfig) -> None:
        self.message_id = str(uuid4())
        self._tokens = TokenStream(self._push)
        self._context = copy_context()
        self.on_token = self._tokens.relay if streams_messages(config) else None

    def finish(self, reply: str) -> None:
        """Send as much of the reply as has not been streamed."""
        if self.on_token:
            self._tokens.finish(reply)

    def _push(self, token: Token) -> None:
        if token.restart:  # that stream cannot take text back
            self.message_id = str(uuid4())
        self._context.copy().run(push_message, AIMessageChunk(content=token.text, id=self.message_id), state_key=None)


class _MemorySaver(InMemorySaver):
    """The checkpoints of one turn, where the caller has no checkpointer."""

    def __init__(self, files: GivenFiles | None) -> None:
        super().__init__()
        self.files = RunFiles(files.copies.values() if files else ())  # which last as long as the turn


@dataclass
class TurnRunner:
    """Runs a workflow's turns in the caller's checkpointer. With none, it keeps the latest paused ones in memory."""

    workflow: WorkflowGraph
    _in_memory: OrderedDict[str, InMemorySaver] = field(default_factory=OrderedDict)  # by namespace

    async def has_begun(self, namespace: str, config: RunnableConfig) -> bool:
        saver = config["configurable"].get(CHECKPOINTER)
        if not saver:
            return namespace in self._in_memory
        return bool(await either(saver.get_tuple, saver.aget_tuple, config_apart(config, namespace, saver)))

    async def state_of(self, namespace: str, config: RunnableConfig) -> StateSnapshot:
        """The state of a turn in the caller's checkpointer."""
        apart = config_apart(config, namespace, config["configurable"][CHECKPOINTER])
        state: StateSnapshot = await either(self.workflow.get_state, self.workflow.aget_state, apart)
        return state

    async def run(self, turn: TurnInput, chat: ChatContext, stream: ReplyStream, config: RunnableConfig) -> TurnResult:
        """Run a turn until it completes or waits. `config` is that of the node that this is called from."""
        settings = config["configurable"]
        callers_saver = settings.get(CHECKPOINTER)
        saver = callers_saver or self._in_memory.pop(turn.namespace, None) or _MemorySaver(turn.files)
        driver = Driver(
            turn.namespace.removeprefix(_PREFIX),
            on_step=settings.get(ON_STEP),
            user=user_in(settings),
            conversation=str(settings["thread_id"]) if settings.get("thread_id") else None,
            chat=chat,
            on_token=stream.on_token,
            streams_only_reply=True,
            can_wake=bool(callers_saver),
            files=saver.files if isinstance(saver, _MemorySaver) else None,
        )
        apart = config_apart(config, turn.namespace, saver, resumes=not isinstance(turn.given, dict))
        try:
            with as_ambient_config({}):
                outputs = await either(
                    self.workflow.invoke, self.workflow.ainvoke, turn.given, apart, durability="sync", driver=driver
                )
        except GraphInterrupt as pause:
            if not callers_saver:
                self._keep_in_memory(turn.namespace, saver)
            return TurnResult(None, pause.args[0], await self._stored_message(apart))
        except Stopped as stop:
            reply = reply_to_backing_out(failure_of(stop))
            if reply is None:
                raise
            return TurnResult({REPLY: reply})
        if not callers_saver:  # with one, each file was stored when it came
            await self._store_remembered_files(outputs)
        return TurnResult(outputs, stored_message=outputs.get(STORED_MESSAGE))

    async def _stored_message(self, paused: RunnableConfig) -> Any:
        if not masks_of(self.workflow.plan.flow):
            return None
        state = await either(self.workflow.get_state, self.workflow.aget_state, paused)
        return state.values.get(MESSAGE)

    async def _store_remembered_files(self, outputs: dict[str, Any]) -> None:
        """Has the files that a turn remembers outlast it."""
        for copy in filter(None, map(held, references_in(outputs.get(CHANGES)))):
            await call_briefly(self.workflow.plan.workspace.store_copy, copy)

    def _keep_in_memory(self, namespace: str, saver: InMemorySaver) -> None:
        self._in_memory[namespace] = saver
        if len(self._in_memory) > MOST_PAUSED_IN_MEMORY:
            self._in_memory.popitem(last=False)
