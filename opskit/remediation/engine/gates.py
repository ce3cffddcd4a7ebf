"""What comes before an action's own steps, for work that did not begin as it was confirmed."""

import math

from msgspec.structs import replace

from opskit.errors import InvalidInput, NotFound
from opskit.model.journal import Journal, Rollout, StepRecord
from opskit.remediation.engine import approval
from opskit.remediation.engine.records import locate, read_rollout
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import APPROVAL, RECHECK, Done, Step, Wait

APPROVAL_RECORD = StepRecord(APPROVAL, "Wait for a second person's approval")
RECHECK_RECORD = StepRecord(RECHECK, "Check the plan again")


def gates_of(run: Run) -> list[Step]:
    """These settings decide them. What the journal says of them is not taken on trust."""
    gates = []
    if run.parent and not (run.parent.is_admitted() or run.journal.signal or run.is_half_done):
        gates.append(Step(APPROVAL, APPROVAL_RECORD.title, _call_off))
    elif why := _why_approval(run):
        gates.append(Step(APPROVAL, APPROVAL_RECORD.title, lambda run: _approved(run, why)))
    if run.recheck:
        gates.append(Step(RECHECK, RECHECK_RECORD.title, run.recheck))
    afresh = {gate.name: StepRecord(gate.name, gate.title) for gate in gates}
    others = (step for step in run.journal.steps if step.name not in afresh)
    run.owned.amend(steps=(*afresh.values(), *others))
    return gates


def _approved(run: Run, why: str) -> Done | Wait:
    if waiting := approval.pending(run.cluster, run.owned, why):
        return Wait(waiting, math.inf)
    return Done(approval.granted(run.journal))


def _call_off(run: Run) -> Done:
    raise run.called_off("Its rollout has to be approved again.")


def _why_approval(run: Run) -> str:
    journal = run.journal
    if run.parent and not journal.takeovers:  # The rollout has made it just now.
        return ""
    # A person may verify any signal. A runner cannot tell a signal from the claim of one.
    whole = run.parent.owned.record if run.parent else journal
    if journal.signal and not (whole.details.detached or whole.details.approval):
        return ""
    why = approval.needed_for(run.cluster, journal, run.spec)
    return "" if why and journal.rollout and _is_covered_by_its_rollout(run) else why


def _is_covered_by_its_rollout(run: Run) -> bool:
    try:
        stored = locate(run.cluster, run.journal.rollout)
        rollout = run.parent.owned.record if run.parent else read_rollout(run.cluster, stored)
    except (NotFound, InvalidInput):
        return False
    is_approved = approval.answer_in(stored, rollout, run.now()).by
    return bool(is_approved) and _is_part_of(run, run.journal, rollout)


def _is_part_of(run: Run, journal: Journal, rollout: Rollout) -> bool:
    """Anyone can write a journal that names an approved rollout."""
    ours, theirs = (replace(approval.as_asked(each), waived=()) for each in (journal, rollout))
    same = replace(ours, route=ours.route or theirs.route) == theirs
    planned = next((each for each in rollout.nodes if each.uid == journal.node.uid), None)
    if planned is None or not (same and rollout.open):
        return False
    if journal.kind == rollout.kind:
        return journal.node.boot_id == planned.boot_id
    return theirs.policy.accept_reboots and run.spec.counts_as == rollout.kind
