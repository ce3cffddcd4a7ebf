"""Pods and batch Jobs, rebuilt from what kube-state-metrics saw of them.

It exports a pod's labels only where a site allows each. So those that name its job, its role and
its index are worked out from its owner and its name.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from opskit.cluster.remembered import KEPT_BY
from opskit.config import Framework
from opskit.discovery.attempts import ended
from opskit.discovery.labels import JOBSET, Frameworks
from opskit.metrics.series import (
    JOB_FAILURE_SEEN,
    MACHINE_FIRST_SEEN,
    POD_LAST_SEEN,
    PROMETHEUS,
    Fact,
    moment,
)
from opskit.model.base import Condition, Metadata, Reference
from opskit.model.pod import (
    UNKNOWN_EXIT_CODE,
    Container,
    ContainerState,
    ContainerStatus,
    Exit,
    Pod,
    PodSpec,
    PodStatus,
    Resources,
)
from opskit.model.workloads import BatchJob, BatchJobSpec, Status

MACHINE = "opskit.dev/machine"
"""An annotation: the provider ID that the pod's node had then."""
_INDEX = "batch.kubernetes.io/job-completion-index"
_OF_A_BATCH_JOB = re.compile(r"(?:-(\d{1,5})-[a-z0-9]{5}|-(\d{1,4}))")
_ROLE_AND_INDEX = re.compile(r"-(.*[a-z].*)-(\d{1,4})")
_RAY_ROLE = re.compile(r"-(head|worker)(?:-|$)")
_LAST_RUN = timedelta(hours=2)
"""A container that ended longer than this before its pod went had been restarted, and ran on."""
_LATEST_TIME = 2**33
_GROUPS = {"Job": "batch/v1", "StatefulSet": "apps/v1", "ReplicaSet": "apps/v1"}

_Key = tuple[str, str]


class _Known:
    """The facts of one pod or one Job."""

    def __init__(self) -> None:
        self._facts: dict[str, list[Fact]] = defaultdict(list)

    def add(self, fact: Fact) -> None:
        self._facts[fact.name.removeprefix("kube_pod_")].append(fact)

    def all(self, name: str, container: str | None = None) -> list[Fact]:
        facts = self._facts.get(name, [])
        return [each for each in facts if container in (None, each.labels.get("container"))]

    def labels(self, name: str, label: str, container: str | None = None) -> list[str]:
        values = (each.labels.get(label, "") for each in self.all(name, container))
        return sorted(set(values) - {"", "<none>"})

    def label(self, name: str, label: str, container: str | None = None) -> str:
        return next(iter(self.labels(name, label, container)), "")

    def value(self, name: str, container: str | None = None) -> float:
        return max((each.value for each in self.all(name, container)), default=0)

    def time(self, name: str, container: str | None = None) -> datetime | None:
        value = self.value(name, container)
        return moment(value) if 0 < value < _LATEST_TIME else None


