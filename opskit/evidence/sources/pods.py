"""How each pod ended, or why it cannot start: from its status, its events and our journals."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from opskit.cluster.journal_labels import journals_of_nodes
from opskit.cluster.reader import Reader
from opskit.discovery.attempts import Attempt, KnownFrom, Member, started
from opskit.discovery.catalog import by_subject
from opskit.discovery.directory import Directory
from opskit.evidence.log_scan import LogScanner
from opskit.evidence.observations import Meaning, Observation, Window
from opskit.evidence.signatures import Signatures, Vocabulary, Where
from opskit.model.gaps import Gap
from opskit.model.journal import Journal
from opskit.model.kinds import EVENTS
from opskit.model.objects import Event
from opskit.model.pod import SIGNALLED, UNKNOWN_EXIT_CODE, ContainerStatus, Exit, Pod
from opskit.support.text import count

STATUS = "pod status"
EVENT = "pod events"
_OWN_EXIT = "Error"
"""With any other reason, a termination message is the runtime's."""
_RECENT_RESTART = timedelta(hours=2)
_SHORT_RUN = timedelta(minutes=10)
_TIDYING = timedelta(seconds=5)
"""A pod that had died this long before it was marked was only being cleared away."""
_STUCK_STARTING = timedelta(minutes=2)
"""Volumes and sandboxes often fail once or twice, and then work."""


class Pods:
    name = STATUS

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary

    def observe(
        self, reader: Reader, attempt: Attempt, window: Window
    ) -> Iterator[Observation | Gap]:
        now = reader.now()
        signatures = self._vocabulary[Where.POD]
        events = reader.read(EVENTS, attempt.namespace)
        emptied = {member.pod.node_name for member in attempt.members if member.gone} - {""}
        evictions = _evictions(journals_of_nodes(reader, emptied)[0]) if emptied else {}
        scanner = LogScanner(self._vocabulary[Where.LOG], attempt, Directory(attempt))
        yield from events.gaps
        for member in attempt.members:
            pod = member.pod
            own = (
                None if member.known_from is KnownFrom.JOURNAL else ending_of(pod, signatures, now)
            )
            if member.gone and pod.uid in evictions and not _came_first(own):
                own = _evicted_by_us(pod, evictions[pod.uid])
            about = events.lookup(by_subject, (pod.namespace, "Pod", pod.name))
            if own:
                yield own
            seen = [
                _of_event(
                    member,
                    event,
                    signatures,
                    now,
                    explained=bool(own and own.meaning is not Meaning.EXIT),
                )
                for event in about
                if _concerns(event, pod, window)
                and (event.type == "Warning" or signatures.match(_line(event)))
            ]
            seen += _loops(pod)
            yield from (replace(each, node=pod.node_name, pod=pod.name) for each in seen)
            # With FallbackToLogsOnError, the message is the end of the log.
            for status in pod.status.containers:
                if (end := bad_exit(status, now)) and end.message and end.reason == _OWN_EXIT:
                    yield from scanner.errors(
                        "termination message", member, end.message.encode(), ended=True
                    )


def ending_of(pod: Pod, signatures: Signatures, now: datetime) -> Observation | None:
    """From its status alone. None for a pod that runs, or ended well."""
    if pod.phase == "Succeeded":
        return None
    end = _first_exit(pod, now)
    exited = end.finished_at if end else None
    changes = (condition.last_transition_time for condition in pod.status.conditions)
    ended = exited or max(filter(None, changes), default=None)
    for line, time, quote in _statements(pod, end, ended):
        if match := signatures.match(line):
            return _ending(match.signature.observed(STATUS, quote), pod, time)
    deleted = pod.metadata.deletion_timestamp
    if deleted and exited and deleted <= exited and not _crashed_earlier(pod, now):
        stopped = Observation(STATUS, "deleted", Meaning.STOPPED, "was deleted while it ran")
        return _ending(stopped, pod, deleted)
    if end and end.exit_code == UNKNOWN_EXIT_CODE:
        text = "exited with an error"
    elif end:
        text = f"exited with code {end.exit_code}"
    elif pod.phase == "Failed":
        text = f"failed {pod.status.reason}".strip()
    else:
        return None
    node = pod.node_name
    return Observation(
        STATUS, "exit", Meaning.EXIT, text, time=ended, node=node, pod=pod.name, ending=True
    )


def _first_exit(pod: Pod, now: datetime) -> Exit | None:
    ailing = (status for status in pod.status.containers if not _got_over_it(pod, status, now))
    exits = filter(None, (bad_exit(status, now) for status in ailing))
    return min(exits, key=lambda e: (e.finished_at or now, e.reason != "OOMKilled"), default=None)


def _got_over_it(pod: Pod, status: ContainerStatus, now: datetime) -> bool:
    """Whether the pod is being deleted, long after this container was restarted."""
    deleted = pod.metadata.deletion_timestamp
    before = status.last_state.terminated
    is_running = not (status.state.waiting or status.state.terminated)
    if not (deleted and is_running and before and before.finished_at):
        return False
    return min(deleted, now) - before.finished_at >= _SHORT_RUN  # `deleted` includes its grace.


def _crashed_earlier(pod: Pod, now: datetime) -> bool:
    """Times are in whole seconds, and may tie. But a run that a deletion stops is not restarted."""
    end = _first_exit(pod, now)
    return bool(end) and any(end is each.last_state.terminated for each in pod.status.containers)


