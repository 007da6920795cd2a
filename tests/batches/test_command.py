import json
import os
import random
import re
import shlex
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
import xlsxwriter

import dsl2graph
from dsl2graph.apps.cli import main, progress
from dsl2graph.formats.tables import read_table
from tests.batches.bench import ASKING, TWO_STEPS
from tests.calls.priced import SETTINGS, echo
from tests.mock_openai import Fault

BATCH = "batch flow.yaml rows.csv -o out.csv"
COMMAND = [sys.executable, "-m", "dsl2graph", *BATCH.split()]
ONE_STEP = """
name: one
inputs: {text: string}
nodes: [{id: say, prompt: "{{ text }}", store_to: b}]
outputs: {b: "{{ b }}"}
"""
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX terminals, links and signals")


@pytest.fixture
def cli(server, capsys):
    """In a project of five rows, each of two calls that cost $1."""
    server.play(echo)
    write("pyproject.toml", SETTINGS), write("flow.yaml", TWO_STEPS), write_rows(5)

    def run(line):
        status = main(shlex.split(line))
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


def write(name, text):
    Path(name).write_text(text, encoding="utf-8")


def write_rows(count):
    write("rows.csv", "id,text\n" + "".join(f"{n},t{n}\n" for n in range(count)))


def table(name="out.csv"):
    return [row.cells for row in read_table(Path(name), name)]


def column(name, file="out.csv"):
    return [row[name] for row in table(file)]


def prompt_of(request):
    return request["messages"][-1]["content"]


def test_a_second_try_does_nothing_and_says_so(cli, server):
    first = cli(BATCH)
    assert (first.status, first.out) == (0, "") and "5 rows: 5 completed" in first.err and "$10.00" in first.err
    assert column("b") == [f"re: second re: first t{n}" for n in range(5)] and "simulated" not in first.err
    again = cli(f"batch flow.yaml {Path('rows.csv').resolve().as_posix()} -o new/out.xlsx")
    assert "done already" in again.err and "--fresh" in again.err and "this time 0 calls" in again.err
    assert column("run", "new/out.xlsx") == column("run") and len(server.requests) == 10
    assert "done already" not in cli(f"{BATCH} --fresh").err and len(server.requests) == 20


def test_the_command_and_python_know_the_same_batch(cli, server):
    cli(BATCH)
    assert [row["run"] for row in dsl2graph.Runner().batch("flow.yaml", "rows.csv")] == column("run")


def test_failed_rows_are_grouped_by_error(cli, server):
    server.play(lambda request: echo(request) if "t0" in prompt_of(request) else Fault(400, "no good"))
    done = cli(f"{BATCH} --fresh --json")
    assert done.status == 1 and re.search(r"rows 3, 4, 5 and 1 more: .*no good", done.err)
    assert "again without --fresh" in done.err
    data = json.loads(done.out)
    assert (data["counts"], data["output"]) == ({"completed": 1, "failed": 4}, "out.csv")
    assert [(each["count"], each["rows"]) for each in data["errors"]] == [(4, [3, 4, 5])]


def test_the_printed_commands_answer_a_waiting_row(cli):
    write("flow.yaml", ASKING), write("rows.csv", "amount\n500\n5\n700\n")
    first = cli(f"{BATCH} --database other.db")
    assert first.status == 3 and column("status") == ["waiting", "completed", "waiting"]
    assert "Pay 700?" in cli(re.search(r"dsl2graph (runs .*)", first.err)[1]).out
    assert cli(re.search(r"dsl2graph (resume .*)", first.err)[1].replace("ANSWER", "yes")).status == 0
    assert cli(f"{BATCH} --database other.db").status == 3 and column("answer") == ["yes", "", ""]


def test_a_limit_says_what_the_rest_would_cost(cli):
    offline = cli(f"{BATCH} --limit 2 --offline")
    assert "results are simulated" in offline.err and "do not show what the 3 pending rows would cost" in offline.err
    real = cli(f"{BATCH} --limit 2")  # these runs could have reused calls, but none matched
    assert real.status == 0 and "Going by 2 rows, the 3 pending rows would cost about $6.00." in real.err
    write("flow.yaml", TWO_STEPS.replace('"second', '"then'))
    assert "nothing shows what the 3 pending rows would cost" in cli(f"{BATCH} --limit 2").err
    assert "about 60 tokens; the price is unknown" in cli(f"{BATCH} --limit 2 --model unheard-of").err


