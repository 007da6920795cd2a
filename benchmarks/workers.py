"""python -m benchmarks.workers: how calls scale over worker processes, and what each costs the coordinator.

It starts its own redis-server on loopback. This file is also the workers' tool module.
"""

import argparse
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dsl2graph

RUNS, THREADS = 3, 8


@dsl2graph.tool
def compute():
    return sum(n * n for n in range(4_000_000))


@dsl2graph.tool
def wait():
    time.sleep(0.5)


@dsl2graph.tool
def nothing():
    pass


TOOLS = [compute, wait, nothing]


@contextmanager
def running(count, command, ready, folder):
    with ExitStack() as stack:
        logs = [Path(folder, f"{time.time_ns()}-{number}.log") for number in range(count)]
        processes = []
        for log in logs:
            output = stack.enter_context(log.open("w"))
            processes.append(stack.enter_context(subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)))
            stack.callback(processes[-1].kill)
        for process, log in zip(processes, logs, strict=True):
            while ready not in log.read_text():
                if process.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.05)
        yield


def workers(count, threads, folder):
    options = ["--queue", "bench", "--tools", __file__, "--concurrency", str(threads)]
    return running(count, [sys.executable, "-m", "dsl2graph", "worker", *options], "ready", folder)


def timed(tool, calls, concurrency, database=None):
    """The medians of the seconds that a loop of calls takes, by the clock and of this process's CPU."""
    body = [{"id": "call", "tool": tool, "queue": "bench"}]
    loop = {"id": "each", "over": "{{ range(calls) | list }}", "concurrency": concurrency, "body": body}
    workflow = dsl2graph.load({"name": "bench", "inputs": {"calls": "integer"}, "nodes": [loop]})
    graph, runner = dsl2graph.compile(workflow, tools=TOOLS), database and dsl2graph.Runner(database, tools=TOOLS)

    def once(calls):
        clock, cpu = time.perf_counter(), time.process_time()
        outputs = runner.start(workflow, {"calls": calls}).outputs if runner else graph.invoke({"calls": calls})
        assert len(outputs["result"]) == calls
        return time.perf_counter() - clock, time.process_time() - cpu

    once(min(calls, concurrency))
    return [statistics.median(each) for each in zip(*(once(calls) for _ in range(RUNS)), strict=True)]


def table(*headings):
    print(f"\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")


def computing(folder):
    table("Workers", "24 CPU-bound calls", "Speed-up")
    times = []
    for count in (1, 2):
        with workers(count, 1, folder):
            times.append(timed("compute", 24, 24)[0])
        print(f"| {count} | {times[-1]:.2f} s | {times[0] / times[-1]:.2f} |", flush=True)


def waiting(folder):
    table(f"Workers of {THREADS} threads", "128 calls of 0.5 s", "Ideal", "Over ideal")
    for count in (1, 2, 4):
        with workers(count, THREADS, folder):
            took, ideal = timed("wait", 128, 128)[0], 128 * 0.5 / (count * THREADS)
        print(f"| {count} | {took:.2f} s | {ideal:.2f} s | {took / ideal - 1:.0%} |", flush=True)


def cost(folder, postgres):
    table("Runs kept in", "One call at a time", "Coordinator's CPU per call, 64 at a time", "Calls per second")
    stores = {"nothing (`invoke`)": None, "SQLite": str(Path(folder, "runs.db"))}
    with workers(1, THREADS, folder):
        for name, database in (stores | ({"PostgreSQL": postgres} if postgres else {})).items():
            alone, (took, cpu) = timed("nothing", 100, 1, database)[0] / 100, timed("nothing", 256, 64, database)
            print(f"| {name} | {alone * 1000:.1f} ms | {cpu / 256 * 1000:.1f} ms | {256 / took:.0f} |", flush=True)


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.workers", description=__doc__.partition("\n")[0])
    parser.add_argument("--database", metavar="URL", help="a PostgreSQL database to measure too; runs are left in it")
    postgres = parser.parse_args().database
    redis = shutil.which("redis-server") or sys.exit("this benchmark needs redis-server on PATH")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    os.environ["DSL2GRAPH_BROKER"] = f"redis://127.0.0.1:{port}"
    command = [redis, "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with tempfile.TemporaryDirectory() as folder, running(1, command, "Ready to accept", folder):
        print(f"{os.cpu_count()} cores; the median of {RUNS} runs")
        computing(folder)
        waiting(folder)
        cost(folder, postgres)


if __name__ == "__main__":
    main()
