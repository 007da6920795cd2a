"""Which steps may run out of order."""

from collections.abc import Collection
from dataclasses import dataclass

from dsl2graph.flow.steps import Body, Flow, Human, Loop, ModelStep, Step, ToolStep, tools_of, with_called_steps
from dsl2graph.tools import ToolRegistry


@dataclass(frozen=True)
class Effects:
    tools: ToolRegistry
    agents: Collection[str] = ()  # from Python
    model_replays: bool = False

    def of(self, step: Step) -> str:
        """Why the step, or something inside it, must keep its place; or nothing."""
        return next(filter(None, map(self._own, with_called_steps(step))), "")

    def takes_time(self, step: Step) -> bool:
        """Whether overlapping it saves more than a thread costs."""
        return any(
            isinstance(each, ModelStep) or (isinstance(each, ToolStep) and not self._is_instant(each.tool))
            for each in with_called_steps(step)
        )

    def _is_instant(self, name: str) -> bool:
        tool = self.tools.get(name)
        return bool(tool and tool.builtin) and name.startswith(("text.", "file."))

    def _own(self, step: Step) -> str:
        if isinstance(step, Human):
            return f"`{step.id}` asks a person"
        if isinstance(step, Loop) and step.concurrency == 1:
            return f"`{step.id}` has `concurrency: 1`"
        if isinstance(step, ModelStep) and self.model_replays:
            return "the model replays a list in order"
        if isinstance(step, ModelStep) and step.agent_id in self.agents:
            return f"`{step.id}` calls an agent from Python"
        for name in tools_of(step):
            tool = None if isinstance(step, ModelStep) and name in self.agents else self.tools.get(name)
            if not tool or not tool.read_only or tool.needs_approval:
                return f"`{step.id}` calls `{name}`, which may have side effects"
        return ""


def bodies_kept_in_order(flow: Flow) -> set[Body]:
    """The bodies under a `concurrency: 1` or a `max_concurrency: 1`, which forbid any overlap."""
    loops = [step for step in flow.body.all_steps if isinstance(step, Loop) and step.concurrency == 1]
    outer = [flow.body] if flow.max_concurrency == 1 else [loop.body for loop in loops]
    return {*outer, *(inner for body in outer for step in body.all_steps for inner in step.bodies)}
