"""Migration by Koordinator: a PodMigrationJob for each pod. opskit then evicts none of them."""

import contextlib
import dataclasses

from opskit.errors import Conflict
from opskit.model.decoding import Json
from opskit.model.holds import PodMigrationJob
from opskit.model.journal import State
from opskit.model.kinds import MIGRATION_JOBS, PODS
from opskit.model.pod import Pod
from opskit.remediation.engine.context import Context, Stop, Task
from opskit.remediation.routes.holds import ACTION, name_for, still_here
from opskit.remediation.steps.health import wait_for
from opskit.reservations.building import reservation_options
from opskit.reservations.tables import explain_job
from opskit.support.text import count, some


def _jobs(context: Context) -> list[PodMigrationJob]:
    ours = dataclasses.replace(MIGRATION_JOBS, label=f"{ACTION}={context.journal.id}")
    return context.api.all(ours)


def _manifest(context: Context, pod: Pod) -> Json:
    name = name_for(context, pod.uid)
    metadata = {"name": name, "labels": {ACTION: context.journal.id}}
    job: Json = {"metadata": metadata, "spec": {"ttl": f"{context.timeouts.hold:.0f}s"}}
    # With no template of ours, Koordinator would copy the pod's env values into its own.
    given = {"spec": {"reservationOptions": {"template": {"metadata": {"name": name}}}}}
    options = reservation_options(given, context.api.get_json(PODS, pod.name, pod.namespace))
    target = {"namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
    job["spec"] |= {"mode": "ReservationFirst", "podRef": target, "reservationOptions": options}
    return job


def _hand_over(context: Context) -> str:
    context.before_harm()
    for fate in still_here(context):
        if not fate.pod.terminating:
            manifest = _manifest(context, fate.pod)
            context.owned.fence()
            with contextlib.suppress(Conflict):
                context.api.create(MIGRATION_JOBS, manifest)
    return count(len(_jobs(context)), "PodMigrationJob")


def _follow(context: Context) -> str:
    def obstacle() -> str:
        context.before_harm()
        jobs = _jobs(context)
        for job in jobs:
            if job.finished and job.status.phase != "Succeeded":
                raise Stop(State.FAILED, f"Koordinator gave up on {job.name}. {explain_job(job)}")
        waits = [explain_job(job) or "Koordinator is at work." for job in jobs if not job.finished]
        # Koordinator counts a replacement that has vanished as Ready.
        for new in (job.status.pod_ref for job in jobs if job.finished and job.status.pod_ref):
            pod = context.api.get(PODS, new.name, new.namespace)
            waits += [] if pod and pod.ready else [f"{new.name} is not Ready."]
        stayed = [f"{fate.pod.key} is still here." for fate in still_here(context)]
        return " ".join(dict.fromkeys(waits or stayed))

    seconds = context.options.drain_timeout or context.timeouts.drain
    if why := wait_for(context, seconds, obstacle):
        moved = len(context.journal.moving) - len(still_here(context))
        message = f"Koordinator has moved {count(moved, 'pod')} and not finished. {why}"
        raise Stop(State.BLOCKED, message, keep_cordon=moved > 0)
    jobs = _jobs(context)
    nodes = some(sorted({job.status.node_name for job in jobs}))
    return f"Moved {count(len(jobs), 'pod')} to {nodes}" if jobs else "No pod had to move"


def _withdraw(context: Context) -> str:
    """Koordinator deletes a job's Reservation with it."""
    unfinished = [job for job in _jobs(context) if job.status.phase != "Succeeded"]
    for job in unfinished:
        context.owned.fence()
        context.api.delete(MIGRATION_JOBS, job)
    return f"Deleted {count(len(unfinished), 'job')}" if unfinished else "None was left"


HAND_OVER = Task("hand-over", "Create a PodMigrationJob for each pod", _hand_over)
FOLLOW = Task("move", "Follow Koordinator until the replacements are Ready", _follow)
WITHDRAW = Task("withdraw", "Delete the jobs that did not succeed", _withdraw, cleanup=True)
