"""The Pod record. `protos/opskit/kube/wire.proto` declares the same fields."""

import functools
from decimal import Decimal

from msgspec import field
from msgspec.structs import force_setattr

from opskit.model.base import Condition, Record, Resource, Time, find_condition, is_true
from opskit.model.node import Taint
from opskit.model.quantity import devices, holds_gpus, quantity
from opskit.model.selectors import NodeSelector, PodAffinityTerm, SpreadConstraint
from opskit.support.redaction import redact

USUAL_GRACE = 30
"""Kubernetes' default for a pod to stop, in seconds."""
SIGNALLED = (137, 143)
"""The exit codes of SIGKILL and SIGTERM."""
UNKNOWN_EXIT_CODE = -(2**31)
"""A container failed, and its exit code is not on record."""


class Resources(Record, frozen=True):
    limits: dict[str, str] = field(default_factory=dict)
    requests: dict[str, str] = field(default_factory=dict)

    def request(self, resource: str) -> Decimal:
        # The server defaults a request to its limit; a hand-written file may not have.
        return quantity(self.requests.get(resource) or self.limits.get(resource) or "0")


class Port(Record, frozen=True):
    """Only what it takes on the node matters. With no `host_port` it takes nothing."""

    host_port: int = 0
    protocol: str = "TCP"
    host_ip: str = field(default="", name="hostIP")


class Container(Record, frozen=True):
    name: str = ""
    resources: Resources = Resources()
    restart_policy: str = ""
    ports: tuple[Port, ...] = ()


class EmptyDir(Record, frozen=True):
    medium: str = ""


class HostPath(Record, frozen=True):
    """Only that there is one matters."""


class Volume(Record, frozen=True):
    name: str = ""
    empty_dir: EmptyDir | None = None
    host_path: HostPath | None = None


class Toleration(Record, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and (self.operator == "Exists" or self.value == taint.value)
        )


class NodeAffinity(Record, frozen=True):
    required: NodeSelector | None = field(
        default=None, name="requiredDuringSchedulingIgnoredDuringExecution"
    )


class PodAffinity(Record, frozen=True):
    required: tuple[PodAffinityTerm, ...] = field(
        default=(), name="requiredDuringSchedulingIgnoredDuringExecution"
    )


class Affinity(Record, frozen=True):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class Named(Record, frozen=True):
    name: str = ""


class PodSpec(Record, frozen=True):
    node_name: str = ""
    scheduler_name: str = ""
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    overhead: dict[str, str] = field(default_factory=dict)
    volumes: tuple[Volume, ...] = ()
    node_selector: dict[str, str] = field(default_factory=dict)
    tolerations: tuple[Toleration, ...] = ()
    affinity: Affinity | None = None
    scheduling_gates: tuple[Named, ...] = ()
    resource_claims: tuple[Named, ...] = ()
    termination_grace_period_seconds: int = USUAL_GRACE
    priority: int = 0
    resources: Resources | None = None
    """Of the pod as a whole: CPU, memory and huge pages, in place of its containers' sum."""
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()


class Exit(Record, frozen=True):
    exit_code: int = 0
    reason: str = ""
    started_at: Time | None = None
    finished_at: Time | None = None
    message: str = ""

    def __post_init__(self) -> None:
        _redact_message(self)

    def __str__(self) -> str:
        is_known = self.exit_code != UNKNOWN_EXIT_CODE
        return f"{self.exit_code} {self.reason}".strip() if is_known else self.reason


class Waiting(Record, frozen=True):
    reason: str = ""
    message: str = ""

    def __post_init__(self) -> None:
        _redact_message(self)


def _redact_message(state: Exit | Waiting) -> None:
    """The message may be the end of the log, or quote the container's command."""
    if state.message:
        force_setattr(state, "message", redact(state.message))


class ContainerState(Record, frozen=True):
    waiting: Waiting | None = None
    terminated: Exit | None = None


class ContainerStatus(Record, frozen=True):
    name: str = ""
    state: ContainerState = ContainerState()
    last_state: ContainerState = ContainerState()
    restart_count: int = 0


class PodStatus(Record, frozen=True):
    phase: str = ""
    reason: str = ""
    message: str = ""
    pod_ip: str = field(default="", name="podIP")
    start_time: Time | None = None
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    nominated_node_name: str = ""

    @property
    def containers(self) -> tuple[ContainerStatus, ...]:
        return (*self.init_container_statuses, *self.container_statuses)


@functools.lru_cache(maxsize=1024)
def _gpus_among(resources: tuple[str, ...]) -> frozenset[str]:
    return frozenset(filter(holds_gpus, resources))


class Pod(Resource, frozen=True):
    """A Kubernetes Pod, frozen as it was read. Its env and commands are never read.

    Attributes:
        spec: What decides where it can run, such as `containers` with their `resources`,
            `node_selector`, `tolerations` and `affinity`.
        status: Its `phase`, `reason`, `message`, `pod_ip`, `start_time`, `conditions` and
            `container_statuses`, among others.
    """

    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def node_name(self) -> str:
        """The node that it is bound to. It is empty until then."""
        return self.spec.node_name

    @property
    def phase(self) -> str:
        """ "Pending", "Running", "Succeeded", "Failed" or "Unknown"."""
        return self.status.phase

    @property
    def finished(self) -> bool:
        """Whether it has succeeded or failed, and so takes up no room on its node."""
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def ready(self) -> bool:
        """Whether its condition `Ready` is True."""
        return is_true(self.status.conditions, "Ready")

    @property
    def exit(self) -> Exit | None:
        """How the pod ended: a failed container if there is one, else any finished one."""
        finished = None
        for container in self.status.container_statuses:
            end = container.state.terminated
            if end and end.exit_code:
                return end
            finished = finished or end
        for container in self.status.init_container_statuses:
            end = container.state.terminated
            if end and end.exit_code:
                return end
        return finished

    @property
    def gpus(self) -> int:
        """How many GPUs it requests, of any maker. Those of a DRA claim are not counted."""
        asked: tuple[str, ...] = ()
        for container in self.spec.containers + self.spec.init_containers:
            asked = (*asked, *container.resources.requests, *container.resources.limits)
        names = _gpus_among(asked)
        return sum(devices(name, self.request(name)) for name in names) if names else 0

    def request(self, resource: str) -> Decimal:
        """Work out how much of a resource the scheduler counts for it.

        Args:
            resource: Such as "cpu" or "nvidia.com/gpu".

        Returns:
            The larger of what it needs to start and to run, plus its overhead. CPU is in cores, and
            memory in bytes.
        """
        sidecars = startup = Decimal(0)
        for container in self.spec.init_containers:
            if container.restart_policy == "Always":
                sidecars += container.resources.request(resource)
            else:
                startup = max(startup, sidecars + container.resources.request(resource))
        steady = sum((c.resources.request(resource) for c in self.spec.containers), sidecars)
        amount = max(steady, startup)
        whole = self.spec.resources
        # The server defaults the pod's request to its containers' sum, or else to its limit.
        if whole and (resource in whole.requests or not amount):
            amount = whole.request(resource)
        return amount + quantity(self.spec.overhead.get(resource, "0"))

    def condition(self, type_: str) -> Condition | None:
        """Find one of its conditions.

        Args:
            type_: Such as "PodScheduled".

        Returns:
            The condition, with `status`, `reason`, `message` and `last_transition_time`, or None.
        """
        return find_condition(self.status.conditions, type_)
