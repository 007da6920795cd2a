"""The settings `params`, `fields` and `oauth`, against stand-ins on loopback."""

import base64
import email
import html
import json
import logging
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import parse_qs, quote, quote_plus, urlsplit

import pytest

import dsl2graph
from dsl2graph.apps.cli import main
from dsl2graph.core.concurrency import run_sync
from dsl2graph.errors import CallError, SetupError, StepError
from dsl2graph.tools.builtin import oauth
from dsl2graph.tools.secrets import Secrets

pytestmark = pytest.mark.usefixtures("looked_up")

KEY = "7c1e94d0/b a+5="
ALLOWED = 'allowed_hosts = ["shop.test", "other.test", "login.test"]\n'
PARAMS = ALLOWED + 'params."shop.test" = {key = "${KEY}", v = "2"}\n'
JSON = {"Content-Type": "application/json"}
FEISHU = "/open-apis/auth/v3/tenant_access_token/internal"
TOKEN_PATHS = {
    "feishu": FEISHU,
    "wecom": "/cgi-bin/gettoken",
    "dingtalk": "/v1.0/oauth2/accessToken",
    "old dingtalk": "/oapi.dingtalk.com/gettoken",
}
REFUSALS = {
    "feishu": (400, {"code": 99991663, "msg": "Invalid access token"}),
    "wecom": (200, {"errcode": 42001, "errmsg": "access_token expired"}),
    "dingtalk": (400, {"code": "InvalidAuthentication", "message": "不合法的access_token"}),
    "old dingtalk": (200, {"errcode": 88, "sub_code": "40014", "sub_msg": "不合法的access_token"}),
}


@pytest.fixture(autouse=True)
def environment(monkeypatch, caplog):
    """Sets the key, and fails any test that logs it or a token."""
    monkeypatch.setenv("KEY", KEY)
    monkeypatch.setattr(oauth, "_keepers", {})
    caplog.set_level(logging.DEBUG)
    yield
    logged = "\n".join(record.getMessage() for record in caplog.get_records("call"))
    assert KEY[:8] not in logged and "t-issued" not in logged


def query(seen):
    return parse_qs(urlsplit(seen.path).query)


def failure(tools, name, **arguments):
    with pytest.raises(CallError) as caught:
        run_sync(tools.get(name).call(arguments))
    return caught.value


def test_params_follow_redirects_only_on_their_host(tools_with, site):
    copied = f"?q=%FF&key={quote_plus(KEY)}"
    site.pages["/"] = 302, {"Location": f"/moved{copied}"}, b""
    site.pages["/moved"] = 302, {"Location": site.url(f"/end{copied}", "other.test")}, b""
    assert tools_with(PARAMS).call("http.get", {"url": site.url("/?q=%FF")}).ok
    ours = f"?q=%FF&key={quote(KEY, safe='')}&v=2"
    assert [seen.path for seen in site.seen] == [f"/{ours}", f"/moved{ours}", "/end?q=%FF"]


def test_a_redirect_that_wraps_the_key_for_another_host_is_refused(tools_with, site):
    site.pages["/"] = 302, {"Location": site.url(f"/in?next={quote(f'/?key={quote(KEY)}')}", "other.test")}, b""
    assert "would take the project's param `key`" in str(failure(tools_with(PARAMS), "http.get", url=site.url()))
    assert len(site.seen) == 1


def test_a_link_to_the_next_page_hides_the_key_and_still_works(tools_with, site):
    tools = tools_with(PARAMS)
    site.pages["/"] = 200, JSON, json.dumps(site.url(f"/two?v=2&key={quote_plus(KEY)}")).encode()
    link = tools.call("http.get", {"url": site.url()}).data["body"]
    assert link.endswith("key=[hidden]") and tools.call("http.get", {"url": link}).ok
    assert query(site.seen[1]) == {"key": [KEY], "v": ["2"]}


def test_a_value_is_hidden_however_it_is_escaped():
    escapes = [str, quote, quote_plus, html.escape, lambda text: quote(quote(text, safe=""))]
    escapes += [lambda text: json.dumps(text)[1:-1].replace("/", "\\/")]
    chance = random.Random(1)
    for _ in range(100):
        value = "".join(["k", *chance.choices("aZ9/+= %&\\\"'<密~", k=12), "k"])
        secrets = Secrets()
        secrets.remember(value)
        assert {secrets.hide(f"({escape(value)})") for escape in escapes} == {"([hidden])"}


