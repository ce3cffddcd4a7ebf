"""koord-descheduler's migration controller, in ReservationFirst mode."""

from opskit.model.decoding import Json
from opskit.model.holds import PodMigrationJob
from opskit.model.kinds import MIGRATION_JOBS, PODS, RESERVATIONS
from opskit.model.pod import Pod
from opskit.reservations import is_available, reservation_options, unschedulable_condition
from opskit.sandbox.manifests import condition
from opskit.sandbox.simulated import arbitrator
from opskit.sandbox.simulated.loop import Loop, next_pass_on_error


class Descheduler:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._api = loop.api
        self._holds: dict[str, str] = {}
        self._moving: dict[str, Pod] = {}

    def __call__(self) -> None:
        jobs = self._loop.all(MIGRATION_JOBS)
        for uid in self._holds.keys() - {job.uid for job in jobs}:
            self._loop.admin.delete("Reservation", self._holds[uid])
            del self._holds[uid]
        unfinished = {job.uid for job in jobs if not job.finished}
        self._moving = {uid: pod for uid, pod in self._moving.items() if uid in unfinished}
        for job in sorted(jobs, key=lambda job: job.name):
            if not (job.finished or job.spec.paused):
                with next_pass_on_error():
                    self._reconcile(job)

    def _reconcile(self, job: PodMigrationJob) -> None:
        status = self._advance(job) if job.uid in self._holds else self._arbitrate(job)
        if status:
            self._api.patch(MIGRATION_JOBS, job, {"status": status}, "status", guarded=False)

    def _arbitrate(self, job: PodMigrationJob) -> Json | None:
        admin = self._loop.admin
        target = job.spec.pod_ref
        pod = self._api.get(PODS, target.name, target.namespace)
        if pod is None:
            return {"phase": "Failed", "reason": "MissingPod"}
        if arbitrator.is_barred(admin, pod):
            return {"phase": "Failed", "reason": "ForbiddenMigratePod", "message": "Not allowed"}
        if arbitrator.must_wait(admin, pod, self._moving.values()):
            return None
        passed = {"metadata": {"annotations": {arbitrator.PASSED: "true"}}}
        whole = admin.patch("PodMigrationJob", job.name, passed)
        options = reservation_options(whole, self._api.get_json(PODS, pod.name, pod.namespace))
        self._holds[job.uid] = self._api.create(RESERVATIONS, options["template"]).name
        self._moving[job.uid] = pod
        return {"phase": "Running"}

    def _advance(self, job: PodMigrationJob) -> Json | None:
        hold = self._loop.get(RESERVATIONS, self._holds[job.uid])
        pod = self._loop.get(PODS, f"{job.spec.pod_ref.namespace}/{job.spec.pod_ref.name}")
        if (refusal := unschedulable_condition(hold)) and not job.status.conditions:
            said = condition("ReservationScheduled", "False", "Unschedulable", refusal.message)
            return {"phase": "Running", "conditions": [said]}
        if hold is None or not hold.node_name:
            return None
        if pod and not pod.terminating and (is_available(hold) or hold.bound_pod):
            self._api.evict(pod)
            return {"conditions": [condition("Eviction", "False", "Evicting")]}
        user = hold.bound_pod
        new = self._loop.get(PODS, f"{user.namespace}/{user.name}") if user else None
        if new and new.ready and not pod:
            evicted = condition("Eviction", "True", "EvictComplete")
            done = {"phase": "Succeeded", "nodeName": hold.node_name, "podRef": user}
            return done | {"conditions": [evicted]}
        return None
