"""`snapshot`, which saves the logs that verdicts would read along with the cluster's objects."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from opskit.cluster.base import Cluster
from opskit.cluster.reader import Log
from opskit.cluster.snapshots import write_snapshot
from opskit.discovery.attempts import Member
from opskit.discovery.lookup import all_attempts
from opskit.errors import Forbidden, Unavailable
from opskit.evidence.sources.logs import log_requests
from opskit.evidence.sources.pods import bad_exit
from opskit.investigation.kept_series import kept_series
from opskit.model.gaps import gap_from
from opskit.support.text import count

MOST_LOG_BYTES = 512 * 2**20


def snapshot(
    cluster: Cluster,
    path: str | os.PathLike[str],
    *,
    namespaces: Iterable[str] = (),
    logs: bool = False,
) -> dict[str, str]:
    """Save everything that the runbooks read to one file, which `load` opens.

    Only the fields that opskit uses are saved, so env values and commands never are. With
    Prometheus in the settings, it also keeps the series that `scan` and up to 100 verdicts read.

    Args:
        cluster: A live cluster or a recording.
        path: The file to write, such as "incident.json.gz".
        namespaces: Only these. By default, all that may be read.
        logs: Also save the logs of jobs that have not succeeded, and of other pods that have
            failed, redacted. The snapshot then gives the verdicts that the cluster gives.

    Returns:
        By kind, why it could not be read. It is empty if everything was saved.

    Raises:
        InvalidInput: The file cannot be written.
        Unavailable: Nothing at all could be read.

    Example:
        >>> missing = opskit.snapshot(cluster, "incident.json.gz", namespaces=["serving"])
        >>> len(opskit.load("incident.json.gz").nodes())
        64
    """
    wanted = (namespaces,) if isinstance(namespaces, str) else tuple(namespaces)
    return _save(cluster, path, wanted, lambda: _pods_with_logs(cluster, wanted) if logs else [])


def snapshot_for(cluster: Cluster, path: Path, pods: list[Member]) -> dict[str, str]:
    """Of every namespace, but with the logs of only these pods. A fleet's would take minutes."""
    return _save(cluster, path, (), lambda: pods)


def _save(
    cluster: Cluster,
    path: str | os.PathLike[str],
    namespaces: tuple[str, ...],
    pods: Callable[[], list[Member]],
) -> dict[str, str]:
    missing: dict[str, str] = {}
    series = partial(kept_series, cluster, namespaces, missing=missing)
    logs = _logs(cluster, pods, missing)
    return write_snapshot(cluster, path, namespaces, logs, series) | missing


def _logs(
    cluster: Cluster, pods: Callable[[], list[Member]], missing: dict[str, str]
) -> Iterator[Log]:
    try:
        requests = [request for pod in pods() for request in log_requests(pod, cluster.now())]
    except Unavailable as error:
        missing["logs"] = gap_from("logs", error).detail
        return
    waiting = iter(requests)
    size = read = 0
    why = "They were past the limit of 512 MiB. Save fewer namespaces."
    while size < MOST_LOG_BYTES:  # Each call ends at its own limit of time.
        answers = 0
        for log in cluster.logs(waiting):
            answers += 1
            why = log.gap.detail if log.gap and not log.request.gone else why
            read += not log.gap or log.request.gone
            size += len(log.text)
            yield log
            if size >= MOST_LOG_BYTES:
                break
        if not answers:
            break
    if read < len(requests):
        missing["logs"] = (
            f"{count(len(requests) - read, 'log')} of {len(requests):,} could not be saved. {why}"
        )


def _pods_with_logs(cluster: Cluster, namespaces: tuple[str, ...]) -> list[Member]:
    try:
        return [m for space in namespaces or (None,) for m in _members(cluster, space)]
    except Forbidden:
        if namespaces:
            raise
        return _members(cluster, cluster.namespace)


def _members(cluster: Cluster, namespace: str | None) -> list[Member]:
    """Those of failed jobs come first."""
    attempts = all_attempts(cluster, namespace).attempts
    in_jobs = {pod.key for attempt in attempts for pod in attempt.pods}
    now = cluster.now()
    attempts.sort(key=lambda attempt: (attempt.state != "Failed", attempt.state == "Succeeded"))
    members = [
        member
        for attempt in attempts
        if attempt.state != "Succeeded" or any(pod.phase == "Failed" for pod in attempt.pods)
        for member in attempt.members
    ]
    for pod in cluster.pods(namespace):
        if pod.key not in in_jobs and any(bad_exit(each, now) for each in pod.status.containers):
            members.append(Member(pod, "", None, None))
    return members
