"""Where a Reservation stands. Each test is false for no Reservation at all."""

from opskit.model.base import Condition, Reference
from opskit.model.holds import Reservation


def find_condition(
    reservation: Reservation | None, type_: str, reason: str = ""
) -> Condition | None:
    """Find one of a Reservation's conditions, whatever its status.

    Args:
        reservation: A Reservation, or None.
        type_: "Scheduled" or "Ready".
        reason: The reason that it must have. By default any will do.

    Returns:
        The first that matches, or None.
    """
    conditions = reservation.conditions if reservation else ()
    return next((c for c in conditions if c.type == type_ and reason in ("", c.reason)), None)


def unschedulable_condition(reservation: Reservation | None) -> Condition | None:
    """Find the condition in which the scheduler says that no node fits.

    Args:
        reservation: A Reservation, or None.

    Returns:
        The condition, whose `message` has the scheduler's reasons, or None.
    """
    return find_condition(reservation, "Scheduled", "Unschedulable")


def is_pending(reservation: Reservation | None) -> bool:
    """Say whether a Reservation still waits for a node.

    Args:
        reservation: A Reservation, or None.

    Returns:
        True if its phase is Pending, or it has none yet.
    """
    return reservation is not None and reservation.phase in ("", "Pending")


def is_scheduled(reservation: Reservation | None) -> bool:
    """Say whether a Reservation was ever given a node.

    Args:
        reservation: A Reservation, or None.

    Returns:
        True if it was, even after it has been used or has expired.
    """
    placed = find_condition(reservation, "Scheduled", "Scheduled")
    return bool(reservation and reservation.node_name and placed and placed.status == "True")


def is_available(reservation: Reservation | None) -> bool:
    """Say whether a Reservation holds capacity now. Ask this before an eviction.

    Args:
        reservation: A Reservation, or None.

    Returns:
        True if it has a node, and its phase is Available.
    """
    return bool(reservation and reservation.node_name and reservation.phase == "Available")


def is_succeeded(reservation: Reservation | None) -> bool:
    """Say whether a pod has used a Reservation up.

    Args:
        reservation: A Reservation, or None.

    Returns:
        True if its phase is Succeeded.
    """
    return reservation is not None and reservation.phase == "Succeeded"


def is_failed(reservation: Reservation | None) -> bool:
    """Say whether a Reservation has failed, as an expired one has.

    Args:
        reservation: A Reservation, or None.

    Returns:
        True if its phase is Failed.
    """
    return reservation is not None and reservation.phase == "Failed"


def is_expired(reservation: Reservation | None) -> bool:
    """Say whether a Reservation ran out of time, or lost its node.

    Args:
        reservation: A Reservation, or None.

    Returns:
        True if it has failed for the reason Expired.
    """
    return is_failed(reservation) and find_condition(reservation, "Ready", "Expired") is not None


def name_of(reference: Reference) -> tuple[str, str]:
    """Read the namespace and the name from a reference.

    Args:
        reference: A reference to a Reservation, or any other, such as a `bound_pod`.

    Returns:
        The namespace and the name. A Reservation is cluster-scoped, so the name alone finds it.
    """
    return reference.namespace, reference.name
