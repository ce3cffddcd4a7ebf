"""Keeping Karpenter off a node under repair, and removing a node through Karpenter."""

import msgspec

from opskit.errors import ApiError, Conflict, NotInstalled
from opskit.kube.api import Api
from opskit.model.claims import NODE_POOL, PROVISIONER, NodeClaim
from opskit.model.decoding import Json
from opskit.model.journal import State
from opskit.model.node import Node
from opskit.nodeclaims.deadlines import removal
from opskit.nodeclaims.storage import as_claim, kind_of
from opskit.remediation.engine.context import Context, Stop, Task
from opskit.remediation.engine.owned import may_pass
from opskit.remediation.steps import cordon, signal
from opskit.remediation.steps.health import wait_for
from opskit.support.text import span

DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
EARLIER = "opskit.dev/before-protection"
"""On the Node, because a drain's protection outlasts its action, until the uncordon."""


def manages(node: Node) -> bool:
    return NODE_POOL in node.labels or PROVISIONER in node.labels


def _fresh_claim(api: Api, context: Context) -> NodeClaim | None:
    if not (planned := context.machine.claim):
        return None
    try:
        found = api.get(kind_of(planned.kind == "Machine"), planned.name)
    except NotInstalled:
        return None
    return as_claim(found) if found and found.uid == planned.uid else None


def _protect(context: Context) -> str:
    def change(node: Node) -> Json | None:
        keys = [DO_NOT_DISRUPT, *["karpenter.sh/do-not-consolidate"] * (PROVISIONER in node.labels)]
        earlier = {k: node.annotations.get(k) for k in keys if node.annotations.get(k) != "true"}
        saved = msgspec.json.encode(_earlier(node) | earlier).decode()
        annotations = dict.fromkeys(earlier, "true") | {EARLIER: saved}
        return {"metadata": {"annotations": annotations}} if earlier else None

    context.planned_node()
    changed = context.edit_node(change)
    # A removal that was already decided does not look at the annotation again.
    if why := removal(context.planned_node(), _fresh_claim(context.api, context)):
        raise Stop(State.REFUSED, f"Karpenter is already removing {context.machine.name}: {why}.")
    return "" if changed else "It was protected already"


def _earlier(node: Node) -> dict[str, str | None]:
    try:
        saved = msgspec.json.decode(node.annotations.get(EARLIER, ""), type=dict[str, str | None])
    except msgspec.DecodeError:
        return {}
    return {key: value for key, value in saved.items() if key.startswith("karpenter.sh/do-not-")}


def _unprotect(context: Context) -> str:
    def change(node: Node) -> Json | None:
        if EARLIER not in node.annotations or cordon.mark_of(node):
            return None
        ours = {k: v for k, v in _earlier(node).items() if node.annotations.get(k) == "true"}
        return {"metadata": {"annotations": ours | {EARLIER: None}}}

    if not context.journal.done("lock"):
        return "Nothing to undo"
    context.edit_node(change)
    node = context.node()
    return "Stays protected until it is uncordoned" if node and EARLIER in node.annotations else ""


def _delete_claim(context: Context) -> str:
    if (sent := context.journal.signal) and sent.outcome:
        return signal.conclude(context)
    claim = _fresh_claim(context.api, context)
    if sent is None and claim is None:
        raise Stop(State.REFUSED, "Its claim was deleted or replaced after the plan was made.")
    # Unlike a signal, a deletion by UID can be seen not to have happened, and cannot happen twice.
    if claim and not (sent and claim.terminating):
        signal.intend(context)
        context.owned.fence()
        try:
            context.api.delete(kind_of(claim.is_machine), claim)
        except Conflict:
            pass
        except ApiError as error:
            if may_pass(error):
                raise
            signal.record(context, "refused", detail=str(error))
            return signal.conclude(context)
    planned = context.machine.claim
    signal.record(context, "accepted", f"{planned.kind}/{planned.name}" if planned else "")
    return signal.conclude(context)


def _gone(context: Context) -> str:
    def obstacle() -> str:
        claim, node = _fresh_claim(context.api, context), context.node()
        waits = (c for c in (claim.status.conditions if claim else ()) if c.status != "True")
        said = "; ".join(f"{c.type}: {c.message or c.reason}" for c in waits)
        left = " and ".join(name for name, it in (("the claim", claim), ("the Node", node)) if it)
        return f"Karpenter has not removed {left}{said and f' ({said})'}" if left else ""

    if why := wait_for(context, context.timeouts.terminate, obstacle):
        context.set_condition("NodeTerminated", "False", "Timeout", why)
        message = f"After {span(context.timeouts.terminate)}, {why}. It will go on trying."
        raise Stop(State.FAILED, f"{message} Read its log, and leave the finalizers alone.")
    proof = "Its claim and its Node are gone"
    context.set_condition("NodeTerminated", "True", "Succeeded", proof)
    return proof


PROTECT = Task("protect", "Keep Karpenter off it (do-not-disrupt)", _protect)
UNPROTECT = Task("unprotect", "Restore do-not-disrupt, if uncordoned", _unprotect, cleanup=True)
DELETE_CLAIM = Task("signal", "Delete its claim", _delete_claim)
GONE = Task("verify", "Wait until the claim and the Node are gone", _gone)
