"""Where a Reservation stands. Each test is false for no Reservation at all."""

from opskit.model.base import Condition, Reference
from opskit.model.holds import Reservation


def find_condition(
    reservation: Reservation | None, type_: str, reason: str = ""
) -> Condition | None:
    """The first of this type, and of this reason if one is given, whatever its status."""
    conditions = reservation.conditions if reservation else ()
    return next((c for c in conditions if c.type == type_ and reason in ("", c.reason)), None)


def unschedulable_condition(reservation: Reservation | None) -> Condition | None:
    return find_condition(reservation, "Scheduled", "Unschedulable")


def is_pending(reservation: Reservation | None) -> bool:
    return reservation is not None and reservation.phase in ("", "Pending")


def is_scheduled(reservation: Reservation | None) -> bool:
    """It was once given a node. That stays true after it is used or expires."""
    placed = find_condition(reservation, "Scheduled", "Scheduled")
    return bool(reservation and reservation.node_name and placed and placed.status == "True")


def is_available(reservation: Reservation | None) -> bool:
    """It holds capacity now. This is the test to make before an eviction."""
    return bool(reservation and reservation.node_name and reservation.phase == "Available")


def is_succeeded(reservation: Reservation | None) -> bool:
    return reservation is not None and reservation.phase == "Succeeded"


def is_failed(reservation: Reservation | None) -> bool:
    return reservation is not None and reservation.phase == "Failed"


def is_expired(reservation: Reservation | None) -> bool:
    return is_failed(reservation) and find_condition(reservation, "Ready", "Expired") is not None


def name_of(reference: Reference) -> tuple[str, str]:
    """(namespace, name). A Reservation is cluster-scoped, so only the name finds it."""
    return reference.namespace, reference.name
