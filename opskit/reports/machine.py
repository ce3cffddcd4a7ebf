"""What identifies one machine and its GPUs to whoever made or hosts it."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec

from opskit.cluster.base import Cluster
from opskit.detection.gpu_faults import gpus_by_pci_id, read_fault
from opskit.evidence.observations import Observation
from opskit.metrics.series import Ask, Series, Topic
from opskit.model.decoding import Json
from opskit.model.gaps import Gap
from opskit.model.gpus import GPU_UUID
from opskit.model.hami import cards
from opskit.model.journal import Journal
from opskit.model.node import Node, names_only_the_node
from opskit.support.frames import Row

_FROM_NODE_INFO = {
    "System UUID": "systemUUID",
    "Architecture": "architecture",
    "Operating system": "osImage",
    "Kernel": "kernelVersion",
}
# Labels are the site's own text, so only these leave.
_FROM_LABELS = {
    "Instance type": ("node.kubernetes.io/instance-type",),
    "Region": ("topology.kubernetes.io/region",),
    "Zone": ("topology.kubernetes.io/zone",),
    "Server model": ("nvidia.com/gpu.machine",),
    "GPU model": ("nvidia.com/gpu.product", "amd.com/gpu.product-name", "habana.ai/product.name"),
    "GPU memory (MiB)": ("nvidia.com/gpu.memory",),
    "Driver": ("nvidia.com/cuda.driver-version.full", "amd.com/gpu.driver-version"),
    "CUDA": ("nvidia.com/cuda.runtime-version.full",),
}


class Machine(NamedTuple):
    """A name may pass from one machine to another, and a machine may be registered anew."""

    name: str
    uid: str
    provider_id: str
    gpus: int
    node: Node | None
    """None where only a journal remembers it."""
    gpus_offered: int = 0

    def is_in(self, journal: Journal) -> bool:
        was = journal.node
        return was.uid == self.uid or self._has_its_id(was.provider_id)

    def is_behind(self, node: Node) -> bool:
        ours = system_uuid(self.node) if self.node else ""
        if ours and system_uuid(node):
            return ours == system_uuid(node)
        return node.uid == self.uid or self._has_its_id(node.provider_id)

    @property
    def has_a_telling_id(self) -> bool:
        return bool(self.provider_id) and not names_only_the_node(self.provider_id, self.name)

    def _has_its_id(self, provider_id: str) -> bool:
        return self.has_a_telling_id and provider_id == self.provider_id


def system_uuid(node: Node) -> str:
    return str(_node_info(node).get("systemUUID") or "").lower()


def _node_info(node: Node) -> Json:
    status = msgspec.json.decode(node.json or b"{}").get("status") or {}
    return dict(status.get("nodeInfo") or {})


def identity(machine: Machine) -> dict[str, str]:
    facts = {"Node": machine.name, "Provider ID": machine.provider_id}
    if node := machine.node:
        info = _node_info(node)
        facts |= {name: str(info.get(key) or "") for name, key in _FROM_NODE_INFO.items()}
        for name, labels in _FROM_LABELS.items():
            facts[name] = next(filter(None, map(node.labels.get, labels)), "")
    facts["GPUs"] = str(machine.gpus or "")
    return {name: value for name, value in facts.items() if value}


def sampled_gpus(
    cluster: Cluster, machine: Machine, first_seen: datetime | None
) -> tuple[tuple[Series, ...], tuple[Gap, ...]]:
    """Its series of the last day, which name a GPU that has fallen silent since too."""
    if (metrics := cluster.metrics()) is None:
        return (), ()
    now = cluster.now()
    ask = Ask(Topic.ACTIVITY, (machine.name,), now - timedelta(days=1), now)
    series, gaps = metrics.read(ask, filter(None, [machine.node]))
    since = first_seen.timestamp() if first_seen else 0
    # Series go by the node's name, so those that ended before it came are an earlier machine's.
    return tuple(each for each in series if any(time >= since for time, _ in each.points())), gaps


def gpu_rows(machine: Machine, series: Iterable[Series], faults: list[Observation]) -> list[Row]:
    """Kubernetes itself knows no UUID, so they come from whatever else has named one."""
    known: dict[str, Row] = {}

    def learn(uuid: str, **facts: object) -> None:
        blank = {"uuid": uuid, "index": "", "model": "", "pci_id": "", "faults": 0}
        known[uuid] = known.get(uuid, blank) | {k: v for k, v in facts.items() if v}

    for each in series:
        if each.gpu:
            learn(each.gpu, index=each.index, model=each.model)
    if machine.node:
        for card in cards(machine.node):
            learn(card.id, model=card.type)
    for seen in faults:
        text = f"{seen.quote} {seen.text}"
        for uuid in (*read_fault(text).uuids, *GPU_UUID.findall(seen.gpu)):
            learn(uuid)
        for pci_id, uuid in gpus_by_pci_id(text).items():
            learn(uuid, pci_id=pci_id)
    for row in known.values():
        row["faults"] = sum(seen.gpu in (row["uuid"], row["pci_id"] or None) for seen in faults)
    return sorted(known.values(), key=lambda row: (row["index"].zfill(3), row["uuid"]))
