"""One turn at the terminal: its reply as it is written, and Ctrl-C."""

import asyncio
import sys
from contextlib import suppress
from typing import Any, Self

from rich.console import Console
from rich.status import Status
from rich.text import Text

from dsl2graph.apps.cli.console import aside, say, show
from dsl2graph.apps.cli.signals import stopping_on_signals
from dsl2graph.calls.spending.usage import Usage
from dsl2graph.core.events import StepEvent
from dsl2graph.core.tokens import Token
from dsl2graph.display.words import label, one_line, time_note
from dsl2graph.errors import printable
from dsl2graph.flow.steps import STEP_KINDS
from dsl2graph.flow.walks import tools_of
from dsl2graph.runner import Runner
from dsl2graph.runs.live import LiveRun
from dsl2graph.runs.options import Listeners
from dsl2graph.runs.run import Run
from dsl2graph.workflow import Workflow


class ReplyPrinter:
    """A spinner, and then the reply. Only a terminal gets tokens, since a pipe's reader could not tell a void one."""

    def __init__(self, is_silent: bool) -> None:
        self._is_silent = is_silent
        self._streams = sys.stdout.isatty() and not is_silent
        self._spinner = Status("", console=Console(stderr=True), spinner="line")
        self._written = ""

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            self._spinner.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._spinner.stop()
        self._end_line()

    def show_work(self, words: str) -> None:
        """Says beside the spinner what the turn is doing."""
        self._spinner.update(Text(printable(one_line(words, 70)), style="dim"))

    def show_token(self, token: Token) -> None:
        """Prints the next piece of the reply, if this is a terminal."""
        if not self._streams or not token.text:
            return
        self._spinner.stop()
        if token.restart and self._written:
            self._end_line()
            aside("(That broke off. The reply starts again.)")
            self._written = ""
        self._written += token.text
        print(printable(token.text.replace("\r", "")), end="", flush=True)

    def show_whole(self, reply: str | None) -> None:
        """Shows the finished reply, unless its tokens have been shown."""
        if reply and reply != self._written and not self._is_silent:
            show(reply.removesuffix("\n"))
        sys.stdout.flush()

    def show_earlier(self, reply: str | None) -> None:
        """Shows the reply of a turn that had to finish first. It goes to stderr, since stdout is for this one's."""
        if reply:
            say(f"About an earlier message:\n{printable(reply)}\n")

    def _end_line(self) -> None:
        if self._written and not self._written.endswith("\n"):
            print(flush=True)


class TurnTaker:
    """Takes a chat's turns one by one, and adds up what they spend.

    Each runs as a task, since only a task can be made to drop a model's answer half-way.
    """

    def __init__(self, runner: Runner, workflow: Workflow, loop: asyncio.Runner) -> None:
        self._runner = runner
        self._workflow = workflow
        self._loop = loop
        self._steps_with_tools = {step.id for step in workflow.flow.steps_run if tools_of(step)}
        self.spent = Usage()
        self.last: Run | None = None

    def take(self, printer: ReplyPrinter, message: str, name: str, **given: Any) -> tuple[Run | None, int | None]:
        """Takes one turn in the conversation `name`. Ctrl-C cancels it.

        Gives the run, unless it was stopped before it began, and the exit status that stands for any signal.
        """
        live: LiveRun | None = None
        in_flight: dict[str, StepEvent] = {}

        def hear(event: StepEvent) -> None:
            if event.status == "running" and (STEP_KINDS[event.kind].is_call or event.until):
                in_flight[event.key] = event
            else:
                in_flight.pop(event.key, None)
            steps = [f"{label(each)} {time_note(each)}".rstrip() for each in list(in_flight.values())]
            printer.show_work(", ".join(steps))

        async def finish(killed: LiveRun) -> None:
            before = killed.usage
            run = await killed.adrive(Listeners(on_step=hear))
            self.spent += killed.usage - before
            printer.show_earlier(run.reply)

        async def turn() -> None:
            nonlocal live
            live = await self._runner.abegin_turn(self._workflow, message, name, finish=finish, **given)
            before = live.usage
            try:
                await live.adrive(Listeners(on_step=hear, on_token=printer.show_token))
            finally:
                self.spent += live.usage - before  # a message that answers a question goes on with its run

        def stop() -> None:
            if live:
                live.stop()
            if all(event.step not in self._steps_with_tools for event in in_flight.values()):
                task.cancel()
            else:  # a tool is not cut off half-way
                printer.show_work("Cancelling once the calls in flight have finished. Ctrl-C again leaves at once.")

        loop = self._loop.get_loop()
        task = loop.create_task(turn())
        with (
            stopping_on_signals(lambda: loop.call_soon_threadsafe(stop), first_words="") as heard,
            suppress(asyncio.CancelledError),
        ):
            loop.run_until_complete(task)
        if not live:
            return None, heard.status
        run = live.run
        if heard.status and run.status == "failed":
            run = self._runner.cancel(run.id)
        self.last = run
        return run, heard.status
