"""Each row is one piece of work, through all of its batch's tries."""

import datetime
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import pytest

import dsl2graph
from dsl2graph.apps.cli import main
from tests.batches.bench import Bench
from tests.doubles import EchoModel

PAYING = """
name: paying
inputs: {who: string}
nodes:
  - {id: pay, tool: note, params: {value: "{{ who }}"}}
  - {id: thank, prompt: "thanks {{ who }}"}
"""
APPROVED = """
name: approved
inputs: {who: string}
nodes:
  - {id: approve, type: human, prompt: "Pay?"}
  - {id: pay, tool: note, params: {value: "{{ who }}"}}
  - {id: thank, prompt: "thanks {{ who }}"}
"""
TOOL = """
import dsl2graph

RATE = 2

def taxed(net):
    return net * RATE

@dsl2graph.tool(read_only=True)
def vat(net: int) -> int:
    "Add the tax."
    return taxed(net)
"""
TAXING = 'name: t\ninputs: {net: integer}\nnodes: [{id: a, tool: vat, params: {net: "{{ net }}"}}]'


def column(batch, name):
    return [row[name] for row in batch]


def table(*lines, name="rows.csv"):
    Path(name).write_text("\n".join(lines), encoding="utf-8")
    return name


def test_a_changed_cell_of_a_paid_row_stops_the_batch_until_it_is_amended(database):
    bench = Bench(database)
    bench.batch(PAYING, table("id,month,who", "007,May,ana"))
    table("id,month,who", "8,May,bo", "7,June,ana")
    with pytest.raises(dsl2graph.InputError, match=r"`month` has changed: row 3 \(id 7\)"):
        bench.batch(PAYING, "rows.csv")
    assert bench.world.notes == ["ana"]
    assert bench.batch(PAYING, "rows.csv", amend=True).done_earlier.rows == 1
    assert bench.batch(PAYING, "rows.csv").done_earlier.rows == 2
    assert bench.world.notes == ["ana", "bo"]


def test_a_new_key_or_a_new_name_is_new_work():
    bench = Bench()
    bench.batch(PAYING, table("order,who", "1,ana"), key="order")
    bench.batch(PAYING, table("order,who", "2,ana"))
    bench.batch(PAYING, "rows.csv", name="June")
    assert bench.world.notes == ["ana"] * 3
    with pytest.raises(dsl2graph.InputError, match="by `order` since its first try"):
        bench.batch(PAYING, "rows.csv", key="who")


@pytest.mark.parametrize(("line", "message"), [("1,bo", "row 2 has the same `id`"), (",bo", "`id` is empty")])
def test_each_row_that_can_pay_needs_its_own_key(line, message):
    bench = Bench()
    with pytest.raises(dsl2graph.InputError, match=message):
        bench.batch(PAYING, table("id,who", "1,ana", line))
    assert not bench.world.notes


def test_with_no_key_an_edited_row_is_not_guessed():
    bench = Bench()
    bench.batch(PAYING, table("who", "ana", "bo"))
    with pytest.raises(dsl2graph.InputError, match="With no key"):
        bench.batch(PAYING, table("who", "anna", "bo"), amend=True)
    bench.batch(PAYING, table("who", "cy", "bo", "ana"))
    assert sorted(bench.world.notes) == ["ana", "bo", "cy"]


def test_a_copy_stops_and_once_amended_is_its_original(database):
    bench = Bench(database)
    bench.batch(PAYING, table("id,who", "1,ana"))
    table("id,who", "1,ana", "2,bo", name="copy.csv")
    with pytest.raises(dsl2graph.InputError, match=r"rows\.csv`: row 2"):
        bench.batch(PAYING, "copy.csv")
    bench.batch(PAYING, "copy.csv", amend=True)
    shutil.copy("copy.csv", "rows.csv")
    assert [bench.batch(PAYING, name).done_earlier.rows for name in ("copy.csv", "rows.csv")] == [2, 2]
    assert bench.world.notes == ["ana", "bo"]


def test_a_renamed_workflow_does_not_pay_its_rows_again(database):
    bench = Bench(database)
    bench.batch(PAYING, table("id,who", "1,ana"))
    renamed = PAYING.replace("name: paying", "name: payroll")
    with pytest.raises(dsl2graph.InputError, match=r"by the workflow `paying`: row 2"):
        bench.batch(renamed, table("id,who", "1,ana", "2,bo"))
    for _ in range(2):
        assert [row["status"] for row in bench.batch(renamed, "rows.csv", amend=True)] == ["completed"] * 2
    assert bench.world.notes == ["ana", "bo"]


