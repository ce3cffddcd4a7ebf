"""Pod logs in dumps, support bundles and snapshots."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from opskit.cluster.reader import MOST_LOG_BYTES, LogRequest
from opskit.model.base import Record
from opskit.support.archives import Data, content
from opskit.support.text import as_utf8

# Logs on disk are copied up to this much. Past it, they are read when a verdict needs them.
_MOST_COPIED = 64 * 2**20
_START = b"==== START logs for "
_END = b"==== END logs for "
_HEADING = re.compile(rb"==== START logs for container (\S+) of pod ([^/\s]+)/(\S+) ====")
_POD = r"(?P<namespace>[^/]+)/(?P<pod>[^/]+)"
_LAYOUTS = (
    # kubectl cluster-info dump, with all of a pod's containers in one file.
    re.compile(rf"(?:^|/){_POD}/logs\.txt$"),
    # troubleshoot.sh support bundles.
    re.compile(rf"(?:^|/)pods/logs/{_POD}/(?P<container>[^/]+?)(?P<previous>-previous)?\.log$"),
    # OpenShift's must-gather.
    re.compile(
        r"(?:^|/)namespaces/(?P<namespace>[^/]+)/pods/(?P<pod>[^/]+)/(?P<container>[^/]+)/[^/]+"
        r"/logs/(?:current|(?P<previous>previous))\.log$"
    ),
)


class SavedLog(Record, frozen=True):
    """One container's log in a snapshot."""

    namespace: str
    pod: str
    uid: str
    container: str
    text: str
    previous: bool = False


class Section(NamedTuple):
    """One container's log between kubectl's two marker lines."""

    namespace: str
    pod: str
    container: str
    text: memoryview
    start: int
    end: int


class _Key(NamedTuple):
    namespace: str
    pod: str
    container: str = ""
    """Empty for a file that holds all of the pod's containers."""
    previous: bool = False
    uid: str = ""


def is_log(name: str) -> bool:
    return _key_of(name) is not None


def sections(data: Data) -> Iterator[Section]:
    position = 0
    while (start := data.find(_START, position)) >= 0:
        heading = _HEADING.match(data, start)
        position = start + len(_START)
        if not heading or (start and data[start - 1] != ord("\n")):
            continue
        # A log need not end its last line, and a dump may have been cut short.
        closing = data.find(_END, heading.end())
        closing = len(data) if closing < 0 else closing
        position = data.find(b"\n", closing) + 1 or len(data)
        container, namespace, pod = (word.decode(errors="replace") for word in heading.groups())
        text = memoryview(data)[data.find(b"\n", heading.end()) + 1 or closing : closing]
        yield Section(namespace, pod, container, text, start, position)


def ends_within_a_log(data: Data) -> bool:
    return data.rfind(_START) > data.rfind(_END)


class RecordedLogs:
    def __init__(self) -> None:
        self._logs: dict[_Key, bytes | memoryview | Path] = {}
        self._copied = 0

    def __bool__(self) -> bool:
        return bool(self._logs)

    def defer(self, name: str, path: Path) -> bool:
        self._copied += path.stat().st_size
        key = _key_of(name)
        if key is None or self._copied <= _MOST_COPIED:
            return False
        self._logs[key] = path.resolve()
        return True

    def add_file(self, name: str, data: Data) -> None:
        if key := _key_of(name):
            self._logs[key] = data[-MOST_LOG_BYTES:] if key.container else data[:]

    def add_saved(self, log: SavedLog) -> None:
        key = _Key(log.namespace, log.pod, log.container, log.previous, log.uid)
        self._logs[key] = log.text.encode()

    def take_from(self, data: Data) -> Data:
        """Keep the logs that a dump prints between its lists, and return the rest."""
        rest = []
        position = 0
        for section in sections(data):
            self._logs[_Key(section.namespace, section.pod, section.container)] = section.text
            rest.append(data[position : section.start])
            position = section.end
        return b"".join([*rest, data[position:]]) if rest else data

    def find(self, request: LogRequest) -> bytes | None:
        """Raises `OSError` if a file has gone since the dump was loaded."""
        pod = request.pod
        key = _Key(pod.namespace, pod.name, request.container, request.previous)
        found = self._read(key._replace(uid=pod.uid))
        if found is None and not request.gone:  # A dump's log is of the pod that has the name now.
            found = self._read(key)
            if found is None and not request.previous:
                found = self._in_shared_file(key)
        return None if found is None else bytes(found[-MOST_LOG_BYTES:])

    def _read(self, key: _Key) -> Data | memoryview | None:
        found = self._logs.get(key)
        return as_utf8(content(found)) if isinstance(found, Path) else found

    def _in_shared_file(self, key: _Key) -> Data | memoryview | None:
        whole = self._read(key._replace(container=""))
        if whole is None or isinstance(whole, memoryview):
            return None
        by_container = {section.container: section.text for section in sections(whole)}
        # A file with no marker lines can only be taken as the log that was asked for.
        return by_container.get(key.container) if by_container else whole


def _key_of(name: str) -> _Key | None:
    if not name.endswith((".log", "logs.txt")):
        return None
    for layout in _LAYOUTS:
        if found := layout.search(name):
            parts = found.groupdict()
            container = parts.get("container", "")
            return _Key(parts["namespace"], parts["pod"], container, bool(parts.get("previous")))
    return None
