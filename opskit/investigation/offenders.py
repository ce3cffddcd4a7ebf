"""Machines that fail more jobs than their share."""

import os
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from opskit.cluster.base import Cluster
from opskit.cluster.cases import left_out, whole
from opskit.cluster.reader import Reader, read_journals
from opskit.cluster.recorded import RecordedCluster, load
from opskit.cluster.remembered import Remembered
from opskit.discovery.attempts import Attempt, KnownFrom, Member
from opskit.discovery.lookup import attempts_with_a_past
from opskit.discovery.rebuilt import MACHINE
from opskit.discovery.recall import recall_every_job
from opskit.errors import InvalidInput
from opskit.evidence.collect import Collector, Extras
from opskit.investigation.blame import Trial, estimate
from opskit.investigation.examination import examine
from opskit.investigation.verdict import Verdict, judge
from opskit.metrics.series import LONG_PATIENCE
from opskit.model.gaps import Cause, Gap
from opskit.model.kinds import NODES
from opskit.model.node import Node
from opskit.support.frames import frame
from opskit.support.text import count, stamp

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "Cluster | pd.DataFrame | str | os.PathLike[str]"
_COLUMNS = "node standing failed attempts jobs rate low high fleet_rate repairs ran_with machine"
_A_BURN_IN = re.compile(r"opskit-.+-[0-9a-f]{10}-(burn-in|peer)")
_IMPORTED = ("job", "attempt", "machine", "failed")
_NOT_THE_MACHINES = (Verdict.WORKLOAD, Verdict.DISRUPTION, Verdict.ENVIRONMENT)
_MOST_WITH_LOGS = 200
"""Of one source's failed attempts, the latest ones whose logs are read."""
_MOST_WITH_METRICS = 50


@dataclass(frozen=True)
class _Seen:
    trial: Trial | None
    """None for an attempt that says nothing about its machines."""
    pods: frozenset[str]
    started: datetime | None
    replaced: int = 0
    """How many of its machines are no longer known by their provider ID."""


@dataclass
class _Tally:
    """What the sources say besides their attempts."""

    names: dict[str, str] = field(default_factory=dict)
    repairs: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    gaps: dict[tuple[str, Cause], Gap] = field(default_factory=dict)

    def note(self, gaps: Iterable[Gap]) -> None:
        for gap in gaps:
            self.gaps.setdefault((gap.source, gap.cause), gap)


def repeat_offenders(*sources: Source) -> "pd.DataFrame":
    """Rank machines by how often they fail an attempt, with a 90% interval.

    A source is a cluster, a snapshot, a folder of snapshots, or a DataFrame with the columns
    job, attempt, machine and failed. An attempt that several sources saw counts once, and one
    that ended in a `workload`, `disruption` or `environment` verdict does not count. A cluster
    brings four weeks of history from the Prometheus and the case files that its settings name.
    """
    if not sources:
        raise InvalidInput("Name a cluster, or a folder of snapshots, to look through.")
    tally = _Tally()
    seen = [each for source in sources for each in _read(source, tally)]
    names = tally.names
    distinct = _distinct(seen)
    trials = [each.trial for each in distinct if each.trial]
    result = estimate(trials)
    took_part: dict[str, list[int]] = defaultdict(list)
    for number, trial in enumerate(trials):
        for machine in trial.machines:
            took_part[machine].append(number)
    record = {m: tuple((n, m in trials[n].blamed) for n in ns) for m, ns in took_part.items()}
    alike: dict[object, list[str]] = defaultdict(list)
    for machine in sorted(took_part, key=lambda each: names.get(each, each)):
        alike[record[machine]].append(machine)
    rows = []
    for machine, (rate, low, high) in result.rates.items():
        failures = [trials[n] for n in took_part[machine] if trials[n].failed]
        jobs = len({trial.job for trial in failures})
        above = low > result.fleet_rate and jobs > 1
        rows.append(
            {
                "node": names.get(machine, machine),
                "standing": "above the fleet" if above else "not shown to differ",
                "failed": len(failures),
                "attempts": len(took_part[machine]),
                "jobs": jobs,
                "rate": rate,
                "low": low,
                "high": high,
                "fleet_rate": result.fleet_rate,
                "repairs": len(tally.repairs[machine]),
                "ran_with": _twins(machine, alike[record[machine]], names),
                "machine": machine,
            }
        )
    rows.sort(key=lambda row: (-round(result.rates[str(row["machine"])][0], 9), str(row["node"])))
    table = frame(rows, _COLUMNS)
    starts = [each.started for each in distinct if each.started]
    period = f", begun from {stamp(min(starts))} to {stamp(max(starts))}" if starts else ""
    table.attrs["coverage"] = f"{count(len(trials), 'attempt')} counted{period}."
    table.attrs["gaps"] = tuple(tally.gaps.values())
    return table


