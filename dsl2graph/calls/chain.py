"""The links of the chain, outermost first."""

import math
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

from langgraph.errors import GraphBubbleUp

from dsl2graph.calls.call import Call, Link, Onward, Target
from dsl2graph.calls.links.cache import cache
from dsl2graph.calls.links.capacity import wait_for_capacity
from dsl2graph.calls.links.overlap import limit, retry_alone, watch
from dsl2graph.calls.links.spend import spend
from dsl2graph.calls.links.throttle import throttle
from dsl2graph.calls.stop import Stopped, Watch
from dsl2graph.core import clock
from dsl2graph.core.concurrency import TimedOut, abandon, start, wait_for, within
from dsl2graph.core.events import reporter
from dsl2graph.core.no_reply import got_no_reply
from dsl2graph.errors import CallError, ContentRefused, Unavailable, words_of
from dsl2graph.failures import INTERRUPTED
from dsl2graph.wording import joined

PASSING_FAULT_RETRIES = 2
GRACE_SECONDS = 2
DOWN_SECONDS = 30

under_way = ContextVar[Call | None]("under_way", default=None)  # the call of the built-in tool that is running


async def fallback(call: Call, onward: Onward) -> Any:
    """Gives the call to its next target once one has failed for good.

    Each target gets all its tries before the next is asked. One that was down a moment ago is asked last.
    """
    if not call.fallbacks:
        return await onward(call)
    *others, last = sorted([call.target, *call.fallbacks], key=is_down)
    failures = []
    call.has_fallback = True
    for target in others:
        call.target = target
        try:
            return await onward(call)
        except (GraphBubbleUp, ContentRefused):  # asking another model would be a way round the refusal
            raise
        except Exception as error:
            failures.append(joined(": ", [f"`{target.name}`", words_of(error)]))
            if target.endpoint and isinstance(error, Unavailable):
                target.endpoint.down_until = clock.monotonic() + DOWN_SECONDS
        call.retries += 1
    call.target = last
    call.has_fallback = False
    try:
        return await onward(call)
    except (CallError, TimedOut) as error:
        failures.append(joined(": ", [f"`{last.name}`", words_of(error)]))
        error.args = (joined("; ", failures),)
        raise


def is_down(target: Target) -> bool:
    return target.endpoint is not None and target.endpoint.down_until > clock.monotonic()


async def retry(call: Call, onward: Onward) -> Any:
    """Tries a failed call again, as often and as late as its policy says."""
    failures = 0
    while True:
        try:
            return await onward(call)
        except GraphBubbleUp:  # a pause or a stop is not a failure
            raise
        except Exception as error:
            if failures >= _retries_allowed(call, error):
                raise
            listener = reporter.get()
            if listener:
                listener.retrying(words_of(error))
            asked_delay = error.wait if isinstance(error, CallError) else 0
        own_delay = call.policy.delay * call.policy.backoff**failures
        await call.stop.sleep(max(asked_delay, own_delay))
        failures += 1
        call.retries += 1


def _retries_allowed(call: Call, error: Exception) -> int:
    """How many times the call may be tried again after an error like this one."""
    when = error.retry if isinstance(error, CallError) else "if asked"
    if when == "never" or (isinstance(error, TimedOut) and not call.repeatable):
        return 0
    if call.policy.retries is None:
        return PASSING_FAULT_RETRIES if when == "always" else 0
    return call.policy.retries


async def stop(call: Call, onward: Onward) -> Any:
    """Raises `Stopped` if the call is no longer wanted. It comes after every wait, so no try can slip past it."""
    await call.stop.switch.refresh()
    call.stop.check()
    try:
        return await onward(call)
    except (GraphBubbleUp, TimedOut):
        raise
    except Exception as error:
        # Ctrl-C also ends a tool's child processes. No `on_error` may take that for the tool's own failure.
        if call.stop.switch.reason == INTERRUPTED:
            raise Stopped(INTERRUPTED) from error
        raise


async def leave_behind(call: Call, onward: Onward) -> Any:
    """Drops a call that was made ahead of its turn, if it would hold up the report of a failure that came before it.

    It has no side effects, so it can be dropped. A short grace keeps an answer that is nearly there, for a resume.
    """
    if not call.stop.is_overtaken:
        return await onward(call)
    started = start(lambda: onward(call))
    try:
        await call.stop.switch.wait(started, math.inf, call.stop.is_overtaken)
        if not started.done():
            await wait_for(started, GRACE_SECONDS)
        if not started.done():
            raise Stopped(call.stop.reason())
        return started.result()
    finally:
        abandon(started)


async def timeout(call: Call, onward: Onward) -> Any:
    """Raises `TimedOut` if one try takes longer than the policy allows."""
    if not call.policy.timeout:
        return await onward(call)
    flight = call.flight
    began = clock.monotonic()

    def timed_from() -> float:
        return flight.timed_from if flight else began

    return await within(call.policy.timeout, lambda: onward(call), timed_from)


async def _send(call: Call) -> Any:
    """Makes one try, and notes whether it may have had an effect."""
    had_acted = call.may_have_acted
    call.may_have_acted = True
    bill = call.bill
    if bill:
        bill.is_unanswered = True
    token = under_way.set(call if call.target.is_builtin else None)
    try:
        if not (call.target.is_builtin and call.is_harmless_twice):
            return await call.target.send(call)
        with Watch(call.stop):
            return await call.target.send(call)
    except CallError as error:
        if error.outcome == "refused":
            call.may_have_acted = had_acted
        if bill and not error.got_no_reply:
            bill.is_unanswered = False
        raise
    except Exception as error:
        if bill and not got_no_reply(error):
            bill.is_unanswered = False
        raise
    finally:
        under_way.reset(token)


LINKS: tuple[Link, ...] = (
    fallback,
    retry_alone,
    retry,
    wait_for_capacity,
    cache,
    limit,
    throttle,
    spend,
    stop,
    leave_behind,
    watch,
    timeout,
)


def chain_of(links: Sequence[Link], last: Onward = _send) -> Onward:
    """The links as one function, which ends in `last`."""
    if not links:
        return last
    first = links[0]
    onward = chain_of(links[1:], last)
    return lambda call: first(call, onward)


def chain_with(*links: Link) -> Onward:
    """The usual chain, with these links after all the waits of each try, and before its last look for a stop."""
    inner = LINKS.index(stop)
    return chain_of([*LINKS[:inner], *links, *LINKS[inner:]])


USUAL_CHAIN = chain_of(LINKS)
