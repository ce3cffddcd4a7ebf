"""Sharing out failed attempts among their machines.

An attempt fails if any one of its machines does, each at a rate of its own. A failure is split
among its machines in proportion to their rates, and the rates are counted again, until they
settle. So a large job's failure says little about each node, and one bad machine clears its
bystanders. Rates start from the fleet's, and leave it only as evidence mounts.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

_PRIOR_FAILURES = 1.0
_ROUNDS = 100


@dataclass(frozen=True)
class Trial:
    job: str
    machines: frozenset[str]
    failed: bool
    blamed: frozenset[str] = frozenset()
    """The machines that an investigation named, if any."""


@dataclass(frozen=True)
class Estimate:
    fleet_rate: float
    rates: dict[str, tuple[float, float, float]]
    """By machine: the mean, and the 5th and 95th percentiles."""


def estimate(trials: Sequence[Trial]) -> Estimate:
    import numpy as np  # Its package is also imported to answer questions that need none.

    machines = sorted({machine for trial in trials for machine in trial.machines})
    if not machines:
        return Estimate(0, {})
    place = {machine: number for number, machine in enumerate(machines)}
    pairs = [(t, place[m]) for t, trial in enumerate(trials) for m in sorted(trial.machines)]
    trial_of, machine_of = np.array(pairs).T
    # One job that fails again and again may just be broken: its failures share one vote.
    failures = Counter(trial.job for trial in trials if trial.failed)
    votes = np.array([1 / failures[t.job] if t.failed else 1 for t in trials])[trial_of]
    liable = np.array(
        [(t := trials[n]).failed and (not t.blamed or machines[m] in t.blamed) for n, m in pairs]
    )
    exposure = np.bincount(machine_of, votes)
    fleet = min(max(len(failures), 0.5) / exposure.sum(), 0.5)
    rates = np.full(len(machines), fleet)
    for _ in range(_ROUNDS):
        stake = rates[machine_of] * liable
        share = stake / np.maximum(np.bincount(trial_of, stake), 1e-300)[trial_of]
        bad = _PRIOR_FAILURES + np.bincount(machine_of, votes * share)
        total = _PRIOR_FAILURES / fleet + exposure
        rates = bad / total
    # Seeded, and once for each distinct posterior, so that equal machines get equal intervals.
    shapes = list(zip(bad.round(3), (total - bad).round(3), strict=True))
    bounds = {
        shape: np.percentile(np.random.default_rng(0).beta(*shape, 4000), [5, 95])
        for shape in set(shapes)
    }
    each = zip(machines, rates, (bounds[shape] for shape in shapes), strict=True)
    return Estimate(float(fleet), {m: (float(r), float(b[0]), float(b[1])) for m, r, b in each})
