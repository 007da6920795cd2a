"""What a run says about each step as it goes."""

from dataclasses import dataclass, field
from typing import Any, Literal

from dsl2graph.core.position import Position


@dataclass
class StepEvent:
    """One run of one step. It is sent when a call or a block starts, and again when any step ends or waits.

    `key` names that run of the step: it is the same after a retry or a resume, with or without the optimiser.
    """

    key: str
    step: str
    name: str
    kind: str
    blocks: list[str]  # the ids of the blocks and sub-workflow steps around it, outermost first
    passes: list[int]  # the index in each loop around it
    status: Literal["running", "completed", "failed", "waiting", "stopped"] = "running"
    start: float = 0  # seconds since 1970
    duration: float = 0
    tries: int = 1
    tokens: dict[str, int] | None = None
    prompt: str | None = None
    attachments: list[str] | None = None  # each one's hash and name
    params: dict[str, Any] | None = None
    output: Any = None
    error: str | None = None
    arm: str | None = None  # the link that it took, where it had a choice
    question: str | None = None  # the id of the one that it is waiting on
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    model: str | None = None  # the one that answered
    usage: dict[str, Any] | None = None  # `calls`, `input`, `output`, `cached` and `usd`, if it paid for any call
    reused: int = 0  # how many of its calls took an earlier run's result
    size: int | None = None  # how many items a loop has

    @property
    def position(self) -> Position:
        return Position.parse(self.key)
