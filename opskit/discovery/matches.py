"""From whatever an SRE has to hand to the job, pod or node that it stands for."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from opskit.cluster.base import Cluster
from opskit.cluster.reader import Found
from opskit.cluster.remembered import Remembered, remembering
from opskit.discovery.labels import frameworks
from opskit.discovery.lookup import Discovered, all_attempts, discover
from opskit.discovery.mentions import addresses_in, locate
from opskit.discovery.recall import namespaces_with
from opskit.discovery.tables import jobs_table
from opskit.errors import InvalidInput
from opskit.metrics.series import PROMETHEUS
from opskit.model.gaps import Cause, Gap
from opskit.model.kinds import NODES, PODS
from opskit.model.node import Node
from opskit.model.pod import Pod
from opskit.support.frames import texts

if TYPE_CHECKING:
    import pandas as pd

_LONGEST_TEXT = 100_000
_MOST_MATCHES = 8
_LONGEST_NAME = 320
_A_NAME = re.compile(r"([a-z0-9-]{1,63}/)?[a-z][a-z0-9.-]*")
# As kubectl prints them before a name.
_PREFIXES = ("pod/", "pods/", "node/", "nodes/", "job/", "job.batch/")


@dataclass(frozen=True)
class Match:
    """One thing that `search` found.

    Attributes:
        mention: The words that led to it.
        job: As `namespace/name`, if it is a job or in one.
        pod: The pod's name, if it is one.
        node: The node, or the pod's node.
        how: How it was worked out, or why it could not be.
        reporter: It wrote the pasted line, and so is seldom the one at fault.
        guess: Its name is only close to the text.
    """

    mention: str
    job: str = ""
    pod: str = ""
    node: str = ""
    how: str = ""
    reporter: bool = False
    guess: bool = False


def search(
    cluster: Cluster, text: str, *, job: str = "", attempt: int | None = None
) -> list[Match]:
    """What a job, pod, node, rank, address or pasted error stands for. It only reads.

    Args:
        cluster: A live cluster or a recording.
        text: Up to 100,000 characters. A name needs no namespace.
        job: As `namespace/name`. Ranks are of this job, and it is looked in first.
        attempt: Of that job. By default, the latest one that failed.

    Returns:
        What the text names, or else the names that are close to it, or else nothing. If
        Prometheus could not be asked, a last guess with no job or node says why.

    Raises:
        InvalidInput: The text is too long.
        Unavailable: The pods cannot be read.

    Example:
        >>> opskit.discovery.search(cluster, "lama-70b")[0].job
        'research/llama-70b'
    """
    if len(text) > _LONGEST_TEXT:
        raise InvalidInput(f"That is over {_LONGEST_TEXT:,} characters. Paste only the error.")
    text = text.strip().strip("\"'`")
    finder = _Finder(cluster, job, attempt)
    if len(text.split()) != 1 or len(text) > _LONGEST_NAME:
        return finder.in_text(text)
    name = text.lower().rstrip(".,;:")
    if name.isdecimal():  # Tables show node ranks, and logs process ranks.
        as_node_rank = [each for each in finder.in_text(f"node rank {name}") if each.pod]
        return finder.jobs_named(name) or finder.in_text(name) + as_node_rank
    bare = next((name.removeprefix(each) for each in _PREFIXES if name.startswith(each)), name)
    return (
        finder.jobs_named(name)
        or finder.jobs_named(bare)
        or finder.in_text(bare)
        or finder.in_the_cluster(bare)
        or finder.close_to(bare) + finder.unasked(bare)
    )


def jobs_matching(cluster: Cluster, text: str) -> "pd.DataFrame":
    """The rows of `jobs` for a job's or a pod's exact name, with or without its namespace."""
    matches = search(cluster, text)
    reader = remembering(cluster)
    found = []
    for key in dict.fromkeys(each.job for each in matches if each.job and not each.guess):
        namespace, _, name = key.partition("/")
        found.append(discover(reader, namespace, name))
    # That nothing was found says little where the pods or Prometheus could not be read.
    gaps = [*cluster.read(PODS).gaps, *(gap for each in found for gap in each.gaps)]
    unasked = (each for each in matches if each.guess and not (each.job or each.node))
    gaps += (Gap(PROMETHEUS, Cause.UNREACHABLE, each.how) for each in unasked)
    attempts = [attempt for each in found for attempt in each.attempts]
    return jobs_table(Discovered(attempts, tuple(dict.fromkeys(gaps))))


def _by_pod_alias(pod: Pod) -> tuple[str, ...]:
    return pod.name, pod.key, pod.status.pod_ip


def _by_node_alias(node: Node) -> tuple[str, ...]:
    addresses = (each.address.lower() for each in node.status.addresses)
    return node.name, node.name.partition(".")[0], node.provider_id.rpartition("/")[2], *addresses


class _Finder:
    def __init__(self, cluster: Cluster, job: str, attempt: int | None) -> None:
        self._cluster = cluster
        self._past = remembering(cluster)
        self._job = job
        self._attempt = attempt

    def jobs_named(self, name: str) -> list[Match]:
        found = (key for key in self._every_job if name in (key, key.partition("/")[2]))
        return [Match(name, job=key) for key in found]

    def in_text(self, text: str) -> list[Match]:
        """An address that is not this job's may well be another's."""
        if not self._job:
            return [match for each in addresses_in(text) for match in self.in_the_cluster(each)]
        namespace, _, name = self._job.partition("/")
        try:
            found = locate(self._cluster, namespace, name, text, attempt=self._attempt)
        except InvalidInput:
            return []
        matches = []
        for row, reporter in zip(texts(found), found["reporter"], strict=True):
            mention, pod, node, how = (row[name] for name in ("mention", "pod", "node", "how"))
            elsewhere = [] if pod else self.in_the_cluster(mention)
            matches += elsewhere or [Match(mention, pod and self._job, pod, node, how, reporter)]
        return matches

    def in_the_cluster(self, name: str) -> list[Match]:
        if not name:
            return []
        if nodes := self._cluster.read(NODES).lookup(_by_node_alias, name):
            return [Match(name, node=node.name) for node in nodes[:_MOST_MATCHES]]
        if pods := self._pods.lookup(_by_pod_alias, name):
            return [self._as_match(name, pod) for pod in pods[:_MOST_MATCHES]]
        return list(self._by_other_names(name))

    def close_to(self, name: str) -> list[Match]:
        known = {key: [Match(name, job=key, guess=True)] for key in self._every_job}
        for key, matches in list(known.items()):
            known.setdefault(key.partition("/")[2], []).extend(matches)
        for node in self._cluster.read(NODES).all():
            known.setdefault(node.name, []).append(Match(name, node=node.name, guess=True))
        near = difflib.get_close_matches(name, known, _MOST_MATCHES, cutoff=0.75)
        # A part of a name, or a pod's name that begins with its job's.
        parts = [each for each in known if name in each or name.startswith(f"{each}-")]
        found = (match for each in (*near, *sorted(parts)) for match in known[each])
        return list(dict.fromkeys(found))[:_MOST_MATCHES]

    def unasked(self, name: str) -> list[Match]:
        """Why a job that is gone may not have been found."""
        gaps = self._past.gaps if isinstance(self._past, Remembered) else []
        return [Match(name, how=gap.detail, guess=True) for gap in gaps[:1]]

    def _by_other_names(self, name: str) -> Iterator[Match]:
        """A deleted pod, or a workload that is not listed as a job."""
        namespace, _, bare = name.rpartition("/")
        begun = (key.partition("/") for key in self._every_job)
        spaces = [namespace] if namespace else [s for s, _, job in begun if bare.startswith(job)]
        known = {key.partition("/")[0] for key in self._every_job}
        spaces = [space for space in spaces if space in known or self._has_pods_in(space)]
        if isinstance(self._past, Remembered) and _A_NAME.fullmatch(name):
            spaces += [namespace] if namespace else namespaces_with(self._past, bare)
        for space in dict.fromkeys(spaces):
            for attempt in discover(self._past, space, bare).attempts[-1:]:
                pod = next((m.pod for m in attempt.members if m.pod.name == bare), None)
                yield Match(
                    name, attempt.key, pod.name if pod else "", pod.node_name if pod else ""
                )

    def _has_pods_in(self, namespace: str) -> bool:
        return bool(self._cluster.read(PODS, namespace).all())

    def _as_match(self, mention: str, pod: Pod) -> Match:
        labels = frameworks(self._cluster.config.jobs).labels_of(pod)
        found = discover(self._cluster, pod.namespace, pod.name).attempts if labels else []
        return Match(mention, found[-1].key if found else pod.key, pod.name, pod.node_name)

    @cached_property
    def _pods(self) -> Found[Pod]:
        """Of the whole cluster or, for a user with rights in one namespace, of that."""
        everywhere = self._cluster.read(PODS)
        if everywhere.gaps and not everywhere.all():
            return self._cluster.read(PODS, self._job.partition("/")[0] or self._cluster.namespace)
        return everywhere

    @cached_property
    def _every_job(self) -> list[str]:
        attempts = all_attempts(self._cluster, self._pods.namespace).attempts
        return list(dict.fromkeys(attempt.key for attempt in attempts))