def _twins(machine: str, alike: list[str], names: dict[str, str]) -> str:
    first = [names.get(each, each) for each in alike[:4] if each != machine][:3]
    more = len(alike) - 1 - len(first)
    rest = f" and {more} more" if more else ""
    return f"Cannot be told apart from {', '.join(first)}{rest}" if first else ""


def _read(source: Source, tally: _Tally) -> Iterator[_Seen]:
    import pandas as pd

    if isinstance(source, pd.DataFrame):
        yield from _imported(source)
    elif isinstance(source, Cluster):
        yield from _in_case_files(source, tally)
        yield from _observed(_with_weeks_of_history(source, tally), tally)
    else:
        path = Path(source)
        found = sorted(
            f for f in path.glob("[!.]*") if f.suffix in (".gz", ".json", ".yaml", ".zip")
        )
        if path.is_dir() and not found:
            raise InvalidInput(f"{path} holds no snapshots. Save some with `opskit snapshot`.")
        for file in found or [path]:
            yield from _observed(load(file), tally)


def _in_case_files(cluster: Cluster, tally: _Tally) -> Iterator[_Seen]:
    """Each is judged by itself, as it was when it was written."""
    folder = cluster.cases()
    since = _history_starts(cluster)
    for each in folder.read(lambda case: case.time >= since) if folder else ():
        if isinstance(each, Gap):
            tally.note([each])
            continue
        try:
            case = RecordedCluster(whole(each[0].path), cluster.config)
        except InvalidInput as error:
            tally.note([left_out(each[0], error)])
            continue
        yield from _observed(case, tally, each[1].bystanders)


def _history_starts(reader: Reader) -> datetime:
    return reader.now() - timedelta(days=reader.config.evidence.offender_days)


def _with_weeks_of_history(cluster: Cluster, tally: _Tally) -> Cluster:
    if (metrics := cluster.metrics(LONG_PATIENCE)) is None:
        return cluster
    reader = Remembered(cluster, metrics)
    recall_every_job(reader, _history_starts(cluster))
    tally.note(reader.gaps)
    return reader


def _imported(table: "pd.DataFrame") -> Iterator[_Seen]:
    if missing := [column for column in _IMPORTED if column not in table]:
        raise InvalidInput(f"The table of attempts lacks {', '.join(missing)}. Add those columns.")
    if table[list(_IMPORTED)].isna().any(axis=None) or not table["failed"].isin([0, 1]).all():
        raise InvalidInput(
            "Every row needs a job, attempt and machine, and `failed` True or False."
        )
    attempts: dict[tuple[object, object], dict[str, bool]] = defaultdict(dict)
    for job, attempt, machine, failed in zip(*(table[c].tolist() for c in _IMPORTED), strict=True):
        attempts[job, attempt][str(machine)] = bool(failed)
    for (job, attempt), machines in attempts.items():
        trial = Trial(str(job), frozenset(machines), any(machines.values()))
        yield _Seen(trial, frozenset([f"{job}#{attempt}"]), None)


