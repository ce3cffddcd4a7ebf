"""The requests that opskit makes of a store. Each is bounded in range, step and series."""

import math
from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple

import msgspec

from opskit.metrics.client import Request
from opskit.metrics.labels import DEVICE_LABELS, HOST_LABELS, POD_LABELS
from opskit.metrics.promql import among, either, equal, seconds, selector
from opskit.metrics.signals import ACTIVITY, SOURCES, Exporter, Signal
from opskit.model.matchers import Matcher

MOST_SERIES = 50_000
_MOST_VALUES = 250_000
"""Of one signal. The more devices there are, the longer the step."""
_DEVICES_A_NODE = 8
_SCRAPE = 60
"""The longest usual interval between samples."""
_LONGEST_AVERAGE = 300
_FEW_NODES = 16
_MANY_NODES = 64

Where = Mapping[str, Set[str]]
"""By host label, its values. Empty means the whole cluster."""


class ResultRow(msgspec.Struct):
    metric: dict[str, str]
    value: tuple[float, float] = (0, 0)
    values: list[tuple[float, float]] = []


class Samples(msgspec.Struct):
    result: list[ResultRow] = []


class TimeGrid(NamedTuple):
    start: float
    end: float
    step: float


def grid(start: float, end: float, nodes: int, *, finest: int, most: int) -> TimeGrid:
    """On multiples of its step, which is what a store's own cache needs."""
    points = max(min(most, _MOST_VALUES // (max(nodes, 1) * _DEVICES_A_NODE)), 24)
    step = finest * max(math.ceil((end - start) / points / finest), 1)
    return TimeGrid(math.ceil(start / step) * step, math.ceil(end / step) * step, step)


def activity_grid(start: float, end: float, nodes: int) -> TimeGrid:
    """Two hours are read by the minute, and those of a large job in steps of two."""
    return grid(start, end, nodes, finest=30, most=120 if nodes <= _MANY_NODES else 60)


def instant(query: str, time: float) -> Request:
    params = ("query", f"topk({MOST_SERIES + 1}, {query})"), ("time", f"{time:.0f}")
    return Request("query", params, Samples)


def over(query: str, times: TimeGrid) -> Request:
    period = (("start", f"{times.start:.0f}"), ("end", f"{times.end:.0f}"))
    limits = (("step", f"{times.step:.0f}"), ("limit", str(MOST_SERIES + 1)))
    return Request("query_range", (("query", query), *period, *limits), Samples)


def label_sets(selectors: Iterable[str], start: float, end: float) -> Request:
    params = (*_matching(selectors, start, end), ("limit", str(MOST_SERIES + 1)))
    return Request("series", params, list[dict[str, str]] | None)


def metric_names(selectors: Iterable[str], start: float, end: float) -> Request:
    return Request("label/__name__/values", _matching(selectors, start, end), list[str] | None)


def _matching(selectors: Iterable[str], start: float, end: float) -> tuple[tuple[str, str], ...]:
    matches = (("match[]", each) for each in selectors)
    return *matches, ("start", f"{start:.0f}"), ("end", f"{end:.0f}")


class Expressions:
    """For one metric of one signal, on some nodes of one cluster."""

    def __init__(self, signal: Signal, name: str, where: Where, cluster: Iterable[Matcher]) -> None:
        self._signal = signal
        exporter = SOURCES[signal].exporter
        common = [*cluster, *_narrowing(signal)]
        hosts = [[among(label, values)] for label, values in sorted(where.items())] or [[]]
        self._selectors = [selector(name, *common, *each) for each in hosts]
        # A new pod or error code starts a new series, so those labels are left out.
        labels = [*HOST_LABELS[exporter]]
        if where and exporter is not Exporter.KUBE_STATE:
            labels = list(where)
        labels += () if signal is Signal.WATCHED else DEVICE_LABELS[exporter]
        if signal in (Signal.UTILISATION, Signal.HOLDER):
            labels += (label for pair in POD_LABELS for label in pair)
        self._by = ",".join(labels)

    def _each(self, outer: str, pattern: str) -> str:
        inner = either(pattern.format(each) for each in self._selectors)
        return f"{outer} by ({self._by}) ({inner})"

    def _extreme(self, which: str, length: float) -> str:
        return self._each(which, f"{which}_over_time({{}}[{seconds(length)}])")

    def points(self, step: float, nodes: int) -> str:
        if self._signal in ACTIVITY:
            # Averaging all of a long step would read every sample that a large job ever had.
            length = step if nodes <= _FEW_NODES else min(step, _LONGEST_AVERAGE)
            return self._each("max", f"avg_over_time({{}}[{seconds(max(length, _SCRAPE))}])")
        is_bad_when_low = self._signal in (Signal.READY, Signal.LINK_STATE)
        return self._extreme("min" if is_bad_when_low else "max", step)

    def changed(self, length: float) -> str:
        """The devices that are worth a closer look."""
        highest = self._extreme("max", length)
        if self._signal in (Signal.XID, Signal.REMAP_FAILURE):
            return f"{highest} > 0"
        if self._signal is Signal.CLOCK_EVENTS:
            return f"{highest} >= 8"  # The lower bits are idleness, set clocks and the power cap.
        if self._signal is Signal.BOOT:
            return f"{highest} > time() - {length:.0f}"
        return f"{highest} > {self._extreme('min', length)}"

    def present(self) -> str:
        return self._each("max", "{}")

    def above(self, level: float) -> str:
        return self._each("max", f"{{}} > {level:g}")

    def reached(self, level: float, length: float) -> str:
        return f"{self._extreme('max', length)} > {level:g}"

    def rose(self, length: float) -> str:
        """It reads two samples of each series, and so is cheap enough for a whole fleet."""
        return f"{self.above(0)} > {self._each('max', f'{{}} offset {seconds(length)}')}"


def _narrowing(signal: Signal) -> list[Matcher]:
    return [equal("condition", "Ready"), equal("status", "true")] if signal is Signal.READY else []
