"""The comparison that kube-scheduler and Gödel make, exactly: names and UIDs, as multisets."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from opskit.cachedebug.dumps import CachedNode, CachedPod
from opskit.model.node import Node
from opskit.model.pod import Pod


class Mismatch(NamedTuple):
    """How a cache differs from the cluster. Both lists are sorted.

    Attributes:
        missed: What is real, and not cached.
        redundant: What is cached, and not real. What is cached twice is redundant once.
    """

    missed: list[str]
    redundant: list[str]


def _compare(actual: Iterable[str], cached: Iterable[str]) -> Mismatch:
    real = Counter(actual)
    held = Counter(cached)
    return Mismatch(sorted((real - held).elements()), sorted((held - real).elements()))


def compare_nodes(nodes: Iterable[Node], cached: Mapping[str, CachedNode]) -> Mismatch:
    """Compare the cluster's nodes with a cache's, by name.

    Args:
        nodes: The real nodes.
        cached: A dump's `nodes`.

    Returns:
        The names that are missed and those that are redundant.
    """
    return _compare((node.name for node in nodes), list(cached))


def compare_pods(
    pods: Iterable[Pod], waiting: Iterable[CachedPod], cached: Mapping[str, CachedNode]
) -> Mismatch:
    """Compare the cluster's pods with a cache's, by UID.

    Args:
        pods: The real pods. Leave out those that have finished, as a scheduler does.
        waiting: A dump's `queue`.
        cached: A dump's `nodes`, which hold the other pods.

    Returns:
        The UIDs that are missed and those that are redundant.
    """
    held = [*(pod for node in cached.values() for pod in node.pods), *waiting]
    return _compare((pod.uid for pod in pods), (pod.uid for pod in held))
