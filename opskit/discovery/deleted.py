"""Deleted pods, rebuilt from the events that they left.

An event has a pod's name and none of its labels, so pods are matched to a job by how its
controller names them.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

import msgspec
from msgspec.structs import replace

from opskit.cluster.selectors import named
from opskit.discovery.attempts import KnownFrom, Sighting
from opskit.discovery.catalog import Catalog
from opskit.discovery.labels import JobLabels
from opskit.discovery.runs import Run
from opskit.model import kinds
from opskit.model.base import Metadata
from opskit.model.objects import Event
from opskit.model.pod import Container, Pod, PodSpec
from opskit.model.workloads import LeaderWorkerSet, RayJob

_RANDOM = re.compile(r"(.+)-[a-z0-9]{5}")
_INDEXED = re.compile(r"(.+)-(0|[1-9]\d{0,5})")
_HASHED = re.compile(r"(.+)-[a-z0-9]{6,10}")
_RAY_POD = re.compile(r"-(?:head|worker)-[a-z0-9]{5}$")
_RAY_CLUSTER_END = re.compile(r"-[a-z0-9]{5}(?=-)")
_ASSIGNED = re.compile(r"Successfully assigned \S+ to (\S+)")
_CREATED = re.compile(r"(?:Created|Deleted) pod: (\S+)")
_STARTING = ("Scheduled", "Pulling", "Pulled", "Created", "Started")
_STOPPING = ("Killing", "Preempted", "Evicted", "Evict")
_GANG_SPREAD = timedelta(minutes=1)


class _Mould(msgspec.Struct, frozen=True):
    """What the pods that are named one way have in common."""

    labels: JobLabels
    containers: tuple[Container, ...] = ()
    shift: int | None = 0
    """From the number in a pod's name to its index. None if that number is no index."""
    size: int = 0


@dataclass(frozen=True)
class _Rebuilt:
    sighting: Sighting
    last_seen: datetime

    @property
    def slot(self) -> object:
        return _slot(self.sighting)


def namings(pod: str) -> dict[str, int | None]:
    """Each way in which a controller may have come to this name, with the index that implies."""
    found: dict[str, int | None] = {}
    if random := _RANDOM.fullmatch(pod):
        if indexed := _INDEXED.fullmatch(random[1]):
            found[f"{indexed[1]}-#-*"] = int(indexed[2])
        if hashed := _HASHED.fullmatch(random[1]):
            found[f"{hashed[1]}-*-*"] = None
    if indexed := _INDEXED.fullmatch(pod):
        found[f"{indexed[1]}-#"] = int(indexed[2])
    if random:
        found[f"{random[1]}-*"] = None
    if _RAY_POD.search(pod):  # A group's name follows the cluster's, which ends in a random part.
        found |= {f"{pod[: each.end()]}/*": None for each in _RAY_CLUSTER_END.finditer(pod)}
    return found | {pod: 0}


def _by_naming(event: Event) -> list[tuple[str, str]]:
    subject = event.subject
    found = namings(subject.name) if subject.kind == "Pod" else ()
    return [(event.namespace, naming) for naming in found]


def add_deleted_pods(catalog: Catalog, runs: list[Run]) -> None:
    """Add them to one job's runs. Those of an attempt that has left no pod make a new run."""
    if not catalog.has_events(runs[0].namespace):
        return
    rebuilt = sorted(_rebuild(catalog, runs), key=lambda each: each.last_seen)
    if not rebuilt:
        return
    homes = [_Home(run) for run in reversed(runs)]
    earlier: dict[object, Sighting] = {}
    for each in rebuilt:
        home = next((home for home in homes if not home.is_after(each)), None)
        if home:
            home.add(each)
        else:
            earlier[each.slot] = each.sighting
    for home in homes:
        home.run.sightings += home.rebuilt.values()
    if earlier:
        runs.insert(0, _run_before(runs[0], list(earlier.values())))


