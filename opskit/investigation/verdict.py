"""From observations to ranked suspects and a verdict. A pure function, which reads no sentence."""

from dataclasses import dataclass, replace
from enum import StrEnum

from opskit.evidence.observations import Meaning, Observation
from opskit.investigation.case import CLOSE, LAG, LEAD, Case
from opskit.investigation.causes import cause_on_a_node, explicit_cause, network_cause, outside_stop
from opskit.investigation.clues import Clues
from opskit.investigation.origin import find_origin
from opskit.investigation.sentences import sentence
from opskit.investigation.weights import Clue, Weight


class Verdict(StrEnum):
    """What made a job fail. Each compares equal to its text, such as "node".

    Attributes:
        NODE: A machine is at fault.
        WORKLOAD: The job's own code, data, command or limits.
        DISRUPTION: A preemption, a drain or another stop from outside.
        INCONCLUSIVE: It failed, and the evidence does not say why.
        NOT_FAILED: It runs, waits or has succeeded.
        NETWORK: The fabric between its machines.
        ENVIRONMENT: A driver, image, storage or configuration, and no one machine.
        HUNG: Ranks never arrived, or are stuck.
        SLOW: It runs, and a straggler holds it back.
    """

    NODE = "node"
    WORKLOAD = "workload"
    DISRUPTION = "disruption"
    INCONCLUSIVE = "inconclusive"
    NOT_FAILED = "not-failed"
    NETWORK = "network"
    ENVIRONMENT = "environment"
    HUNG = "hung"
    SLOW = "slow"


_VERDICTS = {
    Meaning.WORKLOAD: Verdict.WORKLOAD,
    Meaning.ENVIRONMENT: Verdict.ENVIRONMENT,
    Meaning.SETUP: Verdict.ENVIRONMENT,
    Meaning.DISRUPTION: Verdict.DISRUPTION,
    Meaning.LOST: Verdict.DISRUPTION,
    Meaning.STOPPED: Verdict.DISRUPTION,
    Meaning.NOTICE: Verdict.DISRUPTION,
}


@dataclass(frozen=True)
class Suspect:
    node: str
    clues: tuple[Clue, ...]
    """Weightiest first."""
    blamed: bool = False

    @property
    def score(self) -> float:
        return self.clues[0].weight + min(len(self.clues) - 1, 3) / 2


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    deciding: tuple[Observation, ...]
    """What settled it, or else the best lead. The weightiest comes first."""
    suspects: tuple[Suspect, ...]

    @property
    def blamed(self) -> tuple[str, ...]:
        return tuple(suspect.node for suspect in self.suspects if suspect.blamed)


def judge(case: Case) -> Judgement:
    if not case.failed:
        return _without_a_failure(case)
    origin = find_origin(case)
    cause = explicit_cause(case, origin)
    clues = Clues(case, origin)
    found = {node: list(clues.about(node)) for node in case.attempt.nodes}
    if guilty := _guilty(case, found, cause, origin):
        suspects = _ranked(found, guilty)
        blaming = (c for s in suspects if s.blamed for c in s.clues if c.blames)
        deciding = [clue.seen for clue in blaming if clue.seen]
        quoted = {"", *(seen.quote for seen in deciding)}
        deciding += (seen for seen in origin if seen.node in guilty and seen.quote not in quoted)
        return Judgement(Verdict.NODE, tuple(dict.fromkeys(deciding)), suspects)
    verdict, deciding = _without_a_node(case, found, cause, origin)
    for place, seen in enumerate(deciding):
        if seen.node in found and not (
            seen.ending and verdict is Verdict.INCONCLUSIVE and not origin
        ):
            found[seen.node].append(
                Clue(Weight.ORIGIN - place / len(deciding), sentence(seen), seen)
            )
    if (
        verdict in (Verdict.INCONCLUSIVE, Verdict.HUNG, Verdict.DISRUPTION)
        and case.attempt.unplaced
    ):
        found |= {n: list(clues.possibilities(n)) for n in case.signs if n not in found}
    return Judgement(verdict, tuple(deciding), _ranked(found))


def _without_a_failure(case: Case) -> Judgement:
    clues = Clues(case, [])
    found = {node: list(clues.about(node)) for node in case.attempt.nodes}
    for place, seen in enumerate(case.lagging):
        weight = Weight.ORIGIN - place / len(case.lagging)
        found.setdefault(seen.node, []).append(Clue(weight, sentence(seen), seen))
    known = case.attempt.pods or case.attempt.state != "Gone"
    verdict = Verdict.NOT_FAILED if known else Verdict.INCONCLUSIVE
    return Judgement(Verdict.SLOW if case.lagging else verdict, tuple(case.lagging), _ranked(found))


