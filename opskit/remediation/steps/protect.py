"""Keep autoscalers off a node. Karpenter deletes a drained one in half a minute."""

from opskit.errors import NotInstalled
from opskit.model.claims import PROVISIONER, NodeClaim
from opskit.model.decoding import Json
from opskit.model.journal import State
from opskit.model.node import Node
from opskit.nodeclaims.deadlines import removal
from opskit.nodeclaims.storage import as_claim, claim_kind
from opskit.remediation.checks import karpenter
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import LOCK, Done, Step, Stop
from opskit.remediation.steps.cordon_marks import marks_of
from opskit.remediation.steps.switches import AUTOSCALER, KARPENTER

_DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_DO_NOT_CONSOLIDATE = "karpenter.sh/do-not-consolidate"
_NO_SCALE_DOWN = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
_KEYS = {KARPENTER: (_DO_NOT_DISRUPT, _DO_NOT_CONSOLIDATE), AUTOSCALER: (_NO_SCALE_DOWN,)}


def planned_claim(run: Run) -> NodeClaim | None:
    """Read afresh. Another claim with the same name does not count."""
    if not (planned := run.target.claim):
        return None
    try:
        found = run.api.get(claim_kind(planned.kind == "Machine"), planned.name)
    except NotInstalled:
        return None
    return as_claim(found) if found and found.uid == planned.uid else None


def _protect(run: Run) -> Done:
    def change(node: Node) -> Json | None:
        # A managed Cluster Autoscaler cannot be seen, so any other node is taken to have one.
        if not karpenter.manages(node):
            return AUTOSCALER.switch(node, _KEYS[AUTOSCALER])
        before_v1 = PROVISIONER in node.labels
        return KARPENTER.switch(node, _KEYS[KARPENTER] if before_v1 else (_DO_NOT_DISRUPT,))

    run.planned_node()
    changed = run.edit_node(change)
    # A removal that was already decided does not look at the annotation again.
    if why := removal(run.planned_node(), planned_claim(run)):
        raise Stop(f"{run.target.name} is already being removed: {why}.", State.REFUSED)
    return Done("" if changed else "It was protected already")


def _unprotect(run: Run) -> Done:
    def change(node: Node) -> Json | None:
        patches = (each.restore(node, each.earlier(node, keys)) for each, keys in _KEYS.items())
        annotations = {
            key: value
            for patch in filter(None, patches)
            for key, value in patch["metadata"]["annotations"].items()
        }
        if marks_of(node) or not annotations:
            return None
        return {"metadata": {"annotations": annotations}}

    if not run.journal.done(LOCK):
        return Done("Nothing to undo")
    run.edit_node(change)
    stays = run.last_seen is not None and is_protected(run.last_seen)
    return Done("Stays protected until it is uncordoned" if stays else "")


def is_protected(node: Node) -> bool:
    return any(each.memo in node.annotations for each in _KEYS)


UNPROTECT = Step("unprotect", "Let autoscalers back, if uncordoned", _unprotect)
PROTECT = Step(
    "protect",
    "Keep autoscalers off it",
    _protect,
    check=karpenter.deadlines,
    undo=UNPROTECT,
    harmless=True,
    lasts=True,
)
"""The step that keeps autoscalers off the node while opskit's cordon stays. It goes first."""
