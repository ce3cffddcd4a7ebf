"""Pod logs as kubectl and log stores save them, where one file may hold many pods' lines."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Container, Iterator
from datetime import UTC, datetime
from itertools import chain, islice, product
from typing import Any, NamedTuple

import msgspec

from opskit.cluster.importers.logs import sections
from opskit.support.text import to_text

_PREFIXED = re.compile(rb"(?m)^\[pod/([^/\s]+)/[^\]\s]+\] (.*\n?)")
_STERN = rb"(?m)^%s([a-z0-9][a-z0-9.-]*) [a-z0-9][a-z0-9-]*(?: |$)(.*\n?)"
# The last part of each key, as Fluent Bit, Loki, Elasticsearch and the clouds' stores name it.
_MESSAGE = ("log", "line", "message", "textpayload", "logmessage", "body", "content", "msg")
_TIME = ("timestamp", "time", "timegenerated", "date", "ts")
_POD = ("pod_name", "podname", "pod", "pod.name")
_NAMESPACE = ("namespace_name", "podnamespace", "pod_namespace", "namespace.name", "namespace")
_MOST_TITLE_LINES = 10
_KIBANA_TIME = "%b %d, %Y @ %H:%M:%S.%f"


class Saved(NamedTuple):
    logs: dict[str, bytes]
    """Each pod's lines, with "" for those that name none."""
    elsewhere: set[str]
    """The other namespaces in which pods of the expected names had lines."""


class _Lines(NamedTuple):
    namespace: str
    pod: str
    text: bytes


class _Record(NamedTuple):
    time: datetime | None
    namespace: str
    pod: str
    message: str


def by_pod(text: bytes, namespace: str, pods: Container[str]) -> Saved:
    """`pods` are the names to expect. Another namespace may well have the same ones."""
    found = [_Lines(each.namespace, each.pod, bytes(each.text)) for each in sections(text)]
    found = found or _prefixed(text) or _from_stern(text, pods)
    found = found or list(_in_time_order(list(_records(text))))
    if not found:
        return Saved({"": text}, set())
    grouped: dict[str, list[bytes]] = defaultdict(list)
    elsewhere = set()
    for lines in found:
        if lines.namespace in ("", namespace) or not lines.pod:
            grouped[lines.pod].append(lines.text)
        elif lines.pod in pods:
            elsewhere.add(lines.namespace)
    return Saved({pod: b"".join(parts) for pod, parts in grouped.items()}, elsewhere)


def _prefixed(text: bytes) -> list[_Lines]:
    """From `kubectl logs --prefix`."""
    found = _PREFIXED.findall(text) if b"[pod/" in text[:4096] else []
    return [_Lines("", pod.decode(errors="replace"), line) for pod, line in found]


def _from_stern(text: bytes, pods: Container[str]) -> list[_Lines]:
    """It begins every line with the pod and the container, and with -A the namespace first."""
    head = [line for line in text[: 2**16].split(b"\n")[:200] if line[:1] not in b"+-"]
    for namespace in (b"()", rb"([a-z0-9-]+) "):
        pattern = re.compile(_STERN % namespace)
        names = [found[2].decode() for found in map(pattern.match, head) if found]
        if len(names) >= 0.9 * len(head) and any(name in pods for name in names):
            return [_Lines(a.decode(), b.decode(), line) for a, b, line in pattern.findall(text)]
    return []


def journal_as_text(text: bytes) -> bytes:
    """`journalctl -o json` as `-o short-iso` prints it. Anything else stays as it is."""
    if b'"__REALTIME_TIMESTAMP"' not in text[: 2**16]:
        return text
    lines = []
    for row in _rows(text):
        time = _time(row.get("__REALTIME_TIMESTAMP"))
        if time and row.get("_TRANSPORT", "kernel") == "kernel":
            host = row.get("_HOSTNAME", "localhost")
            lines.append(f"{time.isoformat()} {host} kernel: {row.get('MESSAGE')}\n")
    return "".join(lines).encode(errors="replace") or text


