"""Terminate: empty the node, send one signal, see it go down, and delete its Node."""

from collections.abc import Iterator

from opskit.errors import Conflict
from opskit.model.journal import SignalOutcome, State
from opskit.model.kinds import NODES
from opskit.model.node import Node
from opskit.remediation.actions import end_claim
from opskit.remediation.checks.history import the_last_repair
from opskit.remediation.checks.twins import is_the_machines_only_node
from opskit.remediation.engine.blocker import Note
from opskit.remediation.engine.draft import Draft, Remark, needs
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import THE_ROUTE, ActionSpec, Done, Step, Stop, Wait
from opskit.remediation.routes import csp, janitor, karpenter, manual
from opskit.remediation.routes.holds import MOVE_FIRST_IF_ASKED
from opskit.remediation.steps.cordon import CORDON
from opskit.remediation.steps.drain import DRAIN_BEFORE_POWER_OFF
from opskit.remediation.steps.protect import PROTECT
from opskit.remediation.steps.signal import signal_of
from opskit.remediation.steps.verify import VERIFY, has_a_new_boot, not_yet, proved

_CONDITION = "NodeTerminated"


def _what_is_lost(draft: Draft) -> Iterator[Note]:
    yield Note(
        "This destroys the machine, its disks and its pods' logs. No replacement is promised."
    )
    if not draft.node.ready:
        yield Note("It is NotReady already, so the cluster cannot confirm that it has stopped.")


def _about_deleting_the_node(draft: Draft) -> Iterator[Remark]:
    yield from needs("delete", NODES)
    if draft.claim:
        yield Note("Karpenter owns this machine, and will take minutes to notice that it is gone.")


def _has_gone(run: Run) -> Done | Wait:
    earlier = run.last_seen
    node = run.node_if_any()
    signal = signal_of(run)
    if node and (why := _why_not_delete(run, node) or _delete(run, node)):
        patience = run.timeouts.terminate + (run.timeouts.reboot if _is_in_doubt(run) else 0)
        return not_yet(run, _CONDITION, why, patience)
    last = node or earlier
    if signal.node_was_ready and last and not last.ready:
        return proved(run, _CONDITION, "It stopped being Ready, and its Node is deleted")
    if signal.outcome is not SignalOutcome.ACCEPTED:
        run.remark("That is the only proof: check with your cloud that the machine has stopped.")
    if signal.node_was_ready or signal.outcome is not SignalOutcome.ACCEPTED:
        return proved(run, _CONDITION, "Its Node is gone")
    message = (
        "Confirmed: the request was accepted and the Node is deleted. Not confirmed: that the "
        "machine has stopped, since it was NotReady before the signal. Check with your cloud."
    )
    run.set_condition(_CONDITION, "Unknown", "Unconfirmed", message)
    raise Stop(message, State.UNCONFIRMED)


def _is_in_doubt(run: Run) -> bool:
    """Whether going down may be no more than a reboot."""
    return signal_of(run).outcome is not SignalOutcome.ACCEPTED or has_a_new_boot(run)


def _why_not_delete(run: Run, node: Node) -> str:
    signal = signal_of(run)
    down_for = run.seconds_true("down", not node.ready)
    if node.ready:
        return "the node is still Ready"
    if _is_in_doubt(run) and down_for < run.timeouts.reboot:
        return "it is down, but may only be rebooting; delete its Node if it is gone for good"
    if not signal.node_was_ready and signal.outcome is not SignalOutcome.ACCEPTED:
        return "the node was down already, so only the removal of its Node would be proof"
    return ""


def _delete(run: Run, node: Node) -> str:
    """Returns why the Node is still there, if it is."""
    try:
        if not node.terminating:
            run.api.delete(NODES, node, guarded=True)
    except Conflict:
        return "the Node changed just before it was deleted"
    return "the Node is held by its finalizers" if run.node_if_any() else ""


_GONE = Step(
    VERIFY,
    "Wait until it is down, then delete the Node",
    _has_gone,
    check=_about_deleting_the_node,
    proves=True,
)

SPEC = ActionSpec(
    "terminate",
    "Terminate",
    steps=(PROTECT, CORDON, *MOVE_FIRST_IF_ASKED, DRAIN_BEFORE_POWER_OFF, THE_ROUTE, _GONE),
    routes=(csp.TERMINATE, karpenter.ROUTE, janitor.TERMINATE, manual.ROUTE),
    checks=(_what_is_lost, is_the_machines_only_node, the_last_repair),
    conditions=("SignalSent", _CONDITION),
    summary="Verified.",
    repair=True,
    removes_node=True,
    harmless_until_signal=True,
    without_node=end_claim.SPEC,
)
