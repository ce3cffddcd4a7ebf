"""Putting pods, journals and owners together into attempts, for one name or for all."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import chain, repeat
from operator import attrgetter

from opskit.cluster import journal_labels
from opskit.cluster.reader import Reader, read_journals
from opskit.cluster.remembered import KEPT_BY
from opskit.cluster.selectors import Only
from opskit.cluster.store import Index
from opskit.discovery.attempts import Attempt, KnownFrom, Member, Owner, Sighting
from opskit.discovery.catalog import Catalog
from opskit.discovery.deleted import add_deleted_pods
from opskit.discovery.labels import JOBSET, RAY_CLUSTER, JobLabels, frameworks, ray_job_name
from opskit.discovery.owners import (
    FRAMEWORKS,
    find_owners,
    join_ray_jobs,
    read_owners,
    runs_without_pods,
)
from opskit.discovery.runs import Run, as_attempts, by_job
from opskit.model import kinds
from opskit.model.gaps import Gap
from opskit.model.journal_encoding import readable_journal
from opskit.model.kinds import JOURNALS, PODS
from opskit.model.pod import Pod

# These are found by name, and are not listed: they are services, or stand for another object.
_UNLISTED = (kinds.DEPLOYMENTS, kinds.STATEFUL_SETS, kinds.KUEUE_WORKLOADS)
_MOST_SUFFIXES = 5
"""JobSet adds four to a job's name."""
_IDENTITY = attrgetter("metadata.namespace", "metadata.name", "metadata.uid")
_KEEPERS = {str(each): each for each in (KnownFrom.RECORDER, KnownFrom.PROMETHEUS)}
_Seen = dict[Hashable, tuple[Pod, KnownFrom]]


def by_name(pod: Pod) -> tuple[tuple[str, str]]:
    return ((pod.namespace, pod.name),)


def _service_of(pod: Pod) -> JobLabels | None:
    """The Deployment or StatefulSet that a pod belongs to."""
    owner = pod.controller
    if owner and owner.kind == "StatefulSet":
        ordinal = pod.name.rpartition("-")[2]
        return JobLabels(
            owner.kind, owner.name, index=int(ordinal) if ordinal.isdecimal() else None
        )
    if owner and owner.kind == "ReplicaSet" and (suffix := pod.labels.get("pod-template-hash")):
        return JobLabels("Deployment", owner.name.removesuffix(f"-{suffix}"), rank_rule="none")
    return None


def _by_service(pod: Pod) -> list[tuple[str, str]]:
    service = _service_of(pod)
    return [(pod.namespace, service.job)] if service else []


def _sightings(
    seen: Iterable[tuple[Pod, KnownFrom]], labels_of: Callable[[Pod], JobLabels | None]
) -> list[Sighting]:
    """Of the pods that belong to a job."""
    sightings = []
    for pod, known_from in seen:
        if labels := labels_of(pod):
            sightings.append(Sighting(pod, labels, known_from))
    return sightings


