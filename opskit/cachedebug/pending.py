"""Why a GPU pod or gang is Pending while GPUs are free."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from opskit.cachedebug.caches import Cache
from opskit.cachedebug.node_fits import NodeFits
from opskit.cachedebug.placement import DEFAULT_SCHEDULER, Placement
from opskit.cachedebug.refusal import refusal_of
from opskit.cluster.base import Cluster
from opskit.errors import NotFound, did_you_mean
from opskit.model.fit import FitCause, Limit
from opskit.model.pod import Pod
from opskit.model.quantity import is_gpu
from opskit.support.frames import frame
from opskit.support.text import count, name_list

_SAID_ELSEWHERE = (FitCause.STALE_CACHE, FitCause.SCHEDULER, FitCause.FITS)


@dataclass(frozen=True, repr=False)
class Pending:
    """Why some pods wait for a node.

    Attributes:
        summary: The answer in a few sentences, which end with the scheduler's own words.
        nodes: A row for each GPU `node`, or for every node if the pod asks for no GPU, with its
            `rack`. `free` is its free GPUs, and `fits` how many of the pods it would take. `cause`
            is the first thing that keeps them off, or "fits". `detail` gives the facts; for a node
            that fits, it has whatever speaks against that.
    """

    summary: str
    nodes: pd.DataFrame

    @property
    def racks(self) -> pd.DataFrame:
        """The nodes that have free GPUs, with `free` and `fits` summed by `rack` and `cause`."""
        free = self.nodes[self.nodes["free"] > 0]
        return free.groupby(["rack", "cause"], as_index=False)[["free", "fits"]].sum()

    def __repr__(self) -> str:
        return self.summary


def explain_pending(
    cluster: Cluster, namespace: str, name: str, cache: Cache | None = None
) -> Pending:
    """Say what keeps a pod, or a gang of like pods, off each node.

    It applies the scheduler's filters to the cluster as it is now, and holds the result against
    what the scheduler last said. Where the two differ, the answer says so and why.

    Args:
        cluster: A live cluster or a recording.
        namespace: Where the pod is.
        name: A pod, or a job or gang that the pods' labels or annotations name. Of several pods,
            those with the most GPUs are explained.
        cache: The scheduler's cache, such as a `SchedulerLog` or a `Dump`. With it, a node that
            only the scheduler believes to be full has the cause "stale cache".

    Returns:
        A `Pending`, with a summary and a row for each node.

    Raises:
        NotFound: No such pod waits for a node.
        Unavailable: The nodes, or the pods of some namespace, cannot be read.

    Example:
        >>> from opskit.cachedebug import SchedulerLog, explain_pending
        >>> why = explain_pending(cluster, "research", "mixtral-eval", SchedulerLog(cluster))
        >>> why.nodes.query("cause != 'selector'")[["node", "cause"]].values.tolist()
        [['gpu-012', 'stale cache']]
    """
    gang = _gang(cluster, namespace, name)
    placement = Placement(cluster, gang, cache.dump() if cache else None)
    nodes = [node for node in placement.nodes if node.gpu_capacity or not gang[0].gpus]
    fits = NodeFits(placement, nodes)
    rows = (
        {
            "node": node.name,
            "rack": cluster.config.topology.rack(node),
            "free": placement.free_gpus(node),
            "fits": limit.pods,
            "cause": limit.cause.value,
            "detail": limit.detail,
        }
        for node, limit in zip(nodes, fits.by_node.values(), strict=True)
    )
    table = frame(rows, "node rack free fits cause detail")
    return Pending(" ".join(_summary(placement, table, fits)), table)


def _gang(cluster: Cluster, namespace: str, name: str) -> list[Pod]:
    everyone = cluster.pods(namespace)
    waiting = [pod for pod in everyone if not (pod.node_name or pod.finished)]
    pods = _named(waiting, name)
    if not pods:
        instead = _placed(_named(everyone, name)) or did_you_mean(
            name, (pod.name for pod in waiting)
        )
        raise NotFound(
            f"No pod named or labelled {name!r} waits for a node in {namespace!r}."
            + (instead or " It may have ended, or its controller may not have made it yet.")
        )
    most = max(pod.gpus for pod in pods)
    # The first stands for all, so it should be one that the scheduler has refused.
    return sorted((pod for pod in pods if pod.gpus == most), key=lambda pod: not refusal_of(pod))


def _named(pods: Sequence[Pod], name: str) -> list[Pod]:
    return [pod for pod in pods if pod.name == name] or [
        pod for pod in pods if name in (*pod.labels.values(), *pod.annotations.values())
    ]


def _placed(pods: Sequence[Pod]) -> str:
    """kubectl also shows as Pending a pod that has its node, and waits for an image or a volume."""
    bound = [pod for pod in pods if pod.node_name and not pod.finished]
    if not bound:
        return ""
    pod = min(bound, key=lambda each: each.status.phase != "Pending")
    placed = f" {pod.name} has been scheduled to {pod.node_name}"
    if pod.status.phase != "Pending":
        return f"{placed}."
    statuses = (*pod.status.init_container_statuses, *pod.status.container_statuses)
    reason = next((each.state.waiting.reason for each in statuses if each.state.waiting), "")
    return (
        f"{placed}, and has not started there{f' ({reason})' if reason else ''}. "
        f"Try `opskit why {pod.key}`."
    )


def _summary(placement: Placement, table: pd.DataFrame, fits: NodeFits) -> Iterator[str]:
    pod = placement.pod
    waiting = len(placement.gang)
    yield f"Waiting: {count(waiting, 'pod')} of {count(pod.gpus, 'GPU')}."
    if pod.gpus:
        free = count(int(table["free"].sum()), "GPU")
        yield f"{free} free, with room for {fits.room} of these pods."
        yield from _by_cause("Free GPUs out of reach", fits, table["free"])
    else:
        yield f"There is room for {fits.room} of these pods."
        yield from _by_cause("Nodes out of reach", fits, [1] * len(table))
    if not fits.room:
        yield from _example(fits, table["free"])
    if missing := placement.offered_nowhere:
        yield f"No node advertises {name_list(missing)}."
    yield from fits.notes
    if nominated := pod.status.nominated_node_name:
        yield f"It is nominated for {nominated}, where the pods that it displaces must end first."
    if gates := [gate.name for gate in pod.spec.scheduling_gates]:
        yield f"It is gated by {name_list(gates)}, so no scheduler is trying."
    elif pod.terminating:
        yield "It is being deleted, so no scheduler is trying."
    elif placement.refusal:
        yield f"The scheduler says: {placement.refusal.text}."
    elif fits.room >= waiting:
        scheduler = pod.spec.scheduler_name or DEFAULT_SCHEDULER
        yield f"No scheduler has refused it. If it stays so, see whether {scheduler} is running."


def _by_cause(title: str, fits: NodeFits, weights: Iterable[int]) -> Iterator[str]:
    blocked = Counter[str]()
    for limit, weight in zip(fits.by_node.values(), weights, strict=True):
        if weight and limit.cause is not FitCause.FITS:
            blocked[limit.cause] += weight
    if blocked:
        yield f"{title}: {', '.join(f'{n} by {cause}' for cause, n in blocked.most_common())}."


def _example(fits: NodeFits, free: Iterable[int]) -> Iterator[str]:
    """The facts for a node that came closest. Its cause alone names no resource, label or taint."""
    gpus = dict(zip(fits.by_node, free, strict=True))
    closest = max(
        fits.by_node.items(),
        key=lambda each: (_progress(each[1]), gpus[each[0]]),
        default=None,
    )
    if closest and closest[1].cause not in _SAID_ELSEWHERE:
        yield f"On {closest[0]}: {closest[1].detail}."


def _progress(limit: Limit) -> int:
    """Causes are weighed in their order. Another kind of GPU is as far off as another pool."""
    other_kind = limit.cause is FitCause.OTHER_RESOURCES and is_gpu(limit.resource)
    return 1 if other_kind else 2 * list(FitCause).index(limit.cause)
