"""The node lock: a Lease named after the node, in the very shape of NVSentinel's janitor's."""

import contextlib
import math
import threading

from opskit.errors import Conflict, NotFound
from opskit.kube.api import Api
from opskit.model.decoding import Json
from opskit.model.journal import Journal, readable_journal
from opskit.model.kinds import JOURNALS, LEASES
from opskit.model.objects import Lease
from opskit.remediation.engine.blocker import Blocker
from opskit.remediation.engine.owned import Owned
from opskit.support.text import stamp, utcnow


def held_by(journal: Journal) -> Blocker:
    return Blocker(
        "locked",
        f"{journal.node.name} is locked by {journal.user} since {stamp(journal.start_time)} for a "
        f"{journal.kind} ({journal.options.reason}). Wait for it; if its runner has died, resume "
        f"or abort {journal.id}.",
    )


def holder(api: Api, lease: Lease) -> Blocker | None:
    """Who holds the Lease. None if it is opskit's own and its action has finished."""
    owners = lease.metadata.owner_references
    if len(owners) == 1 and (owners[0].api_version, owners[0].kind) == ("v1", "ConfigMap"):
        found = api.get(JOURNALS, owners[0].name, lease.namespace)
        if found and found.uid == owners[0].uid and (journal := readable_journal(found)):
            return held_by(journal) if journal.open else None
    who = ", ".join(f"{o.kind}/{o.name}" for o in owners) or lease.spec.holder_identity
    return Blocker(
        "locked",
        f"{lease.name} is locked by {who or 'an unknown holder'} since "
        f"{stamp(lease.metadata.creation_timestamp)} (Lease {lease.key}). Wait for it to finish: "
        "opskit never takes a lock that is not its own.",
    )


class NodeLock:
    def __init__(self, api: Api, owned: Owned[Journal]) -> None:
        self._api, self._owned = api, owned
        self._name, self._namespace = owned.record.node.name, owned.config_map.namespace
        self._mutex = threading.Lock()

    def acquire(self) -> Blocker | None:
        """Take the lock or confirm that we have it. Otherwise, say who does."""
        while True:
            lease = self._read()
            if lease and self._is_ours(lease):
                return None
            if lease and (blocker := holder(self._api, lease)):
                return blocker
            self._owned.fence()
            with contextlib.suppress(Conflict):  # Lost a race; the next round names the winner.
                if lease:
                    self._api.delete(LEASES, lease)
                self._api.create(LEASES, self._body())
                return None

    def rival(self) -> Blocker | None:
        lease = self._read()
        return holder(self._api, lease) if lease and not self._is_ours(lease) else None

    def renew(self) -> None:
        with self._mutex, contextlib.suppress(Conflict, NotFound):
            if (lease := self._read()) and self._is_ours(lease):
                self._owned.fence()
                self._api.patch(LEASES, lease, {"spec": self._heartbeat()})

    def release(self) -> None:
        with self._mutex:
            while (lease := self._read()) and self._is_ours(lease):
                self._owned.fence()
                with contextlib.suppress(Conflict):
                    return self._api.delete(LEASES, lease, guarded=True)
        return None

    def _read(self) -> Lease | None:
        return self._api.get(LEASES, self._name, self._namespace)

    def _is_ours(self, lease: Lease) -> bool:
        return [o.uid for o in lease.metadata.owner_references] == [self._owned.config_map.uid]

    def _heartbeat(self) -> Json:
        journal = self._owned.record
        return {
            "holderIdentity": f"{journal.user} ({journal.runner})",
            "leaseDurationSeconds": math.ceil(journal.lease_seconds),
            "leaseTransitions": len(journal.takeovers),
            "renewTime": f"{utcnow():%Y-%m-%dT%H:%M:%S.%fZ}",
        }

    def _body(self) -> Json:
        journal = self._owned.config_map
        # Exactly one owner: with none or two, the janitor logs errors for ever.
        owner = {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "name": journal.name,
            "uid": journal.uid,
            "blockOwnerDeletion": True,
        }
        spec = self._heartbeat()
        return {
            "metadata": {
                "name": self._name,
                "namespace": self._namespace,
                "ownerReferences": [owner],
            },
            "spec": {**spec, "acquireTime": spec["renewTime"]},
        }
