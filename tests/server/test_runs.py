"""Starting, following and answering runs over HTTP."""

import json
import select
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from dsl2graph.apps.cli import main
from dsl2graph.apps.server import catalog
from dsl2graph.apps.web import bodies
from tests.doubles import World
from tests.server.served import ASK, TOKENS, WORKFLOWS, answer, events_in, flow, start
from tests.waiting import until


def test_a_run_comes_back_at_once_or_when_it_has_ended(serve, database):
    ana = serve(database=database).ana
    accepted = start(ana, "double", wait=0, n=4)
    assert accepted.status_code == 202
    assert ana.get(accepted.headers["location"] + "?wait=10").json()["outputs"]["result"] == 8
    done = start(ana, "double", n=1234567890123456789)
    assert (done.status_code, done.json()["outputs"]["result"]) == (200, 2469135780246913578)
    newest, oldest = ana.get("/runs?limit=1").json(), ana.get(f"/runs?before={done.json()['id']}").json()
    assert [run["about"] for run in newest + oldest] == ["1234567890123456789", "4"]


def test_a_key_makes_a_repeat_harmless(serve, database):
    served, key = serve(database=database), {"Idempotency-Key": "k"}
    with ThreadPoolExecutor(6) as threads:
        ids = set(threads.map(lambda _: start(served.ana, "double", headers=key, n=1).json()["id"], range(6)))
    assert len(ids) == len(served.sam.get("/runs").json()) == 1
    assert start(served.ana, "double", headers=key, n=2).status_code == 409
    assert start(served.bob, "double", headers=key, n=1).json()["id"] not in ids


def test_questions_go_to_their_people_and_a_second_click_answers_nothing(serve, database):
    served = serve(database=database)
    run = start(served.ana, "expense", amount=5).json()
    assert [(each["prompt"], each["can_answer"]) for each in run["questions"]] == [("", False)]
    assert [each["prompt"] for each in served.mia.get("/questions").json()] == ["Pay 5?"]
    assert served.sam.get("/questions").json() == served.ana.get("/questions").json() == []
    assert answer(served.mia, run, "maybe").json()["error"]["field"] == "answer"
    assert [answer(served.mia, run, True).status_code for _ in range(2)] == [200, 404]
    [question] = served.sam.get("/questions").json()
    assert answer(served.sam, run, True).status_code == 409
    assert answer(served.sam, run, False, question["id"]).json()["status"] == "completed"
    assert [event["by"] for event in served.ana.get(f"/runs/{run['id']}").json()["history"]] == ["mia", "sam"]


def test_events_can_be_taken_up_again(serve):
    served = serve()
    run = start(served.sam, "expense", amount=5).json()
    with served.sam.stream("GET", f"/runs/{run['id']}/events") as response:
        events = events_in(response)
        first, last = next(events), next(events)
        assert [(name, data["status"]) for name, _, data in (first, last)] == [("step", "waiting"), ("run", "waiting")]
    answer(served.mia, run, True)
    with served.sam.stream("GET", f"/runs/{run['id']}/events", headers={"Last-Event-ID": last[1]}) as response:
        events = events_in(response)
        seen = [next(events) for _ in range(3)]
        answer(served.sam, seen[-1][2], True)
        seen += events
    steps = [(data["step"], data["status"]) for name, _, data in seen if name == "step"]
    assert steps == [("ask", "completed"), ("again", "waiting"), ("again", "completed")]
    assert seen[-1][2]["status"] == "completed"
    assert served.sam.get(f"/runs/{run['id']}/events", headers={"Last-Event-ID": seen[-1][1]}).status_code == 204


def test_a_retry_shows_while_it_happens_and_a_client_that_leaves_stops_nothing(serve):
    tries, go_on = [], threading.Event()

    def shaky() -> str:
        tries.append(1)
        if len(tries) == 1:
            raise OSError("not yet")
        return str(go_on.wait(20))

    sam = serve([flow("w", {"id": "s", "tool": "shaky", "retries": 1, "retry_delay": 0})], tools=[shaky]).sam
    run = start(sam, "w", wait=0).json()
    with sam.stream("GET", f"/runs/{run['id']}/events") as response:
        retry = next(data for name, _, data in events_in(response) if name == "step" and data["activity"])
    assert (retry["tries"], retry["activity"]["retrying"]) == (2, "OSError: not yet")
    go_on.set()
    assert sam.get(f"/runs/{run['id']}?wait=10").json()["outputs"] == {"result": "True"}


