"""Prometheus's HTTP API. It shares nothing with the connection to the cluster."""

import base64
import contextlib
import re
import ssl
import threading
import time
from collections.abc import Hashable, Mapping
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote, urlencode

import msgspec
import urllib3

from opskit.config import Prometheus
from opskit.errors import ApiError, Forbidden, InvalidInput, OpskitError, Unreachable
from opskit.kube.proxy import pool_for
from opskit.kube.tls import trusting
from opskit.support.redaction import redact
from opskit.support.strict import read_text

K = TypeVar("K", bound=Hashable)
MOST_BYTES = 128 * 2**20
_AT_ONCE = 8
_CHUNK = 2**18
_MOST_QUOTED = 200


class Request(NamedTuple):
    path: str
    """Under /api/v1."""
    params: tuple[tuple[str, str], ...]
    returns: Any
    """The type of the answer's `data`."""


class Reply(NamedTuple):
    data: Any
    warnings: tuple[str, ...]


class _Envelope(msgspec.Struct, rename="camel"):
    status: str
    data: msgspec.Raw = msgspec.Raw(b"null")
    error: str = ""
    warnings: tuple[str, ...] | None = None
    is_partial: bool = False
    """VictoriaMetrics says this where the others warn."""


class Client:
    def __init__(self, settings: Prometheus) -> None:
        self._settings = settings
        self._pool: urllib3.PoolManager | None = None
        try:
            url = urllib3.util.parse_url(settings.url.strip())
        except ValueError:  # Its message quotes the URL, which may hold a password.
            raise InvalidInput("Prometheus's `url` is not a URL. Correct opskit.toml.") from None
        path = re.sub(r"(/api/v1(/query(_range)?)?|/graph|/query)?/*$", "", url.path or "", count=1)
        self._login = unquote(url.auth or "")
        self.url = url._replace(auth=None, path=path)
        headers = map(str.lower, settings.headers)
        self.has_credentials = bool(
            self._login or settings.token_file or "authorization" in headers
        )
        self.name = f"Prometheus at {self.url.url}"

    def gather(self, requests: Mapping[K, Request], seconds: float) -> dict[K, Reply | OpskitError]:
        """Several at once. It returns within `seconds`, whatever the network does."""
        deadline = time.monotonic() + seconds
        futures: dict[K, Future[Reply]] = {key: Future() for key in requests}
        waiting = list(requests)[::-1]

        def work() -> None:
            while time.monotonic() < deadline:
                try:
                    key = waiting.pop()
                except IndexError:
                    return
                try:
                    futures[key].set_result(self._send(requests[key], deadline))
                except Exception as error:
                    futures[key].set_exception(error)

        # A pool's threads would keep the process from exiting while a name look-up hangs.
        for _ in range(min(len(requests), _AT_ONCE)):
            threading.Thread(target=work, name="opskit-metrics", daemon=True).start()
        wait(futures.values(), max(seconds, 0))
        return {key: self._outcome(future) for key, future in futures.items()}

    def _outcome(self, future: Future[Reply]) -> Reply | OpskitError:
        try:
            return future.result() if future.done() else self._too_slow()
        except OpskitError as error:
            return error.with_traceback(None)

    def _too_slow(self) -> Unreachable:
        fix = "Try again, or raise its `timeout` in opskit.toml."
        return Unreachable(f"{self.name} did not answer in time. {fix}")

    def _send(self, request: Request, deadline: float) -> Reply:
        left = max(deadline - time.monotonic(), 0.001)
        form = urlencode([*request.params, ("timeout", f"{left:.3f}")])
        address = f"{self.url.url}/api/v1/{request.path}"
        is_get = request.path.startswith("label/")  # It alone takes no POST.
        try:
            response = self._connections().request(
                "GET" if is_get else "POST",
                f"{address}?{form}" if is_get else address,
                body=None if is_get else form,
                headers=self._headers(),
                timeout=left,
                retries=False,
                redirect=False,  # It would take the token to wherever it points.
                preload_content=False,
            )
            with contextlib.closing(response):
                body = self._body(response, deadline)
        except urllib3.exceptions.NewConnectionError as error:
            raise self._unreachable(error.__cause__ or error) from None
        except urllib3.exceptions.TimeoutError:
            raise self._too_slow() from None
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise self._unreachable(error) from None
        return self._reply(response.status, body, request.returns)

    def _unreachable(self, error: BaseException) -> Unreachable:
        fix = "`ca_file`" if "CERTIFICATE" in str(error) else "`url`, and that it is up"
        if self.url.scheme == "http" and isinstance(error, urllib3.exceptions.ProtocolError):
            fix = "whether `url` should begin with https://"
        return Unreachable(f"{self.name} cannot be reached: {self._quoted(error)}. Check {fix}.")

    def _body(self, response: urllib3.BaseHTTPResponse, deadline: float) -> bytearray:
        body = bytearray()
        while chunk := response.read1(_CHUNK):
            body += chunk
            if time.monotonic() > deadline:
                raise self._too_slow()
            if len(body) > MOST_BYTES:
                size = f"{MOST_BYTES // 2**20} MiB"
                raise ApiError(f"{self.name} sent over {size}. Set `matchers` to this cluster's.")
        return body

    def _reply(self, status: int, body: bytearray, returns: Any) -> Reply:
        if status in (401, 403):
            fix = "Check `token_file` and `headers`."
            raise Forbidden(f"{self.name} refused the credentials ({status}). {fix}", status)
        try:
            envelope = msgspec.json.decode(body, type=_Envelope)
            if envelope.status != "success":
                said = self._quoted(envelope.error)
                raise ApiError(f"{self.name} could not answer a query: {said}.", status)
            data = msgspec.json.decode(envelope.data, type=returns, strict=False)
        except msgspec.DecodeError:
            fix = "Check that `url` is what comes before /api/v1, and is no login page."
            fix = "Check that it is up." if status >= 500 or status == 429 else fix
            raise Unreachable(f"{self.name} sent no metrics (HTTP {status}). {fix}") from None
        warnings = tuple(map(self._quoted, envelope.warnings or ()))
        return Reply(data, warnings + ("some of its nodes did not answer",) * envelope.is_partial)

    def _quoted(self, said: object) -> str:
        """A gateway may repeat the request's headers in its complaint."""
        text = str(said)
        for name, value in self._own_headers().items():
            secret = value.rpartition(" ")[2] if name.lower() == "authorization" else value
            text = text.replace(secret, "[redacted]") if len(secret) >= 8 else text
        return " ".join(redact(text).split())[:_MOST_QUOTED].rstrip(".")

    def _headers(self) -> dict[str, str]:
        usual = {"Content-Type": "application/x-www-form-urlencoded", "Accept-Encoding": "gzip"}
        return usual | self._own_headers()

    def _own_headers(self) -> dict[str, str]:
        """The token is read each time, because a projected one is replaced every hour."""
        headers = dict(self._settings.headers)
        if file := self._settings.token_file:
            token = read_text(Path(file)).strip().removeprefix("Bearer ")
            if not re.fullmatch(r"[!-~]+", token):
                raise InvalidInput(f"{file} must hold Prometheus's token, and nothing else.")
            headers["Authorization"] = f"Bearer {token}"
        elif self._login:
            # urllib3's own helper would encode it as Latin-1, at its lower bound.
            headers["authorization"] = f"Basic {base64.b64encode(self._login.encode()).decode()}"
        return headers

    def _connections(self) -> urllib3.PoolManager:
        if self._pool is None:
            tls = {"ssl_context": self._tls()} if self.url.scheme == "https" else {}
            self._pool = pool_for(self.url, "", maxsize=_AT_ONCE, **tls)
        return self._pool

    def _tls(self) -> ssl.SSLContext:
        file = self._settings.ca_file
        try:
            return trusting({"ca": file}, "ca")
        except OpskitError:
            raise InvalidInput(
                f"Prometheus's `ca_file`, {file}, is missing or is not PEM. Correct it."
            ) from None
