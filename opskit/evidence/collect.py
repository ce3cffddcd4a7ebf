"""Asking every source about an attempt, and tying what they saw to its pods and nodes."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from opskit.cluster.reader import Reader
from opskit.cluster.selectors import named
from opskit.config import Config
from opskit.detection.detector import Detector
from opskit.discovery.attempts import Attempt
from opskit.discovery.directory import Directory
from opskit.errors import InvalidInput, OpskitError
from opskit.evidence.device_events import without_repeats
from opskit.evidence.observations import EvidenceSource, Meaning, Observation, Window
from opskit.evidence.signatures import MOST_QUOTED, Vocabulary, load_signatures, vocabulary
from opskit.evidence.sources.attached import Attached
from opskit.evidence.sources.logs import Logs, Sample
from opskit.evidence.sources.metrics import CaseFiles, MetricsSource
from opskit.evidence.sources.nodes import Nodes
from opskit.evidence.sources.pods import Pods
from opskit.evidence.sources.shared_nodes import sharing
from opskit.evidence.sources.workloads import Workloads
from opskit.model.gaps import Cause, Gap, gap_from
from opskit.model.kinds import NODES
from opskit.support.plugins import load_plugins
from opskit.support.redaction import redact

Paths = Sequence[str | os.PathLike[str]]


class Evidence(NamedTuple):
    observations: list[Observation]
    """Where one names a peer that could be found, `peer` is that pod's name."""
    gaps: list[Gap]


@dataclass(frozen=True)
class Extras:
    """What a caller adds to the sources that are always asked."""

    attach: Paths = ()
    sources: Sequence[EvidenceSource] = ()
    detectors: Sequence[Detector] = ()
    signatures: Paths = ()


def site_vocabulary(config: Config, paths: Paths = ()) -> tuple[Vocabulary, list[Gap]]:
    own = [each for path in (*paths, *config.evidence.signatures) for each in load_signatures(path)]
    installed, failures = load_plugins("opskit.signatures", (), load_signatures)
    own += (each for pack in installed for each in pack)
    return vocabulary(tuple(own)), _as_gaps(failures)


class Collector:
    """With `many`, it reads the fleet once, and is then asked about attempt after attempt."""

    def __init__(self, reader: Reader, extras: Extras, *, many: bool = False) -> None:
        self._reader = reader
        words, self._gaps = site_vocabulary(reader.config, extras.signatures)
        named = reader.config.evidence.sources
        installed, failures = load_plugins("opskit.sources", named, as_source)
        self._gaps += _as_gaps(failures)
        self._endings: list[EvidenceSource] = [Pods(words), Workloads(words)]
        self._sources = [*self._endings, Nodes(words, extras.detectors, many=many)]
        if extras.attach:
            self._sources.append(Attached(words, extras.attach))
        self._sources.append(CaseFiles())
        self.metrics = MetricsSource()
        self._logs = Logs(words)
        self._teams = [*map(as_source, extras.sources), *installed]

    def endings(self, attempt: Attempt, window: Window) -> list[Observation]:
        """Only what its pods and its workload say of themselves, which is quick to learn."""
        found = (each for s in self._endings for each in s.observe(self._reader, attempt, window))
        return _observations(found)

    @property
    def looks_by_time(self) -> bool:
        """Whether any source has a use for `Window.failed_at`."""
        return bool(self._teams or self._reader.metrics())

    def collect(self, attempt: Attempt, window: Window, *, metrics: bool = True) -> "Collected":
        reader = self._reader
        ours = [each for s in self._sources for each in s.observe(reader, attempt, window)]
        if metrics:
            sampled = list(self.metrics.observe(reader, attempt, window))
            ours += without_repeats(_observations(sampled), _observations(ours))
            ours += (each for each in sampled if isinstance(each, Gap))
        teams = [each for s in self._teams for each in _guarded(s, reader, attempt, window)]
        return Collected(reader, attempt, window, self._logs, [*self._gaps, *ours], teams)


