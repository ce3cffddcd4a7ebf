"""Machines that fail more jobs than their share."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import pandas as pd

from opskit.cluster.base import Cluster
from opskit.cluster.recorded import load
from opskit.discovery.attempts import Attempt
from opskit.discovery.lookup import all_attempts
from opskit.errors import InvalidInput
from opskit.investigation.blame import Trial, estimate
from opskit.investigation.case import case_of
from opskit.investigation.signs import Scene, survey
from opskit.investigation.verdict import Verdict, judge
from opskit.support.frames import frame
from opskit.support.text import count, some, stamp

Source = Cluster | pd.DataFrame | str | os.PathLike[str]
_COLUMNS = "node standing failed attempts jobs rate low high fleet_rate repairs ran_with machine"
_IMPORTED = ("job", "attempt", "machine", "failed")


@dataclass(frozen=True)
class _Seen:
    trial: Trial | None
    """None for an attempt that says nothing about its machines."""
    pods: frozenset[str]
    started: datetime | None


def repeat_offenders(*sources: Source) -> pd.DataFrame:
    """Rank machines by how often they fail an attempt, with a 90% interval.

    A source is a cluster, a snapshot, a folder of snapshots, or a DataFrame with the columns
    job, attempt, machine and failed. An attempt that several sources saw counts once.
    """
    if not sources:
        raise InvalidInput("Name a cluster, or a folder of snapshots, to look through.")
    names: dict[str, str] = {}
    repairs: dict[str, set[str]] = defaultdict(set)
    seen = [each for source in sources for each in _read(source, names, repairs)]
    distinct = _distinct(seen)
    trials = [each.trial for each in distinct if each.trial]
    result = estimate(trials)
    took_part: dict[str, list[int]] = defaultdict(list)
    for number, trial in enumerate(trials):
        for machine in trial.machines:
            took_part[machine].append(number)
    record = {m: tuple((n, m in trials[n].blamed) for n in ns) for m, ns in took_part.items()}
    alike: dict[object, list[str]] = defaultdict(list)
    for machine in took_part:
        alike[record[machine]].append(machine)
    rows = []
    for machine, (rate, low, high) in result.rates.items():
        failures = [trials[n] for n in took_part[machine] if trials[n].failed]
        twins = sorted(names.get(m, m) for m in alike[record[machine]] if m != machine)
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
                "repairs": len(repairs[machine]),
                "ran_with": f"Cannot be told apart from {some(twins, 3)}" if twins else "",
                "machine": machine,
            }
        )
    rows.sort(key=lambda row: (-round(result.rates[str(row["machine"])][0], 9), str(row["node"])))
    table = frame(rows, _COLUMNS)
    starts = [each.started for each in distinct if each.started]
    period = f", begun from {stamp(min(starts))} to {stamp(max(starts))}" if starts else ""
    table.attrs["coverage"] = f"{count(len(trials), 'attempt')} counted{period}."
    return table


def _read(source: Source, names: dict[str, str], repairs: dict[str, set[str]]) -> Iterator[_Seen]:
    if isinstance(source, pd.DataFrame):
        yield from _imported(source)
    elif isinstance(source, Cluster):
        yield from _observed(source, names, repairs)
    else:
        path = Path(source)
        found = sorted(
            f for f in path.glob("[!.]*") if f.suffix in (".gz", ".json", ".yaml", ".zip")
        )
        if path.is_dir() and not found:
            raise InvalidInput(f"{path} holds no snapshots. Save some with `opskit snapshot`.")
        for file in found or [path]:
            yield from _observed(load(file), names, repairs)


def _imported(table: pd.DataFrame) -> Iterator[_Seen]:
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


def _observed(
    cluster: Cluster, names: dict[str, str], repairs: dict[str, set[str]]
) -> Iterator[_Seen]:
    scene, attempts = survey(cluster), all_attempts(cluster)
    for journal in scene.journals:
        if journal.signal:
            repairs[journal.node.provider_id or journal.node.name].add(journal.id)
    for attempt, after in zip(attempts, [*attempts[1:], None], strict=False):
        if attempt.state in ("Running", "Pending"):
            continue

        case = case_of(
            cluster, attempt, after if after and after.key == attempt.key else None, scene
        )
        judged = judge(case)
        telling = judged.verdict not in (Verdict.WORKLOAD, Verdict.DISRUPTION) and case.nodes
        keys = {name: _machine(scene, attempt, name) for name in case.nodes}
        names |= {key: name for name, key in keys.items()}
        machines, blamed = frozenset(keys.values()), frozenset(keys[n] for n in judged.blamed)
        trial = Trial(attempt.key, machines, bool(case.endings), blamed) if telling else None
        yield _Seen(
            trial, frozenset(m.pod.uid or m.pod.key for m in attempt.members), attempt.started
        )


def _machine(scene: Scene, attempt: Attempt, name: str) -> str:
    """The provider ID. A Node made after the attempt's pods only shares a name with theirs."""
    node = (scene.nodes or {}).get(name)
    made = node.metadata.creation_timestamp if node else None
    ends = (
        (pod.exit and pod.exit.finished_at, pod.metadata.creation_timestamp) for pod in attempt.pods
    )
    last = max((time for pair in ends for time in pair if time), default=None)
    if node is None or (made and last and made > last):
        return f"{name} (replaced)"
    return node.provider_id or name


def _distinct(seen: Iterable[_Seen]) -> list[_Seen]:
    """Sightings that share a pod are of one attempt. The fullest one stands."""

    def fullness(each: _Seen) -> tuple[int, int, int]:
        trial = each.trial
        replaced = sum(m.endswith("(replaced)") for m in trial.machines) if trial else 0
        return -len(each.pods), replaced, -len(trial.blamed) if trial else 0

    taken: set[str] = set()
    kept = []
    for each in sorted(seen, key=fullness):
        if taken.isdisjoint(each.pods):
            kept.append(each)
        taken |= each.pods
    return kept
