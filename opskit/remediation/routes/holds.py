"""Reserve first: hold room elsewhere for every pod, then move them one at a time."""

import dataclasses
import time
from datetime import timedelta

from opskit.errors import NotFound
from opskit.model.holds import Reservation
from opskit.model.journal import State
from opskit.model.kinds import PODS, RESERVATIONS
from opskit.model.pod import Pod
from opskit.remediation.checks.pods import Fate
from opskit.remediation.engine.context import Context, Stop, Task
from opskit.remediation.steps.drain import evict, leaving_pods
from opskit.remediation.steps.health import wait_for
from opskit.reservations import Koordinator, is_available, is_failed, is_succeeded
from opskit.reservations.building import ALLOCATED, reservation_options
from opskit.reservations.tables import explain_hold
from opskit.support.text import count, some, span, utcnow

ACTION = "opskit.dev/action"


def name_for(context: Context, uid: str) -> str:
    """Fixed by the action and the pod, so that a repeated step makes no second object."""
    return f"{context.journal.id}-{uid[:13]}"


def still_here(context: Context) -> list[Fate]:
    return leaving_pods(context, only=context.journal.moving)


def _holds(context: Context) -> dict[str, Reservation]:
    ours = dataclasses.replace(RESERVATIONS, label=f"{ACTION}={context.journal.id}")
    return {hold.name: hold for hold in context.api.all(ours)}


def _create(context: Context, pod: Pod) -> None:
    try:
        manifest = context.api.get_json(PODS, pod.name, pod.namespace)
    except NotFound:
        return
    metadata = {"name": name_for(context, pod.uid), "labels": {ACTION: context.journal.id}}
    spec = {
        "ttl": f"{context.timeouts.hold:.0f}s",
        "reservationOptions": {"template": {"metadata": metadata}},
    }
    options = reservation_options({"spec": spec}, manifest, creator="opskit")
    if manifest["metadata"]["uid"] == pod.uid:
        context.owned.fence()
        Koordinator(context.cluster).create({"spec": {"reservationOptions": options}})


def _usable(context: Context, hold: Reservation) -> bool:
    """Available on another node, with time left for the pod to stop and its successor to bind."""
    needed = timedelta(seconds=min(context.timeouts.replacement, context.timeouts.hold / 2))
    lasting = hold.expiry is None or hold.expiry - utcnow() > needed
    return is_available(hold) and hold.node_name != context.machine.name and lasting


def _reserve(context: Context) -> str:
    if not context.journal.moving:
        return "No pod can use a hold"
    context.before_harm()
    existing = _holds(context)
    for fate in still_here(context):
        if name_for(context, fate.pod.uid) not in existing and not fate.pod.terminating:
            _create(context, fate.pod)

    def obstacle() -> str:
        waiting = [hold for hold in _holds(context).values() if not _usable(context, hold)]
        reasons = (explain_hold(h, utcnow()) or f"{h.name} is no longer usable." for h in waiting)
        return " ".join(dict.fromkeys(reasons))

    if why := wait_for(context, context.timeouts.reserve, obstacle):
        message = f"Capacity could not be reserved, so nothing was evicted. {why}"
        raise Stop(State.BLOCKED, message, keep_cordon=False)
    return f"Held on {some(sorted({hold.node_name for hold in _holds(context).values()}))}"


def _landed(context: Context, hold: Reservation) -> bool:
    """A pod has used this very hold and is Ready. A pod that has vanished is not."""
    bound = hold.bound_pod if is_succeeded(hold) else None
    pod = context.api.get(PODS, bound.name, bound.namespace) if bound else None
    return bool(
        pod
        and bound
        and pod.uid == bound.uid
        and pod.ready
        and hold.uid in pod.annotations.get(ALLOCATED, "")
    )


def _move(context: Context) -> str:
    timeouts = context.timeouts
    patience = (context.options.drain_timeout or timeouts.drain) + timeouts.replacement
    progress, deadline = -1, 0.0
    for _ in context.polls(patience * (len(context.journal.moving) + 1)):
        context.before_harm()
        holds, here = _holds(context), still_here(context)
        staying = [fate for fate in here if not fate.pod.terminating]
        names = {name_for(context, fate.pod.uid) for fate in staying}
        # Any sibling may take any hold, so they are counted and not paired.
        left = len(holds.keys() - names)
        landed = [hold for hold in holds.values() if _landed(context, hold)]
        if len(landed) != progress:
            progress, deadline = len(landed), time.monotonic() + patience
        if not here and len(landed) >= left:
            nodes = some(sorted({hold.node_name for hold in landed}))
            return f"Moved {count(left, 'pod')} to {nodes}" if left else "No pod had to move"
        status = "Waiting for a replacement to take its hold and become Ready"
        if staying and len(landed) >= left and len(staying) == len(here):
            status = _evict_next(context, staying[0], list(holds.values()), left)
        lapsed = left > len(landed) and any(is_failed(hold) for hold in holds.values())
        tally = f"{left} evicted, {len(landed)} Ready on a hold, {len(staying)} not moved"
        if lapsed or time.monotonic() > deadline:
            why = "A hold expired unused" if lapsed else f"Stalled for {span(patience)}: {status}"
            raise Stop(State.BLOCKED, f"{why}. {tally}.")
        context.say(f"{status} ({tally})")
    raise Stop(State.BLOCKED, f"Replacements keep failing. {tally}.")


def _evict_next(context: Context, fate: Fate, holds: list[Reservation], left: int) -> str:
    pod = fate.pod
    mine = [hold for hold in holds if any(owner.matches(pod) for owner in hold.owners)]
    if not any(_usable(context, hold) for hold in mine):
        message = f"{pod.key} stays: its hold has expired, or another pod has taken it. Plan again."
        raise Stop(State.BLOCKED, message, keep_cordon=left > 0)
    return evict(context, fate) or f"Evicted {pod.key}"


def _release(context: Context) -> str:
    holds = _holds(context).values() if context.journal.moving else ()
    unused = [hold for hold in holds if not is_succeeded(hold)]
    for hold in unused:
        context.owned.fence()
        context.api.delete(RESERVATIONS, hold)
    return f"Deleted {count(len(unused), 'hold')}" if unused else "None was left"


RESERVE = Task("reserve", "Reserve room on other nodes", _reserve)
MOVE = Task("move", "Evict one pod at a time, and see its replacement Ready", _move)
RELEASE = Task("release-holds", "Delete unused holds", _release, cleanup=True)
