"""Real workers, coordinators and servers, which end with the test."""

import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

from dsl2graph.tools import ToolRegistry
from tests.forks import ForkedPython
from tests.services import unique
from tests.waiting import until
from tests.workers import project_tools

TOOLS_FILE = project_tools.__file__
TOOLS = ToolRegistry(each for each in vars(project_tools).values() if hasattr(each, "args_schema"))


def starts(folder):
    """For each call that has started, the ids of the processes that started it."""
    found = {file.stem: [*map(int, file.read_text().split())] for file in Path(folder).glob("*.starts")}
    return {name: pids for name, pids in found.items() if pids}


def held_loop(queue, folder, names, concurrency, tool="held"):
    body = {"id": "hold", "tool": tool, "params": {"folder": str(folder), "name": "{{ item }}"}}
    loop = {"id": "each", "over": f"{{{{ {names} }}}}", "concurrency": concurrency, "queue": queue, "body": [body]}
    return {"name": "holding", "nodes": [loop]}


class Processes(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def start(self, *command):
        """Starts any program."""
        log = self._new_log()
        with log.open("w") as output:
            return self._owned(subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output), log)

    def python(self, *words, env=None):
        log = self._new_log()
        environment = os.environ | (env or {})
        return self._owned(ForkedPython(*words, cwd=self.folder, env=environment, stdout=log, stderr=log), log)

    def dsl2graph(self, *words, env=None):
        return self.python("-m", "dsl2graph", *words, env=env)

    def workers(self, count, broker, queue, *options, env=None):
        words = ["worker", "--broker", broker, "--queue", queue, "--tools", TOOLS_FILE, *options]
        workers = [self.dsl2graph(*words, env=env) for _ in range(count)]
        until(lambda: all("ready" in each.output() or each.poll() is not None for each in workers))
        assert all(each.poll() is None for each in workers), workers[0].output()
        return workers

    def _new_log(self):
        log = self.folder / f"{unique('process')}.log"
        log.touch()
        return log

    def _owned(self, process, log):
        process.output = lambda: log.read_text(errors="replace")
        self.callback(process.wait)
        self.callback(process.kill)
        return process
