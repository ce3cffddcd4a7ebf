"""Becoming the runner of an action that somebody else began."""

import contextlib
from collections.abc import Callable

from msgspec.structs import replace

from opskit.cluster.base import Cluster
from opskit.cluster.live import live
from opskit.errors import ActionRefused, Conflict, NotFound, did_you_mean
from opskit.model.journal import Journal, Rollout, S, read_stored
from opskit.model.kinds import CONFIG_MAPS, JOURNALS, ROLLOUTS
from opskit.model.objects import ConfigMap
from opskit.remediation.assessment import lock_namespace
from opskit.remediation.engine.context import Context
from opskit.remediation.engine.owned import Owned, body_of, kind_of, list_stored, through_outage
from opskit.remediation.engine.runner import drive
from opskit.remediation.engine.running import Running

_TOUCH = "opskit.dev/taken-over"


def find(cluster: Cluster, id: str) -> tuple[ConfigMap, Journal | Rollout]:
    api, namespace = live(cluster).api, lock_namespace(cluster)
    found = api.get(CONFIG_MAPS, id, namespace)
    if found and JOURNALS.label in found.labels:
        return found, read_stored(Journal, found)
    if found and ROLLOUTS.label in found.labels:
        return found, read_stored(Rollout, found)
    known = [r.id for t in (Journal, Rollout) for r in list_stored(api, t, namespace, "=open")]
    raise NotFound(f"There is no action {id!r}.{did_you_mean(id, known)} See `opskit actions`.")


def take(cluster: Cluster, id: str, record: type[S]) -> Owned[S]:
    seen, stored = find(cluster, id)
    if not stored.open:
        raise ActionRefused(f"{id} has already ended. {stored!r}", ["finished"])
    return Owned.take_over(
        live(cluster).api, cluster.config.timeouts, seen, record, cluster.identity
    )


def request_stop(cluster: Cluster, id: str) -> Journal | Rollout:
    """Leave word for the runner, which reads it at its next heartbeat."""
    while True:
        seen, stored = find(cluster, id)
        if not stored.open:
            raise ActionRefused(f"{id} has already ended. {stored!r}", ["finished"])
        if stored.stop_requested_by:
            return stored
        stored = replace(stored, stop_requested_by=cluster.identity)
        with contextlib.suppress(Conflict):
            live(cluster).api.patch(kind_of(type(stored)), seen, body_of(stored))
            return stored


def resume_action(
    cluster: Cluster, id: str, on_change: Callable[[Journal], None] | None = None
) -> Running[Journal]:
    context = Context(cluster, take(cluster, id, Journal))

    def work() -> Journal:
        through_outage(context.timeouts, lambda: _outdate_pending_writes(context))
        return drive(context)

    return Running(context.owned, work, context.cancelled, on_change)


def _outdate_pending_writes(context: Context) -> None:
    """The last runner may be frozen just short of a guarded write. Change the versions it holds."""
    context.lock.renew()
    for value in (context.journal.runner, None):
        patch = {"metadata": {"annotations": {_TOUCH: value}}}
        context.edit_node(lambda node, patch=patch: patch)  # type: ignore[misc]
