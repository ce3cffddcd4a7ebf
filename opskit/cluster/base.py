"""The one interface to a cluster, live or recorded."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Self, cast

from opskit.cluster.store import Index, Store
from opskit.config import Config, Context
from opskit.errors import NotFound, OpskitError, Unavailable, did_you_mean
from opskit.kube.api import Api
from opskit.model.base import Resource
from opskit.model.journal import Journal, readable_journal
from opskit.model.kinds import JOURNALS, NODES, PODS, Kind, R
from opskit.model.node import Node
from opskit.model.pod import Pod


@dataclass(frozen=True)
class Freshness:
    as_of: datetime
    stale: str = ""
    """Why the data may be out of date. Empty while every watch is healthy."""


@dataclass(frozen=True)
class Change:
    """One object was added, changed or deleted. With neither side set, the kind was relisted."""

    kind: Kind[Resource]
    old: Resource | None = None
    new: Resource | None = None


class NodeBatch(NamedTuple):
    nodes: list[Node]
    errors: dict[str, OpskitError]


def _by_namespace(item: Resource) -> tuple[str]:
    return (item.namespace,)


def _by_node(pod: Pod) -> tuple[str]:
    return (pod.spec.node_name,)


def _by_gpus_held(pod: Pod) -> tuple[int, ...]:
    return (gpus,) if pod.spec.node_name and not pod.finished and (gpus := pod.gpus) else ()


class Cluster(ABC):
    """What `connect` and `load` return. A read that cannot be answered raises `Unavailable`."""

    context: str
    server: str
    identity: str
    namespace: str = "default"
    writable: bool = False
    live: bool = False
    notes: tuple[str, ...] = ()
    """For a recording, what could not be read as it stood."""
    config: Config
    _settings = Context()

    def nodes(self) -> Sequence[Node]:
        return sorted(self._objects(NODES), key=lambda node: node.metadata.name)

    def node(self, name: str) -> Node:
        if found := self._get(NODES, name):
            return found
        near = did_you_mean(name, (node.name for node in self._objects(NODES)))
        raise NotFound(f"There is no node {name!r} in {self.context}.{near or ' Check the name.'}")

    def get_nodes(self, names: Iterable[str]) -> NodeBatch:
        """The nodes that were found, and by name the error for each of the others."""
        batch = NodeBatch([], {})
        for name in dict.fromkeys(names):
            try:
                batch.nodes.append(self.node(name))
            except OpskitError as error:
                batch.errors[name] = error
        return batch

    def pods(self, namespace: str | None = None) -> Sequence[Pod]:
        return self._objects(PODS, namespace)

    def pods_on(self, node: str) -> Sequence[Pod]:
        return self._lookup(PODS, _by_node, node) if node else []

    @abstractmethod
    def now(self) -> datetime:
        """The present, or for a recording the time of capture."""

    @abstractmethod
    def freshness(self) -> Freshness: ...

    def close(self) -> None:  # noqa: B027 - a recording holds nothing to release
        """Stop watching."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        mode = "writable" if self.writable else "read-only" if self.live else "recording"
        return f"<Cluster {self.context}, {mode}>"

    # The rest is for opskit's own packages, and is no promise to users.

    @property
    @abstractmethod
    def _api(self) -> Api:
        """For uncached reads and for writes. A recording raises `ReadOnly`."""

    @property
    @abstractmethod
    def _lock_namespace(self) -> str | None:
        """Where journals and locks are. None means wherever they were captured."""

    @abstractmethod
    def _store(self, kind: Kind[R], namespace: str | None) -> Store[R]:
        """A store that holds at least this namespace."""

    def _partial(self, kind: Kind[R]) -> tuple[str, ...]:
        """The namespaces to which a recording's copy of this kind is limited, if it is."""
        return ()

    def _subscribe(self, listener: Callable[[Change], None]) -> Callable[[], None]:
        """Hear of changes, on a watch thread. Returns the function that unsubscribes."""
        return lambda: None

    def _optional(self, kind: Kind[R], namespace: str | None = None) -> Store[R]:
        """For facts that only add to an answer: an empty store where they cannot be read."""
        try:
            return self._store(kind, namespace)
        except Unavailable:
            return Store()

    def _objects(self, kind: Kind[R], namespace: str | None = None) -> list[R]:
        store = self._store(kind, namespace)
        return store.lookup(_by_namespace, namespace) if namespace else store.all()

    def _get(self, kind: Kind[R], name: str, namespace: str | None = None) -> R | None:
        return self._store(kind, namespace).get(f"{namespace}/{name}" if namespace else name)

    def _lookup(
        self, kind: Kind[R], index: Index[R], value: Hashable, namespace: str | None = None
    ) -> list[R]:
        return self._store(kind, namespace).lookup(index, value)

    def _gpus_in_use(self) -> Counter[str]:
        used = Counter[str]()
        for gpus, pods in self._store(PODS, None).groups(_by_gpus_held).items():
            for pod in pods:
                used[pod.spec.node_name] += cast(int, gpus)
        return used

    def _journals(self) -> list[Journal]:
        """Past actions, oldest first, as far as they can be read."""
        found = map(readable_journal, self._optional(JOURNALS, self._lock_namespace).all())
        return sorted(filter(None, found), key=lambda journal: journal.start_time)
