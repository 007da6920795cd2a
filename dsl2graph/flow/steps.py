"""Flows, bodies and steps: the form of a workflow that the checker, the optimiser and the graph all work on.

All are plain data, so that a durable run can store them. See `codec.py` before you change a field. `walks.py` has the
functions that go through them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self, get_args

from dsl2graph.core.chat import RUN_HISTORY_TURNS, USER
from dsl2graph.core.cron import Schedule
from dsl2graph.core.policy import Budget, ModelChoice, Policy
from dsl2graph.core.values import Schema
from dsl2graph.flow.template import Template
from dsl2graph.language.source import Place, Source
from dsl2graph.templates import ITEM

if TYPE_CHECKING:
    from dsl2graph.tools import ToolSpec

WEB_TOOLS = ("http.get", "http.post", "http.request", "web.read")  # the built-in tools that take a `url`

# A link leads to a node of the same body, or out of it by one of these.
END = "end"
BREAK = "break"
CONTINUE = "continue"
EXITS = (END, BREAK, CONTINUE)

# The labels of links.
NEXT = "next"
TRUE = "true"
FALSE = "false"
CASE = "case "  # followed by the value
DEFAULT = "default"
ERROR = "error"
TIMEOUT = "timeout"
FAILURES = (ERROR, TIMEOUT)

# A key names something that steps read and write: a variable, `steps.ID` or `inputs`.
# This one holds the latest output in a body, which becomes the output of the body itself.
LAST = "@last"


@dataclass(frozen=True, kw_only=True, eq=False)
class Placed:
    """Where something was written. Places are only for messages: what a workflow means is in other fields."""

    place: Place = field(default_factory=Place)
    places: dict[str, Place] = field(default_factory=dict)

    def at(self, key: str) -> Place:
        """Where one of its keys was written."""
        return self.places.get(key, self.place)


@dataclass(frozen=True, kw_only=True, eq=False)
class BaseStep(Placed):
    """What all steps have. Each kind declares its traits, and other code asks for those rather than for the class.

    The defaults are the careful ones. A kind that declares nothing gets a node of its own, is never overlapped with
    another step, and has no step moved across it.
    """

    kind: ClassVar[str]  # its name in events and pictures
    is_call: ClassVar[bool] = False  # it calls a model or a tool
    is_block: ClassVar[bool] = False  # it runs other steps
    has_output: ClassVar[bool] = True  # a step with no output chooses one of its links instead
    success_links: ClassVar[tuple[str, ...]] = (NEXT,)  # the labels that it has even where no arm is written
    # These are about the step itself. The tools that it calls, and the steps inside it, are judged separately.
    has_side_effects: ClassVar[bool] = True
    side_effect: ClassVar[str] = "may have side effects"  # how `--explain` says so
    takes_time: ClassVar[bool] = True

    id: str
    node: str = ""  # unique in its body; a step that several arms share may have a node for each
    name: str = ""
    description: str = ""
    links: dict[str, str] = field(default_factory=dict)  # from a label to a node or an exit
    store_to: str | None = None
    append_to: str | None = None
    ignores_failure: bool = False
    queue: str | None = None
    rejected_keys: tuple[str, ...] = ()  # written, but already reported as errors
    merged: bool = False  # set by the optimiser: it needs no node or subgraph of its own
    unread: tuple[str, ...] = ()  # set by the optimiser: keys that it need not write

    @property
    def record(self) -> str:
        """The key that holds its `output`, `ok` and `error`."""
        return f"steps.{self.id}"

    @property
    def output_is_read(self) -> bool:
        """Whether anything later reads its output, under any of the keys that hold it."""
        if self.append_to:
            return True
        holders = [key for key in (self.record, LAST, self.store_to) if key]
        return any(key not in self.unread for key in holders)

    @property
    def has_subgraph(self) -> bool:
        """Whether it may save checkpoints of its own part-way through."""
        return not self.merged

    @property
    def templates(self) -> list[Template]:
        """Every template that it evaluates, found in the fields that its kind adds."""
        found = []
        for value in self._own_fields():
            if isinstance(value, Template):
                found.append(value)
            elif isinstance(value, dict):
                found += [part for part in value.values() if isinstance(part, Template)]
        return found

    @property
    def bodies(self) -> tuple["Body", ...]:
        """The bodies written inside it, which share its variables."""
        return ()

    @property
    def bodies_run(self) -> tuple["Body", ...]:
        """The bodies that it runs: those inside it, or the top level of the workflow that it calls."""
        return self.bodies

    @property
    def height(self) -> int:
        """How deep blocks and sub-workflows nest, from this step down."""
        return max((body.height + 1 for body in self.bodies_run), default=0)

    def with_bodies(self, bodies: Sequence["Body"]) -> Self:
        """A copy with these in place of its `bodies`."""
        return self

    def _own_fields(self) -> list[object]:
        """The values of the fields that its kind adds to those of every step."""
        return [getattr(self, name) for name in self.__dataclass_fields__ if name not in BaseStep.__dataclass_fields__]


@dataclass(frozen=True, eq=False)
class Example:
    """A question and its answer, which a model sees before its prompt."""

    user: Template
    assistant: Template


@dataclass(frozen=True, kw_only=True, eq=False)
class AgentDefinition(Placed):
    """How a model is asked, and what it may call: an entry of `agents`, or the same keys on a model step."""

    description: str = ""
    system: Template | None = None
    model: ModelChoice | None = None
    tools: tuple[str, ...] = ()
    max_iterations: int = 10
    examples: tuple[Example, ...] = ()

    @property
    def templates(self) -> list[Template]:
        shown = [template for example in self.examples for template in (example.user, example.assistant)]
        return [self.system, *shown] if self.system else shown


@dataclass(frozen=True, kw_only=True, eq=False)
class ModelStep(BaseStep):
    """Asks a model. With tools, the model works as an agent."""

    kind = "model"
    is_call = True
    has_side_effects = False

    prompt: Template
    has_prompt: bool = True  # without one, `prompt` is empty, and the system text does the asking
    attach: Template | None = None
    history: int = 0  # how many of a conversation's earlier turns it sees
    agent_id: str | None = None
    agent: AgentDefinition  # the step's own keys, over those of the agent that it names
    helpers: dict[str, AgentDefinition] = field(default_factory=dict)  # the agents among its tools, to any depth
    has_own_system: bool = False  # `system` is written on the step, so it replaces that of an agent from Python
    has_own_examples: bool = False  # likewise, so they are shown to an agent from Python
    schema: Schema | None = None
    lenient: bool = False  # an answer that does not fit the schema is null
    policy: Policy = field(default_factory=Policy)
    overlapped: bool = False  # set by the optimiser: the read-only calls of one round may run at once
    streams_reply: bool = False  # set by the optimiser: its text is sure to start a chat's reply

    @property
    def has_subgraph(self) -> bool:
        return bool(self.agent.tools)

    @property
    def question(self) -> Template:
        """The prompt or, in a step that has none, the system text."""
        return self.agent.system if self.agent.system and not self.has_prompt else self.prompt

    @property
    def templates(self) -> list[Template]:
        own = [self.prompt, self.attach] if self.attach else [self.prompt]
        agents = [self.agent, *self.helpers.values()]
        return own + [template for agent in agents for template in agent.templates]


@dataclass(frozen=True, kw_only=True, eq=False)
class ToolStep(BaseStep):
    """Calls one tool."""

    kind = "tool"
    is_call = True
    has_side_effects = False  # unless its tool has them

    tool: str
    params: dict[str, Template]
    policy: Policy = field(default_factory=Policy)
    has_own_timeout: bool = False  # `timeout` is written on the step, not taken from the settings
    read_only: bool = False  # this call changes nothing, though its tool could

    @property
    def has_subgraph(self) -> bool:
        return False

    def as_called(self, tool: "ToolSpec") -> "ToolSpec":
        """The step's tool, which is read-only here if the step says so, or if the arguments as written make it so."""
        written = {name: each.plain_text for name, each in self.params.items()}
        return replace(tool, read_only=True) if self.read_only or not tool.acts(written) else tool


