"""The record of one side effect."""

from dataclasses import dataclass, field
from typing import Any, Literal

from dsl2graph.core import presence
from dsl2graph.core.position import Position

# A call is `sent` from just before it leaves until it ends, so a crash leaves it so. One that was `refused` is known to
# have done nothing. One that `failed` may have had its effect, and one that `timed out` or was `abandoned` may still
# be at work. One is `in question` while a person is asked whether to send it at all.
Outcome = Literal["in question", "sent", "finished", "refused", "failed", "timed out", "abandoned"]


@dataclass(frozen=True)
class Effect:
    """One call of a tool that is not read-only, through all its tries and runs. Every field is JSON data."""

    id: str
    tool: str
    digests: list[str]  # of the tool and its arguments; a person's `keep` adds that of the changed call
    arguments: str  # as they are shown to a person
    key: str | None  # for idempotency; None if the release that sent the call did not keep it
    outcome: Outcome
    time: float  # when it was last sent, in seconds since 1970

    # Who made it, or took it last.
    run: str
    step: str
    at: str  # that step's position
    task: str  # a digest of the LangGraph task
    by_agent: bool = False
    questions: int = 0  # how many that task has had answered about it
    sender: str = ""  # the process that is making it, where the store could take that for dead while it lives

    output: Any = None
    code: str = ""  # a digest of the tool's code at the time
    file: str | None = None  # the one that it appended to
    writes: list[list[Any]] = field(default_factory=list)  # each `Written` that its run kept
    fingerprints: list[str] = field(default_factory=list)  # all that format 2 kept of some calls

    @property
    def may_have_acted(self) -> bool:
        return self.outcome not in ("in question", "refused")

    @property
    def may_be_at_work(self) -> bool:
        """Whether it was given up, or its process has fallen silent, with no sign that it has ended."""
        if self.outcome == "sent":
            return bool(self.sender) and not presence.has_ended(self.sender)
        return self.outcome in ("timed out", "abandoned")

    @property
    def is_lone(self) -> bool:
        """Whether its step makes no other call, being outside loops, cycles and agents."""
        position = Position.parse(self.at)
        return not (self.by_agent or position.passes or any(hop.visit for hop in position))

    def as_data(self) -> dict[str, Any]:
        """As JSON data, which `Effect(**data)` reads."""
        return dict(vars(self))
