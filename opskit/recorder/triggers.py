"""Which changes in the cluster may mean that a job has failed or restarted."""

from collections.abc import Iterator
from typing import NamedTuple

from opskit.cluster.reader import Reader
from opskit.discovery.labels import frameworks
from opskit.discovery.lookup import attempts_with_a_past
from opskit.evidence.sources.pods import bad_exit
from opskit.model.node import Node
from opskit.model.pod import Pod
from opskit.model.workloads import Workload, WorkloadState


class JobKey(NamedTuple):
    """By any of its names."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def job_of(reader: Reader, pod: Pod) -> JobKey | None:
    labels = frameworks(reader.config.jobs).labels_of(pod)
    return JobKey(pod.namespace, labels.job) if labels else None


def pod_has_news(old: Pod | None, new: Pod | None) -> bool:
    """It failed, restarted, was marked for a disruption, or is going while it still runs."""
    pod = new or old
    if pod is None or not pod.node_name or pod.phase == "Succeeded":
        return False
    return new is None or _troubles(new) != (_troubles(old) if old else _troubles(Pod()))


def _troubles(pod: Pod) -> object:
    ends = ((s.name, s.state.terminated, s.restart_count) for s in pod.status.containers)
    failed = {(name, end, runs) for name, end, runs in ends if runs or (end and end.exit_code)}
    return pod.phase == "Failed", pod.terminating, bool(pod.condition("DisruptionTarget")), failed


def workload_has_news(old: Workload | None, new: Workload) -> bool:
    outcome = new.outcome
    has_failed = outcome is not None and outcome.state is not WorkloadState.SUCCEEDED
    is_new = old is None or old.outcome != outcome
    return (has_failed and is_new) or new.restarts > (old.restarts if old else 0)


def node_has_news(old: Node | None, new: Node | None) -> bool:
    return old is None or new is None or _state(old) != _state(new)


def _state(node: Node) -> object:
    return node.spec, node.boot_id, node.status.conditions, node.status.allocatable


def jobs_with_a_past(reader: Reader) -> Iterator[JobKey]:
    """Those that may have failed while nothing was watching."""
    for attempt in attempts_with_a_past(reader).attempts:
        if attempt.state != "Succeeded" or any(pod.phase == "Failed" for pod in attempt.pods):
            yield JobKey(attempt.namespace, attempt.job)
    known = frameworks(reader.config.jobs)
    now = reader.now()
    for pod in reader.pods():
        if labels := known.labels_of(pod):
            has_restarted = labels.restarts or any(bad_exit(s, now) for s in pod.status.containers)
            yield from [JobKey(pod.namespace, labels.job)] if has_restarted else ()
