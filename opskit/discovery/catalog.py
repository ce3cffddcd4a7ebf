"""The workload objects and events that discovery consults, each kind read only when needed."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from opskit.cluster.reader import Found, Reader, by_namespace
from opskit.cluster.selectors import Only, named
from opskit.discovery.attempts import Owner
from opskit.model.base import Condition, Metadata, Resource
from opskit.model.gaps import Gap
from opskit.model.kinds import BATCH_JOBS, EVENTS, Kind, R
from opskit.model.objects import Event
from opskit.model.workloads import BatchJob, BatchJobSpec, Status, Workload

# The Job controller gives its last event the reason of the condition that it sets.
_JOB_ENDINGS = {
    "BackoffLimitExceeded": "Failed",
    "DeadlineExceeded": "Failed",
    "FailedIndexes": "Failed",
    "MaxFailedIndexesExceeded": "Failed",
    "PodFailurePolicy": "Failed",
    "Completed": "Complete",
}


def by_subject(event: Event) -> tuple[tuple[str, str, str]]:
    return ((event.namespace, event.subject.kind, event.subject.name),)


def _by_owner(item: Resource) -> Iterator[tuple[str, str]]:
    return ((item.namespace, owner.name) for owner in item.metadata.owner_references)


def _by_name(item: Resource) -> tuple[tuple[str, str]]:
    return ((item.namespace, item.name),)


def _fits(workload: Workload, uid: str, made_by: datetime | None) -> bool:
    made = workload.metadata.creation_timestamp
    is_younger = made and made_by and made > made_by
    return not (is_younger or (uid and workload.uid and uid != workload.uid))


def _age(workload: Workload) -> tuple[float, bool]:
    """Of two records of one object, that with a UID is the object itself."""
    made = workload.metadata.creation_timestamp
    return made.timestamp() if made else 0, bool(workload.uid)


def _failed_jobs(event: Event) -> tuple[bool]:
    return (event.subject.kind == "Job" and _JOB_ENDINGS.get(event.reason) == "Failed",)


class Catalog:
    def __init__(self, reader: Reader, namespace: str | None, *, events: bool = True) -> None:
        self._reader = reader
        self._namespace = namespace
        self._read: dict[Kind[Any], Found[Any]] = {} if events else {EVENTS: Found()}
        self._gone: dict[Kind[Any], Found[Any]] = {}

    @property
    def gaps(self) -> tuple[Gap, ...]:
        return tuple(gap for found in self._read.values() for gap in found.gaps)

    def read(self, kind: Kind[R], only: Only = None) -> Found[R]:
        if kind not in self._read or self._read[kind].narrowed:
            self._read[kind] = self._reader.read(kind, self._namespace, only=only)
        return self._read[kind]

    def owner(
        self,
        kind: Kind[Workload],
        namespace: str,
        name: str,
        uid: str = "",
        made_by: datetime | None = None,
    ) -> Owner | None:
        """One with another `uid`, or that is younger than `made_by`, only shares the name."""
        present = self.read(kind, named([name])).store.get(f"{namespace}/{name}")
        if present and _fits(present, uid, made_by):
            return Owner(kind, present)
        past = [each for each in self.past(kind, namespace, name) if _fits(each, uid, made_by)]
        if past:
            return Owner(kind, max(past, key=_age))
        return self._job_from_events(namespace, name, uid) if kind is BATCH_JOBS else None

    def past(self, kind: Kind[R], namespace: str, name: str) -> list[R]:
        return self._past(kind).lookup(_by_name, (namespace, name))

    def all_past(self, kind: Kind[R]) -> list[R]:
        return [
            each for each in self._past(kind).all() if self._namespace in (None, each.namespace)
        ]

    def _past(self, kind: Kind[R]) -> Found[R]:
        if kind not in self._gone:
            self._gone[kind] = self._reader.past(kind)
        return self._gone[kind]

    def owned_by(self, kind: Kind[Workload], namespace: str, name: str) -> list[Owner]:
        found = self.read(kind).lookup(_by_owner, (namespace, name))
        found = found or self._past(kind).lookup(_by_owner, (namespace, name))
        return [Owner(kind, each) for each in found]

    def has_events(self, namespace: str) -> bool:
        return self.read(EVENTS).store.has(by_namespace, namespace)

    def events_about(self, kind: str, namespace: str, name: str) -> list[Event]:
        return self.read(EVENTS).lookup(by_subject, (namespace, kind, name))

    def failed_jobs(self) -> set[tuple[str, str]]:
        """The batch Jobs that events say have failed, whether or not they still exist."""
        events = self.read(EVENTS).lookup(_failed_jobs, True)
        names = {(event.namespace, event.subject.name) for event in events}
        return {name for name in names if self._namespace in (None, name[0])}

    def _job_from_events(self, namespace: str, name: str, uid: str) -> Owner | None:
        """A TTL deletes a Job within minutes, and `cluster-info dump` never had it."""
        dated = [
            (event.last_seen, event)
            for event in self.events_about("Job", namespace, name)
            if event.last_seen and event.subject.group in ("", "batch")
        ]
        events = [event for _, event in sorted(dated, key=lambda pair: pair[0])]
        uid = uid or (events[-1].subject.uid if events else "")
        events = [event for event in events if event.subject.uid in ("", uid)]
        if not events:
            return None
        conditions = tuple(
            Condition(_JOB_ENDINGS[each.reason], "True", each.reason, each.text, each.first_seen)
            for each in events
            if each.reason in _JOB_ENDINGS
        )
        job = BatchJob(
            Metadata(name, namespace, uid), Status(conditions), BatchJobSpec(parallelism=0)
        )
        return Owner(BATCH_JOBS, job)