class Finder:
    def __init__(self, reader: Reader, namespace: str | None, catalog: Catalog) -> None:
        self.catalog = catalog
        self._reader = reader
        self._namespace = namespace
        self._frameworks = frameworks(reader.config.jobs)
        self._read_pods(())
        self._read_journals(())

    def _read_pods(self, only: Only) -> None:
        self._pods = self._reader.require(PODS, self._namespace, only=only)

    def _read_journals(self, only: Only) -> None:
        self._journals = self._reader.read(JOURNALS, self._reader.lock_namespace, only=only)

    def widen_for(self, found: list[Attempt]) -> bool:
        """Where pods are missing, read what no label could select. Says whether there was any."""
        if not (self._pods.narrowed or self._journals.narrowed):
            return False
        unplaced = not found or any(attempt.unplaced for attempt in found)
        if unplaced:
            self._read_pods(None)
        deleted = any(member.gone for attempt in found for member in attempt.members)
        if unplaced or deleted or any(attempt.restarts for attempt in found):
            self._read_journals(journal_labels.of_unknown_jobs(self._reader.config))
            return True
        return False

    @property
    def gaps(self) -> tuple[Gap, ...]:
        return tuple(dict.fromkeys((*self._pods.gaps, *self.catalog.gaps, *self._journals.gaps)))

    def by_any_name(self, name: str) -> list[Attempt]:
        """A job's name comes first, then an alias, a pod's name and a workload with no pods."""
        jobs = self._with_pods(name)
        if (self._namespace, name) in jobs:
            return self._finish({key: runs for key, runs in jobs.items() if key[1] == name})
        if not jobs and (pods := self._seen(by_name, name)):
            pod, known_from = list(pods.values())[-1]
            labels = self._frameworks.labels_of(pod)
            if labels is None:
                alone = Member(pod, "", None, None, known_from)
                return [Attempt(pod.namespace, name, "Pod", pod.uid, 1, (alone,), expected=1)]
            jobs = _holding(self._with_pods(labels.job), name)
        for key in list(jobs):  # An alias may name only a part of the job.
            jobs[key] = self._with_pods(key[1]).get(key, jobs[key])
        return self._finish(jobs) if jobs else self._by_workload(name)

    def by_deleted_pod(self, name: str) -> list[Attempt]:
        """Only events know such a pod, and controllers begin its name with the job's."""
        for cut in range(1, min(name.count("-"), _MOST_SUFFIXES) + 1):
            attempts = self.by_any_name(name.rsplit("-", cut)[0])
            jobs = {a.job for a in attempts if any(m.pod.name == name for m in a.members)}
            if jobs:
                return [attempt for attempt in attempts if attempt.job in jobs]
        return []

    def everything(self, *, first_runs: bool) -> list[Attempt]:
        self._read_pods(None)
        journals = read_journals(self._reader)[0]
        evicted = (pod for journal in journals for pod in journal.pods)
        evicted, past = (
            (pod for pod in pods if self._namespace in (None, pod.namespace))
            for pods in (evicted, self._reader.past(PODS).all())
        )
        jobs = self._runs(_with_the_gone(self._pods.all(), _merged(evicted, past, ())))
        claimed = self._find_owners(jobs)
        owners = [
            Owner(kind, workload)
            for kind in kinds.WORKLOADS
            if kind not in _UNLISTED
            for workload in self.catalog.read(kind).all()
        ]
        owners += (
            Owner(kind, workload)
            for kind in kinds.WORKLOADS
            if kind not in _UNLISTED
            for workload in self.catalog.all_past(kind)
            if (workload.namespace, workload.name) not in jobs
        )
        failed = sorted(self.catalog.failed_jobs())
        owners += filter(None, (self.catalog.owner(kinds.BATCH_JOBS, *key) for key in failed))
        names = {(owner.workload.namespace, owner.workload.name) for owner in owners}
        for owner in owners:
            parent = owner.workload.controller
            if not (parent and (owner.workload.namespace, parent.name) in names):
                self._add_podless(jobs, owner, claimed)
        return self._attempts(jobs, first_runs)

    def _with_pods(self, name: str) -> dict[tuple[str, str], list[Run]]:
        seen = self._named(name)
        pods = [pod for pod, _ in seen.values()]
        related = {pod.labels.get(JOBSET, name) for pod in pods}
        related |= {ray_job_name(p.labels[RAY_CLUSTER]) for p in pods if RAY_CLUSTER in p.labels}
        for other in related - {name}:
            seen = self._named(other) | seen
        known = {(pod.key, pod.uid) for pod in pods if name in self._own_names(pod)}
        return {
            key: runs
            for key, runs in self._runs(seen.values()).items()
            if key[1] == name
            or any((s.pod.key, s.pod.uid) in known for run in runs for s in run.sightings)
        }

    def _own_names(self, pod: Pod) -> set[str]:
        """Without the RayJob that its cluster's name only hints at."""
        names = {name for _, name in self._frameworks.names(pod)}
        cluster = pod.labels.get(RAY_CLUSTER, "")
        return names - ({ray_job_name(cluster)} - {cluster})

    def _named(self, name: str) -> _Seen:
        key = (self._namespace, name)
        if self._pods.narrowed:
            self._read_pods(self._frameworks.selectors(name))
            selected = self._pods.lookup(self._frameworks.names, key)
            if not selected or any(map(self._frameworks.is_named_by_annotation, selected)):
                self._read_pods(None)  # It may be an annotation, a service or one pod's name.
        if self._journals.narrowed:
            self._read_journals(journal_labels.of_job(self._namespace or "", name))
        found = self._journals.lookup(self._frameworks.names_in_journal, key)
        journals = filter(None, map(readable_journal, found))
        evicted = (pod for j in journals for pod in j.pods if key in self._frameworks.names(pod))
        return self._seen(self._frameworks.names, name, evicted)

    def _seen(self, index: Index[Pod], name: str, evicted: Iterable[Pod] = ()) -> _Seen:
        key: Hashable = (self._namespace, name)
        # Present pods are read first, so that one deleted in between is in one list or both.
        present = self._pods.lookup(index, key)
        return _merged(evicted, self._reader.past(PODS).lookup(index, key), present)

    def _runs(self, seen: Iterable[tuple[Pod, KnownFrom]]) -> dict[tuple[str, str], list[Run]]:
        sightings = _sightings(seen, self._frameworks.labels_of)
        return by_job(join_ray_jobs(self.catalog, sightings))

    def _by_workload(self, name: str) -> list[Attempt]:
        namespace = self._namespace or ""
        if services := _sightings(self._seen(_by_service, name).values(), _service_of):
            return self._finish(by_job(services))
        found = (self.catalog.owner(kind, namespace, name) for kind in kinds.WORKLOADS)
        if (owner := next(filter(None, found), None)) is None:
            return []
        parent = owner.workload.controller
        stands_for = parent and owner.kind is kinds.KUEUE_WORKLOADS and parent.name != name
        if parent and stands_for and (attempts := self.by_any_name(parent.name)):
            return attempts
        jobs: dict[tuple[str, str], list[Run]] = {}
        self._add_podless(jobs, owner, set())
        return self._attempts(jobs)

    def _finish(self, jobs: dict[tuple[str, str], list[Run]]) -> list[Attempt]:
        claimed = self._find_owners(jobs)
        for (namespace, job), runs in list(jobs.items()):  # It may have been submitted again.
            kinds_ = (kind for kind, name in FRAMEWORKS.items() if name == runs[-1].lead.framework)
            for owner in filter(None, (self.catalog.owner(k, namespace, job) for k in kinds_)):
                self._add_podless(jobs, owner, claimed)
        return self._attempts(jobs)

    def _find_owners(self, jobs: dict[tuple[str, str], list[Run]]) -> set[Hashable]:
        """Returns what identifies each owner that was found."""
        runs = [run for each in jobs.values() for run in each]
        for run in runs:
            run.owners = find_owners(self.catalog, run)
        return {_identity(owner) for run in runs for owner in run.owners}

    def _add_podless(
        self, jobs: dict[tuple[str, str], list[Run]], owner: Owner, claimed: set[Hashable]
    ) -> None:
        if _identity(owner) in claimed:
            return
        for run in runs_without_pods(self.catalog, self._frameworks, owner):
            jobs.setdefault((run.namespace, run.lead.job), []).append(run)
            claimed.update(map(_identity, run.owners))

    def _attempts(
        self, jobs: dict[tuple[str, str], list[Run]], first_runs: bool = True
    ) -> list[Attempt]:
        """`first_runs` are the jobs whose only attempt is still under way."""
        attempts = []
        for _, runs in sorted(jobs.items()):
            read_owners(runs)
            add_deleted_pods(self.catalog, runs)
            if first_runs or len(runs) > 1 or not runs[0].is_under_way:
                attempts += as_attempts(runs)
        return attempts


