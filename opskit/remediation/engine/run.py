"""What a step works with."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from msgspec.structs import replace

from opskit.cluster.live import LiveCluster
from opskit.model.base import Condition, Resource
from opskit.model.decoding import Json
from opskit.model.journal import Journal, Rollout, State
from opskit.model.kinds import NODES, Kind
from opskit.model.node import Node
from opskit.model.windows import next_opening
from opskit.remediation.engine.blocker import Consent
from opskit.remediation.engine.caller import caller
from opskit.remediation.engine.fleet import WatchedFleet
from opskit.remediation.engine.lock import NodeLock
from opskit.remediation.engine.owned import Owned
from opskit.remediation.engine.spec import ActionSpec, Done, Route, Stop
from opskit.support.retry import compare_and_swap


@dataclass(frozen=True)
class Parent:
    """The rollout that an action is a part of, where this process runs that too."""

    owned: Owned[Rollout]
    fleet: WatchedFleet
    why_stop: Callable[[], str]
    is_leaving: Callable[[], bool]
    is_admitted: Callable[[], bool]
    """It has whatever approval it needs."""
    giving_way: dict[str, str] = field(default_factory=dict)
    """By node, why one that only waits is to be given back."""


class Recipe(NamedTuple):
    """What a journal's steps do."""

    spec: ActionSpec
    route: Route
    recheck: "Callable[[Run], Done] | None" = None
    """Comes before them all, and raises if the plan no longer holds."""


