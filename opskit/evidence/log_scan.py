"""From one pod's log to the few observations that matter in it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from opskit.discovery.attempts import Attempt, Member, started
from opskit.discovery.directory import Directory, ranks_in
from opskit.evidence.collectives import Wait, compare_waits
from opskit.evidence.observations import SYMPTOMS, Meaning, Observation
from opskit.evidence.signatures import Hit, Signatures

_STAMP = re.compile(
    r"(?P<time>\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d))"
    r"(?:\s|$)(?:std(?:out|err) [FP] )?"
)
_RANK = re.compile(r"\[rank(\d{1,7})\]")
_MPI_RANK = re.compile(r"\[(?:\d+,)?(\d{1,7})\]<std(?:out|err)>")
_RAY = re.compile(r"\((?:[^()]{1,80} )?pid=(\d+)(?:, ip=([\w.:]+))?[^()]{0,200}\)")
_LOCAL_RANK = re.compile(r"\[default(\d+)\]")
_HOST = re.compile(r"([\w.-]+):(?:\d+:\d+ \[| )")
_RELAYS = ("launcher", "submitter", "head", "driver")
_ABOUT_A_DEVICE = (Meaning.FAULT, Meaning.SETUP, Meaning.LINK, Meaning.AMBIGUOUS, Meaning.STUCK)
_SHADOWING = SYMPTOMS | {Meaning.FAULT, Meaning.STOPPED, Meaning.SETUP}
_NEVER_AFTER_A_CRASH = (Meaning.WORKLOAD, Meaning.ENVIRONMENT, Meaning.AMBIGUOUS, Meaning.STOPPED)

_EACH_SIGNATURE = 8
"""Lines that are read of one signature in one log. A node has 8 GPUs, and so 8 ranks."""
_FLUSH = timedelta(seconds=60)
"""Buffered output appears as a process exits, so progress this soon after an error is older."""
_RECENT_LINES = 100
_START_UP = timedelta(minutes=10)
_MOST_LAST_WORDS = 4096


def stamp_of(line: str) -> tuple[datetime | None, str]:
    """The kubelet's or the log store's time, and the rest. A program's own clock has no zone."""
    found = _STAMP.match(line)
    if not found:
        return None, line
    try:
        return datetime.fromisoformat(found["time"]), line[found.end() :]
    except ValueError:
        return None, line


def relays(attempt: Attempt, member: Member) -> bool:
    """Whether the pod prints the lines of processes that run in other pods."""
    runs_mpirun = member.role == "master" and member.rank is None and not member.pod.gpus
    return len(attempt.members) > 1 and (member.role in _RELAYS or runs_mpirun)


