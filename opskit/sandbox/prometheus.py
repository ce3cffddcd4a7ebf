"""A real Prometheus on loopback, which is written to and scrapes nothing."""

import contextlib
import json
import secrets
import ssl
from collections.abc import Iterable
from pathlib import Path

import urllib3

from opskit.errors import SandboxError
from opskit.sandbox import wire_pb2 as wire
from opskit.sandbox.process import Process, free_ports, until
from opskit.sandbox.programs import NEEDS_EXTRA, find_prometheus
from opskit.sandbox.simulated.exporters import Scraped

_USER = "sandbox-user"
_A_REQUEST = 200_000
"""Samples."""


class Prometheus:
    """It serves TLS with `identity`, and wants a password that is made for this run."""

    def __init__(self, folder: Path, ca: Path, identity: Path) -> None:
        try:
            import bcrypt
        except ImportError:
            raise SandboxError(NEEDS_EXTRA) from None
        program = find_prometheus()
        password = secrets.token_urlsafe(24)
        port = free_ports(1)[0]
        self.url = f"https://127.0.0.1:{port}"
        self.ca = ca
        self.login = urllib3.make_headers(basic_auth=f"{_USER}:{password}")["authorization"]
        web = {
            "tls_server_config": {"cert_file": str(identity), "key_file": str(identity)},
            "basic_auth_users": {
                _USER: bcrypt.hashpw(password.encode(), bcrypt.gensalt(4)).decode()
            },
        }
        (folder / "prometheus-web.json").write_text(json.dumps(web))
        (folder / "prometheus.json").write_text("{}")
        flags = {
            "config.file": folder / "prometheus.json",
            "web.config.file": folder / "prometheus-web.json",
            "web.listen-address": f"127.0.0.1:{port}",
            "web.enable-remote-write-receiver": None,
            "storage.tsdb.path": folder / "prometheus",
            # It takes no sample that is over half a block older than its newest.
            "storage.tsdb.min-block-duration": "200d",
            "storage.tsdb.max-block-duration": "200d",
            "storage.tsdb.retention.time": "1y",
        }
        self.process = Process(program, flags, folder / "prometheus.log")
        self._pool = urllib3.PoolManager(
            ssl_context=ssl.create_default_context(cafile=ca), retries=False, timeout=90
        )

    def wait_until_ready(self) -> None:
        def is_ready() -> bool:
            self.process.check()
            with contextlib.suppress(urllib3.exceptions.HTTPError):
                return self._request("GET", "/-/ready").status == 200
            return False

        until(is_ready, "Prometheus")

    def write(self, scraped: Iterable[Scraped]) -> None:
        """Each series must go on from where it ended."""
        request = wire.WriteRequest()
        size = 0
        for labels, times, values in scraped:
            series = request.timeseries.add()
            for name, text in sorted(labels.items()):
                series.labels.add(name=name, value=text)
            for time, value in zip(times, values, strict=True):
                series.samples.add(value=value, timestamp=time)
            if (size := size + len(times)) > _A_REQUEST:
                self._send(request)
                request = wire.WriteRequest()
                size = 0
        self._send(request)

    def stop(self) -> None:
        self.process.stop()

    def _send(self, request: wire.WriteRequest) -> None:
        import cramjam

        body = bytes(cramjam.snappy.compress_raw(request.SerializeToString()))
        try:
            response = self._request("POST", "/api/v1/write", body)
        except urllib3.exceptions.HTTPError as error:
            raise SandboxError(f"Prometheus took no samples: {error}") from None
        if response.status != 204:
            raise SandboxError(f"Prometheus refused samples: {response.data.decode()}")

    def _request(
        self, method: str, path: str, body: bytes | None = None
    ) -> urllib3.BaseHTTPResponse:
        headers = {"Authorization": self.login}
        return self._pool.request(method, self.url + path, body=body, headers=headers)
