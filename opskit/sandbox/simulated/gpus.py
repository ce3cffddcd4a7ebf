"""What dcgm-exporter would read on the GPUs of a training job. It is a model, and not a recording.

Its levels are those that are commonly reported for an H100: some 620 W at work, 130 W while
spinning in a collective, and 75 W when idle.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from opskit.metrics.activity import Flags, Floats
from opskit.metrics.signals import Signal

TOP_CLOCK = 1980
_POWER_CAP = 700
_WORKING = 620
_SPINNING = 130
_IDLE = 75
_TENSOR = 0.48


class Pause(StrEnum):
    SAVE_ON_RANK_0 = "save on rank 0"
    SAVE_EVERYWHERE = "save everywhere"
    EVALUATE = "evaluate"
    EVALUATE_ON_RANK_0 = "evaluate on rank 0"
    GENERATE = "generate"


class Trouble(StrEnum):
    STUCK_ON_HOST = "stuck on its host"
    STUCK_IN_KERNEL = "stuck in a kernel"
    LOST = "lost"
    HOT = "hot"
    CAPPED = "capped"
    STARVED = "starved"


HANGS = (Trouble.STUCK_ON_HOST, Trouble.STUCK_IN_KERNEL, Trouble.LOST)


@dataclass(frozen=True)
class Training:
    """Times are in seconds from the job's start."""

    gpus: int
    start_up: float = 120
    pauses: Sequence[tuple[Pause, float, float]] = ()
    """Each with its start and its length."""
    stages: Sequence[float] = (1,)
    """Each pipeline stage's load. The ranks are divided among them in order."""
    stages_spin: bool = True
    """Whether a lighter stage waits on its GPU, as it does under NCCL, or on its host."""
    trouble: Trouble | None = None
    ranks: Sequence[int] = ()
    since: float = 0
    slower: float = 1.25
    """How many times as long a straggler takes."""
    head_start: float = 0
    """How long the others go on, on work that they already have, once a rank is stuck."""
    noise: float = 0.03
    uses_tensor_cores: bool = True
    seed: int = 0

    def readings(self, ages: Floats) -> dict[Signal, Floats]:
        """A row for each GPU, and a column for each age. A lost GPU has NaN."""
        shape = (self.gpus, len(ages))
        chips = np.random.default_rng(self.seed).normal(0, self.noise / 3, (self.gpus, 1))
        rng = np.random.default_rng([self.seed, int(abs(ages[0]))])
        rank = np.arange(self.gpus)[:, None]
        load = np.array(self.stages)[rank * len(self.stages) // self.gpus] * np.ones(shape)
        hit = np.isin(rank, self.ranks) & (ages >= self.since)
        idle, spinning, light = self._states(ages, rank, hit)
        clock = TOP_CLOCK * np.clip(1 - 0.35 * (load * light - 1.05) - np.abs(chips), 0.85, 1)
        busy = 99 * (np.ones(shape) if self.stages_spin else load / max(self.stages))
        heat = np.zeros(shape)
        work = load * light
        power = _SPINNING + (_WORKING - _SPINNING) * work
        if self.trouble and self.trouble not in HANGS:
            # Everyone keeps the straggler's pace.
            work = work / np.where(ages >= self.since, self.slower, 1)
            power = _SPINNING + (_WORKING - _SPINNING) * work
            if self.trouble is Trouble.STARVED:
                busy = np.where(hit, busy / self.slower, busy)
            else:  # Its cycles are longer, so the same work fills as many of them as before.
                clock = np.where(hit, clock / self.slower, clock)
                power = np.where(hit, power / self.slower**0.7, power)
                work = np.where(hit, work * self.slower, work)
                heat = np.where(hit & (self.trouble is Trouble.HOT), 26, 0)
        stopped = idle | spinning

        def jitter(scale: float | Floats) -> Floats:
            return 1 + rng.normal(0, 1, shape) * scale

        uneven = np.where(light < 0.2, 0.3, self.noise)
        power = np.minimum(power * (1 + chips) * jitter(uneven), _POWER_CAP)
        power = np.where(stopped, np.where(idle, _IDLE, _SPINNING) * jitter(0.012), power)
        tensor = np.where(stopped, 0, _TENSOR * work * jitter(self.noise)) * self.uses_tensor_cores
        busy = np.where(
            idle, 0, np.where(spinning, 100, np.minimum(busy * jitter(self.noise / 2), 100))
        )
        readings = {
            Signal.UTILISATION: busy.round(),
            Signal.TENSOR: np.clip(tensor, 0, 1).round(3),
            Signal.POWER: power.round(1),
            Signal.CLOCK: np.where(stopped, TOP_CLOCK, (clock / 15).round() * 15),
            Signal.TEMPERATURE: (30 + power / 17 + np.where(stopped, 0, heat)).round(),
        }
        lost = hit & (self.trouble is Trouble.LOST)
        return {signal: np.where(lost, np.nan, values) for signal, values in readings.items()}

    def _states(self, ages: Floats, rank: np.ndarray, hit: Flags) -> tuple[Flags, Flags, Floats]:
        """Which GPUs are idle, which spin, and how light the others' work is."""
        every = np.ones((self.gpus, 1), dtype=bool)
        # Ranks finish loading at different times, and then wait for the rest.
        loaded = self.start_up * np.random.default_rng(self.seed).uniform(0.5, 1, (self.gpus, 1))
        idle = ages < loaded
        spinning = ~idle & (ages < self.start_up)
        light = np.ones(len(ages))
        hang = self.since + self.head_start if self.trouble in HANGS else np.inf
        for pause, start, length in self.pauses:
            during = (ages >= start) & (ages < start + length) & (ages < hang)
            if pause is Pause.SAVE_EVERYWHERE:
                idle |= every & during
            elif pause in (Pause.SAVE_ON_RANK_0, Pause.EVALUATE_ON_RANK_0):
                idle |= (rank == 0) & during & (pause is Pause.SAVE_ON_RANK_0)
                spinning |= (rank > 0) & during
            else:
                light = np.where(during, 0.6 if pause is Pause.EVALUATE else 0.15, light)
        if self.trouble in HANGS:
            idle |= hit & (self.trouble is Trouble.STUCK_ON_HOST)
            spinning |= hit | (ages >= hang)
        return idle, spinning & ~idle, light
