"""One attempt's observations, sorted by whose they are and by when the failure came."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from opskit.discovery.attempts import Attempt, Member, started
from opskit.evidence.log_times import FLUSH
from opskit.evidence.observations import (
    HELD,
    MONITORED,
    NODE_REPLACED,
    NOT_HELD,
    NOT_MONITORED,
    OUTLASTED,
    SAME_GPUS,
    SYMPTOMS,
    Meaning,
    Observation,
)

# All in seconds from the first failure.
LEAD = 35 * 60  # Peers of a hung rank wait out NCCL's timeout, which is 10 or 30 minutes.
LAG = 180  # Monitors poll, and a silent node is declared NotReady only after a minute.
LOSS_LAG = 600  # Pods of a lost node are tolerated for five minutes more.
RETURN_LAG = 1800  # A GPU server can take this long to boot.
TIE = 30  # Clocks differ, and a peer may exit before the kubelet has reaped the cause.
CLOSE = 120  # A fault this soon before an OOM or a preemption still comes first.
START_UP = 600  # A job that outlives this has shown that it can run where it is.
_SEPARATE_INCIDENT = 45 * 60
_ROUNDING = timedelta(seconds=2)
"""An exit is dated to the second."""

NO_EXIT_OF_ITS_OWN = (Meaning.LOST, Meaning.FOUND_DEAD)
# With no pod failed, only these say that a job has stopped working.
_STALLS = (Meaning.TIMEOUT, Meaning.STUCK)
_SAY_NOTHING = (
    Meaning.SLOW,
    Meaning.NOTE,
    Meaning.LOG_END,
    Meaning.LOOP,
    Meaning.PROGRESS,
    Meaning.HINT,
)
_BOOKKEEPING = (HELD, NOT_HELD, MONITORED, NOT_MONITORED, SAME_GPUS, OUTLASTED)
_SURVIVABLE = (Meaning.STUCK, Meaning.LINK, Meaning.NETWORK)
_CATCHABLE = (Meaning.WORKLOAD, Meaning.ENVIRONMENT, *SYMPTOMS)
_ON_A_GPU = ("watchdog-timeout", "watchdog-stuck")
"""Waits that need a working driver. One for the rendezvous or the store comes before that."""


class Case:
    """
    Attributes:
        endings: One for each pod that did not end well, and the job's own; earliest first.
        reports: What the job's own processes said that bears on the failure; earliest first.
        signs: By node, what the machine has shown at any time.
        kernel_logs: The nodes whose kernel log was read.
        late_kernel_logs: By node, the name of one that begins only after the failure.
        without_gpus: In a job that has GPUs, the pods that hold none, such as its launcher.
        lagging: The stragglers of a job that runs on, the worst first.
        held: By UUID, whether the job held a GPU, on the shared nodes where that is known.
        outlasted: The machines that are gone, but are known to have been there long afterwards.
        first: When the first failure was.
    """

    def __init__(self, attempt: Attempt, observations: Sequence[Observation]) -> None:
        self.attempt = attempt
        self.observations = observations
        self.members: dict[str, list[Member]] = defaultdict(list)
        for member in attempt.members:
            self.members[member.pod.node_name].append(member)
        self.endings = _endings(attempt, [seen for seen in observations if seen.ending])
        self.ending_of = {seen.pod: seen for seen in self.endings if seen.pod}
        self.ended_on = by_node(self.endings)
        lasting = [seen for seen in observations if not seen.ending]
        self.progress = [seen for seen in lasting if seen.meaning is Meaning.PROGRESS]
        self._worked_until = _worked_until(self.progress, _earliest(self.endings))
        self.last_lines = {s.pod: s for s in lasting if s.meaning is Meaning.LOG_END and s.pod}
        kernel_logs = [s for s in lasting if s.meaning is Meaning.LOG_END and not s.pod]
        self.kernel_logs = {seen.node for seen in kernel_logs}
        self._kernel_sources = {seen.source for seen in kernel_logs}
        self.without_gpus = _without_gpus(attempt)
        self.lagging = [seen for seen in lasting if seen.meaning is Meaning.SLOW]
        self.held = {s.gpu: s.code == HELD for s in lasting if s.code in (HELD, NOT_HELD) and s.gpu}
        signs = [s for s in lasting if s.node and not s.pod and s.code not in _BOOKKEEPING]
        self.outlasted = {seen.node for seen in lasting if seen.code == OUTLASTED}
        same = {seen.node for seen in lasting if seen.code == SAME_GPUS}
        signs = [seen for seen in signs if not (seen.code == NODE_REPLACED and seen.node in same)]
        reports = [s for s in lasting if (s.pod or not s.node) and s.meaning not in _SAY_NOTHING]
        reports = _without_optional_imports([seen for seen in reports if not self.outlived(seen)])
        reports = _without_vague_stalls(reports)
        stalls = [seen for seen in reports if seen.meaning in _STALLS]
        # A fault in a running pod's log is no failure by itself, any more than one on its node.
        if stalls or not attempt.pods:
            stalls += [seen for seen in reports if seen.meaning is Meaning.FAULT]
        self.failed = bool(self.endings or (stalls and attempt.state != "Succeeded"))
        self.first = _earliest(self.endings) or _earliest(stalls)
        begins = (seen for seen in signs if seen.code == "kernel-log-begins")
        self.late_kernel_logs = {
            s.node: s.source for s in begins if (self.offset(s.time) or 0) > TIE
        }
        signs = [seen for seen in signs if seen.code != "kernel-log-begins"]
        reports = [seen for seen in reports if (self.offset(seen.time) or 0) >= -LEAD]
        spread = self._widespread([*reports, *filter(self.bears_on_it, signs)])
        reports = self._without_echoes(_as_spread(reports, spread))
        # Logs arrive in any order, and the same case must give the same words.
        self.reports = sorted(reports, key=lambda seen: (self.order(seen), seen.pod))
        self.reported_on = by_node(self.reports)
        self.signs = by_node(_as_spread(signs, spread))
        self.looping = any(seen.meaning is Meaning.LOOP for seen in lasting)
        self.symptoms = [seen for seen in self.reports if seen.meaning in SYMPTOMS]

    def offset(self, moment: datetime | None) -> float | None:
        return (moment - self.first).total_seconds() if moment and self.first else None

    def start_on(self, node: str) -> float | None:
        """When the job began to hold the node, as an offset."""
        starts = (started(member.pod) for member in self.members.get(node, ()))
        return self.offset(min(filter(None, starts), default=self.attempt.started))

    def is_timely(self, sign: Observation) -> bool:
        """Whether it came while the job held the node, and around the failure."""
        offset = self.offset(sign.time)
        return offset is not None and -LEAD <= offset <= LAG and self._since_start(sign)

    def outlived(self, seen: Observation) -> bool:
        """Whether the job got over a stall, a lost link or an error that it caught."""
        if seen.meaning in _CATCHABLE and (last := self.last_lines.get(seen.pod)):
            # Often one rank alone logs its steps. The others only show that they lived on.
            return self.worked_after(seen) and _well_after(last.time, seen.time)
        return seen.meaning in _SURVIVABLE and self.worked_after(seen)

    def worked_after(self, seen: Observation) -> bool:
        return _well_after(self._worked_until, seen.time or seen.latest)

    def came_after_the_exit(self, sign: Observation) -> bool:
        """Whether its node's pods had all told how they ended by then.

        A monitor dates a fault when it notices it, so the caller must know that the time is exact.
        """
        ended = self.ended_on.get(sign.node, ())
        told = (
            seen.meaning not in NO_EXIT_OF_ITS_OWN
            and bool(seen.time and sign.time and sign.time - seen.time > _ROUNDING)
            for seen in ended
        )
        return bool(ended) and all(told)

    def is_from_the_kernel(self, sign: Observation) -> bool:
        return sign.source in self._kernel_sources

    def bears_on_it(self, sign: Observation) -> bool:
        return self.is_timely(sign) and not self.outlived(sign)

    def near(self, node: str, lag: float, *meanings: Meaning) -> list[Observation]:
        signs = (sign for sign in self.signs.get(node, ()) if sign.meaning in meanings)
        dated = ((sign, self.offset(sign.time)) for sign in signs)
        return [sign for sign, offset in dated if offset is not None and -LEAD <= offset <= lag]

    def moment(self, seen: Observation) -> float | None:
        """Its offset. A line with no time is dated by its pod, if that then exited by itself."""
        ending = self.ending_of.get(seen.pod)
        if seen.time is None and ending and ending.meaning is Meaning.EXIT:
            return self.offset(ending.time)
        return self.offset(seen.time)

    def is_gone(self, node: str) -> bool:
        return any(
            s.meaning is Meaning.GONE and self._since_start(s) for s in self.signs.get(node, ())
        )

    def was_down(self, node: str) -> bool:
        still = any(s.meaning is Meaning.DOWN and s.until for s in self.signs.get(node, ()))
        returned = self.near(node, RETURN_LAG, Meaning.RETURN, Meaning.REBOOT)
        return still or self.is_gone(node) or any(map(self._since_start, returned))

    def is_hanging(self, node: str) -> bool:
        """A pod there still looks alive, though the job has failed."""
        alive = (m for m in self.members.get(node, ()) if not m.gone and not m.pod.finished)
        return node not in self.ended_on and any(alive)

    def _since_start(self, sign: Observation) -> bool:
        offset = self.offset(sign.time)
        start = self.start_on(sign.node)
        return offset is None or start is None or offset >= start

    def order(self, seen: Observation) -> tuple[bool, float]:
        """A sort key: the earliest first, and the undated last."""
        moment = self.moment(seen)
        return moment is None, moment or 0

    def _widespread(self, timely: list[Observation]) -> set[str]:
        """The codes that several of the job's nodes show."""
        ours = set(self.attempt.nodes)
        nodes: dict[str, set[str]] = defaultdict(set)
        for seen in timely:
            if seen.widespread and seen.node in ours:
                nodes[seen.code].add(seen.node)
        return {code for code, showing in nodes.items() if len(showing) > 1}

    def _without_echoes(self, reports: list[Observation]) -> list[Observation]:
        """Most machines do not break at once. Their logs repeat one's error, or only its words."""
        nodes: dict[str, set[str]] = defaultdict(set)
        for seen in reports:
            if seen.meaning is Meaning.FAULT and seen.witness and seen.node:
                nodes[seen.code].add(seen.node)
        read = {seen.node for seen in self.last_lines.values()}
        echoed = {code for code, showing in nodes.items() if len(showing) > max(len(read) / 2, 1)}
        advice = "Most nodes logged it, so they probably only repeat it."
        return [
            replace(seen, meaning=Meaning.AMBIGUOUS, advice=advice) if seen.code in echoed else seen
            for seen in reports
        ]


