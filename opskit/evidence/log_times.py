"""The times at the start of a log's lines, and places in a log."""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

from opskit.discovery.attempts import Attempt, Member, started
from opskit.evidence.observations import Window
from opskit.model.base import Metadata
from opskit.model.pod import Pod

# Another century is some program's zero value.
_STAMP = re.compile(
    r"(?P<time>20\d\d-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d))"
    r"(?:\s|$)(?:std(?:out|err) [FP] )?"
)
_ANY_TIME = re.compile(rb"(?m)^\[?(20\d\d-\d\d-\d\d[T ]\d\d:\d\d:\d\d)")
"""With a zone after it or not."""

FLUSH = timedelta(seconds=60)
"""Buffered output appears as a process exits, so progress this soon after an error is older."""
WIDEST_ZONE = timedelta(hours=14)
_SKEW = timedelta(seconds=5)
_LATE = timedelta(minutes=5)
"""A log store may date a line by its arrival."""


class Lifetime(NamedTuple):
    """When a pod can have logged. Its name may be another pod's before and after."""

    start: datetime
    end: datetime

    @classmethod
    def of(cls, member: Member, window: Window | None = None) -> Self:
        pod = member.pod
        began = started(member.pod)
        ends = [datetime.max.replace(tzinfo=UTC)]
        if pod.finished:
            exits = (status.state.terminated for status in pod.status.containers)
            last = max((end.finished_at for end in exits if end and end.finished_at), default=None)
            ends += [last + _LATE] if last else []
        if window and window.superseded:
            ends.append(window.end + _SKEW)
        began = began or (window.start if window else None)
        return cls(began - _SKEW if began else datetime.min.replace(tzinfo=UTC), min(ends))

    @classmethod
    def of_all(cls, attempt: Attempt, window: Window) -> Self:
        members = attempt.members or (Member(Pod(Metadata("")), "", None, None),)
        lives = [cls.of(member, window) for member in members]
        return cls(min(life.start for life in lives), max(life.end for life in lives))

    def holds(self, time: datetime) -> bool:
        return self.start <= time <= self.end

    def part_of(self, text: bytes) -> bytes:
        """Without the lines of other times. A line with no time goes with the one before it."""
        ends = (time_at(text, 0), time_at(text, last_lines(text, len(text), 1)))
        if all(time and self.holds(time) for time in ends) or not _ANY_TIME.search(text):
            return text
        kept: list[bytes] = []
        inside = None
        for line in text.split(b"\n"):
            if (holds := self._may_hold(line)) is not None:
                if inside is None and not holds:
                    kept.clear()
                inside = holds
            if inside is not False:
                kept.append(line)
        return b"\n".join(kept)

    def _may_hold(self, line: bytes) -> bool | None:
        """In any zone, if the line gives none. None if it gives no time."""
        if time := time_at(line, 0):
            return self.holds(time)
        found = _ANY_TIME.match(line)
        if time := time_at(found[1] + b"Z", 0) if found else None:
            return self.start <= time + WIDEST_ZONE and time - WIDEST_ZONE <= self.end
        return None


def stamp_of(line: str) -> tuple[datetime | None, str]:
    """The kubelet's or the log store's time, and the rest. A program's own clock has no zone."""
    found = _STAMP.match(line)
    if not found:
        return None, line
    try:
        return datetime.fromisoformat(found["time"]), line[found.end() :]
    except ValueError:
        return None, line


def time_at(text: bytes, position: int) -> datetime | None:
    return stamp_of(text[position : position + 48].decode(errors="replace"))[0]


def last_lines(text: bytes, end: int, count: int) -> int:
    """Where the last `count` lines before `end` begin."""
    for _ in range(count):
        if end <= 0:
            break
        end = text.rfind(b"\n", 0, end - 1) + 1
    return end


def first_line_from(text: bytes, time: datetime, end: int) -> int:
    """Where the first line of that time or later begins. A log is in order of time."""
    low = 0
    high = end
    while low < high:
        line = text.rfind(b"\n", 0, (low + high) // 2) + 1
        if (time_at(text, line) or time) < time:
            low = text.find(b"\n", line) + 1 or high
        else:
            high = line
    return min(low, end)
