"""Reads and writes, each routed to the kind that the claim came from.

The writes take no lock and check no guard. To remove a machine, prefer a `terminate` plan.
"""

from collections.abc import Callable
from typing import Any

from opskit.cluster.base import Cluster
from opskit.cluster.live import live
from opskit.errors import InvalidInput, NotCaptured, NotFound, NotInstalled, did_you_mean
from opskit.model.base import Resource
from opskit.model.claims import ClaimKey, NodeClaim, StoredMachine
from opskit.model.decoding import Json
from opskit.model.kinds import MACHINES, NODE_CLAIMS, Kind
from opskit.model.selectors import parse_selector
from opskit.nodeclaims.conversion import from_machine, to_manifest


def claim_kind(is_machine: bool) -> Kind[Any]:
    return MACHINES if is_machine else NODE_CLAIMS


def as_claim(stored: Resource) -> NodeClaim:
    if isinstance(stored, StoredMachine):
        return from_machine(stored)
    assert isinstance(stored, NodeClaim)
    return stored


def of_both_kinds(read: Callable[[Kind[Any]], list[Any]]) -> list[NodeClaim]:
    """NodeClaims, then Machines. A cluster may serve either or both, but must serve one."""
    claims = list[NodeClaim]()
    absent = list[Exception]()
    for kind in (NODE_CLAIMS, MACHINES):
        try:
            claims += sorted(map(as_claim, read(kind)), key=lambda claim: claim.name)
        except (NotInstalled, NotCaptured) as error:
            absent.append(error)
    if len(absent) == 2:
        raise absent[0]
    return claims


def list_claims(cluster: Cluster, selector: str | None = None) -> list[NodeClaim]:
    """List Karpenter's claims.

    Args:
        cluster: A live cluster or a recording.
        selector: A label selector, as kubectl takes it.

    Returns:
        The NodeClaims by name, and then the Machines by name.

    Raises:
        InvalidInput: The selector is malformed.
        Unavailable: The cluster has no Karpenter, or the claims cannot be read.

    Example:
        >>> claims = opskit.nodeclaims.list_claims(cluster, "karpenter.sh/nodepool=h100")
        >>> claims[0].name, claims[0].status.node_name
        ('h100-gpu-056', 'gpu-056')
    """
    wanted = None if selector is None else parse_selector(selector)
    claims = of_both_kinds(lambda kind: cluster.require(kind).all())
    return [c for c in claims if not wanted or wanted.matches(c.labels)]


def get(cluster: Cluster, key: ClaimKey | str) -> NodeClaim:
    """Fetch one claim.

    Args:
        cluster: A live cluster or a recording.
        key: A `ClaimKey`. A bare name means a NodeClaim, and never a Machine.

    Returns:
        The claim.

    Raises:
        NotFound: There is no such claim.
        Unavailable: The cluster has no Karpenter, or the claims cannot be read.
    """
    name, is_machine = ClaimKey(key) if isinstance(key, str) else key
    kind = claim_kind(is_machine)
    if found := cluster.fetch(kind, name):
        return as_claim(found)
    near = did_you_mean(name, (claim.name for claim in cluster.require(kind).all()))
    raise NotFound(f"There is no {kind.name} {name!r}.{near or ' Check the name.'}")


def delete(cluster: Cluster, claim: NodeClaim) -> None:
    """Delete a claim, so that Karpenter drains its node and ends the machine.

    This cannot be cancelled. It takes no lock and checks no guard, so prefer `opskit.plan(cluster,
    "terminate", ...)`. A newer claim of the same name is left alone.

    Args:
        cluster: A writable connection.
        claim: The claim, as `get` returned it.

    Raises:
        InvalidInput: The claim exists only in memory.
        ReadOnly: The connection may not write.
        NotFound: The claim is gone.
    """
    _require_stored(claim)
    get(cluster, claim.claim_key)
    live(cluster).api.delete(claim_kind(claim.is_machine), claim)


def patch(cluster: Cluster, stored: NodeClaim, changed: NodeClaim) -> NodeClaim:
    """Write the changes to a claim's metadata and spec, as a merge patch.

    A list is replaced whole, and nothing checks that the claim is still as you read it. The shipped
    roles do not allow this.

    Args:
        cluster: A writable connection.
        stored: The claim as you read it.
        changed: A copy with your changes, from `msgspec.structs.replace`.

    Returns:
        The claim as the server now has it.

    Raises:
        InvalidInput: The claim exists only in memory.
        ReadOnly: The connection may not write.
        NotFound: The claim is gone.
        ApiError: The server refuses, as it does any change to the spec of a v1 claim.
    """
    changes = _difference(to_manifest(stored), to_manifest(changed))
    changes.pop("status", None)
    return _patch(cluster, stored, changes)


def patch_status(cluster: Cluster, stored: NodeClaim, changed: NodeClaim) -> NodeClaim:
    """Write the changes to a claim's status, in the way that `patch` does.

    Args:
        cluster: A writable connection.
        stored: The claim as you read it.
        changed: A copy with your changes.

    Returns:
        The claim as the server now has it.

    Raises:
        InvalidInput: The claim exists only in memory.
        ReadOnly: The connection may not write.
        NotFound: The claim is gone.
        ApiError: The server refuses.
    """
    changes = _difference(to_manifest(stored)["status"], to_manifest(changed)["status"])
    return _patch(cluster, stored, {"status": changes}, "status")


def update_status(cluster: Cluster, claim: NodeClaim) -> NodeClaim:
    """Replace a claim's whole status. The shipped roles do not allow this.

    Args:
        cluster: A writable connection.
        claim: The claim as you read it, with the new status.

    Returns:
        The claim as the server now has it.

    Raises:
        InvalidInput: The claim exists only in memory.
        ReadOnly: The connection may not write.
        NotFound: The claim is gone.
        Conflict: The claim has changed since you read it.
    """
    _require_stored(claim)
    return as_claim(
        live(cluster).api.replace(claim_kind(claim.is_machine), to_manifest(claim), "status")
    )


def _patch(cluster: Cluster, stored: NodeClaim, changes: Json, *subresource: str) -> NodeClaim:
    _require_stored(stored)
    kind = claim_kind(stored.is_machine)
    return as_claim(live(cluster).api.patch(kind, stored, changes, *subresource, guarded=False))


def _require_stored(claim: NodeClaim) -> None:
    if not claim.uid:
        raise InvalidInput(f"{claim.name} exists only in memory. Use a claim that `get` returned.")


def _difference(old: Json, new: Json) -> Json:
    changes: Json = {}
    for key in old | new:
        before = old.get(key)
        after = new.get(key)
        if before == after:
            continue
        # An emptied map loses the keys that we saw, and not those that we never read.
        nested = isinstance(before, dict) and (
            isinstance(after, dict) or key in ("labels", "annotations")
        )
        changes[key] = _difference(old[key], after or {}) if nested else after
    return changes
