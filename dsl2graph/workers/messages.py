"""What a coordinator sends a worker, and what comes back. Both are JSON text."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

from dsl2graph.calls.spending.balance import Balance
from dsl2graph.calls.spending.usage import Tally, Usage
from dsl2graph.core import limits
from dsl2graph.core.values import settled
from dsl2graph.errors import SetupError
from dsl2graph.failures import Failure

# Raise it, and add a step to `_upgraded`, for any change that a message already in a queue would not survive.
VERSION = 4

ROW = "row-"  # starts the id of a call that is a batch's whole row


@dataclass(frozen=True)
class Message:
    """One step's call, for a worker to make."""

    step: str  # the encoded step, which has a version of its own
    model: str | None  # the run's choice for every step
    request: dict[str, Any]
    task: dict[str, str]  # the coordinator's, for `idempotency_key`
    run: str
    position: str
    balance: dict[str, Any] = field(default_factory=lambda: Balance().as_data())  # whose budget is its allowance
    lent: list[dict[str, Any]] | None = None  # an earlier run's results; None where this run keeps none
    made: list[dict[str, Any]] = field(default_factory=list)  # an agent's side effects so far; see `deferring.py`
    key: str | None = None  # a tool's idempotency key
    files: dict[str, str] = field(default_factory=dict)  # by reference, in base64: the worker may have no such file
    wants_sources: bool = False  # the run is a batch's row, which keeps what its result rests on
    writes: list[Any] | None = None  # if the run keeps what it writes: each `Written` that the request may name
    flex: bool | None = None  # the run's choice of tier
    is_repeatable: bool = True  # even while a worker that has fallen silent may still be making it

    def as_text(self) -> str:
        """The message as text, because Celery's JSON gives some keys a meaning of its own."""
        return json.dumps({"version": VERSION, **vars(self)})

    @classmethod
    def read(cls, text: str) -> Self:
        return cls(**_fields_in(text))


@dataclass(frozen=True)
class RowMessage:
    """Names a batch's row for a worker to run. The row is in the store, which the worker finds by its own settings."""

    run: str
    run_version: int
    batch: str
    session: str  # the coordinator's, which holds the batch
    on_change: str | None = None  # the batch's answer about side effects that may repeat
    flex: bool | None = None  # its choice of tier, which holds for a row that began on another

    def as_text(self) -> str:
        return json.dumps({"version": VERSION, **vars(self)})

    @classmethod
    def read(cls, text: str) -> Self:
        fields = _fields_in(text)
        fields.pop("balance", None)  # which an earlier version had; a batch's budget is in the store
        return cls(**fields)


def _fields_in(text: str) -> dict[str, Any]:
    data = json.loads(text)
    version = data.pop("version", 1)
    if version > VERSION:
        raise SetupError(f"the message has version {version}, and this worker reads up to {VERSION}; upgrade it")
    return _upgraded(data, version)


def _upgraded(data: dict[str, Any], version: int) -> dict[str, Any]:
    if version < 2:
        data |= {"run": data["task"]["thread_id"], "position": ""}
    if version < 4:
        data.pop("blind_spot", None)
        data["balance"] = {"budget": data.pop("budget", {}), "spent": data.pop("spent", ())}
    return data


@dataclass
class Reply:
    """What a worker sends back: an `output`, an `error`, or that it was `stopped`. A reader ignores unknown keys."""

    step: str = ""
    output: Any = None
    error: str | None = None
    timed_out: bool = False
    outcome: Any = "failed"  # with an error: as a `CallError` has it, or `abandoned` by a silent worker
    stopped: bool = False
    tally: Tally = field(default_factory=Tally)
    # The usage that no earlier reply has reported. The tally of a step that was redone repeats what they did.
    bill: dict[str, Any] | None = None
    wants: dict[str, Any] | None = None  # the side effect at which an agent has stopped
    refused_by: dict[str, Any] | None = None  # the failure with which the budget stopped it
    balance: dict[str, Any] | None = None  # as the worker's meter ended
    results: str = "[]"  # for reuse; as JSON text, since they nest deeper than an output may
    sources: list[Any] = field(default_factory=list)  # each `Source` that the call used, if the message wants them
    files: dict[str, str] = field(default_factory=dict)  # those that the call made, as a message has them
    writes: list[Any] = field(default_factory=list)  # each `Written` of the call, if the run keeps them

    @property
    def unreported(self) -> Usage:
        return self.tally.usage if self.bill is None else Usage.from_data(self.bill)

    @property
    def needs_more(self) -> bool:
        """Whether the worker's allowance was not enough."""
        return bool(self.refused_by and self.refused_by["kind"] in ("out_of_dollars", "out_of_tokens"))

    @property
    def blind_spot(self) -> Failure | None:
        """Why the worker could not tell a cost, if so."""
        return Balance.from_data(self.balance).blind_spot if self.balance else None

    def as_text(self) -> str:
        return json.dumps({name: value for name, value in vars(self).items() if name != "tally"} | self.tally.as_data())

    @classmethod
    def read(cls, text: str) -> Self:
        data = settled(json.loads(text), limits.WRAPPED_NESTING)  # a worker may run an older version
        return cls(
            **{name: data[name] for name in cls.__dataclass_fields__ if name in data}, tally=Tally.from_data(data)
        )
