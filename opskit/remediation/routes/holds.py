"""Reserve first: hold room elsewhere for every pod, then move them one at a time."""

import contextlib
import dataclasses
from collections.abc import Iterator
from datetime import timedelta

from opskit.errors import Conflict
from opskit.model.holds import Reservation
from opskit.model.journal import State
from opskit.model.kinds import PODS, RESERVATIONS
from opskit.model.pod import Pod
from opskit.remediation.engine.draft import Draft, PodFate, Remark, needs
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import Done, Route, Step, Stop, Wait
from opskit.remediation.routes import movable
from opskit.remediation.steps.drain import evict
from opskit.reservations import is_available, is_failed, is_succeeded
from opskit.reservations.manifests import ALLOCATED, reservation_options
from opskit.reservations.tables import explain_hold
from opskit.support.text import count, duration_text, name_list

RIGHTS = (*needs("get list create delete", RESERVATIONS), *needs("get", PODS))


def _check(draft: Draft) -> Iterator[Remark]:
    yield from movable.about_moving(draft)
    if any(fate.moves for fate in draft.fates):
        yield from RIGHTS


def _holds(run: Run) -> dict[str, Reservation]:
    ours = dataclasses.replace(RESERVATIONS, label=f"{movable.ACTION}={run.journal.id}")
    return {hold.name: hold for hold in run.api.all(ours)}


def _create(run: Run, pod: Pod) -> None:
    if manifest := movable.manifest_of(run, pod):
        metadata = {"name": movable.name_for(run, pod), "labels": {movable.ACTION: run.journal.id}}
        spec = {
            "ttl": f"{run.timeouts.hold:.0f}s",
            "reservationOptions": {"template": {"metadata": metadata}},
        }
        options = reservation_options({"spec": spec}, manifest, creator="opskit")
        with contextlib.suppress(Conflict):  # Our own, whose reply was lost.
            run.create(RESERVATIONS, options["template"])


def _is_usable(run: Run, hold: Reservation) -> bool:
    """Available on another node, with time left for the pod to stop and its successor to bind."""
    needed = timedelta(seconds=min(run.timeouts.replacement, run.timeouts.hold / 2))
    lasting = hold.expiry is None or hold.expiry - run.now() > needed
    return is_available(hold) and hold.node_name != run.target.name and lasting


def _reserve(run: Run) -> Done | Wait:
    if not run.journal.moving:
        return Done("No pod can use a hold")
    run.before_harm()
    existing = _holds(run)
    for fate in movable.still_here(run):
        if movable.name_for(run, fate.pod) not in existing and not fate.pod.terminating:
            _create(run, fate.pod)
    holds = _holds(run).values()
    waiting = [hold for hold in holds if not _is_usable(run, hold)]
    if not waiting:
        return Done(f"Held on {name_list(sorted({hold.node_name for hold in holds}))}")
    reasons = (explain_hold(h, run.now()) or f"{h.name} is no longer usable." for h in waiting)
    why = " ".join(dict.fromkeys(reasons))
    message = f"Capacity could not be reserved, so nothing was evicted. {why}"
    late = Stop(message, State.BLOCKED, keep_cordon=False)
    return Wait(f"Waiting: {why}", run.timeouts.reserve, expired=late)


def _has_landed(run: Run, hold: Reservation) -> bool:
    """A pod has used this very hold and is Ready. A pod that has vanished is not."""
    bound = hold.bound_pod if is_succeeded(hold) else None
    pod = run.api.get(PODS, bound.name, bound.namespace) if bound else None
    return bool(
        pod
        and bound
        and pod.uid == bound.uid
        and pod.ready
        and hold.uid in pod.annotations.get(ALLOCATED, "")
    )


def _move(run: Run) -> Done | Wait:
    run.before_harm()
    holds = _holds(run) if run.journal.moving else {}
    here = movable.still_here(run)
    unmoved = [fate for fate in here if not fate.pod.terminating]
    # Any sibling may take any hold, so they are counted and not paired.
    gone = len(holds.keys() - {movable.name_for(run, fate.pod) for fate in unmoved})
    landed = [hold for hold in holds.values() if _has_landed(run, hold)]
    all_landed = len(landed) >= gone
    if all_landed and not here:
        nodes = name_list(sorted({hold.node_name for hold in landed}))
        return Done(f"Moved {count(gone, 'pod')} to {nodes}" if gone else "No pod had to move")
    tally = f"{gone} evicted, {len(landed)} Ready on a hold, {len(unmoved)} not moved"
    if not all_landed and any(map(is_failed, holds.values())):
        raise Stop(f"A hold expired unused. {tally}.", State.BLOCKED)
    status = "Waiting for a replacement to take its hold and become Ready"
    if all_landed and len(unmoved) == len(here):
        status = _evict_next(run, unmoved[0], list(holds.values()), any_gone=gone > 0)
    seconds = (run.options.drain_timeout or run.timeouts.drain) + run.timeouts.replacement
    late = Stop(f"Stalled for {duration_text(seconds)}: {status}. {tally}.", State.BLOCKED)
    return Wait(f"{status} ({tally})", seconds, expired=late, progress=len(landed))


def _evict_next(run: Run, fate: PodFate, holds: list[Reservation], any_gone: bool) -> str:
    pod = fate.pod
    its = [hold for hold in holds if any(owner.matches(pod) for owner in hold.owners)]
    if not any(_is_usable(run, hold) for hold in its):
        message = f"{pod.key} stays: its hold has expired, or another pod has taken it. Plan again."
        raise Stop(message, State.BLOCKED, keep_cordon=any_gone)
    return name_list(evict(run, [fate])) or f"Evicted {pod.key}"


def _release(run: Run) -> Done:
    holds = _holds(run).values() if run.journal.moving else ()
    unused = [hold for hold in holds if not is_succeeded(hold)]
    for hold in unused:
        run.api.delete(RESERVATIONS, hold)
    return Done(f"Deleted {count(len(unused), 'hold')}" if unused else "None was left")


def _was_asked_for(draft: Draft) -> bool:
    return draft.options.reserve


_RESERVE = Step(
    "reserve",
    "Reserve room on other nodes",
    _reserve,
    check=_check,
    undo=Step("release-holds", "Delete unused holds", _release, harmless_to_skip=True),
    fates=movable.move_or_stay,
    reserves=True,
)
_MOVE = Step("move", "Evict one pod at a time, and see its replacement Ready", _move, proves=True)

ROUTE = Route("holds", "opskit reserves room through Koordinator, then evicts", (_RESERVE, _MOVE))
MOVE_FIRST_IF_ASKED = (
    dataclasses.replace(_RESERVE, when=_was_asked_for, fates=movable.move_or_evict),
    dataclasses.replace(_MOVE, when=_was_asked_for, proves=False),
)
"""With `reserve=True`, the pods that can use a hold move before the others are evicted."""
