"""The node lock: a Lease named after the node, in the very shape of NVSentinel's janitor's."""

import contextlib
import math

from opskit.errors import Conflict, InvalidInput, NotFound
from opskit.kube.api import Api
from opskit.model.decoding import Json
from opskit.model.journal import Journal
from opskit.model.journal_encoding import read_stored
from opskit.model.kinds import JOURNALS, LEASES
from opskit.model.objects import ConfigMap, Lease
from opskit.remediation.engine.blocker import Blocker, Code
from opskit.remediation.engine.owned import Owned
from opskit.remediation.engine.records import is_finished
from opskit.support.retry import compare_and_swap
from opskit.support.text import stamp


def locked_by(journal: Journal, node: str = "") -> Blocker:
    """`node` is given where it may be the peer of a burn-in."""
    return Blocker(
        Code.LOCKED,
        f"{node or journal.node.name} is locked by {journal.requester} since "
        f"{stamp(journal.start_time)} for a {journal.kind} ({journal.options.reason}). Wait for "
        f"it; if its runner has died, resume or abort {journal.id}.",
    )


def locked_by_unreadable(node: str, why: str) -> Blocker:
    return Blocker(Code.LOCKED, f"{node} is locked by an action that cannot be read. {why}")


def owned_by_journal(name: str, uid: str) -> list[Json]:
    """Exactly one owner: with none or two, the janitor logs errors for ever."""
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": uid}
    return [{**owner, "blockOwnerDeletion": True}]


def is_owned_by(lease: Lease, journal: ConfigMap) -> bool:
    return [owner.uid for owner in lease.metadata.owner_references] == [journal.uid]


def holder(api: Api, lease: Lease) -> Blocker | None:
    """Who holds the Lease. None if it is opskit's own and its action has finished."""
    owners = lease.metadata.owner_references
    if len(owners) == 1 and (owners[0].api_version, owners[0].kind) == ("v1", "ConfigMap"):
        found = api.get(JOURNALS, owners[0].name, lease.namespace)
        if found and JOURNALS.label in found.labels and is_owned_by(lease, found):
            try:
                if is_finished(found):
                    return None
                return locked_by(read_stored(Journal, found), lease.name)
            except InvalidInput as error:
                return locked_by_unreadable(lease.name, str(error))
    remedy = ", or delete its owner if that is stuck" if owners else ""
    return Blocker(
        Code.LOCKED,
        f"{lease.name} is locked by {lease.holder} since "
        f"{stamp(lease.metadata.creation_timestamp)} (Lease {lease.key}). Wait for it to finish"
        f"{remedy}: opskit never takes a lock that is not its own.",
    )


def free_after(api: Api, journal: ConfigMap) -> None:
    """Delete the Lease of an action that is done with it. The janitor would wait on it for ever."""
    for lease in api.all(LEASES, journal.namespace):
        if is_owned_by(lease, journal):
            api.delete(LEASES, lease)


class NodeLock:
    def __init__(self, api: Api, owned: Owned[Journal], node: str = "") -> None:
        self._api = api
        self._owned = owned
        self._name = node or owned.record.node.name
        self._namespace = owned.config_map.namespace

    def acquire(self) -> Blocker | None:
        """Take the lock or confirm that we have it. Otherwise, say who does."""

        def try_once() -> Blocker | None:
            lease = self.lease()
            if lease and self._is_ours(lease):
                return None
            if lease and (blocker := holder(self._api, lease)):
                return blocker
            if lease:
                self._api.delete(LEASES, lease)
            self._api.create(LEASES, self._body())
            return None

        return compare_and_swap(try_once, self._api.clock)

    def is_taken_by_us(self) -> bool:
        lease = self.lease()
        return lease is not None and self._is_ours(lease)

    def rival(self) -> Blocker | None:
        lease = self.lease()
        return holder(self._api, lease) if lease and not self._is_ours(lease) else None

    def renew(self) -> None:
        with contextlib.suppress(Conflict, NotFound):
            if (lease := self.lease()) and self._is_ours(lease):
                self._api.patch(LEASES, lease, {"spec": self._heartbeat()})

    def release(self) -> None:
        def delete() -> None:
            if (lease := self.lease()) and self._is_ours(lease):
                self._api.delete(LEASES, lease, guarded=True)

        compare_and_swap(delete, self._api.clock)

    def lease(self) -> Lease | None:
        return self._api.get(LEASES, self._name, self._namespace)

    def _is_ours(self, lease: Lease) -> bool:
        return is_owned_by(lease, self._owned.config_map)

    def _heartbeat(self) -> Json:
        journal = self._owned.record
        return {
            "holderIdentity": f"{journal.user} ({journal.runner})",
            "leaseDurationSeconds": math.ceil(journal.lease_seconds),
            "leaseTransitions": len(journal.takeovers),
            "renewTime": f"{self._api.clock.now():%Y-%m-%dT%H:%M:%S.%fZ}",
        }

    def _body(self) -> Json:
        journal = self._owned.config_map
        spec = self._heartbeat()
        return {
            "metadata": {
                "name": self._name,
                "namespace": self._namespace,
                "ownerReferences": owned_by_journal(journal.name, journal.uid),
            },
            "spec": {**spec, "acquireTime": spec["renewTime"]},
        }
