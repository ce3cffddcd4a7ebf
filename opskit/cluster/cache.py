"""The mirrors of one connection. Each starts when a question first needs it."""

import contextlib
import itertools
import logging
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from opskit.cluster.base import Change, Scope
from opskit.cluster.history import MOST_KEPT, History
from opskit.cluster.mirror import Mirror
from opskit.cluster.progress import progress_bar
from opskit.kube.api import Api
from opskit.model.kinds import Kind, R


class Cache:
    def __init__(self, api: Api, watch_seconds: float) -> None:
        self._api = api
        self._watch_seconds = watch_seconds
        self.history = History()
        self._mirrors: dict[Scope, Mirror[Any]] = {}
        self._starting: dict[Scope, threading.Lock] = {}
        self._listeners: list[Callable[[Change], None]] = []
        self._glimpsed: dict[Kind[Any], dict[str, Any]] = {kind: {} for kind in MOST_KEPT}
        self._questions = itertools.count()
        self._is_stopped = False
        # Watch threads hold no reference to the cache, so they end when its last user lets go.
        weakref.finalize(self, _stop, self._mirrors)

    def held(self, kind: Kind[R], namespace: str | None) -> Mirror[R] | None:
        return self._mirrors.get((kind, None)) or self._mirrors.get((kind, namespace))

    def mirrors(self) -> list[Mirror[Any]]:
        return list(self._mirrors.values())

    def mirror(self, kind: Kind[R], namespace: str | None) -> Mirror[R]:
        if mirror := self.held(kind, namespace):
            return mirror
        with self._starting.setdefault((kind, namespace), threading.Lock()):
            return self.held(kind, namespace) or self._start(kind, namespace)

    def is_worth_filling(self) -> bool:
        """Asked once for each question. Whoever asks again, or follows changes, will ask more."""
        return next(self._questions) > 0 or bool(self._listeners)

    def glimpse(self, kind: Kind[R], items: Iterable[R]) -> None:
        """Keep what was read with no watch, so that a later mirror can tell what has gone."""
        if kind in self._glimpsed:
            self._glimpsed[kind].update((item.key, item) for item in items)

    def resync(self) -> None:
        """List everything afresh. A mirror is replaced only once its successor has loaded."""
        for old in self.mirrors():
            self._start(old.kind, old.namespace)

    def stop(self) -> None:
        """End every watch, and let go of the copies."""
        self._is_stopped = True
        _stop(self._mirrors)

    def subscribe(self, listener: Callable[[Change], None]) -> Callable[[], None]:
        listeners = self._listeners
        listeners.append(listener)
        return lambda: listeners.remove(listener) if listener in listeners else None

    def _start(self, kind: Kind[R], namespace: str | None) -> Mirror[R]:
        listeners = self._listeners
        mirror = Mirror(
            self._api,
            kind,
            namespace,
            self._watch_seconds,
            lambda c: _tell(listeners, c),
            self.history,
        )
        with progress_bar(f"Loading {kind}") as progress:
            mirror.start(progress)
        covered = [m for m in self.mirrors() if m.kind is kind and namespace in (None, m.namespace)]
        self._mirrors[kind, namespace] = mirror
        for old in covered:
            old.stop()
            mirror.remember(old.store.all())
            if old.namespace != namespace:
                self._mirrors.pop((kind, old.namespace), None)
        glimpsed = self._glimpsed.get(kind, {})
        keys = [key for key, item in list(glimpsed.items()) if namespace in (None, item.namespace)]
        mirror.remember(filter(None, (glimpsed.pop(key, None) for key in keys)))
        if self._is_stopped:  # While this mirror was loading.
            self.stop()
        _tell(listeners, Change(kind))
        return mirror


class Share:
    """Held by each open connection to a cache, which stops when the last of them lets go.

    Holding the cache itself would not do, since results and tracebacks hold it too.
    """

    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        weakref.finalize(self, cache.stop)


def _stop(mirrors: dict[Scope, Mirror[Any]]) -> None:
    with contextlib.suppress(KeyError):
        while True:  # One at a time, since another thread may be adding one.
            mirrors.popitem()[1].stop()


def _tell(listeners: list[Callable[[Change], None]], change: Change) -> None:
    for listener in list(listeners):
        try:
            listener(change)
        except Exception:  # One broken view must not stop the watch that feeds the others.
            logging.getLogger("opskit").exception("A change listener failed")
