"""One record for anything that was seen, and the protocol of whatever sees it."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from enum import StrEnum
from typing import Protocol, runtime_checkable

from opskit.cluster.reader import Reader
from opskit.discovery.attempts import Attempt
from opskit.model.gaps import Gap


class Meaning(StrEnum):
    """What an observation implies. Verdicts go by this, and never by its words."""

    # About a machine.
    FAULT = "fault"
    """A device or the machine reports its own failure."""
    SETUP = "setup"
    """A driver or runtime that does not work: one machine's fault, or everyone's configuration."""
    LINK = "link"
    """One of the machine's own network ports went down."""
    LINK_UP = "link-up"
    DOWN = "down"
    """It stopped being Ready."""
    RETURN = "return"
    """It became Ready, so it had been down."""
    REBOOT = "reboot"
    GONE = "gone"
    """Its Node has been deleted, or its name is now another machine's."""
    NOTICE = "notice"
    """Someone announced that they would take it away."""
    REPAIR = "repair"
    """A health agent set about repairing it, so that agent had found a fault."""
    ACTION = "action"
    """A person acted on it."""
    MISSING_GPU = "missing-gpu"
    """It has fewer GPUs left than the job held there."""
    SHARED = "shared"
    """The job held only some of its GPUs. With a time: another job's pod failed there then."""

    # Causes that need no broken machine.
    WORKLOAD = "workload"
    ENVIRONMENT = "environment"
    NETWORK = "network"
    DISRUPTION = "disruption"
    STUCK = "stuck"
    """A rank never reached the point at which the others wait, or cannot leave an earlier one."""
    SLOW = "slow"
    """A rank lags behind its peers, in a job that runs on."""

    # Symptoms, which say where to look.
    AMBIGUOUS = "ambiguous"
    """A crash that bad code and a bad machine can both cause."""
    PEER = "peer"
    """A peer closed or refused a connection."""
    UNREACHABLE = "unreachable"
    """A peer gave no answer over TCP."""
    FABRIC = "fabric"
    """A peer's adapter gave no answer over RDMA, which it does even when its process hangs."""
    TIMEOUT = "timeout"
    """It gave up waiting for the other ranks."""
    STOPPED = "stopped"
    """Something outside told it to stop."""
    EXIT = "exit"
    """It failed, and this says nothing about why."""
    LOST = "lost"
    """The control plane gave the pod up along with its node."""
    FOUND_DEAD = "found-dead"
    """The kubelet came back and found the pod dead."""
    REJECTED = "rejected"
    """The kubelet could not hand over the pod's devices."""
    LOOP = "loop"
    """The pod fails again soon after each restart."""

    # Neither.
    HINT = "hint"
    """It points at a pod, but may be of another run. It is a lead only where there is no other."""
    PROGRESS = "progress"
    """The job got work done, so it outlived whatever it logged before."""
    LOG_END = "log-end"
    """A log was read, and this is its last line."""
    NOTE = "note"


SYMPTOMS = frozenset(
    {Meaning.AMBIGUOUS, Meaning.PEER, Meaning.UNREACHABLE, Meaning.FABRIC, Meaning.TIMEOUT}
)
NO_ANSWER = frozenset({Meaning.UNREACHABLE, Meaning.FABRIC})
UNNAMED_GPU = "unnamed"
# Codes of notes that the verdict or its wording goes by.
HELD = "gpu-held"
NOT_HELD = "gpu-not-held"
MONITORED = "monitored"
NOT_MONITORED = "not-monitored"
NODE_REPLACED = "node-replaced"
SAME_GPUS = "same-gpus"
OUTLASTED = "outlasted"
"""A machine that is gone was still there half an hour after the failure."""
USED_SINCE = "used-since"
PACE = "pace"
SERIES_UNREAD = "series-unread"
TEST_PASSED = "burn-in-passed"
TEST_FAILED = "burn-in-failed"
PAIR_PASSED = "pair-test-passed"
PAIR_FAILED = "pair-test-failed"


@dataclass(frozen=True, slots=True)
class Observation:
    """One thing that was seen.

    Give whichever of `node`, `pod` and `rank` is known; opskit works out the others.

    Attributes:
        source: Who saw it, such as "logs".
        code: A short, stable name for what it is, such as "cuda-ecc".
        meaning: What it implies.
        text: A few words for people. For an ending, what the pod did: "exited with code 1".
        time: When it happened or began, with a time zone. Without one, it weighs less.
        node: The node that it is about.
        pod: The pod that it is about.
        rank: The global process rank that it is about.
        gpu: The GPU's UUID or PCI id, if it concerns one GPU and not the whole machine.
        peer: An address, a host name or "rank N" that it points at.
        port: For a link that went down or came back, which of the node's ports. For a pair test,
            the node at the link's other end.
        quote: The original text. It is redacted before anyone sees it.
        witness: The pod whose log has the quote. A launcher or a peer speaks of other pods.
        action: The repair that it calls for, as in a rule file.
        advice: The next step, if this decides the verdict.
        until: For a state that lasts, the latest time at which it is known to have held.
        latest: With no `time`, the latest at which it can have happened.
        widespread: What it means instead, when several of the job's nodes show the same code.
        ending: It is how a pod or the whole job ended, or why it cannot start.
    """

    source: str
    code: str
    meaning: Meaning
    text: str
    _: KW_ONLY
    time: datetime | None = None
    node: str = ""
    pod: str = ""
    rank: int | None = None
    gpu: str = ""
    peer: str = ""
    port: str = ""
    quote: str = ""
    witness: str = ""
    action: str = ""
    advice: str = ""
    until: datetime | None = None
    latest: datetime | None = None
    widespread: Meaning | None = None
    ending: bool = False


@dataclass(frozen=True)
class Window:
    """The time that an attempt took up.

    Attributes:
        start: When it started, if that is known.
        end: When the next attempt started, or else the cluster's present.
        superseded: Whether a later attempt has started.
        failed_at: When its pods or its controller first told of a failure, if they did. It is
            worked out only where Prometheus or a team's source will be asked.
    """

    start: datetime | None
    end: datetime
    superseded: bool = False
    failed_at: datetime | None = None


@runtime_checkable
class EvidenceSource(Protocol):
    """Implement these two to bring your own evidence to `investigate`."""

    @property
    def name(self) -> str:
        """What a gap calls it, if it fails."""

    def observe(
        self, reader: Reader, attempt: Attempt, window: Window
    ) -> Iterable[Observation | Gap]:
        """What it saw of the attempt, and what it could not look at.

        An exception becomes a gap, and the verdict goes on with what was yielded before it.
        """