def test_a_failure_shows_its_owner_no_insides_and_can_be_resumed(serve):
    served = serve(
        [flow("w", {"id": "s", "tool": "flaky", "params": {"failures": 1, "key": "inside"}})], tools=World().tools
    )
    run = start(served.ana, "w").json()
    assert run["error"] == "the run stopped at step `s`"
    for path in ("", "/picture", "/events"):
        text = served.ana.get(f"/runs/{run['id']}{path}").text
        assert "inside" not in text and "w.json" not in text
    assert "w.json" in served.sam.get(f"/runs/{run['id']}").json()["error"]
    assert served.ana.post(f"/runs/{run['id']}/resume?wait=10").json()["status"] == "completed"
    assert [served.ana.post(f"/runs/{run['id']}/{verb}").status_code for verb in ("resume", "cancel")] == [409, 409]


@pytest.mark.parametrize(
    ("content", "status", "field"),
    [
        ('{"inputs": {"n": "many"}}', 422, "inputs.n"),
        ('{"inputs": {"n": 1, "output_dir": "x"}}', 422, "inputs.output_dir"),
        ('{"inputs": 3}', 422, "inputs"),
        ('{"input": {}}', 422, "input"),
        ('{"inputs": {"n": NaN}}', 400, None),
        ("[" * 100_000, 400, None),
        (" " * 1_000_001, 413, None),
    ],
    ids=range(7),
)
def test_errors_name_the_field_and_no_file(serve, content, status, field):
    response = serve(settings="server.body_megabytes = 1").ana.post("/workflows/double/runs", content=content)
    assert (response.status_code, response.json()["error"]["field"]) == (status, field) and ".json" not in response.text


@pytest.mark.parametrize(
    ("inputs", "field"), [({"lines": [{"n": "x"}]}, "inputs.lines.n"), ({"lines": [], "day": "x"}, "inputs.day")]
)
def test_errors_name_a_field_by_its_whole_path(serve, inputs, field):
    fields = {"lines": {"type": "array", "items": {"n": "integer"}}, "day": {"type": "string", "format": "date"}}
    served = serve([flow("order", {"id": "a", "value": "1"}, inputs=fields)])
    assert start(served.ana, "order", **inputs).json()["error"]["field"] == field


def test_a_file_can_only_be_uploaded(serve):
    reading = flow("w", {"id": "r", "tool": "file.read", "params": {"path": "{{ notes }}"}}, inputs={"notes": "file"})
    ana = serve([reading]).ana
    assert "must be uploaded" in start(ana, "w", notes="w.json").json()["error"]["message"]
    assert start(ana, "w", notes={"name": "a.txt", "base64": "aGk="}).json()["outputs"]["result"] == "hi"


def test_runs_and_streams_have_limits_for_each_user(serve):
    served = serve([flow("w", {"id": "p", "wait": "30s"})], "server = {runs_per_user = 1, streams_per_user = 1}")
    run = start(served.ana, "w", wait=0).json()
    assert [start(client, "w", wait=0).status_code for client in (served.ana, served.bob)] == [429, 202]
    with served.ana.stream("GET", f"/runs/{run['id']}/events") as response:
        next(events := events_in(response))
        assert served.ana.get(f"/runs/{run['id']}/events").status_code == 429
        served.ana.post(f"/runs/{run['id']}/cancel")
        assert list(events)[-1][2]["status"] == "cancelled"
    until(lambda: start(served.ana, "w", wait=0).status_code == 202)


def test_an_answer_counts_though_its_user_is_at_every_limit(serve):
    workflows = [flow("w", {"id": "p", "wait": "30s"}), *WORKFLOWS]
    served = serve(workflows, "server = {runs_per_user = 1, streams_per_user = 1}")
    asking = start(served.ana, "expense", amount=5).json()
    own = start(served.mia, "w", wait=0).json()
    with served.mia.stream("GET", f"/runs/{own['id']}/events") as response:
        events = events_in(response)
        next(events)
        assert answer(served.mia, asking, "perhaps").status_code == 422
        assert answer(served.mia, asking, True).status_code == 202
        until(lambda: [each["step"] for each in served.sam.get("/questions").json()] == ["again"])


