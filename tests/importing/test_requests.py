"""HTTP nodes. Every request is for the test's own server."""

import json
import tomllib
from urllib.parse import parse_qs, urlsplit

import pytest

import dsl2graph
from tests.importing.projects import Project, key, request
from tests.mock_site import serving

AWKWARD = '茶 "x", "admin": true, &a=1#\\ {{ y }}\n'
TEXT = {"text": "text-input"}


@pytest.fixture
def site(monkeypatch):
    with serving() as site:
        site.host = f"127.0.0.1:{site.server_port}"
        site.address = f"http://{site.host}"
        site.suffix = f"_FOR_127_0_0_1_{site.server_port}"
        monkeypatch.setenv("DSL2GRAPH_ALLOWED_HOSTS", site.host)
        yield site


def query(seen):
    return parse_qs(urlsplit(seen.path).query)


def test_a_value_may_be_a_path_and_a_query_as_in_dify(tmp_path, site):
    Project(tmp_path, request(site.address + "/p/{{#start.text#}}"), inputs=TEXT).run(text="a%20b?c=1")
    assert site.seen[0].path == "/p/a%20b?c=1"


def test_lines_of_headers_and_params(tmp_path, site):
    lines = {
        "params": "a: 1\n\na:{{#start.text#}}\nb:x:y",
        "headers": "X-Count : {{#start.count#}}\nHost:other\nX-A:${HOME}",
    }
    send = request(site.address + "/p?q={{#start.text#}}", **lines)
    Project(tmp_path, send, inputs=TEXT | {"count": "number"}).run(text=AWKWARD, count=3)
    assert query(site.seen[0]) == {"q": [AWKWARD], "a": ["1", AWKWARD], "b": ["x:y"]}
    assert (site.seen[0].headers["X-Count"], site.seen[0].headers["X-A"]) == ("3", "${HOME}")


@pytest.mark.parametrize(
    ("body", "text", "sent"),
    [
        ('{"a": "<{{#start.text#}}>", "n": "{{#start.count#}}"}', AWKWARD, {"a": f"<{AWKWARD}>", "n": "3"}),
        ('{"a": {{#start.text#}}, "n": {{#start.count#}}}', AWKWARD, {"a": AWKWARD, "n": 3}),
        ('{"a": [{{#start.text#}}]}', '{"b": 1}', {"a": [{"b": 1}]}),
        ("{{#start.text#}}\n", '{"b": "{{ c }}"}', {"b": "{{ c }}"}),
        (
            '{a: \'it\\\'s "x"\', // why\n "b": [True, -1e2,], "c": "http://h\n\\d{{",}',
            "",
            {"a": 'it\'s "x"', "b": [True, -100], "c": "http://h\n\\d{{"},
        ),
    ],
)
def test_values_in_a_json_body_stay_data(tmp_path, site, body, text, sent):
    send = request(site.address, "post", body=("json", body))
    Project(tmp_path, send, inputs=TEXT | {"count": "number"}).run(text=text, count=3)
    assert json.loads(site.seen[0].body) == sent


def test_other_bodies(tmp_path, site):
    field = {"key": "note", "type": "text", "value": "{{#start.text#}}"}
    file = {"key": "doc", "type": "file", "file": ["start", "doc"]}
    bodies = [("raw-text", "{{#start.text#}}"), ("x-www-form-urlencoded", [field]), ("binary", [file])]
    bodies += [("form-data", [field, file]), ("form-data", [field]), ("none", "left over")]
    nodes = [request(site.address, "put", f"n{number}", body) for number, body in enumerate(bodies)]
    (tmp_path / "a.txt").write_bytes(b"the file")
    Project(tmp_path, *nodes, inputs=TEXT | {"doc": "file"}).run(text=AWKWARD, doc=tmp_path / "a.txt")
    raw, encoded, binary, both, fields, none = site.seen
    assert (raw.method, raw.body.decode()) == ("PUT", AWKWARD)
    assert parse_qs(encoded.body.decode()) == {"note": [AWKWARD]}
    assert (binary.body, none.body) == (b"the file", b"")
    assert b'filename="a.txt"' in both.body and b"the file" in both.body and AWKWARD.encode() in both.body
    assert fields.headers["Content-Type"].startswith("multipart/form-data") and AWKWARD.encode() in fields.body


@pytest.mark.parametrize("status", [200, 404, 503])
def test_any_status_is_an_output_and_the_body_is_text(tmp_path, site, status):
    site.pages["/"] = status, {"Content-Type": "application/json"}, b'{"a":1}'
    project = Project(tmp_path, request(site.address), outputs=["status_code", "body", "files"])
    assert project.run() == {"status_code": status, "body": '{"a":1}', "files": []}
    assert len(site.seen) == 1


def test_a_bad_status_fails_a_node_that_has_retries(tmp_path, site):
    site.pages["/"] = 404, {}, b"gone"
    send = request(site.address, retry_config={"retry_enabled": True, "max_retries": 1, "retry_interval": 1})
    with pytest.raises(dsl2graph.StepError, match="404"):
        Project(tmp_path, send).run()


