"""NVSentinel's janitor: take the node's Lease, signal, wait, finish, let go."""

from enum import StrEnum

from opskit.config import GpuReset
from opskit.model.base import find_condition, is_true
from opskit.model.decoding import Json
from opskit.model.kinds import GPU_RESETS, JANITOR_REQUESTS, LEASES, NODES, PODS, REBOOT_NODES, Kind
from opskit.model.node import Node
from opskit.model.objects import JobLike
from opskit.sandbox.manifests import at, condition, metadata
from opskit.sandbox.simulated.cloud import INCURABLE, QUARANTINE, Cloud
from opskit.sandbox.simulated.loop import Loop, next_pass_on_error

KINDS = JANITOR_REQUESTS
NAMESPACE = "nvsentinel"
FINALIZER = "janitor.dgxc.nvidia.com/finalizer"
HABIT = "sandbox.opskit.dev/janitor"
"""A node's annotation, for what a real janitor's settings or provider would decide."""
TIMEOUT = "sandbox.opskit.dev/janitor-timeout"
"""A node's annotation: the seconds after which the janitor gives up on it."""
_USUAL_TIMEOUT = "1500"
_SWITCHES = tuple(GpuReset().services)


class Habit(StrEnum):
    USUAL = ""
    EXCLUDED = "excluded"
    MANUAL = "manual"
    PROVIDER_DOWN = "provider-down"


def habit_of(node: Node) -> Habit:
    return Habit(node.annotations.get(HABIT, ""))


