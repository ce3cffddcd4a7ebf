"""Claiming work and seeing it through, with no person there."""

from opskit.cluster.live import LiveCluster
from opskit.errors import ActionRefused
from opskit.model.journal import Journal, Rollout, State
from opskit.model.journal_encoding import read_stored
from opskit.model.objects import ConfigMap
from opskit.remediation.catalog import Catalog
from opskit.remediation.engine import takeover
from opskit.remediation.engine.blocker import Code
from opskit.remediation.engine.detached import is_unclaimed
from opskit.remediation.engine.driver import carry
from opskit.remediation.engine.owned import Owned
from opskit.remediation.engine.records import record_in
from opskit.remediation.engine.rollout_ending import End, end_as_it_stands
from opskit.remediation.engine.run import Recipe, Run
from opskit.remediation.rechecks import to_resume_unattended
from opskit.remediation.stored_rollout import driver_of

Claim = Run | Owned[Rollout]


def claim(cluster: LiveCluster, seen: ConfigMap) -> Claim:
    """Only as it was seen: a person may have paused it since, or made it their own."""
    if record_in(seen) is Rollout:
        if not is_unclaimed(rollout := read_stored(Rollout, seen)):
            Catalog(cluster.config).named(rollout.kind)  # Or it is left for one that knows it.
        return takeover.claim_rollout(cluster, seen, for_a_runner=True)

    def lookup(journal: Journal) -> Recipe:
        if journal != read_stored(Journal, seen):
            raise ActionRefused(f"{journal.id} has just been written to.", [Code.ALIVE])
        return to_resume_unattended(cluster, journal)

    return takeover.claim(cluster, seen.name, lookup, for_a_runner=True)


def see_through(cluster: LiveCluster, claimed: Claim) -> Journal | Rollout:
    if isinstance(claimed, Run):
        return carry(claimed)
    kind = claimed.record.kind
    if kind in Catalog(cluster.config).specs:
        return driver_of(cluster, claimed).run()
    with claimed.beating():
        why = f"The settings of {cluster.identity} have no action {kind!r}."
        end_as_it_stands(cluster, claimed, End(State.REFUSED, why))
    return claimed.record
