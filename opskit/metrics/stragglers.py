"""The GPUs that hold a job back, found by comparing each with its peers.

In lock step every rank goes at the slowest one's pace, so a straggler does not do less work than
the others. It shows in how it does that work. Pipeline stages differ too, but a stage is wide, and
one with a lower clock draws more power.
"""

from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from opskit.metrics.activity import Activity, Flags, Floats, mean, median
from opskit.metrics.signals import Signal

FEWEST_PEERS = 4
SHORTEST = 600
"""Seconds of steady work that a comparison needs."""
_LATELY = 900
_STALE = 1800
_APART = 0.09
"""A rank that is 15% slow is 13% apart. Healthy chips at their power cap are a few percent."""
_ALIKE = 0.05
_SIGMAS = 4.5
_HOTTER = 8
_MORE_POWER = 1.04
_DEEPEST_PIPELINE = 16
_JOB_WIDE_DROP = 0.1


class StragglerSign(Enum):
    HOT = auto()
    """Its clock is low, and it is hotter than its peers."""
    CAPPED = auto()
    """Its clock is low, and it is no hotter."""
    STARVED = auto()
    """It waits for its host, while its peers wait for it."""
    UNLIKE = auto()
    """Its work differs, and nothing says why."""


@dataclass(frozen=True)
class Straggler:
    row: int
    sign: StragglerSign
    signal: Signal
    own: float
    peers: float
    since: float | None
    """None if it has been so for as long as can be seen."""


@dataclass(frozen=True)
class Slump:
    """The whole job works less than it did."""

    since: float
    share: float


def steady_columns(activity: Activity) -> np.ndarray:
    """Those in which nearly all GPUs work, if the job has done so lately and for long enough."""
    # Exporters sample at different moments, so the edge of a pause is in some rows only.
    paused = np.pad(activity.share_working < 0.75, 1)
    steady = np.flatnonzero((activity.share_working >= 0.75) & ~paused[:-2] & ~paused[2:])
    if len(steady) < 5 or len(steady) * activity.step < SHORTEST:
        return steady[:0]
    return steady if activity.times[-1] - activity.times[steady[-1]] <= _STALE else steady[:0]


def _scatter(ratios: Floats) -> float:
    """The standard deviation of the usual GPU's noise, going by its moves from step to step."""
    moves = mean(np.abs(np.diff(ratios)), 1)
    return float(np.nan_to_num(median(moves[:, None], 0)[0]) * np.sqrt(np.pi) / 2)


def _level(ratios: Floats, scatter: float) -> Floats:
    """By GPU, a mean that a few odd minutes cannot move."""
    middle = median(ratios, 1)[:, None]
    reach = 2 * scatter + 0.01
    return mean(np.clip(ratios, middle - reach, middle + reach), 1)