@pytest.fixture
def with_fields(tools_with, site):
    return tools_with(ALLOWED + f'fields."{site.url("/send")}".secret = "${{KEY}}"')


def test_fields_join_json_or_a_form(with_fields, site):
    for body in ({"json": {"say": "茶"}}, {}, {"form": {"say": "茶"}}, {"body": '{"n": 1.10}', "headers": JSON}):
        assert with_fields.call("http.request", {"method": "POST", "url": site.url("/send?a=1"), **body}).ok
    as_json, alone, as_form, as_text = site.seen
    assert json.loads(as_json.body) == {"say": "茶", "secret": KEY}
    assert (json.loads(alone.body), alone.headers["Content-Type"]) == ({"secret": KEY}, "application/json")
    assert parse_qs(as_form.body.decode()) == {"say": ["茶"], "secret": [KEY]}
    assert json.loads(as_text.body, parse_float=str) == {"n": "1.10", "secret": KEY}


@pytest.mark.parametrize(("path", "host"), [("/send/more", "shop.test"), ("/send", "other.test")])
def test_fields_go_to_their_url_alone(path, host, with_fields, site):
    site.pages["/send"] = 307, {"Location": site.url(path, host)}, b""
    with_fields.call("http.post", {"url": site.url("/send"), "json": {"n": 1}})
    assert [json.loads(seen.body) for seen in site.seen[:2]] == [{"n": 1, "secret": KEY}, {"n": 1}]


def test_fields_join_an_upload(with_fields, site, save):
    save("a.txt", "tea")
    upload = {"method": "POST", "url": site.url("/send"), "files": {"doc": "a.txt"}}
    site.pages["/send"] = 307, {"Location": "/other"}, b""
    assert with_fields.call("http.request", upload | {"form": {"n": 1}}).ok

    def parts(seen):
        form = email.message_from_bytes(f"Content-Type: {seen.headers['Content-Type']}\r\n\r\n".encode() + seen.body)
        assert not form.defects
        return {each.get_param("name", header="content-disposition"): each.get_payload() for each in form.get_payload()}

    assert list(map(parts, site.seen)) == [{"secret": KEY, "n": "1", "doc": "tea"}, {"n": "1", "doc": "tea"}]
    assert "field `secret`" in with_fields.call("http.request", upload | {"form": {"secret": "mine"}}).error


def test_an_upload_is_sent_whole_again_with_a_new_token(service, site, save):
    save("a.txt", "tea")
    service.post()
    service.valid.clear()
    assert service.tools.call("http.request", {"method": "PUT", "url": site.url("/api"), "body_file": "a.txt"}).ok
    assert service.done == [b"0", b"tea"]


def test_a_body_that_cannot_take_fields_is_not_sent(with_fields, site):
    assert "only to a JSON object" in str(failure(with_fields, "http.post", url=site.url("/send"), json=[1]))
    assert not site.seen


@pytest.mark.parametrize(
    ("path", "given", "named"),
    [
        ("/", {"headers": {"x-KEY": "mine"}}, "header `x-key`"),
        ("/", {"headers": {"Authorization": "mine"}}, "header `authorization`"),
        ("/", {"params": {"key": "mine"}}, "param `key`"),
        ("/?v=3", {}, "param `v`"),
        ("/", {"json": {"secret": "mine"}}, "field `secret`"),
        ("/", {"form": {"secret": ""}}, "field `secret`"),
    ],
)
def test_a_name_that_both_the_step_and_the_settings_give_is_an_error(path, given, named, tools_with, site):
    more = f'headers."shop.test".X-Key = "${{KEY}}"\nfields."{site.url()}".secret = "${{KEY}}"\n'
    error = failure(tools_with(PARAMS + more + login(site)), "http.request", method="PUT", url=site.url(path), **given)
    assert named in str(error) and error.outcome == "refused" and not site.seen


def test_headers_and_oauth_cannot_both_sign_in(tools_with, site):
    tools = tools_with(ALLOWED + 'headers."shop.test".Authorization = "${KEY}"\n' + login(site))
    assert "both `headers` and `oauth`" in str(failure(tools, "http.get", url=site.url())) and not site.seen


def login(site, path="/token"):
    url = site.url(path, "login.test")
    return f'oauth."shop.test" = {{token_url = "{url}", client_id = "app", client_secret = "${{KEY}}", scope = "a b"}}'


