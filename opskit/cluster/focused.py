"""A live cluster for one question. It lists what it is asked for, and watches nothing."""

import contextlib
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic

from opskit.cluster.base import Cluster, Freshness, Scope
from opskit.cluster.cache import Cache
from opskit.cluster.cases import Cases
from opskit.cluster.progress import progress_bar
from opskit.cluster.reader import Found, Log, LogRequest
from opskit.cluster.selectors import NAME_FIELD, Only, Selector, labelled, named
from opskit.cluster.store import Store
from opskit.errors import OpskitError, Unavailable, Unreachable
from opskit.kube.api import Api
from opskit.metrics.series import Metrics
from opskit.model.gaps import gap_from
from opskit.model.kinds import NODES, PODS, Kind, R
from opskit.model.node import Node
from opskit.model.pod import Pod

_HOST_NAME = "kubernetes.io/hostname"
_AT_ONCE = 8
# Past either limit, one whole list is quicker for us and lighter on the server.
_MOST_SELECTORS = 64
_MOST_ROUNDS = 6


@dataclass
class _Part(Generic[R]):
    """What has been read of one kind in one namespace."""

    store: Store[R] = field(default_factory=Store)
    asked: set[Selector] = field(default_factory=set)
    rounds: int = 0
    is_whole: bool = False
    error: Unavailable | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)

    def lacks(self, selector: Selector, namespace: str | None) -> bool:
        if selector.field and selector.field[0] == NAME_FIELD:
            name = selector.field[1]
            if self.store.get(f"{namespace}/{name}" if namespace else name):
                return False
        return selector not in self.asked


class Focused(Cluster):
    """Where the connection already watches a kind, that copy answers."""

    live = True

    def __init__(self, cluster: Cluster, api: Api, cache: Cache) -> None:
        self.context = cluster.context
        self.server = cluster.server
        self.config = cluster.config
        self.identity = cluster.identity
        self.namespace = cluster.namespace
        self._cluster = cluster
        self._api = api
        self._cache = cache
        self._parts: dict[Scope, _Part[Any]] = {}
        self._outage: Unreachable | None = None

    def read_ahead(self, scopes: Iterable[Scope]) -> None:
        """Begin the reads that no selector can narrow. An error waits for whoever needs them."""

        def read(kind: Kind[Any], namespace: str | None) -> None:
            with contextlib.suppress(OpskitError):
                self.require(kind, namespace)

        for scope in scopes:
            threading.Thread(target=read, args=scope, name="opskit-read", daemon=True).start()

    def require(
        self, kind: Kind[R], namespace: str | None = None, *, fresh: bool = False, only: Only = None
    ) -> Found[R]:
        namespace = namespace or kind.home or None
        if fresh or self._cache.held(kind, namespace):
            return self._cluster.require(kind, namespace, fresh=fresh)
        part: _Part[R] = self._parts.setdefault((kind, namespace), _Part())
        with part.lock:
            if part.error:
                raise part.error.with_traceback(None)
            try:
                if not part.is_whole:
                    self._fill(part, kind, namespace, only)
            except Unavailable as error:
                part.error = error
                self._outage = error if isinstance(error, Unreachable) else self._outage
                raise
        return Found(part.store, namespace, narrowed=not part.is_whole)

    def read(self, kind: Kind[R], namespace: str | None = None, *, only: Only = None) -> Found[R]:
        # A server that does not answer for one kind would make each of the others wait too.
        scope = kind, namespace or kind.home or None
        if self._outage and scope not in self._parts and not self._cache.held(*scope):
            return Found(gaps=(gap_from(kind.title, self._outage),))
        return super().read(kind, namespace, only=only)

    def _fill(self, part: _Part[R], kind: Kind[R], namespace: str | None, only: Only) -> None:
        wanted = [each for each in dict.fromkeys(only or ()) if part.lacks(each, namespace)]
        if kind is NODES and len(wanted) > 1:
            # A field selector takes one name. This label is nearly always the name too.
            hosts = list(labelled(_HOST_NAME, (each.field[1] for each in wanted if each.field)))
            self._select(part, kind, namespace, hosts)
            wanted = [each for each in wanted if part.lacks(each, namespace)]
        if only is None or not self._select(part, kind, namespace, wanted):
            with progress_bar(f"Loading {kind}") as progress:
                selects = bool(kind.fields)
                items = self._api.listing(kind, namespace, None, progress, cached=selects).items
            part.store.replace(items)
            part.is_whole = True
            self._cache.glimpse(kind, items)

    def _select(
        self, part: _Part[R], kind: Kind[R], namespace: str | None, wanted: list[Selector]
    ) -> bool:
        """False if they are too many."""
        if not wanted:
            return True
        if len(wanted) > _MOST_SELECTORS or part.rounds >= _MOST_ROUNDS:
            return False

        def select(selector: Selector) -> list[R]:
            fields = dict([selector.field] if selector.field else [])
            labels = selector.labels
            cached = NAME_FIELD not in fields  # One name is one look-up.
            return self._api.listing(kind, namespace, fields, labels=labels, cached=cached).items

        self._api.version_of(kind)  # Once, and not in every thread.
        with ThreadPoolExecutor(_AT_ONCE, "opskit-read") as pool:
            items = [item for found in pool.map(select, wanted) for item in found]
        for item in items:
            part.store.put(item)
        part.asked.update(wanted)
        part.rounds += 1
        self._cache.glimpse(kind, items)
        return True

    def node(self, name: str) -> Node:
        return self.require(NODES, only=named([name])).get(name) or super().node(name)

    def pods_on(self, node: str) -> Sequence[Pod]:
        if not node or self._cache.held(PODS, None):
            return self._cluster.pods_on(node)
        return self._api.listing(PODS, fields={"spec.nodeName": node}, cached=True).items

    @property
    def uid(self) -> str:
        return self._cluster.uid

    def now(self) -> datetime:
        return self._cluster.now()

    def freshness(self) -> Freshness:
        return self._cluster.freshness()

    @property
    def lock_namespace(self) -> str | None:
        return self._cluster.lock_namespace

    def fetch(self, kind: Kind[R], name: str, namespace: str | None = None) -> R | None:
        return self._cluster.fetch(kind, name, namespace)

    def past(self, kind: Kind[R]) -> Found[R]:
        return self._cluster.past(kind)

    def logs(self, requests: Iterable[LogRequest]) -> Iterator[Log]:
        return self._cluster.logs(requests)

    def metrics(self, seconds: float = 0) -> Metrics | None:
        return self._cluster.metrics(seconds)

    def cases(self) -> Cases | None:
        return self._cluster.cases()
