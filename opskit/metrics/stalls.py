"""Whether a job's GPUs have all stopped working, and which of them stopped first.

A checkpoint looks exactly like a hang for as long as it lasts, so only its length tells.
"""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from opskit.metrics.activity import (
    IDLE_PERCENT,
    PINNED_PERCENT,
    WAITING_POWER,
    Activity,
    Flags,
    mean,
    median,
)
from opskit.metrics.signals import Signal

HANG = 600
"""Seconds. NCCL's own default timeout, so a job that pauses for longer has had to raise it."""
_LIKE_A_CHECKPOINT = 1200
"""For a pause in which rank 0, or every rank, is busy on its host."""
_LONGER_THAN_BEFORE = 1.5
_SLOW_START = 1800
_HEAD_START = 90
"""Exporters sample at different moments, so a smaller lead is none."""
_STEADY = 0.04
"""A waiting GPU's power moves by less than this share of a working one's."""
_NEAR_IDLE_POWER = 2.2
_TOO_FEW_FOR_A_LEVEL = 8
"""Columns. Work in no more than these does not show in a job's usual level."""
_ALWAYS_BUSY = 99.5


class StallSign(Enum):
    """What singles a GPU out."""

    IDLE = auto()
    """It runs no kernel, while the others spin in a collective."""
    SILENT = auto()
    """Its series ended."""
    FIRST = auto()
    """It spins like the others, but stopped working before they did."""
    NONE = auto()


@dataclass(frozen=True)
class Stall:
    since: float
    lasted: float
    needs: float
    """The seconds after which it is taken for a hang."""
    sign: StallSign
    rows: tuple[int, ...]
    """The GPUs that the sign singles out, the first to stop first."""
    spinning: bool
    """Most GPUs are busy waiting. Otherwise they are idle."""
    worked: bool = True
    """Whether the job is seen to have worked before."""

    @property
    def is_hang(self) -> bool:
        return self.lasted >= self.needs


def find_stall(activity: Activity, *, at_least: float = 0) -> Stall | None:
    """The pause that the job is in at the end, if it is in one, however short that is."""
    share = activity.share_working
    known = np.flatnonzero(~np.isnan(share))
    if len(activity.gpus) < 2 or not len(known):
        return None
    if never_began := _stuck_from_the_start(activity, known) or _all_spinning(activity, known):
        return never_began
    is_going = (share >= 0.5) | _someone_works(activity)
    going = np.flatnonzero(is_going)
    during = known[known > going[-1]] if len(going) else known[:0]
    if len(going) < 2 or not len(during) or _is_lightly_at_work(activity, during):
        return None
    onset = int(during[0])
    times = activity.times
    sign, rows = _singled_out(activity, during)
    idle = mean(activity.idle[:, during], 1, activity.reported[:, during])[activity.in_use]
    spinning = bool((idle < 0.5).sum() > (idle >= 0.5).sum() - 1)
    may_be_saving = not spinning or (sign is StallSign.IDLE and 0 in rows)
    needs = max(
        _LIKE_A_CHECKPOINT if may_be_saving else HANG,
        _LONGER_THAN_BEFORE * _longest_pause(activity, is_going),
    )
    lasted = max(times[during[-1]] - times[onset] + min(activity.step, 60), at_least)
    since = times[onset] - activity.step
    return Stall(float(since), float(lasted), float(needs), sign, rows, spinning)


def may_be_stalled_throughout(activity: Activity) -> bool:
    """Its usual level may be that of waiting, which only a longer look can tell."""
    if activity.measure is Signal.TENSOR:
        return False
    levels = median(activity[activity.measure], 0)
    levels = levels[~np.isnan(levels)][_TOO_FEW_FOR_A_LEVEL:]
    return len(levels) > 0 and float(np.ptp(levels)) <= 0.15 * float(levels.max())


def _someone_works(activity: Activity) -> Flags:
    """By column, for the third time running. One rank may evaluate while the others wait."""
    working = np.pad(activity.working, ((0, 0), (2, 0)))
    return np.asarray((working[:, 2:] & working[:, 1:-1] & working[:, :-2]).any(axis=0))


def _longest_pause(activity: Activity, is_going: Flags) -> float:
    """That the job got over. A hole in the series is none."""
    paused = np.cumsum(~is_going & ~np.isnan(activity.share_working))
    columns = float(np.diff(paused[is_going]).max())
    is_sampled = activity.step > 300  # Then one column may have caught a short pause.
    return max(columns - is_sampled, 0) * activity.step