@dataclass
class LogScanner:
    """Scans each of an attempt's logs, and then compares them."""

    signatures: Signatures
    attempt: Attempt
    directory: Directory
    _waits: list[Wait] = field(default_factory=list)

    def scan(
        self, source: str, member: Member, text: bytes, *, ended: bool
    ) -> Iterator[Observation]:
        """The errors that the process did not outlive, in order, and then its last line."""
        yield from self.errors(source, member, text, ended=ended)
        last = text[-_MOST_LAST_WORDS:].rstrip().rpartition(b"\n")[2]
        time, line = stamp_of(last.decode(errors="replace"))
        line = line.rpartition("\r")[2]
        match = self.signatures.match(line)
        busy = match and match.signature.meaning is Meaning.PROGRESS
        yield Observation(
            source,
            "progress" if busy else "last-line",
            Meaning.LOG_END,
            "Its log ends with no known error",
            time=time,
            node=member.pod.node_name,
            pod=member.pod.name,
            quote="" if busy else line,
        )

    def errors(
        self, source: str, member: Member, text: bytes, *, ended: bool
    ) -> Iterator[Observation]:
        seen: set[tuple[object, ...]] = set()
        troubled: set[str] = set()
        for hit in self._final_hits(text, ended, member):
            signature = hit.match.signature
            observed, process = self._observed(source, member, hit)
            # A fatal error is repeated by later calls, and brings on others. The first one counts.
            follows = process in troubled or (troubled and not process)
            if signature.only_first and follows and signature.meaning in _NEVER_AFTER_A_CRASH:
                continue
            if observed.meaning in _SHADOWING:
                troubled.add(process)
            self._waits += Wait.from_fields(observed, hit.match.fields)
            for each in self._about_named_ranks(observed, hit):
                key = (
                    each.code,
                    each.pod,
                    each.peer,
                    each.rank if each.pod != member.pod.name else 0,
                )
                if key not in seen:
                    seen.add(key)
                    yield each

    def comparisons(self) -> Iterator[Observation]:
        return compare_waits(self._waits)

    def _final_hits(self, text: bytes, ended: bool, member: Member) -> list[Hit]:
        def search(start: int, end: int | None = None) -> list[Hit]:
            return list(self.signatures.search(text, start, end, most=_EACH_SIGNATURE))

        progress = self.signatures.last_progress(text, len(text))
        hits = search(progress or 0)
        if not ended:
            return hits if hits and self._still_last(text, hits) else []
        if progress is None:
            return hits
        time = _time_at(text, progress)
        if time is not None:
            return search(_first_line_from(text, time - _FLUSH, progress), progress) + hits
        # With no times, an error before the last progress counts only if nothing else explains
        # the exit, and the process then ended by itself.
        exit_ = member.pod.exit
        if any(hit.match.signature.meaning is not Meaning.EXIT for hit in hits):
            return hits
        if exit_ and exit_.exit_code in (0, 137, 143):
            return hits
        return search(_last_lines(text, progress, 20 * _RECENT_LINES), progress) + hits

    def _still_last(self, text: bytes, hits: list[Hit]) -> bool:
        """A process that still runs has outlived its errors, unless it has said little since."""
        start = _last_lines(text, len(text), _RECENT_LINES)
        recent = list(self.signatures.search(text, start))
        if not recent:
            return False
        last_error = stamp_of(recent[-1].line)[0]
        last_line = _time_at(text, _last_lines(text, len(text), 1))
        return not (last_error and last_line and last_line - last_error > _FLUSH)

    def _observed(self, source: str, member: Member, hit: Hit) -> tuple[Observation, str]:
        """The observation, and something that tells its process from the pod's others."""
        signature = hit.match.signature
        time, line = stamp_of(hit.line)
        speaker, rank, process = self._speaker(member, line)
        if speaker is None and not process and signature.meaning not in _ABOUT_A_DEVICE:
            speaker = member
        meaning = signature.meaning
        if signature.at_start and _at_start(member, time):
            meaning = signature.at_start
        observed = replace(
            signature.observed(source, line),
            meaning=meaning,
            time=time,
            node=speaker.pod.node_name if speaker else "",
            pod=speaker.pod.name if speaker else "",
            rank=rank,
            gpu=hit.match.fields.get("gpu", ""),
            peer=hit.match.fields.get("peer", ""),
        )
        return observed, process

    def _speaker(self, member: Member, line: str) -> tuple[Member | None, int | None, str]:
        """The pod in which the line's process ran, if that is known, and its rank and identity."""
        relayed = relays(self.attempt, member)
        own = _RANK.search(line)
        rank = int(own[1]) if own else None
        if mpi := _MPI_RANK.search(line):
            return self.directory.rank(int(mpi[1])).member, int(mpi[1]), mpi[0]
        if ray := _RAY.search(line):
            if ray[2]:
                return self.directory.host(ray[2]).member, rank, f"{ray[2]}/{ray[1]}"
            return (None if member.role == "submitter" else member), rank, ray[1]
        local = _LOCAL_RANK.match(line)
        process = (own[0] if own else "") or (local[0] if local else "")
        if not relayed:
            return member, rank, process
        if (host := _HOST.match(line)) and (named := self.directory.host(host[1]).member):
            return named, rank, process or host[0]
        return (None if rank is None else self.directory.rank(rank).member), rank, process

    def _about_named_ranks(self, observed: Observation, hit: Hit) -> list[Observation]:
        """Some lines are one rank's report about others."""
        named = ranks_in(hit.match.fields.get("ranks", ""))
        return [replace(observed, node="", pod="", rank=rank) for rank in named] or [observed]


def _at_start(member: Member, time: datetime | None) -> bool:
    exit_ = member.pod.exit
    began, time = started(member.pod), time or (exit_.finished_at if exit_ else None)
    return bool(began and time and time - began < _START_UP)


def _time_at(text: bytes, position: int) -> datetime | None:
    return stamp_of(text[position : position + 48].decode(errors="replace"))[0]


def _last_lines(text: bytes, end: int, count: int) -> int:
    """Where the last `count` lines before `end` begin."""
    for _ in range(count):
        if end <= 0:
            break
        end = text.rfind(b"\n", 0, end - 1) + 1
    return end


def _first_line_from(text: bytes, time: datetime, end: int) -> int:
    """Where the first line of that time or later begins. A log is in order of time."""
    low, high = 0, end
    while low < high:
        line = text.rfind(b"\n", 0, (low + high) // 2) + 1
        if (_time_at(text, line) or time) < time:
            low = text.find(b"\n", line) + 1 or high
        else:
            high = line
    return min(low, end)
