"""A scheduler's SIGUSR2 output, from kube-scheduler 1.22 on and from Gödel."""

import os
import re
from collections.abc import Sized
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from opskit.cachedebug.dumps import FIELDS, CachedNode, CachedPod, Dump
from opskit.cachedebug.log_records import Line, lines
from opskit.errors import InvalidInput
from opskit.support.text import past_the_hole, to_text

_POD = re.compile(
    r"name: (\S*), namespace: (\S*), uid: (\S*), phase: (\w*), nominated node: ?(\S*)"
)
_RESOURCES = re.compile(
    r"(?:Gauranteed |Guaranteed )?(Requested|Allocatable) Resources: ?&?\{(.*)\}"
)
_SECTION = re.compile(r"(Scheduled|Nominated) Pods\(number: (\d{1,9})\):")
_LOGGED = re.compile(r"(?:num)?(missed|redundant) ?(nodes|pods)", re.IGNORECASE)
_NODES = ("Dump of cached NodeInfo", "Dumped the node info")
_QUEUE = ("Dump of scheduling queue", "Dump of binder queue", "Dumped the pending pod info")
_WITH_ENTRIES = (*_NODES, *_QUEUE, "Node name: ", "name: ", "Dumped the pending")
_NO_QUEUE = "It ends before the end of its queue."


def parse_dumps(log: str | bytes | os.PathLike[str]) -> list[Dump]:
    """Read every cache dump in a scheduler's log.

    Args:
        log: The log itself as text or bytes, or a `pathlib.Path` to it.

    Returns:
        The dumps, oldest first. There may be none.

    Raises:
        InvalidInput: The file cannot be read.
    """
    if isinstance(log, os.PathLike):
        try:
            log = Path(log).read_bytes()
        except OSError as error:
            message = f"Cannot read {error.filename}: {error.strerror}. Check the path."
            raise InvalidInput(message) from None
    parser = _Parser()
    text = to_text(past_the_hole(log)) if isinstance(log, bytes) else log.removeprefix("\ufeff")
    for line in lines(text):
        parser.feed(line)
    parser.finish(ended_cleanly=text.endswith("\n"))
    return parser.dumps


def parse_dump(log: str | bytes | os.PathLike[str]) -> Dump:
    """Read the latest cache dump in the log of kube-scheduler or Gödel.

    Args:
        log: The log itself as text or bytes, or a `pathlib.Path` to it.

    Returns:
        The last complete dump. If all are cut it is the last, whose `incomplete` says what it
        lacks.

    Raises:
        InvalidInput: The file cannot be read, or the log holds no dump.

    Example:
        >>> from opskit.cachedebug import SchedulerLog, parse_dump
        >>> text = str(SchedulerLog(cluster).dump())  # Or the output of `kubectl logs`.
        >>> parse_dump(text).nodes["gpu-012"].gpus_requested
        8
    """
    if not (dumps := parse_dumps(log)):
        source = log if isinstance(log, os.PathLike) else "The text"
        like_a_path = isinstance(log, str) and bool(log) and "\n" not in log
        raise InvalidInput(
            f'{source} holds no cache dump ("Dump of cached NodeInfo"). Send SIGUSR2 to the '
            "scheduler, then read its log again."
            + (" To read a file, pass a pathlib.Path." if like_a_path else "")
        )
    return next((dump for dump in reversed(dumps) if dump.complete), dumps[-1])


class _QueueEnd(Enum):
    """How the end of a dump's queue shows."""

    MARKED = auto()
    UNMARKED = auto()
    """In the text of 1.22 and 1.23, only the next record or the end of the log shows it."""


class _Announced(NamedTuple):
    """A count that the dump gives, and the entries that must come to it."""

    title: str
    number: int
    entries: Sized


