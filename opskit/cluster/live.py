"""A cluster behind an API server."""

import hashlib
import json
import os
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Sequence
from datetime import datetime

from opskit.cluster.base import Change, Cluster, Freshness
from opskit.cluster.cache import Cache, Scope
from opskit.cluster.store import Store
from opskit.config import Config, Context, load_config
from opskit.errors import InvalidInput, StaleDataWarning, Unavailable
from opskit.kube.api import Api
from opskit.kube.kubeconfig import Target, resolve
from opskit.kube.transport import Transport
from opskit.model.kinds import PODS, REBOOT_NODES, Kind, R
from opskit.model.pod import Pod
from opskit.support.text import stamp, utcnow

JANITOR_NAMESPACE = "nvsentinel"
# Re-running `connect` in a cell must add no watcher, so equal targets share a cache while in use.
_caches: weakref.WeakValueDictionary[str, Cache] = weakref.WeakValueDictionary()


def connect(
    kubeconfig: str | os.PathLike[str] | None = None,
    context: str | None = None,
    writable: bool | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
) -> Cluster:
    """Connect as kubectl would, and stay with that context.

    The connection is read-only unless `writable` or the context's entry in opskit.toml allows.
    """
    return LiveCluster(resolve(kubeconfig, context), load_config(config), writable)


class LiveCluster(Cluster):
    live = True

    def __init__(self, target: Target, config: Config, writable: bool | None) -> None:
        transport = Transport(target, config.timeouts.request)
        self.context, self.server, self.config = target.context, transport.server, config
        self.namespace = target.namespace
        self._settings = config.contexts.get(target.context, Context())
        if self._settings.server.rstrip("/") not in ("", self.server):
            raise InvalidInput(
                f"Context {self.context!r} points at {self.server}, but opskit.toml expects "
                f"{self._settings.server}. Check KUBECONFIG, or correct `server` there."
            )
        self.writable = self._settings.writable if writable is None else writable is True
        self._client = Api(transport, writable=self.writable)
        self.identity = self._client.whoami() or "unknown"
        self._ask_again: dict[Scope, float] = {}
        described = json.dumps([target.cluster, target.user, repr(config.timeouts)], default=str)
        self._cache: Cache | None = _caches.setdefault(
            hashlib.sha256(described.encode()).hexdigest(),
            Cache(Api(transport, writable=False), config.timeouts.watch),
        )

    def now(self) -> datetime:
        return utcnow()

    def freshness(self) -> Freshness:
        if self._cache is None:
            return Freshness(self._closed_at, "The connection is closed.")
        each = [mirror.freshness() for mirror in self._cache.mirrors()]
        return min(each, key=lambda f: (not f.stale, f.as_of), default=Freshness(utcnow()))

    def pods_on(self, node: str) -> Sequence[Pod]:
        if not node or self._open_cache.held(PODS, None):
            return super().pods_on(node)
        return self._client.pods_on(node)  # One node's pods are no reason to load the fleet's.

    def close(self) -> None:
        self._cache, self._closed_at = None, utcnow()

    @property
    def _open_cache(self) -> Cache:
        if self._cache is None:
            raise InvalidInput("This connection is closed. Call opskit.connect() again.")
        return self._cache

    @property
    def _api(self) -> Api:
        return self._client

    @property
    def _lock_namespace(self) -> str:
        # Decided by discovery, which every user may read, so that all users pick the same one.
        return self._settings.lock_namespace or (
            JANITOR_NAMESPACE if self._client.serves(REBOOT_NODES) else "opskit"
        )

    def _store(self, kind: Kind[R], namespace: str | None) -> Store[R]:
        mirror = self._open_cache.mirror(kind, namespace or None)
        freshness = mirror.freshness()
        # Widgets read from threads and show staleness in their header instead.
        if freshness.stale and threading.current_thread() is threading.main_thread():
            message = f"This answer is as of {stamp(freshness.as_of)}. {freshness.stale}"
            warnings.warn(message, StaleDataWarning, stacklevel=4)
        return mirror.store

    def _optional(self, kind: Kind[R], namespace: str | None = None) -> Store[R]:
        # A refusal is remembered for a while, or every warm answer would wait for another.
        if time.monotonic() > self._ask_again.get((kind, namespace), 0):
            try:
                return self._store(kind, namespace)
            except Unavailable:
                self._ask_again[kind, namespace] = time.monotonic() + self.config.timeouts.watch
        return Store()

    def _subscribe(self, listener: Callable[[Change], None]) -> Callable[[], None]:
        return self._open_cache.subscribe(listener)
