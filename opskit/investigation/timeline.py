"""Pod exits, disruptions, conditions, events, actions and deciding log lines on one UTC axis."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime

from opskit.evidence.observations import Meaning, Observation
from opskit.support.frames import Row
from opskit.support.redaction import redact

_FAULTS = (Meaning.FAULT, Meaning.DOWN, Meaning.MISSING_GPU, Meaning.LINK, Meaning.NETWORK)
_EVEN_UNDATED = (*_FAULTS, Meaning.STUCK)
_LAST = datetime.max.replace(tzinfo=UTC)
_NOT_EVENTS = (Meaning.SHARED, Meaning.LOG_END)


def timeline(
    observations: Iterable[Observation],
    began: datetime | None = None,
    first: datetime | None = None,
) -> list[Row]:
    """From before `began`, only faults are kept. Rows of one second are a tie, in no true order."""
    rows: list[Row] = [
        {
            "time": seen.time,
            "offset": round((seen.time - first).total_seconds()) if first and seen.time else None,
            "kind": _kind(seen),
            "node": seen.node,
            "pod": seen.pod,
            "what": redact(seen.text),
        }
        for seen in dict.fromkeys(observations)
        if seen.meaning not in _NOT_EVENTS
        if seen.time or seen.ending or seen.meaning in _EVEN_UNDATED
        if seen.meaning in _FAULTS or seen.ending or not (began and seen.time and seen.time < began)
    ]
    seconds = Counter(row["time"].replace(microsecond=0) for row in rows if row["time"])
    for row in rows:
        row["tie"] = bool(row["time"]) and seconds[row["time"].replace(microsecond=0)] > 1
    return sorted(
        rows, key=lambda row: (row["time"] or _LAST, row["node"], row["pod"], row["what"])
    )


def _kind(seen: Observation) -> str:
    if seen.ending:
        return "disruption" if seen.meaning is Meaning.DISRUPTION else "exit"
    if seen.meaning in _FAULTS:
        return "fault"
    if seen.meaning is Meaning.SLOW:
        return "slow"
    if seen.meaning is Meaning.STUCK:
        return "stall"
    if seen.meaning is Meaning.ACTION:
        return "action"
    return "log" if seen.pod and seen.quote else "event"
