"""Nodes that are off limits, and how many may be out of service at once."""

from collections.abc import Collection, Iterator, Sequence

from opskit.cluster.live import JANITOR_NAMESPACE
from opskit.config import Config, allowance
from opskit.errors import Forbidden
from opskit.kube.api import Api
from opskit.model.kinds import CONFIG_MAPS
from opskit.model.node import Node
from opskit.model.selectors import parse_selector
from opskit.remediation.engine.blocker import Blocker
from opskit.support.text import some

_CONTROL_PLANE = ("control-plane", "master", "controlplane", "etcd")


def off_limits(config: Config, node: Node) -> Iterator[Blocker]:
    roles = (f"node-role.kubernetes.io/{role}" for role in _CONTROL_PLANE)
    if any(role in node.labels or node.tainted(role) for role in roles):
        message = f"{node.name} is a control-plane node. Use your cluster's own procedure."
        yield Blocker("control-plane", message)
    for selector in config.guards.exclude:
        if parse_selector(selector).matches(node.labels):
            message = f"{node.name} matches {selector!r} under guards.exclude in opskit.toml."
            yield Blocker("excluded", message)


def circuit_breaker(api: Api) -> Iterator[Blocker]:
    name = f"{JANITOR_NAMESPACE}/circuit-breaker"
    try:
        breaker = api.get(CONFIG_MAPS, "circuit-breaker", JANITOR_NAMESPACE)
    except Forbidden:
        message = f"You may not read ConfigMap {name}, so NVSentinel's breaker may be tripped."
        yield Blocker("circuit-breaker", message)
    else:
        if breaker and breaker.data.get("status") == "TRIPPED":
            message = f"NVSentinel's circuit breaker ({name}) is tripped. Find out why first."
            yield Blocker("circuit-breaker", message)


def is_down(node: Node) -> bool:
    return node.cordoned or not node.ready


def budgets(
    config: Config, node: Node, fleet: Sequence[Node], busy: Collection[str]
) -> Iterator[Blocker]:
    """`busy` names the nodes that anyone is acting on. Repairing a node that is down is free."""
    if is_down(node):
        return
    scopes = [("the fleet", fleet, config.guards.fleet_budget)]
    if rack := config.topology.rack(node):
        mates = [other for other in fleet if config.topology.rack(other) == rack]
        scopes.append((f"rack {rack}", mates, config.guards.rack_budget))
    for scope, members, budget in scopes:
        out = [n.name for n in members if n.name != node.name and (is_down(n) or n.name in busy)]
        if len(out) >= (allowed := allowance(budget, len(members))):
            yield Blocker(
                "budget",
                f"The budget of {scope} is {allowed} out of service, and {len(out)} already are "
                f"({some(sorted(out)) or 'none'}). Wait for them, or repair them first.",
            )