@pytest.mark.parametrize("ending", ["csv", "xlsx", "jsonl"])
@pytest.mark.parametrize("flag", ["--limit 1", "--offline"])
def test_results_that_would_be_lost_are_kept_beside_out(cli, ending, flag):
    command, kept = BATCH.replace("out.csv", f"out.{ending}"), Path(f"out-earlier.{ending}")
    cli(f"{command} --limit 2"), cli(command)
    earlier = Path(f"out.{ending}").read_bytes()
    write("flow.yaml", TWO_STEPS.replace('"second', '"then'))
    assert f"kept as {kept}" in cli(f"{command} {flag}").err
    cli(f"{command} {flag}"), cli(command)
    assert list(Path().glob("out-*")) == [kept] and kept.read_bytes() == earlier


def test_a_spent_budget_fails_and_keeps_what_was_done(cli, server):
    write_rows(40)
    done = cli(f"{BATCH} --budget tokens=500")
    assert done.status == 1 and "larger --budget" in done.err and set(column("status")) == {"completed", "pending"}
    assert cli(BATCH).status == 0 and len(server.requests) == 80


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("rows.csv -o rows.csv", "same file as ROWS"),
        ("rows.csv -o missing/../rows.csv", "same file as ROWS"),
        ("rows.csv -o flow.yaml", "same file as the workflow"),
        ("rows.csv -o out.txt", "must end in"),
        ("rows.csv -o folder.csv", "not a file"),
        ("rows.csv -o rows.csv/out.csv", "cannot write"),
        (f"rows.csv -o {'x' * 300}.csv", "cannot write"),
        ("none.csv -o out.csv", "none.csv"),
        ("rows.json -o out.csv", "give the rows as .jsonl"),
        ("rows.csv -o out.csv --sheet A", "leave out --sheet"),
        ("rows.csv -o out.csv --header-row 0", "error: --header-row counts from 1"),
        ("rows.csv -o out.csv --encoding none", "error: --encoding must be"),
        ("rows.csv -o out.csv --limit 0", "--limit must be"),
        ("rows.csv -o out.csv --budget lots", "--budget needs"),
        ("rows.csv -o out.csv -i txet=a", "did you mean `text`"),
        ("rows.csv -o out.csv --expect b", "OUTPUT=COLUMN"),
        ("rows.csv -o out.csv --expect b=label", "no column `label`"),
        ("rows.csv -o out.csv --min-accuracy 0.9", "add --expect"),
        ("rows.csv -o out.csv --compare rows.csv", "add --expect"),
        ("rows.csv -o out.csv --expect b=id --min-accuracy 90", "as in 0.9 or 90%"),
        ("rows.csv -o out.csv --expect b=id --compare rows.csv", "not the result of a batch"),
    ],
)
def test_bad_usage_is_refused_before_any_call(cli, server, words, message):
    Path("folder.csv").mkdir()
    done = cli(f"batch flow.yaml {words}")
    assert done.status == 2 and message in done.err
    assert not server.requests and not Path("out.csv").exists() and list(table("rows.csv")[0]) == ["id", "text"]


@posix_only
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_out_may_not_be_a_link_to_rows(cli, link):
    link("rows.csv", "out.csv")
    assert "same file as ROWS" in cli(BATCH).err


def test_a_locked_out_loses_nothing(cli, monkeypatch):
    def replace(draft, target, replace=Path.replace):
        if target.name == "out.csv":
            raise PermissionError(13, "Access is denied")
        return replace(draft, target)

    write("out.csv", "open"), write("out-2.csv", "mine")
    monkeypatch.setattr(Path, "replace", replace)
    done = cli(BATCH)
    assert done.status == 1 and "open in Excel" in done.err and "in out-3.csv instead" in done.err
    assert column("status", "out-3.csv") == ["completed"] * 5
    assert [Path(name).read_text() for name in ("out.csv", "out-2.csv")] == ["open", "mine"]


def test_a_cell_too_long_for_excel_is_kept_whole(cli, server):
    server.play("x" * 40_000)
    done = cli("batch flow.yaml rows.csv -o out.xlsx")
    assert done.status == 1 and "in out.jsonl instead" in done.err
    assert column("b", "out.jsonl") == ["x" * 40_000] * 5


def test_a_formula_from_the_model_stays_text(cli, server):
    server.play("=1+1")
    cli(BATCH), cli("batch flow.yaml rows.csv -o out.xlsx")
    assert Path("out.csv").read_text(encoding="utf-8").count(",'=1+1,") == 5
    assert column("b", "out.xlsx") == ["=1+1"] * 5


