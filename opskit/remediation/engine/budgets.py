"""How many nodes may be out of service at once."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from opskit.config import Config, allowance
from opskit.model.node import Node
from opskit.remediation.engine.blocker import Blocker, Code
from opskit.support.text import some

_FLEET = "the fleet"


def is_down(node: Node) -> bool:
    return node.cordoned or not node.ready


class Budgets:
    """Who is out of service, by scope: the fleet, and each rack.

    `busy` holds the name or UID of each node that anyone is acting on.
    """

    def __init__(self, config: Config, fleet: Sequence[Node], busy: Collection[str]) -> None:
        self.out: dict[str, set[str]] = defaultdict(set)
        self._config, self._busy = config, busy
        self._sizes = Counter(scope for node in fleet for scope in self.scopes(node))
        for node in fleet:
            if is_down(node) or self._is_busy(node):
                self.take(node)

    def scopes(self, node: Node) -> list[str]:
        if rack := self._config.topology.rack(node):
            return [_FLEET, rack if rack.startswith("rack-") else f"rack {rack}"]
        return [_FLEET]

    def allowed(self, scope: str) -> int:
        guards = self._config.guards
        budget = guards.fleet_budget if scope == _FLEET else guards.rack_budget
        return allowance(budget, self._sizes[scope])

    def take(self, node: Node) -> None:
        for scope in self.scopes(node):
            self.out[scope].add(node.name)

    def repaired(self, node: Node) -> None:
        """It is back, unless someone else's cordon or action keeps it out."""
        for scope in () if node.cordoned or self._is_busy(node) else self.scopes(node):
            self.out[scope].discard(node.name)

    def removed(self, node: Node) -> None:
        self._sizes.subtract(self.scopes(node))
        for scope in self.scopes(node):
            self.out[scope].discard(node.name)

    def without_room_for(self, node: Node) -> list[str]:
        def others(scope: str) -> int:
            return len(self.out[scope]) - (node.name in self.out[scope])

        return [scope for scope in self.scopes(node) if others(scope) >= self.allowed(scope)]

    def objections(self, node: Node) -> Iterator[Blocker]:
        for scope in self.without_room_for(node):
            out = sorted(self.out[scope] - {node.name})
            yield Blocker(
                Code.BUDGET,
                f"The budget of {scope} is {self.allowed(scope)} out of service, and {len(out)} "
                f"already are ({some(out) or 'none'}). Wait for them, or repair or uncordon them.",
            )

    def _is_busy(self, node: Node) -> bool:
        return node.name in self._busy or node.uid in self._busy
