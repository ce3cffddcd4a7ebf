"""Machines that fail more jobs than their share."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self, TypeAlias

from opskit.cluster.base import Cluster
from opskit.cluster.recorded import load
from opskit.cluster.sameness import Fingerprint
from opskit.errors import InvalidInput
from opskit.investigation.blame import Trial, estimate
from opskit.investigation.past_attempts import Judged, PastAttempt, PastAttempts, distinct
from opskit.investigation.verdict import Verdict
from opskit.model.gaps import Cause, Gap
from opskit.support.frames import Row, frame
from opskit.support.text import count, stamp

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "Cluster | pd.DataFrame | str | os.PathLike[str]"
_COLUMNS = (
    "node standing failed attempts jobs rate low high fleet_rate repairs ran_with machine cluster"
)
_IMPORTED = ("job", "attempt", "machine", "failed")
_SNAPSHOT_SUFFIXES = (".gz", ".json", ".yaml", ".zip")
_NOT_THE_MACHINES = (Verdict.WORKLOAD, Verdict.DISRUPTION, Verdict.ENVIRONMENT)


def repeat_offenders(*sources: Source) -> "pd.DataFrame":
    """Rank machines by how often they fail an attempt of a job.

    A bad machine may report no fault at all, and this finds it by its record. An attempt that
    several sources saw counts once. One that ended in a `workload`, `disruption` or `environment`
    verdict does not count. The machines of different clusters are never taken for one another.

    Args:
        *sources: Each is a cluster, a snapshot, a folder of snapshots, or a DataFrame with the
            columns job, attempt, machine and failed. A cluster brings `evidence.offender_days` of
            history from the Prometheus and the case files that its settings name.

    Returns:
        A row for each machine, the worst first.

        - `node`: Its name.
        - `standing`: "above the fleet", or "not shown to differ".
        - `failed`, `attempts`: How many of its attempts failed, and how many it was in.
        - `jobs`: How many different jobs those failures were of.
        - `rate`, `low`, `high`: Its chance of failing an attempt, with a 90% interval.
        - `fleet_rate`: The same chance for the usual machine.
        - `repairs`: How many reboots, resets and the like it has had.
        - `ran_with`: The machines that were in all the same attempts, and so may be the bad one.
        - `machine`: Its provider ID, or else its name.
        - `cluster`: The `name` of its cluster.

        `attrs["coverage"]` says how much was counted, and `attrs["gaps"]` what could not be read.

    Raises:
        InvalidInput: There is no source, or one cannot be used.
        Unavailable: A cluster's pods cannot be read.

    Example:
        >>> opskit.repeat_offenders(cluster)["node"][0]
        'gpu-054'
    """
    if not sources:
        raise InvalidInput("Name a cluster, or a folder of snapshots, to look through.")
    return ranked(record for source in sources for record in track_records(source))


class TrackRecord(NamedTuple):
    """What one source says."""

    cluster: str
    fingerprint: Fingerprint
    past: PastAttempts

    @classmethod
    def of(cls, cluster: Cluster) -> Self:
        past = PastAttempts()
        days = timedelta(days=cluster.config.evidence.offender_days)
        past.read_history(cluster, cluster.now() - days)
        return cls(cluster.name, Fingerprint.of(cluster), past)


@dataclass
class _OneCluster:
    """What every source says of one cluster."""

    name: str
    fingerprint: Fingerprint
    attempts: list[PastAttempt] = field(default_factory=list)
    repairs: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    gaps: dict[tuple[str, Cause], Gap] = field(default_factory=dict)

    def add(self, record: TrackRecord) -> None:
        self.fingerprint.add(record.fingerprint)
        self.attempts += record.past.attempts
        for machine, ids in record.past.repairs.items():
            self.repairs[machine] |= ids
        for gap in record.past.gaps:
            self.gaps.setdefault((gap.source, gap.cause), gap)


class _Machine(NamedTuple):
    id: str
    node: str
    cluster: _OneCluster


def ranked(records: Iterable[TrackRecord]) -> "pd.DataFrame":
    clusters = _by_cluster(records)
    machines: dict[str, _Machine] = {}
    trials: list[Trial] = []
    starts = []
    for number, cluster in enumerate(clusters):
        attempts = distinct(each for each in cluster.attempts if each.machines)
        starts += [each.started for each in attempts if each.started]
        trials += (_trial(each, number) for each in attempts if _counts(each.judged))
        for each in cluster.attempts:
            for node, machine in _machines(each).items():
                machines[f"{number}/{machine}"] = _Machine(machine, node, cluster)
    table = frame(_rows(trials, machines), _COLUMNS)
    period = f", begun from {stamp(min(starts))} to {stamp(max(starts))}" if starts else ""
    table.attrs["coverage"] = f"{count(len(trials), 'attempt')} counted{period}."
    table.attrs["gaps"] = tuple(
        gap._replace(detail=f"{cluster.name}: {gap.detail}") if len(clusters) > 1 else gap
        for cluster in clusters
        for gap in cluster.gaps.values()
    )
    return table


def _by_cluster(records: Iterable[TrackRecord]) -> list[_OneCluster]:
    clusters: list[_OneCluster] = []
    unplaced = []
    for record in records:
        if record.fingerprint.is_blank:
            unplaced.append(record)
            continue
        same = [each for each in clusters if each.fingerprint.is_same(record.fingerprint)]
        if not same:
            clusters.append(_OneCluster(record.cluster, record.fingerprint))
        (same[0] if same else clusters[-1]).add(record)
    # What does not say where it is from is taken for the only cluster's, but never for a guess.
    if unplaced and len(clusters) != 1:
        clusters.append(_OneCluster(unplaced[0].cluster, unplaced[0].fingerprint))
    for record in unplaced:
        clusters[-1].add(record)
    return clusters


def _counts(judged: Judged) -> bool:
    # Where nothing says how it ended, it is neither a failure nor a success.
    is_unknown = judged.verdict is Verdict.INCONCLUSIVE and not judged.failed
    return not is_unknown and judged.verdict not in _NOT_THE_MACHINES


def _machines(attempt: PastAttempt) -> dict[str, str]:
    return {node: machine or f"{node} (replaced)" for node, machine in attempt.machines.items()}


def _trial(attempt: PastAttempt, cluster: int) -> Trial:
    keys = {node: f"{cluster}/{machine}" for node, machine in _machines(attempt).items()}
    blamed = frozenset(keys[node] for node in attempt.judged.blamed)
    return Trial(
        f"{cluster}/{attempt.job}", frozenset(keys.values()), attempt.judged.failed, blamed
    )


def _rows(trials: list[Trial], machines: dict[str, _Machine]) -> list[Row]:
    result = estimate(trials)
    took_part: dict[str, list[int]] = defaultdict(list)
    for number, trial in enumerate(trials):
        for key in trial.machines:
            took_part[key].append(number)
    twins = _twins(trials, took_part, machines)
    rows: list[Row] = []
    for key, (rate, low, high) in result.rates.items():
        machine = machines[key]
        failures = [trials[number] for number in took_part[key] if trials[number].failed]
        jobs = len({trial.job for trial in failures})
        is_above = low > result.fleet_rate and jobs > 1
        rows.append(
            {
                "node": machine.node,
                "standing": "above the fleet" if is_above else "not shown to differ",
                "failed": len(failures),
                "attempts": len(took_part[key]),
                "jobs": jobs,
                "rate": rate,
                "low": low,
                "high": high,
                "fleet_rate": result.fleet_rate,
                "repairs": len(machine.cluster.repairs[machine.id]),
                "ran_with": twins[key],
                "machine": machine.id,
                "cluster": machine.cluster.name,
            }
        )
    return sorted(rows, key=lambda row: (-round(row["rate"], 9), row["node"], row["cluster"]))


def _twins(
    trials: list[Trial], took_part: dict[str, list[int]], machines: dict[str, _Machine]
) -> dict[str, str]:
    """By machine, a sentence on the others that were in the same attempts and blamed alike."""
    alike: dict[object, list[str]] = defaultdict(list)
    for key in sorted(took_part, key=lambda each: machines[each].node):
        record = tuple((number, key in trials[number].blamed) for number in took_part[key])
        alike[record].append(key)
    sentences = {}
    for keys in alike.values():
        for key in keys:
            first = [machines[each].node for each in keys[:4] if each != key][:3]
            more = len(keys) - 1 - len(first)
            rest = f" and {more} more" if more else ""
            sentences[key] = f"Cannot be told apart from {', '.join(first)}{rest}" if first else ""
    return sentences


def track_records(source: Source) -> Iterator[TrackRecord]:
    import pandas as pd

    if isinstance(source, pd.DataFrame):
        yield _imported(source)
    elif isinstance(source, Cluster):
        yield TrackRecord.of(source)
    elif isinstance(source, str | os.PathLike):
        for snapshot in snapshots_in(source):
            past = PastAttempts()
            past.read(snapshot)
            yield TrackRecord(snapshot.name, Fingerprint.of(snapshot), past)
    else:
        raise InvalidInput(
            f"A source is a cluster, a path or a DataFrame, and not {source!r:.60}. For several "
            "clusters, call their own `repeat_offenders()`."
        )


def snapshots_in(given: str | os.PathLike[str]) -> Iterator[Cluster]:
    """One at a time, since a folder may have weeks of them."""
    path = Path(given).expanduser()
    found = sorted(each for each in path.glob("[!.]*") if each.suffix in _SNAPSHOT_SUFFIXES)
    if path.is_dir() and not found:
        raise InvalidInput(f"{path} holds no snapshots. Save some with `opskit snapshot`.")
    return map(load, found or [path])


def _imported(table: "pd.DataFrame") -> TrackRecord:
    if missing := [column for column in _IMPORTED if column not in table]:
        raise InvalidInput(f"The table of attempts lacks {', '.join(missing)}. Add those columns.")
    if table[list(_IMPORTED)].isna().any(axis=None) or not table["failed"].isin([0, 1]).all():
        raise InvalidInput(
            "Every row needs a job, attempt and machine, and `failed` True or False."
        )
    attempts: dict[tuple[object, object], dict[str, bool]] = defaultdict(dict)
    for job, attempt, machine, failed in zip(*(table[c].tolist() for c in _IMPORTED), strict=True):
        attempts[job, attempt][str(machine)] = bool(failed)
    past = PastAttempts()
    for (job, attempt), failed_on in attempts.items():
        machines = {machine: machine for machine in failed_on}
        judged = Judged(failed=any(failed_on.values()))
        pods = frozenset([f"{job}#{attempt}"])
        past.attempts.append(PastAttempt(str(job), pods, None, machines, judged))
    return TrackRecord("", Fingerprint("", set(), set(), set()), past)
