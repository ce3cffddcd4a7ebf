"""Where a failure began, which is not the same as whether a machine is at fault."""

import re
from collections import defaultdict
from dataclasses import dataclass

from opskit.evidence.observations import Meaning, Observation
from opskit.evidence.speakers import relays
from opskit.investigation.case import CLOSE, Case
from opskit.support.text import count

_POINTERS = (Meaning.PEER, Meaning.UNREACHABLE, Meaning.FABRIC)
_WAITING = (*_POINTERS, Meaning.TIMEOUT)
_VARIES = re.compile(r"0x[0-9a-f]+|[0-9a-f]{8,}|\d+|-[a-z0-9]{5}\b")
SOURCE = "comparison"


@dataclass(frozen=True)
class LogGroup:
    """Pods whose logs say the same."""

    says: str
    pods: tuple[str, ...]
    line: str
    """As the first of them printed it."""
    known: bool
    """Whether a signature matched."""
    differs: bool = False


def find_origin(case: Case) -> list[Observation]:
    """From the most telling kind of evidence that there is. STUCK ones mean that the job hung."""
    stuck = [seen for seen in case.reports if seen.meaning is Meaning.STUCK]
    crashes = _crashes(case)
    blocked = _pods_that_point_elsewhere(case)
    unprovoked = [
        seen
        for seen in crashes
        if seen.pod not in blocked or _before(case, seen, blocked[seen.pod])
    ]
    if stuck and {seen.node for seen in stuck}.isdisjoint(seen.node for seen in unprovoked):
        return stuck
    return (
        _earliest(case, unprovoked)
        or _silent_among_waiting(case)
        or _ends_of_the_pointers(case)
        or _earliest(case, crashes)
        or _odd_last_lines(case)
    )


def _crashes(case: Case) -> list[Observation]:
    signs = (
        sign for node in case.attempt.nodes for sign in case.near(node, CLOSE, Meaning.AMBIGUOUS)
    )
    ours = (sign for sign in signs if case.is_timely(sign) and case.held.get(sign.gpu, True))
    everything = (*case.endings, *case.reports, *ours)
    return [seen for seen in everything if seen.meaning is Meaning.AMBIGUOUS]


def _pods_that_point_elsewhere(case: Case) -> dict[str, Observation]:
    """By pod, its first line that says it was waiting for another."""
    waiting = (s for s in reversed(case.reports) if s.meaning in _WAITING and s.peer != s.pod)
    return {seen.pod: seen for seen in waiting}


def _before(case: Case, one: Observation, other: Observation) -> bool:
    return bool(one.time and other.time and one.time < other.time)


def _earliest(case: Case, observations: list[Observation]) -> list[Observation]:
    """One for each pod that ties for first."""
    first = min((case.moment(seen) or 0 for seen in observations), default=0)
    tied = (seen for seen in reversed(observations) if (case.moment(seen) or 0) == first)
    return list({seen.pod or seen.node: seen for seen in tied}.values())[::-1]


def _silent_among_waiting(case: Case) -> list[Observation]:
    """Among pods that all say that they waited, look at the one that does not."""
    waited = {seen.pod for seen in case.reports if seen.meaning in _WAITING}
    timed_out = {seen.pod for seen in case.reports if seen.meaning is Meaning.TIMEOUT}
    if not timed_out:
        return []
    attempt = case.attempt
    relayers = {member.pod.name for member in attempt.members if relays(attempt, member)}
    relayed = not relayers.isdisjoint(case.last_lines) and bool(waited - relayers)
    waited -= relayers
    with_gpus = any(pod.gpus for pod in attempt.pods)
    silent = [
        member
        for member in attempt.members
        if member.pod.name not in waited and member.pod.name not in relayers
        if member.pod.gpus or not with_gpus
        if relayed or member.pod.name in case.last_lines or not (member.gone or member.pod.finished)
    ]
    alive = all(not member.pod.finished for member in silent)
    if len(silent) > len(waited) - (not alive):
        return []
    others = f"while {count(len(waited), 'other')} gave up waiting"
    found = []
    for member in silent:
        pod = member.pod
        ending = case.ending_of.get(member.pod.name)
        meaning = Meaning.STUCK
        text = f"It alone logged no timeout, {others}"
        advice = ""
        if pod.phase == "Pending":
            text = f"It never started, {others}"
            advice = "Find out why that pod is still Pending."
        elif ending and ending.meaning is Meaning.EXIT and case.offset(ending.time) == 0:
            meaning = Meaning.NOTE
            text = f"It exited first, with no known error, {others}"
        last = case.last_lines.get(pod.name)
        found.append(
            Observation(
                SOURCE,
                "silent",
                meaning,
                text,
                time=last.time if last else None,
                node=pod.node_name,
                pod=pod.name,
                quote=last.quote if last else "",
                advice=advice,
            )
        )
    return found


