"""Node actions: plan, confirm, journal, lock, act once, verify."""

from opskit.remediation.catalog import Catalog
from opskit.remediation.engine.blocker import Blocker, Note
from opskit.remediation.engine.draft import Draft
from opskit.remediation.engine.handle import Running
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import ActionSpec, Done, Step, Stop, Wait
from opskit.remediation.history import action_metrics, prune, rollout_nodes

# The package of that name has been imported by now, so the released function takes the name over.
from opskit.remediation.history import actions as actions
from opskit.remediation.plans import Plan, plan
from opskit.remediation.recovery import abort, pause, preview_resume, resume, runners
from opskit.remediation.reviews import Review, review
from opskit.remediation.rollout import RolloutPlan, plan_retry, plan_rollout
from opskit.remediation.status import Status, statuses
from opskit.remediation.steps.cordon import CORDON
from opskit.remediation.steps.cordon_marks import cordoned_by
from opskit.remediation.steps.drain import DRAIN
from opskit.remediation.steps.health import SOAK
from opskit.remediation.steps.protect import PROTECT
from opskit.remediation.steps.signal import signal_step

__all__ = [
    "CORDON",
    "DRAIN",
    "PROTECT",
    "SOAK",
    "ActionSpec",
    "Blocker",
    "Catalog",
    "Done",
    "Draft",
    "Note",
    "Plan",
    "Review",
    "RolloutPlan",
    "Run",
    "Running",
    "Status",
    "Step",
    "Stop",
    "Wait",
    "abort",
    "action_metrics",
    "actions",
    "cordoned_by",
    "pause",
    "plan",
    "plan_retry",
    "plan_rollout",
    "preview_resume",
    "prune",
    "resume",
    "review",
    "rollout_nodes",
    "runners",
    "signal_step",
    "statuses",
]
