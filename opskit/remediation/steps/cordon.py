"""Cordons that say whose they are, so that opskit lifts only its own."""

import msgspec

from opskit.kube.api import FIELD_MANAGER
from opskit.model.base import Record, Time
from opskit.model.decoding import Json
from opskit.model.journal import State
from opskit.model.node import Node
from opskit.remediation.checks.actors import janitor_requests
from opskit.remediation.engine.blocker import Blocker
from opskit.remediation.engine.context import Context, Stop, Task
from opskit.support.text import stamp, utcnow

MARK = "opskit.dev/cordon"
_LIFT = {"metadata": {"annotations": {MARK: None}}, "spec": {"unschedulable": None}}


class Mark(Record, frozen=True):
    action: str
    kind: str
    user: str
    reason: str
    time: Time

    def left_over_by(self, user: str) -> bool:
        """A repair that did not get as far as lifting it, and that this user is now repeating."""
        return self.user == user and self.kind in ("reboot", "gpu-reset", "terminate")


def _managers(node: Node) -> list[str]:
    entries = msgspec.json.decode(node.json)["metadata"].get("managedFields") or []
    return [
        entry.get("manager", "")
        for entry in entries
        if "f:unschedulable" in entry.get("fieldsV1", {}).get("f:spec", {})
    ]


def mark_of(node: Node) -> Mark | None:
    """opskit's mark, unless someone has since lifted the cordon and set another."""
    if not node.cordoned or set(_managers(node)) - {FIELD_MANAGER}:
        return None
    try:
        return msgspec.json.decode(node.annotations.get(MARK, ""), type=Mark)
    except msgspec.DecodeError:
        return None


def quarantined(node: Node) -> bool:
    by = node.labels.get("k8saas.nvidia.com/cordon-by") or node.labels.get("cordon-by")
    return "quarantineHealthEvent" in node.annotations or by == "NVSentinel"


def cordoned_by(node: Node) -> str:
    if quarantined(node):
        return "NVSentinel"
    if mark := mark_of(node):
        return f"{mark.user} at {stamp(mark.time)} ({mark.reason})"
    return f"someone using {' or '.join(_managers(node)) or 'another tool'}"


def is_foreign(node: Node, user: str) -> bool:
    mark = mark_of(node)
    return node.cordoned and (
        quarantined(node) or not mark or mark.user != user or user == "unknown"
    )


def _cordon(context: Context) -> str:
    journal = context.journal
    mark = Mark(journal.id, journal.kind, journal.user, journal.options.reason, utcnow())
    patch = {
        "metadata": {"annotations": {MARK: msgspec.json.encode(mark).decode()}},
        "spec": {"unschedulable": True},
    }

    def change(node: Node) -> Json | None:
        held = mark_of(node)
        # Asked for on purpose, a left-over cordon is no longer the next repair's to lift.
        claimed = held and held.left_over_by(journal.user) and not mark.left_over_by(journal.user)
        return patch if claimed or not node.cordoned else None

    node = context.planned_node()
    if not node.cordoned and journal.id in node.annotations.get(MARK, ""):
        raise Stop(State.CANCELLED, f"Someone uncordoned {node.name} in mid-action. Ask them why.")
    if context.edit_node(change) or journal.id in node.annotations.get(MARK, ""):
        return ""
    return f"Already cordoned by {cordoned_by(context.planned_node())}"


def _uncordon(context: Context) -> str:
    def change(node: Node) -> Json | None:
        if (
            is_foreign(node, context.journal.user)
            and "foreign-cordon" not in context.options.overrides
        ):
            raise Stop(State.REFUSED, f"{node.name} is now cordoned by {cordoned_by(node)}.")
        return _LIFT if node.cordoned or MARK in node.annotations else None

    context.planned_node()
    return "" if context.edit_node(change) else "It was not cordoned"


def _restore(context: Context) -> str:
    journal = context.journal
    if not (step := journal.step("cordon")) or not step.started:
        return "Nothing to undo"
    queued = janitor_requests(context.api, journal.node.name, journal.id)
    rival = context.lock.rival() or next((q for q in queued if isinstance(q, Blocker)), None)

    def change(node: Node) -> Json | None:
        mark = mark_of(node)
        if mark is None:  # Our mark may have outlived our cordon.
            stale = journal.id in node.annotations.get(MARK, "")
            return {"metadata": _LIFT["metadata"]} if stale else None
        repaired = journal.outcome is State.SUCCEEDED and mark.left_over_by(journal.user)
        wanted = not (journal.keep_cordon or rival or quarantined(node))
        ours = mark.action == journal.id and not journal.node.cordoned
        return _LIFT if wanted and (ours or repaired) else None

    context.edit_node(change)
    node = context.node()
    if node is None:
        return "The Node is gone"
    why = f". {rival.message}" if rival else ""
    return f"Stays cordoned, by {cordoned_by(node)}{why}" if node.cordoned else "Schedulable"


CORDON = Task("cordon", "Cordon", _cordon)
UNCORDON = Task("uncordon", "Uncordon", _uncordon)
RESTORE_CORDON = Task("restore-cordon", "Lift our cordon, if safe", _restore, cleanup=True)
