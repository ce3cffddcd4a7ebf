"""`snapshot`, which saves the logs that verdicts would read along with the cluster's objects."""

import os
from collections.abc import Iterable, Iterator
from functools import partial

from opskit.cluster.base import Cluster
from opskit.cluster.reader import Log, LogRequest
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
        By kind, why it could not be read.
    """
    wanted = (namespaces,) if isinstance(namespaces, str) else tuple(namespaces)
    missing: dict[str, str] = {}
    saved = _logs(cluster, wanted, missing) if logs else ()
    series = partial(kept_series, cluster, wanted, missing=missing)
    return write_snapshot(cluster, path, wanted, saved, series) | missing


def _logs(cluster: Cluster, namespaces: tuple[str, ...], missing: dict[str, str]) -> Iterator[Log]:
    try:
        requests = _requests(cluster, namespaces)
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


def _requests(cluster: Cluster, namespaces: tuple[str, ...]) -> list[LogRequest]:
    try:
        members = [m for space in namespaces or (None,) for m in _members(cluster, space)]
    except Forbidden:
        if namespaces:
            raise
        members = _members(cluster, cluster.namespace)
    return [request for member in members for request in log_requests(member, cluster.now())]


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
