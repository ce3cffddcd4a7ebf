"""One action on a node, and budgets that hold when many people start at once.

Counting and then starting is a race. So each start adds itself to one shared ConfigMap by
compare-and-swap, and counts again if anybody else got in between.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from opskit.cluster.journal_labels import NODE_UID
from opskit.cluster.live import LiveCluster
from opskit.model.journal import Journal
from opskit.model.kinds import CONFIG_MAPS, LEASES, NODES, ROLLOUTS
from opskit.model.node import Node
from opskit.model.objects import Lease
from opskit.model.policy import Policy
from opskit.remediation.engine.blocker import Blocker, Code, refuse
from opskit.remediation.engine.budgets import Budgets, is_down
from opskit.remediation.engine.fleet import WatchedFleet
from opskit.remediation.engine.lock import (
    NodeLock,
    holder,
    is_owned_by,
    locked_by,
    locked_by_unreadable,
)
from opskit.remediation.engine.records import (
    Unreadable,
    is_finished,
    list_open,
    past_actions,
)
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import LOCK, UNLOCK, Done, Step
from opskit.support.retry import compare_and_swap
from opskit.support.text import name_list

LEDGER = "opskit-admitted"
Count = Callable[["_Others"], Budgets]


class _Others:
    """The open actions that have been admitted, but for one."""

    def __init__(self, cluster: LiveCluster, ours: str = "") -> None:
        self._cluster = cluster
        self._ours = ours
        self.ledger = cluster.api.get(CONFIG_MAPS, LEDGER, cluster.lock_namespace)
        self.entries: Mapping[str, str] = self.ledger.data if self.ledger else {}
        listed = list_open(cluster, Journal)
        admitted = (j for j in listed.records if j.id in self.entries or j.done(LOCK))
        self.journals = [journal for journal in admitted if journal.id != ours]
        self.unreadable = listed.unreadable

    def objections(self, node: Node, count: Count | None) -> Iterator[Blocker]:
        # An open journal keeps others out even while the janitor, or nobody, has the Lease.
        yield from (locked_by(other) for other in self.journals if other.node.name == node.name)
        for each in self.unreadable:
            names = self._names_of(each)
            if names & {node.name, node.uid}:
                yield locked_by_unreadable(node.name, each.why)
            elif not names:
                message = f"An open action may be on {node.name}, or on any node. {each.why}"
                yield Blocker(Code.UNREADABLE_JOURNAL, message, each.config_map.name)
        if count and not is_down(node):  # Repairing a node that is down is free.
            yield from count(self).objections(node)

    def budgets(self, policy: Policy, fleet: WatchedFleet | None, fresh: bool = True) -> Budgets:
        cluster = self._cluster
        busy = self.busy()
        # Nodes are read after journals: an action that ends in between counts as a cordon.
        if fleet is None:
            return Budgets(cluster.config, policy, cluster.require(NODES, fresh=fresh), busy)
        going_on = {*self.still_open(), self._ours}
        # By the whole entry, since an id is used again once its journal has been withdrawn.
        ended = {e: e.partition(" ")[0] for id, e in self.entries.items() if id not in going_on}
        watched, fresher = fleet.now(self.ledger, ended)
        return Budgets(cluster.config, policy, watched, busy, fresher)

    def busy(self) -> set[str]:
        """The name or UID of each node that anyone is acting on, the janitor too."""
        return {
            *(other.node.name for other in self.journals),
            *(name for each in self.unreadable for name in self._names_of(each)),
            *(lease.name for lease in self._leases() if lease.is_foreign),
        }

    def still_open(self) -> dict[str, str]:
        names = {j.id for j in self.journals} | {each.config_map.name for each in self.unreadable}
        return {name: entry for name, entry in self.entries.items() if name in names}

    def _names_of(self, journal: Unreadable) -> set[str]:
        """The name or UID of its node, from wherever that can still be had."""
        stored = journal.config_map
        entered = self.entries.get(stored.name, "").partition(" ")[0]
        names = {journal.node_name, stored.labels.get(NODE_UID, ""), entered} - {""}
        return names or {lease.name for lease in self._leases() if is_owned_by(lease, stored)}

    def _leases(self) -> list[Lease]:
        return self._cluster.api.all(LEASES, self._cluster.lock_namespace)


def busy_nodes(cluster: LiveCluster) -> set[str]:
    """What taking the lock would count against the budgets, besides the nodes that are down."""
    return _Others(cluster).busy()


def budgets_now(cluster: LiveCluster, policy: Policy, fleet: WatchedFleet) -> Budgets:
    return _Others(cluster).budgets(policy, fleet)


def preview(cluster: LiveCluster, node: Node, policy: Policy, budgeted: bool) -> list[Blocker]:
    """What taking the lock would say now."""
    count = partial(_Others.budgets, policy=policy, fleet=None, fresh=False)
    found = list(_Others(cluster).objections(node, count if budgeted else None))
    lease = cluster.api.get(LEASES, node.name, cluster.lock_namespace)
    if lease and (blocker := holder(cluster.api, lease)) and blocker not in found:
        found.insert(0, blocker)
    return found


def _admit(run: Run, node: Node) -> list[Blocker]:
    """Enter the action in the ledger, or return what stands in its way."""
    journal = run.journal
    others = _Others(run.cluster, journal.id)
    counted = run.spec.budgeted and Code.BUDGET not in journal.options.overrides
    # One that was taken over is on a thread of its own, and the rollout's count is not shared.
    fleet = run.parent.fleet if run.parent and not journal.takeovers else None
    count = partial(_Others.budgets, policy=run.policy, fleet=fleet)
    if found := run.consent.not_waived(others.objections(node, count if counted else None)):
        return found
    # With the journal's UID, the entry is a change even if this id has been here before.
    data = others.still_open() | {journal.id: f"{node.name} {run.owned.config_map.uid}"}
    if others.ledger:
        changes = {"data": dict.fromkeys(others.entries) | data}
        ledger = run.api.patch(CONFIG_MAPS, others.ledger, changes)
    else:
        metadata = {"name": LEDGER, "namespace": run.namespace}
        ledger = run.api.create(CONFIG_MAPS, {"metadata": metadata, "data": data})
    if fleet and counted and not is_down(node):  # Only then has it seen what has ended.
        fleet.entered(ledger)
    return []


def _stale(run: Run) -> Iterator[Blocker]:
    journal = run.journal
    if (known := journal.details.known_actions) is not None:
        ran = {each.id for each in past_actions(run.cluster, journal.node.uid)}
        if since := sorted(ran - {*known, journal.id}):
            message = f"Since the plan was made, {name_list(since)} ran on it. Plan again."
            yield Blocker(Code.STALE, message)
    rollout = run.api.get(ROLLOUTS, journal.rollout, run.namespace) if journal.rollout else None
    if rollout and is_finished(rollout):
        yield Blocker(Code.STALE, f"Its rollout, {journal.rollout}, has ended. Plan again.")


def _lock(run: Run) -> Done:
    what = f"{run.journal.kind} {run.target.name}"
    refuse(what, filter(None, [run.lock.acquire()]))
    node = run.planned_node()
    refuse(what, _stale(run))
    refuse(what, compare_and_swap(lambda: _admit(run, node), run.clock))
    return Done(f"Lease {run.namespace}/{node.name}")


def _unlock(run: Run) -> Done:
    if run.policy.peer:
        NodeLock(run.api, run.owned, run.policy.peer).release()
    run.lock.release()
    return Done()


RELEASE_LOCK = Step(UNLOCK, "Release the lock", _unlock)
TAKE_LOCK = Step(LOCK, "Take the lock", _lock, undo=RELEASE_LOCK)
