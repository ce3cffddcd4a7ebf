"""How many of the pods fit on each node, held against what the scheduler itself said."""

from collections.abc import Iterable

from opskit.cachedebug.placement import Placement
from opskit.cachedebug.refusal import Refusal
from opskit.model.fit import FitCause, Limit
from opskit.model.node import Node
from opskit.support.text import name_list


class NodeFits:
    """No node is left saying "fits" without whatever speaks against that.

    Attributes:
        by_node: For each node's name, how many it takes and what limits that.
        room: For how many of the pods in all.
        notes: Sentences that qualify that number.
    """

    def __init__(self, placement: Placement, nodes: Iterable[Node]) -> None:
        self.by_node = {node.name: placement.limit(node) for node in nodes}
        self.room = sum(limit.pods for limit in self.by_node.values())
        self.notes: list[str] = []
        self._placement = placement
        self._passed = [name for name, limit in self.by_node.items() if limit.pods]
        if self._passed:
            self._place_together()
            self._hear_scheduler()

    def _place_together(self) -> None:
        if (together := self._placement.together()) is None:
            return
        if together < min(self.room, len(self._placement.gang)):
            self.notes.append("Their affinity or spread lets no more be placed together.")
            for name in self._passed:
                limit = self.by_node[name]
                self.by_node[name] = limit._replace(pods=min(limit.pods, together))
        self.room = together

    def _hear_scheduler(self) -> None:
        refusal = self._placement.refusal
        doubts = [f"Not weighed: {each}." for each in self._placement.not_weighed]
        if refusal and self._is_overruled(refusal):
            detail = (
                f"It passes opskit's checks, but the scheduler says: {self._unchecked(refusal)}"
            )
            self.by_node |= dict.fromkeys(self._passed, Limit(0, FitCause.SCHEDULER, detail))
            self.notes += ["What stops it is something that opskit does not weigh.", *doubts]
            self.room = 0
            return
        if refusal:
            doubts.insert(0, self._dispute(refusal))
        self.notes += doubts
        for name in self._passed:
            self.by_node[name] = self.by_node[name]._replace(detail=" ".join(doubts))

    def _is_overruled(self, refusal: Refusal) -> bool:
        """Whether the reasons that opskit cannot check account for every node that it passes."""
        if self._is_about_gang(refusal):
            return False
        passed = len(self._passed)
        unchecked = refusal.beyond(self._placement.weighed)
        return sum(reason.nodes or passed for reason in unchecked) >= passed

    def _is_about_gang(self, refusal: Refusal) -> bool:
        return not refusal.of_every_node and self.room < len(self._placement.gang)

    def _unchecked(self, refusal: Refusal) -> str:
        return ", ".join(map(str, refusal.beyond(self._placement.weighed)))

    def _dispute(self, refusal: Refusal) -> str:
        if self._is_about_gang(refusal):
            return "Not all of the gang fits, and its scheduler may place it only whole."
        if not refusal.reasons:
            return "Yet the scheduler refused every node with no reason, as an extender may."
        if said := self._unchecked(refusal):
            return f"Yet the scheduler refused every node, some for what is not weighed: {said}."
        # A node that passes has most likely been refused for something that can come free.
        lasting = (FitCause.SELECTOR, FitCause.TAINT)
        reasons = [each for each in refusal.reasons if each.cause not in lasting]
        refused = (
            f"Yet the scheduler last said: {name_list(r.text for r in reasons or refusal.reasons)}."
        )
        if (dump := self._placement.dump) and dump.complete:
            return f"{refused} Its cache shows the room too, so it may not have tried since."
        return f"{refused} Either that has changed since, or its cache is stale: take a dump."
