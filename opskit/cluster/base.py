"""The one interface to a cluster, live or recorded."""

import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self
from urllib.parse import urlsplit

from opskit.cluster.reader import Found, Log, LogRequest, Reader, T
from opskit.cluster.selectors import Only
from opskit.config import Config
from opskit.errors import NotFound, NotInstalled, OpskitError, Unavailable, did_you_mean
from opskit.metrics.series import Metrics
from opskit.model.base import Resource
from opskit.model.gaps import gap_from
from opskit.model.kinds import NODES, PODS, Kind, R
from opskit.model.node import Node
from opskit.model.pod import Pod

if TYPE_CHECKING:
    from opskit.cluster.cases import Cases

Scope = tuple[Kind[Resource], str | None]
"""A kind, in one namespace or in all."""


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


def _by_node(pod: Pod) -> tuple[str]:
    return (pod.spec.node_name,)


def name_of(context: str, server: str, uid: str = "") -> str:
    identity = uid[:8] or urlsplit(server).netloc.rpartition("@")[2]
    return f"{context} ({identity})" if identity else context


def names_another(cluster: "Cluster", text: str) -> bool:
    """Whether it is the `name` of some other cluster. A team's own column may hold anything."""
    own = (cluster.name, name_of(cluster.context, cluster.server))
    return text not in own and bool(re.fullmatch(r".+ \(([0-9a-f]{8}|\S*[.:]\S+)\)( #\d+)?", text))


class Cluster(ABC):
    """A live cluster from `connect`, or a recording from `load`.

    Give it to the other functions. Its own methods return frozen records of nodes and pods. A read
    that cannot be answered raises `Unavailable`, and never returns an empty list in its place. In a
    `with` statement it is closed at the end.

    Attributes:
        context: The kubeconfig context. For a dump, the name of its file.
        server: The API server's URL. It is empty for a dump.
        identity: Your user name, as the server knows it. It is empty for a recording.
        namespace: The context's default namespace.
        writable: Whether actions may run.
        live: False for a recording.
        notes: For a recording, what could not be read as it stood.
        config: The settings, with the names that they have in opskit.toml.
    """

    context: str
    server: str
    identity: str
    namespace: str = "default"
    writable: bool = False
    live: bool = False
    notes: tuple[str, ...] = ()
    config: Config

    @property
    @abstractmethod
    def uid(self) -> str:
        """The UID of the namespace `kube-system`, which tells one cluster from another.

        It is empty for a user who may not read that namespace, and for a dump from kubectl.
        """

    @property
    def name(self) -> str:
        """The context with the start of `uid`, such as "prod-gpu (5f0c3a52)".

        Many clusters share a context's name, so plans and tables of several clusters use this.
        Without a UID it has the server's address.
        """
        return name_of(self.context, self.server, self.uid)

    def nodes(self) -> Sequence[Node]:
        """Every node, in order of name."""
        return sorted(self.require(NODES).all(), key=lambda node: node.metadata.name)

    def node(self, name: str) -> Node:
        """One node.

        Args:
            name: Its name.

        Returns:
            Its record.

        Raises:
            NotFound: There is none. The message suggests the names that are close.
        """
        nodes = self.require(NODES)
        if found := nodes.get(name):
            return found
        near = did_you_mean(name, (node.name for node in nodes.all()))
        raise NotFound(f"There is no node {name!r} in {self.context}.{near or ' Check the name.'}")

    def get_nodes(self, names: Iterable[str]) -> NodeBatch:
        """Several nodes. One that is missing does not stop the others.

        Args:
            names: Their names.

        Returns:
            A pair: the `nodes` that were found, and by name the `errors` of the others.
        """
        batch = NodeBatch([], {})
        for name in dict.fromkeys(names):
            try:
                batch.nodes.append(self.node(name))
            except OpskitError as error:
                batch.errors[name] = error
        return batch

    def pods(self, namespace: str | None = None) -> Sequence[Pod]:
        """Pods, in any phase.

        Args:
            namespace: Only this one's. By default, those of every namespace.

        Returns:
            Their records.

        Raises:
            Unavailable: They cannot be read.
        """
        return self.require(PODS, namespace).all()

    def pods_on(self, node: str) -> Sequence[Pod]:
        """The pods that are bound to one node, in any phase.

        Args:
            node: Its name.

        Returns:
            Their records. There are none for a node that does not exist.

        Raises:
            Unavailable: The pods of every namespace cannot be read.
        """
        return self.require(PODS).lookup(_by_node, node) if node else []

    @abstractmethod
    def now(self) -> datetime:
        """The present, or for a recording the time of capture."""

    @abstractmethod
    def freshness(self) -> Freshness:
        """How far the data can be trusted.

        `as_of` is when it was last known to be current. `stale` says why it may be out of date,
        and is empty while every watch is healthy.
        """

    def close(self) -> None:  # noqa: B027 - a recording holds nothing to release
        """Stop watching, unless another open connection shares the watches."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        mode = "writable" if self.writable else "read-only" if self.live else "recording"
        return f"<Cluster {self.context}, {mode}>"

    # The rest is for opskit's own packages, and is no promise to users. See `Reader`.

    @property
    @abstractmethod
    def lock_namespace(self) -> str | None: ...

    @abstractmethod
    def require(
        self, kind: Kind[R], namespace: str | None = None, *, fresh: bool = False, only: Only = None
    ) -> Found[R]: ...

    def read(self, kind: Kind[R], namespace: str | None = None, *, only: Only = None) -> Found[R]:
        try:
            return self.require(kind, namespace, only=only)
        except NotInstalled:
            return Found()
        except Unavailable as error:
            return Found(gaps=(gap_from(kind.title, error),))

    def derived(self, work: Callable[[Reader], T]) -> T:
        return work(self)

    @abstractmethod
    def fetch(self, kind: Kind[R], name: str, namespace: str | None = None) -> R | None: ...

    @abstractmethod
    def past(self, kind: Kind[R]) -> Found[R]: ...

    @abstractmethod
    def logs(self, requests: Iterable[LogRequest]) -> Iterator[Log]: ...

    def metrics(self, seconds: float = 0) -> Metrics | None:
        return None

    def cases(self) -> "Cases | None":
        return None

    @cached_property
    def questions(self) -> deque[tuple[str, str, datetime | None]]:
        """The jobs and times that were asked about lately, which a snapshot must not leave out."""
        return deque(maxlen=20)

    def focus(self, ahead: Iterable[Scope] = ()) -> "Cluster":
        """For one question, which may read only what it selects, and will need all of `ahead`."""
        return self

    def even_if_closed(self) -> "Cluster":
        """For a result, which outlives its connection and may have one more thing to read."""
        return self

    def subscribe(self, listener: Callable[[Change], None]) -> Callable[[], None]:
        """Hear of changes, on a watch thread. Returns the function that unsubscribes."""
        return lambda: None