def test_rows_from_python_with_no_name_are_not_paid_again_after_an_edit():
    bench = Bench()
    bench.batch(PAYING, [{"id": 1, "who": "ana"}])
    with pytest.raises(dsl2graph.InputError, match="another batch"):
        bench.batch(PAYING, [{"id": 1, "who": "anna"}])


@pytest.mark.parametrize(("answer", "paid"), [("keep", ["ana"]), ("again", ["ana", "anna"])])
def test_on_change_answers_the_rows_that_wait(answer, paid):
    bench = Bench()
    bench.batch(PAYING, table("id,who", "1,ana"))
    assert bench.batch(PAYING, table("id,who", "1,anna"), amend=True).counts == {"waiting": 1}
    assert bench.batch(PAYING, "rows.csv", on_change=answer).counts == {"completed": 1}
    assert bench.world.notes == paid


def test_pruning_forgets_neither_a_paid_row_nor_a_cancelled_one(database):
    bench = Bench(database)
    paid, cancelled = column(bench.batch(APPROVED, table("id,who", "1,ana", "2,bo")), "run")
    bench.runner.resume(paid, "yes")
    bench.runner.cancel(cancelled)
    assert bench.runner.prune(datetime.timedelta()) == 2
    batch = bench.batch(APPROVED, "rows.csv")
    assert column(batch, "status") == ["completed", "cancelled"] and column(batch, "result")[0] == "thanks ana"
    edited = bench.batch(APPROVED.replace("thanks", "谢谢"), "rows.csv", amend=True)
    assert column(edited, "result") == ["谢谢 ana", None] and bench.world.notes == ["ana"]


def test_a_pruned_row_keeps_the_estimate_for_a_reply_that_was_lost():
    lost = [ConnectionResetError()]

    def lose_the_first_reply(prompt):
        if lost:
            raise lost.pop()

    bench = Bench()
    runner = dsl2graph.Runner(model=EchoModel(hook=lose_the_first_reply), tools=bench.world.tools)
    paying = dsl2graph.loads(PAYING + "settings: {max_retries: 1, retry_delay: 1ms}")
    first = runner.batch(paying, table("id,who", "1,ana")).usage
    assert first.estimated.tokens and runner.prune(datetime.timedelta()) == 1
    assert runner.batch(paying, "rows.csv", budget={"tokens": 10**6}).usage == first


def test_an_answer_stands_until_the_question_or_the_inputs_change(database):
    bench = Bench(database)
    [run] = column(bench.batch(APPROVED, table("id,who", "1,ana")), "run")
    bench.runner.resume(run, "yes", by="li")
    [row] = bench.batch(APPROVED.replace("thanks", "cheers"), "rows.csv", amend=True)
    assert row["status"] == "completed" and bench.runner.get(row["run"]).history[0].by == "li"
    assert bench.batch(APPROVED.replace("Pay?", "Sure?"), "rows.csv", amend=True).counts == {"waiting": 1}
    [row] = bench.batch(APPROVED, table("id,who", "1,bo"), amend=True)
    assert bench.runner.get(row["run"]).questions[0].step == "approve"


@pytest.mark.parametrize("header", ["id,who", "number,who"])
def test_editing_a_row_that_waits_closes_its_question_even_beyond_the_limit(header):
    bench = Bench()
    kept, _ = column(bench.batch(APPROVED, table(header, "1,ana", "2,bo")), "run")
    bench.batch(APPROVED, table(header, "1,ana", "2,bob"), limit=1)
    assert [run.id for run in bench.runner.list("waiting")] == [kept]
    assert bench.batch(APPROVED, table(header, "1,ana", "2,bo")).counts == {"waiting": 2}


def test_only_the_row_whose_file_has_changed_runs_again(call):
    workflow = 'name: r\ninputs: {path: string}\nnodes: [{id: a, tool: file.read, params: {path: "{{ path }}"}}]'
    rows = [{"path": table("old", name=name)} for name in ("a.txt", "b.txt")]
    call(dsl2graph.Runner(), "batch", dsl2graph.loads(workflow), rows)
    table("newer", name="a.txt"), table("old", name="b.txt")
    batch = call(dsl2graph.Runner(), "batch", dsl2graph.loads(workflow), rows)
    assert column(batch, "result") == ["newer", "old"] and batch.done_earlier.rows == 1


