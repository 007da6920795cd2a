"""Sends one request, if the rule for hosts allows it: directly or by a proxy, with the secrets meant for its host."""

import socket
import time
from contextlib import closing, suppress
from functools import partial
from typing import Any

import httpx

from dsl2graph.errors import CallError
from dsl2graph.settings import Project
from dsl2graph.tools.builtin.additions import Additions, host_of
from dsl2graph.tools.builtin.hosts import Host, refusal
from dsl2graph.tools.builtin.network import READING_METHODS
from dsl2graph.tools.builtin.oauth import ANSWER_BYTES, Token
from dsl2graph.tools.builtin.proxies import Proxy, proxy_for, tls_context
from dsl2graph.tools.secrets import Secrets

# Connections are pooled by address, so a kept one could serve a host whose certificate was never checked.
_NO_REUSE = httpx.Limits(max_keepalive_connections=0)


class GuardedTransport(httpx.BaseTransport):
    """The transport of one tool call. Each redirect comes through here again, and is checked again."""

    def __init__(self, project: Project, headers: dict[str, Any], part_names: tuple[str, ...], tokens: Secrets) -> None:
        self._project = project
        self._own_headers = headers
        self._first: httpx.Request | None = None
        self._opened: list[httpx.HTTPTransport] = []
        self.proxy: Proxy | None = None  # that of the latest request
        self.tokens = tokens  # it adds those from the project's settings
        self._logins = Secrets()  # of proxies
        self._additions = Additions(project, self.tokens, part_names)
        self._token: Token | None = None  # that of the latest request
        self._has_renewed = False
        self.has_acted = False  # a write was taken, and redirected to its result

    def hide_in_failure(self, data: Any) -> Any:
        """Hides the project's tokens and the proxy's password.

        No site is sent that password, so a good page that happens to contain the same word needs only `tokens.hide`.
        """
        return self._logins.hide(self.tokens.hide(data))

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        url = request.url
        is_first = self._first is None
        self._first = first = self._first or request
        if first.method not in READING_METHODS and request.method in READING_METHODS:
            self.has_acted = True
        is_first_host = url.netloc == first.url.netloc and url.scheme in (first.url.scheme, "https")
        sent = self._additions.added_to(request, self._own_headers if is_first_host else {}, is_first)
        sent.extensions = request.extensions
        self._token = self._additions.token(url, partial(self._ask_for_token, extensions=request.extensions))
        if self._token:
            self._additions.sign(sent, self._token)
        return self._route(sent)

    def wants_another_try(self, response: httpx.Response, content: bytes) -> bool:
        """Discards the latest request's token if the answer refuses it. That earns one more try in a call."""
        if not (self._token and self._token.is_refused_by(response.status_code, content)) or self._has_renewed:
            return False
        self._token.discard()
        self._has_renewed = True
        return True

    def close(self) -> None:
        for transport in self._opened:
            transport.close()

    def _ask_for_token(self, request: httpx.Request, extensions: dict[str, Any]) -> httpx.Response:
        """Sends a login under the same rules as any request, and reads the whole answer."""
        self._additions.require_privacy("logins", request.url)
        sent = self._additions.added_to(request, {}, is_login=True)
        sent.headers["Accept-Encoding"] = "identity"
        sent.extensions = extensions
        deadline = time.monotonic() + extensions["timeout"]["read"]
        content = b""
        with closing(self._route(sent)) as response:
            for chunk in response.iter_raw():
                content += chunk
                if len(content) > ANSWER_BYTES or time.monotonic() > deadline:
                    raise CallError("the answer of `token_url` is too long or too slow")
        return httpx.Response(response.status_code, headers=response.headers, content=content)

    def _route(self, request: httpx.Request) -> httpx.Response:
        """Sends the request as it is, if its host may be reached."""
        host = host_of(request.url)
        self.proxy = proxy_for(request.url.scheme, host)
        addresses = self._resolve(host)
        if reason := refusal(host, addresses, self._project.allowed_hosts, by_proxy=bool(self.proxy)):
            raise CallError(reason, "never")
        if self.proxy:
            for secret in self.proxy.secrets:
                self._logins.remember(secret)
            return self._send(request)
        # Dial the very addresses that were checked: a second look-up could answer differently.
        for address in addresses[:-1]:
            with suppress(httpx.ConnectError, httpx.ConnectTimeout):
                return self._send(request, address)
        return self._send(request, addresses[-1])

    def _resolve(self, host: Host) -> list[str]:
        """The addresses that the host's name has on this machine."""
        try:
            found = socket.getaddrinfo(host.name, host.port, type=socket.SOCK_STREAM)
        except socket.gaierror:
            if self.proxy:  # in many companies only the proxy can resolve public names
                return []
            raise
        return [str(each[4][0]) for each in found]

    def _send(self, request: httpx.Request, address: str | None = None) -> httpx.Response:
        """Sends the request to one of its host's addresses, or else through the proxy."""
        url = request.url
        extensions = request.extensions
        if address:
            extensions = {**extensions, "sni_hostname": url.raw_host.decode()}
            url = url.copy_with(host=address)
        tls = tls_context()
        proxy = None
        if self.proxy:
            proxy = httpx.Proxy(self.proxy.url, ssl_context=tls if self.proxy.url.scheme == "https" else None)
        transport = httpx.HTTPTransport(verify=tls, limits=_NO_REUSE, proxy=proxy)
        self._opened.append(transport)
        sent = httpx.Request(request.method, url, headers=request.headers, stream=request.stream, extensions=extensions)
        return transport.handle_request(sent)
