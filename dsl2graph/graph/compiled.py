"""The graph that `compile` returns."""

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Literal
from uuid import uuid4

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.types import Command, GraphOutput, StateSnapshot
from pydantic import BaseModel

from dsl2graph.agent.offer import provider_names
from dsl2graph.calls.pacing.lanes import Lanes
from dsl2graph.calls.spending.balance import Balance
from dsl2graph.calls.stop import Stopped, StopSwitch
from dsl2graph.compat.langgraph import (
    CHECKPOINTER,
    INTERRUPT,
    CopyableGraph,
    attributes_of,
    effective_config,
    is_within_a_node,
    parent_reducers,
)
from dsl2graph.compat.tracers import may_be_traced, with_filters
from dsl2graph.core import limits
from dsl2graph.core.chat import MEMORY_OWNER, RECALLS_COMMON
from dsl2graph.core.concurrency import call_briefly, either, on_ctrl_c, run_sync
from dsl2graph.core.dialogue import owner_of_memories
from dsl2graph.core.given_files import GivenFiles, has_files
from dsl2graph.core.nodes import NO_RECURSION_LIMIT
from dsl2graph.core.policy import CONTAINED, LACKS_MODEL, SIMULATED, Budget
from dsl2graph.core.run_files import RunFiles, current_files
from dsl2graph.core.values import to_data
from dsl2graph.display.diagram import Diagram, diagram_of
from dsl2graph.display.drawable import Drawable
from dsl2graph.display.views import flow_view
from dsl2graph.errors import InputError, OverBudget, StepError
from dsl2graph.failures import INTERRUPTED, SILENT_WORKER
from dsl2graph.graph.as_tool import WorkflowTool, input_model
from dsl2graph.graph.boundary import given_names, initial_names
from dsl2graph.graph.budgets import ThreadAccount
from dsl2graph.graph.frame import FRAME, Driver, Frame, RunContext
from dsl2graph.graph.input_checks import checked_inputs, checked_resume, declared_part, refuse_if_waiting
from dsl2graph.graph.plan import Plan
from dsl2graph.graph.run_names import STARTED_BY, first_run_names, user_in
from dsl2graph.graph.stages import compile_graph
from dsl2graph.graph.state import RUN
from dsl2graph.graph.stream_view import StreamView
from dsl2graph.graph.tracing import atraced, end_step_span, root_span, traced
from dsl2graph.templates import TIMEZONE

ON_STEP = "on_step"  # the key in `configurable` of a function that gets each StepEvent

# What a stream shows: the workflow's steps, only its last values, or LangGraph's own chunks.
Shown = Literal["steps", "outputs", "raw"]


