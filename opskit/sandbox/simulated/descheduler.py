"""koord-descheduler's migration controller, in ReservationFirst mode."""

from opskit.model.decoding import Json
from opskit.model.holds import PodMigrationJob
from opskit.model.kinds import MIGRATION_JOBS, PODS, RESERVATIONS
from opskit.reservations import is_available, reservation_options, unschedulable_condition
from opskit.sandbox.manifests import condition
from opskit.sandbox.simulated.loop import Loop, next_pass_on_error


class Descheduler:
    def __init__(self, loop: Loop) -> None:
        self._loop, self._api = loop, loop.api
        self._holds: dict[str, str] = {}

    def __call__(self) -> None:
        jobs = self._loop.all(MIGRATION_JOBS)
        for uid in self._holds.keys() - {job.uid for job in jobs}:
            self._loop.admin.delete("Reservation", self._holds[uid])
            del self._holds[uid]
        for job in jobs:
            with next_pass_on_error():
                if not (job.finished or job.spec.paused) and (status := self._advance(job)):
                    self._api.patch(MIGRATION_JOBS, job, {"status": status}, "status")

    def _advance(self, job: PodMigrationJob) -> Json | None:
        admin, key = self._loop.admin, f"{job.spec.pod_ref.namespace}/{job.spec.pod_ref.name}"
        if job.uid not in self._holds:
            manifest, whole = admin.get("Pod", key), admin.get("PodMigrationJob", job.name)
            if not (manifest and whole):
                return {"phase": "Failed", "reason": "MissingPod"}
            made = self._api.create(RESERVATIONS, reservation_options(whole, manifest)["template"])
            self._holds[job.uid] = made.name
            return {"phase": "Running"}
        hold, pod = self._loop.get(RESERVATIONS, self._holds[job.uid]), self._loop.get(PODS, key)
        if (refusal := unschedulable_condition(hold)) and not job.status.conditions:
            said = condition("ReservationScheduled", "False", "Unschedulable", refusal.message)
            return {"phase": "Running", "conditions": [said]}
        if hold is None or not hold.node_name:
            return None
        if pod and (is_available(hold) or hold.bound_pod):
            self._api.evict(pod)
        elif (user := hold.bound_pod) and (
            new := self._loop.get(PODS, f"{user.namespace}/{user.name}")
        ):
            done = {"phase": "Succeeded", "nodeName": hold.node_name, "podRef": user}
            return done | {"conditions": []} if new.ready else None
        return None
