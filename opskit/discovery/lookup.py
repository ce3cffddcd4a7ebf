"""From a name to a job's attempts and nodes."""

from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from opskit.cluster.base import Cluster
from opskit.cluster.cases import CASE_FILES
from opskit.cluster.reader import Reader
from opskit.cluster.remembered import Remembered, remembering
from opskit.cluster.selectors import named
from opskit.discovery.attempts import Attempt
from opskit.discovery.catalog import Catalog
from opskit.discovery.finder import Finder, by_name
from opskit.discovery.labels import frameworks
from opskit.discovery.recall import recall, where_it_was_sought
from opskit.errors import InvalidInput, NotFound, did_you_mean
from opskit.metrics.series import PROMETHEUS
from opskit.model.gaps import Gap
from opskit.model.kinds import NODES, NVCRE_JOBS, PODS
from opskit.support.text import name_list

_GROUP_NODES = "nvcre.nvidia.com/group-nodes"


class Discovered(NamedTuple):
    attempts: list[Attempt]
    gaps: tuple[Gap, ...]


def live_nodes(
    cluster: Cluster, namespace: str, job: str, *, attempt: int | None = None
) -> list[str]:
    """Where a job is now: the nodes of its pods that are Running or Pending.

    Args:
        cluster: A live cluster or a recording.
        namespace: The job's namespace.
        job: The name of the job, of its workload object or of one of its pods.
        attempt: Only this one, counted from 1. By default, all.

    Returns:
        The nodes' names, sorted. There are none if no job has that name.

    Raises:
        InvalidInput: `namespace` is empty.
        NotFound: The job has no such attempt.
        Unavailable: The namespace's pods cannot be read.

    Example:
        >>> opskit.live_nodes(cluster, "research", "llama-70b")
        []
    """
    found = discover(cluster, namespace, job, attempt).attempts
    pods = (pod for each in found for pod in each.pods)
    return sorted({pod.node_name for pod in pods if pod.phase in ("Running", "Pending")} - {""})


def placed_nodes(
    cluster: Cluster, namespace: str, job: str, *, attempt: int | None = None
) -> list[str]:
    """Where a job ran: the nodes of its pods in any phase, even of pods that are gone.

    `placement` says where each node is known from.

    Args:
        cluster: A live cluster or a recording.
        namespace: The job's namespace.
        job: The name of the job, of its workload object or of one of its pods.
        attempt: Only this one, counted from 1. By default, all.

    Returns:
        The nodes' names, sorted. There are none if no job has that name.

    Raises:
        InvalidInput: `namespace` is empty.
        NotFound: The job has no such attempt.
        Unavailable: The namespace's pods cannot be read.

    Example:
        >>> opskit.placed_nodes(cluster, "research", "llama-70b")[:2]
        ['gpu-000', 'gpu-001']
    """
    found = discover(cluster, namespace, job, attempt).attempts
    return sorted({node for each in found for node in each.nodes})


def discover(
    reader: Reader,
    namespace: str,
    name: str,
    number: int | None = None,
    *,
    events: bool = True,
    at: datetime | None = None,
) -> Discovered:
    """The attempts of the job with this name or alias, or that has a pod of this name.

    Without `events`, only what the cluster still has is asked, and no case file or Prometheus.
    """
    if not namespace:
        raise InvalidInput("A job is found within one namespace. Give its name, such as 'default'.")
    reader = remembering(reader) if events else reader
    gaps: list[Gap] = []

    def find() -> list[Attempt]:
        finder = Finder(reader, namespace, Catalog(reader, namespace, events=events))
        found = finder.by_any_name(name) or finder.by_deleted_pod(name)
        if finder.widen_for(found):
            found = finder.by_any_name(name) or finder.by_deleted_pod(name)
        found = _with_nvcre_record(finder.catalog, namespace, name, found)
        gaps.extend(finder.gaps)
        return found

    if isinstance(reader, Remembered):
        found = recall(reader, namespace, name, at, find)
        gaps += reader.gaps
    else:
        found = find()
    if number is not None and found and number not in (each.number for each in found):
        raise NotFound(f"{namespace}/{name} has no attempt {number}. {_choices(found)}")
    chosen = [each for each in found if number in (None, each.number)]
    return Discovered(chosen, tuple(dict.fromkeys(gaps)))


def require_attempts(
    reader: Reader,
    namespace: str,
    name: str,
    number: int | None = None,
    *,
    at: datetime | None = None,
) -> Discovered:
    """As `discover`, but a name that matches nothing is an error that suggests near ones."""
    reader = remembering(reader)
    found = discover(reader, namespace, name, number, at=at)
    if found.attempts:
        return found
    advice = did_you_mean(name, (each.job for each in all_attempts(reader, namespace).attempts))
    advice = _elsewhere(reader, name) or advice
    if reader.read(NODES, only=named([name])).get(name):
        advice = f" That is a node, and `opskit jobs --node {name}` lists its jobs."
    advice = advice or " It may have been deleted; `opskit jobs` lists what is left."
    advice += where_it_was_sought(reader, at, found.gaps)
    if others := [gap.source for gap in found.gaps if gap.source not in (PROMETHEUS, CASE_FILES)]:
        advice += f" These could not be read: {name_list(dict.fromkeys(others))}."
    raise NotFound(f"No job or pod is named {name!r} in namespace {namespace!r}.{advice}")


def all_attempts(reader: Reader, namespace: str | None = None) -> Discovered:
    """Oldest first within each job. Pods of no job are left out."""
    finder = Finder(reader, namespace, Catalog(reader, namespace))
    return Discovered(finder.everything(first_runs=True), finder.gaps)


def attempts_with_a_past(reader: Reader) -> Discovered:
    """As `all_attempts`, without the many jobs of which no attempt and no pod has ended."""
    finder = Finder(reader, None, Catalog(reader, None))
    return Discovered(finder.everything(first_runs=False), finder.gaps)


def _elsewhere(reader: Reader, name: str) -> str:
    names = frameworks(reader.config.jobs).names
    pods = reader.read(PODS).all()
    keys = {key for pod in pods for key in (*names(pod), *by_name(pod)) if key[1] == name}
    return f" Did you mean {name_list(sorted(map('/'.join, keys)))}?" if keys else ""


def _choices(found: list[Attempt]) -> str:
    numbers = sorted({each.number for each in found})
    if numbers == list(range(1, len(numbers) + 1)):
        return f"Choose 1 to {len(numbers)}."
    return f"Nothing is left of the others; choose {name_list(map(str, numbers), 8)}."


def _with_nvcre_record(
    catalog: Catalog, namespace: str, name: str, found: list[Attempt]
) -> list[Attempt]:
    if found and found[-1].framework != "NVCRE":
        return found
    name = found[-1].job if found else name
    job = catalog.read(NVCRE_JOBS, named([name])).get(name)
    listed = job.annotations.get(_GROUP_NODES, "").replace(",", " ").split() if job else []
    if not listed:
        return found
    last = found[-1] if found else Attempt(namespace, name, "NVCRE", "", 1, (), expected=0)
    assigned = tuple(sorted(set(listed) - set(last.nodes)))
    expected = max(last.expected, len(set(listed)), len(last.members) + len(assigned))
    return [*found[:-1], replace(last, assigned=assigned, expected=expected)]
