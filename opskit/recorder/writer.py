"""Looking at one job, and writing a case file for each of its failures that needs one."""

import hashlib
import logging
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any

from opskit.cluster.cases import CaseName, whole
from opskit.cluster.contents import as_saved
from opskit.cluster.importers.capture import Capture
from opskit.cluster.importers.logs import SavedLog
from opskit.cluster.live import LiveCluster
from opskit.cluster.reader import Log
from opskit.cluster.remembered import Remembered, find_run
from opskit.discovery.attempts import Attempt
from opskit.discovery.lookup import discover
from opskit.errors import InvalidInput
from opskit.evidence.collect import Collector, Extras
from opskit.evidence.observations import Meaning
from opskit.evidence.sources.logs import as_gap, log_requests
from opskit.investigation.case import LAG, Case
from opskit.investigation.examination import by_its_endings, examine, with_lost_attempt
from opskit.metrics.saved import Keeping, Section
from opskit.model.kinds import Kind
from opskit.model.workloads import Workload
from opskit.recorder.contents import case_contents
from opskit.recorder.folder import Folder
from opskit.recorder.race import MOST_LOG_BYTES, LogRace, tail
from opskit.recorder.triggers import JobKey
from opskit.support.redaction import redact_log

SETTLED = timedelta(seconds=LAG + 20)
"""After a job's last pod has ended. By then a monitor has said whatever it will."""
_A_CRASH_LOOP = timedelta(minutes=45)
"""A pod that keeps restarting gets a new file only this often."""
_MOST_CASE_BYTES = 64 * 2**20
"""Of logs. A large job's pods share it."""
_MOST_ATTEMPTS = 5
_log = logging.getLogger("opskit.recorder")

Deleted = Iterable[tuple[Kind[Any], Workload]]