@dataclass(frozen=True, kw_only=True, eq=False)
class Code(BaseStep):
    """Calls the function `main` of some Python, in a sandbox."""

    kind = "code"
    is_call = True
    has_side_effects = False

    code: str
    params: dict[str, Template]
    schema: Schema | None = None
    policy: Policy = field(default_factory=Policy)

    @property
    def has_subgraph(self) -> bool:
        return False


@dataclass(frozen=True, kw_only=True, eq=False)
class Transform(BaseStep):
    """Computes a value from a template."""

    kind = "transform"
    has_side_effects = False
    takes_time = False

    value: Template


@dataclass(frozen=True, kw_only=True, eq=False)
class Condition(BaseStep):
    """Leaves by its `true` link or its `false` link."""

    kind = "condition"
    has_output = False
    success_links = (TRUE, FALSE)
    has_side_effects = False
    takes_time = False

    test: Template
    likely: tuple[str, ...] = ()  # the labels of the links whose calls may run ahead


@dataclass(frozen=True, kw_only=True, eq=False)
class Switch(BaseStep):
    """Leaves by the link of the case that matches a value, or else by `default`."""

    kind = "switch"
    has_output = False
    success_links = (DEFAULT,)
    has_side_effects = False
    takes_time = False

    value: Template
    has_default: bool = False  # whether `default` is written; the link is there either way
    likely: tuple[str, ...] = ()  # the labels of the links whose calls may run ahead

    @property
    def cases(self) -> list[str]:
        """The values that have a link of their own, as they were written."""
        return [label.removeprefix(CASE) for label in self.links if label.startswith(CASE)]


