"""What a plan rests on, so that its card can be withdrawn once it is no longer true."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from opskit.cluster.base import Cluster
from opskit.errors import Unavailable
from opskit.model.kinds import LEASES, NODES, PODS
from opskit.remediation import statuses
from opskit.support.text import name_list

_MOST_ASKED_ONE_BY_ONE = 8


@dataclass(frozen=True)
class Basis:
    boots: frozenset[tuple[str, str]]
    actions: frozenset[tuple[str, bool]]
    gpu_pods: dict[str, str]
    """By UID, the name of each."""

    @classmethod
    def read(cls, cluster: Cluster, nodes: Collection[str], *, with_pods: bool) -> Self:
        """What cannot be read is left out. The plan says so itself."""
        here = set(nodes)
        machines = filter(None, map(cluster.read(NODES).get, here))
        boots = frozenset((node.uid, node.boot_id) for node in machines)
        try:
            found = statuses(cluster, nodes=here)
        except Unavailable:
            found = []
        actions = frozenset((s.id, s.open) for s in found if not here.isdisjoint(s.nodes))
        return cls(boots, actions, _gpu_pods(cluster, here) if with_pods else {})

    def outdated_by(self, now: Self) -> str:
        """What has happened since, as a clause. Empty if it still holds."""
        if now.boots != self.boots:
            return "a node has been rebooted or replaced"
        if now.actions != self.actions:
            return "an action has begun or ended here"
        arrived = sorted(name for uid, name in now.gpu_pods.items() if uid not in self.gpu_pods)
        return f"{name_list(arrived)} arrived" if arrived else ""


def _gpu_pods(cluster: Cluster, nodes: set[str]) -> dict[str, str]:
    try:
        if len(nodes) > _MOST_ASKED_ONE_BY_ONE:
            cluster.require(PODS)  # Then one watch answers for them all.
        pods = [pod for node in nodes for pod in cluster.pods_on(node)]
    except Unavailable:
        return {}
    return {pod.uid: pod.key for pod in pods if pod.gpus and not pod.finished}


def is_locked(cluster: Cluster, nodes: Collection[str]) -> bool:
    """By anyone. A lock that cannot be seen is taken to be there."""
    try:
        leases = cluster.require(LEASES, cluster.lock_namespace, fresh=True).all()
        held = {name for each in statuses(cluster) if not each.is_rollout for name in each.nodes}
    except Unavailable:
        return True
    return not (held | {lease.name for lease in leases}).isdisjoint(nodes)
