"""What a file with no steps can become: a blank workflow, a copy of a template, or an app from Dify."""

import itertools
import os
import tempfile
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dsl2graph.apps.templates import ProjectTemplate
from dsl2graph.core.files import Unreadable
from dsl2graph.core.new_files import GITIGNORE, ignore_keys, skill_files, write_new
from dsl2graph.editing.yaml_text import NotYaml, YamlText
from dsl2graph.errors import InputError
from dsl2graph.importing import Imported, import_app
from dsl2graph.importing.names import file_stem
from dsl2graph.settings import FILE_NAME, settings_file
from dsl2graph.wording import say


@dataclass(frozen=True)
class TemplateCopy:
    """What came of copying a template. Its text is for the page, and is not yet saved."""

    text: str
    modules: list[str]  # with tools that the project's settings do not name
    notes: list[str]  # for the person: what was written, and what is left to do


def is_empty(text: str) -> bool:
    """Whether a text has nothing but comments."""
    return all(line.strip() in ("", "---") or line.lstrip().startswith("#") for line in text.split("\n"))


def lacks_steps(text: str) -> bool:
    if is_empty(text):
        return True
    with suppress(NotYaml):
        keys = YamlText(text).root.value
        return isinstance(keys, dict) and not any(keys.get(key) for key in ("nodes", "steps"))
    return False


def with_first_step(text: str, path: Path) -> str:
    """The text with a blank first step. Whatever it has already stays."""
    if text and not text.endswith("\n"):
        text += "\n"
    if is_empty(text):
        start = '{"name": "new"}' if path.suffix == ".json" else "name: new"
        yaml = YamlText(f"{text}{start}\n").set(("name",), path.stem)
    else:
        yaml = YamlText(text)
    key = "steps" if "steps" in yaml.root.value else "nodes"
    return yaml.set((key,), [{"id": "first_step", "name": say("First step"), "prompt": ""}]).text


def copy_template(name: str, path: Path) -> TemplateCopy:
    """Writes the files that go with the template, beside `path`. One that is there already is left as it is."""
    template = ProjectTemplate.named(name)
    folder = path.parent
    files = dict(template.files)
    text = files.pop(f"{name}.yaml").decode().replace("\r\n", "\n")
    scenarios = files.pop(f"{name}.test.yml")
    files[f"{path.stem}.test.yml"] = scenarios.replace(f"{name}.yaml".encode(), path.name.encode())
    has_settings = bool(settings_file(folder)) or os.path.lexists(folder / FILE_NAME)
    if not has_settings:
        files[FILE_NAME] = template.settings
        files |= skill_files(folder)
    if not has_settings and not os.path.lexists(folder / ".gitignore"):
        files[".gitignore"] = GITIGNORE
    kept = [each for each in files if os.path.lexists(folder / each)]
    written = {each: content for each, content in files.items() if each not in kept}
    write_new(folder, written)
    ignore_keys(folder)

    notes = [say("Written beside the workflow: {0}.", _listed(list(written)))] if written else []
    if kept:
        notes.append(say("Already there, and left unchanged: {0}.", _listed(kept)))
    modules = [str(folder / module) for module in template.modules] if has_settings else []
    if modules:
        advice = say("Add {0} to `tools` in `{1}`, so that it is found next time.", _listed(modules), FILE_NAME)
        notes.append(advice)
    if has_settings and template.connections:
        lines = template.connections.splitlines()
        notes.append(say("Add {0} under `[tool.dsl2graph]` in `{1}`.", _listed(lines), FILE_NAME))
    return TemplateCopy(text, modules, notes)


def import_beside(path: Path, name: str, content: str) -> Imported:
    """Imports an export, given by its name and its bytes in base64, into a new folder beside `path`.

    An app brings its own settings, prompts and code, which must not mix with those of another workflow.
    """
    stem = file_stem(Path(name).stem)
    names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    folder = next(path.parent / each for each in names if not os.path.lexists(path.parent / each))
    with tempfile.TemporaryDirectory() as scratch:
        export = Path(scratch, f"{stem}.yml")
        export.write_bytes(b64decode(content))
        try:
            return import_app(export, folder)
        except (InputError, Unreadable) as error:
            raise InputError(str(error).replace(str(export), name)) from None


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
