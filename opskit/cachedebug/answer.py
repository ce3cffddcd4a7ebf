"""opskit's verdict on each node, held against what the scheduler itself said."""

from collections.abc import Iterable

from opskit.cachedebug.placement import Placement
from opskit.cachedebug.refusal import Refusal
from opskit.model.fit import Cause, Limit
from opskit.model.node import Node
from opskit.support.text import name_list


class Answer:
    """No node is left saying "fits" without whatever speaks against that.

    Attributes:
        verdicts: By the name of the node.
        room: For how many of the pods in all.
        notes: Sentences that qualify that number.
    """

    def __init__(self, placement: Placement, nodes: Iterable[Node]) -> None:
        self.verdicts = {node.name: placement.verdict(node) for node in nodes}
        self.room = sum(verdict.pods for verdict in self.verdicts.values())
        self.notes: list[str] = []
        self._placement = placement
        self._passed = [name for name, verdict in self.verdicts.items() if verdict.pods]
        if self._passed:
            self._place_together()
            self._hear_scheduler()

    def _place_together(self) -> None:
        if (together := self._placement.together()) is None:
            return
        if together < min(self.room, len(self._placement.gang)):
            self.notes.append("Their affinity or spread lets no more be placed together.")
            for name in self._passed:
                verdict = self.verdicts[name]
                self.verdicts[name] = verdict._replace(pods=min(verdict.pods, together))
        self.room = together

    def _hear_scheduler(self) -> None:
        refusal = self._placement.refusal
        doubts = [f"Not weighed: {each}." for each in self._placement.not_weighed]
        if refusal and self._is_overruled(refusal):
            detail = (
                f"It passes opskit's checks, but the scheduler says: {self._unchecked(refusal)}"
            )
            self.verdicts |= dict.fromkeys(self._passed, Limit(0, Cause.SCHEDULER, detail))
            self.notes += ["What stops it is something that opskit does not weigh.", *doubts]
            self.room = 0
            return
        if refusal:
            doubts.insert(0, self._dispute(refusal))
        self.notes += doubts
        for name in self._passed:
            self.verdicts[name] = self.verdicts[name]._replace(detail=" ".join(doubts))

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
        lasting = (Cause.SELECTOR, Cause.TAINT)
        reasons = [each for each in refusal.reasons if each.cause not in lasting]
        refused = (
            f"Yet the scheduler last said: {name_list(r.text for r in reasons or refusal.reasons)}."
        )
        if (dump := self._placement.dump) and dump.complete:
            return f"{refused} Its cache shows the room too, so it may not have tried since."
        return f"{refused} Either that has changed since, or its cache is stale: take a dump."
