"""Explanations that need no broken machine."""

from opskit.evidence.observations import NO_ANSWER, Meaning, Observation
from opskit.investigation.case import CLOSE, TIE, Case, waited_on_a_gpu

_EXPLICIT = (Meaning.WORKLOAD, Meaning.ENVIRONMENT, Meaning.DISRUPTION)
_KILLED_FOR_MEMORY = ("cgroup-oom", "node-oom")


def explicit_cause(case: Case, origin: list[Observation]) -> Observation | None:
    """The first thing that the job or the control plane said which explains the failure."""
    early = [seen for seen in case.endings if (case.offset(seen.time) or 0) <= TIE]
    causes = [seen for seen in early if _needs_no_machine(case, seen)]
    dated = (case.offset(seen.time) for seen in case.symptoms)
    onset = min([0, *(offset for offset in dated if offset is not None)])
    began_in = {seen.pod for seen in origin}
    for seen in case.reports:
        latest = (onset if seen.time else 0) + TIE
        moment = case.moment(seen)
        # A pod can take minutes to exit, so its exit does not date a line that the others point to.
        pointed_to = seen.time is None and seen.pod in began_in
        if seen.meaning in _EXPLICIT and (moment is None or moment <= latest or pointed_to):
            causes.append(seen)
    setup = setup_failures(case)
    if not is_singled_out(case, setup):
        causes += setup
    return min(causes, key=case.order, default=None)


def _needs_no_machine(case: Case, ending: Observation) -> bool:
    if ending.meaning is Meaning.LOST:  # Taints are also set by people, on nodes that are fine.
        seen_up = any(sign.meaning is Meaning.RETURN for sign in case.signs.get(ending.node, ()))
        return seen_up and not case.was_down(ending.node)
    return ending.meaning in _EXPLICIT


def setup_failures(case: Case) -> list[Observation]:
    return [seen for seen in (*case.endings, *case.reports) if seen.meaning is Meaning.SETUP]


def is_singled_out(case: Case, setup: list[Observation]) -> bool:
    """One node, or all? A driver is a machine's own fault only if others get past it."""
    affected = {seen.node for seen in setup}
    if not setup or "" in affected or 2 * len(affected) > len(case.attempt.nodes):
        return False
    if any(seen.pod in case.without_gpus and not seen.ending for seen in setup):
        return False  # It is given no driver, and its node may rightly have none.
    if all(seen.ending for seen in setup):  # Their containers started.
        ran = (s for s in case.endings if s.pod and s.meaning in (Meaning.EXIT, Meaning.STOPPED))
        further = {seen.pod: seen.node for seen in ran}
        further |= {pod.name: pod.node_name for pod in case.attempt.pods if pod.phase == "Running"}
    else:
        # A bare progress bar is as likely to be a download's.
        trained = (seen for seen in case.progress if seen.code != "progress-bar")
        further = {s.pod: s.node for s in (*filter(waited_on_a_gpu, case.reports), *trained)}
    others = {node for pod, node in further.items() if pod not in case.without_gpus}
    return bool(others - affected - {""})


def cause_on_a_node(case: Case) -> Observation | None:
    """What a machine says of the job, such as an application's Xid. It names no pod for certain."""
    for node in case.attempt.nodes:
        for sign in case.signs.get(node, ()):
            if sign.meaning not in _EXPLICIT or not case.is_timely(sign):
                continue
            if (case.offset(sign.time) or 0) <= TIE and touched_the_job(case, sign):
                return sign
    return None


def touched_the_job(case: Case, sign: Observation) -> bool:
    """For something that may have hit another pod of the node: did ours suffer from it?"""
    if sign.gpu in case.held:
        return case.held[sign.gpu]
    offset = case.offset(sign.time)
    signs = case.signs.get(sign.node, ())
    own = [*case.ended_on.get(sign.node, ()), *case.reported_on.get(sign.node, ())]
    if sign.code in _KILLED_FOR_MEMORY and _only_waited(own):
        return False
    if offset is None or not own:
        return case.is_hanging(sign.node) or offset is None or abs(offset) <= CLOSE
    if sign.gpu and any(seen.meaning in (Meaning.AMBIGUOUS, Meaning.STUCK) for seen in own):
        return True
    ours = min(abs((case.moment(seen) or 0) - offset) for seen in own)
    neighbours = (case.offset(each.time) for each in signs if each.meaning is Meaning.SHARED)
    theirs = min((abs(other - offset) for other in neighbours if other is not None), default=CLOSE)
    return ours <= CLOSE and ours <= theirs + TIE / 2


def _only_waited(own: list[Observation]) -> bool:
    """Its processes lived to give up waiting, and none was killed."""
    meanings = {seen.meaning for seen in own}
    return Meaning.TIMEOUT in meanings and Meaning.AMBIGUOUS not in meanings


def outside_stop(case: Case) -> Observation | None:
    """A signal or a deletion that came before anything else had failed."""
    stops = [seen for seen in (*case.reports, *case.endings) if seen.meaning is Meaning.STOPPED]
    attempt = case.attempt
    unknown = any(
        m.gone and m.pod.name not in case.ending_of and not m.pod.finished for m in attempt.members
    )
    if not stops or unknown or attempt.unplaced:  # The pod that failed first may be among those.
        return None
    stop = min(stops, key=lambda seen: case.moment(seen) or 0)
    stopped = {seen.pod for seen in stops}
    moment = case.moment(stop) or 0
    exact = stop.time is not None

    def came_first(seen: Observation) -> bool:
        other = case.offset(seen.time)
        if other is None:  # A pointer is what peers print next. Anything else may have come before.
            return not seen.ending and seen.meaning is not Meaning.PEER and seen.pod not in stopped
        # A line with no time came before its own pod's exit, so it wins a tie.
        return other <= moment if exact else other < moment

    others = [seen for seen in case.endings if seen.pod not in stopped or not seen.pod]
    restarted = any(seen.code == "restarted" for seen in others)
    return None if restarted or any(map(came_first, [*others, *case.symptoms])) else stop


def network_cause(case: Case) -> list[Observation]:
    """Port errors on several nodes, or nodes that cannot reach each other with no one in common."""
    signs = (sign for node in case.attempt.nodes for sign in case.signs.get(node, ()))
    timely = [*case.reports, *filter(case.bears_on_it, signs)]
    if shown := [seen for seen in timely if seen.meaning is Meaning.NETWORK]:
        return shown
    unanswered = [s for s in case.reports if s.meaning in NO_ANSWER]
    reporters = {seen.pod for seen in unanswered}
    crashed = any(seen.meaning is Meaning.AMBIGUOUS for seen in case.symptoms)
    if len({seen.node for seen in unanswered} - {""}) < 2 or crashed:
        return []
    named = {seen.peer for seen in unanswered} - {""}
    if not named:
        return unanswered if reporters >= case.last_lines.keys() else []
    return [] if len(named - reporters) == 1 else unanswered
