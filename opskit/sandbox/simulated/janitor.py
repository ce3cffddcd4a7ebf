"""NVSentinel's janitor: take the node's Lease, signal, wait, finish, let go."""

from opskit.model.base import find_condition
from opskit.model.decoding import Json
from opskit.model.kinds import GPU_RESETS, LEASES, NODES, REBOOT_NODES, TERMINATE_NODES, Kind
from opskit.model.objects import Task
from opskit.sandbox.manifests import at, condition, metadata
from opskit.sandbox.simulated.cloud import Cloud
from opskit.sandbox.simulated.loop import Loop, next_pass_on_error

KINDS = (REBOOT_NODES, TERMINATE_NODES, GPU_RESETS)
NAMESPACE = "nvsentinel"


class Janitor:
    def __init__(self, loop: Loop, cloud: Cloud) -> None:
        self._loop, self._api, self._cloud = loop, loop.api, cloud
        self._finished: set[str] = set()

    def __call__(self) -> None:
        for kind in KINDS:
            for seen in self._loop.all(kind):
                if seen.uid not in self._finished:
                    with next_pass_on_error():
                        self._reconcile(kind, seen.name)

    def _reconcile(self, kind: Kind[Task], name: str) -> None:
        if not (request := self._api.get(kind, name)):
            return
        node = request.spec.node_name
        lease = self._api.get(LEASES, node, NAMESPACE)
        ours = lease and [o.uid for o in lease.metadata.owner_references] == [request.uid]
        if request.status.completion_time:
            if lease and ours:
                self._api.delete(LEASES, lease)
            self._finished.add(request.uid)
        elif lease is None:
            owner = {"apiVersion": kind.api_version(), "kind": kind.name, "name": name}
            owners = [owner | {"uid": request.uid, "blockOwnerDeletion": True}]
            meta = metadata(f"{NAMESPACE}/{node}", ownerReferences=owners)
            self._api.create(LEASES, {"metadata": meta})
        elif ours and not request.status.start_time:
            self._api.patch(kind, request, {"status": {"startTime": at()}}, "status")
        elif ours and (status := self._advance(kind, request, node)):
            self._api.patch(kind, request, {"status": status}, "status", guarded=False)

    def _advance(self, kind: Kind[Task], request: Task, name: str) -> Json | None:
        if kind is GPU_RESETS:
            self._cloud.reset_gpus(name)
            done = condition("Complete", "True", "GPUResetSucceeded")
            return {"conditions": [done], "completionTime": at()}
        if not (sent := find_condition(request.status.conditions, "SignalSent")):
            send = self._cloud.reboot if kind is REBOOT_NODES else self._cloud.terminate
            return {"conditions": [condition("SignalSent", "True", "Succeeded", send(name))]}
        node = self._api.get(NODES, name)
        if kind is REBOOT_NODES:
            finished = self._cloud.is_ready(name, sent.message)
        elif finished := not (node and node.ready):
            self._loop.admin.delete("Node", name)
        result = "NodeReady" if kind is REBOOT_NODES else "NodeTerminated"
        conditions = [
            condition("SignalSent", "True", "Succeeded", sent.message),
            condition(result, "True", "Succeeded"),
        ]
        return {"conditions": conditions, "completionTime": at()} if finished else None
