"""The logs of an attempt's pods, those that can matter first."""

import itertools
from collections import defaultdict, deque
from collections.abc import Container, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from opskit.cluster.reader import Log, LogRequest, Reader
from opskit.cluster.selectors import named
from opskit.discovery.attempts import Attempt, KnownFrom, Member
from opskit.discovery.directory import Directory
from opskit.evidence.log_scan import LogScanner
from opskit.evidence.observations import Observation, Window
from opskit.evidence.signatures import Vocabulary, Where
from opskit.evidence.sources.pods import bad_exit
from opskit.evidence.speakers import relays
from opskit.model.gaps import Cause, Gap
from opskit.model.kinds import NODES
from opskit.model.pod import ContainerStatus
from opskit.model.quantity import is_gpu
from opskit.support.text import count, name_list

NAME = "logs"
MOST_BYTES = 2**30
"""Of all of one attempt's logs."""
_WITH_LOGS = (KnownFrom.POD, KnownFrom.WATCH, KnownFrom.RECORDER)
_NEVER = datetime.max.replace(tzinfo=UTC)


def log_requests(member: Member, now: datetime) -> list[LogRequest]:
    """The containers that failed, or else the one that does the work."""
    pod = member.pod
    if member.known_from not in _WITH_LOGS or not pod.node_name:
        return []
    statuses = pod.status.containers
    failed = [status for status in statuses if bad_exit(status, now)]
    working = [c.name for c in pod.spec.containers if any(map(is_gpu, c.resources.limits))]
    main = next(iter([*working, *(c.name for c in pod.spec.containers)]), "")
    requests = [
        LogRequest(pod, each.name, _has_restarted(each, now), member.gone) for each in failed
    ]
    has_run = pod.phase != "Pending" and (statuses or not pod.finished)
    if main and has_run and main not in (status.name for status in failed):
        requests.append(LogRequest(pod, main, gone=member.gone))
    return requests


def _has_restarted(status: ContainerStatus, now: datetime) -> bool:
    # While a container waits for its restart, the kubelet still serves the run that ended.
    return not status.state.waiting and bad_exit(status, now) is not status.state.terminated


def as_gap(log: Log) -> Gap | None:
    if log.gap is None and log.is_lost:
        return Gap(NAME, Cause.UNREADABLE, "The node no longer has them.")
    return log.gap


class Sample(NamedTuple):
    """The pods that can matter most, all on some nodes, and whichever peers their logs name."""

    pods: int
    nodes: Container[str]


class Logs:
    name = NAME

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._signatures = vocabulary[Where.LOG]

    def observe(
        self,
        reader: Reader,
        attempt: Attempt,
        window: Window,
        attached: Container[str] = (),
        sample: Sample | None = None,
    ) -> Iterator[Observation | Gap]:
        """The log of a pod in `attached` is not missed."""
        now = reader.now()
        known = reader.read(NODES, only=named(attempt.nodes))
        nodes = list(filter(None, map(known.get, attempt.nodes)))
        directory = Directory(attempt, nodes)
        scanner = LogScanner(self._signatures, attempt, directory)
        queue = _Queue(attempt, {node.name for node in nodes if not node.ready}, now)
        if sample:
            queue.keep(sample)
        missing: dict[Gap, list[str]] = defaultdict(list)
        for log in reader.logs(queue):
            member = queue.member(log.request)
            if gap := as_gap(log):
                # That a pod is deleted is said elsewhere.
                if not (member.gone or member.pod.name in attached):
                    missing[gap].append(member.pod.name)
                continue
            queue.bytes_read += len(log.text)
            status = next(
                (s for s in member.pod.status.containers if s.name == log.request.container), None
            )
            ended = member.pod.finished or bool(status and bad_exit(status, now))
            for observed in scanner.scan(NAME, member, log.text, ended=ended):
                if observed.peer and (peer := directory.host(observed.peer).member):
                    queue.hurry(peer)
                yield observed
        yield from scanner.comparisons()
        yield from _gaps(missing, queue.left())


def _gaps(missing: dict[Gap, list[str]], left: list[str]) -> Iterator[Gap]:
    by_cause: dict[Cause, list[Gap]] = defaultdict(list)
    for gap in missing:
        by_cause[gap.cause].append(gap)
    for cause, gaps in by_cause.items():
        pods = sorted({pod for gap in gaps for pod in missing[gap]})
        yield Gap(NAME, cause, f"No log of {name_list(pods, 3)}. {gaps[0].detail}")
    if left:
        yield Gap(
            NAME,
            Cause.PARTIAL,
            f"The logs of {count(len(left), 'pod')} were past the limit of time or size.",
        )


class _Queue:
    """Hands out requests one at a time, so that a peer which a log names can go next."""

    def __init__(self, attempt: Attempt, unready: set[str], now: datetime) -> None:
        ends = {id(m): m.pod.exit.finished_at if m.pod.exit else None for m in attempt.members}
        running = [member for member in attempt.members if not member.pod.finished]
        odd = len(running) < len(attempt.members) / 2

        def priority(member: Member) -> tuple[bool, bool, bool, datetime]:
            # A kubelet that is down would hold a connection for as long as we wait.
            stands_out = relays(attempt, member) or (odd and not member.pod.finished)
            failed = member.pod.phase == "Failed"
            return (
                member.pod.node_name in unready,
                not stands_out,
                not failed,
                ends[id(member)] or _NEVER,
            )

        self.bytes_read = 0
        self._members = {id(member.pod): member for member in attempt.members}
        self._waiting = {id(m.pod): deque(log_requests(m, now)) for m in attempt.members}
        self._order = deque(id(member.pod) for member in sorted(attempt.members, key=priority))

    def __iter__(self) -> "_Queue":
        return self

    def __next__(self) -> LogRequest:
        while self._order and self.bytes_read < MOST_BYTES:
            if requests := self._waiting[self._order[0]]:
                return requests.popleft()
            self._order.popleft()
        raise StopIteration

    def keep(self, sample: Sample) -> None:
        with_logs = (pod for pod in self._order if self._waiting[pod])
        kept = set(itertools.islice(with_logs, sample.pods))
        kept |= {pod for pod, each in self._members.items() if each.pod.node_name in sample.nodes}
        self._order = deque(pod for pod in self._order if pod in kept)

    def member(self, request: LogRequest) -> Member:
        return self._members[id(request.pod)]

    def hurry(self, member: Member) -> None:
        self._order.appendleft(id(member.pod))

    def left(self) -> list[str]:
        unread = (self._waiting[pod] for pod in dict.fromkeys(self._order))
        return [requests[0].pod.name for requests in unread if requests]
