"""Bringing back what the cluster has dropped of a job, from case files and from Prometheus."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta

from msgspec.structs import replace

from opskit.cluster.base import Cluster
from opskit.cluster.cases import CASE_FILES
from opskit.cluster.reader import Reader
from opskit.cluster.remembered import Remembered
from opskit.discovery.attempts import Attempt, ended, started
from opskit.discovery.labels import frameworks
from opskit.discovery.rebuilt import Rebuilt
from opskit.metrics.series import LONG_PATIENCE, PROMETHEUS, Fact, Metrics
from opskit.model.gaps import Gap
from opskit.model.kinds import BATCH_JOBS, PODS
from opskit.model.pod import Pod
from opskit.support.text import stamp

_WEEK = timedelta(days=7)
_A_SCRAPE = timedelta(minutes=1)

Period = tuple[datetime, datetime]


def period(reader: Reader, at: datetime | None = None) -> Period:
    """In which a job is looked for. One that ran at `at` may have ended days later."""
    back = timedelta(days=reader.config.evidence.lookback_days)
    now = reader.now()
    return ((at or now) - back, min(at + back, now) if at else now)


def recall(
    reader: Remembered,
    namespace: str,
    name: str,
    at: datetime | None,
    find: Callable[[], list[Attempt]],
) -> list[Attempt]:
    """What `find` gives once the reader remembers the job."""
    start, end = period(reader, at)

    def take_cases(names: Iterable[str], since: datetime | None) -> bool:
        wanted = set(names)
        return reader.take_cases(
            lambda case: (
                case.namespace == namespace
                and any(map(case.may_be_of, wanted))
                and (since is None or case.time >= since)
            )
        )

    take_cases([name], start)
    found = find()
    # The name may have been an alias, or that of a job which failed long ago.
    if take_cases([each.job for each in found] or [name], start if found else None):
        found = find()
    metrics = reader.metrics()
    if metrics is None or (found and not at and all(map(_is_whole, found))):
        return found
    rebuilt = _rebuilt(reader, metrics, namespace, found[-1].job if found else name, (start, end))
    pods = rebuilt.pods if at or not found else _of_known_attempts(rebuilt.pods, found)
    if not pods:
        return found
    reader.remember(PODS, _with_owners(pods, found))
    reader.remember(BATCH_JOBS, rebuilt.failed_jobs())
    return find()


def with_past_jobs(cluster: Cluster, namespace: str | None, since: datetime | None) -> Reader:
    """For a listing. Prometheus is slow to list, so it is asked only with `since`."""
    if not (cluster.cases() or (since and cluster.metrics())):
        return cluster
    reader = Remembered(cluster, cluster.metrics(LONG_PATIENCE))
    start = since or period(cluster)[0]
    reader.take_cases(lambda case: namespace in (None, case.namespace) and case.time >= start)
    if since:
        recall_every_job(reader, since)
    return reader


def recall_every_job(reader: Remembered, start: datetime) -> None:
    """Those that held a GPU. It is asked a week at a time, the latest first."""
    if (metrics := reader.metrics()) is None:
        return
    facts: list[Fact] = []
    end = reader.now()
    while end > start:
        found = metrics.ended_jobs(max(start, end - _WEEK), end)
        reader.gaps += found.gaps
        if found.gaps and not found.facts:
            break
        facts += found.facts
        end -= _WEEK
    known = frameworks(reader.config.jobs)

    def job_of(pod: Pod) -> tuple[str, str]:
        labels = known.labels_of(pod)
        return pod.namespace, labels.job if labels else pod.name

    pods = Rebuilt(facts, known).pods
    with_gpus = {job_of(pod) for pod in pods if pod.gpus}
    # A launcher has no GPU, and is the one that tells how its job ended.
    reader.remember(PODS, (pod for pod in pods if job_of(pod) in with_gpus))


def namespaces_with(reader: Remembered, name: str) -> list[str]:
    """Those in which a job or pod that is gone may have had this name."""
    spaces: list[str] = []
    if cases := reader.cases():
        spaces += (case.namespace for case in cases.names() if case.may_be_of(name))
    if metrics := reader.metrics():
        facts, gaps = metrics.job(None, name, *period(reader))
        spaces += (fact.labels.get("namespace", "") for fact in facts)
        reader.gaps += gaps
    return sorted(set(spaces) - {""})


def where_it_was_sought(reader: Reader, at: datetime | None, gaps: Iterable[Gap]) -> str:
    """For a job that was not found, sentences to append to the error."""
    if problems := [gap.detail for gap in gaps if gap.source in (PROMETHEUS, CASE_FILES)]:
        return f" {' '.join(problems[:2])}"
    if reader.metrics() is None:
        return ""
    start, end = map(stamp, period(reader, at))
    if at:
        return f" Prometheus has no such job from {start} to {end}."
    return (
        f" Prometheus has no such job since {start}. "
        "`opskit jobs --since 7d` lists those that it has; "
        "for an older job, give its time with `--at`."
    )


def _is_whole(attempt: Attempt) -> bool:
    if attempt.restarts:
        return False
    is_open = attempt.state in ("Running", "Pending")
    return is_open or (bool(attempt.owners) and 0 < attempt.expected <= len(attempt.pods))


def _rebuilt(
    reader: Remembered, metrics: Metrics, namespace: str, name: str, span: Period
) -> Rebuilt:
    known = frameworks(reader.config.jobs)
    while True:
        facts, gaps = metrics.job(namespace, name, *span)
        reader.gaps += gaps
        rebuilt = Rebuilt(facts, known)
        # Given a pod's name, or that of a JobSet's Job, ask again for the whole job's.
        outer = (each for pod in rebuilt.pods for each in _outer_names(pod, reader))
        if (shorter := min(outer, key=len, default=name)) == name or not name.startswith(shorter):
            return rebuilt
        name = shorter


def _outer_names(pod: Pod, reader: Reader) -> Iterator[str]:
    if labels := frameworks(reader.config.jobs).labels_of(pod):
        yield labels.job


def _of_known_attempts(pods: list[Pod], found: list[Attempt]) -> list[Pod]:
    """Not those of an earlier job of the same name, which would change every attempt's number."""
    first = found[0]
    since = first.started
    if first.owners and (first.restarts or since is None):
        since = first.owners[0].workload.metadata.creation_timestamp
    if since is None:
        return pods
    return [
        pod
        for pod in pods
        if (started(pod) or since) >= since or (ended(pod) or since) > since + _A_SCRAPE
    ]


def _with_owners(pods: list[Pod], found: list[Attempt]) -> Iterator[Pod]:
    """kube-state-metrics has no owner's UID, but a pod that is younger than an owner is its."""
    owners = {(o.kind.name, o.workload.name): o.workload for a in found for o in a.owners[:1]}
    for pod in pods:
        owner = pod.controller
        made = pod.metadata.creation_timestamp
        known = owners.get((owner.kind, owner.name)) if owner else None
        since = known.metadata.creation_timestamp if known else None
        if owner and known and since and made and made >= since and owner.kind == "Job":
            references = (replace(owner, uid=known.uid),)
            yield replace(pod, metadata=replace(pod.metadata, owner_references=references))
        else:
            yield pod