class Janitor:
    def __init__(self, loop: Loop, cloud: Cloud) -> None:
        self._loop = loop
        self._api = loop.api
        self._cloud = cloud
        self._finished: set[str] = set()
        self._switched_off: dict[str, list[str]] = {}

    def __call__(self) -> None:
        for kind in KINDS:
            for seen in self._loop.all(kind):
                if seen.terminating or seen.uid not in self._finished:
                    with next_pass_on_error():
                        self._reconcile(kind, seen.name)

    def _reconcile(self, kind: Kind[JobLike], name: str) -> None:
        if not (request := self._api.get(kind, name)):
            return
        node = request.spec.node_name
        lease = self._api.get(LEASES, node, NAMESPACE)
        ours = lease and [o.uid for o in lease.metadata.owner_references] == [request.uid]
        if request.terminating:
            self._switch_on(request)
            self._api.patch(kind, request, {"metadata": {"finalizers": None}})
        elif request.status.completion_time:
            if lease and ours:
                self._api.delete(LEASES, lease)
            self._finished.add(request.uid)
        elif lease is None:
            owner = {"apiVersion": kind.api_version(), "kind": kind.name, "name": name}
            owners = [owner | {"uid": request.uid, "blockOwnerDeletion": True}]
            meta = metadata(f"{NAMESPACE}/{node}", ownerReferences=owners)
            self._api.create(LEASES, {"metadata": meta})
        elif ours and kind is GPU_RESETS and not request.metadata.finalizers:
            self._api.patch(kind, request, {"metadata": {"finalizers": [FINALIZER]}})
        elif ours and not request.status.start_time:
            self._api.patch(kind, request, {"status": self._begun(kind)}, "status")
        elif ours and (status := self._advance(kind, request, node)):
            self._api.patch(kind, request, {"status": status}, "status", guarded=False)

    def _begun(self, kind: Kind[JobLike]) -> Json:
        if kind is GPU_RESETS:
            conditions = [condition("Ready", "True", "ReadyForReset")]
        else:
            conditions = [
                condition(t, "Unknown", "Initializing") for t in ("SignalSent", _end(kind))
            ]
        return {"startTime": at(self._api.clock.now()), "conditions": conditions}

    def _advance(self, kind: Kind[JobLike], request: JobLike, name: str) -> Json | None:
        node = self._api.get(NODES, name)
        if kind is GPU_RESETS:
            return self._reset(request, node)
        if not is_true(request.status.conditions, "SignalSent"):
            return self._signal(kind, request, node) if node else None
        if self._has_happened(kind, request, node):
            return self._ended(request, condition(_end(kind), "True", "Succeeded"))
        if node and self._is_overdue(request, node):
            return self._ended(request, condition(_end(kind), "False", "Timeout", "Timed out"))
        return None

    def _signal(self, kind: Kind[JobLike], request: JobLike, node: Node) -> Json | None:
        """Until the signal is sent, it keeps the Lease and never looks at its timeout."""
        if not (node.cordoned or QUARANTINE in node.annotations):
            return self._ended(request, condition("SignalSent", "False", "NodeInService"))
        if habit_of(node) is Habit.PROVIDER_DOWN or is_true(
            request.status.conditions, "ManualMode"
        ):
            return None
        if habit_of(node) is Habit.MANUAL:
            return _with(request, condition("ManualMode", "True", "OutsideActorRequired"))
        send = self._cloud.reboot if kind is REBOOT_NODES else self._cloud.terminate
        return _with(request, condition("SignalSent", "True", "Succeeded", send(node.name)))

    def _has_happened(self, kind: Kind[JobLike], request: JobLike, node: Node | None) -> bool:
        if kind is REBOOT_NODES:
            sent = find_condition(request.status.conditions, "SignalSent")
            return bool(node and sent and self._cloud.is_ready(node.name, sent.message))
        if node and not node.ready:
            self._api.delete(NODES, node)
        return not (node and node.ready)

    def _reset(self, request: JobLike, node: Node | None) -> Json | None:
        if node is None:
            return self._ended(request, condition("Complete", "True", "NodeNotFound"))
        if not find_condition(request.status.conditions, "ServicesTornDown"):
            switches = [key for key in _SWITCHES if node.labels.get(key) == "true"]
            self._switched_off.setdefault(request.uid, switches)
            self._label(node.name, switches, "false")
            return _with(request, condition("ServicesTornDown", "False", "TearingDownServices"))
        off = set(self._switched_off.get(request.uid, ()))
        here = (pod for pod in self._loop.all(PODS) if pod.node_name == node.name)
        if any(off & pod.spec.node_selector.keys() for pod in here):
            if not self._is_overdue(request, node):
                return None
            reason = "ServiceTeardownTimeoutExceeded"  # The labels stay off until it is deleted.
            return self._ended(request, condition("Complete", "True", reason, "Pods did not stop"))
        self._cloud.reset_gpus(node.name)
        self._switch_on(request)
        stopped = condition("ServicesTornDown", "True", "ServiceTeardownSucceeded")
        reason = "ResetJobFailed" if INCURABLE in node.annotations else "GPUResetSucceeded"
        return self._ended(request, stopped, condition("Complete", "True", reason))

    def _switch_on(self, request: JobLike) -> None:
        if self._api.get(NODES, request.spec.node_name):
            self._label(request.spec.node_name, self._switched_off.get(request.uid, []), "true")
        self._switched_off.pop(request.uid, None)

    def _label(self, node: str, keys: list[str], value: str) -> None:
        if keys:
            self._loop.admin.patch(
                "Node", node, {"metadata": {"labels": dict.fromkeys(keys, value)}}
            )

    def _is_overdue(self, request: JobLike, node: Node) -> bool:
        now = self._api.clock.now()
        waited = (now - (request.status.start_time or now)).total_seconds()
        return waited > float(node.annotations.get(TIMEOUT, _USUAL_TIMEOUT))

    def _ended(self, request: JobLike, *conditions: Json) -> Json:
        return _with(request, *conditions) | {"completionTime": at(self._api.clock.now())}


def _end(kind: Kind[JobLike]) -> str:
    return "NodeReady" if kind is REBOOT_NODES else "NodeTerminated"


def _with(request: JobLike, *conditions: Json) -> Json:
    changed = {each["type"] for each in conditions}
    kept = (each for each in request.status.conditions if each.type not in changed)
    return {"conditions": [*kept, *conditions]}
