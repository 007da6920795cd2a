"""What a workflow says about a call: which model takes it, and how hard to try."""

from dataclasses import dataclass, replace
from typing import Any

# How many model calls may be in flight in a run that sets no `max_concurrency`: at first, and at most.
FIRST_PLACES = 8
MOST_PLACES = 64

# What may be done about a side effect that may have happened already.
KEEP = "keep"
AGAIN = "again"

CONTAINED = "__dsl2graph_contained"  # in `configurable`: the run is simulated, so it asks no embedding model
SIMULATED = "__dsl2graph_simulated"  # likewise: it is on the offline model, even if it may make side effects
LACKS_MODEL = "__dsl2graph_lacks_model"  # likewise: that is only because no model is set


@dataclass(frozen=True)
class Policy:
    """How often a call is tried again, after what delays, and how long one try may take.

    `retries` is None where nothing sets it: only passing faults, such as a 429, are then tried again.
    """

    retries: int | None = None
    delay: float = 0.5
    backoff: float = 1
    timeout: float | None = None


@dataclass(frozen=True)
class Limits:
    """What the settings say that a model's server allows."""

    requests_per_minute: float | None = None
    tokens_per_minute: float | None = None
    max_concurrency: int | None = None

    @property
    def has_a_rate(self) -> bool:
        """Whether calls are spread over the minute."""
        return bool(self.requests_per_minute or self.tokens_per_minute)


@dataclass(frozen=True)
class Budget:
    """The most that one run may spend on models. It is false if it sets no limit."""

    usd: float | None = None
    tokens: int | None = None

    def __bool__(self) -> bool:
        return self.usd is not None or self.tokens is not None

    def over(self, under: "Budget | None") -> "Budget":
        """This budget, with `under`'s limit in each unit that it leaves out."""
        given = {unit: limit for unit, limit in vars(self).items() if limit is not None}
        return replace(under or Budget(), **given)


@dataclass(frozen=True)
class ModelChoice:
    """A model's name, and how to ask it. None leaves a key to whatever lies under this choice."""

    name: str | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    top_p: float | None = None
    stop: list[str] | None = None
    seed: int | None = None
    reasoning_effort: str | None = None
    options: dict[str, Any] | None = None  # put in the request as they are
    fallback: list[str] | None = None  # names, in the order in which to try them

    def over(self, under: "ModelChoice") -> "ModelChoice":
        """This choice, with `under`'s value for each key, and each option, that it leaves out."""
        if self.name and under.name and self.name != under.name:  # these three belong to the other model
            under = replace(under, options=None, fallback=None, reasoning_effort=None)
        given = {key: value for key, value in vars(self).items() if value is not None}
        if self.options and under.options:
            given["options"] = under.options | self.options
        return replace(under, **given)


# What `options` may not set, in any provider's spelling: what is asked, of whom, and how the answer comes back.
RESERVED_OPTIONS = frozenset(
    {"model", "models", "messages", "input", "prompt", "contents", "system", "instructions", "system_instruction"}
    | {"tools", "functions", "mcp_servers", "plugins", "stream", "n"}
    | {"api_key", "api_base", "base_url", "headers", "extra_headers", "extra_body", "extra_query"}
)
