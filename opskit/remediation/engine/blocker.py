"""A reason not to start."""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from opskit.errors import ActionRefused
from opskit.model.journal import Options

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

# Their wording changes from one moment to the next, so these are lifted by name alone.
_BY_NAME = ("budget", "circuit-breaker", "unconfirmed-drain", "wait-for-pdb")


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


def standing(objections: Iterable[Blocker], options: Options) -> list[Blocker]:
    """An override lifts only what the user saw, and not a later objection of the same kind."""
    return [
        each
        for each in objections
        if each.code not in options.overrides
        or not (each.code in _BY_NAME or each.message in options.waived)
    ]


def waiving(options: Options, shown: Iterable[Blocker]) -> Options:
    lifted = (each.message for each in shown if each.code in options.overrides)
    return replace(options, waived=tuple(dict.fromkeys(lifted)))


def refuse(what: str, blockers: Iterable[Blocker]) -> None:
    """Raise if there is any blocker."""
    if found := list(blockers):
        reasons = "\n".join(f"- {blocker}" for blocker in found)
        raise ActionRefused(f"Will not {what}:\n{reasons}", (blocker.code for blocker in found))
