"""Jobs and their placement, as tables."""

from collections.abc import Iterable, Iterator

import pandas as pd

from opskit.cluster.base import Cluster
from opskit.discovery.attempts import Attempt
from opskit.discovery.labels import frameworks
from opskit.discovery.lookup import all_attempts, attempts
from opskit.errors import Unavailable
from opskit.model.kinds import NODES
from opskit.support.frames import Row, frame

_PLACEMENT = "pod attempt role index rank node rack phase exit finished gpus ip uid"
_JOBS = "namespace job framework attempt state pods failed nodes gpus started"


def placement(
    cluster: Cluster, namespace: str, job: str, *, attempt: int | None = None
) -> pd.DataFrame:
    """A row for each pod of the job. `node` is missing for a pod that is not bound."""
    return placement_of(cluster, attempts(cluster, namespace, job, attempt))


def placement_of(cluster: Cluster, found: list[Attempt]) -> pd.DataFrame:
    rows = [row for attempt in found for row in _placement_rows(cluster, attempt)]
    table = frame(rows, _PLACEMENT, integers="index rank gpus", times="finished")
    table.attrs["coverage"] = {attempt.number: attempt.coverage for attempt in found}
    return table


def _placement_rows(cluster: Cluster, attempt: Attempt) -> Iterator[Row]:
    try:
        nodes = cluster.require(NODES)
    except Unavailable:  # Rights in one namespace are enough for everything but the rack.
        nodes = None

    def place(name: str) -> Row:
        rack = cluster.config.topology.rack(nodes.get(name)) if nodes else "(unknown)"
        return {"attempt": attempt.number, "node": name or None, "rack": rack if name else ""}

    for member in attempt.members:
        pod = member.pod
        yield place(pod.node_name) | {
            "pod": pod.name,
            "role": member.role,
            "index": member.index,
            "rank": member.rank,
            "phase": "Gone" if member.gone else pod.phase,
            "exit": str(pod.exit or pod.status.reason),
            "finished": pod.exit.finished_at if pod.exit else None,
            "gpus": pod.gpus,
            "ip": pod.status.pod_ip,
            "uid": pod.uid or pod.key,
        }
    for name in attempt.assigned:
        blank = dict.fromkeys(("pod", "role", "exit", "ip"), "")
        yield place(name) | blank | {"phase": "Gone", "uid": f"assigned/{name}"}


def jobs(cluster: Cluster, namespace: str | None = None) -> pd.DataFrame:
    """A row for each attempt of each job that has pods."""
    return _jobs_table(all_attempts(cluster, namespace))


def jobs_on(cluster: Cluster, node: str) -> pd.DataFrame:
    """The jobs that have a pod on this node. The counts are of the whole job."""
    return _jobs_table(attempts_on(cluster, node))


def attempts_on(cluster: Cluster, node: str) -> list[Attempt]:
    marks = frameworks(cluster.config.jobs)
    names = {(pod.namespace, m.job) for pod in cluster.pods_on(node) if (m := marks.labels_of(pod))}
    found = {
        (attempt.key, attempt.number): attempt
        for namespace, name in names
        for attempt in attempts(cluster, namespace, name)
        if any(pod.node_name == node for pod in attempt.pods)
    }
    return [found[key] for key in sorted(found)]


def _jobs_table(found: Iterable[Attempt]) -> pd.DataFrame:
    rows = [
        {
            "namespace": attempt.namespace,
            "job": attempt.job,
            "framework": attempt.framework,
            "attempt": attempt.number,
            "state": attempt.state,
            "pods": len(attempt.pods),
            "failed": sum(pod.phase == "Failed" for pod in attempt.pods),
            "nodes": len(attempt.nodes),
            "gpus": sum(pod.gpus for pod in attempt.pods),
            "started": attempt.started,
        }
        for attempt in found
    ]
    return frame(rows, _JOBS, times="started")
