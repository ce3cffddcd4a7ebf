"""A reason not to start."""

from collections.abc import Iterable
from dataclasses import dataclass

from opskit.errors import ActionRefused

OVERRIDES = {
    "budget": "Exceed the disruption budget",
    "circuit-breaker": "Act although NVSentinel's circuit breaker is tripped or unreadable",
    "foreign-cordon": "Lift a cordon that someone else set",
    "local-data": "Evict pods whose emptyDir data will be lost",
    "other-actor": "Act although another controller is working on the node",
    "slurm-jobs": "Evict a Slurm node that is running jobs",
    "unconfirmed-drain": "Go on although the kubelet cannot confirm that pods have stopped",
    "unmanaged-pods": "Evict pods that nothing will recreate",
    "wait-for-pdb": "Start anyway, and wait for the PodDisruptionBudget until the drain deadline",
}


@dataclass(frozen=True, slots=True)
class Blocker:
    code: str
    message: str

    @property
    def overridable(self) -> bool:
        """Whether naming `code` in a plan's `overrides` lifts it."""
        return self.code in OVERRIDES

    def __str__(self) -> str:
        return self.message + (f" (override: {self.code})" if self.overridable else "")


def refuse(what: str, blockers: Iterable[Blocker]) -> None:
    """Raise if there is any blocker."""
    if found := list(blockers):
        reasons = "\n".join(f"- {blocker}" for blocker in found)
        raise ActionRefused(f"Will not {what}:\n{reasons}", (blocker.code for blocker in found))