@pytest.mark.parametrize("setting", ["params", "fields", "oauth"])
def test_nothing_secret_is_sent_in_the_clear(setting, tools_with, site):
    lines = {
        "params": 'allowed_hosts = ["*.test"]\nparams."shop.test".key = "${KEY}"',
        "fields": f'allowed_hosts = ["*.test"]\nfields."{site.url()}".key = "${{KEY}}"',
        "oauth": f'allowed_hosts = ["*.test", "shop.test"]\n{login(site)}',
    }
    assert "only over https" in str(failure(tools_with(lines[setting]), "http.post", url=site.url()))
    assert not site.seen


class Service:
    """A site's pages: an API that wants a token, with RFC 6749's way to get one, or one of its own."""

    def __init__(self, site, way):
        self.way = way
        self.issued = 0
        self.valid = set()
        self.done = []
        self.pages = {}
        self.path = TOKEN_PATHS.get(way, "/token")
        self._current = threading.local()
        current = self._current

        class Seen(list):
            def append(self, seen):
                current.seen = seen
                super().append(seen)

        site.seen = Seen()
        site.pages = self

    def get(self, path, _):
        seen = self._current.seen
        if path in self.pages:
            return self.pages[path]
        status, body = self.token(seen) if path == self.path else self.api(seen)
        return status, JSON, json.dumps(body).encode()

    def token(self, seen):
        if self.way in ("wecom", "old dingtalk"):
            names = ("corpid", "corpsecret") if self.way == "wecom" else ("appkey", "appsecret")
            if (seen.method, query(seen)) != ("GET", {names[0]: ["app"], names[1]: [KEY]}):
                return 200, {"errcode": 40001, "errmsg": f"invalid_client at {seen.path}"}
            return 200, {"errcode": 0, "errmsg": "ok", "access_token": self.issue(), "expires_in": 7200}
        assert seen.method == "POST"
        if self.way == "dingtalk":
            if json.loads(seen.body) != {"appKey": "app", "appSecret": KEY}:
                return 400, {"code": "invalidClientIdOrSecret", "message": "invalid_client"}
            return 200, {"accessToken": self.issue(), "expireIn": 7200}
        if self.way == "feishu":
            is_json = seen.headers["Content-Type"] == "application/json; charset=utf-8"
            if not is_json or json.loads(seen.body) != {"app_id": "app", "app_secret": KEY}:
                return 200, {"code": 10003, "msg": "invalid param"}
            return 200, {"code": 0, "msg": "ok", "tenant_access_token": self.issue(), "expire": 7200}
        form = {"grant_type": ["client_credentials"], "scope": ["a b"]}
        header = "Basic " + base64.b64encode(f"app:{quote_plus(KEY)}".encode()).decode()
        if self.way == "body":
            form |= {"client_id": ["app"], "client_secret": [KEY]}
            header = None
        if (parse_qs(seen.body.decode()), seen.headers["Authorization"]) != (form, header):
            return 401, {"error": "invalid_client", "error_description": seen.body.decode()}
        return 200, {"access_token": self.issue(), "token_type": "bearer", "expires_in": "7200"}

    def issue(self):
        self.issued += 1
        self.valid.add(f"Bearer t-issued{self.issued}")
        return f"t-issued{self.issued}"

    def api(self, seen):
        if self.login_in(seen) not in self.valid:
            return REFUSALS.get(self.way, (401, {}))
        self.done.append(seen.body)
        return 200, {"code": 0, "you": self.login_in(seen)}

    def login_in(self, seen):
        if self.way in ("wecom", "old dingtalk"):
            return "Bearer " + ",".join(query(seen).get("access_token", []))
        if self.way == "dingtalk":
            return f"Bearer {seen.headers['x-acs-dingtalk-access-token']}"
        return seen.headers["Authorization"]


@pytest.fixture(params=["basic", "body", *TOKEN_PATHS])
def service(request, site, tools_with):
    service = Service(site, request.param)
    service.tools = tools_with(ALLOWED + login(site, service.path))
    service.post = lambda n=0: service.tools.call("http.post", {"url": site.url("/api"), "json": n})
    return service


def test_many_calls_share_a_token_and_its_renewal_and_each_acts_once(service):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(service.post, range(12)))
        assert service.issued == 1
        service.valid.clear()
        results += pool.map(service.post, range(12, 24))
    assert service.issued == 2 and sorted(map(int, service.done)) == list(range(24))
    assert {result.data["body"]["you"] for result in results} == {"Bearer [hidden]"}