class Rebuilt:
    def __init__(self, facts: Iterable[Fact], frameworks: Frameworks) -> None:
        self._frameworks = frameworks
        self._pods: dict[_Key, dict[str, _Known]] = defaultdict(lambda: defaultdict(_Known))
        self._jobs: dict[_Key, _Known] = defaultdict(_Known)
        self._machines: dict[str, list[Fact]] = defaultdict(list)
        without_uid = []
        for fact in facts:
            labels = fact.labels
            namespace = labels.get("namespace", "")
            if fact.name == MACHINE_FIRST_SEEN:
                self._machines[labels.get("node", "")].append(fact)
            elif "job_name" in labels:
                self._jobs[namespace, labels["job_name"]].add(fact)
            elif labels.get("uid") or fact.name == "kube_pod_info":
                self._pods[namespace, labels.get("pod", "")][labels.get("uid", "")].add(fact)
            else:
                without_uid.append(fact)
        for fact in without_uid:  # Names are reused, so one will do only where it was not.
            namesakes = self._pods.get(
                (fact.labels.get("namespace", ""), fact.labels.get("pod", ""))
            )
            if namesakes and len(namesakes) == 1:
                (known,) = namesakes.values()
                known.add(fact)

    @functools.cached_property
    def pods(self) -> list[Pod]:
        """Those that had a node. Each has a deletion time, which may be when it was last seen."""
        return [
            self._pod(key, uid, known)
            for key, namesakes in sorted(self._pods.items())
            for uid, known in namesakes.items()
            if known.label("info", "node")
        ]

    def failed_jobs(self) -> Iterator[BatchJob]:
        """Of several that had one name, only the last is known."""
        ends: dict[_Key, list[Pod]] = defaultdict(list)
        for pod in self.pods:
            ends[pod.namespace, pod.controller.name if pod.controller else ""].append(pod)
        for (namespace, name), known in self._jobs.items():
            made = known.time("kube_job_created")
            seen = known.time(JOB_FAILURE_SEEN)
            if not (made and seen and seen >= made):
                continue
            failures = (each for each in known.all(JOB_FAILURE_SEEN) if moment(each.value) >= made)
            reason = max(each.labels.get("reason", "") for each in failures)
            stops = [end for end in map(ended, ends[namespace, name]) if end and end >= made]
            since = min(max(stops, default=seen), seen)
            failed = Condition("Failed", "True", reason, last_transition_time=since)
            meta = Metadata(name, namespace, creation_timestamp=made)
            yield BatchJob(meta, Status((failed,)), BatchJobSpec(parallelism=0))

    def _pod(self, key: _Key, uid: str, known: _Known) -> Pod:
        namespace, name = key
        began = known.time("start_time")
        made = known.time("created") or began
        phase = known.label("status_phase", "phase")
        gone = _gone(known)
        containers = tuple(_statuses(known, "container", phase, began, gone))
        owner = _owner(known)
        node = known.label("info", "node")
        labels = self._implied_labels(namespace, name, owner) | self._exported_labels(known)
        annotations = {KEPT_BY: PROMETHEUS, MACHINE: self._machine(node, gone)}
        disruptions = (
            Condition("DisruptionTarget", "True", reason, last_transition_time=gone)
            for reason in known.labels("status_disruption_reason", "reason")
        )
        ended = Condition("Ready", "False", last_transition_time=gone)
        status = PodStatus(
            phase or _phase_of(containers),
            known.label("status_reason", "reason"),
            pod_ip=known.label("info", "pod_ip"),
            start_time=began,
            conditions=(*disruptions, ended),
            container_statuses=containers,
            init_container_statuses=tuple(_statuses(known, "init_container", phase, began, gone)),
        )
        meta = Metadata(
            name,
            namespace,
            uid,
            labels=labels,
            annotations=annotations,
            owner_references=(owner,) if owner else (),
            creation_timestamp=made,
            deletion_timestamp=gone,
        )
        return Pod(meta, PodSpec(node, containers=tuple(_containers(known))), status)

    def _machine(self, node: str, until: datetime | None) -> str:
        earlier = [f for f in self._machines.get(node, ()) if until and moment(f.value) <= until]
        latest = max(earlier, key=lambda fact: fact.value, default=None)
        return latest.labels.get("provider_id", "") if latest else ""

    def _exported_labels(self, known: _Known) -> dict[str, str]:
        keys = _by_exported_name(self._frameworks)
        pairs = (pair for fact in known.all("labels") for pair in fact.labels.items())
        return {keys[label]: value for label, value in pairs if label in keys}

    def _implied_labels(self, namespace: str, pod: str, owner: Reference | None) -> dict[str, str]:
        if owner is None:
            return {}
        rest = pod.removeprefix(owner.name) if pod.startswith(owner.name) else ""
        if owner.kind == "ReplicaSet":
            return {"pod-template-hash": owner.name.rpartition("-")[2]}
        if owner.kind == "RayCluster":
            role = _RAY_ROLE.search(rest)
            return {"ray.io/cluster": owner.name, "ray.io/node-type": role[1] if role else ""}
        placed = _ROLE_AND_INDEX.fullmatch(rest)
        if owner.kind == "Job" and not placed:  # Volcano's kind has the same name.
            return self._of_a_batch_job(namespace, pod, owner.name, rest)
        kind = "Job.batch.volcano.sh" if owner.kind == "Job" else owner.kind
        return _labels_of(
            self._frameworks.owned_by(kind), owner.name, *(placed.groups() if placed else ())
        )

    def _of_a_batch_job(self, namespace: str, pod: str, job: str, rest: str) -> dict[str, str]:
        indexed = _OF_A_BATCH_JOB.fullmatch(rest) or (not rest and _OF_A_BATCH_JOB.search(pod))
        labels = {"job-name": job} | ({_INDEX: indexed[1] or indexed[2]} if indexed else {})
        known = self._jobs.get((namespace, job), _Known())
        kind, parent = (known.label("kube_job_owner", f"owner_{each}") for each in ("kind", "name"))
        if kind == "MPIJob":
            return _labels_of(self._frameworks.owned_by(kind), parent, "launcher")
        if kind == "JobSet" and (part := _ROLE_AND_INDEX.fullmatch(job.removeprefix(parent))):
            labels[JOBSET] = parent
            labels["jobset.sigs.k8s.io/replicatedjob-name"] = part[1]
            labels["jobset.sigs.k8s.io/job-index"] = part[2]
        return labels


