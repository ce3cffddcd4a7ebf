"""Pods grouped into attempts: one run of one job, with each pod's rank."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from opskit.discovery.labels import JOBSET, Frameworks, JobLabels
from opskit.model.pod import Pod

_LONG_AGO = datetime.min.replace(tzinfo=UTC)
_HELPER_ROLES = ("launcher", "dataset-initializer", "model-initializer")
Labelled = tuple[Pod, JobLabels]


@dataclass(frozen=True, slots=True)
class Member:
    pod: Pod
    role: str
    index: int | None
    rank: int | None
    """The node rank: the pod's place among the job's pods, not a process rank."""
    gone: bool
    """The pod no longer exists, and is known from an action's journal."""


@dataclass(frozen=True)
class Attempt:
    namespace: str
    job: str
    framework: str
    uid: str
    number: int
    """From 1, in order of start, among the attempts that can still be seen."""
    members: tuple[Member, ...]
    expected: int
    """At least this many pods belong to it, going by sizes and gaps in the indexes."""
    assigned: tuple[str, ...] = ()
    """Nodes that NVCRE recorded for it and that no pod names any more."""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.job}"

    @property
    def pods(self) -> list[Pod]:
        """The pods that still exist."""
        return [member.pod for member in self.members if not member.gone]

    @property
    def nodes(self) -> list[str]:
        return sorted({m.pod.node_name for m in self.members}.union(self.assigned) - {""})

    @property
    def started(self) -> datetime | None:
        return min(filter(None, (started(m.pod) for m in self.members)), default=None)

    @property
    def state(self) -> str:
        phases = {pod.phase for pod in self.pods}
        order = ("Failed", "Running", "Pending", "Succeeded")
        return next((p for p in order if p in phases), "Unknown" if phases else "Gone")

    @property
    def coverage(self) -> str:
        found = len(self.pods)
        return f"{found} of {max(self.expected, found)} pods found"


def started(pod: Pod) -> datetime | None:
    return pod.status.start_time or pod.metadata.creation_timestamp


def group(reader: Frameworks, pods: Iterable[Pod], gone: Iterable[Pod] = ()) -> list[Attempt]:
    """Attempts, oldest first within each job. Pods of no job are left out."""
    present = {(pod.key, pod.uid): pod for pod in pods}
    everyone = {(pod.key, pod.uid): pod for pod in gone} | present
    marked = [(pod, marks) for pod in everyone.values() if (marks := reader.labels_of(pod))]
    # NVCRE's launcher lacks the job label, and shares only its JobSet with the workers.
    adopters = {
        (pod.namespace, pod.labels[JOBSET]): marks
        for pod, marks in marked
        if JOBSET in pod.labels and marks.framework != "JobSet"
    }
    jobs: dict[tuple[str, str], list[Labelled]] = defaultdict(list)
    for pod, marks in marked:
        if marks.framework == "JobSet":
            jobs[pod.namespace, adopters.get((pod.namespace, marks.job), marks).job].append(
                (pod, marks)
            )
        else:
            jobs[pod.namespace, marks.job].append((pod, marks))
    return [
        _attempt(namespace, job, number, run, present)
        for (namespace, job), members in sorted(jobs.items())
        for number, run in enumerate(_runs(members), start=1)
    ]


def _runs(members: list[Labelled]) -> list[list[Labelled]]:
    runs: dict[tuple[str, str], list[Labelled]] = defaultdict(list)
    for pod, marks in members:
        if marks.uid:
            runs[marks.uid, marks.attempt].append((pod, marks))
    known = {key: _start(run) for key, run in runs.items()}
    for pod, marks in members:
        if not marks.uid:  # It joins the run that began nearest to it.
            when = started(pod) or _LONG_AGO
            near = [(abs(at - when), key) for key, at in known.items() if key[1] == marks.attempt]
            runs[min(near)[1] if near else ("", marks.attempt)].append((pod, marks))
    order = sorted(runs, key=lambda key: (_start(runs[key]), key[1].zfill(9), key[0]))
    return [runs[key] for key in order]


def _start(run: list[Labelled]) -> datetime:
    return min(filter(None, (started(pod) for pod, _ in run)), default=_LONG_AGO)


def _attempt(
    namespace: str, job: str, number: int, run: list[Labelled], present: dict[tuple[str, str], Pod]
) -> Attempt:
    all_marks = [marks for _, marks in run]
    frameworks = {marks.framework for marks in all_marks}
    # A worker alone may look like a PyTorchJob's, and NVCRE's launcher like a JobSet's.
    framework = min(frameworks, key=lambda name: (name in ("PyTorchJob", "JobSet"), name))
    lead = next(marks for marks in all_marks if marks.framework == framework)
    widths: dict[str, int] = defaultdict(int)
    replicas: dict[str, int] = defaultdict(int)
    for marks in all_marks:
        if marks.index is not None:
            widths[marks.role] = max(widths[marks.role], marks.index + 1)
            replicas[marks.role] = max(replicas[marks.role], marks.replica + 1)
    members = [
        Member(pod, m.role, m.index, _rank(m, lead, widths), (pod.key, pod.uid) not in present)
        for pod, m in run
    ]
    members.sort(key=lambda m: (m.rank is None, m.rank or 0, m.role, m.index or 0, m.pod.name))
    expected = max(marks.size or 0 for marks in all_marks)
    if lead.rank_rule != "none":
        slots = sum(widths[role] * replicas[role] for role in widths)
        # With runLauncherAsWorker the launcher holds index 0 of the workers' range.
        shared = _launcher_works(all_marks)
        expected = max(expected, slots - shared + sum(m.index is None for m in all_marks))
    return Attempt(namespace, job, framework, lead.uid, number, tuple(members), expected)


def _launcher_works(marks: list[JobLabels]) -> bool:
    indexes = {(m.role, m.index) for m in marks if m.framework in ("MPIJob", "PyTorchJob")}
    return ("launcher", 0) in indexes and ("worker", 0) not in indexes and len(indexes) > 1


def _rank(marks: JobLabels, lead: JobLabels, widths: dict[str, int]) -> int | None:
    if marks.index is None or lead.rank_rule == "none":
        return None
    if lead.framework == "MPIJob":
        return marks.index
    roles = [role for role in widths if role not in _HELPER_ROLES]
    if lead.rank_rule == "after-master" and "master" in roles:
        offset = {"master": 0, "worker": widths["master"]}.get(marks.role)
        return None if offset is None else offset + marks.index
    # With no master, PyTorch picks ranks at rendezvous; with several roles, the order is unknown.
    if lead.framework == "PyTorchJob" or roles != [marks.role]:
        return None
    return marks.replica * widths[marks.role] + marks.index
