"""A cluster for one question, with what the recorder and Prometheus kept and it has dropped."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from opskit.cluster import cases as files
from opskit.cluster.base import Cluster, Freshness
from opskit.cluster.cases import CaseName, Cases
from opskit.cluster.history import past_store
from opskit.cluster.importers.capture import Capture
from opskit.cluster.importers.logs import RecordedLogs
from opskit.cluster.reader import Found, Log, LogRequest, Reader
from opskit.cluster.selectors import Only
from opskit.cluster.store import Store
from opskit.errors import InvalidInput
from opskit.metrics.series import Metrics
from opskit.model.gaps import Cause, Gap
from opskit.model.kinds import EVENTS, NODES, PODS, WORKLOADS, Kind, R
from opskit.model.node import Node
from opskit.model.pod import Pod

KEPT_BY = "opskit.dev/kept-by"
"""An annotation on a remembered pod, which says who kept it."""
RECORDER = "recorder"


def remembering(reader: Reader) -> Reader:
    """The reader itself, if it is one already or if the site keeps nothing."""
    if isinstance(reader, Remembered) or not isinstance(reader, Cluster):
        return reader
    metrics = reader.metrics()
    return Remembered(reader, metrics) if metrics or reader.cases() else reader


def kept_by(pod: Pod, keeper: str) -> Pod:
    annotations = {KEPT_BY: keeper} | pod.annotations
    return replace(pod, metadata=replace(pod.metadata, annotations=annotations))


def find_run(logs: RecordedLogs, request: LogRequest) -> bytes | None:
    """A case has one log of each container, which may have been restarted since."""
    found = logs.find(request)
    other = dataclasses.replace(request, previous=not request.previous)
    return logs.find(other) if found is None else found


class Remembered(Cluster):
    """What is remembered only ever adds to the past. The present is the cluster's own."""

    def __init__(
        self, cluster: Cluster, metrics: Metrics | None, *, as_of: datetime | None = None
    ) -> None:
        """`as_of` is for writing a recording, which will have that present and no case files."""
        self._as_of = as_of
        self.context = cluster.context
        self.server = cluster.server
        self.config = cluster.config
        self.identity = cluster.identity
        self.namespace = cluster.namespace
        self.live = cluster.live
        self.gaps: list[Gap] = []
        self.case_files: dict[Path, Capture] = {}
        """Those that have been taken in."""
        self._cluster = cluster
        self._metrics = metrics
        self._kept: dict[Kind[Any], list[Any]] = {}
        self._merged: dict[object, Store[Any]] = {}
        self._logs: dict[Path, RecordedLogs] = {}

    def remember(self, kind: Kind[R], items: Iterable[R]) -> None:
        """Of two states of one object, that which was given first is kept."""
        self._kept.setdefault(kind, []).extend(items)
        self._merged.clear()

    def take_cases(self, wanted: Callable[[CaseName], bool]) -> bool:
        """Says whether any was new."""
        if (folder := self.cases()) is None:
            return False
        before = len(self.case_files)
        for each in reversed(list(folder.read(wanted))):
            if isinstance(each, Gap):
                self.gaps.append(each)
            elif each[0].path not in self.case_files:
                self.take_case(each[0].path, each[1])
        return len(self.case_files) > before

    def take_case(self, path: Path, case: Capture) -> None:
        self.case_files[path] = case
        for kind in (NODES, EVENTS, *WORKLOADS):
            self.remember(kind, case.every(kind))
        pods = (pod for pod in case.every(PODS) if pod.key not in case.bystanders)
        self.remember(PODS, (kept_by(pod, RECORDER) for pod in pods))

    def past(self, kind: Kind[R]) -> Found[R]:
        own = self._cluster.past(kind)
        if kind is EVENTS or not self._kept.get(kind):
            return own
        if kind not in self._merged:
            watched: Iterable[Any] = own.all()
            if kind is PODS:
                watched = self._as_recorded(watched)
            self._merged[kind] = past_store([*reversed(self._kept[kind]), *watched])
        return Found(self._merged[kind])

    def _as_recorded(self, watched: Iterable[Pod]) -> Iterator[Pod]:
        """So that a connection which saw a pod go tells of it as a new one would."""
        recorded = {uid for case in self.case_files.values() for uid in case.pod_uids}
        return (kept_by(pod, RECORDER) if pod.uid in recorded else pod for pod in watched)

    def require(
        self, kind: Kind[R], namespace: str | None = None, *, fresh: bool = False, only: Only = None
    ) -> Found[R]:
        return self._cluster.require(kind, namespace, fresh=fresh, only=only)

    def read(self, kind: Kind[R], namespace: str | None = None, *, only: Only = None) -> Found[R]:
        """An event is of the past by nature, so those that have expired are read as any other."""
        found = self._cluster.read(kind, namespace, only=only)
        if kind.identity != EVENTS.identity or not self._kept.get(EVENTS):
            return found
        if (kind, namespace) not in self._merged:
            expired = [each for each in self._kept[EVENTS] if not found.store.get(each.key)]
            merged = Store([*reversed(expired), *found.all()]) if expired else found.store
            self._merged[kind, namespace] = merged
        return Found(self._merged[kind, namespace], found.namespace or namespace, found.gaps)

    def logs(self, requests: Iterable[LogRequest]) -> Iterator[Log]:
        for log in self._cluster.logs(requests):
            kept = self.kept_log(log.request) if log.is_lost else log
            yield kept if kept.text or kept.gap else log

    def kept_log(self, request: LogRequest) -> Log:
        """Empty, if no case file has it."""
        for path, case in self.case_files.items():
            if request.pod.uid not in case.pod_uids:
                continue
            try:
                if path not in self._logs:
                    self._logs[path] = case.logs or files.whole(path).logs
            except InvalidInput as error:
                return Log(request, gap=Gap(path.name, Cause.UNREADABLE, str(error)))
            if (text := find_run(self._logs[path], request)) is not None:
                return Log(request, text)
        return Log(request)

    def metrics(self, seconds: float = 0) -> Metrics | None:
        return self._metrics

    def cases(self) -> Cases | None:
        return None if self._as_of else self._cluster.cases()

    def node(self, name: str) -> Node:
        return self._cluster.node(name)

    def pods_on(self, node: str) -> Sequence[Pod]:
        return self._cluster.pods_on(node)

    @property
    def uid(self) -> str:
        return self._cluster.uid

    def now(self) -> datetime:
        return self._as_of or self._cluster.now()

    def freshness(self) -> Freshness:
        return self._cluster.freshness()

    @property
    def lock_namespace(self) -> str | None:
        return self._cluster.lock_namespace

    def fetch(self, kind: Kind[R], name: str, namespace: str | None = None) -> R | None:
        return self._cluster.fetch(kind, name, namespace)
