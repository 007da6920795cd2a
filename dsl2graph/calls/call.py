"""One model request or tool call, and the form of a link."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from dsl2graph.calls.identity import CallId
from dsl2graph.calls.pacing.crowd import Flight
from dsl2graph.calls.pacing.endpoint import Endpoint
from dsl2graph.calls.pacing.lanes import Lanes
from dsl2graph.calls.prompt_cache import CachePlan, Seam
from dsl2graph.calls.spending.bill import Bill
from dsl2graph.calls.spending.meter import Meter
from dsl2graph.calls.spending.prices import Tariff
from dsl2graph.calls.spending.quote import size_of
from dsl2graph.calls.spending.usage import Usage
from dsl2graph.calls.stop import Stop
from dsl2graph.core.concurrency import Work
from dsl2graph.core.files import FileWrite
from dsl2graph.core.policy import Limits, Policy
from dsl2graph.core.quotas import Quota

Kind = Literal["model", "tool"]


class Target(NamedTuple):
    """A model or a tool that can take a call."""

    name: str
    send: "Onward"  # makes the call, once
    endpoint: Endpoint | None = None
    limits: Limits = Limits()
    tariff: Tariff | None = None  # of a model that adds its replies to the call's `bill` itself
    terms: Any = None  # JSON data: all that shapes a model's answer, besides the messages
    acts: bool = False  # the call is a side effect
    writes: FileWrite | None = None  # if that is all that it does
    goes_outside: bool = False  # it is a built-in tool that acts beyond the workspace
    by_agent: bool = False  # a model has asked for it
    is_builtin: bool = False  # a tool of ours, whose requests of models are calls within its own
    code: str = ""  # a digest of a tool's code
    is_remote: bool = False  # a worker makes the call
    # Gives an upper estimate of the tokens in a model's messages. It reads attachments only if told to be exact.
    measure: Callable[[Any, bool], Work[int]] | None = None
    cache_plan: CachePlan | None = None  # where its provider caches only what is marked


@dataclass(slots=True)
class Call:
    """One model request or tool call, on its way through the chain."""

    id: CallId
    kind: Kind
    target: Target
    fallbacks: Sequence[Target]
    request: Any  # a model's messages, or a tool's arguments
    policy: Policy
    stop: Stop
    lanes: Lanes | None  # its run's, if they hold for it
    repeatable: bool  # a second try is safe, even if the first may still take effect

    # Filled in on the way, also where the call fails.
    usage: Usage = Usage()  # noqa: RUF009
    retries: int = 0
    quotas: dict[str, Quota] = field(default_factory=dict)  # from the headers of its last answer
    flight: Flight | None = None  # its latest try
    has_fallback: bool = False  # another target is still to be asked
    alone: bool = False  # this try must be the only one of its run in flight
    reused: bool = False
    may_have_acted: bool = False  # a try has been sent, and was not plainly refused
    meter: Meter | None = None  # the run's, where anybody wants costs
    bill: Bill | None = None  # of the try that is under way
    marks: Sequence[Seam] = ()  # where that try is marked for the prompt cache
    _size: int | None = None

    @property
    def size(self) -> int:
        """The bytes in a model's request, measured when they are first wanted. Any other call has 0."""
        if self._size is None:
            self._size = size_of(self.request) if self.target.tariff else 0
        return self._size

    @property
    def is_harmless_twice(self) -> bool:
        """Whether it is repeatable, or only replaces a file."""
        return self.repeatable or bool(self.target.writes and self.target.writes.replaces)

    def charge(self, usage: Usage) -> None:
        self.usage += usage


Onward = Callable[[Call], Work[Any]]
Link = Callable[[Call, Onward], Work[Any]]
