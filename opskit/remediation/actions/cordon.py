"""Cordon: no new pod lands on the node, and the node says who wants that and why."""

from opskit.remediation.engine.spec import ActionSpec
from opskit.remediation.steps.cordon import CORDON
from opskit.remediation.steps.protect import PROTECT

SPEC = ActionSpec(
    "cordon",
    "Cordon",
    (PROTECT, CORDON),
    summary="Cordoned.",
    summary_names_cordon=True,
    usual_seconds=2,
)
