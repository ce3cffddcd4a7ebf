"""Jobs and their placement, as tables."""

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING

from opskit.cluster.base import Cluster
from opskit.cluster.reader import Found, Reader
from opskit.cluster.remembered import Remembered, remembering
from opskit.cluster.selectors import named
from opskit.config import Topology
from opskit.discovery.attempts import Attempt, KnownFrom
from opskit.discovery.labels import frameworks
from opskit.discovery.lookup import Discovered, all_attempts, attempts_with_a_past, discover
from opskit.discovery.recall import with_past_jobs
from opskit.model.kinds import NODES
from opskit.model.node import Node
from opskit.support.frames import Row, frame
from opskit.support.times import past_moment

if TYPE_CHECKING:
    import pandas as pd

_PLACEMENT = "pod attempt role index rank node rack phase exit finished gpus ip uid source"
_JOBS = "namespace job framework attempt state pods failed nodes gpus started"


def placement(
    cluster: Cluster, namespace: str, job: str, *, attempt: int | None = None
) -> "pd.DataFrame":
    """Where each pod of a job ran, deleted pods included.

    Args:
        cluster: A live cluster or a recording.
        namespace: The job's namespace.
        job: The name of the job, of its workload object or of one of its pods.
        attempt: Only this one, counted from 1. By default, all.

    Returns:
        A row for each pod. There are none if no job has that name.

        - `pod`, `uid`, `ip`: The pod's name, UID and address.
        - `attempt`: The attempt that it belongs to.
        - `role`, `index`: Its place in the job, such as worker 3.
        - `rank`: Its node rank. It is missing where ranks are chosen at run time.
        - `node`, `rack`: Where it ran. `node` is missing if it was not bound, or nobody knows.
        - `phase`: As in Kubernetes, or "Gone" for a deleted pod.
        - `exit`, `finished`: How and when it ended, or why it waits.
        - `gpus`: How many it asked for.
        - `source`: What its node is known from, such as "pod" or "kubelet event".

        `attrs["coverage"]` says for each attempt how many of its pods were found, and
        `attrs["gaps"]` lists what could not be read.

    Raises:
        InvalidInput: `namespace` is empty.
        NotFound: The job has no such attempt.
        Unavailable: The namespace's pods cannot be read.

    Example:
        >>> opskit.placement(cluster, "research", "llama-70b").query("rank == 17")["node"].item()
        'gpu-017'
    """
    return placement_of(cluster, discover(cluster, namespace, job, attempt))


def placement_of(reader: Reader, found: Discovered) -> "pd.DataFrame":
    # Rights in one namespace are enough for everything but the rack.
    nodes = reader.read(NODES, only=named(n for each in found.attempts for n in each.nodes))
    return placement_table(found, nodes, reader.config.topology)


def placement_table(found: Discovered, nodes: Found[Node], topology: Topology) -> "pd.DataFrame":
    rows = [row for each in found.attempts for row in _placement_rows(topology, nodes, each)]
    table = frame(rows, _PLACEMENT, integers="index rank gpus", times="finished")
    table.attrs["coverage"] = {attempt.number: attempt.coverage for attempt in found.attempts}
    table.attrs["gaps"] = (*found.gaps, *nodes.gaps)
    return table


def _placement_rows(topology: Topology, nodes: Found[Node], attempt: Attempt) -> Iterator[Row]:
    def place(name: str) -> Row:
        node = nodes.get(name)
        rack = "(unknown)" if nodes.gaps and not node else topology.rack(node)
        return {"attempt": attempt.number, "node": name or None, "rack": rack if name else ""}

    for member in attempt.members:
        pod = member.pod
        waiting = (status.state.waiting for status in pod.status.containers)
        yield place(pod.node_name) | {
            "pod": pod.name,
            "role": member.role,
            "index": member.index,
            "rank": member.rank,
            "phase": "Gone" if member.gone else pod.phase,
            "exit": str(
                pod.exit or pod.status.reason or next((w.reason for w in waiting if w), "")
            ),
            "finished": pod.exit.finished_at if pod.exit else None,
            "gpus": pod.gpus if pod.spec.containers else None,
            "ip": pod.status.pod_ip,
            "uid": pod.uid or pod.key,
            "source": str(member.known_from),
        }
    for name in attempt.assigned:
        blank = dict.fromkeys(("pod", "role", "exit", "ip"), "")
        known = {"phase": "Gone", "uid": f"assigned/{name}", "source": str(KnownFrom.NVCRE)}
        yield place(name) | blank | known


