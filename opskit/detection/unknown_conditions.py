"""Conditions that no rule knows, held against the node's peers. They are never a failure."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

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
_STATUSES = ("True", "False", "Unknown")
_FEW = 3


class _Sounds(IntEnum):
    """What its words suggest. That only chooses which side of a difference to show."""

    BAD = -1
    NEUTRAL = 0
    WELL = 1


class _Spread(NamedTuple):
    """Of one type of condition, among nodes of one sort."""

    peers: int
    holders: dict[str, int]
    """By status."""
    unusual: set[str]
    """The statuses that are worth a look."""
    alike: bool
    """False where the node is the only one of its type, and so is held against other types."""


class UnknownConditions:
    """A node's peers are those of its sort in `fleet`, which may hold only one job's nodes.

    Attributes:
        results: A warning for each condition that sets one of `nodes` apart.
        shared: By `Type=Status`, how many of them have one that sounds bad, as all their peers do.
    """

    def __init__(self, rules: Sequence[Rule], fleet: Found[Node], nodes: Sequence[Node]) -> None:
        self.results: list[DetectionResult] = []
        self.shared = Counter[str]()
        self._rules = rules
        self._fleet = fleet
        self._known: dict[tuple[str, str], bool] = {}
        self._spreads: dict[tuple[Sort, str], _Spread] = {}
        types = {c.type for node in nodes for c in node.status.conditions if _may_be_unknown(c)}
        types = {each for each in types if not any(rule.names(each) for rule in rules)}
        if not types:
            return
        for node in nodes:
            sort = sort_of(node)
            for condition in node.status.conditions:
                if condition.type in types:
                    self._compare_with_peers(node, condition, self._spread(sort, condition.type))

    def _spread(self, sort: Sort, type_: str) -> _Spread:
        if (sort, type_) not in self._spreads:
            lookup = self._fleet.lookup
            among = sort if len(lookup(_by_sort, sort)) > 1 else sort.roughly()
            peers = len(lookup(_by_sort, among))
            by_status = {each: lookup(_by_status, (among, type_, each)) for each in _STATUSES}
            held = {status: found for status, found in by_status.items() if found}
            holders = {status: len(found) for status, found in held.items()}
            unusual = _unusual(type_, held, peers, alike=among == sort)
            self._spreads[sort, type_] = _Spread(peers, holders, unusual, among == sort)
        return self._spreads[sort, type_]

    def _compare_with_peers(self, node: Node, condition: Condition, spread: _Spread) -> None:
        status = _status(condition)
        if status not in spread.unusual or self._is_known(condition):
            return
        label = f"{condition.type}={status}"
        unlike = spread.peers - spread.holders[status]
        if not unlike and spread.peers > 1 and not self._fleet.narrowed:
            self.shared[label] += 1
            return
        kind = "of its kind" if spread.alike else "of another kind"
        apart = f", unlike {count(unlike, 'node')} {kind}" if unlike else ""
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
    type_ = condition.type
    reason = condition.reason
    return not (
        not type_
        or type_ in _KUBELETS
        or reason == f"{type_}IsHealthy"
        or (condition.status == "True" and reason.endswith("IsNotHealthy"))
    )


def _status(condition: Condition) -> str:
    return condition.status if condition.status in _STATUSES else "Unknown"


# These two are indexes, so that a question about one node does not go through the fleet again.
def _by_sort(node: Node) -> tuple[Sort, Sort]:
    sort = sort_of(node)
    return sort, sort.roughly()


def _by_status(node: Node) -> list[tuple[Sort, str, str]]:
    held = [(c.type, _status(c)) for c in node.status.conditions if c.type not in _KUBELETS]
    return [(sort, *each) for sort in _by_sort(node) for each in held]


def _unusual(type_: str, held: dict[str, list[Node]], peers: int, *, alike: bool) -> set[str]:
    def conditions(status: str) -> Iterator[Condition]:
        return filter(None, (node.condition(type_) for node in held[status]))

    def last_change(status: str) -> float:
        times = (each.last_transition_time for each in conditions(status))
        return max((time.timestamp() for time in times if time), default=0)

    sounds = {status: _sounds(next(conditions(status))) for status in held}
    if len(held) > 1:
        rank = {status: (status != "Unknown", sounds[status], len(held[status])) for status in held}
        usual = [status for status in held if rank[status] == max(rank.values())]
        # In a tie, what changed last is the news. Then False is well, as in node-problem-detector.
        if len(usual) > 1:
            usual.sort(key=lambda status: (last_change(status), status != "False"))
        return held.keys() - {usual[0]}
    # Where many have it and many do not, its agent is being rolled out.
    holders = sum(map(len, held.values()))
    is_rare = holders <= min(peers - holders, max(_FEW, peers // 10))
    # Another type of machine may run other agents, and they rest at False.
    is_rare = is_rare and (alike or "False" not in held)
    most_shown = _Sounds.NEUTRAL if is_rare else _Sounds.BAD
    return {status for status in held if sounds[status] <= most_shown}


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
