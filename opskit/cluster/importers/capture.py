"""The objects found in a recording, and the record of what it does not hold."""

import functools
import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Any, cast

import msgspec

from opskit.cluster.importers.logs import RecordedLogs, SavedLog
from opskit.cluster.importers.repair import read_object
from opskit.errors import InvalidInput, NotCaptured, NotInstalled
from opskit.metrics import saved
from opskit.model.base import Record, Resource, Time
from opskit.model.kinds import EVENTS, NODES, PODS, RECORDED, ROLLOUT_PAGES, ROLLOUTS, Kind, R
from opskit.model.node import Node, last_heartbeat
from opskit.model.objects import Event
from opskit.model.pod import Pod
from opskit.model.workloads import Workload
from opskit.support.text import name_list, utcnow

SNAPSHOT_FORMAT = 1
SNAPSHOT_KIND = "OpskitSnapshot"
PAST_KIND = "OpskitPast"
LOGS_KIND = "OpskitLogs"
METRICS_KIND = "OpskitMetrics"
_MOST_NOTES = 50
GET_OBJECTS = "Run `kubectl get nodes,pods,events,pdb -A -o json > dump.json` and load that."
_NULL = msgspec.Raw(b"null")
_NEXT_PAGE = re.compile(rb'"(?:_|var_)?continue"\s*:\s*"[^"]')


class Coverage(Record, frozen=True):
    """What a snapshot holds of one kind. Neither field set means all of it."""

    namespaces: tuple[str, ...] = ()
    missing: str = ""
    installed: bool = True


class SnapshotHeader(Record, frozen=True):
    format: int
    time: Time
    context: str = ""
    server: str = ""
    lock_namespace: str = ""
    coverage: dict[str, Coverage] = msgspec.field(default_factory=dict)
    cluster_uid: str = ""
    job: str = ""
    """For a case file, the one job that it is about, as `namespace/name`."""
    bystanders: tuple[str, ...] = ()
    """The pods in a case file that are not that job's."""


class _Document(msgspec.Struct, rename="camel", gc=False):
    """Just enough to tell what a JSON object is. Its items stay unparsed."""

    api_version: Any = None
    kind: Any = None
    items: list[msgspec.Raw] | msgspec.UnsetType | None = msgspec.UNSET
    header: msgspec.Raw = _NULL
    metadata: msgspec.Raw = _NULL
    snake_case_version: Any = msgspec.field(default=None, name="api_version")
    # A watch event has these two and no kind.
    type: Any = None
    object: msgspec.Raw = _NULL


class _Section(msgspec.Struct):
    """What a snapshot may hold besides its lists."""

    logs: tuple[SavedLog, ...] = ()
    pods: tuple[msgspec.Raw, ...] = ()
    nodes: tuple[msgspec.Raw, ...] = ()


class _Versioned(msgspec.Struct):
    format: int


class _Shape(msgspec.Struct, rename="camel"):
    spec: dict[str, msgspec.Raw] | None = None
    status: dict[str, msgspec.Raw] | None = None
    involved_object: Any = None
    snake_case_object: Any = msgspec.field(default=None, name="involved_object")


_identify = msgspec.json.Decoder(_Document).decode


@functools.lru_cache(maxsize=512)
def _kind_for(api_version: str, name: str) -> Kind[Resource] | None:
    group = api_version.rpartition("/")[0]
    if (group, name) == ("events.k8s.io", "Event"):
        return EVENTS
    return next((kind for kind in RECORDED if (kind.group, kind.name) == (group, name)), None)


@functools.lru_cache(maxsize=512)
def _meant(api_version: str, name: str) -> Kind[Resource] | None:
    """The kind that was probably meant, by one that is typed loosely or has no apiVersion."""
    group = api_version.rpartition("/")[0]
    letters = name.strip(" .").casefold()
    alike = (kind for kind in RECORDED if kind.name.casefold() == letters)
    return next((kind for kind in alike if kind.group == group or not api_version), None)


