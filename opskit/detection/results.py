"""What detectors have found, and the table of it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple, Self

from opskit.detection.detector import (
    Evidence,
    MatchedEvidence,
)
from opskit.detection.gpu_faults import GpuFault, read_fault
from opskit.errors import OpskitError
from opskit.model.gaps import Gap, gap_from
from opskit.support.frames import Row, frame

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = "node detector outcome reason message since action xid gpu_uuid pci_id raw"


class Statement(NamedTuple):
    text: str
    since: datetime | None
    raw: str
    """In the cluster's own words."""


@dataclass(frozen=True)
class Finding:
    node: str
    detector: str
    outcome: str
    reason: str
    message: str
    action: str = ""
    evidence: tuple[Evidence, ...] = ()

    @property
    def since(self) -> datetime | None:
        return min((e.since for e in self.evidence if e.since), default=None)

    @property
    def faults(self) -> list[GpuFault]:
        return [read_fault(evidence.text) for evidence in self.evidence]

    @property
    def gpus(self) -> tuple[str, ...]:
        """The GPUs at fault, by UUID where the message gives one."""
        return tuple(dict.fromkeys(g for f in self.faults for g in f.uuids or f.pci_ids))

    @property
    def statements(self) -> list[Statement]:
        """Each condition or taint in a few words, or else the finding as a whole."""
        worded = [
            Statement(fault.summary or f"{self.message} ({each.label})", each.since, each.text)
            for each, fault in zip(self.evidence, self.faults, strict=True)
            if isinstance(each, MatchedEvidence)
        ]
        text = self.message or self.reason or self.detector
        return worded or [Statement(text, self.since, " ".join(e.text for e in self.evidence))]

    def row(self) -> Row:
        faults = self.faults
        return {
            "node": self.node,
            "detector": self.detector,
            "outcome": self.outcome,
            "reason": self.reason,
            "message": self.message,
            "since": self.since,
            "action": self.action,
            "xid": next((xid for fault in faults for xid in fault.xids), None),
            "gpu_uuid": ",".join(dict.fromkeys(u for fault in faults for u in fault.uuids)),
            "pci_id": ",".join(dict.fromkeys(p for fault in faults for p in fault.pci_ids)),
            "raw": "\n".join(evidence.text for evidence in self.evidence),
        }


class _Names(tuple[str, ...]):
    """pandas copies a table's attrs in depth at every step, which is slow for a fleet's names."""

    __slots__ = ()

    def __deepcopy__(self, memo: object) -> Self:
        return self


@dataclass
class Findings:
    found: list[Finding] = field(default_factory=list)
    unchecked: dict[str, str] = field(default_factory=dict)
    """By check, why a recording could not answer it."""
    gaps: list[Gap] = field(default_factory=list)
    monitored: dict[str, bool] = field(default_factory=dict)
    """For each node that has GPUs."""

    @property
    def not_monitored(self) -> list[str]:
        return sorted(name for name, is_so in self.monitored.items() if not is_so)

    def fail(self, check: str, error: OpskitError, source: str = "") -> None:
        self.found.append(Finding("*", check, "error", type(error).__name__, str(error)))
        self.gaps.append(gap_from(source or check, error))

    def by_node(self) -> dict[str, list[Finding]]:
        grouped: dict[str, list[Finding]] = {}
        for finding in self.found:
            grouped.setdefault(finding.node, []).append(finding)
        return grouped

    def table(self) -> "pd.DataFrame":
        table = frame((f.row() for f in self.found), _COLUMNS, integers="xid", times="since")
        table.attrs["unchecked"] = self.unchecked
        table.attrs["not_monitored"] = _Names(self.not_monitored)
        table.attrs["gaps"] = tuple(dict.fromkeys(self.gaps))
        return table
