"""`dsl2graph new`."""

import os
from argparse import Namespace
from pathlib import Path

from dsl2graph.apps.cli import console
from dsl2graph.apps.cli.console import show
from dsl2graph.core.extras import missing_extra
from dsl2graph.core.settings import FILE_NAME
from dsl2graph.errors import InputError, suggest
from dsl2graph.flow.steps import Flow, Human, ModelStep
from dsl2graph.workflow import read

_PACKAGE = Path(__file__).parents[2]
# A wheel has the shipped workflows inside the package, and a checkout has them beside it.
TEMPLATES = _PACKAGE / "workflows" if (_PACKAGE / "workflows").is_dir() else _PACKAGE.parent / "workflows"

SETTINGS = """\
# Settings for the workflows in this folder, which is also the workspace of the file tools.
[tool.dsl2graph]
tools = [{tools}]
{channels}"""


def new_command(options: Namespace) -> int:
    names = sorted(file.stem for file in TEMPLATES.glob("*.yaml"))
    if options.template is None:
        for name in names:
            show(f"{name:{max(map(len, names))}}  {read(TEMPLATES / f'{name}.yaml').description}")
        show("\nTo copy one into a folder: dsl2graph new TEMPLATE [FOLDER]")
        return console.DONE
    if (name := options.template.removesuffix(".yaml")) not in names:
        raise InputError(f"there is no template `{name}`; {suggest(name, names) or '`dsl2graph new` lists them'}")
    folder = Path(os.path.expanduser(options.folder or name))
    sources = [file for part in ("", "data", "tools") for file in sorted((TEMPLATES / part).glob(f"{name}.*"))]
    sources += sorted(file for file in (TEMPLATES / "data" / name).rglob("*") if file.is_file())
    files = {source.relative_to(TEMPLATES).as_posix(): source.read_bytes() for source in sources}
    modules = [path for path in files if path.endswith(".py")]
    flow = read(TEMPLATES / f"{name}.yaml").flow
    notified = [channel for step in flow.body.all_steps if isinstance(step, Human) for channel in step.notify]
    variables = {channel: f"{channel.upper()}_URL" for channel in notified}
    channels = "".join(f'channels.{channel} = "${{{variable}}}"\n' for channel, variable in variables.items())
    # A project's own settings stay as they are, so the commands name the tools instead.
    has_settings = os.path.lexists(folder / FILE_NAME)
    if not has_settings:
        tools = ", ".join(f'"{module}"' for module in modules)
        files[FILE_NAME] = SETTINGS.format(tools=tools, channels=channels).encode()
    if not os.path.lexists(folder / ".gitignore"):
        files[".gitignore"] = b"# Keys\n.env\n"
    _write(folder, files)
    for path in files:
        show(f"wrote {folder / path}")
    if has_settings and modules:
        show(f'\n{folder / FILE_NAME} is unchanged. Add "{modules[0]}" to its `tools` to do without --tools.')
    if has_settings and channels:
        show(f"\n{folder / FILE_NAME} is unchanged. It needs this under [tool.dsl2graph]:\n{channels.rstrip()}")
    if channels and (missing := missing_extra("notify")):
        show(f"\nThis workflow {missing}")
    _show_commands(name, flow, folder, [f"--tools {module}" for module in modules if has_settings])
    for channel, variable in variables.items():
        show(f"\nTo notify `{channel}`, set {variable} in .env to an Apprise URL, such as dingtalk://TOKEN.")
        show("Until then, each notification is recorded as failed, and its question can still be answered.")
    return console.DONE


def _write(folder: Path, files: dict[str, bytes]) -> None:
    if taken := [f"`{folder / path}`" for path in files if os.path.lexists(folder / path)]:
        raise InputError(f"this would overwrite {', '.join(taken)}, so nothing was written; name another folder")
    try:
        for path in files:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            with open(folder / path, "xb") as file:
                file.write(content)
    except OSError as error:
        raise InputError(f"cannot make `{error.filename or folder}`: {error.strerror}") from None


def _show_commands(name: str, flow: Flow, folder: Path, flags: list[str]) -> None:
    asks_model = any(isinstance(step, ModelStep) for step in flow.body.all_steps)
    show("\nNext:")
    if not folder.samefile("."):
        show(f"  {console.command_line('cd', str(folder))}")
    show(
        " ".join(
            ["  dsl2graph", "chat" if flow.is_chat else "run", f"{name}.yaml", *flags, *["--offline"] * asks_model]
        )
    )
    show(" ".join(["  dsl2graph test", f"{name}.yaml", *flags]))
    if asks_model:
        show("\n--offline simulates the model's answers. For real ones, set OPENAI_API_KEY and leave it out.")
