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
    wanted = None if selector is None else parse_selector(selector)
    claims = of_both_kinds(lambda kind: cluster.require(kind).all())
    return [c for c in claims if not wanted or wanted.matches(c.labels)]


def get(cluster: Cluster, key: ClaimKey | str) -> NodeClaim:
    """A bare name means a NodeClaim. There is no falling back on the other kind."""
    name, is_machine = ClaimKey(key) if isinstance(key, str) else key
    kind = claim_kind(is_machine)
    if found := cluster.fetch(kind, name):
        return as_claim(found)
    near = did_you_mean(name, (claim.name for claim in cluster.require(kind).all()))
    raise NotFound(f"There is no {kind.name} {name!r}.{near or ' Check the name.'}")


def delete(cluster: Cluster, claim: NodeClaim) -> None:
    """Karpenter then drains the node and ends the machine. It cannot be cancelled."""
    _require_stored(claim)
    get(cluster, claim.claim_key)
    live(cluster).api.delete(claim_kind(claim.is_machine), claim)


def patch(cluster: Cluster, stored: NodeClaim, changed: NodeClaim) -> NodeClaim:
    """Send the difference in metadata and spec as a merge patch. Lists are replaced whole."""
    changes = _difference(to_manifest(stored), to_manifest(changed))
    changes.pop("status", None)
    return _patch(cluster, stored, changes)


def patch_status(cluster: Cluster, stored: NodeClaim, changed: NodeClaim) -> NodeClaim:
    changes = _difference(to_manifest(stored)["status"], to_manifest(changed)["status"])
    return _patch(cluster, stored, {"status": changes}, "status")


def update_status(cluster: Cluster, claim: NodeClaim) -> NodeClaim:
    """Replace the whole status. Raises `Conflict` if the claim has changed since it was read."""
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
