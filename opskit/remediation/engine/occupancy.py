"""Which jobs run on which nodes."""

from collections.abc import Hashable
from dataclasses import dataclass

from opskit.cluster.reader import Found, Reader
from opskit.config import Config, Framework
from opskit.discovery.labels import frameworks
from opskit.model.kinds import PODS
from opskit.model.pod import Pod
from opskit.model.policy import Jobs, Policy


def workload(config: Config, pod: Pod) -> str:
    """What would be lost with the pod, or nothing if it has no job and no devices."""
    return _workload(config.jobs, pod)


def _workload(site: tuple[Framework, ...], pod: Pod) -> str:
    if labels := frameworks(site).labels_of(pod):
        return f"{pod.namespace}/{labels.job}"
    owner = pod.controller or pod
    return f"{pod.namespace}/{owner.name}" if pod.gpus or pod.spec.resource_claims else ""


def runs_for_ever(pod: Pod) -> bool:
    return pod.controller is not None and pod.controller.kind in ("ReplicaSet", "StatefulSet")


@dataclass(frozen=True)
class _ByJobAndNode:
    """An index of pods. A job's key has a slash and a node's name has none."""

    site: tuple[Framework, ...]

    def __call__(self, pod: Pod) -> tuple[Hashable, ...]:
        is_daemon = pod.controller is not None and pod.controller.kind == "DaemonSet"
        if pod.finished or is_daemon or not pod.node_name:
            return ()
        return (job, pod.node_name) if (job := _workload(self.site, pod)) else ()


class Occupancy:
    """For one moment. With no policy for jobs it knows of none, and nodes keep their order."""

    def __init__(self, reader: Reader, policy: Policy) -> None:
        self._pods = Found[Pod]() if policy.jobs is Jobs.SHOWN else reader.read(PODS)
        self._waits = policy.jobs is Jobs.WAIT
        self._index = _ByJobAndNode(reader.config.jobs)
        self._nodes: dict[str, frozenset[str]] = {}

    def mates(self, node: str) -> frozenset[str]:
        """The nodes of the largest job on this one. Empty if it is idle."""
        jobs = {_workload(self._index.site, pod) for pod in self._pods.lookup(self._index, node)}
        return max(map(self._nodes_of, sorted(jobs)), key=len, default=frozenset())

    def never_empties(self, node: str) -> bool:
        """If its jobs are waited for."""
        return self._waits and any(map(runs_for_ever, self._pods.lookup(self._index, node)))

    def _nodes_of(self, job: str) -> frozenset[str]:
        if job not in self._nodes:
            pods = self._pods.lookup(self._index, job)
            self._nodes[job] = frozenset(pod.node_name for pod in pods)
        return self._nodes[job]
