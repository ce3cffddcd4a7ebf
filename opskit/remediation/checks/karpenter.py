"""What Karpenter will do to a node, whatever an action does."""

from collections.abc import Iterator

from opskit.model.claims import NODE_POOL, PROVISIONER
from opskit.model.node import Node
from opskit.nodeclaims.deadlines import expiry, removal, repair_deadline
from opskit.remediation.engine.blocker import Blocker, Code, Note
from opskit.remediation.engine.draft import Draft
from opskit.support.text import stamp


def manages(node: Node) -> bool:
    return NODE_POOL in node.labels or PROVISIONER in node.labels


def is_not_being_removed(draft: Draft) -> Iterator[Blocker]:
    if why := removal(draft.node, draft.claim):
        yield Blocker(Code.BEING_REMOVED, f"{draft.node.name} is already being removed: {why}.")


def deadlines(draft: Draft) -> Iterator[Note]:
    if draft.claim is None:
        return
    if expires := expiry(draft.cluster, draft.claim):
        yield Note(f"Karpenter expires this node at {stamp(expires)}, which nothing here can stop.")
    if due := repair_deadline(draft.node):
        when = f"at {stamp(due)} (as on AWS)"
        yield Note(f"If Karpenter's node repair is on, it deletes this node {when}.")


def repairs_a_slow_boot(draft: Draft) -> Iterator[Note]:
    if draft.claim and not repair_deadline(draft.node):
        yield Note(
            "If Karpenter's node repair is on, it deletes a node that is NotReady for 30 min."
        )
