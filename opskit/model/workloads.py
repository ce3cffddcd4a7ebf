"""The objects that own a job's pods, each reduced to the same few facts.

Pod templates are not declared, so their env values and commands are never decoded.
"""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from msgspec import field
from msgspec.structs import force_setattr

from opskit.model.base import Condition, Record, Resource, Time, find_condition
from opskit.support.redaction import redact


class WorkloadState(StrEnum):
    FAILED = "Failed"
    SUCCEEDED = "Succeeded"
    SUSPENDED = "Suspended"


class Outcome(NamedTuple):
    state: WorkloadState
    reason: str = ""
    message: str = ""
    since: datetime | None = None


class Role(NamedTuple):
    """A set of like pods, and how their controller names them."""

    name: str
    size: int
    naming: str
    """`#` stands for a pod's index, and `*` for a random part."""
    replica: int = 0
    completions: int = 0

    @property
    def indexes(self) -> int:
        """How many indexes there are, which for a batch Job may be more than run at once."""
        return max(self.size, self.completions)


# A Job says FailureTarget when it gives up, and Failed only once its pods have gone.
_STATES = {
    "FailureTarget": WorkloadState.FAILED,
    "Failed": WorkloadState.FAILED,
    "Complete": WorkloadState.SUCCEEDED,
    "Completed": WorkloadState.SUCCEEDED,
    "Succeeded": WorkloadState.SUCCEEDED,
    "Suspended": WorkloadState.SUSPENDED,
}


class Status(Record, frozen=True):
    conditions: tuple[Condition, ...] = ()
    start_time: Time | None = None


class Workload(Resource, frozen=True):
    status: Status = Status()

    @property
    def roles(self) -> list[Role]:
        return []

    @property
    def size(self) -> int:
        """How many pods run at once."""
        return sum(role.size for role in self.roles)

    @property
    def restarts(self) -> int:
        """How often the controller has started the whole job again."""
        return 0

    @property
    def deadline(self) -> int | None:
        """In seconds."""
        return None

    @property
    def suspended(self) -> bool:
        return False

    @property
    def started(self) -> datetime | None:
        return self.status.start_time or self.metadata.creation_timestamp

    @property
    def outcome(self) -> Outcome | None:
        """None while it runs, or waits to."""
        for type_, state in _STATES.items():
            found = find_condition(self.status.conditions, type_)
            if found and found.status == "True":
                return _outcome(state, found)
        return Outcome(WorkloadState.SUSPENDED) if self.suspended else None


def _outcome(state: WorkloadState, condition: Condition) -> Outcome:
    return Outcome(state, condition.reason, condition.message, condition.last_transition_time)


class RunPolicy(Record, frozen=True):
    active_deadline_seconds: int | None = None
    suspend: bool = False


class BatchJobSpec(RunPolicy, frozen=True):
    completions: int = 0
    parallelism: int = 1
    completion_mode: str = ""

    def role(self, name: str, job: str, replica: int = 0) -> Role:
        size = min(self.completions or self.parallelism, self.parallelism)
        index = "-#" if self.completion_mode == "Indexed" else ""
        return Role(name, size, f"{job}{index}-*", replica, self.completions)


class _WithPolicy(Workload, frozen=True):
    @property
    def policy(self) -> RunPolicy:
        raise NotImplementedError

    @property
    def deadline(self) -> int | None:
        return self.policy.active_deadline_seconds

    @property
    def suspended(self) -> bool:
        return self.policy.suspend


class BatchJob(_WithPolicy, frozen=True):
    spec: BatchJobSpec = BatchJobSpec()

    @property
    def policy(self) -> RunPolicy:
        return self.spec

    @property
    def roles(self) -> list[Role]:
        return [self.spec.role("", self.name)]


class JobTemplate(Record, frozen=True):
    spec: BatchJobSpec = BatchJobSpec()


class ReplicatedJob(Record, frozen=True):
    name: str = ""
    replicas: int = 1
    template: JobTemplate = JobTemplate()


class JobSetSpec(RunPolicy, frozen=True):
    replicated_jobs: tuple[ReplicatedJob, ...] = ()


class JobSetStatus(Status, frozen=True):
    restarts: int = 0


class JobSet(_WithPolicy, frozen=True):
    spec: JobSetSpec = JobSetSpec()
    status: JobSetStatus = JobSetStatus()

    @property
    def policy(self) -> RunPolicy:
        return self.spec

    @property
    def roles(self) -> list[Role]:
        return [
            each.template.spec.role(each.name, f"{self.name}-{each.name}-{replica}", replica)
            for each in self.spec.replicated_jobs
            for replica in range(each.replicas)
        ]

    @property
    def restarts(self) -> int:
        return self.status.restarts


class Trainer(Record, frozen=True):
    num_nodes: int = 1


class TrainJobSpec(RunPolicy, frozen=True):
    trainer: Trainer = Trainer()


class TrainJob(_WithPolicy, frozen=True):
    spec: TrainJobSpec = TrainJobSpec()

    @property
    def policy(self) -> RunPolicy:
        return self.spec

    @property
    def roles(self) -> list[Role]:
        return [Role("node", self.spec.trainer.num_nodes, f"{self.name}-node-0-#-*")]


class Replicas(Record, frozen=True):
    name: str = ""
    replicas: int = 1


class KubeflowSpec(Record, frozen=True):
    run_policy: RunPolicy = RunPolicy()
    pytorch_replica_specs: dict[str, Replicas] = field(default_factory=dict)
    mpi_replica_specs: dict[str, Replicas] = field(default_factory=dict)


