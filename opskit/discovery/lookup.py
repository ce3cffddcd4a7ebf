"""From a name to a job's attempts and nodes."""

from dataclasses import replace

from opskit.cluster.base import Cluster
from opskit.discovery.attempts import Attempt, Member, group
from opskit.discovery.labels import JOBSET, frameworks
from opskit.errors import InvalidInput, NotFound, did_you_mean
from opskit.model.journal import readable_journal
from opskit.model.kinds import BATCH_JOBS, JOURNALS, NVCRE_JOBS, PODS
from opskit.model.pod import Pod

_GROUP_NODES = "nvcre.nvidia.com/group-nodes"


def live_nodes(
    cluster: Cluster, namespace: str, job: str, *, attempt: int | None = None
) -> list[str]:
    """Where the job is now: the nodes of its bound pods that are Running or Pending."""
    pods = (pod for found in attempts(cluster, namespace, job, attempt) for pod in found.pods)
    return sorted({pod.node_name for pod in pods if pod.phase in ("Running", "Pending")} - {""})


def placed_nodes(
    cluster: Cluster, namespace: str, job: str, *, attempt: int | None = None
) -> list[str]:
    """Where the job ran: the nodes of its bound pods in any phase, even pods that are gone."""
    return sorted({n for found in attempts(cluster, namespace, job, attempt) for n in found.nodes})


def attempts(
    cluster: Cluster, namespace: str, name: str, number: int | None = None
) -> list[Attempt]:
    """The attempts of the job with this name or alias, or that has a pod of this name."""
    if not namespace:
        raise InvalidInput("A job is found within one namespace. Give its name, such as 'default'.")
    found = _named(cluster, namespace, name)
    if not any(attempt.job == name for attempt in found):
        if not found and (pod := cluster.require(PODS, namespace).get(name)):
            found = _around(cluster, pod)
        outer = sorted({attempt.job for attempt in found})
        found = [
            a for job in outer for a in _named(cluster, namespace, job) if a.job == job
        ] or found
    else:
        found = [attempt for attempt in found if attempt.job == name]
    found = _with_nvcre_record(cluster, namespace, name, [_sized(cluster, a) for a in found])
    if number is not None and found and number not in (a.number for a in found):
        raise NotFound(f"{namespace}/{name} has no attempt {number}. Choose 1 to {len(found)}.")
    return [attempt for attempt in found if number in (None, attempt.number)]


def require_attempts(
    cluster: Cluster, namespace: str, name: str, number: int | None = None
) -> list[Attempt]:
    """As `attempts`, but a name that matches nothing is an error that suggests near ones."""
    if found := attempts(cluster, namespace, name, number):
        return found
    near = did_you_mean(name, (attempt.job for attempt in all_attempts(cluster, namespace)))
    advice = near or " Its pods may have been deleted; `opskit jobs` lists what is left."
    raise NotFound(f"No job or pod is named {name!r} in namespace {namespace!r}.{advice}")


def all_attempts(cluster: Cluster, namespace: str | None = None) -> list[Attempt]:
    return group(frameworks(cluster.config.jobs), cluster.pods(namespace))


def _named(cluster: Cluster, namespace: str, name: str) -> list[Attempt]:
    marks = frameworks(cluster.config.jobs)
    pods = cluster.require(PODS, namespace).lookup(marks.names, (namespace, name))
    for jobset in {pod.labels.get(JOBSET, name) for pod in pods} - {name}:
        related = cluster.require(PODS, namespace).lookup(marks.names, (namespace, jobset))
        pods += [pod for pod in related if pod.labels.get(JOBSET) == jobset]
    journals = cluster.read(JOURNALS, cluster.lock_namespace)
    gone = [
        pod
        for found in journals.lookup(marks.names_in_journal, (namespace, name))
        if (journal := readable_journal(found))
        for pod in journal.pods
        if (namespace, name) in marks.names(pod)
    ]
    return group(marks, pods, gone)


def _around(cluster: Cluster, pod: Pod) -> list[Attempt]:
    if marks := frameworks(cluster.config.jobs).labels_of(pod):
        found = _named(cluster, pod.namespace, marks.job)
        return [attempt for attempt in found if pod in attempt.pods]
    alone = Member(pod, role="", index=None, rank=None, gone=False)
    return [Attempt(pod.namespace, pod.name, "Pod", pod.uid, 1, (alone,), expected=1)]


def _sized(cluster: Cluster, attempt: Attempt) -> Attempt:
    """An owning batch Job knows of pods whose indexes lie past the last one seen."""
    owners = {
        (o.name, o.uid) for m in attempt.members if (o := m.pod.controller) and o.kind == "Job"
    }
    if not owners or (attempt.framework == "Job" and attempt.number > 1):
        return attempt
    jobs = cluster.read(BATCH_JOBS, attempt.namespace)
    wanted = sum(
        min(job.spec.completions, job.spec.parallelism)
        for name, uid in owners
        if (job := jobs.get(name)) and job.uid == uid
    )
    return replace(attempt, expected=max(attempt.expected, wanted))


def _with_nvcre_record(
    cluster: Cluster, namespace: str, name: str, found: list[Attempt]
) -> list[Attempt]:
    if found and found[-1].framework != "NVCRE":
        return found
    name = found[-1].job if found else name
    job = cluster.read(NVCRE_JOBS, namespace).get(name)
    listed = job.annotations.get(_GROUP_NODES, "").replace(",", " ").split() if job else []
    if not listed:
        return found
    last = found[-1] if found else Attempt(namespace, name, "NVCRE", "", 1, (), expected=0)
    assigned = tuple(sorted(set(listed) - set(last.nodes)))
    expected = max(last.expected, len(set(listed)), len(last.members) + len(assigned))
    return [*found[:-1], replace(last, assigned=assigned, expected=expected)]
