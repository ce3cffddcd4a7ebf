"""Drain: cordon the node and evict its pods. It stays cordoned."""

from opskit.remediation.engine.spec import ActionSpec
from opskit.remediation.routes.holds import MOVE_FIRST_IF_ASKED
from opskit.remediation.steps.cordon import CORDON
from opskit.remediation.steps.drain import DRAIN
from opskit.remediation.steps.protect import PROTECT

SPEC = ActionSpec(
    "drain",
    "Drain",
    (PROTECT, CORDON, *MOVE_FIRST_IF_ASKED, DRAIN),
    summary="Drained.",
    usual_seconds=120,
)
