"""Words for people, and text from files that people saved."""

import codecs
from collections.abc import Iterable
from datetime import UTC, datetime

_BOMS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def encoding_of(head: bytes) -> str:
    """The encoding of a file that begins with these bytes."""
    for bom, encoding in _BOMS:
        if head.startswith(bom):
            return encoding
    if len(head) >= 4 and (head[0], head[2]).count(0) + (head[1], head[3]).count(0) == 2:
        return "utf-16-be" if head[0] == 0 else "utf-16-le"
    return "utf-8"


def to_text(data: bytes) -> str:
    try:
        return data.decode(encoding_of(data[:4]))
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Iterable[str], most: int = 4) -> str:
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def span(seconds: float) -> str:
    seconds = abs(seconds)
    for size, unit in ((86400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


def stamp(moment: datetime | None) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if moment else "an unknown time"


def utcnow() -> datetime:
    return datetime.now(UTC)
