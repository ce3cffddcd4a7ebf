"""Resume, abort or pause any open action or rollout, from any kernel."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

from opskit.cluster.base import Cluster
from opskit.cluster.live import live
from opskit.errors import ActionRefused, InvalidInput, NotFound
from opskit.model.journal import Journal, Rollout, State, Stored
from opskit.remediation.assessment import lock_namespace
from opskit.remediation.engine.owned import list_stored
from opskit.remediation.engine.running import Running
from opskit.remediation.engine.takeover import find, request_stop, resume_action, take
from opskit.remediation.rollout_runner import follow, resume_rollout
from opskit.support.text import utcnow


def resume(
    cluster: Cluster, id: str, on_change: Callable[[Any], None] | None = None
) -> Running[Any]:
    """Carry on where a dead runner stopped. This first waits out its heartbeat, to be sure."""
    if isinstance(find(cluster, id)[1], Journal):
        return resume_action(cluster, id, on_change)
    return resume_rollout(cluster, id, on_change)


def abort(cluster: Cluster, id: str) -> Journal | Rollout:
    """End an action and undo what it safely can, whether its runner is alive or dead."""
    stored = request_stop(cluster, id)
    if isinstance(stored, Journal):
        return follow(cluster, id)
    while True:  # A live runner pauses once its wave has ended.
        _abort_actions(cluster, id)
        try:
            owned = take(cluster, id, Rollout)
        except ActionRefused as error:
            if "finished" in error.codes:
                return find(cluster, id)[1]
            time.sleep(cluster.config.timeouts.poll)
        else:
            message = f"Aborted by {cluster.identity} after {len(owned.record.done)} nodes."
            owned.update(state=State.CANCELLED, message=message, completion_time=utcnow())
            return owned.record


def _abort_actions(cluster: Cluster, rollout: str) -> None:
    """All are told before any is waited for, or the others would go on to their signals."""
    ours = [action.id for action in _open_actions(cluster) if action.rollout == rollout]
    for step in (request_stop, follow):
        for id in ours:
            with contextlib.suppress(ActionRefused, NotFound):  # It has just ended.
                step(cluster, id)


def pause(cluster: Cluster, id: str) -> None:
    """Let a rollout finish the nodes that it has begun, and begin no more until it is resumed."""
    if isinstance(find(cluster, id)[1], Journal):
        raise InvalidInput(f"{id} is a single action, which cannot pause. Abort it instead.")
    request_stop(cluster, id)


def _open_actions(cluster: Cluster) -> list[Journal]:
    return list_stored(live(cluster).api, Journal, lock_namespace(cluster), "=open")


def unfinished(cluster: Cluster) -> list[Stored]:
    """What `resume --all` takes on. A rollout resumes its own actions; a paused one stays so."""
    found = list_stored(live(cluster).api, Rollout, lock_namespace(cluster), "=open")
    rollouts = {r.id: r for r in found if r.state is not State.PAUSED and not r.stop_requested_by}
    return [*rollouts.values(), *(a for a in _open_actions(cluster) if a.rollout not in rollouts)]
