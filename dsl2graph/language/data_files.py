"""Files of data, such as a run's inputs, read by the same rules as a workflow."""

from pathlib import Path
from typing import Any

from dsl2graph.core.files import read_text
from dsl2graph.core.limits import FILE_BYTES
from dsl2graph.core.values import Schema, is_long_decimal, main_type
from dsl2graph.errors import InputError
from dsl2graph.language.document import FatalProblem, Node, from_text
from dsl2graph.language.keys import as_written
from dsl2graph.language.source import Problem, Source
from dsl2graph.wording import say


def read_document(path: str | Path) -> tuple[Source, Node]:
    """Reads a YAML or JSON file, with the place of each value. Raises InputError if it has a mistake."""
    source = Source(str(path), read_text(path, FILE_BYTES))
    problems: list[Problem] = []
    try:
        root = from_text(source, problems)
    except FatalProblem as fatal:
        problems.append(fatal.problem)
    errors = [str(source.diagnose(problem)) for problem in problems if problem.severity == "error"]
    if errors:
        raise InputError("\n".join([say("cannot read `{0}`", path), *errors]))
    return source, root


def read_inputs(path: str | Path, schema: Schema) -> dict[str, Any]:
    """Reads a file of inputs for a workflow whose inputs have this schema."""
    _, root = read_document(path)
    if not isinstance(root.value, dict):
        raise InputError(say("`{0}` must hold a mapping from each input's name to its value", path))
    inputs: dict[str, Any] = as_declared(root.value, schema)
    return inputs


def as_declared(value: Any, schema: Schema) -> Any:
    """The value, with the text that was typed wherever the schema wants text: `1.10` is "1.10", and not 1.1."""
    if isinstance(value, dict):
        return {key: as_declared(item, schema.get("properties", {}).get(key, {})) for key, item in value.items()}
    if isinstance(value, list):
        return [as_declared(item, schema.get("items", {})) for item in value]
    if isinstance(value, float) and is_long_decimal(as_written(value)):
        return as_written(value)  # which a field for a number refuses
    return as_written(value) if main_type(schema) == "string" else value
