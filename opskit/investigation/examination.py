"""Choosing the attempt to examine, and gathering what is known of it."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

from opskit.cluster.reader import Reader
from opskit.discovery.attempts import Attempt
from opskit.evidence.collect import Collector, Evidence
from opskit.evidence.kernel_log import EARLIER_BOOT
from opskit.evidence.observations import Meaning, Observation, Window
from opskit.evidence.sources.logs import Sample, log_requests
from opskit.investigation.case import CLOSE, LAG, Case
from opskit.investigation.verdict import Suspect, judge
from opskit.model.gaps import Cause, Gap

_RESUBMITTED_WITHIN = timedelta(hours=1)
_RECENT_RESTART = timedelta(hours=2)
FIRST_LOGS = 64
"""The pods whose logs get to dispute a node's own fault, before the rest are spared."""

Logs = bool | Literal["all"]


@dataclass(frozen=True)
class Examined:
    case: Case
    gaps: list[Gap]
    spared_logs: bool = False


def examine(
    reader: Reader,
    collector: Collector,
    attempt: Attempt,
    following: Attempt | None,
    *,
    logs: Logs,
    metrics: bool = True,
    ongoing: datetime | None = None,
    asked: datetime | None = None,
) -> Examined:
    """With `ongoing`, the question is how it ran at that time, whatever it had got over before.

    `asked` stands for the present, so that series which were read for that time serve again.
    """
    window = _window(attempt, following, asked or reader.now())
    if ongoing:
        window = replace(window, end=ongoing)
    elif metrics and collector.looks_by_time:
        window = replace(
            window, failed_at=by_its_endings(reader, collector, attempt, following).first
        )
    collected = collector.collect(attempt, window, metrics=metrics)
    if ongoing:
        lasting = [each for each in collected.ours if isinstance(each, Gap) or not each.ending]
        collected = replace(collected, ours=lasting)
    if not logs:
        return _examined(attempt, following, collected.without_logs())
    now = reader.now()
    if logs != "all" and sum(bool(log_requests(m, now)) for m in attempt.members) > 2 * FIRST_LOGS:
        broken = _broken_nodes(_examined(attempt, following, collected.without_logs()).case)
        if broken:
            sampled = _examined(attempt, following, collected.with_logs(Sample(FIRST_LOGS, broken)))
            blamed = _blamed(sampled.case)
            if {each.node for each in blamed} == broken and all(map(_outranks_any_log, blamed)):
                return replace(sampled, spared_logs=True)
    return _examined(attempt, following, collected.with_logs())


def _blamed(case: Case) -> list[Suspect]:
    return [suspect for suspect in judge(case).suspects if suspect.blamed]


def _broken_nodes(case: Case) -> set[str]:
    """The blamed nodes, if each has a dated fault that leaves no doubt."""
    blamed = _blamed(case)
    clues = (suspect.clues[0] for suspect in blamed)
    beyond_doubt = all(clue.offset is not None and not clue.circumstantial for clue in clues)
    return {suspect.node for suspect in blamed} if beyond_doubt else set()


def _outranks_any_log(suspect: Suspect) -> bool:
    """A fault further from the failure yields to any one pod's own error, or its later steps."""
    for clue in suspect.clues:
        seen = clue.seen
        if not (seen and clue.blames) or clue.circumstantial or seen.widespread:
            continue
        is_own_report = seen.meaning is Meaning.FAULT and seen.pod
        if is_own_report or (clue.offset is not None and -CLOSE <= clue.offset <= LAG):
            return True
    return False


def _examined(attempt: Attempt, following: Attempt | None, evidence: Evidence) -> Examined:
    seen, gaps = evidence
    case = Case(attempt, [*seen, *_restart(attempt, following)])
    for node, name in case.late_kernel_logs.items():
        detail = f"The kernel log of {node} in {name} begins after the failure. {EARLIER_BOOT}"
        gaps.append(Gap(name, Cause.PARTIAL, detail))
    return Examined(case, gaps)


def by_its_endings(
    reader: Reader, collector: Collector, attempt: Attempt, following: Attempt | None
) -> Case:
    """From what its pods and its controller say alone, which is quick to learn."""
    seen = collector.endings(attempt, _window(attempt, following, reader.now()))
    return Case(attempt, [*seen, *_restart(attempt, following)])


def is_ailing(reader: Reader, collector: Collector, attempt: Attempt, at: datetime) -> bool:
    """Whether it ran then, and hung or lagged."""
    is_running = attempt.state == "Running"
    return is_running and collector.metrics.is_ailing(reader, attempt, Window(attempt.started, at))


def _window(attempt: Attempt, following: Attempt | None, now: datetime) -> Window:
    ended = following.started if following else None
    return Window(attempt.started, ended or now, superseded=following is not None)


def _restart(attempt: Attempt, following: Attempt | None) -> list[Observation]:
    if following is None or following.restarts <= attempt.restarts:
        return []
    text = "Its controller restarted the job"
    return [
        Observation(
            "workload", "restarted", Meaning.EXIT, text, time=following.started, ending=True
        )
    ]


def with_lost_attempt(reader: Reader, attempts: list[Attempt], wanted: int | None) -> list[Attempt]:
    """A restart may leave nothing of the attempt before it, but still shows that it failed."""
    last = attempts[-1]
    known = len(attempts) > 1 and attempts[-2].number == last.number - 1
    recent = last.started and reader.now() - last.started < _RECENT_RESTART
    if not last.restarts or known or not (recent or wanted == last.number - 1):
        return attempts
    lost = replace(
        last,
        number=last.number - 1,
        restarts=last.restarts - 1,
        members=(),
        assigned=(),
        outcome=None,
    )
    return [*attempts[:-1], lost, last]


def latest_failure(
    reader: Reader, collector: Collector, attempts: list[Attempt]
) -> tuple[Attempt, Attempt | None]:
    """The last attempt that failed, and the one after it. With none, the last of all.

    A name may stand for several jobs, as a LeaderWorkerSet's does for its groups.
    """
    jobs: dict[str, list[Attempt]] = {}
    for attempt in attempts:
        jobs.setdefault(attempt.job, []).append(attempt)
    failures = filter(None, (_failure_of(reader, collector, each) for each in jobs.values()))
    return next(failures, (attempts[-1], None))


def _failure_of(
    reader: Reader, collector: Collector, attempts: list[Attempt]
) -> tuple[Attempt, Attempt | None] | None:
    following: Attempt | None = None
    for attempt in reversed(attempts):
        case = by_its_endings(reader, collector, attempt, following)
        if following and attempt.uid != following.uid:  # An earlier job of the same name.
            since = following.started - case.first if case.first and following.started else None
            if since is None or since >= _RESUBMITTED_WITHIN:
                return None
        # Someone who deletes a job and submits it again does not ask why the first one stopped.
        if any(not following or seen.meaning is not Meaning.STOPPED for seen in case.endings):
            return attempt, following
        following = attempt
    return None
