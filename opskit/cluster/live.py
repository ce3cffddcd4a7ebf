"""A cluster behind an API server."""

import copy
import hashlib
import json
import os
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path

from opskit.cluster.base import Change, Cluster, Freshness, Scope
from opskit.cluster.binding import Binding, OtherCluster
from opskit.cluster.cache import Cache, Share
from opskit.cluster.cases import Cases
from opskit.cluster.focused import Focused
from opskit.cluster.live_logs import KubeletLogs
from opskit.cluster.reader import Found, Log, LogRequest, Reader
from opskit.cluster.selectors import Only
from opskit.cluster.store import Store
from opskit.config import Config, ContextSettings, find_config, load_config
from opskit.errors import (
    InvalidInput,
    NotInstalled,
    ReadOnly,
    StaleDataWarning,
    Unavailable,
    Unreachable,
)
from opskit.kube.api import Api
from opskit.kube.kubeconfig import resolve
from opskit.kube.transport import Transport
from opskit.metrics.live import LiveMetrics
from opskit.metrics.series import Metrics
from opskit.metrics.store import Store as MetricStore
from opskit.model.gaps import Cause, Gap, gap_from
from opskit.model.kinds import PODS, REBOOT_NODES, Kind, R
from opskit.model.pod import Pod
from opskit.support.text import stamp
from opskit.webhook import Webhook

JANITOR_NAMESPACE = "nvsentinel"
# Re-running `connect` in a cell must add no watcher, so equal targets share a cache while in use.
_shares: weakref.WeakValueDictionary[str, Share] = weakref.WeakValueDictionary()


def connect(
    kubeconfig: str | os.PathLike[str] | None = None,
    context: str | None = None,
    writable: bool | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
) -> Cluster:
    """Connect to a cluster as kubectl would, and stay with that context.

    The connection is read-only unless `writable`, or the context's entry in opskit.toml, allows
    writes. It loads each kind of object when first asked for it, and watches it from then on.

    Args:
        kubeconfig: The file. By default `$KUBECONFIG`, or ~/.kube/config, or in a pod its service
            account.
        context: By default, the current one.
        writable: Whether actions may run. It outranks the settings.
        config: The settings file. By default `$OPSKIT_CONFIG`, or the nearest opskit.toml in this
            folder or above it, or the one in your user's config folder.

    Returns:
        A live `Cluster`.

    Raises:
        InvalidInput: The kubeconfig or the settings cannot be used, or the settings are pinned to
            another cluster.
        Unavailable: The server does not answer, or rejects your credentials.

    Example:
        >>> opskit.connect(writable=False)
        <Cluster opskit-sandbox, read-only>
    """
    target = resolve(kubeconfig, context)
    path = Path(config) if config else find_config()
    settings = load_config(path)
    return LiveCluster(Transport(target, settings.timeouts.request), settings, writable, path)


def live(cluster: Reader) -> "LiveCluster":
    """For code that writes, or needs the server itself. A recording raises `ReadOnly`."""
    if not isinstance(cluster, Cluster):
        raise InvalidInput(
            f"The first argument is a cluster, from opskit.connect(), and not {cluster!r}. "
            "Of several, `clusters[name]` gives one."
        )
    if not isinstance(cluster, LiveCluster):
        raise ReadOnly(
            f"{cluster.context} is a recording. Use opskit.connect() for a live cluster."
        )
    return cluster


