"""memory.save and memory.search."""

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from hashlib import sha256
from typing import TYPE_CHECKING, Annotated, Any

from dsl2graph.core.chat import MEMORY_OWNER, RECALLS_COMMON
from dsl2graph.core.events import report_progress
from dsl2graph.core.policy import SIMULATED
from dsl2graph.errors import CallError
from dsl2graph.formats.documents import Page
from dsl2graph.settings import Project
from dsl2graph.tools.search.passages import PASSAGE_BYTES, Splitter
from dsl2graph.tools.search.vectors import Embedder, batches, may_embed
from dsl2graph.tools.search.words import codes_in, words_in
from dsl2graph.tools.spec import run_setting

if TYPE_CHECKING:
    from langgraph.store.base import BaseStore, SearchItem

    from dsl2graph.tools.search.index import Index

NAMESPACE = ("dsl2graph", "memory")
FILE_NAME = "memory.sqlite"
TEXT_CHARACTERS = 100_000
_EVERYTHING = 2**31 - 1

Namespace = tuple[str, ...]
Shared = Annotated[bool, "Use the memories that all users share, and not this user's own"]


class Memory:
    """The tools that save and find a project's memories, in a LangGraph store.

    The store is the only record, since others may write to it too. Each search brings the index in step with it.

    Each memory keeps its passages' vectors, and the name of their model. A store's index would not find what was
    saved before the project named an embedding model, or under another one.
    """

    def __init__(self, project: Project, store: "BaseStore | None") -> None:
        self._project = project
        self._given = store
        self._store_has_index = bool(getattr(store, "index_config", None))
        self._embedder = Embedder(project) if project.embeddings and not self._store_has_index else None
        self._lock = threading.Lock()  # of the index

    def save(self, text: Annotated[str, "What to remember"], shared: Shared = False) -> str:
        """Remember a fact or note for later runs. Gives its key."""
        if not text.strip() or len(text) > TEXT_CHARACTERS:
            raise CallError(f"`text` must have from 1 to {TEXT_CHARACTERS:,} characters", "never")
        key = sha256(text.encode()).hexdigest()[:16]
        value = self._values([text])[0]
        indexed = ["text"]
        if self._store_has_index and _passages(text) != [text]:
            value["passages"] = _passages(text)
            indexed = ["passages[*]"]
        namespace = _simulated(_namespace(shared)) if run_setting(SIMULATED) else _namespace(shared)
        with self._store() as store:
            store.put(namespace, key, value, index=indexed if may_embed() else False)
        return key

    def search(
        self, query: Annotated[str, "What to look for"], limit: int = 5, shared: Shared = False
    ) -> list[dict[str, Any]]:
        """Recall the remembered facts and notes that best match a query."""
        if limit < 1 or not query.strip():
            raise CallError("`query` must not be empty, and `limit` must be at least 1", "never")
        namespaces = _searched(shared)
        with self._store() as store:
            if self._store_has_index and may_embed():
                scored = [
                    (item.score or 0, item)
                    for passage in _passages(query)
                    for namespace in namespaces
                    for item in store.search(namespace, query=passage, limit=limit)
                ]
            else:
                items = [item for namespace in namespaces for item in store.search(namespace, limit=_EVERYTHING)]
                scored = self._scored(query, items, store)
        scored.sort(key=lambda pair: (pair[0], pair[1].updated_at), reverse=True)
        best: dict[tuple[str, str], dict[str, Any]] = {}  # a memory scores as its best passage or copy does
        for score, item in scored:
            match = {"key": item.key, "text": item.value["text"], "score": round(score, 4)}
            best.setdefault((item.key, item.value["text"]), match)
        return list(best.values())[:limit]

    def forget(self, owner: str) -> None:
        """Delete all that is kept for one owner."""
        if self._given is not None or (self._project.state_folder / FILE_NAME).exists():
            with self._store() as store:
                for namespace in (_namespace_of(owner), _simulated(_namespace_of(owner))):
                    for item in store.search(namespace, limit=_EVERYTHING):
                        store.delete(item.namespace, item.key)

    @contextmanager
    def _store(self) -> Iterator["BaseStore"]:
        """Opens the store: the one that was given, or else the project's own file."""
        if self._given is not None:
            yield self._given
            return
        from filelock import FileLock
        from langgraph.store.sqlite import SqliteStore

        folder = self._project.make_state_folder()
        with SqliteStore.from_conn_string(str(folder / FILE_NAME)) as store:
            with FileLock(folder / "memory.lock"):  # two first uses would both make the tables
                store.setup()
            yield store

    def _scored(self, query: str, items: list["SearchItem"], store: "BaseStore") -> list[tuple[float, "SearchItem"]]:
        """Each memory that matches the query, with its score. All are given, so that the newest can win a tie."""
        from dsl2graph.tools.search.index import Meaning

        if not items:
            return []
        by_name = {repr((item.namespace, item.key)): item for item in items}
        if self._embedder and may_embed():
            vector = self._embedder.of_query(query)
            self._embed_stale(items, store, self._embedder.name, len(vector))
            meaning = Meaning(f"{self._embedder.name} {len(vector)}", vector)
        else:
            meaning = None
        with self._lock, self._index.transaction():
            self._update_index(by_name, meaning.model if meaning else None)
            # Vectors hardly tell one product code from another, so codes count by words too.
            words = list(filter(self._index.uses, codes_in(query))) if meaning else words_in(query)
            hits = self._index.search(words, meaning, self._index.size())
        return [(hit.score, by_name[hit.source]) for hit in hits]

    @cached_property
    def _index(self) -> "Index":
        """The index of the memories. It is never on disk, so a project with a store of its own gets no files."""
        from dsl2graph.tools.search.index import Index

        index = Index()
        index.create()
        weakref.finalize(self, index.close)
        return index

    def _update_index(self, items: dict[str, "SearchItem"], model: str | None) -> None:
        """Makes the index hold these memories and no others."""
        index = self._index
        versions = {name: f"{bool(model)} {item.value['text']}" for name, item in items.items()}
        for name in index.remove_outdated(versions):
            text = items[name].value["text"]
            passages = _passages(text) if model else [text]  # words match however far apart they are
            index.add(name, map(Page, passages), versions[name])
        if model and not index.is_complete(model):
            vectors = dict(pair for item in items.values() for pair in _vectors_in(item.value))
            index.drop_unused_vectors()
            index.add_vectors(
                model, [(text, bytes.fromhex(vectors[text])) for text in index.texts_without_vectors(model)]
            )
            index.mark_complete(model)

    def _embed_stale(self, items: list["SearchItem"], store: "BaseStore", model: str, size: int) -> None:
        """Embeds each memory whose passages lack vectors of this model and size, in `items` and in the store."""
        digits = 2 * size  # a vector is stored in hexadecimal
        stale = [
            item
            for item in items
            if item.value.get("model") != model
            or len(item.value["vector"]) != digits * len(_passages(item.value["text"]))
        ]
        done = 0
        for batch in batches(stale):
            report_progress("embedding memories", done, len(stale))
            for item, value in zip(batch, self._values([item.value["text"] for item in batch]), strict=True):
                item.value = item.value | value
                store.put(item.namespace, item.key, item.value)
            done += len(batch)

    def _values(self, texts: list[str]) -> list[dict[str, Any]]:
        """What the store is to hold for each text."""
        if not self._embedder or not may_embed():
            return [{"text": text} for text in texts]
        model = self._embedder.name
        passages = {text: _passages(text) for text in texts}
        vectors: dict[str, bytes] = {}
        for batch in batches([passage for each in passages.values() for passage in each]):
            vectors.update(zip(batch, self._embedder.of_texts(batch), strict=True))
        return [
            {"text": text, "model": model, "vector": "".join(vectors[each].hex() for each in passages[text])}
            for text in texts
        ]


