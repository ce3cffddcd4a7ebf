"""How a job's own controller says that it ended, in its object and in its events."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from opskit.cluster.reader import Reader
from opskit.discovery.attempts import Attempt, Member, Owner
from opskit.discovery.catalog import by_subject
from opskit.discovery.directory import Directory
from opskit.evidence.log_scan import LogScanner
from opskit.evidence.observations import Meaning, Observation, Window
from opskit.evidence.signatures import Vocabulary, Where
from opskit.model.gaps import Gap
from opskit.model.kinds import EVENTS
from opskit.model.pod import Pod
from opskit.model.workloads import Outcome, RayJob, WorkloadState

NAME = "workload"
_QUEUED_WITHIN = timedelta(minutes=1)
"""A job that is suspended this soon after it was made, with no pod, is waiting in a queue."""


class Workloads:
    name = NAME

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary

    def observe(
        self, reader: Reader, attempt: Attempt, window: Window
    ) -> Iterator[Observation | Gap]:
        if attempt.outcome and _is_failure(attempt, *attempt.outcome):
            yield from self._of_outcome(attempt, *attempt.outcome)
        elif attempt.state != WorkloadState.SUCCEEDED:
            yield from self._of_events(reader, attempt, window)

    def _of_outcome(
        self, attempt: Attempt, owner: Owner, outcome: Outcome
    ) -> Iterator[Observation]:
        is_log = isinstance(owner.workload, RayJob)
        message = "" if is_log else outcome.message
        if seen := self._ending(str(owner), f"{outcome.state} {outcome.reason}: {message}"):
            why = f" ({outcome.reason})" if seen.meaning is Meaning.EXIT and outcome.reason else ""
            yield replace(seen, text=seen.text + why, time=outcome.since, quote=message)
        if is_log:  # KubeRay copies the end of the driver's log here, and then deletes the pods.
            scanner = LogScanner(self._vocabulary[Where.LOG], attempt, Directory(attempt))
            driver = Member(Pod(), "submitter", None, None)
            yield from scanner.errors(NAME, driver, outcome.message.encode(), ended=True)

    def _of_events(self, reader: Reader, attempt: Attempt, window: Window) -> Iterator[Observation]:
        """An attempt that has been restarted is no longer in its owner's status."""
        events = reader.read(EVENTS, attempt.namespace)
        for owner in attempt.owners:
            subject = (attempt.namespace, owner.kind.name, owner.workload.name)
            for event in events.lookup(by_subject, subject):
                time = event.last_seen
                if time is None or time > window.end or (window.start and time < window.start):
                    continue
                seen = self._ending(str(owner), f"Event {event.reason}: {event.text}")
                if seen is None:
                    continue
                # While it has pods, or has not been restarted, it has got over the event.
                blocked = seen.meaning is Meaning.ENVIRONMENT and not attempt.members
                if blocked or (window.superseded and seen.meaning is not Meaning.ENVIRONMENT):
                    yield replace(seen, time=time, quote=event.text)

    def _ending(self, owner: str, line: str) -> Observation | None:
        if (match := self._vocabulary[Where.WORKLOAD].match(line)) is None:
            return None
        seen = match.signature.observed(NAME)
        return replace(seen, text=f"{owner} {seen.text}", ending=True)


def _is_failure(attempt: Attempt, owner: Owner, outcome: Outcome) -> bool:
    if outcome.state is not WorkloadState.SUSPENDED:
        return outcome.state is WorkloadState.FAILED
    made = owner.workload.metadata.creation_timestamp
    return bool(
        attempt.members or (made and outcome.since and outcome.since - made > _QUEUED_WITHIN)
    )
