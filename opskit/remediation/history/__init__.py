"""Open and past actions: their tables, their metrics, and pruning."""

from opskit.remediation.history.metrics import action_metrics
from opskit.remediation.history.nodes import rollout_nodes
from opskit.remediation.history.pruning import prune
from opskit.remediation.history.table import actions

__all__ = ["action_metrics", "actions", "prune", "rollout_nodes"]