@dataclass(frozen=True)
class Collected:
    """What every source has said but the logs, which cost the most."""

    reader: Reader
    attempt: Attempt
    window: Window
    logs: Logs
    ours: list[Observation | Gap]
    teams: list[Observation | Gap]

    def without_logs(self) -> Evidence:
        return self._with(())

    def with_logs(self, sample: Sample | None = None) -> Evidence:
        seen = (each for each in self.ours if isinstance(each, Observation))
        attached = {each.pod for each in seen if each.meaning is Meaning.LOG_END}
        read = self.logs.observe(self.reader, self.attempt, self.window, attached, sample)
        return self._with(read)

    def _with(self, from_logs: Iterable[Observation | Gap]) -> Evidence:
        found = [*self.ours, *from_logs, *self.teams]
        found += sharing(self.reader, self.attempt, _observations(found))
        seen = _observations(found)
        gaps = dict.fromkeys(each for each in found if isinstance(each, Gap))
        ranks = {each.rank: each.pod for each in seen if each.rank is not None and each.pod}
        directory = Directory.of(self.reader, self.attempt, ranks)
        return Evidence([_attributed(each, directory) for each in seen], list(gaps))


def _observations(found: Iterable[Observation | Gap]) -> list[Observation]:
    return [each for each in found if isinstance(each, Observation)]


def as_source(source: object) -> EvidenceSource:
    made = source() if isinstance(source, type) else source
    if not isinstance(made, EvidenceSource):
        raise InvalidInput(
            f"{made!r} is not an evidence source. Give your class `name` and "
            "`observe(reader, attempt, window)`."
        )
    return made


def quotable(text: str) -> str:
    """Redacted first, because a cut could leave a secret that no longer looks like one."""
    line = " ".join(redact(text).split())
    return line if len(line) <= MOST_QUOTED else f"{line[: MOST_QUOTED - 1]}…"


def _as_gaps(failures: dict[str, str]) -> list[Gap]:
    return [Gap(name, Cause.UNREADABLE, detail) for name, detail in failures.items()]


def _guarded(
    source: EvidenceSource, reader: Reader, attempt: Attempt, window: Window
) -> Iterator[Observation | Gap]:
    """A team's source may raise or yield anything. The verdict goes on without the rest of it."""
    directory = Directory.of(reader, attempt)
    try:
        found: Iterable[object] = source.observe(reader, attempt, window)
        for each in found:
            yield _on_a_known_node(source.name, _checked(each), reader, attempt, directory)
    except Exception as error:
        why = str(error) if isinstance(error, OpskitError) else repr(error)
        detail = quotable(f"The source {source.name!r} failed: {why}")
        yield gap_from(source.name, error)._replace(detail=detail)


def _checked(found: object) -> Observation | Gap:
    if isinstance(found, Gap):
        return Gap(found.source, Cause(found.cause), quotable(found.detail))
    if not isinstance(found, Observation):
        raise InvalidInput(f"it gave a {type(found).__name__}. Yield Observations and Gaps.")
    for time in (found.time, found.until, found.latest):
        if time is not None and not (isinstance(time, datetime) and time.tzinfo):
            raise InvalidInput(
                f"{found.code!r} has the time {time!r}. Give a datetime with a zone."
            )
    widespread = found.widespread and Meaning(found.widespread)
    return replace(
        found, meaning=Meaning(found.meaning), widespread=widespread, text=quotable(found.text)
    )


def _on_a_known_node(
    source: str, found: Observation | Gap, reader: Reader, attempt: Attempt, directory: Directory
) -> Observation | Gap:
    """Another system may know a node by its host name or address."""
    if isinstance(found, Gap) or not found.node or found.node in attempt.nodes:
        return found
    if reader.read(NODES, only=named([found.node])).get(found.node):
        return found
    if member := directory.host(found.node).member:
        return replace(found, node=member.pod.node_name)
    if attempt.unplaced:  # It may be one that has been deleted since.
        return found
    detail = (
        f"The source {source!r} speaks of {found.node!r}, which is no known node: {found.text}."
    )
    return Gap(source, Cause.PARTIAL, quotable(detail))


def _attributed(seen: Observation, directory: Directory) -> Observation:
    if not seen.node:
        member = directory.pod(seen.pod)
        if not seen.pod and seen.rank is not None:
            member = directory.rank(seen.rank).member
        if member:
            seen = replace(seen, pod=member.pod.name, node=member.pod.node_name)
    if seen.peer:
        number = seen.peer.removeprefix("rank ")
        place = directory.rank(int(number)) if number.isdecimal() else directory.host(seen.peer)
        seen = replace(seen, peer=place.member.pod.name) if place.member else seen
    return seen
