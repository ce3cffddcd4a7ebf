"""How many GPUs a machine should have, and how many it offers."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple, Self, cast

from opskit.cluster.reader import Found, Reader
from opskit.cluster.selectors import on_nodes
from opskit.model.hami import sharer_of
from opskit.model.kinds import RESOURCE_SLICES
from opskit.model.node import Node
from opskit.model.objects import ResourceSlice, ResourceSliceSpec
from opskit.model.quantity import is_gpu, quantity

CARD_PRESENT = "nvidia.com/gpu.present"
_WHOLE = "nvidia.com/gpu"
_SHARED = (f"{_WHOLE}.shared", "volcano.sh/vgpu-number")
_GAUDI = "habana.ai/gaudi"
_GAUDI_COUNT = "habana.ai/device.count"
GPU_DRIVERS = frozenset(
    {"gpu.nvidia.com", "gpu.amd.com", "neuron.aws.com", "tpu.google.com", "gaudi.intel.com"}
)
"""Of DRA."""
_INSTANCE_TYPE = "node.kubernetes.io/instance-type"
_NO_TYPE = ("", "k3s", "rke2")  # Those two give every machine their own name as its type.
_DIVISIONS = (
    "nvidia.com/gpu.product",
    "nvidia.com/gpu.replicas",
    "nvidia.com/mig.config",
    "amd.com/compute-memory-partition",
    "amd.com/gpu.compute-memory-partition",
)
ENOUGH_PEERS = 3


def _is_for_containers(node: Node) -> bool:
    """GPUs that go to virtual machines have other names."""
    return node.labels.get("nvidia.com/gpu.workload.config", "container") == "container"


def has_a_card(node: Node) -> bool:
    """The GPU Operator sees one on the PCI bus, even when no driver is there to count them."""
    looked_after = node.labels.get("nvidia.com/gpu.deploy.operands") != "false"
    return node.labels.get(CARD_PRESENT) == "true" and looked_after and _is_for_containers(node)


def replicas(node: Node, resource: str = _WHOLE) -> int:
    """How many times over time-slicing offers each one."""
    label = node.labels.get(f"{resource}.replicas", "")
    return max(int(label), 1) if label.isdecimal() else 1


def labelled(node: Node) -> dict[str, int]:
    """By resource, the capacity that NVIDIA's or Intel's feature discovery calls for."""
    labels = node.labels
    if not _is_for_containers(node):
        return {}
    counts = {}
    if labels.get(_GAUDI_COUNT, "").isdecimal():
        counts[_GAUDI] = int(labels[_GAUDI_COUNT])
    for key, value in labels.items():
        name = key.removesuffix(".count")
        if name != key and is_gpu(name) and value.isdecimal():
            counts[name] = int(value) * replicas(node, name)
    # Under mixed MIG the plain label counts cards, some of which are handed out only as slices.
    if labels.get("nvidia.com/mig.strategy") == "mixed" and (len(counts) > 1 or node.gpu_capacity):
        counts.pop(_WHOLE, None)
    return counts


def short_of_labels(node: Node) -> str:
    """In words, the first resource whose capacity is below its labels' count."""
    for name, expected in sorted(labelled(node).items()):
        whole = quantity(node.status.capacity.get(name, "0"))
        other_names = _SHARED if name == _WHOLE else (f"{name}.shared",)
        shared = sum(quantity(node.status.capacity.get(other, "0")) for other in other_names)
        # With only some cards shared, the labels do not say how many.
        if whole + shared < expected and not (whole and shared):
            return f"{name} has capacity {whole + shared}; its labels count {expected}"
    return ""


def expected_gpus(node: Node) -> int:
    """Going by the Node alone. Its capacity falls to 0 when the device plugin dies."""
    capacity = node.gpu_capacity
    by_labels = sum(labelled(node).values()) if short_of_labels(node) else 0
    return max(capacity, node.gpus, by_labels)


def once_had_gpus(node: Node) -> bool:
    """The kubelet keeps a resource's name after its count has gone to 0."""
    return any(map(is_gpu, node.status.capacity))


