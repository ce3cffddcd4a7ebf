"""Who has cordoned each node, since when, and why."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from opskit.evidence.observations import Observation
from opskit.model.node import Node
from opskit.remediation.steps.cordon_marks import marks_of, quarantined, tool_of

_UNSCHEDULABLE = "node.kubernetes.io/unschedulable"
_QUARANTINE_REASONS = ("k8saas.nvidia.com/cordon-reason", "cordon-reason")


class Cordon(NamedTuple):
    node: str
    owner: str
    since: datetime | None
    reason: str
    is_anonymous: bool = False
    """Only the tool that set it is known."""


def cordons_of(node: Node, history: list[Observation]) -> Iterator[Cordon]:
    """Several people may each have their own reason to keep one node cordoned."""
    if not node.cordoned:
        return
    ours = marks_of(node)
    yield from (Cordon(node.name, mark.owner, mark.time, mark.reason) for mark in ours)
    if quarantined(node):
        since = next((seen.time for seen in history if seen.code == "quarantined"), None)
        reason = next(filter(None, map(node.labels.get, _QUARANTINE_REASONS)), "")
        yield Cordon(node.name, "NVSentinel", since or _tainted_at(node), reason)
    elif not ours:
        owner = f"someone using {tool_of(node)}"
        yield Cordon(node.name, owner, _tainted_at(node), "", is_anonymous=True)


def _tainted_at(node: Node) -> datetime | None:
    """The node controller follows a cordon with a taint, and dates that."""
    return next((each.time_added for each in node.spec.taints if each.key == _UNSCHEDULABLE), None)
