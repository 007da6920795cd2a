"""The commands and their options, as `--help` shows them."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from typing import Any

from dsl2graph.core.policy import AGAIN, KEEP

# The options that several commands have.
SHARED_OPTIONS: dict[str, dict[str, Any]] = {
    "--tools": {"action": "append", "metavar": "FILE_OR_MODULE", "help": "a Python module with tools; may be repeated"},
    "--model": {"metavar": "NAME", "help": "the model for every step"},
    "--offline": {"action": "store_true", "help": "use the offline model, whose answers are simulated"},
    "--workspace": {"metavar": "DIR", "help": "the folder that file tools are confined to"},
    "--database": {"metavar": "PATH_OR_URL", "help": "where runs are kept (.dsl2graph/runs.db in the workspace)"},
    "--broker": {"metavar": "URL", "help": "the Celery broker for steps with a queue"},
    "--json": {"action": "store_true", "help": "print JSON"},
}
ALL_BUT_JSON = [option for option in SHARED_OPTIONS if option != "--json"]
ON_CHANGE: dict[str, Any] = {
    "choices": [KEEP, AGAIN],
    "help": "where a side effect may repeat an earlier one: keep that one's result, or send it again",
}
FLEX: dict[str, Any] = {
    "action": BooleanOptionalAction,
    "help": "use the provider's slower half-price tier; --no-flex uses the ordinary one, whatever was set",
}
DRY_RUN: dict[str, Any] = {
    "action": BooleanOptionalAction,
    "help": "make no side effect and ask nobody; --no-dry-run makes them all, even with --offline or --expect",
}
BUDGET = {"metavar": "USD", "help": "the most that the whole run may spend: dollars, or as in tokens=2000000"}
BY = {"metavar": "NAME", "help": "who answers, for the record (your user name on this system)"}
STATUSES = "exit status: 0 done, 1 the run or check failed, 2 bad usage, file or inputs, 3 the run is waiting"


class _Commands:
    """Adds commands to a parser."""

    def __init__(self, top: ArgumentParser) -> None:
        self._subparsers = top.add_subparsers(dest="command", metavar="COMMAND")

    def add(self, name: str, module: str, summary: str, *shared: str, **defaults: Any) -> Callable[..., object]:
        """Adds a command with some shared options, and gives the function that adds its own.

        What the command does is the function `NAME_command` in that module.
        """
        command = self._subparsers.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        for option in shared:
            command.add_argument(option, **SHARED_OPTIONS[option])
        command.set_defaults(module=module, **defaults)
        return command.add_argument


def parse_options(arguments: Sequence[str]) -> Namespace:
    """Reads a command line. As argparse does, it exits after `--help` or bad usage."""
    return parser().parse_args(_with_answer_attached(arguments))


def parser() -> ArgumentParser:
    top = ArgumentParser("dsl2graph", description="Compile YAML workflows to LangGraph, and run them.", epilog=STATUSES)
    top.formatter_class = RawDescriptionHelpFormatter
    top.add_argument("--version", action="store_true", help="print the version")
    commands = _Commands(top)
    _add_run(commands)
    _add_resume(commands)
    _add_send(commands)
    _add_batch(commands)
    _add_tune(commands)
    _add_chat(commands)
    _add_conversations(commands)
    _add_runs(commands)
    _add_check(commands)
    _add_draw(commands)
    _add_test(commands)
    _add_new(commands)
    _add_import(commands)
    _add_agent(commands)
    _add_worker(commands)
    _add_serve(commands)
    _add_edit(commands)
    commands.add("tools", "agent", "list the tools, with their parameters", "--tools", "--workspace", "--json")
    commands.add(
        "guide", "guide", "print one page from which an assistant can write a workflow", "--tools", "--workspace"
    )
    commands.add("schema", "check", "print the language's JSON Schema, for editors", json=True)
    return top


def _with_answer_attached(arguments: Sequence[str]) -> list[str]:
    """The arguments with `--answer X` as `--answer=X`, since argparse would take `-1e3` or `-ish` for an option."""
    words: list[str] = []
    for word in arguments:
        if words[-1:] == ["--answer"] and not word.startswith("--") and word != "-h":
            words[-1] = f"--answer={word}"
        else:
            words.append(word)
    return words


def _add_run(commands: _Commands) -> None:
    add = commands.add("run", "run", "run a workflow", *SHARED_OPTIONS)
    add("file", metavar="FILE")
    add("-i", "--input", action="append", default=[], metavar="NAME=VALUE", help="an input; may be repeated")
    add("--inputs", metavar="FILE", help="a JSON or YAML file of inputs")
    add("--reuse", metavar="RUN", help="repeat no call that this run made, and take its inputs; may be `last`")
    add("--user", metavar="USER", help="who starts it, which the workflow reads as `run.user`")
    add("--dry-run", **DRY_RUN)
    add("--on-change", **ON_CHANGE)
    add("--by", **BY)
    add("--budget", **BUDGET)
    add("--flex", **FLEX)


def _add_resume(commands: _Commands) -> None:
    add = commands.add(
        "resume", "run", "answer a question, go on with a stopped run, or wake all that are due", *SHARED_OPTIONS
    )
    add("run", nargs="?", metavar="RUN")
    add("--due", nargs="*", metavar="PATH", help="wake what is due, and start the schedules of these files or folders")
    add("--by", **BY)
    add("--answer", metavar="VALUE", help="text, yes or no, a number or JSON, as the question asks")
    add("--question", metavar="ID", help="which question, where several are open")
    add("--on-change", **ON_CHANGE)
    add("--budget", **BUDGET)
    add("--flex", **FLEX)


def _add_send(commands: _Commands) -> None:
    add = commands.add("send", "send", "deliver data to the `receive` step that waits for a key", *SHARED_OPTIONS)
    add("hook", metavar="HOOK")
    add("key", metavar="KEY")
    add("data", nargs="?", default="null", metavar="DATA", help="JSON, or @FILE for a file of it")
    add("--id", help="a name for this delivery, so that it counts once however often it is sent")


def _add_rows(add: Callable[..., object]) -> None:
    """Adds the options of a command that runs a workflow over a table."""
    add("file", metavar="FILE")
    add("rows", metavar="ROWS", help="a .csv, .tsv, .xlsx or .jsonl file; columns give the inputs of the same name")
    add("-i", "--input", action="append", default=[], metavar="NAME=VALUE", help="an input for rows that have none")
    add("--inputs", metavar="FILE", help="a JSON or YAML file of such inputs")
    add("--sheet", metavar="NAME", help="the sheet of ROWS, if it has several")
    add("--header-row", type=int, metavar="N", help="the row of ROWS that names the columns, if a title is above it")
    add("--hidden-rows", choices=["skip", "keep"], help="what to do with rows that are hidden or filtered out")
    add("--struck-rows", choices=["skip", "keep"], help="what to do with rows that have a struck-out cell")
    add("--total-rows", choices=["skip", "keep"], help="what to do with rows of totals")
    add("--merged-numbers", choices=["once", "each"], help="whether a number merged over rows counts in each")
    add("--decimal", choices=["point", "comma"], help="the decimal mark of ROWS, if its numbers do not show it")
    add("--encoding", metavar="NAME", help="the encoding of ROWS, if it is not Unicode, such as gbk or cp1252")
    add("--budget", metavar="USD", help="the most that all rows may spend: dollars, or as in tokens=2000000")
    add("--queue", metavar="NAME", help="run the rows on the workers of this queue")


def _add_batch(commands: _Commands) -> None:
    add = commands.add(
        "batch", "batch", "run a workflow for each row of a table; again, do only what is left", *SHARED_OPTIONS
    )
    _add_rows(add)
    add("-o", "--output", required=True, metavar="OUT", help="the table to write: the rows with their outputs")
    add("--limit", type=int, metavar="N", help="run only the first N rows, and say what the rest would cost")
    add("--name", help="what later tries find this batch by; the path of ROWS by default")
    add("--key", metavar="COLUMN", help="what a row is known by; the column id by default, or else all its cells")
    add("--amend", action="store_true", help="changed rows are the same work, corrected: repeat no equal side effect")
    add("--on-change", **ON_CHANGE)
    add("--fresh", action="store_true", help="forget earlier tries, and run every row again")
    add("--yes", action="store_true", help="do not ask before --fresh repeats side effects")
    add("--dry-run", **DRY_RUN)
    add("--flex", **FLEX)
    add("--concurrency", type=int, metavar="N", help="the most rows at once")
    add(
        "--expect",
        action="append",
        default=[],
        metavar="OUTPUT=COLUMN",
        help="score this output against the right answers in this column, in a dry run; may be repeated",
    )
    add("--save", metavar="FOLDER", help="save each row's `file_outputs` there, in a folder named after its run")
    add("--min-accuracy", metavar="SHARE", help="fail if a score is below this, as in 0.9 or 90%%")
    add("--compare", metavar="EARLIER", help="an earlier OUT: list the rows that got better and worse")
    add("--fail-on-loss", action="store_true", help="fail if --compare finds a loss that is unlikely to be chance")


def _add_tune(commands: _Commands) -> None:
    summary = "find a cheaper or more accurate version of a workflow, and prove it on labelled rows"
    add = commands.add("tune", "tune", summary, *SHARED_OPTIONS)
    _add_rows(add)
    add("-o", "--output", metavar="OUT", help="the tuned workflow to write, if it is proven")
    add("--expect", action="append", required=True, metavar="OUTPUT=COLUMN", help="an output, and the column of labels")
    add("--models", metavar="A,B", help="the models that each step may be given")
    add("--teacher", metavar="MODEL", help="the model that rewords prompts; without it they stay as they are")
    add("--goal", choices=["cost", "accuracy"], help="what to improve: cost with --models, and otherwise accuracy")
    add("--margin", metavar="POINTS", help="how much less accurate a cheaper file may be, in points out of 100 (2)")
    add("--keep-back", type=int, metavar="N", help="how many rows are kept back for the proof")
    add("--seed", type=int, default=0, metavar="N", help="what splits the rows (0)")


def _add_chat(commands: _Commands) -> None:
    add = commands.add("chat", "chat", "talk to a workflow that is a chat", *SHARED_OPTIONS, inputs=None)
    add("file", metavar="FILE")
    add("-m", "--message", action="append", metavar="TEXT", help="take a turn, and leave; may be repeated")
    add("--conversation", metavar="NAME", help="go on with this one, or start it")
    add("--user", metavar="USER", help="whose conversation and memories they are, and `run.user`")
    add("--attach", action="append", default=[], metavar="FILE", help="a file for the first message; may be repeated")
    add("-i", "--input", action="append", default=[], metavar="NAME=VALUE", help="an input; may be repeated")


def _add_conversations(commands: _Commands) -> None:
    summary = "list conversations, or show or delete one"
    add = commands.add("conversations", "conversations", summary, "--workspace", "--database", "--json")
    add("name", nargs="?", metavar="NAME")
    add("--workflow", metavar="ID", help="only those of this workflow")
    add("--user", metavar="USER", help="only those of this user")
    add("--delete", action="store_true", help="remove the conversation and its runs")


def _add_runs(commands: _Commands) -> None:
    stored = ("--workspace", "--database", "--broker", "--json")
    add = commands.add("runs", "runs", "list runs and open questions, or show one run", *stored)
    add("run", nargs="?", metavar="RUN")
    add("--status", choices=["running", "waiting", "completed", "failed", "cancelled"], help="list only these")
    add("--workflow", metavar="ID", help="list only the runs of this workflow")
    add("--since", metavar="DATE", help="only the runs that started on this day, such as 2026-03-31, or later")
    add("--until", metavar="DATE", help="only the runs that started on this day or earlier")
    add("--summary", action="store_true", help="add the runs up by workflow and day; by default, the last 7 days")
    add("--limit", type=int, metavar="N", help="list a page of so many runs")
    add("--before", metavar="RUN", help="list the runs that are older than this one, for the next page")
    add("--older-than", type=float, metavar="DAYS", help="with --delete: remove the ended runs that are so old")
    add("--all", action="store_true", help="list old runs that have ended too")
    add("--save", metavar="FOLDER", help="save the files of the run's outputs and open questions there")
    add("--cancel", action="store_true", help="end the run for good")
    add("--delete", action="store_true", help="remove the run and its history")


def _add_check(commands: _Commands) -> None:
    add = commands.add(
        "check", "check", "report every problem without running anything", "--tools", "--workspace", "--json"
    )
    add("files", nargs="+", metavar="FILE")
    add("--strict", action="store_true", help="fail on warnings too")
    add("--explain", action="store_true", help="say what runs together, what does not, and when a schedule is due")


def _add_draw(commands: _Commands) -> None:
    add = commands.add("draw", "draw", "draw a workflow, or the path that a run took", "--workspace", "--database")
    add("file", nargs="?", metavar="FILE")
    add("--run", metavar="RUN", help="draw this run instead of a file")
    add("-o", "--output", metavar="OUT", help="a .mmd, .svg or .png file; without it, Mermaid goes to stdout")


def _add_test(commands: _Commands) -> None:
    add = commands.add("test", "test", "run the scenarios kept beside workflows", "--tools", "--workspace", "--json")
    add("paths", nargs="*", metavar="PATH", help="a scenario file, its workflow, or a folder to search (.)")
    add("--strict", action="store_true", help="fail if a step or an arm is not reached")
    add("--record", action="store_true", help="ask the real model where there is no reply, and keep its answers")
    add("--model", metavar="NAME", help="with --record: the model for every step")


def _add_new(commands: _Commands) -> None:
    add = commands.add("new", "new", "list the templates, or copy one into a folder")
    add("template", nargs="?", metavar="TEMPLATE")
    add("folder", nargs="?", metavar="FOLDER", help="where to put it (a folder with the template's name)")


def _add_import(commands: _Commands) -> None:
    add = commands.add("import", "importing", "make a project from an app that was exported from Dify", "--json")
    add("export", metavar="FILE", help="the YAML file that Dify's Export DSL gave")
    add("folder", nargs="?", metavar="FOLDER", help="where to put it (a folder with the file's name)")


def _add_agent(commands: _Commands) -> None:
    binding = ("--tools", "--model", "--offline", "--workspace", "--json")
    add = commands.add("agent", "agent", "run the ReAct agent on one task", *binding)
    add("task", metavar="TASK")
    add("--system", default="", metavar="TEXT", help="the system prompt")
    add("--max-iterations", type=int, default=10, metavar="N", help="the most rounds of tool calls (10)")
    add("--allow", action="append", default=[], metavar="TOOL", help="offer a built-in tool that has side effects")


def _add_worker(commands: _Commands) -> None:
    serving = ("--tools", "--model", "--workspace", "--database", "--broker")
    add = commands.add("worker", "worker", "run the steps and batches that have a queue", *serving)
    add("--queue", action="append", required=True, metavar="NAME", help="a queue to serve; may be repeated")
    add("--concurrency", type=int, default=8, metavar="N", help="the most calls or rows at once, each on a thread (8)")


def _add_serve(commands: _Commands) -> None:
    add = commands.add("serve", "serve", "serve workflows over HTTP, with an inbox", *ALL_BUT_JSON)
    add("paths", nargs="+", metavar="PATH", help="a workflow, or a folder of them")
    add("--host", default="127.0.0.1", metavar="H", help="the address to listen on (127.0.0.1)")
    add("--port", type=int, default=8000, metavar="N", help="the port, or 0 for any free one (8000)")
    add("--drain", type=int, default=20, metavar="SECONDS", help="how long runs may go on after SIGTERM (20)")


def _add_edit(commands: _Commands) -> None:
    add = commands.add("edit", "edit", "edit and try a workflow in a browser", *ALL_BUT_JSON)
    add("file", metavar="FILE")
    add("--port", type=int, default=0, metavar="N", help="the port on 127.0.0.1 (any free one)")
    add("--no-browser", action="store_true", help="print the address without opening it")
