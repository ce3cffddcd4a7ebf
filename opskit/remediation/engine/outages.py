"""Sitting out the API server's absence."""

from collections.abc import Callable
from typing import TypeVar

from opskit.cluster.live import LiveCluster
from opskit.errors import Unauthenticated
from opskit.kube.transport import is_transient
from opskit.support.retry import retry

T = TypeVar("T")


def is_outage(error: BaseException) -> bool:
    """Or an expired login: nothing about the action itself has gone wrong."""
    return is_transient(error) or isinstance(error, Unauthenticated)


def patiently(cluster: LiveCluster, call: Callable[[], T]) -> T:
    """Repeat a call that is safe to repeat. Each call has the whole of `timeouts.api_outage`."""
    timeouts = cluster.config.timeouts
    return retry(
        call,
        lambda error, _: is_outage(error),
        cluster.api.clock,
        seconds=timeouts.api_outage,
        longest_pause=timeouts.poll,
    )
