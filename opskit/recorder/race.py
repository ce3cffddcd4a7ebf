"""Fetching logs before the controller deletes their pods."""

import contextlib
import itertools
import queue
import threading
import zlib
from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from cachetools import LRUCache

from opskit.cluster.reader import LogRequest, Reader
from opskit.discovery.attempts import Member
from opskit.evidence.sources.logs import as_gap, log_requests
from opskit.model.pod import Pod
from opskit.recorder.meters import Meters
from opskit.recorder.triggers import JobKey

MOST_LOG_BYTES = 2**20
"""Of one container. The end is what is kept."""
_MOST_KEPT_BYTES = 128 * 2**20
"""Compressed. The oldest go first, and are by then in a case file."""
_MOST_WAITING = 20_000
_WORKERS = 16

_Key = tuple[str, str, int]
"""A pod's UID, a container, and which of its runs."""


class LogRace:
    def __init__(self, reader: Reader, meters: Meters) -> None:
        self._reader = reader
        self._meters = meters
        self._lock = threading.Lock()
        self._waiting: queue.PriorityQueue[tuple[bool, int, JobKey, LogRequest]] = (
            queue.PriorityQueue(_MOST_WAITING)
        )
        self._order = itertools.count()
        self._unfinished = Counter[JobKey]()
        self._kept: LRUCache[_Key, tuple[int, bytes]] = LRUCache(
            _MOST_KEPT_BYTES, lambda kept: len(kept[1]) + 1024
        )
        for _ in range(_WORKERS):
            threading.Thread(target=self._work, name="opskit-race", daemon=True).start()

    def enter(
        self, job: JobKey, pods: Iterable[Pod], now: datetime, *, first: bool = False
    ) -> None:
        """It never waits, since it is called on a watch thread."""
        requests = (r for pod in pods for r in log_requests(Member(pod, "", None, None), now))
        with self._lock:
            for request in requests:
                try:
                    self._waiting.put_nowait((not first, next(self._order), job, request))
                    self._unfinished[job] += 1
                except queue.Full:
                    self._meters.logs.labels("dropped").inc()

    def is_running(self, job: JobKey) -> bool:
        with self._lock:
            return job in self._unfinished

    def caught(self, request: LogRequest) -> bytes | None:
        with self._lock:
            kept = self._kept.get(_key(request))
        return zlib.decompress(kept[1]) if kept else None

    def _work(self) -> None:
        while True:
            _, order, job, request = self._waiting.get()
            text = None
            with contextlib.suppress(Exception):  # Whatever it was, the other logs must go on.
                log = next(self._reader.logs([request]))
                if log.text and not as_gap(log):  # A late fetch may find the log emptied.
                    text = zlib.compress(tail(log.text, MOST_LOG_BYTES), 1)
            self._meters.logs.labels("missed" if text is None else "caught").inc()
            key = _key(request)
            with self._lock:
                if text is not None and order > self._kept.get(key, (-1,))[0]:
                    self._kept[key] = order, text
                self._unfinished[job] -= 1
                if not self._unfinished[job]:
                    del self._unfinished[job]


def _key(request: LogRequest) -> _Key:
    statuses = (each for each in request.pod.status.containers if each.name == request.container)
    restarts = sum(status.restart_count for status in statuses)
    return request.pod.uid, request.container, restarts - request.previous


def tail(text: bytes, size: int) -> bytes:
    """From the start of a line. Half a line could hold a secret without the name that shows it."""
    return text if len(text) <= size else text[-size:].partition(b"\n")[2]