def test_an_answer_to_a_server_that_is_shutting_down_is_kept_for_the_next(serve):
    served = serve()
    asking = start(served.ana, "expense", amount=5).json()
    served.app.service.is_draining = True
    assert start(served.ana, "double", n=1).status_code == 503
    path = f"/runs/{asking['id']}/questions/{asking['questions'][0]['id']}"
    assert served.mia.post(path, json={"answer": True}).status_code == 202
    assert served.sam.get("/questions").json() == []
    sam = serve().sam
    until(lambda: [each["step"] for each in sam.get("/questions").json()] == ["again"])


def test_an_edit_is_picked_up_if_it_checks_clean_and_runs_keep_their_version(serve, caplog):
    served = serve()
    waiting = start(served.sam, "expense", amount=5).json()
    Path("double.json").write_text(json.dumps(WORKFLOWS[0]).replace("n * 2", "m * 2"))
    until(lambda: "nothing sets `m`" in caplog.text)
    assert start(served.ana, "double", n=2).json()["outputs"]["result"] == 4
    Path("double.json").write_text(json.dumps(WORKFLOWS[0]).replace("n * 2", "n * 30"))
    Path("expense.json").unlink()
    until(lambda: start(served.ana, "double", n=2).json()["outputs"]["result"] == 60)
    until(lambda: start(served.ana, "expense", amount=1).status_code == 404)
    assert answer(served.mia, waiting, True).json()["status"] == "waiting"


def test_the_server_expires_questions_and_starts_schedules(serve):
    expiring = flow("w", ASK | {"prompt": "Go?", "timeout": "0.2s", "on_timeout": "end"})
    sam = serve([expiring, flow("tick", {"id": "a", "value": 1}, schedule="* * * * *")]).sam
    run = start(sam, "w").json()
    until(lambda: sam.get(f"/runs/{run['id']}").json()["status"] == "completed")
    until(lambda: sam.get("/runs?workflow=tick&status=completed").json())


def test_a_chat_streams_and_is_its_users_own(serve):
    served, path = serve(model="offline"), "/workflows/bot/conversations/c"
    with served.ana.stream(
        "POST", f"{path}/messages", json={"message": "你好"}, headers={"Accept": "text/event-stream"}
    ) as r:
        *tokens, (_, _, run) = events_in(r)
    assert len(tokens) > 1 and "".join(data["text"] for _, _, data in tokens) == run["reply"]
    assert served.ana.post(f"{path}/messages", json={"message": "again"}).json()["reply"].endswith("again")
    assert [each["message"] for each in served.ana.get(path).json()["exchanges"]] == ["你好", "again"]
    assert (served.sam.get(path).status_code, served.sam.get("/conversations").json()) == (404, [])
    assert [served.ana.delete(path).status_code for _ in range(2)] == [204, 404]


def test_a_cookie_works_only_from_the_page(serve):
    browser, page = serve().nobody, {"X-Requested-With": "page"}
    assert (
        browser.get("/runs").status_code
        == browser.post("/session", json={"token": "x"}, headers=page).status_code
        == 401
    )
    cookie = browser.post("/session", json={"token": "token-of-ana-0123456789"}, headers=page).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and "token-of" not in cookie
    assert browser.get("/session").json()["name"] == "ana"
    assert [start(browser, "double", headers=each, n=1).status_code for each in (None, page)] == [403, 200]
    browser.delete("/session", headers=page)
    assert browser.get("/runs").status_code == 401 and browser.get("/healthz").status_code == 200


def opened(stack, served, line, length=0):
    """A connection on which ana has sent the head of a request."""
    connection = stack.enter_context(socket.create_connection(("127.0.0.1", served.listener.port), timeout=20))
    head = f"{line} HTTP/1.1\r\nHost: here\r\nAuthorization: Bearer {TOKENS['ana']}\r\nContent-Length: {length}\r\n\r\n"
    connection.sendall(head.encode())
    return connection


def status_on(connection):
    return int(connection.recv(12)[9:])


def test_requests_that_come_together_cannot_pass_the_limit_on_streams(serve):
    served = serve([flow("w", {"id": "p", "wait": "50s"})], "server.streams_per_user = 1")
    run = start(served.ana, "w", wait=0).json()
    with ExitStack() as stack:
        late = opened(stack, served, "POST /workflows/w/runs?wait=40", 2)
        streams = [opened(stack, served, f"GET /runs/{run['id']}/events") for _ in range(20)]
        assert sorted(map(status_on, streams)) == [200] + [429] * 19
        late.sendall(b"{}")
        assert status_on(late) == 202
        assert served.ana.delete("/workflows/w/conversations/c").status_code == 429
    until(lambda: served.ana.delete("/workflows/w/conversations/c").status_code == 404)


