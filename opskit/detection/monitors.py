"""Whether anything watches a node's GPUs. No fault is news only while something does."""

import re

from opskit.model.node import Node
from opskit.model.pod import Pod

MONITOR_DOWN = "MonitorDown"
"""The reason that the built-in rule gives."""
EKS_CONDITION = "AcceleratedHardwareReady"
_CONDITIONS = re.compile(
    rf"Gpu.*|GPU.*|SysLogs.*|NVSwitch.*|{EKS_CONDITION}|XidCriticalError|XIDErrors|NebiusGPUError"
)
_AGENTS = re.compile(
    r"(gpu|syslog)-health-monitor|eks-node-monitoring-agent|node-problem-detector|\bgpud\b"
)


def gpu_conditions(node: Node) -> tuple[str, ...]:
    """The types of the conditions that a GPU monitor keeps on this node."""
    return tuple(c.type for c in node.status.conditions if _CONDITIONS.fullmatch(c.type))


def is_monitor(pod: Pod) -> bool:
    owner = pod.controller
    return bool(owner and owner.kind == "DaemonSet" and _AGENTS.search(owner.name))
