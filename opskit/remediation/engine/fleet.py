"""The fleet as a rollout counts it: from the connection's watch, and not from a list each time.

A watch lags. What it must not miss is the cordon that an action has just left, since that action
no longer counts as open. So those nodes are read afresh, and kept until the watch has caught up.
"""

from collections.abc import Mapping

from opskit.cluster.live import LiveCluster
from opskit.cluster.reader import Found
from opskit.kube.api import Api
from opskit.model.kinds import NODES
from opskit.model.node import Node
from opskit.model.objects import ConfigMap
from opskit.remediation.engine.budgets import Fresher


def cordoned_nodes(api: Api) -> list[Node]:
    return api.listing(NODES, fields={"spec.unschedulable": "true"}).items


class WatchedFleet:
    def __init__(self, cluster: LiveCluster) -> None:
        self._cluster = cluster
        self._ledger: str | None = None
        """Its version when we last read or wrote it."""
        self._ended: set[str] = set()
        self._read: dict[str, Node] = {}
        self._gone: dict[str, str] = {}
        """By name, the UID of each."""

    def now(
        self, ledger: ConfigMap | None, ended: Mapping[str, str]
    ) -> tuple[Found[Node], Fresher]:
        """`ended` has the node of each entry in the ledger whose action is no longer open."""
        api = self._cluster.api
        watched = self._cluster.require(NODES)
        if watched.gaps:
            self._ledger = None
            return self._cluster.require(NODES, fresh=True), {}
        if self._ledger != _version(ledger):  # Others' actions may have come and gone unseen.
            self._read |= {node.name: node for node in cordoned_nodes(api)}
        for name in (name for entry, name in ended.items() if entry not in self._ended):
            if node := api.get(NODES, name):
                self._read[name] = node
            elif node := watched.get(name):
                self._gone[name] = node.uid
        self._ledger = _version(ledger)
        self._ended = set(ended)
        return watched, self._ahead_of(watched)

    def entered(self, ledger: ConfigMap) -> None:
        if self._ledger is not None:
            self._ledger = _version(ledger)

    def _ahead_of(self, watched: Found[Node]) -> Fresher:
        for name, ours in list(self._read.items()):
            theirs = watched.get(name)
            if theirs is None or _age(theirs) >= _age(ours):
                del self._read[name]
        for name, uid in list(self._gone.items()):
            if not ((theirs := watched.get(name)) and theirs.uid == uid):
                del self._gone[name]
        return {**self._read, **dict.fromkeys(self._gone)}


def _version(ledger: ConfigMap | None) -> str:
    return ledger.metadata.resource_version if ledger else ""


def _age(node: Node) -> tuple[int, str]:
    """Versions of one kind are decimal numbers that only grow."""
    version = node.metadata.resource_version
    return len(version), version
