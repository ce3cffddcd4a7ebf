"""End a NodeClaim that has no Node: a machine that never joined, or whose Node was deleted."""

from collections.abc import Iterator

from opskit.kube.api import Api
from opskit.model.base import find_condition
from opskit.model.claims import NodeClaim
from opskit.model.journal import State
from opskit.model.kinds import NODES
from opskit.model.node import Node, NodeSpec
from opskit.nodeclaims.relations import is_same_machine
from opskit.nodeclaims.storage import as_claim, claim_kind
from opskit.remediation.engine.blocker import Blocker, Code, Note
from opskit.remediation.engine.draft import Draft
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import THE_ROUTE, ActionSpec, Done, Step, Stop, Subject
from opskit.remediation.routes import karpenter
from opskit.support.text import duration_text, name_list


def _claim(api: Api, name: str) -> NodeClaim | None:
    found = (api.get(claim_kind(old), name) for old in (False, True) if api.serves(claim_kind(old)))
    return next(map(as_claim, filter(None, found)), None)


def _stand_in(api: Api, name: str) -> Node | None:
    """The claim's name is locked, and its labels meet `guards.exclude`, as a node's would."""
    claim = _claim(api, name)
    return Node(claim.metadata, NodeSpec(provider_id=claim.provider_id)) if claim else None


def _has_a_node(api: Api, claim: Node) -> str:
    names = [n.name for n in api.all(NODES) if is_same_machine(n, claim)]
    if not names:
        return ""
    return (
        f"{claim.name} is the claim of {name_list(names)}. "
        "Terminate that node, which drains it first."
    )


def _check(draft: Draft) -> Iterator[Blocker | Note]:
    if why := _has_a_node(draft.api, draft.node):
        yield Blocker(Code.ROUTE, why)
    yield Note("This destroys its machine, if it has one. No replacement is promised.")
    stage = find_condition(draft.claim.status.conditions, "Registered") if draft.claim else None
    since = (stage and stage.last_transition_time) or draft.node.metadata.creation_timestamp
    if since and not (stage and stage.status == "True"):
        waited = duration_text((draft.cluster.now() - since).total_seconds())
        yield Note(f"It has had {waited} to join. Karpenter allows 15 min, then ends it itself.")


def _still_has_no_node(run: Run, claim: Node) -> None:
    if why := _has_a_node(run.api, claim):
        raise Stop(why, State.REFUSED)


def _look(run: Run) -> Done:
    _still_has_no_node(run, run.planned_node())
    return Done()


_NO_NODE = Step(
    "no-node", "Check that it has no Node", _look, check=_check, invariant=_still_has_no_node
)

SPEC = ActionSpec(
    "end-claim",
    "End claim",
    (_NO_NODE, THE_ROUTE),
    routes=(karpenter.ROUTE,),
    conditions=("SignalSent", "NodeTerminated"),
    summary="Verified.",
    counts_as="terminate",
    subject=Subject(_stand_in, _claim),
)