class LiveCluster(Cluster):
    live = True

    def __init__(
        self,
        transport: Transport,
        config: Config,
        writable: bool | None,
        settings_file: Path | None = None,
    ) -> None:
        target = transport.target
        self.context = target.context
        self.server = transport.server
        self.config = config
        self.namespace = target.namespace
        self._settings = config.contexts.get(target.context, ContextSettings())
        if self._settings.server.rstrip("/") not in ("", self.server):
            raise OtherCluster(
                f"Context {self.context!r} points at {self.server}, but opskit.toml expects "
                f"{self._settings.server}. Check KUBECONFIG, or correct `server` there."
            )
        self.writable = self._settings.writable if writable is None else writable is True
        self._api = Api(transport, writable=self.writable)
        self.identity = self._api.whoami() or "unknown"
        transport.doubts_refusals = self.writable and self.identity != "unknown"
        # Settings are found by the context's name, which many clusters share.
        self._settings_file = settings_file if target.context in config.contexts else None
        self.binding = Binding(self._api, self._settings, self._settings_file)
        self.binding.require_pinned()
        self._refusals: dict[Scope | None, tuple[float, Unavailable]] = {}
        self._logs = KubeletLogs(self._api)
        store = self._settings.prometheus
        folder = self._settings.cases
        self.store = MetricStore(store) if store else None
        hook = self._settings.webhook
        self.webhook = Webhook(hook) if hook else None
        self.leaving = threading.Event()
        """Set when the process is about to end. What it carries out is then handed over."""
        self._cases = Cases(Path(folder), self.binding.uid) if folder else None
        described = json.dumps([target.cluster, target.user, repr(config.timeouts)], default=str)
        self._share: Share | None = _shares.setdefault(
            hashlib.sha256(described.encode()).hexdigest(),
            Share(Cache(Api(transport, writable=False), config.timeouts.watch)),
        )

    @property
    def uid(self) -> str:
        return self.binding.uid()

    def now(self) -> datetime:
        return self._api.clock.now()

    def freshness(self) -> Freshness:
        if self._share is None:
            return Freshness(self._closed_at, "The connection is closed.")
        each = [mirror.freshness() for mirror in self._share.cache.mirrors()]
        return min(each, key=lambda f: (not f.stale, f.as_of), default=Freshness(self.now()))

    def pods_on(self, node: str) -> Sequence[Pod]:
        if not node or self.cache.held(PODS, None):
            return super().pods_on(node)
        return self._api.pods_on(node)  # One node's pods are no reason to load the fleet's.

    def close(self) -> None:
        self._closed_at = self.now()
        self._share = None

    @property
    def cache(self) -> Cache:
        if self._share is None:
            raise InvalidInput("This connection is closed. Call opskit.connect() again.")
        return self._share.cache

    @property
    def api(self) -> Api:
        return self._api

    @property
    def settings(self) -> ContextSettings:
        return self._settings

    @property
    def lock_namespace(self) -> str:
        # Decided by discovery, which every user may read, so that all users pick the same one.
        return self._settings.lock_namespace or (
            JANITOR_NAMESPACE if self._api.serves(REBOOT_NODES) else "opskit"
        )

    def require(
        self, kind: Kind[R], namespace: str | None = None, *, fresh: bool = False, only: Only = None
    ) -> Found[R]:
        namespace = namespace or kind.home or None
        if fresh:
            return Found(Store(self._api.all(kind, namespace)), namespace)
        mirror = self.cache.mirror(kind, namespace)
        freshness = mirror.freshness()
        if not freshness.stale:
            return Found(mirror.store, namespace)
        message = f"This answer is as of {stamp(freshness.as_of)}. {freshness.stale}"
        # Widgets read from threads and show staleness in their header instead.
        if threading.current_thread() is threading.main_thread():
            warnings.warn(message, StaleDataWarning, stacklevel=3)
        return Found(mirror.store, namespace, (Gap(kind.title, Cause.STALE, message),))

    def read(self, kind: Kind[R], namespace: str | None = None, *, only: Only = None) -> Found[R]:
        error = self._recent_refusal(kind, namespace)
        if error is None:
            try:
                return self.require(kind, namespace)
            except Unavailable as raised:
                error = raised.with_traceback(None)
            # A server that does not answer for one kind would make each of the others wait too.
            scope = None if isinstance(error, Unreachable) else (kind, namespace)
            self._refusals[scope] = time.monotonic() + self.config.timeouts.watch, error
        return Found(gaps=() if isinstance(error, NotInstalled) else (gap_from(kind.title, error),))

    def _recent_refusal(self, kind: Kind[R], namespace: str | None) -> Unavailable | None:
        """A refusal is remembered for a while, or every warm answer would wait for another."""
        if self.cache.held(kind, namespace or kind.home or None):
            return None
        refusals = filter(None, map(self._refusals.get, ((kind, namespace), None)))
        return next((error for until, error in refusals if time.monotonic() < until), None)

    def fetch(self, kind: Kind[R], name: str, namespace: str | None = None) -> R | None:
        return self._api.get(kind, name, namespace)

    def past(self, kind: Kind[R]) -> Found[R]:
        return Found(self.cache.history.store(kind))

    def logs(self, requests: Iterable[LogRequest]) -> Iterator[Log]:
        return self._logs.read(requests)

    def metrics(self, seconds: float = 0) -> Metrics | None:
        return LiveMetrics(self.store, seconds) if self.store else None

    def cases(self) -> Cases | None:
        return self._cases

    def focus(self, ahead: Iterable[Scope] = ()) -> Cluster:
        if self.cache.is_worth_filling():
            return self
        focused = Focused(self, self._api, self.cache)
        focused.read_ahead(ahead)
        return focused

    def even_if_closed(self) -> Cluster:
        if self._share:
            return self
        return Focused(self, self._api, Cache(self._api, self.config.timeouts.watch))

    def for_one_preview(self) -> "LiveCluster":
        """It asks nothing twice, since most of what a plan reads is the same for every node."""
        previewing = copy.copy(self)
        previewing._use(self._api.remembering())  # noqa: SLF001 - it is of this class
        return previewing

    def _use(self, api: Api) -> None:
        self._api = api
        self.binding = Binding(api, self._settings, self._settings_file)

    def subscribe(self, listener: Callable[[Change], None]) -> Callable[[], None]:
        return self.cache.subscribe(listener)
