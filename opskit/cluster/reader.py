"""How every feature reads a cluster: through one protocol that cannot write."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Generic, Protocol, Self, TypeVar, cast

from opskit.cluster.selectors import Only, named
from opskit.cluster.store import Index, Store
from opskit.config import Config
from opskit.errors import InvalidInput, NotCaptured
from opskit.metrics.series import Metrics
from opskit.model.base import Resource
from opskit.model.gaps import Cause, Gap
from opskit.model.journal import Journal, State
from opskit.model.journal_encoding import read_stored, readable_journal
from opskit.model.kinds import JOURNALS, NODES, PODS, Kind, R
from opskit.model.node import Node
from opskit.model.objects import ConfigMap
from opskit.model.pod import Pod

if TYPE_CHECKING:
    from opskit.cluster.cases import Cases

T = TypeVar("T")
_UNREADABLE = None
# The kubelet and kubectl put these where the log should be, and report success.
_NO_LOG = re.compile(rb"\s*(?:unable to retrieve container logs for|Request log error:)[^\n]*\s*")
MOST_LOG_BYTES = 4 * 2**20
"""Of one container's log. The end is what is kept."""


@dataclass(frozen=True)
class Found(Generic[R]):
    """The objects of one kind that a read gave, and what it could not see."""

    store: Store[R] = field(default_factory=Store)
    namespace: str | None = None
    gaps: tuple[Gap, ...] = ()
    limited_to: tuple[str, ...] = ()
    """The only namespaces that were seen, when all were asked for and some are missing."""
    narrowed: bool = False
    """It holds what was selected with `only`, and perhaps no more."""

    def all(self) -> list[R]:
        if self.namespace:
            return self.store.lookup(by_namespace, self.namespace)
        return self.store.all()

    def get(self, name: str) -> R | None:
        return self.store.get(f"{self.namespace}/{name}" if self.namespace else name)

    def lookup(self, index: Index[R], value: Hashable) -> list[R]:
        """The index may span more namespaces than were asked for, so put one in the value."""
        return self.store.lookup(index, value)

    def whole(self) -> Self:
        """For a sum over everything, which a part would get wrong."""
        if self.limited_to:
            raise NotCaptured(self.gaps[0].detail)
        return self


@dataclass(frozen=True)
class LogRequest:
    pod: Pod
    container: str
    previous: bool = False
    gone: bool = False
    """The pod has been deleted, so only a copy that was kept can answer."""


@dataclass(frozen=True)
class Log:
    request: LogRequest
    text: bytes = b""
    gap: Gap | None = None
    """Set when the log could not be read."""

    @property
    def is_lost(self) -> bool:
        return bool(self.gap or (len(self.text) < 1000 and _NO_LOG.fullmatch(self.text)))


class Reader(Protocol):
    """A cluster, live or recorded, as far as reading goes. Every `Cluster` is one.

    An `EvidenceSource` is given this, so that it cannot change the cluster.

    Attributes:
        context: The kubeconfig context. For a dump, the name of its file.
        config: The settings, with the names that they have in opskit.toml.
    """

    context: str
    config: Config

    def now(self) -> datetime:
        """The present, or for a recording the time of capture."""

    def nodes(self) -> Sequence[Node]:
        """Every node, by name. Raises `Unavailable` if they cannot be read."""

    def node(self, name: str) -> Node:
        """One node.

        Args:
            name: Its name.

        Returns:
            Its record.

        Raises:
            NotFound: There is none. The message suggests the names that are close.
        """

    def pods(self, namespace: str | None = None) -> Sequence[Pod]:
        """Pods, in any phase.

        Args:
            namespace: Only this one's. By default, those of every namespace.

        Returns:
            Their records.

        Raises:
            Unavailable: They cannot be read.
        """

    def pods_on(self, node: str) -> Sequence[Pod]:
        """The pods that are bound to one node, in any phase.

        Args:
            node: Its name.

        Returns:
            Their records. There are none for a node that does not exist.

        Raises:
            Unavailable: The pods of every namespace cannot be read.
        """

    # The rest take opskit's private types, and are no promise to users.

    @property
    def lock_namespace(self) -> str | None:
        """Where journals and locks are. None means wherever they were captured."""

    def read(self, kind: Kind[R], namespace: str | None = None, *, only: Only = None) -> Found[R]:
        """For facts that add to an answer: what cannot be read is a gap, and no error.

        `only` promises that the caller will look at no other objects.
        """

    def require(
        self, kind: Kind[R], namespace: str | None = None, *, fresh: bool = False, only: Only = None
    ) -> Found[R]:
        """For facts that an answer needs: raises `Unavailable`. `fresh` goes past any cache."""

    def fetch(self, kind: Kind[R], name: str, namespace: str | None = None) -> R | None:
        """One object, past any cache."""

    def past(self, kind: Kind[R]) -> Found[R]:
        """Earlier states that the cluster has dropped: deleted pods, and nodes as they were."""

    def derived(self, work: Callable[["Reader"], T]) -> T:
        """`work(self)`. A reader that never changes may keep the result, so do not alter it."""

    def metrics(self, seconds: float = 0) -> Metrics | None:
        """For one answer, which may wait `seconds` or its usual time. None without a store."""

    def cases(self) -> "Cases | None":
        """The recorder's folder, if the settings name one."""

    def logs(self, requests: Iterable[LogRequest]) -> Iterator[Log]:
        """The end of each log, in any order.

        Requests are taken one at a time, so the caller may reorder the rest as answers come.
        Those that there was no time for are left untaken.
        """


