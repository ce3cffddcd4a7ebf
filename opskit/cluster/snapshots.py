"""Saving a cluster to one file, and comparing two."""

import os
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from opskit.cluster.base import Cluster
from opskit.cluster.contents import Contents, as_saved
from opskit.cluster.importers.capture import SNAPSHOT_FORMAT, Coverage, SnapshotHeader
from opskit.cluster.reader import Log
from opskit.errors import Forbidden, NotCaptured, NotInstalled, Unavailable
from opskit.metrics import saved
from opskit.model.base import Resource
from opskit.model.decoding import Json
from opskit.model.kinds import (
    DEVICE_TAINT_RULES,
    EVENTS,
    JOURNALS,
    LEASES,
    NODES,
    PODS,
    RECORDED,
    ROLLOUT_PAGES,
    ROLLOUTS,
    Kind,
    R,
)
from opskit.model.node import Node
from opskit.support.files import replacing

if TYPE_CHECKING:
    import pandas as pd


def write_snapshot(
    cluster: Cluster,
    path: str | os.PathLike[str],
    wanted: tuple[str, ...],
    logs: Iterable[Log],
    metrics: Callable[[datetime], saved.Section | None],
) -> dict[str, str]:
    """Returns, by kind, why it could not be read. `logs` is read first, while its pods exist."""
    time = cluster.now()
    with replacing(Path(path).expanduser()) as file:
        saved_logs = [as_saved(log) for log in logs if not log.gap]
        read = {kind: _read(cluster, kind, wanted) for kind in RECORDED}
        coverage = {kind.key: covered for kind, (covered, _) in read.items()}
        if all(covered.missing for covered in coverage.values()):
            raise Unavailable(f"Nothing could be read. {coverage['nodes'].missing}")
        lock_namespace = cluster.lock_namespace or ""
        header = SnapshotHeader(
            SNAPSHOT_FORMAT,
            time,
            cluster.context,
            cluster.server,
            lock_namespace,
            coverage,
            cluster.uid,
        )
        pods = [pod for pod in cluster.past(PODS).all() if not wanted or pod.namespace in wanted]
        objects = {kind: items for kind, (_, items) in read.items()}
        past = pods, cluster.past(NODES).all()
        Contents(header, objects, *past, saved_logs, metrics(time)).write(file)
    del coverage[DEVICE_TAINT_RULES.key]  # Few clusters have any, and an older role cannot ask.
    return {name: c.missing for name, c in coverage.items() if c.missing and c.installed}


def _read(
    cluster: Cluster, kind: Kind[Resource], wanted: tuple[str, ...]
) -> tuple[Coverage, list[Resource]]:
    def read(kind: Kind[R], namespace: str | None) -> list[R]:
        return cluster.require(kind, namespace, fresh=True).all()

    try:
        if kind in (JOURNALS, ROLLOUTS, ROLLOUT_PAGES, LEASES):
            return Coverage(), read(kind, cluster.lock_namespace)
        if not (kind.namespaced and wanted):
            try:
                found = cluster.require(kind, fresh=True)
                return Coverage(found.limited_to), found.all()
            except Forbidden:
                if not kind.namespaced:
                    raise
                wanted = (cluster.namespace,)
        items = [item for namespace in wanted for item in read(kind, namespace)]
        if kind is EVENTS and "default" not in wanted:  # Node events are there.
            try:
                items += [e for e in read(EVENTS, "default") if e.subject.kind == "Node"]
            except (Forbidden, NotCaptured):
                return Coverage(wanted), items
            wanted += ("default",)
        return Coverage(wanted), items
    except (Forbidden, NotCaptured, NotInstalled) as error:
        return Coverage(missing=str(error), installed=not isinstance(error, NotInstalled)), []


def inventory(cluster: Cluster) -> "pd.DataFrame":
    """What a recording holds, or what you may read of a live cluster.

    It raises nothing: a kind that cannot be read has a row that says so.

    Args:
        cluster: A live cluster or a recording.

    Returns:
        A row for each kind of object that opskit reads.

        - `kind`: Such as "nodes".
        - `status`: "present", "none", "not installed" or "not captured". The last means that nobody
          knows whether there were any.
        - `objects`: How many there are. It is missing where they could not be read.

    Example:
        >>> opskit.inventory(cluster).iloc[0].tolist()[:2]
        ['nodes', 'present']
    """
    from opskit.support.frames import frame

    rows = []
    for kind in RECORDED:
        covered, items = _read(cluster, kind, ())
        status = "not captured" if covered.missing else "present" if items else "none"
        status = status if covered.installed else "not installed"
        objects = None if covered.missing else len(items)
        rows.append({"kind": kind.key, "status": status, "objects": objects})
    return frame(rows, "kind status objects", integers="objects")


def compare(before: Cluster, after: Cluster) -> "pd.DataFrame":
    """What differs between the nodes of two recordings, or of a recording and its cluster.

    Args:
        before: The earlier one.
        after: The later one.

    Returns:
        A row for each difference.

        - `node`: Its name.
        - `change`: "Node", "UID", "boot ID", "GPUs", "cordon", or "condition" with its type.
        - `before`, `after`: The two values, or "absent".

    Raises:
        Unavailable: The nodes of either cannot be read.

    Example:
        >>> opskit.compare(cluster, cluster).empty
        True
    """
    from opskit.support.frames import frame

    old, new = ({node.name: _facts(node) for node in c.nodes()} for c in (before, after))
    rows = [
        row for name in sorted(old | new) for row in _changes(name, old.get(name), new.get(name))
    ]
    return frame(rows, "node change before after")


def _facts(node: Node) -> dict[str, str]:
    return {
        "UID": node.uid,
        "boot ID": node.boot_id,
        "GPUs": f"{node.gpus} of {node.gpu_capacity}",
        "cordon": "cordoned" if node.cordoned else "schedulable",
        **{f"condition {c.type}": f"{c.status} {c.reason}".strip() for c in node.status.conditions},
    }


def _changes(name: str, old: dict[str, str] | None, new: dict[str, str] | None) -> Iterator[Json]:
    if old is None or new is None:
        old, new = ({"Node": "present"} if facts else {} for facts in (old, new))
    for fact in old | new:
        before = old.get(fact, "absent")
        after = new.get(fact, "absent")
        if before != after:
            yield {"node": name, "change": fact, "before": before, "after": after}