class _Parser:
    def __init__(self) -> None:
        self.dumps: list[Dump] = []
        self._logged: dict[str, list[str]] = {}
        self._dump: Dump | None = None
        self._reset()

    def _reset(self) -> None:
        self._node: CachedNode | None = None
        self._into: list[CachedPod] | None = None
        self._announced: list[_Announced] = []
        self._named: list[CachedNode] = []
        self._sections: set[str] = set()
        self._queue: _QueueEnd | None = None
        """None before the queue's heading."""

    def feed(self, line: Line) -> None:
        text = line.text.strip()
        if not line.starts_record and not text.startswith(_NODES + _QUEUE):
            self._body(text, line)
            return
        if self._queue is _QueueEnd.UNMARKED:
            self._close("")
        if text.lower().removeprefix("warn: ") == "cache mismatch":
            self._mismatch(line)
            return
        if text.startswith(_NODES):
            self._begin(line)
            if line.open_block:
                self._damage("Its list of nodes has no end.")
        elif text.startswith(_QUEUE) and self._dump:
            self._begin_queue(self._dump, text, line)
        self._counts(line)
        if text.startswith(_WITH_ENTRIES):
            texts = (value for value in line.values.values() if isinstance(value, str))
            for value in (line.text, *texts):
                for part in value.split("\n"):
                    self._body(part.strip(), line)
        self._close_if_whole(line)

    def finish(self, ended_cleanly: bool) -> None:
        self._close("" if self._queue is _QueueEnd.UNMARKED and ended_cleanly else _NO_QUEUE)

    def _begin(self, line: Line, damage: str = "") -> Dump:
        self._close(_NO_QUEUE)
        self._dump = Dump(time=line.time, logged=self._logged, incomplete=damage)
        self._logged = {}
        self.dumps.append(self._dump)
        return self._dump

    def _begin_queue(self, dump: Dump, text: str, line: Line) -> None:
        self._node = None
        self._into = dump.queue
        self._queue = _QueueEnd.UNMARKED if text.startswith(f"{_QUEUE[0]}:") else _QueueEnd.MARKED
        if not text.startswith(_QUEUE[0]):
            dump.source = "godel-binder" if "binder" in text else "godel-scheduler"
        items = (
            item.strip().rpartition(":") for item in str(line.values.get("summary", "")).split(";")
        )
        dump.summary = {name: int(n) for name, _, n in items if _is_number(n)}

    def _counts(self, line: Line) -> None:
        """Gödel announces how many nodes and pods will follow."""
        if self._dump is None:
            return
        for key, value in line.values.items():
            if _is_number(str(value)):
                if key in ("numberOfNodes", "numNodes"):
                    self._announced.append(_Announced("nodes", int(str(value)), self._dump.nodes))
                elif key in ("numberOfPods", "numPendingPods"):
                    self._announced.append(
                        _Announced("the queue", int(str(value)), self._dump.queue)
                    )

    def _close_if_whole(self, line: Line) -> None:
        if not (self._dump and self._queue and line.sealed):
            return
        queue = self._dump.queue
        counted = next((each.number for each in self._announced if each.entries is queue), None)
        inline = line.text.startswith(_QUEUE[0]) and (
            self._queue is _QueueEnd.UNMARKED or "pods" in line.values
        )
        if inline or counted == len(queue):
            self._close("")

    def _mismatch(self, line: Line) -> None:
        for key, value in line.values.items():
            if (name := _LOGGED.fullmatch(key)) and isinstance(value, list):
                self._logged[f"{name[1]} {name[2]}".lower()] = list(map(str, value))

    def _body(self, text: str, line: Line) -> None:
        if text.startswith("Node name: "):
            if self._dump is None or self._queue:
                self._begin(line, "Its beginning is missing.")
            self._node = CachedNode(text.removeprefix("Node name: "))
            self._into = None
            self._named.append(self._node)
        elif text.startswith("name: ") and self._into is not None:
            if pod := _POD.fullmatch(text):
                self._into.append(CachedPod(*pod.groups()))
            else:
                self._damage("A pod's line is cut or garbled.")
        elif self._node:
            self._about_node(self._node, text)

    def _about_node(self, node: CachedNode, text: str) -> None:
        if text == "Deleted: true":
            node.deleted = True
        elif resources := _RESOURCES.fullmatch(text):
            words = resources[2].replace("ScalarResources:map[", " ").replace("]", " ").split()
            pairs = (word.rpartition(":") for word in words)
            amounts = {
                FIELDS.get(key, key): int(n)
                for key, _, n in pairs
                if _is_number(n.removeprefix("-")) and (key in FIELDS or not key[:1].isupper())
            }
            setattr(node, resources[1].lower(), amounts)
            self._keep(node)
        elif section := _SECTION.fullmatch(text):
            self._into = node.pods if section[1] == "Scheduled" else node.nominated
            self._announced.append(_Announced(node.name, int(section[2]), self._into))
            self._sections.add(node.name)
            self._keep(node)

    def _keep(self, node: CachedNode) -> None:
        """Only a later line proves a name whole: "gpu-1" may be what a cut left of "gpu-10"."""
        if self._dump:
            self._dump.nodes[node.name] = node

    def _damage(self, why: str) -> None:
        if self._dump:
            self._dump.incomplete = self._dump.incomplete or why

    def _close(self, damage: str) -> None:
        for title, number, entries in self._announced:
            if len(entries) != number:
                self._damage(f"It announces {number} entries for {title}, and has {len(entries)}.")
        for node in self._named:
            if not (node.name in self._sections and node.requested and node.allocatable):
                self._damage(f"The entry of {node.name} is cut or garbled.")
        self._damage(damage)
        self._dump = None
        self._reset()


def _is_number(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 20
