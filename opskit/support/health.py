"""A service's health and metrics, over HTTP."""

import socketserver
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler

import prometheus_client as prometheus

from opskit.errors import InvalidInput

Check = Callable[[], str]
"""Gives what is wrong, or nothing."""


class _Server(socketserver.ThreadingTCPServer):
    """`HTTPServer` would look its own address up in the DNS."""

    allow_reuse_address = daemon_threads = True


def serve(listen: str, registry: prometheus.CollectorRegistry, alive: Check, ready: Check) -> int:
    """Answer /healthz, /readyz and /metrics for as long as the process lives. Returns the port."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                text = prometheus.generate_latest(registry)
                self._answer(200, text, prometheus.CONTENT_TYPE_PLAIN_0_0_4)
            elif check := {"/healthz": alive, "/readyz": ready}.get(path):
                problem = check()
                self._answer(503 if problem else 200, f"{problem or 'ok'}\n".encode())
            else:
                self._answer(404, b"Try /healthz, /readyz or /metrics.\n")

        def _answer(self, status: int, body: bytes, type_: str = "text/plain") -> None:
            self.send_response(status)
            self.send_header("Content-Type", type_)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    host, colon, port = listen.rpartition(":")
    try:
        server = _Server((host, int(port if colon else "")), Handler)
    except (ValueError, OverflowError):
        raise InvalidInput(f"--listen must be HOST:PORT, and not {listen!r}.") from None
    except OSError as error:
        raise InvalidInput(f"Cannot listen on {listen}: {error.strerror}. Use another.") from None
    threading.Thread(target=server.serve_forever, name="opskit-health", daemon=True).start()
    return server.server_address[1]
