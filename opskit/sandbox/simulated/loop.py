"""One thread runs every simulated controller, a pass at a time, over a watched cache."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator

from opskit.cluster.cache import Cache
from opskit.errors import OpskitError
from opskit.kube.api import Api
from opskit.model.kinds import Kind, R
from opskit.sandbox.admin import Admin


class Loop:
    def __init__(self, admin: Admin) -> None:
        self.admin = admin
        self.api = Api(admin.transport, writable=True)
        self.controllers: list[Callable[[], None]] = []
        self._cache = Cache(self.api, watch_seconds=60)
        self._stopped = threading.Event()
        self._changed = threading.Event()
        self._cache.subscribe(lambda _: self._changed.set())
        self._thread = threading.Thread(target=self._run, name="sandbox-simulation", daemon=True)
        self._thread.start()

    def all(self, kind: Kind[R]) -> list[R]:
        return self._cache.mirror(kind, None).store.all()

    def get(self, kind: Kind[R], key: str) -> R | None:
        return self._cache.mirror(kind, None).store.get(key)

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()
        for mirror in self._cache.mirrors():
            mirror.stop()

    def _run(self) -> None:
        while not self._stopped.wait(0.05):
            self._changed.wait(0.25)  # Some work falls due with time alone.
            self._changed.clear()
            for controller in self.controllers:
                try:
                    with next_pass_on_error():
                        controller()
                except Exception:
                    logging.getLogger("opskit.sandbox").exception("A simulated controller failed")


@contextlib.contextmanager
def next_pass_on_error() -> Iterator[None]:
    """Conflicts and outages are routine, and the next pass sees the same work again."""
    try:
        yield
    except OpskitError as error:
        logging.getLogger("opskit.sandbox").debug("%s", error)