def named_by(case: Case, *meanings: Meaning) -> dict[str, list[Observation]]:
    """By pod, the lines of other pods that name it. A pod's own proxy is not a peer."""
    pods = {member.pod.name for member in case.attempt.members}
    naming: dict[str, list[Observation]] = defaultdict(list)
    for seen in case.reports:
        if seen.meaning in meanings and seen.peer in pods and seen.peer != seen.pod:
            naming[seen.peer].append(seen)
    return naming


def _ends_of_the_pointers(case: Case) -> list[Observation]:
    """Peers name innocent peers as a failure spreads, so follow them to a pod that names none."""
    naming = named_by(case, *_POINTERS)
    waiting = {s.pod for s in case.reports if s.meaning is Meaning.TIMEOUT}
    waiting |= {seen.pod for lines in naming.values() for seen in lines}
    votes = {pod: len({seen.pod for seen in lines}) for pod, lines in naming.items()}
    ends = [pod for pod in votes if pod not in waiting]
    most = max((votes[pod] for pod in ends or votes), default=0)
    chosen = [pod for pod in ends or votes if votes[pod] == most]
    if not ends and (most < 2 or len(chosen) > 1):  # They all name each other.
        return []
    nodes = {member.pod.name: member.pod.node_name for member in case.attempt.members}
    return [
        Observation(
            SOURCE,
            "named-by-peers",
            Meaning.NOTE,
            f"It stopped answering {count(most, 'other pod')}",
            time=naming[pod][0].time,
            node=nodes[pod],
            pod=pod,
            quote=naming[pod][0].quote,
            witness=naming[pod][0].witness,
            advice=naming[pod][0].advice,
        )
        for pod in chosen
    ]


def _odd_last_lines(case: Case) -> list[Observation]:
    """With no signature to go by, the pod whose log ends otherwise than all the others'."""
    groups = group_logs(case)
    odd = [group for group in groups if group.differs and not group.known and group.line]
    if len(groups) != 2 or not odd:
        return []
    text = f"Its log ends otherwise than those of {count(len(groups[-1].pods), 'other pod')}"
    launchers = {m.pod.name for m in case.attempt.members if relays(case.attempt, m)}
    last = (case.last_lines[pod] for pod in odd[0].pods if pod not in launchers)
    return [
        Observation(
            SOURCE,
            "differs",
            Meaning.NOTE,
            text,
            time=s.time,
            node=s.node,
            pod=s.pod,
            quote=s.quote,
        )
        for s in last
    ]


def group_logs(case: Case) -> list[LogGroup]:
    """By the first error of each pod, or else by its last line. The smallest group comes first."""
    leads: dict[str, Observation] = {}
    for seen in sorted(case.reports, key=lambda each: each.meaning is Meaning.EXIT):
        if seen.pod in case.last_lines and seen.quote:
            leads.setdefault(seen.pod, seen)
    grouped: dict[tuple[bool, str], list[Observation]] = defaultdict(list)
    for pod, last in sorted(case.last_lines.items()):  # Logs arrive in no fixed order.
        if pod in leads:
            lead = leads[pod]
            # One signature matches all of a job's own errors, and they may well differ.
            words = _VARIES.sub("#", lead.quote) if lead.code == "exception" else ""
            grouped[True, lead.code + words].append(lead)
        else:
            grouped[False, _VARIES.sub("#", last.quote) if pod in case.ending_of else ""].append(
                last
            )
    most = max(map(len, grouped.values()), default=0)
    few = max(len(case.last_lines) // 8, 1)
    groups = [
        LogGroup(
            lines[0].text,
            tuple(sorted(seen.pod for seen in lines)),
            lines[0].quote if key else "",
            known,
            differs=len(lines) <= few and 2 * most > len(case.last_lines) and len(lines) < most,
        )
        for (known, key), lines in grouped.items()
    ]
    return sorted(groups, key=lambda group: (len(group.pods), group.pods))
