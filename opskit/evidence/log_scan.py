"""From one pod's log to the few observations that matter in it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial

from opskit.discovery.attempts import Attempt, Member, started
from opskit.discovery.directory import Directory, ranks_in
from opskit.evidence.collectives import CollectiveWait, compare_waits
from opskit.evidence.log_times import (
    FLUSH,
    Lifetime,
    first_line_from,
    last_lines,
    stamp_of,
    time_at,
)
from opskit.evidence.observations import SYMPTOMS, Meaning, Observation
from opskit.evidence.signatures import Hit, Signatures
from opskit.evidence.speakers import first_raiser, speaker_of
from opskit.model.pod import SIGNALLED

_ABOUT_A_DEVICE = (Meaning.FAULT, Meaning.SETUP, Meaning.LINK, Meaning.AMBIGUOUS, Meaning.STUCK)
_RAISED_AGAIN = (*_ABOUT_A_DEVICE, Meaning.WORKLOAD, Meaning.ENVIRONMENT)
_SHADOWING = SYMPTOMS | {Meaning.FAULT, Meaning.STOPPED, Meaning.SETUP}
_NEVER_AFTER_A_CRASH = (Meaning.WORKLOAD, Meaning.ENVIRONMENT, Meaning.AMBIGUOUS, Meaning.STOPPED)

_EACH_SIGNATURE = 8
"""Lines that are read of one signature in one log. A node has 8 GPUs, and so 8 ranks."""
_RECENT_LINES = 100
_START_UP = timedelta(minutes=10)
_SEPARATE_TROUBLE = timedelta(minutes=35)
"""Longer than NCCL's timeout, so the earlier trouble did not bring on the later."""
_MOST_LAST_WORDS = 4096
_MOST_LEAD_UP = 2**14
"""Bytes before a line that can bear on it, such as its traceback."""
_STRAY_PROGRESS = 2
"""A dying process still draws its progress bar once or twice."""


