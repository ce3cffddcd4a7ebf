"""The record of an action: its plan, its progress and its audit trail."""

from enum import StrEnum
from typing import NamedTuple, TypeVar

from msgspec import field

from opskit.model.base import Condition, Record, Reference, Time, find_condition
from opskit.model.pod import Pod
from opskit.model.policy import PLAIN, Limits, Policy
from opskit.support.text import count

FORMAT = 1
DETAILS_FORMAT = 1
DAMAGED = "damaged"
"""The kind of a record that was put in the place of one that could not be read."""


class State(StrEnum):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    UNCONFIRMED = "unconfirmed"
    FAILED = "failed"
    BLOCKED = "blocked"
    CANCELLED = "cancelled"
    REFUSED = "refused"
    PAUSED = "paused"
    INCOMPLETE = "incomplete"
    """A rollout gave every node its turn, and some failed or were skipped."""


class SignalOutcome(StrEnum):
    UNKNOWN = ""
    ACCEPTED = "accepted"
    REFUSED = "refused"
    MANUAL = "manual"


class Person(NamedTuple):
    user: str
    """As the API server knows them. Every decision goes by this alone."""
    unverified_user: str = ""
    """Their name on a JupyterHub. Anyone can set it, so it is only ever shown."""

    def __str__(self) -> str:
        if not self.unverified_user:
            return self.user
        return f"{self.user} (unverified hub user: {self.unverified_user})"


class PlannedNode(Record, frozen=True):
    """The node as it was when the plan was made."""

    name: str
    uid: str
    boot_id: str = ""
    provider_id: str = ""
    rack: str = ""
    gpus: int = 0
    """As many as it should have, which may be more than it had."""
    ready: bool = False
    cordoned: bool = False
    claim: Reference | None = None


class Options(Record, frozen=True):
    """What the user asked for, besides the kind and the node."""

    reason: str = ""
    route: str = ""
    overrides: tuple[str, ...] = ()
    waived: tuple[str, ...] = ()
    """The objections that the overrides lifted, in the words that the user was shown."""
    gpus: tuple[str, ...] = ()
    all_gpus: bool = False
    drain_timeout: float | None = None
    reserve: bool = False
    policy: Policy = PLAIN


class StepRecord(Record, frozen=True):
    name: str
    title: str
    started: Time | None = None
    finished: Time | None = None
    note: str = ""
    failed: bool = False


class Signal(Record, frozen=True):
    """Written before the hardware step is asked for. Without an outcome, nobody knows if it was."""

    intended: Time
    node_was_ready: bool
    outcome: SignalOutcome = SignalOutcome.UNKNOWN
    request_id: str = ""
    detail: str = ""

    @property
    def may_land(self) -> bool:
        return self.outcome in (SignalOutcome.UNKNOWN, SignalOutcome.ACCEPTED)


class Fault(Record, frozen=True):
    text: str
    since: Time | None = None


class Waiver(Record, frozen=True):
    """One objection that an override lifted."""

    code: str
    subject: str


class Progress(Record, frozen=True):
    """A step's deadline counts from `since`, in place of its start."""

    since: Time
    count: int = 0


AWAITING_APPROVAL = "awaiting approval"
"""How people are shown one that is stored as running."""


class Detached(Record, frozen=True):
    """The work is for `opskit runner`."""

    claim_by: Time | None = None
    """None once it has been claimed in time."""


class Approval(Record, frozen=True):
    """How a request for approval stands. The approval itself is in the ConfigMap's annotations."""

    why: str
    advisory: bool
    """No admission policy vouches for the names."""
    granted_by: str = ""
    asked: Time | None = None
    """Since when it has waited."""


