"""What LangGraph offers no public or stable way to do with a config, a running task or a compiled graph."""

from collections.abc import Callable, Collection
from copy import copy
from typing import Any

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.base import RunnableBindingBase
from langgraph._internal._config import ensure_config
from langgraph._internal._constants import (
    CONFIG_KEY_CALL,
    CONFIG_KEY_CHECKPOINTER,
    CONFIG_KEY_READ,
    CONFIG_KEY_RESUME_MAP,
    CONFIG_KEY_RESUMING,
    CONFIG_KEY_RUNTIME,
    CONFIG_KEY_SCRATCHPAD,
    CONFIG_KEY_TASK_ID,
    TASKS,
)
from langgraph.channels import BinaryOperatorAggregate, Topic
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel._messages import StreamMessagesHandler
from langgraph.pregel._read import PregelNode
from langgraph.runtime import DEFAULT_RUNTIME, Runtime
from langgraph.types import Send

from dsl2graph.compat.serializer import with_exact_values

Graph = CompiledStateGraph[Any, Any, Any, Any]

CHECKPOINTER: str = CONFIG_KEY_CHECKPOINTER  # the key in `configurable` that overrides a graph's own
INTERRUPT = "__interrupt__"  # the key of a result's questions, and the channel that stores them
ROOT_CHANNEL = "__root__"  # the one channel of a graph whose state has no keys of its own

_NOWHERE = Send("__nowhere__", None)  # to a node with nothing to run, for which LangGraph makes no task


def effective_config(graph: Graph, given: RunnableConfig | None) -> RunnableConfig:
    """The config that the graph would run with: its own, the caller's, and that of a node around it."""
    return ensure_config(graph.config, given)


def is_within_a_node(config: RunnableConfig) -> bool:
    """Whether a graph that is run with this config is a subgraph of a running one."""
    return CONFIG_KEY_TASK_ID in config["configurable"]


def parent_reducers(graph: Graph, config: RunnableConfig) -> dict[str, Callable[[Any, Any], Any]] | None:
    """By key, the reducers of the running graph whose node this graph is. None if it is only called within one."""
    if CONFIG_KEY_CALL not in config["configurable"]:
        return None
    loop = loop_of(config)
    node = loop.nodes.get(config.get("metadata", {}).get("langgraph_node"))
    runnable = node.bound if node else None
    while isinstance(runnable, RunnableBindingBase):  # as from `with_retry`
        runnable = runnable.bound
    if runnable is not graph:
        return None
    return {key: each.operator for key, each in loop.channels.items() if isinstance(each, BinaryOperatorAggregate)}


def runtime_of(config: RunnableConfig) -> Runtime[Any]:
    """The runtime of the running graph, with its store and context. Outside a graph, an empty one."""
    runtime: Runtime[Any] = config["configurable"].get(CONFIG_KEY_RUNTIME, DEFAULT_RUNTIME)
    return runtime


def detached_config(task: dict[str, str]) -> RunnableConfig:
    """A config for code that stands in for a task of a graph in another process."""
    return {"configurable": task | {CONFIG_KEY_RUNTIME: DEFAULT_RUNTIME}}


def config_apart(
    config: RunnableConfig, namespace: str, saver: BaseCheckpointSaver[Any], resumes: bool = False
) -> RunnableConfig:
    """From a node's config, make that of a subgraph which another task can resume.

    Its checkpoints go to `saver`, under `namespace`. What its models write stays out of the `messages` stream.
    """
    settings = config["configurable"]
    kept = {key: value for key, value in settings.items() if not key.startswith(("__pregel", "checkpoint_"))}
    kept |= {key: settings[key] for key in (CONFIG_KEY_TASK_ID, CONFIG_KEY_RUNTIME) if key in settings}
    kept["thread_id"] = settings.get("thread_id") or "none"
    kept["checkpoint_ns"] = namespace
    kept[CHECKPOINTER] = saver
    kept[CONFIG_KEY_RESUMING] = resumes  # only a root graph works this out, and without it the blocks would start anew
    callbacks = config.get("callbacks")
    if isinstance(callbacks, BaseCallbackManager):
        callbacks = callbacks.copy()
        for handler in _message_streams(config):
            callbacks.remove_handler(handler)
    return config | RunnableConfig(configurable=kept, callbacks=callbacks)


def streams_messages(config: RunnableConfig) -> bool:
    """Whether the caller of the running graph has asked for the `messages` stream."""
    return bool(_message_streams(config))


