"""Karpenter's NodeClaims (v1 and v1beta1) and Machines (v1alpha5), behind one record."""

from opskit.model.claims import ClaimKey, NodeClaim
from opskit.nodeclaims.conversion import (
    convert_conditions,
    convert_kubelet,
    convert_node_class_ref,
    from_machine,
    from_node,
)
from opskit.nodeclaims.counters import ClaimCounter, LifecycleCounters
from opskit.nodeclaims.relations import (
    DuplicateClaim,
    DuplicateNode,
    NodeNotFound,
    OwnerKey,
    affected_claims,
    caused_by,
    claim_for,
    ignoring,
    node_for,
    nodes_for,
    owner,
    owner_key,
    with_owner,
)
from opskit.nodeclaims.storage import delete, get, list_claims, patch, patch_status, update_status
from opskit.nodeclaims.tables import audit, stages

__all__ = [
    "ClaimCounter",
    "ClaimKey",
    "DuplicateClaim",
    "DuplicateNode",
    "LifecycleCounters",
    "NodeClaim",
    "NodeNotFound",
    "OwnerKey",
    "affected_claims",
    "audit",
    "caused_by",
    "claim_for",
    "convert_conditions",
    "convert_kubelet",
    "convert_node_class_ref",
    "delete",
    "from_machine",
    "from_node",
    "get",
    "ignoring",
    "list_claims",
    "node_for",
    "nodes_for",
    "owner",
    "owner_key",
    "patch",
    "patch_status",
    "stages",
    "update_status",
    "with_owner",
]
