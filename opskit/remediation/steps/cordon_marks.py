"""Whose a cordon is. Several people may each have their own reason to keep a node cordoned."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from opskit.kube.api import FIELD_MANAGER
from opskit.model.base import Record, Time
from opskit.model.decoding import Json
from opskit.model.journal import Person
from opskit.model.node import Node
from opskit.support.text import stamp

MARK = "opskit.dev/cordon"
QUARANTINE = "quarantineHealthEvent"
_FIRST_REPAIRS = ("reboot", "gpu-reset", "terminate")


class Mark(Record, frozen=True):
    action: str
    kind: str
    user: str
    reason: str
    time: Time
    repair: bool | None = None
    """None if the first release wrote it."""
    each: "tuple[Mark, ...]" = ()
    """Where there are several, this one only sums them up, for that release."""
    unverified_user: str = ""

    @property
    def owner(self) -> str:
        """In words. Whose it is, and so who may lift it, goes by `user` alone."""
        return str(Person(self.user, self.unverified_user))

    @property
    def until_repaired(self) -> bool:
        """The same user's next successful repair lifts it."""
        return self.kind in _FIRST_REPAIRS if self.repair is None else self.repair


def marks_of(node: Node) -> list[Mark]:
    """None count if someone has since lifted the cordon, even if another is now set."""
    if not node.cordoned or set(_managers(node)) - {FIELD_MANAGER}:
        return []
    try:
        mark = msgspec.json.decode(node.annotations.get(MARK, ""), type=Mark)
    except msgspec.DecodeError:
        return []
    return list(mark.each) or [mark]


def mentions(node: Node, action: str) -> bool:
    return action in node.annotations.get(MARK, "")


def cordon_patch(marks: Sequence[Mark]) -> Json:
    """The patch that leaves a node cordoned by exactly these, or uncordoned if there are none."""
    if not marks:
        return {"metadata": {"annotations": {MARK: None}}, "spec": {"unschedulable": None}}
    mark = min(marks, key=lambda each: each.until_repaired)
    if len(marks) > 1:
        users = " and ".join(dict.fromkeys(each.user for each in marks))
        mark = replace(mark, user=users, each=tuple(marks))
    text = msgspec.json.encode(mark).decode()
    return {"metadata": {"annotations": {MARK: text}}, "spec": {"unschedulable": True}}


def quarantined(node: Node) -> bool:
    by = node.labels.get("k8saas.nvidia.com/cordon-by") or node.labels.get("cordon-by")
    return QUARANTINE in node.annotations or by == "NVSentinel"


def cordoned_by(node: Node) -> str:
    """Whose cordon a node has.

    Args:
        node: One that is cordoned, from `cluster.node`.

    Returns:
        In words: each opskit user with when and why, or else "NVSentinel", or the tool that set it.
    """
    if quarantined(node):
        return "NVSentinel"
    return ", and by ".join(map(describe, marks_of(node))) or f"someone using {tool_of(node)}"


def describe(mark: Mark) -> str:
    return f"{mark.owner} at {stamp(mark.time)} ({mark.reason})"


def tool_of(node: Node) -> str:
    return " or ".join(_managers(node)) or "another tool"


def _managers(node: Node) -> list[str]:
    entries = msgspec.json.decode(node.json)["metadata"].get("managedFields") or []
    return [
        entry.get("manager", "")
        for entry in entries
        if "f:unschedulable" in entry.get("fieldsV1", {}).get("f:spec", {})
    ]