@dataclass(frozen=True, kw_only=True, eq=False)
class Human(BaseStep):
    """Pauses the run until a person has answered a question."""

    kind = "human"
    side_effect = "asks a person"

    prompt: Template
    options: Template | None = None
    schema: Schema | None = None
    to: Template | None = None
    meanwhile: Template | None = None
    attach: Template | None = None
    timeout: Template | None = None
    notify: tuple[str, ...] = ()
    defaults: dict[str, Template] = field(default_factory=dict)  # by the JSON of each field's path in the schema

    @property
    def asks_user(self) -> bool:
        """Whether the question is for the chat's own user, and not for staff."""
        return self.to is not None and self.to.source == USER


@dataclass(frozen=True, kw_only=True, eq=False)
class Wait(BaseStep):
    """Lets time pass."""

    kind = "wait"
    side_effect = "waits"

    until: Template  # a duration or a time


@dataclass(frozen=True, kw_only=True, eq=False)
class Receive(BaseStep):
    """Pauses the run until something has been sent to a hook under its key."""

    kind = "receive"
    side_effect = "waits for a delivery"

    hook: str
    key: Template
    timeout: Template | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Fail(BaseStep):
    """Fails with a message. It has no link but that of its own `on_error`."""

    kind = "fail"
    has_output = False
    success_links = ()
    has_side_effects = False
    takes_time = False

    message: Template


@dataclass(frozen=True, kw_only=True, eq=False)
class Parallel(BaseStep):
    """Runs its branches at the same time."""

    kind = "parallel"
    is_block = True
    has_side_effects = False
    takes_time = False

    branches: dict[str, "Body"] = field(default_factory=dict)  # by the id of each one's first step

    @property
    def bodies(self) -> tuple["Body", ...]:
        return tuple(self.branches.values())

    def with_bodies(self, bodies: Sequence["Body"]) -> Self:
        return replace(self, branches=dict(zip(self.branches, bodies, strict=True)))


