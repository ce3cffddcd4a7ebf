"""What keeps a pod off a node, as far as the two objects alone can tell."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from opskit.model.node import Node, Taint
from opskit.model.pod import Pod

_CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")
_NOT_READY = Taint("node.kubernetes.io/not-ready", effect="NoSchedule")
_UNREACHABLE = Taint("node.kubernetes.io/unreachable", effect="NoSchedule")


class FitCause(StrEnum):
    """Why a node takes no more of some pod. The values are what tables show."""

    SELECTOR = "selector"
    NOT_READY = "not ready"
    CORDON = "cordon"
    TAINT = "taint"
    TOO_FEW_GPUS = "too few GPUs"
    FULL = "full"
    FRAGMENTATION = "fragmentation"
    VGPU = "vGPU"
    POD_SLOTS = "pod slots"
    OTHER_RESOURCES = "other resources"
    HOST_PORT = "host port"
    RESERVATION = "reservation"
    NOMINATED = "nominated pod"
    SPREAD = "spread"
    POD_AFFINITY = "pod affinity"
    STALE_CACHE = "stale cache"
    SCHEDULER = "scheduler"
    FITS = "fits"


class Limit(NamedTuple):
    """How many copies of a pod one rule lets onto a node, and what to say if that is none."""

    pods: int
    cause: FitCause
    detail: str
    resource: str = ""


def tolerates(pod: Pod, taint: Taint) -> bool:
    return any(each.tolerates(taint) for each in pod.spec.tolerations)


def tolerates_cordon(pod: Pod) -> bool:
    return tolerates(pod, _CORDON)


def obstacles(pod: Pod, node: Node) -> Iterator[Limit]:
    """With the pod's own choice first. Resources and other pods are the caller's to count."""
    if unmet := unmet_selector(pod, node):
        yield Limit(0, FitCause.SELECTOR, unmet)
    # The scheduler goes by taints alone, which a controller soon adds for these two states.
    if not node.ready and not tolerates(pod, _taint_when_unready(node)):
        yield Limit(0, FitCause.NOT_READY, "It is not Ready")
    if node.cordoned and not tolerates_cordon(pod):
        yield Limit(0, FitCause.CORDON, "It is cordoned")
    for taint in repelling_taints(pod, node):
        yield Limit(0, FitCause.TAINT, f"The pod does not tolerate {taint.key}:{taint.effect}")


def unmet_selector(pod: Pod, node: Node) -> str:
    """How the node fails the pod's selector or node affinity. Empty if it meets both."""
    if unmet := sorted(pod.spec.node_selector.items() - node.labels.items()):
        return f"It lacks the label {unmet[0][0]}={unmet[0][1]}"
    affinity = pod.spec.affinity and pod.spec.affinity.node_affinity
    if affinity and affinity.required and not affinity.required.matches(node.name, node.labels):
        return "It does not match the required node affinity"
    return ""


def repelling_taints(pod: Pod, node: Node) -> list[Taint]:
    hard = (taint for taint in node.spec.taints if taint.effect in ("NoSchedule", "NoExecute"))
    return [taint for taint in hard if not tolerates(pod, taint)]


def _taint_when_unready(node: Node) -> Taint:
    ready = node.condition("Ready")
    return _UNREACHABLE if ready and ready.status == "Unknown" else _NOT_READY
