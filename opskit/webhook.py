"""Posting to a team's webhook. No message here ever quotes its URL."""

import atexit
import logging
import queue
import threading
from collections import Counter
from collections.abc import Mapping
from contextvars import ContextVar
from pathlib import Path

import msgspec
import urllib3

from opskit import config
from opskit.errors import InvalidInput, OpskitError, Unavailable, Unreachable
from opskit.kube.proxy import pool_for
from opskit.kube.tls import trusting
from opskit.support.clock import Clock
from opskit.support.retry import retry
from opskit.support.strict import read_text

_THREAD = "opskit-webhook"
_SECONDS = 5
_TRIES = 4
_LONGEST_PAUSE = 30
_MOST_WAITING = 200
_SECONDS_AT_EXIT = 2
_SLACK_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
"""Or a reason could mention @channel, or disguise a link."""

log = logging.getLogger("opskit")
_is_posting = ContextVar("is_posting", default=False)
# It logs the path of each request, which here is the secret.
logging.getLogger("urllib3.connectionpool").addFilter(lambda _: not _is_posting.get())


class _Busy(Unreachable):
    retry_after = 0.0


def _why_lost(error: Exception) -> str:
    """Another library's message may quote the URL."""
    return str(error) if isinstance(error, OpskitError) else type(error).__name__


class Webhook:
    def __init__(self, settings: config.Webhook) -> None:
        self.settings = settings
        self.outcomes = Counter[str]()
        self._waiting: queue.Queue[tuple[bytes, str]] = queue.Queue(_MOST_WAITING)
        self._idle = threading.Event()
        self._lock = threading.Lock()
        self._idle.set()

    def post(self, text: str, facts: Mapping[str, object]) -> None:
        """Returns at once. What cannot be delivered is logged, and dropped."""
        body = self._body(text, facts)
        with self._lock:
            if self._waiting.full():
                self.outcomes["dropped"] += 1
                return
            about = f"{facts.get('id')} {facts.get('event')}"
            self._waiting.put((body, about))
            if self._idle.is_set():
                self._idle.clear()
                atexit.register(self._linger)
                threading.Thread(target=self._deliver_all, name=_THREAD, daemon=True).start()

    def send(self, text: str, facts: Mapping[str, object]) -> None:
        """Post now, and wait for the answer. Raises `Unavailable` if the post was lost."""
        try:
            self._deliver(self._body(text, facts))
        except Exception as error:
            raise Unavailable(f"The post to the webhook was lost. {_why_lost(error)}") from None

    def check(self) -> str:
        """Its host. Raises `InvalidInput` if the settings cannot be used. Nothing is posted."""
        url = self._url()
        self._pool(url)
        return url.host or ""

    def _body(self, text: str, facts: Mapping[str, object]) -> bytes:
        if self.settings.format == "slack":
            return msgspec.json.encode({"text": text.translate(_SLACK_ESCAPES), "mrkdwn": False})
        return msgspec.json.encode({**facts, "text": text})

    def _linger(self) -> None:
        """A command's last post would otherwise die with its process."""
        self._idle.wait(_SECONDS_AT_EXIT)

    def _deliver_all(self) -> None:
        while True:
            with self._lock:
                if self._waiting.empty():
                    atexit.unregister(self._linger)
                    self._idle.set()
                    return
            body, about = self._waiting.get()
            try:
                self._deliver(body)
            except Exception as error:
                log.warning("A post to the webhook was lost (%s). %s", about, _why_lost(error))

    def _deliver(self, body: bytes) -> None:
        def is_worth_retrying(error: BaseException, tries: int) -> bool:
            return isinstance(error, Unreachable) and tries < _TRIES

        before = _is_posting.set(True)
        try:
            retry(lambda: self._request(body), is_worth_retrying, Clock())
        except Exception:
            self.outcomes["failed"] += 1
            raise
        finally:
            _is_posting.reset(before)
        self.outcomes["sent"] += 1

    def _request(self, body: bytes) -> None:
        url = self._url()
        try:
            with self._pool(url) as pool:
                response = pool.request(
                    "POST",
                    url._replace(auth=None).url,
                    body=body,
                    headers={"Content-Type": "application/json"}
                    | urllib3.make_headers(basic_auth=url.auth),
                    timeout=_SECONDS,
                    retries=False,
                    redirect=False,
                    preload_content=False,
                )
                response.close()
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise Unreachable(f"It did not answer ({type(error).__name__}).") from None
        if response.status == 429 or response.status >= 500:
            busy = _Busy(f"It answered {response.status}.")
            hint = response.headers.get("Retry-After")
            busy.retry_after = min(float(hint), _LONGEST_PAUSE) if hint and hint.isdigit() else 0
            raise busy
        if response.status >= 300:
            raise Unavailable(f"It answered {response.status}. Check its URL and `format`.")

    def _url(self) -> urllib3.util.Url:
        """Read each time, so that a new secret needs no restart."""
        path = self.settings.url_file
        if not Path(path).is_file():
            raise InvalidInput(
                "The webhook's `url_file` is no file. Put the URL in one, and name it."
            )
        text = read_text(Path(path)).strip()
        try:
            url = urllib3.util.parse_url(text)
        except ValueError:
            url = urllib3.util.Url()
        if url.scheme not in ("http", "https") or not url.host or len(text.split()) != 1:
            raise InvalidInput(f"{path} must hold the webhook's URL, and nothing else. Correct it.")
        return url

    def _pool(self, url: urllib3.util.Url) -> urllib3.PoolManager:
        if url.scheme == "http":
            return pool_for(url, "")
        try:
            trusted = trusting({"ca": self.settings.ca_file}, "ca")
        except OpskitError:
            raise InvalidInput("The webhook's `ca_file` is missing or is not PEM.") from None
        return pool_for(url, "", ssl_context=trusted)
