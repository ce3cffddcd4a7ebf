"""Sorting pods into runs by their times alone, where nothing says whose they were."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from statistics import median_low

from opskit.discovery.attempts import Sighting, ended, started

_LONG_AGO = datetime.min.replace(tzinfo=UTC)
_NEVER = datetime.max.replace(tzinfo=UTC)
_BETWEEN_SCRAPES = timedelta(minutes=2)

Group = list[Sighting]


def with_generations(runs: Sequence[Group], unowned: Group) -> list[Group]:
    """Oldest first. Each generation joins the run that it overlaps, or else is one of its own."""
    groups = [list(run) for run in runs]
    spans = [(_first_start(run), max(map(_end, run))) for run in runs]
    for generation in _generations(unowned):
        start = _first_start(generation)
        end = median_low(map(_end, generation))
        overlapping = (n for n, (since, until) in enumerate(spans) if since < end and start < until)
        if (number := next(overlapping, None)) is None:
            groups.append(generation)
        else:
            groups[number] += generation
    return sorted(groups, key=_first_start)


def _generations(sightings: Group) -> list[Group]:
    """A new one begins when all the pods before have ended, and one of their places is retaken."""
    groups: list[Group] = []
    slots: set[object] = set()
    over = _LONG_AGO
    for each in sorted(sightings, key=_start):
        slot = each.labels.role, each.labels.replica, each.labels.index
        pause = _start(each) - over
        if not groups or pause > (
            -_BETWEEN_SCRAPES / 2 if slot in slots and _is_set(each) else _BETWEEN_SCRAPES
        ):
            groups.append([])
            slots = set()
            over = _LONG_AGO
        groups[-1].append(each)
        slots.add(slot)
        over = max(over, _end(each))
    return groups


def _is_set(sighting: Sighting) -> bool:
    """Pods with no index all have the same place, so taking it again shows nothing."""
    return sighting.labels.index is not None


def _start(sighting: Sighting) -> datetime:
    pod = sighting.pod
    return min(filter(None, (pod.metadata.creation_timestamp, started(pod))), default=_LONG_AGO)


def _first_start(group: Group) -> datetime:
    return min(map(_start, group))


def _end(sighting: Sighting) -> datetime:
    return ended(sighting.pod) or _NEVER
