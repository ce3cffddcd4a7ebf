"""From endings and signs to ranked suspects and a verdict. Pure functions, and all the policy."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from opskit.discovery.attempts import Attempt, started
from opskit.investigation.endings import Ending, Way
from opskit.investigation.signs import Meaning, Scene, Sign
from opskit.model.pod import Pod
from opskit.support.text import count, some, span

# All in seconds from the first failure.
LEAD = 35 * 60  # Peers of a hung rank wait out NCCL's timeout, which is 10 or 30 minutes.
LAG = 180  # Monitors poll, and a silent node is declared NotReady only after a minute.
LOSS_LAG = 600  # Pods of a lost node are tolerated for five minutes more.
RETURN_LAG = 1800  # A GPU server can take this long to boot.
TIE = 30  # Clocks differ, and a peer may exit before the kubelet has reaped the cause.
CLOSE = 120  # A fault this soon before an OOM or a preemption still comes first.

_ENOUGH = 50
_UNEXPLAINED = (Way.NODE_LOST, Way.UNSEEN)


class Verdict(StrEnum):
    NODE = "node"
    WORKLOAD = "workload"
    DISRUPTION = "disruption"
    INCONCLUSIVE = "inconclusive"
    NOT_FAILED = "not-failed"


@dataclass(frozen=True, slots=True)
class Clue:
    weight: float
    """From 50 up, enough to blame the node."""
    text: str
    offset: float | None = None
    action: str = ""


@dataclass(frozen=True)
class Suspect:
    node: str
    clues: tuple[Clue, ...]
    """Weightiest first."""

    @property
    def score(self) -> float:
        return self.clues[0].weight + min(len(self.clues) - 1, 3) / 2

    @property
    def blamable(self) -> bool:
        return self.clues[0].weight >= _ENOUGH


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    summary: str
    suspects: tuple[Suspect, ...]
    blamed: tuple[str, ...] = ()


@dataclass(frozen=True)
class Case:
    attempt: Attempt
    nodes: list[str]
    endings: list[Ending]
    scene: Scene

    @property
    def first(self) -> datetime | None:
        return self.endings[0].time if self.endings else None

    def offset(self, moment: datetime | None) -> float | None:
        return (moment - self.first).total_seconds() if moment and self.first else None

    def is_gone(self, node: str) -> bool:
        """A dump that lacks most of the job's nodes is more likely partial than apocalyptic."""
        known = self.scene.nodes
        if known is None or node in known:
            return False
        return 2 * sum(name not in known for name in self.nodes) <= max(len(self.nodes), 2)


def judge(case: Case) -> Judgement:
    pods: dict[str, list[Pod]] = {}
    for pod in case.attempt.pods:
        pods.setdefault(pod.node_name, []).append(pod)
    each = (
        Suspect(node, tuple(sorted(clues, key=lambda clue: -clue.weight)))
        for node in case.nodes
        if (clues := list(_clues(case, node, pods.get(node, []))))
    )
    suspects = tuple(sorted(each, key=lambda suspect: (-suspect.score, suspect.node)))
    if not (case.endings or case.attempt.pods):
        summary = "Not enough evidence. Its pods are gone, and how they ended is not on record."
        return Judgement(Verdict.INCONCLUSIVE, summary, suspects)
    if not case.endings:
        return Judgement(Verdict.NOT_FAILED, _unfailed(case, suspects), suspects)
    strong = [suspect for suspect in suspects if suspect.blamable]
    early = [e for e in case.endings if (case.offset(e.time) or 0) <= TIE]
    if cause := next((e for e in early if _outside_cause(case, e)), None):
        strong = [suspect for suspect in strong if _precedes(suspect, cause)]
    strong = [suspect for suspect in strong if not _announced(case, suspect.node)]
    if strong:
        ranked = (*strong, *(suspect for suspect in suspects if suspect not in strong))
        summary = f"{strong[0].node} killed it. {strong[0].clues[0].text}"
        if len(strong) > 1:
            summary += f" {some(s.node for s in strong[1:])} also failed around then."
        return Judgement(Verdict.NODE, summary, ranked, tuple(s.node for s in strong))
    return Judgement(*_without_a_node(case, cause, suspects), suspects)


