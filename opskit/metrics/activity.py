"""What each of a job's GPUs was doing, minute by minute.

Utilisation alone says little: a rank that waits in a collective spins at 100%. Work is therefore
told by the tensor cores and by the power draw, each against the job's own usual level.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from opskit.metrics.series import Series
from opskit.metrics.signals import ACTIVITY, Signal

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

IDLE_PERCENT = 10
PINNED_PERCENT = 95
_USES_TENSOR_CORES = 0.05
# As shares of the usual. A waiting GPU has no tensor work, and draws about a quarter.
_NO_TENSOR_WORK = 0.02
_LOW_POWER = 0.6
WAITING_POWER = 0.42


@dataclass(frozen=True)
class Gpu:
    node: str
    index: str
    uuid: str = ""
    model: str = ""
    pod: str = ""
    rank: int | None = None

    @property
    def device(self) -> tuple[str, str, str]:
        return self.node, self.uuid or self.index, ""


def median(values: Floats, axis: int) -> Floats:
    """Of what is there. `np.nanmedian` takes ten times as long on a large job."""
    if not values.shape[axis]:
        return np.full(values.shape[1 - axis], np.nan)
    ordered = np.sort(values, axis)
    known = np.expand_dims((~np.isnan(values)).sum(axis), axis)
    middle = (np.take_along_axis(ordered, at, axis) for at in ((known - 1) // 2, known // 2))
    return np.squeeze(sum(middle) / 2, axis)


def mean(values: Floats | Flags, axis: int, where: Flags | None = None) -> Floats:
    """Of what is there, or NaN."""
    known = ~np.isnan(values) if where is None else where
    total = np.where(known, values, 0).sum(axis)
    return np.asarray(total / np.where(known.any(axis), known.sum(axis), np.nan))


class Activity:
    """A row for each GPU, in order of rank, and a column for each step. A hole is NaN."""

    def __init__(
        self,
        gpus: Sequence[Gpu],
        times: Floats,
        signals: Mapping[Signal, Floats],
        *,
        alone: bool = False,
    ) -> None:
        """GPUs that are `alone` are no one job's, so each may be at work while the others rest."""
        self._alone = alone
        self.gpus = gpus
        self.times = times
        self.step = float(times[1] - times[0]) if len(times) > 1 else 60.0
        self._signals = signals

    @classmethod
    def of(
        cls, gpus: Sequence[Gpu], series: Iterable[Series], *, alone: bool = False
    ) -> "Activity":
        rows = {gpu.device: row for row, gpu in enumerate(gpus)}
        ours = [each for each in series if each.signal in ACTIVITY and each.device in rows]
        if not ours:
            return cls((), np.empty(0), {})
        size = len(ours[0].values)
        signals = {s: np.full((len(gpus), size), np.nan) for s in {each.signal for each in ours}}
        for each in ours:
            row = signals[each.signal][rows[each.device]]
            np.fmax(row, np.array(each.values, dtype=float), out=row)
        return cls(gpus, ours[0].start + ours[0].step * np.arange(size), signals, alone=alone)

    def until(self, time: float) -> "Activity":
        kept = self.times <= time
        return Activity(
            self.gpus, self.times[kept], {s: v[:, kept] for s, v in self._signals.items()}
        )

    def __getitem__(self, signal: Signal) -> Floats:
        found = self._signals.get(signal)
        return np.full((len(self.gpus), len(self.times)), np.nan) if found is None else found

    def usual(self, signal: Signal) -> float:
        """The middle GPU's level in the job's better minutes, leaving out the very best."""
        levels = np.fmax.reduce(self[signal]) if self._alone else median(self[signal], 0)
        levels = np.sort(levels[~np.isnan(levels)])
        place = 1 if self._alone else min(3 + len(levels) // 30, len(levels))
        return float(levels[-place]) if len(levels) else np.nan

    @cached_property
    def measure(self) -> Signal:
        """The signal that best shows work."""
        if self.usual(Signal.TENSOR) > _USES_TENSOR_CORES:
            return Signal.TENSOR
        return Signal.POWER if self.usual(Signal.POWER) > 0 else Signal.UTILISATION

    @cached_property
    def reported(self) -> Flags:
        return ~np.isnan(self[self.measure])

    @cached_property
    def work(self) -> Floats:
        """1 is the job's usual level."""
        usual = self.usual(self.measure)
        return self[self.measure] / (usual if usual > 0 else 100)

    @cached_property
    def idle(self) -> Flags:
        """No kernel runs, so its process is busy, or stuck, on the host."""
        return self[Signal.UTILISATION] < IDLE_PERCENT

    @cached_property
    def stopped(self) -> Flags:
        """It is idle, or it only waits."""
        power = self[Signal.POWER] / max(self.usual(Signal.POWER), 1)
        if self.measure is Signal.TENSOR:
            is_pinned = ~(self[Signal.UTILISATION] < PINNED_PERCENT)
            is_low = ~(power > np.where(is_pinned, _LOW_POWER, WAITING_POWER))
            return self.idle | ((self.work < _NO_TENSOR_WORK) & is_low)
        if self.measure is Signal.POWER:
            return self.idle | (power < WAITING_POWER)
        if self._alone:
            return self.idle
        # Waiting then looks like work, unless a GPU that used to work has gone idle beside it.
        had_worked = np.maximum.accumulate(self.reported & ~self.idle, axis=1)
        pinned = self[Signal.UTILISATION] >= PINNED_PERCENT
        return self.idle | (pinned & (self.idle & had_worked).any(axis=0))

    @cached_property
    def working(self) -> Flags:
        return self.reported & ~self.stopped

    @cached_property
    def in_use(self) -> Flags:
        """By GPU. One that the job holds and never touches is nobody's peer."""
        return np.asarray((self.reported & ~self.idle).sum(axis=1) >= 2)

    @cached_property
    def share_working(self) -> Floats:
        """By column. NaN where too few GPUs reported to say."""
        rows = self.in_use if self.in_use.any() else ~self.in_use
        share = mean(self.working[rows], 0, self.reported[rows])
        return np.where(2 * self.reported[rows].sum(axis=0) >= rows.sum(), share, np.nan)
