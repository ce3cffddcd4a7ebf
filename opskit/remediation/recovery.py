"""Resume, abort or pause any open action or rollout, from any kernel."""

import functools
from collections.abc import Callable
from typing import Any

from opskit.cluster.base import Cluster
from opskit.cluster.live import LiveCluster, live
from opskit.errors import InvalidInput, ReadOnly
from opskit.kube.api import read_only_advice
from opskit.model.journal import Journal, NewerFormat, Rollout, State, Stored, read_stored
from opskit.remediation.assessment import assess
from opskit.remediation.catalog import Catalog
from opskit.remediation.checks.connection import is_the_right_cluster
from opskit.remediation.engine import rollout as rollouts
from opskit.remediation.engine import takeover
from opskit.remediation.engine.blocker import Note
from opskit.remediation.engine.outages import patiently
from opskit.remediation.engine.owned import Owned
from opskit.remediation.engine.records import Unreadable, find, list_open, locate, record_in
from opskit.remediation.engine.runner import carry
from opskit.remediation.engine.running import Running
from opskit.remediation.planning import cost_of
from opskit.remediation.resuming import to_resume
from opskit.remediation.rollout import drive
from opskit.remediation.routes.leftovers import disarm
from opskit.support.text import some


def resume(
    cluster: Cluster, id: str, on_change: Callable[[Any], None] | None = None
) -> Running[Any]:
    """Carry on with an action or rollout that was submitted or paused, or whose runner has died.

    If it has a runner, this first waits out that one's heartbeat, and raises `ActionRefused` if
    it is alive, or if a guard or its route would stop it after it had evicted pods.
    `on_change` is called with the record whenever that is stored.
    """
    cluster = _writable(cluster)
    seen = locate(cluster, id)
    cluster.binding.bind()
    if record_in(seen) is Journal:
        run = takeover.claim(cluster, id, functools.partial(to_resume, cluster))
        return Running(run.clock, run.owned, lambda: carry(run), run.cancelled, on_change)
    Catalog(cluster.config).named(read_stored(Rollout, seen).kind)
    owned = Owned.claim(cluster, seen, Rollout, state=State.RUNNING, stop_requested_by="")
    return drive(cluster, owned, on_change)


def abort(cluster: Cluster, id: str) -> Journal | Rollout:
    """End an action or rollout and undo what it safely can, whether its runner is alive or dead.

    It returns the final record, whose message says what is left. A damaged record is closed.
    """
    cluster = _writable(cluster)
    lookup, seen = Catalog(cluster.config).to_abort, patiently(cluster, lambda: locate(cluster, id))
    try:
        read_stored(record_in(seen), seen)
    except NewerFormat:
        raise
    except InvalidInput as error:
        closed = takeover.close_damaged(cluster, Unreadable(seen, str(error)), disarm)
        rollouts.abort_actions_of(cluster, id, lookup)
        return closed
    if isinstance(takeover.request_stop(cluster, id), Journal):
        return takeover.follow(cluster, id, lookup)
    return rollouts.abort_rollout(cluster, id, lookup)


def pause(cluster: Cluster, id: str) -> None:
    """Let a rollout finish the nodes that it has begun, and begin no more until it is resumed."""
    cluster = _writable(cluster)
    if isinstance(find(cluster, id), Journal):
        raise InvalidInput(f"{id} is a single action, which cannot pause. Abort it instead.")
    takeover.request_stop(cluster, id)


def unfinished(cluster: Cluster) -> list[Stored]:
    """What `resume --all` takes on. A rollout resumes its own actions; a paused one stays so."""
    found = list_open(live(cluster), Rollout).records
    going = {r.id: r for r in found if r.state is not State.PAUSED and not r.stop_requested_by}
    alone = (each for each in list_open(live(cluster), Journal).records)
    return [*going.values(), *(each for each in alone if each.rollout not in going)]


def unreadable(cluster: Cluster) -> list[str]:
    """Why each open record that cannot be resumed is so, and what to do."""
    listed = (list_open(live(cluster), record) for record in (Rollout, Journal))
    return [each.why for found in listed for each in found.unreadable]


def describe(cluster: Cluster, id: str) -> str:
    """For the question before a resume or an abort, which a damaged record must not stop."""
    try:
        record = find(live(cluster), id)
    except NewerFormat:
        raise
    except InvalidInput as error:
        return f"In {cluster.context}: {error}"
    return f"{id} in {cluster.context}, by {record.user} ({record.options.reason}): {record!r}"


def preview_resume(cluster: Cluster, id: str) -> list[str]:
    """What to know before `resume`, in sentences: the nodes that are left, and what they cost.

    It only reads. Raises `NotFound` if there is no such action.
    """
    cluster = live(cluster)
    record = find(cluster, id)
    spec = Catalog(cluster.config).named(record.kind)
    machines = [record.node] if isinstance(record, Journal) else record.nodes
    names = [m.name for m in machines if isinstance(record, Journal) or m.uid not in record.done]
    nodes = filter(None, (spec.subject.read(cluster.api, name) for name in names))
    seen = [assess(cluster, spec, node, record.options) for node in nodes]
    jobs = {(job.key, job.number): job for each in seen for job in each.jobs}
    return [
        f"Still to {spec.name}: {some(names, 12) or 'no node'}.",
        cost_of(jobs.values(), (pod for each in seen for pod in each.leaving)),
        *before_binding(cluster),
    ]


def before_binding(cluster: Cluster) -> list[str]:
    """For the question before a resume, which binds unbound settings as a plan's start does."""
    return [each.text for each in is_the_right_cluster(live(cluster)) if isinstance(each, Note)]


def _writable(cluster: Cluster) -> LiveCluster:
    if not live(cluster).writable:
        raise ReadOnly(read_only_advice(cluster.context))
    return live(cluster)
