"""Whether this connection may act, and is the one that its settings were made for."""

from collections.abc import Iterator

from opskit.cluster.live import LiveCluster
from opskit.errors import ApiError, NotFound
from opskit.kube.api import read_only_advice
from opskit.model.kinds import CONFIG_MAPS, JOURNALS, LEASES
from opskit.remediation.engine.blocker import Blocker, Code, Note
from opskit.remediation.engine.lock import owned_by_journal
from opskit.remediation.engine.owned import no_such_namespace
from opskit.remediation.engine.records import OPEN


def may_write(cluster: LiveCluster) -> Iterator[Blocker]:
    if not cluster.writable:
        yield Blocker(Code.READ_ONLY, read_only_advice(cluster.context))
        return
    # Operators may not read namespaces, but they may create journals.
    metadata = {"generateName": "opskit-dry-run-", "namespace": cluster.lock_namespace}
    try:
        cluster.api.dry_run(CONFIG_MAPS, {"metadata": metadata})
    except NotFound:
        yield Blocker(Code.LOCK_NAMESPACE, no_such_namespace(cluster.lock_namespace))
    except ApiError:
        return  # A missing right has its own check, and a refused journal harms nothing.


def try_journal_and_lock(cluster: LiveCluster) -> None:
    """Raise what an action's first two writes would, as under a quota. Nothing is stored."""
    metadata = {"generateName": "opskit-dry-run-", "namespace": cluster.lock_namespace}
    cluster.api.dry_run(CONFIG_MAPS, {"metadata": {**metadata, "labels": {JOURNALS.label: OPEN}}})
    owners = owned_by_journal("opskit-dry-run", "dry-run")
    cluster.api.dry_run(LEASES, {"metadata": {**metadata, "ownerReferences": owners}})


def is_the_right_cluster(cluster: LiveCluster) -> Iterator[Blocker | Note]:
    binding = cluster.binding
    here = binding.identity()
    if why := binding.mismatch(here):
        yield Blocker(Code.WRONG_CLUSTER, why)
    elif cluster.writable and binding.is_open(here):
        csp = cluster.settings.csp
        provider = f"the provider at {csp.address}" if csp else "no provider"
        pin = "You may not read the namespace kube-system, so `cluster_uid` cannot be checked"
        if here.uid:
            pin = f"To pin them for everyone, {binding.how_to_pin(here)}"
        yield Note(
            f"These settings are not bound to a cluster yet. This acts on {here.server}, with "
            f"{provider}, and confirming binds them to it. {pin}."
        )
