"""XIDs, GPU ids and the advised repair, read out of the vendors' messages."""

import functools
import re
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from opskit.detection.monitors import EKS_CONDITION
from opskit.model.gpus import GPU_UUID
from opskit.support.packaged import packaged

REPAIRS = ("none", "gpu-reset", "reboot", "inspect", "terminate")
"""From the mildest up."""
_STATED = {
    "NONE": "none",
    "COMPONENT_RESET": "gpu-reset",
    "RESTART_VM": "reboot",
    "RESTART_BM": "reboot",
    "REPLACE_VM": "terminate",
}
_XID_154 = {"GPU Reset Required": "gpu-reset", "Drain and Reset": "gpu-reset", "Reboot": "reboot"}
# Free text may hold semicolons, so an entry ends at its action marker and nowhere else.
_ENTRY_END = re.compile(r"Recommended ?Action[=:] ?(\w+);?")
_XID = re.compile(
    r"(?i:xid)(?: \(PCI:[^)]*\))?(?i: ?errors?| ?codes?)?[ :=_-]{0,3}(\d{1,3})(?!\d)"
    r'|ErrorCode:(\d{1,3})(?!\d)|[{,]\s*"(\d{1,3})"\s*:|(?<!\w)\[(\d{1,3})\]'
)
_PCI = re.compile(r"\b([0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2})(\.[0-9a-f])?\b", re.IGNORECASE)
# The EKS agent appends each fatal message to one condition, and keeps only the last reason.
_EKS = re.compile(rf"{EKS_CONDITION}=False (\w*):? ?(.*)", re.DOTALL)
_NO_FAULT = re.compile(
    r"^(DCGMError|\w+Warning):|(?i:host ?engine|(initiali[sz]e|connect|reach)\w* (to )?dcgm)"
)
_ENTITY = re.compile(r"\b(?:GPU_UUID|GPU|PCI):\S+")


@dataclass(frozen=True)
class GpuFault:
    xids: tuple[int, ...]
    uuids: tuple[str, ...]
    pci_ids: tuple[str, ...]
    repair: str
    """Empty when the text advises nothing."""
    hardware: bool

    @property
    def summary(self) -> str:
        names = ((xid, _entry(xid).name) for xid in self.xids)
        return ", ".join(f"XID {xid} ({name})" if name else f"XID {xid}" for xid, name in names)


class XidRole(StrEnum):
    """What an XID says about a job that failed."""

    HARDWARE = "hardware"
    APPLICATION = "application"
    DOUBTFUL = "doubtful"
    HARMLESS = "harmless"


class _Entry(NamedTuple):
    name: str
    repair: str
    role: str = ""


_ROLE_BY_REPAIR = {"application": XidRole.APPLICATION, "none": XidRole.HARMLESS}


@functools.cache
def _catalogue() -> dict[int, _Entry]:
    listed = packaged(Path(__file__).with_name("xids.yaml"))
    unnamed = dict.fromkeys(listed["no_repair"], _Entry("", "none", XidRole.DOUBTFUL))
    return unnamed | {xid: _Entry(*fields) for xid, fields in listed["named"].items()}


def _entry(xid: int) -> _Entry:
    return _catalogue().get(xid, _Entry("", "inspect", XidRole.DOUBTFUL))


def role_of(xid: int) -> XidRole:
    entry = _entry(xid)
    return XidRole(entry.role or _ROLE_BY_REPAIR.get(entry.repair, XidRole.HARDWARE))


@functools.lru_cache(maxsize=4096)
def read_fault(text: str) -> GpuFault:
    eks = _EKS.fullmatch(text)
    entries = _eks_entries(eks[1], eks[2]) if eks else _entries(text)
    # An NVSwitch's SXIDs are not XIDs, though they are numbers too.
    numbered = not re.search("SX[Ii][Dd]", text) and bool(re.search("(?i)xid|ErrorCode:", text))
    judged = [(entry, *_read_entry(entry, stated, numbered)) for entry, stated in entries]
    broken = [item for item in judged if item[3]] or judged
    about = " ".join(" ".join(_ENTITY.findall(entry)) or entry for entry, *_ in broken)
    repair = max((r for _, _, r, _ in broken if r), key=REPAIRS.index, default="")
    if eks and repair == "gpu-reset":
        repair = "reboot"  # That agent clears its condition only when it restarts.
    return GpuFault(
        xids=tuple(dict.fromkeys(xid for _, xids, _, _ in broken for xid in xids)),
        uuids=tuple(dict.fromkeys(GPU_UUID.findall(about))),
        # The kernel log leaves out the function, which for a GPU is always 0.
        pci_ids=tuple(dict.fromkeys(f"{a}{b or '.0'}".lower() for a, b in _PCI.findall(about))),
        repair=repair,
        hardware=any(hardware for *_, hardware in judged),
    )


def _entries(text: str) -> list[tuple[str, str]]:
    """Each entry of a message, with the action that it states."""
    pieces = _ENTRY_END.split(text)
    entries = list(zip(pieces[::2], [*pieces[1::2], ""], strict=True))
    if len(entries) > 1 and not _codes(entries[-1][0]):
        entries.pop()
    return entries


def _eks_entries(reason: str, message: str) -> list[tuple[str, str]]:
    *earlier, last = message.split("; ")
    entries = (*earlier, f"{reason}: {last}")
    return [(entry, "") for entry in entries if _codes(entry) or not _NO_FAULT.search(entry)]


def gpus_by_pci_id(text: str) -> dict[str, str]:
    """The UUID of each GPU that an entry names in both ways."""
    faults = (read_fault(entry) for entry, _ in _entries(text))
    return {f.pci_ids[0]: f.uuids[0] for f in faults if len(f.pci_ids) == len(f.uuids) == 1}


def _codes(text: str) -> list[int]:
    return [int("".join(groups)) for groups in _XID.findall(text)]


def _read_entry(entry: str, stated: str, numbered: bool) -> tuple[list[int], str, bool]:
    """One entry's XIDs, its repair, and whether it is a hardware failure."""
    xids = _codes(entry) if numbered else []
    listed = [_entry(xid).repair for xid in xids]
    # A monitor that asks for a repair may know more, such as that the XID recurs on one GPU.
    if listed and set(listed) == {"application"} and stated in ("", "NONE"):
        return xids, "none", False
    if 154 in xids:
        asked = [repair for words, repair in _XID_154.items() if words in entry]
        listed = asked or (["none"] if "(None)" in entry.rpartition(" to ")[2] else listed)
    usual = max((r for r in listed if r in REPAIRS), key=REPAIRS.index, default="")
    repair = _STATED.get(stated, "inspect") if stated else usual
    return xids, repair, not (usual == "none" and repair == "none")
