"""When trouble on the network is one machine's: its port went down, or its adapter fell silent."""

from collections.abc import Iterator

from opskit.evidence.observations import NO_ANSWER, Meaning, Observation
from opskit.evidence.speakers import relays
from opskit.investigation.case import CLOSE, Case
from opskit.investigation.origin import named_by
from opskit.investigation.weights import Clue, Weight
from opskit.investigation.wording import sentence

_RETRIES = 30
"""Seconds for which an RDMA adapter tries again, by default."""


def port_clues(case: Case, node: str) -> Iterator[Clue]:
    """Jobs survive a flap, and a node has ports that they never use."""
    signs = [sign for sign in case.signs.get(node, ()) if case.is_timely(sign)]
    ports = [*case.reported_on.get(node, ()), *signs]
    downs = [seen for seen in ports if seen.meaning is Meaning.LINK]
    if not downs:
        return
    down = max(downs, key=case.order)
    offset = case.offset(down.time)
    if case.outlived(down):
        yield Clue(Weight.FAR, f"{sentence(down)} The job went on working.", down, offset)
        return
    ups = (seen for seen in ports if seen.meaning is Meaning.LINK_UP)
    outages = ((case.offset(up.time) or 0) - (offset or 0) for up in ups)
    outage = min((seconds for seconds in outages if seconds >= 0), default=None)
    felt = any(seen.meaning is not Meaning.AMBIGUOUS for seen in case.symptoms)
    unanswered = any(seen.meaning in NO_ANSWER for seen in case.symptoms)
    if outage is None:
        firm, counts = felt, felt or bool(down.pod) or (offset or 0) >= -CLOSE
    else:
        firm, counts = unanswered, unanswered or (felt and outage >= _RETRIES)
    weight = Weight.RETURNED if counts and len(case.attempt.nodes) > 1 else Weight.UNTIED
    back = "" if outage is None else " It came back."
    yield Clue(weight, sentence(down) + back, down, offset, circumstantial=not firm)


def unanswering(case: Case, origin: list[Observation]) -> dict[str, list[Observation]]:
    """The one node whose adapter several others could not reach, while its process lived.

    An adapter is also silent once its process has died, so that has to be ruled out.
    """
    if len(origin) != 1 or origin[0].meaning is Meaning.AMBIGUOUS:
        return {}
    pod, node, attempt = origin[0].pod, origin[0].node, case.attempt
    lines = [seen for seen in named_by(case, Meaning.FABRIC).get(pod, ()) if seen.node != node]
    # Under a launcher, a worker's pod runs on when its process has died.
    launched = any(relays(attempt, member) for member in attempt.members)
    if len({seen.node for seen in lines}) < 2 or launched or pod not in case.last_lines:
        return {}
    complaint = min(case.moment(seen) or 0 for seen in lines)
    own = [seen for seen in case.reported_on.get(node, ()) if seen.meaning is not Meaning.FABRIC]
    own += case.ended_on.get(node, ())
    return {} if any((case.moment(seen) or 0) <= complaint for seen in own) else {node: lines}
