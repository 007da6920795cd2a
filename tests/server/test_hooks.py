"""Other systems' events, as they really send them."""

import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlencode

import pytest
from fastapi import FastAPI

import dsl2graph
from dsl2graph.apps.cli import main
from dsl2graph.apps.server.hook_senders import decrypted
from dsl2graph.core import clock
from dsl2graph.errors import SetupError, WorkflowError
from tests.server.senders import SECRET, feishu, github, standard, token
from tests.server.served import WORKFLOWS, flow, start, write_project
from tests.waiting import until

SHAPE = {"inputs": {"event": {}}, "outputs": ["got"]}
ECHO = flow("echo", {"id": "a", "value": "{{ event }}", "store_to": "got"}, **SHAPE)
WAITING = flow(
    "waiting",
    {"id": "paid", "receive": "in", "key": "{{ order }}", "store_to": "got"},
    inputs=["order"],
    outputs=["got"],
)
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
BODY = {"title": "水壶 a+b & c", "id": 2**63 + 1}
FEISHU = {"schema": "2.0", "header": {"event_id": "e1", "token": "of-the-app"}, "event": BODY}
OTHER = "whsec_b3RoZXIgb3RoZXIgb3RoZXI="


def hook(signature, goal='workflow = "echo"', name="in"):
    return f'hooks.{name} = {{{goal}, signature = "{signature}", secret = "${{HOOK_SECRET}}"}}\n'


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", SECRET)


def post(served, request, name="in"):
    response = served.nobody.post(f"/hooks/{name}", **request)
    return response.json().get("status", response.json()) if response.status_code == 200 else response.status_code


def events(served):
    """What each run got, the oldest first. One that is held as a possible repeat has not run."""
    runs = [served.sam.get(f"/runs/{each['id']}?wait=20").json() for each in served.sam.get("/runs").json()]
    return [run["outputs"]["got"] for run in reversed(runs) if "resume it if" not in (run["error"] or "")]


def test_standard_webhooks(serve, database):
    served = serve([ECHO], hook("standard"), database=database)
    refused = [standard(BODY, secret=OTHER), standard(BODY, minutes_ago=6), standard(BODY, minutes_ago=-6)]
    refused += [standard(BODY) | {"content": b"{}"}, {"json": BODY}]
    assert [post(served, each) for each in refused] == [401] * 5
    sent = [standard(BODY, minutes_ago=4), standard(BODY), standard([1], "msg_2")]
    assert [post(served, each) for each in sent] == ["taken", "repeated", "taken"]
    assert events(served) == [BODY, [1]]


def test_a_long_decimal_keeps_its_digits(serve):
    served = serve([ECHO], hook("github"))
    assert post(served, github('{"amount": 1.123456789012345678, "fee": 0.5}')) == "taken"
    assert events(served) == [{"amount": "1.123456789012345678", "fee": 0.5}]


def test_github(serve):
    served = serve([ECHO], hook("github"))
    ping = github(json.dumps({"zen": "Keep it simple.", "hook_id": 1}), **{"X-GitHub-Event": "ping"})
    assert (post(served, ping), post(served, github("{}", OTHER))) == ("pong", 401)
    large = {"commits": "x" * 2_000_000}
    assert post(served, github(urlencode({"payload": json.dumps(BODY)}), **FORM)) == "taken"
    replies = [post(served, github(json.dumps(large), **{"X-GitHub-Delivery": each})) for each in "121"]
    assert replies == ["taken", "taken", "repeated"]
    assert events(served) == [BODY, large, large]


