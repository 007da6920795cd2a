"""Makes a ToolSpec of a function.

Common annotations become JSON Schema here, and only the others go to pydantic, which is slow to load.
"""

import inspect
import typing
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property, partial
from types import UnionType
from typing import Annotated, Any, Literal

from dsl2graph.core.values import TYPES, Mismatch, Schema, to_data
from dsl2graph.errors import CallError, SetupError
from dsl2graph.settings import SECRET_NAME
from dsl2graph.tools.annotations import resolved_signature, without_partials
from dsl2graph.tools.code_digest import ToolCode
from dsl2graph.tools.injected import Injected
from dsl2graph.tools.spec import ToolSpec, on_first_call


def function_spec(function: Callable[..., Any], name: str, description: str = "", **marks: Any) -> ToolSpec:
    """The ToolSpec of a function. `marks` are other fields of it, such as `read_only`."""
    description = description or inspect.getdoc(without_partials(function)) or ""
    signature = Signature(function, name)
    problem = signature.injected.problem
    source = None if marks.get("builtin") else ToolCode(function)
    return ToolSpec(
        name,
        description,
        signature.schema,
        signature.run,
        **marks,
        unusable=problem,
        source=source,
        returns=signature.returns,
    )


def name_of(function: Callable[..., Any]) -> str:
    """The name of a function or of a callable object. Raises SetupError for a lambda."""
    inner = without_partials(function)
    name: str = getattr(inner, "__name__", type(inner).__name__)
    if name == "<lambda>":
        raise SetupError("a lambda has no name; give it one, as in tools={name: function}")
    return name


class Signature:
    """Describes a function's parameters as a JSON Schema, and calls it with JSON data converted to their types."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self.schema: Schema = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
        self._function = function
        self._name = name
        self._converters: dict[str, Callable[[Any], Any]] = {}
        self._field_defaults: dict[str, Callable[[], Any]] = {}
        self.injected = Injected()
        self._positional: list[inspect.Parameter] = []
        try:
            signature = resolved_signature(function)
        except ValueError:
            raise SetupError(f"the tool `{name}` has no signature; wrap it in a function of your own") from None
        self.returns = signature.return_annotation
        # What a `partial` fixes may be secret, so callers can neither see nor replace it.
        self._fixed = function.keywords if isinstance(function, partial) else {}
        for parameter in signature.parameters.values():
            if parameter.kind is parameter.VAR_KEYWORD:
                self.schema["additionalProperties"] = True
            elif parameter.kind is not parameter.VAR_POSITIONAL and parameter.name not in self._fixed:
                self._add(parameter)

    async def run(self, arguments: dict[str, Any]) -> Any:
        """Calls the function with checked arguments, converted and joined by the injected and the fixed ones."""
        for name, convert in self._converters.items():
            if arguments.get(name) is not None:
                arguments = arguments | {name: self._converted(name, convert, arguments[name])}
        defaults = {name: make() for name, make in self._field_defaults.items() if name not in arguments}
        named = defaults | arguments | self.injected.values() | self._fixed
        positional = [named.pop(each.name, each.default) for each in self._positional]
        result = await self._call(*positional, **named)
        if hasattr(result, "__await__"):  # a lambda or a decorator around an async function
            return await on_first_call("dsl2graph.core.concurrency").call_async(_awaited, result)
        return result

    @cached_property
    def _call(self) -> Any:
        """A coroutine function that runs the function, plain or async, in the way that suits the run."""
        return on_first_call("dsl2graph.core.concurrency").adapter_for(self._function)

    def _add(self, parameter: inspect.Parameter) -> None:
        """Adds one parameter to the schema, unless it is injected, and notes how to convert its value."""
        name = parameter.name
        default = parameter.default
        annotation = parameter.annotation
        if parameter.kind is parameter.POSITIONAL_ONLY:
            self._positional.append(parameter)
        if self.injected.add_parameter(parameter):
            return
        if type(default).__name__ == "FieldInfo":  # `limit: int = Field(5, description=...)`
            field = default
            annotation = Annotated[annotation, field]
            default = parameter.empty
            if not field.is_required():
                self._field_defaults[name] = partial(field.get_default, call_default_factory=True)
        schema = _plain_schema(annotation)
        if schema is None:
            schema = self._pydantic_schema(name, annotation)
        elif schema.get("type") == "number":
            self._converters[name] = float
        if default is parameter.empty:
            if name not in self._field_defaults:
                self.schema["required"].append(name)
        elif default is None or not SECRET_NAME.search(name):
            # Models read the schema, so the default of a name such as `api_key` stays out of it.
            with suppress(Mismatch):
                schema["default"] = to_data(default)
        self.schema["properties"][name] = schema

    def _pydantic_schema(self, name: str, annotation: Any) -> Schema:
        """The schema that pydantic makes of an annotation. Pydantic then converts that parameter's values too."""
        from pydantic import PydanticUserError, TypeAdapter

        try:
            adapter = TypeAdapter(annotation)
            schema = adapter.json_schema()
        except PydanticUserError:  # no JSON form, so the function gets the data as it is
            return {"type": "object"} if typing.is_typeddict(annotation) else {}
        self._converters[name] = adapter.validate_python
        if definitions := schema.pop("$defs", None):
            self.schema.setdefault("$defs", {}).update(definitions)
        return schema

    def _converted(self, name: str, convert: Callable[[Any], Any], value: Any) -> Any:
        try:
            return convert(value)
        except (ValueError, OverflowError) as error:
            raise wrong_arguments(self._name, error, name) from None


def wrong_arguments(tool: str, error: Exception, *path: str) -> CallError:
    """The error for arguments that pydantic refused, with its first few problems on one line."""
    details: list[Any] = error.errors() if hasattr(error, "errors") else [{"loc": (), "msg": error}]
    problems = []
    for each in details[:5]:
        place = ".".join(map(str, [*path, *each["loc"]]))
        problems.append(f"`{place}`: {each['msg']}" if place else str(each["msg"]))
    return CallError(f"wrong arguments for `{tool}`: {'; '.join(problems)}", "never", outcome="refused")


async def _awaited(result: Awaitable[Any]) -> Any:
    return await result


def _plain_schema(annotation: Any) -> Schema | None:
    """The schema of an annotation whose values are plain JSON data. None for any other, which needs pydantic."""
    origin = typing.get_origin(annotation) or annotation
    inner = typing.get_args(annotation)
    if origin in (Any, object):
        return {}
    if origin is Literal and all(type(each) in TYPES for each in inner):
        kinds = {TYPES[type(each)] for each in inner}
        return {"type": kinds.pop(), "enum": list(inner)} if len(kinds) == 1 else {"enum": list(inner)}
    if origin is Annotated:
        annotated, *notes = inner
        schema = _plain_schema(annotated)
        if schema is None or not all(isinstance(note, str) for note in notes):
            return None
        return schema | {"description": " ".join(notes)}
    if origin in (typing.Union, UnionType):
        choices = [_plain_schema(each) for each in inner]
        return None if None in choices else {"anyOf": choices}
    if origin is list:
        items = _plain_schema(inner[0]) if inner else {}  # OpenAI refuses a list with no `items`
        return None if items is None else {"type": "array", "items": items}
    if origin in tuple(TYPES) and inner in ((), (str, Any)):
        return {"type": TYPES[origin]}
    return None
