"""Creating, reading and deleting holds, behind a protocol that another scheduler can implement."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import msgspec

from opskit.cluster.base import Cluster
from opskit.cluster.live import live
from opskit.errors import Conflict, InvalidInput, NotFound
from opskit.model.base import Reference
from opskit.model.holds import Reservation
from opskit.model.kinds import RESERVATIONS
from opskit.reservations.manifests import LABEL_CREATED_BY, safe_to_show


class Preemption(Protocol):
    """How a scheduler makes room for a Reservation. Koordinator itself has no such way."""

    def preempt(self, job: Mapping[str, Any], reservation: Reservation) -> bool:
        """Make room for a Reservation.

        Args:
            job: The manifest of the PodMigrationJob that needs it.
            reservation: The Reservation that does not fit.

        Returns:
            True once the room has been made.
        """


@runtime_checkable
class Interpreter(Protocol):
    """The calls that manage a scheduler's Reservations. `Koordinator` is the built-in one."""

    @property
    def reservation_type(self) -> type[Reservation]:
        """The class of the records that it returns."""

    @property
    def preemption(self) -> Preemption | None:
        """How it makes room for a Reservation, or None if it cannot."""

    def create(self, job: Mapping[str, Any]) -> Reservation:
        """Create the Reservation for a job. Repeating the call returns the same one.

        Args:
            job: A PodMigrationJob's manifest, with `spec.reservationOptions`.

        Returns:
            The Reservation.
        """

    def get(self, reference: Reference | str) -> Reservation:
        """Fetch a Reservation.

        Args:
            reference: Its name, or a reference to it.

        Returns:
            The Reservation.
        """

    def delete(self, reference: Reference | str | None) -> None:
        """Delete a Reservation.

        Args:
            reference: Its name, or a reference to it. With None, nothing happens.
        """


class Koordinator:
    """Creates, reads and deletes Koordinator's Reservations. It takes no lock and checks no guard.

    Args:
        cluster: A live cluster, or a recording if you only read.

    Attributes:
        reservation_type: The class `Reservation`.
        preemption: None, since Koordinator does not preempt for a migration.
    """

    reservation_type = Reservation
    preemption = None

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def create(self, job: Mapping[str, Any]) -> Reservation:
        """Create the Reservation for a job. Repeating the call returns the same one.

        Args:
            job: A PodMigrationJob's manifest, whose `spec.reservationOptions` came from
                `reservation_options`. The job itself is not created.

        Returns:
            The Reservation. A new one has not been scheduled yet.

        Raises:
            InvalidInput: The options have no template, no name or no owner.
            Conflict: Another creator's Reservation has that name.
            ReadOnly: The connection may not write.
        """
        template = (job.get("spec", {}).get("reservationOptions") or {}).get("template")
        if not template:
            raise InvalidInput("invalid reservationOptions. Build them with `reservation_options`.")
        meta = template.get("metadata", {})
        spec = template.get("spec", {})
        if not (meta.get("name") and spec.get("owners")):
            raise InvalidInput("A Reservation needs a name and an owner, which a bare pod lacks.")
        try:
            return live(self._cluster).api.create(RESERVATIONS, {"metadata": meta, "spec": spec})
        except Conflict:
            found = self.get(meta["name"])
        if found.labels.get(LABEL_CREATED_BY) != meta.get("labels", {}).get(LABEL_CREATED_BY):
            raise Conflict(f"Someone else's Reservation is named {found.name}. Use another name.")
        return found

    def get(self, reference: Reference | str) -> Reservation:
        """Fetch a Reservation.

        Args:
            reference: Its name, or a reference to it.

        Returns:
            The Reservation.

        Raises:
            NotFound: There is none of that name.
            Unavailable: The cluster has no Koordinator, or Reservations cannot be read.
        """
        name = reference if isinstance(reference, str) else reference.name
        if found := self._cluster.fetch(RESERVATIONS, name):
            return found
        raise NotFound(f"There is no Reservation {name!r}. It may have been cleaned up.")

    def manifest(self, reference: Reference | str) -> dict[str, Any]:
        """Fetch a Reservation as the server holds it, with the fields that the record lacks.

        What may hold a secret is left out: such annotations, the containers' env, commands and
        probes, and volumes other than claims. A recording has only the record's fields.

        Args:
            reference: Its name, or a reference to it.

        Returns:
            The manifest, as a dict.

        Raises:
            NotFound: There is none of that name.
            Unavailable: The cluster has no Koordinator, or Reservations cannot be read.
        """
        found = self.get(reference)
        if self._cluster.live:
            stored = live(self._cluster).api.get_json(RESERVATIONS, found.name)
        else:
            typed = {"apiVersion": RESERVATIONS.api_version(), "kind": RESERVATIONS.name}
            stored = typed | msgspec.json.decode(msgspec.json.encode(found))
        return safe_to_show(stored)

    def delete(self, reference: Reference | str | None) -> None:
        """Delete a Reservation, which frees the capacity that it holds.

        Args:
            reference: Its name, or a reference to it. With None, nothing happens.

        Raises:
            NotFound: It is gone.
            Conflict: The reference has a UID, and its name is now another Reservation's.
            ReadOnly: The connection may not write.
        """
        if reference is None:
            return
        found = self.get(reference)
        if not isinstance(reference, str) and reference.uid not in ("", found.uid):
            raise Conflict(f"{found.name} is now another Reservation. Look again.")
        live(self._cluster).api.delete(RESERVATIONS, found)
