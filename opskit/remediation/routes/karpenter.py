"""Ending a machine through Karpenter, by deleting its claim."""

from collections.abc import Iterator

from opskit.cluster.live import LiveCluster
from opskit.errors import ApiError, Conflict
from opskit.model.journal import SignalOutcome, State
from opskit.model.kinds import MACHINES, NODE_CLAIMS
from opskit.model.node import Node
from opskit.nodeclaims.relations import nodes_for
from opskit.nodeclaims.storage import claim_kind
from opskit.remediation.checks.karpenter import manages
from opskit.remediation.checks.twins import REMOVE_THE_OTHER
from opskit.remediation.engine.blocker import Blocker, Code, Note
from opskit.remediation.engine.draft import Draft, Remark, needs
from opskit.remediation.engine.outages import is_outage
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import Done, Route, Step, Stop, Wait
from opskit.remediation.steps import signal
from opskit.remediation.steps.protect import planned_claim
from opskit.remediation.steps.verify import VERIFY, proved
from opskit.support.text import duration_text, name_list


def _is_its_owner(cluster: LiveCluster, node: Node) -> bool:
    return manages(node) and (cluster.api.serves(NODE_CLAIMS) or cluster.api.serves(MACHINES))


def _check(draft: Draft) -> Iterator[Remark]:
    claim = draft.claim
    node = draft.node
    if claim is None:
        names = name_list(each.name for each in draft.claims) or "none"
        message = f"{node.name} must have exactly one claim, and has: {names}. See the audit."
        yield Blocker(Code.ROUTE, message)
        return
    yield from needs("get delete", claim_kind(claim.is_machine))
    others = [each.name for each in nodes_for(draft.cluster, claim) if each.name != node.name]
    if others and draft.spec.subject.is_node:
        message = f"{claim.name} is also the claim of {name_list(others)}, which would go with it."
        yield Blocker(Code.DUPLICATE_NODE, f"{message} {REMOVE_THE_OTHER}")
    else:
        yield Note(f"Deletes {claim.kind} {claim.name}, which cannot be cancelled.")


def _delete_claim(run: Run) -> Done:
    sent = run.journal.signal
    planned = run.target.claim
    if sent and sent.outcome is not SignalOutcome.UNKNOWN:
        return signal.conclude(run)
    claim = planned_claim(run)
    if planned is None or (sent is None and claim is None):
        raise Stop("Its claim was deleted or replaced after the plan was made.", State.REFUSED)
    # Unlike a signal, a deletion by UID can be seen not to have happened, and cannot happen twice.
    if claim and not (sent and claim.terminating):
        signal.intend(run)
        try:
            run.api.delete(claim_kind(claim.is_machine), claim)
        except Conflict:
            pass  # It has gone, and another has its name.
        except ApiError as error:
            if is_outage(error):
                raise
            signal.record(run, SignalOutcome.REFUSED, detail=str(error))
            return signal.conclude(run)
    signal.record(run, SignalOutcome.ACCEPTED, f"{planned.kind}/{planned.name}")
    return signal.conclude(run)


def _gone(run: Run) -> Done | Wait:
    claim = planned_claim(run)
    has_node = run.spec.subject.is_node
    left = ["the claim"] if claim else []
    if has_node and run.node_if_any():
        left.append("the Node")
    if not left:
        proof = "Its claim and its Node are gone" if has_node else "The claim is gone"
        return proved(run, "NodeTerminated", proof)
    conditions = claim.status.conditions if claim else ()
    waits = (each for each in conditions if each.status != "True")
    said = "; ".join(f"{c.type}: {c.message or c.reason}" for c in waits)
    why = f"Karpenter has not removed {' and '.join(left)}{said and f' ({said})'}"

    def give_up() -> Done:
        run.set_condition("NodeTerminated", "False", "Timeout", why)
        raise Stop(
            f"After {duration_text(run.timeouts.terminate)}, {why}. "
            "It will go on trying, and cannot be stopped. "
            "Read its log, and leave the finalizers alone."
        )

    return Wait(f"Waiting: {why}", run.timeouts.terminate, expired=give_up)


ROUTE = Route(
    "karpenter",
    "Karpenter owns the machine, so its claim is deleted and no signal is sent",
    (
        Step(signal.SIGNAL, "Delete its claim", _delete_claim, check=_check),
        Step(VERIFY, "Wait until Karpenter has removed it", _gone, proves=True),
    ),
    is_default=_is_its_owner,
)
