"""What an Xid means for a verdict."""

from opskit.detection.gpu_faults import GpuFault, XidRole, role_of
from opskit.evidence.observations import UNNAMED_GPU, Meaning

# From the weightiest down, for a message that has several.
_MEANINGS = {
    XidRole.HARDWARE: Meaning.FAULT,
    XidRole.APPLICATION: Meaning.WORKLOAD,
    XidRole.DOUBTFUL: Meaning.AMBIGUOUS,
    XidRole.HARMLESS: Meaning.NOTE,
}


def xid_meaning(fault: GpuFault) -> Meaning:
    roles = {role_of(xid) for xid in fault.xids}
    return next((meaning for role, meaning in _MEANINGS.items() if role in roles), Meaning.NOTE)


def gpu_of(fault: GpuFault) -> str:
    return next(iter((*fault.uuids, *fault.pci_ids)), UNNAMED_GPU if fault.xids else "")
