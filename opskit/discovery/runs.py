"""Sorting pods into runs, and making attempts of those."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

import msgspec

from opskit.discovery.attempts import Attempt, KnownFrom, Member, Owner, Sighting, ended, started
from opskit.discovery.generations import with_generations
from opskit.discovery.labels import JOBSET, JobLabels
from opskit.discovery.ranks import Ranks
from opskit.model.workloads import Outcome

_LONG_AGO = datetime.min.replace(tzinfo=UTC)


@dataclass
class Run:
    """An attempt while it is being pieced together."""

    namespace: str
    lead: JobLabels
    """The labels that speak for the whole run."""
    sightings: list[Sighting] = field(default_factory=list)
    owners: list[Owner] = field(default_factory=list)
    outcome: tuple[Owner, Outcome] | None = None
    restarts: int = 0
    size: int = 0
    """As its owners give it."""

    @property
    def start(self) -> datetime | None:
        return _start(self.sightings)

    @property
    def is_under_way(self) -> bool:
        """Neither its owners nor any of its pods has ended."""
        phases = {s.pod.status.phase for s in self.sightings if s.known_from is KnownFrom.POD}
        return self.outcome is None and bool(phases) and phases <= {"Running", "Pending"}


def by_job(sightings: Iterable[Sighting]) -> dict[tuple[str, str], list[Run]]:
    """By namespace and job, its runs, oldest first."""
    sightings = list(sightings)
    # NVCRE's launcher lacks the job label, and shares only its JobSet with the workers.
    adopters = {
        (each.pod.namespace, each.pod.labels[JOBSET]): each.labels
        for each in sightings
        if JOBSET in each.pod.metadata.labels and each.labels.framework != "JobSet"
    }
    jobs: dict[tuple[str, str], list[Sighting]] = defaultdict(list)
    for sighting in sightings:
        namespace = sighting.pod.metadata.namespace
        labels = sighting.labels
        if labels.framework == "JobSet":
            labels = adopters.get((namespace, labels.job), labels)
        jobs[namespace, labels.job].append(sighting)
    return {(namespace, job): _runs(namespace, seen) for (namespace, job), seen in jobs.items()}


def _runs(namespace: str, seen: list[Sighting]) -> list[Run]:
    unowned = list(filter(_is_unowned, seen))
    if not unowned:
        return [_run(namespace, part) for run in _split(seen) for part in _renewed(run)]
    owned = [each for each in seen if not _is_unowned(each)]
    groups = [part for run in _split(owned) for part in _renewed(run)]
    runs = [_run(namespace, group) for group in with_generations(groups, unowned)]
    for run, after in reversed(list(zip(runs, [*runs[1:], None], strict=True))):
        if not all(map(_is_unowned, run.sightings)):
            continue
        if after and after.restarts:  # A count of restarts says that it was the same job.
            run.restarts = run.restarts or after.restarts - 1
            uid = after.lead.uid
        else:
            uid = run.sightings[0].pod.uid
        run.lead = msgspec.structs.replace(run.lead, uid=uid)
    return runs


def _is_unowned(sighting: Sighting) -> bool:
    return sighting.known_from is KnownFrom.PROMETHEUS and not sighting.labels.uid


def as_attempts(runs: list[Run]) -> list[Attempt]:
    attempts: list[Attempt] = []
    for run in runs:
        number = max(attempts[-1].number + 1 if attempts else 1, run.restarts + 1)
        attempts.append(_attempt(run, number))
    return attempts


def _split(sightings: list[Sighting]) -> list[list[Sighting]]:
    """By the owner's UID and the attempt's label."""
    if len({(each.labels.uid, each.labels.attempt) for each in sightings}) == 1:
        return [sightings]
    runs: dict[tuple[str, str], list[Sighting]] = defaultdict(list)
    for sighting in sightings:
        if sighting.labels.uid:
            runs[sighting.labels.uid, sighting.labels.attempt].append(sighting)
    known = {key: _start(run) or _LONG_AGO for key, run in runs.items()}
    for sighting in sightings:
        labels = sighting.labels
        if not labels.uid:  # It joins the run that began nearest to it.
            when = started(sighting.pod) or _LONG_AGO
            near = [(abs(at - when), key) for key, at in known.items() if key[1] == labels.attempt]
            runs[min(near)[1] if near else ("", labels.attempt)].append(sighting)
    order = sorted(runs, key=lambda key: (_start(runs[key]) or _LONG_AGO, key[1].zfill(9), key[0]))
    return [runs[key] for key in order]


def _renewed(run: list[Sighting]) -> list[list[Sighting]]:
    """Some controllers restart a job by making every pod again, with the same name and labels."""
    present = [each for each in run if each.known_from is KnownFrom.POD]
    if len(present) == len(run):
        return [run]
    start = _start(present)
    earlier: dict[str, Sighting] = {}
    later = []
    for each in sorted(run, key=lambda each: started(each.pod) or _LONG_AGO):
        end = ended(each.pod)
        if each.known_from is not KnownFrom.POD and start and end and end <= start:
            earlier[each.pod.name] = each
        else:
            later.append(each)
    if earlier.keys().isdisjoint(each.pod.name for each in present):
        return [run]
    return [list(earlier.values()), later]


def _start(sightings: Iterable[Sighting]) -> datetime | None:
    return min(filter(None, (started(each.pod) for each in sightings)), default=None)


def _run(namespace: str, sightings: list[Sighting]) -> Run:
    all_labels = [each.labels for each in sightings]
    unalike = {(each.framework, each.uid): each for each in reversed(all_labels)}
    # A worker alone may look like a PyTorchJob's, and NVCRE's launcher like a JobSet's.
    lead = min(
        reversed(unalike.values()),
        key=lambda each: (each.framework in ("PyTorchJob", "JobSet"), each.framework, not each.uid),
    )
    return Run(namespace, lead, sightings, restarts=max(each.restarts or 0 for each in all_labels))


def _member(seen: Sighting, ranks: Ranks) -> Member:
    labels = seen.labels
    rank = ranks.of(seen.labels)
    return Member(seen.pod, labels.role, labels.index, rank, seen.known_from, labels.replica)


def _attempt(run: Run, number: int) -> Attempt:
    roles = [role for owner in run.owners for role in owner.workload.roles]
    ranks = Ranks(run.lead, [(each.pod, each.labels) for each in run.sightings], roles)
    members = [_member(each, ranks) for each in run.sightings]
    members.sort(key=lambda m: (m.rank is None, m.rank or 0, m.role, m.index or 0, m.pod.name))
    return Attempt(
        run.namespace,
        run.lead.job,
        run.lead.framework,
        run.lead.uid,
        number,
        tuple(members),
        expected=max(ranks.expected, run.size),
        owners=tuple(run.owners),
        outcome=run.outcome,
        restarts=run.restarts,
    )