def read_journals(
    reader: Reader, only: Only = None, nodes: Collection[str] | None = None
) -> tuple[list[Journal], tuple[Gap, ...]]:
    """Past actions, oldest first, and a gap for whatever of them cannot be read."""
    found = reader.read(JOURNALS, reader.lock_namespace, only=only)
    journals = []
    gaps = list(found.gaps)
    # An index reads each journal once, however many questions follow.
    keys = () if nodes is None else (_UNREADABLE, *nodes)
    chosen = (each for key in keys for each in found.lookup(_by_node_name, key))
    chosen = (each for each in chosen if found.namespace in (None, each.namespace))
    for config_map in found.all() if nodes is None else chosen:
        try:
            journals.append(read_stored(Journal, config_map))
        except InvalidInput as error:
            gaps.append(Gap(JOURNALS.title, Cause.UNREADABLE, str(error)))
    return sorted(journals, key=lambda journal: journal.start_time), tuple(gaps)


def _by_node_name(config_map: ConfigMap) -> tuple[str | None]:
    journal = readable_journal(config_map)
    return (journal.node.name if journal else _UNREADABLE,)


def twins_of(reader: Reader, node: Node) -> list[Node]:
    """The other Nodes of its machine. A kubelet that changes its name leaves one behind."""
    same = reader.read(NODES).lookup(_by_machine, node.provider_id) if node.provider_id else []
    return [each for each in same if each.name != node.name]


def _by_machine(node: Node) -> tuple[str]:
    return (node.provider_id,)


def gpus_in_use(reader: Reader) -> Counter[str]:
    """By node. Raises `Unavailable` unless every pod can be seen."""
    used = Counter[str]()
    for gpus, pods in reader.require(PODS).whole().store.groups(_by_gpus_held).items():
        for pod in pods:
            used[pod.spec.node_name] += cast(int, gpus)
    return used


def by_namespace(item: Resource) -> tuple[str]:
    return (item.namespace,)


def _by_gpus_held(pod: Pod) -> tuple[int, ...]:
    return (gpus,) if pod.spec.node_name and not pod.finished and (gpus := pod.gpus) else ()


def is_still_rebooting(reader: Reader, journal: Journal) -> bool:
    """It was called off after its signal, and the machine has yet to come back, in good time."""
    signal = journal.signal
    name = journal.node.name
    if not (signal and journal.kind == "reboot" and journal.state is State.CANCELLED):
        return False
    if (node := reader.read(NODES, only=named([name])).get(name)) is None:
        return False
    same_boot = (node.uid, node.boot_id) == (journal.node.uid, journal.node.boot_id)
    waited = (reader.now() - signal.intended).total_seconds()
    return signal.may_land and same_boot and waited < reader.config.timeouts.reboot
