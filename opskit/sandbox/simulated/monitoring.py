"""dcgm-exporter and node_exporter on every node of the demo, going by its pods and conditions."""

import re
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from opskit.metrics.activity import Floats
from opskit.metrics.signals import SOURCES, Signal
from opskit.model.kinds import NODES, PODS
from opskit.model.node import Node
from opskit.model.pod import Pod
from opskit.sandbox.prometheus import Prometheus
from opskit.sandbox.simulated.exporters import XID, Scrapes, Values
from opskit.sandbox.simulated.gpus import Training
from opskit.sandbox.simulated.loop import Loop

GPUS = 8
_INTERVAL = 30
_MONITORED_GPU = 3
_AT_REST = {
    Signal.UTILISATION: 0,
    Signal.TENSOR: 0,
    Signal.POWER: 75,
    Signal.CLOCK: 345,
    Signal.TEMPERATURE: 31,
}


class Tenant(NamedTuple):
    """A pod, as the GPUs that it holds know it."""

    key: str
    node: str
    since: float
    until: float
    training: Training
    ranks: range
    """Which of the training's rows are its."""


Script = Mapping[str, tuple[Training, range]]
"""By pod, its job's training and its ranks in that. Any other pod with GPUs trains healthily."""


def scrape_gpus(
    scrapes: Scrapes,
    node: str,
    tenants: Iterable[Tenant],
    more: Mapping[int, Mapping[str, Values]] | None = None,
) -> None:
    """`more` has other metrics by GPU. A pod takes the first GPUs that are free when it starts."""
    times = scrapes.times
    free_from = [-np.inf] * GPUS
    values = {signal: np.full((GPUS, len(times)), float(rest)) for signal, rest in _AT_REST.items()}
    holders: list[dict[str, np.ndarray]] = [{} for _ in range(GPUS)]
    for tenant in sorted(tenants, key=lambda each: each.since):
        held = (times >= tenant.since) & (times < tenant.until)
        if not held.any():
            continue
        readings = tenant.training.readings(times[held] - tenant.since)
        free = (index for index in range(GPUS) if free_from[index] <= tenant.since)
        for index, rank in zip(list(free), tenant.ranks, strict=False):
            free_from[index] = tenant.until
            holders[index][tenant.key] = holders[index].get(tenant.key, False) | held
            for signal, rows in readings.items():
                values[signal][index, held] = rows[rank]
    for index in range(GPUS):
        metrics: dict[str, Values] = {
            SOURCES[s].names[0]: rows[index] for s, rows in values.items()
        }
        metrics |= {XID: np.zeros(len(times)), **(more or {}).get(index, {})}
        scrapes.gpu(node, index, metrics, holders[index])


class Monitoring:
    def __init__(self, loop: Loop, prometheus: Prometheus, script: Script) -> None:
        self._loop = loop
        self._prometheus = prometheus
        self._script = script
        self._last = 0.0
        self._boots: dict[str, tuple[str, float]] = {}
        self._tenants: dict[str, Tenant] = {}
        self._xids: dict[str, tuple[float, int, float]] = {}

    def __call__(self) -> None:
        if (now := time.time()) >= self._last + _INTERVAL:
            self._store(np.array([self._last, now]), self._loop.all(NODES), self._loop.all(PODS))

    def fill_in(self, times: Floats, nodes: Sequence[Node], pods: Sequence[Pod]) -> None:
        """The scrapes from before the sandbox started."""
        self._store(times, nodes, pods)

    def _store(self, times: Floats, nodes: Sequence[Node], pods: Sequence[Pod]) -> None:
        scrapes = Scrapes(times, goes_on=bool(self._last))
        tenants: dict[str, list[Tenant]] = defaultdict(list)
        for tenant in self._follow(pods, times[-1]):
            tenants[tenant.node].append(tenant)
        for node in (node for node in nodes if node.ready and node.gpu_capacity):
            scrapes.host(node.name, "node_boot_time_seconds", self._boot(node), nodename=node.name)
            scrape_gpus(scrapes, node.name, tenants[node.name], self._gauges(node, times))
        self._last = times[-1]
        self._prometheus.write(scrapes.series)

    def _follow(self, pods: Sequence[Pod], now: float) -> list[Tenant]:
        """With those that have just been deleted, whose series have yet to be ended."""
        gone = [each._replace(until=min(each.until, now)) for each in self._tenants.values()]
        self._tenants = {}
        for pod in pods:
            if pod.gpus and (since := pod.status.start_time):
                until = pod.exit.finished_at if pod.exit else None
                usual = Training(pod.gpus, 30, noise=0.01, seed=zlib.crc32(pod.key.encode()))
                training, ranks = self._script.get(pod.key, (usual, range(pod.gpus)))
                period = since.timestamp(), until.timestamp() if until else np.inf
                self._tenants[pod.key] = Tenant(pod.key, pod.node_name, *period, training, ranks)
        return [*(each for each in gone if each.key not in self._tenants), *self._tenants.values()]

    def _boot(self, node: Node) -> float:
        ready = node.condition("Ready")
        up = ready.last_transition_time.timestamp() if ready and ready.last_transition_time else 0
        if self._boots.setdefault(node.name, (node.boot_id, up - 90))[0] != node.boot_id:
            self._boots[node.name] = node.boot_id, up
        return self._boots[node.name][1]

    def _gauges(self, node: Node, times: Floats) -> dict[int, dict[str, Values]]:
        """DCGM sees the Xids that the node's monitor does, and forgets them when that does."""
        seen = node.condition("SysLogsXIDError")
        if (
            seen
            and seen.last_transition_time
            and (xid := re.match(r"ErrorCode:(\d+)", seen.message))
        ):
            self._xids[node.name] = seen.last_transition_time.timestamp(), int(xid[1]), np.inf
        elif known := self._xids.get(node.name):
            self._xids[node.name] = *known[:2], min(known[2], times[-1])
        since, code, until = self._xids.get(node.name, (0, 0, 0))
        return {_MONITORED_GPU: {XID: np.where((times >= since) & (times < until), code, 0.0)}}
