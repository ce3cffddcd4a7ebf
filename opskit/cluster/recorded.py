"""A cluster read from files."""

import os
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from opskit.cluster.base import Cluster, Freshness
from opskit.cluster.cases import case_files
from opskit.cluster.history import past_store
from opskit.cluster.importers.capture import Capture
from opskit.cluster.importers.files import read_into
from opskit.cluster.reader import Found, Log, LogRequest, Reader, T
from opskit.cluster.selectors import Only
from opskit.cluster.store import Store
from opskit.config import Config, load_config
from opskit.errors import InvalidInput
from opskit.metrics.saved import SavedMetrics
from opskit.metrics.series import Metrics
from opskit.model.gaps import Cause, Gap
from opskit.model.kinds import RECORDED, Kind, R
from opskit.support.text import name_list

# A recording has one copy of each kind, however a live cluster would narrow it.
_WHOLE: dict[tuple[str, str, str], Kind[Any]] = {kind.identity: kind for kind in RECORDED}


def load(path: str | os.PathLike[str], *, config: str | os.PathLike[str] | None = None) -> Cluster:
    """Open a saved cluster. Everything that reads a live cluster reads this too, and nothing acts.

    Args:
        path: An opskit snapshot, a case file, the output of `kubectl get -o json` or `-o yaml`, a
            `kubectl cluster-info dump` or a support bundle. It may be a folder or an archive.
        config: The settings file. By default it is found as `connect` finds it.

    Returns:
        A `Cluster` whose present is the time of capture. Its `notes` say what could not be read.

    Raises:
        InvalidInput: The file is missing, cut off, too large or of no known form.

    Example:
        >>> missing = opskit.snapshot(cluster, "saved.json.gz", namespaces=["serving"])
        >>> opskit.load("saved.json.gz")
        <Cluster opskit-sandbox, recording>
    """
    source = Path(path).expanduser()
    if source.is_dir() and os.access(source, os.R_OK) and len(cases := case_files(source)) > 1:
        raise InvalidInput(
            f"{source} is the recorder's folder, and each case in it has a present of its own. "
            f"Open one, such as {cases[-1].path.name}, or set `cases` to the folder in opskit.toml."
        )
    capture = Capture(source.name or str(source))
    read_into(capture, source)
    capture.finish()
    return RecordedCluster(capture, load_config(config))


class RecordedCluster(Cluster):
    def __init__(self, capture: Capture, config: Config) -> None:
        self.context = capture.context or capture.source
        self.server = capture.server
        self.identity = ""
        self.config = config
        self.notes = tuple(capture.notes)
        self._capture = capture
        self._derived: dict[object, tuple[Config, Any]] = {}
        self._stores: dict[Kind[Any], Store[Any]] = {
            kind: Store(items.values()) for kind, items in capture.objects.items()
        }
        self._past: dict[Kind[Any], Store[Any]] = {
            kind: past_store(items) for kind, items in capture.past.items()
        }

    @property
    def uid(self) -> str:
        return self._capture.cluster_uid

    def now(self) -> datetime:
        return self._capture.time

    def freshness(self) -> Freshness:
        return Freshness(self.now())

    @property
    def lock_namespace(self) -> str | None:
        return self._capture.lock_namespace or None

    def require(
        self, kind: Kind[R], namespace: str | None = None, *, fresh: bool = False, only: Only = None
    ) -> Found[R]:
        whole = _WHOLE.get(kind.identity, kind)
        self._capture.require(whole, namespace)
        store = self._stores.get(whole) or Store()
        limited_to = self._capture.partial(whole)
        if namespace or not limited_to or kind.home in limited_to:
            return Found(store, namespace)
        detail = (
            f"{self._capture.source} has the {kind.title} of {name_list(limited_to)} only. "
            "Take a snapshot of every namespace."
        )
        return Found(store, gaps=(Gap(kind.title, Cause.PARTIAL, detail),), limited_to=limited_to)

    def fetch(self, kind: Kind[R], name: str, namespace: str | None = None) -> R | None:
        return self.require(kind, namespace).get(name)

    def past(self, kind: Kind[R]) -> Found[R]:
        return Found(self._past.get(kind) or past_store())

    def metrics(self, seconds: float = 0) -> Metrics | None:
        section = self._capture.metrics
        return SavedMetrics(section, self._capture.source) if section else None

    def derived(self, work: Callable[[Reader], T]) -> T:
        if work not in self._derived or self._derived[work][0] is not self.config:
            self._derived[work] = self.config, work(self)
        result: T = self._derived[work][1]
        return result

    def logs(self, requests: Iterable[LogRequest]) -> Iterator[Log]:
        return map(self._log, requests)

    def _log(self, request: LogRequest) -> Log:
        capture = self._capture
        try:
            text = capture.logs.find(request)
        except OSError as error:
            detail = f"Cannot read {error.filename}: {error.strerror}. Load the dump again."
            return Log(request, gap=Gap("logs", Cause.UNREADABLE, detail))
        if text is not None:
            return Log(request, text)
        detail = f"{capture.source} does not hold them."
        if not capture.logs:
            detail += " `opskit snapshot --logs` and `kubectl cluster-info dump` save logs."
        return Log(request, gap=Gap("logs", Cause.NOT_CAPTURED, detail))
