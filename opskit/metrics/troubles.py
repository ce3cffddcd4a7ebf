"""From error counters and gauges to dated events."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from opskit.metrics.series import Series
from opskit.metrics.signals import RISES, Signal

_SILENCE = 300
"""A change after a longer silence than this, in seconds, has no known time."""
_ONE_EPISODE = 600
_BOOT_JITTER = 60
"""The boot time is worked out from the uptime, and so drifts with the clock."""
_PORT_ACTIVE = 4
_SLOWDOWNS = {
    0x20: "Throttled for heat",
    0x40: "Throttled for heat",
    0x80: "Throttled by the power brake",
    0x08: "Slowed down by the hardware",
}

Device = tuple[str, str, str]


class Point(NamedTuple):
    time: float
    value: float
    step: float


@dataclass(frozen=True)
class Trouble:
    """One change in one device's signal."""

    series: Series
    """For its labels."""
    seen: float
    """When the new value was first there."""
    is_dated: bool
    """Otherwise it may have come at any time before `seen`."""
    before: float | None
    value: float
    last: float
    """When it last rose, or for a gauge when it last had this value."""
    is_over: bool = False
    """The gauge has had another value since, or has been left out while its GPU reported."""
    after: float = 0
    """That other value, for an Xid."""

    @property
    def was_cleared(self) -> bool:
        """An Xid that another has only overwritten was not."""
        return self.is_over and not self.after

    @property
    def signal(self) -> Signal:
        return self.series.signal

    @property
    def where(self) -> str:
        """To follow what happened: " on GPU 3"."""
        series = self.series
        if series.gpu or series.index:
            return f" on GPU {series.index or series.gpu}"
        return f" on {series.port}" if "/" in series.port else ""

    @property
    def quote(self) -> str:
        series = self.series
        labels = {"gpu": series.index, "UUID": series.gpu, "port": series.port}
        named = ",".join(f'{label}="{value}"' for label, value in labels.items() if value)
        change = "was" if self.before is None else f"went from {self.before:.0f} to"
        return f"{series.metric}{f'{{{named}}}' if named else ''} {change} {self.value:.0f}"


def slowdown(reasons: float) -> str:
    """What holds a GPU's clocks down, unless that is routine, as the power cap is."""
    return next((text for bit, text in _SLOWDOWNS.items() if int(reasons) & bit), "")


def troubles(series: Iterable[Series], *, is_whole: bool = True) -> list[Trouble]:
    """Oldest first. Readings of several steps may be mixed: the finest counts where it reaches.

    Without `is_whole`, a gauge's absence may be our own failure to read it, and dates nothing.
    """
    grouped: dict[tuple[Signal, str, Device], list[Series]] = defaultdict(list)
    heard: dict[Device, list[Series]] = defaultdict(list)
    for each in series:
        if each.signal in (Signal.UTILISATION, Signal.HOLDER):
            heard[each.device].append(each)
        else:
            grouped[each.signal, each.metric, each.device].append(each)
    found = [
        boot
        for (signal, *_), parts in grouped.items()
        if signal is Signal.BOOT
        for boot in _boots(parts[0], _joined(parts))
    ]
    boots = [(each.series.node, each.seen) for each in found]
    for (signal, _, device), parts in grouped.items():
        if signal is Signal.XID:
            # Only where the Xid was read too does its absence mean anything.
            read_from = min(part.start for part in parts) + _SILENCE
            witnesses = heard[device] if is_whole else []
            heard_at = (point for each in witnesses for point in _points(each))
            alive = sorted(point for point in heard_at if point.time - point.step >= read_from)
            its_boots = [time for node, time in boots if node == device[0]]
            found += _xids(parts[0], _joined(parts), alive, its_boots)
        elif signal in RISES:
            found += _rises(parts[0], _joined(parts))
        elif signal in (Signal.READY, Signal.LINK_STATE, Signal.CLOCK_EVENTS):
            found += _changes(parts[0], _joined(parts))
    return sorted(_once_each(found), key=lambda each: (each.seen, each.series.device))


def _points(series: Series) -> list[Point]:
    return [Point(time, value, series.step) for time, value in series.points()]


def _joined(parts: Sequence[Series]) -> list[Point]:
    points: list[Point] = []
    covered: list[tuple[float, float]] = []
    for part in sorted(parts, key=lambda each: each.step):
        points += (
            point
            for point in _points(part)
            if all(point.time <= start or point.time - part.step >= end for start, end in covered)
        )
        covered.append((part.start - part.step, part.start + (len(part.values) - 1) * part.step))
    return sorted(points)


def _is_close(earlier: Point | None, later: Point) -> bool:
    if earlier is None:
        return False
    return later.time - earlier.time <= _SILENCE + 2 * max(earlier.step, later.step)