class _Ratios:
    """One signal of each GPU, over that of the middle GPU of its model."""

    def __init__(self, activity: Activity, signal: Signal, steady: np.ndarray) -> None:
        self.signal = signal
        self._times = activity.times[steady]
        self._step = activity.step
        self._values = np.where(activity.in_use[:, None], activity[signal][:, steady], np.nan)
        self._peers = np.full_like(self._values, np.nan)
        models = np.array([gpu.model for gpu in activity.gpus])
        for model in set(models):
            if ((models == model) & activity.in_use).sum() >= FEWEST_PEERS:
                self._peers[models == model] = median(self._values[models == model], 0)
        self._ratios = self._values / np.where(self._peers > 0, self._peers, np.nan)
        self._recent = min(max(round(_LATELY / self._step), 5), max(len(steady) * 2 // 3, 5))
        recent = self._ratios[:, -self._recent :]
        early = self._ratios[:, : min(len(steady) // 3, len(steady) - self._recent)]
        scatter = _scatter(recent)
        self.now = _level(recent, scatter)
        self.before = _level(early, scatter) if early.shape[1] >= 5 else self.now * np.nan
        self.own = mean(self._values[:, -self._recent :], 1)
        self.peers = mean(self._peers[:, -self._recent :], 1)
        self._noise = scatter / np.sqrt(self._recent)
        self._noise_before = scatter / np.sqrt(max(early.shape[1], 1))

    def apart(self, level: Floats | float, *, is_noisy: bool = False) -> Floats:
        """By GPU, how far it has stayed from `level`, or 0 if that may be chance."""
        noise = np.hypot(self._noise, self._noise_before) if is_noisy else self._noise
        offset = self.now / level - 1
        recent = self._ratios[:, -self._recent :]
        thirds = [mean(part, 1) / level - 1 for part in np.array_split(recent, 3, axis=1)]
        # A third that is a hole does not speak against it, but two would leave too little.
        holds = ~np.any([part * np.sign(offset) < np.abs(offset) / 3 for part in thirds], axis=0)
        seen = 2 * (~np.isnan(recent)).sum(axis=1) >= self._recent
        return np.where(holds & seen & (np.abs(offset) > max(_APART, _SIGMAS * noise)), offset, 0)

    def has_a_twin(self, rows: Flags, others: Flags) -> bool:
        """Whether half a node's worth of the others are at the level of these."""
        near = np.abs(self.now[others] / np.mean(self.now[rows]) - 1) < max(_ALIKE, self._noise)
        return bool(near.sum() >= min(FEWEST_PEERS, rows.sum()))

    def spread(self, level: Floats | float = 1) -> float:
        """How much healthy GPUs differ from one another."""
        return 1.48 * float(median(np.abs(self.now / level - 1)[:, None], 0)[0])

    def straggler(self, row: int, sign: StragglerSign, level: float) -> Straggler:
        """It began where a step from `level` to its present one fits best."""
        ratios = self._ratios[row]
        now = self.now[row]
        nearer = np.nan_to_num(np.abs(ratios - level) - np.abs(ratios - now))
        first = int(np.argmax(np.cumsum(nearer[::-1])[::-1]))
        since = float(self._times[first] - self._step) if first > 1 else None
        return Straggler(
            row, sign, self.signal, float(self.own[row]), float(self.peers[row]), since
        )


def find_stragglers(activity: Activity, *, in_lock_step: bool = True) -> list[Straggler]:
    """The furthest from its peers first. Ranks that are not in lock step compare only by clock."""
    if not len(steady := steady_columns(activity)):
        return []
    found = _by_clock(activity, steady)
    if not found and in_lock_step:
        found = _by_work(activity, steady)
    return sorted(found, key=lambda each: -abs(each.own / each.peers - 1))


def _by_clock(activity: Activity, steady: np.ndarray) -> list[Straggler]:
    clock, power, heat = (
        _Ratios(activity, each, steady) for each in (Signal.CLOCK, Signal.POWER, Signal.TEMPERATURE)
    )
    # A light stage's clocks run above the job's, and a heavy one's below, on more power.
    node_clock, node_power = (_of_its_node(activity, each.now) for each in (clock, power))
    is_a_stage = (node_clock > 1) | (node_power > _MORE_POWER)
    level = np.where(is_a_stage, node_clock, 1)
    draw = power.now / np.where(is_a_stage, node_power, 1)
    offset = clock.apart(level)
    # A weak chip is a little slower at the same power and heat. That is no fault.
    hotter = heat.own - heat.peers >= _HOTTER
    is_held_down = hotter | (draw < 1 / _MORE_POWER)
    always = (offset < 0) & (is_held_down | (-offset > _SIGMAS * clock.spread(level)))
    changed = clock.apart(clock.before, is_noisy=True) < 0
    low = (always & ~(draw > _MORE_POWER)) | (changed & ~(power.now > _MORE_POWER * power.before))
    if np.isnan(power.now).all() and not _is_narrow(activity, low, changed=True):
        low = changed
    level = np.where(changed, clock.before, level)
    if 2 * low.sum() > activity.in_use.sum():  # Most of the job is no straggler.
        return []
    found = []
    for row in map(int, np.flatnonzero(low)):
        sign = StragglerSign.HOT if hotter[row] else StragglerSign.CAPPED
        found.append(clock.straggler(row, sign, level[row]))
    return found


def _of_its_node(activity: Activity, values: Floats) -> Floats:
    """By GPU, the middle value on its node."""
    _, nodes = np.unique([gpu.node for gpu in activity.gpus], return_inverse=True)
    table = np.full((nodes.max() + 1, np.bincount(nodes).max()), np.nan)
    taken = Counter[int]()
    for node, value in zip(nodes.tolist(), values, strict=True):
        table[node, taken[node]] = value
        taken[node] += 1
    return median(table, 1)[nodes]


def _by_work(activity: Activity, steady: np.ndarray) -> list[Straggler]:
    use, tensor = (_Ratios(activity, s, steady) for s in (Signal.UTILISATION, Signal.TENSOR))
    has_tensor = activity.measure is Signal.TENSOR
    few_nodes = max(_nodes_of(activity) // _DEEPEST_PIPELINE, 1)
    fell = use.apart(use.before, is_noisy=True) < 0
    if 0 < _nodes_of(activity, fell) <= few_nodes and 2 * fell.sum() <= activity.in_use.sum():
        return _as_stragglers(use, fell, StragglerSign.STARVED, use.before)
    less_busy = use.apart(1) < 0
    # The same work as others do, in less of the time, is no lighter stage.
    is_few = 0 < _nodes_of(activity, less_busy) <= few_nodes
    if has_tensor and is_few and tensor.has_a_twin(less_busy, use.now > 1 - _ALIKE / 2):
        return _as_stragglers(use, less_busy, StragglerSign.STARVED, 1)
    if (odd := less_busy & _stands_out(use)).any() and _is_narrow(activity, odd, changed=False):
        return _as_stragglers(use, odd, StragglerSign.STARVED, 1)
    if not has_tensor:
        return []
    changed = tensor.apart(tensor.before, is_noisy=True) != 0
    if changed.any() and _is_narrow(activity, changed, changed=True):
        return _as_stragglers(tensor, changed, StragglerSign.UNLIKE, tensor.before)
    odd = (tensor.apart(1) != 0) & _stands_out(tensor)
    is_narrow = odd.any() and _is_narrow(activity, odd, changed=False)
    return _as_stragglers(tensor, odd, StragglerSign.UNLIKE, 1) if is_narrow else []


def _stands_out(ratios: _Ratios) -> Flags:
    """From GPUs that are otherwise alike. One that tops many that are nearly as far does not."""
    distance = np.abs(ratios.now - 1)
    far: Flags = distance > max(_SIGMAS * ratios.spread(), _APART)
    nearly = ~far & (distance > 0.6 * distance[far].min(initial=np.inf))
    return far & bool(nearly.sum() < far.sum())


def _as_stragglers(
    ratios: _Ratios, rows: Flags, sign: StragglerSign, level: Floats | float
) -> list[Straggler]:
    levels = level * np.ones(len(rows))
    return [ratios.straggler(int(row), sign, levels[row]) for row in np.flatnonzero(rows)]


def _nodes_of(activity: Activity, rows: Flags | None = None) -> int:
    chosen = activity.in_use if rows is None else rows
    return len({gpu.node for gpu, is_so in zip(activity.gpus, chosen, strict=True) if is_so})


def _is_narrow(activity: Activity, odd: Flags, *, changed: bool) -> bool:
    """Whether these GPUs are too few to be a pipeline stage."""
    gpus = int(activity.in_use.sum())
    nodes = _nodes_of(activity)
    if _nodes_of(activity, odd) > max(nodes // (2 * _DEEPEST_PIPELINE), 1):
        return False
    if nodes > _DEEPEST_PIPELINE:
        return True
    if odd.sum() > 2:
        return False
    # The first and last stages hold the embeddings and the loss, and may be one GPU wide.
    is_an_end = bool(odd[0] or odd[-1])
    return gpus > _DEEPEST_PIPELINE or (changed and odd.sum() == 1) or not (is_an_end or nodes == 1)


def find_slump(activity: Activity) -> Slump | None:
    """It may be a new phase of the job's own, so by itself it decides nothing."""
    steady = steady_columns(activity)
    if activity.measure is not Signal.TENSOR or len(steady) * activity.step < 3 * SHORTEST:
        return None
    pace = median(activity.work[activity.in_use][:, steady], 0)
    recent = max(round(SHORTEST / activity.step), 5)
    before = float(np.median(pace[: len(pace) // 3]))
    now = float(np.median(pace[-recent:]))
    if now > before * (1 - _JOB_WIDE_DROP):
        return None
    nearer = np.abs(pace - before) - np.abs(pace - now)
    first = int(np.argmax(np.cumsum(nearer[::-1])[::-1]))
    return Slump(float(activity.times[steady[first]] - activity.step), now / before)
