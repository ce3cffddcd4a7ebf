"""The series that opskit reads from dcgm-exporter, node_exporter and kube-state-metrics."""

from enum import Enum, StrEnum, auto
from typing import NamedTuple


class Exporter(StrEnum):
    DCGM = "dcgm-exporter"
    NODE = "node_exporter"
    KUBE_STATE = "kube-state-metrics"


class Signal(StrEnum):
    """Snapshots store these values."""

    UTILISATION = "utilisation"
    TENSOR = "tensor"
    POWER = "power"
    CLOCK = "clock"
    TEMPERATURE = "temperature"

    XID = "xid"
    DOUBLE_BIT = "double-bit"
    SINGLE_BIT = "single-bit"
    UNCORRECTABLE_ROWS = "uncorrectable-rows"
    CORRECTABLE_ROWS = "correctable-rows"
    REMAP_FAILURE = "remap-failure"
    NVLINK_RECOVERY = "nvlink-recovery"
    NVLINK_CRC = "nvlink-crc"
    NVLINK_REPLAY = "nvlink-replay"
    PCIE_REPLAY = "pcie-replay"
    THERMAL = "thermal"
    CLOCK_EVENTS = "clock-events"

    LINK_DOWNED = "link-downed"
    LINK_STATE = "link-state"
    LINK_RECOVERY = "link-recovery"
    SYMBOL_ERRORS = "symbol-errors"
    HOST_MEMORY = "host-memory"
    OOM_KILLS = "oom-kills"
    BOOT = "boot"
    READY = "ready"

    HOLDER = "holder"
    """Only its labels matter: they name the pod that has the GPU."""
    WATCHED = "watched"
    """dcgm-exporter reports on the node."""


class Grade(Enum):
    """How bad it is when a signal rises."""

    FAULT = auto()
    LINK = auto()
    """One of the node's ports went down, which may be the network's doing."""
    DOUBT = auto()
    WARNING = auto()
    ROUTINE = auto()
    """Healthy machines show it too, so it only ever adds to another finding."""


class Source(NamedTuple):
    exporter: Exporter
    names: tuple[str, ...]
    """A store may have any of them."""
    most: float = float("inf")
    """A larger value is one of DCGM's marks for "blank"."""


class Rise(NamedTuple):
    says: str
    grade: Grade
    repair: str = ""


def _dcgm(*fields: str, most: float = float("inf")) -> Source:
    return Source(Exporter.DCGM, tuple(f"DCGM_FI_DEV_{field}" for field in fields), most)


def _node(name: str) -> Source:
    return Source(Exporter.NODE, (f"node_{name}",))


_ON_EVERY_GPU = _dcgm("GPU_UTIL", "XID_ERRORS", "ROW_REMAP_FAILURE", "POWER_USAGE")