def by_node(observations: Iterable[Observation]) -> dict[str, list[Observation]]:
    grouped: dict[str, list[Observation]] = {}
    for seen in observations:
        grouped.setdefault(seen.node, []).append(seen)
    return grouped


def waited_on_a_gpu(seen: Observation) -> bool:
    """Whether the process had got as far as a collective."""
    return seen.meaning is Meaning.FABRIC or seen.code in _ON_A_GPU


def _without_gpus(attempt: Attempt) -> set[str]:
    pods = [member.pod for member in attempt.members if member.pod.spec.containers]
    without = [pod.name for pod in pods if not pod.gpus]
    return set(without) if len(without) < len(pods) else set()


def _without_vague_stalls(reports: list[Observation]) -> list[Observation]:
    """That every GPU stopped adds nothing to logs or dumps that may show where it began."""

    def is_vague(seen: Observation) -> bool:
        return seen.code == "gpus-stalled" and not seen.node

    known = any(seen.meaning in _STALLS and not is_vague(seen) for seen in reports)
    return [seen for seen in reports if not (known and is_vague(seen))]


def _without_optional_imports(reports: list[Observation]) -> list[Observation]:
    """Libraries print a failed import and go on. A pod that then reached a collective shows it."""

    def at_start_up(seen: Observation) -> bool:  # A line has a rank once the ranks have met.
        return seen.code == "missing-package" and seen.rank is None

    went_on = {seen.pod for seen in reports if waited_on_a_gpu(seen)}
    if any(at_start_up(seen) and seen.pod in went_on for seen in reports):
        return [seen for seen in reports if not at_start_up(seen)]
    return reports


