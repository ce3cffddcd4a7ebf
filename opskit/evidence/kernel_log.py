"""A node's kernel log, as dmesg, journalctl or nvidia-bug-report prints it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from opskit.detection.gpu_faults import read_fault
from opskit.evidence.log_times import WIDEST_ZONE
from opskit.evidence.observations import Meaning, Observation, Window
from opskit.evidence.signatures import Hit, Signatures
from opskit.evidence.xids import xid_meaning
from opskit.model.gaps import Cause, Gap

_ISO = re.compile(r"20\d\d-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?")
_CLOCK = re.compile(r"([A-Z][a-z]{2}) +(\d{1,2}) (\d\d):(\d\d):(\d\d)(?:\.\d+)?(?: (20\d\d))?")
_UPTIME = re.compile(r"\[ *(\d{1,9}\.\d+)\]")
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()  # noqa: SIM905
_HOST = re.compile(
    # journalctl and syslog put it after the time, and pdsh and clush before.
    r".{0,80}?(?:\d\d:\d\d:\d\d\S*(?: UTC)?|\.\d{6}\]) (?!UTC )(\S+) kernel: "
    r"|(?!kernel|NVRM|Date)([\w.-]+): (?=\[ *\d|\[?[A-Z][a-z]{2} [A-Z\d ]|\d{4}-|kern\b|NVRM: )"
)
_UNAME = re.compile(r"(?m)^uname: +Linux (\S+) ")
_MARGIN = timedelta(minutes=35)
EARLIER_BOOT = "For the boot before, use `journalctl -k -b -1 -o short-iso`."
_USE_ISO = "Save it with `journalctl -k -o short-iso` or `dmesg --time-format iso`."


@dataclass
class HostLog:
    """One machine's lines of a file."""

    hits: list[Hit]
    uptime: float = 0
    """Of its last line, in seconds."""
    first_line: str = ""


def by_host(text: bytes, signatures: Signatures) -> dict[str, HostLog]:
    """With "" for the lines that nothing in the file ties to a host."""
    head = text[: 2**18].decode(errors="replace")
    tail = text[-(2**16) :].decode(errors="replace")
    hits = list(signatures.search(text))
    lines = (*head.splitlines(), *(hit.line for hit in hits), *tail.splitlines())
    hosts = [host for host in dict.fromkeys(map(_host_of, lines)) if host]
    owners = _UNAME.findall(head) or hosts
    owner = owners[0] if len(owners) == 1 else ""
    logs = {host: HostLog([]) for host in filter(None, (owner, *hosts))} or {"": HostLog([])}
    for hit in hits:
        logs.setdefault(_host_of(hit.line) or owner, HostLog([])).hits.append(hit)
    for line in reversed(head.splitlines()):
        if (log := logs.get(_host_of(line) or owner)) and (_ISO.match(line) or " kernel: " in line):
            log.first_line = line
    for line in tail.splitlines():
        if (log := logs.get(_host_of(line) or owner)) and (uptime := _uptime_of(line)):
            log.uptime = uptime
    return logs


def is_only_a_message(text: bytes) -> bool:
    """As when dmesg was not permitted, and its complaint was saved in place of the log."""
    lines = text[:4096].decode(errors="replace").strip().splitlines()
    stamps = (pattern.search(line[:96]) for line in lines for pattern in (_ISO, _CLOCK, _UPTIME))
    return len(lines) <= 5 and not any(stamps)


def read_kernel_log(
    name: str, node: str, log: HostLog, window: Window, now: datetime
) -> Iterator[Observation | Gap]:
    """Each error once a minute within the attempt, and the last of each kind outside it."""
    kept: dict[object, Observation] = {}
    caveat = ""
    for hit in log.hits:
        seen = replace(_observed(name, hit), time=_time_of(hit.line, window.end), node=node)
        if seen.time is None:
            caveat = "has no full dates, as when it counts from boot, so its errors have none"
            if 0 < (uptime := _uptime_of(hit.line)) < log.uptime:  # The log went on for this long.
                seen = replace(seen, latest=now - timedelta(seconds=log.uptime - uptime))
        elif seen.time.tzinfo is None:
            as_utc = seen.time.replace(tzinfo=UTC)
            # In the node's own zone, it may well have been during the attempt.
            if not _within(as_utc, window, _MARGIN) and _within(as_utc, window, WIDEST_ZONE):
                caveat = "has no time zone, and may not be in UTC, so some errors have no date"
                seen = replace(seen, time=None)
            else:
                caveat = caveat or "has no time zone, and was read as UTC"
                seen = replace(seen, time=as_utc)
        kind = (seen.text, seen.gpu, seen.port)
        if (time := seen.time) is None:
            kept[kind, None] = replace(seen, advice=seen.advice or _USE_ISO)
        elif _within(time, window, _MARGIN):
            kept.setdefault((kind, time.replace(second=0, microsecond=0)), seen)
        else:
            kept[kind] = seen
    yield from kept.values()
    if (began := _time_of(log.first_line, window.end)) and began.tzinfo:
        text = "Its attached kernel log begins"
        yield Observation(name, "kernel-log-begins", Meaning.NOTE, text, time=began, node=node)
    if caveat:
        yield Gap(name, Cause.PARTIAL, f"{name} {caveat}. {_USE_ISO}")


def _host_of(line: str) -> str:
    found = _HOST.match(line)
    host = (found[1] or found[2]) if found else ""
    return "" if host.startswith("localhost") else host


def _uptime_of(line: str) -> float:
    found = _UPTIME.search(line[:128])
    return float(found[1]) if found else 0


def _observed(source: str, hit: Hit) -> Observation:
    signature, fields = hit.match
    seen = signature.observed(source, hit.line)
    seen = replace(seen, gpu=fields.get("gpu", ""), port=fields.get("port", ""))
    if "xid" not in fields:
        return seen
    fault = read_fault(f"Xid {fields['xid']}")
    meaning = xid_meaning(fault, hit.line)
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
        month = _MONTHS.index(clock[1]) + 1
        day, hour, minute, second = map(int, clock.groups()[1:5])
        year = int(clock[6]) if clock[6] else _year_of(month, near)
        return datetime(year, month, day, hour, minute, second)  # noqa: DTZ001
    except ValueError:
        return None


def _year_of(month: int, near: datetime) -> int:
    """journalctl leaves out the year. A log may go on into the next month, or else it is older."""
    months_ahead = month - near.month
    if months_ahead > 1:
        return near.year - 1
    is_next_january = months_ahead == -11
    return near.year + 1 if is_next_january else near.year
