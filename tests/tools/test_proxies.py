"""The proxy is on loopback, answers by itself and forwards nothing. Names come from a stubbed resolver."""

import ssl
from base64 import b64encode
from contextlib import suppress
from types import SimpleNamespace

import pytest
import trustme

from dsl2graph.tools.builtin.hosts import Host
from dsl2graph.tools.builtin.proxies import proxy_for
from tests.mock_site import Handler, serving

PASSWORD = "pa/ss-51d0"
LOGIN = b64encode(f"ana:{PASSWORD}".encode()).decode()


class ProxyHandler(Handler):
    def do_CONNECT(self):
        """Plays the site at the far end of the tunnel."""
        self.server.seen.append(SimpleNamespace(path=self.path, headers=self.headers))
        self.send_response(*((200,) if self.server.tunnel else (407, f"Wrong password {PASSWORD}")))
        self.end_headers()
        if self.server.tunnel:
            with suppress(OSError), self.server.tunnel.wrap_socket(self.connection, server_side=True) as inner:
                Handler(inner, self.client_address, self.server)


@pytest.fixture
def proxy(looked_up, monkeypatch):
    with serving(handler=ProxyHandler) as proxy:
        proxy.tunnel, proxy.address = None, f"ana:pa%2Fss-51d0@127.0.0.1:{proxy.server_port}"
        monkeypatch.setenv("ALL_PROXY", f"http://{proxy.address}")
        yield proxy


def get(tools, url):
    return tools.call("http.get", {"url": url})


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"])
def test_the_proxy_gets_a_name_that_only_it_can_resolve(variable, proxy, tools, monkeypatch):
    monkeypatch.delenv("ALL_PROXY")
    monkeypatch.setenv(variable, proxy.address)
    assert get(tools, "http://unknown.test/a?b=1").data["body"] == "fine"
    (seen,) = proxy.seen
    assert (seen.path, seen.headers["Proxy-Authorization"]) == ("http://unknown.test/a?b=1", f"Basic {LOGIN}")


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_https_is_tunnelled_and_trusts_the_companys_authority(variable, proxy, tools, save, monkeypatch):
    authority, proxy.tunnel = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("unknown.test").configure_cert(proxy.tunnel)
    assert "REQUESTS_CA_BUNDLE" in get(tools, "https://unknown.test/").error
    monkeypatch.setenv(variable, str(save("ca.pem", authority.cert_pem.bytes())))
    assert get(tools, "https://unknown.test/").data["body"] == "fine"
    tunnel, inner = proxy.seen[-2:]
    assert tunnel.path == "unknown.test:443" and "Proxy-Authorization" not in inner.headers
    assert "CERTIFICATE_VERIFY_FAILED" in get(tools, "https://unknown-too.test/").error
    monkeypatch.setenv(variable, "missing.pem")
    assert f"{variable} must name a file" in get(tools, "https://unknown.test/").error


@pytest.mark.parametrize("host", ["inside.test", "unknown", "unknown.internal", "localhost", "127.1"])
def test_a_private_host_is_still_refused_on_a_redirect_too(host, proxy, site, tools):
    proxy.pages["/"] = 302, {"Location": site.url(host=host)}, b""
    assert "`allowed_hosts`" in get(tools, site.url(host=host)).error
    assert "`allowed_hosts`" in get(tools, "http://unknown.test/").error
    assert [seen.path for seen in proxy.seen] == ["http://unknown.test/"] and not site.seen


def test_loopback_and_no_proxy_go_direct_under_the_same_rule(proxy, site, tools_with, monkeypatch):
    monkeypatch.setenv("NO_PROXY", ".test")
    tools = tools_with('allowed_hosts = ["shop.test", "localhost"]')
    assert get(tools, site.url()).ok and get(tools, site.url(host="localhost")).ok
    assert "private address" in get(tools, site.url(host="inside.test")).error
    assert len(site.seen) == 2 and not proxy.seen


@pytest.mark.parametrize(
    ("entry", "name", "is_direct"),
    [
        *[(entry, "a.shop.test", True) for entry in ("*", "shop.test", "x, .SHOP.test", "*.shop.test", "shop.test:80")],
        *[(entry, "a.shop.test", False) for entry in ("", "hop.test", "shop.test:81", "x/y")],
        ("10.0.0.0/8", "10.1.2.3", True),
        ("fd00::1", "fd00::1", True),
    ],
)
def test_no_proxy(entry, name, is_direct, proxy, monkeypatch):
    monkeypatch.setenv("no_proxy", entry)
    assert (proxy_for("http", Host(name, 80)) is None) == is_direct


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_refusal_names_the_variable_and_hides_the_password(scheme, proxy, tools):
    proxy.pages["/"] = 407, {}, f"{PASSWORD} {LOGIN}".encode()
    error = get(tools, f"{scheme}://unknown.test/").error
    assert "ALL_PROXY" in error and "407" in error and "51d0" not in error and LOGIN not in error


@pytest.mark.parametrize(
    "value", ["http://ana:51d0/x@localhost", "http://ana:51#51d0@localhost", "ftp://a:51d0@localhost"]
)
def test_a_malformed_variable_is_not_repeated(value, proxy, tools, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", value)
    error = get(tools, "http://unknown.test/").error
    assert "HTTP_PROXY must be like" in error and "51d0" not in error
