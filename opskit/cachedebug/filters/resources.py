"""Pod slots and every requested resource, counted as kube-scheduler's NodeResourcesFit does."""

import math
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

from opskit.cachedebug.dumps import Dump
from opskit.model.fit import FitCause, Limit
from opskit.model.node import Node
from opskit.model.pod import Pod
from opskit.model.quantity import PERCENT_RESOURCES, is_gpu, quantity

SLOTS = "pods"


def requests(pod: Pod) -> dict[str, int]:
    """All that the pod asks for, GPUs first, in the scheduler's units. It also takes a slot."""
    spec = pod.spec
    parts = [container.resources for container in (*spec.containers, *spec.init_containers)]
    if spec.resources:
        parts.append(spec.resources)
    names = {name for part in parts for name in (*part.requests, *part.limits)}
    ordered = sorted({*names, *spec.overhead, SLOTS}, key=_rank)
    amounts = {name: _request(pod, name) for name in ordered}
    return {name: amount for name, amount in amounts.items() if amount > 0}


def limits(
    wanted: Mapping[str, int], node: Node, occupants: Sequence[Pod], free_gpus: int
) -> Iterator[Limit]:
    """One for each resource. `free_gpus` is of all kinds together."""
    offered = node.status.allocatable
    for name, need in wanted.items():
        if name == SLOTS and name not in offered:
            continue  # Every kubelet reports its slots, so this is a trimmed file.
        total = _units(name, quantity(offered.get(name, "0")))
        left = max(total - sum(_request(other, name) for other in occupants), 0)
        if name == SLOTS:
            yield Limit(left, FitCause.POD_SLOTS, f"All {total} of its pod slots are taken", name)
        elif is_gpu(name) and 0 < total < need:  # No pod's leaving would help.
            detail = f"It offers {total} of {name} in all, and a pod needs {need}"
            yield Limit(0, FitCause.TOO_FEW_GPUS, detail, name)
        elif is_gpu(name) and total and free_gpus < need:
            yield _few_gpus(left // need, free_gpus, need, name)
        else:
            short = f"{_shown(name, left)} of {name} is left, and a pod needs {_shown(name, need)}"
            detail = short if total else f"It offers no {name}"
            yield Limit(left // need, FitCause.OTHER_RESOURCES, detail, name)


def shared_gpu_limits(pod: Pod, node: Node, occupants: Sequence[Pod]) -> Iterator[Limit]:
    """Koordinator gives out the same cards under two names: whole, and in hundredths."""
    share = _hundredths(pod)
    if not (share or (pod.gpus and any(map(_hundredths, occupants)))):
        return
    free = max(node.gpus - sum(other.gpus for other in occupants), 0)
    left = 100 * node.gpus - sum(_hundredths(other) or 100 * other.gpus for other in occupants)
    yield _few_gpus(max(left, 0) // share if share else free // pod.gpus, free, pod.gpus)


def cache_limits(wanted: Mapping[str, int], node: Node, dump: Dump) -> Iterator[Limit]:
    """For a node that has room: whatever makes the scheduler believe that it has none."""
    cached = dump.nodes.get(node.name)
    if cached is None or cached.deleted:
        if cached or dump.complete:
            yield Limit(0, FitCause.STALE_CACHE, "The scheduler's cache lacks this node")
        return
    for name, need in wanted.items():
        total = cached.allocatable.get(name, 0)
        if not (total or is_gpu(name)):
            continue  # A cache other than a scheduler's may hold only GPUs.
        left = total - (len(cached.pods) if name == SLOTS else cached.requested.get(name, 0))
        if left < need:
            what = "pod slots" if name == SLOTS else f"of {name}"
            detail = f"The scheduler's cache has {_shown(name, max(left, 0))} {what} free"
            yield Limit(0, FitCause.STALE_CACHE, detail, name)


def _few_gpus(pods: int, free: int, need: int, resource: str = "") -> Limit:
    cause = FitCause.FRAGMENTATION if free else FitCause.FULL
    return Limit(pods, cause, f"{free} free, and a pod needs {need}", resource)


def _hundredths(pod: Pod) -> int:
    return max(_request(pod, name) for name in PERCENT_RESOURCES)


def _rank(name: str) -> tuple[bool, bool, str]:
    return not is_gpu(name), name != SLOTS, name


def _request(pod: Pod, name: str) -> int:
    return 1 if name == SLOTS else _units(name, pod.request(name))


def _units(name: str, amount: Decimal) -> int:
    """Millicores of CPU and whole units of the rest, rounded up."""
    return math.ceil(amount * 1000 if name == "cpu" else amount)


def _shown(name: str, units: int) -> str:
    if name == "cpu":
        return f"{units}m" if units % 1000 else str(units // 1000)
    if name in ("memory", "ephemeral-storage") or name.startswith("hugepages-"):
        return f"{units / 2**30:.5g}Gi" if units >= 2**30 else f"{units / 2**20:.5g}Mi"
    return str(units)
