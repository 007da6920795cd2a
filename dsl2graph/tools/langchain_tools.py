"""Makes a ToolSpec of a LangChain tool."""

from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool, Tool, ToolException
from pydantic import ValidationError, create_model

from dsl2graph.compat.langchain import function_of, tool_is_async
from dsl2graph.core.concurrency import call_async, call_blocking, either, run_sync
from dsl2graph.core.values import Schema
from dsl2graph.errors import CallError
from dsl2graph.tools.annotations import resolved_signature
from dsl2graph.tools.arguments import closed
from dsl2graph.tools.code_digest import ToolCode
from dsl2graph.tools.function_tool import FunctionTool
from dsl2graph.tools.functions import function_spec, wrong_arguments
from dsl2graph.tools.injected import Injected, class_names
from dsl2graph.tools.listeners import as_call
from dsl2graph.tools.spec import ToolSpec


def langchain_spec(given: BaseTool, name: str, marks: dict[str, Any]) -> ToolSpec:
    """The ToolSpec of a LangChain tool. One that `@dsl2graph.tool` made is called as its plain function."""
    marks = marks | {"return_direct": given.return_direct}
    if isinstance(given, FunctionTool) and not (given.callbacks or given.handle_tool_error):
        return function_spec(given.function, name, given.description, **marks)
    tool = _adapted(given, name)
    injected = injected_into(given)

    async def run(arguments: dict[str, Any]) -> Any:
        try:
            return await _invoke(tool, as_call(name, arguments | injected.values()))
        except ToolException as error:
            if not given.handle_tool_error:
                raise
            raise CallError(_handled_message(given, error)) from error
        except ValidationError as error:
            if error.title != getattr(tool.args_schema, "__name__", None):  # from the tool's body, not its arguments
                raise
            raise wrong_arguments(name, error) from None

    parameters = _parameters(given, injected.suppliers)
    marks["source"] = ToolCode(function_of(given))
    return ToolSpec(name, given.description, parameters, run, **marks, reports_itself=True, unusable=injected.problem)


def _handled_message(tool: BaseTool, error: ToolException) -> str:
    """What the tool's `handle_tool_error` says about the error. That is a function, a text or True."""
    handler = tool.handle_tool_error
    if callable(handler):
        return str(handler(error))
    return str(error if handler is True else handler)


def _adapted(tool: BaseTool, name: str) -> BaseTool:
    """The tool, or a copy that has this name, raises its errors and returns its own result."""
    changes: dict[str, Any] = {}
    if name != tool.name:
        changes["name"] = name
    if tool.handle_tool_error or tool.handle_validation_error:  # a handled error would look like a result
        changes |= {"handle_tool_error": False, "handle_validation_error": False}
    # LangChain fills in an `InjectedToolCallId` only for a call with an id, and turns such a call's result into text.
    # Declared as a plain injected argument, the id can be passed like the others.
    schema: Any = tool.args_schema
    call_ids: dict[str, Any] = {
        key: (Annotated[str, InjectedToolArg], ...)
        for key, field in getattr(schema, "model_fields", {}).items()
        if "InjectedToolCallId" in class_names(field.rebuild_annotation())
    }
    if call_ids:
        changes["args_schema"] = create_model(schema.__name__, __base__=schema, **call_ids)
    return tool.model_copy(update=changes) if changes else tool


def injected_into(tool: BaseTool) -> Injected:
    """The tool's injected parameters, from its schema and from its function."""
    injected = Injected()
    if isinstance(tool, Tool):  # it takes one input and nothing else
        return injected
    fields = getattr(tool.get_input_schema(), "model_fields", {})
    for key, field in fields.items():
        default = None if field.is_required() else partial(field.get_default, call_default_factory=True)
        injected.add(key, field.rebuild_annotation(), default)
    # An `args_schema` that the author wrote may leave out what the function wants injected.
    function = function_of(tool)
    with suppress(ValueError):  # some built-in functions have no signature
        for key, parameter in resolved_signature(function).parameters.items():
            is_from_langchain = "RunnableConfig" in class_names(parameter.annotation)
            if key not in fields and not is_from_langchain:
                injected.add_parameter(parameter)
    return injected


def _parameters(tool: BaseTool, injected: Collection[str]) -> Schema:
    """The JSON Schema of the parameters that a step or a model sets."""
    if isinstance(tool, Tool) and tool.args_schema is None:
        return closed({"properties": tool.args, "required": list(tool.args)})
    declared: Any = tool.tool_call_schema
    schema = declared if isinstance(declared, dict) else declared.model_json_schema()
    if injected and "properties" in schema:  # LangChain leaves a subclass's `config` among its parameters
        fields = {key: field for key, field in schema["properties"].items() if key not in injected}
        required = [key for key in schema.get("required", ()) if key in fields]
        schema = schema | {"properties": fields, "required": required}
    return closed({key: value for key, value in schema.items() if key not in ("title", "description")})


async def _invoke(tool: BaseTool, call: Any) -> Any:
    """Calls the tool's sync or async form: the one that it has, or else the one that suits the run."""
    wraps_a_function = isinstance(tool, StructuredTool | Tool)
    has_async_form = getattr(tool, "coroutine", None) if wraps_a_function else tool_is_async(tool)
    if not has_async_form:
        return await call_blocking(tool.invoke, call)  # `ainvoke` would queue it in the loop's small thread pool
    if wraps_a_function and not getattr(tool, "func", None):
        return await call_async(tool.ainvoke, call)

    def invoke() -> Any:
        with suppress(NotImplementedError):  # how a subclass says that it is async only
            return tool.invoke(call)
        return run_sync(call_async(tool.ainvoke, call))

    return await either(invoke, partial(tool.ainvoke, call))
