"""The caches that can be examined, and the truth to hold them against."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from opskit.cachedebug.dump_parser import parse_dump
from opskit.cachedebug.dumps import CachedNode, CachedPod, Dump
from opskit.cluster.base import Cluster
from opskit.cluster.live import LiveCluster, live
from opskit.cluster.reader import Reader
from opskit.errors import InvalidInput, NotCaptured, NotFound
from opskit.model.kinds import LEASES, NODES, PODS, RESERVATIONS
from opskit.model.node import Node
from opskit.model.pod import Pod
from opskit.model.quantity import quantity

OWN = "opskit"


class Cache(Protocol):
    """Anything that can say which nodes and pods it holds. Implement `dump` to check your own."""

    def dump(self) -> Dump:
        """What it holds now."""


@dataclass(frozen=True)
class SchedulerLog:
    """A scheduler's cache, as the latest dump in its pod's log has it.

    opskit cannot ask for a dump. Send SIGUSR2 to the scheduler's process first.

    Attributes:
        cluster: A live cluster.
        pod: All or part of the scheduler pod's name. By default it is a pod with "scheduler" in its
            name, and the leader if there are several.
        namespace: Where that pod is.
    """

    cluster: Cluster
    pod: str = ""
    namespace: str = "kube-system"

    def dump(self) -> Dump:
        """Read the log again, and return its last complete dump, or else its last.

        Raises:
            NotFound: There is no such pod, as on a managed control plane.
            InvalidInput: Its log holds no dump.
            NotCaptured: The cluster is a recording.
        """
        if not self.cluster.live:
            raise NotCaptured(
                "A recording has no scheduler's log. Give a dump from the time of its capture."
            )
        api = live(self.cluster).api
        found = [p for p in api.all(PODS, self.namespace) if (self.pod or "scheduler") in p.name]
        # A standby replica dumps too, but its queue never drains.
        lease = None if self.pod else api.get(LEASES, "kube-scheduler", self.namespace)
        leader = lease.spec.holder_identity.partition("_")[0] if lease else self.pod
        if not (pod := min(found, key=lambda p: leader not in (p.name, p.node_name), default=None)):
            raise NotFound(
                f"No pod in {self.namespace} is named like {self.pod or 'scheduler'!r}. Managed "
                "control planes hide theirs; paste a dump from their logs, if they allow one."
            )
        return parse_dump(api.log(pod, pod.spec.containers[0].name))


class OwnCache:
    """The nodes and pods that a connection holds, and that its tables show.

    Args:
        cluster: A live cluster.

    Raises:
        InvalidInput: It is a recording, which has no cache.
    """

    def __init__(self, cluster: Cluster) -> None:
        if not isinstance(cluster, LiveCluster):
            raise InvalidInput("A recording has no cache to check. Give a scheduler's dump.")
        self._cluster = cluster

    def dump(self) -> Dump:
        """What it holds now. That is only what the connection has had to load."""
        dump = Dump(time=self._cluster.now(), source=OWN)
        mirrors = self._cluster.cache.mirrors()
        for node in (node for m in mirrors if m.kind is NODES for node in m.store.all()):
            amounts = {name: _amount(name, text) for name, text in node.status.allocatable.items()}
            version = node.metadata.resource_version
            dump.nodes[node.name] = CachedNode(node.name, allocatable=amounts, version=version)
        for pod in (pod for m in mirrors if m.kind is PODS for pod in m.store.all()):
            _place(dump, pod)
        return dump

    def resync(self) -> None:
        """List everything afresh, and watch from there."""
        self._cluster.cache.resync()


def _amount(name: str, text: str) -> int:
    return int(quantity(text) * (1000 if name == "cpu" else 1))


def _place(dump: Dump, pod: Pod) -> None:
    cached = CachedPod(
        pod.name, pod.namespace, pod.uid, pod.phase, "", pod.metadata.resource_version
    )
    if not pod.node_name:
        dump.queue.append(cached)
        return
    node = dump.nodes.setdefault(pod.node_name, CachedNode(pod.node_name, deleted=True))
    node.pods.append(cached)
    containers = () if pod.finished else pod.spec.containers + pod.spec.init_containers
    names = {name for container in containers for name in container.resources.requests}
    asked = Counter({name: _amount(name, str(pod.request(name))) for name in names})
    node.requested = dict(asked + Counter(node.requested))


@dataclass(frozen=True)
class Truth:
    time: datetime
    nodes: dict[str, Node]
    pods: dict[str, Pod]
    """By UID, finished ones included."""
    holds: frozenset[str] = frozenset()
    """UIDs of Reservations, which koord-scheduler caches as if they were pods."""


def read_truth(cluster: Reader) -> Truth:
    time = cluster.now()
    # With some namespaces left out, all of their pods would look like ghosts.
    pods = cluster.require(PODS, fresh=True).whole().all()
    return Truth(
        time,
        {node.name: node for node in cluster.require(NODES, fresh=True).all()},
        {pod.uid: pod for pod in pods},
        frozenset(hold.uid for hold in cluster.read(RESERVATIONS).all()),
    )


def read_cached_scopes(cluster: LiveCluster) -> Truth:
    """Consistent lists of just the scopes that the connection caches."""
    time = cluster.now()
    mirrors = cluster.cache.mirrors()
    nodes = [node for m in mirrors if m.kind is NODES for node in cluster.api.all(NODES)]
    pods = [pod for m in mirrors if m.kind is PODS for pod in cluster.api.all(PODS, m.namespace)]
    return Truth(time, {node.name: node for node in nodes}, {pod.uid: pod for pod in pods})
