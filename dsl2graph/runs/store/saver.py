"""LangGraph's checkpointer for one run. It works in memory, and leaves its changes in the run's `Parts`.

A run never goes back in time, so it keeps far less than LangGraph's own would:

    checkpoint    only the latest of each graph
    writes        what each task wrote, from which the graph's state is replayed

Once a task's result is there, its subgraphs are of no use, and go. An interrupt is kept only by the task that raised
it, and not again by each block around that.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from hashlib import sha256
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import WRITES_IDX_MAP, Checkpoint, CheckpointMetadata, CheckpointTuple, PendingWrite
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Interrupt

from dsl2graph.compat.channels import as_first_write
from dsl2graph.compat.langgraph import INTERRUPT
from dsl2graph.compat.savers import InstantSaver, snapshots_in, write_order
from dsl2graph.compat.serializer import ExactSerializer
from dsl2graph.core.nodes import LOOKUPS
from dsl2graph.runs.store.chunks import LARGE, Packer, compressed, unpacked
from dsl2graph.runs.store.parts import Parts
from dsl2graph.runs.store.records import CHECKPOINT, WRITES, WRITTEN_CHUNK, Stored

SERIALIZER = ExactSerializer(JsonPlusSerializer(allowed_msgpack_modules=None))  # which imports nothing that data names


class RunSaver(InstantSaver):
    """The checkpointer of one live run, which starts from what the run has stored."""

    def __init__(self, parts: Parts, stored: Stored, on_lookup: Callable[[], object] = lambda: None) -> None:
        """`on_lookup` hears that one of an agent's calls has its result here, while others beside it may go on."""
        super().__init__(serde=SERIALIZER)
        self.on_interrupts: Callable[[Sequence[Interrupt]], object] = lambda _: None  # hears once they are kept
        self._on_lookup = on_lookup
        self._parts = parts
        self._chunks = dict(stored.get(WRITTEN_CHUNK, {}))
        self._packer = Packer(self._chunks)
        self._checkpoints = dict(stored.get(CHECKPOINT, {}))  # by graph: the run's own, or one run of a subgraph
        # By graph, and then by the part's name, which has the ids of the graph, its checkpoint and the task.
        self._writes: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
        for name, content in stored.get(WRITES, {}).items():
            graph, _, _ = name.partition(" ")
            self._writes[graph][name] = content
        self._subgraphs: defaultdict[str, set[str]] = defaultdict(set)  # by the task that runs them
        self._kept_interrupts: set[str] = set()  # the ids of those that this process has kept

    @property
    def is_empty(self) -> bool:
        """Whether the run has no checkpoint yet."""
        return not self._checkpoints

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        with self._parts.lock:
            graph = self._graph(config)
            if graph not in self._checkpoints:
                return None
            checkpoint, metadata, parent_id = self._loaded(self._checkpoints[graph])
            if config["configurable"].get("checkpoint_id") not in (None, checkpoint["id"]):
                return None
            parent = _config_of(config, parent_id) if parent_id else None
            writes = self._writes_in(graph, lambda checkpoint_id: checkpoint_id == checkpoint["id"])
            return CheckpointTuple(_config_of(config, checkpoint["id"]), checkpoint, metadata, parent, writes)

    def list(self, config: RunnableConfig | None, **_: Any) -> Iterator[CheckpointTuple]:
        latest = self.get_tuple(config) if config else None
        if latest:
            yield latest

    def earlier_writes(self, config: RunnableConfig) -> Sequence[PendingWrite]:
        """All that a graph's tasks wrote before its latest checkpoint, in order."""
        with self._parts.lock:
            graph = self._graph(config)
            if graph not in self._checkpoints:
                return []
            latest, _, _ = self._loaded(self._checkpoints[graph])
            return [*self._writes_in(graph, lambda checkpoint_id: checkpoint_id < latest["id"])]

    def put(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata, *_: Any
    ) -> RunnableConfig:
        """Keeps a checkpoint, in place of its graph's last one."""
        parent_id = config["configurable"].get("checkpoint_id")
        snapshots = snapshots_in(checkpoint)
        if snapshots:  # the next checkpoint will take this one's place, and will lack them
            self.put_values(_config_of(config, parent_id or ""), snapshots)
            kept = {name: value for name, value in checkpoint["channel_values"].items() if name not in snapshots}
            checkpoint = checkpoint | {"channel_values": kept}
        content = compressed(_dumped([checkpoint, metadata, parent_id]), above=LARGE)  # the next will replace it
        with self._parts.lock:
            graph = self._graph(config)
            self._checkpoints[graph] = content
            self._parts.put(CHECKPOINT, graph, content)
        return _config_of(config, checkpoint["id"])

    def put_values(self, config: RunnableConfig, values: Mapping[str, Any]) -> None:
        """Has the replay of these channels start afresh from these values, after the checkpoint in `config`."""
        writes = [(name, as_first_write(value)) for name, value in values.items()]
        self.put_writes(config, writes, task_id="values", task_path="~~last")  # which sorts after every real task

    def put_writes(self, config: RunnableConfig, writes: Sequence[Any], task_id: str, task_path: str = "") -> None:
        """Adds to what one task has written. Once it has a result, its subgraphs go."""
        with self._parts.lock:
            own_writes = self._own(writes, task_id)
            if own_writes:
                self._add_writes(config, own_writes, task_id, task_path)
        if any(name == LOOKUPS and value for name, value in writes):
            self._on_lookup()
        for name, value in writes:
            if name == INTERRUPT:
                self.on_interrupts(value)

    def get_next_version(self, current: Any, channel: None) -> Any:
        """A channel's next version. It is short, since each checkpoint lists one for every node so far.

        A run never forks, so versions need no random part.
        """
        return f"{int(current or 0) + 1:09}"

    def _own(self, writes: Sequence[Any], task_id: str) -> Sequence[Any]:
        """A task's writes, less the interrupts that it only passes on. Of its own, it has one at a time."""
        own = []
        for channel, value in writes:
            if channel != INTERRUPT:
                own.append((channel, value))
            elif task_id not in self._subgraphs or value[0].id not in self._kept_interrupts:
                self._kept_interrupts.add(value[0].id)
                own.append((channel, value[:1]))
        return own

    def _add_writes(self, config: RunnableConfig, writes: Sequence[Any], task_id: str, task_path: str) -> None:
        graph = self._graph(config)
        name = f"{graph} {config['configurable']['checkpoint_id']} {task_id}"
        earlier = self._writes[graph].get(name)
        kept = self._merged(earlier, writes)
        numbered = [[index, channel, value] for index, (channel, value) in kept.items()]
        content = self._packer.packed(_dumped([task_path, numbered]), self._keep_chunk)
        if content != earlier:  # a task that is still waiting says so again on each resume
            self._writes[graph][name] = content
            self._parts.put(WRITES, name, content)
        has_result = any(index >= 0 for index in kept)
        if has_result:
            for subgraph in self._subgraphs.pop(task_id, ()):
                self._drop(subgraph)

    def _merged(self, stored: bytes | None, writes: Sequence[Any]) -> dict[int, tuple[str, Any]]:
        """A task's stored writes with these new ones, by index.

        An error, an interrupt or an answer has a negative index, and replaces the one before. A result is written once.
        """
        merged = {}
        if stored is not None:
            _, earlier = self._loaded(stored)
            merged = {index: (name, value) for index, name, value in earlier}
        for number, (name, value) in enumerate(writes):
            index = WRITES_IDX_MAP.get(name, number)
            if index < 0 or index not in merged:
                merged[index] = name, value
        return merged

    def _graph(self, config: RunnableConfig) -> str:
        """The name of the graph that a config means. This also notes which task runs it."""
        namespace = config["configurable"].get("checkpoint_ns", "")
        # It is a hash, since a namespace grows too long for an index as blocks nest.
        graph = sha256(namespace.encode(errors="surrogatepass")).hexdigest()[:24]
        # A namespace ends in `node:task`, or in `node:task|1` for a task's second subgraph.
        task_id = namespace.rpartition(":")[2].partition("|")[0]
        self._subgraphs[task_id].add(graph)
        return graph

    def _drop(self, graph: str) -> None:
        """Removes all of a graph's parts."""
        self._checkpoints.pop(graph, None)
        self._parts.drop(CHECKPOINT, graph)
        for name in self._writes.pop(graph, ()):
            self._parts.drop(WRITES, name)

    def _writes_in(self, graph: str, is_wanted: Callable[[str], bool]) -> Any:
        """What all tasks wrote after the checkpoints with the wanted ids, in LangGraph's order."""
        ordered = []
        for name, content in self._writes[graph].items():
            _, checkpoint_id, task_id = name.split(" ", 2)
            if not is_wanted(checkpoint_id):
                continue
            path, writes = self._loaded(content)
            for index, channel, value in writes:
                place = checkpoint_id, write_order(path, task_id, index)
                ordered.append((place, (task_id, channel, value)))
        return [write for _, write in sorted(ordered, key=lambda each: each[0])]

    def _keep_chunk(self, name: str, content: bytes) -> None:
        self._chunks[name] = content
        self._parts.put(WRITTEN_CHUNK, name, content)

    def _loaded(self, stored: bytes) -> Any:
        """The value that was dumped and packed as these bytes."""
        kind, _, content = unpacked(stored, self._chunks).partition(b"\n")
        return SERIALIZER.loads_typed((kind.decode(), content))


def _dumped(value: Any) -> bytes:
    """A value as bytes: a line that names its encoding, and then its content."""
    kind, content = SERIALIZER.dumps_typed(value)
    return b"%s\n%s" % (kind.encode(), content)


def _config_of(config: RunnableConfig, checkpoint_id: str) -> RunnableConfig:
    """The config that names one checkpoint of the same graph."""
    given = config["configurable"]
    place = {"thread_id": given["thread_id"], "checkpoint_ns": given.get("checkpoint_ns", "")}
    return {"configurable": place | {"checkpoint_id": checkpoint_id}}
