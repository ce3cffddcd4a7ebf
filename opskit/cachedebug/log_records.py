"""A log in any wrapping and either encoding, as one stream of plain lines."""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from opskit.model.decoding import Json
from opskit.support.text import utcnow

_PREFIX = re.compile(
    r"(?:\[pod/[^\]\s]{1,400}\] )?"
    r"(?:(\d{4}-\d\d-\d\dT[\d:.]{8,20}(?:Z|[+-]\d\d:\d\d))(?: std(?:out|err) ([FP]))?(?: |$))?"
)
_KLOG = re.compile(r"[IWEF](\d{4} \d\d:\d\d:\d\d)(\.\d{1,6}) +\d+ \S{1,200}:\d+\] ?")
_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_MESSAGE = re.compile(_QUOTED)
_PAIR = re.compile(rf' ([^\s="]{{1,80}}(?: nodes| pods)?)=({_QUOTED}|\[[^\[\]]*+\]|[^\s"]*+)')
_BLOCK_END = re.compile(r" ?>(?= |$)")
_COLOUR = re.compile(r"\x1b\[[\d;]{0,20}m")


@dataclass(frozen=True, slots=True)
class Line:
    text: str
    starts_record: bool = False
    time: datetime | None = None
    values: dict[str, object] = field(default_factory=dict)
    sealed: bool = False
    """The record is known to be whole: it is JSON, or its quotes and blocks are closed."""
    open_block: str = ""
    """The key of a value that klog began as `key=<`, and whose end is missing."""


def lines(log: str) -> Iterator[Line]:
    """Each record with all its values, and each line that belongs to no record."""
    record: Line | None = None
    block: list[str] = []
    passing: list[Line] = []  # Records from another stream, which fell inside the block.
    for line in _single_lines(log):
        if record is None:
            record = line
        elif line.open_block:
            yield from (_filled(record, block), *passing)
            record = line
            block = []
            passing = []
        elif line.starts_record:
            passing.append(line)
        elif end := _BLOCK_END.match(line.text):
            record = _with_values(_filled(record, block), line.text[end.end() :])
            block = []
        else:
            block.append(line.text.removeprefix("\t"))
        if not record.open_block:
            yield from (record, *passing)
            record = None
            passing = []
    if record:
        yield from (_filled(record, block), *passing)


def _filled(record: Line, block: list[str]) -> Line:
    record.values[record.open_block] = "\n".join(block)
    return record


def _single_lines(log: str) -> Iterator[Line]:
    for text, time in _unwrapped(log):
        if header := _KLOG.match(text):
            yield _klog(text[header.end() :], time or _guess(header[1], header[2]))
        elif (record := _json(text)) and isinstance(record.get("msg"), str):
            yield Line(record.pop("msg"), True, _epoch(record.get("ts")) or time, record, True)
        else:
            yield Line(text, time=time)


def _unwrapped(log: str) -> Iterator[tuple[str, datetime | None]]:
    """Container runtimes split long lines; the pieces are joined here."""
    pieces: list[str] = []
    for raw in _COLOUR.sub("", log).split("\n"):
        prefix = _PREFIX.match(raw)
        assert prefix is not None
        text = raw[prefix.end() :].removesuffix("\r")
        stamp = prefix[1]
        partial = prefix[2] == "P"
        if text.startswith('{"log":') and isinstance((docker := _json(text)).get("log"), str):
            text = docker["log"].rstrip("\r\n")
            stamp = docker.get("time")
            partial = not docker["log"].endswith("\n")
        pieces.append(text)
        if not partial:
            time = None
            with contextlib.suppress(TypeError, ValueError, OverflowError):
                time = datetime.fromisoformat(stamp).astimezone(UTC)
            yield "".join(pieces), time
            pieces = []


def _json(text: str) -> Json:
    with contextlib.suppress(ValueError, RecursionError):
        if text.startswith("{"):
            return dict(json.loads(text))
    return {}


def _klog(body: str, time: datetime | None) -> Line:
    if not (message := _MESSAGE.match(body)):
        return Line(body, True, time)
    record = Line(str(_value(message[0])), True, time)
    return _with_values(record, body[message.end() :])


def _with_values(record: Line, pairs: str) -> Line:
    """`pairs` is what follows the message, or the end of a block."""
    position = 0
    while pair := _PAIR.match(pairs, position):
        record.values[pair[1]] = _value(pair[2])
        position = pair.end()
    last = pairs.rstrip().rpartition(" ")[2]
    if last.endswith("=<"):
        return replace(record, sealed=False, open_block=last.removesuffix("=<"))
    return replace(record, sealed=not pairs[position:].strip(), open_block="")


def _value(text: str) -> object:
    if text.startswith('"'):
        with contextlib.suppress(ValueError):
            return json.loads(text)
        return text[1:-1].replace("\\n", "\n")
    return re.findall(r'[^\s",\[\]]+', text) if text.startswith("[") else text


def _epoch(value: object) -> datetime | None:
    with contextlib.suppress(ValueError, OverflowError, OSError):
        if isinstance(value, int | float):
            return datetime.fromtimestamp(value / 1000 if value > 1e11 else value, UTC)
    return None


def _guess(clock: str, fraction: str) -> datetime | None:
    """klog gives no year and no zone. Take UTC, and the last year that is not in the future.

    A clock east of UTC is up to a day ahead, and so may be in next year already.
    """
    now = utcnow()
    for year in (now.year + 1, now.year, now.year - 1):
        with contextlib.suppress(ValueError):
            time = datetime.strptime(f"{year} {clock}{fraction} +0000", "%Y %m%d %H:%M:%S.%f %z")
            if time < now + timedelta(days=1):
                return time
    return None