def test_a_new_file_in_a_listed_folder_makes_a_result_stale():
    workflow = "name: r\nnodes: [{id: a, tool: file.list, params: {pattern: '*.txt'}}]"
    Bench().batch(workflow, [{}])
    table("", name="A.TXT")
    assert column(Bench().batch(workflow, [{}]), "result") == [["A.TXT"]]


READERS = {
    "open": "return Path('rate.txt').read_text()",
    "once": "return kept()",
    "on import": "return rates['vat']",
    "by another program": "return subprocess.check_output([sys.executable, '-c', CAT, path], text=True)",
    "on a thread of a pool": "return pool.submit(Path('rate' + '.' + ENDING).read_text).result()",
    "by a child": "return subprocess.check_output([sys.executable, '-c', CAT, f'rate.{ENDING}'], text=True)",
    "from elsewhere": "return child(f'../rate.{ENDING}', cwd='data')",
    "from a folder": "return max(Path('data').iterdir()).read_text()",
}
READING = """
import functools, subprocess, sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ENDING = "txt"
pool = ThreadPoolExecutor(1)
CAT = "import sys; print(end=open(sys.argv[1]).read())"
rates = {"vat": Path("rate.txt").read_text()}

def child(path, cwd):
    return subprocess.check_output([sys.executable, '-c', CAT, path], cwd=cwd, text=True)

@functools.cache
def kept():
    return Path("rate.txt").read_text()

def vat(path: str):
    %s
"""
WITH_A_PATH = 'name: t\ninputs: [path]\nnodes: [{id: a, tool: vat, read_only: true, params: {path: "{{ path }}"}}]'


@pytest.mark.parametrize("how", READERS)
def test_a_result_is_stale_once_a_file_that_a_python_tool_read_has_changed(call, how):
    def batch():
        module = runpy.run_path(table(READING % READERS[how], name="own_tools.py"))
        rows = [{"id": number, "path": "rate.txt" if "program" in how else "none"} for number in (1, 2)]
        return call(dsl2graph.Runner(tools=[module["vat"]]), "batch", dsl2graph.loads(WITH_A_PATH), rows, concurrency=1)

    Path("data").mkdir()
    table("old", name="rate.txt")
    table("old", name="data/a.txt")
    batch()
    assert batch().done_earlier.rows == 2
    table("newer", name="rate.txt")
    table("newer", name="data/b.txt")
    assert column(batch(), "result") == ["newer", "newer"]
    assert batch().done_earlier.rows == 2


def test_a_file_that_a_tools_program_writes_makes_no_result_stale():
    def vat(path: str):
        subprocess.run([sys.executable, "-c", "import sys; open(sys.argv[1], 'a').write('a')", "scratch"], check=True)

    def batch():
        rows = [{"path": name} for name in "ab"]
        return dsl2graph.Runner(tools=[vat]).batch(dsl2graph.loads(WITH_A_PATH), rows, concurrency=1)

    batch()
    assert batch().done_earlier.rows == 2


def test_a_file_that_a_row_has_read_counts_though_another_thread_writes_it():
    def vat(path: str):
        with ThreadPoolExecutor(1) as somebody_else:
            somebody_else.submit(Path(f"{path}.txt").write_text, "old").result()
        return Path(f"{path}.txt").read_text()

    def batch():
        return dsl2graph.Runner(tools=[vat]).batch(dsl2graph.loads(WITH_A_PATH), [{"path": "a"}])

    batch()
    assert batch().done_earlier.rows == 1
    table("newer", name="a.txt")
    assert batch().done_earlier.rows == 0


def test_a_python_tools_own_log_and_another_rows_file_make_no_result_stale():
    def vat(path: str):
        with open("log.txt", "a") as log:
            log.write(path)
        return Path("log.txt").read_text()[:0] + Path(f"{path}.txt").read_text()

    def batch():
        rows = [{"path": name} for name in "ab"]
        return dsl2graph.Runner(tools=[vat]).batch(dsl2graph.loads(WITH_A_PATH), rows, concurrency=1)

    table("old", name="a.txt")
    table("old", name="b.txt")
    batch()
    table("newer", name="a.txt")
    again = batch()
    assert column(again, "result") == ["newer", "old"] and again.done_earlier.rows == 1


