"""What a Node says of single devices: RDMA adapters, shared cards, and vendors' health labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, cast

from opskit.cluster.reader import Found, Reader
from opskit.detection.detector import DetectionResult, Evidence
from opskit.detection.gpu_counts import ENOUGH_PEERS, Sort, sort_of
from opskit.errors import InvalidInput
from opskit.model.hami import Card, cards
from opskit.model.node import Node
from opskit.model.quantity import adapters
from opskit.support.text import count, name_list


class _Sign(NamedTuple):
    failed: bool
    reason: str
    message: str
    raw: str


class _Label(NamedTuple):
    key: re.Pattern[str]
    bad: tuple[str, ...]
    failed: bool
    reason: str
    message: str


# ROCm/gpu-operator, docs/metrics/health.md.
AMD_STATE = re.compile(r"metricsexporter\.amd\.com\.gpu\.\d+\.state")
# GKE's manual, on dynamic slicing.
TPU_STATE = re.compile(r"cloud\.google\.com/gke-tpu-partition-\w+-state")
# GoogleCloudPlatform/cluster-health-scanner.
_SCANNER_RESULT = re.compile(r"aiinfra/\w+-healthcheck-result")
_LABELS = (
    _Label(AMD_STATE, ("unhealthy",), True, "GpuUnhealthy", "AMD's exporter reports a bad GPU"),
    # Every host of a partition has its label, so it singles out none of them.
    _Label(
        TPU_STATE,
        ("UNHEALTHY", "DEGRADED"),
        False,
        "TpuPartition",
        "Its TPU partition is degraded or unhealthy",
    ),
    # The label has no date, and a node also gets it for a bad partner or for not finishing.
    _Label(
        _SCANNER_RESULT,
        ("fail",),
        False,
        "HealthScanFailed",
        "It failed a test of Google's Cluster Health Scanner",
    ),
)
_BAD_VALUES = frozenset(value for label in _LABELS for value in label.bad)


@dataclass(frozen=True)
class DeviceHealth:
    """No CEL rule, which would have to go through every label and annotation of every node."""

    name: str = "device-health"

    def validate(self) -> None:
        pass

    def detect(self, node: Node) -> DetectionResult:
        signs = [*_adapters(node), *_cards(node), *_labels(node)]
        if not signs:
            return DetectionResult(False, node.name)
        failed = any(sign.failed for sign in signs)
        return DetectionResult(
            failed,
            node.name,
            next(sign.reason for sign in signs if sign.failed == failed),
            "; ".join(dict.fromkeys(sign.message for sign in signs)),
            not failed,
            "inspect" if failed else "none",
            tuple(Evidence(sign.raw) for sign in signs),
        )


def _adapters(node: Node) -> Iterator[_Sign]:
    for name, installed in adapters(node.status.capacity).items():
        usable = adapters(node.status.allocatable).get(name, installed)
        if usable < installed:
            message = f"Only {usable} of {installed} {name} devices are allocatable"
            raw = f"{name} has capacity {installed} and allocatable {usable}"
            yield _Sign(True, "RdmaUnhealthy", message, raw)


def shared_cards(node: Node) -> tuple[Card, ...]:
    """Those behind its vGPUs. `DeviceHealth` reports an annotation that cannot be read."""
    try:
        return cards(node)
    except InvalidInput:
        return ()


def _cards(node: Node) -> Iterator[_Sign]:
    try:
        registered = cards(node)
    except InvalidInput as error:
        yield _Sign(False, "VgpusUnreadable", "Its vGPUs cannot be counted", str(error))
        return
    if bad := [card.id for card in registered if not card.healthy]:
        message = f"Unhealthy: {len(bad)} of the {count(len(registered), 'card')} behind its vGPUs"
        yield _Sign(True, "GpuUnhealthy", message, f"Registered as unhealthy: {name_list(bad, 16)}")
    installed = node.labels.get("nvidia.com/gpu.count", "")
    # Only a warning, because HAMi can be told to leave cards out.
    if registered and installed.isdecimal() and len(registered) < int(installed):
        message = f"Its vGPUs come from {count(len(registered), 'card')} of {installed}"
        yield _Sign(False, "FewerCardsThanLabels", message, f"nvidia.com/gpu.count={installed}")


def _labels(node: Node) -> Iterator[_Sign]:
    if _BAD_VALUES.isdisjoint(node.labels.values()):
        return
    for key, value in node.labels.items():
        for label in _LABELS:
            if value in label.bad and label.key.fullmatch(key):
                yield _Sign(label.failed, label.reason, label.message, f"Label {key}={value}")


def _by_adapters(node: Node) -> list[tuple[Sort, str, int]]:
    return [(sort_of(node), *each) for each in adapters(node.status.capacity).items()]


def fewer_adapters(
    cluster: Reader, fleet: Found[Node], nodes: list[Node]
) -> Iterator[DetectionResult]:
    """A warning, because one type of machine can be launched with more adapters or fewer."""
    installed = ((node, adapters(node.status.capacity)) for node in nodes)
    own = [(node, there) for node, there in installed if there]
    if not own:
        return
    counts: dict[object, Counter[int]] = defaultdict(Counter)
    for key, peers in fleet.store.groups(_by_adapters).items():
        sort, name, number = cast(tuple[Sort, str, int], key)
        counts[sort, name][number] = len(peers)
    for node, there in own:
        for name, number in there.items():
            for usual, agreeing in counts[sort_of(node), name].most_common(1):
                if number < usual and agreeing >= ENOUGH_PEERS and node.ready:
                    message = f"It has {number} {name} devices; nodes like it have {usual}"
                    reason = "FewerRdmaDevicesThanPeers"
                    yield DetectionResult(False, node.name, reason, message, True, "none")