def _observed(cluster: Cluster, tally: _Tally, bystanders: Container[str] = ()) -> Iterator[_Seen]:
    attempts, gaps = cluster.derived(attempts_with_a_past)
    tally.note(gaps)
    for journal in read_journals(cluster)[0]:
        if journal.signal:
            tally.repairs[journal.node.provider_id or journal.node.name].add(journal.id)
    collector = Collector(cluster, Extras(), many=True)
    with_logs = _latest_failed(attempts, tally)
    with_metrics = _latest_with_metrics(cluster, attempts, tally)
    nodes = cluster.read(NODES)
    for attempt, after in zip(attempts, [*attempts[1:], None], strict=False):
        if attempt.state in ("Running", "Pending") or not attempt.nodes:
            continue
        if _A_BURN_IN.fullmatch(attempt.job):  # A good peer's side of one fails too.
            continue
        if any(member.pod.key in bystanders for member in attempt.members[:1]):
            continue
        following = after if after and after.key == attempt.key else None
        verdict = Verdict.NOT_FAILED
        failed = False
        guilty = tuple[str, ...]()
        if following or not _plainly_succeeded(attempt):
            logs = id(attempt) in with_logs
            metrics = id(attempt) in with_metrics
            examined = examine(cluster, collector, attempt, following, logs=logs, metrics=metrics)
            tally.note(examined.gaps)
            judged = judge(examined.case)
            verdict = judged.verdict
            failed = examined.case.failed
            guilty = judged.blamed
        last = _last_seen(attempt)
        known = {name: _machine(nodes.get(name), last) for name in attempt.nodes}
        known |= {m.pod.node_name: was for m in attempt.members if (was := _machine_then(m))}
        keys = {name: machine or f"{name} (replaced)" for name, machine in known.items()}
        tally.names |= {key: name for name, key in keys.items()}
        blamed = frozenset(keys[name] for name in guilty)
        trial = Trial(attempt.key, frozenset(keys.values()), failed, blamed)
        # Where nothing says how it ended, it is neither a failure nor a success.
        unknown = verdict is Verdict.INCONCLUSIVE and not trial.failed
        yield _Seen(
            None if unknown or verdict in _NOT_THE_MACHINES else trial,
            frozenset(member.pod.uid or member.pod.key for member in attempt.members),
            attempt.started,
            replaced=list(known.values()).count(""),
        )


def _plainly_succeeded(attempt: Attempt) -> bool:
    phases = (member.pod.phase for member in attempt.members)
    return attempt.state == "Succeeded" and all(phase == "Succeeded" for phase in phases)


def _latest_failed(attempts: list[Attempt], tally: _Tally) -> set[int]:
    failed = [
        each
        for each in attempts
        if any(
            m.pod.phase == "Failed" and m.known_from is not KnownFrom.PROMETHEUS
            for m in each.members
        )
    ]
    failed.sort(key=lambda each: each.started.timestamp() if each.started else 0, reverse=True)
    if len(failed) > _MOST_WITH_LOGS:
        detail = (
            f"Logs were read for the latest {_MOST_WITH_LOGS} of {len(failed):,} failed attempts."
        )
        tally.note([Gap("logs", Cause.PARTIAL, detail)])
    return set(map(id, failed[:_MOST_WITH_LOGS]))


def _latest_with_metrics(reader: Reader, attempts: list[Attempt], tally: _Tally) -> set[int]:
    if reader.metrics() is None:
        return set()
    failed = [each for each in attempts if each.state == "Failed"]
    failed.sort(key=lambda each: each.started.timestamp() if each.started else 0, reverse=True)
    if len(failed) > _MOST_WITH_METRICS:
        which = f"the latest {_MOST_WITH_METRICS} of {len(failed):,} failed attempts"
        tally.note([Gap("GPU series", Cause.PARTIAL, f"GPU faults were looked up for {which}.")])
    return set(map(id, failed[:_MOST_WITH_METRICS]))


def _machine_then(member: Member) -> str:
    return member.pod.annotations.get(MACHINE, "") if member.gone else ""


def _last_seen(attempt: Attempt) -> datetime | None:
    pods = [member.pod for member in attempt.members]
    times = [end.finished_at for pod in pods if (end := pod.exit)]
    times += [pod.metadata.creation_timestamp for pod in pods]
    return max(filter(None, times), default=None)


def _machine(node: Node | None, last_seen: datetime | None) -> str:
    """The provider ID. A Node made after the attempt's pods only shares a name with theirs."""
    made = node.metadata.creation_timestamp if node else None
    if node is None or (made and last_seen and made > last_seen):
        return ""
    return node.provider_id or node.name


def _distinct(seen: Iterable[_Seen]) -> list[_Seen]:
    """Sightings that share a pod are of one attempt. The fullest one stands."""

    def fullness(each: _Seen) -> tuple[int, int, int]:
        trial = each.trial
        return -len(each.pods), each.replaced, -len(trial.blamed) if trial else 0

    taken: set[str] = set()
    kept = []
    for each in sorted(seen, key=fullness):
        if taken.isdisjoint(each.pods):
            kept.append(each)
        taken |= each.pods
    return kept
