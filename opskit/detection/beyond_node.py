"""Checks that need more than one Node object: pods, events, devices and the node's peers."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime

from opskit.cluster.reader import Reader
from opskit.detection.detector import DetectionResult, Evidence
from opskit.detection.gpu_faults import read_fault
from opskit.model.base import Resource
from opskit.model.kinds import FAILED_PODS, NODE_EVENTS, NODES, RESOURCE_SLICES, Kind
from opskit.model.node import Node
from opskit.model.objects import Event
from opskit.model.pod import Pod
from opskit.model.quantity import quantity
from opskit.support.text import count

# A node that has just restarted rejects a pod or two before its device plugin is back.
_REJECTIONS_FOR_FAILURE = 3
_SETTLING_SECONDS = 300
_EVENT_REASONS = re.compile(
    r"KernelOops|TaskHung|IOError|MemoryReadError|Ext4Error|CperHardwareError\w+"
    r"|(Freeze|Reboot|Redeploy|Terminate|Preempt)Scheduled|ScheduledEvent|SpotInterruption"
    r"|(AcceleratedHardware|Kernel|Networking|Storage|ContainerRuntime)Ready|\w+IsNotHealthy"
)


def _result(
    node: str, failed: bool, reason: str, message: str, action: str, *evidence: Evidence
) -> DetectionResult:
    action = action if failed else "none"
    return DetectionResult(failed, node, reason, message, not failed, action, evidence)


def _rejected_on(pod: Pod) -> tuple[bool]:
    return (pod.status.reason == "UnexpectedAdmissionError",)


def admission_failures(cluster: Reader) -> Iterator[DetectionResult]:
    """A Ready node can advertise every GPU and still turn every GPU pod away."""
    rejected: dict[str, list[Pod]] = defaultdict(list)
    for pod in cluster.require(FAILED_PODS).lookup(_rejected_on, True):
        if pod.gpus:
            rejected[pod.node_name].append(pod)
    for name, pods in rejected.items():
        if not (node := cluster.require(NODES).get(name)):
            continue
        ready = node.condition("Ready")
        up_since = ready.last_transition_time if ready and node.ready else None
        times = {pod.key: pod.status.start_time or pod.metadata.creation_timestamp for pod in pods}
        current = [p for p in pods if _seconds(up_since, times[p.key], 1) >= 0]
        settled = [p for p in current if _seconds(up_since, times[p.key], 1e9) > _SETTLING_SECONDS]
        if current:
            since = min(filter(None, (times[pod.key] for pod in current)), default=None)
            yield _result(
                name,
                len(settled) >= _REJECTIONS_FOR_FAILURE,
                "PodAdmissionFailures",
                f"The kubelet could not give GPUs to {count(len(current), 'pod')}",
                "reboot",
                Evidence(current[0].status.message, since),
            )


def _seconds(start: datetime | None, end: datetime | None, unknown: float) -> float:
    return (end - start).total_seconds() if start and end else unknown


def device_taints(cluster: Reader) -> Iterator[DetectionResult]:
    slices = [found.spec for found in cluster.require(RESOURCE_SLICES).all()]
    newest: dict[tuple[str, str], int] = defaultdict(int)
    for spec in slices:
        pool = spec.driver, spec.pool.name
        newest[pool] = max(newest[pool], spec.pool.generation)
    for spec in slices:
        if not spec.node_name or spec.pool.generation < newest[spec.driver, spec.pool.name]:
            continue
        for device, taint in ((d, t) for d in spec.devices for t in d.taints):
            if not taint.key.startswith("gpu.nvidia.com/"):
                continue
            text = f"Device {device.name} has taint {taint.key}={taint.value}:{taint.effect}"
            fault = read_fault(text)
            yield _result(
                spec.node_name,
                taint.effect != "None" and fault.hardware,
                "DeviceTaint",
                fault.summary or f"The DRA driver has tainted {device.name}",
                fault.repair or "reboot",
                Evidence(text, taint.time_added),
            )


def events_about_nodes(cluster: Reader) -> list[Event]:
    events = cluster.require(NODE_EVENTS).all()
    return [event for event in events if event.subject.kind == "Node"]


def node_events(cluster: Reader) -> Iterator[DetectionResult]:
    """An event tells what happened, never that it is still so, and so is at most a warning."""
    for event in events_about_nodes(cluster):
        # NVSentinel puts its check's name where Normal or Warning belongs.
        is_check = event.type not in ("", "Normal", "Warning")
        if (is_check and not event.reason.endswith("IsHealthy")) or _EVENT_REASONS.fullmatch(
            event.reason
        ):
            text = f"{event.type if is_check else event.reason}: {event.text}"
            message = f"Event: {read_fault(text).summary or event.reason}"
            evidence = Evidence(text, event.last_seen)
            yield _result(event.subject.name, False, "NodeEvent", message, "", evidence)


def gpus_missing(cluster: Reader) -> Iterator[DetectionResult]:
    """GPUs that are not even in the node's capacity, going by its labels or else by its peers."""
    nodes = cluster.require(NODES).all()
    usual: dict[tuple[str, ...], Counter[int]] = defaultdict(Counter)
    for node in nodes:
        usual[_shape(node)][node.gpu_capacity] += 1
    for node in nodes:
        if short := short_of_labels(node):
            message = "Fewer GPUs are installed than the node's labels count"
            yield _result(node.name, True, "GpuMissing", message, "reboot", Evidence(short))
        elif _shape(node)[0] and node.gpu_capacity:
            peers, agreeing = usual[_shape(node)].most_common(1)[0]
            if node.gpu_capacity < peers and agreeing >= 3:
                message = f"It has {count(node.gpu_capacity, 'GPU')}; nodes like it have {peers}"
                yield _result(node.name, False, "FewerGpusThanPeers", message, "")


def _shape(node: Node) -> tuple[str, ...]:
    keys = ("gpu.product", "gpu.replicas", "mig.config")
    kind = node.labels.get("node.kubernetes.io/instance-type", "")
    return (kind, *(node.labels.get(f"nvidia.com/{key}", "") for key in keys))


def short_of_labels(node: Node) -> str:
    labels, capacity = node.labels, node.status.capacity
    mixed = labels.get("nvidia.com/mig.strategy") == "mixed"
    for name in {name.removesuffix(".shared") for name in capacity if name.startswith("nvidia.")}:
        counted, replicas = labels.get(f"{name}.count", ""), labels.get(f"{name}.replicas", "")
        # Under mixed MIG the label counts cards, some of which are handed out only as slices.
        if not counted.isdecimal() or (mixed and name == "nvidia.com/gpu"):
            continue
        whole, shared = (quantity(capacity.get(n, "0")) for n in (name, f"{name}.shared"))
        expected = int(counted) * max(int(replicas) if replicas.isdecimal() else 1, 1)
        if 0 < whole + shared < expected and not (whole and shared):
            return f"{name} has capacity {whole + shared}; its labels count {expected}"
    return ""


Check = Callable[[Reader], Iterator[DetectionResult]]
# Each with the kind that it stands or falls by.
CHECKS: dict[str, tuple[Kind[Resource], Check]] = {
    "gpus-missing": (NODES, gpus_missing),
    "pod-admission": (FAILED_PODS, admission_failures),
    "device-taints": (RESOURCE_SLICES, device_taints),
    "node-events": (NODE_EVENTS, node_events),
}