@dataclass(frozen=True, kw_only=True, eq=False)
class Loop(BaseStep):
    """Repeats its body. Exactly one of `over`, `while_` and `until` is set, and decides how often."""

    kind = "loop"
    is_block = True
    has_side_effects = False
    takes_time = False

    body: "Body"
    over: Template | None = None
    while_: Template | None = None
    until: Template | None = None
    item_var: str = "item"
    index_var: str = "index"
    max_iterations: int | None = None
    concurrency: int | None = None
    fresh: tuple[str, ...] = ()  # the keys that each pass starts without
    overlapped: bool = False  # set by the optimiser: its passes may run at once

    @property
    def bodies(self) -> tuple["Body", ...]:
        return (self.body,)

    def with_bodies(self, bodies: Sequence["Body"]) -> Self:
        return replace(self, body=bodies[0])

    @property
    def bound(self) -> tuple[str, ...]:
        """The names that exist only within the loop."""
        return (self.index_var, self.item_var) if self.over else (self.index_var,)


@dataclass(frozen=True, kw_only=True, eq=False)
class SubWorkflow(BaseStep):
    """Runs another workflow, with `params` as its inputs."""

    kind = "workflow"
    is_block = True
    has_side_effects = False
    takes_time = False

    flow: "Flow"
    params: dict[str, Template]

    @property
    def bodies_run(self) -> tuple["Body", ...]:
        return (self.flow.body,)

    @cached_property
    def templates(self) -> list[Template]:
        """Its parameters, and a read of `output_dir`, which the called workflow inherits."""
        return [*self.params.values(), Template("output_dir", "expression", self.place)]


@dataclass(frozen=True, kw_only=True, eq=False)
class Broken(BaseStep):
    """Stands in for a step with an error, so that the rest can be checked. It never runs."""

    kind = "broken"

    parts: tuple["Body", ...] = ()

    @property
    def bodies(self) -> tuple["Body", ...]:
        return self.parts

    def with_bodies(self, bodies: Sequence["Body"]) -> Self:
        return replace(self, parts=tuple(bodies))


Step = (
    ModelStep
    | ToolStep
    | Code
    | Transform
    | Condition
    | Switch
    | Human
    | Wait
    | Receive
    | Fail
    | Parallel
    | Loop
    | SubWorkflow
    | Broken
)
STEP_KINDS: dict[str, type[Step]] = {each.kind: each for each in get_args(Step)}
CallStep = ModelStep | ToolStep | Code  # those with the trait `is_call`


def class_of_type(type_name: str) -> type[Step]:
    """The class for a step's `type` in a file, where a model step is called `agent`."""
    return ModelStep if type_name == "agent" else STEP_KINDS[type_name]


@dataclass(frozen=True, eq=False)
class Lookahead:
    """Steps that are expected to follow one another, none of which has side effects."""

    ways: dict[str, tuple[str, ...]]  # for each node, those that lead to it from the first
    guessed: tuple[str, ...]  # the nodes that may run before a `likely` test on their way is decided


@dataclass(frozen=True, eq=False)
class Body:
    """The top level of a workflow, a branch, or what a loop repeats. `steps` are in written order."""

    entry: str
    steps: tuple[Step, ...]
    # Set by the optimiser: groups of nodes that start together. Each node lists those whose results it waits for.
    overlaps: tuple[dict[str, tuple[str, ...]], ...] = ()
    merged: bool = False  # set by the optimiser: its start and its end need no nodes of their own
    lookaheads: tuple[Lookahead, ...] = ()  # set by the optimiser

    @cached_property
    def by_node(self) -> dict[str, Step]:
        return {step.node: step for step in self.steps}

    @cached_property
    def all_steps(self) -> list[Step]:
        """Its steps and those of its blocks. A sub-workflow's steps have names of their own, and are left out."""
        found = []
        for step in self.steps:
            found.append(step)
            for body in step.bodies:
                found += body.all_steps
        return found

    @cached_property
    def height(self) -> int:
        """How deep blocks and sub-workflows nest within it."""
        return max((step.height for step in self.steps), default=0)

    def rewritten(self, change: Callable[[Step, Step], Step]) -> "Body":
        """A copy with each step, to any depth, replaced by `change(original, step)`.

        `step` already has its bodies rewritten. `original` is the object that analyses of the old flow know.
        """
        steps = []
        for original in self.steps:
            bodies = [body.rewritten(change) for body in original.bodies]
            steps.append(change(original, original.with_bodies(bodies)))
        return replace(self, steps=tuple(steps))