def test_a_login_does_not_take_the_key_of_the_write(service, site):
    service.pages[service.path] = 400, {}, b""
    nodes = [{"id": "a", "tool": "http.post", "params": {"url": site.url("/api")}}]
    with pytest.raises(StepError):
        dsl2graph.compile({"name": "t", "nodes": nodes}).invoke({})
    assert {seen.headers["Idempotency-Key"] for seen in site.seen} == {None}


def test_a_token_is_renewed_just_before_it_expires(service, monkeypatch):
    for later, issued in [(0, 1), (7000, 1), (7190, 2)]:
        monkeypatch.setattr(oauth, "time", SimpleNamespace(time=lambda later=later: time.time() + later))
        assert service.post().ok and service.issued == issued


def test_a_new_token_that_is_refused_too_ends_the_call(service, site):
    service.pages["/api"] = 401, {}, b""
    assert "401" in service.post().error and service.issued == 2


@pytest.mark.parametrize("status", [401, 429])
def test_a_write_is_not_repeated_when_its_result_is_refused(status, service, site):
    service.pages = {"/api": (303, {"Location": "/result"}, b""), "/result": (status, {}, b"")}
    error = failure(service.tools, "http.post", url=site.url("/api"))
    assert (error.retry, error.outcome) == ("never", "failed")
    assert [urlsplit(seen.path).path for seen in site.seen].count("/api") == 1


def test_a_token_and_a_login_follow_no_redirect_to_another_host(service, site):
    copied = "?access_token=t-issued1" if service.way in ("wecom", "old dingtalk") else ""
    service.pages["/api"] = 307, {"Location": site.url(f"/away{copied}", "other.test")}, b""
    service.post()
    assert (site.seen[-1].path, service.issued) == ("/away", 1) and "t-issued" not in str(site.seen[-1].headers)
    oauth._keepers.clear()
    service.pages[service.path] = 307, {"Location": site.url("/away", "other.test")}, b""
    assert "answered 307" in service.post().error and urlsplit(site.seen[-1].path).path == service.path


def test_a_step_can_sign_in_by_itself_with_fields(site, tools_with):
    service = Service(site, "feishu")
    tools_with(ALLOWED + f'fields."{site.url(FEISHU)}" = {{app_secret = "${{KEY}}"}}')
    kind = {"Content-Type": "application/json; charset=utf-8"}
    sign_in = {"url": site.url(FEISHU), "json": {"app_id": "app"}, "headers": kind}
    bearer = {"Authorization": "Bearer {{ steps.login.output.body.tenant_access_token }}"}
    nodes = [
        {"id": "login", "tool": "http.post", "params": sign_in, "read_only": True},
        {"id": "send", "tool": "http.post", "params": {"url": site.url("/api"), "json": 1, "headers": bearer}},
    ]
    dsl2graph.compile({"name": "t", "nodes": nodes}).invoke({})
    assert service.done == [b"1"]


def test_only_oauth_gives_a_token_that_goes_in_the_query(site, tools_with):
    settings = ALLOWED + login(site, TOKEN_PATHS["wecom"])
    assert "param `access_token`" in str(failure(tools_with(settings), "http.get", url=site.url("/?access_token=a")))
    tools = tools_with(settings + '\nparams."shop.test".access_token = "${KEY}"')
    assert "both `params` and `oauth`" in str(failure(tools, "http.get", url=site.url())) and not site.seen


def test_a_failed_login_says_why_and_that_nothing_was_done(service, site, monkeypatch):
    monkeypatch.setenv("KEY", "wrong/secret")
    error = failure(service.tools, "http.post", url=site.url("/api"))
    assert ("10003 invalid param" if service.way == "feishu" else "invalid_client") in str(error)
    assert "wrong" not in str(error) and (error.retry, error.outcome) == ("never", "refused")
    service.pages[service.path] = 503, {"Retry-After": "3"}, b""
    error = failure(service.tools, "http.post", url=site.url("/api"))
    assert (error.retry, error.wait, error.outcome) == ("always", 3, "refused")


