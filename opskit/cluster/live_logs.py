"""Logs from kubelets: many at once, and never a long wait for one that does not answer."""

import threading
import time
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from opskit.cluster.reader import MOST_LOG_BYTES, Log, LogRequest
from opskit.errors import ApiError, OpskitError, Unreachable
from opskit.kube.api import Api
from opskit.model.gaps import Cause, Gap, gap_from

PATIENCE = 4.0
"""Seconds for one log. Once a kubelet has used them up, no further log is asked for."""
MOST_SECONDS = 20.0
"""For all the logs of one call, where every kubelet answers."""
MOST_LINES = 5000
_FEWER_LINES = 100
_AT_ONCE = 32
_LAST_CALL = 0.5
# A view asks again at every change, so answers and refusals are both kept.
_MOST_KEPT_BYTES = 64 * 2**20
_RUNNING_KEPT_SECONDS = 10
_REFUSAL_KEPT_SECONDS = 30


class KubeletLogs:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._lock = threading.Lock()
        self._kept: OrderedDict[Hashable, tuple[float, bytes]] = OrderedDict()
        self._kept_bytes = 0
        self._refusals: dict[str, tuple[float, Gap]] = {}

    def read(self, requests: Iterable[LogRequest]) -> Iterator[Log]:
        waiting = iter(requests)
        asked: dict[Future[Log], tuple[LogRequest, float]] = {}
        closing = time.monotonic() + MOST_SECONDS
        pool = ThreadPoolExecutor(_AT_ONCE, "opskit-logs")
        try:
            hung = False
            while not hung:
                while len(asked) < _AT_ONCE and time.monotonic() < closing:
                    if (request := next(waiting, None)) is None:
                        break
                    if known := self._known(request):
                        yield known
                    else:
                        asked[pool.submit(self._fetch, request)] = request, time.monotonic()
                if not asked:
                    return
                overdue = min(began for _, began in asked.values()) + PATIENCE
                done = wait(asked, max(overdue - time.monotonic(), 0), FIRST_COMPLETED).done
                hung = time.monotonic() >= overdue
                for future in done:
                    del asked[future]
                    yield future.result()
            wait(asked, _LAST_CALL)
            for future, (request, _) in asked.items():
                yield future.result() if future.done() else Log(request, gap=_silence(request))
        finally:
            pool.shutdown(wait=False)

    def _known(self, request: LogRequest) -> Log | None:
        with self._lock:
            expires, text = self._kept.get(_key(request), (0, b""))
        if time.monotonic() < expires:
            return Log(request, text)
        if request.gone:
            return Log(request, gap=Gap("logs", Cause.NOT_CAPTURED, "The pod has been deleted."))
        expires, gap = self._refusals.get(request.pod.node_name, (0, None))
        return Log(request, gap=gap) if time.monotonic() < expires else None

    def _fetch(self, request: LogRequest) -> Log:
        began = time.monotonic()
        try:
            text = self._tail(request, MOST_LINES, PATIENCE)
            if len(text) >= MOST_LOG_BYTES:  # The limit cuts off the end, which matters most.
                text = self._tail(request, _FEWER_LINES, began + PATIENCE - time.monotonic())
        except OpskitError as error:
            hung = isinstance(error, Unreachable) and time.monotonic() - began >= PATIENCE
            gap = _silence(request) if hung else gap_from("logs", error)
            if hung or (isinstance(error, ApiError) and error.status >= 500):
                expires = time.monotonic() + _REFUSAL_KEPT_SECONDS
                self._refusals[request.pod.node_name] = expires, gap
            return Log(request, gap=gap)
        self._keep(request, text)
        return Log(request, text)

    def _tail(self, request: LogRequest, lines: int, seconds: float) -> bytes:
        pod = request.pod
        container = request.container
        return self._api.log_tail(pod, container, request.previous, lines, MOST_LOG_BYTES, seconds)

    def _keep(self, request: LogRequest, text: bytes) -> None:
        final = request.previous or request.pod.finished
        expires = float("inf") if final else time.monotonic() + _RUNNING_KEPT_SECONDS
        with self._lock:
            self._kept_bytes -= _weight(self._kept.pop(_key(request), None))
            entry = self._kept[_key(request)] = expires, text
            self._kept_bytes += _weight(entry)
            while self._kept_bytes > _MOST_KEPT_BYTES:
                self._kept_bytes -= _weight(self._kept.popitem(last=False)[1])


def _weight(entry: tuple[float, bytes] | None) -> int:
    """An empty log takes room too."""
    return len(entry[1]) + 1024 if entry else 0


def _key(request: LogRequest) -> Hashable:
    pod = request.pod
    restarts = sum(status.restart_count for status in pod.status.containers)
    ended = sum(status.state.terminated is not None for status in pod.status.containers)
    return pod.uid, request.container, request.previous, restarts, ended


def _silence(request: LogRequest) -> Gap:
    detail = f"The kubelet on {request.pod.node_name} did not answer in time."
    return Gap("logs", Cause.UNREACHABLE, detail)
