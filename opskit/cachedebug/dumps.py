"""What a cache held at one moment."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from opskit.model.quantity import is_gpu
from opskit.support.text import count


@dataclass(frozen=True, slots=True)
class CachedPod:
    name: str
    namespace: str
    uid: str
    phase: str = ""
    nominated_node: str = ""
    version: str = ""
    """The resource version, where the cache tells it."""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    def __str__(self) -> str:
        return (
            f"name: {self.name}, namespace: {self.namespace}, uid: {self.uid}, "
            f"phase: {self.phase}, nominated node: {self.nominated_node}"
        )


@dataclass
class CachedNode:
    """Resources go by their Kubernetes names: `cpu` in millicores, `memory` in bytes."""

    name: str
    deleted: bool = False
    """A placeholder: the Node is gone, and its pods are not yet."""
    requested: dict[str, int] = field(default_factory=dict)
    allocatable: dict[str, int] = field(default_factory=dict)
    pods: list[CachedPod] = field(default_factory=list)
    nominated: list[CachedPod] = field(default_factory=list)
    """Waiting for room here. They are in the queue, and not on the node."""
    version: str = ""

    @property
    def gpus(self) -> int:
        return sum(amount for name, amount in self.allocatable.items() if is_gpu(name))

    @property
    def gpus_requested(self) -> int:
        return sum(amount for name, amount in self.requested.items() if is_gpu(name))


@dataclass
class Dump:
    nodes: dict[str, CachedNode] = field(default_factory=dict)
    queue: list[CachedPod] = field(default_factory=list)
    time: datetime | None = None
    incomplete: str = ""
    """What is missing from it. Empty if it is whole."""
    source: str = "kube-scheduler"
    summary: dict[str, int] = field(default_factory=dict)
    logged: dict[str, list[str]] = field(default_factory=dict)
    """The scheduler's own comparison, under keys such as `missed pods`."""

    @property
    def complete(self) -> bool:
        return not self.incomplete

    def dump(self) -> "Dump":
        """A dump is itself a cache, one that never changes."""
        return self

    def __repr__(self) -> str:
        pods = count(sum(len(node.pods) for node in self.nodes.values()), "pod")
        held = f"{count(len(self.nodes), 'node')}, {pods}, {len(self.queue)} waiting"
        return f"<Dump of {self.source}: {held}{self.incomplete and '; incomplete'}>"

    def __str__(self) -> str:
        """In kube-scheduler's layout, which `parse_dump` reads back."""
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield "Dump of cached NodeInfo"
        for name, node in sorted(self.nodes.items()):
            yield f"\nNode name: {name}\nDeleted: {str(node.deleted).lower()}"
            yield f"Requested Resources: {_struct(node.requested)}"
            yield f"Allocatable Resources:{_struct(node.allocatable)}"
            yield f"Scheduled Pods(number: {len(node.pods)}):"
            yield from map(str, node.pods)
        if self.complete:
            yield "\nDump of scheduling queue:"
            yield from map(str, self.queue)
        yield ""


FIELDS = {
    "MilliCPU": "cpu",
    "Memory": "memory",
    "EphemeralStorage": "ephemeral-storage",
    "AllowedPodNumber": "pods",
}


def _struct(amounts: dict[str, int]) -> str:
    plain = " ".join(f"{key}:{amounts.get(name, 0)}" for key, name in FIELDS.items())
    others = (f"{name}:{n}" for name, n in sorted(amounts.items()) if name not in FIELDS.values())
    return f"&{{{plain} ScalarResources:map[{' '.join(others)}]}}"
