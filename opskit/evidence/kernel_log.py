"""A node's kernel log, as dmesg, journalctl or nvidia-bug-report prints it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from opskit.detection.gpu_faults import read_fault
from opskit.evidence.observations import Meaning, Observation, Window
from opskit.evidence.signatures import Hit, Signatures
from opskit.evidence.xids import xid_meaning
from opskit.model.gaps import Cause, Gap

_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?")
_CLOCK = re.compile(r"([A-Z][a-z]{2}) +(\d{1,2}) (\d\d):(\d\d):(\d\d)(?:\.\d+)?(?: (\d{4}))?")
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()  # noqa: SIM905
_HOST = re.compile(rb"(?m)^(?:[^\n]{15,60}? (\S+) kernel: |uname: +Linux (\S+) )")
_WIDEST_ZONE = timedelta(hours=14)
_MARGIN = timedelta(minutes=35)
_USE_ISO = "Save it with `journalctl -k -o short-iso` or `dmesg --time-format iso`."


def hosts_in(text: bytes) -> set[str]:
    """The host names that the log gives for itself."""
    found = _HOST.findall(text[: 2**18]) + _HOST.findall(text[-(2**16) :])
    return {(journal or uname).decode(errors="replace") for journal, uname in found}


def read_kernel_log(
    name: str, node: str, text: bytes, signatures: Signatures, window: Window
) -> Iterator[Observation | Gap]:
    """Each error once a minute within the attempt, and the last of each kind outside it."""
    kept: dict[object, Observation] = {}
    unzoned = undated = False
    for hit in signatures.search(text):
        time = _time_of(hit.line, window.end)
        if time and time.tzinfo is None:
            unzoned, time = True, time.replace(tzinfo=UTC)
            if not _within(time, window, _MARGIN) and _within(time, window, _WIDEST_ZONE):
                time = None  # In the node's own zone, it may well have been during the attempt.
        elif time is None:
            undated = True
        seen = replace(_observed(name, hit), time=time, node=node)
        if time and _within(time, window, _MARGIN):
            kept.setdefault((seen.text, seen.gpu, time.replace(second=0, microsecond=0)), seen)
        else:
            kept[seen.text, seen.gpu, time is None] = seen
    yield from kept.values()
    if undated:
        detail = f"{name} counts its times from boot, so its errors have no date. {_USE_ISO}"
        yield Gap(name, Cause.PARTIAL, detail)
    elif unzoned:
        yield Gap(name, Cause.PARTIAL, f"{name} has no time zone, and was read as UTC. {_USE_ISO}")


def _observed(source: str, hit: Hit) -> Observation:
    signature, fields = hit.match
    seen = replace(signature.observed(source, hit.line), gpu=fields.get("gpu", ""))
    if "xid" not in fields:
        return seen
    fault = read_fault(f"Xid {fields['xid']}")
    meaning = Meaning.NOTE if "nonfatal" in fields else xid_meaning(fault)
    action = fault.repair if meaning is Meaning.FAULT and fault.repair != "none" else ""
    return replace(
        seen, code=f"xid-{fields['xid']}", meaning=meaning, text=fault.summary, action=action
    )


def _within(time: datetime, window: Window, margin: timedelta) -> bool:
    return (window.start is None or time >= window.start - margin) and time <= window.end + margin


def _time_of(line: str, near: datetime) -> datetime | None:
    """Without a zone, if the line has none."""
    head = line[:96]
    try:
        if iso := _ISO.search(head):
            return datetime.fromisoformat(iso[0])
        if (clock := _CLOCK.search(head)) is None:
            return None
        month, rest = _MONTHS.index(clock[1]) + 1, map(int, clock.groups()[1:5])
        # journalctl leaves out the year. A December line that is read in January is last year's.
        year = int(clock[6]) if clock[6] else near.year - (month > near.month + 1)
        day, hour, minute, second = rest
        return datetime(year, month, day, hour, minute, second)  # noqa: DTZ001
    except ValueError:
        return None
