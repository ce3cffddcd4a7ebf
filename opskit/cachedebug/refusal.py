"""The scheduler's own reasons for leaving a pod Pending, from its PodScheduled condition."""

import re
import textwrap
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from opskit.model.fit import FitCause
from opskit.model.pod import Pod

_MOST_CHARACTERS = 600
_NOT_REFUSALS = ("SchedulingGated", "Schedulable")  # The second is Volcano's.
# Volcano writes "unavailable" where kube-scheduler writes "available".
_NO_NODE = re.compile(r"(?:0/\d+|all) nodes are (?:un)?available:? ?(.*?)(?:\. .*|\.?)")
_BETWEEN_REASONS = re.compile(r", (?=\d{1,9} )")
_COUNTED = re.compile(r"(\d{1,9}) (.*)")
_INSUFFICIENT = re.compile(r"Insufficient (\S+)")
_WORDS = {
    FitCause.SELECTOR: (
        r"node\(s\) didn't (match (Pod's )?node|satisfy plugin\(s\) \[NodeAffinity\])"
    ),
    FitCause.CORDON: r"node\(s\) were unschedulable",
    FitCause.TAINT: r"node\(s\) had (untolerated )?taint",
    FitCause.POD_SLOTS: r"Too many pods|node\(s\) pod number exceeded",
    FitCause.OTHER_RESOURCES: r"Insufficient \S+$|node\(s\) resource fit failed",
    FitCause.HOST_PORT: r"node\(s\) didn't have free ports",
    FitCause.SPREAD: r"node\(s\) didn't match pod topology spread",
    FitCause.POD_AFFINITY: r"node\(s\) didn't (match pod|satisfy existing pods) (anti-)?affinity",
}


class Reason(NamedTuple):
    """One of the scheduler's reasons.

    Attributes:
        text: In its own words.
        nodes: How many nodes it refused so. None if the reason is about the pod as a whole.
    """

    text: str
    nodes: int | None = None

    @property
    def cause(self) -> FitCause | None:
        """None for what opskit knows nothing of, such as volumes, quotas and extenders."""
        return next((cause for cause, words in _WORDS.items() if re.match(words, self.text)), None)

    @property
    def resource(self) -> str:
        """What it found too little of, if that is the reason."""
        short = _INSUFFICIENT.fullmatch(self.text)
        return short[1] if short else ""

    def __str__(self) -> str:
        return self.text if self.nodes is None else f"{self.nodes} {self.text}"


@dataclass(frozen=True)
class Refusal:
    """What a scheduler last said of a pod.

    Attributes:
        text: Its message, without what it adds about preemption.
        reasons: The parts of that message.
        of_every_node: It tried each node. Otherwise it may speak of a queue or a whole gang.
    """

    text: str
    reasons: tuple[Reason, ...]
    of_every_node: bool

    @property
    def insufficient(self) -> set[str]:
        return {reason.resource for reason in self.reasons if reason.resource}

    def beyond(self, weighed: Collection[FitCause]) -> list[Reason]:
        return [reason for reason in self.reasons if reason.cause not in weighed]


def refusal_of(pod: Pod) -> Refusal | None:
    said = pod.condition("PodScheduled")
    if not said or said.status == "True" or said.reason in _NOT_REFUSALS:
        return None
    if not (message := " ".join(said.message.split())):
        return None
    if not (tried := _NO_NODE.fullmatch(message)):
        text = _short(message)
        return Refusal(text, (Reason(text),), of_every_node=False)
    reasons = tuple(_reason(part) for part in _BETWEEN_REASONS.split(tried[1]) if part)
    return Refusal(_short(message[: tried.end(1)]), reasons, of_every_node=True)


def _reason(text: str) -> Reason:
    counted = _COUNTED.fullmatch(text)
    return Reason(_short(counted[2]), int(counted[1])) if counted else Reason(_short(text))


def _short(text: str) -> str:
    """With a reason for each node, a message can run to pages."""
    return textwrap.shorten(text, _MOST_CHARACTERS, placeholder=" …").rstrip(".")
