"""What model and tool steps call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable

from dsl2graph.agent import Agent, AgentLoop, call_tool
from dsl2graph.agent.loop import TASK_PARAMETERS
from dsl2graph.agent.messages import opening
from dsl2graph.agent.state import MOST_AT_ONCE
from dsl2graph.calls.call import Call, Target
from dsl2graph.calls.caller import Caller
from dsl2graph.core import clock
from dsl2graph.core.concurrency import Work, adapter_for, either
from dsl2graph.core.extras import require_extra
from dsl2graph.core.values import Mismatch, conform, to_data
from dsl2graph.errors import SetupError, UnfitAnswer
from dsl2graph.flow.steps import AgentDefinition, CallStep, Code, ModelStep, ToolStep
from dsl2graph.graph.own_tools import run_with_files
from dsl2graph.models import Model, Models, is_chat_model
from dsl2graph.models.answers import ask
from dsl2graph.models.attached import content_of
from dsl2graph.models.selection import OFFLINE
from dsl2graph.models.structured import is_plain_text, read_data
from dsl2graph.tools import ToolRegistry, ToolSpec
from dsl2graph.tools.builtin.notify import channel_url
from dsl2graph.tools.builtin.workspace import Workspace
from dsl2graph.tools.sandbox.tool import code_tool

# A step's templates, filled in: a tool's `params`, or a model's `prompt`, `system` and each helper's `systems`.
# Where there are any, also its `examples`, `history`, `attachments` and each helper's `helper_examples`.
# Code has `params` and the run's `timezone`.
Request = dict[str, Any]
Callee = Callable[[Request, Caller], Work[Any]]


@dataclass
class Bindings:
    """The tools, models and agents that one compiled workflow's steps are bound to."""

    tools: ToolRegistry
    models: Models
    agents: Mapping[str, Any]  # from Python
    workspace: Workspace
    reachable: list[ToolSpec] = field(default_factory=list)  # every tool that the steps bound so far can call
    answering: list[Model] = field(default_factory=list)  # likewise, every model
    # Where the project has a broker: the callee of a step with a queue, given the step and its place.
    on_worker: Callable[[CallStep, str], Callee] | None = None

    @property
    def is_simulated(self) -> bool:
        """Whether any step that is bound so far gets its answers from the offline model."""
        return any(model.simulated for model in self.answering)

    @property
    def lacks_model(self) -> bool:
        """Whether the offline model answers any of them only because no model is set."""
        return any(model.unasked for model in self.answering)

    def callee(self, step: CallStep) -> Callee:
        """Bind a step to what it calls in this process. Raises SetupError if that is missing or cannot be used."""
        if isinstance(step, Code):
            return _code_callee(step)
        if isinstance(step, ToolStep):
            return self._tool_callee(step)
        callee = self._model_callee(step)
        return _lenient(callee) if step.lenient else callee

    def tool(self, name: str) -> ToolSpec:
        """The tool of this name, ready to be called. A user's own is given paths in place of files' references."""
        spec = self.tools.get(name)
        if not spec:
            raise SetupError(f"there is no tool `{name}`")
        spec.require_usable()
        if spec.builtin:
            return spec
        return replace(spec, run=partial(run_with_files, spec, self.workspace))

    def _tool_callee(self, step: ToolStep) -> Callee:
        spec = step.as_called(self.tool(step.tool))
        self.reachable.append(spec)
        channel = step.params.get("channel")
        is_offline = self.models.override_name == OFFLINE  # which sends nothing, and so needs no keys
        if spec.channels is not None and channel and channel.plain_text and not is_offline:
            channel_url(spec.channels, channel.plain_text)  # an unset variable is found before any work is done
        return lambda request, caller: call_tool(spec, request["params"], caller)

    def _model_callee(self, step: ModelStep) -> Callee:
        name = step.agent_id or step.id
        is_from_python = step.agent_id in self.agents
        agent = self._from_python(name) if is_from_python else self._from_workflow(name, step.agent, step)
        if isinstance(agent, ToolSpec):
            return _plain_agent_callee(agent, step)
        self.reachable += agent.all_tools()
        self.answering += agent.all_models()
        # An agent from Python keeps its own system text, and gets no examples, unless the step itself gives some.
        takes_system = not is_from_python or step.has_own_system
        takes_examples = not is_from_python or step.has_own_examples
        at_once = MOST_AT_ONCE if step.overlapped else 1
        templates = filter(None, [step.agent.system, step.prompt])
        fixed_texts = [text for each in templates for text in each.compiled.fixed_texts]

        async def answer(request: Request, caller: Caller) -> Any:
            system = request["system"] if takes_system else None
            examples = request.get("examples", ()) if takes_examples else ()
            caller = replace(
                caller,
                systems=request["systems"],
                examples=request.get("helper_examples", {}),
                history=request.get("history", ()),
                history_grows=len(request.get("history", ())) < step.history,
                fixed_texts=fixed_texts,
            )
            task = content_of(request["prompt"], request.get("attachments", ()))
            follows_system = system and not (examples or caller.history or agent.tools)
            if not task and (follows_system or not step.has_prompt):  # providers refuse an empty message
                return await ask(agent.model, opening(system, examples, caller), caller, step.schema)
            return await agent.answer(task, caller, step.schema, system, examples, at_once)

        return answer

    def _from_workflow(self, name: str, agent: AgentDefinition, step: ModelStep) -> AgentLoop:
        """Bind an agent that the workflow defines: the step's own, or one of its specialists."""

        def tool_or_specialist(name: str) -> AgentLoop | ToolSpec:
            if name in self.agents:
                return self._from_python(name)
            if name in step.helpers:
                return self._from_workflow(name, step.helpers[name], step)
            return self.tool(name)

        description = agent.description or (agent.system.source if agent.system else "")
        tools = [tool_or_specialist(each) for each in agent.tools]
        return AgentLoop(self.models.get(agent.model), tools, None, agent.max_iterations, name, description)

    def _from_python(self, name: str) -> AgentLoop | ToolSpec:
        """Bind an agent that the caller gave. A function or a Runnable is a plain agent: a tool that takes a task."""
        agent = self.agents[name]
        if is_chat_model(agent):
            agent = Agent(agent)
        if isinstance(agent, Agent):
            loop = agent.loop(self.models)
            loop.name = name
            return loop
        if isinstance(agent, Runnable):
            return _plain_agent(name, "", _replying_with(agent))
        if callable(agent):
            return _plain_agent(name, agent.__doc__ or "", adapter_for(agent))
        raise SetupError(f"the agent `{name}` must be an Agent, a Runnable or a function, not {agent!r}")


