"""Translates an app that was exported from Dify into a project of ours. It runs nothing from the export.

export.py reads it; structure.py orders its nodes, each of which nodes/ translates; review.py has the checker read the
result; and project.py lays that out as files.
"""

import os
from dataclasses import dataclass
from pathlib import Path

from dsl2graph.core.new_files import GITIGNORE, ignore_keys, skill_files, write_new
from dsl2graph.errors import InputError
from dsl2graph.importing import project
from dsl2graph.importing.draft import Draft
from dsl2graph.importing.export import one_line, read_export
from dsl2graph.importing.names import file_stem
from dsl2graph.importing.nodes.endings import declare_outputs, fold_answers
from dsl2graph.importing.parts import Difference, Need, Step
from dsl2graph.importing.review import mend
from dsl2graph.importing.secrets import without_secrets
from dsl2graph.importing.steps import all_steps
from dsl2graph.importing.structure import arrange
from dsl2graph.importing.variables import Variables
from dsl2graph.settings import FILE_NAME
from dsl2graph.wording import say

__all__ = ["Difference", "Imported", "Need", "import_app"]

ENVIRONMENT_FILE = ".env.example"


@dataclass(frozen=True)
class Imported:
    workflow: Path
    files: list[Path]
    """All that was written."""
    is_chat: bool
    needs: list[Need]
    differences: list[Difference]
    step_ids: dict[str, str]
    """From the id of each of Dify's nodes that became a step, to the id of that step."""


def import_app(file: str | os.PathLike[str], folder: str | os.PathLike[str] | None = None) -> Imported:
    """Writes a project for the export into a folder, by default one with the export's name.

    In a folder that is a project already, it gets a folder of its own.

    Raises InputError or Unreadable, and has then written nothing.
    """
    stem = file_stem(Path(file).stem)
    target = _own_folder(Path(folder or stem), stem)
    draft = Draft(without_secrets(read_export(Path(file))))
    try:
        workflow = project.workflow_data(_steps(draft), draft, stem)
        errors = mend(workflow, draft)
    except RecursionError:
        raise InputError(say("cannot import `{0}`: {1}", file, say("its nodes are nested too deeply"))) from None
    if errors:
        raise InputError(say("cannot import `{0}`: {1}", file, one_line(errors[0].message, 200)))
    files = project.project_files(workflow, draft, stem) | _optional_files(draft, target)
    write_new(target, files)
    ignore_keys(target)
    ids = {step["id"] for step in all_steps(workflow["nodes"])}
    return Imported(
        workflow=target / f"{stem}.yaml",
        files=[target / path for path in files],
        is_chat=draft.app.is_chat,
        needs=draft.needs,
        differences=draft.differences,
        step_ids={node: id for node, id in draft.step_ids.items() if id in ids},
    )


def _steps(draft: Draft) -> list[Step]:
    variables = Variables(draft)
    steps = arrange(draft)
    declare_outputs(draft)
    fold_answers(steps, draft)
    return variables.declare(steps) or [{"id": draft.new_id("start"), "value": "{{ null }}"}]


def _own_folder(folder: Path, stem: str) -> Path:
    """Where the app goes. Under another project's settings, it could use that project's keys, databases and files."""
    is_imported = os.path.lexists(folder / f"{stem}.yaml")  # which `write_new` then refuses
    return folder / stem if os.path.lexists(folder / FILE_NAME) and not is_imported else folder


def _optional_files(draft: Draft, folder: Path) -> dict[str, bytes]:
    """The files that are left out if the folder has its own."""
    files = {ENVIRONMENT_FILE: project.environment_text(draft).encode(), ".gitignore": GITIGNORE}
    files |= skill_files(folder)
    return {path: content for path, content in files.items() if not os.path.lexists(folder / path)}