class Peers:
    """The GPU capacity that most nodes of one shape have."""

    def __init__(self, fleet: Iterable[Node]) -> None:
        self._counts: dict[tuple[str, ...], Counter[int]] = defaultdict(Counter)
        for node in fleet:
            for shape, capacity in _by_shape_and_capacity(node):
                self._counts[shape][capacity] += 1

    @classmethod
    def among(cls, fleet: Found[Node]) -> Self:
        """From an index that a watch keeps current, for whoever asks about node after node."""
        peers = cls(())
        for key, number in fleet.store.counts(_by_shape_and_capacity).items():
            shape, capacity = cast(tuple[tuple[str, ...], int], key)
            peers._counts[shape][capacity] = number
        return peers

    def usual(self, node: Node) -> int:
        """0 when too few agree."""
        shape = _shape(node)
        # A node that has lost every GPU may have lost the labels that describe them too.
        counts = self._counts.get(shape if node.gpu_capacity else shape[:1])
        if shape[0] in _NO_TYPE or not counts:
            return 0
        capacity, agreeing = counts.most_common(1)[0]
        return capacity if agreeing >= ENOUGH_PEERS else 0


def _by_shape_and_capacity(node: Node) -> list[tuple[tuple[str, ...], int]]:
    shape = _shape(node)
    capacity = node.gpu_capacity
    return [(shape, capacity), (shape[:1], capacity)] if capacity else []


def _shape(node: Node) -> tuple[str, ...]:
    """Its type first, and then whatever changes how many GPUs one card counts as."""
    labels = node.labels
    sharer = sharer_of(node)
    divided = (labels.get(key, "") for key in _DIVISIONS)
    return (labels.get(_INSTANCE_TYPE, ""), sharer.name if sharer else "", *divided)


class Sort(NamedTuple):
    """What nodes share that are set up alike, also where they have no instance type."""

    has_gpus: bool
    is_control_plane: bool
    system: str
    instance_type: str | None = None
    product: str | None = None

    def roughly(self) -> "Sort":
        """With any type of machine."""
        return Sort(self.has_gpus, self.is_control_plane, self.system)


def sort_of(node: Node) -> Sort:
    labels = node.labels
    return Sort(
        once_had_gpus(node),
        "node-role.kubernetes.io/control-plane" in labels,
        labels.get("kubernetes.io/os", ""),
        labels.get(_INSTANCE_TYPE, ""),
        labels.get("nvidia.com/gpu.product", ""),
    )


def slices_of(cluster: Reader, nodes: Collection[str]) -> list[ResourceSlice]:
    """Those that can be read. The check of their taints says when they cannot."""
    if not nodes:
        return []
    slices = cluster.read(RESOURCE_SLICES, only=on_nodes(nodes))
    return [each for node in nodes for each in slices.lookup(by_node, node)]


def by_node(found: ResourceSlice) -> tuple[str]:
    return (found.spec.node_name,)


def current_slices(slices: Iterable[ResourceSlice]) -> list[ResourceSliceSpec]:
    """Those of a node, in the newest generation of their pool."""
    specs = [each.spec for each in slices if each.spec.node_name]
    newest: dict[tuple[str, str], int] = defaultdict(int)
    for spec in specs:
        pool = spec.driver, spec.pool.name
        newest[pool] = max(newest[pool], spec.pool.generation)
    return [spec for spec in specs if spec.pool.generation == newest[spec.driver, spec.pool.name]]


def is_being_published(slices: Iterable[ResourceSlice]) -> bool:
    """A driver writes a pool's slices one by one, and until the last its devices look too few."""
    specs = current_slices(slices)
    there = Counter((spec.driver, spec.pool.name) for spec in specs)
    return any(there[s.driver, s.pool.name] < s.pool.resource_slice_count for s in specs)


def dra_gpus(slices: Iterable[ResourceSlice], *, usable: bool = False) -> Counter[str]:
    """By node, the GPUs that DRA drivers publish. A usable one is not barred by its driver."""
    counts = Counter[str]()
    for spec in current_slices(slices):
        if spec.driver in GPU_DRIVERS:
            barred = [d for d in spec.devices if any(t.effect != "None" for t in d.own_taints)]
            counts[spec.node_name] += len(spec.devices) - (len(barred) if usable else 0)
    return counts