def test_a_download_is_a_file(tmp_path, site):
    site.pages["/a.pdf"] = 200, {"Content-Type": "application/pdf"}, b"%PDF-1.4 \0"
    outputs = Project(tmp_path, request(site.address + "/a.pdf"), outputs=["body", "files"]).run()
    assert outputs["body"] == "" and len(outputs["files"]) == 1 and "a.pdf" in str(outputs["files"][0])


def test_a_private_host_is_asked_for_and_never_allowed(tmp_path, site, monkeypatch):
    monkeypatch.delenv("DSL2GRAPH_ALLOWED_HOSTS")
    project = Project(tmp_path, request("{{#env.BASE#}}/a"), env=[("BASE", "string", site.address)])
    assert project.needs == [("host", "send")]
    with pytest.raises(dsl2graph.StepError, match="allowed_hosts"):
        project.run()
    assert site.seen == []


def test_keys_move_to_the_settings_and_are_sent(tmp_path, site, monkeypatch):
    send = request(
        site.address + "/p?appkey=inurl123&q=1",
        "post",
        authorization=key("bearer", "{{#env.TOKEN#}}"),
        headers="X-Api-Key: plainword",
        body=("json", '{"password": "opensesame", "q": "tea"}'),
    )
    project = Project(tmp_path, send, env=[("TOKEN", "secret", "")])
    assert not any(secret in project.everything() for secret in ("inurl123", "plainword", "opensesame"))
    for name in ("TOKEN", "APPKEY", "X_API_KEY", "PASSWORD"):
        assert f"\nDIFY_{name}{site.suffix}=\n" in project.read(".env.example")
        monkeypatch.setenv(f"DIFY_{name}{site.suffix}", f"my-{name}")
    project.run()
    seen = site.seen[0]
    assert (seen.headers["Authorization"], seen.headers["X-Api-Key"]) == ("Bearer my-TOKEN", "my-X_API_KEY")
    assert query(seen) == {"q": ["1"], "appkey": ["my-APPKEY"]}
    assert json.loads(seen.body) == {"q": "tea", "password": "my-PASSWORD"}


@pytest.mark.parametrize(
    ("authorization", "header"),
    [
        (key("basic", "ana:pass"), {"Authorization": "Basic ${DIFY_API_KEY_FOR_A__B_EXAMPLE}"}),
        (key("custom", "word", header="X-Auth"), {"X-Auth": "${DIFY_API_KEY_FOR_A__B_EXAMPLE}"}),
        (key("bearer", ""), {"Authorization": "Bearer ${DIFY_API_KEY_FOR_A__B_EXAMPLE}"}),
    ],
)
def test_kinds_of_authorization(tmp_path, authorization, header):
    project = Project(tmp_path, request("https://a-b.example/x", authorization=authorization))
    assert tomllib.loads(project.read("pyproject.toml"))["tool"]["dsl2graph"]["headers"] == {"a-b.example": header}
    assert project.needs == [("key", "send")]


def test_a_token_that_the_run_gives_stays_in_the_step(tmp_path, site):
    Project(tmp_path, request(site.address, authorization=key("bearer", "{{#start.text#}}")), inputs=TEXT).run(text="t")
    assert site.seen[0].headers["Authorization"] == "Bearer t"


def test_an_app_cannot_name_the_users_own_variables(tmp_path, site, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-users-own")
    variables = [("OPENAI_API_KEY", "secret", "")]
    for number, value in enumerate(
        ["{{#env.OPENAI_API_KEY#}}", "[secret OPENAI_API_KEY]", "${OPENAI_API_KEY}[secret A]"]
    ):
        project = Project(tmp_path / str(number), request(site.address, headers=f"X-Note:{value}"), env=variables)
        assert "${OPENAI_API_KEY}" not in project.read("pyproject.toml")
        with pytest.raises(dsl2graph.StepError):
            project.run()
    assert site.seen == []


@pytest.mark.parametrize(
    "send",
    [
        request("{{#start.text#}}", authorization=key("bearer", "{{#env.T#}}")),
        request("https://a.example{{#start.text#}}", params="key:{{#env.T#}}"),
        request("https://a.example/bot{{#env.T#}}/send"),
        request("https://a.example/", "post", body=("json", '{"auth": {"t": "{{#env.T#}}"}}')),
    ],
)
def test_a_key_that_the_settings_cannot_send_is_not_sent(tmp_path, send):
    project = Project(tmp_path, send, inputs=TEXT, env=[("T", "secret", "hunter22")])
    assert sorted(project.needs) == [("key", "send"), ("tool", "send")]
    assert "${" not in project.read("pyproject.toml") and "hunter22" not in project.everything()
    assert project.steps["send"]["tool"] == "send"


def test_a_second_key_for_a_host_does_not_replace_the_first(tmp_path):
    keys = {"a": "first", "b": "first", "c": "second"}
    nodes = [request("https://a.example/", id=id, authorization=key("bearer", value)) for id, value in keys.items()]
    assert [step["tool"] for step in Project(tmp_path, *nodes).steps.values()] == ["http.get", "http.get", "c"]


@pytest.mark.parametrize("url", ["https://example.com/a b", "https://ana@example.com/send"])
def test_a_key_for_a_url_that_the_settings_refuse_leaves_them_valid(tmp_path, url):
    project = Project(tmp_path, request(url, "post", body=("json", '{"token": "abcd1234abcd1234"}')))
    assert ("tool", "send") in project.needs
