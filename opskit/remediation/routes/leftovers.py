"""What an action has set going, found by its id alone, for when its journal cannot be read."""

import dataclasses

from opskit.cluster.live import LiveCluster
from opskit.model.kinds import BATCH_JOBS, JANITOR_REQUESTS, MIGRATION_JOBS, RESERVATIONS
from opskit.remediation.routes.movable import ACTION
from opskit.remediation.steps.burn_in import job_names
from opskit.remediation.steps.jobs import has_ended


def disarm(cluster: LiveCluster, id: str) -> list[str]:
    """Delete what freeing the lock would set off, and name the rest with how to stop it."""
    api = cluster.api
    namespace = cluster.lock_namespace
    found = []
    for kind in filter(api.serves, JANITOR_REQUESTS):
        if (request := api.get(kind, id)) and not request.status.completion_time:
            api.delete(kind, request)
            begun = ", but the janitor had begun it" if request.status.start_time else ""
            found.append(f"{kind.name}/{id} is deleted{begun}.")
    if (job := api.get(BATCH_JOBS, id, namespace)) and not has_ended(job):
        found.append(f"Its reset goes on. `kubectl delete -n {namespace} job {id}` stops that.")
    for name in job_names(id):
        if (job := api.get(BATCH_JOBS, name, namespace)) and not has_ended(job):
            api.delete(BATCH_JOBS, job)
            found.append(f"Its burn-in, Job/{name}, is deleted.")
    ours = f"{ACTION}={id}"
    for moving in filter(api.serves, (MIGRATION_JOBS, RESERVATIONS)):
        if api.all(dataclasses.replace(moving, label=ours)):
            plural = moving.plural
            found.append(f"It has {plural}. `kubectl delete {plural} -l {ours}` removes them.")
    return found
