"""A web server on loopback that answers from its `pages`, and keeps what it has `seen`."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=body))
        status, headers, content = self.server.pages.get(urlsplit(self.path).path, (200, {}, b"fine"))
        if not status:
            self.server.closing.wait()
            return
        with suppress(OSError):
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET


@contextmanager
def serving(tls=None, handler=Handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        if tls:
            site.socket = tls.wrap_socket(site.socket, server_side=True)
        site.pages, site.seen, site.closing = {}, [], threading.Event()
        site.url = lambda path="/", host="shop.test": f"http{'s' * bool(tls)}://{host}:{site.server_port}{path}"
        threading.Thread(target=site.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield site
        finally:
            site.closing.set()
            site.shutdown()
