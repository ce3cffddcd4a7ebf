"""Reading the series of some nodes' GPUs, ports and boots from a store."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from opskit.metrics import labels as spelt
from opskit.metrics import queries, schema
from opskit.metrics.labels import Hosts
from opskit.metrics.queries import Expressions, ResultRow, TimeGrid
from opskit.metrics.series import SCANNED_SERIES, Ask, Series, Topic
from opskit.metrics.signals import (
    ACTIVITY,
    RISES,
    SOURCES,
    STATES,
    Exporter,
    Grade,
    Signal,
    is_blank,
)
from opskit.metrics.store import Session
from opskit.support.text import count

_LAST_APPLICATION_XID = 45
"""Most GPUs hold one of the codes up to here, and none of them is a hardware fault."""
_LATELY = 3600
_MOST_NAMED = 256
"""Nodes. For more, a scan's first look is at the whole cluster, and at its last hour alone."""
_MOST_FOLLOWED = 256
_SEQUEL = (Signal.XID, Signal.BOOT, Signal.READY)
_SURELY_NO_BLANK = 2**30


class _Metric(NamedTuple):
    signal: Signal
    name: str


_Nodes = Mapping[_Metric, Iterable[str]]


class Devices:
    """One `Ask`. It takes a few rounds of queries, however many the nodes are."""

    def __init__(self, session: Session, known: schema.Schema, ask: Ask, hosts: Hosts) -> None:
        self._schema = known
        self._session = session
        self._topic = ask.topic
        self._hosts = hosts
        self._start = ask.start.timestamp()
        self._end = ask.end.timestamp()
        self._names = known.names(self._start, self._end)
        self._spellings: dict[Exporter, schema.Spelling] = {}

    def read(self) -> list[Series]:
        if not self._names:
            return []
        if self._topic is Topic.STANDING:
            return self._standing()
        self._learn_spellings()
        everywhere = self._hosts.names
        if self._topic is Topic.TROUBLE:
            length = self._end - self._start
            changed = self._nodes_where(
                self._metrics(*RISES, *STATES), lambda e, _: e.changed(length)
            )
            return self._points(changed)
        signals = ACTIVITY if self._topic is Topic.ACTIVITY else _SEQUEL
        return self._points(dict.fromkeys(self._with_use(*signals), everywhere))

    def _metrics(self, *signals: Signal) -> list[_Metric]:
        named = (_Metric(signal, name) for signal in signals for name in SOURCES[signal].names)
        return [metric for metric in named if metric.name in self._names]

    def _with_use(self, *signals: Signal) -> list[_Metric]:
        """Any of dcgm-exporter's series says who holds a GPU, if its use is not exported."""
        use = self._metrics(Signal.UTILISATION) or self._metrics(Signal.HOLDER)[:1]
        return list(dict.fromkeys((*use, *self._metrics(*signals))))

    def _learn_spellings(self) -> None:
        self._spellings = self._schema.spellings(self._names, self._hosts, self._start, self._end)

    def _expressions(self, metric: _Metric, nodes: Iterable[str]) -> Expressions | None:
        known = self._spellings.get(SOURCES[metric.signal].exporter, {})
        where: dict[str, set[str]] = defaultdict(set)
        for node in nodes:
            for label, value in known.get(node, ()):
                where[label].add(value)
        return Expressions(*metric, where, self._session.store.matchers) if where else None

    def _nodes_where(
        self, metrics: Iterable[_Metric], test: Callable[[Expressions, Signal], str]
    ) -> dict[_Metric, set[str]]:
        requests = {}
        for metric in metrics:
            if expressions := self._expressions(metric, self._hosts.names):
                requests[metric] = queries.instant(test(expressions, metric.signal), self._end)
        found = self._session.gather(requests)
        return {metric: set(self._spelling(metric, rows)) for metric, rows in found.items()}

    def _spelling(self, metric: _Metric, rows: list[ResultRow]) -> schema.Spelling:
        exporter = SOURCES[metric.signal].exporter
        return schema.spelling(exporter, (row.metric for row in rows), self._hosts)

    def _standing(self) -> list[Series]:
        """A day of a whole fleet is too much to read, so the present says where to look."""
        rising = [signal for signal, rise in RISES.items() if rise.grade is not Grade.ROUTINE]
        watched = self._metrics(Signal.WATCHED)[:2]
        metrics = [*watched, *self._metrics(Signal.XID, Signal.CLOCK_EVENTS, *rising)]
        if len(self._hosts.names) <= _MOST_NAMED:
            self._learn_spellings()
            found = self._nodes_where(metrics, partial(_shows, self._end - self._start))
        else:
            found = self._anywhere([*metrics, *self._metrics(Signal.BOOT)])
        reporting = {node for metric in watched for node in found.pop(metric, ())}
        found = {metric: found[metric] for metric in metrics if metric in found}
        for metric, nodes in found.items():
            if len(nodes) > _MOST_FOLLOWED:
                shown = f"shows {metric.name} on {count(len(nodes), 'node')}"
                problem = f"{shown}. Only the first {_MOST_FOLLOWED} were examined."
                self._session.partial(problem, source=SCANNED_SERIES)
                found[metric] = set(sorted(nodes)[:_MOST_FOLLOWED])
        faulty = {n for metric, nodes in found.items() if _is_rare(metric.signal) for n in nodes}
        suspect = {node for nodes in found.values() for node in nodes}
        found |= dict.fromkeys(self._with_use(), faulty)
        found |= dict.fromkeys(self._metrics(Signal.BOOT), suspect)
        marks = (Series(Signal.WATCHED, node, self._end, 1, (1,)) for node in sorted(reporting))
        return [*marks, *self._points(found)]

    def _anywhere(self, metrics: list[_Metric]) -> dict[_Metric, set[str]]:
        cluster = self._session.store.matchers
        requests = {
            metric: queries.instant(
                _shows(_LATELY, Expressions(*metric, {}, cluster), metric.signal), self._end
            )
            for metric in metrics
        }
        found = self._session.gather(requests)
        if self._strangers(found) and schema.POD_INFO in self._names:
            hosts = self._hosts
            schema.add_exporters(self._session, hosts, hosts.names, self._end - _LATELY, self._end)
        nodes = {}
        for metric, rows in found.items():
            spelling = self._spelling(metric, rows)
            known = self._spellings.setdefault(SOURCES[metric.signal].exporter, {})
            for node, pairs in spelling.items():
                known.setdefault(node, set()).update(pairs)
            nodes[metric] = set(spelling)
        return nodes

    def _strangers(self, found: Mapping[_Metric, list[ResultRow]]) -> bool:
        return any(
            self._hosts.find(SOURCES[metric.signal].exporter, row.metric) is None
            for metric, rows in found.items()
            for row in rows
        )

    def _points(self, wanted: _Nodes) -> list[Series]:
        nodes = {metric: set(each) for metric, each in wanted.items()}
        grids = {metric: self._grid(metric.signal, len(nodes[metric])) for metric in nodes}
        requests = {}
        for metric, times in grids.items():
            if expressions := self._expressions(metric, nodes[metric]):
                query = expressions.points(times.step, len(nodes[metric]))
                requests[metric] = queries.over(query, times)
        found = self._session.gather(requests)
        return [
            series
            for metric, rows in found.items()
            for series in self._as_series(metric, rows, grids[metric])
        ]

    def _grid(self, signal: Signal, nodes: int) -> TimeGrid:
        if self._topic is Topic.ACTIVITY:
            return queries.activity_grid(self._start, self._end, nodes)
        most = 360 if signal in (Signal.UTILISATION, Signal.HOLDER) else 2880
        return queries.grid(self._start, self._end, nodes, finest=15, most=most)

    def _as_series(
        self, metric: _Metric, rows: list[ResultRow], times: TimeGrid
    ) -> Iterator[Series]:
        """One for each device, though its host may have been spelt in two ways."""
        signal = metric.signal
        exporter = SOURCES[metric.signal].exporter
        size = round((times.end - times.start) / times.step) + 1
        merged: dict[Series, list[float | None]] = {}
        for row in rows:
            if (host := self._hosts.find(exporter, row.metric)) is None:
                continue
            blank = _described(metric, host[0], row.metric, times)
            _fill(merged.setdefault(blank, [None] * size), signal, row, times)
        for blank, values in merged.items():
            yield replace(blank, values=tuple(values))


