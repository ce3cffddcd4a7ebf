"""The series of dcgm-exporter, node_exporter and kube-state-metrics, as scrapes store them."""

import re
import struct
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from opskit.metrics.activity import Flags, Floats
from opskit.sandbox.manifests import stable_id

XID = "DCGM_FI_DEV_XID_ERRORS"
_STALE = struct.unpack("<d", struct.pack("<Q", 0x7FF0000000000002))[0]
"""What a scrape stores for a series that the last one had and it has not."""
_PHASES = ("Pending", "Running", "Succeeded", "Failed", "Unknown")
_STATUS_REASONS = ("Evicted", "NodeAffinity", "NodeLost", "Shutdown", "UnexpectedAdmissionError")
_GRACE = 30

Labels = Mapping[str, str]
Values = Floats | Flags | float


class Scraped(NamedTuple):
    labels: Labels
    times: list[int]
    values: list[float]


@dataclass(frozen=True)
class Site:
    """How a cluster's monitoring is set up. The defaults are those of the usual charts."""

    host_label: str = "Hostname"
    honor_labels: bool = False
    """Of dcgm-exporter. Otherwise its `pod` is stored as `exported_pod`."""
    honor_kube_labels: bool = True
    sets_node_name: bool = True
    """Otherwise dcgm-exporter's host is its own pod."""
    maps_pods: bool = True
    allowed_labels: Sequence[str] = ()
    """The pod labels that kube-state-metrics may export."""
    external_labels: Labels = field(default_factory=dict)


@dataclass(frozen=True)
class PodLife:
    """Times are in Unix seconds."""

    key: str
    node: str
    owner: tuple[str, str]
    """Its kind and its name."""
    created: float
    gone: float = np.inf
    ended: float = np.inf
    reason: str = ""
    """Why its container ended."""
    deleted: float = np.inf
    """When it was told to go."""
    gpus: int = 8
    labels: Labels = field(default_factory=dict)
    status_reason: str = ""
    disruption: str = ""
    restart: tuple[float, int, str] | None = None
    """The time, exit code and reason of an earlier run of its container."""

    @property
    def uid(self) -> str:
        return stable_id(f"{self.key}@{self.created}")


def gpu_uuid(node: str, index: int) -> str:
    """GPU 3 is the one that the sandbox's monitors speak of."""
    seed = f"{node}/gpu" if index == 3 else f"{node}/gpu-{index}"
    return f"GPU-{stable_id(seed)}"


def address(node: str, network: int = 0) -> str:
    number = zlib.crc32(node.encode())
    return f"10.{100 + network}.{number >> 8 & 255}.{number & 255}"


def exporter_pod(node: str) -> str:
    return f"nvidia-dcgm-exporter-{stable_id(node)[:5]}"


