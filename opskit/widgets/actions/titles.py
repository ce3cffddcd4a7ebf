"""What an action is called on screen, and which changes are an action's."""

from opskit.cluster.base import Change
from opskit.model.kinds import JOURNALS, ROLLOUT_PAGES, ROLLOUTS
from opskit.remediation import Status
from opskit.support.text import count, name_list
from opskit.widgets.kit.elements import Element
from opskit.widgets.kit.links import Place, Target, link


def titled(label: str, what: str) -> str:
    """As in "Reboot gpu-1", "End claim c-1" and "Reset GPUs on gpu-1"."""
    has_its_own_object = " " in label and not label.endswith((" node", " claim"))
    return f"{label} on {what}" if has_its_own_object else f"{label} {what}"


def title_of(status: Status) -> str:
    what = count(len(status.nodes), "node") if status.is_rollout else name_list(status.nodes)
    return titled(status.label or "An action", what or "an unknown node")


def action_link(status: Status) -> Element:
    return link(Target(Place.ACTION, status.id), title_of(status))


def is_a_journal(change: Change) -> bool:
    return change.kind in (JOURNALS, ROLLOUTS, ROLLOUT_PAGES)


def begins_or_ends(change: Change) -> bool:
    """Of a journal's changes, most are only its runner's heartbeat."""
    return not (change.old and change.new) or change.old.labels != change.new.labels
