"""Conditions that no rule knows, held against the node's peers. They are never a failure."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from opskit.cluster.reader import Found
from opskit.detection.detector import DetectionResult, Evidence
from opskit.detection.gpu_counts import Sort, sort_of
from opskit.detection.rules import Rule
from opskit.model.base import Condition
from opskit.model.node import Node
from opskit.support.text import count

UNKNOWN_CONDITION = "UnknownCondition"
"""The reason of its findings."""
_KUBELETS = {"Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_TROUBLE = re.compile(
    r"(problem|error|fault|issue)s?|fail(ed|ing|ure)?|faulty|bad|broken|down|lost|missing|hung"
    r"|un(healthy|available|reachable)|degraded|inactive|corrupt\w*|flapping|mismatch|pressure"
)
_ALL_WELL = {"ready", "healthy", "available", "reachable", "ok", "good", "up", "passed"}
_FEW = 3


class _Sounds(IntEnum):
    """What its words suggest. That only chooses which side of a difference to show."""

    BAD = -1
    NEUTRAL = 0
    WELL = 1


@dataclass
class _Group:
    """Nodes that are compared with each other."""

    size: int = 0
    held: dict[str, dict[str, list[Condition]]] = field(default_factory=dict)
    """By type, then by status."""

    def add(self, conditions: Iterable[Condition]) -> None:
        self.size += 1
        for each in conditions:
            self.held.setdefault(each.type, {}).setdefault(each.status, []).append(each)


class UnknownConditions:
    """A node's peers are those of its sort in `fleet`, which may hold only one job's nodes.

    Attributes:
        results: A warning for each condition that sets one of `nodes` apart.
        shared: By `Type=Status`, how many of them have one that sounds bad, as all their peers do.
    """

    def __init__(self, rules: Sequence[Rule], fleet: Found[Node], nodes: Sequence[Node]) -> None:
        self.results: list[DetectionResult] = []
        self.shared = Counter[str]()
        self._rules, self._is_narrowed = rules, fleet.narrowed
        self._known: dict[tuple[str, str], bool] = {}
        self._unusual: dict[tuple[Sort, str], set[str]] = {}
        types = {c.type for node in nodes for c in node.status.conditions if _may_be_unknown(c)}
        self._types = {each for each in types if not any(rule.names(each) for rule in rules)}
        self._groups: dict[Sort, _Group] = defaultdict(_Group)
        for peer in fleet.all() if self._types else ():
            sort, conditions = sort_of(peer), self._of(peer)
            for each in {sort, sort.roughly()}:
                self._groups[each].add(conditions)
        for node in nodes if self._types else ():
            for condition in self._of(node):
                self._judge(node, condition)

    def _of(self, node: Node) -> list[Condition]:
        return [each for each in node.status.conditions if each.type in self._types]

    def _judge(self, node: Node, condition: Condition) -> None:
        sort = sort_of(node)
        if self._groups[sort].size < 2:
            sort = sort.roughly()
        group, type_, status = self._groups[sort], condition.type, condition.status
        by_status = group.held.get(type_, {})
        if status not in by_status:  # A watch changed the node between the two readings.
            return
        if (sort, type_) not in self._unusual:
            self._unusual[sort, type_] = _unusual(by_status, group.size)
        if status not in self._unusual[sort, type_] or self._is_known(condition):
            return
        label, unlike = f"{type_}={status}", group.size - len(by_status[status])
        if not unlike and group.size > 1 and not self._is_narrowed:
            self.shared[label] += 1
            return
        apart = f", unlike {count(unlike, 'node')} of its kind" if unlike else ""
        message = f"{label}{apart}; no rule knows this condition"
        raw = f"{label} {condition.reason}: {condition.message}".rstrip(": ")
        said = (Evidence(raw, condition.last_transition_time),)
        self.results.append(
            DetectionResult(False, node.name, UNKNOWN_CONDITION, message, True, "none", said)
        )

    def _is_known(self, condition: Condition) -> bool:
        """To a rule that goes by a pattern. Trying each is slow, so this is asked last."""
        key = condition.type, condition.status
        if key not in self._known:
            self._known[key] = any(rule.reacts_to(*key) for rule in self._rules)
        return self._known[key] or not _may_be_unknown(condition)


def _may_be_unknown(condition: Condition) -> bool:
    """NVSentinel's checks are an open set, which its rule tells by their reason."""
    type_, reason = condition.type, condition.reason
    return not (
        not type_
        or type_ in _KUBELETS
        or reason == f"{type_}IsHealthy"
        or (condition.status == "True" and reason.endswith("IsNotHealthy"))
    )


def _unusual(by_status: dict[str, list[Condition]], peers: int) -> set[str]:
    """The statuses of one type that are worth a look."""

    def how_usual(status: str) -> tuple[object, ...]:
        held = by_status[status]
        changed = max((t.timestamp() for c in held if (t := c.last_transition_time)), default=0)
        # In a tie, what changed last is the news. Then False is well, as in node-problem-detector.
        return status != "Unknown", _sounds(held[0]), len(held), -changed, status == "False"

    if len(by_status) > 1:
        return set(by_status) - {max(by_status, key=how_usual)}
    [(status, held)] = by_status.items()
    sounds = _sounds(held[0])
    # Where many have it and many do not, its agent is being rolled out.
    is_rare = len(held) <= min(peers - len(held), max(_FEW, peers // 10))
    return {status} if sounds is _Sounds.BAD or (is_rare and sounds is _Sounds.NEUTRAL) else set()


def _sounds(condition: Condition) -> _Sounds:
    if condition.status not in ("True", "False"):
        return _Sounds.NEUTRAL
    votes = {_tone(condition.type) * (1 if condition.status == "True" else -1)}
    if condition.reason != condition.type:
        votes.add(_tone(condition.reason))
    return _Sounds(sum(votes))


def _tone(name: str) -> int:
    """1 for `LinkUp` or `HasNoIssues`, -1 for `LinkDown` or `NotReady`, and else 0."""
    words = [word.lower() for word in _WORD.findall(name.rpartition("/")[2])]
    sign = -1 if "no" in words or "not" in words else 1
    if words and words[-1] in _ALL_WELL:
        return sign
    return -sign if any(map(_TROUBLE.fullmatch, words)) else 0
