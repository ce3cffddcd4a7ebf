"""The kinds of object that opskit reads or writes, and the record that each decodes to."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from opskit.model import workloads as w
from opskit.model.base import Resource
from opskit.model.claims import NodeClaim, NodePool, Provisioner, StoredMachine
from opskit.model.holds import PodMigrationJob, Reservation
from opskit.model.node import Node
from opskit.model.objects import (
    ConfigMap,
    DeviceTaintRule,
    DisruptionBudget,
    Event,
    JobLike,
    Lease,
    ResourceSlice,
)
from opskit.model.pod import Pod

R = TypeVar("R", bound=Resource)
R_co = TypeVar("R_co", bound=Resource, covariant=True)


@dataclass(frozen=True, eq=False)
class Kind(Generic[R_co]):
    name: str
    plural: str
    record: type[R_co]
    group: str = ""
    versions: tuple[str, ...] = ("v1",)
    """Preferred first."""
    namespaced: bool = True
    label: str = ""
    """When set, only objects that carry this label are of this kind."""
    fields: tuple[tuple[str, str], ...] = ()
    """Narrows what a live cluster loads. A recording ignores it, so callers still filter."""
    addon: str = ""
    """What installs the kind, when not every cluster serves it."""
    home: str = ""
    """The one namespace in which a live cluster has them. A recording is searched whole."""

    def __str__(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @property
    def key(self) -> str:
        """Tells apart two kinds that differ only in their label."""
        return self.label or str(self)

    @property
    def title(self) -> str:
        """What people call it."""
        if self.label:
            return f"{self.label.rpartition('/')[2]}s"
        return str(self) if self.name == "Job" and self.addon else self.plural

    @property
    def identity(self) -> tuple[str, str, str]:
        return self.group, self.name, self.label

    def api_version(self, version: str = "") -> str:
        return f"{self.group}/{version or self.versions[0]}".lstrip("/")


def _janitor(name: str) -> Kind[JobLike]:
    group = "janitor.dgxc.nvidia.com"
    addon = "NVSentinel's janitor"
    return Kind(name, f"{name.lower()}s", JobLike, group, ("v1alpha1",), False, addon=addon)


def _karpenter(name: str, record: type[R], *versions: str) -> Kind[R]:
    return Kind(
        name, f"{name.lower()}s", record, "karpenter.sh", versions, False, addon="Karpenter"
    )


def _koordinator(name: str, record: type[R]) -> Kind[R]:
    group = "scheduling.koordinator.sh"
    return Kind(name, f"{name.lower()}s", record, group, ("v1alpha1",), False, addon="Koordinator")


def _workload(name: str, record: type[R], group: str, *versions: str) -> Kind[R]:
    return Kind(name, f"{name.lower()}s", record, group, versions, addon=group)


NODES = Kind("Node", "nodes", Node, namespaced=False)
PODS = Kind("Pod", "pods", Pod)
FAILED_PODS = Kind("Pod", "pods", Pod, fields=(("status.phase", "Failed"),))
EVENTS = Kind("Event", "events", Event)
NODE_EVENTS = Kind(
    "Event", "events", Event, fields=(("involvedObject.kind", "Node"),), home="default"
)
NAMESPACES = Kind("Namespace", "namespaces", Resource, namespaced=False)
CONFIG_MAPS = Kind("ConfigMap", "configmaps", ConfigMap)
JOURNALS = Kind("ConfigMap", "configmaps", ConfigMap, label="opskit.dev/journal")
ROLLOUTS = Kind("ConfigMap", "configmaps", ConfigMap, label="opskit.dev/rollout")
ROLLOUT_PAGES = Kind("ConfigMap", "configmaps", ConfigMap, label="opskit.dev/rollout-page")
LEASES = Kind("Lease", "leases", Lease, "coordination.k8s.io")
PDBS = Kind("PodDisruptionBudget", "poddisruptionbudgets", DisruptionBudget, "policy")
DAEMON_SETS = Kind("DaemonSet", "daemonsets", Resource, "apps")
RUNTIME_CLASSES = Kind("RuntimeClass", "runtimeclasses", Resource, "node.k8s.io", namespaced=False)
BATCH_JOBS = Kind("Job", "jobs", w.BatchJob, "batch")
DEPLOYMENTS = Kind("Deployment", "deployments", w.Deployment, "apps")
STATEFUL_SETS = Kind("StatefulSet", "statefulsets", w.StatefulSet, "apps")
JOB_SETS = _workload("JobSet", w.JobSet, "jobset.x-k8s.io", "v1alpha2")
TRAIN_JOBS = _workload("TrainJob", w.TrainJob, "trainer.kubeflow.org", "v1alpha1")
PYTORCH_JOBS = _workload("PyTorchJob", w.KubeflowJob, "kubeflow.org", "v1")
MPI_JOBS = _workload("MPIJob", w.KubeflowJob, "kubeflow.org", "v2beta1", "v1")
RAY_JOBS = _workload("RayJob", w.RayJob, "ray.io", "v1")
RAY_CLUSTERS = _workload("RayCluster", w.RayCluster, "ray.io", "v1")
LEADER_WORKER_SETS = _workload(
    "LeaderWorkerSet", w.LeaderWorkerSet, "leaderworkerset.x-k8s.io", "v1"
)
VOLCANO_JOBS = _workload("Job", w.VolcanoJob, "batch.volcano.sh", "v1alpha1")
KUEUE_WORKLOADS = _workload("Workload", w.KueueWorkload, "kueue.x-k8s.io", "v1beta2", "v1beta1")
RESOURCE_SLICES = Kind(
    "ResourceSlice",
    "resourceslices",
    ResourceSlice,
    "resource.k8s.io",
    ("v1", "v1beta2", "v1beta1"),
    namespaced=False,
    addon="Dynamic Resource Allocation",
)
DEVICE_TAINT_RULES = Kind(
    "DeviceTaintRule",
    "devicetaintrules",
    DeviceTaintRule,
    "resource.k8s.io",
    ("v1", "v1beta2", "v1alpha3"),
    namespaced=False,
    addon="The DeviceTaintRule API",
)
NVCRE_JOBS = Kind("Job", "jobs", JobLike, "nvcre.nvidia.com", ("v1alpha1",), addon="NVCRE")
REBOOT_NODES = _janitor("RebootNode")
TERMINATE_NODES = _janitor("TerminateNode")
GPU_RESETS = _janitor("GPUReset")
NODE_CLAIMS = _karpenter("NodeClaim", NodeClaim, "v1", "v1beta1")
NODE_POOLS = _karpenter("NodePool", NodePool, "v1", "v1beta1")
MACHINES = _karpenter("Machine", StoredMachine, "v1alpha5")
PROVISIONERS = _karpenter("Provisioner", Provisioner, "v1alpha5")
RESERVATIONS = _koordinator("Reservation", Reservation)
MIGRATION_JOBS = _koordinator("PodMigrationJob", PodMigrationJob)

JANITOR_REQUESTS = (REBOOT_NODES, TERMINATE_NODES, GPU_RESETS)
WORKLOADS: tuple[Kind[w.Workload], ...] = (
    TRAIN_JOBS,
    JOB_SETS,
    PYTORCH_JOBS,
    MPI_JOBS,
    RAY_JOBS,
    RAY_CLUSTERS,
    LEADER_WORKER_SETS,
    VOLCANO_JOBS,
    BATCH_JOBS,
    DEPLOYMENTS,
    STATEFUL_SETS,
    KUEUE_WORKLOADS,
)
"""Owners come before what they own."""

RECORDED: tuple[Kind[Resource], ...] = (
    NODES,
    PODS,
    EVENTS,
    PDBS,
    BATCH_JOBS,
    NVCRE_JOBS,
    RESOURCE_SLICES,
    DEVICE_TAINT_RULES,
    JOURNALS,
    ROLLOUTS,
    ROLLOUT_PAGES,
    LEASES,
    NODE_CLAIMS,
    NODE_POOLS,
    MACHINES,
    PROVISIONERS,
    RESERVATIONS,
    MIGRATION_JOBS,
    *(kind for kind in WORKLOADS if kind is not BATCH_JOBS),
    *JANITOR_REQUESTS,
)
"""What a snapshot saves and `load` looks for."""
