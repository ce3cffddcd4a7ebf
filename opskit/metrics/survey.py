"""What a store has of one cluster right now, for `doctor`."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from opskit.metrics import queries, schema
from opskit.metrics.labels import HOST_LABELS, Hosts, holder
from opskit.metrics.queries import Expressions, ResultRow
from opskit.metrics.series import LONG_PATIENCE
from opskit.metrics.signals import SOURCES, Exporter, Signal
from opskit.metrics.store import Session, Store
from opskit.model.gaps import Gap
from opskit.model.node import Node

_LATELY = 3600
_WITNESSES = (Signal.HOLDER, Signal.BOOT, Signal.READY)


@dataclass
class Reported:
    nodes: set[str] = field(default_factory=set)
    labels: set[str] = field(default_factory=set)
    """Those that name the nodes."""
    strangers: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Survey:
    signals: set[Signal]
    hosts: dict[Exporter, Reported]
    names_pods: bool
    seconds: float
    """That one round of queries took."""
    gaps: tuple[Gap, ...]


def survey(store: Store, nodes: Sequence[Node], now: datetime) -> Survey:
    session = Session(store, LONG_PATIENCE / 4)
    end = now.timestamp()
    names = schema.metric_names(session, end - _LATELY, end)
    requests = {
        SOURCES[signal].exporter: queries.instant(
            Expressions(signal, name, {}, store.matchers).present(), end
        )
        for signal in _WITNESSES
        for name in reversed(SOURCES[signal].names)
        if name in names
    }
    began = time.monotonic()
    found = {exporter: rows for exporter, rows in session.gather(requests).items() if rows}
    seconds = time.monotonic() - began
    hosts = Hosts((node.name for node in nodes), nodes)
    if schema.POD_INFO in names and nodes:
        schema.add_exporters(session, hosts, hosts.names, end - _LATELY, end)
    return Survey(
        {signal for signal, source in SOURCES.items() if not names.isdisjoint(source.names)},
        {exporter: _reported(exporter, rows, hosts) for exporter, rows in found.items()},
        any(holder(row.metric) for row in found.get(Exporter.DCGM, ())),
        seconds,
        tuple(dict.fromkeys(session.gaps)),
    )


def _reported(exporter: Exporter, rows: list[ResultRow], hosts: Hosts) -> Reported:
    reported = Reported()
    for labels in (row.metric for row in rows):
        if host := hosts.find(exporter, labels):
            reported.nodes.add(host[0])
            reported.labels.add(host[1])
        else:
            reported.strangers.add(next(filter(None, map(labels.get, HOST_LABELS[exporter])), "?"))
    return reported
