"""Every request here is for a server on loopback. Its names come from a stubbed resolver."""

import gzip
import json
import ssl
import zlib
from urllib.parse import parse_qs

import pytest
import trustme

import dsl2graph
from dsl2graph.core.concurrency import run_sync
from dsl2graph.errors import CallError
from dsl2graph.tools.builtin import bodies, hosts, http, transport
from tests.mock_site import serving

pytestmark = pytest.mark.usefixtures("looked_up")

TOKEN = "token/9d41c7e2"
SETTINGS = """
    allowed_hosts = ["shop.test", "other.test"]
    headers."shop.test" = {Authorization = "Bearer ${SHOP_TOKEN}", Api-Version = "2"}
"""


@pytest.fixture
def tools(tools_with, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    return tools_with(SETTINGS)


def get(tools, url, **more):
    return tools.call("http.get", {"url": url, **more})


def failure(tools, name, url):
    with pytest.raises(CallError) as caught:
        run_sync(tools.get(name).call({"url": url}))
    return caught.value


def test_a_decimal_that_a_number_would_round_stays_text(tools, site):
    numbers = b"[1.123456789012345678, 0.10000000000000001, 9.300000000000001]"
    site.pages["/"] = 200, {"Content-Type": "application/json"}, numbers
    assert get(tools, site.url()).data["body"] == ["1.123456789012345678", 0.1, 9.3]
    parsing = {"name": "t", "nodes": [{"id": "a", "value": "{{ '[12345678901234567.89, 2.5]' | from_json }}"}]}
    assert dsl2graph.compile(parsing).invoke({})["result"] == ["12345678901234567.89", 2.5]


def test_get_gives_status_headers_and_data(tools, site, call):
    headers = {"Content-Type": "application/json", "Content-Encoding": "gzip", "Set-Cookie": "session=1"}
    site.pages["/"] = 200, headers, gzip.compress('{"名": 1}'.encode())
    answer = call(tools, "call", "http.get", {"url": site.url()}).data
    assert (answer["status"], answer["body"]) == (200, {"名": 1})
    assert answer["headers"]["content-type"] == "application/json" and "set-cookie" not in answer["headers"]
    assert site.seen[0].headers["Host"] == f"shop.test:{site.server_port}"


@pytest.mark.parametrize(
    ("kind", "content", "body"),
    [
        ("text/html; charset=gbk", "你好".encode("gbk"), "你好"),
        ("text/html; charset=GB2312", "镕€".encode("gb18030"), "镕€"),
        ("text/html", '<meta charset="gbk">你好'.encode("gbk"), '<meta charset="gbk">你好'),
        ("text/html; charset=utf-8", "<meta charset=gbk>你好".encode(), "<meta charset=gbk>你好"),
        ("text/plain", "<meta charset=gbk>你好".encode(), "<meta charset=gbk>你好"),
        ("text/plain; charset=hex", b"hi", "hi"),
        ("text/plain", b"[1]", "[1]"),
        ("text/plain; charset=nonsense", b"hi", "hi"),
        ("application/problem+json", b"\xef\xbb\xbf[1]", [1]),
        ("application/json", b"", ""),
    ],
)
def test_bodies(kind, content, body, tools, site):
    site.pages["/"] = 200, {"Content-Type": kind}, content
    assert get(tools, site.url()).data["body"] == body


def test_values_are_sent_as_data(tools, site):
    params = {"q": "茶 & a=b#c", "tag": ["x", 2], "exact": True, "skip": None}
    arguments = {"url": site.url("/?page=1"), "params": params, "headers": {"X-Count": 3}, "json": {"say": '"hi"'}}
    assert tools.call("http.post", arguments).ok
    (seen,) = site.seen
    assert parse_qs(seen.path[2:]) == {"page": ["1"], "q": ["茶 & a=b#c"], "tag": ["x", "2"], "exact": ["true"]}
    assert (seen.headers["X-Count"], json.loads(seen.body)) == ("3", {"say": '"hi"'})


@pytest.mark.parametrize("headers", [{"X-Note": "a\r\nX-Admin: 1"}, {"Host": "other.test"}, {"a b": "c"}])
def test_a_header_cannot_change_the_request(headers, tools, site):
    assert "header" in get(tools, site.url(), headers=headers).error and not site.seen


@pytest.mark.parametrize(
    ("name", "status", "retry"),
    [
        *[("http.get", status, "never") for status in (400, 401, 404)],
        *[("http.get", status, "always") for status in (408, 429, 500, 503)],
        ("http.post", 429, "always"),
        ("http.post", 500, "if asked"),
    ],
)
def test_which_statuses_are_tried_again(name, status, retry, tools, site):
    site.pages["/"] = status, {"Retry-After": "7"}, b"no luck"
    error = failure(tools, name, site.url("/?key=private"))
    assert (error.retry, error.wait) == (retry, 0 if retry == "never" else 7)
    assert f"failed: {status} " in str(error) and "no luck" in str(error) and "private" not in str(error)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "inside.test", "shop.test@inside.test", "a.shop.test"])
