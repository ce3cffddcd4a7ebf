"""Resume, abort or pause any open action or rollout, from any kernel."""

import functools
import threading
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from opskit.cluster.base import Cluster
from opskit.cluster.live import LiveCluster, live
from opskit.errors import ActionRefused, InvalidInput, ReadOnly
from opskit.kube.api import read_only_advice
from opskit.model.journal import Journal, Rollout, State, Stored
from opskit.model.journal_encoding import NewerFormat, read_stored
from opskit.remediation.assessment import assess
from opskit.remediation.catalog import Catalog
from opskit.remediation.checks.connection import is_the_right_cluster
from opskit.remediation.cost import Cost
from opskit.remediation.engine import rollout_ending as rollouts
from opskit.remediation.engine import takeover
from opskit.remediation.engine.blocker import Note
from opskit.remediation.engine.budgets import own_limits
from opskit.remediation.engine.detached import live_runners
from opskit.remediation.engine.driver import carry
from opskit.remediation.engine.handle import Running
from opskit.remediation.engine.outages import patiently
from opskit.remediation.engine.owned import Owned
from opskit.remediation.engine.pending_taint import remove_everywhere
from opskit.remediation.engine.records import Unreadable, find, list_open, locate, record_in
from opskit.remediation.engine.run import Recipe
from opskit.remediation.engine.states import state_of
from opskit.remediation.engine.submission import leave_for_another
from opskit.remediation.rechecks import to_resume
from opskit.remediation.routes.leftovers import disarm
from opskit.remediation.stored_rollout import drive
from opskit.remediation.terms import in_words
from opskit.support.text import count, name_list


def resume(
    cluster: Cluster,
    id: str,
    on_change: Callable[[Any], None] | None = None,
    *,
    detach: bool = False,
) -> Running[Any]:
    """Carry on with an action or rollout that was submitted or paused, or whose process has died.

    If some process has it, this first waits for a whole `timeouts.lease` to see that it is silent.
    No signal is ever sent a second time.

    Args:
        cluster: A writable connection.
        id: From `actions`.
        on_change: Called with the record whenever that is stored.
        detach: Whether to leave it to `opskit runner`. Otherwise it goes on in this process.

    Returns:
        A `Running`. Its `result()` waits for the end.

    Raises:
        ActionRefused: It has ended, its process is alive, or a guard would stop it after it had
            evicted pods. Or it is to be detached, and no runner is alive.
        InvalidInput: Its journal cannot be read, or has steps that these settings do not know.
        NotFound: There is no such action.
        ReadOnly: The connection may not write.

    Example:
        >>> submitted = opskit.plan(cluster, "uncordon", "gpu-047", reason="a drill").submit()
        >>> opskit.remediation.resume(cluster, submitted.id).result()
        uncordon gpu-047: succeeded. Uncordoned.
    """
    cluster = _writable(cluster)
    seen = locate(cluster, id)
    cluster.binding.bind()
    if detach and not live_runners(cluster):
        raise ActionRefused(f"No runner is alive. Start `opskit runner`, or resume {id} here.")
    if record_in(seen) is Journal:
        lookup = _to_abort(cluster) if detach else functools.partial(to_resume, cluster)
        run = takeover.claim(cluster, id, lookup, for_a_runner=detach)
        if detach:
            return _left_for_a_runner(cluster, run.owned)
        return Running(run.clock, run.owned, lambda: carry(run), run.cancelled, on_change)
    if not detach:
        Catalog(cluster.config).named(read_stored(Rollout, seen).kind)
    owned = takeover.claim_rollout(cluster, seen, for_a_runner=detach, unpause=True)
    return _left_for_a_runner(cluster, owned) if detach else drive(cluster, owned, on_change)


def _left_for_a_runner(cluster: LiveCluster, owned: Owned[Any]) -> Running[Any]:
    details = owned.record.details
    if details.limits is None:  # The first release recorded none.
        owned.amend(details=replace(details, limits=own_limits(cluster.config)))
    owned.amend(message="It is left for a runner." if isinstance(owned.record, Rollout) else "")
    leave_for_another(cluster, owned)
    return Running(cluster.api.clock, owned, None, threading.Event(), None)


def _to_abort(cluster: LiveCluster) -> takeover.Lookup:
    catalog = Catalog(cluster.config)
    return lambda journal: Recipe(*catalog.to_abort(journal))