class KubeflowJob(_WithPolicy, frozen=True):
    """A PyTorchJob or an MPIJob."""

    spec: KubeflowSpec = KubeflowSpec()

    @property
    def policy(self) -> RunPolicy:
        return self.spec.run_policy

    @property
    def roles(self) -> list[Role]:
        roles = []
        for title, each in (self.spec.pytorch_replica_specs | self.spec.mpi_replica_specs).items():
            name = title.lower()
            ending = "*" if name == "launcher" else "#"
            roles.append(Role(name, each.replicas, f"{self.name}-{name}-{ending}"))
        return roles


class RayJobStatus(Status, frozen=True):
    job_deployment_status: str = ""
    job_status: str = ""
    ray_cluster_name: str = ""
    reason: str = ""
    message: str = ""
    end_time: Time | None = None
    failed: int = 0

    def __post_init__(self) -> None:
        if self.message:  # It holds the end of the driver's log.
            force_setattr(self, "message", redact(self.message))


class RayJob(_WithPolicy, frozen=True):
    spec: RunPolicy = RunPolicy()
    status: RayJobStatus = RayJobStatus()

    @property
    def policy(self) -> RunPolicy:
        return self.spec

    @property
    def restarts(self) -> int:
        return max(self.status.failed - (self.status.job_deployment_status == "Failed"), 0)

    @property
    def outcome(self) -> Outcome | None:
        status = self.status
        state = _STATES.get(status.job_deployment_status)
        if (
            state is WorkloadState.SUCCEEDED and status.job_status == "FAILED"
        ):  # As older operators say it.
            state = WorkloadState.FAILED
        if state is None:
            return super().outcome
        return Outcome(state, status.reason, status.message, status.end_time)


class WorkerGroup(Record, frozen=True):
    group_name: str = ""
    replicas: int = 0
    num_of_hosts: int = 1


class RayClusterSpec(RunPolicy, frozen=True):
    worker_group_specs: tuple[WorkerGroup, ...] = ()


class RayCluster(_WithPolicy, frozen=True):
    spec: RayClusterSpec = RayClusterSpec()

    @property
    def policy(self) -> RunPolicy:
        return self.spec

    @property
    def roles(self) -> list[Role]:
        workers = (
            Role("worker", g.replicas * g.num_of_hosts, f"{self.name}-{g.group_name}-worker-*")
            for g in self.spec.worker_group_specs
        )
        return [Role("head", 1, f"{self.name}-head-*"), *workers]


class GroupTemplate(Record, frozen=True):
    size: int = 1


class LeaderWorkerSetSpec(Record, frozen=True):
    replicas: int = 1
    leader_worker_template: GroupTemplate = GroupTemplate()


class LeaderWorkerSet(Workload, frozen=True):
    """Each of its groups is a job of its own."""

    spec: LeaderWorkerSetSpec = LeaderWorkerSetSpec()

    @property
    def size(self) -> int:
        return self.spec.leader_worker_template.size

    def roles_of(self, group: str) -> list[Role]:
        return [Role("", 1, group), Role("", self.size - 1, f"{group}-#")]


class VolcanoSpec(Record, frozen=True):
    tasks: tuple[Replicas, ...] = ()


class VolcanoState(Record, frozen=True):
    phase: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: Time | None = None


class VolcanoStatus(Status, frozen=True):
    state: VolcanoState = VolcanoState()
    retry_count: int = 0


_VOLCANO_STATES = {
    "Failed": WorkloadState.FAILED,
    "Terminated": WorkloadState.FAILED,
    "Completed": WorkloadState.SUCCEEDED,
    "Aborted": WorkloadState.SUSPENDED,
}


class VolcanoJob(Workload, frozen=True):
    spec: VolcanoSpec = VolcanoSpec()
    status: VolcanoStatus = VolcanoStatus()

    @property
    def roles(self) -> list[Role]:
        return [Role(t.name, t.replicas, f"{self.name}-{t.name}-#") for t in self.spec.tasks]

    @property
    def restarts(self) -> int:
        return self.status.retry_count

    @property
    def outcome(self) -> Outcome | None:
        said = self.status.state
        if (state := _VOLCANO_STATES.get(said.phase)) is None:
            return None
        return Outcome(state, said.reason or said.phase, said.message, said.last_transition_time)


class PodSet(Record, frozen=True):
    count: int = 1


class KueueSpec(Record, frozen=True):
    pod_sets: tuple[PodSet, ...] = ()
    maximum_execution_time_seconds: int | None = None


class KueueWorkload(Workload, frozen=True):
    spec: KueueSpec = KueueSpec()

    @property
    def size(self) -> int:
        return sum(each.count for each in self.spec.pod_sets)

    @property
    def deadline(self) -> int | None:
        return self.spec.maximum_execution_time_seconds

    @property
    def outcome(self) -> Outcome | None:
        finished = find_condition(self.status.conditions, "Finished")
        if finished and finished.status == "True":
            return _outcome(
                WorkloadState.FAILED if finished.reason == "Failed" else WorkloadState.SUCCEEDED,
                finished,
            )
        evicted = find_condition(self.status.conditions, "Evicted")
        return (
            _outcome(WorkloadState.SUSPENDED, evicted)
            if evicted and evicted.status == "True"
            else None
        )


class Deployment(Workload, frozen=True):
    spec: Replicas = Replicas()

    @property
    def roles(self) -> list[Role]:
        return [Role("", self.spec.replicas, f"{self.name}-*-*")]

    @property
    def outcome(self) -> Outcome | None:
        progress = find_condition(self.status.conditions, "Progressing")
        return (
            _outcome(WorkloadState.FAILED, progress)
            if progress and progress.status == "False"
            else None
        )


class StatefulSet(Workload, frozen=True):
    spec: Replicas = Replicas()

    @property
    def roles(self) -> list[Role]:
        return [Role("", self.spec.replicas, f"{self.name}-#")]
