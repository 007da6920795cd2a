"""An answer, with who gave it and when."""

from typing import Any, NamedTuple

_SIGNED = "@signed answer"


class Answer(NamedTuple):
    value: Any
    by: str | None = None
    at: float | None = None  # seconds since 1970, where a store has recorded it

    def signed(self) -> dict[str, Any]:
        """As the graph is given it."""
        return {_SIGNED: list(self)}

    @classmethod
    def read(cls, given: Any) -> "Answer":
        return cls(*given[_SIGNED]) if isinstance(given, dict) and _SIGNED in given else cls(given)