def _is_lightly_at_work(activity: Activity, during: np.ndarray) -> bool:
    """Generating text takes little power, but unlike waiting it takes that unevenly."""
    lately = during[-10:]
    if len(lately) < 4:
        return False
    moves = mean(np.abs(np.diff(activity[Signal.POWER][:, lately[1:]])), 1)
    return bool(median(moves[:, None], 0)[0] > _STEADY * activity.usual(Signal.POWER))


def _singled_out(activity: Activity, during: np.ndarray) -> tuple[StallSign, tuple[int, ...]]:
    in_use = activity.in_use
    columns = np.arange(len(activity.times))
    last_work = np.where(activity.working, columns, -1).max(axis=1)
    last_report = np.where(activity.reported, columns, -1).max(axis=1)
    late = during[len(during) // 2 :]
    idle = mean(activity[Signal.UTILISATION][:, late], 1) < IDLE_PERCENT
    # A hole that began well before or after the stall is an exporter's own.
    silent = (np.abs(last_report - during[0]) * activity.step <= 300) & (last_report < late[0])
    last_unstopped = np.where(~activity.stopped & (columns < during[0]), columns, -1).max(axis=1)
    lead = (np.median(last_work[in_use]) - last_unstopped) * activity.step
    signs: dict[StallSign, Flags] = {
        StallSign.IDLE: idle,
        StallSign.SILENT: silent,
        StallSign.FIRST: lead >= max(_HEAD_START, 1.5 * activity.step),
    }
    for sign, shown in signs.items():
        rows = np.flatnonzero(shown & in_use)
        if 0 < 2 * len(rows) <= in_use.sum():
            return sign, tuple(map(int, rows[np.argsort(last_work[rows], kind="stable")]))
    return StallSign.NONE, ()


def _stuck_from_the_start(activity: Activity, known: np.ndarray) -> Stall | None:
    """With no work to compare with: a few GPUs idle, and the rest busy on hardly more power."""
    lately = known[activity.times[known] >= activity.times[known[-1]] - _SLOW_START]
    lasted = activity.times[known[-1]] - activity.times[known[0]]
    if activity.measure is not Signal.POWER or lasted < _SLOW_START:
        return None
    use, power = (mean(activity[s][:, lately], 1) for s in (Signal.UTILISATION, Signal.POWER))
    idle = use < IDLE_PERCENT
    pinned = use >= PINNED_PERCENT
    if not 0 < idle.sum() <= pinned.sum() or (use[~idle & ~pinned] >= 0).any():
        return None
    resting = median(power[idle, None], 0)[0]
    if not activity.usual(Signal.POWER) < _NEAR_IDLE_POWER * resting:
        return None
    began = known[mean(activity.idle[pinned][:, known], 0) < 0.5][0]
    since = float(activity.times[began] - activity.step)
    lasted = float(activity.times[known[-1]] - since)
    rows = tuple(map(int, np.flatnonzero(idle)))
    return Stall(since, lasted, _SLOW_START, StallSign.IDLE, rows, spinning=True, worked=False)


def looks_like_waiting(activity: Activity) -> bool:
    """Lately every GPU has always had a kernel, and steady power, but no tensor work."""
    known = np.flatnonzero(~np.isnan(activity.share_working))
    if activity.measure is Signal.TENSOR or len(known) < 4:
        return False
    use = mean(activity[Signal.UTILISATION][activity.in_use][:, known[-10:]], 1)
    is_pinned = (use >= _ALWAYS_BUSY).any() and not (use < _ALWAYS_BUSY).any()
    return bool(is_pinned) and not _is_lightly_at_work(activity, known)


def _all_spinning(activity: Activity, known: np.ndarray) -> Stall | None:
    """Its usual level is that of waiting. A few minutes of work, or of loading, show that."""
    if activity.measure is not Signal.POWER or not looks_like_waiting(activity):
        return None
    power = activity[Signal.POWER]
    usual = activity.usual(Signal.POWER)
    levels = median(power, 0)[known]
    resting = median(power[activity.idle][:, None], 0)[0]
    if not (usual < WAITING_POWER * np.nanmax(levels) or usual < _NEAR_IDLE_POWER * resting):
        return None
    otherwise = known[np.abs(levels / usual - 1) > 0.15]
    since = float(activity.times[otherwise[-1] if len(otherwise) else known[0]])
    lasted = float(activity.times[known[-1]] - since)
    if lasted < _SLOW_START:
        return None
    return Stall(since, lasted, _SLOW_START, StallSign.NONE, (), spinning=True, worked=False)
