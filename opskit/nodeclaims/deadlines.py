"""When Karpenter will remove a node whatever we do, and whether it has begun."""

import contextlib
from datetime import datetime, timedelta

from opskit.cluster.base import Cluster
from opskit.errors import NotFound, Unavailable
from opskit.model.base import is_true
from opskit.model.claims import NodeClaim
from opskit.model.node import Node
from opskit.nodeclaims.relations import owner
from opskit.support.durations import parse_duration

_REMOVAL_TAINTS = ("karpenter.sh/disrupted", "karpenter.sh/disruption")
_DRAIN_DEADLINE = "karpenter.sh/nodeclaim-termination-timestamp"
# The AWS provider's policies, in minutes. Those of other providers are not known.
_REPAIR_AFTER = {
    "AcceleratedHardwareReady": 10,
    **dict.fromkeys(("Ready", "StorageReady", "NetworkingReady", "KernelReady"), 30),
    "ContainerRuntimeReady": 30,
}


def expiry(cluster: Cluster, claim: NodeClaim) -> datetime | None:
    after = claim.spec.expire_after
    if not after:  # Before v1, the pool held it.
        try:
            after = owner(cluster, claim).spec.disruption.get("expireAfter", "")
        except (NotFound, Unavailable):
            return None
    lifetime = parse_duration(after)
    created = claim.metadata.creation_timestamp
    return created + lifetime if lifetime and created else None


def drain_deadline(claim: NodeClaim) -> datetime | None:
    """When Karpenter stops waiting for the pods of a deleted claim. Without one, it never does."""
    # Node repair brings it forward, by this annotation.
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(claim.annotations.get(_DRAIN_DEADLINE, ""))
    grace = parse_duration(claim.spec.termination_grace_period)
    deleted = claim.metadata.deletion_timestamp
    return deleted + grace if deleted and grace is not None else None


def repair_deadline(node: Node) -> datetime | None:
    """When node repair, where it is turned on, deletes the claim of this unhealthy node."""
    due = (
        c.last_transition_time + timedelta(minutes=_REPAIR_AFTER[c.type])
        for c in node.status.conditions
        if c.type in _REPAIR_AFTER and c.last_transition_time
        if c.status == "False" or (c.type, c.status) == ("Ready", "Unknown")
    )
    return min(due, default=None)


def removal(node: Node | None, claim: NodeClaim | None) -> str:
    """The sign that Karpenter is already removing the machine, if there is one."""
    if claim and claim.terminating:
        return f"its {claim.kind} is being deleted"
    if claim and is_true(claim.status.conditions, "DisruptionReason"):
        return "it has been chosen for disruption"
    if node and node.terminating:
        return "its Node is being deleted"
    return next((f"it has the taint {t}" for t in _REMOVAL_TAINTS if node and node.tainted(t)), "")
