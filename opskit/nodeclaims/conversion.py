"""Machines, Provisioners and bare Nodes in today's terms, and a claim back in its own."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import msgspec
from msgspec.structs import asdict, replace

from opskit.cluster.importers.repair import from_mapping
from opskit.errors import InvalidInput
from opskit.model.base import Metadata, Record
from opskit.model.claims import (
    FINALIZER,
    ClaimCondition,
    ClaimRequirement,
    ClaimSpec,
    ClaimStatus,
    NodeClaim,
    NodeClassReference,
    NodePool,
    PoolSpec,
    Provisioner,
    StoredMachine,
    is_v1,
)
from opskit.model.decoding import Json, without_nulls
from opskit.model.kinds import MACHINES
from opskit.model.node import Node
from opskit.model.pod import Resources

R = TypeVar("R", bound=Record)

_RENAMED = ("Launched", "Registered", "Initialized", "Empty", "Expired", "Drifted")
_FROM_MACHINE = {f"Machine{name}": name for name in _RENAMED}
_KUBELET_FIELDS = (
    "clusterDNS",
    "containerRuntime",
    "cpuCFSQuota",
    "evictionHard",
    "evictionMaxPodGracePeriod",
    "evictionSoft",
    "evictionSoftGracePeriod",
    "imageGCHighThresholdPercent",
    "imageGCLowThresholdPercent",
    "kubeReserved",
    "maxPods",
    "podsPerCore",
    "systemReserved",
)
_STABLE_LABELS = {
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
    "beta.kubernetes.io/arch": "kubernetes.io/arch",
    "beta.kubernetes.io/os": "kubernetes.io/os",
    "beta.kubernetes.io/instance-type": "node.kubernetes.io/instance-type",
}


def from_machine(machine: StoredMachine | Mapping[str, Any]) -> NodeClaim:
    """Convert a v1alpha5 Machine to a `NodeClaim`.

    Args:
        machine: Its manifest, as a dict.

    Returns:
        The claim. Its `kind` stays "Machine", which is how writes find their way back.

    Raises:
        InvalidInput: That is not a manifest.
    """
    if not isinstance(machine, StoredMachine):
        _require_mapping(machine, "a Machine")
        machine = from_mapping(StoredMachine, machine)
    fields = asdict(machine.spec)
    fields["node_class_ref"] = convert_node_class_ref(fields.pop("machine_template_ref"))
    fields["kubelet"] = convert_kubelet(machine.spec.kubelet)
    status = replace(machine.status, conditions=convert_conditions(machine.status.conditions))
    return NodeClaim(
        machine.metadata, MACHINES.api_version(), "Machine", ClaimSpec(**fields), status
    )


def convert_conditions(
    conditions: Iterable[ClaimCondition | Mapping[str, Any]] | None,
) -> tuple[ClaimCondition, ...]:
    """Convert a Machine's conditions to a NodeClaim's.

    Args:
        conditions: Its `status.conditions`, as dicts or records.

    Returns:
        Records in the same order. The prefix "Machine" is dropped from `MachineLaunched`,
        `MachineRegistered`, `MachineInitialized`, `MachineEmpty`, `MachineExpired` and
        `MachineDrifted`, and nothing else changes.

    Raises:
        InvalidInput: One of them is not a condition.
    """
    records = (_as_record(ClaimCondition, each, "a condition") for each in conditions or ())
    return tuple(replace(each, type=_FROM_MACHINE.get(each.type, each.type)) for each in records)


def convert_kubelet(kubelet: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """Convert a Machine's kubelet settings to a v1beta1 NodeClaim's.

    Args:
        kubelet: Its `spec.kubelet`, or None.

    Returns:
        A copy with only the fields that Karpenter knows, or None for None.

    Raises:
        InvalidInput: That is not a dict.
    """
    if kubelet is None:
        return None
    _require_mapping(kubelet, "a kubelet's settings")
    return {key: copy.deepcopy(value) for key, value in kubelet.items() if key in _KUBELET_FIELDS}


def convert_node_class_ref(
    reference: NodeClassReference | Mapping[str, Any] | None,
) -> NodeClassReference | None:
    """Convert a Machine's reference to its template to a NodeClaim's `node_class_ref`.

    Args:
        reference: Its `spec.machineTemplateRef`, as a dict or a record, or None.

    Returns:
        A record with the same `name`, `kind` and `api_version`, or None for None.

    Raises:
        InvalidInput: That is not a reference.
    """
    if reference is None:
        return None
    given = _as_record(NodeClassReference, reference, "a machineTemplateRef")
    return NodeClassReference(given.name, given.kind, api_version=given.api_version)


def _as_record(record: type[R], value: R | Mapping[str, Any], what: str) -> R:
    if isinstance(value, record):
        return value
    fields = _require_mapping(value, what)
    try:
        return msgspec.convert(without_nulls(dict(fields)), record)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"This is not {what}: {error}. Correct that field.") from None


def _require_mapping(value: object, what: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise InvalidInput(
            f"Expected {what}, not a {type(value).__name__}. Give it as a dict, as from "
            "`kubectl get -o json`."
        )
    return value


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
    """Make the claim that would have produced a node.

    Args:
        node: Any node, even one that is not Karpenter's.

    Returns:
        A claim that requires the node's labels and requests all that it has. It exists only in
        memory, and cannot be written.
    """
    labels = {key: value for key, value in node.labels.items() if key not in _STABLE_LABELS}
    labels = {
        new: node.labels[old] for old, new in _STABLE_LABELS.items() if old in node.labels
    } | labels
    initialized = "karpenter.sh/initialized" in node.labels
    reached = ["Launched", "Registered"]
    if initialized:
        reached.append("Initialized")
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