def _labels_of(framework: Framework | None, job: str, *role_and_index: str) -> dict[str, str]:
    if framework is None:
        return {}
    labels = {framework.name[0]: job}
    labels |= (marker.partition("=")[::2] for marker in framework.marker[:1])
    for keys, value in zip((framework.role, framework.index), role_and_index, strict=False):
        labels |= dict.fromkeys(keys[:1], value)
    return labels


@functools.cache
def _by_exported_name(frameworks: Frameworks) -> dict[str, str]:
    """kube-state-metrics writes `a.io/jobName` as `label_a_io_job_name`."""

    def exported(key: str) -> str:
        plain = re.sub(r"\W", "_", key, flags=re.ASCII)
        return "label_" + re.sub(r"([a-z0-9])([A-Z])", r"\1_\2", plain).lower()

    return {exported(key): key for key in frameworks.keys}


def _owner(known: _Known) -> Reference | None:
    kind, name = (known.label("info", f"created_by_{each}") for each in ("kind", "name"))
    if not name:
        for fact in known.all("owner"):
            if fact.labels.get("owner_is_controller") != "false":
                kind, name = (fact.labels.get(f"owner_{each}", "") for each in ("kind", "name"))
    is_owned = name not in ("", "<none>")
    return Reference(_GROUPS.get(kind, ""), kind, name, controller=True) if is_owned else None


def _gone(known: _Known) -> datetime | None:
    """When it was told to go, or else just after the last that is known of it."""
    seen = known.time(POD_LAST_SEEN)
    if deadline := known.time("deletion_timestamp"):  # That is the end of its grace period.
        asked = deadline - timedelta(seconds=min(known.value("deletion_grace_period_seconds"), 1e6))
        return min(asked, seen + timedelta(minutes=1)) if seen else asked
    times = (seen, known.time("completion_time"), known.time("start_time"))
    last = max(filter(None, times), default=None)
    return last and last + timedelta(seconds=1)


def _phase_of(containers: Iterable[ContainerStatus]) -> str:
    """One that was deleted between two scrapes has no phase, since its last one is not known."""
    ends = [each.state.terminated for each in containers]
    return "Failed" if any(end and end.exit_code for end in ends) else ""


def _containers(known: _Known) -> Iterator[Container]:
    amounts: dict[str, dict[str, str]] = defaultdict(dict)
    for fact in (
        *known.all("container_resource_requests"),
        *known.all("container_resource_limits"),
    ):
        # It writes nvidia.com/gpu as nvidia_com_gpu.
        resource = re.sub(r"^(\w+?)_(com|ai|io)_", r"\1.\2/", fact.labels.get("resource", ""))
        amounts[fact.labels.get("container", "")][resource] = f"{fact.value:.0f}"
    return (Container(name, Resources(limits)) for name, limits in amounts.items())


def _statuses(
    known: _Known, kind: str, phase: str, began: datetime | None, gone: datetime | None
) -> Iterator[ContainerStatus]:
    """Only a container's previous run has an exit code on record, and never its last."""
    now = f"{kind}_status_terminated_reason"
    before = f"{kind}_status_last_terminated"
    for name in sorted(
        {*known.labels(now, "container"), *known.labels(f"{before}_reason", "container")}
    ):
        earlier = known.labels(f"{before}_reason", "reason", name)
        reasons = known.labels(now, "reason", name)
        # A reason that an earlier run had too may be only that run's.
        reason = min(reasons, key=lambda each: (each in earlier, each == "Completed"), default="")
        reason = "Completed" if phase == "Succeeded" else reason
        previous = None
        if earlier:
            code = int(known.value(f"{before}_exitcode", name)) or _code_for(earlier[-1])
            previous = Exit(code, earlier[-1], finished_at=known.time(f"{before}_timestamp", name))
        finished = known.time("completion_time") or gone
        end = Exit(_code_for(reason), reason, began, finished) if reason else previous
        ran_on = end and end.finished_at and gone and gone - end.finished_at > _LAST_RUN
        if ran_on and not phase:
            previous = end
            end = None
        restarts = int(known.value(f"{kind}_status_restarts_total", name))
        yield ContainerStatus(
            name, ContainerState(terminated=end), ContainerState(terminated=previous), restarts
        )


def _code_for(reason: str) -> int:
    return 0 if reason == "Completed" else UNKNOWN_EXIT_CODE
