"""Sharing out failed attempts among their machines.

An attempt fails if any one of its machines does, each at a rate of its own. A failure is split
among its machines in proportion to their rates, and the rates are counted again, until they
settle. So a large job's failure says little about each node, and one bad machine clears its
bystanders. Rates start from the fleet's, and leave it only as evidence mounts.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numpy import floating
    from numpy.typing import NDArray

_PRIOR_FAILURES = 1.0
_ROUNDS = 100
_AT_ONCE = 64


@dataclass(frozen=True)
class Trial:
    job: str
    machines: frozenset[str]
    failed: bool
    blamed: frozenset[str] = frozenset()
    """The machines that an investigation named, if any."""

    def may_be_due_to(self, machine: str) -> bool:
        return self.failed and (not self.blamed or machine in self.blamed)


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
    liable = np.array([trials[n].may_be_due_to(machines[m]) for n, m in pairs])
    exposure = np.bincount(machine_of, votes)
    fleet = min(max(len(failures), 0.5) / exposure.sum(), 0.5)
    rates = np.full(len(machines), fleet)
    for _ in range(_ROUNDS):
        stake = rates[machine_of] * liable
        share = stake / np.maximum(np.bincount(trial_of, stake), 1e-300)[trial_of]
        bad = _PRIOR_FAILURES + np.bincount(machine_of, votes * share)
        total = _PRIOR_FAILURES / fleet + exposure
        rates = bad / total
    # Rounded, so that equal machines get equal intervals.
    intervals = beta_intervals(bad.round(3), (total - bad).round(3))
    each = zip(machines, rates.tolist(), intervals, strict=True)
    return Estimate(float(fleet), {m: (rate, low, high) for m, rate, (low, high) in each})


def beta_intervals(a: "NDArray[floating]", b: "NDArray[floating]") -> list[list[float]]:
    """The 5th and 95th percentiles of each Beta(a, b), for a and b of at least 1.

    The density is summed over log-odds, where it is one smooth hump. SciPy would do it in a
    line, but is a large dependency for that.
    """
    import numpy as np

    if len(a) > _AT_ONCE:  # Small arrays stay in the processor's cache.
        parts = (slice(start, start + _AT_ONCE) for start in range(0, len(a), _AT_ONCE))
        return [interval for part in parts for interval in beta_intervals(a[part], b[part])]
    a = a[:, None]
    b = b[:, None]
    log_odds = np.log(a / b) + np.sqrt(1 / a + 1 / b) * np.linspace(-10, 10, 201)
    log_density = a * log_odds - (a + b) * np.log1p(np.exp(log_odds))
    density = np.exp(log_density - log_density.max(axis=1, keepdims=True))
    below = (density.cumsum(axis=1) - density / 2) / density.sum(axis=1, keepdims=True)
    found = np.array([np.interp((0.05, 0.95), *row) for row in zip(below, log_odds, strict=True)])
    intervals: list[list[float]] = (1 / (1 + np.exp(-found))).tolist()
    return intervals
