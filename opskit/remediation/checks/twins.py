"""One machine that is registered as several Nodes, of which an action drains only one."""

from collections.abc import Iterator

from opskit.cluster.reader import twins_of
from opskit.remediation.engine.blocker import Blocker, Code, Note
from opskit.remediation.engine.draft import Draft

REMOVE_THE_OTHER = (
    "Delete the Node that is not real first. If that has Karpenter's finalizer, take it off "
    "beforehand, or the machine is ended too."
)


def is_the_machines_only_node(draft: Draft) -> Iterator[Blocker | Note]:
    if draft.options.route == "karpenter":  # It refuses outright, going by the claim.
        return
    for twin in twins_of(draft.cluster, draft.node):
        same = f"{twin.name} is the same machine as {draft.node.name} ({twin.provider_id})"
        if twin.ready:
            yield Blocker(
                Code.SAME_MACHINE,
                f"{same}, and would not be drained. {REMOVE_THE_OTHER}",
                twin.name,
            )
        else:
            yield Note(f"{same}. It is not Ready, and is left as it is.")
