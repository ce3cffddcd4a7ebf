"""Burn-in: empty a node that nothing has convicted, and make it prove itself."""

from opskit.remediation.engine.spec import ActionSpec
from opskit.remediation.routes.holds import MOVE_FIRST_IF_ASKED
from opskit.remediation.steps.burn_in import BURN_IN
from opskit.remediation.steps.cordon import CORDON
from opskit.remediation.steps.drain import DRAIN
from opskit.remediation.steps.protect import PROTECT

SPEC = ActionSpec(
    "burn-in",
    "Burn-in",
    (PROTECT, CORDON, *MOVE_FIRST_IF_ASKED, DRAIN, *BURN_IN),
    summary="Verified.",
    repair=True,
    usual_seconds=1200,
)
