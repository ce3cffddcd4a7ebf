"""What an Xid means for a verdict."""

import re

from opskit.detection.gpu_faults import GpuFault, XidRole, role_of
from opskit.evidence.observations import UNNAMED_GPU, Meaning

# From the weightiest down, for a message that has several.
_MEANINGS = {
    XidRole.HARDWARE: Meaning.FAULT,
    XidRole.APPLICATION: Meaning.WORKLOAD,
    XidRole.DOUBTFUL: Meaning.AMBIGUOUS,
    XidRole.HARMLESS: Meaning.NOTE,
}
_NVLINK = range(144, 151)
"""Each of these says in its own text whether it is fatal."""
_NOT_FATAL = re.compile(r"(?i)non-?fatal")
_FATAL = re.compile(r"(?i)(?<!non-)\bfatal\b")


def xid_meaning(fault: GpuFault, line: str) -> Meaning:
    excused = _NVLINK if _NOT_FATAL.search(line) and not _FATAL.search(line) else ()
    roles = {role_of(xid) for xid in fault.xids if xid not in excused}
    return next((meaning for role, meaning in _MEANINGS.items() if role in roles), Meaning.NOTE)


def gpu_of(fault: GpuFault) -> str:
    return next(iter((*fault.uuids, *fault.pci_ids)), UNNAMED_GPU if fault.xids else "")
