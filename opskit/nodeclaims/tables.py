"""What is wrong among the claims, and how long each took to start."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import pandas as pd

from opskit.cluster.base import Cluster
from opskit.errors import NotCaptured
from opskit.model.claims import NODE_POOL, PROVISIONER, NodeClaim, is_v1
from opskit.model.gaps import Gap
from opskit.model.kinds import NODES
from opskit.model.node import Node
from opskit.nodeclaims.blockers.outlook import Outlook, Outlooks
from opskit.nodeclaims.blockers.pools import PoolMember
from opskit.nodeclaims.deadlines import drain_deadline, expiry, removal
from opskit.nodeclaims.relations import nodes_for, owner_key
from opskit.nodeclaims.start_up import durations, stage_of, why_stuck
from opskit.nodeclaims.storage import list_claims
from opskit.support.frames import Row, frame
from opskit.support.text import name_list, stamp

_NEAR_EXPIRY = timedelta(hours=24)
_COLUMNS = "claim kind pool node stage problem detail expires provider_id uid blocked_by"


class _Problem(NamedTuple):
    name: str
    detail: str
    outlook: Outlook | None = None


def audit(cluster: Cluster) -> pd.DataFrame:
    """Find what is wrong among Karpenter's claims, and what keeps Karpenter from mending it.

    Args:
        cluster: A live cluster or a recording.

    Returns:
        A row for each claim, and for each node of a pool that has none. Problems come first.

        - `claim`, `kind`, `uid`: The claim, and whether it is a NodeClaim or a Machine.
        - `pool`, `node`, `provider_id`: Its pool, its nodes and its machine.
        - `stage`: The last that it reached of Created, Launched, Registered and Initialized.
        - `problem`, `detail`: What is wrong, such as "stuck" or "drifted", and the facts.
        - `expires`: When Karpenter will replace it for its age.
        - `blocked_by`: What holds up a replacement or a removal: "budget", "do-not-disrupt", "PDB",
          "pool", "limits", "start-up", "volumes", or "Karpenter" for its own word.

        `attrs["gaps"]` lists what could not be read.

    Raises:
        NotInstalled: The cluster has no Karpenter.
        Unavailable: The claims or the nodes cannot be read.

    Example:
        >>> found = opskit.nodeclaims.audit(cluster)
        >>> found.query("blocked_by != ''")[["claim", "problem", "blocked_by"]].values.tolist()
        [['h100-gpu-058', 'drifted', 'budget']]
    """
    claims = list_claims(cluster)
    try:
        fleet: list[Node] | None = cluster.require(NODES).all()
    except NotCaptured:
        fleet = None
    joined = [(claim, [] if fleet is None else nodes_for(cluster, claim)) for claim in claims]
    holders = Counter(claim.provider_id for claim in claims if claim.provider_id)
    members = [PoolMember(claim, nodes[0] if nodes else None) for claim, nodes in joined]
    outlooks = Outlooks(cluster, members)
    now = cluster.now()
    rows = list[Row]()
    gaps = list[Gap]()
    for member, (claim, nodes) in zip(members, joined, strict=True):
        expires = expiry(cluster, claim)
        problems = [
            *_duplicates(nodes, holders[claim.provider_id]),
            *_start_up(member, now, are_nodes_known=fleet is not None),
            *_end_of_life(member, expires, now, outlooks),
        ]
        rows.append(_row(claim, nodes, problems) | {"expires": expires})
        gaps += (gap for each in problems if each.outlook for gap in each.outlook.gaps)
    claimed = {node.name for _, nodes in joined for node in nodes}
    rows += (_unclaimed(n) for n in fleet or () if n.name not in claimed and _is_in_a_pool(n))
    rows.sort(key=lambda row: (not row["problem"], row["claim"], row["node"]))
    table = frame(rows, _COLUMNS, times="expires")
    table.attrs["gaps"] = tuple(dict.fromkeys(gaps))
    return table


def _row(claim: NodeClaim, nodes: Sequence[Node], problems: Sequence[_Problem]) -> Row:
    causes = (b.by.value for each in problems if each.outlook for b in each.outlook.blockers)
    return {
        "claim": claim.name,
        "kind": claim.kind,
        "pool": owner_key(claim).name,
        "node": ", ".join(node.name for node in nodes),
        "stage": stage_of(claim),
        "problem": ", ".join(problem.name for problem in problems),
        "detail": " ".join(problem.detail for problem in problems if problem.detail),
        "provider_id": claim.provider_id,
        "uid": claim.uid or claim.name,
        "blocked_by": ", ".join(dict.fromkeys(causes)),
    }


def _is_in_a_pool(node: Node) -> bool:
    return NODE_POOL in node.labels or PROVISIONER in node.labels


def _unclaimed(node: Node) -> Row:
    return dict.fromkeys(("claim", "kind", "stage", "blocked_by"), "") | {
        "pool": owner_key(node).name,
        "node": node.name,
        "problem": "no claim",
        "detail": "Deleting this Node would not end its machine.",
        "provider_id": node.provider_id,
        "uid": node.uid or node.name,
    }


def _duplicates(nodes: Sequence[Node], holders: int) -> Iterator[_Problem]:
    if len(nodes) > 1:
        names = name_list(node.name for node in nodes)
        yield _Problem("duplicate nodes", f"{names} have one provider ID.")
    if holders > 1:
        yield _Problem("duplicate claims", f"{holders} claims have this provider ID.")


def _start_up(member: PoolMember, now: datetime, *, are_nodes_known: bool) -> Iterator[_Problem]:
    claim, node = member
    if why := why_stuck(claim, node, now):
        yield _Problem("stuck", why)
    if node or not claim.provider_id:
        return
    if are_nodes_known:
        yield _Problem("no node", "No Node has its provider ID, though the machine may be running.")
    else:
        yield _Problem("nodes not captured", "")


def _end_of_life(
    member: PoolMember, expires: datetime | None, now: datetime, outlooks: Outlooks
) -> Iterator[_Problem]:
    claim, node = member
    sign = removal(node, claim)
    drift = claim.condition("Drifted")
    has_drifted = drift is not None and drift.status == "True"
    if drift and has_drifted:
        why = drift.reason or "no reason given"
        if sign:
            yield _Problem("drifted", f"It has drifted ({why}).")
        else:
            outlook = outlooks.of_replacement(member, "Drifted")
            yield _Problem("drifted", " ".join(_replacement(claim, why, outlook)), outlook)
    if sign:
        outlook = outlooks.of_removal(member)
        yield _Problem("being removed", " ".join(_removal(claim, sign, outlook)), outlook)
    elif expires is None or expires - now >= _NEAR_EXPIRY:
        return
    elif is_v1(claim):
        detail = "It expires within a day, and do-not-disrupt does not stop that."
        yield _Problem("near expiry", detail)
    elif expires > now or has_drifted:
        yield _Problem("near expiry", f"Its time is up at {stamp(expires)}.")
    else:  # Before v1, expiry waited on all that drift does.
        outlook = outlooks.of_replacement(member, "Expired")
        yield _Problem("near expiry", " ".join(_replacement(claim, "expired", outlook)), outlook)


def _replacement(claim: NodeClaim, why: str, outlook: Outlook) -> Iterator[str]:
    """A promise only when everything was read, and nothing is in the way."""
    if any(blocker.is_certain for blocker in outlook.blockers):
        yield f"Karpenter cannot replace it yet ({why})."
    elif outlook.blockers:
        yield f"Karpenter may be unable to replace it ({why})."
    elif outlook.gaps:
        yield f"Karpenter may replace it ({why})."
    elif outlook.has_work:
        yield f"Karpenter will replace it ({why}), if it finds room for its pods."
    else:
        yield f"Karpenter will replace it ({why})."
    yield from (blocker.detail for blocker in (*outlook.blockers, *outlook.overridden))
    if outlook.overridden:
        grace = claim.spec.termination_grace_period
        yield f"Such pods only delay the drain: after its grace period of {grace} they are deleted."
    yield from _unread(outlook)


def _removal(claim: NodeClaim, sign: str, outlook: Outlook) -> Iterator[str]:
    yield f"Karpenter is removing it: {sign}."
    yield from (blocker.detail for blocker in outlook.blockers)
    if outlook.blockers and (deadline := drain_deadline(claim)):
        yield f"Karpenter waits until {stamp(deadline)} at most."
    elif outlook.blockers and not claim.spec.termination_grace_period:
        yield "With no terminationGracePeriod, Karpenter waits without limit."
    yield from _unread(outlook)


def _unread(outlook: Outlook) -> Iterator[str]:
    if sources := dict.fromkeys(gap.source for gap in outlook.gaps):
        yield f"Not checked, since they could not be read: {name_list(sources)}."


def stages(cluster: Cluster) -> pd.DataFrame:
    """Show how long each claim took to become a working node.

    Args:
        cluster: A live cluster or a recording.

    Returns:
        A row for each `claim` and `stage` (Launched, Registered and Initialized), up to the first
        that is not `finished`. `seconds` is how long that stage took, or has taken so far.

    Raises:
        Unavailable: The cluster has no Karpenter, or the claims cannot be read.
    """
    rows = (
        {"claim": claim.name, "stage": stage, "seconds": round(seconds), "finished": finished}
        for claim in list_claims(cluster)
        for stage, seconds, finished in durations(claim, cluster.now())
    )
    return frame(rows, "claim stage seconds finished")