def bad_exit(status: ContainerStatus, now: datetime) -> Exit | None:
    """How the container failed, if it did, even if it has just been restarted in place."""
    end = status.state.terminated
    before = status.last_state.terminated
    if end is None and before and before.finished_at:
        end = before if status.state.waiting or now - before.finished_at < _RECENT_RESTART else None
    elif end and before and _has_failed(before) and _was_cut_short(end, before):
        end = before
    return end if end and _has_failed(end) else None


def _has_failed(end: Exit) -> bool:
    return bool(end.exit_code) or end.reason == "OOMKilled"


def _was_cut_short(end: Exit, before: Exit) -> bool:
    """At its limit of restarts, a Job's controller stops the run that follows the failed one."""
    was_stopped = end.exit_code in SIGNALLED and end.reason == _OWN_EXIT
    ran = end.finished_at - before.finished_at if end.finished_at and before.finished_at else None
    return was_stopped and ran is not None and ran < _SHORT_RUN


def _statements(
    pod: Pod, end: Exit | None, ended: datetime | None
) -> Iterator[tuple[str, datetime | None, str]]:
    """What its status says, weightiest first: a line to match, its time, and the words to quote."""
    status = pod.status
    exited = end.finished_at if end else None
    for mark in status.conditions:
        marked = mark.last_transition_time
        is_mark = mark.type in ("DisruptionTarget", "TerminationTarget") and mark.status == "True"
        if is_mark and not (exited and marked and marked - exited > _TIDYING):
            line = f"Condition {mark.type} {mark.reason}: {mark.message} {status.message}"
            yield line, min(filter(None, (marked, exited)), default=None), mark.message
    if status.reason:
        yield f"Status {status.reason}: {status.message}", ended or started(pod), status.message
    if end:
        # A message of the job's own could say anything, and is read as a log.
        words = "" if end.reason == _OWN_EXIT else end.message
        yield f"Terminated {abs(end.exit_code)} {end.reason}: {words}", ended, words
        return
    for container in status.containers:
        if waiting := container.state.waiting:
            yield f"Waiting {waiting.reason}: {waiting.message}", started(pod), waiting.message


def _ending(seen: Observation, pod: Pod, time: datetime | None) -> Observation:
    return replace(seen, time=time, node=pod.node_name, pod=pod.name, ending=True)


def _came_first(own: Observation | None) -> bool:
    return own is not None and own.meaning not in (Meaning.DISRUPTION, Meaning.STOPPED)


def _evictions(journals: list[Journal]) -> dict[str, Journal]:
    return {uid: journal for journal in journals for uid in journal.evicted}


def _evicted_by_us(pod: Pod, journal: Journal) -> Observation:
    text = f"was evicted for a {journal.kind} by {journal.requester}"
    seen = Observation("journals", "evicted", Meaning.DISRUPTION, text)
    return _ending(seen, pod, journal.evicted[pod.uid])


def _concerns(event: Event, pod: Pod, window: Window) -> bool:
    """Names are reused, by later attempts and by earlier ones."""
    if event.subject.uid and pod.uid:
        return event.subject.uid == pod.uid
    time = event.last_seen
    early = time and window.start and time < window.start
    return not (early or (time and window.superseded and time > window.end))


def _line(event: Event) -> str:
    return f"Event {event.reason}: {event.text}"


def _of_event(
    member: Member, event: Event, signatures: Signatures, now: datetime, explained: bool
) -> Observation:
    match = signatures.match(_line(event))
    if match and not explained and _ends_it(member, match.signature.meaning, event, now):
        return replace(
            match.signature.observed(EVENT, event.text), time=event.first_seen, ending=True
        )
    return Observation(EVENT, event.reason, Meaning.NOTE, event.text, time=event.first_seen)


def _ends_it(member: Member, meaning: Meaning, event: Event, now: datetime) -> bool:
    """Whether what an event tells of was the end of the pod, which may have got over it."""
    pod = member.pod
    if pod.phase == "Succeeded":
        return False
    if meaning in (Meaning.ENVIRONMENT, Meaning.SETUP, Meaning.WORKLOAD) and not member.gone:
        return pod.phase == "Pending" and now - (event.first_seen or now) > _STUCK_STARTING
    if meaning in (Meaning.ENVIRONMENT, Meaning.SETUP):
        # Of a deleted pod, only that it kept failing until the end, and was never stopped.
        lasted = (event.last_seen or now) - (event.first_seen or now)
        ran = pod.phase in ("Running", "Failed") or (not pod.phase and pod.terminating)
        return lasted > _STUCK_STARTING and not ran
    if meaning is Meaning.STOPPED and _crashed_earlier(pod, now):
        return False
    if meaning in (Meaning.STOPPED, Meaning.LOST):
        return member.gone or pod.terminating
    if meaning is Meaning.AMBIGUOUS and not member.gone:
        return any(bad_exit(status, now) for status in pod.status.containers)
    return True


def _loops(pod: Pod) -> Iterator[Observation]:
    for status in pod.status.containers:
        last = status.state.terminated or status.last_state.terminated
        if status.restart_count < 2 or not (last and last.exit_code and last.finished_at):
            continue
        brief = last.started_at and last.finished_at - last.started_at < _SHORT_RUN
        if status.state.waiting or brief:
            text = f"has been restarted {count(status.restart_count, 'time')}"
            yield Observation(STATUS, "restart-loop", Meaning.LOOP, text, time=last.finished_at)
            return
