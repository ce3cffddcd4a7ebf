"""Joining runs to the workload objects that own them."""

from collections.abc import Hashable, Iterator
from datetime import datetime

from msgspec.structs import replace

from opskit.discovery.attempts import Owner, Sighting
from opskit.discovery.catalog import Catalog
from opskit.discovery.labels import JOBSET, RAY_CLUSTER, Frameworks, JobLabels, ray_job_name
from opskit.discovery.runs import Run
from opskit.model import kinds
from opskit.model.kinds import Kind
from opskit.model.pod import Pod
from opskit.model.workloads import LeaderWorkerSet, Outcome, RayJob, Workload, WorkloadState

FRAMEWORKS: dict[Kind[Workload], str] = {
    kinds.TRAIN_JOBS: "JobSet",
    kinds.JOB_SETS: "JobSet",
    kinds.PYTORCH_JOBS: "PyTorchJob",
    kinds.MPI_JOBS: "MPIJob",
    kinds.RAY_JOBS: "Ray",
    kinds.RAY_CLUSTERS: "Ray",
    kinds.LEADER_WORKER_SETS: "LeaderWorkerSet",
    kinds.VOLCANO_JOBS: "Volcano",
    kinds.BATCH_JOBS: "Job",
    kinds.DEPLOYMENTS: "Deployment",
    kinds.STATEFUL_SETS: "StatefulSet",
    kinds.KUEUE_WORKLOADS: "Kueue",
}
# The pod label that names an owner of each kind.
_NAMED_BY: dict[Kind[Workload], tuple[str, ...]] = {
    kinds.TRAIN_JOBS: (JOBSET,),
    kinds.JOB_SETS: (JOBSET,),
    kinds.RAY_CLUSTERS: (RAY_CLUSTER,),
    kinds.LEADER_WORKER_SETS: ("leaderworkerset.sigs.k8s.io/name",),
    kinds.VOLCANO_JOBS: ("volcano.sh/job-name",),
    kinds.BATCH_JOBS: ("batch.kubernetes.io/job-name", "job-name"),
}
_NAMING_LABELS = tuple({key for keys in _NAMED_BY.values() for key in keys})
_RAY_ORIGIN = "ray.io/originated-from-cr-name"
_RAY_ORIGIN_KIND = "ray.io/originated-from-crd"
_KUEUE = "kueue.x-k8s.io/"


def join_ray_jobs(catalog: Catalog, sightings: list[Sighting]) -> list[Sighting]:
    """KubeRay puts a RayJob's name on its submitter pod, and not on its head or workers."""
    in_ray = (each.pod for each in sightings if RAY_CLUSTER in each.pod.metadata.labels)
    clusters = {(pod.namespace, pod.labels[RAY_CLUSTER]) for pod in in_ray}
    if not clusters:
        return sightings
    submitted = {
        (pod.namespace, pod.labels.get(_RAY_ORIGIN))
        for pod in (each.pod for each in sightings)
        if pod.labels.get(_RAY_ORIGIN_KIND) == "RayJob"
    }
    jobs = {}
    for namespace, name in clusters:
        likely = ray_job_name(name)
        job = _ray_job_of(catalog, namespace, name) or (
            likely if (namespace, likely) in submitted else ""
        )
        jobs[namespace, name] = job
    names = {(namespace, job) for (namespace, _), job in jobs.items() if job}

    def joined(sighting: Sighting) -> Sighting:
        pod = sighting.pod
        labels = sighting.labels
        if RAY_CLUSTER in pod.labels and labels.framework == "Ray":
            job = jobs[pod.namespace, pod.labels[RAY_CLUSTER]] or labels.job
            return replace(sighting, labels=replace(labels, job=job))
        if (pod.namespace, labels.job) in names and labels.framework in ("Job", "Ray"):
            submitter = JobLabels("Ray", labels.job, role="submitter", rank_rule="none")
            return replace(sighting, labels=submitter)
        return sighting

    return list(map(joined, sightings))


def _ray_job_of(catalog: Catalog, namespace: str, name: str) -> str:
    if cluster := catalog.owner(kinds.RAY_CLUSTERS, namespace, name):
        labels = cluster.workload.labels
        is_job = labels.get(_RAY_ORIGIN_KIND, "RayJob") == "RayJob"
        return labels.get(_RAY_ORIGIN, "") if is_job else ""
    # The cluster of a RayJob that has ended, or has been retried, is deleted.
    job = catalog.owner(kinds.RAY_JOBS, namespace, ray_job_name(name))
    return job.workload.name if job and job.workload.name != name else ""


