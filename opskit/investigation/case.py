"""Gathering what is known of one attempt."""

import re
from datetime import timedelta

from opskit.cluster.base import Cluster
from opskit.discovery.attempts import Attempt
from opskit.investigation.endings import endings, scheduled_to
from opskit.investigation.signs import Scene, survey
from opskit.investigation.verdict import Case
from opskit.model.kinds import EVENTS, PODS
from opskit.model.objects import Event

_RESUBMITTED_WITHIN = timedelta(hours=1)
_INDEX = re.compile(r"-\d+(-[a-z0-9]{5})?$|-[a-z0-9]{5}$")


def _family(pod: str) -> str:
    """A pod's name without its index and random suffix, which its siblings share."""
    return _INDEX.sub("", pod)


def _by_pod_family(event: Event) -> list[tuple[str, str]]:
    subject = event.subject
    return [(event.namespace, _family(subject.name))] if subject.kind == "Pod" else []


def pod_events(cluster: Cluster, attempt: Attempt, following: Attempt | None = None) -> list[Event]:
    """Events about the attempt's pods, also about those that no longer exist."""
    namespace, store = attempt.namespace, cluster.read(EVENTS, attempt.namespace)
    members = {member.pod.name: member.pod.uid for member in attempt.members}
    begin, end = attempt.started, following.started if following else None

    def belongs(event: Event) -> bool:
        subject, time = event.subject, event.last_seen
        if subject.uid and members.get(subject.name):
            return members[subject.name] == subject.uid
        if subject.name not in members and cluster.require(PODS, namespace).get(subject.name):
            return False
        early = (
            begin and time and time < begin - timedelta(seconds=30 * (event.reason == "Scheduled"))
        )
        return not (early or (end and time and time >= end))

    families = {(namespace, _family(name)) for name in members}
    return [e for key in sorted(families) for e in store.lookup(_by_pod_family, key) if belongs(e)]


def case_of(
    cluster: Cluster, attempt: Attempt, following: Attempt | None, scene: Scene | None = None
) -> Case:
    events = pod_events(cluster, attempt, following)
    nodes = sorted({*attempt.nodes, *scheduled_to(events).values()})
    scene = scene or survey(cluster, set(nodes))
    return Case(attempt, nodes, endings(attempt, events, scene.journals, cluster.now()), scene)


def latest_failure(cluster: Cluster, attempts: list[Attempt]) -> Case:
    """The last attempt that failed, unless it belongs to an earlier job of the same name."""
    last = case_of(cluster, attempts[-1], None)
    for index in range(len(attempts) - 2, -1, -1) if not last.endings else ():
        attempt, following = attempts[index], attempts[index + 1]
        case = case_of(cluster, attempt, following)
        resubmitted = case.first and following.started and following.started - case.first
        if attempt.uid != following.uid and not (resubmitted and resubmitted < _RESUBMITTED_WITHIN):
            break
        if case.endings:
            return case
    return last
