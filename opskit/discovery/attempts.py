"""One run of one job: its pods, whether or not they still exist, and what owns them."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import msgspec

from opskit.discovery.labels import JobLabels
from opskit.model.kinds import Kind
from opskit.model.pod import Pod
from opskit.model.workloads import Outcome, Workload


class KnownFrom(StrEnum):
    """Where a pod's placement came from."""

    POD = "pod"
    WATCH = "watch"
    RECORDER = "recorder"
    PROMETHEUS = "Prometheus"
    JOURNAL = "journal"
    SCHEDULER = "Scheduled event"
    KUBELET = "kubelet event"
    CONTROLLER = "controller event"
    """It says that the pod was made, and not where it ran."""
    NVCRE = "NVCRE record"


_KEEPERS = (KnownFrom.RECORDER, KnownFrom.PROMETHEUS)


class Sighting(msgspec.Struct, frozen=True, gc=False):
    pod: Pod
    labels: JobLabels
    known_from: KnownFrom = KnownFrom.POD


class Member(msgspec.Struct, frozen=True, gc=False):
    pod: Pod
    role: str
    index: int | None
    rank: int | None
    """The node rank: the pod's place among the job's pods, not a process rank."""
    known_from: KnownFrom = KnownFrom.POD
    replica: int = 0

    @property
    def gone(self) -> bool:
        return self.known_from is not KnownFrom.POD

    @property
    def slot(self) -> tuple[str, int, int | None]:
        """Its place in the job, which a replacement takes over."""
        return self.role, self.replica, self.index


def one_pod_a_slot(members: Iterable[Member]) -> list[Pod]:
    """So that a pod and its replacement are not both counted."""
    return [*{m.pod.name if m.index is None else m.slot: m.pod for m in members}.values()]


class Owner(NamedTuple):
    kind: Kind[Workload]
    workload: Workload

    def __str__(self) -> str:
        return f"{self.kind.name} {self.workload.name}"


@dataclass(frozen=True)
class Attempt:
    """One run of one job, as an `EvidenceSource` is given it.

    Attributes:
        namespace: The job's namespace.
        job: Its name.
        number: From 1. Where a controller counts its restarts, so does this.
    """

    namespace: str
    job: str
    framework: str
    uid: str
    number: int
    members: tuple[Member, ...]
    expected: int
    """At least this many pods belong to it, going by sizes and gaps in the indexes."""
    assigned: tuple[str, ...] = ()
    """Nodes that NVCRE recorded for it and that no pod names any more."""
    owners: tuple[Owner, ...] = ()
    """Outermost first."""
    outcome: tuple[Owner, Outcome] | None = None
    """How an owner says that it ended. Only a job's latest attempt can have one."""
    restarts: int = 0

    @property
    def key(self) -> str:
        """`namespace/job`."""
        return f"{self.namespace}/{self.job}"

    @cached_property
    def pods(self) -> list[Pod]:
        """The pods that still exist."""
        return [member.pod for member in self.members if member.known_from is KnownFrom.POD]

    @cached_property
    def nodes(self) -> list[str]:
        """Every node that it is known to have run on, also by pods that are gone."""
        return sorted({m.pod.spec.node_name for m in self.members}.union(self.assigned) - {""})

    @cached_property
    def started(self) -> datetime | None:
        """When its first pod started, if that is known."""
        first = min(filter(None, (started(m.pod) for m in self.members)), default=None)
        if first or self.restarts or not self.owners:
            return first
        return self.owners[0].workload.started

    @cached_property
    def current_pods(self) -> list[Pod]:
        """Those of `pods` that have not failed and been replaced."""
        if all(pod.status.phase != "Failed" for pod in self.pods):
            return self.pods
        latest: dict[object, datetime] = {}
        for member in self.members:
            if not member.gone and (began := started(member.pod)):
                latest[member.slot] = max(began, latest.get(member.slot, began))

        def replaced(member: Member) -> bool:
            last = member.pod.exit
            end = last.finished_at if last else None
            newest = latest.get(member.slot)
            if member.pod.phase != "Failed" or not (end and newest):
                return False
            return newest >= end and newest != started(member.pod)

        return [m.pod for m in self.members if not m.gone and not replaced(m)]

    @property
    def kept_pods(self) -> list[Pod]:
        """Those that only the recorder or Prometheus knows, without the ones that were replaced."""
        return one_pod_a_slot(member for member in self.members if member.known_from in _KEEPERS)

    @cached_property
    def state(self) -> str:
        if self.outcome:
            return str(self.outcome[1].state)
        phases = {pod.status.phase for pod in self.current_pods}
        for phase in ("Failed", "Running", "Pending", "Succeeded"):
            if phase in phases:
                return phase
        if phases:
            return "Unknown"
        remembered = [m for m in self.members if m.known_from in _KEEPERS]
        kept = [member.pod.phase for member in remembered]
        if any(m.role == "launcher" and m.pod.phase == "Succeeded" for m in remembered):
            return "Succeeded"  # Its workers are deleted, and never end by themselves.
        if "Succeeded" in kept and kept.count("Succeeded") >= max(self.expected, 1):
            return "Succeeded"
        if "Failed" in kept:
            return "Failed"
        return "Gone" if self.members or self.assigned or not self.owners else "Pending"

    @cached_property
    def unplaced(self) -> int:
        """How many of its pods may have run somewhere that is not known."""
        known = [m for m in self.members if m.pod.node_name or not m.gone]
        indexed = {member.slot for member in known if member.index is not None}
        places = len(indexed) + sum(member.index is None for member in known) + len(self.assigned)
        return max(self.expected - places, 0 if places else 1)

    @property
    def coverage(self) -> str:
        found = len(self.pods)
        return f"{found} of {max(self.expected, found or len(self.members))} pods found"


def started(pod: Pod) -> datetime | None:
    return pod.status.start_time or pod.metadata.creation_timestamp


def ended(pod: Pod) -> datetime | None:
    return (pod.exit.finished_at if pod.exit else None) or pod.metadata.deletion_timestamp
