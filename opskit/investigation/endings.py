"""How and when each pod of an attempt came to grief."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto

from opskit.discovery.attempts import Attempt, started
from opskit.model.journal import Journal
from opskit.model.objects import Event
from opskit.model.pod import Exit, Pod

_RECENT_RESTART = timedelta(hours=2)
_SEPARATE_INCIDENT = timedelta(minutes=45)
_ASSIGNED = re.compile(r"Successfully assigned \S+ to (\S+)")


class Way(Enum):
    ERROR = auto()
    """Its process failed, which says nothing about why."""
    OWN_FAULT = auto()
    DISRUPTED = auto()
    NODE_LOST = auto()
    REJECTED = auto()
    """The kubelet could not hand over its devices."""
    UNSEEN = auto()
    """The kubelet came back and found it dead."""


@dataclass(frozen=True, slots=True)
class Ending:
    pod: str
    node: str
    time: datetime | None
    way: Way
    text: str


_MARKS = {
    "PreemptionByScheduler": (Way.DISRUPTED, "was preempted by the scheduler"),
    "PreemptionByKubeScheduler": (Way.DISRUPTED, "was preempted by the scheduler"),
    "EvictionByEvictionAPI": (Way.DISRUPTED, "was evicted, as in a drain"),
    "TerminationByKubelet": (Way.DISRUPTED, "was stopped by its kubelet (pressure or shutdown)"),
    "DeletionByTaintManager": (Way.NODE_LOST, "was deleted because of a taint on its node"),
    "DeletionByPodGC": (Way.NODE_LOST, "was collected because its node was gone"),
}
_POD_REASONS = {
    "Evicted": (Way.DISRUPTED, "was evicted by its kubelet"),
    "Preempting": (Way.DISRUPTED, "was preempted by its kubelet"),
    "Shutdown": (Way.DISRUPTED, "was stopped for a node shutdown"),
    "NodeShutdown": (Way.DISRUPTED, "was stopped for a node shutdown"),
    "Terminated": (Way.DISRUPTED, "was stopped for a node shutdown"),
    "NodeLost": (Way.NODE_LOST, "lost its node"),
    "DeadlineExceeded": (Way.OWN_FAULT, "ran past its deadline"),
    "UnexpectedAdmissionError": (Way.REJECTED, "was rejected by the kubelet"),
}
_EVENT_REASONS = {
    "Preempted": (Way.DISRUPTED, "was preempted"),
    "Evict": (Way.DISRUPTED, "was evicted by its scheduler"),
    "Evicted": (Way.DISRUPTED, "was evicted"),
}
_OWN_LIMIT = re.compile(r"exceeds? the (total )?limit|exceeded its local ephemeral storage limit")


def endings(
    attempt: Attempt, events: Sequence[Event], journals: Iterable[Journal], now: datetime
) -> list[Ending]:
    """One for each pod that did not end well, earliest first. `events` are about its pods."""
    found = [ending for pod in attempt.pods if (ending := of_pod(pod, now))]
    explained = {ending.pod for ending in found if ending.way is not Way.ERROR}
    outside = [*_evicted_by_us(attempt, journals), *_from_events(attempt, events)]
    earliest: dict[str, Ending] = {}
    for ending in sorted(found + [e for e in outside if e.pod not in explained], key=_when):
        earliest.setdefault(ending.pod, ending)
    return _last_incident(attempt, list(earliest.values()))


def _when(ending: Ending) -> tuple[float, bool, str]:
    seconds = ending.time.timestamp() if ending.time else float("inf")
    return seconds, ending.way is Way.ERROR, ending.pod


def of_pod(pod: Pod, now: datetime) -> Ending | None:
    if pod.phase == "Succeeded":
        return None
    exit_ = _first_bad_exit(pod, now)
    exited = exit_.finished_at if exit_ else None

    def ending(time: datetime | None, way: Way, text: str) -> Ending:
        if _OWN_LIMIT.search(pod.status.message):
            way, text = Way.OWN_FAULT, "was evicted for exceeding its own storage limit"
        return Ending(pod.name, pod.node_name, time, way, text)

    for mark in pod.status.conditions:
        if mark.type in ("DisruptionTarget", "TerminationTarget") and mark.status == "True":
            marked = mark.last_transition_time
            # A pod that had already died is only being tidied away.
            if not (exited and marked and marked - exited > timedelta(seconds=5)):
                known = _MARKS.get(mark.reason, (Way.DISRUPTED, f"was stopped ({mark.reason})"))
                return ending(min(filter(None, (marked, exited)), default=None), *known)
    changed = max(
        filter(None, (c.last_transition_time for c in pod.status.conditions)), default=None
    )
    if pod.status.reason in _POD_REASONS:
        return ending(exited or changed or started(pod), *_POD_REASONS[pod.status.reason])
    if exit_:
        return ending(exited or changed, *_read_exit(exit_))
    if pod.phase == "Failed":
        return ending(changed, Way.ERROR, f"failed {pod.status.reason}".strip())
    return None


def _first_bad_exit(pod: Pod, now: datetime) -> Exit | None:
    exits = []
    for status in (*pod.status.init_container_statuses, *pod.status.container_statuses):
        end, before = status.state.terminated, status.last_state.terminated
        if end is None and before and before.finished_at:  # Restarted in place.
            current = status.state.waiting or now - before.finished_at < _RECENT_RESTART
            end = before if current else None
        if end and (end.exit_code or end.reason == "OOMKilled"):
            exits.append(end)
    return min(exits, key=lambda e: (e.finished_at or now, e.reason != "OOMKilled"), default=None)


def _read_exit(end: Exit) -> tuple[Way, str]:
    if end.reason == "OOMKilled":
        return Way.OWN_FAULT, "ran out of memory (OOMKilled)"
    if end.reason in ("Unknown", "ContainerStatusUnknown"):
        return Way.UNSEEN, "was found dead when its kubelet looked again"
    if end.exit_code in (126, 127):
        return Way.OWN_FAULT, f"could not run its command (exit code {end.exit_code})"
    return Way.ERROR, f"exited with code {end.exit_code}"


def _evicted_by_us(attempt: Attempt, journals: Iterable[Journal]) -> Iterator[Ending]:
    gone = {m.pod.uid: m.pod for m in attempt.members if m.gone}
    for journal in journals:
        for pod in (gone[uid] for uid in gone.keys() & journal.evicted.keys()):
            text = f"was evicted for a {journal.kind} by {journal.user}"
            yield Ending(pod.name, pod.node_name, journal.evicted[pod.uid], Way.DISRUPTED, text)


def _from_events(attempt: Attempt, events: Sequence[Event]) -> Iterator[Ending]:
    """A preempted pod is deleted, and then only its events are left."""
    nodes = scheduled_to(events) | {m.pod.name: m.pod.node_name for m in attempt.members}
    for event in events:
        if known := _EVENT_REASONS.get(event.reason):
            name = event.subject.name
            yield Ending(name, nodes.get(name, ""), event.first_seen, *known)


def scheduled_to(events: Iterable[Event]) -> dict[str, str]:
    matches = ((event.subject.name, _ASSIGNED.match(event.text)) for event in events)
    return {pod: match[1] for pod, match in matches if match}


def _last_incident(attempt: Attempt, found: list[Ending]) -> list[Ending]:
    """Leave out a pod that failed long before the rest, if another then took its place."""
    slots = {m.pod.name: (m.role, m.index) for m in attempt.members}
    latest = max(filter(None, (ending.time for ending in found)), default=None)

    def outlived(ending: Ending) -> bool:
        if not (latest and ending.time and latest - ending.time > _SEPARATE_INCIDENT):
            return False
        peers = (m.pod for m in attempt.members if slots.get(ending.pod) == (m.role, m.index))
        return ending.pod not in slots or any((started(p) or latest) >= ending.time for p in peers)

    return [ending for ending in found if not outlived(ending)]
