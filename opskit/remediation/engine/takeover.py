"""Becoming the runner of an action that somebody else submitted or began, or stopping it."""

from collections.abc import Callable

from msgspec.structs import replace

from opskit.cluster.journal_labels import NODE_UID
from opskit.cluster.live import LiveCluster
from opskit.errors import ActionRefused, InvalidInput
from opskit.model.journal import (
    DAMAGED,
    DETAILS_FORMAT,
    FORMAT,
    Details,
    Journal,
    Options,
    PlannedNode,
    Rollout,
    S,
    State,
)
from opskit.model.journal_encoding import POLICY_KEY, read_stored
from opskit.model.kinds import CONFIG_MAPS
from opskit.model.objects import ConfigMap
from opskit.remediation.engine.approval import after_a_standstill
from opskit.remediation.engine.blocker import Code
from opskit.remediation.engine.caller import caller
from opskit.remediation.engine.detached import claimed
from opskit.remediation.engine.driver import carry
from opskit.remediation.engine.final_message import sentences
from opskit.remediation.engine.lock import free_after
from opskit.remediation.engine.outages import patiently
from opskit.remediation.engine.owned import HandedOver, Owned, stays_silent
from opskit.remediation.engine.records import Unreadable, body_of, locate, read_rollout, record_in
from opskit.remediation.engine.rollout_pages import store_pages
from opskit.remediation.engine.run import Parent, Recipe, Run
from opskit.support.retry import compare_and_swap

Lookup = Callable[[Journal], Recipe]
"""Finds what a journal's steps do. It raises if this opskit cannot carry them out."""


_NEARLY_FULL = 2**20 - 2**17


def claim(
    cluster: LiveCluster,
    id: str,
    lookup: Lookup,
    parent: Parent | None = None,
    for_a_runner: bool = False,
) -> Run:
    seen = patiently(cluster, lambda: locate(cluster, id))
    found_record = read_stored(Journal, seen)
    recipe = lookup(found_record)
    owned = Owned.claim(
        cluster, seen, found_record, lambda it: _as_claimed(cluster, it, for_a_runner)
    )
    return Run(cluster, owned, recipe, parent)


def claim_rollout(
    cluster: LiveCluster,
    seen: ConfigMap,
    *,
    for_a_runner: bool = False,
    unpause: bool = False,
    even_if_damaged: bool = False,
) -> Owned[Rollout]:
    try:
        found_record = patiently(cluster, lambda: read_rollout(cluster, seen))
    except InvalidInput:
        if not even_if_damaged:
            raise
        found_record = read_stored(Rollout, seen)

    def change(rollout: Rollout) -> Rollout:
        if unpause:
            rollout = replace(rollout, state=State.RUNNING, stop_requested_by="")
        # The first release kept any number of nodes in the one ConfigMap.
        return store_pages(cluster, _as_claimed(cluster, rollout, for_a_runner))

    return Owned.claim(cluster, seen, found_record, change)


def _as_claimed(cluster: LiveCluster, record: S, for_a_runner: bool) -> S:
    record = after_a_standstill(record, cluster.now(), cluster.config.approval)
    return claimed(record, cluster.now(), for_a_runner)


def follow(cluster: LiveCluster, id: str, lookup: Lookup, parent: Parent | None = None) -> Journal:
    """See an action to its end: wait while its runner lives, and take over if it does not."""
    while True:
        journal = read_stored(Journal, patiently(cluster, lambda: locate(cluster, id)))
        if not journal.open:
            return journal
        if parent and parent.is_leaving():
            raise HandedOver(id)
        try:
            run = claim(cluster, id, lookup, parent)
        except ActionRefused as error:
            if not error.codes & {Code.ALIVE, Code.FINISHED}:
                raise
            cluster.api.clock.sleep(cluster.config.timeouts.poll)
        else:
            return carry(run)


def request_stop(cluster: LiveCluster, id: str) -> Journal | Rollout:
    """Leave word for the runner, which reads it at its next write."""
    seen = locate(cluster, id)
    asked = False

    def ask() -> Journal | Rollout:
        nonlocal asked
        current = locate(cluster, id)
        stored = read_stored(record_in(seen), current)
        if not (stored.open or asked):
            raise ActionRefused(f"{id} has already ended. {stored!r}", [Code.FINISHED])
        if stored.stop_requested_by or not stored.open:
            return stored
        asked = True
        stored = replace(stored, stop_requested_by=str(caller(cluster)))
        if isinstance(stored, Rollout) and sum(map(len, current.data.values())) > _NEARLY_FULL:
            stored = store_pages(cluster, stored)
        cluster.api.patch(CONFIG_MAPS, current, body_of(stored, cluster.config))
        return stored

    return patiently(cluster, lambda: compare_and_swap(ask, cluster.api.clock))


def close_damaged(
    cluster: LiveCluster, damaged: Unreadable, disarm: Callable[[LiveCluster, str], list[str]]
) -> Journal | Rollout:
    """Put a finished record in its place, keeping its text.

    `disarm` is given its id while the node is still locked, and says what it found.
    """
    seen = damaged.config_map
    # A runner may act for a while yet on the strength of its last heartbeat.
    stays_silent(cluster, seen, cluster.config.timeouts.lease)
    name = damaged.name_among(cluster.nodes())
    message = sentences(
        (
            f"Closed by {caller(cluster)}, as it could not be read. What it evicted or sent is "
            "unknown.",
            *patiently(cluster, lambda: disarm(cluster, seen.name)),
            f"{name or 'Its node'} may be cordoned, and `opskit act uncordon` restores what was "
            "switched off.",
        )
    )
    common = {
        "format": FORMAT,
        "id": seen.name,
        "kind": DAMAGED,
        "user": cluster.identity,
        "options": Options(),
        "start_time": seen.metadata.creation_timestamp or cluster.now(),
        "state": State.CANCELLED,
        "completion_time": cluster.now(),
        "message": message,
        "details": Details(DETAILS_FORMAT, unverified_user=caller(cluster).unverified_user),
    }
    node = PlannedNode(name or "unknown", seen.labels.get(NODE_UID, ""))
    own = {"node": node, "steps": ()} if record_in(seen) is Journal else {"nodes": ()}
    closed = record_in(seen)(**common, **own)  # type: ignore[arg-type]
    body = body_of(closed, cluster.config)
    body["data"] |= {"damaged.txt": "\n".join(seen.data.values()), POLICY_KEY: None}
    cluster.api.patch(CONFIG_MAPS, seen, body)
    free_after(cluster.api, seen)
    return closed
