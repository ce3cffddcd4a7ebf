"""How many nodes may be out of service at once."""

from collections.abc import Collection, Iterator, Sequence

from opskit.config import Config, allowance
from opskit.model.node import Node
from opskit.remediation.engine.blocker import Blocker, Code
from opskit.support.text import some


def is_down(node: Node) -> bool:
    return node.cordoned or not node.ready


def budgets(
    config: Config, node: Node, fleet: Sequence[Node], busy: Collection[str]
) -> Iterator[Blocker]:
    """`busy` holds the name or UID of each node that anyone is acting on."""
    scopes = [("the fleet", fleet, config.guards.fleet_budget)]
    if rack := config.topology.rack(node):
        mates = [other for other in fleet if config.topology.rack(other) == rack]
        scopes.append((f"rack {rack}", mates, config.guards.rack_budget))
    for scope, members, budget in scopes:
        others = (each for each in members if each.name != node.name)
        out = sorted(n.name for n in others if is_down(n) or n.name in busy or n.uid in busy)
        allowed = allowance(budget, len(members))
        if len(out) >= allowed:
            yield Blocker(
                Code.BUDGET,
                f"The budget of {scope} is {allowed} out of service, and {len(out)} already are "
                f"({some(out) or 'none'}). Wait for them, or repair them first.",
            )