def _outside_cause(case: Case, ending: Ending) -> bool:
    """It ended for a reason that needs no broken machine."""
    if ending.way is Way.NODE_LOST:  # Taints are also set by people, on nodes that are fine.
        return not _was_down(case, ending.node) and case.scene.nodes is not None
    return ending.way in (Way.OWN_FAULT, Way.DISRUPTED)


def _precedes(suspect: Suspect, cause: Ending) -> bool:
    # A faulty node is drained, or shuts down, because of its fault.
    same = cause.node == suspect.node and cause.way is not Way.OWN_FAULT
    lead, lag = (LEAD, 0) if same and "preempted" not in cause.text else (CLOSE, -1)
    dated = (c.offset for c in suspect.clues if c.weight >= _ENOUGH and c.offset is not None)
    return any(-lead <= offset <= lag for offset in dated)


def _near(case: Case, node: str, meaning: Meaning, lag: float) -> list[Sign]:
    signs = (sign for sign in case.scene.signs.get(node, ()) if sign.meaning is meaning)
    return [s for s in signs if (o := case.offset(s.time)) is not None and -LEAD <= o <= lag]


def _was_down(case: Case, node: str) -> bool:
    found = (case.scene.nodes or {}).get(node)
    returned = _near(case, node, Meaning.RETURN, RETURN_LAG)
    return case.is_gone(node) or bool(found and not found.ready) or bool(returned)


def _announced(case: Case, node: str) -> Sign | None:
    """The notice that came before the node went down, if going down is all that it did."""
    notices = _near(case, node, Meaning.NOTICE, 0)
    other = [s for s in _near(case, node, Meaning.FAULT, LAG) if "Ready" not in s.text]
    return notices[0] if notices and _was_down(case, node) and not other else None


def _without_a_node(
    case: Case, cause: Ending | None, suspects: tuple[Suspect, ...]
) -> tuple[Verdict, str]:
    if cause:
        verdict = Verdict.WORKLOAD if cause.way is Way.OWN_FAULT else Verdict.DISRUPTION
        return verdict, f"{cause.pod} {cause.text}. No node is to blame."
    for suspect in suspects:
        if suspect.blamable and (notice := _announced(case, suspect.node)):
            return Verdict.DISRUPTION, f"{suspect.node} was taken away with notice: {notice.text}."
    for node in case.nodes:
        for sign in _near(case, node, Meaning.APPLICATION, TIE):
            return Verdict.WORKLOAD, f"{node} logged {sign.text}, which the job's own code causes."
    first = case.endings[0]
    return Verdict.INCONCLUSIVE, (
        f"Not enough evidence. {first.pod} {first.text} first, but it may be a victim, and no "
        "node is known to have failed around then. Read the logs of the first failures."
    )


def _unfailed(case: Case, suspects: tuple[Suspect, ...]) -> str:
    state = case.attempt.state
    summary = f"No pod has failed; the job is {state}."
    if suspects and state in ("Running", "Pending"):
        faulty = some(suspect.node for suspect in suspects)
        summary += f" If it has stopped making progress, look at the faults on {faulty}."
    return summary


def _clues(case: Case, node: str, pods: list[Pod]) -> Iterator[Clue]:
    ended = [ending for ending in case.endings if ending.node == node]
    faults = [sign for sign in case.scene.signs.get(node, ()) if sign.meaning is Meaning.FAULT]
    if not case.endings:
        yield from (Clue(1, f"{sign.text}.", None, sign.action) for sign in faults)
        return
    first = {e.node for e in case.endings if e.time == case.first} == {node}
    dated = any(sign.time for sign in faults) and case.first is not None
    for sign in faults:
        if (offset := case.offset(sign.time)) is not None:
            yield _dated(sign, offset, case.offset(case.attempt.started) or -LEAD)
        else:
            yield _undated(case, sign, pods, first, dated)
    hanging = not ended and any(not pod.finished for pod in pods)
    # No exit of its own was ever reported, as happens when the machine stops under the pod.
    silent = hanging or not (pods or ended) or any(e.way in _UNEXPLAINED for e in ended)
    yield from _losses(case, node, pods, ended, silent)
    if case.is_gone(node) and not silent:
        # An autoscaler takes a dead job's nodes alike. It does not single out the first to fail.
        alone = len(case.nodes) > 2 and sum(map(case.is_gone, case.nodes)) == 1
        yield Clue(60 if first and alone else 6, "Its Node is gone.")
    yield from _rejections(case, node, ended, bool(faults))
    if hanging and faults:
        yield Clue(3, "Its pod still looks Running, as a hung rank does.")
    if first and len(case.nodes) > 1 and ended[0].way is Way.ERROR:
        yield Clue(
            5,
            f"Its pod {ended[0].pod} was the first to fail. That alone blames nobody: "
            "the first to notice a dead peer is often a victim.",
        )