def _passages(text: str) -> list[str]:
    """The parts of a text that each get a vector, since a model refuses a long text or reads only its start."""
    if len(text.encode(errors="replace")) <= PASSAGE_BYTES:
        return [text]
    return list(dict.fromkeys(Splitter().split(text))) or [text]


def _vectors_in(value: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each passage of a stored memory with its vector. They are stored end to end, in hexadecimal."""
    passages = _passages(value["text"])
    digits = len(value["vector"]) // len(passages)
    for number, passage in enumerate(passages):
        yield passage, value["vector"][number * digits : (number + 1) * digits]


def _namespace(shared: bool) -> Namespace:
    """Where this call's memories are: with the run's user, or among the common ones."""
    owner = run_setting(MEMORY_OWNER)
    return NAMESPACE if shared or owner is None else _namespace_of(owner)


def _searched(shared: bool) -> list[Namespace]:
    """Where this call looks for memories."""
    own = _namespace(shared)
    real = [own, NAMESPACE] if own != NAMESPACE and run_setting(RECALLS_COMMON) else [own]
    return [*real, *map(_simulated, real)] if run_setting(SIMULATED) else real


def _simulated(namespace: Namespace) -> Namespace:
    """Where runs on the offline model save instead, so that no real run recalls what they made up."""
    return "dsl2graph", "simulated", *namespace[1:]


def _namespace_of(owner: str) -> Namespace:
    """Where one user's memories are. No namespace starts with another, since a search would then cover both."""
    return "dsl2graph", "chat", sha256(owner.encode()).hexdigest()
