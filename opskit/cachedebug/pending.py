"""Why a GPU pod or gang is Pending while GPUs are free."""

from collections import Counter
from dataclasses import dataclass

import pandas as pd

from opskit.cachedebug.caches import Cache
from opskit.cachedebug.dumps import Dump
from opskit.cluster.base import Cluster
from opskit.cluster.reader import gpus_in_use
from opskit.errors import NotFound, did_you_mean
from opskit.model.fit import obstacles
from opskit.model.holds import Reservation
from opskit.model.kinds import RESERVATIONS
from opskit.model.node import Node
from opskit.model.pod import Pod
from opskit.model.quantity import quantity
from opskit.support.frames import frame
from opskit.support.text import count, some


@dataclass(frozen=True, repr=False)
class Pending:
    summary: str
    nodes: pd.DataFrame
    """A row for each GPU node: its free GPUs, how many of the pods fit, and the cause if none."""

    @property
    def racks(self) -> pd.DataFrame:
        """Free GPUs by rack and cause."""
        free = self.nodes[self.nodes["free"] > 0]
        return free.groupby(["rack", "cause"], as_index=False)[["free", "fits"]].sum()

    def __repr__(self) -> str:
        return self.summary


def explain_pending(
    cluster: Cluster, namespace: str, name: str, cache: Cache | None = None
) -> Pending:
    """`name` is a pod, or a job or gang that the pods' labels name. `cache` is its scheduler's."""
    waiting = [pod for pod in cluster.pods(namespace) if not (pod.node_name or pod.finished)]
    pods = [p for p in waiting if p.name == name] or [
        pod for pod in waiting if name in (*pod.labels.values(), *pod.annotations.values())
    ]
    if not pods:
        near = did_you_mean(name, (pod.name for pod in waiting)) or " It may have been scheduled."
        raise NotFound(
            f"No pod named or labelled {name!r} waits for a node in {namespace!r}.{near}"
        )
    pod = max(pods, key=lambda each: each.gpus)
    gang = [each for each in pods if each.gpus == pod.gpus]
    used, dump = gpus_in_use(cluster), cache.dump() if cache else None
    holds: dict[str, list[Reservation]] = {}
    for hold in cluster.read(RESERVATIONS).all():
        if hold.phase in ("Available", "Waiting") and not any(o.matches(pod) for o in hold.owners):
            holds.setdefault(hold.node_name, []).append(hold)
    rows = []
    for node in (node for node in cluster.nodes() if node.gpu_capacity):
        free = max(node.gpus - used[node.name], 0)
        fits, cause, detail = _judge(cluster, pod, node, free, holds.get(node.name, []), dump)
        place = {"node": node.name, "rack": cluster.config.topology.rack(node)}
        rows.append(place | {"free": free, "fits": fits, "cause": cause, "detail": detail})
    table = frame(rows, "node rack free fits cause detail")
    return Pending(_summary(gang, table), table)


def _judge(
    cluster: Cluster, pod: Pod, node: Node, free: int, holds: list[Reservation], dump: Dump | None
) -> tuple[int, str, str]:
    need = max(pod.gpus, 1)
    if obstacle := next(obstacles(pod, node), None):
        return 0, *obstacle
    if free < need:
        return 0, "fragmentation" if free else "full", f"{free} free, and a pod needs {need}"
    free -= sum(hold.gpus for hold in holds)
    if free < need:
        return 0, "reservation", f"Held by {some(hold.name for hold in holds)}"
    fits = free // need
    neighbours = [other for other in cluster.pods_on(node.name) if not other.finished]
    asked = {name for container in pod.spec.containers for name in container.resources.requests}
    for resource in sorted(name for name in asked if pod.request(name)):
        room = quantity(node.status.allocatable.get(resource, "0"))
        room -= sum(other.request(resource) for other in neighbours)
        if (fits := min(fits, int(room // pod.request(resource)))) < 1:
            return 0, "other resources", f"Too little {resource} is left"
    cached = dump.nodes.get(node.name) if dump else None
    if dump and dump.complete and cached is None:
        return 0, "stale cache", "The scheduler's cache lacks this node"
    if cached and (believed := cached.gpus - cached.gpus_requested) < need:
        return 0, "stale cache", f"The scheduler's cache has {believed} free"
    return fits, "fits", ""


def _summary(gang: list[Pod], table: pd.DataFrame) -> str:
    pod, fits = gang[0], int(table["fits"].sum())
    blocked = Counter[str]()
    for cause, free in zip(table["cause"], table["free"], strict=True):
        blocked[cause] += free if cause != "fits" else 0
    causes = ", ".join(f"{number} by {cause}" for cause, number in (+blocked).most_common())
    parts = [
        f"Waiting: {count(len(gang), 'pod')} of {count(pod.gpus, 'GPU')}.",
        f"{count(int(table['free'].sum()), 'GPU')} free, with room for {fits} of these pods.",
        causes and f"Free GPUs out of reach: {causes}.",
    ]
    if gates := [gate.name for gate in pod.spec.scheduling_gates]:
        parts.append(f"It is gated by {some(gates)}, so no scheduler is trying.")
    elif fits >= len(gang):
        parts.append("Look to pod affinity, volumes, quotas, or the scheduler's cache.")
    if (said := pod.condition("PodScheduled")) and said.message:
        parts.append(f"The scheduler says: {said.message.partition('. ')[0].rstrip('.') + '.'}")
    return " ".join(filter(None, parts))
