"""What a snapshot holds, and its form on disk."""

import gzip
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO

import msgspec

from opskit.cluster.importers.capture import (
    LOGS_KIND,
    METRICS_KIND,
    PAST_KIND,
    SNAPSHOT_KIND,
    SnapshotHeader,
)
from opskit.cluster.importers.logs import SavedLog
from opskit.cluster.reader import Log
from opskit.metrics import saved
from opskit.model.base import Resource
from opskit.model.decoding import Json
from opskit.model.kinds import Kind
from opskit.model.node import Node
from opskit.model.pod import Pod
from opskit.support.redaction import redact_log


def as_saved(log: Log) -> SavedLog:
    request = log.request
    text = redact_log(log.text).decode(errors="replace")
    pod = request.pod
    return SavedLog(pod.namespace, pod.name, pod.uid, request.container, text, request.previous)


@dataclass(frozen=True)
class Contents:
    header: SnapshotHeader
    objects: Mapping[Kind[Resource], Sequence[Resource]]
    past_pods: Sequence[Pod]
    past_nodes: Sequence[Node]
    logs: Sequence[SavedLog]
    metrics: saved.Section | None

    def write(self, file: IO[bytes]) -> None:
        """One JSON array, in two gzip members. The second has the bulk, which a listing skips."""
        objects = msgspec.json.encode(list(self._objects()))[:-1]
        bulk = b"".join(b"," + msgspec.json.encode(each) for each in self._bulk()) + b"]"
        for member in (objects, bulk):
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                packed.write(member)

    def _objects(self) -> Iterator[Json]:
        yield {"kind": SNAPSHOT_KIND, "header": self.header}
        for kind, items in self.objects.items():
            if items:
                typed = {"apiVersion": kind.api_version(), "kind": f"{kind.name}List"}
                yield typed | {"items": _encoded(items)}
        if self.past_pods or self.past_nodes:
            yield {"kind": PAST_KIND, "pods": self.past_pods, "nodes": _encoded(self.past_nodes)}

    def _bulk(self) -> Iterator[Json]:
        if self.logs:
            yield {"kind": LOGS_KIND, "logs": self.logs}
        if self.metrics:
            yield {"kind": METRICS_KIND, **msgspec.structs.asdict(self.metrics)}


def _encoded(items: Iterable[Resource]) -> list[object]:
    return [msgspec.Raw(item.json) if isinstance(item, Node) else item for item in items]