@dataclass(frozen=True, kw_only=True, eq=False)
class Flow(Placed):
    """A whole workflow after reading, with every link explicit."""

    id: str
    name: str
    description: str = ""
    version: str = ""
    inputs: Schema
    declares_inputs: bool = False  # if it does not, reading `inputs.NAME` declares NAME
    outputs: dict[str, Template] | None = None  # None for the inputs, the variables and `result`
    file_outputs: tuple[str, ...] = ()  # the outputs that are files, or lists of them
    agents: dict[str, AgentDefinition] = field(default_factory=dict)
    body: Body
    max_concurrency: int | None = None
    max_visits: int = 25
    budget: Budget | None = None
    schedule: Schedule | None = None
    serve: bool | None = None  # None leaves it to whether another served workflow calls it
    is_chat: bool = False
    remembered: tuple[str, ...] = ()  # the variables that last from turn to turn
    first_values: Mapping[str, Any] = field(default_factory=dict)  # of those, until a turn sets them
    source: Source

    @cached_property
    def lists(self) -> list[str]:
        """The variables that something appends to."""
        return list(dict.fromkeys(step.append_to for step in self.body.all_steps if step.append_to))

    @cached_property
    def variables(self) -> list[str]:
        """Every input and variable, in written order."""
        written = [name for step in self.body.all_steps for name in (step.store_to, step.append_to) if name]
        return list(dict.fromkeys([*self.inputs["properties"], *written]))

    @property
    def templates(self) -> list[Template]:
        """Those of its steps, followed by those of its outputs. A sub-workflow's own are left out."""
        of_steps = [template for step in self.body.all_steps for template in step.templates]
        return [*of_steps, *(self.outputs or {}).values()]

    @cached_property
    def reads_run(self) -> bool:
        """Whether a template reads the built-in `run`. A workflow with a `run` of its own does not have that."""
        loops = [step for step in self.body.all_steps if isinstance(step, Loop)]
        if "run" in self.variables or any("run" in loop.bound for loop in loops):
            return False
        return any(read.key == "run" for template in self.templates for read in template.reads)

    @cached_property
    def longest_history(self) -> int:
        """The most earlier turns of a chat that any of its model steps or templates sees."""
        of_models = [step.history for step in self.steps_run if isinstance(step, ModelStep)]
        return max([RUN_HISTORY_TURNS if self.reads_run_history else 0, *of_models])

    @cached_property
    def reads_run_history(self) -> bool:
        """Whether a template may read `run.history`, here or in a sub-workflow."""
        templates = [template for flow in self.all_flows if flow.reads_run for template in flow.templates]
        paths = [read.path for template in templates for read in template.reads if read.key == "run"]
        return any(not path or path[0] in ("history", ITEM) for path in paths)

    @cached_property
    def size(self) -> int:
        """How many steps it has, with a sub-workflow's counted at each use."""
        steps = self.body.all_steps
        return len(steps) + sum(step.flow.size for step in steps if isinstance(step, SubWorkflow))

    @cached_property
    def all_flows(self) -> list["Flow"]:
        """Itself and its sub-workflows, to any depth."""
        called = [step.flow for step in self.body.all_steps if isinstance(step, SubWorkflow)]
        return list(dict.fromkeys([self, *(each for flow in called for each in flow.all_flows)]))

    @cached_property
    def steps_run(self) -> list[Step]:
        """Every step that it can run, in blocks and sub-workflows too."""
        return [step for flow in self.all_flows for step in flow.body.all_steps]

    @property
    def offers_files(self) -> bool:
        """Whether it can give a person a file: as an output, or with a question or a message."""
        asks = any(step.attach for step in self.steps_run if isinstance(step, Human))
        sends = any("attach" in step.params for step in self.steps_run if isinstance(step, ToolStep))
        return asks or sends or any(flow.file_outputs for flow in self.all_flows)
