"""The comparer and the dumper, joined, on request or on a signal."""

import contextlib
import logging
import queue
import signal
import sys
import threading
import time
from dataclasses import replace
from datetime import datetime

import pandas as pd

from opskit.cachedebug.caches import Cache, OwnCache, Truth, read_cached_scopes, read_truth
from opskit.cachedebug.comparer import Mismatch, compare_nodes, compare_pods
from opskit.cachedebug.differences import CONFIRMED, EXPLAINED, TRANSIENT, Comparison, Difference
from opskit.cachedebug.dumps import Dump
from opskit.cluster.base import Cluster
from opskit.cluster.live import live
from opskit.errors import InvalidInput, OpskitError
from opskit.support.frames import frame

_COLUMNS = "status problem name node harm uid"
_log = logging.getLogger("opskit.cachedebug")


class CacheDebugger:
    """Compares a cache with what the API server has.

    Args:
        cluster: A live cluster, or a recording from the time of the dump.
        cache: A `SchedulerLog`, a `Dump` or any other `Cache`. By default it is the connection's
            own.

    Example:
        >>> from opskit.cachedebug import CacheDebugger, SchedulerLog
        >>> CacheDebugger(cluster, SchedulerLog(cluster)).differences().harm[0]
        'A ghost pod holds 8 GPUs on gpu-012, which is why ... are Pending.'
    """

    def __init__(self, cluster: Cluster, cache: Cache | None = None) -> None:
        self._cluster = cluster
        self._cache = cache or OwnCache(cluster)
        self._earlier: dict[tuple[str, ...], datetime] = {}

    def dump(self) -> Dump:
        """What the cache holds now. Print it to see it in kube-scheduler's layout."""
        return self._cache.dump()

    def compare(self) -> tuple[Mismatch, Mismatch]:
        """Make the scheduler's own comparison, and return its result for nodes and for pods.

        Unlike `differences`, it does not tell lasting differences from those of timing.

        Raises:
            InvalidInput: The dump is incomplete.
            Unavailable: The nodes, or the pods of some namespace, cannot be read.
        """
        dump = self.dump()
        truth = self._truth()
        if dump.incomplete:
            raise InvalidInput(f"The dump is incomplete. {dump.incomplete} Take it again.")
        own = isinstance(self._cache, OwnCache)
        pods = [pod for pod in truth.pods.values() if own or not pod.finished]
        nodes = {name: node for name, node in dump.nodes.items() if not (own and node.deleted)}
        of_nodes = compare_nodes(truth.nodes.values(), nodes)
        return of_nodes, compare_pods(pods, dump.queue, dump.nodes)

    def differences(self, settle: float = 5) -> pd.DataFrame:
        """Find where the cache and the cluster differ, and what harm each difference does.

        Args:
            settle: The seconds that the connection's own cache has to catch up. A scheduler's dump
                is not waited for.

        Returns:
            A row for each difference, the confirmed ones first.

            - `status`: "confirmed", "explained" if it is harmless, or "transient" if it may be
              timing. A transient one is confirmed if a dump that is taken after this call still
              shows it to the next call.
            - `problem`: Its kind, such as "redundant pod" or "missed node".
            - `name`, `node`, `uid`: The pod or node, the node that it concerns, and a pod's UID.
            - `harm`: What follows from it.

        Raises:
            InvalidInput: The dump lacks most of the cluster's nodes, and so is another's.
            Unavailable: The nodes, or the pods of some namespace, cannot be read.
        """
        found = self._check()
        if isinstance(self._cache, OwnCache):
            found = self._settled(found, settle)
        order = (CONFIRMED, TRANSIENT, EXPLAINED)
        found.sort(key=lambda each: (order.index(each.status), each.problem, each.name))
        return frame(({c: getattr(each, c) for c in _COLUMNS.split()} for each in found), _COLUMNS)

    def listen(self) -> contextlib.ExitStack:
        """Log the differences and a dump whenever this process gets SIGUSR2, or SIGINT on Windows.

        Returns:
            A context manager. Closing it puts back the earlier handler.

        Raises:
            InvalidInput: This is not the main thread, or it is a Jupyter kernel on Windows.
        """
        number = getattr(signal, "SIGUSR2", signal.SIGINT)
        if threading.current_thread() is not threading.main_thread():
            raise InvalidInput("Only the main thread can listen for a signal. Call `differences`.")
        if number == signal.SIGINT and "ipykernel" in sys.modules:
            raise InvalidInput("Here SIGINT is the kernel's Stop button. Call `differences`.")
        wanted = queue.SimpleQueue[bool]()  # The only queue that is safe in a signal handler.

        def serve() -> None:
            while wanted.get():
                try:
                    _log.warning("%s\n%s", self.differences().to_string(), self.dump())
                except OpskitError as error:
                    _log.warning("The cache could not be checked. %s", error)

        def on_signal(*_: object) -> None:
            if wanted.empty():  # One signal may wait; more are merged.
                wanted.put(True)

        worker = threading.Thread(target=serve, name="opskit-cachedebug", daemon=True)
        worker.start()
        stack = contextlib.ExitStack()
        stack.callback(worker.join)
        stack.callback(wanted.put, False)
        stack.callback(signal.signal, number, signal.signal(number, on_signal) or signal.SIG_DFL)
        return stack

    def _settled(self, found: list[Difference], seconds: float) -> list[Difference]:
        """Only what is wrong in every check, for the whole time, is confirmed."""
        lasting = {each.identity for each in found}
        pause = 0.1
        deadline = time.monotonic() + seconds
        while lasting:
            pause *= 2
            time.sleep(max(min(pause, deadline - time.monotonic()), 0))
            found = self._check()
            lasting &= {each.identity for each in found}
            if time.monotonic() >= deadline:
                break
        return [replace(e, status=CONFIRMED if e.identity in lasting else TRANSIENT) for e in found]

    def _truth(self) -> Truth:
        if isinstance(self._cache, OwnCache):
            return read_cached_scopes(live(self._cluster))
        return read_truth(self._cluster)

    def _check(self) -> list[Difference]:
        dump = self.dump()
        truth = self._truth()
        known = len(dump.nodes.keys() & truth.nodes.keys())
        if (
            dump.complete
            and 2 * known < len(truth.nodes) - 2
            and not isinstance(self._cache, OwnCache)
        ):
            raise InvalidInput(
                f"The dump has {known} of this cluster's {len(truth.nodes)} nodes. It is from "
                "another cluster, or from a scheduler that was still starting. Take it again."
            )
        waiting = (truth.pods.get(pod.uid) for pod in dump.queue)
        schedulers = {pod.spec.scheduler_name for pod in waiting if pod} or {"default-scheduler"}
        found = []
        for each in Comparison(dump, truth, schedulers):
            before = self._earlier.get(each.identity)
            lasting = each.status == TRANSIENT and before and dump.time and before < dump.time
            found.append(replace(each, status=CONFIRMED) if lasting else each)
        self._earlier = {e.identity: self._earlier.get(e.identity, truth.time) for e in found}
        return found
