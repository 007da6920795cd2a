"""One scenario's run, or its conversation.

Its scripts are a link in the chain of calls, and stand in for models, tools and people.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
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
from dsl2graph.core.chat import USER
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
from dsl2graph.runs.run import Question
from dsl2graph.scenarios.outcome import Fault, Outcome, ToolUse, in_turn
from dsl2graph.scenarios.reader import ScenarioFile
from dsl2graph.scenarios.scenario import Scenario, Scene
from dsl2graph.scenarios.scripts import Failure, Passes, Timeout, ToolCall, Turns, Wait
from dsl2graph.tools.builtin import builtin_tools

CONVERSATION = "scenario"


class _Unscripted(CallError):
    """The scenario cannot go on. That fails it, even if an arm or an agent handles this."""


def play(file: ScenarioFile, scenario: Scenario) -> list[Outcome]:
    """An outcome for each scene, up to the first that cannot be played."""
    timezone = file.project.timezone or "UTC"  # never the machine's, so that a scenario passes on every machine
    now = scenario.now if scenario.now.tzinfo else scenario.now.replace(tzinfo=clock.zone(timezone))
    with clock.fixed_at(now):
        return list(_Player(replace(file, project=replace(file.project, timezone=timezone))).play(scenario))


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


@dataclass
class _Progress:
    """Of one run, which in a chat can span several scenes."""

    turns: Counter[tuple[Turns, Position]] = field(default_factory=Counter)
    ended: set[Position] = field(default_factory=set)  # in earlier scenes
    left_waiting: set[str] = field(default_factory=set)  # the ids of questions


class _Player:
    scene: Scene
    progress: _Progress

    def __init__(self, file: ScenarioFile) -> None:
        self.workflow, self.flow = file.workflow, file.workflow.flow
        self.runner = Runner(":memory:", workspace=file.project.workspace)
        self.runner.graphs = _ScenarioGraphs(file)
        steps = [step for flow in file.workflow.flow.all_flows for step in flow.body.all_steps]
        self.tool_steps = {(step.id, step.tool) for step in steps if isinstance(step, ToolStep)}
        self.runs: dict[str, _Progress] = defaultdict(_Progress)
        self.calls: list[ToolUse] = []
        links: list[Link] = [_without_waits, *LINKS]
        links.insert(links.index(timeout), self._scripted)
        self.chain = chain_of(links)
        self.faults: list[tuple[Position, Fault]] = []

    def play(self, scenario: Scenario) -> Iterator[Outcome]:
        for scene in scenario.scenes:
            self.scene, self.calls, self.faults = scene, [], []
            yield (outcome := self._play_scene())
            if outcome.faults:
                return

    def _play_scene(self) -> Outcome:
        try:
            live = self._resumed() if self.scene.resumes else self._begun()
        except InputError as mismatch:
            return Outcome(faults=[Fault(self.scene.place, str(mismatch))])
        if not live:
            return Outcome(faults=[fault for _, fault in self.faults])
        self.progress = self.runs[live.run.id]
        while live:
            live.chain = self.chain
            last, live = live, self._answered(live.drive())
        return self._outcome_of(last)

    def _begun(self) -> LiveRun:
        scene = self.scene
        if scene.message is None:
            return self.runner.begin(self.workflow, scene.inputs)
        given = {"attachments": scene.attachments, "inputs": scene.inputs}
        return self.runner.begin_turn(self.workflow, scene.message, CONVERSATION, **given)

    def _resumed(self) -> LiveRun | None:
        """The oldest run that was left with a question which this scene answers."""
        waiting = self.runner.conversation(self.flow.id, CONVERSATION).waiting
        for run in sorted(waiting, key=lambda run: run.exchanges[0].number):  # not by time: the clock stands still
            if due := {question.id for question in run.questions if question.step in self.scene.resumes}:
                self.progress = self.runs[run.id]
                self.progress.left_waiting -= due
                if (live := self._answered(self.runner.get(run.id))) or self.faults:
                    return live
        raise InputError("this answers no waiting question; leave one waiting with `{$wait: true}` under `answers`")

    def _outcome_of(self, live: LiveRun) -> Outcome:
        run, ended = live.run, self.progress.ended
        all_steps = in_turn(run.details.flow, run.history)
        steps = {position: event for position, event in all_steps.items() if position not in ended}
        ended.update(position for position, event in steps.items() if event.status not in ("waiting", "running"))
        order = {position: number for number, position in enumerate(steps)}
        calls = sorted((call for call in self.calls if call.position in steps), key=lambda call: order[call.position])
        faults = [fault for position, fault in self.faults if position in steps]
        outcome = Outcome(run.outputs, live.failure, list(steps.values()), calls, faults, run.reply)
        if run.status == "waiting":
            outcome.waits_at = run.questions[0].step
        elif not faults:
            outcome.faults = self._unused_turns(all_steps)
        if self.flow.is_chat:
            outcome.remembered = self.runner.conversation(self.flow.id, CONVERSATION).remembered
        return outcome

    async def _scripted(self, call: Call, onward: Onward) -> Any:
        return await (self._reply if call.kind == "model" else self._result)(call, onward)

    async def _reply(self, call: Call, onward: Onward) -> Any:
        if (speaker := call.id.specialist or call.id.step) not in self.scene.replies:
            return await onward(replace(call, policy=replace(call.policy, timeout=None)))
        reply = self._given(self.scene.replies[speaker], call.id)
        if isinstance(reply, ToolCall):
            return AIMessage("", tool_calls=[tool_call(name=reply.tool, args=to_data(reply.params), id=None)])
        return AIMessage(to_text(as_written(reply)))

    async def _result(self, call: Call, onward: Onward) -> Any:
        spec, is_step = self.runner.graphs.tools[call.target.name], (call.id.step, call.target.name) in self.tool_steps
        names = (call.id.step, call.target.name) if is_step else (call.target.name,)
        stubbed = next((name for name in names if name in self.scene.tools), None)

        async def run(params: dict[str, Any]) -> Any:
            self.calls.append(ToolUse(call.id.position, names, dict(params)))
            if stubbed:
                return self._given(self.scene.tools[stubbed], call.id)
            if simulated.barred([spec], simulated.to_nothing):
                message = f"{_named(call.id)} called `{spec.name}`, which is not read-only"
                raise self._give_up(call.id, f"{message}; give it a stub under `tools`")
            return await spec.run(params)

        # The tool's own parameters are still checked. Only a real call has a clock against it.
        policy = replace(call.policy, timeout=None) if stubbed else call.policy
        target = Target(spec.name, lambda _: replace(spec, run=run).call(call.request))
        return await onward(replace(call, policy=policy, target=target))

    def _answered(self, run: Run) -> LiveRun | None:
        """The run with one more question answered, or None if it has ended or the scene has no answer."""
        for question in run.questions if run.status == "waiting" else ():
            if question.id in self.progress.left_waiting or (self.flow.is_chat and question.to == USER):
                continue
            try:
                if live := self._with_answer(run, question):
                    return live
            except _Unscripted:
                break
            self.progress.left_waiting.add(question.id)
        return None

    def _with_answer(self, run: Run, question: Question) -> LiveRun | None:
        """None if the question is to wait."""
        asking = [event for event in run.history if event.status == "waiting"]
        event = next((each for each in asking if each.question == question.id), asking[-1])
        asker = CallId(run.id, event.step, event.position)
        if asker.step not in self.scene.answers:
            hint = "answer it under `answers`" + ", or leave it there with `{$wait: true}`" * self.flow.is_chat
            raise self._give_up(asker, f"{_named(asker)} asks {brief(question.prompt, 200)}; {hint}")
        if isinstance(answer := self._given(self.scene.answers[asker.step], asker), Wait):
            return None
        try:
            return self.runner.reopen(run.id, to_data(answer), question.id)
        except InputError as mismatch:
            reason = str(mismatch).removeprefix(f"step `{asker.step}`: ")
            raise self._give_up(asker, f"{_named(asker)} refused its answer: {reason}") from None

    def _given(self, script: Any, call: CallId) -> Any:
        """What the script holds for this call."""
        passes = iter(call.position.passes)
        while isinstance(script, Passes | Turns):
            if isinstance(script, Turns):
                counter = script, call.position.first_visit  # a cycle's visits go on counting
                self.progress.turns[counter] += 1
                script = script.scripts[min(self.progress.turns[counter], len(script.scripts)) - 1]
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
        most = {turns: count for (turns, at), count in reversed(self.progress.turns.most_common()) if at in reached}
        hint = "in a loop, each pass starts at the first, and `$passes` tells passes apart"
        if self.flow.is_chat:
            hint = "`$turns` counts one step's calls in one run, so give each of the chat's `turns` its own script"
        return [
            Fault(turns.place, f"only {count} of these {len(turns.scripts)} turns came; {hint}")
            for turns, count in most.items()
            if count < len(turns.scripts)
        ]

    def _give_up(self, call: CallId, message: str, place: Place | None = None) -> _Unscripted:
        self.faults.append((call.position, Fault(place or self.scene.place, message)))
        return _Unscripted(message, "never")


async def _without_waits(call: Call, onward: Onward) -> Any:
    call.policy = replace(call.policy, delay=0, backoff=1)
    return await onward(call)


def _named(call: CallId) -> str:
    passes = call.position.passes
    return f"`{call.step}`" + (f" in pass {', '.join(map(str, passes))}" if passes else "")
