"""A second person's approval: when it is needed, and when one that was given counts.

The names are annotations, since an admission policy can check those and cannot read JSON.
"""

import hashlib
import math
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from opskit import config
from opskit.cluster.live import LiveCluster
from opskit.errors import ApiError
from opskit.model.base import Time
from opskit.model.journal import Approval, Journal, Options, PlannedNode, Rollout, S, State
from opskit.model.kinds import CONFIG_MAPS, NODES
from opskit.model.objects import ConfigMap
from opskit.remediation.engine.detached import Presence
from opskit.remediation.engine.notices import News, tell
from opskit.remediation.engine.outages import is_outage
from opskit.remediation.engine.owned import Owned
from opskit.remediation.engine.records import REQUESTED_BY
from opskit.remediation.engine.spec import GATES, ActionSpec, Stop
from opskit.support.text import count, duration_text

APPROVED_BY = "opskit.dev/approved-by"
APPROVED_PLAN = "opskit.dev/approved-plan"
APPROVED_AT = "opskit.dev/approved-at"
POLICY = "opskit-approval"
"""The name of the ValidatingAdmissionPolicy."""
ADVISORY = "Approval is advisory here: no admission policy checks who gives it."
_SKEW = 5


def why_needed(rules: config.Approval | Presence, spec: ActionSpec, nodes: int, gpus: int) -> str:
    """As a clause, or nothing."""
    if kinds := {spec.name, spec.counts_as} & set(rules.kinds):
        return f"every {min(kinds)} does"
    if rules.above_nodes is not None and nodes > rules.above_nodes:
        return f"it is on more than {count(rules.above_nodes, 'node')}"
    if rules.above_gpus is not None and gpus > rules.above_gpus:
        return f"it touches {count(gpus, 'GPU')}, which is over {rules.above_gpus:,}"
    return ""


def gpus_touched(cluster: LiveCluster, targets: Sequence[PlannedNode], lost: int) -> int:
    """Those of its nodes or, if that is more, those whose work it stops."""
    fleet = cluster.read(NODES)
    nodes = ((target, fleet.get(target.name)) for target in targets)
    return max(lost, sum(max(m.gpus, node.gpu_capacity if node else 0) for m, node in nodes))


def needed_for(cluster: LiveCluster, record: Journal | Rollout, spec: ActionSpec) -> str:
    """By these settings, whatever the record says, or else because its requester's asked for it."""
    rules = cluster.config.approval
    targets = _targets(record)
    counts = rules.above_gpus is not None
    gpus = gpus_touched(cluster, targets, record.details.gpus_lost) if counts else 0
    asked = record.details.approval
    return why_needed(rules, spec, len(targets), gpus) or (asked.why if asked else "")


def why_unapproved(
    cluster: LiveCluster, record: Journal | Rollout, spec: ActionSpec, lost: int
) -> str:
    """For work that turns out to stop more GPUs than its plan said."""
    why = "" if granted(record) else why_needed(cluster.config.approval, spec, 1, lost)
    return why and f"It would now need approval, since {why}. Plan it again."


def _targets(record: Journal | Rollout) -> Sequence[PlannedNode]:
    return (record.node,) if isinstance(record, Journal) else record.nodes


def as_asked(record: Journal | Rollout) -> Options:
    """As they would be read back, so that 60 is 60.0, and without what a runner's claim adds."""
    options = msgspec.json.decode(msgspec.json.encode(record.options), type=Options)
    return replace(options, policy=replace(options.policy, limits=None))


def digest(record: Journal | Rollout) -> str:
    """Of all that decides what would be done, and of the words that the approver read."""
    details = record.details
    scope: tuple[object, ...]
    if isinstance(record, Journal):
        steps = [step.name for step in record.steps if step.name not in GATES]
        scope = (steps, [pod.uid for pod in record.pods], record.moving)
    else:
        scope = (record.workloads, sorted(record.actions.items()))
    facts = (
        (record.id, record.kind, record.user, _targets(record), scope),
        as_asked(record),
        (details.waivers, details.limits, details.shown, details.gpus_lost),
    )
    return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()