class Writer:
    def __init__(self, cluster: LiveCluster, folder: Folder, race: LogRace) -> None:
        self._cluster = cluster
        self._folder = folder
        self._race = race
        self._origin = cluster.server, cluster.binding.uid()

    def record(self, job: JobKey, deleted: Deleted, *, with_metrics: bool) -> list[Attempt]:
        """Returns the attempts whose files may yet gain something."""
        now = self._cluster.now()
        metrics = self._cluster.metrics() if with_metrics else None
        keeping = Keeping(metrics) if metrics else None
        reader = Remembered(self._cluster, keeping, as_of=now)
        for kind, workload in deleted:
            reader.remember(kind, [workload])
        written: dict[CaseName, Capture | None] = {}
        self._take_in(reader, _with_outer_names(job), written)
        attempts = discover(reader, *job).attempts
        if self._take_in(reader, {JobKey(each.namespace, each.job) for each in attempts}, written):
            attempts = discover(reader, *job).attempts
        if not attempts:
            return []
        collector = Collector(reader, Extras())
        unsettled = []
        for attempt, following in _in_pairs(with_lost_attempt(reader, attempts, None)):
            case = by_its_endings(reader, collector, attempt, following)
            if not _is_a_failure(case, following) or (name := self._name(case, now)) is None:
                continue
            last = max((seen.time for seen in case.endings if seen.time), default=name.time)
            old = written.get(name)
            is_unread = name not in written and (self._folder.path / str(name)).exists()
            if is_unread or (old and old.time >= last + SETTLED):
                continue
            if keeping:
                examine(reader, collector, attempt, following, logs=False)
            contents = case_contents(
                reader,
                [attempt, *filter(None, [following])],
                list(self._logs(reader, attempt, old)),
                _better_series(keeping, old),
                self._origin,
            )
            path = self._folder.write(name, contents)
            _log.log(logging.DEBUG if old else logging.INFO, "Wrote %s", path)
            if now < last + SETTLED:
                unsettled.append(attempt)
        return unsettled

    def _take_in(
        self, reader: Remembered, jobs: Iterable[JobKey], written: dict[CaseName, Capture | None]
    ) -> bool:
        """So that a file is never replaced by a poorer one. Says whether any was new."""
        files = (file for job in jobs for file in self._folder.of(job)[-_MOST_ATTEMPTS:])
        new = sorted((file for file in files if file.name not in written), reverse=True)
        for file in new:
            written[file.name] = None
            try:
                case = whole(file.path)
            except InvalidInput as error:
                _log.warning("%s", error)
                continue
            if case.cluster_uid == self._origin[1]:
                reader.take_case(file.path, case)
                written[file.name] = case
        return bool(new)

    def _name(self, case: Case, now: datetime) -> CaseName | None:
        """That of its file, if it has one or should have."""
        attempt = case.attempt
        first = min(case.first or attempt.started or now, now).replace(microsecond=0)
        run = hashlib.sha256(f"{attempt.key}/{attempt.uid}/{attempt.restarts}".encode()).hexdigest()
        new = CaseName(first, attempt.namespace, attempt.job, run[:8])
        files = self._folder.of(JobKey(attempt.namespace, attempt.job))
        known = [file.name for file in files if file.name.run == new.run]
        if same := [name for name in known if -SETTLED <= name.time - first <= _A_CRASH_LOOP]:
            return min(same, key=lambda name: abs(name.time - first))
        is_looping = attempt.state == "Running" and any(
            first - n.time < _A_CRASH_LOOP for n in known
        )
        return new if self._folder.would_keep(first, now) and not is_looping else None

    def _logs(
        self, reader: Remembered, attempt: Attempt, old: Capture | None
    ) -> Iterator[SavedLog]:
        requests = [r for member in attempt.members for r in log_requests(member, reader.now())]
        size = min(MOST_LOG_BYTES, _MOST_CASE_BYTES // max(len(requests), 1))
        caught = {id(request): self._race.caught(request) for request in requests}
        # What still runs may have said more since.
        wanted = [r for r in requests if caught[id(r)] is None or not (r.gone or r.pod.finished)]
        fresh = {
            id(log.request): tail(log.text, size) for log in reader.logs(wanted) if not as_gap(log)
        }
        for request in requests:
            text = fresh.get(id(request)) or caught[id(request)] or reader.kept_log(request).text
            # Redacted already here, or it would not match the lines that the file has.
            if text := _joined(find_run(old.logs, request) if old else None, redact_log(text)):
                yield as_saved(Log(request, tail(text, size)))


def _with_outer_names(job: JobKey) -> Iterator[JobKey]:
    """An inner Job's name begins with that of the job under which it is filed."""
    words = job.name.split("-")
    return (JobKey(job.namespace, "-".join(words[: last + 1])) for last in range(len(words)))


def _joined(earlier: bytes | None, text: bytes) -> bytes:
    """The kubelet forgets a run at the second restart, and the first crash tells the most."""
    if not earlier or not text:
        return earlier or text
    place = earlier.find(text.partition(b"\n")[0])  # Its time makes each line unlike any other.
    return earlier.removesuffix(b"\n") + b"\n" + text if place < 0 else earlier[:place] + text


def _better_series(keeping: Keeping | None, old: Capture | None) -> Section | None:
    earlier = old.metrics if old else None
    return earlier if keeping is None or (keeping.gaps and earlier) else keeping.section()


def _in_pairs(attempts: list[Attempt]) -> Iterator[tuple[Attempt, Attempt | None]]:
    """The last few of each job, each with the one that followed it."""
    jobs: dict[str, list[Attempt]] = {}
    for attempt in attempts:
        jobs.setdefault(attempt.job, []).append(attempt)
    for own in jobs.values():
        yield from list(zip(own, [*own[1:], None], strict=True))[-_MOST_ATTEMPTS:]


def _is_a_failure(case: Case, following: Attempt | None) -> bool:
    """A job that was only deleted has not failed. One whose controller made its pods again has."""
    is_restarted = following is not None and following.uid == case.attempt.uid
    return any(is_restarted or seen.meaning is not Meaning.STOPPED for seen in case.endings)