def test_a_paid_row_stands_after_a_change_to_what_its_tool_read_unless_it_is_amended():
    def vat(path: str):
        return Path(path).read_text()

    def batch(**options):
        step = "{id: pay, tool: file.write, params: {path: paid.txt, content: x, append: true}}"
        workflow = dsl2graph.loads(WITH_A_PATH.replace("nodes: [", f"nodes: [{step}, "))
        return dsl2graph.Runner(tools=[vat]).batch(workflow, [{"path": "rate.txt"}], **options)

    table("old", name="rate.txt")
    batch()
    table("newer", name="rate.txt")
    assert column(batch(), "result") == ["old"] and batch().changed_files == {"rate.txt"}
    assert column(batch(amend=True), "result") == ["newer"] and Path("paid.txt").read_text() == "x"


def taxed_with(source, **options):
    module = {"__name__": "own_tools"}
    exec(source, module)
    return dsl2graph.Runner(tools=[module["vat"]]).batch(dsl2graph.loads(TAXING), [{"net": 10}], **options)


@pytest.mark.parametrize(
    ("old", "new", "result"),
    [("= 2", "= 3", 30), ("net * ", "net + ", 12), ("return taxed", "return -taxed", -20), ('tax."', 'VAT."\n', 20)],
)
def test_a_result_is_stale_once_its_tool_does_something_else(old, new, result):
    taxed_with(TOOL)
    batch = taxed_with(TOOL.replace(old, new))
    assert column(batch, "result") == [result] and batch.done_earlier.rows == (result == 20)


def closure(rate, token):
    rates = {"Turkey": rate}  # which ends as a secret's name does
    calls = []
    folder = tempfile.mkdtemp(dir=".")
    scratch = f"{folder}/scratch"

    def count():
        calls.append(token)

    def vat(net: int):
        count()
        return calls and scratch and net * rates["Turkey"]

    return vat


def with_a_default(rate, token):
    def vat(net: int, rates: dict = {"vat": rate}):  # noqa: B006
        return net * rates["vat"]

    return vat


def taxed(rate, token, net: int):
    rate = int(rate)
    return net * rate


class Taxer:
    def __init__(self, rate, token):
        self.rate = rate
        self.token = token
        self.calls = len(token)
        self.session = uuid.uuid4().hex

    @cached_property
    def factor(self):
        return self.rate

    def set_rate(self, rate):
        self.rate = rate

    def vat(self, net: int):
        self.calls += bool(self.token and self.session)
        return net * self.factor


@dataclass
class Tax:
    rate: int
    token: str
    began: float = field(default_factory=time.monotonic)

    def vat(self, net: int):
        return self.began and net * self.rate


def with_settings(*given):
    settings = Tax(*given)
    return lambda net: net * settings.rate


MAKERS = {
    "closure": closure,
    "default": with_a_default,
    "partial": lambda *given: partial(taxed, *given),
    "object": lambda *given: Taxer(*given).vat,
    "dataclass": lambda *given: Tax(*given).vat,
    "settings": with_settings,
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_a_result_is_stale_once_its_tool_is_set_up_with_other_data(make):
    def batch(tool):
        runner = dsl2graph.Runner(tools=[dsl2graph.tool(name="vat", read_only=True)(tool)])
        return runner.batch(dsl2graph.loads(TAXING), [{"net": 10}])

    first = make(2, "a key")
    batch(first)
    assert batch(first).done_earlier.rows == batch(make(2, "a new key")).done_earlier.rows == 1
    assert column(batch(make(3, "a key")), "result") == [30]


def test_a_side_effect_of_a_changed_tool_stands_and_is_pointed_out():
    acting = TOOL.replace("read_only=True", "")
    taxed_with(acting)
    with pytest.raises(dsl2graph.InputError, match="the code of `vat` has changed"):
        taxed_with(acting.replace("= 2", "= 3"))
    batch = taxed_with(acting.replace("= 2", "= 3"), amend=True)
    assert column(batch, "result") == [20] and batch.changed_tools == {"vat"}


def test_fresh_says_what_it_would_repeat_and_needs_a_yes(capsys):
    table(
        "name: t",
        "nodes: [{id: a, tool: file.write, params: {path: log.txt, content: x, append: true}}]",
        name="f.yaml",
    )
    command = ["batch", "f.yaml", table("id", "1", "2"), "-o", "out.csv"]
    assert main(command) == main(command) == 0
    assert "Done earlier, and not run again: 2 rows, 20" in capsys.readouterr().err
    assert main([*command, "--fresh"]) == 2
    assert "repeat 2 side effects" in capsys.readouterr().err and Path("log.txt").read_text() == "xx"
    assert main([*command, "--fresh", "--yes"]) == 0 and Path("log.txt").read_text() == "xxxx"