def _fill(values: list[float | None], signal: Signal, row: ResultRow, times: TimeGrid) -> None:
    """A large job has half a million values, and `round` would take most of its time."""
    origin = times.start - times.step / 2
    step = times.step
    size = len(values)
    most = min(SOURCES[signal].most, _SURELY_NO_BLANK)
    for time, value in row.values:
        place = int((time - origin) // step)
        if 0 <= place < size and (0 <= value <= most or not is_blank(signal, value)):
            values[place] = (value * 1000 + 0.5) // 1 / 1000 if value % 1 else value


def _described(metric: _Metric, node: str, labels: spelt.Labels, times: TimeGrid) -> Series:
    return Series(
        metric.signal,
        node,
        times.start,
        times.step,
        (),
        gpu=labels.get("UUID", ""),
        index=labels.get("gpu", ""),
        model=labels.get("modelName", ""),
        port=spelt.port(labels),
        pod=spelt.holder(labels),
        metric=metric.name,
    )


def _shows(length: float, expressions: Expressions, signal: Signal) -> str:
    """Now, or for an Xid within `length`, since a harmless code may have followed a fatal one."""
    if signal in (Signal.WATCHED, Signal.BOOT):
        return expressions.present()
    if signal is Signal.XID:
        return expressions.reached(_LAST_APPLICATION_XID, length)
    if signal is Signal.CLOCK_EVENTS:
        return expressions.above(7)
    return expressions.above(0) if _is_rare(signal) else expressions.rose(_LATELY)


def _is_rare(signal: Signal) -> bool:
    """Few devices have ever had a fault, but most links have gone down at some time."""
    return signal is Signal.XID or (signal in RISES and RISES[signal].grade is Grade.FAULT)