def test_each_sheet_is_a_batch_of_its_own(cli, server):
    with xlsxwriter.Workbook("rows.xlsx") as book:
        for name in ("May", "June"):
            book.add_worksheet(name).write_column(0, 0, ["Tickets", "text", "same"])
    assert "name one as --sheet" in cli("batch flow.yaml rows.xlsx -o out.csv").err
    for name in ("May", "June", "May"):
        assert cli(f"batch flow.yaml rows.xlsx -o out.csv --sheet {name} --header-row 2").status == 0
    assert len(server.requests) == 4


def test_the_encoding_comes_from_the_flag_or_the_project(cli):
    Path("rows.csv").write_bytes("text\n你好\n".encode("gbk"))
    assert "name its --encoding" in cli(BATCH).err
    assert cli(f"{BATCH} --encoding gbk").status == 0
    write("pyproject.toml", SETTINGS.replace('model = "dear"', 'model = "dear"\nencoding = "gbk"'))
    assert cli(BATCH).status == 0 and column("text") == ["你好"]
    assert [row["text"] for row in dsl2graph.Runner().batch("flow.yaml", "rows.csv")] == ["你好"]


def test_a_worse_prompt_fails_and_is_compared_with_the_earlier_result(cli):
    write("flow.yaml", ONE_STEP), write("rows.csv", "text,label\na,re: a\nb,re: b\nc,re: c\nd,other\n")
    good = cli(f"{BATCH} --expect b=label --min-accuracy 75%")
    assert good.status == 0 and "75" in good.out
    write("flow.yaml", ONE_STEP.replace("{{ text }}", "{{ 'a' if text else '' }}"))
    assert cli(f"{BATCH} --expect b=label --compare out.csv").status == 2  # which would lose what it compares with
    Path("out.csv").rename("before.csv")
    worse = cli(f"{BATCH} --expect b=label --min-accuracy 0.75 --compare before.csv --json")
    assert worse.status == 1 and "below --min-accuracy 0.75" in worse.err
    [score] = json.loads(worse.out)["scores"]
    assert score["accuracy"] == 0.25 and [each["row"] for each in score["comparison"]["worse"]] == [3, 4]


def test_a_batch_that_is_refused_leaves_out_alone(cli):
    tries = []
    write("out.csv", "earlier")
    dsl2graph.Runner().batch("flow.yaml", "rows.csv", on_progress=lambda _: tries.append(cli(BATCH)))
    assert "under way" in tries[0].err and Path("out.csv").read_text() == "earlier"


def test_a_log_gets_plain_lines(cli, monkeypatch):
    monkeypatch.setattr(progress, "PLAIN_BAR_SECONDS", 0)
    said = cli(BATCH).err
    assert re.search(r"^\.\.\. +rows  0 of 5", said, re.M) and "\x1b" not in said


@posix_only
def test_a_terminal_gets_a_bar(cli, server):
    seen, (ours, theirs), shown = threading.Event(), os.openpty(), b""
    server.play(lambda request: Fault(400) if "t0" in prompt_of(request) else seen.wait(30) and "ok")
    with subprocess.Popen(COMMAND, stderr=theirs, env=os.environ | {"TERM": "xterm", "COLUMNS": "120"}):
        os.close(theirs)
        with suppress(OSError):  # which is how Linux reports the end
            while more := os.read(ours, 4096):
                if re.search(rb"1 of 5, .*1 failed, .* left", shown := shown + more):
                    seen.set()
    os.close(ours)
    assert seen.is_set() and b"4 completed, 1 failed" in shown


def signalled(server, at_request, number, **variables):
    """Run the command, and send it a signal while that request of this try is in flight."""
    before, once = len(server.requests), threading.Lock()

    def reply(request):
        if len(server.requests) - before >= at_request and once.acquire(blocking=False):
            process.send_signal(number)
        return echo(request)

    server.play(reply)
    process = subprocess.Popen(COMMAND, stderr=subprocess.PIPE, text=True, env=os.environ | variables)
    said = process.communicate(timeout=120)[1]
    server.play(echo)
    return process.returncode, said


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_the_calls_in_flight_and_writes_out(cli, server, number):
    write_rows(150)
    status, said = signalled(server, 30, number)
    assert status == 128 + number and "Interrupted. To go on" in said
    assert set(column("status")) == {"completed", "pending"}
    assert cli(BATCH).status == 0 and len(server.requests) == 300


