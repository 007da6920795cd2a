"""Fit a mapping to its model, reporting every bad key and keeping the good ones."""

from collections.abc import Collection
from functools import cache
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from dsl2graph.core.values import brief
from dsl2graph.errors import nearest, suggest
from dsl2graph.language.document import Node
from dsl2graph.language.keys import HABITS, KINDS, SPELLINGS, Keys, ModelKeys, key_names
from dsl2graph.language.slips import FULL_WIDTH_HINT
from dsl2graph.language.source import Problem, error

K = TypeVar("K", bound=Keys)

_MAY_BE_NULL = ("value", "default")
_KEY_HINTS = {
    **dict.fromkeys(["if", "when"], "put this step in the `on_true` of a `condition` step"),
    "additionalProperties": "fields take only a part of JSON Schema; delete it",
    **dict.fromkeys(
        ["temperature", "max_tokens", "top_p", "stop", "seed", "reasoning_effort"],
        "put it under `model`, beside the model's `name`",
    ),
    "fallback": "for another model, put it under `model`; for other steps, use `on_error`",
    **dict.fromkeys(["depends_on", "needs"], "a list runs in written order; use `then` to jump"),
    **dict.fromkeys(
        ["api_key", "base_url"],
        "a workflow cannot set this; put it in the project settings, under [tool.dsl2graph.models.NAME]",
    ),
}
_WANTED = {
    "string_type": "text",
    "string_too_short": "a name",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "bool_type": "true or false",
    "list_type": "a list",
    "dict_type": "a mapping",
    "too_short": "a list with something in it",
}


def read(model: type[K], node: Node, what: str, problems: list[Problem]) -> tuple[K | None, dict[str, Node]]:
    """Gives the model (None if a required key is bad), and each good key's node under the manual's spelling."""
    if not isinstance(node.value, dict):
        problems.append(wrong_type(node, what, "a mapping"))
        return None, {}
    nodes = _known_keys(model, node, what, problems)
    try:
        return model.model_validate({key: child.value for key, child in nodes.items()}), nodes
    except ValidationError as failure:
        for detail in failure.errors():
            key = str(detail["loc"][0])
            if detail["type"] == "missing":
                problems.append(error("missing-key", node.key_place, f"{what} needs `{key}`"))
            elif key == "type":  # which `kind_of` has reported
                del nodes[key]
            elif (child := nodes.pop(key, None)) and child.place.path[-1] in _spellings(model):  # not a guess
                problems.append(wrong_type(child, f"`{child.place.path[-1]}`", _wanted(detail)))
    try:
        return model.model_validate({key: child.value for key, child in nodes.items()}), nodes
    except ValidationError:
        return None, nodes


def wrong_type(node: Node, what: str, wanted: str) -> Problem:
    if isinstance(node.value, str) and "：" in node.value and "mapping" in wanted:
        return error("full-width-colon", node.place, f"{what} has a full-width colon", FULL_WIDTH_HINT)
    hint = "put it in quotes" if wanted == "text" else ""
    if what == "a workflow":
        hint = "give it a `name`, and put its steps under `nodes`"
    elif what == "a field":
        wanted, hint = "a type name or a mapping", "for a default value, write `{default: ...}`"
        hint += "; for a choice, `{enum: [...]}`" * isinstance(node.value, list)
    return error("wrong-type", node.place, f"{what} must be {wanted}, not {brief(node.value, 40)}", hint)


def kind_of(node: Node, problems: list[Problem]) -> str | None:
    """A step's kind, from its `type` or else from its keys."""
    stated, candidates = node.value.get("type"), list(KINDS)
    if stated == "task":
        candidates = ["tool", "agent"]
    elif isinstance(stated, str) and stated in KINDS:
        return stated
    elif stated is not None:
        kind = nearest(str(stated), KINDS) or _kind_shown_by_keys(node, candidates)
        hint = f"did you mean `{kind}`?" if kind else suggest("", KINDS)
        problems.append(error("unknown-type", node["type"].place, f"there is no step type {brief(stated)}", hint))
        return kind
    if kind := _kind_shown_by_keys(node, candidates):
        return kind
    keys = "`prompt`, `tool`, `value`, `condition`, `switch`, `branches`, `body`, `wait`, `workflow` or `type: human`"
    hint = f"give it a {keys}"
    problems.append(error("missing-key", node.key_place, "nothing says what this step does", hint))
    return None


