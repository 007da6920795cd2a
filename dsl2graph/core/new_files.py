"""Writing the files of a new project: all of them, or none."""

import os
from codecs import BOM_UTF8
from contextlib import ExitStack, suppress
from pathlib import Path

from dsl2graph.errors import InputError

GITIGNORE = b"# Keys\n.env\n"
_ABOUT_KEYS = {b".env", b"/.env", b"**/.env", b".env*", b"*.env", b"!.env"}  # lines of a .gitignore that settle it

# In the Agent Skills format. It holds no part of the guide, which changes with the project's tools and with upgrades.
_SKILL = b"""\
---
name: dsl2graph
description: Write, change, check and test dsl2graph workflows, which are YAML files with `nodes`, and their scenarios.
---

Before you write or change a workflow, run `dsl2graph guide` in the project's folder, and read all that it prints.
That one page has the language, how to check and test, and this project's tools, models, channels and databases.

If the command is not found, run `python -m dsl2graph guide` with the project's Python.
"""
# Claude Code reads only the second. Codex, Cursor, Copilot and Gemini CLI read the first.
_SKILL_PATHS = ".agents/skills/dsl2graph/SKILL.md", ".claude/skills/dsl2graph/SKILL.md"


def skill_files(folder: Path) -> dict[str, bytes]:
    """The skill that leads a coding assistant to the guide, for each place where the folder has nothing in its way."""
    return {path: _SKILL for path in _SKILL_PATHS if _is_free(folder / path)}


def ignore_keys(folder: Path) -> bool:
    """Adds `.env` to a folder's own `.gitignore`, if that lacks it. Returns whether it did. Raises InputError."""
    path = folder / ".gitignore"
    if path.is_symlink() or not path.is_file():  # git follows no link here
        return False
    try:
        content = path.read_bytes()
        if _ABOUT_KEYS & {line.rstrip() for line in content.removeprefix(BOM_UTF8).splitlines()}:
            return False
        added = b"\n" + GITIGNORE
        with path.open("ab") as file:
            file.write(added.replace(b"\n", b"\r\n") if b"\r\n" in content else added)
    except OSError as error:
        raise InputError(f"cannot add `.env` to `{path}`: {error.strerror}") from None
    return True


def _is_free(path: Path) -> bool:
    has_room = all(os.path.isdir(parent) or not os.path.lexists(parent) for parent in path.parents)
    return has_room and not os.path.lexists(path)


def write_new(folder: Path, files: dict[str, bytes]) -> None:
    """Writes files into a folder. If one of them is there already, or cannot be written, none is left."""
    if taken := [f"`{folder / path}`" for path in files if os.path.lexists(folder / path)]:
        raise InputError(f"this would overwrite {', '.join(taken)}, so nothing was written; name another folder")
    try:
        with ExitStack() as undo:
            for path, content in files.items():
                _write(folder / path, content, undo)
            undo.pop_all()
    except OSError as error:
        raise InputError(f"cannot make `{error.filename or folder}`: {error.strerror}") from None


def _write(path: Path, content: bytes, undo: ExitStack) -> None:
    for parent in reversed(path.parents):
        if not parent.is_dir():
            parent.mkdir()
            undo.callback(_remove, parent)
    with open(path, "xb") as file:
        undo.callback(_remove, path)
        file.write(content)


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            path.rmdir()
        else:
            path.unlink()
