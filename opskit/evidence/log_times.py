"""The times at the start of a log's lines, and places in a log."""

import re
from datetime import datetime

_STAMP = re.compile(
    r"(?P<time>\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d))"
    r"(?:\s|$)(?:std(?:out|err) [FP] )?"
)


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
    low, high = 0, end
    while low < high:
        line = text.rfind(b"\n", 0, (low + high) // 2) + 1
        if (time_at(text, line) or time) < time:
            low = text.find(b"\n", line) + 1 or high
        else:
            high = line
    return min(low, end)
