"""Files that a person has to hand: kernel logs, saved pod logs and flight-recorder dumps."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from opskit.cluster.reader import MOST_LOG_BYTES, Reader
from opskit.discovery.attempts import Attempt, KnownFrom, Member
from opskit.discovery.directory import Directory
from opskit.errors import InvalidInput
from opskit.evidence import flight_recorder
from opskit.evidence.kernel_log import HostLog, by_host, is_only_a_message, read_kernel_log
from opskit.evidence.log_scan import LogScanner
from opskit.evidence.log_times import Lifetime
from opskit.evidence.observations import Meaning, Observation, Window
from opskit.evidence.pickles import PickleReader
from opskit.evidence.saved_logs import by_pod, journal_as_text
from opskit.evidence.signatures import Vocabulary, Where
from opskit.model.base import Metadata
from opskit.model.gaps import Cause, Gap
from opskit.model.kinds import NODES
from opskit.model.node import Node
from opskit.model.pod import Pod
from opskit.support.archives import Data, walk
from opskit.support.redaction import redact
from opskit.support.text import as_utf8, name_list, past_the_hole

T = TypeVar("T")
MOST_FILE_BYTES = 256 * 2**20
_KERNEL_NAME = re.compile(r"(?i)dmesg|kern|journal|bug-report|syslog|messages")
_KERNEL_LINE = re.compile(rb"(?m)^\[ *\d+\.\d{6}\] | kernel: |NVRM: ")
_KUBECTL_ERROR = re.compile(
    rb"\s*(?:Error from server|error: (?:You must|container|a container|pods? )"
    rb"|The connection to the server|Unable to connect to the server"
    rb"|unable to retrieve container logs)[^\n]*\s*"
)
_WORD = re.compile(r"[A-Za-z0-9]+")


class Attached:
    name = "attached files"

    def __init__(self, vocabulary: Vocabulary, paths: Iterable[str | os.PathLike[str]]) -> None:
        self._vocabulary = vocabulary
        self._paths = [Path(path).expanduser() for path in dict.fromkeys(paths)]

    def observe(
        self, reader: Reader, attempt: Attempt, window: Window
    ) -> Iterator[Observation | Gap]:
        with closing(PickleReader()) as pickles:
            files = _Files(self._vocabulary, reader, attempt, window, pickles)
            for path in self._paths:
                files.read(path)
        yield from files.found
        yield from files.compared()


class _Files:
    def __init__(
        self,
        vocabulary: Vocabulary,
        reader: Reader,
        attempt: Attempt,
        window: Window,
        pickles: PickleReader,
    ) -> None:
        self.found: list[Observation | Gap] = []
        self._vocabulary = vocabulary
        self._attempt = attempt
        self._window = window
        self._pickles = pickles
        self._now = reader.now()
        directory = Directory.of(reader, attempt)
        self._scanner = LogScanner(vocabulary[Where.LOG], attempt, directory)
        self._members = {member.pod.name: member for member in attempt.members}
        self._nodes = _by_host_name(attempt.nodes, reader.read(NODES).all())
        self._dumps: dict[int, flight_recorder.RankDump] = {}
        self._dump_names: list[str] = []
        self._folder = ""
        self._visited = 0

    def read(self, path: Path) -> None:
        # A folder may be what carries the name, as in gpu-017/dmesg.txt or POD/CONTAINER/0.log.
        self._folder = "/".join((path if path.is_dir() else path.parent).resolve().parts[-2:])
        before = self._visited + len(self.found)
        try:
            walk(path, self, MOST_FILE_BYTES)
        except InvalidInput as error:
            self.skipped(path.name, error)
        if self._visited + len(self.found) == before:
            self.skipped(path.name, InvalidInput(f"{path} holds no files. Check the path."))

    def compared(self) -> Iterator[Observation | Gap]:
        yield from self._scanner.comparisons()
        if not self._dumps:
            return
        unread = (each.source for each in self.found if isinstance(each, Gap))
        damaged = flight_recorder.ranks_of_the_like(unread, self._dump_names)
        life = Lifetime.of_all(self._attempt, self._window)
        yield from flight_recorder.compare_dumps(self._dumps, damaged, life)

    def wants(self, name: str) -> bool:
        return True

    def defers(self, name: str, path: Path) -> bool:
        return False

    def skipped(self, name: str, error: InvalidInput) -> None:
        self.found.append(Gap(name, Cause.UNREADABLE, str(error)))

    def visit(self, name: str, data: Data) -> None:
        self._visited += 1
        raw = data[:]
        text = raw if flight_recorder.is_pickle(raw) else as_utf8(past_the_hole(raw))
        if flight_recorder.is_dump(text):
            return self._add_dump(name, text)
        if not text.strip():
            raise InvalidInput(f"{name} is empty. Save it again.")
        text = journal_as_text(_as_printed(text))
        path = f"{self._folder}/{name}"
        member = _named_in(path, self._members)
        if _KERNEL_NAME.search(name.rpartition("/")[2]) and not _named_in(name, self._members):
            return self._add_kernel_log(name, path, text)
        if member is None and _KERNEL_LINE.search(text[: 2**16]):
            return self._add_kernel_log(name, path, text)
        logs, elsewhere = by_pod(text, self._attempt.namespace, self._members)
        if elsewhere:
            detail = f"{name} has pods of the same names in {name_list(sorted(elsewhere))}."
            self.found.append(Gap(name, Cause.PARTIAL, f"{detail} Their lines were left out."))
        if elsewhere and not logs:
            return None
        node = _named_in(path, self._nodes)
        if member is None and node and "" in logs:
            return self._add_kernel_log(name, path, text)
        return self._add_pod_logs(name, member, logs)

    def _add_dump(self, name: str, data: bytes) -> None:
        dump = flight_recorder.read_dump(name, data, self._pickles)
        rank = flight_recorder.rank_of(name)
        self._dump_names.append(name)
        if self._dumps.setdefault(rank, dump) != dump:
            raise InvalidInput(
                f"{name} is a second dump of rank {rank}. Attach one attempt's only."
            )

    def _add_kernel_log(self, name: str, path: str, text: bytes) -> None:
        logs = by_host(text, self._vocabulary[Where.KERNEL])
        if is_only_a_message(text) and not any(log.hits for log in logs.values()):
            raise _failed_capture(name, text)
        if list(logs) == [""]:
            if (node := _named_in(path, self._nodes)) is None:
                raise InvalidInput(
                    f"{name} names no node. If it is one node's, call it NODE.dmesg."
                )
            logs = {node: logs[""]}
        # What the lines say of themselves outranks what someone called the file.
        nodes = {
            host: self._nodes.get(host) or self._nodes.get(host.partition(".")[0]) for host in logs
        }
        if strangers := [host or "no name" for host, node in nodes.items() if node is None]:
            detail = (
                f"{name} has lines of a host that is no known node ({name_list(strangers)}). "
                "They were "
                "left out. If it is one, save its `dmesg --time-format iso` as NODE.dmesg."
            )
            self.found.append(Gap(name, Cause.UNREADABLE, redact(detail)))
        known = {host: node for host, node in nodes.items() if node}
        anywhere = bool(self._attempt.unplaced)
        ours = {host: n for host, n in known.items() if anywhere or n in self._attempt.nodes}
        if known and not ours:
            elsewhere = name_list(dict.fromkeys(known.values()))
            raise InvalidInput(f"{name} is the log of {elsewhere}, where this attempt did not run.")
        for host, node in ours.items():
            self._add_host_log(name, node, logs[host])

    def _add_host_log(self, name: str, node: str, log: HostLog) -> None:
        text = f"Its kernel log was read from {name}"
        self.found.append(Observation(name, "kernel-log", Meaning.LOG_END, text, node=node))
        self.found += read_kernel_log(name, node, log, self._window, self._now)

    def _add_pod_logs(self, name: str, named: Member | None, logs: dict[str, bytes]) -> None:
        if _KUBECTL_ERROR.fullmatch(logs.get("", b"")[:4096]):
            raise _failed_capture(name, logs[""])
        stem = name.rpartition("/")[2].partition(".")[0]
        members = {pod: self._member(pod) if pod else named or self._member(stem) for pod in logs}
        if not any(members.values()):
            raise InvalidInput(
                f"{name} names no pod of this attempt, and no node. If it is one pod's or one "
                "node's, call it POD.log or NODE.dmesg. An export must be valid JSON, JSON lines, "
                "or CSV with its heading first, and have a pod and a message field."
            )
        for pod, member in members.items():
            if member:
                self._add_pod_log(name, member, logs[pod])

    def _add_pod_log(self, name: str, member: Member, whole: bytes) -> None:
        text = Lifetime.of(member, self._window).part_of(whole)
        if len(text) < len(whole):
            which = "Some" if text.strip() else "All"
            detail = f"{which} lines of {name} are from a time when its pod was not running."
            self.found.append(Gap(name, Cause.STALE, f"{detail} They were left out."))
        if text.strip():
            ended = member.gone or member.pod.phase != "Running" or self._attempt.state == "Failed"
            self.found += self._scanner.scan(name, member, text[-MOST_LOG_BYTES:], ended=ended)

    def _member(self, pod: str) -> Member | None:
        """Of a pod that has left no other trace, the log still says what happened, if not where."""
        attempt = self._attempt
        if pod in self._members or not (attempt.unplaced and pod.startswith(f"{attempt.job}-")):
            return self._members.get(pod)
        detail = f"Nothing is left to say on which node {pod} ran."
        self.found.append(Gap(pod, Cause.PARTIAL, detail))
        return Member(Pod(Metadata(pod, attempt.namespace)), "", None, None, KnownFrom.CONTROLLER)


def _as_printed(text: bytes) -> bytes:
    """Text copied from a web page has no-break spaces, and some editors end lines with CR."""
    text = text.replace("\N{NO-BREAK SPACE}".encode(), b" ")
    return text if b"\n" in text else text.replace(b"\r", b"\n")


def _failed_capture(name: str, text: bytes) -> InvalidInput:
    said = redact(text[:4096].decode(errors="replace")).strip().splitlines()[0][:120]
    return InvalidInput(f'{name} holds no log, only "{said}". Save it again.')


def _by_host_name(placed: Iterable[str], nodes: Iterable[Node]) -> dict[str, str]:
    """A node is often named with its domain, and its host without."""
    aliases: dict[str, list[str]] = {name: [] for name in placed}
    aliases |= {node.name: [each.address for each in node.status.addresses] for node in nodes}
    claims: dict[str, set[str]] = {}
    for name, addresses in aliases.items():
        for alias in (name.partition(".")[0], *addresses):
            claims.setdefault(alias, set()).add(name)
    hosts = {host: min(of) for host, of in claims.items() if len(of) == 1 and not host.isdecimal()}
    return hosts | {name: name for name in aliases}


def _named_in(path: str, known: Mapping[str, T]) -> T | None:
    """The longest name that stands in the path as whole words, nearest to its end."""
    for part in reversed(path.split("/")):
        words = list(_WORD.finditer(part))[:40]
        spans = (part[a.start() : b.end()] for n, a in enumerate(words) for b in words[n:])
        if name := max((span for span in spans if span in known), key=len, default=None):
            return known[name]
    return None
