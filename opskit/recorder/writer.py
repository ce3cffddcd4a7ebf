"""Looking at one job, and writing a case file for each of its failures that needs one."""

import hashlib
import logging
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any

from opskit.cluster.cases import CaseFile, CaseName, whole
from opskit.cluster.contents import as_saved
from opskit.cluster.importers.logs import SavedLog
from opskit.cluster.live import LiveCluster
from opskit.cluster.reader import Log
from opskit.cluster.remembered import Remembered
from opskit.discovery.attempts import Attempt
from opskit.discovery.lookup import discover
from opskit.errors import InvalidInput
from opskit.evidence.collect import Collector, Extras
from opskit.evidence.observations import Meaning
from opskit.evidence.sources.logs import as_gap, log_requests
from opskit.investigation.case import LAG, Case
from opskit.investigation.examination import by_its_endings, examine, with_lost_attempt
from opskit.metrics.saved import Keeping
from opskit.model.kinds import Kind
from opskit.model.workloads import Workload
from opskit.recorder.contents import case_contents
from opskit.recorder.folder import Folder
from opskit.recorder.race import MOST_LOG_BYTES, LogRace, tail
from opskit.recorder.triggers import Job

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
        self._cluster, self._folder, self._race = cluster, folder, race
        self._origin = cluster.server, cluster.binding.uid()

    def record(self, job: Job, deleted: Deleted, *, with_metrics: bool) -> list[Attempt]:
        """Returns the attempts whose files may yet gain something."""
        now = self._cluster.now()
        metrics = self._cluster.metrics() if with_metrics else None
        keeping = Keeping(metrics) if metrics else None
        reader = Remembered(self._cluster, keeping, as_of=now)
        for kind, workload in deleted:
            reader.remember(kind, [workload])
        written = self._take_in(reader, self._folder.of(job)[-_MOST_ATTEMPTS:])
        attempts = discover(reader, *job).attempts
        if not attempts:
            return []
        collector, unsettled = Collector(reader, Extras()), []
        for attempt, following in _in_pairs(with_lost_attempt(reader, attempts, None)):
            case = by_its_endings(reader, collector, attempt, following)
            if not _is_a_failure(case, following) or (name := self._name(case, now)) is None:
                continue
            last = max((seen.time for seen in case.endings if seen.time), default=name.time)
            if name in written and written[name] >= last + SETTLED:
                continue
            if keeping:
                examine(reader, collector, attempt, following, logs=False)
            contents = case_contents(
                reader,
                [attempt, *filter(None, [following])],
                list(self._logs(reader, attempt)),
                keeping.section() if keeping else None,
                self._origin,
            )
            path = self._folder.write(name, contents)
            _log.log(logging.DEBUG if name in written else logging.INFO, "Wrote %s", path)
            unsettled += [attempt] * (now < last + SETTLED)
        return unsettled

    def _take_in(self, reader: Remembered, files: list[CaseFile]) -> dict[CaseName, datetime]:
        """So that a file is never replaced by a poorer one. Returns when each was written."""
        written = {}
        for file in reversed(files):
            try:
                case = whole(file.path)
            except InvalidInput as error:
                _log.warning("%s", error)
                continue
            if case.cluster_uid == self._origin[1]:
                reader.take_case(file.path, case)
                written[file.name] = case.time
        return written

    def _name(self, case: Case, now: datetime) -> CaseName | None:
        """That of its file, if it has one or should have."""
        attempt = case.attempt
        first = min(case.first or attempt.started or now, now).replace(microsecond=0)
        run = hashlib.sha256(f"{attempt.key}/{attempt.uid}/{attempt.restarts}".encode()).hexdigest()
        new = CaseName(first, attempt.namespace, attempt.job, run[:8])
        files = self._folder.of(Job(attempt.namespace, attempt.job))
        known = [file.name for file in files if file.name.run == new.run]
        if same := [name for name in known if -SETTLED <= name.time - first <= _A_CRASH_LOOP]:
            return min(same, key=lambda name: abs(name.time - first))
        is_looping = attempt.state == "Running" and any(
            first - n.time < _A_CRASH_LOOP for n in known
        )
        return new if self._folder.would_keep(first, now) and not is_looping else None

    def _logs(self, reader: Remembered, attempt: Attempt) -> Iterator[SavedLog]:
        requests = [r for member in attempt.members for r in log_requests(member, reader.now())]
        size = min(MOST_LOG_BYTES, _MOST_CASE_BYTES // max(len(requests), 1))
        caught = {id(request): self._race.caught(request) for request in requests}
        # What still runs may have said more since.
        wanted = [r for r in requests if caught[id(r)] is None or not (r.gone or r.pod.finished)]
        fresh = {
            id(log.request): tail(log.text, size) for log in reader.logs(wanted) if not as_gap(log)
        }
        for request in requests:
            text = fresh.get(id(request), caught[id(request)])
            text = reader.kept_log(request).text if text is None else text
            if text:
                yield as_saved(Log(request, tail(text, size)))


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
