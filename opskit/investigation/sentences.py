"""Observations as sentences. These are made last, and nothing is decided by them."""

from opskit.evidence.observations import Observation
from opskit.support.text import duration_text


def who(seen: Observation) -> str:
    if seen.pod and seen.rank is not None:
        return f"{seen.pod} (rank {seen.rank})"
    return seen.pod or seen.node or ("" if seen.rank is None else f"Rank {seen.rank}")


def is_hearsay(seen: Observation) -> bool:
    """Whether its quote is from the log of a pod other than the one that it is about."""
    return bool(seen.witness) and seen.witness != seen.pod


def quoted_from(seen: Observation) -> str:
    if not is_hearsay(seen):
        return who(seen) or "the job"
    return f"{seen.witness}, about {who(seen)}" if who(seen) else seen.witness


def sentence(seen: Observation) -> str:
    if seen.ending:
        return f"{seen.pod} {seen.text}.".lstrip()
    return f"{who(seen)}: {seen.text}." if who(seen) else f"{seen.text}."


def relative(offset: float) -> str:
    side = "before" if offset < 0 else "after"
    return (
        f"{duration_text(offset)} {side} the first failure"
        if round(offset)
        else "with the first failure"
    )