def test_a_stored_run_holds_neither_the_secret_nor_the_token(service, site, save, workspace, capsys):
    save("flow.yaml", f"name: flow\nnodes: [{{id: a, tool: http.post, params: {{url: '{site.url('/api')}'}}}}]")
    assert not main(["run", "flow.yaml"])
    stored = b"".join(file.read_bytes() for file in (workspace / ".dsl2graph").rglob("*") if file.is_file())
    everything = stored + "".join(capsys.readouterr()).encode()
    assert b"Bearer [hidden]" in stored and b"t-issued" not in everything and KEY[:8].encode() not in everything


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('params."a.test".key = "written"', "must be read from the environment"),
        ('params.a.test.key = "${KEY}"', r'in quotes, as in \[tool.dsl2graph.params."'),
        ('fields."a.test".key = "${KEY}"', "must be a URL in quotes"),
        ('oauth."a.test" = {token_url = "https://a.test", client_id = "a", client_secret = "b"}', "the environment"),
        ('oauth."a.test" = {token_url = "a.test", client_id = "a", client_secret = "${KEY}"}', "token_url` must start"),
    ],
)
def test_mistakes_in_the_settings(line, message, tools_with):
    with pytest.raises(SetupError, match=message):
        tools_with(line)


@pytest.mark.parametrize(
    ("step", "severities"),
    [
        ({"tool": "http.get", "params": {"url": "https://a.test", "headers": {"A": "Bearer ${T}"}}}, ["error"]),
        ({"tool": "http.post", "params": {"url": "https://a.test", "json": {"a": ["${APP_ID}"]}}}, ["warning"]),
        ({"prompt": "Sign in with ${API_KEY}"}, ["warning"]),
        ({"prompt": "What does ${HOME} mean?"}, []),
        ({"tool": "file.write", "params": {"path": "a.sh", "content": "set -e\nlogin ${API_KEY}"}}, []),
        ({"tool": "http.get", "params": {"url": "https://a.test/{{ '${T}' }}"}}, []),
    ],
)
def test_the_checker_finds_a_variable_that_only_settings_could_read(step, severities, workspace):
    problems = dsl2graph.check({"name": "t", "nodes": [{"id": "a", **step}]})
    assert [(each.severity, each.code) for each in problems] == [(each, "environment-variable") for each in severities]


@pytest.mark.parametrize(
    "answer", [{"tenant_access_token": "t-issued+/12345"}, {"data": {"authToken": "t-issued+/12345"}}]
)
def test_a_token_that_a_step_fetches_is_used_after_a_pause_and_stored_only_sealed(with_fields, site, workspace, answer):
    site.pages["/send"] = 200, JSON, json.dumps(answer).encode()
    site.pages["/api"] = 200, JSON, json.dumps({"seen": "t-issued+/12345"}).encode()
    login = {"url": site.url("/send"), "json": {}}
    path = "data.authToken" if "data" in answer else "tenant_access_token"
    token = f"{{{{ steps.login.output.body.{path} }}}}"
    call = {"url": f"{site.url('/api')}?t={token}", "headers": {"Authorization": f"Bearer {token}"}}
    steps = [
        {"id": "login", "tool": "http.post", "read_only": True, "params": login},
        {"id": "ask", "type": "human", "prompt": "Go on?"},
        {"id": "call", "tool": "http.get", "params": call},
    ]
    waiting = dsl2graph.Runner().start({"name": "w", "nodes": steps})
    run = dsl2graph.Runner().resume(waiting.id, "yes")
    assert site.seen[1].headers["Authorization"] == "Bearer t-issued+/12345" and query(site.seen[1]) == {
        "t": ["t-issued+/12345"]
    }
    assert run.status == "completed" and "t-issued" not in repr(run.history)
    assert not any(b"t-issued" in each.read_bytes() for each in workspace.glob(".dsl2graph/runs.db*") if each.is_file())


def test_a_short_value_from_the_environment_spoils_no_sealed_token(tools_with, site, monkeypatch):
    monkeypatch.setenv("LANGUAGE", "le")
    tools = tools_with(ALLOWED + 'params."shop.test" = {key = "${KEY}", lang = "${LANGUAGE}"}')
    site.pages["/"] = 200, JSON, b'{"access_token": "t-issued-12345"}'
    sealed = tools.call("http.get", {"url": site.url()}).data["body"]["access_token"]
    tools.call("http.get", {"url": site.url(), "headers": {"X-Token": sealed}})
    assert site.seen[1].headers["X-Token"] == "t-issued-12345"


def test_a_sealed_token_needs_the_secret_that_fetched_it(with_fields, site, monkeypatch):
    site.pages["/send"] = (
        200,
        JSON,
        json.dumps({"access_token": "t-issued-12345", "next_token": "page-number-2"}).encode(),
    )
    body = with_fields.call("http.post", {"url": site.url("/send")}).data["body"]
    assert body["next_token"] == "page-number-2"
    monkeypatch.setenv("KEY", "another")
    refused = failure(with_fields, "http.get", url=site.url(), params={"t": body["access_token"]})
    assert "another value of KEY" in str(refused) and len(site.seen) == 1


