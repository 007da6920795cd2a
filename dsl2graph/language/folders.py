"""Finding the workflow files in a folder."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from dsl2graph.core.files import Unreadable, read_text
from dsl2graph.core.limits import FILE_BYTES

NOT_SEARCHED = {"node_modules", "site-packages"}

_NAME = re.compile(r"[^.].*(?<!\.test)\.(ya?ml|json)", re.IGNORECASE)
_TOP_KEY = re.compile(r"""^["']?(\w+)["']? *:""", re.MULTILINE)


def workflow_files(folder: str | Path) -> Iterator[Path]:
    """At any depth, by name. A workflow with mistakes counts, so that they can be reported."""
    for parent, inner, names in os.walk(folder):
        inner[:] = sorted(name for name in inner if not name.startswith(".") and name not in NOT_SEARCHED)
        yield from filter(_is_workflow, (Path(parent, name) for name in sorted(names) if _NAME.fullmatch(name)))


def _is_workflow(file: Path) -> bool:
    try:
        keys = _top_keys(read_text(file, FILE_BYTES))
    except Unreadable:
        return False
    return bool(keys & {"nodes", "steps"} and keys & {"name", "id"})


def _top_keys(text: str) -> set[str]:
    """YAML is not parsed, which would be slow for data, and would miss a workflow with a slip in it."""
    if not text.lstrip().startswith("{"):
        return set(_TOP_KEY.findall(text))
    try:
        return set(json.loads(text))
    except (ValueError, RecursionError):
        return set(re.findall(r"""(\w+)["']? *:""", text))
