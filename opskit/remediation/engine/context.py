"""What a step works with."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from opskit.cluster.base import Cluster
from opskit.cluster.live import live
from opskit.errors import Conflict, NotFound
from opskit.model.base import Condition
from opskit.model.decoding import Json
from opskit.model.journal import Journal, State
from opskit.model.kinds import NODES
from opskit.model.node import Node
from opskit.remediation.engine.lock import NodeLock
from opskit.remediation.engine.owned import Owned
from opskit.support.text import utcnow


class Stop(Exception):
    """Ends the action in this state. Clean-up steps still run."""

    def __init__(self, state: State, message: str, keep_cordon: bool | None = None) -> None:
        super().__init__(message)
        self.state = state
        undone = state in (State.CANCELLED, State.REFUSED)
        self.keep_cordon = not undone if keep_cordon is None else keep_cordon


@dataclass(frozen=True)
class Task:
    """A step's definition. `run` returns a note for the journal."""

    name: str
    title: str
    run: Callable[["Context"], str]
    cleanup: bool = False
    """It runs whatever the outcome."""


class Context:
    def __init__(self, cluster: Cluster, owned: Owned[Journal]) -> None:
        self.cluster, self.owned = cluster, owned
        self.api, self.config, self.timeouts = (
            live(cluster).api,
            cluster.config,
            cluster.config.timeouts,
        )
        self.namespace = owned.config_map.namespace
        self.machine, self.options = owned.record.node, owned.record.options
        self.lock = NodeLock(self.api, owned)
        self.cancelled = threading.Event()
        self.step = ""

    @property
    def journal(self) -> Journal:
        return self.owned.record

    @property
    def signal_may_land(self) -> bool:
        signal = self.journal.signal
        return signal is not None and signal.outcome not in ("refused", "manual")

    def node(self) -> Node | None:
        """The planned machine, fresh. Another node with the same name does not count."""
        found = self.api.get(NODES, self.machine.name)
        return found if found and found.uid == self.machine.uid else None

    def planned_node(self) -> Node:
        name, node = self.machine.name, self.node()
        if node is None:
            raise Stop(State.REFUSED, f"{name} was deleted or replaced after the plan was made.")
        if node.boot_id != self.machine.boot_id:
            message = f"{name} has rebooted since the plan was made. Look again before you act."
            raise Stop(State.REFUSED, message)
        return node

    def before_harm(self) -> Node:
        """Everything that must still be true before a pod is evicted or hardware is touched."""
        self.check_cancelled()
        if rival := self.lock.acquire():
            raise Stop(State.FAILED, f"The lock was removed in mid-action. {rival}")
        node = self.planned_node()
        if not node.cordoned:
            message = f"Someone uncordoned {node.name} in mid-action. Ask them, then plan again."
            raise Stop(State.CANCELLED, message)
        return node

    def edit_node(self, change: Callable[[Node], Json | None]) -> bool:
        """Patch the node as just read, again on a conflict. `change` returns None to leave it."""
        while (node := self.node()) and (patch := change(node)):
            self.owned.fence()
            with contextlib.suppress(Conflict, NotFound):
                self.api.patch(NODES, node, patch)
                return True
        return False

    def say(self, note: str) -> None:
        """Show progress on the current step."""
        if (step := self.journal.step(self.step)) and step.note != note:
            self.owned.update(lambda journal: with_step(journal, self.step, note=note))

    def set_condition(self, type_: str, status: str, reason: str, message: str = "") -> None:
        self.owned.update(lambda journal: with_condition(journal, type_, status, reason, message))

    def check_cancelled(self) -> None:
        if self.journal.outcome is not None:  # Clean-up always runs to its end.
            return
        if self.cancelled.is_set() or self.journal.stop_requested_by:
            who = self.journal.stop_requested_by or self.cluster.identity
            if self.signal_may_land:
                message = (
                    f"Cancelled by {who} after the {self.journal.kind} was requested, which "
                    "cannot be taken back. Its result has not been verified."
                )
                raise Stop(State.CANCELLED, message, keep_cordon=True)
            raise Stop(State.CANCELLED, f"Cancelled by {who}.")

    def polls(self, seconds: float) -> Iterator[None]:
        """Yield now and then until the time is up, looking one last time at the deadline."""
        deadline = time.monotonic() + seconds
        while True:
            self.owned.fence()
            self.check_cancelled()
            yield
            if (left := deadline - time.monotonic()) <= 0:
                return
            pause = time.sleep if self.journal.outcome else self.cancelled.wait
            pause(min(left, self.timeouts.poll))


def with_step(journal: Journal, name: str, **fields: object) -> Journal:
    steps = tuple(replace(s, **fields) if s.name == name else s for s in journal.steps)
    return replace(journal, steps=steps)


def with_condition(
    journal: Journal, type_: str, status: str, reason: str, message: str = ""
) -> Journal:
    conditions = {condition.type: condition for condition in journal.conditions}
    conditions[type_] = Condition(type_, status, reason, message, utcnow())
    return replace(journal, conditions=tuple(conditions.values()))
