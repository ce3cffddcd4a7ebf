"""Koordinator's Reservations, which hold capacity for a pod, and its PodMigrationJobs."""

from opskit.model.holds import Reservation
from opskit.reservations.interpreter import Interpreter, Koordinator, Preemption
from opskit.reservations.manifests import (
    DEFAULT_CREATOR,
    LABEL_CREATED_BY,
    from_manifest,
    owners_for,
    reservation_options,
)
from opskit.reservations.predicates import (
    find_condition,
    is_available,
    is_expired,
    is_failed,
    is_pending,
    is_scheduled,
    is_succeeded,
    name_of,
    unschedulable_condition,
)
from opskit.reservations.tables import holds, migration_jobs

__all__ = [
    "DEFAULT_CREATOR",
    "LABEL_CREATED_BY",
    "Interpreter",
    "Koordinator",
    "Preemption",
    "Reservation",
    "find_condition",
    "from_manifest",
    "holds",
    "is_available",
    "is_expired",
    "is_failed",
    "is_pending",
    "is_scheduled",
    "is_succeeded",
    "migration_jobs",
    "name_of",
    "owners_for",
    "reservation_options",
    "unschedulable_condition",
]
