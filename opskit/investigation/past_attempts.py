"""How a cluster's attempts ended, from its own objects, its case files and its Prometheus."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from opskit.cluster.base import Cluster
from opskit.cluster.cases import left_out, whole
from opskit.cluster.reader import Reader, read_journals
from opskit.cluster.recorded import RecordedCluster
from opskit.cluster.remembered import Remembered
from opskit.discovery.attempts import Attempt, KnownFrom
from opskit.discovery.lookup import attempts_with_a_past
from opskit.discovery.rebuilt import MACHINE
from opskit.discovery.recall import recall_every_job
from opskit.errors import InvalidInput
from opskit.evidence.collect import Collector, Extras
from opskit.evidence.observations import Meaning, Observation
from opskit.investigation import advice
from opskit.investigation.case import Case
from opskit.investigation.examination import by_its_endings, examine
from opskit.investigation.verdict import Verdict, judge
from opskit.metrics.series import LONG_PATIENCE
from opskit.model.gaps import Cause, Gap
from opskit.model.kinds import NODES
from opskit.model.node import Node
from opskit.support.redaction import redact

_A_BURN_IN = re.compile(r"opskit-.+-[0-9a-f]{10}-(burn-in|peer)")
_MOST_WITH_LOGS = 200
"""Of one source's failed attempts, the latest ones whose logs are read."""
_MOST_WITH_METRICS = 50


class Judged(NamedTuple):
    """What is kept of a verdict, since weeks of whole cases would fill the memory."""

    verdict: Verdict = Verdict.NOT_FAILED
    failed: bool = False
    failed_at: datetime | None = None
    blamed: tuple[str, ...] = ()
    summary: str = ""
    repair: str = ""
    """The action that the first blamed node still needs."""
    faults: tuple[Observation, ...] = ()
    """What the blamed nodes reported of themselves."""


@dataclass(frozen=True)
class PastAttempt:
    job: str
    pods: frozenset[str]
    started: datetime | None
    machines: dict[str, str]
    """By node, its provider ID or else its name. Empty for one that has been replaced since."""
    judged: Judged


class PastAttempts:
    """Those of one cluster or recording that have ended.

    With `node`, only the ones that ran there. With `failed_since`, only the ones that failed then
    or later, or at a time that is not known.
    """

    def __init__(self, *, node: str = "", failed_since: datetime | None = None) -> None:
        self.attempts: list[PastAttempt] = []
        self.repairs: dict[str, set[str]] = defaultdict(set)
        """By machine, the ids of the actions that sent it a signal."""
        self._node = node
        self._failed_since = failed_since
        self._gaps: dict[tuple[str, Cause], Gap] = {}

    @property
    def gaps(self) -> tuple[Gap, ...]:
        return tuple(self._gaps.values())

    def read_history(self, cluster: Cluster, since: datetime) -> None:
        """What the cluster has now, and what its case files and Prometheus have kept."""
        self._read_case_files(cluster, since)
        if metrics := cluster.metrics(LONG_PATIENCE):
            cluster = Remembered(cluster, metrics)
            recall_every_job(cluster, since)
            self._note(cluster.gaps)
        self.read(cluster)

    def read(self, cluster: Cluster, bystanders: Container[str] = ()) -> None:
        attempts, gaps = cluster.derived(attempts_with_a_past)
        self._note(gaps)
        for journal in read_journals(cluster)[0]:
            if journal.signal:
                self.repairs[journal.node.provider_id or journal.node.name].add(journal.id)
        collector = Collector(cluster, Extras(), many=not self._node)
        chosen = [
            (attempt, following)
            for attempt, following in _with_following(attempts)
            if _is_over(attempt, bystanders)
            and self._is_wanted(cluster, collector, attempt, following)
        ]
        with_logs = self._latest_with_logs(attempt for attempt, _ in chosen)
        with_metrics = self._latest_with_metrics(cluster, (attempt for attempt, _ in chosen))
        nodes = cluster.read(NODES)
        for attempt, following in chosen:
            judged = Judged()
            if following or not _plainly_succeeded(attempt):
                logs = id(attempt) in with_logs
                metrics = id(attempt) in with_metrics
                examined = examine(
                    cluster, collector, attempt, following, logs=logs, metrics=metrics
                )
                self._note(examined.gaps)
                judged = _judged(examined.case)
            last_seen = _last_seen(attempt)
            machines = {name: _machine(nodes.get(name), last_seen) for name in attempt.nodes}
            pods = frozenset(member.pod.uid or member.pod.key for member in attempt.members)
            self.attempts.append(
                PastAttempt(
                    attempt.key, pods, attempt.started, machines | _machines_then(attempt), judged
                )
            )

    def _read_case_files(self, cluster: Cluster, since: datetime) -> None:
        """Each is judged by itself, as it was when it was written."""
        if (folder := cluster.cases()) is None:
            return
        for each in folder.read(lambda case: case.time >= since):
            if isinstance(each, Gap):
                self._note([each])
                continue
            name, header = each
            try:
                case = RecordedCluster(whole(name.path), cluster.config)
            except InvalidInput as error:
                self._note([left_out(name, error)])
                continue
            self.read(case, header.bystanders)

    def _is_wanted(
        self, reader: Reader, collector: Collector, attempt: Attempt, following: Attempt | None
    ) -> bool:
        if self._node and self._node not in attempt.nodes:
            return False
        if self._failed_since is None:
            return True
        if _plainly_succeeded(attempt):
            return False
        case = by_its_endings(reader, collector, attempt, following)
        return case.failed and (case.first is None or case.first >= self._failed_since)

    def _latest_with_logs(self, attempts: Iterable[Attempt]) -> set[int]:
        failed = _latest_first(filter(_may_have_logs, attempts))
        if len(failed) > _MOST_WITH_LOGS:
            which = f"the latest {_MOST_WITH_LOGS} of {len(failed):,} failed attempts"
            self._note([Gap("logs", Cause.PARTIAL, f"Logs were read for {which}.")])
        return set(map(id, failed[:_MOST_WITH_LOGS]))

    def _latest_with_metrics(self, reader: Reader, attempts: Iterable[Attempt]) -> set[int]:
        if reader.metrics() is None:
            return set()
        failed = _latest_first(each for each in attempts if each.state == "Failed")
        if len(failed) > _MOST_WITH_METRICS:
            which = f"the latest {_MOST_WITH_METRICS} of {len(failed):,} failed attempts"
            self._note(
                [Gap("GPU series", Cause.PARTIAL, f"GPU faults were looked up for {which}.")]
            )
        return set(map(id, failed[:_MOST_WITH_METRICS]))

    def _note(self, gaps: Iterable[Gap]) -> None:
        for gap in gaps:
            self._gaps.setdefault((gap.source, gap.cause), gap)


