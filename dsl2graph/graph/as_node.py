"""What a workflow with no `outputs` gives the parent graph whose node it is."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any

from dsl2graph.core.values import to_text

Reducer = Callable[[Any, Any], Any]
Reducers = Mapping[str, Reducer]


def as_update(variables: dict[str, Any], inputs: Mapping[str, Any], reducers: Reducers) -> dict[str, Any]:
    """The variables, without what the parent gave as inputs, which its reducers would add again."""
    update = {}
    for name, value in variables.items():
        if name not in inputs:
            update[name] = value
        elif to_text([value]) != to_text([inputs[name]]):  # as JSON, in which 1 and true differ
            update[name] = _change(inputs[name], value, reducers.get(name))
    return update


def _change(before: Any, after: Any, reducer: Reducer | None) -> Any:
    """Only the new end of a list or a text, if the key's reducer makes the whole of that. Otherwise the whole."""
    if reducer and isinstance(before, list | str):
        with suppress(Exception):  # a reducer of the user's own may raise anything
            added = after[len(before) :]
            if reducer(deepcopy(before), deepcopy(added)) == after:
                return added
    return after