SOURCES = {
    Signal.UTILISATION: _dcgm("GPU_UTIL", most=100),
    Signal.TENSOR: Source(Exporter.DCGM, ("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE",), most=1),
    Signal.POWER: _dcgm("POWER_USAGE", most=10_000),
    Signal.CLOCK: _dcgm("SM_CLOCK", most=10_000),
    Signal.TEMPERATURE: _dcgm("GPU_TEMP", most=200),
    Signal.XID: _dcgm("XID_ERRORS", most=999),
    Signal.DOUBLE_BIT: _dcgm("ECC_DBE_AGG_TOTAL", "ECC_DBE_VOL_TOTAL", "RETIRED_DBE"),
    Signal.SINGLE_BIT: _dcgm("ECC_SBE_AGG_TOTAL", "ECC_SBE_VOL_TOTAL"),
    Signal.UNCORRECTABLE_ROWS: _dcgm("UNCORRECTABLE_REMAPPED_ROWS"),
    Signal.CORRECTABLE_ROWS: _dcgm("CORRECTABLE_REMAPPED_ROWS"),
    Signal.REMAP_FAILURE: _dcgm("ROW_REMAP_FAILURE", most=1),
    Signal.NVLINK_RECOVERY: _dcgm("NVLINK_RECOVERY_ERROR_COUNT_TOTAL"),
    Signal.NVLINK_CRC: _dcgm(
        "NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL", "NVLINK_CRC_DATA_ERROR_COUNT_TOTAL"
    ),
    Signal.NVLINK_REPLAY: _dcgm("NVLINK_REPLAY_ERROR_COUNT_TOTAL"),
    Signal.PCIE_REPLAY: _dcgm("PCIE_REPLAY_COUNTER"),
    Signal.THERMAL: _dcgm("THERMAL_VIOLATION"),
    Signal.CLOCK_EVENTS: _dcgm("CLOCKS_EVENT_REASONS", "CLOCK_THROTTLE_REASONS", most=0xFFFF),
    Signal.LINK_DOWNED: _node("infiniband_link_downed_total"),
    Signal.LINK_STATE: _node("infiniband_state_id"),
    Signal.LINK_RECOVERY: _node("infiniband_link_error_recovery_total"),
    Signal.SYMBOL_ERRORS: _node("infiniband_symbol_error_total"),
    Signal.HOST_MEMORY: _node("edac_uncorrectable_errors_total"),
    Signal.OOM_KILLS: _node("vmstat_oom_kill"),
    Signal.BOOT: _node("boot_time_seconds"),
    Signal.READY: Source(Exporter.KUBE_STATE, ("kube_node_status_condition",)),
    Signal.HOLDER: _ON_EVERY_GPU,
    Signal.WATCHED: _ON_EVERY_GPU,
}

RISES = {
    Signal.DOUBLE_BIT: Rise("A double-bit ECC error", Grade.FAULT, "gpu-reset"),
    Signal.UNCORRECTABLE_ROWS: Rise(
        "A row was remapped for an uncorrectable error", Grade.FAULT, "gpu-reset"
    ),
    Signal.REMAP_FAILURE: Rise("Row remapping failed", Grade.FAULT, "inspect"),
    Signal.HOST_MEMORY: Rise("An uncorrectable error in host memory", Grade.FAULT, "inspect"),
    Signal.LINK_DOWNED: Rise("An InfiniBand link went down", Grade.LINK, "inspect"),
    # The other end of the link may be at fault, and jobs survive a link that retrains.
    Signal.NVLINK_RECOVERY: Rise("An NVLink had to recover", Grade.DOUBT),
    Signal.THERMAL: Rise("Throttled for heat", Grade.WARNING),
    Signal.LINK_RECOVERY: Rise("An InfiniBand link had to recover", Grade.WARNING),
    Signal.NVLINK_CRC: Rise("NVLink CRC errors", Grade.WARNING),
    Signal.NVLINK_REPLAY: Rise("NVLink replays", Grade.ROUTINE),
    Signal.PCIE_REPLAY: Rise("PCIe replays", Grade.ROUTINE),
    Signal.SYMBOL_ERRORS: Rise("InfiniBand symbol errors", Grade.ROUTINE),
    Signal.SINGLE_BIT: Rise("Corrected ECC errors", Grade.ROUTINE),
    Signal.CORRECTABLE_ROWS: Rise("A row was remapped for corrected errors", Grade.ROUTINE),
    Signal.OOM_KILLS: Rise("The kernel killed a process for memory", Grade.ROUTINE),
}
"""The counters. Only a rise is news, since many of them last for the life of the device."""

ACTIVITY = (Signal.UTILISATION, Signal.TENSOR, Signal.POWER, Signal.CLOCK, Signal.TEMPERATURE)
STATES = (Signal.XID, Signal.CLOCK_EVENTS, Signal.LINK_STATE, Signal.BOOT, Signal.READY)

_BLANKS = (0x7FFFFFF0, 2**47)
_BLANK_64 = 9.2e18


def is_blank(signal: Signal, value: float) -> bool:
    """DCGM's marks for a missing value lie at the top of each of its types."""
    source = SOURCES[signal]
    if not 0 <= value <= source.most:  # NaN too.
        return True
    is_a_mark = value >= _BLANK_64 or any(0 <= value - mark < 16 for mark in _BLANKS)
    return is_a_mark and source.exporter is Exporter.DCGM