def find_owners(catalog: Catalog, run: Run) -> list[Owner]:
    """Outermost first. An object that is younger than the run's pods only shares their name."""
    pods = [each.pod for each in run.sightings]
    newest = max(filter(None, (pod.metadata.creation_timestamp for pod in pods)), default=None)
    unalike = {_marks(pod): pod for pod in pods}.values()
    wanted = dict.fromkeys(each for pod in unalike for each in _named_in(pod))
    if run.lead.framework != "Job" or not wanted:
        for kind, framework in FRAMEWORKS.items():
            if framework == run.lead.framework and kind not in _NAMED_BY:
                wanted[kind, run.lead.job, ""] = None
    owners = {}
    for kind, name, uid in wanted:
        if owner := catalog.owner(kind, run.namespace, name, uid, newest):
            owners[kind, name] = owner
    ordered = sorted(owners.values(), key=lambda owner: kinds.WORKLOADS.index(owner.kind))
    queued = any(key.startswith(_KUEUE) for pod in pods[:1] for key in pod.labels | pod.annotations)
    return _with_queue(catalog, ordered, queued)


def _marks(pod: Pod) -> Hashable:
    """All that `_named_in` goes by."""
    meta = pod.metadata
    return meta.owner_references, *map(meta.labels.get, _NAMING_LABELS)


def _named_in(pod: Pod) -> Iterator[tuple[Kind[Workload], str, str]]:
    controller = pod.controller
    for kind, keys in _NAMED_BY.items():
        if controller and (controller.group, controller.kind) == (kind.group, kind.name):
            yield kind, controller.name, controller.uid
        elif name := next(filter(None, map(pod.labels.get, keys)), ""):
            yield kind, name, ""


def _with_queue(catalog: Catalog, owners: list[Owner], queued: bool = False) -> list[Owner]:
    """Kueue's Workload is the only record that it was Kueue which stopped a job."""
    if not owners or owners[0].kind is kinds.KUEUE_WORKLOADS:
        return owners
    top = owners[0].workload
    if not (queued or f"{_KUEUE}queue-name" in top.labels):
        return owners
    return owners + catalog.owned_by(kinds.KUEUE_WORKLOADS, top.namespace, top.name)[:1]


def runs_without_pods(catalog: Catalog, known: Frameworks, owner: Owner) -> list[Run]:
    """One for the job, or for each group of a LeaderWorkerSet."""
    workload = owner.workload
    framework = FRAMEWORKS[owner.kind]
    owners = [owner]
    inner = None
    if owner.kind is kinds.TRAIN_JOBS:
        inner = catalog.owner(kinds.JOB_SETS, workload.namespace, workload.name)
    elif isinstance(workload, RayJob):
        inner = catalog.owner(
            kinds.RAY_CLUSTERS, workload.namespace, workload.status.ray_cluster_name
        )
    owners = _with_queue(catalog, [*owners, inner] if inner else owners)
    names = [workload.name]
    if isinstance(workload, LeaderWorkerSet):
        names = [f"{workload.name}-{group}" for group in range(workload.spec.replicas)]
    rule = known.rank_rule(framework)
    leads = (JobLabels(framework, name, workload.uid, rank_rule=rule) for name in names)
    return [Run(workload.namespace, lead, owners=owners) for lead in leads]


def read_owners(runs: list[Run]) -> None:
    """Give one job's runs their size, and the last of them its outcome."""
    for number, run in enumerate(runs):
        # A batch Job that retries one index starts a run of that one pod.
        if not (run.lead.framework == "Job" and number and run.lead.attempt):
            run.size = _size(run.owners)
    last = runs[-1]
    last.outcome = _outcome(last.owners, last.start)
    if last.lead.restarts is None:
        last.restarts = max((owner.workload.restarts for owner in last.owners), default=0)


def _size(owners: list[Owner]) -> int:
    by_kind: dict[Kind[Workload], int] = {}
    for owner in owners:
        by_kind[owner.kind] = by_kind.get(owner.kind, 0) + owner.workload.size
    return max(by_kind.values(), default=0)


def _outcome(owners: list[Owner], start: datetime | None) -> tuple[Owner, Outcome] | None:
    said = [(owner, owner.workload.outcome) for owner in owners if owner.workload.outcome]
    # A JobSet makes its Jobs again under their old names, and a resumed job may lag in saying so.
    said = [pair for pair in said if not (start and pair[1].since and pair[1].since < start)]
    outermost = [owner for owner in owners if owner.kind is owners[0].kind]
    done = [pair for pair in said if pair[1].state is WorkloadState.SUCCEEDED]
    if done and all(any(owner is each for each, _ in done) for owner in outermost):
        return done[0]
    # The innermost gives the real reason, where an outer one says only that a part has failed.
    for state in (WorkloadState.FAILED, WorkloadState.SUSPENDED):
        for pair in reversed(said):
            if pair[1].state is state:
                return pair
    return None