@pytest.mark.parametrize(
    ("headers", "answer"),
    [
        (JSON, b'{"data": [{"token": "t-issued-12345"}]}'),
        (JSON | {"Content-Disposition": "attachment"}, b'{"user_token": "t-issued-12345"}'),
        ({"Content-Type": "text/plain"}, b"access_token=t-issued-12345&scope=all"),
    ],
)
def test_a_login_of_any_form_is_sealed(tools_with, site, headers, answer):
    site.pages["/login"] = 200, headers, answer
    output = tools_with(PARAMS).call("http.get", {"url": site.url("/login")}).data
    assert "t-issued" not in str(output) and "sealed~KEY~" in str(output) and "file" not in output


def test_a_sealed_token_stays_sealed_and_usable_wherever_it_comes_back(with_fields, site):
    long = "t-issued-" + "a1" * 200
    site.pages["/send"] = 200, JSON, json.dumps({"refresh_token": long, "token": "an-orders-own-token"}).encode()
    first = with_fields.call("http.post", {"url": site.url("/send")}).data["body"]
    sealed = first["refresh_token"]
    site.pages["/renew"] = 200, JSON, json.dumps({"refresh_token": long, "access_token": "t-issued-12345"}).encode()
    second = with_fields.call("http.post", {"url": site.url("/renew"), "form": {"t": sealed}}).data["body"]
    assert first["token"] == "an-orders-own-token" and second["refresh_token"] == sealed
    site.pages[f"/{long}"] = 404, {}, b""
    assert "t-issued" not in f"{second} {failure(with_fields, 'http.get', url=site.url(f'/{sealed}'))}"
    assert with_fields.call("http.get", {"url": site.url("/renew"), "params": {"q": "sealed~with~wax~"}}).ok


OPAQUE = "9f8Zk2Lq7Xw4Vb1Nc6Md3Hs0"
AS_JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    "page",
    [
        (200, AS_JSON, json.dumps({"data": OPAQUE, "userId": "u1234567890abcdefghijk"}).encode()),
        (200, AS_JSON, json.dumps({"result": [{"sessionId": f"Bearer {OPAQUE}"}]}).encode()),
        (200, AS_JSON, json.dumps({"cookies": [{"value": OPAQUE}, {"value": "en"}]}).encode()),
        (200, AS_JSON, json.dumps({"id": OPAQUE, "ttl": 3600}).encode()),
        (200, {"Content-Type": "text/plain"}, OPAQUE.encode()),
        (200, {"Authorization": f"Bearer {OPAQUE}"}, b""),
        (200, {"X-Subject-Token": OPAQUE}, b""),
    ],
)
def test_what_a_login_gives_is_sealed_under_any_name(tools_with, site, page):
    tools = tools_with(ALLOWED + 'params."shop.test".key = "${KEY}"')
    site.pages = dict.fromkeys(["/api/login", "/authors"], page)
    output = str(tools.call("http.get", {"url": site.url("/api/login")}).data)
    assert OPAQUE not in output and output.count("sealed~KEY~") == 1
    assert (OPAQUE in str(tools.call("http.get", {"url": site.url("/authors")}).data)) == bool(page[2])


ID = "3fa85f64-5717-4562-b3fc-2c963f66afa6"
USER = {"id": ID, "sub": ID, "roles": ["reports.v2.export.monthly"], "avatar": "/uploads/2024/05/avatar_123.png"}


@pytest.mark.parametrize(
    ("secret", "plain"),
    [
        ({"token": "t-issued-12345", "refresh": OPAQUE, "session_key": f"k{OPAQUE}"}, {"user": USER}),
        ({"data": OPAQUE}, {"user": USER}),
        ({"tokenId": OPAQUE}, {"user": USER}),
        ({"pass": OPAQUE}, {"message": f"Your request is {ID}", "devices": [{"serial": ID}, {"serial": ID}]}),
    ],
)
def test_the_rest_of_a_logins_answer_stays_usable(tools_with, site, secret, plain):
    site.pages["/login"] = 200, AS_JSON, json.dumps(secret | plain).encode()
    body = tools_with(PARAMS).call("http.get", {"url": site.url("/login")}).data["body"]
    assert all(body.pop(name).startswith("sealed~") for name in secret) and body == plain
