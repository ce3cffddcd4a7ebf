"""Evict through the Eviction API, by UID. Nothing here ever deletes a pod."""

from collections.abc import Collection

from opskit.errors import ApiError, Conflict, Forbidden, NotFound
from opskit.model.journal import State
from opskit.model.node import Node
from opskit.remediation.checks.pods import Fate, numbers, read_fates, workload
from opskit.remediation.engine.blocker import standing
from opskit.remediation.engine.context import Context, Stop, Task
from opskit.support.text import count, some, span, utcnow


def kubelet_is_gone(node: Node) -> bool:
    ready = node.condition("Ready")
    return ready is None or ready.status == "Unknown"


def leaving_pods(context: Context, only: Collection[str] | None = None) -> list[Fate]:
    """What is left to evict, provided that the user agreed to all of it."""
    leaving = [fate for fate in read_fates(context.api, context.machine.name) if not fate.stays]
    leaving = [fate for fate in leaving if only is None or fate.pod.uid in only]
    planned = {pod.uid for pod in context.journal.pods}
    for fate in leaving:
        # A budget that has run out since the plan is waited for, like any other.
        lasting = (each for each in fate.objections if each.code != "wait-for-pdb")
        if objections := standing(lasting, context.options):
            raise Stop(State.BLOCKED, objections[0].message)
        if fate.pod.uid not in planned and workload(context.config, fate.pod):
            message = f"{fate.pod.key} arrived after the plan was made. Plan again to see its cost."
            raise Stop(State.BLOCKED, message)
    return leaving


def evict(context: Context, fate: Fate) -> str:
    """Ask once. Returns why the pod is not leaving yet, or nothing if it is."""
    context.owned.fence()
    try:
        context.api.evict(fate.pod)
    except (NotFound, Conflict):  # Gone, or its name now belongs to a replacement.
        return ""
    except ApiError as error:
        if "NamespaceTerminating" in error.causes:
            return ""
        if error.status == 429 and "DisruptionBudget" in error.causes:
            return f"{fate.pod.key}: {numbers(fate.budget) if fate.budget else error}"
        if error.status == 429:
            return f"{fate.pod.key}: the API server or a webhook is throttling evictions"
        if isinstance(error, Forbidden) or error.status < 500 or "more than one" in str(error):
            raise Stop(State.BLOCKED, f"{fate.pod.key} cannot be evicted. {error}") from None
        return f"{fate.pod.key}: {error}"
    context.owned.amend(evicted=context.journal.evicted | {fate.pod.uid: utcnow()})
    return ""


def _drain(context: Context) -> str:
    deadline = context.options.drain_timeout or context.timeouts.drain
    trusting = "unconfirmed-drain" in context.options.overrides
    seen: set[str] = set()
    for _ in context.polls(deadline):
        node = context.before_harm()
        leaving = leaving_pods(context)
        seen.update(fate.pod.uid for fate in leaving)
        if not leaving:
            return f"Evicted {count(len(seen), 'pod')}" if seen else "No pod had to leave"
        waiting = [fate for fate in leaving if not fate.pod.terminating]
        # Guarded pods first: evicting the easy ones and then stalling kills jobs for nothing.
        refusals = [why for fate in waiting if fate.budget and (why := evict(context, fate))]
        if not refusals:
            refusals = [
                why for fate in waiting if not fate.budget and (why := evict(context, fate))
            ]
        names = some(fate.pod.key for fate in leaving)
        if not waiting and (kubelet_is_gone(node) or (trusting and not node.ready)):
            unconfirmed = f"The kubelet cannot confirm; {names} may still be running"
            if trusting and context.journal.kind in ("reboot", "terminate"):
                return unconfirmed
            advice = "To reboot or terminate it anyway, plan that with override unconfirmed-drain"
            raise Stop(State.BLOCKED, f"{unconfirmed}. {advice}.")
        held = [fate.pod.key for fate in leaving if fate.pod.metadata.finalizers]
        status = some(refusals, 2) or f"Waiting for {names} to stop"
        status += f" ({some(held)} with finalizers)" if held and not refusals else ""
        context.say(status)
    tally = f"{len(seen) - len(leaving)} evicted, {len(leaving)} left"
    raise Stop(State.BLOCKED, f"Blocked after {span(deadline)}: {tally}. {status}.")


DRAIN = Task("drain", "Evict pods", _drain)
