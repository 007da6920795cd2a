"""One scenario's run. Its scripts are a link in the chain of calls, and stand in for models, tools and people."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.messages.tool import tool_call
from langgraph.store.memory import InMemoryStore

from dsl2graph.agent import Agent
from dsl2graph.calls import simulated
from dsl2graph.calls.call import Call, Link, Onward, Target
from dsl2graph.calls.chain import LINKS, chain_of, timeout
from dsl2graph.calls.identity import CallId
from dsl2graph.compiler import Compiler
from dsl2graph.core import clock
from dsl2graph.core.concurrency import TimedOut
from dsl2graph.core.position import Position
from dsl2graph.core.settings import Project
from dsl2graph.core.values import brief, to_data, to_text
from dsl2graph.errors import CallError, InputError
from dsl2graph.flow.steps import ToolStep
from dsl2graph.language.keys import as_written
from dsl2graph.language.source import Place
from dsl2graph.models.selection import OFFLINE
from dsl2graph.runs import Run, Runner
from dsl2graph.runs.graphs import Graphs
from dsl2graph.runs.live import LiveRun
from dsl2graph.scenarios.outcome import Fault, Outcome, ToolUse, in_turn
from dsl2graph.scenarios.reader import Scenario, ScenarioFile
from dsl2graph.scenarios.scripts import Failure, Passes, Timeout, ToolCall, Turns
from dsl2graph.tools.builtin import builtin_tools


class _Unscripted(CallError):
    """The scenario cannot go on. That fails it, even if an arm or an agent handles this."""


def play(file: ScenarioFile, scenario: Scenario) -> Outcome:
    timezone = file.project.timezone or "UTC"  # never the machine's, so that a scenario passes on every machine
    now = scenario.now if scenario.now.tzinfo else scenario.now.replace(tzinfo=clock.zone(timezone))
    with clock.fixed_at(now):
        return _Player(replace(file, project=replace(file.project, timezone=timezone)), scenario).play()


class _ScenarioGraphs(Graphs):
    """With no real model, no workers and an empty memory."""

    def __init__(self, file: ScenarioFile) -> None:
        self.project, memory = replace(file.project, embeddings=None, broker=None), InMemoryStore()
        tools = {spec.name: spec for spec in file.tools}
        for spec in builtin_tools(self.project, memory):
            if tools[spec.name].builtin:
                tools[spec.name] = replace(tools[spec.name], run=spec.run, channels=None)  # nothing is sent
        overrides = {"workspace": file.project.workspace, "tools": None}
        super().__init__(OFFLINE, tools, {name: Agent() for name in file.agents}, memory, True, overrides, None)

    def compiler(self, project: Project, model: Any) -> Compiler:
        return super().compiler(self.project, OFFLINE)


class _Player:
    def __init__(self, file: ScenarioFile, scenario: Scenario) -> None:
        self.workflow, self.scenario = file.workflow, scenario
        self.runner = Runner(":memory:", workspace=file.project.workspace)
        self.runner.graphs = _ScenarioGraphs(file)
        steps = [step for flow in file.workflow.flow.all_flows for step in flow.body.all_steps]
        self.tool_steps = {(step.id, step.tool) for step in steps if isinstance(step, ToolStep)}
        self.turns: Counter[tuple[Turns, Position]] = Counter()
        self.calls: list[ToolUse] = []
        links: list[Link] = [_without_waits, *LINKS]
        links.insert(links.index(timeout), self._scripted)
        self.chain = chain_of(links)
        self.faults: list[tuple[Position, Fault]] = []

    def play(self) -> Outcome:
        try:
            live: LiveRun | None = self.runner.begin(self.workflow, self.scenario.inputs)
        except InputError as mismatch:
            return Outcome(faults=[Fault(self.scenario.place, str(mismatch))])
        while live:
            live.chain = self.chain
            last, live = live, self._answered(live.drive())
        run = last.run
        steps = in_turn(run.details.flow, run.history)
        order = {position: number for number, position in enumerate(steps)}
        calls = sorted((call for call in self.calls if call.position in steps), key=lambda call: order[call.position])
        faults = [fault for position, fault in self.faults if position in steps]
        return Outcome(run.outputs, last.failure, list(steps.values()), calls, faults or self._unused_turns(steps))

    async def _scripted(self, call: Call, onward: Onward) -> Any:
        return await (self._reply if call.kind == "model" else self._result)(call, onward)

    async def _reply(self, call: Call, onward: Onward) -> Any:
        if (speaker := call.id.specialist or call.id.step) not in self.scenario.replies:
            return await onward(replace(call, policy=replace(call.policy, timeout=None)))
        reply = self._given(self.scenario.replies[speaker], call.id)
        if isinstance(reply, ToolCall):
            return AIMessage("", tool_calls=[tool_call(name=reply.tool, args=to_data(reply.params), id=None)])
        return AIMessage(to_text(as_written(reply)))

    async def _result(self, call: Call, onward: Onward) -> Any:
        spec, is_step = self.runner.graphs.tools[call.target.name], (call.id.step, call.target.name) in self.tool_steps
        names = (call.id.step, call.target.name) if is_step else (call.target.name,)
        stubbed = next((name for name in names if name in self.scenario.tools), None)

        async def run(params: dict[str, Any]) -> Any:
            self.calls.append(ToolUse(call.id.position, names, dict(params)))
            if stubbed:
                return self._given(self.scenario.tools[stubbed], call.id)
            if simulated.barred([spec], simulated.to_nothing):
                message = f"{_named(call.id)} called `{spec.name}`, which is not read-only"
                raise self._give_up(call.id, f"{message}; give it a stub under `tools`")
            return await spec.run(params)

        # The tool's own parameters are still checked. Only a real call has a clock against it.
        policy = replace(call.policy, timeout=None) if stubbed else call.policy
        target = Target(spec.name, lambda _: replace(spec, run=run).call(call.request))
        return await onward(replace(call, policy=policy, target=target))

    def _answered(self, run: Run) -> LiveRun | None:
        """The run with its first question answered, or None if it has ended or the scenario has no answer."""
        if run.status != "waiting":
            return None
        question = run.questions[0]
        asking = [event for event in run.history if event.status == "waiting"]
        event = next((each for each in asking if each.question == question.id), asking[-1])
        asker = CallId(run.id, event.step, event.position)
        try:
            if asker.step not in self.scenario.answers:
                raise self._give_up(
                    asker, f"{_named(asker)} asks {brief(question.prompt, 200)}; answer it under `answers`"
                )
            return self.runner.reopen(
                run.id, to_data(self._given(self.scenario.answers[asker.step], asker)), question.id
            )
        except InputError as mismatch:
            reason = str(mismatch).removeprefix(f"step `{asker.step}`: ")
            self._give_up(asker, f"{_named(asker)} refused its answer: {reason}")
        except _Unscripted:
            pass
        return None

    def _given(self, script: Any, call: CallId) -> Any:
        """What the script holds for this call."""
        passes = iter(call.position.passes)
        while isinstance(script, Passes | Turns):
            if isinstance(script, Turns):
                counter = script, call.position.first_visit  # a cycle's visits go on counting
                self.turns[counter] += 1
                script = script.scripts[min(self.turns[counter], len(script.scripts)) - 1]
            elif (index := next(passes, None)) in script.scripts:
                script = script.scripts[index]
            else:
                raise self._give_up(call, f"`$passes` has nothing for {_named(call)}", script.place)
        if isinstance(script, Failure):
            raise CallError(script.message)
        if isinstance(script, Timeout):
            raise TimedOut("timed out")
        return script

    def _unused_turns(self, reached: Collection[Position]) -> list[Fault]:
        most = {turns: count for (turns, at), count in reversed(self.turns.most_common()) if at in reached}
        hint = "in a loop, each pass starts at the first, and `$passes` tells passes apart"
        return [
            Fault(turns.place, f"only {count} of these {len(turns.scripts)} turns came; {hint}")
            for turns, count in most.items()
            if count < len(turns.scripts)
        ]

    def _give_up(self, call: CallId, message: str, place: Place | None = None) -> _Unscripted:
        self.faults.append((call.position, Fault(place or self.scenario.place, message)))
        return _Unscripted(message, "never")


async def _without_waits(call: Call, onward: Onward) -> Any:
    call.policy = replace(call.policy, delay=0, backoff=1)
    return await onward(call)


def _named(call: CallId) -> str:
    passes = call.position.passes
    return f"`{call.step}`" + (f" in pass {', '.join(map(str, passes))}" if passes else "")