class WorkflowGraph(Drawable, CopyableGraph):
    """A CompiledStateGraph that checks what it is given. Every way of running one goes through `stream`."""

    def __init__(self, *, plan: Plan, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.plan = plan

    @classmethod
    def of(cls, plan: Plan, **options: Any) -> "WorkflowGraph":
        graph = compile_graph(plan.program.stages, plan.program.entry, name=plan.flow.id, **options)
        return cls(plan=plan, **attributes_of(graph))

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return self._result(super().invoke(input, config, **_for_result(options)), options)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return self._result(await super().ainvoke(input, config, **_for_result(options)), options)

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Iterator[Any]:
        """Runs the graph. It also takes `shown`, and a `driver` from a caller that has checked the input."""
        driver = options.pop("driver", None)
        input, config, frame, view = run_sync(self._begin(input, config, driver, options))
        chunks: Any = super().stream(input, config, **options)
        if frame.run.traced:
            chunks = traced(chunks)
        if self.plan.has_threads:
            chunks = _interruptible(chunks, frame.run.driver.switch)
        try:
            with closing(chunks), _ending(frame):
                for chunk in chunks:
                    yield from view.chunks(chunk) if view else [chunk]
        except Exception as error:
            if not driver:
                run_sync(self._close_questions(error, input, config))
            yield from view.updates() if view else ()
            raise
        finally:
            run_sync(_save_spending(frame))

    async def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:
        driver = options.pop("driver", None)
        input, config, frame, view = await self._begin(input, config, driver, options)
        chunks: Any = super().astream(input, config, **options)
        if frame.run.traced:
            chunks = atraced(chunks)
        try:
            async with aclosing(chunks):
                with _ending(frame):
                    async for chunk in chunks:
                        for each in view.chunks(chunk) if view else [chunk]:
                            yield each
        except Exception as error:
            if not driver:
                await self._close_questions(error, input, config)
            for each in view.updates() if view else ():
                yield each
            raise
        finally:
            await _save_spending(frame)

    # In a pipe that streams, what follows must get the outputs, and not the last update.

    def transform(self, input: Iterator[Any], config: RunnableConfig | None = None, **options: Any) -> Iterator[Any]:
        return super().transform(input, config, **{"stream_mode": "values", "shown": "outputs", **options})

    def atransform(self, input: AsyncIterator[Any], config: RunnableConfig | None = None, **options: Any) -> Any:
        return super().atransform(input, config, **{"stream_mode": "values", "shown": "outputs", **options})

    def get_state(self, config: RunnableConfig, **options: Any) -> StateSnapshot:
        return self._shown(super().get_state(config, **options))

    async def aget_state(self, config: RunnableConfig, **options: Any) -> StateSnapshot:
        return self._shown(await super().aget_state(config, **options))

    def get_state_history(self, config: RunnableConfig, **options: Any) -> Iterator[StateSnapshot]:
        return map(self._shown, super().get_state_history(config, **options))

    async def aget_state_history(self, config: RunnableConfig, **options: Any) -> AsyncIterator[StateSnapshot]:
        async for state in super().aget_state_history(config, **options):
            yield self._shown(state)

    def get_input_schema(self, config: RunnableConfig | None = None) -> type[BaseModel]:
        return input_model(self.plan.flow)

    def get_input_jsonschema(self, config: RunnableConfig | None = None) -> dict[str, Any]:
        return {"title": self.plan.flow.id, **self.plan.flow.inputs}

    def get_output_jsonschema(self, config: RunnableConfig | None = None) -> dict[str, Any]:
        flow = self.plan.flow
        names = flow.outputs or [*(name for name in flow.variables if not name.startswith("_")), "result"]
        return {"title": flow.id, "type": "object", "properties": {name: {} for name in names}}

    def as_tool(self, args_schema: Any = None, *, name: str | None = None, description: str | None = None) -> BaseTool:  # type: ignore[override]
        flow = self.plan.flow
        return WorkflowTool(
            name=name or provider_names([flow.id])[flow.id],
            description=description or flow.description or flow.name,
            args_schema=args_schema or to_data(flow.inputs, limits.WRAPPED_NESTING),
            graph=self,
            flow=flow,
        )

    def diagram(self) -> Diagram:
        return diagram_of(self.plan.flow)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        """The notebook's picture. LangGraph's own would send the step names to mermaid.ink."""
        return flow_view(self.plan.flow, repr(self))

    def __repr__(self) -> str:
        return f"<WorkflowGraph {self.plan.flow.id!r}>"

    def _shown(self, state: StateSnapshot) -> StateSnapshot:
        return state._replace(values=self.plan.values_in(state.values))

    def _result(self, result: Any, options: dict[str, Any]) -> Any:
        if not isinstance(result, GraphOutput):
            return result
        values = self.plan.values_in(result.value)
        if options.get("version") == "v2":
            return GraphOutput(values, result.interrupts)
        return {**(values or {}), INTERRUPT: list(result.interrupts)} if result.interrupts else values

    async def _begin(
        self, given: Any, config: RunnableConfig | None, driver: Driver | None, options: dict[str, Any]
    ) -> tuple[Any, RunnableConfig, Frame, StreamView | None]:
        """The input and config to run LangGraph with, the run's frame, and its view. `options` are changed to suit."""
        plan = self.plan
        full = effective_config(self, config)
        settings = full["configurable"]
        is_nested = is_within_a_node(full)
        saver = settings.get(CHECKPOINTER, self.checkpointer)
        checkpointed = self.checkpointer is not False and bool(saver)
        owns_thread = checkpointed and not is_nested
        files = GivenFiles(plan.workspace.readable, is_remote="assistant_id" in settings)  # as on LangGraph's server
        given, driver = await self._input_and_driver(given, full, driver, checkpointed, files)
        run_files = driver.files or self._own_files(checkpointed)
        for copy in files.copies.values():
            await call_briefly(run_files.add, copy)
        if plan.is_contained:
            driver = await _contained(driver, plan)

        account = None
        if not driver.meter and (plan.has_budget or driver.on_step):
            balance = Balance(plan.flow.budget or Budget())
            if plan.has_budget and (checkpointed or driver.chat):
                account = ThreadAccount(saver, settings["thread_id"], settings.get("checkpoint_ns", ""), driver.run_id)
                if not isinstance(given, dict) or (is_nested and not driver.chat):  # it is a resume, or may be
                    balance = await account.read(balance.budget)
            meter = plan.prices.meter(balance, overlaps=plan.has_threads)
            driver = replace(driver, meter=meter)
            if account:  # the write before each try holds its reservation, which then stands after a kill
                driver = replace(driver, switch=StopSwitch(partial(account.write, meter)))
        if owns_thread and not options.get("durability"):
            options["durability"] = "sync"  # with the default, a crash can repeat a step that had finished

        caller_cap = full.get("max_concurrency")
        lanes = driver.lanes or Lanes(plan.flow.max_concurrency, caller_cap)
        limits = RunnableConfig(recursion_limit=full["recursion_limit"], max_concurrency=caller_cap)
        end_listeners = [driver.on_step] if driver.on_step else []
        run = RunContext(driver, lanes, limits, checkpointed, end_listeners, account, run_files)
        if plan.flow.outputs is None:
            run.parent_reducers = parent_reducers(self, full)
        if is_nested and not checkpointed and plan.flow.outputs is None:
            # The copies go with this run, so their references must not replace the files in the parent's state.
            run.withheld = [name for name, field in plan.flow.inputs["properties"].items() if has_files(field)]
        frame = Frame(run, initial_names(plan.flow) | {TIMEZONE: plan.timezone}, meter=driver.meter)
        view = self._view(options, is_nested)
        if view and "updates" in view.modes:
            run.end_listeners.append(view.listen)
        is_streamed = view is not None or options.get("stream_mode") != "values" or options.get("subgraphs")
        run.is_unwatched = not (checkpointed or is_nested or is_streamed or may_be_traced(full.get("callbacks")))
        return given, self._inner_config(config, full, given, frame), frame, view

    def _own_files(self, checkpointed: bool) -> RunFiles:
        """Where a run keeps its files if no driver says. One that a step of another run has started shares its."""
        outer = current_files.get()
        if outer and not self.checkpointer:
            return outer
        return RunFiles(save=self.plan.workspace.store_copy) if checkpointed else RunFiles()

    async def _input_and_driver(
        self, given: Any, config: RunnableConfig, driver: Driver | None, checkpointed: bool, files: GivenFiles
    ) -> tuple[Any, Driver]:
        """The first state or the resume, checked unless the caller brings a driver of its own."""
        flow = self.plan.flow
        settings = config["configurable"]
        if driver:
            if isinstance(given, dict):
                given = self._first_state(driver.run_id, given, driver)
            return given, driver
        if is_within_a_node(config):  # the parent decides whether this is a resume, and its task is the same if so
            driver = Driver(settings["checkpoint_ns"], settings.get(ON_STEP), user=user_in(settings))
            inputs = checked_inputs(flow, declared_part(flow, given), files)
            # `run.id` is a new one, since one task may invoke the graph twice.
            return self._first_state(uuid4().hex, inputs, driver) | {RUN: driver.run_id}, driver
        return await self._start(given, config, checkpointed, files)

    def _view(self, options: dict[str, Any], is_nested: bool) -> StreamView | None:
        """What turns LangGraph's chunks into those that the caller asked for. It changes `options` to suit."""
        plan = self.plan
        shown: Shown = options.pop("shown", "steps")
        if shown == "raw":
            return None
        mode = options.get("stream_mode") or ("values" if is_nested else self.stream_mode)
        asked = mode, bool(options.get("subgraphs")), options.get("version", "v1"), shown == "outputs"
        view = StreamView(*asked, plan.has_subgraphs, plan.is_own_node, plan.values_in)
        options.update(view.inner_options)
        return view

    def _inner_config(
        self, given_config: RunnableConfig | None, full: RunnableConfig, given: Any, frame: Frame
    ) -> RunnableConfig:
        """The caller's config with the frame, our own limits, and filters in front of any tracers."""
        run = frame.run
        config = RunnableConfig(**given_config or {})
        config["configurable"] = {**config.get("configurable", {}), FRAME: frame, ON_STEP: None}
        config["configurable"] |= _memory_settings(run.driver, full["configurable"].get(MEMORY_OWNER))
        if run.driver.is_contained:
            config["configurable"][CONTAINED] = "yes"
        if self.plan.is_simulated:
            config["configurable"][SIMULATED] = "yes"
        if self.plan.lacks_model:
            config["configurable"][LACKS_MODEL] = "yes"
        config["metadata"] = {**config.get("metadata", {}), "workflow_run": run.driver.run_id}
        config["recursion_limit"] = NO_RECURSION_LIMIT
        config["max_concurrency"] = self.plan.program.width
        callbacks = full.get("callbacks")
        if may_be_traced(callbacks):
            filtered = with_filters(callbacks, root_span(given, self.plan.values_in, frame))
            if filtered:
                config["callbacks"] = filtered
                run.traced = True
                run.end_listeners.append(end_step_span)
        return config

    def _first_state(self, run_id: str, inputs: dict[str, Any], driver: Driver) -> dict[str, Any]:
        flow = self.plan.flow
        return {RUN: run_id, **given_names(flow, inputs), **first_run_names(flow, run_id, driver, self.plan.timezone)}

    async def _start(
        self, given: Any, config: RunnableConfig, checkpointed: bool, files: GivenFiles
    ) -> tuple[Any, Driver]:
        """The checked input of a graph that is invoked by itself, and the driver of its run."""
        settings = config["configurable"]
        thread = None
        if checkpointed:
            if settings.get("thread_id") is None:
                raise InputError('a graph with a checkpointer needs a config: {"configurable": {"thread_id": ...}}')
            thread = await either(super().get_state, super().aget_state, config)
        if isinstance(given, Command) or (given is None and thread):
            stored = thread.values if thread and thread.values else {}
            driver = Driver(stored.get(RUN, ""), settings.get(ON_STEP), user=stored.get(STARTED_BY))
            return checked_resume(given, thread), driver
        inputs = checked_inputs(self.plan.flow, {} if given is None else given, files)
        if thread:
            refuse_if_waiting(thread)
        driver = Driver(uuid4().hex, settings.get(ON_STEP), user=user_in(settings))
        starter = {STARTED_BY: driver.user} if driver.user else {}
        return self._first_state(driver.run_id, inputs, driver) | starter, driver

    async def _close_questions(self, error: Exception, given: Any, config: RunnableConfig) -> None:
        """Closes the questions of a block that has failed after a resume, which LangGraph would go on listing."""
        if isinstance(error, StepError) and not isinstance(given, dict):
            settings = {**effective_config(self, config)["configurable"], "checkpoint_id": None}
            thread = await either(super().get_state, super().aget_state, {"configurable": settings})
            saver: Any = settings.get(CHECKPOINTER, self.checkpointer)
            for task in [task for task in thread.tasks if task.interrupts]:
                await either(saver.put_writes, saver.aput_writes, thread.config, [(INTERRUPT, [])], task.id)


def _for_result(options: dict[str, Any]) -> dict[str, Any]:
    """The options for `invoke`, which looks only at the last state and needs no view. LangGraph's v2 is quicker."""
    return options | {"shown": "raw", "version": "v2"} if options.get("stream_mode", "values") == "values" else options


def _memory_settings(driver: Driver, outer_owner: str | None) -> dict[str, str]:
    """Whose memories a run has. Within another run of the same user, or with no user, it keeps the outer one's."""
    if driver.chat:
        return {MEMORY_OWNER: driver.chat.memory_owner, RECALLS_COMMON: ""}
    owner = owner_of_memories(driver.user, "")
    return {MEMORY_OWNER: owner, RECALLS_COMMON: "yes"} if owner and owner != outer_owner else {}


async def _contained(driver: Driver, plan: Plan) -> Driver:
    """The driver of a simulated run. Only where there is something to skip does it read the scenario file."""
    if not plan.outside_tools:
        return replace(driver, is_contained=True)
    from dsl2graph.graph.dry import stand_ins_for

    dry = await call_briefly(stand_ins_for, plan, plan.workflow_path, False)
    return replace(driver, is_contained=True, effects=dry.skipping_outside(None) if dry else None)


async def _save_spending(frame: Frame) -> None:
    if frame.run.account and frame.run.driver.meter:
        await frame.run.account.write(frame.run.driver.meter)


@contextmanager
def _ending(frame: Frame) -> Iterator[None]:
    """Raises the failure that made the graph stop, and sees that nothing goes on afterwards."""
    switch = frame.run.driver.switch
    try:
        yield
    except Stopped:
        failure = frame.failures.first
        if failure:
            raise failure from failure.__cause__
        if switch.reason and switch.reason.is_about_budget:
            raise OverBudget(str(switch.reason.step), switch.reason) from None
        if switch.reason and switch.reason.kind == SILENT_WORKER.kind:
            raise StepError(str(switch.reason.step), switch.reason) from None
        if switch.reason and switch.reason.kind == "dry_output":
            raise StepError(switch.reason.values["step"], switch.reason) from None
        raise
    finally:
        frame.run.end_guesses()
        switch.stop(INTERRUPTED)  # a caller who stops reading must not leave branches running on


def _interruptible(chunks: Any, switch: StopSwitch) -> Iterator[Any]:
    """The same chunks, but after Ctrl-C, LangGraph's threads start no further call."""
    with closing(chunks):
        while True:
            try:
                with on_ctrl_c(lambda: switch.stop(INTERRUPTED)):
                    chunk = next(chunks)
            except StopIteration:
                return
            yield chunk
