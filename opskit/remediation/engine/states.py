"""The state that people are shown, which says more than the one that is stored."""

from datetime import datetime

from opskit.cluster.base import Cluster
from opskit.model.journal import AWAITING_APPROVAL, Journal, Rollout, State
from opskit.model.objects import ConfigMap
from opskit.remediation.engine.approval import APPROVED_BY, answer_in, is_awaited, with_its_answer
from opskit.remediation.engine.detached import expiry, is_unclaimed
from opskit.remediation.engine.records import seen_rollout
from opskit.remediation.engine.spec import LOCK


def state_of(stored: Journal | Rollout, now: datetime) -> str:
    if stored.state is not State.RUNNING:
        return str(stored.state)
    if expiry(stored, now):
        return "expired"
    # A hint only: `resume` watches the heartbeat before it believes this.
    silence = (now - (stored.heartbeat or stored.start_time)).total_seconds()
    is_silent = silence > stored.lease_seconds
    if is_awaited(stored) and not (stored.runner and is_silent):
        return AWAITING_APPROVAL
    if not stored.runner:
        is_in_transit = stored.details.detached is not None and not is_silent
        unbegun = is_unclaimed(stored) or is_in_transit or not _has_begun(stored)
        return "submitted" if unbegun else "stalled"
    return "stalled" if is_silent else str(stored.state)


def _has_begun(stored: Journal | Rollout) -> bool:
    if isinstance(stored, Rollout):
        return True
    return any(step.started or step.note for step in stored.steps if step.name != LOCK)


def as_answered(
    cluster: Cluster, record: Journal | Rollout, stored: ConfigMap
) -> Journal | Rollout:
    """An approval shows at once, though no runner is there to take it in."""
    if record.runner or not (is_awaited(record) and APPROVED_BY in stored.annotations):
        return record
    whole = seen_rollout(cluster, stored) if isinstance(record, Rollout) else record
    answer = answer_in(stored, whole, cluster.now(), cluster.config.approval.valid_for)
    return with_its_answer(record, answer)