def _kind_shown_by_keys(node: Node, candidates: list[str]) -> str | None:
    given = [key for key, value in node.value.items() if value is not None or key == "value"]
    for guess in (False, True):  # an empty or misspelt key still shows the kind, and `read` reports it
        keys = {(_meant(key, step_keys()) or key) for key in node.value} if guess else set(given)
        keys = {SPELLINGS.get(key, key) for key in keys}
        if kind := next((kind for kind in candidates if keys.intersection(KINDS[kind][1])), None):
            return kind
    return None


def _meant(written: str, known: Collection[str]) -> str | None:
    if written in known:
        return written
    habit = next((key for key in HABITS.get(written, ()) if key in known), None)
    return habit or (None if written in _KEY_HINTS or "：" in written else nearest(written, known))


def _known_keys(model: type[Keys], node: Node, what: str, problems: list[Problem]) -> dict[str, Node]:
    """A misspelt key is read as the one that was meant, so that it causes no other errors."""
    spellings, nodes = _spellings(model), dict[str, Node]()
    present = {spellings.get(written) for written in node.value}
    for written, child in node.items():
        if key := spellings.get(written):
            if key in nodes and child.value is not None:
                message = f"`{written}` and `{nodes[key].place.path[-1]}` are the same key"
                problems.append(error("duplicate-key", child.key_place, message, "keep one"))
                continue
        elif written in step_keys() and what.endswith("step"):
            problems += [] if child.value is None else [_misplaced(written, child, what)]
        else:
            meant = _meant(written, spellings)
            hint = f"did you mean `{meant}`?" if meant else _key_hint(written, child, model)
            problems.append(error("unknown-key", child.key_place, f"{what} has no key `{written}`", hint))
            taken = meant and (spellings[meant] in nodes or spellings[meant] in present)
            key = spellings[meant] if meant and not taken else None
        if key and (child.value is not None or key in _MAY_BE_NULL):
            nodes[key] = child
    return nodes


def _key_hint(written: str, node: Node, model: type[Keys]) -> str:
    if "：" in written:
        return FULL_WIDTH_HINT
    if node.value is None:
        return "put a space after the key's colon" if ":" in written else "quote text that has a comma in it"
    otherwise = "a parameter goes under `params`" if "params" in model.model_fields else suggest("", key_names(model))
    if model is ModelKeys:
        otherwise = "a key of the provider's own goes under `options`"
    return _KEY_HINTS.get(written, otherwise)


def _misplaced(key: str, node: Node, what: str) -> Problem:
    owners = [kind for kind, (model, _) in KINDS.items() if key in _spellings(model)]
    hint = f"it is for {' and '.join('model' if kind == 'agent' else kind for kind in owners)} steps"
    return error("misplaced-key", node.key_place, f"`{key}` does not apply to {what}", hint)


def _wanted(detail: ErrorDetails) -> str:
    if len(detail["loc"]) > 1:
        return "a list of names"
    if detail["type"] == "value_error":
        return str(detail["ctx"]["error"])
    return _WANTED.get(detail["type"]) or detail["msg"].removeprefix("Input should be ")


@cache
def _spellings(model: type[Keys]) -> dict[str, Any]:
    keys = key_names(model)
    return {key: key for key in keys} | {other: key for other, key in SPELLINGS.items() if key in keys}


@cache
def step_keys() -> frozenset[str]:
    return frozenset(key for model, _ in KINDS.values() for key in _spellings(model))
