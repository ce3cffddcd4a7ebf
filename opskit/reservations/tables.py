"""Reservations and PodMigrationJobs as tables that say why one is stuck."""

from datetime import datetime

import pandas as pd

from opskit.cluster.base import Cluster
from opskit.model.holds import PodMigrationJob, Reservation
from opskit.model.kinds import MIGRATION_JOBS, RESERVATIONS
from opskit.reservations import predicates
from opskit.support.frames import frame

_ARBITRATED = "descheduler.koordinator.sh/passed-arbitration"
_WAITS = {
    "Evicting": "The pod is being evicted; a PodDisruptionBudget may be refusing.",
    "WaitForPodBindReservation": "The pod has left, and no replacement has taken the hold.",
    "WaitForBoundPodReady": "The replacement has the hold, and is not Ready yet.",
}


def holds(cluster: Cluster) -> pd.DataFrame:
    """List Koordinator's Reservations, and say why any of them is stuck.

    Args:
        cluster: A live cluster or a recording.

    Returns:
        A row for each Reservation, by name.

        - `reservation`, `uid`, `phase`: Which it is, and where it stands.
        - `node`, `gpus`: Where it holds room, and for how many GPUs.
        - `for`: Who may use it.
        - `made_for`, `used_by`: The pod that it was modelled on, and the one that has taken it.
        - `why`: Why it waits or has failed. Otherwise this is empty.
        - `expires`: When its time is up.

    Raises:
        Unavailable: The cluster has no Koordinator, or Reservations cannot be read.

    Example:
        >>> table = opskit.reservations.holds(cluster).set_index("reservation")
        >>> print(table.why["batch-inference"])
        No node fits: ...
    """
    rows = (
        {
            "reservation": each.name,
            "phase": each.phase or "Pending",
            "node": each.node_name,
            "gpus": each.gpus,
            "for": ", ".join(_owners(each)),
            "used_by": each.bound_pod.name if each.bound_pod else "",
            "why": explain_hold(each, cluster.now()),
            "expires": each.expiry,
            "uid": each.uid or each.name,
            "made_for": each.spec.template.name,
        }
        for each in sorted(cluster.require(RESERVATIONS).all(), key=lambda each: each.name)
    )
    return frame(
        rows, "reservation phase node gpus for used_by why expires uid made_for", times="expires"
    )


def _owners(reservation: Reservation) -> list[str]:
    named = (owner.controller or owner.object for owner in reservation.owners)
    return [f"{r.kind} {r.namespace}/{r.name}" if r else "pods by label" for r in named]


def explain_hold(hold: Reservation, now: datetime) -> str:
    if predicates.is_expired(hold):
        return "It expired, or its node was deleted, before a pod used it."
    if predicates.is_failed(hold):
        return " ".join(
            ["It failed.", *(c.message for c in hold.conditions if c.status == "False")]
        )
    if hold.phase == "Waiting":
        return "It has a node, whose resources are not free yet."
    if not predicates.is_pending(hold):
        return ""
    overdue = " It is past its TTL and can still take capacity: delete it."
    overdue = overdue if hold.expiry and hold.expiry < now else ""
    if refusal := predicates.unschedulable_condition(hold):
        return f"No node fits: {refusal.message.rstrip('.')}.{overdue}"
    scheduler = hold.spec.template.spec.scheduler_name or "default-scheduler"
    return f"No scheduler has answered. Is {scheduler} running, and Koordinator's?{overdue}"


def migration_jobs(cluster: Cluster) -> pd.DataFrame:
    """List Koordinator's PodMigrationJobs, and say why any of them is stuck.

    Args:
        cluster: A live cluster or a recording.

    Returns:
        A row for each `job`, with its `uid` and `phase`. `pod` is the pod that it moves, `to` the
        node that was found for it, and `new_pod` the pod that took its place. `why` says what it
        waits for, or why it failed.

    Raises:
        Unavailable: The cluster has no Koordinator, or the jobs cannot be read.
    """
    rows = (
        {
            "job": job.name,
            "pod": f"{job.spec.pod_ref.namespace}/{job.spec.pod_ref.name}",
            "phase": job.status.phase or "Pending",
            "to": job.status.node_name,
            "why": explain_job(job),
            "uid": job.uid or job.name,
            "new_pod": job.status.pod_ref.name if job.status.pod_ref else "",
        }
        for job in sorted(cluster.require(MIGRATION_JOBS).all(), key=lambda job: job.name)
    )
    return frame(rows, "job pod phase to why uid new_pod")


def explain_job(job: PodMigrationJob) -> str:
    status = job.status
    if job.finished:
        failure = ": ".join(filter(None, (status.reason or status.phase, status.message)))
        return "" if status.phase == "Succeeded" else failure
    if job.spec.paused:
        return "It is paused."
    if status.phase in ("", "Pending") and _ARBITRATED not in job.annotations:
        return "It has not passed arbitration: a limit is reached, or koord-descheduler is down."
    waiting = [condition for condition in status.conditions if condition.status == "False"]
    return " ".join(_WAITS.get(c.reason, f"{c.reason}: {c.message}") for c in waiting[-1:])