def test_a_private_address_is_refused_unless_its_host_is_allowed(host, tools, site):
    assert "to `allowed_hosts`" in get(tools, site.url(host=host)).error and not site.seen


def test_a_host_can_be_allowed_on_one_port(tools_with, site):
    with serving() as neighbour:
        tools = tools_with(f'allowed_hosts = ["127.0.0.1:{site.server_port}"]')
        assert get(tools, site.url(host="127.0.0.1")).ok
        assert not get(tools, neighbour.url(host="127.0.0.1")).ok and not neighbour.seen


def test_a_redirect_is_checked_too(tools, site):
    site.pages["/"] = 302, {"Location": site.url("/admin", "inside.test")}, b""
    assert "private address" in get(tools, site.url()).error
    assert [seen.path for seen in site.seen] == ["/"]


def test_the_address_that_was_checked_is_the_one_dialled(tools, site, looked_up):
    assert get(tools, site.url()).ok
    assert looked_up == ["shop.test", "127.0.0.1"]


def test_headers_go_only_to_the_host_that_they_are_for(tools, site):
    site.pages["/"] = 302, {"Location": "/moved"}, b""
    site.pages["/moved"] = 307, {"Location": site.url("/end", "other.test")}, b""
    assert get(tools, site.url(), headers={"X-Mine": "1"}).data["body"] == "fine"
    sent = [[seen.headers[name] for name in ("Authorization", "Api-Version", "X-Mine")] for seen in site.seen]
    assert sent == [[f"Bearer {TOKEN}", "2", "1"], [f"Bearer {TOKEN}", "2", "1"], [None, None, None]]


@pytest.mark.parametrize("status", [200, 401])
def test_a_token_that_the_server_repeats_is_hidden(status, tools, site):
    site.pages["/"] = status, {"X-Echo": TOKEN, "Content-Type": "application/json"}, json.dumps([TOKEN]).encode()
    shown = str(get(tools, site.url()))
    assert "[hidden]" in shown and TOKEN not in shown


def test_a_missing_variable_is_named(tools, site, monkeypatch):
    monkeypatch.delenv("SHOP_TOKEN")
    assert "needs the environment variable SHOP_TOKEN" in get(tools, site.url()).error and not site.seen


def test_a_token_is_not_sent_in_the_clear_to_a_public_host(tools_with, site, monkeypatch):
    monkeypatch.setattr(hosts, "is_public", lambda address: True)
    tools = tools_with(f'headers."shop.test:{site.server_port}".Authorization = "${{PATH}}"')
    assert "only over https" in get(tools, site.url()).error and not site.seen


