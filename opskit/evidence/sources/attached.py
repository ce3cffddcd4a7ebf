"""Files that a person has to hand: kernel logs, saved pod logs and flight-recorder dumps."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from opskit.cluster.reader import MOST_LOG_BYTES, Reader
from opskit.discovery.attempts import Attempt, KnownFrom, Member
from opskit.discovery.directory import Directory
from opskit.errors import InvalidInput
from opskit.evidence import flight_recorder
from opskit.evidence.kernel_log import hosts_in, read_kernel_log
from opskit.evidence.log_scan import LogScanner
from opskit.evidence.observations import Meaning, Observation, Window
from opskit.evidence.saved_logs import by_pod
from opskit.evidence.signatures import Vocabulary, Where
from opskit.model.base import Metadata
from opskit.model.gaps import Cause, Gap
from opskit.model.kinds import NODES
from opskit.model.pod import Pod
from opskit.support.archives import Data, walk
from opskit.support.text import as_utf8, stamp

T = TypeVar("T")
MOST_FILE_BYTES = 256 * 2**20
_KERNEL_NAME = re.compile(r"(?i)dmesg|kern|journal|bug-report|syslog|messages")
_KERNEL_LINE = re.compile(rb"(?m)^\[ *\d+\.\d{6}\] | kernel: |NVRM: ")
_WORD = re.compile(r"[A-Za-z0-9]+")


class Attached:
    name = "attached files"

    def __init__(self, vocabulary: Vocabulary, paths: Iterable[str | os.PathLike[str]]) -> None:
        self._vocabulary = vocabulary
        self._paths = [Path(path).expanduser() for path in dict.fromkeys(paths)]

    def observe(
        self, reader: Reader, attempt: Attempt, window: Window
    ) -> Iterator[Observation | Gap]:
        files = _Files(self._vocabulary, reader, attempt, window)
        for path in self._paths:
            files.read(path)
        yield from files.found
        yield from files.compared()


class _Files:
    def __init__(
        self, vocabulary: Vocabulary, reader: Reader, attempt: Attempt, window: Window
    ) -> None:
        self.found: list[Observation | Gap] = []
        self._vocabulary, self._attempt, self._window = vocabulary, attempt, window
        nodes = reader.read(NODES)
        directory = Directory(attempt, filter(None, map(nodes.get, attempt.nodes)))
        self._scanner = LogScanner(vocabulary[Where.LOG], attempt, directory)
        self._members = {member.pod.name: member for member in attempt.members}
        self._nodes = _by_host_name({*attempt.nodes, *(node.name for node in nodes.all())})
        self._dumps: dict[int, flight_recorder.Dump] = {}
        self._folder = ""
        self._visited = 0

    def read(self, path: Path) -> None:
        # The folder may be what carries the name, as in gpu-017/dmesg.txt.
        self._folder = (path if path.is_dir() else path.parent).resolve().name
        before = self._visited + len(self.found)
        try:
            walk(path, self)
        except InvalidInput as error:
            self.skipped(path.name, error)
        if self._visited + len(self.found) == before:
            self.skipped(path.name, InvalidInput(f"{path} holds no files. Check the path."))

    def compared(self) -> Iterator[Observation | Gap]:
        yield from self._scanner.comparisons()
        if not self._dumps:
            return
        yield from flight_recorder.compare_dumps(self._dumps)
        written = max(filter(None, (dump.written for dump in self._dumps.values())), default=None)
        if written and self._window.start and written < self._window.start:
            detail = (
                f"The flight-recorder dumps end at {stamp(written)}, before this attempt began. "
                "Check that they are its own."
            )
            yield Gap(flight_recorder.NAME, Cause.STALE, detail)

    def wants(self, name: str) -> bool:
        return True

    def defers(self, name: str, path: Path) -> bool:
        return False

    def skipped(self, name: str, error: InvalidInput) -> None:
        self.found.append(Gap(name, Cause.UNREADABLE, str(error)))

    def visit(self, name: str, data: Data) -> None:
        self._visited += 1
        if len(data) > MOST_FILE_BYTES:
            raise InvalidInput(f"{name} is over 256 MiB. Attach its end, as `tail -c` cuts it.")
        raw = data[:]
        text = raw if raw[:1] == b"\x80" else as_utf8(raw)
        if flight_recorder.is_dump(text):
            return self._add_dump(name, text)
        if not text.strip():
            raise InvalidInput(f"{name} is empty. Save it again.")
        path = f"{self._folder}/{name}"
        member = _named_in(path, self._members)
        if _KERNEL_NAME.search(name.rpartition("/")[2]) and not _named_in(name, self._members):
            return self._add_kernel_log(name, path, text)
        if member is None and _KERNEL_LINE.search(text[: 2**16]):
            return self._add_kernel_log(name, path, text)
        logs = by_pod(text)
        node = _named_in(path, self._nodes)
        if member is None and node and "" in logs:
            return self._add_kernel_log(name, path, text)
        return self._add_pod_logs(name, member, logs)

    def _add_dump(self, name: str, data: bytes) -> None:
        dump, rank = flight_recorder.read_dump(name, data), flight_recorder.rank_of(name)
        if self._dumps.setdefault(rank, dump) != dump:
            raise InvalidInput(
                f"{name} is a second dump of rank {rank}. Attach one attempt's only."
            )

    def _add_kernel_log(self, name: str, path: str, text: bytes) -> None:
        hosts = {self._nodes[host] for host in hosts_in(text) if host in self._nodes}
        if len(hosts) > 1:
            raise InvalidInput(f"{name} mixes the logs of several nodes. Attach a file for each.")
        node = hosts.pop() if hosts else _named_in(path, self._nodes)
        if node is None:
            raise InvalidInput(f"{name} names no node. Call it NODE.dmesg, and attach it again.")
        if node not in self._attempt.nodes and not self._attempt.unplaced:
            raise InvalidInput(f"{name} is the log of {node}, where this attempt did not run.")
        text_ = f"Its kernel log was read from {name}"
        self.found.append(Observation(name, "kernel-log", Meaning.LOG_END, text_, node=node))
        self.found += read_kernel_log(
            name, node, text, self._vocabulary[Where.KERNEL], self._window
        )

    def _add_pod_logs(self, name: str, named: Member | None, logs: dict[str, bytes]) -> None:
        stem = name.rpartition("/")[2].partition(".")[0]
        members = {pod: self._member(pod) if pod else named or self._member(stem) for pod in logs}
        if not any(members.values()):
            raise InvalidInput(
                f"{name} names no pod of this attempt, and no node. Call it POD.log or NODE.dmesg."
            )
        for pod, member in members.items():
            if member:
                ended = (
                    member.gone or member.pod.phase != "Running" or self._attempt.state == "Failed"
                )
                tail = logs[pod][-MOST_LOG_BYTES:]
                self.found += self._scanner.scan(name, member, tail, ended=ended)

    def _member(self, pod: str) -> Member | None:
        """Of a pod that has left no other trace, the log still says what happened, if not where."""
        attempt = self._attempt
        if pod in self._members or not (attempt.unplaced and pod.startswith(f"{attempt.job}-")):
            return self._members.get(pod)
        detail = f"Nothing is left to say on which node {pod} ran."
        self.found.append(Gap(pod, Cause.PARTIAL, detail))
        return Member(Pod(Metadata(pod, attempt.namespace)), "", None, None, KnownFrom.CONTROLLER)


def _by_host_name(nodes: set[str]) -> dict[str, str]:
    """A node is often named with its domain, and its host without."""
    short: dict[str, set[str]] = {}
    for node in nodes:
        short.setdefault(node.partition(".")[0], set()).add(node)
    hosts = {
        host: next(iter(of)) for host, of in short.items() if len(of) == 1 and not host.isdecimal()
    }
    return hosts | {node: node for node in nodes}


def _named_in(path: str, known: Mapping[str, T]) -> T | None:
    """The longest name that stands in the path as whole words, nearest to its end."""
    for part in reversed(path.split("/")):
        words = list(_WORD.finditer(part))[:40]
        spans = (part[a.start() : b.end()] for n, a in enumerate(words) for b in words[n:])
        if name := max((span for span in spans if span in known), key=len, default=None):
            return known[name]
    return None
