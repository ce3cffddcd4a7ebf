"""What has happened in a cluster since some time, a row each."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

import pandas as pd

from opskit.cluster.base import Cluster
from opskit.detection.exporters import CHECK as EXPORTERS
from opskit.detection.results import Finding
from opskit.evidence.observations import Meaning, Observation
from opskit.investigation.past_attempts import PastAttempt
from opskit.model.kinds import NODES
from opskit.model.node import Node
from opskit.reports.cordons import Cordon
from opskit.support.redaction import redact
from opskit.support.text import count

_KINDS = {
    Meaning.FAULT: "fault",
    Meaning.SETUP: "fault",
    Meaning.LINK: "fault",
    Meaning.DOWN: "node",
    Meaning.RETURN: "node",
    Meaning.REBOOT: "node",
    Meaning.NOTICE: "node",
    Meaning.DISRUPTION: "node",
    Meaning.REPAIR: "action",
}
_PART_OF_A_REPAIR = (Meaning.DOWN, Meaning.RETURN, Meaning.REBOOT)
_SECONDS_TO_START = 900


class Change(NamedTuple):
    time: datetime | None
    kind: str
    subject: str
    what: str


def of_nodes(
    cluster: Cluster, seen: Collection[Observation], actions: pd.DataFrame, since: datetime
) -> Iterator[Change]:
    """Without a node's going down and coming back where an action or its joining explains that."""
    present = {node.name: node for node in cluster.nodes()}
    busy: dict[str, list[tuple[datetime, datetime]]] = {}
    for node, started, finished in actions[["node", "started", "finished"]].itertuples(index=False):
        if pd.notna(started):
            end = cluster.now() if pd.isna(finished) else finished
            busy.setdefault(node, []).append((started.floor("s"), end))
    for node in present.values():
        joined = node.metadata.creation_timestamp
        if joined and joined >= since:
            yield Change(joined, "node", node.name, "Joined the cluster")
    for each in seen:
        if not (each.time and each.time >= since and each.meaning in _KINDS):
            continue
        is_repaired = any(start <= each.time <= end for start, end in busy.get(each.node, ()))
        joined = present[each.node].metadata.creation_timestamp if each.node in present else None
        is_new = joined and abs((each.time - joined).total_seconds()) < _SECONDS_TO_START
        if is_repaired and each.meaning in _PART_OF_A_REPAIR:
            continue
        if not (is_new and each.meaning is Meaning.RETURN):
            yield Change(each.time, _KINDS[each.meaning], each.node, redact(each.text))
    gone = (node for node in cluster.past(NODES).all() if node.name not in present)
    yield from _departures(gone, (each for each in seen if each.node not in present), since)


def _departures(
    gone: Iterable[Node], seen: Iterable[Observation], since: datetime
) -> Iterator[Change]:
    """Only a Node with a finalizer has a deletion time. An event dates the rest, while it lasts."""
    times: dict[str, list[datetime | None]] = defaultdict(list)
    for node in gone:
        times[node.name].append(node.metadata.deletion_timestamp)
    for each in seen:
        if each.meaning is Meaning.GONE:
            times[each.node].append(each.time)
    for name, known in times.items():
        left = max(filter(None, known), default=None)
        if left is None:
            yield Change(None, "node", name, "Left the cluster, perhaps before this shift")
        elif left >= since:
            yield Change(left, "node", name, "Left the cluster")


def of_exporters(findings: Iterable[Finding], since: datetime) -> Iterator[Change]:
    for each in findings:
        is_new = each.since and each.since >= since
        if is_new and each.detector == EXPORTERS and each.outcome == "failed":
            yield Change(each.since, "fault", each.node, each.message)


def of_jobs(attempts: Iterable[PastAttempt]) -> Iterator[Change]:
    for each in attempts:
        judged = each.judged
        yield Change(
            judged.failed_at, "job", each.job, f"Failed ({judged.verdict}). {judged.summary}"
        )


def of_actions(actions: pd.DataFrame, since: datetime) -> Iterator[Change]:
    """Those that ended. A rollout stands for those of its nodes that succeeded."""
    ended = actions[actions["finished"] >= since]
    is_routine = ended["rollout"].isin(actions["id"]) & (ended["state"] == "succeeded")
    for each in ended[~is_routine].to_dict("records"):
        what = f"{each['kind']} by {each['user']} ({each['reason']}): {each['state']}."
        yield Change(each["finished"], "action", each["node"], f"{what} {each['message']}".strip())


def of_anonymous_cordons(cordons: Iterable[Cordon], since: datetime) -> Iterator[Change]:
    """Those that no action and no quarantine accounts for."""
    for each in cordons:
        if each.since and each.since >= since and each.is_anonymous:
            yield Change(each.since, "action", each.node, f"Cordoned by {each.owner}")


def folded(changes: Iterable[Change]) -> list[Change]:
    """Nodes that did the very same within one hour, as when a pool grows, share a row."""
    alike: dict[object, list[Change]] = {}
    for each in changes:
        hour = each.time.timestamp() // 3600 if each.time else None
        alike.setdefault((each.what, hour) if each.kind == "node" else each, []).append(each)
    rows = []
    for group in alike.values():
        names = list(dict.fromkeys(each.subject for each in group))
        if len(names) <= 4:
            rows += group
        else:
            subject = f"{count(len(names), 'node')}: {names[0]}, {names[1]} and others"
            rows.append(group[0]._replace(subject=subject))
    return rows
