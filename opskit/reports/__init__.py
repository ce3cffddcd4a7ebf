"""What is handed on: the handover at the end of a shift, and a machine's RMA packet."""

from opskit.reports.shift import Handover, handover
from opskit.reports.vendor import RmaPacket, rma

__all__ = ["Handover", "RmaPacket", "handover", "rma"]
