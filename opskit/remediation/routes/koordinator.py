"""Migration by Koordinator: a PodMigrationJob for each pod. opskit then evicts none of them."""

import contextlib
import dataclasses
from collections.abc import Iterator

from opskit.errors import Conflict
from opskit.model.base import find_condition
from opskit.model.decoding import Json
from opskit.model.holds import PodMigrationJob
from opskit.model.journal import State
from opskit.model.kinds import MIGRATION_JOBS, PODS
from opskit.model.pod import Pod
from opskit.remediation.engine import evictions
from opskit.remediation.engine.blocker import Blocker, Code
from opskit.remediation.engine.draft import Draft, PodFate, Remark, needs
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import Done, Route, Step, Stop, Wait
from opskit.remediation.routes import movable
from opskit.reservations.manifests import reservation_options
from opskit.reservations.tables import explain_job
from opskit.support.text import count, duration_text, name_list

_EXEMPT = "descheduler.alpha.kubernetes.io/evict"
_SYSTEM_CRITICAL = 2_000_000_000


def _fates(draft: Draft) -> list[PodFate]:
    fates = movable.move_or_stay(draft)
    namespaces = {fate.pod.namespace for fate in fates if fate.moves}
    neighbours = [pod for namespace in namespaces for pod in draft.api.all(PODS, namespace)]

    def revised(fate: PodFate) -> PodFate:
        pod = fate.pod
        why = _likely_refusal(pod, neighbours) if fate.moves else ""
        if not why:
            return fate
        message = f"By default Koordinator refuses {pod.key}: {why}. The holds route can move it."
        refusal = Blocker(Code.LIKELY_FAILURE, message, pod.key)
        return dataclasses.replace(fate, objections=(*fate.objections, refusal))

    return [revised(fate) for fate in fates]


def _likely_refusal(pod: Pod, neighbours: list[Pod]) -> str:
    """Its arbitrator's defaults, which a site may have changed."""
    if _EXEMPT in pod.annotations:
        return ""
    if any(volume.empty_dir for volume in pod.spec.volumes):
        return "it has an emptyDir"
    if any(volume.host_path for volume in pod.spec.volumes):
        return "it has a hostPath"
    if pod.spec.priority >= _SYSTEM_CRITICAL:
        return "it is system-critical"
    if pod.controller and pod.controller.kind == "Job":
        return "a Job has no replica count"
    siblings = [p for p in neighbours if p.controller == pod.controller and not p.finished]
    return "its workload has one replica" if len(siblings) <= 1 else ""


def _check(draft: Draft) -> Iterator[Remark]:
    yield from movable.about_moving(draft)
    yield from needs("get list create delete", MIGRATION_JOBS)
    yield from needs("get", PODS)


def _jobs(run: Run) -> list[PodMigrationJob]:
    ours = dataclasses.replace(MIGRATION_JOBS, label=f"{movable.ACTION}={run.journal.id}")
    return run.api.all(ours)


def _create(run: Run, pod: Pod) -> None:
    if not (manifest := movable.manifest_of(run, pod)):
        return
    name = movable.name_for(run, pod)
    # With no template of ours, Koordinator would copy the pod's env values into its own.
    given = {"spec": {"reservationOptions": {"template": {"metadata": {"name": name}}}}}
    spec: Json = {
        "ttl": f"{run.timeouts.hold:.0f}s",
        "mode": "ReservationFirst",
        "podRef": {"namespace": pod.namespace, "name": pod.name, "uid": pod.uid},
        "reservationOptions": reservation_options(given, manifest),
    }
    metadata = {"name": name, "labels": {movable.ACTION: run.journal.id}}
    with contextlib.suppress(Conflict):  # Our own, whose reply was lost.
        run.create(MIGRATION_JOBS, {"metadata": metadata, "spec": spec})


def _hand_over(run: Run) -> Done:
    run.before_harm()
    pods = [fate.pod for fate in movable.still_here(run) if not fate.pod.terminating]
    evictions.intend(run, pods)
    for pod in pods:
        _create(run, pod)
    return Done(count(len(_jobs(run)), "PodMigrationJob"))


def _follow(run: Run) -> Done | Wait:
    run.before_harm()
    jobs = _jobs(run)
    here = movable.still_here(run)
    failed = [job for job in jobs if job.finished and job.status.phase != "Succeeded"]
    # One refusal ends nothing while another pod is on its way.
    waits = [explain_job(job) or "Koordinator is at work." for job in jobs if not job.finished]
    if failed and not waits:
        reasons = (f"Koordinator gave up on {job.name}. {explain_job(job)}" for job in failed)
        raise Stop(name_list(reasons, 2))
    waits = waits or _unready_replacements(run, jobs)
    waits = waits or [f"{fate.pod.key} is still here." for fate in here]
    if not waits:
        nodes = name_list(sorted({job.status.node_name for job in jobs}))
        return Done(f"Moved {count(len(jobs), 'pod')} to {nodes}" if jobs else "No pod had to move")
    why = " ".join(dict.fromkeys(waits))
    moved = len(run.journal.moving) - len(here)
    seconds = run.options.drain_timeout or run.timeouts.drain
    message = (
        f"Koordinator has moved {count(moved, 'pod')}, and none for {duration_text(seconds)}. {why}"
    )
    late = Stop(message, State.BLOCKED, keep_cordon=moved > 0)
    # It paces itself: a small workload loses one pod in five minutes.
    progress = moved + sum(job.finished for job in jobs)
    return Wait(f"Waiting: {why}", seconds, expired=late, progress=progress)


def _unready_replacements(run: Run, jobs: list[PodMigrationJob]) -> list[str]:
    """Koordinator counts a replacement that has vanished as Ready."""
    new = filter(None, (job.status.pod_ref for job in jobs))
    found = ((each.name, run.api.get(PODS, each.name, each.namespace)) for each in new)
    return [f"{name} is not Ready." for name, pod in found if not (pod and pod.ready)]


def _withdraw(run: Run) -> Done:
    """Koordinator deletes a job's Reservation with it, so one that has evicted its pod is kept."""
    here = {pod.uid for pod in run.api.pods_on(run.target.name) if not pod.terminating}
    deleted = 0
    for job in _jobs(run):
        has_left = job.spec.pod_ref.uid not in here
        evicting = find_condition(job.status.conditions, "Eviction") is not None
        if has_left and evicting and not job.finished:
            run.remark(
                f"PodMigrationJob {job.name} is kept, so that the replacement gets its hold."
            )
        elif job.status.phase != "Succeeded":
            run.api.delete(MIGRATION_JOBS, job)
            deleted += 1
    return Done(f"Deleted {count(deleted, 'job')}" if deleted else "None had to be")


ROUTE = Route(
    "koordinator",
    "Koordinator's descheduler reserves and evicts, and opskit follows",
    (
        Step(
            "hand-over",
            "Create a PodMigrationJob for each pod",
            _hand_over,
            check=_check,
            undo=Step("withdraw", "Delete the jobs that have evicted nothing", _withdraw),
            fates=_fates,
            reserves=True,
        ),
        Step("move", "Follow Koordinator until the replacements are Ready", _follow, proves=True),
    ),
)
