"""HTTP to one API server: routing, deadlines, retries, and errors that say what to do."""

import contextlib
import email.utils
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from urllib.parse import quote, urlencode

import msgspec
import urllib3

from opskit import errors
from opskit.config import is_loopback
from opskit.kube import protobuf
from opskit.kube.credentials import Credential, Credentials
from opskit.kube.kubeconfig import Target
from opskit.kube.proxy import pool_for
from opskit.kube.tls import tls_context
from opskit.model.decoding import Json
from opskit.support.clock import Clock
from opskit.support.retry import retry

JSON = "application/json"
Params = Mapping[str, str | int | None]
WEBHOOK_DOWN = "WebhookDown"
"""A cause of ours: admission could not ask a webhook, so the request was not carried out."""
_ASK_FOR_IT = " Ask for that permission; `opskit doctor` lists what you have."
_WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
_TRIES_WHEN_THROTTLED = 6
_TRIES_FOR_A_READ = 3
_NOT_TLS = re.compile("WRONG_VERSION_NUMBER|record layer failure")  # By OpenSSL's version.
_BULK = 2**16
_NETWORK = (urllib3.exceptions.HTTPError, OSError)


class Transport:
    def __init__(
        self,
        target: Target,
        timeout: float,
        clock: Clock | None = None,
        pool: urllib3.PoolManager | None = None,
    ) -> None:
        self.target = target
        self.timeout = timeout
        self.clock = clock or Clock()
        try:
            self._url = urllib3.util.parse_url(target.server)._replace(auth=None)
        except ValueError:
            raise errors.InvalidInput(
                f"The server of context {target.context!r} is not a URL. Repair the kubeconfig."
            ) from None
        self.server = self._url.url
        self._credentials = Credentials(target, timeout)
        self.doubts_refusals = False
        """Set where a false "forbidden" would do harm, as by failing an action."""
        self._lock = threading.Lock()
        self._pool: tuple[bytes, urllib3.PoolManager] | None = (b"", pool) if pool else None

    def request(
        self,
        method: str,
        path: str,
        params: Params | None = None,
        body: object = None,
        *,
        content_type: str = JSON,
        accept: str = JSON,
        timeout: float | None = None,
        fence: Callable[[], None] | None = None,
    ) -> bytes:
        """The response body. A write is repeated only when the server says that it never ran.

        `fence` is called just before each attempt leaves, and may raise to stop it.
        """
        clock = self.clock
        deadline = clock.monotonic() + (self.timeout if timeout is None else timeout)
        data = None if body is None else msgspec.json.encode(body)
        headers = {"Accept": accept, "Content-Type": content_type}
        if not (
            is_loopback(self._url.host or "") or self.target.cluster.get("disable-compression")
        ):
            headers["Accept-Encoding"] = "gzip"

        def attempt() -> bytes:
            left = max(deadline - clock.monotonic(), 0.1)
            try:
                response = self.open(method, path, params, data, headers, left, fence)
            except errors.Forbidden as error:
                if not (self.doubts_refusals and str(error).endswith(_ASK_FOR_IT)):
                    raise
                self.require_started()
                # It may have become ready only just now.
                response = self.open(method, path, params, data, headers, left, fence)
            return b"".join(self.chunks(response, deadline, whole=True))

        def worth_repeating(error: BaseException, attempts: int) -> bool:
            in_time = clock.monotonic() + getattr(error, "retry_after", 0.1) < deadline
            return in_time and attempts < _most_attempts(error, method)

        return retry(attempt, worth_repeating, clock)

    def require_started(self) -> None:
        """A server that has just restarted forbids everything until it has read its roles.

        That is told by its forbidding even what every user may ask, and what we asked before.
        """
        try:
            self.open("POST", _WHO_AM_I, None, b"{}", {"Content-Type": JSON}, self.timeout).close()
        except errors.Forbidden:
            raise errors.ApiError(
                f"{self.server} is not ready, and refuses what it would allow. Try again shortly.",
                503,
            ) from None

    def open(
        self,
        method: str,
        path: str,
        params: Params | None,
        data: bytes | None,
        headers: Mapping[str, str],
        patience: float,
        fence: Callable[[], None] | None = None,
    ) -> urllib3.BaseHTTPResponse:
        """One attempt, with the body unread. `patience` is the longest silence to put up with."""
        query = urlencode({k: v for k, v in (params or {}).items() if v not in (None, "")})
        rejected = None
        while True:
            credential = self._credentials.get(rejected)  # A login plugin may take a while.
            if fence:
                fence()
            asked = self.clock.monotonic()
            with self._network():
                response = self._pool_for(credential).urlopen(
                    method,
                    f"{self.server}{path}{'?' if query else ''}{query}",
                    body=data,
                    headers=self._headers(credential, headers),
                    timeout=urllib3.Timeout(connect=min(patience, 10), read=patience),
                    retries=False,
                    redirect=False,
                    preload_content=False,
                )
            with contextlib.suppress(ValueError):  # A reply need not be dated.
                date = email.utils.parsedate_to_datetime(response.headers.get("Date", ""))
                self.clock.correct(date, asked)
            if response.status < 300:
                return response
            body = b"".join(self.chunks(response, self.clock.monotonic() + patience))
            if response.status == 400 and not self.target.secure and b"HTTPS" in body:
                raise errors.InvalidInput(  # Go's and nginx's answers both have that word.
                    f"{self.server} takes only TLS. Write its address with https:// in the "
                    "kubeconfig."
                )
            if response.status != 401:
                raise _refusal(response, body, f"{method} {path}")
            if not self.target.secure:
                raise errors.Unauthenticated(
                    f"{self.server} asks for credentials, and none are sent without TLS. "
                    "Use its https:// address in the kubeconfig."
                )
            if rejected:
                raise errors.Unauthenticated(
                    f"{self.server} rejected the credentials of context {self.target.context!r}. "
                    "Log in again with kubectl, then connect again."
                )
            rejected = credential

    def chunks(
        self, response: urllib3.BaseHTTPResponse, deadline: float, *, whole: bool = False
    ) -> Iterator[bytes]:
        """The body as it arrives. The deadline also ends a server that only trickles.

        Waiting for a full chunk halves the work, but overruns the deadline. So a caller who
        wants the `whole` waits only for a quarter of what has come so far.
        """
        received = 0
        try:
            with self._network():
                while True:
                    if whole and received > _BULK:
                        chunk = response.read(min(received // 4, 2**20), decode_content=True)
                    else:
                        chunk = response.read1(2**20, decode_content=True)
                    if not chunk:
                        break
                    received += len(chunk)
                    yield chunk
                    if self.clock.monotonic() > deadline:
                        raise TimeoutError("the response took too long")
        except BaseException:
            response.close()
            raise
        finally:
            response.release_conn()

    @contextlib.contextmanager
    def _network(self) -> Iterator[None]:
        try:
            yield
        except urllib3.exceptions.SSLError as error:
            advice = "Check the kubeconfig's certificate-authority and tls-server-name."
            if _NOT_TLS.search(str(error)):
                advice = (
                    "It does not speak TLS. Check the port; for `kubectl proxy`, write the "
                    "address with http:// in the kubeconfig."
                )
            raise errors.Unreachable(f"TLS with {self.server} failed: {error}. {advice}") from None
        except _NETWORK as error:
            raise errors.Unreachable(
                f"No answer from {self.server} ({error.__cause__ or error}). "
                "Check the network, VPN or proxy; `opskit doctor` tests each step."
            ) from None

    def _headers(self, credential: Credential, extra: Mapping[str, str]) -> urllib3.HTTPHeaderDict:
        headers = urllib3.HTTPHeaderDict({"User-Agent": "opskit", **extra})
        if not (credential.authorization.isprintable() and credential.authorization.isascii()):
            raise errors.Unauthenticated(
                "The token holds a control character, or one that is not ASCII. Fetch a new one."
            )
        if credential.authorization:
            headers["Authorization"] = credential.authorization
        user = self.target.user
        for key, header in (("as", "Impersonate-User"), ("as-uid", "Impersonate-Uid")):
            if user.get(key):
                headers[header] = _as_header(user[key])
        for group in user.get("as-groups", []):
            headers.add("Impersonate-Group", _as_header(group))
        for key, values in user.get("as-user-extra", {}).items():
            for value in values:
                headers.add(f"Impersonate-Extra-{quote(key, safe='')}", _as_header(value))
        return headers

    def _pool_for(self, credential: Credential) -> urllib3.PoolManager:
        with self._lock:  # A renewed client certificate needs new connections.
            if self._pool is None or self._pool[0] != credential.client_pem:
                self._pool = credential.client_pem, self._new_pool(credential.client_pem)
            return self._pool[1]

    def _new_pool(self, client_pem: bytes) -> urllib3.PoolManager:
        cluster = self.target.cluster
        options: Json = {"maxsize": 32}
        if self._url.scheme == "https":
            options["ssl_context"] = tls_context(cluster, client_pem)
            if cluster.get("insecure-skip-tls-verify"):
                options["cert_reqs"] = "CERT_NONE"
            if name := cluster.get("tls-server-name"):
                options["server_hostname"] = name
        return pool_for(self._url, cluster.get("proxy-url", ""), **options)


def _as_header(text: str) -> str:
    """The server reads a header as UTF-8, and `http.client` sends one byte for each character."""
    return "".join(map(chr, text.encode()))


class _Throttled(errors.ApiError):
    retry_after = 1.0


def _most_attempts(error: BaseException, method: str) -> int:
    if isinstance(error, _Throttled) and (error.status == 429 or method == "GET"):
        return _TRIES_WHEN_THROTTLED
    return _TRIES_FOR_A_READ if method == "GET" and is_transient(error) else 1


def is_transient(error: BaseException) -> bool:
    """Whether the same request may well succeed a little later."""
    return isinstance(error, errors.Unreachable) or (
        isinstance(error, errors.ApiError) and (error.status == 429 or error.status >= 500)
    )


def is_webhook_down(error: BaseException) -> bool:
    return isinstance(error, errors.ApiError) and WEBHOOK_DOWN in error.causes


def without_advice(error: errors.ApiError) -> str:
    """For a caller who knows better what to do: admission also answers 403."""
    return str(error).removesuffix(_ASK_FOR_IT)


def _refusal(response: urllib3.BaseHTTPResponse, body: bytes, request: str) -> errors.OpskitError:
    try:
        status = protobuf.status(body) if protobuf.is_protobuf(body) else msgspec.json.decode(body)
        status = {"message": status["message"], "details": status.get("details") or {}}
    except (ValueError, msgspec.DecodeError, KeyError, TypeError):
        # A proxy's own page can echo request headers, so its text is not repeated.
        status = {"message": f"{request} got HTTP {response.status}"}
    error = status_error({**status, "code": response.status})
    hint = response.headers.get("Retry-After", "")
    # A PDB's 429 is an answer; only the server's own throttling is waited out here.
    if hint.isdigit() and isinstance(error, errors.ApiError) and is_transient(error):
        if "DisruptionBudget" in error.causes:
            return error
        throttled = _Throttled(str(error), error.status, error.causes)
        throttled.retry_after = float(hint)
        return throttled
    return error


def status_error(status: Json) -> errors.OpskitError:
    """The exception for a Kubernetes Status."""
    code = status.get("code", 0)
    message = str(status.get("message", "")).rstrip(".")
    causes = [cause.get("reason", "") for cause in status.get("details", {}).get("causes") or []]
    if "failed calling webhook" in message:  # The server gives this no reason of its own.
        causes.append(WEBHOOK_DOWN)
    match code:
        case 403 if "denied the request" in message or "denied request" in message:
            return errors.Forbidden(f"{message}.", code, causes)  # No permission would help.
        case 403:
            return errors.Forbidden(f"{message}.{_ASK_FOR_IT}", code, causes)
        case 404:
            return errors.NotFound(f"{message}. Check the name and the context.")
        case 409:
            return errors.Conflict(f"{message}.", code, causes)
        case 410:
            return errors.Expired(f"{message}. List again.", code, causes)
    advice = " Try again shortly." if code == 429 or code >= 500 else ""
    return errors.ApiError(f"The API server refused ({code}): {message}.{advice}", code, causes)
