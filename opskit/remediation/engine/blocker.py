"""What a plan has to say, and what the user has agreed to overlook."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from opskit.errors import ActionRefused
from opskit.model.journal import Stored, Waiver


class Code(StrEnum):
    BEING_REMOVED = "being-removed"
    BUDGET = "budget"
    CHANGED = "changed"
    CIRCUIT_BREAKER = "circuit-breaker"
    CONTROL_PLANE = "control-plane"
    DUPLICATE_NODE = "duplicate-node"
    EXCLUDED = "excluded"
    FAILED_BURN_IN = "failed-burn-in"
    FOREIGN_CORDON = "foreign-cordon"
    LIKELY_FAILURE = "likely-failure"
    LOCAL_DATA = "local-data"
    LOCKED = "locked"
    LOCK_NAMESPACE = "lock-namespace"
    MIGRATING = "migrating"
    NOTHING_TO_MOVE = "nothing-to-move"
    NOT_READY = "not-ready"
    OTHER_ACTOR = "other-actor"
    OVERLAPPING_PDBS = "overlapping-pdbs"
    PEER = "peer"
    RBAC = "rbac"
    READ_ONLY = "read-only"
    ROUTE = "route"
    SAME_MACHINE = "same-machine"
    SLURM_JOBS = "slurm-jobs"
    STALE = "stale"
    UNCONFIRMED_DRAIN = "unconfirmed-drain"
    UNMANAGED_PODS = "unmanaged-pods"
    UNREADABLE_JOURNAL = "unreadable-journal"
    UNVERIFIABLE = "unverifiable"
    WAIT_FOR_PDB = "wait-for-pdb"
    WRONG_CLUSTER = "wrong-cluster"
    # Why a plan cannot be started again, or an action taken over.
    USED = "used"
    ALIVE = "alive"
    FINISHED = "finished"


OVERRIDES: dict[str, str] = {
    Code.BUDGET: "Exceed the budget of nodes out of service",
    Code.CIRCUIT_BREAKER: "Act although NVSentinel's circuit breaker is tripped or unreadable",
    Code.FAILED_BURN_IN: "Give a node back to work although it did not pass its burn-in",
    Code.FOREIGN_CORDON: "Lift a cordon that someone else set",
    Code.LIKELY_FAILURE: "Try although it is likely to fail once pods have been evicted",
    Code.LOCAL_DATA: "Evict pods whose emptyDir data will be lost",
    Code.OTHER_ACTOR: "Act although another controller is working on the node",
    Code.SAME_MACHINE: "Act although another Node of this machine is Ready and not drained",
    Code.SLURM_JOBS: "Evict a Slurm node that is running jobs",
    Code.UNCONFIRMED_DRAIN: "Go on although the kubelet cannot confirm that pods have stopped",
    Code.UNMANAGED_PODS: "Evict pods that nothing will recreate",
    Code.UNREADABLE_JOURNAL: "Act although an open action, on some node, cannot be read",
    Code.WAIT_FOR_PDB: "Start anyway, and wait for the PodDisruptionBudget until the deadline",
}


@dataclass(frozen=True, slots=True)
class Blocker:
    """A reason why a plan cannot run.

    Attributes:
        code: Its sort, such as "local-data". Some codes can be given as `overrides`.
        message: The cause and the next step.
        subject: What it is about, such as one pod. An override lifts only the subjects that the
            plan showed. With no subject it is about the whole action.
    """

    code: str
    message: str
    subject: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "code", str(self.code))  # So that a notebook shows it plainly.

    @property
    def overridable(self) -> bool:
        """Whether naming `code` in a plan's `overrides` lifts it."""
        return self.code in OVERRIDES

    @property
    def override(self) -> str:
        """What overriding it would mean, in words. Empty if that cannot be done."""
        return OVERRIDES[self.code] if self.overridable else ""

    def __str__(self) -> str:
        return self.message + (f" (override: {self.code})" if self.overridable else "")


class FinalBlocker(Blocker):
    """One that no override lifts here, though its code has one elsewhere."""

    @property
    def overridable(self) -> bool:
        return False


@dataclass(frozen=True, slots=True)
class Note:
    """Something that a plan shows, and that stops nothing.

    Attributes:
        text: A sentence or two.
    """

    text: str


@dataclass(frozen=True)
class Consent:
    """An override lifts only what the user saw, and not a later objection of the same sort."""

    codes: tuple[str, ...]
    waivers: tuple[Waiver, ...]
    wordings: tuple[str, ...] = ()
    """The first release stored these instead. Each word of a subject appears in its message."""

    @classmethod
    def given(cls, codes: tuple[str, ...], shown: Iterable[Blocker]) -> Self:
        lifted = (Waiver(b.code, b.subject) for b in shown if b.code in codes and b.subject)
        return cls(codes, tuple(dict.fromkeys(lifted)))

    @classmethod
    def stored_in(cls, record: Stored) -> Self:
        if record.details.waivers is None:
            return cls(record.options.overrides, (), record.options.waived)
        return cls(record.options.overrides, record.details.waivers)

    def lifts(self, blocker: Blocker) -> bool:
        if blocker.code not in self.codes:
            return False
        if not blocker.subject or Waiver(blocker.code, blocker.subject) in self.waivers:
            return True
        words = set(blocker.subject.split())
        return any(words <= {w.strip("().,:") for w in each.split()} for each in self.wordings)

    def not_waived(self, remarks: Iterable[object]) -> list[Blocker]:
        return [each for each in remarks if isinstance(each, Blocker) and not self.lifts(each)]


def refuse(what: str, blockers: Iterable[Blocker]) -> None:
    """Raise if there is any blocker."""
    if found := list(blockers):
        reasons = "\n".join(f"- {blocker}" for blocker in found)
        raise ActionRefused(f"Will not {what}:\n{reasons}", (blocker.code for blocker in found))
