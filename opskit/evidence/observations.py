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
    """What an observation implies. Verdicts go by this, and never by its words.

    A source of your own mostly needs `FAULT`, `WORKLOAD`, `ENVIRONMENT`, `NETWORK`, `DISRUPTION`
    and `NOTE`.

    Attributes:
        FAULT: A device or the machine reports its own failure.
        SETUP: A driver or runtime that does not work: one machine's fault, or everyone's
            configuration.
        LINK: One of the machine's own network ports went down.
        LINK_UP: Such a port came back.
        DOWN: The node stopped being Ready.
        RETURN: The node became Ready, so it had been down.
        REBOOT: The node was rebooted.
        GONE: The Node has been deleted, or its name is now another machine's.
        NOTICE: Someone announced that they would take the node away.
        REPAIR: A health agent set about repairing the node, so that agent had found a fault.
        ACTION: A person acted on the node.
        MISSING_GPU: The node has fewer GPUs left than the job held there.
        SHARED: The job held only some of the node's GPUs. With a time, another job's pod failed
            there then.
        WORKLOAD: The job's own code or settings are at fault.
        ENVIRONMENT: Something that the job depends on is at fault, such as storage or its image.
        NETWORK: The network between the machines is at fault.
        DISRUPTION: Someone or something stopped the job on purpose.
        STUCK: A rank never reached the point at which the others wait, or cannot leave an earlier
            one.
        SLOW: A rank lags behind its peers, in a job that runs on.
        AMBIGUOUS: A crash that bad code and a bad machine can both cause.
        PEER: A peer closed or refused a connection.
        UNREACHABLE: A peer gave no answer over TCP.
        FABRIC: A peer's adapter gave no answer over RDMA, which it does even when its process
            hangs.
        TIMEOUT: A pod gave up waiting for the other ranks.
        STOPPED: Something outside told a pod to stop.
        EXIT: A pod failed, and this says nothing about why.
        LOST: The control plane gave the pod up along with its node.
        FOUND_DEAD: The kubelet came back and found the pod dead.
        REJECTED: The kubelet could not hand over the pod's devices.
        LOOP: The pod fails again soon after each restart.
        HINT: It points at a pod, but may be of another run. It is a lead only where there is no
            other.
        PROGRESS: The job got work done, so it outlived whatever it logged before.
        LOG_END: A log was read, and this is its last line.
        NOTE: It is shown, and decides nothing.
    """

    # About a machine.
    FAULT = "fault"
    SETUP = "setup"
    LINK = "link"
    LINK_UP = "link-up"
    DOWN = "down"
    RETURN = "return"
    REBOOT = "reboot"
    GONE = "gone"
    NOTICE = "notice"
    REPAIR = "repair"
    ACTION = "action"
    MISSING_GPU = "missing-gpu"
    SHARED = "shared"

    # Causes that need no broken machine.
    WORKLOAD = "workload"
    ENVIRONMENT = "environment"
    NETWORK = "network"
    DISRUPTION = "disruption"
    STUCK = "stuck"
    SLOW = "slow"

    # Symptoms, which say where to look.
    AMBIGUOUS = "ambiguous"
    PEER = "peer"
    UNREACHABLE = "unreachable"
    FABRIC = "fabric"
    TIMEOUT = "timeout"
    STOPPED = "stopped"
    EXIT = "exit"
    LOST = "lost"
    FOUND_DEAD = "found-dead"
    REJECTED = "rejected"
    LOOP = "loop"

    # Neither.
    HINT = "hint"
    PROGRESS = "progress"
    LOG_END = "log-end"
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
CURED = "cured"
"""A repair by opskit succeeded."""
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
        action: The repair that it calls for: "gpu-reset", "reboot", "terminate" or "inspect". Any
            other counts as "inspect", so put a kind of your own in `advice`.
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


def is_a_mend(seen: Observation) -> bool:
    """After a reboot or a repair that succeeded, an earlier fault may be gone."""
    return seen.meaning is Meaning.REBOOT or seen.code == CURED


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
    """A system of your own that `investigate` asks. Anything with these two members is one.

    Example:
        >>> from opskit.evidence import Meaning, Observation
        >>> class Power:
        ...     name = "power"
        ...
        ...     def observe(self, reader, attempt, window):
        ...         where = {"node": "gpu-054", "time": window.failed_at}
        ...         yield Observation("power", "psu", Meaning.FAULT, "A supply failed", **where)
        >>> why = opskit.investigate(cluster, "research", "vision-train", sources=[Power()])
        >>> print(why.verdict, why.suspects.node[0])
        node gpu-054
    """

    @property
    def name(self) -> str:
        """What a gap calls it, if it fails."""

    def observe(
        self, reader: Reader, attempt: Attempt, window: Window
    ) -> Iterable[Observation | Gap]:
        """Say what your system saw of one attempt of a job.

        An exception becomes a gap, and the verdict goes on with what was yielded before it. Nothing
        limits the time that this takes, so give your requests a timeout.

        Args:
            reader: The cluster, read-only.
            attempt: The attempt, with its `nodes` and `pods`.
            window: The time that it took up.

        Returns:
            An `Observation` for each thing that was seen, and a `Gap` for what could not be read.
        """
