"""Checks that need more than one Node object: pods, events, devices and the node's peers."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from opskit.cluster.reader import Found, Reader
from opskit.cluster.selectors import Only, named, on_nodes
from opskit.detection.detector import DetectionResult, Evidence
from opskit.detection.device_taints import device_taints
from opskit.detection.devices import fewer_adapters, shared_cards
from opskit.detection.gpu_counts import (
    CARD_PRESENT,
    Peers,
    by_node,
    dra_gpus,
    expected_gpus,
    has_a_card,
    is_being_published,
    once_had_gpus,
    short_of_labels,
)
from opskit.detection.gpu_faults import read_fault
from opskit.model.base import Resource
from opskit.model.kinds import FAILED_PODS, NODE_EVENTS, NODES, RESOURCE_SLICES, Kind
from opskit.model.node import Node
from opskit.model.objects import Event
from opskit.model.pod import Pod
from opskit.support.text import count

# A node that has just restarted rejects a pod or two before its device plugin is back.
_REJECTIONS_FOR_FAILURE = 3
_SETTLING_SECONDS = 300
_DEVICE_PLUGIN = "nvidia.com/gpu.deploy.device-plugin"
_FEWER = "Fewer GPUs are installed than the node's labels count"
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


def admission_failures(
    cluster: Reader, failed: Found[Pod], nodes: list[Node]
) -> Iterator[DetectionResult]:
    """A Ready node can advertise every GPU and still turn every GPU pod away."""
    rejected: dict[str, list[Pod]] = defaultdict(list)
    for pod in failed.lookup(_rejected_on, True):
        if pod.gpus:
            rejected[pod.node_name].append(pod)
    for node in (node for node in nodes if node.name in rejected):
        pods = rejected[node.name]
        ready = node.condition("Ready")
        up_since = ready.last_transition_time if ready and node.ready else None
        times = {pod.key: pod.status.start_time or pod.metadata.creation_timestamp for pod in pods}
        current = [p for p in pods if _seconds(up_since, times[p.key], 1) >= 0]
        settled = [p for p in current if _seconds(up_since, times[p.key], 1e9) > _SETTLING_SECONDS]
        if current:
            since = min(filter(None, (times[pod.key] for pod in current)), default=None)
            yield _result(
                node.name,
                len(settled) >= _REJECTIONS_FOR_FAILURE,
                "PodAdmissionFailures",
                f"The kubelet could not give GPUs to {count(len(current), 'pod')}",
                "reboot",
                Evidence(current[0].status.message, since),
            )


def _seconds(start: datetime | None, end: datetime | None, unknown: float) -> float:
    return (end - start).total_seconds() if start and end else unknown


def _about_a_node(event: Event) -> tuple[bool]:
    return (event.subject.kind == "Node",)


def about_nodes(events: Found[Event]) -> list[Event]:
    """A recording has them among all the others."""
    return events.lookup(_about_a_node, True)


def node_events(
    cluster: Reader, events: Found[Event], nodes: list[Node]
) -> Iterator[DetectionResult]:
    """An event tells what happened, never that it is still so, and so is at most a warning."""
    for event in about_nodes(events):
        # NVSentinel puts its check's name where Normal or Warning belongs.
        is_check = event.type not in ("", "Normal", "Warning")
        if (is_check and not event.reason.endswith("IsHealthy")) or _EVENT_REASONS.fullmatch(
            event.reason
        ):
            text = f"{event.type if is_check else event.reason}: {event.text}"
            message = f"Event: {read_fault(text).summary or event.reason}"
            evidence = Evidence(text, event.last_seen)
            yield _result(event.subject.name, False, "NodeEvent", message, "", evidence)


def _peers(cluster: Reader) -> Peers:
    return Peers(cluster.require(NODES).all())


def gpus_missing(
    cluster: Reader, fleet: Found[Node], nodes: list[Node]
) -> Iterator[DetectionResult]:
    """GPUs that are not even in the node's capacity, going by its labels or else by its peers."""
    # Only a node with no GPU at all can be failed by its peers, and so be worth reading them for.
    if any(once_had_gpus(node) and not node.gpu_capacity for node in nodes):
        fleet = cluster.require(NODES)
    peers = Peers(fleet.all()) if fleet.narrowed else cluster.derived(_peers)
    for node in nodes:
        usual = peers.usual(node)
        if not node.gpu_capacity:
            yield from _without_gpus(cluster, node, usual)
        elif short := short_of_labels(node):
            yield _result(node.name, True, "GpuMissing", _FEWER, "reboot", Evidence(short))
        elif node.gpu_capacity < usual:
            message = f"It has {count(node.gpu_capacity, 'GPU')}; nodes like it have {usual}"
            yield _result(node.name, False, "FewerGpusThanPeers", message, "")


def _without_gpus(cluster: Reader, node: Node, usual: int) -> Iterator[DetectionResult]:
    short = short_of_labels(node)
    if not short and usual and once_had_gpus(node):
        short = f"Its GPU capacity is 0; nodes like it have {usual}"
    if not short and has_a_card(node):
        short = f"Its GPU capacity is 0, and it is labelled {CARD_PRESENT}"
    if not (short and node.ready):  # A node that is down has its own finding.
        return
    if shared_cards(node) and not once_had_gpus(node):  # A site may rename HAMi's resource.
        return
    slices = cluster.read(RESOURCE_SLICES, only=on_nodes([node.name]))
    own = slices.lookup(by_node, node.name)
    if published := dra_gpus(own)[node.name]:
        expected = expected_gpus(node)
        if published < expected and not is_being_published(own):
            said = Evidence(f"Its ResourceSlices hold {published}; its labels count {expected}")
            yield _result(node.name, True, "GpuMissing", _FEWER, "reboot", said)
        return
    ready = node.condition("Ready")
    up_for = _seconds(ready.last_transition_time if ready else None, cluster.now(), math.inf)
    switch = node.labels.get(_DEVICE_PLUGIN, "true")
    excuse = ""
    if switch != "true":
        excuse = f"its device plugin is switched off ({_DEVICE_PLUGIN}={switch})"
    elif up_for < _SETTLING_SECONDS:
        excuse = "it has only just become Ready"
    elif slices.gaps and not once_had_gpus(node):
        excuse = "they may be in ResourceSlices, which could not be read"
    message = f"The node offers no GPU, though {excuse}" if excuse else "The node offers no GPU"
    yield _result(node.name, not excuse, "GpuMissing", message, "reboot", Evidence(short))


class Check(NamedTuple):
    kind: Kind[Resource]
    """What it stands or falls by."""
    select: Callable[[Iterable[str]], Only] | None
    """From the names of some nodes to their objects of that kind, if a server can tell."""
    run: Callable[[Reader, Found[Any], list[Node]], Iterator[DetectionResult]]
    """Takes those objects, and the nodes to judge."""


CHECKS = {
    "gpus-missing": Check(NODES, named, gpus_missing),
    "rdma-missing": Check(NODES, named, fewer_adapters),
    "pod-admission": Check(FAILED_PODS, on_nodes, admission_failures),
    "device-taints": Check(RESOURCE_SLICES, on_nodes, device_taints),
    # A server reads through every event for each request, so one request is best.
    "node-events": Check(NODE_EVENTS, None, node_events),
}