@posix_only
@pytest.mark.parametrize("seed", range(2))
def test_a_batch_that_is_killed_ends_the_same_and_repeats_no_finished_call(cli, server, seed):
    def finished_prompts():
        runner = dsl2graph.Runner()
        for run in (runner.get(each.id) for each in runner.list()):
            prompts = {"first": f"first {run.inputs['text']}", "second": f"second re: first {run.inputs['text']}"}
            yield from (prompts[event.step] for event in run.history if event.status == "completed")

    dice, finished = random.Random(seed), []
    write_rows(80)
    cli("batch flow.yaml rows.csv -o unbroken.csv --database unbroken.db")
    server.requests.clear()
    for _ in range(3):
        status, _ = signalled(server, dice.randint(1, 35), signal.SIGKILL, PYTHONHASHSEED=str(dice.randrange(1000)))
        assert status == -signal.SIGKILL and not Path("out.csv").exists()
        finished.append((len(server.requests), set(finished_prompts())))
    assert cli(BATCH).status == 0
    differs = {"run": "", "usd": ""}  # a request that a kill cut off counts at its reservation
    assert [row | differs for row in table()] == [row | differs for row in table("unbroken.csv")]
    usages = [run.usage.as_data() for run in dsl2graph.Runner().list()]
    assert {round(each["usd"] - each.get("estimated", {"usd": 0})["usd"], 6) for each in usages} == {2}
    prompts = [prompt_of(each) for each in server.requests]
    assert finished[-1][1] and all(known.isdisjoint(prompts[since:]) for since, known in finished)
    assert len(dsl2graph.Runner().list()) == 80


def test_a_named_batch_outlasts_the_name_of_its_file(cli, server):
    cli(f"{BATCH} --name june")
    Path("rows.csv").rename("moved.csv")
    assert cli("batch flow.yaml moved.csv -o out.csv --name june").status == 0
    assert len(server.requests) == 10


def labelled(rows):
    write("rows.csv", "text,label\n" + "".join(f"t{n},re: t{n}\n" for n in range(rows)))


@pytest.mark.parametrize(("spoilt", "status"), [(5, 0), (6, 1)])
def test_only_a_loss_beyond_chance_fails_the_command(cli, spoilt, status):
    write("flow.yaml", ONE_STEP), labelled(8)
    cli("batch flow.yaml rows.csv -o before.csv")
    write("flow.yaml", ONE_STEP.replace("{{ text }}", f"{{{{ 'x' if text < 't{spoilt}' else text }}}}"))
    assert cli(f"{BATCH} --expect b=label --compare before.csv").status == 0
    done = cli(f"{BATCH} --expect b=label --compare before.csv --fail-on-loss")
    assert done.status == status and ("by more than chance" in done.err) == bool(status)
    write("flow.yaml", ONE_STEP)
    assert cli("batch flow.yaml rows.csv -o gain.csv --expect b=label --compare out.csv --fail-on-loss").status == 0
    write("rows.csv", "text,label\nnew,re: new\n")
    assert "no row is in both" in cli(f"{BATCH} --expect b=label --compare before.csv --fail-on-loss").err
    assert cli(f"{BATCH} --expect b=label --fail-on-loss").status == 2


@pytest.mark.parametrize("more", ["", "tools: [text.stats], "], ids=["model", "agent"])
def test_a_model_that_is_down_cannot_pass_on_its_fallbacks_answers(cli, server, turned_clock, more):
    workflow = ONE_STEP.replace("store_to", more + "model: {fallback: cheap}, retries: 0, store_to")
    write("flow.yaml", workflow), labelled(6)
    assert "fallback" not in cli("batch flow.yaml rows.csv -o before.csv --expect b=label --min-accuracy 1").out
    server.play(lambda request: Fault(500) if request["model"] == "own-large" else echo(request))
    edited = workflow.replace("store_to: b}", "store_to: b}, {id: more, prompt: hi, model: cheap}")
    for text, flags in [(workflow, "--fresh"), (workflow, ""), (edited, "")]:  # asked, read from the store, and reused
        write("flow.yaml", text)
        done = cli(f"{BATCH} --expect b=label --min-accuracy 0.5 --compare before.csv --fail-on-loss {flags}")
        assert "100.0% right" in done.out and "A fallback (cheap) answered in 6 rows" in done.out
        assert done.status == 1 and done.err.count("a fallback answered count as wrong") == 2
