"""What is wrong among the claims, and how long each took to start."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta

import pandas as pd

from opskit.cluster.base import Cluster
from opskit.errors import NotCaptured
from opskit.model.claims import NODE_POOL, PROVISIONER, NodeClaim
from opskit.model.kinds import NODES
from opskit.model.node import Node
from opskit.nodeclaims.deadlines import expiry, removal
from opskit.nodeclaims.relations import nodes_for, owner_key
from opskit.nodeclaims.start_up import PATIENCE, durations, reached
from opskit.nodeclaims.storage import list_claims
from opskit.support.frames import Row, frame
from opskit.support.text import some, span

_NEAR_EXPIRY = timedelta(hours=24)
_COLUMNS = "claim kind pool node stage problem detail expires provider_id uid"


def audit(cluster: Cluster) -> pd.DataFrame:
    """A row for each claim, and for each node of a pool that has none. Problems come first."""
    claims = list_claims(cluster)
    holders = Counter(claim.provider_id for claim in claims if claim.provider_id)
    rows, claimed = list[Row](), set[str]()
    try:
        fleet: list[Node] | None = cluster.require(NODES).all()
    except NotCaptured:
        fleet = None
    for claim in claims:
        nodes = [] if fleet is None else nodes_for(cluster, claim)
        claimed.update(node.name for node in nodes)
        expires = expiry(cluster, claim)
        problems = dict(_problems(claim, nodes, holders[claim.provider_id], expires, cluster.now()))
        if fleet is None and problems.pop("no node", ""):
            problems["nodes not captured"] = ""
        rows.append(
            {
                "claim": claim.name,
                "kind": claim.kind,
                "pool": owner_key(claim).name,
                "node": ", ".join(node.name for node in nodes),
                "stage": ["Created", *reached(claim)][-1],
                "problem": ", ".join(problems),
                "detail": " ".join(problems.values()),
                "expires": expires,
                "provider_id": claim.provider_id,
                "uid": claim.uid or claim.name,
            }
        )
    for node in fleet or ():
        if node.name not in claimed and not node.labels.keys().isdisjoint((NODE_POOL, PROVISIONER)):
            detail = "Deleting this Node would not end its machine."
            row = dict.fromkeys(("claim", "kind", "stage"), "") | {"pool": owner_key(node).name}
            row |= {"node": node.name, "problem": "no claim", "detail": detail}
            rows.append(row | {"provider_id": node.provider_id, "uid": node.uid or node.name})
    rows.sort(key=lambda row: (not row["problem"], row["claim"], row["node"]))
    return frame(rows, _COLUMNS, times="expires")


def _problems(
    claim: NodeClaim, nodes: list[Node], holders: int, expires: datetime | None, now: datetime
) -> Iterator[tuple[str, str]]:
    if len(nodes) > 1:
        yield "duplicate nodes", f"{some(node.name for node in nodes)} have one provider ID."
    if holders > 1:
        yield "duplicate claims", f"{holders} claims have this provider ID."
    for stage, seconds, finished in durations(claim, now):
        condition = claim.condition(stage)
        if not finished and (
            seconds > PATIENCE[stage] or (condition and condition.status == "False")
        ):
            why = (
                f" {condition.reason}: {condition.message}".rstrip(":. ") + "." if condition else ""
            )
            yield "stuck", f"Not {stage} for over {span(min(seconds, PATIENCE[stage]))}.{why}"
    if claim.provider_id and not nodes:
        yield "no node", "No Node has its provider ID, though the machine may be running."
    if (drift := claim.condition("Drifted")) and drift.status == "True":
        yield "drifted", f"Karpenter will replace it ({drift.reason or 'no reason given'})."
    if why := removal(nodes[0] if nodes else None, claim):
        yield "being removed", f"Karpenter is removing it: {why}."
    elif expires and expires - now < _NEAR_EXPIRY:
        yield "near expiry", "It expires within a day, and do-not-disrupt does not stop that."


def stages(cluster: Cluster) -> pd.DataFrame:
    """The seconds that each claim spent reaching each stage, or has so far."""
    rows = (
        {"claim": claim.name, "stage": stage, "seconds": round(seconds), "finished": finished}
        for claim in list_claims(cluster)
        for stage, seconds, finished in durations(claim, cluster.now())
    )
    return frame(rows, "claim stage seconds finished")