@dataclass
class LogScanner:
    """Scans each of an attempt's logs, and then compares them."""

    signatures: Signatures
    attempt: Attempt
    directory: Directory
    _waits: list[CollectiveWait] = field(default_factory=list)

    def scan(
        self, source: str, member: Member, text: bytes, *, ended: bool
    ) -> Iterator[Observation]:
        """The errors that the process did not outlive, its last progress, and its last line."""
        progress = self.signatures.last_progress(text, len(text))
        yield from self._errors(source, member, text, ended, progress)
        about = partial(Observation, source, node=member.pod.node_name, pod=member.pod.name)
        if progress is not None:
            for place in self._with_earlier_progress(text, progress):
                step = text[place : place + _MOST_LAST_WORDS].partition(b"\n")[0]
                match = self.signatures.match(step)
                code = match.signature.code if match else "progress-bar"
                time = _believed(member, time_at(text, place))
                yield about(code, Meaning.PROGRESS, "It got work done", time=time)
        last = text[-_MOST_LAST_WORDS:].rstrip().rpartition(b"\n")[2]
        time, line = stamp_of(last.decode(errors="replace"))
        line = line.rpartition("\r")[2]
        yield about(
            "last-line",
            Meaning.LOG_END,
            "Its log ends with no known error",
            time=_believed(member, time),
            quote="" if self._is_progress(line) else line,
        )

    def _with_earlier_progress(self, text: bytes, last: int) -> list[int]:
        """The last may be old output that was flushed at exit. One well before it is not."""
        if (time := time_at(text, last)) is None:
            return [last]
        earlier = self.signatures.last_progress(text, first_line_from(text, time - 2 * FLUSH, last))
        return [last] if earlier is None else [earlier, last]

    def errors(
        self, source: str, member: Member, text: bytes, *, ended: bool
    ) -> Iterator[Observation]:
        progress = self.signatures.last_progress(text, len(text))
        return self._errors(source, member, text, ended, progress)

    def _errors(
        self, source: str, member: Member, text: bytes, ended: bool, progress: int | None
    ) -> Iterator[Observation]:
        seen: set[tuple[object, ...]] = set()
        troubled: dict[str, datetime | None] = {}
        previous = 0
        for hit in self._final_hits(text, ended, member, progress):
            signature = hit.match.signature
            observed, process = self._observed(source, member, hit, text, previous)
            previous = hit.start
            # A fatal error is repeated by later calls, and brings on others. The first one counts.
            earlier = (time for who, time in troubled.items() if process in (who, ""))
            follows = any(not _far_apart(time, observed.time) for time in earlier)
            if signature.only_first and follows and signature.meaning in _NEVER_AFTER_A_CRASH:
                continue
            if observed.meaning in _SHADOWING:
                troubled[process] = observed.time
            self._waits += CollectiveWait.from_fields(observed, hit.match.fields)
            for each in self._about_named_ranks(observed, hit):
                key = (
                    each.code,
                    each.pod,
                    each.peer,
                    each.port,
                    each.rank if each.pod != member.pod.name else 0,
                )
                if key not in seen:
                    seen.add(key)
                    yield each

    def comparisons(self) -> Iterator[Observation]:
        return compare_waits(self._waits)

    def _final_hits(
        self, text: bytes, ended: bool, member: Member, progress: int | None
    ) -> list[Hit]:
        def search(start: int, end: int | None = None) -> list[Hit]:
            return list(self.signatures.search(text, start, end, most=_EACH_SIGNATURE))

        hits = search(progress or 0)
        if not ended:
            return hits if hits and self._still_last(text, hits) else []
        if progress is None:
            return hits
        time = time_at(text, progress)
        if time is not None:
            return search(first_line_from(text, time - FLUSH, progress), progress) + hits
        # With no times, an error before the last progress counts only if nothing else explains
        # the exit, and the process then ended by itself. Symptoms do not explain one just before.
        exit_ = member.pod.exit
        after = {hit.match.signature.meaning for hit in hits} - {Meaning.EXIT}
        if after - SYMPTOMS:
            return hits
        if after or (exit_ and exit_.exit_code in (0, *SIGNALLED)):
            return search(self._before_stray_progress(text, progress), progress) + hits
        return search(last_lines(text, progress, 20 * _RECENT_LINES), progress) + hits

    def _before_stray_progress(self, text: bytes, progress: int) -> int:
        """Where the last stretch begins that has no more than stray progress in it."""
        position = text.find(b"\n", progress) + 1 or len(text)
        shown = 0
        start = max(last_lines(text, position, _RECENT_LINES), position - _MOST_LEAD_UP)
        for line in reversed(text[start:position].splitlines(keepends=True)):
            shown += self._is_progress(line)
            if shown > _STRAY_PROGRESS:
                break
            position -= len(line)
        return position

    def _is_progress(self, line: str | bytes) -> bool:
        match = self.signatures.match(line)
        return match is not None and match.signature.meaning is Meaning.PROGRESS

    def _still_last(self, text: bytes, hits: list[Hit]) -> bool:
        """A process that still runs has outlived its errors, unless it has said little since."""
        start = last_lines(text, len(text), _RECENT_LINES)
        recent = list(self.signatures.search(text, start))
        if not recent:
            return False
        last_error = stamp_of(recent[-1].line)[0]
        last_line = time_at(text, last_lines(text, len(text), 1))
        return not (last_error and last_line and last_line - last_error > FLUSH)

    def _observed(
        self, source: str, member: Member, hit: Hit, text: bytes, previous: int
    ) -> tuple[Observation, str]:
        """The observation, and something that tells its process from the pod's others."""
        signature = hit.match.signature
        time, line = stamp_of(hit.line)
        time = _believed(member, time)
        start = max(hit.start - _MOST_LEAD_UP, 0)
        raiser = None
        if signature.meaning in _RAISED_AGAIN:  # The error before it ended any earlier traceback.
            raiser = first_raiser(self.directory, text[max(start, previous) : hit.start])
        speaker, rank, process = raiser or speaker_of(
            self.attempt, self.directory, member, line, text[start : hit.start]
        )
        if speaker is None and not process and signature.meaning not in _ABOUT_A_DEVICE:
            speaker = member
        meaning = signature.meaning
        if signature.at_start and _at_start(member, time):
            meaning = signature.at_start
        observed = replace(
            signature.observed(source, self.signatures.excerpt(line)),
            meaning=meaning,
            time=time,
            node=speaker.pod.node_name if speaker else "",
            pod=speaker.pod.name if speaker else "",
            rank=rank,
            gpu=hit.match.fields.get("gpu", ""),
            peer=hit.match.fields.get("peer", ""),
            port=hit.match.fields.get("port", ""),
            witness=member.pod.name,
        )
        return observed, process

    def _about_named_ranks(self, observed: Observation, hit: Hit) -> list[Observation]:
        """Some lines are one rank's report about others."""
        named = ranks_in(hit.match.fields.get("ranks", ""))
        return [replace(observed, node="", pod="", rank=rank) for rank in named] or [observed]


def _believed(member: Member, time: datetime | None) -> datetime | None:
    """The log is this pod's, so a time outside its life comes from a program's wrong clock."""
    return time if time and Lifetime.of(member).holds(time) else None


def _far_apart(earlier: datetime | None, later: datetime | None) -> bool:
    return bool(earlier and later and later - earlier > _SEPARATE_TROUBLE)


def _at_start(member: Member, time: datetime | None) -> bool:
    exit_ = member.pod.exit
    began = started(member.pod)
    time = time or (exit_.finished_at if exit_ else None)
    return bool(began and time and time - began < _START_UP)
