"""What `@dsl2graph.tool` makes of a function."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, Self, cast, get_type_hints

from langchain_core.tools import StructuredTool

from dsl2graph.tools.annotations import resolved_signature


class FunctionTool(StructuredTool):
    """A LangChain tool that can still be called like its function. Workflows call the function directly, too."""

    @classmethod
    def of(cls, function: Callable[..., Any], name: str, description: str, marks: dict[str, bool]) -> Self:
        try:
            get_type_hints(function)
        except (NameError, SyntaxError, AttributeError, TypeError):  # LangChain would fail in the same way
            function = _with_resolved_annotations(function)
        is_async = inspect.iscoroutinefunction(function)
        plain = None if is_async else function
        coroutine = function if is_async else None
        return cls.from_function(plain, coroutine, name, description or name, metadata=marks)  # type: ignore[return-value]

    @property
    def function(self) -> Callable[..., Any]:
        function = self.func or self.coroutine
        assert function
        return function

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        return self.function(*args, **named)


def _with_resolved_annotations(function: Callable[..., Any]) -> Callable[..., Any]:
    """A wrapper whose annotations are real types. The author's own function is left as it is."""

    def call(*args: Any, **named: Any) -> Any:
        return function(*args, **named)

    async def call_async(*args: Any, **named: Any) -> Any:
        return await function(*args, **named)

    signature = resolved_signature(function)
    wrapper: Any = wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)
    wrapper.__signature__ = signature
    wrapper.__annotations__ = {name: each.annotation for name, each in signature.parameters.items()}
    return cast("Callable[..., Any]", wrapper)