def test_bodies_cannot_be_slow_or_pile_up(serve, monkeypatch):
    monkeypatch.setattr(bodies, "LARGEST_AT_ONCE", 1)
    served = serve(settings="server.body_megabytes = 1")
    with ExitStack() as stack:
        both = [opened(stack, served, "POST /workflows/double/runs", 900_000) for _ in range(2)]
        for connection in both:
            connection.sendall(b" " * 600_000)
        assert status_on(select.select(both, [], [], 20)[0][0]) == 429
        assert start(served.ana, "double", n=1).status_code == 200
        monkeypatch.setattr(bodies, "GRACE_SECONDS", 0.1)
        assert status_on(opened(stack, served, "POST /workflows/double/runs", 10)) == 408


def test_messages_that_wait_for_one_conversation_count_as_runs(serve):
    go_on = threading.Event()

    def slow() -> str:
        return str(go_on.wait(20))

    chat = flow("w", {"id": "s", "tool": "slow", "store_to": "reply"}, chat=True)
    ana = serve([chat], "server.runs_per_user = 2", tools=[slow]).ana
    with ThreadPoolExecutor(3) as threads:
        sent = [threads.submit(ana.post, "/workflows/w/conversations/c/messages", json={"message": "a"}) for _ in "123"]
        until(lambda: any(each.done() for each in sent))
        go_on.set()
    assert sorted(each.result().status_code for each in sent) == [200, 200, 429]
    refused = ana.post("/workflows/w/conversations/%00/messages", json={"message": "a"})
    assert refused.json()["error"]["field"] == "name"


def test_a_flood_of_unknown_inputs_gets_a_short_error(serve):
    response = start(serve().ana, "double", **{f"key{number}": 1 for number in range(50_000)})
    assert response.status_code == 422 and len(response.text) < 5000


def test_a_stream_that_is_taken_up_again_has_a_step_that_failed_and_then_went_on(serve):
    loop = {
        "id": "each",
        "type": "loop",
        "over": [1],
        "body": [{"id": "s", "tool": "flaky", "params": {"failures": 1}}],
    }
    sam = serve([flow("w", loop)], tools=World().tools).sam
    path = f"/runs/{start(sam, 'w').json()['id']}"
    events = list(events_in(sam.get(f"{path}/events")))
    sam.post(f"{path}/resume?wait=10")
    history = sam.get(path).json()["history"]
    events += events_in(sam.get(f"{path}/events", headers={"Last-Event-ID": events[-1][1]}))
    statuses = {data["number"]: data["status"] for name, _, data in events if name == "step"}
    assert list(statuses.values()) == [each["status"] for each in history] == ["completed", "failed", "completed"]


def test_the_catalog_follows_prompts_sub_workflows_ids_and_settings(serve, monkeypatch, caplog):
    def write(name, *nodes, **keys):
        Path(f"{name}.json").write_text(json.dumps(flow(Path(name).name, *nodes, **keys)))

    def result(workflow):
        return str(start(sam, workflow).json().get("outputs"))

    monkeypatch.setattr(catalog, "RETRY_SECONDS", 0.8)
    for folder in ("prompts", "output"):
        Path(folder).mkdir()
    write("output/written", {"id": "s", "value": 1})
    Path("prompts/a.md").write_text("first")
    inner, outer = {"id": "s", "prompt_file": "prompts/a.md"}, {"id": "s", "workflow": "a.json"}
    sam = serve([flow("a", inner), flow("b", outer)], model="offline").sam
    assert start(sam, "written").status_code == 404
    Path("prompts/a.md").write_text("second")
    until(lambda: "second" in result("b"))
    write("a", inner | {"prompt_file": "prompts/b.md"})
    until(lambda: "b.md" in caplog.text)
    assert "second" in result("b")
    Path("prompts/b.md").write_text("third")
    until(lambda: "third" in result("b"))
    write("a", {"id": "s", "value": "was a"}, id="b")
    until(lambda: "both have the id" in caplog.text)
    write("b", {"id": "s", "value": "was b"}, id="a")
    until(lambda: "was a" in result("b") and "was b" in result("a"))
    settings = Path("pyproject.toml").read_text()
    Path("pyproject.toml").write_text(f"{settings}\n[")
    until(lambda: start(sam, "a").status_code != 200)
    refused = start(sam, "a")
    assert refused.status_code == 503 and "pyproject" not in refused.text and "pyproject" in caplog.text
    Path("pyproject.toml").write_text(settings)
    until(lambda: "was b" in result("a"))


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("w.json", "failed"),
        ("a/New.YAML", "failed"),
        ("p.md", "failed"),
        ("output/x.json", "completed"),
        ("x.md", "completed"),
    ],
)
def test_a_run_cannot_change_what_is_served(serve, path, status):
    Path("p.md").write_text("Hello")
    writing = flow("w", {"id": "w", "tool": "file.write", "params": {"path": "{{ p }}", "content": "x"}}, inputs=["p"])
    ana = serve([writing, flow("v", {"id": "v", "prompt_file": "p.md"})], model="offline").ana
    assert start(ana, "w", p=path).json()["status"] == status


