"""Machines, Provisioners and bare Nodes in today's terms, and a claim back in its own."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from opskit.cluster.importers.repair import from_mapping
from opskit.model.base import Metadata
from opskit.model.claims import (
    FINALIZER,
    ClaimCondition,
    ClaimRequirement,
    ClaimSpec,
    ClaimStatus,
    NodeClaim,
    NodePool,
    PoolSpec,
    Provisioner,
    StoredMachine,
    is_v1,
)
from opskit.model.decoding import Json
from opskit.model.kinds import MACHINES
from opskit.model.node import Node
from opskit.model.pod import Resources

_RENAMED = ("Launched", "Registered", "Initialized", "Empty", "Expired", "Drifted")
_FROM_MACHINE = {f"Machine{name}": name for name in _RENAMED}
_STABLE_LABELS = {
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
    "beta.kubernetes.io/arch": "kubernetes.io/arch",
    "beta.kubernetes.io/os": "kubernetes.io/os",
    "beta.kubernetes.io/instance-type": "node.kubernetes.io/instance-type",
}


def from_machine(machine: StoredMachine | Mapping[str, Any]) -> NodeClaim:
    """Its kind stays Machine, which is how writes find their way back."""
    if not isinstance(machine, StoredMachine):
        machine = from_mapping(StoredMachine, machine)
    fields = asdict(machine.spec)
    fields["node_class_ref"] = fields.pop("machine_template_ref")
    conditions = tuple(
        replace(each, type=_FROM_MACHINE.get(each.type, each.type))
        for each in machine.status.conditions
    )
    status = replace(machine.status, conditions=conditions)
    return NodeClaim(
        machine.metadata, MACHINES.api_version(), "Machine", ClaimSpec(**fields), status
    )


def to_manifest(claim: NodeClaim) -> Json:
    """In the words of the claim's own generation."""
    manifest: Json = {"spec": {}, "status": {}} | msgspec.json.decode(msgspec.json.encode(claim))
    for condition in manifest["status"].get("conditions", ()):
        if claim.is_machine and condition.get("type") in _RENAMED:
            condition["type"] = f"Machine{condition['type']}"
        if is_v1(claim):
            condition.setdefault("message", "")  # Required there, even when empty.
    if claim.is_machine and "nodeClassRef" in manifest["spec"]:
        manifest["spec"]["machineTemplateRef"] = manifest["spec"].pop("nodeClassRef")
    if not claim.is_machine:
        manifest["spec"].get("kubelet", {}).pop("containerRuntime", None)
    return manifest


def from_node(node: Node) -> NodeClaim:
    """The claim that would have produced this node. It exists only in memory."""
    labels = {key: value for key, value in node.labels.items() if key not in _STABLE_LABELS}
    labels = {
        new: node.labels[old] for old, new in _STABLE_LABELS.items() if old in node.labels
    } | labels
    initialized = "karpenter.sh/initialized" in node.labels
    reached = ["Launched", "Registered", *["Initialized"] * initialized]
    conditions = [ClaimCondition(name, "True") for name in reached]
    conditions.append(ClaimCondition("Ready", "True" if initialized else "Unknown"))
    return NodeClaim(
        Metadata(
            node.name, labels=node.labels, annotations=node.annotations, finalizers=(FINALIZER,)
        ),
        kind="NodeClaim",
        spec=ClaimSpec(
            taints=node.spec.taints,
            requirements=tuple(ClaimRequirement(k, "In", (v,)) for k, v in sorted(labels.items())),
            resources=Resources(requests=node.status.allocatable),
        ),
        status=ClaimStatus(
            node.name,
            node.provider_id,
            capacity=node.status.capacity,
            allocatable=node.status.allocatable,
            conditions=tuple(conditions),
        ),
    )


def from_provisioner(provisioner: Provisioner) -> NodePool:
    spec = provisioner.spec
    claim = ClaimSpec(
        spec.taints,
        spec.startup_taints,
        spec.requirements,
        node_class_ref=spec.provider_ref,
        kubelet=spec.kubelet_configuration,
    )
    disruption = {}
    if spec.ttl_seconds_until_expired is not None:
        disruption["expireAfter"] = f"{spec.ttl_seconds_until_expired}s"
    if spec.consolidation.get("enabled"):
        disruption["consolidationPolicy"] = "WhenUnderutilized"
    elif spec.ttl_seconds_after_empty is not None:
        disruption["consolidationPolicy"] = "WhenEmpty"
        disruption["consolidateAfter"] = f"{spec.ttl_seconds_after_empty}s"
    metadata = Metadata(labels=spec.labels, annotations=spec.annotations)
    template = msgspec.json.decode(msgspec.json.encode({"metadata": metadata, "spec": claim}))
    limits = spec.limits.get("resources", {})
    return NodePool(provisioner.metadata, PoolSpec(template, disruption, limits, spec.weight))
