"""Whether anything watches a node's GPUs. No fault is news only while something does."""

import functools
import re
from collections.abc import Iterable, Sequence

from opskit.cluster.reader import Reader
from opskit.detection.devices import AMD_STATE, TPU_STATE, shared_cards
from opskit.detection.gpu_counts import (
    dra_gpus,
    expected_gpus,
    has_a_card,
    once_had_gpus,
    slices_of,
)
from opskit.model.node import Node
from opskit.model.pod import Pod
from opskit.support.text import count, name_list

MONITOR_DOWN = "MonitorDown"
"""The reason that the built-in rule gives."""
EKS_CONDITION = "AcceleratedHardwareReady"
# GKE's XidCriticalError is not here. It is removed after a reboot, and so never reports again.
_CONDITIONS = re.compile(
    rf"(Gpu|GPU|AMDGPU|SysLogs|NVSwitch|NVLink|XIDError|oci\.oraclecloud\.com/Gpu).*"
    rf"|{EKS_CONDITION}|NebiusGPUError|NeuronHealth|DcgmiHealth|NvlinkSpeed|Rocminfo"
)
_OCI = "oci.oraclecloud.com/Gpu"
# A site's own condition names both: `nvidia.com/GPUDriverInstalled` watches nothing.
_A_DEVICE = re.compile(r"(?i:gpu|xid|nvlink|neuron|gaudi|habana|accelerat)|TPU|Tpu")
_ITS_HEALTH = re.compile(r"(?i)health|problem|error|fault|fail|issue|check|missing|lost|xid|ecc")
_LABELS = re.compile(
    rf"{AMD_STATE.pattern}|{TPU_STATE.pattern}"
    r"|gpud\.nvidia\.com/unhealthy|cloud\.google\.com/health-check-status"
)
_AGENTS = re.compile(
    r"(gpu|syslog)-health-monitor|eks-node-monitoring-agent|node-problem-detector|\bgpud\b"
)


def gpu_conditions(node: Node) -> tuple[str, ...]:
    """The types of the conditions that a GPU monitor keeps on this node."""
    return tuple(filter(_CONDITIONS.fullmatch, _kept_up(node)))


def _kept_up(node: Node) -> list[str]:
    """Its conditions' types, but for those of Oracle's add-on where that is not configured."""
    configured = node.condition(f"{_OCI}HealthMonitoringConfigured")
    is_off = configured is not None and configured.status == "False"
    return [c.type for c in node.status.conditions if not (is_off and c.type.startswith(_OCI))]


def is_monitor(pod: Pod) -> bool:
    owner = pod.controller
    return bool(owner and owner.kind == "DaemonSet" and _AGENTS.search(owner.name))


def monitored(cluster: Reader, nodes: Iterable[Node]) -> dict[str, bool]:
    """For each node that has GPUs, whether a monitor reports on them.

    It goes by the Node, and not by an agent's pod: one that publishes nothing is of no use here.
    """
    found = {}
    others = []
    for node in nodes:
        if once_had_gpus(node) or has_a_card(node) or expected_gpus(node) or shared_cards(node):
            found[node.name] = _is_reported_on(node)
        else:
            others.append(node)
    published = dra_gpus(slices_of(cluster, [node.name for node in others]))
    return found | {node.name: _is_reported_on(node) for node in others if published[node.name]}


def _is_reported_on(node: Node) -> bool:
    return any(map(_is_about_gpus, _kept_up(node))) or any(map(_is_a_health_label, node.labels))


@functools.lru_cache(maxsize=1024)
def _is_about_gpus(type_: str) -> bool:
    is_a_sites_own = _A_DEVICE.search(type_) and _ITS_HEALTH.search(type_)
    return bool(_CONDITIONS.fullmatch(type_) or is_a_sites_own)


@functools.lru_cache(maxsize=4096)
def _is_a_health_label(key: str) -> bool:
    return bool(_LABELS.fullmatch(key))


def not_monitored(names: Sequence[str]) -> str:
    """One sentence, however many they are."""
    where = (
        name_list(names)
        if len(names) <= 4
        else f"{count(len(names), 'node')} ({name_list(names, 2)})"
    )
    return (
        f"GPU health is not monitored on {where}, so a fault there may not show. "
        "`opskit doctor` says what would fix that."
    )
