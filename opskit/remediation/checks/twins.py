"""One machine that is registered as several Nodes, of which an action drains only one."""

from collections.abc import Iterator

from opskit.cluster.reader import twins_of
from opskit.remediation.engine.blocker import Blocker, Code, Note
from opskit.remediation.engine.draft import Draft


def is_the_machines_only_node(draft: Draft) -> Iterator[Blocker | Note]:
    if draft.options.route == "karpenter":  # It refuses outright, going by the claim.
        return
    for twin in twins_of(draft.cluster, draft.node):
        same = f"{twin.name} is the same machine as {draft.node.name} ({twin.provider_id})"
        if twin.ready:
            advice = "Act on the Node that is real, and delete the other first."
            yield Blocker(
                Code.SAME_MACHINE, f"{same}, and would not be drained. {advice}", twin.name
            )
        else:
            yield Note(f"{same}. It is not Ready, and is left as it is.")
