"""64 nodes in 8 racks, with the GPU Operator's DaemonSets."""

from datetime import datetime, timedelta

from opskit.config import Topology
from opskit.model.decoding import Json
from opskit.sandbox import manifests as m
from opskit.sandbox.admin import Admin
from opskit.sandbox.process import until

SIZE = 64
REBOOTED = 3
"""The one node that has not been up for three weeks."""
_POOLS = ("training",) * 5 + ("spare", "serving", "elastic")
_SERVICES = {
    "nvidia-device-plugin-daemonset": "nvidia.com/gpu.deploy.device-plugin",
    "nvidia-dcgm-exporter": "nvidia.com/gpu.deploy.dcgm-exporter",
}


def name(number: int) -> str:
    return f"gpu-{number:03}"


def build(admin: Admin, now: datetime, kubelet_port: int, topology: Topology) -> None:
    spaces = ("research", "serving", "gpu-operator")
    admin.create_all({"kind": "Namespace", "metadata": {"name": space}} for space in spaces)
    admin.create_all(_node(number, now, kubelet_port, topology) for number in range(SIZE))
    admin.create_all(gpu_services())


def gpu_services() -> list[Json]:
    return [
        m.workload(
            "DaemonSet",
            f"gpu-operator/{app}",
            m.pod_spec(nodeSelector={switch: "true"}, tolerations=[{"operator": "Exists"}]),
        )
        for app, switch in _SERVICES.items()
    ]


def _node(number: int, now: datetime, kubelet_port: int, topology: Topology) -> Json:
    rack = f"rack-{number // 8}"
    switch = f"leaf-{number // 16}"
    labels = {
        # So that a team which has labels of its own for these still sees the demo's racks.
        **dict.fromkeys(topology.rack_labels[:1], rack),
        **dict.fromkeys(topology.switch_labels[:1], switch),
        "pool": _POOLS[number // 8],
        "node.kubernetes.io/instance-type": "simulated-8xh100",
        "topology.kubernetes.io/rack": rack,
        "fabric.topograph.run/tier-0": switch,
        "nvidia.com/gpu.present": "true",
        "nvidia.com/gpu.count": "8",
        **dict.fromkeys(_SERVICES.values(), "true"),
    }
    if number == 12:
        labels["dataset"] = "mixtral"
    up_for = timedelta(hours=19.5) if number == REBOOTED else timedelta(days=21)
    node = m.node(name(number), labels, since=now - up_for, kubelet_port=kubelet_port)
    if number == 63:  # One machine that registered twice.
        node["spec"]["providerID"] = f"sandbox:///{name(62)}"
    if number in (62, 63):
        heard = now - timedelta(hours=5 if number == 63 else 0)
        node["status"]["conditions"][0]["lastHeartbeatTime"] = m.at(heard)
    return node


def settle(admin: Admin) -> None:
    def settled() -> bool:
        ready = [each["status"]["numberReady"] for each in admin.items("DaemonSet")]
        budgets = [each["status"]["currentHealthy"] for each in admin.items("PodDisruptionBudget")]
        waiting = [
            d["status"].get("readyReplicas") != d["spec"]["replicas"]
            for d in admin.items("Deployment")
        ]
        return set(ready) == {SIZE} and all(budgets) and not any(waiting)

    until(settled, "the fleet's pods to start")
