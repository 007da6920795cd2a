"""JSON data, and the schemas that describe it.

text.py      a value as text, and text as a number
mismatch.py  why a value does not fit, as data, and the words for that
data.py      making JSON data from Python's objects
schemas.py   what a schema says, and the one walk through a schema or through a value beside its schema
keywords.py  the keywords that narrow a type, such as `minimum`
fitting.py   fitting a value to a workflow's field
"""

from dsl2graph.core.values.data import settled, to_data
from dsl2graph.core.values.fitting import conform
from dsl2graph.core.values.mismatch import Misfit, Mismatch, Unfit, ValuePath
from dsl2graph.core.values.schemas import TYPES, Schema, allows_null, main_type, may_be_left_out
from dsl2graph.core.values.text import (
    BOOLEAN_WORDS,
    TYPE_WORDS,
    brief,
    exact_decimal,
    is_long_decimal,
    is_rounded,
    to_number,
    to_text,
)

__all__ = [
    "BOOLEAN_WORDS",
    "TYPES",
    "TYPE_WORDS",
    "Misfit",
    "Mismatch",
    "Schema",
    "Unfit",
    "ValuePath",
    "allows_null",
    "brief",
    "conform",
    "exact_decimal",
    "is_long_decimal",
    "is_rounded",
    "main_type",
    "may_be_left_out",
    "settled",
    "to_data",
    "to_number",
    "to_text",
]