class Answer(NamedTuple):
    by: str = ""
    """Who has approved it."""
    void: str = ""
    """Why an approval that is there does not count."""


def answer_in(
    stored: ConfigMap, record: Journal | Rollout, now: datetime, valid_for: float = math.inf
) -> Answer:
    notes = stored.annotations
    if not (by := notes.get(APPROVED_BY)):
        return Answer()
    void = f"The approval by {by} is void"
    if by == record.user or notes.get(REQUESTED_BY, record.user) != record.user:
        return Answer(void=f"{void}: the names do not show two people.")
    if notes.get(APPROVED_PLAN) != digest(record):
        return Answer(void=f"{void}: the plan has changed since.")
    try:
        age = (now - msgspec.convert(notes.get(APPROVED_AT), Time)).total_seconds()
    except msgspec.ValidationError:
        return Answer(void=f"{void}: it has no date.")
    if not -_SKEW <= age <= valid_for:
        return Answer(void=f"{void}: it was not used within {duration_text(valid_for)}.")
    return Answer(by)


def is_enforced(cluster: LiveCluster) -> bool:
    """Found by trying a false name in a dry run, which needs no right to read policies."""
    metadata = {
        "generateName": "opskit-dry-run-",
        "namespace": cluster.lock_namespace,
        "annotations": {REQUESTED_BY: f"not {cluster.identity}"},
    }
    try:
        cluster.api.dry_run(CONFIG_MAPS, {"metadata": metadata})
    except ApiError as error:
        if is_outage(error):
            raise
        return f"'{POLICY}'" in str(error)
    return False


def pending(cluster: LiveCluster, owned: Owned[Journal] | Owned[Rollout], why: str) -> str:
    """What it waits for, or nothing once it is approved. Raises `Stop` if nobody does in time."""
    record = owned.record
    rules = cluster.config.approval
    now = cluster.now()
    known = record.details.approval
    stored = cluster.api.get(CONFIG_MAPS, record.id, owned.config_map.namespace)
    in_use = bool(known and known.granted_by)
    valid_for = math.inf if in_use else rules.valid_for
    answer = answer_in(stored or owned.config_map, record, now, valid_for)
    asked = None if answer.by or not known else known.asked
    if asked and (now - asked).total_seconds() > rules.wait:
        raise Stop(
            f"Nobody approved it within {duration_text(rules.wait)}. Plan again.", State.REFUSED
        )
    if not asked and not (in_use and answer.by):
        advisory = not is_enforced(cluster)
        state = Approval(why, advisory, answer.by, None if answer.by else now)
        owned.update(details=replace(record.details, approval=state))
        if not answer.by:
            tell(cluster, News.APPROVAL, record, f"Why: {why}.")
    if answer.by:
        return ""
    waiting = f"Someone other than {record.user} has to run `opskit approve {record.id}`."
    return f"{answer.void} {waiting}".lstrip()


def granted(record: Journal | Rollout) -> str:
    """Who has approved it, in words."""
    state = record.details.approval
    if not (state and state.granted_by):
        return ""
    return f"Approved by {state.granted_by}" + (" (advisory)" if state.advisory else "")


def is_awaited(record: Journal | Rollout) -> bool:
    state = record.details.approval
    return record.open and state is not None and not state.granted_by


def with_its_answer(record: S, answer: Answer) -> S:
    """For those who only look. The record itself says so once a runner has seen the answer."""
    state = record.details.approval
    if not (state and answer.by):
        return record
    details = replace(record.details, approval=replace(state, granted_by=answer.by))
    return replace(record, details=details, message=f"{answer.by} has approved it.")


def after_a_standstill(record: S, now: datetime, rules: config.Approval) -> S:
    """An approval was for then. Work that has stood still for long needs it to be fresh again."""
    state = record.details.approval
    still_for = (now - (record.heartbeat or record.start_time)).total_seconds()
    if isinstance(record, Journal) and record.signal:  # Verifying it must not wait.
        return record
    if not (state and state.granted_by) or still_for <= rules.valid_for:
        return record
    return replace(record, details=replace(record.details, approval=replace(state, granted_by="")))
