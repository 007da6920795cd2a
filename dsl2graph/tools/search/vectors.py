"""Embeddings, kept as the bytes of unit vectors, and compared with no numerical library."""

import math
import struct
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from dsl2graph.core.policy import CONTAINED
from dsl2graph.errors import CallError
from dsl2graph.settings import Project
from dsl2graph.tools.spec import run_setting

if TYPE_CHECKING:
    from dsl2graph.models.embedding import EmbeddingModel

T = TypeVar("T")

BATCH = 64  # texts in one request, and so the most that a kill can waste
_SIGN_DIGIT = b"0" * 128 + b"1" * 128  # for each value of a float's last byte


def may_embed() -> bool:
    """Whether the run that is under way may ask an embedding model. A simulated one goes by words."""
    return not run_setting(CONTAINED)


class Embedder:
    """The project's embedding model."""

    def __init__(self, project: Project) -> None:
        self._project = project

    @property
    def name(self) -> str:
        """A name for the model's vectors. It changes too where a named model is pointed at another."""
        name = str(self._project.embeddings)
        named = self._project.models.get(name)
        if not named:
            return name
        from hashlib import sha256

        server = sha256(str(named.base_url).encode()).hexdigest()[:8]  # a URL may hold a key
        return f"{named.choice.name} at {server}"

    def of_query(self, query: str) -> bytes:
        return _packed(self._model.embed_query(query))

    def of_texts(self, texts: list[str]) -> list[bytes]:
        vectors = self._model.embed_documents(texts)
        if len(vectors) != len(texts):
            raise CallError(f"`{self._project.embeddings}` gave {len(vectors)} embeddings for {len(texts)} texts")
        return list(map(_packed, vectors))

    @cached_property
    def _model(self) -> "EmbeddingModel":
        from dsl2graph.models import embeddings

        return embeddings(str(self._project.embeddings), self._project.models)


def batches(items: Sequence[T]) -> Iterator[list[T]]:
    """The items in groups, each for one request."""
    return (list(items[start : start + BATCH]) for start in range(0, len(items), BATCH))


def numbers_in(vector: bytes) -> tuple[float, ...]:
    return struct.unpack(f"<{len(vector) // 4}f", vector)


def cosine(first: tuple[float, ...], second: tuple[float, ...]) -> float:
    """The cosine of unit vectors, from their distance, which Python works out far faster than a sum of products."""
    if not any(first) or not any(second):
        return 0
    return 1 - math.dist(first, second) ** 2 / 2


def signs_of(vector: bytes) -> bytes:
    """One bit for each number. Vectors that are close differ in few of these bits."""
    digits = vector[3::4].translate(_SIGN_DIGIT)
    return int(digits, 2).to_bytes(len(digits) // 8 + 1)


def _packed(numbers: list[float]) -> bytes:
    """The bytes of the unit vector that points the same way."""
    length = math.hypot(*numbers) or 1
    if not numbers or not math.isfinite(length):
        raise CallError("the embedding model gave a vector that is empty or not finite")
    return struct.pack(f"<{len(numbers)}f", *[each / length for each in numbers])
