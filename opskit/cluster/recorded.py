"""A cluster read from files."""

import os
from datetime import datetime
from pathlib import Path
from typing import Any

from opskit.cluster.base import Cluster, Freshness
from opskit.cluster.importers.capture import Capture
from opskit.cluster.importers.files import read_into
from opskit.cluster.store import Store
from opskit.config import Config, load_config
from opskit.errors import ReadOnly
from opskit.kube.api import Api
from opskit.model.kinds import RECORDED, Kind, R


def load(path: str | os.PathLike[str], *, config: str | os.PathLike[str] | None = None) -> Cluster:
    """Open a snapshot, kubectl output, a cluster-info dump or a support bundle, read-only."""
    source = Path(path).expanduser()
    capture = Capture(source.name or str(source))
    read_into(capture, source)
    capture.finish()
    return RecordedCluster(capture, load_config(config))


class RecordedCluster(Cluster):
    def __init__(self, capture: Capture, config: Config) -> None:
        self.context, self.server = capture.context or capture.source, capture.server
        self.identity, self.config = "", config
        self.notes = tuple(capture.notes)
        self._capture = capture
        self._stores: dict[Kind[Any], Store[Any]] = {
            kind: Store(items.values()) for kind, items in capture.objects.items()
        }

    def now(self) -> datetime:
        return self._capture.time

    def freshness(self) -> Freshness:
        return Freshness(self.now())

    @property
    def _api(self) -> Api:
        raise ReadOnly(f"{self.context} is a recording. Use opskit.connect() for a live cluster.")

    @property
    def _lock_namespace(self) -> str | None:
        return self._capture.lock_namespace or None

    def _partial(self, kind: Kind[R]) -> tuple[str, ...]:
        return self._capture.partial(kind)

    def _store(self, kind: Kind[R], namespace: str | None) -> Store[R]:
        whole = next((k for k in RECORDED if k.identity == kind.identity), kind)
        self._capture.require(whole, namespace)
        return self._stores.get(whole) or Store()
