"""Deleting old journals."""

from datetime import timedelta

from opskit.cluster.base import Cluster
from opskit.cluster.live import LiveCluster, live
from opskit.errors import InvalidInput
from opskit.model.journal import DAMAGED, Journal, Rollout
from opskit.model.journal_encoding import readable_journal
from opskit.model.kinds import ROLLOUT_PAGES
from opskit.remediation.engine.records import list_open, record_kind
from opskit.remediation.history.table import row_of

_TIME_TO_SUBMIT = timedelta(hours=1)


def prune(cluster: Cluster, older_than: timedelta, *, dry_run: bool = False) -> list[str]:
    """Delete the journals of actions and rollouts that ended long ago.

    Those that an open rollout still needs are kept. Verdicts and repeat offenders read journals,
    so they forget the repairs that are pruned.

    Args:
        cluster: A live cluster.
        older_than: How long ago they must have ended.
        dry_run: Whether only to say what would be deleted.

    Returns:
        Their ids.

    Raises:
        InvalidInput: The age is no timedelta, or is negative.
        ReadOnly: The connection may not write.
    """
    if not isinstance(older_than, timedelta):
        raise InvalidInput(f"Give the age as a timedelta, such as timedelta(days={older_than!r}).")
    if older_than < timedelta(0):
        raise InvalidInput("The age to prune at must not be negative.")
    api = live(cluster).api
    namespace = live(cluster).lock_namespace
    now = cluster.now()
    # An open rollout needs its journals, to know which nodes it has already done.
    rollouts = list_open(live(cluster), Rollout)
    going = {each.id for each in rollouts.records}
    going |= {each.config_map.name for each in rollouts.unreadable}
    pruned = []
    for record in (Journal, Rollout):
        for config_map in api.all(record_kind(record), namespace):
            end = row_of(cluster, record, config_map).get("finished")
            journal = readable_journal(config_map) if record is Journal else None
            is_needed = journal and (
                journal.rollout in going or (going and journal.kind == DAMAGED)
            )
            if end and now - end > older_than and not is_needed:
                if not dry_run:
                    api.delete(record_kind(record), config_map, guarded=True)
                pruned.append(config_map.name)
    if not dry_run:
        _prune_pages(live(cluster), pruned)
    return pruned


def _prune_pages(cluster: LiveCluster, pruned: list[str]) -> None:
    """Also those of a rollout whose submitter died before it had stored its own record."""
    api = cluster.api
    namespace = cluster.lock_namespace
    pages = api.all(ROLLOUT_PAGES, namespace)
    kept = {each.name for each in api.all(record_kind(Rollout), namespace)} if pages else ()
    for page in pages:
        rollout = page.labels[ROLLOUT_PAGES.label]
        created = page.metadata.creation_timestamp
        is_old = created and cluster.now() - created > _TIME_TO_SUBMIT
        if rollout in pruned or (is_old and rollout not in kept):
            api.delete(ROLLOUT_PAGES, page)
