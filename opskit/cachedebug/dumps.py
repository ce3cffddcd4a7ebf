"""What a cache held at one moment."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from opskit.model.quantity import is_gpu
from opskit.support.text import count


@dataclass(frozen=True, slots=True)
class CachedPod:
    """A pod as a cache knows it.

    Attributes:
        name: Its name.
        namespace: Its namespace.
        uid: Its UID, by which it is compared.
        phase: Its phase when it was cached.
        nominated_node: The node on which it waits for preempted pods to end, if there is one.
        version: Its resource version. Only opskit's own cache tells that.
    """

    name: str
    namespace: str
    uid: str
    phase: str = ""
    nominated_node: str = ""
    version: str = ""

    @property
    def key(self) -> str:
        """`namespace/name`."""
        return f"{self.namespace}/{self.name}"

    def __str__(self) -> str:
        return (
            f"name: {self.name}, namespace: {self.namespace}, uid: {self.uid}, "
            f"phase: {self.phase}, nominated node: {self.nominated_node}"
        )


@dataclass
class CachedNode:
    """A node as a cache knows it.

    Resources go by their Kubernetes names, with `cpu` in millicores and `memory` in bytes.

    Attributes:
        name: Its name.
        deleted: Whether it is only a placeholder, because the Node is gone and its pods are not.
        requested: What the cache counts as taken, by resource.
        allocatable: What the cache believes that it has, by resource.
        pods: The pods on it.
        nominated: The pods that wait for room here. They are in the queue, and not on the node.
        version: Its resource version. Only opskit's own cache tells that.
    """

    name: str
    deleted: bool = False
    requested: dict[str, int] = field(default_factory=dict)
    allocatable: dict[str, int] = field(default_factory=dict)
    pods: list[CachedPod] = field(default_factory=list)
    nominated: list[CachedPod] = field(default_factory=list)
    version: str = ""

    @property
    def gpus(self) -> int:
        """The GPUs among `allocatable`."""
        return sum(amount for name, amount in self.allocatable.items() if is_gpu(name))

    @property
    def gpus_requested(self) -> int:
        """The GPUs among `requested`."""
        return sum(amount for name, amount in self.requested.items() if is_gpu(name))


@dataclass
class Dump:
    """What a cache held at one moment. Print it to see it in kube-scheduler's layout.

    Attributes:
        nodes: Its nodes by name, each with its pods.
        queue: The pods that wait for a node.
        time: When it was taken, if the log says.
        incomplete: What is missing from it. This is empty if it is whole.
        source: Whose it is: "kube-scheduler", "godel-scheduler", "godel-binder" or "opskit".
        summary: The size of each of the scheduler's queues, where it logs them.
        logged: The scheduler's own comparison, under keys such as "missed pods".
    """

    nodes: dict[str, CachedNode] = field(default_factory=dict)
    queue: list[CachedPod] = field(default_factory=list)
    time: datetime | None = None
    incomplete: str = ""
    source: str = "kube-scheduler"
    summary: dict[str, int] = field(default_factory=dict)
    logged: dict[str, list[str]] = field(default_factory=dict)

    @property
    def complete(self) -> bool:
        """Whether nothing is missing from it."""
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
