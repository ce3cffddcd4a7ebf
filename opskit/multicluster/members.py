"""One cluster of several, which may be down now and back later."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from opskit.cluster.base import Cluster
from opskit.cluster.live import LiveCluster

T = TypeVar("T")


def in_background(work: Callable[[], T]) -> Future[T]:
    """Not in an executor, whose threads would keep the process waiting for a silent server."""
    future = Future[T]()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="opskit-cluster", daemon=True).start()
    return future


class Member:
    def __init__(self, name: str, context: str, connect: Callable[[], Cluster]) -> None:
        self.name = name
        """The cluster's own, once it has answered."""
        self.context = context
        self.cluster: Cluster | None = None
        self.caveat = ""
        """What limits every answer from it."""
        self._connect = connect
        self._reaching: Future[Cluster] | None = None

    def reach(self) -> Future[Cluster]:
        """Connect, or see that it still answers. A cache would go on answering without it."""
        if self._reaching is None or self._reaching.done():
            self._reaching = in_background(self._reached)
        return self._reaching

    def _reached(self) -> Cluster:
        cluster = self.cluster or self._connect()
        self.cluster = cluster
        if isinstance(cluster, LiveCluster):
            cluster.api.whoami()
        self.name = cluster.name
        return cluster