def test_https_checks_the_certificate_against_the_name(tools, monkeypatch):
    authority, ours, theirs = trustme.CA(), ssl.create_default_context(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.configure_trust(ours)
    authority.issue_cert("shop.test").configure_cert(theirs)
    monkeypatch.setattr(transport, "tls_context", lambda: ours)
    with serving(theirs) as site:
        assert get(tools, site.url()).data["body"] == "fine"
        assert "CERTIFICATE_VERIFY_FAILED" in get(tools, site.url(host="other.test")).error


@pytest.mark.parametrize(
    ("page", "message"),
    [
        ((200, {}, b"x" * 2000), "larger than the limit"),
        ((200, {"Content-Encoding": "gzip"}, gzip.compress(b"x" * 2000)), "larger than the limit"),
        ((200, {"Content-Encoding": "gzip, gzip"}, b""), "compressed in a way"),
        ((200, {"Content-Type": "text/plain"}, b"caf\xe9"), "not UTF-8"),
        ((200, {"Content-Length": 9}, b"short"), "without sending complete message body"),
        ((302, {"Location": "/"}, b""), "more than 10 redirects"),
        ((429, {"Retry-After": "3600"}, b""), "asks to wait 3600s"),
    ],
)
def test_a_server_that_misbehaves(page, message, tools, site, monkeypatch):
    monkeypatch.setattr(bodies, "TEXT_BYTES", 1000)
    site.pages["/"] = page
    assert message in get(tools, site.url()).error


def test_a_write_that_outlasts_the_tools_own_limit_takes_on_timeout(tools, site, monkeypatch):
    monkeypatch.setattr(http, "SECONDS", 0.2)
    site.pages["/"] = None, {}, b""
    arms = {"on_timeout": {"id": "late", "value": "late"}, "on_error": {"id": "undo", "value": "undo"}}
    workflow = {"name": "t", "nodes": [{"id": "pay", "tool": "http.post", "params": {"url": site.url()}, **arms}]}
    assert dsl2graph.compile(workflow).invoke({})["result"] == "late"


@pytest.mark.parametrize(("name", "retry"), [("http.get", "if asked"), ("http.post", "never")])
def test_a_silent_server_times_out_and_a_post_is_not_repeated(name, retry, tools, site, monkeypatch):
    monkeypatch.setattr(http, "SECONDS", 0.2)
    site.pages["/"] = None, {}, b""
    error = failure(tools, name, site.url())
    assert "no whole answer within" in str(error) and error.retry == retry


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("shop.test/page", "must be http:// or https://"),
        ("file:///notes.txt", "must be http:// or https://"),
        ("http://shop.test:port/", "Invalid port"),
        ("http://shop.test:-1/", "must be http:// or https://"),
        ("http://unknown.test/", "cannot connect"),
    ],
)
def test_a_bad_url_is_named(url, message, tools):
    assert message in get(tools, url).error


@pytest.mark.parametrize(
    ("status", "location", "is_sent_again"),
    [
        (301, "/new", True),
        (302, "/orders/", True),
        (308, "/new", True),
        (302, "/thanks", False),
        (303, "/orders/", False),
    ],
)
def test_a_post_follows_a_page_that_has_moved(tools, site, status, location, is_sent_again):
    site.pages["/orders"] = status, {"Location": location}, b""
    assert tools.call("http.post", {"url": site.url("/orders"), "json": {"order": 1}}).ok
    first, second = site.seen
    assert (second.path, second.body) == (location, first.body if is_sent_again else b"")
    assert not is_sent_again or second.headers["Content-Type"] == "application/json"


def test_a_post_survives_several_kinds_of_redirect(tools, site):
    site.pages["/"] = 308, {"Location": "/old"}, b""
    site.pages["/old"] = 301, {"Location": "/new"}, b""
    assert tools.call("http.post", {"url": site.url(), "json": {"order": 1}}).ok
    assert [json.loads(each.body) for each in site.seen] == [{"order": 1}] * 3


@pytest.mark.parametrize("status", [301, 307])
def test_a_body_keeps_its_type_on_another_host(tools, site, status):
    site.pages["/"] = status, {"Location": site.url("/new", host="other.test")}, b""
    headers = {"content-type": "application/xml", "X-Key": "1"}
    assert tools.call("http.request", {"method": "POST", "url": site.url(), "body": "<a/>", "headers": headers}).ok
    assert site.seen[1].headers.get_all("Content-Type") == ["application/xml"] and "X-Key" not in site.seen[1].headers


@pytest.mark.parametrize("query", ["q=%D6%D0%CE%C4", "wsdl", "sig=a%20b,c", "a=1&a=2"])
def test_params_leave_the_urls_own_query_alone(tools, site, query):
    assert get(tools, site.url(f"/s?page=0&{query}"), params={"page": 1}).ok
    assert site.seen[0].path == f"/s?{query}&page=1"


