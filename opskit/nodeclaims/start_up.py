"""How far a claim has come on its way to being a working node, and what it waits for."""

from collections.abc import Iterator
from datetime import datetime

from opskit.model.base import is_true
from opskit.model.claims import NodeClaim, is_v1
from opskit.model.node import Node
from opskit.model.quantity import quantity
from opskit.support.text import duration_text, name_list

# Karpenter's own limits for the first two. It has none for the third.
_PATIENCE = {"Launched": 300, "Registered": 900, "Initialized": 900}


def stage_of(claim: NodeClaim) -> str:
    reached = [stage for stage in _PATIENCE if is_true(claim.status.conditions, stage)]
    return reached[-1] if reached else "Created"


def durations(claim: NodeClaim, now: datetime) -> Iterator[tuple[str, float, bool]]:
    """Each stage up to the first unfinished one, with its seconds and whether it finished."""
    since = claim.metadata.creation_timestamp or now
    for stage in _PATIENCE:
        condition = claim.condition(stage)
        finished = condition is not None and condition.status == "True"
        end = (condition.last_transition_time or since) if condition and finished else now
        yield stage, max((end - since).total_seconds(), 0), finished
        if not finished:
            return
        since = end


def why_stuck(claim: NodeClaim, node: Node | None, now: datetime) -> str:
    """Empty if it has started, or is still in good time."""
    *_, (stage, seconds, finished) = durations(claim, now)
    condition = claim.condition(stage)
    # Before v1, False was also how a launched claim said "not yet".
    can_fail = is_v1(claim) or stage == "Launched"
    has_failed = can_fail and condition is not None and condition.status == "False"
    if finished or not (has_failed or seconds > _PATIENCE[stage]):
        return ""
    parts = [f"Not {stage} for over {duration_text(min(seconds, _PATIENCE[stage]))}."]
    if condition and (condition.reason or condition.message):
        parts.append(f"{condition.reason}: {condition.message}".strip(":. ") + ".")
    if node and stage == "Initialized":
        parts += _awaited(claim, node, condition.message if condition else "")
    return " ".join(parts)


def _awaited(claim: NodeClaim, node: Node, said: str) -> Iterator[str]:
    """What its message leaves out. Karpenter names only the first thing that it waits for."""
    taints = [taint.key for taint in claim.spec.startup_taints if node.tainted(taint.key)]
    if unsaid := [key for key in taints if key not in said]:
        yield f"Its Node still has the startup taint {name_list(unsaid)}."
    offered = node.status.allocatable
    requested = (name for name, amount in claim.spec.resources.requests.items() if quantity(amount))
    absent = [name for name in requested if not quantity(offered.get(name, "0"))]
    if unsaid := [name for name in absent if name not in said]:
        yield f"Its Node offers no {name_list(unsaid)}, which the claim requests."