def _ranked(
    found: dict[str, list[Clue]], guilty: frozenset[str] = frozenset()
) -> tuple[Suspect, ...]:
    def weighed(node: str, clue: Clue) -> Clue:
        overruled = clue.blames and node not in guilty
        return replace(clue, weight=Weight.UNTIED + clue.weight / 20) if overruled else clue

    suspects = (
        Suspect(
            node,
            tuple(sorted((weighed(node, c) for c in clues), key=lambda c: -c.weight)),
            node in guilty,
        )
        for node, clues in found.items()
        if clues
    )
    return tuple(sorted(suspects, key=lambda s: (not s.blamed, -s.score, s.node)))


def _guilty(
    case: Case, found: dict[str, list[Clue]], cause: Observation | None, origin: list[Observation]
) -> frozenset[str]:
    began_on = {seen.node for seen in origin} - {""}
    blaming = [
        (node, clue)
        for node, clues in found.items()
        for clue in clues
        if clue.blames and (cause is None or _outranks(case, node, clue, cause, began_on))
        if _notice(case, node) is None
    ]
    if firm := frozenset(node for node, clue in blaming if not clue.circumstantial):
        return firm
    if cause_on_a_node(case) or outside_stop(case):
        return frozenset()
    return frozenset(node for node, _ in blaming if node in began_on or not began_on)


def _outranks(case: Case, node: str, clue: Clue, cause: Observation, began_on: set[str]) -> bool:
    """Whether a fault comes before an explanation that needs no broken machine."""
    if cause.code == "no-gpu" and cause.node == node and clue.seen:
        return clue.seen.meaning in (Meaning.FAULT, Meaning.MISSING_GPU)  # That is why it saw none.
    if clue.circumstantial:
        return False
    own_report = (
        clue.seen is not None and clue.seen.meaning is Meaning.FAULT and bool(clue.seen.pod)
    )
    if own_report and (clue.offset is None or not cause.ending):
        return True
    if clue.offset is None:
        return False
    if not cause.ending:  # A fault can surface as any error at all, and monitors lag.
        # While ranks wait out a timeout, they log errors that have no part in it.
        waited = any(s.meaning is Meaning.TIMEOUT for s in case.reported_on.get(cause.node, ()))
        aside = cause.node != node and (waited or node in began_on)
        earliest = -LEAD if aside else min(case.moment(cause) or 0, 0) - CLOSE
        return earliest <= clue.offset <= LAG
    # A faulty node is drained, or shuts down, because of its fault. It is not preempted for it.
    outside = cause.meaning in (Meaning.DISRUPTION, Meaning.LOST) and cause.code != "preempted-pod"
    if outside and cause.node == node:
        return -LEAD <= clue.offset <= 0
    return (-LEAD if own_report else -CLOSE) <= clue.offset <= -1


def _notice(case: Case, node: str) -> Observation | None:
    """The notice that came before the node went down, if going down is all that it did."""
    signs = case.signs.get(node, ())
    undated = (
        sign
        for sign in signs
        if sign.meaning is Meaning.NOTICE and sign.code == "removal" and not sign.time
    )
    notices = [*case.near(node, 0, Meaning.NOTICE), *undated]
    if not notices or not case.was_down(node):
        return None
    reported = any(seen.meaning is Meaning.FAULT for seen in case.reported_on.get(node, ()))
    return None if reported or case.near(node, LAG, Meaning.FAULT, Meaning.REPAIR) else notices[0]


def _without_a_node(
    case: Case, found: dict[str, list[Clue]], cause: Observation | None, origin: list[Observation]
) -> tuple[Verdict, list[Observation]]:
    down = (node for node, clues in found.items() if any(clue.blames for clue in clues))
    notices = filter(None, (_notice(case, node) for node in down))
    if cause := cause or next(notices, None) or cause_on_a_node(case) or outside_stop(case):
        alike = (s for s in case.reports if s.code == cause.code == "collective-mismatch")
        return _VERDICTS[cause.meaning], list(dict.fromkeys([cause, *alike]))
    network = network_cause(case)
    hung = any(seen.meaning is Meaning.STUCK for seen in origin)
    if network and (not hung or network[0].meaning is Meaning.NETWORK):
        return Verdict.NETWORK, list({seen.node: seen for seen in reversed(network)}.values())[::-1]
    if hung:
        return Verdict.HUNG, origin
    if not case.endings and not origin:  # Every pod still runs, and ranks have given up waiting.
        stalled = [seen for seen in case.reports if seen.meaning is Meaning.TIMEOUT]
        if stalled:
            return Verdict.HUNG, [replace(stalled[0], node="")]
    unplaced = [seen for seen in case.reports if seen.meaning is Meaning.FAULT]
    hints = [seen for seen in case.observations if seen.meaning is Meaning.HINT]
    symptom = [replace(seen, node="") for seen in case.symptoms[:1]]
    return Verdict.INCONCLUSIVE, [*unplaced[:1], *origin] or hints or symptom