class Capture:
    def __init__(self, source: str) -> None:
        self.source = source
        self.context = self.server = self.lock_namespace = ""
        self.time = utcnow()
        self.objects: dict[Kind[Resource], dict[str, Resource]] = {}
        self.past: dict[Kind[Resource], list[Resource]] = {}
        self.logs = RecordedLogs()
        self.metrics: saved.Section | None = None
        self.cluster_uid = ""
        self.bystanders: frozenset[str] = frozenset()
        self.notes: list[str] = []
        self._header: SnapshotHeader | None = None
        self._others: Counter[str] = Counter()

    def note(self, text: str) -> None:
        if len(self.notes) <= _MOST_NOTES:
            self.notes.append(text if len(self.notes) < _MOST_NOTES else "More notes are left out.")

    def every(self, kind: Kind[R]) -> list[R]:
        """Present and past."""
        return cast(list[R], [*self.objects.get(kind, {}).values(), *self.past.get(kind, ())])

    @functools.cached_property
    def pod_uids(self) -> frozenset[str]:
        return frozenset(pod.uid for pod in self.every(PODS))

    def add(self, data: msgspec.Raw, where: str, inherited: tuple[str, str] = ("", "")) -> None:
        """One JSON value: an object, a List or an array. Items may inherit a List's type."""
        try:
            document = _identify(data)
        except msgspec.ValidationError:
            if memoryview(data)[0] == ord("["):
                for item in msgspec.json.decode(data, type=list[msgspec.Raw]):
                    self.add(item, where, inherited)
            elif data != _NULL:
                self._others["value that is no Kubernetes object"] += 1
            return
        name = str(document.kind or inherited[1])
        api_version = str(document.api_version or document.snake_case_version or inherited[0])
        if name == "Table":
            raise InvalidInput(
                f"{where} is a Table response, which holds no objects. {GET_OBJECTS}"
            )
        if name == SNAPSHOT_KIND:
            self._read_header(document.header, where)
        elif name in (PAST_KIND, LOGS_KIND):
            self._read_section(name, data, where)
        elif name == METRICS_KIND:
            self._read_metrics(data, where)
        elif document.items is not msgspec.UNSET and (not name or name.endswith("List")):
            of = (api_version, name.removesuffix("List")) if name not in ("", "List") else ("", "")
            self._read_list(document, where, of)
        elif not name and document.type and document.object != _NULL:
            self._read_watch_event(document, where)
        elif kind := _kind_for(api_version, name) if name else _kind_by_shape(data):
            self._keep(kind, data, where)
        else:
            self._others[f"{api_version} {name}".strip() if name else "data with no kind"] += 1
            if not name and b'"metadata"' in bytes(data):
                self.note(f"{where}: skipped an object whose kind could not be told")
            elif meant := _meant(api_version, name):
                spelt = f"`apiVersion: {meant.api_version()}` and `kind: {meant.name}`"
                self.note(f"{where}: skipped a {name!r}, which may need {spelt}.")

    def _read_list(self, document: _Document, where: str, of: tuple[str, str]) -> None:
        if (kind := _kind_for(*of)) and not kind.label:
            self.objects.setdefault(kind, {})  # An empty typed list says "none".
        if _NEXT_PAGE.search(document.metadata):
            self.note(f"{where} has one page of a longer list. Pages not saved are missing.")
        for item in document.items or ():
            self.add(item, where, of)

    def _read_watch_event(self, event: _Document, where: str) -> None:
        if event.type == "ERROR":
            self.note(f"{where}: its watch ended in an error, so later changes are missing")
        elif event.type == "DELETED":
            deleted = Capture(self.source)
            deleted.add(event.object, where)
            for note in deleted.notes:
                self.note(note)
            for kind, items in deleted.objects.items():
                for item in items.values():
                    self._forget(kind, item)
        elif event.type != "BOOKMARK":
            self.add(event.object, where)

    def _forget(self, kind: Kind[Resource], item: Resource) -> None:
        held = self.objects.setdefault(kind, {})
        if held.get(item.key, item).uid == item.uid:
            held.pop(item.key, None)
        if kind is PODS:
            self.past.setdefault(PODS, []).append(item)

    def _keep(self, kind: Kind[Resource], data: msgspec.Raw, where: str) -> None:
        try:
            item = read_object(kind.record, data, self.note)
        except msgspec.DecodeError as error:
            return self.note(f"{where}: skipped a {kind.name}: {error}")
        if not item.metadata.name:
            return self.note(f"{where}: skipped a {kind.name} that has no name")
        if kind.label and kind.label not in item.labels:
            ours = [each for each in (ROLLOUTS, ROLLOUT_PAGES) if each.label in item.labels]
            if not ours:
                return None
            kind = ours[0]
        held = self.objects.setdefault(kind, {})
        key = item.key
        if (other := held.setdefault(key, item)) is not item:
            held[key] = max(item, other, key=_recency)
            if other.uid != item.uid:
                self.note(f"{where}: two {kind.name}s are named {key}; kept the later one")
        return None

    def _read_header(self, data: msgspec.Raw, where: str) -> None:
        if self._header:
            raise InvalidInput(f"{self.source} holds several snapshots. Load one file at a time.")
        try:
            if (found := msgspec.json.decode(data)["format"]) > SNAPSHOT_FORMAT:
                raise InvalidInput(
                    f"{where} is a snapshot of format {found}; this opskit reads format "
                    f"{SNAPSHOT_FORMAT}. Upgrade opskit."
                )
            self._header = msgspec.json.decode(data, type=SnapshotHeader)
        except (msgspec.DecodeError, KeyError, TypeError):
            raise InvalidInput(f"{where} has a damaged snapshot header. Copy it again.") from None

    def _read_section(self, name: str, data: msgspec.Raw, where: str) -> None:
        try:
            section = msgspec.json.decode(data, type=_Section)
            if name == LOGS_KIND:
                for log in section.logs:
                    self.logs.add_saved(log)
            else:
                self.past[PODS] = [read_object(Pod, pod, self.note) for pod in section.pods]
                self.past[NODES] = [read_object(Node, node, self.note) for node in section.nodes]
        except msgspec.DecodeError as error:
            self.note(f"{where}: skipped its {name}: {error}")

    def _read_metrics(self, data: msgspec.Raw, where: str) -> None:
        try:
            if msgspec.json.decode(data, type=_Versioned).format > saved.FORMAT:
                self.note(f"{where}: skipped its metrics, which are newer. Upgrade opskit.")
            else:
                self.metrics = msgspec.json.decode(data, type=saved.Section)
        except msgspec.DecodeError as error:
            self.note(f"{where}: skipped its metrics: {error}")

    def finish(self) -> None:
        if header := self._header:
            self.context = header.context
            self.server = header.server
            self.time = header.time
            self.lock_namespace = header.lock_namespace
            self.cluster_uid = header.cluster_uid
            self.bystanders = frozenset(header.bystanders)
            if header.job:
                self.note(f"It is a case file, and holds only {header.job} and its nodes.")
                return
            for name, coverage in header.coverage.items():
                if coverage.namespaces:
                    self.note(f"It holds {name} only of {name_list(coverage.namespaces)}.")
                elif coverage.missing and coverage.installed:
                    self.note(f"It holds no {name}. {coverage.missing}")
            return
        if not self.objects:
            found = f"only {name_list(self._others)}" if self._others else "no Kubernetes objects"
            notes = (f"{note.removesuffix('.')}." for note in self.notes[:3])
            raise InvalidInput(" ".join([f"{self.source} holds {found}.", *notes, GET_OBJECTS]))
        # A dump does not say when it was made, but it was no earlier than anything in it.
        self.time = max(filter(None, self._times()), default=self.time)

    def _times(self) -> Iterator[datetime | None]:
        for items in (*map(dict.values, self.objects.values()), *self.past.values()):
            for item in items:
                yield item.metadata.creation_timestamp
                if isinstance(item, Pod):
                    for status in item.status.container_statuses:
                        if ended := status.state.terminated or status.last_state.terminated:
                            yield ended.finished_at
                    if conditions := item.status.conditions:
                        changes = (each.last_transition_time for each in conditions)
                        yield max(filter(None, changes), default=None)
                elif isinstance(item, Node):
                    yield from (c.last_transition_time for c in item.status.conditions)
                    yield last_heartbeat(item)
                elif isinstance(item, Event):
                    yield item.last_seen
                elif isinstance(item, Workload) and item.outcome:
                    yield item.outcome.since

    def partial(self, kind: Kind[Resource]) -> tuple[str, ...]:
        coverage = self._header.coverage if self._header else {}
        return coverage.get(kind.key, Coverage()).namespaces

    def require(self, kind: Kind[Resource], namespace: str | None) -> None:
        """Raise unless the recording can say what there was of this kind, even if that is none."""
        if self._header is None:
            if kind not in self.objects:
                # Without the label, that would copy every ConfigMap of the cluster.
                what = kind.title if kind.label else kind
                which = f"{kind} -l {kind.label}" if kind.label else kind
                raise NotCaptured(
                    f"{self.source} did not capture {what}. Add `kubectl get {which} -A -o json` "
                    "to it, or use `opskit snapshot`."
                )
            return
        coverage = self._header.coverage.get(kind.key, Coverage(missing="It predates that kind."))
        if not coverage.installed:
            raise NotInstalled(
                f"{kind.addon or kind} is not installed in the cluster that {self.source} recorded."
            )
        if coverage.missing:
            raise NotCaptured(f"{self.source} did not capture {kind}. {coverage.missing}")
        if namespace and coverage.namespaces and namespace not in coverage.namespaces:
            raise NotCaptured(
                f"{self.source} captured {kind} only in {name_list(coverage.namespaces)}. "
                f"Take a snapshot that includes {namespace!r}."
            )


def _recency(item: Resource) -> tuple[float, int]:
    created = item.metadata.creation_timestamp
    version = item.metadata.resource_version
    return created.timestamp() if created else 0, int(version) if version.isdecimal() else 0


def _kind_by_shape(data: msgspec.Raw) -> Kind[Resource] | None:
    try:
        shape = msgspec.json.decode(data, type=_Shape)
    except msgspec.ValidationError:
        return None
    spec = shape.spec or {}
    status = shape.status or {}
    if "containers" in spec:
        return PODS
    has_node_info = "nodeInfo" in status or "node_info" in status
    if has_node_info or {"capacity", "allocatable"} <= status.keys() - spec.keys():
        return None if "requirements" in spec else NODES
    return EVENTS if shape.involved_object or shape.snake_case_object else None
