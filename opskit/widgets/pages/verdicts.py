"""When a verdict that is on screen has to be reached again."""

from collections.abc import Container

from opskit.cluster.base import Change
from opskit.investigation import Investigation, Verdict
from opskit.model.gaps import Cause
from opskit.model.node import Node
from opskit.model.objects import Event
from opskit.widgets.actions.titles import begins_or_ends, is_a_journal

_SECONDS = 30
_LASTING = (Cause.FORBIDDEN, Cause.NOT_CAPTURED)


def touches(change: Change, nodes: Container[str], namespaces: Container[str]) -> bool:
    """Whether it could alter a verdict on a job of those namespaces that ran on those nodes."""
    if (item := change.new or change.old) is None:
        return True
    if isinstance(item, Node):
        return item.name in nodes
    if isinstance(item, Event) and item.subject.kind == "Node":
        return item.subject.name in nodes
    if is_a_journal(change):
        return begins_or_ends(change)
    return not item.namespace or item.namespace in namespaces


def shelf_life(why: Investigation) -> float | None:
    """No watch tells of new log lines, of time passing, or of a kubelet that answers again."""
    is_open = why.placement["phase"].isin(["Running", "Pending", "Unknown"]).any()
    may_mend = any(gap.cause not in _LASTING for gap in why.gaps)
    is_waiting = why.verdict is Verdict.NODE and not why.next_action
    return _SECONDS if is_open or may_mend or is_waiting else None
