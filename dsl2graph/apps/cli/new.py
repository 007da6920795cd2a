"""`dsl2graph new`."""

import os
from argparse import Namespace
from pathlib import Path

from dsl2graph.apps.cli import console
from dsl2graph.apps.cli.console import show
from dsl2graph.apps.templates import ProjectTemplate, descriptions
from dsl2graph.core.extras import missing_extra
from dsl2graph.core.new_files import GITIGNORE, ignore_keys, skill_files, write_new
from dsl2graph.flow.steps import Flow, ModelStep
from dsl2graph.settings import FILE_NAME, Project


def new_command(options: Namespace) -> int:
    """Copies a template into a folder, and says what to do next. With no template, it lists them."""
    if options.template is None:
        _list_templates()
        return console.DONE
    name = options.template.removesuffix(".yaml")
    template = ProjectTemplate.named(name)
    folder = Path(os.path.expanduser(options.folder or name))
    files = dict(template.files)
    has_settings = os.path.lexists(folder / FILE_NAME)
    if not has_settings:
        files[FILE_NAME] = template.settings
    if not os.path.lexists(folder / ".gitignore"):
        files[".gitignore"] = GITIGNORE
    files |= skill_files(folder)
    write_new(folder, files)
    for path in files:
        show(f"wrote {folder / path}")
    if ignore_keys(folder):
        show(f"added .env to {folder / '.gitignore'}")
    flags = []
    if has_settings:  # a project's own settings stay as they are, so the commands name the tools instead
        _show_missing_settings(template, folder / FILE_NAME)
        flags = [f"--tools {module}" for module in template.modules]
    if template.variables and (missing := missing_extra("notify")):
        show(f"\nThis workflow {missing}")
    for problem in template.unusable_tools(Project(workspace=folder)):
        show(f"\nBefore it can run: {problem}")
    _show_commands(name, template.flow, folder, flags)
    for channel, variable in template.variables.items():
        show(f"\nTo notify `{channel}`, set {variable} in .env to an Apprise URL, such as dingtalk://TOKEN.")
        show("Until then, each notification is recorded as failed, and its question can still be answered.")
    if template.hooks:
        variables = " and ".join(hook.variable for hook in template.hooks.values())
        show(f"\nTo take webhooks, set {variables} in .env, and run `dsl2graph serve .`.")
    return console.DONE


def _list_templates() -> None:
    described = descriptions()
    width = max(map(len, described))
    for name, description in described.items():
        show(f"{name:{width}}  {description}")
    show("\nTo copy one into a folder: dsl2graph new TEMPLATE [FOLDER]")


def _show_missing_settings(template: ProjectTemplate, settings: Path) -> None:
    """Says what the template would have put in a settings file that was there already."""
    if template.modules:
        show(f'\n{settings} is unchanged. Add "{template.modules[0]}" to its `tools` to do without --tools.')
    if template.connections:
        show(f"\n{settings} is unchanged. It needs this under [tool.dsl2graph]:\n{template.connections.rstrip()}")


def _show_commands(name: str, flow: Flow, folder: Path, flags: list[str]) -> None:
    """Shows the commands that run and test the new workflow."""
    asks_model = any(isinstance(step, ModelStep) for step in flow.body.all_steps)
    arguments = " ".join([f"{name}.yaml", *flags])
    command = "chat" if flow.is_chat else "run"
    offline = " --offline" if asks_model else ""
    show("\nNext:")
    if not folder.samefile("."):
        show(f"  {console.command_line('cd', str(folder))}")
    show(f"  dsl2graph {command} {arguments}{offline}")
    show(f"  dsl2graph test {arguments}")
    if asks_model:
        show("\n--offline simulates the model's answers. For real ones, set OPENAI_API_KEY and leave it out.")
