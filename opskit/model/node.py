"""The Node record."""

from datetime import datetime

import msgspec
from msgspec import field

from opskit.model.base import Condition, Record, Resource, Time, find_condition, is_true
from opskit.model.quantity import count_gpus


class Taint(Record, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""
    time_added: Time | None = None


class NodeSpec(Record, frozen=True):
    provider_id: str = field(default="", name="providerID")
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeInfo(Record, frozen=True):
    boot_id: str = field(default="", name="bootID")


class Address(Record, frozen=True):
    type: str = ""
    address: str = ""


class NodeStatus(Record, frozen=True):
    capacity: dict[str, str] = field(default_factory=dict)
    allocatable: dict[str, str] = field(default_factory=dict)
    conditions: tuple[Condition, ...] = ()
    addresses: tuple[Address, ...] = ()
    node_info: NodeInfo = NodeInfo()


class Node(Resource, frozen=True):
    """A Kubernetes Node, frozen as it was read.

    Attributes:
        spec: Its `provider_id`, `unschedulable` and `taints`.
        status: Its `capacity`, `allocatable`, `conditions`, `addresses` and `node_info`.
        json: The whole object as JSON, for any other field. Annotations that look like secrets are
            left out.
    """

    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()
    json: bytes = field(default=b"", name="opskit.dev/json")
    """The whole object, because a CEL rule may read any field."""

    @property
    def ready(self) -> bool:
        """Whether its condition `Ready` is True. Unknown counts as not ready."""
        return is_true(self.status.conditions, "Ready")

    @property
    def cordoned(self) -> bool:
        """Whether it is marked unschedulable, by anyone."""
        return self.spec.unschedulable

    @property
    def state(self) -> str:
        """As in the STATUS column of `kubectl get nodes`."""
        return ("Ready" if self.ready else "NotReady") + (", cordoned" if self.cordoned else "")

    @property
    def boot_id(self) -> str:
        """What its kernel calls the present boot. It changes with each reboot."""
        return self.status.node_info.boot_id

    @property
    def provider_id(self) -> str:
        """The cloud's name for its machine. On bare metal it may be empty."""
        return self.spec.provider_id

    @property
    def gpus(self) -> int:
        """Allocatable GPUs, which under a device plugin are the healthy ones."""
        return count_gpus(self.status.allocatable)

    @property
    def gpu_capacity(self) -> int:
        """The GPUs in its capacity, healthy or not."""
        return count_gpus(self.status.capacity)

    def condition(self, type_: str) -> Condition | None:
        """Find one of its conditions.

        Args:
            type_: Such as "Ready".

        Returns:
            The condition, with `status`, `reason`, `message` and `last_transition_time`, or None.
        """
        return find_condition(self.status.conditions, type_)

    def tainted(self, key: str) -> bool:
        """Say whether it has a taint.

        Args:
            key: The taint's key.

        Returns:
            True if it has that key, with any value and any effect.
        """
        return any(taint.key == key for taint in self.spec.taints)


def names_only_the_node(provider_id: str, name: str) -> bool:
    """k3s, RKE2, kind and GCE make the ID from the node's name, so another machine can have it."""
    return provider_id.rpartition("/")[2] in (name, name.partition(".")[0])


class _Beat(msgspec.Struct, rename="camel"):
    last_heartbeat_time: Time | None = None


class _Beats(msgspec.Struct):
    conditions: tuple[_Beat, ...] = ()


class _Beating(msgspec.Struct):
    status: _Beats


def last_heartbeat(node: Node) -> datetime | None:
    """When its status was last reported. Few need it, so it is no field of the record."""
    try:
        beats = msgspec.json.decode(node.json, type=_Beating).status.conditions
    except msgspec.ValidationError:
        return None
    return max(filter(None, (beat.last_heartbeat_time for beat in beats)), default=None)
