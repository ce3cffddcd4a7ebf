"""Hard topology spread constraints, as kube-scheduler's PodTopologySpread has them."""

from collections import Counter
from collections.abc import Iterator, Sequence

from opskit.model.fit import FitCause, Limit, repelling_taints, unmet_selector
from opskit.model.node import Node
from opskit.model.pod import Pod
from opskit.model.selectors import LabelSelector, SpreadConstraint
from opskit.support.text import count


class SpreadFilter:
    """Where one pod may go, given the pods that have been added."""

    def __init__(self, pod: Pod, nodes: Sequence[Node]) -> None:
        constraints = pod.spec.topology_spread_constraints
        hard = [each for each in constraints if each.when_unsatisfiable == "DoNotSchedule"]
        labelled = [n for n in nodes if all(each.topology_key in n.labels for each in hard)]
        self._tallies = [_Tally(pod, each, labelled) for each in hard]

    @property
    def applies(self) -> bool:
        return bool(self._tallies)

    def add(self, other: Pod, node: Node) -> None:
        for tally in self._tallies:
            tally.add(other, node)

    def limits(self, node: Node) -> Iterator[Limit]:
        for tally in self._tallies:
            if why := tally.refusal(node):
                yield Limit(0, FitCause.SPREAD, why)


class _Tally:
    """The pods that one constraint counts, by the value of its label."""

    def __init__(self, pod: Pod, constraint: SpreadConstraint, nodes: Sequence[Node]) -> None:
        self._pod = pod
        self._constraint = constraint
        key = constraint.topology_key
        self._domains = {node.name: node.labels[key] for node in nodes if self._includes(node)}
        self._pods = dict.fromkeys(self._domains.values(), 0)
        # How many domains hold each number of pods, so that the least is quick to find.
        self._levels = Counter(self._pods.values())
        self._selector = _selector(pod, constraint)

    def add(self, other: Pod, node: Node) -> None:
        domain = self._domains.get(node.name)
        if domain is None or other.terminating or other.namespace != self._pod.namespace:
            return
        # Here alone, an empty selector selects nothing.
        if self._selector != LabelSelector() and self._selects(other):
            self._levels -= Counter([self._pods[domain]])
            self._pods[domain] += 1
            self._levels[self._pods[domain]] += 1

    def refusal(self, node: Node) -> str:
        constraint = self._constraint
        key = constraint.topology_key
        if key not in node.labels:
            return f"It lacks the label {key}"
        here = self._pods.get(node.labels[key], 0)
        too_few_domains = len(self._pods) < constraint.min_domains
        least = 0 if too_few_domains else min(self._levels, default=0)
        if here + self._selects(self._pod) - least <= constraint.max_skew:
            return ""
        floor = f"minDomains is {constraint.min_domains}" if too_few_domains else f"one has {least}"
        held = f"{key}={node.labels[key]} has {count(here, 'such pod')}"
        return f"{held}, {floor}, and maxSkew is {constraint.max_skew}"

    def _selects(self, pod: Pod) -> bool:
        return self._selector is not None and self._selector.matches(pod.labels)

    def _includes(self, node: Node) -> bool:
        constraint = self._constraint
        pod = self._pod
        if constraint.node_affinity_policy != "Ignore" and unmet_selector(pod, node):
            return False
        return constraint.node_taints_policy != "Honor" or not repelling_taints(pod, node)


def _selector(pod: Pod, constraint: SpreadConstraint) -> LabelSelector | None:
    if (given := constraint.label_selector) is None:
        return None
    own = {key: pod.labels[key] for key in constraint.match_label_keys if key in pod.labels}
    return LabelSelector(given.match_labels | own, given.match_expressions)
