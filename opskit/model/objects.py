"""The smaller built-in kinds."""

from datetime import datetime

from msgspec import field
from msgspec.structs import force_setattr

from opskit.model.base import Condition, Record, Reference, Resource, Time
from opskit.model.node import Taint
from opskit.model.selectors import LabelSelector
from opskit.support.redaction import redact


class EventSeries(Record, frozen=True):
    last_observed_time: Time | None = None


class EventSource(Record, frozen=True):
    component: str = ""
    host: str = ""


class Event(Resource, frozen=True):
    """An Event of either API group, which name the same facts differently."""

    type: str = ""
    reason: str = ""
    message: str = ""
    note: str = ""
    involved_object: Reference | None = None
    regarding: Reference | None = None
    first_timestamp: Time | None = None
    last_timestamp: Time | None = None
    deprecated_first_timestamp: Time | None = None
    deprecated_last_timestamp: Time | None = None
    event_time: Time | None = None
    series: EventSeries | None = None
    source: EventSource | None = None
    deprecated_source: EventSource | None = None
    reporting_component: str = ""
    reporting_controller: str = ""
    reporting_instance: str = ""

    def __post_init__(self) -> None:
        # A failed hook or probe is reported with its command and its output.
        if self.type == "Warning" and self.subject.kind == "Pod" and self.kubelet:
            force_setattr(self, "message", redact(self.message))
            force_setattr(self, "note", redact(self.note))

    @property
    def kubelet(self) -> str:
        """The node whose kubelet reported it, if one did."""
        source = self.source or self.deprecated_source or EventSource()
        reporters = (source.component, self.reporting_component, self.reporting_controller)
        return (source.host or self.reporting_instance) if "kubelet" in reporters else ""

    @property
    def subject(self) -> Reference:
        return self.involved_object or self.regarding or Reference()

    @property
    def text(self) -> str:
        return self.message or self.note

    @property
    def first_seen(self) -> datetime | None:
        first = self.first_timestamp or self.deprecated_first_timestamp
        return first or self.event_time or self.last_seen

    @property
    def last_seen(self) -> datetime | None:
        return (
            (self.series.last_observed_time if self.series else None)
            or self.last_timestamp
            or self.deprecated_last_timestamp
            or self.event_time
            or self.metadata.creation_timestamp
        )


class DisruptionBudgetSpec(Record, frozen=True):
    selector: LabelSelector | None = None
    unhealthy_pod_eviction_policy: str = ""


class DisruptionBudgetStatus(Record, frozen=True):
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    expected_pods: int = 0


class DisruptionBudget(Resource, frozen=True):
    spec: DisruptionBudgetSpec = DisruptionBudgetSpec()
    status: DisruptionBudgetStatus = DisruptionBudgetStatus()

    def covers(self, pod: Resource) -> bool:
        selector = self.spec.selector
        return (
            pod.namespace == self.namespace
            and selector is not None
            and selector.matches(pod.labels)
        )


class LeaseSpec(Record, frozen=True):
    holder_identity: str = ""
    renew_time: Time | None = None
    lease_duration_seconds: int = 0


class Lease(Resource, frozen=True):
    spec: LeaseSpec = LeaseSpec()

    @property
    def is_foreign(self) -> bool:
        """No journal of opskit's owns it."""
        owners = self.metadata.owner_references
        return not any(o.kind == "ConfigMap" and o.name.startswith("opskit-") for o in owners)

    @property
    def holder(self) -> str:
        owners = ", ".join(f"{o.kind}/{o.name}" for o in self.metadata.owner_references)
        return owners or self.spec.holder_identity or "an unknown holder"


class ConfigMap(Resource, frozen=True):
    data: dict[str, str] = field(default_factory=dict)


class JobLikeSpec(Record, frozen=True):
    node_name: str = ""


class JobLikeStatus(Record, frozen=True):
    start_time: Time | None = None
    completion_time: Time | None = None
    conditions: tuple[Condition, ...] = ()


class JobLike(Resource, frozen=True):
    """Anything that runs to completion: an NVCRE Job or a janitor request."""

    spec: JobLikeSpec = JobLikeSpec()
    status: JobLikeStatus = JobLikeStatus()


class BasicDevice(Record, frozen=True):
    taints: tuple[Taint, ...] = ()


class Device(Record, frozen=True):
    name: str = ""
    taints: tuple[Taint, ...] = ()
    basic: BasicDevice | None = None
    """Where v1beta1 has the taints."""

    @property
    def own_taints(self) -> tuple[Taint, ...]:
        """Those that its driver published. A DeviceTaintRule's are not copied here."""
        return self.basic.taints if self.basic else self.taints


class ResourcePool(Record, frozen=True):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 0


class ResourceSliceSpec(Record, frozen=True):
    driver: str = ""
    node_name: str = ""
    pool: ResourcePool = ResourcePool()
    devices: tuple[Device, ...] = ()


class ResourceSlice(Resource, frozen=True):
    spec: ResourceSliceSpec = ResourceSliceSpec()


class DeviceSelector(Record, frozen=True):
    """A field that is empty matches everything."""

    driver: str = ""
    pool: str = ""
    device: str = ""
    # These two narrow it by CEL, and were dropped in Kubernetes 1.35.
    device_class_name: str = ""
    selectors: tuple[dict[str, dict[str, str]], ...] = ()


class DeviceTaintRuleSpec(Record, frozen=True):
    device_selector: DeviceSelector | None = None
    """With none, the rule matches no device."""
    taint: Taint = Taint()


class DeviceTaintRule(Resource, frozen=True):
    spec: DeviceTaintRuleSpec = DeviceTaintRuleSpec()
