"""Karpenter's NodeClaim, in all three of its generations, and the pool that owns it."""

from typing import Any, NamedTuple

from msgspec import field

from opskit.model.base import Condition, Record, Resource, Time, find_condition
from opskit.model.node import Taint
from opskit.model.pod import Resources
from opskit.model.selectors import Requirement

NODE_POOL = "karpenter.sh/nodepool"
PROVISIONER = "karpenter.sh/provisioner-name"
FINALIZER = "karpenter.sh/termination"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"


class ClaimKey(NamedTuple):
    """What names a claim. A Machine and a NodeClaim may share a name.

    Attributes:
        name: The object's name.
        is_machine: Whether it is a Machine.
    """

    name: str
    is_machine: bool = False


class ClaimCondition(Condition, frozen=True):
    # A patch replaces a list whole, so every field of its items has to survive the round trip.
    severity: str = ""
    observed_generation: int = 0


class ClaimRequirement(Requirement, frozen=True):
    min_values: int = 0


class NodeClassReference(Record, frozen=True):
    name: str = ""
    kind: str = ""
    group: str = ""
    api_version: str = ""


class ClaimSpec(Record, frozen=True):
    taints: tuple[Taint, ...] = ()
    startup_taints: tuple[Taint, ...] = ()
    requirements: tuple[ClaimRequirement, ...] = ()
    resources: Resources = Resources()
    node_class_ref: NodeClassReference | None = None
    kubelet: dict[str, Any] | None = None
    expire_after: str = ""
    termination_grace_period: str = ""


class ClaimStatus(Record, frozen=True):
    node_name: str = ""
    provider_id: str = field(default="", name="providerID")
    image_id: str = field(default="", name="imageID")
    capacity: dict[str, str] = field(default_factory=dict)
    allocatable: dict[str, str] = field(default_factory=dict)
    conditions: tuple[ClaimCondition, ...] = ()
    last_pod_event_time: Time | None = None


class NodeClaim(Resource, frozen=True):
    """Karpenter's request for one machine: a NodeClaim, or a Machine in a NodeClaim's terms.

    It is frozen. Make a changed copy with `msgspec.structs.replace`.

    Attributes:
        metadata: Its name, labels, owners and times, without annotations that look like secrets.
        api_version: The version that it was read as, such as "karpenter.sh/v1".
        kind: "NodeClaim" or "Machine".
        spec: What was asked for: `taints`, `startup_taints`, `requirements`, `resources`,
            `node_class_ref`, `kubelet`, `expire_after` and `termination_grace_period`.
        status: What came of it: `node_name`, `provider_id`, `image_id`, `capacity`, `allocatable`,
            `conditions` and `last_pod_event_time`.
    """

    api_version: str = ""
    kind: str = ""
    spec: ClaimSpec = ClaimSpec()
    status: ClaimStatus = ClaimStatus()

    @property
    def is_machine(self) -> bool:
        """Whether it is stored as a Machine."""
        return self.kind == "Machine"

    @property
    def claim_key(self) -> ClaimKey:
        """Its name and kind, for `get`."""
        return ClaimKey(self.name, self.is_machine)

    @property
    def provider_id(self) -> str:
        """The cloud's name for its machine. It is empty until the machine is launched."""
        return self.status.provider_id

    def condition(self, type_: str) -> Condition | None:
        """Find one of its conditions.

        Args:
            type_: Such as "Launched" or "Drifted". A Machine's have lost their prefix.

        Returns:
            The condition, whatever its status, or None.
        """
        return find_condition(self.status.conditions, type_)


def is_v1(claim: NodeClaim) -> bool:
    return claim.api_version.endswith("/v1")


class MachineSpec(ClaimSpec, frozen=True):
    machine_template_ref: NodeClassReference | None = None


class StoredMachine(Resource, frozen=True):
    """A v1alpha5 Machine as the server holds it, before conversion."""

    spec: MachineSpec = MachineSpec()
    status: ClaimStatus = ClaimStatus()


class PoolSpec(Record, frozen=True):
    template: dict[str, Any] = field(default_factory=dict)
    disruption: dict[str, Any] = field(default_factory=dict)
    limits: dict[str, Any] = field(default_factory=dict)
    weight: int = 0
    replicas: int | None = None
    """Set on a static pool, which keeps so many machines whatever the pods need."""


class PoolStatus(Record, frozen=True):
    resources: dict[str, Any] = field(default_factory=dict)
    conditions: tuple[Condition, ...] = ()


class NodePool(Resource, frozen=True):
    spec: PoolSpec = PoolSpec()
    status: PoolStatus = PoolStatus()


class ProvisionerSpec(Record, frozen=True):
    """Without the inline `provider`, whose user data may hold secrets."""

    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    startup_taints: tuple[Taint, ...] = ()
    requirements: tuple[ClaimRequirement, ...] = ()
    kubelet_configuration: dict[str, Any] | None = None
    provider_ref: NodeClassReference | None = None
    ttl_seconds_until_expired: int | None = None
    ttl_seconds_after_empty: int | None = None
    consolidation: dict[str, bool] = field(default_factory=dict)
    limits: dict[str, dict[str, Any]] = field(default_factory=dict)
    weight: int = 0


class Provisioner(Resource, frozen=True):
    spec: ProvisionerSpec = ProvisionerSpec()
