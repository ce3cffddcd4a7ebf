"""koord-descheduler's arbitrator, with its default limits: which jobs fail, and which wait."""

import math
from collections.abc import Collection

from opskit.model.decoding import Json
from opskit.model.pod import Pod
from opskit.sandbox.admin import Admin

PASSED = "descheduler.koordinator.sh/passed-arbitration"
_EXEMPT = "descheduler.alpha.kubernetes.io/evict"
_MOST_ON_A_NODE = 2
_SYSTEM_CRITICAL = 2_000_000_000


def is_barred(admin: Admin, pod: Pod) -> bool:
    if _EXEMPT in pod.annotations:
        return False
    local = any(volume.empty_dir or volume.host_path is not None for volume in pod.spec.volumes)
    critical = pod.spec.priority >= _SYSTEM_CRITICAL
    return local or critical or pod.terminating or _replicas(admin, pod) <= 1


def must_wait(admin: Admin, pod: Pod, moving: Collection[Pod]) -> bool:
    if _EXEMPT in pod.annotations:
        return False
    neighbours = sum(other.node_name == pod.node_name for other in moving)
    siblings = sum(other.controller == pod.controller for other in moving)
    return neighbours >= _MOST_ON_A_NODE or siblings >= _most_at_once(_replicas(admin, pod))


def _most_at_once(replicas: int) -> int:
    return 1 if replicas <= 3 else 2 if replicas <= 10 else math.ceil(replicas / 10)


def _replicas(admin: Admin, pod: Pod) -> int:
    """0 for an owner that has no scale."""
    owner = pod.controller
    if owner is None or owner.kind not in ("ReplicaSet", "StatefulSet"):
        return 0
    found: Json = admin.get(owner.kind, f"{pod.namespace}/{owner.name}") or {"spec": {}}
    return int(found["spec"].get("replicas", 0))