class _Home:
    """A run, as a place where a deleted pod may belong."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.rebuilt: dict[object, Sighting] = {}
        self._made = run.owners[0].workload.metadata.creation_timestamp if run.owners else None
        self._start = run.start or self._made
        self._slots = set(map(_slot, run.sightings))

    def is_after(self, pod: _Rebuilt) -> bool:
        """Whether the run began after the pod was over. Slow scheduling must not look like that."""
        if self._start is None or pod.last_seen > self._start:
            return False
        stopped = pod.sighting.pod.metadata.deletion_timestamp
        return bool(
            pod.slot in self._slots
            or (stopped and stopped < self._start)
            or (self._made and pod.last_seen < self._made)
            or (self.run.restarts and pod.last_seen < self._start - _GANG_SPREAD)
        )

    def add(self, pod: _Rebuilt) -> None:
        # After a restart, only the last pod in each place is this attempt's.
        self.rebuilt[pod.slot if self.run.restarts else id(pod)] = pod.sighting


def _run_before(run: Run, sightings: list[Sighting]) -> Run:
    made = run.owners[0].workload.metadata.creation_timestamp if run.owners else None
    times = (each.pod.metadata.creation_timestamp for each in sightings)
    stops = (each.pod.metadata.deletion_timestamp for each in sightings)
    last = max(filter(None, (*times, *stops)), default=None)
    if made and last and last < made:  # Another job, which had the same name.
        return Run(run.namespace, replace(run.lead, uid=""), sightings)
    restarts = max(run.restarts - 1, 0)
    return Run(run.namespace, run.lead, sightings, run.owners, restarts=restarts, size=run.size)


def _slot(sighting: Sighting) -> object:
    labels = sighting.labels
    return (
        sighting.pod.name if labels.index is None else (labels.role, labels.replica, labels.index)
    )


def _rebuild(catalog: Catalog, runs: list[Run]) -> Iterator[_Rebuilt]:
    namespace = runs[0].namespace
    seen = {(each.pod.name, each.pod.uid) for run in runs for each in run.sightings}
    names = {name for name, _ in seen}
    jobs = {o.workload.name for run in runs for o in run.owners if o.kind is kinds.BATCH_JOBS}
    created = _created_by(catalog, namespace, jobs)
    moulds = _moulds(runs, created)
    events: dict[tuple[str, str], list[Event]] = defaultdict(list)
    found: dict[str, tuple[_Mould, int | None]] = {}
    strays = [
        (naming, event)
        for naming in moulds
        for event in catalog.read(kinds.EVENTS).lookup(_by_naming, (namespace, naming))
        if (event.subject.name, event.subject.uid) not in seen
        if event.subject.uid or event.subject.name not in names
    ]
    present = catalog.read(kinds.PODS, named(event.subject.name for _, event in strays)).store
    for naming, event in strays:
        name = event.subject.name
        uid = event.subject.uid
        namesake = present.get(f"{namespace}/{name}")
        if namesake and (name not in names or uid in ("", namesake.uid)):
            continue
        found[name] = moulds[naming], namings(name)[naming]
        events[name, uid].append(event)
    for name, event in created.items():
        naming = next((each for each in namings(name) if each in moulds), "")
        if naming and name not in names and name not in found:
            found[name] = moulds[naming], namings(name)[naming]
            events[name, ""].append(event)
    for (name, uid), about in events.items():
        mould, number = found[name]
        if name in created or not _is_anothers(catalog, namespace, name, jobs, mould, number):
            yield from _pod(Metadata(name, namespace, uid), mould, number, about)


def _created_by(catalog: Catalog, namespace: str, jobs: set[str]) -> dict[str, Event]:
    events = (event for job in jobs for event in catalog.events_about("Job", namespace, job))
    searched = ((_CREATED.search(event.text), event) for event in events)
    return {found[1]: event for found, event in searched if found}


def _is_anothers(
    catalog: Catalog, namespace: str, name: str, jobs: set[str], mould: _Mould, number: int | None
) -> bool:
    """`train-2-abcde` may be pod 2 of `train`, or a pod of the Job `train-2`."""
    if mould.size and number is not None and number >= mould.size:
        return True
    random = _RANDOM.fullmatch(name)
    if not random or random[1] in jobs or number is None:
        return False
    return catalog.owner(kinds.BATCH_JOBS, namespace, random[1]) is not None


def _moulds(runs: list[Run], created: dict[str, Event]) -> dict[str, _Mould]:
    moulds: dict[str, _Mould] = {}
    for run in runs:
        moulds |= dict(_declared(run))
    lead = replace(runs[-1].lead, index=None)
    for name, event in created.items():  # Its Job may be gone, and with it the mode of naming.
        indexed = f"{event.subject.name}-#-*"
        if indexed in namings(name):
            moulds.setdefault(indexed, _Mould(lead))
    containers = {}
    for run in runs:
        for sighting in run.sightings:
            pod = sighting.pod
            labels = sighting.labels
            containers[labels.role] = pod.spec.containers
            naming, number = _naming_of(pod.name, labels)
            shift = None if labels.index is None or number is None else labels.index - number
            size = moulds[naming].size if naming in moulds else 0
            moulds[naming] = _Mould(labels, pod.spec.containers, shift, size)
    return {
        naming: replace(mould, containers=mould.containers or containers.get(mould.labels.role, ()))
        for naming, mould in moulds.items()
    }


def _declared(run: Run) -> Iterator[tuple[str, _Mould]]:
    # Innermost first, so that a JobSet's word on roles outranks its Jobs'.
    for owner in reversed(run.owners):
        workload = owner.workload
        roles = owner.workload.roles
        if isinstance(workload, LeaderWorkerSet):
            roles = workload.roles_of(run.lead.job)
        for role in roles:
            labels = replace(run.lead, role=role.name, replica=role.replica, index=None)
            # A group's workers count from 1, after its leader.
            size = workload.size if isinstance(workload, LeaderWorkerSet) else role.indexes
            yield role.naming, _Mould(labels, size=size)
        if isinstance(workload, RayJob):
            cluster = workload.status.ray_cluster_name
            yield f"{cluster}/*", _Mould(replace(run.lead, role="", index=None))


def _naming_of(name: str, labels: JobLabels) -> tuple[str, int | None]:
    for naming, number in namings(name).items():
        # In a job named `run-3`, the 3 is no index.
        cuts_job = name.startswith(labels.job) and not naming.startswith(labels.job)
        stray_number = naming.endswith("#-*") and number != labels.index
        hashed = naming.endswith("*-*") and labels.framework != "Deployment"
        if not (cuts_job or stray_number or hashed):
            return naming, number
    return name, None


def _pod(
    meta: Metadata, mould: _Mould, number: int | None, events: list[Event]
) -> Iterator[_Rebuilt]:
    node = ""
    known_from = KnownFrom.CONTROLLER
    for event in events:
        if event.reason == "Scheduled" and (assigned := _ASSIGNED.match(event.text)):
            node = assigned[1]
            known_from = KnownFrom.SCHEDULER
            break
        if event.kubelet:
            node = event.kubelet
            known_from = KnownFrom.KUBELET

    def first(reasons: tuple[str, ...]) -> datetime | None:
        return min(
            filter(None, (e.first_seen for e in events if e.reason in reasons)), default=None
        )

    born = first((*_STARTING, "SuccessfulCreate"))
    stopped = first(_STOPPING)
    last_seen = stopped or max(filter(None, (event.last_seen for event in events)), default=None)
    was_made = node or stopped or any(event.subject.kind == "Job" for event in events)
    if last_seen is None or not was_made:  # It only ever waited for a node.
        return
    meta = replace(meta, creation_timestamp=born, deletion_timestamp=stopped)
    index = None if number is None or mould.shift is None else number + mould.shift
    pod = Pod(meta, PodSpec(node, containers=mould.containers))
    yield _Rebuilt(Sighting(pod, replace(mould.labels, index=index), known_from), last_seen)
