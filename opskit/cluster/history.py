"""What a live connection saw, and the cluster has since dropped."""

import threading
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

from opskit.cluster.store import Store
from opskit.model.base import Resource
from opskit.model.kinds import NODES, PODS, Kind, R
from opskit.model.node import Node
from opskit.model.pod import Pod

# The oldest go first. A pod takes about 3 kB, and a node about 15.
MOST_KEPT: dict[Kind[Any], int] = {PODS: 20_000, NODES: 2_000}


def past_store(items: Iterable[R] = ()) -> Store[R]:
    """Names are reused, so a past state is not known by its name."""
    return Store(items, key=_state_key)


class History:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stores: dict[Kind[Any], Store[Any]] = {kind: past_store() for kind in MOST_KEPT}
        self._order: dict[Kind[Any], OrderedDict[str, None]] = {
            kind: OrderedDict() for kind in MOST_KEPT
        }

    def store(self, kind: Kind[R]) -> Store[R]:
        return self._stores.get(kind) or past_store()

    def note(self, kind: Kind[R], old: R, new: R | None) -> None:
        """Keep `old` if `new`, which has taken its name, no longer tells its story."""
        if kind not in MOST_KEPT or not _is_lost(old, new):
            return
        with self._lock:
            order = self._order[kind]
            store = self._stores[kind]
            order[_state_key(old)] = None
            store.put(old)
            while len(order) > MOST_KEPT[kind]:
                store.remove(order.popitem(last=False)[0])


def _state_key(item: Resource) -> str:
    version = item.metadata.resource_version if isinstance(item, Node) else ""
    return f"{item.key}/{item.uid}/{version}"


def _is_lost(old: Resource, new: Resource | None) -> bool:
    if isinstance(old, Node) and isinstance(new, Node):
        return _health(old) != _health(new)
    if isinstance(old, Pod) and not old.node_name:
        return False
    return new is None or new.uid != old.uid


def _health(node: Node) -> object:
    """Without the heartbeats, which would fill the history with nothing."""
    conditions = {(c.type, c.status, c.reason) for c in node.status.conditions}
    return node.uid, node.boot_id, conditions
