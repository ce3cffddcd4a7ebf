"""The cloud behind the gRPC provider: machines that go down, and come back or do not."""

import json
import threading
import time
import uuid
from pathlib import Path

from opskit.model.decoding import Json
from opskit.model.kinds import NODES
from opskit.model.node import Node
from opskit.provider.machines import Machines
from opskit.sandbox import manifests
from opskit.sandbox.simulated.loop import Loop

INCURABLE = "sandbox.opskit.dev/incurable"
"""On a node with this annotation, faults outlast a reboot and a GPU reset fails."""


class Cloud(Machines):
    def __init__(self, loop: Loop, log: Path, reboot_seconds: float) -> None:
        super().__init__(loop.api)
        self._loop, self._log, self._seconds = loop, log, reboot_seconds
        self._lock = threading.Lock()
        self._due: list[tuple[float, str, str]] = []
        log.write_text("")

    def reboot(self, node: str) -> str:
        self._record("SendRebootSignal", node)
        return super().reboot(node)

    def terminate(self, node: str) -> str:
        self._record("SendTerminateSignal", node)
        return super().terminate(node)

    def is_ready(self, node: str, request_id: str) -> bool:
        self._record("IsNodeReady", node)
        return super().is_ready(node, request_id)

    def send(self, verb: str, node: Node) -> None:
        now = time.monotonic()
        with self._lock:
            self._due.append((now + self._seconds / 6, "down", node.name))
            if verb == "reboot":
                self._due.append((now + self._seconds, "up", node.name))

    def reset_gpus(self, name: str) -> None:
        node = self._api.get(NODES, name)
        if node and (cured := _cured(node, only="COMPONENT_RESET")):
            self._loop.admin.set_conditions(name, *cured)

    def __call__(self) -> None:
        with self._lock:
            due = sorted(event for event in self._due if event[0] <= time.monotonic())
        for event in due:
            if node := self._api.get(NODES, event[2]):
                self._power(node, event[1])
            with self._lock:
                self._due.remove(event)

    def _power(self, node: Node, state: str) -> None:
        admin = self._loop.admin
        if state == "down":
            text = "Kubelet stopped posting node status."
            lost = manifests.condition("Ready", "Unknown", "NodeStatusUnknown", text)
            admin.set_conditions(node.name, lost)
        else:
            ready = manifests.condition("Ready", "True", "KubeletReady")
            status = {
                "nodeInfo": {"bootID": str(uuid.uuid4())},
                "allocatable": node.status.capacity,
            }
            admin.set_conditions(node.name, ready, *_cured(node), **status)

    def _record(self, method: str, node: str) -> None:
        with self._lock, self._log.open("a") as log:
            log.write(json.dumps({"method": method, "node": node}) + "\n")


def _cured(node: Node, only: str = "") -> list[Json]:
    faults = (c for c in node.status.conditions if c.reason.endswith("IsNotHealthy"))
    curable = INCURABLE not in node.annotations
    return [manifests.check(c.type) for c in faults if curable and only in c.message]