def abort(cluster: Cluster, id: str) -> Journal | Rollout:
    """End an open action or rollout, and undo what can safely be undone.

    It works whether its process is alive or dead, and closes a damaged journal too. An eviction
    or a signal cannot be taken back.

    Args:
        cluster: A writable connection.
        id: From `actions`.

    Returns:
        The final record, whose `message` says what is left.

    Raises:
        ActionRefused: It has already ended.
        InvalidInput: A newer opskit wrote it.
        NotFound: There is no such action.
        ReadOnly: The connection may not write.

    Example:
        >>> submitted = opskit.plan(cluster, "cordon", "gpu-047", reason="a drill").submit()
        >>> print(opskit.remediation.abort(cluster, submitted.id).state)
        cancelled
    """
    cluster = _writable(cluster)
    lookup = _to_abort(cluster)
    seen = patiently(cluster, lambda: locate(cluster, id))
    try:
        read_stored(record_in(seen), seen)
    except NewerFormat:
        raise
    except InvalidInput as error:
        closed = takeover.close_damaged(cluster, Unreadable(seen, str(error)), disarm)
        rollouts.abort_actions_of(cluster, id, lookup)
        if isinstance(closed, Rollout) and (left := remove_everywhere(cluster, id)):
            return replace(closed, message=f"{closed.message} {left}")
        return closed
    if isinstance(takeover.request_stop(cluster, id), Journal):
        return takeover.follow(cluster, id, lookup)
    return rollouts.abort_rollout(cluster, id, lookup)


def pause(cluster: Cluster, id: str) -> None:
    """Ask a rollout to finish the nodes that it has begun, and begin no more until it is resumed.

    This returns at once. Nodes that only wait for their jobs are given back, and its taints go.

    Args:
        cluster: A writable connection.
        id: The rollout's, from `actions`.

    Raises:
        ActionRefused: It has already ended.
        InvalidInput: It is a single action, which can only be aborted.
        NotFound: There is no such rollout.
        ReadOnly: The connection may not write.
    """
    cluster = _writable(cluster)
    if isinstance(find(cluster, id), Journal):
        raise InvalidInput(f"{id} is a single action, which cannot pause. Abort it instead.")
    takeover.request_stop(cluster, id)


def runners(cluster: Cluster) -> list[str]:
    """The `opskit runner` processes that are alive.

    Args:
        cluster: A live cluster.

    Returns:
        Their names. There are none for a user who may not read the lock namespace.

    Raises:
        ReadOnly: The cluster is a recording.
    """
    return sorted(live_runners(live(cluster)))


def unfinished(cluster: Cluster) -> list[Stored]:
    """What `resume --all` takes on.

    A rollout resumes its own actions, a paused one stays so, and a live runner keeps what is its.
    """
    found = list_open(live(cluster), Rollout).records
    going = {r.id: r for r in found if r.state is not State.PAUSED and not r.stop_requested_by}
    alone = (each for each in list_open(live(cluster), Journal).records)
    records = [*going.values(), *(each for each in alone if each.rollout not in going)]
    are_seen_to = bool(live_runners(live(cluster)))
    return [each for each in records if not (each.details.detached and are_seen_to)]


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
        return f"In {cluster.name}: {error}"
    what = record.node.name if isinstance(record, Journal) else f"of {count(record.size, 'node')}"
    whose = f"{id} in {cluster.name}, by {record.requester} ({record.options.reason})"
    state = state_of(record, cluster.now())
    return f"{whose}: {record.kind} {what}: {state}. {record.message}".strip()


def preview_resume(cluster: Cluster, id: str) -> list[str]:
    """What to know before `resume`. It only reads.

    Args:
        cluster: A live cluster.
        id: From `actions`.

    Returns:
        Sentences that name the cluster, the nodes that are left, their cost and the terms.

    Raises:
        InvalidInput: Its journal cannot be read, or these settings do not know its kind.
        NotFound: There is no such action.
    """
    cluster = live(cluster)
    record = find(cluster, id)
    catalog = Catalog(cluster.config)
    spec = catalog.to_carry_out.get(record.kind) or catalog.named(record.kind)
    done = set() if isinstance(record, Journal) else {*record.done, *record.details.skipped}
    targets = [record.node] if isinstance(record, Journal) else record.nodes
    names = [target.name for target in targets if target.uid not in done]
    previewing = cluster.for_one_preview()
    nodes = filter(None, (spec.subject.read(previewing.api, name) for name in names))
    seen = (assess(previewing, spec, node, record.options, for_a_runner=True) for node in nodes)
    return [
        f"Still to {spec.name} in {cluster.name}: {name_list(names, 12) or 'no node'}.",
        str(Cost.of(cluster.config, seen)),
        *in_words(record.options.policy, isinstance(record, Rollout), cluster.now()),
        *before_binding(cluster),
    ]


def before_binding(cluster: Cluster) -> list[str]:
    """For the question before a resume, which binds unbound settings as a plan's start does."""
    return [each.text for each in is_the_right_cluster(live(cluster)) if isinstance(each, Note)]


def _writable(cluster: Cluster) -> LiveCluster:
    if not live(cluster).writable:
        raise ReadOnly(read_only_advice(cluster.context))
    return live(cluster)