def jobs(
    cluster: Cluster,
    namespace: str | None = None,
    *,
    failed: bool = False,
    since: datetime | str | None = None,
) -> "pd.DataFrame":
    """The jobs of every framework, with or without pods.

    Those in the recorder's last week of case files are listed too.

    Args:
        cluster: A live cluster or a recording.
        namespace: Only this one. By default, all.
        failed: Only the attempts that have failed or have a failed pod. On a large fleet that is
            quicker.
        since: Also every job that Prometheus or the recorder has seen since this time, or within
            an age such as "2d".

    Returns:
        A row for each attempt of each job.

        - `namespace`, `job`, `framework`: Which job it is.
        - `attempt`: Counted from 1.
        - `state`: What the workload's own object says, or else what its pods do.
        - `pods`, `failed`: How many of its pods still exist, and how many of those have failed.
        - `nodes`: How many it ran on, also by pods that are gone.
        - `gpus`: How many it asked for.
        - `started`: When its first pod did.

        `attrs["gaps"]` lists what could not be read.

    Raises:
        InvalidInput: `since` is no time in the past.
        Unavailable: The pods cannot be read.

    Example:
        >>> "llama-70b" in set(opskit.jobs(cluster, "research", failed=True)["job"])
        True
    """
    reader = with_past_jobs(
        cluster, namespace, past_moment(since, cluster.now()) if since else None
    )
    if failed and not namespace:
        found = reader.derived(attempts_with_a_past)
    else:
        found = all_attempts(reader, namespace)
    attempts = list(filter(_has_failed, found.attempts)) if failed else found.attempts
    kept = reader.gaps if isinstance(reader, Remembered) else ()
    return jobs_table(Discovered(attempts, (*found.gaps, *dict.fromkeys(kept))))


def _has_failed(attempt: Attempt) -> bool:
    return attempt.state == "Failed" or any(pod.phase == "Failed" for pod in attempt.pods)


def jobs_on(cluster: Cluster, node: str) -> "pd.DataFrame":
    """The jobs that have a pod on one node.

    Args:
        cluster: A live cluster or a recording.
        node: Its name.

    Returns:
        The rows as `jobs` gives them. The counts are of each whole job.

    Raises:
        Unavailable: The pods cannot be read.

    Example:
        >>> opskit.jobs_on(cluster, "gpu-033")["job"].tolist()
        ['bert-finetune']
    """
    known = frameworks(cluster.config.jobs)
    labelled = ((pod, known.labels_of(pod)) for pod in cluster.pods_on(node))
    names = {(pod.namespace, labels.job) for pod, labels in labelled if labels}
    reader = remembering(cluster)  # One limit of time for them all.
    searches = [discover(reader, namespace, name) for namespace, name in sorted(names)]
    found = {
        (attempt.key, attempt.number): attempt
        for search in searches
        for attempt in search.attempts
        if any(pod.node_name == node for pod in attempt.pods)
    }
    gaps = dict.fromkeys(gap for search in searches for gap in search.gaps)
    return jobs_table(Discovered([found[key] for key in sorted(found)], tuple(gaps)))


def jobs_table(found: Discovered) -> "pd.DataFrame":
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
            "gpus": sum(pod.gpus for pod in attempt.current_pods or attempt.kept_pods),
            "started": attempt.started,
        }
        for attempt in found.attempts
    ]
    table = frame(rows, _JOBS, times="started")
    table.attrs["gaps"] = found.gaps
    return table