def _in_time_order(records: list[_Record]) -> Iterator[_Lines]:
    """A store's export usually has the newest line first."""

    def moment(record: _Record) -> datetime:
        time = record.time or datetime.min.replace(tzinfo=UTC)
        return time if time.tzinfo else time.replace(tzinfo=UTC)

    if records and all(record.time for record in records):
        if moment(records[0]) > moment(records[-1]):
            records.reverse()
        records.sort(key=moment)
    hours: dict[tuple[str, str], str] = {}
    for time, namespace, pod, message in records:
        stamp = f"{time.isoformat()} " if time and time.tzinfo else ""
        text = "".join(f"{stamp}{line}\n".lstrip(" ") for line in message.splitlines())
        # A time with no zone dates no line. As a heading, it still tells one day from another.
        if time and not stamp and hours.get((namespace, pod)) != (hour := f"{time:%F %H}:00:00\n"):
            hours[namespace, pod] = hour
            text = hour + text
        yield _Lines(namespace, pod, text.encode(errors="replace"))


def _records(text: bytes) -> Iterator[_Record]:
    for row in chain.from_iterable(map(_unpacked, _rows(text))):
        fields = dict(_flat(row))
        message = _field(fields, _MESSAGE)
        if isinstance(message, str):
            namespace, pod = (str(_field(fields, key) or "").strip() for key in (_NAMESPACE, _POD))
            yield _Record(_time(_field(fields, _TIME)), namespace, pod, message)


def _unpacked(row: Any) -> Iterator[dict[str, Any]]:
    """The APIs of Loki and Elasticsearch answer with all of the lines in one object."""
    match row:
        case {"data": {"result": [*streams]}}:
            yield from (each for stream in streams for each in _unpacked(stream))
        case {"stream": dict(labels), "values": [*values]}:
            pairs = (value for value in values if isinstance(value, list) and len(value) > 1)
            yield from (labels | {"timestamp": pair[0], "log": pair[1]} for pair in pairs)
        case {"hits": {"hits": [*hits]}}:
            yield from (hit for hit in hits if isinstance(hit, dict))
        case dict():
            yield row


def _rows(text: bytes) -> list[Any]:
    """Empty unless the whole file is JSON, JSON lines or a table."""
    start = text.lstrip()[:1]
    try:
        if start == b"[":
            return msgspec.json.decode(text, type=list[dict[str, Any]])
        if start == b"{":
            return msgspec.json.Decoder(dict[str, Any]).decode_lines(text)
        return _table(text)
    except (msgspec.DecodeError, csv.Error, RecursionError, UnicodeError):
        return []


def _table(text: bytes) -> list[Any]:
    head = islice(io.StringIO(to_text(text[:4096]), newline=""), _MOST_TITLE_LINES + 1)
    for (above, heading), delimiter in product(enumerate(head), ",;\t"):
        names = {_short(name) for name in next(csv.reader([heading], delimiter=delimiter), [])}
        # Below a title it must name the pod too, so that no line of a plain log passes for it.
        if len(names) > 1 and names & set(_MESSAGE) and (not above or names & set(_POD)):
            lines = islice(io.StringIO(to_text(text), newline=""), above, None)
            return list(csv.DictReader(lines, delimiter=delimiter, skipinitialspace=True))
    return []


def _short(key: object) -> str:
    name = str(key).strip().lower().lstrip("@_")
    kept_whole = (each for each in ("pod.name", "namespace.name") if name.endswith(each))
    return next(kept_whole, name.rpartition(".")[2])


def _flat(row: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Inner fields come first, so that an outer one of the same name replaces them."""
    for key, value in row.items():
        if isinstance(value, dict) and prefix.count(".") < 4:
            yield from _flat(value, f"{prefix}{key}.")
    for key, value in row.items():
        if not isinstance(value, dict):
            yield _short(f"{prefix}{key}"), value


def _field(fields: dict[str, Any], names: tuple[str, ...]) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def _time(value: object) -> datetime | None:
    """RFC 3339, Kibana's form, or Unix time in any unit. It has a zone only if it gave one."""
    try:
        if re.fullmatch(r"\d{10,19}(\.\d+)?", str(value)):
            digits = len(str(value).partition(".")[0])
            return datetime.fromtimestamp(float(str(value)) / 10 ** (digits - 10), UTC)
        if " @ " in str(value):
            time = datetime.strptime(str(value), _KIBANA_TIME)  # noqa: DTZ007
        else:
            time = datetime.fromisoformat(str(value))
    except ValueError:
        return None
    return time if time.year // 100 == 20 else None