def test_the_run_knows_its_user_and_tells_them_why_it_failed_on_purpose(serve):
    ask = {"id": "ask", "type": "human", "to": "manager"}
    served = serve([flow("who", ask, {"id": "refuse", "fail": "Not for {{ run.user }}."}, inputs={})])
    for forged in ("run", "user", "user_id", "@facts"):
        assert start(served.ana, "who", **{forged: {"user": "bob"}}).status_code == 422
    run = start(served.ana, "who").json()
    assert "Not for" not in answer(served.mia, run, "go", run["questions"][0]["id"]).text
    assert served.ana.get(f"/runs/{run['id']}?wait=10").json()["error"] == "Not for ana."


LONG = "12345678901234567.89"
AMOUNTS = {
    "name": "amounts",
    "inputs": {"amount": "number", "lines": {"type": "array", "default": []}},
    "nodes": [{"id": "ask", "type": "human", "prompt": "How much?", "output_schema": "number"}],
}


def test_no_way_in_rounds_a_number(serve, capsys):
    served = serve([AMOUNTS])

    def start(inputs):
        return served.sam.post("/workflows/amounts/runs?wait=20", content=f'{{"inputs": {inputs}}}')

    error = start(f'{{"amount": {LONG}}}').json()["error"]
    assert error["field"] == "inputs.amount" and "more digits" in error["message"]
    run = start(f'{{"amount": 0.10000000000000001, "lines": [{LONG}, 1.5]}}').json()
    assert run["inputs"] == {"amount": 0.1, "lines": [LONG, 1.5]}
    path = f"/runs/{run['id']}/questions/{run['questions'][0]['id']}"
    assert served.sam.post(path, content=f'{{"answer": {LONG}}}').status_code == 422

    arguments = f'{{"name": "amounts", "arguments": {{"amount": {LONG}}}}}'
    call = f'{{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {arguments}}}'
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    assert "more digits" in served.sam.post("/mcp", content=call, headers=headers).text

    Path("flow.json").write_text(json.dumps(AMOUNTS))
    Path("inputs.json").write_text(f'{{"amount": {LONG}}}')
    Path("rows.jsonl").write_text(f'{{"amount": {LONG}}}')
    Path("rows.csv").write_text("id;amount\n1;12.345.678.901.234.567,89\n")
    for command in [
        ["run", "flow.json", "-i", f"amount={LONG}"],
        ["run", "flow.json", "--inputs", "inputs.json"],
        ["batch", "flow.json", "rows.csv", "-o", "out.csv"],
        ["batch", "flow.json", "rows.jsonl", "-o", "out.csv"],
        ["run", "flow.json", "-i", "amount=74685475723418.41"],
        ["resume", run["id"], "--answer", LONG],
    ]:
        assert main(command) == 2 and "more digits" in capsys.readouterr().err, command


@pytest.mark.parametrize("formula", ["lines[0] * 2", "lines[0] + lines[0]"])
def test_a_decimal_that_stayed_text_is_not_repeated_or_joined(serve, formula):
    served = serve([AMOUNTS | {"nodes": [{"id": "a", "value": f"{{{{ {formula} }}}}"}]}])
    body = f'{{"inputs": {{"amount": 1, "lines": [{LONG}]}}}}'
    assert "cannot take" in served.sam.post("/workflows/amounts/runs?wait=20", content=body).json()["error"]
