"""Metrics from a store that speaks Prometheus's HTTP API."""

from collections.abc import Iterable
from datetime import datetime

from opskit.metrics import kube_state
from opskit.metrics.devices import Devices
from opskit.metrics.labels import Hosts
from opskit.metrics.schema import Schema
from opskit.metrics.series import Ask, Facts, Reading, Series
from opskit.metrics.store import FRESH_SECONDS, Session, Store
from opskit.model.node import Node

_LONG_KEPT_SECONDS = 300
"""For weeks of a whole cluster, which are dear to read and slow to change."""


class LiveMetrics:
    def __init__(self, store: Store, seconds: float) -> None:
        self._session = Session(store, seconds)
        self._schema = Schema(self._session)

    def read(self, ask: Ask, known: Iterable[Node]) -> Reading:
        if not ask.nodes or ask.end <= ask.start:
            return Reading()
        key = ask.topic, ask.nodes, _about(ask.start), _about(ask.end)

        def ask_the_store() -> tuple[Series, ...]:
            return tuple(Devices(self._session, self._schema, ask, Hosts(ask.nodes, known)).read())

        return Reading(*self._session.kept(key, ask_the_store))

    def job(self, namespace: str | None, name: str, start: datetime, end: datetime) -> Facts:
        period = start.timestamp(), end.timestamp()
        facts, gaps = self._session.kept(
            (namespace, name, _about(start), _about(end)),
            lambda: tuple(kube_state.of_job(self._session, namespace, name, *period)),
        )
        return Facts(facts, gaps)

    def ended_jobs(self, start: datetime, end: datetime) -> Facts:
        period = start.timestamp(), end.timestamp()
        facts, gaps = self._session.kept(
            tuple(each // _LONG_KEPT_SECONDS for each in period),
            lambda: tuple(kube_state.of_every_job(self._session, *period)),
            _LONG_KEPT_SECONDS,
        )
        return Facts(facts, gaps)


def _about(time: datetime) -> float:
    return time.timestamp() // FRESH_SECONDS
