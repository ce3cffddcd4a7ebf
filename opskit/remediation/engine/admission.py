"""Budgets that hold when many people start at once.

Counting and then starting is a race. So each start adds itself to one shared ConfigMap by
compare-and-swap, and counts again if anybody else got in between.
"""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence

from opskit.config import Config
from opskit.errors import Conflict, NotFound
from opskit.kube.api import Api
from opskit.model.journal import Journal
from opskit.model.kinds import CONFIG_MAPS, LEASES, NODES
from opskit.model.node import Node
from opskit.model.objects import Lease
from opskit.remediation.checks.guards import budgets, is_down
from opskit.remediation.engine.blocker import Blocker
from opskit.remediation.engine.lock import held_by, holder
from opskit.remediation.engine.owned import list_stored

LEDGER = "opskit-admitted"


def _admitted(api: Api, namespace: str, ledger: Collection[str]) -> list[Journal]:
    journals = list_stored(api, Journal, namespace, "=open")
    return [journal for journal in journals if journal.id in ledger or journal.done("lock")]


def _foreign(lease: Lease) -> bool:
    return not any(
        owner.name.startswith("opskit-") and owner.kind == "ConfigMap"
        for owner in lease.metadata.owner_references
    )


def _objections(
    api: Api,
    config: Config,
    namespace: str,
    node: Node,
    others: Sequence[Journal],
    fleet: Callable[[], Sequence[Node]] | None,
) -> Iterator[Blocker]:
    # An open journal keeps others out even while the janitor, or nobody, has the Lease.
    yield from (held_by(other) for other in others if other.node.name == node.name)
    if fleet and not is_down(node):
        busy = {other.node.name for other in others}
        busy |= {lease.name for lease in api.all(LEASES, namespace) if _foreign(lease)}
        yield from budgets(config, node, fleet(), busy)


def preview(
    api: Api, config: Config, namespace: str, node: Node, fleet: Callable[[], Sequence[Node]] | None
) -> list[Blocker]:
    """What `admit` would say now. With no `fleet`, budgets are not counted."""
    ledger = api.get(CONFIG_MAPS, LEDGER, namespace)
    others = _admitted(api, namespace, ledger.data if ledger else ())
    found = list(_objections(api, config, namespace, node, others, fleet))
    lease = api.get(LEASES, node.name, namespace)
    if lease and (blocker := holder(api, lease)) and blocker not in found:
        found.insert(0, blocker)
    return found


def admit(
    api: Api,
    config: Config,
    namespace: str,
    journal: Journal,
    node: Node,
    fence: Callable[[], None],
) -> list[Blocker]:
    """Enter the action in the ledger, or return what stands in its way."""
    free = journal.kind == "uncordon" or "budget" in journal.options.overrides
    while True:
        ledger = api.get(CONFIG_MAPS, LEDGER, namespace)
        entries = ledger.data if ledger else {}
        if journal.id in entries:
            return []
        others = [j for j in _admitted(api, namespace, entries) if j.id != journal.id]
        # Nodes are read after journals: an action that ends in between still counts, as a cordon.
        fleet = None if free else lambda: api.all(NODES)
        if found := list(_objections(api, config, namespace, node, others, fleet)):
            return found
        data = {j.id: j.node.name for j in (*others, journal)}
        fence()
        with contextlib.suppress(Conflict, NotFound):
            if ledger:
                api.patch(CONFIG_MAPS, ledger, {"data": dict.fromkeys(entries) | data})
            else:
                metadata = {"name": LEDGER, "namespace": namespace}
                api.create(CONFIG_MAPS, {"metadata": metadata, "data": data})
            return []
