"""One reason for Karpenter to leave a machine as it is."""

from enum import StrEnum
from typing import NamedTuple


class BlockedBy(StrEnum):
    """The values are what the audit's column `blocked_by` shows."""

    BUDGET = "budget"
    DO_NOT_DISRUPT = "do-not-disrupt"
    PDB = "PDB"
    POOL = "pool"
    LIMITS = "limits"
    START_UP = "start-up"
    VOLUMES = "volumes"
    KARPENTER = "Karpenter"


class DisruptionBlocker(NamedTuple):
    """Unless it `is_certain`, Karpenter may find a way round it, such as another pool."""

    by: BlockedBy
    detail: str
    is_certain: bool = True
