"""How far a claim has come on its way to being a working node, and what it waits for."""

from collections.abc import Iterator
from datetime import datetime

from opskit.model.base import is_true
from opskit.model.claims import NodeClaim

# Karpenter's own limits for the first two. It has none for the third.
PATIENCE = {"Launched": 300, "Registered": 900, "Initialized": 900}


def reached(claim: NodeClaim) -> list[str]:
    return [stage for stage in PATIENCE if is_true(claim.status.conditions, stage)]


def durations(claim: NodeClaim, now: datetime) -> Iterator[tuple[str, float, bool]]:
    """Each stage up to the first unfinished one, with its seconds and whether it finished."""
    since = claim.metadata.creation_timestamp or now
    for stage in PATIENCE:
        condition = claim.condition(stage)
        finished = condition is not None and condition.status == "True"
        end = (condition.last_transition_time or since) if condition and finished else now
        yield stage, max((end - since).total_seconds(), 0), finished
        if not finished:
            return
        since = end
