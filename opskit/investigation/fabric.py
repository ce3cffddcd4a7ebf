"""When trouble on the network is one machine's: its port went down, or its adapter fell silent."""

from collections.abc import Iterator

from opskit.evidence.observations import NO_ANSWER, Meaning, Observation
from opskit.evidence.speakers import relays
from opskit.investigation.case import CLOSE, Case
from opskit.investigation.origin import named_by
from opskit.investigation.sentences import sentence
from opskit.investigation.weights import Clue, Weight

_RETRIES = 30
"""Seconds for which an RDMA adapter tries again, by default."""
_OF_PORTS = (Meaning.LINK, Meaning.LINK_UP)


def port_clues(case: Case, node: str, origin: list[Observation]) -> Iterator[Clue]:
    """Jobs survive a flap, and a node has ports that they never use."""
    signs = [s for s in case.signs.get(node, ()) if s.meaning in _OF_PORTS and case.is_timely(s)]
    if not signs and node not in case.reported_on:
        return
    lines = sorted((*case.reported_on.get(node, ()), *signs), key=case.order)
    latest = {seen.port: seen for seen in lines if seen.meaning is Meaning.LINK}
    ups = [seen for seen in lines if seen.meaning is Meaning.LINK_UP]
    for down in latest.values():
        offset = case.offset(down.time)
        if case.outlived(down):
            yield Clue(Weight.FAR, f"{sentence(down)} The job went on working.", down, offset)
        elif case.is_from_the_kernel(down) and case.came_after_the_exit(down):
            # A pod's virtual function is taken down when the pod ends.
            yield Clue(Weight.FAR, f"{sentence(down)} The pod had ended by then.", down, offset)
        else:
            yield _port_clue(case, down, _outage(case, down, ups), origin)


def _outage(case: Case, down: Observation, ups: list[Observation]) -> float | None:
    """Seconds until the port came back, if it did."""

    def is_another_port(up: Observation) -> bool:  # NCCL and the kernel name a port differently.
        return bool(up.source == down.source and up.port and down.port and up.port != down.port)

    since = case.offset(down.time) or 0
    outages = ((case.offset(up.time) or 0) - since for up in ups if not is_another_port(up))
    return min((seconds for seconds in outages if seconds >= 0), default=None)


def _port_clue(
    case: Case, down: Observation, outage: float | None, origin: list[Observation]
) -> Clue:
    offset = case.offset(down.time)
    felt = any(seen.meaning is not Meaning.AMBIGUOUS for seen in case.symptoms)
    unanswered = any(seen.meaning in NO_ANSWER for seen in case.symptoms)
    if outage is None:
        # A line with no time may be hours old, so a crash is the better reason for the symptoms.
        crashed = down.time is None and any(seen.meaning is Meaning.AMBIGUOUS for seen in origin)
        firm = unanswered or (felt and not crashed)
        counts = felt or bool(down.pod) or (offset or 0) >= -CLOSE
    else:
        firm = unanswered
        counts = unanswered or (felt and outage >= _RETRIES)
    weight = Weight.RETURNED if counts and len(case.attempt.nodes) > 1 else Weight.UNTIED
    back = "" if outage is None else " It came back."
    return Clue(weight, sentence(down) + back, down, offset, circumstantial=not firm)


def unanswering(case: Case, origin: list[Observation]) -> dict[str, list[Observation]]:
    """The one node whose adapter several others could not reach, while its process lived.

    An adapter is also silent once its process has died, so that has to be ruled out.
    """
    if len(origin) != 1 or origin[0].meaning is Meaning.AMBIGUOUS:
        return {}
    pod = origin[0].pod
    node = origin[0].node
    attempt = case.attempt
    lines = [seen for seen in named_by(case, Meaning.FABRIC).get(pod, ()) if seen.node != node]
    # Under a launcher, a worker's pod runs on when its process has died.
    launched = any(relays(attempt, member) for member in attempt.members)
    if len({seen.node for seen in lines}) < 2 or launched or pod not in case.last_lines:
        return {}
    complaint = min(case.moment(seen) or 0 for seen in lines)
    own = [seen for seen in case.reported_on.get(node, ()) if seen.meaning is not Meaning.FABRIC]
    own += case.ended_on.get(node, ())
    # A line with no time may be far older than its pod's exit, and a clean exit is no ending.
    moments = [case.offset(seen.time) for seen in own]
    exits = (member.pod.exit for member in case.members[node])
    moments += (case.offset(end.finished_at) for end in exits if end)
    return {} if any(each is None or each <= complaint for each in moments) else {node: lines}
