"""Required affinity and anti-affinity among pods, as kube-scheduler's InterPodAffinity has them."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from opskit.cluster.reader import Reader
from opskit.model.fit import FitCause, Limit
from opskit.model.kinds import NAMESPACES
from opskit.model.node import Node
from opskit.model.pod import Affinity, Pod
from opskit.model.selectors import LabelSelector, PodAffinityTerm

_NAME = "kubernetes.io/metadata.name"
_Domain = tuple[str, str]
"""A node label and its value."""


class PodAffinityFilter:
    """Where one pod may go, given the pods that have been added.

    Attributes:
        unknown_namespaces: Those whose labels a term selects by, and that could not be read.
    """

    def __init__(self, reader: Reader, pod: Pod) -> None:
        self.unknown_namespaces: set[str] = set()
        self._reader = reader
        self._pod = pod
        affinity = pod.spec.affinity or Affinity()
        self._near = affinity.pod_affinity.required
        self._apart = affinity.pod_anti_affinity.required
        self._attracting: set[_Domain] = set()
        self._repelling: dict[_Domain, str] = {}
        """Each with the reason."""

    @property
    def applies(self) -> bool:
        return bool(self._near or self._apart or self._repelling)

    @cached_property
    def binds_copies(self) -> bool:
        """Whether one copy of the pod, once placed, changes where the next may go."""
        return bool(self._near and self._attracts(self._pod)) or bool(self._exclusive)

    def group_of(self, node: Node) -> tuple[str | None, ...]:
        """Copies that want one another all go to nodes of one group."""
        return tuple(node.labels.get(term.topology_key) for term in self._near)

    def add(self, other: Pod, node: Node) -> None:
        if self._near and self._attracts(other):
            self._attracting.update(*(_domain(term, node) for term in self._near))
        for term in self._apart:
            if self._selects(self._pod, term, other):
                self._repel(term, node, f"The pod must keep away from {other.key}")
        if other.spec.affinity is None:
            return
        for term in other.spec.affinity.pod_anti_affinity.required:
            if self._selects(other, term, self._pod):
                self._repel(term, node, f"The anti-affinity of {other.key} keeps the pod away")

    def limits(self, node: Node) -> Iterator[Limit]:
        # The first of some pods that want one another may go anywhere, or none ever would.
        is_first = not self._attracting and self._attracts(self._pod)
        for term in self._near:
            key = term.topology_key
            if key not in node.labels:
                yield Limit(0, FitCause.POD_AFFINITY, f"It lacks the label {key}")
            elif not is_first and (key, node.labels[key]) not in self._attracting:
                detail = f"No pod that it must be near is in {key}={node.labels[key]}"
                yield Limit(0, FitCause.POD_AFFINITY, detail)
        for domain in sorted(self._repelling.keys() & node.labels.items()):
            yield Limit(0, FitCause.POD_AFFINITY, self._repelling[domain])
        if any(key in node.labels for key in self._exclusive):
            yield Limit(1, FitCause.POD_AFFINITY, "")

    @cached_property
    def _exclusive(self) -> list[str]:
        """The node labels of which each value has room for one copy."""
        pod = self._pod
        return [term.topology_key for term in self._apart if self._selects(pod, term, pod)]

    def _repel(self, term: PodAffinityTerm, node: Node, why: str) -> None:
        for key, value in _domain(term, node):
            self._repelling.setdefault((key, value), f"{why}, by {key}")

    def _attracts(self, other: Pod) -> bool:
        """One pod has to meet all the terms."""
        return all(self._selects(self._pod, term, other) for term in self._near)

    def _selects(self, owner: Pod, term: PodAffinityTerm, other: Pod) -> bool:
        if term.label_selector is None or not term.label_selector.matches(other.labels):
            return False
        if other.namespace in term.namespaces:
            return True
        if (selector := term.namespace_selector) is None:
            return not term.namespaces and other.namespace == owner.namespace
        return selector.matches(self._labels_of(other.namespace, selector))

    def _labels_of(self, namespace: str, selector: LabelSelector) -> Mapping[str, str]:
        """Few may list namespaces, so they are read only if the name is not enough."""
        keys = {*selector.match_labels, *(each.key for each in selector.match_expressions)}
        if keys - {_NAME}:
            if namespace in self._namespaces:
                return self._namespaces[namespace]
            self.unknown_namespaces.add(namespace)
        return {_NAME: namespace}

    @cached_property
    def _namespaces(self) -> dict[str, dict[str, str]]:
        return {each.name: each.labels for each in self._reader.read(NAMESPACES).all()}


def _domain(term: PodAffinityTerm, node: Node) -> list[_Domain]:
    """Empty if the node lacks the term's label."""
    key = term.topology_key
    return [(key, node.labels[key])] if key in node.labels else []
