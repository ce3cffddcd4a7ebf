"""From the ranks and addresses in a pasted error to pods and nodes."""

import re

import pandas as pd

from opskit.cluster.base import Cluster
from opskit.discovery.attempts import Attempt, Member
from opskit.discovery.lookup import require_attempts
from opskit.errors import InvalidInput
from opskit.model.kinds import NODES
from opskit.support.frames import Row, frame

_MENTION = re.compile(
    r"(?<![a-z])(?P<scope>(?:local|node|group)[ _-]?)?rank[ _=:#]{0,3}(?P<rank>\d{1,7})\b"
    r"|(?<![\d.])(?P<ip>\d{1,3}(?:\.\d{1,3}){3})(?!\.?\d)"
    r"|(?<![\w:])(?P<ip6>[0-9a-f]{1,4}(?::[0-9a-f]{0,4}){1,6}:[0-9a-f]{1,4})(?![\w:])",
    re.IGNORECASE,
)


def locate(
    cluster: Cluster,
    namespace: str,
    job: str,
    text: str,
    *,
    attempt: int | None = None,
    processes_per_pod: int | None = None,
) -> pd.DataFrame:
    """A row for each rank and IP address in the text, in the latest failed attempt by default.

    A rank is a process rank. Unless told, each pod is taken to run one process for each GPU.
    """
    if processes_per_pod is not None and processes_per_pod < 1:
        raise InvalidInput("processes_per_pod must be at least 1.")
    attempts = require_attempts(cluster, namespace, job, attempt)
    chosen = next((a for a in reversed(attempts) if a.state == "Failed"), attempts[-1])
    rows: dict[str, Row] = {}
    for match in _MENTION.finditer(text):
        scope = (match["scope"] or "").lower()
        if match["rank"] and not scope.startswith("local"):
            mention = f"{'node ' if scope else ''}rank {int(match['rank'])}"
            each = 1 if scope else processes_per_pod
            rows.setdefault(mention, _by_rank(chosen, int(match["rank"]), each))
        elif address := match["ip"] or match["ip6"]:
            row = _by_address(cluster, chosen, address)
            if match["ip"] or "node" in row:  # Clock times and PCI ids look like IPv6 too.
                rows.setdefault(address, row)
    if not rows:
        raise InvalidInput('The text has no rank or IP address. Paste a line such as "rank 331".')
    return frame(({"mention": m} | row for m, row in rows.items()), "mention pod node how")


def _row(member: Member, how: str) -> Row:
    return {"pod": member.pod.name, "node": member.pod.node_name, "how": how}


def _by_rank(attempt: Attempt, rank: int, each: int | None) -> Row:
    ranked = {member.rank: member for member in attempt.members if member.rank is not None}
    if not ranked:
        return {"how": f"This {attempt.framework} picks its ranks at run time. Use an IP address."}
    each = each or max(member.pod.gpus for member in ranked.values()) or 1
    place, local = divmod(rank, each)
    how = f"Node rank {place}, local rank {local}, at {each} a pod"
    return (
        _row(ranked[place], how) if place in ranked else {"how": f"{how}: that pod was not found"}
    )


def _by_address(cluster: Cluster, attempt: Attempt, address: str) -> Row:
    nodes = cluster.read(NODES)
    for member in attempt.members:
        if member.pod.status.pod_ip == address:
            return _row(member, "The pod's address")
    for member in attempt.members:
        node = nodes.get(member.pod.node_name)
        if node and address in (each.address for each in node.status.addresses):
            return _row(member, "The node's address")
    return {"how": "No pod or node of this attempt has it. It may be on a secondary network."}