def _relative(offset: float) -> str:
    side = "before" if offset < 0 else "after"
    return f"{span(offset)} {side} the first failure" if offset else "with the first failure"


def _dated(sign: Sign, offset: float, start: float) -> Clue:
    said = f"{sign.text}, {_relative(offset)}."
    if offset < -LEAD:
        weight = 10 + 10 * LEAD / -offset
        return Clue(weight, f"{said} That is too long before to explain it.", offset, sign.action)
    if offset < start < -LOSS_LAG:
        text = f"{said} The job began after that, and then ran for {span(start)}."
        return Clue(30, text, offset, sign.action)
    if offset > LAG:
        weight = 10 + 20 * LAG / offset
        return Clue(weight, f"{said} That is too late to explain it.", offset, sign.action)
    weight = 100 + 40 * offset / LEAD if offset <= 0 else 92 - 20 * offset / LAG
    return Clue(weight, said, offset, sign.action)


def _undated(case: Case, sign: Sign, pods: list[Pod], first: bool, dated: bool) -> Clue:
    """With no time of its own, a fault needs something else to tie it to this job."""
    node = (case.scene.nodes or {}).get(sign.node)
    held = sum(pod.gpus for pod in pods if pod.status.reason != "UnexpectedAdmissionError")
    if not dated and node and node.ready and held > node.gpus:
        text = f"The job held {count(held, 'GPU')} there, and only {node.gpus} are left."
        return Clue(56 if first else 54, f"{sign.text}. {text}", None, sign.action)
    if not dated and first and len(case.nodes) > 1:
        text = f"{sign.text}, since an unknown time, and the first pod failed there."
        return Clue(40, text, None, sign.action)
    return Clue(8 if dated else 30, f"{sign.text}.", None, sign.action)


def _losses(
    case: Case, node: str, pods: list[Pod], ended: list[Ending], silent: bool
) -> Iterator[Clue]:
    if not silent:
        return
    noticed = case.offset(ended[0].time) if ended else None
    if case.is_gone(node):
        # With the pod gone too, the Node may just as well have been scaled away afterwards.
        timely = bool(pods or ended) and (noticed is None or noticed <= LOSS_LAG)
        how = f"its pod {ended[0].text}" if ended else "its pod never reported an exit"
        yield Clue(80 if timely else 35, f"Its Node is gone, and {how}.", noticed)
    elif ended and ended[0].way is Way.NODE_LOST and (noticed or 0) <= LOSS_LAG:
        down = _was_down(case, node)
        yield Clue(70 if down else 20, f"Its pod {ended[0].text}.", noticed)
    began = min(filter(None, map(started, pods)), default=None)
    for sign in _near(case, node, Meaning.RETURN, RETURN_LAG)[:1]:
        # A pod that still runs after its node's return has plainly survived it.
        if ended and began and sign.time and sign.time > began:
            when = _relative(case.offset(sign.time) or 0)
            yield Clue(70, f"It came back up {when}, and its pod {ended[0].text}.", noticed)


def _rejections(case: Case, node: str, ended: list[Ending], faulty: bool) -> Iterator[Clue]:
    for ending in ended[:1]:
        if ending.way is Way.REJECTED and (offset := case.offset(ending.time) or 0) <= TIE:
            returns = (case.offset(s.time) or 0 for s in _near(case, node, Meaning.RETURN, TIE))
            if not faulty and any(when > -300 for when in returns):
                yield Clue(30, "Its kubelet rejected the job's pod, as one just restarted does.")
            else:
                yield Clue(85, "Its kubelet could not give the job's pod its devices.", offset)
