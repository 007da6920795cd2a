"""From a flow and its bindings to programs."""

from dataclasses import dataclass, field, replace
from typing import assert_never

from dsl2graph.core.policy import MOST_PLACES
from dsl2graph.flow import steps as s
from dsl2graph.flow.cycles import cycles
from dsl2graph.graph import actions, blocks, loops, pauses
from dsl2graph.graph.ahead import Scout
from dsl2graph.graph.as_node import as_update
from dsl2graph.graph.bindings import Bindings, Callee
from dsl2graph.graph.blocks import BuiltAction
from dsl2graph.graph.bodies import Program
from dsl2graph.graph.boundary import outputs_of
from dsl2graph.graph.offered_files import with_kept_files
from dsl2graph.graph.overlap import overlap
from dsl2graph.graph.run_names import turn_outputs
from dsl2graph.graph.stages import Stage
from dsl2graph.graph.state import OUTPUTS, Scope
from dsl2graph.graph.step_runner import StepRunner
from dsl2graph.models import guard

OUTPUTS_NODE = "__outputs__"


def assemble(flow: s.Flow, bindings: Bindings) -> Program:
    """Make the program of a workflow's top level, which ends by putting the outputs in place of the state."""

    async def finish(scope: Scope) -> str:
        outputs = outputs_of(flow, scope, flow.id)
        outputs = await with_kept_files(flow, outputs, scope.frame.run, bindings.workspace, flow.id)
        if flow.is_chat:
            outputs = turn_outputs(flow, scope, outputs)
        reducers = scope.frame.run.parent_reducers
        if reducers is not None:
            outputs = as_update(outputs, scope["inputs"], reducers)
        withheld = scope.frame.run.withheld
        scope.changes = {OUTPUTS: {name: value for name, value in outputs.items() if name not in withheld}}
        return ""  # the key of no stage

    program = _Assembler(flow, bindings, stated_cap=flow.max_concurrency).program(flow.body, flow.id)
    guard(bindings.answering, bindings.reachable)
    last = Stage(finish, links={}, merged=flow.body.merged, name=OUTPUTS_NODE)
    return replace(program, stages={**program.stages, s.END: last})


@dataclass
class _Assembler:
    """Makes the programs of one flow's bodies. A copy of it serves a sub-workflow, or a step with a queue."""

    flow: s.Flow
    bindings: Bindings
    stated_cap: int | None  # the top workflow's own `max_concurrency`
    # The sub-workflows so far, by flow and queue. All copies share it.
    sub_workflows: dict[tuple[s.Flow, str | None], Program] = field(default_factory=dict)
    queue: str | None = None  # that of the nearest step which names one

    def program(self, body: s.Body, name: str) -> Program:
        on_cycles = _on_cycles(body)
        stages = {step.node: self._stage(step, step.id in on_cycles) for step in body.steps}
        lookaheads = () if self.queue or self.stated_cap == 1 else body.lookaheads
        scouts = {each: self._scout(each, body) for each in lookaheads}
        for lookahead, scout in scouts.items():
            stages |= {node: scout.watching(node, stages[node]) for node in lookahead.ways}
        for waits in body.overlaps:
            was_split = any(needs and body.by_node[node].has_subgraph for node, needs in waits.items())
            members = {node: stages.pop(node) for node in waits}
            stages |= overlap(members, waits, was_split)
        for lookahead, scout in scouts.items():
            first = next(iter(lookahead.ways))
            stages[first] = scout.starting(stages[first])
        widest_overlap = max((len(waits) for waits in body.overlaps), default=None)
        program = Program(name, stages, body.entry, widest_overlap)

        calls = [step for step in body.steps if not step.merged]
        if len(calls) == 1 and not on_cycles:
            return replace(program, lone_call=_metadata(calls[0]), only_asks=self._only_asks(calls[0]))
        return program

    def _scout(self, lookahead: s.Lookahead, body: s.Body) -> Scout:
        return Scout(lookahead, body, {node: self.action(body.by_node[node])[0] for node in lookahead.guessed})

    def _only_asks(self, step: s.Step) -> bool:
        """Whether the step only asks a model, in this process and with no tools."""
        if not isinstance(step, s.ModelStep):
            return False
        return not (step.has_subgraph or step.agent_id or step.queue or self.queue)

    def _stage(self, step: s.Step, on_cycle: bool) -> Stage:
        assembler = replace(self, queue=step.queue) if step.queue else self
        action, subgraph = assembler.action(step)
        # A merged block may run for long, and the call before it must be checkpointed first.
        merged = step.merged and not step.is_block
        run = StepRunner(step, action, self.flow, on_cycle).run
        return Stage(run, step.links, merged, metadata=_metadata(step), subgraph=subgraph)

    def action(self, step: s.Step) -> BuiltAction:
        """Make what a step of this kind does."""
        match step:
            case s.ModelStep():
                return BuiltAction(actions.model(step, self._callee(step), self.bindings.workspace))
            case s.ToolStep():
                return BuiltAction(actions.tool(step, self._callee(step)))
            case s.Code():
                return BuiltAction(actions.code(step, self._callee(step)))
            case s.Transform():
                return BuiltAction(actions.transform(step))
            case s.Condition():
                return BuiltAction(actions.condition(step))
            case s.Switch():
                return BuiltAction(actions.switch(step))
            case s.Human():
                return BuiltAction(pauses.human(step, self.bindings.workspace))
            case s.Wait():
                return BuiltAction(pauses.wait(step))
            case s.Fail():
                return BuiltAction(actions.fail(step))
            case s.Receive():
                return BuiltAction(pauses.receive(step))
            case s.Parallel():
                return blocks.parallel(step, {name: self.program(body, name) for name, body in step.branches.items()})
            case s.Loop():
                return self._loop(step)
            case s.SubWorkflow():
                return blocks.sub_workflow(step, self._sub_workflow(step.flow), self.bindings.workspace)
            case s.Broken():
                raise AssertionError("a flow with errors is never assembled")
        assert_never(step)

    def _callee(self, step: s.CallStep) -> Callee:
        """What the step calls: a worker, if it has a queue and there is a broker, or else its own model or tool."""
        if self.queue and self.bindings.on_worker:
            where = self.flow.source.where(step.at("queue"))
            return self.bindings.on_worker(replace(step, queue=self.queue), where)
        return self.bindings.callee(step)

    def _sub_workflow(self, flow: s.Flow) -> Program:
        """Its program, which is made once however many steps call it."""
        use = (flow, self.queue)
        if use not in self.sub_workflows:
            self.sub_workflows[use] = replace(self, flow=flow).program(flow.body, flow.id)
        return self.sub_workflows[use]

    def _loop(self, loop: s.Loop) -> BuiltAction:
        program = self.program(loop.body, loop.id)
        width = loop.concurrency or 1
        if loop.overlapped:  # twice the cap, so that a pass is always ready when a place in the lane comes free
            width = 2 * (self.stated_cap or MOST_PLACES)
        if width == 1 or loop.merged:
            return loops.sequential_loop(loop, program, list(_on_cycles(loop.body)))
        return loops.concurrent_loop(loop, program, width, loops.round_size(loop, self.stated_cap))


def _metadata(step: s.Step) -> dict[str, str]:
    """What streams and callbacks are told about the step's node."""
    return {"step": step.id, "kind": step.kind}


def _on_cycles(body: s.Body) -> set[str]:
    """The ids of the steps that the body's links can lead back to."""
    return {step.id for cycle in cycles(body) for step in cycle}