def _identity(owner: Owner) -> Hashable:
    return owner.kind, owner.workload.key, owner.workload.uid


def _holding(jobs: dict[tuple[str, str], list[Run]], pod: str) -> dict[tuple[str, str], list[Run]]:
    return {
        key: runs
        for key, runs in jobs.items()
        if any(each.pod.name == pod for run in runs for each in run.sightings)
    }


def _merged(evicted: Iterable[Pod], past: Iterable[Pod], present: Iterable[Pod]) -> _Seen:
    """Each pod once, as the best of the three knows it."""
    seen = chain(
        zip(evicted, repeat(KnownFrom.JOURNAL)),
        ((pod, _KEEPERS.get(pod.annotations.get(KEPT_BY, ""), KnownFrom.WATCH)) for pod in past),
        zip(present, repeat(KnownFrom.POD)),
    )
    return {_IDENTITY(pod): (pod, known_from) for pod, known_from in seen}


def _with_the_gone(present: list[Pod], earlier: _Seen) -> Iterator[tuple[Pod, KnownFrom]]:
    """As `_merged`, for a whole fleet's pods, which are too many to make a key for each."""
    names = {pod.name for pod, _ in earlier.values()}
    namesakes = [pod for pod in present if pod.metadata.name in names] if names else []
    still_there = set(map(_IDENTITY, namesakes))
    gone = (seen for key, seen in earlier.items() if key not in still_there)
    return chain(gone, zip(present, repeat(KnownFrom.POD)))
