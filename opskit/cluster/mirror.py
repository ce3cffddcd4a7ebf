"""One kind in one scope, listed once and then kept current by watch."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterable
from typing import Generic

from opskit.cluster.base import Change, Freshness
from opskit.cluster.history import History
from opskit.cluster.store import Store
from opskit.errors import Forbidden, OpskitError, Unavailable
from opskit.kube.api import Api
from opskit.kube.paged_list import Progress
from opskit.kube.transport import is_transient
from opskit.kube.watch import Watch
from opskit.model.kinds import Kind, R
from opskit.support.retry import retry

_LONGEST_PAUSE = 15.0
_SHORTEST_WATCH = 0.5


class Mirror(Generic[R]):
    def __init__(
        self,
        api: Api,
        kind: Kind[R],
        namespace: str | None,
        watch_seconds: float,
        notify: Callable[[Change], None],
        history: History,
    ) -> None:
        self.kind = kind
        self.namespace = namespace
        self.store: Store[R] = Store()
        self._api = api
        self._notify = notify
        self._history = history
        self._seconds = math.ceil(watch_seconds)
        self._version = self._trouble = ""
        self._clock = api.clock
        self._hear()
        self._stopped = threading.Event()
        self._watch: Watch[R] | None = None

    def start(self, progress: Progress | None) -> None:
        """List on the caller's thread, so that its errors are the caller's; then watch."""
        self._list(progress)
        name = f"opskit-watch {self.kind} {self.namespace or '*'}"
        threading.Thread(target=self._run, name=name, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        if watch := self._watch:
            watch.close()

    def freshness(self) -> Freshness:
        if not self._trouble and self._silence() > 2 * self._seconds + 5:
            return Freshness(self._heard, f"{self.kind}: the watch has gone silent.")
        return Freshness(self._heard, self._trouble and f"{self.kind}: {self._trouble}")

    def remember(self, before: Iterable[R]) -> None:
        """Keep what went while nothing was watching."""
        for old in before:
            self._history.note(self.kind, old, self.store.get(old.key))

    def _hear(self) -> None:
        self._heard = self._clock.now()
        self._silence = self._clock.stopwatch()

    def _list(self, progress: Progress | None = None) -> None:
        asked = self._clock.now(), self._clock.stopwatch()
        listing = self._api.listing(self.kind, self.namespace, progress=progress)
        before = self.store.all()
        self.store.replace(listing.items)
        self.remember(before)
        self._version = listing.resource_version
        self._heard, self._silence = asked
        self._notify(Change(self.kind))

    def _run(self) -> None:
        while not self._stopped.is_set():
            with contextlib.suppress(Exception):  # Raised only once it has been stopped.
                retry(
                    self._catch_up,
                    lambda *_: not self._stopped.is_set(),
                    self._clock,
                    longest_pause=min(_LONGEST_PAUSE, self._seconds),
                    wake=self._stopped,
                )

    def _catch_up(self) -> None:
        """One watch request, after a list if there is no version to go on from."""
        if self._stopped.is_set():
            return
        began = self._clock.monotonic()
        try:
            if not self._version:
                self._list()
            self._follow()
            if self._clock.monotonic() - began < _SHORTEST_WATCH:
                raise Unavailable("the server keeps closing the watch.")
        except Exception as error:  # Whatever it was, the thread must live to say "stale".
            self._trouble = str(error) if isinstance(error, OpskitError) else repr(error)
            if not is_transient(error) or "ResourceVersionTooLarge" in _causes(error):
                self._version = ""
            if isinstance(error, Forbidden):  # Rights do not come back at once, and a list is dear.
                self._clock.sleep(min(self._seconds, _LONGEST_PAUSE), self._stopped)
            raise

    def _follow(self) -> None:
        self._watch = self._api.watch(self.kind, self.namespace, self._version, self._seconds)
        if self._stopped.is_set():
            self._watch.close()
        self._hear()
        self._trouble = ""
        for event, item in self._watch:
            self._version = item.metadata.resource_version
            self._hear()
            if event == "DELETED":
                self._history.note(self.kind, item, None)
                self._notify(Change(self.kind, self.store.remove(item.key) or item))
            elif event != "BOOKMARK":
                if old := self.store.get(item.key):
                    self._history.note(self.kind, old, item)
                self._notify(Change(self.kind, self.store.put(item), item))


def _causes(error: Exception) -> tuple[str, ...]:
    return getattr(error, "causes", ())