def _code_callee(step: Code) -> Callee:
    require_extra("code", f"step `{step.id}`")

    async def call(request: Request, caller: Caller) -> Any:
        # The tool times itself, so that a wait for an interpreter behind other steps' endless loops does not count.
        untimed = replace(caller, policy=replace(caller.policy, timeout=None))
        return await call_tool(tool_of_code(step, request), request["params"], untimed)

    return call


def tool_of_code(step: Code, request: Request) -> ToolSpec:
    """The step's code as a tool, whose clock shows the present time in the run's zone."""
    now = clock.now().astimezone(clock.zone(request["timezone"]))
    return code_tool(step.code, step.schema, step.policy.timeout, now)


def _replying_with(agent: Runnable[Any, Any]) -> Callable[[str], Work[Any]]:
    """Make a function that gives a task to the Runnable, in the form that it takes, and returns its answer."""

    async def converse(task: str) -> Any:
        state = await either(agent.invoke, agent.ainvoke, {"messages": [("user", task)]})
        return state.get("structured_response", state["messages"][-1])

    async def invoke(task: str) -> Any:
        return await either(agent.invoke, agent.ainvoke, task)

    takes_messages = "messages" in getattr(agent, "channels", ())  # such as LangChain's `create_agent`
    return converse if takes_messages else invoke


def _plain_agent(name: str, description: str, reply_to: Callable[[str], Work[Any]]) -> ToolSpec:
    """Make a tool of a function from a task to its answer."""

    async def run(arguments: dict[str, Any]) -> Any:
        answer = await reply_to(arguments["task"])
        return str(answer.text) if isinstance(answer, BaseMessage) else answer

    return ToolSpec(name, description, TASK_PARAMETERS, run, reports_itself=True)


def _lenient(callee: Callee) -> Callee:
    """Make the callee give null for an answer that does not fit the step's schema."""

    async def answer(request: Request, caller: Caller) -> Any:
        try:
            return await callee(request, caller)
        except (UnfitAnswer, Mismatch):  # a plain agent is not asked again, and so raises the latter
            return None

    return answer


def _plain_agent_callee(agent: ToolSpec, step: ModelStep) -> Callee:
    """Make the callee that gives the step's prompt to a plain agent, and fits the answer to the step's schema."""
    for key, is_used in [("attach", step.attach), ("history", step.history)]:
        if is_used:
            raise SetupError(f"step `{step.id}` has `{key}`, and the agent `{agent.name}` from Python takes only text")
    schema = step.schema

    async def send(call: Call) -> Any:
        return to_data(await agent.run(call.request))

    async def answer(request: Request, caller: Caller) -> Any:
        target = Target(agent.name, send, acts=True)  # nothing tells us what it does
        reply = await caller.call("model", {"task": request["prompt"]}, [target], repeatable=False)
        if schema is None:
            return reply
        if isinstance(reply, str) and not is_plain_text(schema):
            return read_data(reply, schema)
        return conform(reply, schema, "the answer")

    return answer
