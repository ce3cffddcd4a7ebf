"""The cloud behind the gRPC provider: machines that go down, and come back or do not."""

import json
import threading
import uuid
from pathlib import Path

from opskit.model.decoding import Json
from opskit.model.kinds import NODES
from opskit.model.node import Node
from opskit.model.quantity import is_gpu
from opskit.provider.machines import Machines
from opskit.sandbox import manifests
from opskit.sandbox.simulated.loop import Loop

INCURABLE = "sandbox.opskit.dev/incurable"
"""On a node with this annotation, faults outlast a reboot and a GPU reset fails."""
LATE_GPUS = "sandbox.opskit.dev/late-gpus"
"""For this many seconds after a boot, the node's GPU capacity is 0."""
LATE_MONITOR = "sandbox.opskit.dev/late-monitor"
"""For this many seconds after a boot, the monitor has no DCGM, and NVSentinel quarantines it."""
QUARANTINE = "quarantineHealthEvent"
_QUARANTINED = {QUARANTINE: "[]", "quarantineHealthEventCordonPreExisting": "True"}
_NO_DCGM = "GpuDcgmConnectivityFailure"


class Cloud(Machines):
    def __init__(self, loop: Loop, log: Path, reboot_seconds: float) -> None:
        super().__init__(loop.api)
        self._loop = loop
        self._log = log
        self._seconds = reboot_seconds
        self._lock = threading.Lock()
        self._due: list[tuple[float, str, str]] = []
        self._capacities: dict[str, dict[str, str]] = {}
        log.write_text("")

    def reboot(self, node: str, uid: str = "") -> str:
        self._record("SendRebootSignal", node)
        return super().reboot(node, uid)

    def terminate(self, node: str, uid: str = "") -> str:
        self._record("SendTerminateSignal", node)
        return super().terminate(node, uid)

    def is_ready(self, node: str, request_id: str) -> bool:
        self._record("IsNodeReady", node)
        return super().is_ready(node, request_id)

    def send(self, verb: str, node: Node) -> None:
        self._later(self._seconds / 6, "down", node)
        if verb == "reboot":
            self._later(self._seconds, "up", node)

    def reset_gpus(self, name: str) -> None:
        node = self._api.get(NODES, name)
        if node and (cured := _cured(node, only="COMPONENT_RESET")):
            self._loop.admin.set_conditions(name, *cured)

    def __call__(self) -> None:
        with self._lock:
            due = sorted(event for event in self._due if event[0] <= self._api.clock.monotonic())
        for event in due:
            if node := self._api.get(NODES, event[2]):
                self._power(node, event[1])
            with self._lock:
                self._due.remove(event)

    def _later(self, seconds: float, state: str, node: Node) -> None:
        with self._lock:
            self._due.append((self._api.clock.monotonic() + seconds, state, node.name))

    def _power(self, node: Node, state: str) -> None:
        admin = self._loop.admin
        match state:
            case "down":
                text = "Kubelet stopped posting node status."
                lost = manifests.condition("Ready", "Unknown", "NodeStatusUnknown", text)
                admin.set_conditions(node.name, lost)
            case "up":
                self._boot(node)
            case "gpus":
                capacity = self._capacities[node.name]
                admin.set_status("Node", node.name, {"capacity": capacity, "allocatable": capacity})
            case "monitor":  # NVSentinel leaves a cordon that it found.
                admin.set_conditions(node.name, manifests.check(_NO_DCGM))
                self._annotate(node, dict.fromkeys(_QUARANTINED))

    def _boot(self, node: Node) -> None:
        now = self._api.clock.now()
        conditions = [
            manifests.condition("Ready", "True", "KubeletReady", since=now),
            *_cured(node),
        ]
        capacity = node.status.capacity
        if seconds := node.annotations.get(LATE_GPUS):
            self._capacities.setdefault(node.name, capacity)
            capacity = {name: "0" if is_gpu(name) else n for name, n in capacity.items()}
            self._later(float(seconds), "gpus", node)
        if seconds := node.annotations.get(LATE_MONITOR):
            said = "ErrorCode:DCGM_CONNECTIVITY_ERROR Recommended Action=CONTACT_SUPPORT;"
            conditions = [each for each in conditions if each["type"] != _NO_DCGM]
            conditions.append(manifests.check(_NO_DCGM, said, now))
            self._annotate(node, _QUARANTINED)
            self._later(float(seconds), "monitor", node)
        booted = {"bootID": str(uuid.uuid4())}
        self._loop.admin.set_conditions(
            node.name, *conditions, nodeInfo=booted, capacity=capacity, allocatable=capacity
        )

    def _annotate(self, node: Node, annotations: Json) -> None:
        self._loop.admin.patch("Node", node.name, {"metadata": {"annotations": annotations}})

    def _record(self, method: str, node: str) -> None:
        with self._lock, self._log.open("a") as log:
            log.write(json.dumps({"method": method, "node": node}) + "\n")


def _cured(node: Node, only: str = "") -> list[Json]:
    faults = (c for c in node.status.conditions if c.reason.endswith("IsNotHealthy"))
    curable = INCURABLE not in node.annotations
    return [manifests.check(c.type) for c in faults if curable and only in c.message]
