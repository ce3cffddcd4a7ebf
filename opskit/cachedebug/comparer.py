"""The comparison that kube-scheduler and Gödel make, exactly: names and UIDs, as multisets."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from opskit.cachedebug.dumps import CachedNode, CachedPod
from opskit.model.node import Node
from opskit.model.pod import Pod


class Mismatch(NamedTuple):
    missed: list[str]
    """Real, and not cached."""
    redundant: list[str]
    """Cached, and not real. What is cached twice is redundant once."""


def _compare(actual: Iterable[str], cached: Iterable[str]) -> Mismatch:
    real = Counter(actual)
    held = Counter(cached)
    return Mismatch(sorted((real - held).elements()), sorted((held - real).elements()))


def compare_nodes(nodes: Iterable[Node], cached: Mapping[str, CachedNode]) -> Mismatch:
    return _compare((node.name for node in nodes), list(cached))


def compare_pods(
    pods: Iterable[Pod], waiting: Iterable[CachedPod], cached: Mapping[str, CachedNode]
) -> Mismatch:
    held = [*(pod for node in cached.values() for pod in node.pods), *waiting]
    return _compare((pod.uid for pod in pods), (pod.uid for pod in held))
