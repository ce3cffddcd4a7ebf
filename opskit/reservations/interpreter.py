"""Creating, reading and deleting holds, behind a protocol that another scheduler can implement."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

from opskit.cluster.base import Cluster
from opskit.cluster.live import live
from opskit.errors import Conflict, InvalidInput, NotFound
from opskit.model.base import Reference
from opskit.model.holds import Reservation
from opskit.model.kinds import RESERVATIONS
from opskit.reservations.manifests import CREATED_BY


class Preemption(Protocol):
    def preempt(self, job: Mapping[str, Any], reservation: Reservation) -> bool:
        """Make room for the reservation. True once that is complete."""


@runtime_checkable
class Interpreter(Protocol):
    @property
    def reservation_type(self) -> type[Reservation]: ...

    @property
    def preemption(self) -> Preemption | None: ...

    def create(self, job: Mapping[str, Any]) -> Reservation:
        """From the job's `spec.reservationOptions`. Repeating it returns the same one."""

    def get(self, reference: Reference | str) -> Reservation: ...

    def delete(self, reference: Reference | str | None) -> None: ...


class Koordinator:
    reservation_type = Reservation
    preemption = None

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def create(self, job: Mapping[str, Any]) -> Reservation:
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
        if found.labels.get(CREATED_BY) != meta.get("labels", {}).get(CREATED_BY):
            raise Conflict(f"Someone else's Reservation is named {found.name}. Use another name.")
        return found

    def get(self, reference: Reference | str) -> Reservation:
        name = reference if isinstance(reference, str) else reference.name
        if found := self._cluster.fetch(RESERVATIONS, name):
            return found
        raise NotFound(f"There is no Reservation {name!r}. It may have been cleaned up.")

    def delete(self, reference: Reference | str | None) -> None:
        """Raises `NotFound` if it is gone, and `Conflict` if its name now has another UID."""
        if reference is None:
            return
        found = self.get(reference)
        if not isinstance(reference, str) and reference.uid not in ("", found.uid):
            raise Conflict(f"{found.name} is now another Reservation. Look again.")
        live(self._cluster).api.delete(RESERVATIONS, found)