def test_the_examples_that_github_and_feishu_publish(serve, monkeypatch):
    assert decrypted("P37w+VZImNgPEO1RBhJ6RtKl7n6zymIbEG1pReEzghk=", "test key") == b"hello world"
    monkeypatch.setenv("HOOK_SECRET", "It's a Secret to Everybody")
    served = serve([ECHO], hook("github"))
    headers = {"X-Hub-Signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}
    assert post(served, {"content": b"Hello, World!", "headers": headers}) == 400  # proven, but no JSON
    assert post(served, {"content": b"Hello, World?", "headers": headers}) == 401


def test_feishu_with_an_encrypt_key(serve):
    served = serve([ECHO], hook("feishu"))
    challenge = {"type": "url_verification", "challenge": 'a"b', "token": "of-the-app"}
    assert post(served, feishu(challenge, is_signed=False)) == {"challenge": 'a"b'}
    refused = [feishu(challenge, OTHER), {"json": challenge}, {"json": FEISHU}, feishu(FEISHU, is_signed=False)]
    refused += [feishu(FEISHU, hours_ago=25), {"content": b"\xff"}, {"json": []}]
    refused += [{"json": {"encrypt": each}} for each in (None, 1, "", "水", "YQ==", "A" * 64)]
    assert {post(served, each) for each in refused} == {401}
    assert [post(served, feishu(FEISHU, hours_ago=each)) for each in (7, 0)] == ["taken", "repeated"]
    assert events(served) == [FEISHU | {"header": {"event_id": "e1"}}]


def test_feishu_with_only_a_verification_token(serve):
    served = serve([ECHO], hook("feishu"))
    assert post(served, {"json": {"type": "url_verification", "challenge": "c", "token": SECRET}}) == {"challenge": "c"}
    old = {"uuid": "u1", "token": SECRET, "event": BODY}
    assert [post(served, {"json": old | {"ts": each}}) for each in "12"] == ["taken", "repeated"]
    assert events(served) == [{"uuid": "u1", "event": BODY, "ts": "1"}]


def test_a_token_and_the_bodies_that_people_send(serve, caplog):
    caplog.set_level(logging.DEBUG, "dsl2graph")
    caplog.set_level(logging.DEBUG, "uvicorn")
    served = serve([ECHO], hook("token") + "server.body_megabytes = 1")

    def raw(content, headers=None):
        return post(served, {"content": content, "params": {"token": SECRET}, "headers": headers})

    assert [post(served, token(BODY, each)) for each in ("", "水", SECRET[:-1])] == [401] * 3
    assert post(served, token(BODY), "other") == 404
    assert [raw(b"{"), raw(b"[NaN]"), raw(b"[" * 9999), raw(b"a=%FF", FORM), raw(b"a=1&a=2", FORM)] == [400] * 5
    assert raw(b" " * 1_000_001) == 413
    assert [raw(b'{"a": 1}', FORM), raw("a=%E6%B0%B4&b=", FORM), raw(b'{"a": 1}')] == ["taken", "taken", "repeated"]
    assert [post(served, token({}, **{"Idempotency-Key": each})) for each in "121"] == ["taken", "taken", "repeated"]
    assert events(served) == [{"a": 1}, {"a": "水", "b": ""}, {}, {}]
    assert SECRET[6:-2] not in caplog.text


def test_the_token_is_not_in_the_access_log_of_an_application_that_mounts_the_server(caplog):
    import httpx
    import uvicorn

    write_project([ECHO], hook("token"))
    inner = dsl2graph.create_app(".")
    outer = FastAPI(lifespan=inner.lifespan)
    outer.mount("/flows", inner)
    server = uvicorn.Server(uvicorn.Config(outer, port=0, log_config=None, ws="none"))
    logging.getLogger("uvicorn.access").propagate = True  # which a server with no access log has turned off
    caplog.set_level(logging.INFO, "uvicorn.access")
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        until(lambda: server.started)
        port = server.servers[0].sockets[0].getsockname()[1]
        assert httpx.post(f"http://127.0.0.1:{port}/flows/hooks/in", **token({}), trust_env=False).status_code == 200
    finally:
        server.should_exit = True
        thread.join()
    assert "POST /flows/hooks/in HTTP" in caplog.text


def test_a_body_that_does_not_fit_is_refused_and_may_be_sent_again(serve):
    served = serve([ECHO | {"inputs": {"event": {"type": "object", "properties": {"n": "integer"}}}}], hook("standard"))
    assert [post(served, standard(each)) for each in ({"n": "x"}, {"n": 1, "more": 2})] == [422, "taken"]
    assert [each["n"] for each in events(served)] == [1]


def test_a_repeat_starts_nothing_even_once_its_run_is_deleted(serve, database):
    served = serve([ECHO], hook("standard"), database=database)
    assert post(served, standard(BODY)) == "taken"
    assert events(served) == [BODY]
    served.app.service.runner.delete(served.sam.get("/runs").json()[0]["id"])
    assert post(served, standard(BODY)) == "repeated"
    assert events(served) == []


@pytest.mark.parametrize(("workflow", "goal"), [(ECHO, 'workflow = "echo"'), (WAITING, 'key = "title"')])
def test_an_equal_body_is_a_repeat_however_late_it_comes(serve, database, monkeypatch, caplog, workflow, goal):
    served = serve([workflow], hook("token", goal), database=database)

    def post_after(minutes, **headers):
        monkeypatch.setattr(clock, "now", lambda: datetime.now(UTC) + timedelta(minutes=minutes))
        return post(served, token(BODY, **headers))

    named = {"Idempotency-Key": "k"}
    assert post_after(0, **named) == "taken"
    assert [post_after(each) for each in (0, 59, 61, 6000)] == ["taken", "repeated", "repeated", "repeated"]
    assert post_after(600, **named) == "repeated"
    assert caplog.text.count("took an equal body for a repeat") == 3
    held = served.sam.get("/runs?status=failed").json()
    assert len(held) == (2 if workflow is ECHO else 0)


@pytest.mark.parametrize("key", ["door", "id"])
def test_an_equal_body_that_may_be_another_event_for_a_receive_step_is_not_acknowledged(serve, key):
    served = serve([WAITING], hook("token", f'key = "{key}"'))
    assert [post(served, token({key: 1})) for _ in range(2)] == ["taken", 409]
    assert post(served, token({key: 1}, **{"Idempotency-Key": "second"})) == "taken"


def test_an_equal_body_that_names_no_event_is_kept_for_staff_and_counts_only_if_they_say(serve, database):
    rings = []
    ringing = {"name": "echo", "inputs": {"event": "object"}, "nodes": [{"id": "a", "tool": "ring"}]}
    served = serve([ringing], hook("token"), tools={"ring": lambda: rings.append(1)}, database=database)
    assert [post(served, token({"door": "open"})) for _ in range(2)] == ["taken", "repeated"]
    until(lambda: served.sam.get("/runs?status=completed").json())
    [held] = served.sam.get("/runs?status=failed").json()
    assert "resume it if it is another event" in held["error"] and rings == [1]
    assert served.sam.post(f"/runs/{held['id']}/resume?wait=20").json()["status"] == "completed" and rings == [1, 1]


def test_a_body_that_comes_back_after_another_with_its_id_is_kept_for_staff(serve):
    served = serve([ECHO], hook("token"))
    for state in ("open", "open", "closed"):
        post(served, token({"id": "door", "state": state}))
    assert not served.sam.get("/runs?status=failed").json()
    assert post(served, token({"id": "door", "state": "open"})) == "repeated"
    assert len(served.sam.get("/runs?status=failed").json()) == 1


def test_a_body_that_names_its_event_is_known_for_good(serve, monkeypatch):
    served = serve([ECHO], hook("token"))
    assert post(served, token({"eventId": "e1"})) == "taken"
    monkeypatch.setattr(clock, "now", lambda: datetime.now(UTC) + timedelta(days=2))
    assert post(served, token({"eventId": "e1"})) == "repeated" and events(served) == [{"eventId": "e1"}]


def test_staff_hear_of_an_equal_body_that_no_receive_step_gets(serve, monkeypatch):
    alerts = []
    monkeypatch.setenv("OPS_URL", "json://never-used.invalid")
    monkeypatch.setattr("dsl2graph.runs.store.alerts.add", lambda _store, _channel, alert: alerts.append(alert))
    served = serve([WAITING], hook("token", 'key = "title"') + 'on_failure = "ops"\nchannels.ops = "${OPS_URL}"')
    assert [post(served, token(BODY, **{"Idempotency-Key": "k"})) for _ in range(2)] == ["taken", "repeated"]
    assert alerts == []
    assert [post(served, token(BODY)) for _ in range(2)] == ["taken", "repeated"] and len(alerts) == 1


def test_a_run_that_is_left_to_a_waker_raises_no_alert(serve, monkeypatch):
    alerts = []
    monkeypatch.setenv("OPS_URL", "json://never-used.invalid")
    monkeypatch.setattr("dsl2graph.runs.store.alerts.add", lambda _store, _channel, alert: alerts.append(alert))
    settings = hook("token") + 'on_failure = "ops"\nchannels.ops = "${OPS_URL}"'
    served = serve([ECHO], settings)
    served.app.service.is_draining = True
    assert post(served, token(1)) == "taken"
    other = serve([ECHO], settings)
    until(lambda: other.sam.get("/runs?status=completed").json())
    assert alerts == []


def test_two_servers_that_get_the_same_deliveries_start_each_once(serve, database):
    servers = [serve([ECHO], hook("standard"), database=database) for _ in range(2)]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda n: post(servers[n % 2], standard(n // 4, f"msg_{n // 4}")), range(24)))
    assert (replies.count("taken"), replies.count("repeated")) == (6, 18)
    assert sorted(events(servers[0])) == list(range(6))


def test_a_busy_or_draining_server_keeps_what_it_cannot_start(serve, database):
    gate = threading.Event()

    def hold() -> bool:
        return gate.wait(30)

    slow = flow("echo", {"id": "hold", "tool": "hold"}, *ECHO["nodes"], **SHAPE)
    served = serve([slow], hook("token") + "server.runs_per_user = 1", tools=[hold], database=database)
    assert [post(served, token(each, **{"Idempotency-Key": str(each)})) for each in (1, 2, 3)] == ["taken"] * 3
    assert post(served, token(2, **{"Idempotency-Key": "2"})) == "repeated"
    served.app.service.is_draining = True
    assert post(served, token(4)) == "taken"
    runs = served.sam.get("/runs").json()
    assert (runs[0]["status"], runs[0]["error"]) == ("waiting", None)
    assert not served.sam.get("/runs?status=failed").json()
    assert post(served, token(5)) == "taken"
    unwanted = served.sam.get("/runs").json()[0]["id"]
    assert served.sam.post(f"/runs/{unwanted}/cancel").json()["status"] == "cancelled"
    served.app.service.runner.delete(unwanted)
    gate.set()
    other = serve([slow], hook("token"), tools=[hold], database=database)
    until(lambda: len(other.sam.get("/runs?status=completed").json()) == 4)
    assert events(other) == [1, 2, 3, 4]


def test_no_user_can_start_or_see_what_a_hook_starts(serve):
    served = serve([ECHO | {"serve": True}, *WORKFLOWS], hook("token"))
    assert [start(client, "echo", event={}).status_code for client in (served.ana, served.sam)] == [404, 404]
    tools = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    listed = served.ana.post("/mcp", json=tools, headers={"Accept": "application/json"})
    assert "double" in listed.text
    assert "echo" not in listed.text + served.ana.get("/workflows").text + served.ana.get("/openapi.json").text
    assert post(served, token({})) == "taken"
    assert served.ana.get("/runs").json() == []

    Path("echo.json").write_text(json.dumps(ECHO | {"name": "renamed"}))
    until(lambda: post(served, token({})) == 503)
    assert start(served.ana, "renamed", event={}).status_code == 404


def test_a_key_leads_to_the_run_that_waits(serve, database):
    served = serve([WAITING], hook("standard", 'key = "data.order"'), database=database)
    run = start(served.ana, "waiting", order="7").json()
    paid = {"data": {"order": 7}}
    early = {"data": {"order": "八"}}
    assert [post(served, standard(each)) for each in ({}, [], {"data": {"order": None}})] == [422] * 3
    sent = [standard(early, "msg_0"), standard(paid), standard(paid)]
    assert [post(served, each) for each in sent] == ["taken", "taken", "repeated"]
    until(lambda: served.ana.get(f"/runs/{run['id']}").json()["outputs"] == {"got": paid})
    assert start(served.ana, "waiting", order="八").json()["outputs"] == {"got": early}
    assert start(served.ana, "waiting", order="7").json()["status"] == "waiting"


@pytest.mark.parametrize(
    ("workflow", "settings", "problem"),
    [
        (ECHO, hook("token", 'workflow = "ecko"'), "no workflow has the id `ecko`; did you mean `echo`?"),
        (ECHO | {"inputs": ["event", "n"]}, hook("token"), "needs the input `n`"),
        (WORKFLOWS[2], hook("token", 'workflow = "bot"'), "is a chat"),
        (WAITING, hook("token", 'key = "data."'), "its `key` is not an expression"),
        (WAITING, hook("token", "key = \"'id'\""), "must read a field"),
        (WAITING, hook("token", 'key = "id"', "inn"), "did you mean `inn`?"),
    ],
)
def test_check_and_serve_refuse_a_hook_that_could_not_work(workflow, settings, problem, capsys):
    write_project([workflow], settings)
    with pytest.raises((SetupError, WorkflowError)) as refusal:
        dsl2graph.create_app(".")
    assert problem in str(refusal.value)
    assert main(["check", f"{workflow['name']}.json"]) == 1
    assert problem in capsys.readouterr().out


@pytest.mark.parametrize(
    ("signature", "secret", "problem"),
    [("github", " ", "HOOK_SECRET, which is not set"), ("token", "short", "at least 16"), ("standard", "a", "base64")],
)
def test_serve_needs_a_fit_secret_but_only_for_the_hooks_of_what_it_serves(monkeypatch, signature, secret, problem):
    monkeypatch.setenv("HOOK_SECRET", secret)
    write_project([ECHO, WORKFLOWS[0]], hook(signature))
    with pytest.raises(SetupError, match=problem):
        dsl2graph.create_app(".")
    assert list(dsl2graph.create_app("double.json").service.catalog.by_id) == ["double"]
