"""From a pod's role and index to its place among the job's pods."""

from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter

from opskit.discovery.labels import JobLabels
from opskit.model.pod import Pod
from opskit.model.workloads import Role

_HELPER_ROLES = ("launcher", "dataset-initializer", "model-initializer")


class Ranks:
    def __init__(
        self, lead: JobLabels, pods: list[tuple[Pod, JobLabels]], declared: Iterable[Role]
    ) -> None:
        self._lead = lead
        self._labels = [labels for _, labels in pods]
        self._widths: dict[str, int] = defaultdict(int)
        self._replicas: dict[str, int] = defaultdict(int)
        indexed = [labels for labels in self._labels if labels.index is not None]
        indexed.sort(key=attrgetter("index"))
        for (role, replica), index in {(e.role, e.replica): e.index for e in indexed}.items():
            self._grow(role, (index or 0) + 1, replica)
        if lead.framework != "MPIJob":  # Its labels may be shifted by one against its sizes.
            for each in declared:
                if each.name and "#" in each.naming:  # The last pods of a role may all be gone.
                    self._grow(each.name, each.size, each.replica)
        with_gpus: set[str] = set()
        for pod, labels in pods:
            if labels.role not in with_gpus and pod.gpus:
                with_gpus.add(labels.role)
        without = {labels.role for pod, labels in pods if pod.spec.containers} - with_gpus
        self._offsets = self._place_roles(with_gpus, without)

    def of(self, labels: JobLabels) -> int | None:
        if labels.index is None or self._lead.rank_rule == "none":
            return None
        if self._lead.framework == "MPIJob":
            return labels.index
        if labels.role not in self._offsets:
            return None
        within = labels.replica * self._widths[labels.role] + labels.index
        return self._offsets[labels.role] + within

    @property
    def expected(self) -> int:
        """At least this many pods belong to the run, going by labels and gaps in the indexes."""
        labelled = max((labels.size or 0 for labels in self._labels), default=0)
        if self._lead.rank_rule == "none":
            return labelled
        slots = sum(map(self._size, self._widths))
        unindexed = sum(labels.index is None for labels in self._labels)
        # Unindexed pods of a batch Job replace one another, so their number says nothing.
        unindexed = min(unindexed, 1) if self._lead.framework == "Job" else unindexed
        return max(labelled, slots - self._launcher_works() + unindexed)

    def _grow(self, role: str, width: int, replica: int) -> None:
        self._widths[role] = max(self._widths[role], width)
        self._replicas[role] = max(self._replicas[role], replica + 1)

    def _size(self, role: str) -> int:
        return self._widths[role] * self._replicas[role]

    def _place_roles(self, with_gpus: set[str], without: set[str]) -> dict[str, int]:
        """By role, the rank of its first pod. A role that is left out has no known ranks."""
        roles = [role for role in self._widths if role not in _HELPER_ROLES]
        # Under Volcano's MPI plugin, the master only runs mpirun.
        if self._lead.framework == "Volcano" and "master" in without and with_gpus:
            roles = [role for role in roles if role != "master"]
        if self._lead.rank_rule == "after-master" and "master" in roles:
            return {"master": 0, "worker": self._widths["master"]}
        # With no master, PyTorch picks ranks at rendezvous. Several roles have no known order.
        if self._lead.framework == "PyTorchJob" or len(roles) != 1:
            return {}
        if "launcher" in with_gpus:  # Kubeflow Trainer lists it last in the host file.
            return {roles[0]: 0, "launcher": self._size(roles[0])}
        return {roles[0]: 0}

    def _launcher_works(self) -> bool:
        """With runLauncherAsWorker, the launcher holds index 0 of the workers' range."""
        kubeflow = (each for each in self._labels if each.framework in ("MPIJob", "PyTorchJob"))
        indexes = {(each.role, each.index) for each in kubeflow}
        return ("launcher", 0) in indexes and ("worker", 0) not in indexes and len(indexes) > 1