class Tested(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    TIMED_OUT = "timed out"
    NOT_RUN = "could not run"


class BurnIn(Record, frozen=True):
    test: str
    peer: str = ""
    jobs: tuple[str, ...] = ()
    """Those that have been created."""
    result: Tested | None = None
    finished: Time | None = None
    log: str = ""
    """Its end, redacted."""

    def __str__(self) -> str:
        return f"the {self.test} burn-in" + (f" with {self.peer}" if self.peer else "")


class Details(Record, frozen=True):
    """None stands for what the first release did not record."""

    format: int
    waivers: tuple[Waiver, ...] | None = None
    known_actions: tuple[str, ...] | None = None
    """Those that had run on the node when the plan was made."""
    monitors: tuple[str, ...] = ()
    """The conditions that GPU monitors kept on the node."""
    clean_up: tuple[str, ...] = ()
    """The names of the steps that undo others."""
    progress: dict[str, Progress] = field(default_factory=dict)
    evicting: dict[str, Time] = field(default_factory=dict)
    """By pod UID, the evictions that were about to be asked for and have no known answer."""
    remarks: tuple[str, ...] = ()
    """What the ending must say, whatever it is."""
    held_up: dict[str, str] = field(default_factory=dict)
    """By node UID, why a rollout could not begin there."""
    skipped: dict[str, str] = field(default_factory=dict)
    """By node UID, why a rollout will not try again there."""
    pages: int = 0
    size: int = 0
    """How many nodes its pages list."""
    detached: Detached | None = field(default=None, name="handover")
    approval: Approval | None = None
    shown: str = ""
    """The plan as its requester read it, where someone else may have to approve it."""
    gpus_lost: int = 0
    """What that plan's cost came to."""
    burn_in: BurnIn | None = None
    limits: Limits | None = None
    """Its submitter's guards, which a runner keeps."""
    fault_messages: dict[str, str] = field(default_factory=dict)
    """By a fault's text, the monitor's own words. They name the GPU, for its vendor."""
    half_done: bool = False
    """It ended after a step that is not known to be safe to repeat."""
    called_off: bool = False
    """Its rollout took it back before any harm, through no fault of the node's."""
    unverified_user: str = ""


NO_DETAILS = Details(DETAILS_FORMAT)


class Stored(Record, frozen=True, kw_only=True):
    """What actions and rollouts have in common."""

    format: int
    id: str
    kind: str
    user: str
    options: Options
    start_time: Time
    state: State
    completion_time: Time | None = None
    message: str = ""
    runner: str = ""
    """The process that may write this record."""
    heartbeat: Time | None = None
    lease_seconds: float = 60
    stop_requested_by: str = ""
    takeovers: tuple[str, ...] = ()
    details: Details = NO_DETAILS

    @property
    def open(self) -> bool:
        """Whether it has yet to end."""
        return self.completion_time is None

    @property
    def unverified_user(self) -> str:
        """The JupyterHub user who confirmed it, if any. Nothing vouches for this name."""
        return self.details.unverified_user

    @property
    def requester(self) -> str:
        """Who confirmed it, in words: `user`, and any `unverified_user` marked as such."""
        return str(Person(self.user, self.unverified_user))

    @property
    def _state_and_message(self) -> str:
        unclaimed = self.open and self.details.detached and self.details.detached.claim_by
        return f"{'submitted' if unclaimed else self.state}. {self.message}".strip()


class Journal(Stored, frozen=True, kw_only=True):
    """The record of one action: its plan, its progress and how it ended.

    `Plan.run` returns one. It is stored as a ConfigMap in the lock namespace.

    Attributes:
        id: What `resume` and `abort` take, and the ConfigMap's name.
        kind: What it does, such as "reboot".
        node: The node as it was planned, with its `name`, `uid`, `boot_id` and `gpus`.
        user: Who confirmed it, as the API server knows them.
        options: What they asked for, such as the `reason`, `route`, `overrides` and `gpus`.
        state: "running" while it is open, and then how it ended, such as "succeeded".
        message: That ending in words, with what was evicted and what is left.
        start_time: When it was confirmed.
        completion_time: When it ended. None while it is open.
        steps: Each with its `name`, `title`, `started`, `finished`, `failed` and `note`.
        pods: The pods that were on the node, so that their jobs can name it after they are gone.
        evicted: By pod UID, when it was evicted.
        moving: The UIDs of the pods that move to room that was reserved for them.
        faults: What the node reported beforehand, which a repair erases.
        conditions: Its progress as the janitor would report it, such as "SignalSent".
        signal: The request for the hardware step, with when it was `intended` and its `outcome`.
            None if it never came to that.
        outcome: The state that it will end in. It is decided before the clean-up begins.
        keep_cordon: Whether that clean-up is to leave the action's cordon.
        earlier_labels: The node labels that a GPU reset switched off, with their earlier values.
        rollout: The id of the rollout that it is a part of, if any.
        runner: The process that may write this record.
        heartbeat: When that process last did.
        lease_seconds: For how long it may be silent before another can take over.
        stop_requested_by: Who has asked it to stop, if anyone.
        takeovers: Who has resumed it or taken it over, each with the time.
        format: The version of the stored form.
        details: What opskit keeps for itself. Its fields may change.
    """

    node: PlannedNode
    steps: tuple[StepRecord, ...]
    pods: tuple[Pod, ...] = ()
    evicted: dict[str, Time] = field(default_factory=dict)
    moving: tuple[str, ...] = ()
    faults: tuple[Fault, ...] = ()
    conditions: tuple[Condition, ...] = ()
    signal: Signal | None = None
    outcome: State | None = None
    keep_cordon: bool = False
    earlier_labels: dict[str, str] = field(default_factory=dict)
    rollout: str = ""

    def step(self, name: str) -> StepRecord | None:
        """Find one of its steps.

        Args:
            name: Such as "drain".

        Returns:
            Its record, or None if the action has no such step.
        """
        return next((step for step in self.steps if step.name == name), None)

    def done(self, name: str) -> bool:
        """Say whether one of its steps has been done.

        Args:
            name: Such as "drain".

        Returns:
            True if it has finished, and did not fail.
        """
        step = self.step(name)
        return bool(step and step.finished and not step.failed)

    def condition(self, type_: str) -> Condition | None:
        """Find one of its conditions.

        Args:
            type_: Such as "SignalSent".

        Returns:
            The condition, with its `status`, `reason` and `message`, or None.
        """
        return find_condition(self.conditions, type_)

    def __repr__(self) -> str:
        return f"{self.kind} {self.node.name}: {self._state_and_message}"


class Rollout(Stored, frozen=True, kw_only=True):
    nodes: tuple[PlannedNode, ...]
    workloads: tuple[str, ...] = ()
    """The jobs and controllers whose pods the preview showed being evicted."""
    done: tuple[str, ...] = ()
    """UIDs of the nodes whose action has succeeded."""
    actions: dict[str, str] = field(default_factory=dict)
    """By node UID, the action's id, which is chosen before the action starts."""

    @property
    def size(self) -> int:
        """How many nodes it has, even if its pages have not been read."""
        return self.details.size or len(self.nodes)

    def __repr__(self) -> str:
        return f"{self.kind} of {count(self.size, 'node')}: {self._state_and_message}"


S = TypeVar("S", bound=Stored)
