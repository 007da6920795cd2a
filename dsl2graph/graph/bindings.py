"""What model and tool steps call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable

from dsl2graph.agent import Agent, AgentLoop, call_tool
from dsl2graph.agent.loop import TASK_PARAMETERS
from dsl2graph.agent.state import MOST_AT_ONCE
from dsl2graph.calls.call import Call, Target
from dsl2graph.calls.caller import Caller
from dsl2graph.core.concurrency import Work, adapter_for, either
from dsl2graph.core.values import Schema, conform, to_data
from dsl2graph.errors import SetupError
from dsl2graph.flow.steps import AgentDefinition, ModelStep, ToolStep
from dsl2graph.models import Model, Models, is_chat_model
from dsl2graph.models.attached import content_of
from dsl2graph.models.structured import is_plain_text, read_data
from dsl2graph.tools import ToolRegistry, ToolSpec
from dsl2graph.tools.builtin.notify import channel_url
from dsl2graph.tools.builtin.workspace import Workspace

# A step's templates, filled in: a tool's `params`, or a model's `prompt`, `system` and each helper's `systems`.
# Where there are any, also its `examples`, `history`, `attachments` and each helper's `helper_examples`.
Request = dict[str, Any]
Callee = Callable[[Request, Caller], Work[Any]]


@dataclass
class Bindings:
    tools: ToolRegistry
    models: Models
    agents: Mapping[str, Any]  # from Python
    workspace: Workspace
    takes_files: bool = True  # whether the workflow has `file` inputs
    reachable: list[ToolSpec] = field(default_factory=list)  # every tool that the steps bound so far can call
    answering: list[Model] = field(default_factory=list)  # likewise, every model
    # Where the project has a broker: the callee of a step with a queue, given the step and its place.
    on_worker: Callable[[ModelStep | ToolStep, str], Callee] | None = None

    @property
    def is_simulated(self) -> bool:
        return any(model.simulated for model in self.answering)

    def callee(self, step: ModelStep | ToolStep) -> Callee:
        if isinstance(step, ToolStep):
            spec = self.tool(step.tool)
            self.reachable.append(spec)
            if spec.channels is not None and (channel := step.params.get("channel")) and channel.plain_text:
                channel_url(spec.channels, channel.plain_text)  # an unset variable is found before any work is done
            return lambda request, caller: call_tool(spec, request["params"], caller)
        name = step.agent_id or step.id
        agent = self._from_python(name) if step.agent_id in self.agents else self._loop(name, step.agent, step)
        if isinstance(agent, ToolSpec):
            if key := "attach" if step.attach else "history" if step.history else None:
                raise SetupError(f"step `{step.id}` has `{key}`, and the agent `{name}` from Python takes only text")
            return _plain_agent(agent, step.schema)
        self.reachable += agent.all_tools()
        self.answering += agent.all_models()
        keeps_own_system = step.agent_id in self.agents and not step.has_own_system
        takes_examples = step.agent_id not in self.agents or step.has_own_examples
        at_once = MOST_AT_ONCE if step.overlapped else 1

        async def answer(request: Request, caller: Caller) -> Any:
            system = None if keeps_own_system else request["system"]
            examples = request.get("examples", ()) if takes_examples else ()
            caller = replace(caller, systems=request["systems"], examples=request.get("helper_examples", {}))
            caller.history = request.get("history", ())
            task = content_of(request["prompt"], request.get("attachments", ()))
            return await agent.answer(task, caller, step.schema, system, examples, at_once)

        return answer

    def tool(self, name: str) -> ToolSpec:
        if not (spec := self.tools.get(name)):
            raise SetupError(f"there is no tool `{name}`")
        spec.require_usable()
        if spec.builtin or not self.takes_files:
            return spec
        return replace(spec, run=lambda arguments: spec.run(self.workspace.with_paths(arguments)))

    def _loop(self, name: str, agent: AgentDefinition, step: ModelStep) -> AgentLoop:
        def helper(name: str) -> AgentLoop | ToolSpec:
            if name in self.agents:
                return self._from_python(name)
            return self._loop(name, step.helpers[name], step) if name in step.helpers else self.tool(name)

        description = agent.description or (agent.system.source if agent.system else "")
        tools = [helper(each) for each in agent.tools]
        return AgentLoop(self.models.get(agent.model), tools, None, agent.max_iterations, name, description)

    def _from_python(self, name: str) -> AgentLoop | ToolSpec:
        agent = self.agents[name]
        if is_chat_model(agent):
            agent = Agent(agent)
        if isinstance(agent, Agent):
            loop = agent.loop(self.models)
            loop.name = name
            return loop
        if not isinstance(agent, Runnable) and not callable(agent):
            raise SetupError(f"the agent `{name}` must be an Agent, a Runnable or a function, not {agent!r}")
        reply = _runnable(agent) if isinstance(agent, Runnable) else adapter_for(agent)

        async def run(arguments: dict[str, Any]) -> Any:
            answer = await reply(arguments["task"])
            return str(answer.text) if isinstance(answer, BaseMessage) else answer

        description = "" if isinstance(agent, Runnable) else agent.__doc__ or ""
        return ToolSpec(name, description, TASK_PARAMETERS, run, reports_itself=True)


def _runnable(agent: Runnable[Any, Any]) -> Callable[[str], Work[Any]]:
    async def converse(prompt: str) -> Any:
        state = await either(agent.invoke, agent.ainvoke, {"messages": [("user", prompt)]})
        return state.get("structured_response", state["messages"][-1])

    is_conversation = "messages" in getattr(agent, "channels", ())  # such as LangChain's `create_agent`
    return converse if is_conversation else lambda prompt: either(agent.invoke, agent.ainvoke, prompt)


def _plain_agent(spec: ToolSpec, schema: Schema | None) -> Callee:
    async def answer(request: Request, caller: Caller) -> Any:
        async def send(call: Call) -> Any:
            return to_data(await spec.run(call.request))

        reply = await caller.call("model", {"task": request["prompt"]}, [Target(spec.name, send)], repeatable=False)
        if schema is None:
            return reply
        is_text = isinstance(reply, str) and not is_plain_text(schema)
        return read_data(reply, schema) if is_text else conform(reply, schema, "the answer")

    return answer
