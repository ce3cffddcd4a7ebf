"""Faults between opskit and a real server."""

import contextlib
import copy
import functools
import socket
import threading
from urllib.parse import urlsplit

from opskit.errors import Unreachable


class Killed(BaseException):
    """Nothing catches this, so no clean-up runs: as with SIGKILL."""


def kill(cluster):
    """From now on its runners die at their next request, and their heartbeats reach nobody."""

    def dead(method, path, send):
        raise Unreachable("dead") if is_heartbeat() else Killed()

    intercept(cluster, dead)


def intercept(cluster, hook):
    """`hook(method, path, send)` stands in for each request that is no watch or dry run."""
    # A copy, because the original also feeds the cache, which other connections share.
    transport = cluster._api.transport = copy.copy(cluster._api.transport)
    real = transport.request

    def request(method, path, params=None, *rest, **options):
        send = functools.partial(real, method, path, params, *rest, **options)
        return send() if (params or {}).get("dryRun") else hook(method, path, send)

    transport.request = request


def is_write(method, path):
    return method != "GET" and "/selfsubject" not in path


def is_heartbeat():
    return threading.current_thread().name == "opskit-heartbeat"


def die_at(cluster, number, after):
    """Die just before or after this write, counted from 1. Returns the writes that were made."""
    writes, dead = [], threading.Event()

    def hook(method, path, send):
        if dead.is_set():
            raise Unreachable("dead") if is_heartbeat() else Killed()
        if not is_write(method, path) or is_heartbeat():
            return send()
        if len(writes) + 1 == number and not after:
            dead.set()
            raise Killed()
        writes.append(f"{method} {path}")
        try:
            return send()
        finally:
            if len(writes) == number:
                dead.set()
                raise Killed()

    intercept(cluster, hook)
    return writes


class Relay:
    """A TCP relay on loopback whose connections can be dropped, or left open and silent.

    With `proxy`, it is an HTTP proxy that answers CONNECT, though only ever to `server`.
    """

    def __init__(self, server, proxy=False):
        self._port, self._proxy = urlsplit(server).port, proxy
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"{'http' if proxy else 'https'}://127.0.0.1:{self._listener.getsockname()[1]}"
        self.requests, self.refusing = [], False
        self._sockets, self._muted = [], set()
        threading.Thread(target=self._accept, daemon=True).start()

    def drop(self):
        for each in list(self._sockets):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def mute(self):
        self._muted.update(self._sockets)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._sockets.append(self._listener)
        self.drop()
        for each in self._sockets:
            each.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while client := self._listener.accept()[0]:
                if self.refusing:
                    client.close()
                    continue
                with contextlib.suppress(OSError), contextlib.ExitStack() as failure:
                    failure.enter_context(client)
                    self._join(client)
                    failure.pop_all()

    def _join(self, client):
        if self._proxy:
            self.requests.append(client.recv(4096).decode())
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        server = socket.create_connection(("127.0.0.1", self._port))
        self._sockets += [client, server]
        for pair in ((client, server), (server, client)):
            threading.Thread(target=self._pump, args=pair, daemon=True).start()

    def _pump(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if source not in self._muted:
                    sink.sendall(data)
        with contextlib.suppress(OSError):
            if source not in self._muted:
                sink.shutdown(socket.SHUT_RDWR)
