"""Node actions: plan, confirm, journal, lock, act once, verify."""

from opskit.remediation.engine.blocker import Blocker
from opskit.remediation.engine.running import Running
from opskit.remediation.history import action_metrics, actions, prune
from opskit.remediation.planning import Plan, plan
from opskit.remediation.recovery import abort, pause, resume
from opskit.remediation.rollout import RolloutPlan, plan_rollout

__all__ = [
    "Blocker",
    "Plan",
    "RolloutPlan",
    "Running",
    "abort",
    "action_metrics",
    "actions",
    "pause",
    "plan",
    "plan_rollout",
    "prune",
    "resume",
]
