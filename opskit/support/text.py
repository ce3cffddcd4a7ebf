"""Words for people, and text from files that people saved."""

import json
import mmap
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import TypeVar

LOST = "\N{REPLACEMENT CHARACTER}"
"""What stands in decoded text for bytes that spell no character."""
_Data = TypeVar("_Data", bound=bytes | mmap.mmap)


def to_text(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a BOM, as the standard library tells them apart."""
    return data.decode(json.detect_encoding(data), errors="replace")


def as_utf8(data: _Data) -> _Data | bytes:
    """Without a copy, where it is UTF-8 already."""
    return data if json.detect_encoding(data[:4]) == "utf-8" else to_text(data[:]).encode()


def past_the_hole(log: bytes) -> bytes:
    """A log that logrotate cut short under its writer begins with NULs, up to its old length."""
    return log.lstrip(b"\0") if log.startswith(bytes(4)) else log


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def name_list(names: Iterable[str], most: int = 4) -> str:
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def aligned(rows: Iterable[Sequence[str]]) -> list[str]:
    """A line for each row, with its cells in columns."""
    lines = [[" ".join(cell.split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]


def duration_text(seconds: float) -> str:
    seconds = abs(seconds)
    for size, unit in ((86400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


def stamp(moment: datetime | None) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if moment else "an unknown time"


def utcnow() -> datetime:
    return datetime.now(UTC)