def _well_after(time: datetime | None, other: datetime | None) -> bool:
    return bool(time and other and time - other > FLUSH)


def _earliest(observations: Iterable[Observation]) -> datetime | None:
    return min(filter(None, (seen.time for seen in observations)), default=None)


def _worked_until(progress: list[Observation], first: datetime | None) -> datetime | None:
    times = filter(None, (seen.time for seen in progress))
    return max((time for time in times if not first or first - time > FLUSH), default=None)


def _as_spread(observations: list[Observation], codes: set[str]) -> list[Observation]:
    return [
        replace(seen, meaning=seen.widespread) if seen.widespread and seen.code in codes else seen
        for seen in observations
    ]


def _seconds(seen: Observation) -> float:
    return seen.time.timestamp() if seen.time else float("inf")


def _endings(attempt: Attempt, found: list[Observation]) -> list[Observation]:
    earliest: dict[str, Observation] = {}
    for seen in sorted(found, key=lambda each: (_seconds(each), each.meaning is Meaning.EXIT)):
        earliest.setdefault(seen.pod or seen.text, seen)
    endings = _without_routine_stops(attempt, list(earliest.values()))
    vague = (Meaning.EXIT, Meaning.STOPPED)
    return sorted(
        _last_incident(attempt, endings),
        key=lambda e: (
            _seconds(e),
            e.meaning in vague,
            e.meaning is Meaning.STOPPED,
            not e.pod,
            e.pod,
        ),
    )