class Scrapes:
    """Values are given for each of `times`. NaN or False means that the series was not there."""

    def __init__(self, times: Floats, site: Site | None = None, *, goes_on: bool = False) -> None:
        """With `goes_on`, the first time is that of a scrape which has been stored already."""
        self.times = times
        self.site = site or Site()
        self.series: list[Scraped] = []
        self._milliseconds = (times * 1000).astype(np.int64)
        self._goes_on = goes_on

    def add(self, name: str, labels: Labels, values: Values, when: Flags | bool = True) -> None:
        values = np.where(when, values, np.nan) * np.ones(len(self.times))
        there = ~np.isnan(values)
        ends = ~there & np.concatenate(([False], there[:-1]))
        kept = there | ends
        kept[0] &= not self._goes_on
        if kept.any():
            stored = values[kept].tolist()
            for place in np.flatnonzero(ends[kept]):
                stored[place] = _STALE
            every = {"__name__": name, **labels, **self.site.external_labels}
            named = {label: value for label, value in every.items() if value}
            self.series.append(Scraped(named, self._milliseconds[kept].tolist(), stored))

    def gpu(
        self, node: str, index: int, metrics: Mapping[str, Values], holders: Mapping[str, Flags]
    ) -> None:
        """`holders` says when each pod, as `namespace/name`, had it."""
        site = self.site
        own = {
            "gpu": str(index),
            "UUID": gpu_uuid(node, index),
            "pci_bus_id": f"00000000:{0x23 + 16 * index:02X}:00.0",
            "device": f"nvidia{index}",
            "modelName": "NVIDIA H100 80GB HBM3",
            site.host_label: node if site.sets_node_name else exporter_pod(node),
        }
        scrape = {"job": "nvidia-dcgm-exporter", "instance": f"{address(node, 1)}:9400"}
        scrape |= {"namespace": "gpu-operator", "pod": exporter_pod(node), "container": "exporter"}
        holders = holders if site.maps_pods else {}
        free = ~np.any([np.zeros(len(self.times), dtype=bool), *holders.values()], axis=0)
        for key, held in {**holders, "": free}.items():
            if not held.any():
                continue
            namespace, _, pod = key.partition("/")
            workload = {"namespace": namespace, "pod": pod, "container": "main"} if key else {}
            labels = _stored(own | workload, scrape, site.honor_labels)
            for name, values in metrics.items():
                if name != XID:
                    self.add(name, labels, values, held)
                    continue
                for code in np.unique(np.array(values)[~np.isnan(values)]):
                    error = {"err_code": f"{code:.0f}", "err_msg": "See NVIDIA's catalogue"}
                    self.add(name, labels | error, values, held & (values == code))

    def host(self, node: str, name: str, values: Values, **labels: str) -> None:
        """Of node_exporter, which knows its node only by the address that it is scraped at."""
        scrape = {"job": "node-exporter", "instance": f"{address(node)}:9100"}
        self.add(name, scrape | labels, values)

    def node(
        self, node: str, ready: Flags | bool = True, machine: str = "", when: Flags | bool = True
    ) -> None:
        """A Node and the pods of its two exporters."""
        provider_id = machine or f"sandbox:///{node}"
        self._kube("kube_node_info", {"node": node, "provider_id": provider_id}, 1, when)
        for status, holds in (
            ("true", ready),
            ("false", False),
            ("unknown", np.logical_not(ready)),
        ):
            labels = {"node": node, "condition": "Ready", "status": status}
            self._kube("kube_node_status_condition", labels, holds, when)
        for pod, network in ((exporter_pod(node), 1), (f"node-exporter-{stable_id(node)[:5]}", 0)):
            labels = {"namespace": "gpu-operator", "pod": pod, "uid": stable_id(pod), "node": node}
            labels |= {"host_ip": address(node), "pod_ip": address(node, network)}
            self._kube("kube_pod_info", labels | {"created_by_kind": "DaemonSet"}, 1, when)

    def pod(self, life: PodLife) -> None:
        namespace, _, name = life.key.partition("/")
        times = self.times
        kind, owner = life.owner
        there = (times >= life.created) & (times < life.gone)
        started = life.created + 20
        bound = there & (times >= started)
        ended = there & (times >= life.ended)

        def add(metric: str, values: Values, when: Flags, **more: str) -> None:
            labels = {"namespace": namespace, "pod": name, "uid": life.uid, **more}
            self._kube(f"kube_pod_{metric}", labels, values, when)

        made_by = {"created_by_kind": kind, "created_by_name": owner}
        placed = {"node": life.node, "host_ip": address(life.node), "pod_ip": address(life.key, 2)}
        add("info", 1, there & ~bound, **made_by)
        add("info", 1, bound, **made_by, **placed)
        add("owner", 1, there, owner_kind=kind, owner_name=owner, owner_is_controller="true")
        allowed = (key for key in self.site.allowed_labels if key in life.labels)
        if labels := {"label_" + re.sub(r"\W", "_", key): life.labels[key] for key in allowed}:
            add("labels", 1, there, **labels)
        add("created", life.created, there)
        add("start_time", started, bound)
        add("completion_time", life.ended, ended)
        deleted = there & (times >= life.deleted)
        add("deletion_timestamp", life.deleted + _GRACE, deleted)
        add("deletion_grace_period_seconds", _GRACE, deleted)
        last = "Succeeded" if life.reason == "Completed" else "Failed"
        phases = np.where(ended, last, np.where(bound, "Running", "Pending"))
        for phase in _PHASES:
            add("status_phase", phases == phase, there, phase=phase)
        for reason in _STATUS_REASONS:
            add("status_reason", ended & (reason == life.status_reason), there, reason=reason)
        add("status_disruption_reason", 1, deleted & bool(life.disruption), reason=life.disruption)
        main = {"container": "main"}
        gpus = {"resource": "nvidia_com_gpu", "unit": "integer", "node": life.node}
        add("container_resource_requests", life.gpus, bound & bool(life.gpus), **main, **gpus)
        add("container_status_terminated_reason", 1, ended, reason=life.reason, **main)
        when, code, reason = life.restart or (np.inf, 0, "")
        again = there & (times >= when)
        add("container_status_restarts_total", again, bound, **main)
        add("container_status_last_terminated_reason", 1, again, reason=reason, **main)
        add("container_status_last_terminated_exitcode", code, again, **main)
        add("container_status_last_terminated_timestamp", when, again, **main)

    def job(
        self,
        key: str,
        created: float,
        gone: float,
        parent: tuple[str, str] = ("", ""),
        failure: tuple[float, str] = (np.inf, ""),
    ) -> None:
        """A batch Job. `parent` is a kind and a name, and `failure` a time and a reason."""
        namespace, _, name = key.partition("/")
        labels = {"namespace": namespace, "job_name": name}
        there = self.times >= created
        there &= self.times < gone
        failed = there & (self.times >= failure[0])
        self._kube("kube_job_created", labels, created, there)
        self._kube(
            "kube_job_owner", labels | {"owner_kind": parent[0], "owner_name": parent[1]}, 1, there
        )
        self._kube("kube_job_failed", labels | {"condition": "true"}, 1, failed)
        for reason in ("BackoffLimitExceeded", "DeadlineExceeded", "Evicted"):
            self._kube(
                "kube_job_status_failed", labels | {"reason": reason}, reason == failure[1], failed
            )

    def _kube(self, name: str, labels: Labels, values: Values, when: Flags | bool) -> None:
        scrape = {"job": "kube-state-metrics", "instance": "10.99.0.1:8080"}
        if not self.site.honor_kube_labels:
            scrape |= {"namespace": "monitoring", "pod": "kube-state-metrics-0", "node": "cpu-1"}
        self.add(name, _stored(labels, scrape, self.site.honor_kube_labels), values, when)


def _stored(own: Labels, scrape: Labels, honor_labels: bool) -> dict[str, str]:
    if honor_labels:
        return {**scrape, **own}
    return {f"exported_{k}" if k in scrape else k: value for k, value in own.items()} | dict(scrape)
