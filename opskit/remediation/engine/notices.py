"""What people are told through the webhook.

A record's own message may quote a kernel or a pod, so posts are made of its other fields.
"""

from enum import StrEnum

from opskit.cluster.live import LiveCluster
from opskit.model.journal import AWAITING_APPROVAL, Journal, Rollout, State
from opskit.support.redaction import redact
from opskit.support.text import count, name_list

_MOST_NAMES = 20
_FORMAT = 1


class News(StrEnum):
    STARTED = "started"
    ENDED = "ended"
    STALLED = "stalled"
    PAUSED = "paused"
    APPROVAL = "approval-requested"


def tell(cluster: LiveCluster, news: News, record: Journal | Rollout, detail: str = "") -> None:
    """`detail` is in opskit's own words. A rollout speaks for its nodes, unless one goes wrong."""
    if cluster.webhook is None or _is_routine(news, record):
        return
    where = cluster.webhook.settings.name or cluster.name
    names = [record.node.name] if isinstance(record, Journal) else [m.name for m in record.nodes]
    size = 1 if isinstance(record, Journal) else record.size
    what = name_list(names) if isinstance(record, Journal) else f"of {count(size, 'node')}"
    reason = redact(record.options.reason)
    happened, command = {
        News.STARTED: ("has started", "actions"),
        News.ENDED: (f"has ended: {record.state}", "actions"),
        News.STALLED: ("has stalled", "actions"),
        News.PAUSED: ("has paused", "actions"),
        News.APPROVAL: ("needs approval", "approve"),
    }[news]
    parts = (
        f"{where}: {record.kind} {what} {happened}.",
        detail,
        f"By {record.requester}: {reason}",
        f"\nopskit {command} {record.id}",
    )
    facts = {
        "format": _FORMAT,
        "event": news,
        "cluster": where,
        "time": cluster.now(),
        "id": record.id,
        "kind": record.kind,
        "state": AWAITING_APPROVAL if news is News.APPROVAL else record.state,
        "nodes": names[:_MOST_NAMES],
        "node_count": size,
        "rollout": record.rollout if isinstance(record, Journal) else "",
        "user": record.user,
        "unverified_user": record.unverified_user,
        "reason": reason,
    }
    cluster.webhook.post(" ".join(filter(None, parts)).replace(" \n", "\n"), facts)


def _is_routine(news: News, record: Journal | Rollout) -> bool:
    if not (isinstance(record, Journal) and record.rollout):
        return False
    went_wrong = record.state in (State.FAILED, State.UNCONFIRMED)
    return news is News.STARTED or (news is News.ENDED and not went_wrong)