@pytest.mark.parametrize(
    ("packing", "pack"),
    [("gzip", gzip.compress), ("deflate", zlib.compress), ("deflate", lambda text: zlib.compress(text, wbits=-15))],
)
def test_a_compressed_body_must_be_whole(tools, site, packing, pack):
    text = " ".join(map(str, range(2000)))
    site.pages["/whole"] = 200, {"Content-Encoding": packing}, (packed := pack(text.encode()))
    site.pages["/cut"] = 200, {"Content-Encoding": packing}, packed[:-20]
    assert get(tools, site.url("/whole")).data["body"] == text
    assert "cut short" in get(tools, site.url("/cut")).error


@pytest.mark.parametrize(
    ("kind", "text", "encoding"),
    [
        ("text/html; charset=ISO-8859-1", "“quoted” €5", "cp1252"),
        ("text/html; charset=Shift_JIS", "①髙", "cp932"),
        ("application/rss+xml", '<?xml version="1.0" encoding="GBK"?><a>中文</a>', "gbk"),
        ("text/plain", '<meta charset="gbk">中文', "utf-8"),
    ],
)
def test_a_charset_means_what_it_does_to_a_browser(tools, site, kind, text, encoding):
    site.pages["/"] = 200, {"Content-Type": kind}, text.encode(encoding)
    assert get(tools, site.url()).data["body"] == text


@pytest.mark.parametrize(
    ("given", "kind", "sent"),
    [
        ({"json": {"a": None}}, "application/json", '{"a":null}'),
        ({"json": False}, "application/json", "false"),
        ({"form": {"q": "茶&", "n": [1, True], "no": None}}, "application/x-www-form", "q=%E8%8C%B6%26&n=1&n=true"),
        ({"body": "茶\r\n"}, "text/plain", "茶\r\n"),
        ({"body": "<a/>", "headers": {"content-type": "text/xml"}}, "text/xml", "<a/>"),
        ({}, "", ""),
    ],
)
def test_a_request_sends_what_was_written(tools, site, given, kind, sent):
    assert tools.call("http.request", {"method": "put", "url": site.url(), **given}).data["body"] == "fine"
    (seen,) = site.seen
    assert (seen.method, seen.body.decode()) == ("PUT", sent) and seen.headers.get("Content-Type", "").startswith(kind)


@pytest.mark.parametrize(
    ("given", "message"),
    [({"method": "PUT", "json": {}, "body": ""}, "only one of"), ({"method": "GET /x"}, "`method` must be")],
)
def test_an_unclear_request_is_not_sent(tools, site, given, message):
    assert message in tools.call("http.request", {"url": site.url(), **given}).error and not site.seen


@pytest.mark.parametrize(("status", "then"), [(301, "PATCH"), (302, "PATCH"), (303, "GET"), (307, "PATCH")])
def test_other_methods_follow_a_page_that_has_moved(tools, site, status, then):
    site.pages["/"] = status, {"Location": "/new"}, b""
    assert tools.call("http.request", {"method": "PATCH", "url": site.url(), "body": "x"}).ok
    assert (site.seen[1].method, site.seen[1].body) == (then, b"x" if then == "PATCH" else b"")


@pytest.mark.parametrize(("name", "more"), [("http.get", {}), ("http.post", {}), ("http.request", {"method": "PUT"})])
@pytest.mark.parametrize("status", [302, 404, 503])
def test_an_accepted_status_is_an_output(tools, site, name, more, status):
    site.pages["/"] = status, {"Location": "/gone"}, b"why"
    site.pages["/gone"] = 410, {}, b""
    answer = tools.call(name, {"url": site.url(), "accept": [status], **more}).data
    assert (answer["status"], answer["body"]) == (status, "why")
    assert not tools.call(name, {"url": site.url(), "accept": [400], **more}).ok


@pytest.mark.parametrize("entry", ["*.test", "127.0.0.0/8"])
def test_a_wildcard_or_a_range_allows_a_host_but_no_token_in_the_clear(tools_with, site, entry):
    tools = tools_with(f'allowed_hosts = ["{entry}"]\nheaders."shop.test".Authorization = "${{PATH}}"')
    assert get(tools, site.url(host="other.test")).ok
    assert "only over https" in get(tools, site.url()).error
