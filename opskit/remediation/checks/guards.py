"""Nodes that are off limits, and NVSentinel's word that nothing should be touched."""

from collections.abc import Iterator

from opskit.cluster.live import JANITOR_NAMESPACE, LiveCluster
from opskit.config import Config
from opskit.errors import Forbidden
from opskit.model.kinds import CONFIG_MAPS
from opskit.model.node import Node
from opskit.model.objects import ConfigMap
from opskit.model.policy import Policy
from opskit.model.selectors import parse_selector
from opskit.remediation.engine.blocker import Blocker, Code, Note
from opskit.remediation.engine.budgets import limits_of

_CONTROL_PLANE = ("control-plane", "master", "controlplane", "etcd")
_BREAKER = "circuit-breaker"


def off_limits(config: Config, policy: Policy, node: Node) -> Iterator[Blocker]:
    roles = (f"node-role.kubernetes.io/{role}" for role in _CONTROL_PLANE)
    if any(role in node.labels or node.tainted(role) for role in roles):
        message = f"{node.name} is a control-plane node. Use your cluster's own procedure."
        yield Blocker(Code.CONTROL_PLANE, message)
    for selector in (each for limits in limits_of(config, policy) for each in limits.exclude):
        if parse_selector(selector).matches(node.labels):
            message = f"{node.name} matches {selector!r} under guards.exclude in opskit.toml."
            yield Blocker(Code.EXCLUDED, message)


def circuit_breaker(cluster: LiveCluster) -> Iterator[Blocker | Note]:
    """NVSentinel keeps it in whichever namespace it was installed in."""
    likely = dict.fromkeys((cluster.lock_namespace, JANITOR_NAMESPACE))
    breakers: list[ConfigMap | None] = []
    for namespace in likely:
        try:
            breakers.append(cluster.api.get(CONFIG_MAPS, _BREAKER, namespace))
        except Forbidden:
            yield Blocker(
                Code.CIRCUIT_BREAKER,
                f"You may not read ConfigMap {namespace}/{_BREAKER}, so NVSentinel's breaker may "
                "be tripped.",
            )
    try:
        breakers += cluster.api.listing(CONFIG_MAPS, fields={"metadata.name": _BREAKER}).items
    except Forbidden:
        places = " and ".join(likely)
        yield Note(f"NVSentinel's breaker was looked for only in {places}: you may not list it.")
    for breaker in filter(None, breakers):
        if breaker.data.get("status") == "TRIPPED":
            message = (
                f"NVSentinel's circuit breaker ({breaker.key}) is tripped. Find out why first."
            )
            yield Blocker(Code.CIRCUIT_BREAKER, message)
