"""The one place where a tool is called, for tool steps and agents alike."""

from functools import partial
from typing import Any

from dsl2graph.calls.call import Call, Onward, Target
from dsl2graph.calls.caller import Caller
from dsl2graph.core.opened_files import noting_opened_files
from dsl2graph.core.pauses import QuestionPause
from dsl2graph.core.questions import ask_person
from dsl2graph.core.sources import Source, note, on_source
from dsl2graph.core.values import to_text
from dsl2graph.errors import CallError
from dsl2graph.failures import Failure
from dsl2graph.tools import ToolSpec


async def call_tool(spec: ToolSpec, arguments: dict[str, Any], caller: Caller, by_agent: bool = False) -> Any:
    """Call a tool and return its output. If it needs approval, first pause to show a person every argument."""
    if spec.needs_approval:
        prompt = f"Allow `{spec.name}` with {to_text(arguments)}?"
        question = QuestionPause(caller.id.step, prompt, schema={"type": "boolean"})
        answer = caller.answerer(question, caller.id, caller.stop) if caller.answerer else ask_person(question)
        if answer.by is not None:
            caller.signature.update(by=answer.by, answered=answer.at)
        if not answer.value:
            raise CallError(Failure("refused", {"tool": spec.name}), "never")
    return await call_through_chain(spec, arguments, caller, partial(_send, spec), by_agent)


async def _send(spec: ToolSpec, call: Call) -> Any:
    """Makes one try. A built-in tool tells of the files that it uses by itself."""
    listener = on_source.get()
    if not listener or spec.builtin:
        return await spec.call(call.request)
    named = [*call.request.values(), *(spec.source.files if spec.source else ())]
    with noting_opened_files(listener.root, named, call.target.acts):
        return await spec.call(call.request)


async def call_through_chain(
    spec: ToolSpec,
    arguments: dict[str, Any],
    caller: Caller,
    send: Onward,
    by_agent: bool,
    on_worker: bool = False,
) -> Any:
    """Tells the chain what kind of call this is, and has `send` make it."""
    acts = spec.acts(arguments)
    target = Target(
        spec.name,
        send,
        acts=acts,
        writes=spec.writes(arguments),
        by_agent=by_agent,
        code=spec.code,
        is_remote=on_worker,
        goes_outside=spec.goes_outside,
        is_builtin=spec.builtin,
    )
    try:
        output = await caller.call("tool", arguments, [target], repeatable=spec.idempotent or not acts)
    except Exception:
        if spec.code:
            note(Source("failed tool", spec.name, spec.code))
        raise
    if spec.code:
        note(Source("tool", spec.name, spec.code))
    return output
