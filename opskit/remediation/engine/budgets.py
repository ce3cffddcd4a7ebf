"""How many nodes may be out of service at once."""

import copy
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Self

from opskit.cluster.reader import Found
from opskit.config import Config, Guards, Topology, allowance
from opskit.model.node import Node
from opskit.model.policy import Limits, Policy
from opskit.remediation.engine.blocker import Blocker, Code
from opskit.support.text import name_list

_FLEET = "the fleet"
Fresher = Mapping[str, Node | None]
"""By name, what is known of nodes that a watch has yet to tell. None is one that has gone."""


def is_down(node: Node) -> bool:
    return node.cordoned or not node.ready


def limits_of(config: Config, policy: Policy) -> list[Guards | Limits]:
    """All of them hold, so the stricter decides."""
    return [config.guards, *filter(None, [policy.limits])]


def own_limits(config: Config) -> Limits:
    return Limits(config.guards.fleet_budget, config.guards.rack_budget, config.guards.exclude)


@dataclass(frozen=True)
class _Scopes:
    topology: Topology

    def __call__(self, node: Node) -> list[str]:
        if rack := self.topology.rack(node):
            return [_FLEET, rack if rack.startswith("rack-") else f"rack {rack}"]
        return [_FLEET]


def _by_being_down(node: Node) -> tuple[bool, ...]:
    return (True,) if is_down(node) else ()


def _by_name_and_uid(node: Node) -> tuple[str, str]:
    return node.name, node.uid


class Budgets:
    """Who is out of service, by scope: the fleet, and each rack.

    `busy` holds the name or UID of each node that anyone is acting on. The fleet is read through
    indexes, so this costs as much as there are nodes out, however many there are in all.
    """

    def __init__(
        self,
        config: Config,
        policy: Policy,
        fleet: Found[Node],
        busy: Collection[str],
        fresher: Fresher = MappingProxyType({}),
    ) -> None:
        self.out: dict[str, set[str]] = defaultdict(set)
        self.scopes = _Scopes(config.topology)
        self._limits = limits_of(config, policy)
        self._fleet = fleet
        self._busy = busy
        self._fresher = fresher
        self._removed = Counter[str]()
        acted_on = (node for key in busy for node in fleet.lookup(_by_name_and_uid, key))
        names = {node.name for node in (*fleet.lookup(_by_being_down, True), *acted_on)}
        for node in filter(None, map(self.node, names | fresher.keys())):
            if is_down(node) or self._is_busy(node):
                self.count_as_out(node)

    def copy(self) -> Self:
        other = copy.copy(self)
        other.out = defaultdict(set, {scope: set(names) for scope, names in self.out.items()})
        return other

    def node(self, name: str) -> Node | None:
        return self._fresher[name] if name in self._fresher else self._fleet.get(name)

    def allowed(self, scope: str) -> int:
        size = self._fleet.store.count(self.scopes, scope) - self._removed[scope]
        budgets = (e.fleet_budget if scope == _FLEET else e.rack_budget for e in self._limits)
        return min(allowance(budget, size) for budget in budgets)

    @property
    def is_spent(self) -> bool:
        """The fleet's is, so no node that is in service can be taken."""
        return len(self.out[_FLEET]) >= self.allowed(_FLEET)

    def adds_nothing(self, name: str) -> bool:
        """It is out already, or has gone."""
        return name in self.out[_FLEET] or self.node(name) is None

    def count_as_out(self, node: Node) -> None:
        for scope in self.scopes(node):
            self.out[scope].add(node.name)

    def repaired(self, node: Node) -> None:
        """It is back, unless someone else's cordon or action keeps it out."""
        if node.cordoned or self._is_busy(node):
            return
        for scope in self.scopes(node):
            self.out[scope].discard(node.name)

    def removed(self, node: Node) -> None:
        self._removed.update(self.scopes(node))
        for scope in self.scopes(node):
            self.out[scope].discard(node.name)

    def fitting(self, nodes: Iterable[Node], once_back: Collection[str] = ()) -> list[Node]:
        """Those that there is room for together. Repairing one that is down is free."""
        fit = []
        taken = Counter[str]()
        for node in nodes:
            scopes = [] if is_down(node) else self.scopes(node)
            if all(taken[scope] < self._room(scope, node, once_back) for scope in scopes):
                fit.append(node)
                taken.update(scopes)
        return fit

    def objections(self, node: Node) -> Iterator[Blocker]:
        for scope in self.scopes(node):
            if self._room(scope, node) <= 0:
                out = sorted(self.out[scope] - {node.name})
                yield Blocker(
                    Code.BUDGET,
                    f"The budget of {scope} is {self.allowed(scope)} out of service, and "
                    f"{len(out)} already are ({name_list(out) or 'none'}). "
                    "Wait for them, or repair or uncordon them.",
                )

    def _room(self, scope: str, node: Node, once_back: Collection[str] = ()) -> int:
        out = self.out[scope]
        return self.allowed(scope) - len(out) + len(out.intersection((node.name, *once_back)))

    def _is_busy(self, node: Node) -> bool:
        return node.name in self._busy or node.uid in self._busy
