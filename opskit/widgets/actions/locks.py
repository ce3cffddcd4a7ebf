"""Who holds which node: an action of opskit's, or someone else, such as NVSentinel's janitor."""

from collections.abc import Callable, Collection

from opskit.cluster.base import Change, Cluster
from opskit.errors import Unavailable
from opskit.model.kinds import JANITOR_REQUESTS, LEASES
from opskit.remediation import statuses
from opskit.support.text import stamp
from opskit.widgets.actions import runs
from opskit.widgets.actions.titles import begins_or_ends, is_a_journal
from opskit.widgets.kit.section import Host, Section


class Locks(Section):
    """Never drawn. It calls `on_change` once its last answer is no longer so.

    It asks by the clock, since only time tells that a runner has died, and a reader may not
    watch Leases. What cannot be read is left out; a plan says so.
    """

    period = 3

    def __init__(self, host: Host, cluster: Cluster, on_change: Callable[[], None]) -> None:
        super().__init__(host)
        self._cluster = cluster
        self._on_change = on_change
        self._foreign: dict[str, str] | None = None
        self._answer: dict[str, str] = {}
        self._nodes: Collection[str] = ()

    def on(self, nodes: Collection[str]) -> dict[str, str]:
        """Of those that are held, by whom, in words."""
        locked = self.foreign | self._actions()
        self._nodes = nodes
        self._answer = {node: words for node, words in locked.items() if node in nodes}
        return self._answer

    @property
    def foreign(self) -> dict[str, str]:
        """By node, each lock that is not opskit's."""
        if self._foreign is None:
            self._foreign = self._leases()
        return self._foreign

    def concerns(self, change: Change) -> bool:
        return change.kind in JANITOR_REQUESTS or (is_a_journal(change) and begins_or_ends(change))

    def load(self) -> None:
        if self.is_loaded:  # The first answer has only just been given.
            self._foreign = self._leases()
        if self._answer != self.on(self._nodes):
            self._on_change()

    def _actions(self) -> dict[str, str]:
        try:
            found = [runs.as_known_here(s) for s in statuses(self._cluster) if not s.is_rollout]
        except Unavailable:
            return {}
        return {n: f"{s.label or 'An action'}: {s.state}" for s in found for n in s.nodes}

    def _leases(self) -> dict[str, str]:
        try:
            leases = self._cluster.require(LEASES, self._cluster.lock_namespace, fresh=True).all()
        except Unavailable:
            return {}
        return {
            each.name: f"Locked by {each.holder} since {stamp(each.metadata.creation_timestamp)}"
            for each in leases
            if each.is_foreign
        }