def _without_routine_stops(attempt: Attempt, endings: list[Observation]) -> list[Observation]:
    """Pods are also deleted by rollouts, by autoscalers and by a controller that tidies up."""
    failures = [seen for seen in endings if seen.meaning is not Meaning.STOPPED]
    if attempt.state == "Succeeded" or (not failures and attempt.state in ("Running", "Pending")):
        return failures
    first = _earliest(failures)
    if first is None:
        return endings
    ranked = {member.pod.name for member in attempt.members if member.rank is not None}

    def matters(seen: Observation) -> bool:
        return first.timestamp() - _seconds(seen) <= (LEAD if seen.pod in ranked else CLOSE)

    return list(filter(matters, endings))


def _last_incident(attempt: Attempt, endings: list[Observation]) -> list[Observation]:
    """Leave out a pod that failed long before the rest, if another then took its place."""
    slots = {member.pod.name: member.slot for member in attempt.members}
    latest = max((_seconds(seen) for seen in endings if seen.time and seen.pod), default=0)
    retaken: dict[object, float] = defaultdict(float)
    for member in attempt.members:
        began = started(member.pod)
        if began or not member.gone:
            retaken[member.slot] = max(retaken[member.slot], began.timestamp() if began else latest)

    def outlived(seen: Observation) -> bool:
        long_before = seen.pod and latest - _seconds(seen) > _SEPARATE_INCIDENT
        return bool(long_before) and retaken[slots.get(seen.pod)] >= _seconds(seen)

    return [seen for seen in endings if not outlived(seen)]