def count_as_streamed(config: RunnableConfig, message_ids: Collection[str]) -> None:
    """Keep these messages out of the `messages` stream, which takes any that a node was not given to be new."""
    for handler in _message_streams(config):
        handler.seen.update(message_ids)


def _message_streams(config: RunnableConfig) -> list[StreamMessagesHandler]:
    handlers = getattr(config.get("callbacks"), "handlers", ())
    return [each for each in handlers if isinstance(each, StreamMessagesHandler)]


def is_interrupt_without_graph(error: BaseException) -> bool:
    """Whether this is what `interrupt` raises under a `detached_config`."""
    return isinstance(error, KeyError) and error.args == (CONFIG_KEY_SCRATCHPAD,)


def skip_subgraph(config: RunnableConfig) -> None:
    """Count a subgraph that this node leaves out. The others find their checkpoints by the order of their calls."""
    config["configurable"][CONFIG_KEY_SCRATCHPAD].subgraph_counter()


def with_only_sends(graph: Graph, numbers: Collection[int]) -> Graph:
    """The graph, making tasks for only these of its `Send`s. Task ids and checkpoints stay as they are.

    One of those tasks must pause or fail. Otherwise the superstep would end without the others.
    """

    class SomeSends(Topic[Send]):
        def get(self) -> list[Send]:
            sends = super().get()
            kept = [_NOWHERE] * len(sends)
            for number in numbers:
                kept[number] = sends[number]
            return kept

    narrowed = copy(graph)
    narrowed.channels = graph.channels | {TASKS: SomeSends(Send)}
    narrowed.nodes = graph.nodes | {_NOWHERE.node: PregelNode(channels=[], triggers=[])}
    return narrowed


def tasks_beside(config: RunnableConfig) -> list[tuple[str, dict[str, Any]]]:
    """Each task of this one's superstep: its node, and what it has written to each channel.

    A resume runs only the tasks that had not finished. State lacks the others' writes until the superstep ends.
    """
    loop = loop_of(config)
    return [(task.name, dict(list(task.writes))) for task in list(loop.tasks.values())]


def earlier_interrupt(config: RunnableConfig) -> Any:
    """The value with which this task paused before, or None. A resume runs a paused task again from its top."""
    settings = config["configurable"]
    loop = loop_of(config)
    for task_id, channel, interrupts in list(loop.checkpoint_pending_writes):
        if task_id == settings[CONFIG_KEY_TASK_ID] and channel == INTERRUPT and interrupts:
            return interrupts[0].value
    return None


def was_given_by_id(config: RunnableConfig, value: Any) -> bool:
    """Whether this value of an `interrupt` has come under an interrupt's id, and not as a bare answer."""
    return any(value is each for each in config["configurable"].get(CONFIG_KEY_RESUME_MAP, {}).values())


def loop_of(config: RunnableConfig) -> Any:
    """The running graph that a task belongs to."""
    return config["configurable"][CONFIG_KEY_CALL].keywords["schedule_task"].__self__


def read_state(config: RunnableConfig, keys: list[str]) -> Any:
    """Read these keys of the state, for a task that a `Send` started, which is given only its argument."""
    return config["configurable"][CONFIG_KEY_READ](keys)


def declare_subgraph(graph: Graph, node: str, subgraph: Graph) -> None:
    """Let `get_state(subgraphs=True)` and `get_graph(xray=True)` find a graph that a node runs."""
    graph.nodes[node].subgraphs = [subgraph]


def attributes_of(graph: Graph) -> dict[str, Any]:
    """The arguments that make the same graph again, as an instance of a subclass."""
    return {name: value for name, value in vars(graph).items() if name != "__orig_class__"}


class CopyableGraph(CompiledStateGraph[Any, Any, Any, Any]):
    """A base for subclasses of a compiled graph. One is made from the `attributes_of` a graph, as `copy` does too."""

    def __init__(self, **attributes: Any) -> None:
        super().__init__(**attributes, auto_validate=False)
        vars(self).update({name: value for name, value in attributes.items() if name.startswith("_")})

    def _resolve_checkpointer(self, config: RunnableConfig) -> BaseCheckpointSaver[Any] | None:
        """The checkpointer to use, made able to store any JSON data.

        Runs and state methods all ask here, whether the checkpointer is the graph's, a parent's or a server's.
        """
        saver = super()._resolve_checkpointer(config)
        return with_exact_values(saver) if isinstance(saver, BaseCheckpointSaver) else saver
