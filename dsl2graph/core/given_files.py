"""Inputs of the type `file`: from what a caller gives to the run's own copies."""

import io
import os
from base64 import b64decode
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

from dsl2graph.core import limits
from dsl2graph.core.attachments import kind_of, read_file
from dsl2graph.core.copies import Copy, held, is_reference, keep, name_in, reference_to
from dsl2graph.core.values import Mismatch, Schema, brief
from dsl2graph.errors import CallError

FILE: Schema = {"type": "string", "format": "file"}
UPLOAD = '{"name": ..., "base64": ...}'


def has_files(schema: Schema) -> bool:
    inner = [*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])]
    return schema.get("format") == "file" or any(map(has_files, inner))


def with_each_file(value: Any, schema: Schema, change: Callable[[Any, str], Any], name: str = "") -> Any:
    """`value`, with `change(file, its field's name)` wherever the schema has a file."""
    if value is None or not has_files(schema):
        return value
    if schema.get("format") == "file":
        return change(value, name)
    if "items" in schema:  # one file may stand for a list of one
        items = value if isinstance(value, list | tuple | Generator) else [value]
        return [with_each_file(item, schema["items"], change, name) for item in items]
    if not isinstance(value, Mapping):
        return value
    return {key: with_each_file(part, schema["properties"].get(key, {}), change, key) for key, part in value.items()}


@dataclass
class GivenFiles:
    """Text may have come from anybody, so it is a path within the workspace. Only code can give a `Path` or bytes."""

    locate: Callable[[str], Path]  # the workspace's rules
    is_remote: bool = False  # the caller must not name a file of this machine
    copies: dict[str, Copy] = field(default_factory=dict)
    _size: int = 0

    def take(self, given: Any, field_name: str) -> str:
        """The reference to a copy of the file."""
        try:
            if is_reference(given) and (copy := held(given)):
                self.copies[given] = copy
                return copy.reference
            name, content = self._read(given, field_name)
        except (CallError, ValueError, OSError) as error:
            hint = "; for a file elsewhere, give a `pathlib.Path`" * ("outside the workspace" in str(error))
            raise Mismatch(f"`{field_name}`: {error}{hint}") from None
        self._size += len(content)
        if self._size > limits.GIVEN_BYTES or len(self.copies) >= limits.GIVEN_FILES:
            most = f"{limits.GIVEN_FILES:,} files and {limits.GIVEN_BYTES / 1e6:g} MB"
            raise Mismatch(f"`{field_name}`: a run can be given at most {most}")
        reference = reference_to(name, content)
        self.copies[reference] = keep(reference, content)
        return reference

    def take_given(self, given: Any, field_name: str) -> str:
        """As `take`, for what comes from the caller and not from the workflow's defaults."""
        if self.is_remote and isinstance(given, str) and not held(given):
            raise Mismatch(f"`{field_name}` must be uploaded, as {UPLOAD}")
        return self.take(given, field_name)

    def _read(self, given: Any, field_name: str) -> tuple[str, bytes]:
        if isinstance(given, str | os.PathLike):
            shown = name_in(given) if isinstance(given, str) and is_reference(given) else os.fspath(given)
            path = self.locate(given) if isinstance(given, str) else Path(given)
            return PureWindowsPath(shown).name, read_file(path, shown, limits.GIVEN_BYTES)
        if isinstance(given, Mapping) and isinstance(given.get("base64"), str):
            name, content = given.get("name"), b64decode("".join(given["base64"].split()), validate=True)
        elif hasattr(given, "read") and not isinstance(given, io.TextIOBase):  # a file, or a web framework's upload
            name, content = getattr(given, "name", None), given.read(limits.GIVEN_BYTES + 1)
        else:
            name, content = None, given
        if not isinstance(content, bytes | bytearray | memoryview):
            raise ValueError(f"a file is a path, bytes, a file opened with 'rb', or {UPLOAD}, not {brief(given)}")
        content = bytes(content)
        if isinstance(name, str) and (name := PureWindowsPath(name).name[-255:]):
            return name, content
        kind = kind_of(content)
        return f"{field_name}.{kind[1]}" if kind else field_name, content
