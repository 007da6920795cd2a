"""Starting, following and answering runs over HTTP."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.doubles import World
from tests.server.conftest import ASK, WORKFLOWS, events_in, flow


def start(client, workflow, wait=10, headers=None, **inputs):
    return client.post(f"/workflows/{workflow}/runs?wait={wait}", json={"inputs": inputs}, headers=headers)


def answer(client, run, value, question=None):
    question = question or run["questions"][0]["id"]
    return client.post(f"/runs/{run['id']}/questions/{question}?wait=10", json={"answer": value})


def until(look):
    deadline = time.monotonic() + 20
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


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
