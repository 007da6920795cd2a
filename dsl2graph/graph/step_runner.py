"""What every step does around its action: counting visits, failing, writing and reporting."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from langgraph.errors import GraphBubbleUp, GraphInterrupt

from dsl2graph.core import clock
from dsl2graph.core.answer import SignedAnswer
from dsl2graph.core.concurrency import Work
from dsl2graph.core.events import StepEvent
from dsl2graph.core.no_reply import has_timed_out
from dsl2graph.core.position import Hop, Position
from dsl2graph.core.run_files import files_going_to
from dsl2graph.core.values import Mismatch
from dsl2graph.errors import StepError, StoreError, failure_of, words_of
from dsl2graph.failures import INTERRUPTED, Failure
from dsl2graph.flow.steps import ERROR, LAST, NEXT, TIMEOUT, Flow, Human, Step
from dsl2graph.flow.template import TemplateFailed
from dsl2graph.graph.state import INDEX, NotAList, Scope
from dsl2graph.graph.tracing import start_step_span
from dsl2graph.templates import TIMEZONE, ExpressionError
from dsl2graph.wording import plain

# Gives the step's output or, for a condition or switch, a link's label. It fills in the event if there is one.
Action = Callable[[Scope, StepEvent | None], Work[Any]]

VISITS = "@visits "
NO_ANSWER = SignedAnswer(None)


def position(step: Step, scope: Scope) -> Position:
    """Where this run of the step stands, through all its blocks."""
    return scope.frame.position.then(
        Hop(step.node, scope.own(VISITS + step.id, 0), scope.frame.branch, scope.own(INDEX))
    )


class _Ending(NamedTuple):
    """How a step's action came out."""

    label: str  # of the link to take
    output: Any = None
    problem: str | None = None  # a failure that the link handles
    answer: SignedAnswer = NO_ANSWER