def distinct(attempts: Iterable[PastAttempt]) -> list[PastAttempt]:
    """Sightings that share a pod are of one attempt. The fullest one stands."""

    def fullness(each: PastAttempt) -> tuple[int, int, int]:
        replaced = list(each.machines.values()).count("")
        return -len(each.pods), replaced, -len(each.judged.blamed)

    taken: set[str] = set()
    kept = []
    for each in sorted(attempts, key=fullness):
        if taken.isdisjoint(each.pods):
            kept.append(each)
        taken |= each.pods
    return kept


def _with_following(attempts: list[Attempt]) -> Iterable[tuple[Attempt, Attempt | None]]:
    for attempt, after in zip(attempts, [*attempts[1:], None], strict=False):
        yield attempt, after if after and after.key == attempt.key else None


def _is_over(attempt: Attempt, bystanders: Container[str]) -> bool:
    if attempt.state in ("Running", "Pending"):
        return False
    if _A_BURN_IN.fullmatch(attempt.job):  # A good peer's side of one fails too.
        return False
    return not any(member.pod.key in bystanders for member in attempt.members[:1])


def _judged(case: Case) -> Judged:
    judged = judge(case)
    clues = (clue for suspect in judged.suspects if suspect.blamed for clue in suspect.clues)
    seen = (clue.seen for clue in clues if clue.seen)
    return Judged(
        judged.verdict,
        case.failed,
        case.first,
        judged.blamed,
        redact(advice.summary(case, judged)),
        advice.next_action(case, judged),
        tuple(each for each in seen if each.meaning is Meaning.FAULT),
    )


def _plainly_succeeded(attempt: Attempt) -> bool:
    phases = (member.pod.phase for member in attempt.members)
    return attempt.state == "Succeeded" and all(phase == "Succeeded" for phase in phases)


def _may_have_logs(attempt: Attempt) -> bool:
    members = (each for each in attempt.members if each.known_from is not KnownFrom.PROMETHEUS)
    return any(member.pod.phase == "Failed" for member in members)


def _latest_first(attempts: Iterable[Attempt]) -> list[Attempt]:
    def start(attempt: Attempt) -> float:
        return attempt.started.timestamp() if attempt.started else 0

    return sorted(attempts, key=start, reverse=True)


def _machines_then(attempt: Attempt) -> dict[str, str]:
    """By node, the machine that Prometheus says it was."""
    gone = (member.pod for member in attempt.members if member.gone)
    return {pod.node_name: pod.annotations[MACHINE] for pod in gone if pod.annotations.get(MACHINE)}


def _last_seen(attempt: Attempt) -> datetime | None:
    pods = [member.pod for member in attempt.members]
    times = [pod.exit.finished_at for pod in pods if pod.exit]
    times += [pod.metadata.creation_timestamp for pod in pods]
    return max(filter(None, times), default=None)


def _machine(node: Node | None, last_seen: datetime | None) -> str:
    """The provider ID. A Node made after the attempt's pods only shares a name with theirs."""
    made = node.metadata.creation_timestamp if node else None
    if node is None or (made and last_seen and made > last_seen):
        return ""
    return node.provider_id or node.name
