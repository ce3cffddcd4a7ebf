"""Proof, from the Node itself, that a reboot or a termination took place."""

import time

from opskit.csp import CspError
from opskit.errors import Conflict, InvalidInput
from opskit.model.journal import Signal, State
from opskit.model.kinds import NODES
from opskit.remediation.engine.context import Context, Stop, Task
from opskit.remediation.steps.health import present, shortfall, wait_for
from opskit.remediation.steps.signal import UNKNOWN, as_it_was, provider
from opskit.support.text import span


def _signal(context: Context) -> Signal:
    assert context.journal.signal is not None
    return context.journal.signal


def _provider_view(context: Context) -> bool | str:
    """Whether the provider calls the node ready, or why it would not say."""
    signal = _signal(context)
    if context.options.route != "csp" or signal.outcome != "accepted":
        return ""
    try:  # Always asked: one provider powers the machine back on only when it is polled.
        with provider(context.cluster, context.timeouts.request) as client:
            return client.is_node_ready(context.machine.name, signal.request_id)
    except (CspError, InvalidInput) as error:
        return f"The provider could not be asked: {error}"


def _timed_out(context: Context, seconds: float, why: str) -> Stop:
    signal, kind = _signal(context), context.journal.kind
    message = f"The {kind} is not confirmed after {span(seconds)}: {why}."
    if signal.outcome:
        return Stop(State.FAILED, f"{message} Check the machine's console before you try again.")
    advice = "Check the provider's log, then plan again if it never arrived."
    return Stop(State.FAILED, f"{message} {UNKNOWN}. {advice}", keep_cordon=not as_it_was(context))


def _rebooted(context: Context) -> str:
    view: bool | str = ""

    def obstacle() -> str:
        nonlocal view
        view, node = _provider_view(context), present(context)
        if node.boot_id in ("", context.machine.boot_id):
            if view is True:
                return "the provider says ready, but the boot ID has not changed"
            return "the boot ID has not changed" if node.ready else "the node is down"
        return shortfall(context, node) or ("the provider says not ready" if view is False else "")

    timeouts = context.timeouts
    seconds = timeouts.manual if context.options.route == "manual" else timeouts.reboot
    if why := wait_for(context, seconds, obstacle):
        context.set_condition("NodeReady", "False", "Timeout", why)
        raise _timed_out(context, seconds, why)
    gpus = f"{present(context).gpus} of {context.machine.gpus} GPUs"
    proof = f"New boot ID, Ready, {gpus}" + (f". {view}" if view and view is not True else "")
    context.set_condition("NodeReady", "True", "Succeeded", proof)
    return proof


def _terminated(context: Context) -> str:
    signal, manual = _signal(context), context.options.route == "manual"
    # If it was down already, being down proves nothing; then only an accepted request will do.
    may_delete = signal.node_was_ready or signal.outcome == "accepted"

    last_up = time.monotonic()

    def obstacle() -> str:
        nonlocal last_up
        node = context.node()
        if node and node.ready:
            last_up = time.monotonic()
            return "the node is still Ready"
        # With no request of ours behind it, going down may be no more than a reboot.
        if node and manual and time.monotonic() - last_up < context.timeouts.reboot:
            return "it is down, but may only be rebooting; delete its Node if it is gone for good"
        if node and not may_delete:
            return "the node was down already, so only the removal of its Node would be proof"
        if node and not node.terminating:
            context.owned.fence()
            try:
                context.api.delete(NODES, node, guarded=True)
            except Conflict:
                return "the Node changed just before it was deleted"
        return "the Node is held by its finalizers" if node and context.node() else ""

    seconds = context.timeouts.manual if manual else context.timeouts.terminate
    if why := wait_for(context, seconds, obstacle):
        context.set_condition("NodeTerminated", "False", "Timeout", why)
        raise _timed_out(context, seconds, why)
    if not signal.node_was_ready and signal.outcome == "accepted":
        message = (
            "Confirmed: the request was accepted and the Node is deleted. Not confirmed: that the "
            "machine has stopped, since it was NotReady before the signal. Check with your cloud."
        )
        context.set_condition("NodeTerminated", "Unknown", "Unconfirmed", message)
        raise Stop(State.UNCONFIRMED, message)
    proof = "It stopped being Ready, and its Node is deleted" if may_delete else "Its Node is gone"
    context.set_condition("NodeTerminated", "True", "Succeeded", proof)
    return proof


REBOOTED = Task("verify", "Verify a new boot ID, Ready and the GPUs", _rebooted)
TERMINATED = Task("verify", "Wait until it is down, then delete the Node", _terminated)
