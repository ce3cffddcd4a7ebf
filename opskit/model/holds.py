"""Koordinator's Reservation and PodMigrationJob."""

from datetime import datetime

from opskit.model.base import Condition, Record, Reference, Resource, Time
from opskit.model.pod import Pod
from opskit.model.selectors import LabelSelector
from opskit.support.durations import parse_duration


class ReservationOwner(Record, frozen=True):
    """Who may use a hold. Every part that is given must match."""

    object: Reference | None = None
    controller: Reference | None = None
    label_selector: LabelSelector | None = None

    def matches(self, pod: Pod) -> bool:
        if self.object and not _refers_to(self.object, pod):
            return False
        if self.controller and not _owns(self.controller, pod):
            return False
        return self.label_selector is None or self.label_selector.matches(pod.labels)


def _refers_to(reference: Reference, pod: Pod) -> bool:
    """A field that the reference leaves empty matches anything."""
    return (
        reference.uid in ("", pod.uid)
        and reference.name in ("", pod.name)
        and reference.namespace in ("", pod.namespace)
    )


def _owns(controller: Reference, pod: Pod) -> bool:
    owners = {(owner.kind, owner.uid) for owner in pod.metadata.owner_references}
    is_in_its_namespace = controller.namespace in ("", pod.namespace)
    return is_in_its_namespace and (controller.kind, controller.uid) in owners


class ReservationSpec(Record, frozen=True):
    template: Pod = Pod()
    owners: tuple[ReservationOwner, ...] = ()
    ttl: str = ""
    expires: Time | None = None


class ReservationStatus(Record, frozen=True):
    phase: str = ""
    node_name: str = ""
    conditions: tuple[Condition, ...] = ()
    current_owners: tuple[Reference, ...] = ()


class Reservation(Resource, frozen=True):
    """Koordinator's hold on some of a node's capacity, which only certain pods may use.

    Attributes:
        spec: Its `template` (the pod that it is sized for), `owners`, `ttl` and `expires`.
        status: Its `phase`, `node_name`, `conditions` and `current_owners`.
    """

    spec: ReservationSpec = ReservationSpec()
    status: ReservationStatus = ReservationStatus()

    @property
    def phase(self) -> str:
        """ "Pending", "Waiting", "Available", "Succeeded" or "Failed". At first it is empty."""
        return self.status.phase

    @property
    def conditions(self) -> tuple[Condition, ...]:
        """Its conditions, which are of the types "Scheduled" and "Ready"."""
        return self.status.conditions

    @property
    def owners(self) -> tuple[ReservationOwner, ...]:
        """Who may use it. A pod has to match one of these."""
        return self.spec.owners

    @property
    def node_name(self) -> str:
        """The node that it was scheduled to. It is empty until then."""
        return self.status.node_name

    @property
    def bound_pod(self) -> Reference | None:
        """The first pod that uses it, with `namespace`, `name` and `uid`, or None."""
        return next(iter(self.status.current_owners), None)

    @property
    def needs_preemption(self) -> bool:
        """Never, with Koordinator itself. Another interpreter's reservations may override this."""
        return False

    @property
    def preempted_pods(self) -> tuple[Reference, ...]:
        """The pods that were preempted for it. With Koordinator itself there are none."""
        return ()

    @property
    def gpus(self) -> int:
        """How many GPUs it asks for."""
        return self.spec.template.gpus

    @property
    def expiry(self) -> datetime | None:
        """When it expires: the earlier of `ttl` and `expires`. A TTL of zero turns both off."""
        ttl = parse_duration(self.spec.ttl)
        created = self.metadata.creation_timestamp
        if ttl is not None and not ttl:
            return None
        ends = (self.spec.expires, created + ttl if ttl and created else None)
        return min(filter(None, ends), default=None)


class MigrationSpec(Record, frozen=True):
    pod_ref: Reference = Reference()
    mode: str = ""
    paused: bool = False


class MigrationStatus(Record, frozen=True):
    phase: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    node_name: str = ""
    pod_ref: Reference | None = None
    conditions: tuple[Condition, ...] = ()


class PodMigrationJob(Resource, frozen=True):
    spec: MigrationSpec = MigrationSpec()
    status: MigrationStatus = MigrationStatus()

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed", "Aborted")

    def moves(self, pod: Pod) -> bool:
        # By name, as Koordinator does: it overwrites the UID with that of whichever pod it finds.
        target = self.spec.pod_ref
        return not self.finished and (target.namespace, target.name) == (pod.namespace, pod.name)
