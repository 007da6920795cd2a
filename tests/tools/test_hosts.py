"""The rule alone: nothing here is looked up or connected to."""

import pytest

from dsl2graph.errors import SetupError
from dsl2graph.tools.builtin.hosts import Host, is_public, refusal


def test_which_addresses_are_public():
    private = ["10.0.0.1", "172.16.0.1", "192.168.0.1", "100.64.0.1", "169.254.1.1", "0.0.0.0", "224.0.0.1", "::1"]
    private += ["fe80::1", "fc00::1", "::ffff:127.0.0.1", "64:ff9b::10.0.0.1", "2002:7f00:1::", "::"]
    public = ["11.0.0.1", "2a00::1", "64:ff9b::11.0.0.1"]
    assert list(filter(is_public, private + public)) == public


@pytest.mark.parametrize(
    ("entry", "name", "address", "is_allowed"),
    [
        ("*.shop.test", "a.b.shop.test", "10.0.0.1", True),
        ("*.shop.test", "shop.test", "10.0.0.1", False),
        ("*.shop.test", "myshop.test", "10.0.0.1", False),
        ("*.shop.test:80", "a.shop.test", "10.0.0.1", True),
        ("*.shop.test:81", "a.shop.test", "10.0.0.1", False),
        ("*", "wiki", "10.0.0.1", True),
        ("10.0.0.0/8", "wiki", "10.0.0.1", True),
        ("10.0.0.0/8", "wiki", "192.168.0.1", False),
        ("fd00::/8", "fd00::1", "fd00::1", True),
        ("[::1]", "::1", "::1", True),
        ("[::1]", "1", "0.0.0.1", False),
        ("例子.test", "xn--fsqu00a.test", "10.0.0.1", True),
    ],
)
@pytest.mark.parametrize("by_proxy", [False, True])
def test_what_an_entry_allows(entry, name, address, is_allowed, by_proxy):
    assert (not refusal(Host(name, 80), [address], [entry], by_proxy)) == is_allowed


def test_every_address_of_a_name_must_pass():
    assert "private address" in refusal(Host("shop.test", 80), ["11.0.0.1", "10.0.0.1", "192.168.0.1"], ["10.0.0.0/8"])


@pytest.mark.parametrize(
    "name", ["10.0.0.1", "10.1", "167772161", "0xa.1", "10.0.0.1.", "fc00::1", "198.18.0.1", "wiki", "nas.local."]
)
def test_a_proxy_is_not_asked_for_what_is_private(name):
    assert f"{name}" in refusal(Host(name, 80), [], [], by_proxy=True)


def test_the_addresses_that_proxy_tools_give_for_every_name():
    site, router, given = Host("news.test", 443), Host("router.lan", 80), ["198.18.0.7"]
    assert "HTTPS_PROXY" in (reason := refusal(site, given, [])) and '"198.18.0.0/15"' in reason
    assert not refusal(site, given, ["198.18.0.0/15"]) and not refusal(site, given, [], by_proxy=True)
    assert "local network" in refusal(router, given, ["198.18.0.0/15"])


@pytest.mark.parametrize("entry", ["10.0.0.0/33", "a.*.test", "*shop.test", "http://shop.test", "shop.test/8"])
def test_a_malformed_entry_is_an_error(entry, tools_with):
    with pytest.raises(SetupError, match="a wildcard or a range"):
        tools_with(f'allowed_hosts = ["{entry}"]')
