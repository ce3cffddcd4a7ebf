"""Migrate: move the pods that can use a hold, and leave the others. The node stays cordoned."""

from collections.abc import Iterator

from opskit.remediation.engine.blocker import Blocker, Code
from opskit.remediation.engine.draft import Draft
from opskit.remediation.engine.spec import THE_ROUTE, ActionSpec
from opskit.remediation.routes import holds, koordinator
from opskit.remediation.steps.cordon import CORDON
from opskit.remediation.steps.protect import PROTECT


def _some_pod_can_move(draft: Draft) -> Iterator[Blocker]:
    if not any(fate.moves for fate in draft.fates):
        message = "No pod here can use a hold. Drain the node if they must leave regardless."
        yield Blocker(Code.NOTHING_TO_MOVE, message)


SPEC = ActionSpec(
    "migrate",
    "Migrate",
    (PROTECT, CORDON, THE_ROUTE),
    routes=(holds.ROUTE, koordinator.ROUTE),
    checks=(_some_pod_can_move,),
    summary="Verified.",
)