class Run:
    """What a step is given.

    Write through `edit_node`, which first makes sure that the action is still this process's.

    Attributes:
        cluster: The connection, for reading.
    """

    def __init__(
        self,
        cluster: LiveCluster,
        owned: Owned[Journal],
        recipe: Recipe,
        parent: Parent | None = None,
    ) -> None:
        self.cluster = cluster
        self.owned = owned
        self.spec, self.route, self.recheck = recipe
        self.parent = parent
        self.config = cluster.config
        self.timeouts = cluster.config.timeouts
        self.clock = cluster.api.clock
        self.namespace = owned.config_map.namespace
        self.target = owned.record.node
        self.options = owned.record.options
        self.policy = self.options.policy
        self.consent = Consent.stored_in(owned.record)
        self.api = cluster.api.fenced(owned.fence, self._count_write)
        self.lock = NodeLock(self.api, owned)
        self.writes = 0
        self.cancelled = threading.Event()
        self.last_seen: Node | None = None
        """For an ending that cannot reach the server."""
        self.created: dict[str, Kind[Resource]] = {}
        """By name, in case one lands after someone else has cleaned up."""
        self._true_since: dict[str, datetime] = {}

    @property
    def journal(self) -> Journal:
        """The action's record, with its `id`, `options.reason` and `node` as it was planned."""
        return self.owned.record

    def now(self) -> datetime:
        """The cluster's time, however this computer's clock is set."""
        return self.clock.now()

    def node(self) -> Node:
        """The planned machine, read afresh. The action fails if it is deleted or replaced."""
        if node := self.node_if_any():
            return node
        name = self.target.name
        raise Stop(f"The Node {name} was deleted or replaced. Check the machine by hand.")

    def before_harm(self) -> Node:
        """Call this just before anything destructive. It returns the node, read afresh.

        It stops the action if that was cancelled, if the lock was taken, if the node was rebooted
        or replaced, or if the work of an earlier step, such as the cordon, has been undone.
        """
        self.check_cancelled()
        if rival := self.lock.acquire():
            raise Stop(f"The lock was removed in mid-action. {rival}")
        node = self.planned_node()
        self._check_called_off()
        for step in self.spec.steps_by(self.route):
            if step.invariant and self.journal.done(step.name):
                step.invariant(self, node)
        return node

    def edit_node(self, change: Callable[[Node], Json | None]) -> bool:
        """Change the node, unless it has been deleted or replaced.

        Args:
            change: Is given the node, and returns a JSON merge patch, or None to leave it. It is
                called again if the node changes in between.

        Returns:
            Whether there was a patch.
        """

        def swap() -> bool:
            node = self.node_if_any()
            patch = change(node) if node else None
            if node and patch:
                self.last_seen = self.api.patch(NODES, node, patch)
            return bool(patch)

        return compare_and_swap(swap, self.clock)

    def remark(self, sentence: str) -> None:
        """Add to the action's last message, whatever the outcome.

        Args:
            sentence: It appears once, however often it is given.
        """
        remarks = dict.fromkeys((*self.journal.details.remarks, sentence))
        self.amend_details(remarks=tuple(remarks))

    # The rest is for opskit's own steps, and is no promise to users.

    @property
    def signal_may_land(self) -> bool:
        return self.journal.signal is not None and self.journal.signal.may_land

    @property
    def is_told_to_stop(self) -> bool:
        return self.cancelled.is_set() or bool(self.journal.stop_requested_by)

    @property
    def is_leaving(self) -> bool:
        return self.parent.is_leaving() if self.parent else self.cluster.leaving.is_set()

    @property
    def is_half_done(self) -> bool:
        """A step has begun that may have left the machine neither as it was nor as it should be."""
        if self.spec.harmless_until_signal:
            return self.journal.signal is not None
        begun = {step.name for step in self.journal.steps if step.started}
        steps = self.spec.steps_by(self.route)
        return any(step.name in begun and not step.harmless for step in steps)

    def called_off(self, why: str) -> Stop:
        """An ending that is no fault of the node's."""
        self.amend_details(called_off=True)
        return Stop(why, State.REFUSED)

    @property
    def too_late_to_cancel(self) -> str:
        return (
            f" after the {self.journal.kind} was requested, which cannot be taken back. "
            "Its result has not been verified."
        )

    def create(self, kind: Kind[Resource], body: Json) -> None:
        """An object that a clean-up step would delete, in the lock namespace or in none."""
        self.created[body["metadata"]["name"]] = kind
        self.api.create(kind, body)

    def node_if_any(self) -> Node | None:
        """Another node with the same name does not count."""
        found = self.spec.subject.read(self.api, self.target.name)
        self.last_seen = found if found and found.uid == self.target.uid else None
        return self.last_seen

    def planned_node(self) -> Node:
        """On the boot that the plan showed."""
        name = self.target.name
        node = self.node_if_any()
        if node is None:
            raise Stop(f"{name} was deleted or replaced after the plan was made.", State.REFUSED)
        if node.boot_id != self.target.boot_id:
            message = f"{name} has rebooted since the plan was made. Look again before you act."
            raise Stop(message, State.REFUSED)
        return node

    def check_cancelled(self) -> None:
        if self.journal.outcome is not None or not self.is_told_to_stop:  # Clean-up always ends.
            return
        who = self.journal.stop_requested_by or caller(self.cluster)
        if self.signal_may_land:
            message = f"Cancelled by {who}{self.too_late_to_cancel}"
            raise Stop(message, State.CANCELLED, keep_cordon=True)
        raise Stop(f"Cancelled by {who}.", State.CANCELLED)

    def seconds_true(self, name: str, is_true: bool) -> float:
        """For how long this runner has seen it so, without a break. Nothing else counts."""
        if not is_true:
            self._true_since.pop(name, None)
            return 0
        return (self.now() - self._true_since.setdefault(name, self.now())).total_seconds()

    def amend_details(self, **fields: Any) -> None:
        self.owned.amend(lambda j: replace(j, details=replace(j.details, **fields)))

    def set_condition(self, type_: str, status: str, reason: str, message: str = "") -> None:
        condition = Condition(type_, status, reason, message, self.now())
        self.owned.amend(lambda journal: with_condition(journal, condition))

    def _check_called_off(self) -> None:
        """A node that has lost a pod is finished. One that has only waited is given back."""
        journal = self.journal
        if journal.evicted or journal.details.evicting or journal.signal or self.is_half_done:
            return
        why = self.parent.why_stop() if self.parent and self.policy.is_patient else ""
        if not why and self.parent:
            why = self.parent.giving_way.get(self.target.name, "")
        if not why and next_opening(self.policy.windows, self.now()):
            why = "The maintenance window has closed."
        if why:
            raise self.called_off(why)

    def _count_write(self) -> None:
        self.writes += 1


def with_step(journal: Journal, name: str, **fields: object) -> Journal:
    steps = tuple(replace(s, **fields) if s.name == name else s for s in journal.steps)
    return replace(journal, steps=steps)


def with_condition(journal: Journal, condition: Condition) -> Journal:
    conditions = {each.type: each for each in (*journal.conditions, condition)}
    return replace(journal, conditions=tuple(conditions.values()))