class StepRunner:
    """Runs one step, and gives the stage that comes next. `on_cycle` says that links can lead back to it."""

    def __init__(self, step: Step, action: Action, flow: Flow, on_cycle: bool) -> None:
        self._step = step
        self._action = action
        self._flow = flow
        self._visits_key = VISITS + step.id if on_cycle else None
        # Anything else that comes out of a block is the store's fault or a listener's, and no arm should hide it.
        self._failures = (StepError, TemplateFailed, ExpressionError, Mismatch) if step.is_block else Exception
        # What no step reads is not written.
        self._record = step.record if step.record not in step.unread else None
        self._store_to = step.store_to if step.store_to not in step.unread else None
        self._is_last = step.has_output and LAST not in step.unread

    async def run(self, scope: Scope) -> str:
        context = scope.frame.run
        if context.has_failures or context.driver.switch.reason:
            scope.frame.check_wanted()
        event = _begin(self._step, scope) if context.end_listeners else None
        if self._visits_key and scope.own(self._visits_key, 0) >= self._flow.max_visits:
            self._fail_for_visits(scope, event)
        try:
            ending = await self._act(scope, event)
        except GraphInterrupt as pause:
            question = None if self._step.is_block else next((each.id for each in pause.args[0]), None)
            _report(scope, event, "waiting", question=question)
            raise
        except GraphBubbleUp:
            _report(scope, event, "stopped")
            raise
        except StoreError as error:
            context.driver.switch.stop(failure_of(error))
            raise
        except self._failures as cause:
            ending = self._handled(cause, scope, event)
        except BaseException:  # such as a tool's `sys.exit`, which ends the run once its other threads have ended
            context.driver.switch.stop(INTERRUPTED)
            raise
        self._write(ending, scope)
        if event:
            await self._report_end(ending, scope, event)
        return self._step.links[ending.label]

    async def _act(self, scope: Scope, event: StepEvent | None) -> _Ending:
        step = self._step
        if step.append_to:
            scope.require_list(step.append_to)
        with files_going_to(scope.frame.run.files):
            result = await self._action(scope, event)
        if step.append_to and step.is_block:  # which may have stored to it
            scope.require_list(step.append_to)
        if isinstance(result, SignedAnswer):
            return _Ending(NEXT, result.value, answer=result)
        return _Ending(NEXT, result) if step.has_output else _Ending(result)

    def _handled(self, cause: Exception, scope: Scope, event: StepEvent | None) -> _Ending:
        """The link that handles a failure. If there is none, this raises StepError."""
        step = self._step
        label = TIMEOUT if has_timed_out(cause) and TIMEOUT in step.links else ERROR
        # `ignore` would append a null, so it cannot excuse the lack of a list.
        is_inexcusable = isinstance(cause, NotAList) and (step.ignores_failure or step.is_block)
        if label in step.links and not is_inexcusable:
            return _Ending(label, problem=words_of(cause))
        if step.is_block and isinstance(cause, StepError):  # it is from a step inside
            error = cause
            origin = cause.__cause__
        else:
            where = self._flow.source.where(cause.place if isinstance(cause, TemplateFailed) else step.place)
            error = StepError(step.id, failure_of(cause), where)
            origin = cause
        scope.frame.fail(error)
        _report(scope, event, "failed", error=error.failure.reason_words)
        raise error from origin

    def _fail_for_visits(self, scope: Scope, event: StepEvent | None) -> NoReturn:
        failure = Failure("too_many_visits", {"most": self._flow.max_visits})
        error = StepError(self._step.id, failure, self._flow.source.where(self._step.place))
        _report(scope, event, "failed", error=error.failure.reason_words)
        scope.frame.fail(error)
        raise error

    def _write(self, ending: _Ending, scope: Scope) -> None:
        """Puts the step's outcome wherever later steps read it."""
        step = self._step
        if self._visits_key:
            scope.changes[self._visits_key] = scope.own(self._visits_key, 0) + 1
        if self._record:
            record = {
                "output": ending.output,
                "ok": ending.problem is None,
                "error": ending.problem and plain(ending.problem),
            }
            if isinstance(step, Human):
                record |= _signature(ending.answer, scope)
            scope.store(self._record, record)
        if self._is_last:
            scope.changes[LAST] = ending.output
        if ending.problem is None or (step.ignores_failure and ending.label == ERROR):
            if self._store_to:
                scope.store(self._store_to, ending.output)
            if step.append_to:
                scope.append(step.append_to, [ending.output])

    async def _report_end(self, ending: _Ending, scope: Scope, event: StepEvent) -> None:
        step = self._step
        status = "completed" if ending.problem is None else "failed"
        shown = None if step.bodies else ending.output  # a block's output is in the events of its steps
        if isinstance(step, Human):
            event.by = ending.answer.by
            event.answered = ending.answer.at
        arm = None if ending.label == NEXT else ending.label
        _conclude(event, status, output=shown, error=ending.problem, arm=arm)
        keep = scope.frame.run.driver.keep
        if step.is_call and keep:
            await keep(event)
        _report(scope, event, status)


def _signature(answer: SignedAnswer, scope: Scope) -> dict[str, Any]:
    return {"by": answer.by, "at": answer.at and clock.as_text(answer.at, clock.zone(scope[TIMEZONE]))}


def announce(scope: Scope, event: StepEvent | None, **details: Any) -> None:
    """Say that a step which takes time has started."""
    if event:
        vars(event).update(details)
        on_step = scope.frame.run.driver.on_step
        if on_step:
            on_step(StepEvent(**vars(event)))  # a copy, since the event has more to learn


def _begin(step: Step, scope: Scope) -> StepEvent:
    at = position(step, scope)
    event = StepEvent(str(at), step.id, step.name, step.kind, list(scope.frame.blocks), at.passes, start=time.time())
    if scope.frame.run.traced:
        start_step_span(event)
    return event


def _conclude(event: StepEvent, status: str, **details: Any) -> None:
    vars(event).update(details, status=status, duration=event.duration or time.time() - event.start)


def _report(scope: Scope, event: StepEvent | None, status: str, **details: Any) -> None:
    if event:
        _conclude(event, status, **details)
        for listener in scope.frame.run.end_listeners:
            listener(event)
