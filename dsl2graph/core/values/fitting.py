"""Fits a value to a workflow's field. tools/arguments.py uses the same parts, with the rules of a tool's schema."""

import json
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from typing import Any

from dsl2graph.core.values.data import to_data
from dsl2graph.core.values.keywords import KEYWORD_NAMES, fit_keywords
from dsl2graph.core.values.mismatch import Misfit, Mismatch, ValuePath
from dsl2graph.core.values.schemas import TYPES, Schema, allows_null, main_type, walk_fields, walk_items
from dsl2graph.core.values.text import BOOLEAN_WORDS, exact_decimal, is_long_decimal, to_number

# A value of one of these types needs no more than its type checked. A float does: it may not be finite.
PLAIN_TYPES = {kind: TYPES[kind] for kind in (str, int, bool)}
_MOST_UNKNOWN_KEYS = 20  # that are named: a hint is slow to find, and a caller may send a million


def conform(value: Any, schema: Schema, subject: str = "the value") -> Any:
    """`value` fitted to `schema`, with defaults filled in and text converted where it spells the declared type.

    Raises `Mismatch`, whose words call the whole value `subject`.
    """
    try:
        return _fit(value, schema, ())
    except Mismatch as mismatch:
        raise mismatch.about(subject) from None


def _fit(value: Any, schema: Schema, path: ValuePath) -> Any:
    has_keywords = not KEYWORD_NAMES.isdisjoint(schema)
    if schema.get("type") == PLAIN_TYPES.get(type(value), ""):  # as most values are
        return fit_keywords(value, schema, path) if has_keywords else value
    if value is None and "default" in schema:
        return to_data(schema["default"])
    if value is None and allows_null(schema):
        return None
    try:
        wanted = main_type(schema)
        fitted = fit_type(value, wanted, path) if wanted else value
        if wanted in ("integer", "number") and is_long_decimal(value):
            raise Mismatch.of("rounded", path)
        if has_keywords:
            fitted = fit_keywords(fitted, schema, path)
        if "items" in schema and isinstance(fitted, list):
            return walk_items(fitted, schema, path, _fit)
        if "properties" in schema and isinstance(fitted, dict):
            return _fit_fields(fitted, schema, path)
        return fitted
    except Mismatch:
        if allows_null(schema) and isinstance(value, str) and value.strip() in ("", "null"):  # as people type null
            return _fit(None, schema, path)
        raise


def _fit_fields(given: dict[str, Any], schema: Schema, path: ValuePath) -> dict[str, Any]:
    """Gives the declared fields in the schema's order, and then any others that it allows."""
    fields = schema["properties"]
    declared = {}
    misfits = []
    for key, field in fields.items():
        part = given.get(key)
        if part is not None or "default" in field:  # `_fit` puts the default in place of a null
            declared[key] = part
        elif key not in schema.get("required", ()):
            continue
        elif key in given:
            declared[key] = None
        else:
            misfits.append(Misfit("missing", (*path, key), {}))
    fitted = walk_fields(declared, schema, path, _fit, misfits)
    if misfits:
        misfits = in_order_of(fields, misfits, path)
    if not given.keys() <= fields.keys():
        misfits = unknown_keys(given, schema, path) + misfits
        fitted |= {key: part for key, part in given.items() if key not in fields}
    if misfits:
        raise Mismatch(misfits)
    return fitted


def unknown_keys(given: Mapping[str, Any], schema: Schema, path: ValuePath) -> list[Misfit]:
    """A misfit for each key that the schema does not declare, if it allows no others."""
    if schema.get("additionalProperties") is not False:
        return []
    fields = schema["properties"]
    unknown = islice((key for key in given if key not in fields), _MOST_UNKNOWN_KEYS)
    return [Misfit("unknown", (*path, key), {"known": list(fields)}) for key in unknown]


def in_order_of(keys: Iterable[str], misfits: list[Misfit], path: ValuePath) -> list[Misfit]:
    """Sorts the misfits within the mapping at `path` by the field that each is in."""
    ranks: dict[str | int, int] = {key: rank for rank, key in enumerate(keys)}
    return sorted(misfits, key=lambda misfit: ranks[misfit.path[len(path)]])


def fit_type(value: Any, wanted: str, path: ValuePath) -> Any:
    """The value as the `wanted` type: text is read as that, and 3.0 is the whole number 3."""
    converted = _read_as(value, wanted, path) if isinstance(value, str) else value
    if isinstance(converted, float):
        if not math.isfinite(converted):  # NaN would pass every limit that it is tested with
            converted = None
        elif wanted == "integer" and converted.is_integer():
            converted = int(Decimal(repr(converted)))  # so 1e23 gains no digits
    found = TYPES.get(type(converted))
    if found != wanted and (found, wanted) != ("integer", "number"):
        raise Mismatch.of("wrong_type", path, given=value, type=wanted)
    return converted


def _read_as(text: str, wanted: str, path: ValuePath) -> Any:
    """What the text spells. Where that is nothing of the `wanted` type, the result has another type."""
    if wanted == "boolean":
        return BOOLEAN_WORDS.get(text.strip().lower())
    if wanted in ("integer", "number"):
        return to_number(text)
    if wanted not in ("array", "object"):
        return text
    parsed = text
    with suppress(ValueError, RecursionError):
        parsed = json.loads(text, parse_float=exact_decimal)
    try:
        return to_data(parsed)
    except Mismatch as cause:
        raise Mismatch.of("spells_no_data", path, cause=cause) from None