def _xids(
    series: Series, points: list[Point], alive: list[Point], boots: list[float]
) -> Iterator[Trouble]:
    """The gauge holds its last code, so only the first sample of a new one is an event."""
    current: Trouble | None = None
    for before, point in zip([None, *points], points, strict=False):
        # The step that holds a boot may hold samples from before it too.
        rebooted = before is not None and any(
            before.time - before.step < each <= point.time - point.step for each in boots
        )
        if current and point.value == current.value and not rebooted:
            continue
        if current and before:
            yield replace(current, last=before.time, is_over=True, after=point.value)
        current = None
        if point.value:
            # DCGM leaves the gauge out until a first Xid. The GPU's other series show it was there.
            clear = _last_by(alive, point.time - point.step) if before is None else before
            is_dated = rebooted or _is_close(clear, point)
            was = before.value if before else None
            current = Trouble(series, point.time, is_dated, was, point.value, point.time)
    if current:
        is_left_out = bool(alive) and not _is_close(points[-1], max(alive[-1], points[-1]))
        yield replace(current, last=points[-1].time, is_over=is_left_out)


def _last_by(points: list[Point], time: float) -> Point | None:
    place = bisect_right(points, time, key=lambda point: point.time)
    return points[place - 1] if place else None


def _rises(series: Series, points: list[Point]) -> list[Trouble]:
    """A fall is a reset. A burst of rises is one event, which is dated by its first."""
    found: list[Trouble] = []
    if series.signal is Signal.REMAP_FAILURE and points and points[0].value:
        found.append(Trouble(series, points[0].time, False, None, 1, points[0].time))
    for before, point in pairwise(points):
        if point.value <= before.value:
            continue
        if found and before.time - found[-1].last <= _ONE_EPISODE and _is_one_burst(series):
            found[-1] = replace(found[-1], value=point.value, last=point.time)
        else:
            is_dated = _is_close(before, point)
            found.append(
                Trouble(series, point.time, is_dated, before.value, point.value, point.time)
            )
    return found


def _is_one_burst(series: Series) -> bool:
    """Each fault and each lost link needs its own time, since a job may outlive the first."""
    return not RISES[series.signal].repair


def _changes(series: Series, points: list[Point]) -> Iterator[Trouble]:
    def state(point: Point) -> object:
        if series.signal is Signal.CLOCK_EVENTS:
            return slowdown(point.value)
        return point.value == (_PORT_ACTIVE if series.signal is Signal.LINK_STATE else 1)

    turns = [(one, other) for one, other in pairwise(points) if state(one) != state(other)]
    if series.signal is Signal.CLOCK_EVENTS and points and state(points[0]):
        last = turns[0][0] if turns else points[-1]
        yield Trouble(series, points[0].time, False, None, points[0].value, last.time, bool(turns))
    ends = [*(one for one, _ in turns[1:]), *points[-1:]]
    for (before, point), last in zip(turns, ends, strict=False):
        is_over = last is not points[-1]
        is_dated = _is_close(before, point)
        yield Trouble(series, point.time, is_dated, before.value, point.value, last.time, is_over)


def is_up(change: Trouble) -> bool:
    """For a change of readiness, or of a port's state."""
    return change.value == (_PORT_ACTIVE if change.signal is Signal.LINK_STATE else 1)


def _boots(series: Series, points: list[Point]) -> Iterator[Trouble]:
    """The value is the time of the boot, so even one that nobody watched is dated."""
    last = 0.0
    for point in points:
        if point.value - last > _BOOT_JITTER and point.value <= point.time:
            yield Trouble(series, point.value, True, None, point.value, point.value)
        last = max(last, point.value)


def _once_each(found: Iterable[Trouble]) -> Iterable[Trouble]:
    """Two counters, such as the volatile and the lifelong one, count the same error."""
    return {(each.signal, each.series.device, each.seen): each for each in found}.values()


def next_user(trouble: Trouble, series: Iterable[Series]) -> float | None:
    """When a pod that came after the trouble had worked the GPU for ten minutes, if one has."""
    for each in series:
        if each.signal is not Signal.UTILISATION or each.device != trouble.series.device:
            continue
        points = list(each.points())
        busy = [time for time, value in points if value > 10]
        is_new = bool(each.pod and points and points[0][0] - each.step >= trouble.seen)
        if is_new and (len(busy) - 1) * each.step >= _ONE_EPISODE:
            return busy[0]
    return None


def was_replaced(trouble: Trouble, series: Iterable[Series]) -> bool:
    """Whether its GPU has been silent since its node got one that it did not have before."""
    spans: dict[str, list[float]] = defaultdict(list)
    for each in series:
        if each.gpu and each.node == trouble.series.node:
            times = [time for time, _ in each.points()]
            spans[each.gpu] += times[:1] + times[-1:]
    last = max(spans.get(trouble.series.gpu) or [math.inf])
    return any(times and min(times) > last for times in spans.values())
